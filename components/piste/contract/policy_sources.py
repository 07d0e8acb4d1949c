"""Finds the policies on a table, and behind a view, a function or a procedure, whoever has set them.

GET_DDL shows any role that a policy is set, and TAG_REFERENCES that a tag is, also on the schema or the database. Only
POLICY_REFERENCES tells whether a tag brings a mask, and not to every role. What cannot be told counts as protected.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..sql.errors import FIRST_ERROR_OF_DATA, code_of
from ..sql.policies import Query, policy_in, references
from ..sql.privileges import MISSING_CODES
from ..sql.quoting import literal, literals, parse_name, qualified
from ..sql.reach import FUNCTION, PROCEDURE, Reach, meant, reach_of, search_path
from ..sql.scanning import tokens
from ..sql.table_access import Name, access_of
from .positions import ddl_of

MAX_WATCHED = 30  # tables whose policies are asked about along with something else, or in case none has any

_MISHAPS = range(600, 700)  # Snowflake's numbers for a statement that it has stopped, rather than refused


@dataclass
class Shown:
    """What the CREATE statement of a table or a view shows. Columns go by their stored names."""

    columns: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    conditions: dict[str, list[str]] = field(default_factory=dict)  # the further columns that each mask is given
    masks: dict[str, str] = field(default_factory=dict)  # the policies by column, if tags made it ask for them
    in_doubt: list[str] = field(default_factory=list)  # columns of which this role cannot tell whether a tag masks them
    is_unreadable: bool = False  # so it may have any policy, or read a table that has
    has_row_access: bool = False
    names_policy: bool = False  # of any kind, such as a projection policy
    has_tags: bool = False
    is_view: bool = False
    query: str = ""  # or the body of a routine in SQL
    script: str = ""  # the body of a procedure, in any language
    is_computed: bool = False  # whether it may read what its text does not name

    @property
    def has_policy(self) -> bool:
        return bool(self.masked or self.in_doubt or self.is_unreadable or self.has_row_access)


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
        shown.names_policy |= word == "POLICY" and words[at - 1] not in ("(", ",")
        shown.has_tags |= words[at - 1 : at + 2] == ["WITH", "TAG", "("]
        shown.is_view |= word == "VIEW" and not shown.columns
    return shown


def of_ddl(tables: Collection[str], value: str, unless: str) -> str:
    """SQL for a value from `D`, their DDL. NULL if `unless` holds, or if a tag reaches one of them."""
    schemas = sorted({parse_name(table)[:-1] for table in tables})
    tagged = "".join(f" OR (SELECT COUNT(*) FROM {tags_on_schema(schema)}) > 0" for schema in schemas)
    ddl = " || ".join(map(ddl_of, tables))
    return f"(SELECT IFF({unless} OR D ILIKE '% tag (%'{tagged}, NULL, {value}) FROM (SELECT {ddl} AS D))"


def are_as_declared(tables: Collection[str], foreseen: int) -> str:
    """SQL that is true if they have no more policies than the program sets, and no view but its own is among them."""
    return of_ddl(tables, "TRUE", f"REGEXP_COUNT(UPPER(D), ' (POLICY|VIEW) ') <> {foreseen}")


def tags_on_schema(schema: Name) -> str:
    """A table of them. Those of its database are among them."""
    return f"TABLE({in_catalog(schema[:-1], 'TAG_REFERENCES')}({literal(qualified(*schema))}, 'schema'))"


def is_public(table: Name) -> bool:
    """Whether it is Snowflake's own, whose DDL no role can read."""
    return table[-2:-1] == ("INFORMATION_SCHEMA",) or table[:-2] in (("SNOWFLAKE",), ("SNOWFLAKE_SAMPLE_DATA",))


def shown_on(query: Query, name: Name) -> Shown | None:
    """None if the role sees no such table. A stream has the policies of its table."""
    table = qualified(*name)
    tagged = f"SELECT TO_JSON(ARRAY_AGG(DISTINCT COLUMN_NAME)) FROM {_column_tags(name)}"
    if found := _answer(query, f"SELECT {ddl_of(table)} AS DDL, ({tagged}) AS TAGGED"):
        shown = shown_in(found[0]["DDL"] or "")
        shown.is_unreadable = not shown.columns
        if columns := json.loads(found[0]["TAGGED"] or "[]"):
            _add_tag_masks(query, name, shown, columns)
        return shown
    if found := _answer(query, f"SELECT GET_DDL('STREAM', {literal(table)}, TRUE) AS DDL"):
        sources = (shown_on(query, source) for source in meant(access_of(found[0]["DDL"]).fills, name[:2]))
        return next((each or Shown(is_unreadable=True) for each in sources), Shown())
    if found := _answer(query, f"DESCRIBE TABLE {table}"):
        return Shown(columns=[row["name"] for row in found], is_unreadable=True)
    return None


def shown_behind(query: Query, names: Iterable[Name], home: Name = ()) -> dict[Name, Shown]:
    """Those that exist of the names, as `Reach.names` gives them, and all that they use. `home` is the caller's schema.

    A view or a function has its owner's rights, so what this role does not see of its names is unreadable.
    """
    waiting, asked, found = set(names), set[Name](), dict[Name, Shown]()
    used, bare = set[Name](), set[Name]()  # a function without a schema may yet be Snowflake's
    while new := sorted(name for name in waiting - asked if not is_public(name[:3])):
        asked.update(new)
        more = _tables(query, [name for name in new if len(name) == 3])
        found |= (more := more | _routines(query, FUNCTION, new) | _routines(query, PROCEDURE, new))
        for name, shown in more.items():
            reach = reach_of(shown.query)
            shown.is_computed |= reach.is_computed
            if name[3:] == (PROCEDURE,):  # whose body only a role with the same rights can read
                waiting |= reach.names(*search_path(name[:2]), *search_path(home or name[:2]))
            elif shown.is_view or name[3:]:
                waiting |= (own := Reach(reach.tables, reach.functions).names(name[:2]))
                used |= own - Reach({("DUAL",)}).names(name[:2])
                bare |= Reach(functions={each for each in reach.functions if len(each) == 1}).names(name[:2])
    used = {name for name in (used & asked) - found.keys() if not (name in bare and _is_built_in(query, name[2]))}
    return found | {name: Shown(is_unreadable=True) for name in sorted(used)}


def _tables(query: Query, names: Collection[Name]) -> dict[Name, Shown]:
    if 2 < len(names) <= MAX_WATCHED:  # one question may spare one for each table
        with suppress(Exception):
            if query(f"SELECT {are_as_declared([qualified(*name) for name in names], 0)} AS BARE")[0]["BARE"]:
                return {name: Shown() for name in names}
    return {name: shown for name in names if (shown := shown_on(query, name))}


def _routines(query: Query, kind: str, names: Iterable[Name]) -> dict[Name, Shown]:
    """Each stands for all of its overloads. A function can read a table only if it is in SQL."""
    wanted, found = [name for name in names if name[3:] == (kind,)], dict[Name, Shown]()
    for database in dict.fromkeys(name[0] for name in wanted):
        for row in _unless_missing(
            query,
            f"SELECT {kind}_SCHEMA, {kind}_NAME, {kind}_OWNER AS OWNED_BY, {kind}_LANGUAGE AS WRITTEN_IN, "
            f"{kind}_DEFINITION AS BODY FROM {in_catalog((database,), f'{kind}S')} "
            f"WHERE {kind}_NAME IN ({literals(sorted({name[2] for name in wanted}))})",
        ):
            if (name := (database, row[f"{kind}_SCHEMA"], row[f"{kind}_NAME"], kind)) not in wanted:
                continue
            shown, body = found.setdefault(name, Shown()), row["BODY"] or ""
            shown.script += body if kind == PROCEDURE else ""
            if row["WRITTEN_IN"] == "SQL":
                shown.query += f"{body}\n;"
                shown.is_unreadable |= not body
            elif kind == PROCEDURE:
                shown.is_computed = True
                shown.is_unreadable |= not (body or _has_role(query, [row["OWNED_BY"]]))
    # The view may leave out a procedure that has its owner's rights.
    for schema in dict.fromkeys(name[:2] for name in wanted if kind == PROCEDURE and name not in found):
        listed = _unless_missing(query, f"SHOW USER PROCEDURES IN SCHEMA {qualified(*schema)}")
        hidden = {(*schema, row["name"], kind) for row in listed}.intersection(wanted) - found.keys()
        found |= {name: Shown(is_unreadable=True) for name in sorted(hidden)}
    return found


def _is_built_in(query: Query, function: str) -> bool:
    rows = _answer(query, f"SHOW FUNCTIONS LIKE {literal(function)}")
    return any(row["name"] == function and row["is_builtin"] == "Y" for row in rows)


def mask_on(query: Query, table: Name, shown: Shown, column: str) -> str:
    """The name of a masked column's policy. Raises if the role is not told."""
    if column in shown.masks:
        return shown.masks[column]
    described = {row["name"]: row["policy name"] for row in query(f"DESCRIBE TABLE {qualified(*table)}")}
    return qualified(*parse_name(described[column] or ""))


def reached(column: str, view: Shown, behind: Mapping[Name, Shown]) -> list[str]:
    """The view's columns that may come from a column behind it. Unless that is only passed on, any may."""
    is_passed_on = False
    for name, each in behind.items():
        found = tokens(each.query)
        words, depth = [token[0].upper() for token in found], 0
        for at, word in enumerate(words):
            depth += (word == "(") - (word == ")")
            is_star = word == "*" and words[at - 1] in ("SELECT", "DISTINCT", ",", ".", "(")
            if (is_star and words[at - 2] != "COUNT") or word == "$" or _stored(found[at][0]) == column:
                is_listed = words[at - 1] in ("SELECT", ",", ".") and words[at + 1 : at + 2] in ([","], ["FROM"])
                if depth or not is_listed or "UNION" in words or name[3:] or column not in view.columns:
                    return view.columns
                is_passed_on = True
    return [column] if is_passed_on else []


def protected_source(
    query: Query, select: str, *schemas: Name, sees_any: Callable[[], bool] = lambda: False
) -> Name | None:
    """What the query may take a masked column from, or rows under a policy. Its bare names are in one of `schemas`.

    Where names are computed, `sees_any` tells whether any policy is in sight. The query's own name is `()`.
    """
    reach = reach_of(select)
    own = Shown(columns=["*"], query=select, is_computed=reach.is_computed)
    found = shown_behind(query, reach.names(*schemas), schemas[0]) | {(): own}
    for name, shown in found.items():
        taken = (reached(column, own, found) for column in (*shown.masked, *shown.in_doubt))
        if shown.has_row_access or shown.is_unreadable or any(taken) or (shown.is_computed and sees_any()):
            return name[:3]
    return None


def _add_tag_masks(query: Query, name: Name, shown: Shown, tagged: list[str]) -> None:
    """Only a role that may apply every mask is told of them all. Others are told of those that they may apply."""
    bare = [column for column in shown.columns if column in tagged and column not in shown.masked]
    rows = _references(query, name, "VIEW" if shown.is_view else "TABLE")
    masks = (row for row in rows or () if row["POLICY_KIND"] == "MASKING_POLICY")
    shown.masks = {row["REF_COLUMN_NAME"]: policy_in(row) for row in masks}
    shown.masked += [column for column in bare if column in shown.masks]
    untold = [column for column in bare if column not in shown.masks]
    if not untold or (rows == [] and not shown.names_policy and _would_be_told_of_one(query, name)):
        return
    if rows is None or not _may_apply_every_mask(query):
        doubted = _under_unknown_tags(query, name)
        shown.in_doubt = [column for column in untold if column in doubted]


def _references(query: Query, name: Name, keyword: str) -> list[Any] | None:
    """None if Snowflake refuses, as it does if there are policies and the role has a privilege on none of them."""
    try:
        return list(references(query, qualified(*name), keyword))
    except Exception as error:
        _raise_mishap(error)
        return None


def _would_be_told_of_one(query: Query, name: Name) -> bool:
    """Whether a mask would give it a row or a refusal. With a privilege on the mask, only the owner gets either."""
    owners = query(
        f"SELECT TABLE_OWNER, CURRENT_ROLE() AS ROLE FROM {in_catalog(name[:-2], 'TABLES')} "
        f"WHERE TABLE_SCHEMA = {literal(name[-2])} AND TABLE_NAME = {literal(name[-1])}"
    )
    if any(row["TABLE_OWNER"] == row["ROLE"] for row in owners) or not sees_policies(query, "MASKING"):
        return True
    return _has_role(query, [row["TABLE_OWNER"] for row in owners])


def _may_apply_every_mask(query: Query) -> bool:
    grants = _answer(query, "SHOW GRANTS ON ACCOUNT")
    roles = [row["grantee_name"] for row in grants if row["privilege"] == "APPLY MASKING POLICY"]
    return _has_role(query, ["ACCOUNTADMIN", *roles])


def _under_unknown_tags(query: Query, table: Name) -> set[str]:
    """The columns with a tag that may bring a mask. A tag's owner can tell that it brings none."""
    columns = defaultdict(set)
    for row in query(f"SELECT * FROM {_column_tags(table)}"):
        columns[row["TAG_DATABASE"], row["TAG_SCHEMA"], row["TAG_NAME"]].add(row["COLUMN_NAME"])
    for row in _answer(query, "SHOW TAGS IN ACCOUNT"):
        tag = row["database_name"], row["schema_name"], row["name"]
        if tag in columns and _has_role(query, [row["owner"]]) and _references(query, tag, "TAG") == []:
            del columns[tag]
    return set().union(*columns.values())


def _column_tags(table: Name) -> str:
    """SQL to follow FROM. Snowflake's own tags can bring no mask."""
    function = in_catalog(table[:-2], "TAG_REFERENCES_ALL_COLUMNS")
    return f"TABLE({function}({literal(qualified(*table))}, 'table')) WHERE TAG_DATABASE <> 'SNOWFLAKE'"


def sees_policies(query: Query, kind: str) -> bool:
    """Whether the role has a privilege on a MASKING or a ROW ACCESS policy."""
    return bool(_answer(query, f"SHOW {kind} POLICIES IN ACCOUNT"))


def _has_role(query: Query, roles: Iterable[str | None]) -> bool:
    """Whether the session has the rights of one of them."""
    tests = " OR ".join(f"IS_ROLE_IN_SESSION({literal(role)})" for role in roles if role)
    return bool(tests and query(f"SELECT {tests} AS HAS_ROLE")[0]["HAS_ROLE"])


def sent_in_session(database: Name) -> str:
    """A query for the statements that have ended, each with the schema in which it ran."""
    history = f"TABLE({in_catalog(database, 'QUERY_HISTORY_BY_SESSION')}(RESULT_LIMIT => 10000))"
    ended = "UPPER(EXECUTION_STATUS) <> 'RUNNING'"
    return f"SELECT DISTINCT QUERY_TEXT, DATABASE_NAME, SCHEMA_NAME FROM {history} WHERE {ended}"


def _unless_missing(query: Query, sql: str) -> Sequence[Any]:
    try:
        return query(sql)
    except Exception as error:
        if code_of(error) not in MISSING_CODES:
            raise
        return []


def _answer(query: Query, sql: str) -> list[Any]:
    """No rows if Snowflake refuses."""
    try:
        return list(query(sql))
    except Exception as error:
        _raise_mishap(error)
        return []


def _raise_mishap(error: Exception) -> None:
    code = code_of(error) or 0
    if code in _MISHAPS or not 0 < code < FIRST_ERROR_OF_DATA:
        raise error


def in_catalog(database: Name, name: str) -> str:
    """A view or function of its INFORMATION_SCHEMA."""
    return qualified(*database, "INFORMATION_SCHEMA", name)


def _stored(word: str) -> str:
    return parse_name(word)[0] if word.startswith('"') else word.upper()
