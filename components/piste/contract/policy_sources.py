"""Finds the policies on a table, and behind a view, whoever has set them.

POLICY_REFERENCES tells a role nothing of a policy on which it has no privilege. GET_DDL always shows that there is one.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ..sql.errors import FIRST_ERROR_OF_DATA, code_of
from ..sql.policies import Query, references
from ..sql.quoting import literal, parse_name, qualified
from ..sql.scanning import tokens
from ..sql.table_access import Name, access_of
from .positions import ddl_of

NO_POLICY = "none"
_MISHAPS = range(600, 700)  # Snowflake's numbers for a statement that it has stopped, rather than refused


@dataclass
class Shown:
    """What the CREATE statement of a table or a view shows. Columns go by their stored names."""

    columns: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    conditions: dict[str, list[str]] = field(default_factory=dict)  # the further columns that each mask is given
    has_row_access: bool = False
    has_tags: bool = False
    is_view: bool = False
    query: str = ""

    @property
    def has_policy(self) -> bool:
        return bool(self.masked or self.has_row_access)


def shown_in(ddl: str) -> Shown:
    found, shown, depth, in_list = tokens(ddl), Shown(), 0, False
    words = [token[0].upper() for token in found]
    for at, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if word == "(" and depth == 1:
            in_list = not shown.columns and words[at - 1] not in ("BY", "LINEAR")  # a clustering key comes first
        elif depth == 1 and in_list and words[at - 1] in ("(", ","):
            shown.columns.append(_stored(found[at][0]))
        elif depth == 0 and word == "AS":
            shown.query = ddl[found[at].end() :]
            break
        elif words[at : at + 2] == ["MASKING", "POLICY"]:
            shown.masked += shown.columns[-1:]
        elif words[at : at + 2] == ["USING", "("] and shown.masked:
            further = found[at + 4 : words.index(")", at) : 2]
            shown.conditions[shown.masked[-1]] = [_stored(token[0]) for token in further]
        shown.has_row_access |= words[at : at + 3] == ["ROW", "ACCESS", "POLICY"]
        shown.has_tags |= words[at - 1 : at + 2] == ["WITH", "TAG", "("]
        shown.is_view |= word == "VIEW" and not shown.columns
    return shown


def digest_of(tables: Iterable[str]) -> str:
    """SQL for a digest of their DDL, or NO_POLICY if that shows no policy, and nothing that may bring one."""
    may_have = " OR ".join(f"D ILIKE '% {word}%'" for word in ("policy ", "tag (", "view "))
    return f"(SELECT IFF({may_have}, SHA2(D), '{NO_POLICY}') FROM (SELECT {' || '.join(map(ddl_of, tables))} AS D))"


def shown_on(query: Query, name: Name) -> Shown | None:
    """None if the role cannot read its definition. A stream has the policies of its table."""
    table = qualified(*name)
    if not (ddl := _read(query, ddl_of(table))):
        stream = access_of(_read(query, f"GET_DDL('STREAM', {literal(table)}, TRUE)"))
        return next((shown_on(query, _beside(name, source)) for source in stream.fills), None)
    shown = shown_in(ddl)
    if shown.has_tags and len(name) == 3:
        with suppress(Exception):  # the role may apply none of them
            rows = references(query, table, "VIEW" if shown.is_view else "TABLE")
            masked = (row["REF_COLUMN_NAME"] for row in rows if row["POLICY_KIND"] == "MASKING_POLICY")
            shown.masked = list(dict.fromkeys([*shown.masked, *masked]))
    return shown


def shown_behind(query: Query, tables: Iterable[Name]) -> Iterator[tuple[Name, Shown | None]]:
    """The tables, and then all that their queries read."""
    names = list(tables)
    for name in names:
        yield name, (shown := shown_on(query, name))
        reads = access_of(shown.query).reads if shown else ()
        names += sorted({_beside(name, read) for read in reads}.difference(names))


def reached(column: str, view: Shown, behind: Mapping[Name, Shown]) -> list[str]:
    """The view's columns that may come from a column behind it. Unless that is only passed on, any may."""
    is_passed_on = False
    for each in behind.values():
        found = tokens(each.query)
        words, depth = [token[0].upper() for token in found], 0
        for at, word in enumerate(words):
            depth += (word == "(") - (word == ")")
            is_star = word == "*" and words[at - 1] in ("SELECT", "DISTINCT", ",", ".", "(")
            if (is_star and words[at - 2] != "COUNT") or _stored(found[at][0]) == column:
                is_listed = words[at - 1] in ("SELECT", ",", ".") and words[at + 1 : at + 2] in ([","], ["FROM"])
                if depth or not is_listed or "UNION" in words or column not in view.columns:
                    return view.columns
                is_passed_on = True
    return [column] if is_passed_on else []


def protected_source(query: Query, copy: Name, select: str) -> Name | None:
    """A table from which the query may take a masked column, or rows that are under a policy."""
    read = sorted(_beside(copy, name) for name in access_of(select).reads)
    own = Shown(columns=["*"], query=select)
    found = {name: shown for name, shown in shown_behind(query, read) if shown}
    for name, shown in found.items():
        if shown.has_row_access or any(reached(column, own, found | {copy: own}) for column in shown.masked):
            return name
    return None


def _read(query: Query, ddl: str) -> str:
    try:
        return str(query(f"SELECT {ddl} AS DDL")[0]["DDL"] or "")
    except Exception as error:
        code = code_of(error) or 0
        if code in _MISHAPS or not 0 < code < FIRST_ERROR_OF_DATA:
            raise
        return ""


def _beside(name: Name, other: Name) -> Name:
    return (*name[: -len(other)], *other)


def _stored(word: str) -> str:
    return parse_name(word)[0] if word.startswith('"') else word.upper()
