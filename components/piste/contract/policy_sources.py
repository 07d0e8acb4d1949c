"""Finds the policies on a table, and behind a view or a function, whoever has set them.

GET_DDL shows any role that a policy is set, and TAG_REFERENCES that a tag is, also on the schema or the database. Only
POLICY_REFERENCES tells whether a tag brings a mask, and not to every role. What cannot be told counts as protected.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..sql.errors import FIRST_ERROR_OF_DATA, code_of
from ..sql.policies import Query, policy_in, references
from ..sql.privileges import MISSING_CODES
from ..sql.quoting import in_full, literal, literals, parse_name, qualified
from ..sql.reach import functions_in, meant
from ..sql.scanning import tokens
from ..sql.table_access import Name, access_of
from .positions import ddl_of

_CALLED = "()"  # a fourth part, which tells the name of a function from that of a table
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
    is_view: bool = False  # or a function in SQL, whose `query` is its body
    query: str = ""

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


def shown_behind(query: Query, tables: Iterable[Name], functions: Iterable[Name] = ()) -> dict[Name, Shown]:
    """Those of the tables and functions that exist, and then all that the views and functions among them use.

    These use it with their owners' rights, so what this role does not see of it is unreadable rather than missing.
    """
    waiting = [*tables, *((*name, _CALLED) for name in functions)]
    asked: dict[Name, Shown | None] = {}
    used, bare = set[Name](), set[Name]()  # a function without a schema may yet be Snowflake's
    while waiting := [name for name in waiting if name not in asked and not is_public(name[:3])]:
        bodies = _functions(query, [name[:3] for name in waiting if _CALLED in name])
        for name in waiting:
            asked[name] = shown = bodies.get(name[:3]) if _CALLED in name else shown_on(query, name)
            if shown and shown.is_view:
                used |= meant(access_of(shown.query).reads, name[:2])
                for called in functions_in(shown.query):
                    (bare if len(called) == 1 else used).add((*in_full(called, *name[:2]), _CALLED))
        waiting = sorted(used | bare)
    used |= {name for name in sorted(bare) if not asked.get(name) and not _is_built_in(query, name[2])}
    return {name: shown or Shown(is_unreadable=True) for name, shown in asked.items() if shown or name in used}


def _functions(query: Query, names: Collection[Name]) -> dict[Name, Shown]:
    """Each stands for all of its overloads. Only one in SQL can read a table."""
    found: dict[Name, Shown] = {}
    for name, row in routines(query, "FUNCTION", names):
        shown = found.setdefault(name, Shown(is_view=True))
        if row["WRITTEN_IN"] == "SQL":
            shown.query += f"{row['BODY'] or ''}\n;"
            shown.is_unreadable |= not row["BODY"]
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
                if depth or not is_listed or "UNION" in words or _CALLED in name or column not in view.columns:
                    return view.columns
                is_passed_on = True
    return [column] if is_passed_on else []


def protected_source(query: Query, select: str, *schemas: Name) -> Name | None:
    """What the query may take a masked column from, or rows under a policy. Its bare names are in one of `schemas`."""
    tables, functions = meant(access_of(select).reads, *schemas), meant(functions_in(select), *schemas)
    own = Shown(columns=["*"], query=select)
    found = shown_behind(query, sorted(tables), sorted(functions))
    for name, shown in found.items():
        taken = (reached(column, own, found | {(): own}) for column in (*shown.masked, *shown.in_doubt))
        if shown.has_row_access or shown.is_unreadable or any(taken):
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
    return has_role(query, [row["TABLE_OWNER"] for row in owners])


def _may_apply_every_mask(query: Query) -> bool:
    grants = _answer(query, "SHOW GRANTS ON ACCOUNT")
    roles = [row["grantee_name"] for row in grants if row["privilege"] == "APPLY MASKING POLICY"]
    return has_role(query, ["ACCOUNTADMIN", *roles])


def _under_unknown_tags(query: Query, table: Name) -> set[str]:
    """The columns with a tag that may bring a mask. A tag's owner can tell that it brings none."""
    columns = defaultdict(set)
    for row in query(f"SELECT * FROM {_column_tags(table)}"):
        columns[row["TAG_DATABASE"], row["TAG_SCHEMA"], row["TAG_NAME"]].add(row["COLUMN_NAME"])
    for row in _answer(query, "SHOW TAGS IN ACCOUNT"):
        tag = row["database_name"], row["schema_name"], row["name"]
        if tag in columns and has_role(query, [row["owner"]]) and _references(query, tag, "TAG") == []:
            del columns[tag]
    return set().union(*columns.values())


def _column_tags(table: Name) -> str:
    """SQL to follow FROM. Snowflake's own tags can bring no mask."""
    function = in_catalog(table[:-2], "TAG_REFERENCES_ALL_COLUMNS")
    return f"TABLE({function}({literal(qualified(*table))}, 'table')) WHERE TAG_DATABASE <> 'SNOWFLAKE'"


def sees_policies(query: Query, kind: str) -> bool:
    """Whether the role has a privilege on a MASKING or a ROW ACCESS policy."""
    return bool(_answer(query, f"SHOW {kind} POLICIES IN ACCOUNT"))


def has_role(query: Query, roles: Iterable[str | None]) -> bool:
    """Whether the session has the rights of one of them."""
    tests = " OR ".join(f"IS_ROLE_IN_SESSION({literal(role)})" for role in roles if role)
    return bool(tests and query(f"SELECT {tests} AS HAS_ROLE")[0]["HAS_ROLE"])


def routines(query: Query, kind: str, names: Collection[Name]) -> list[tuple[Name, Any]]:
    """Each FUNCTION or PROCEDURE with one of the names that the role sees."""
    found: list[tuple[Name, Any]] = []
    for database in sorted({name[:-2] for name in names}):
        rows = unless_missing(
            query,
            f"SELECT {kind}_SCHEMA, {kind}_NAME, {kind}_OWNER AS OWNED_BY, {kind}_LANGUAGE AS WRITTEN_IN, "
            f"{kind}_DEFINITION AS BODY FROM {in_catalog(database, f'{kind}S')} "
            f"WHERE {kind}_NAME IN ({literals(sorted({name[-1] for name in names}))})",
        )
        found += (((*database, row[f"{kind}_SCHEMA"], row[f"{kind}_NAME"]), row) for row in rows)
    return [(name, row) for name, row in found if name in names]


def sent_in_session(database: Name) -> str:
    """A query for the statements that have ended, each with the schema in which it ran."""
    history = f"TABLE({in_catalog(database, 'QUERY_HISTORY_BY_SESSION')}(RESULT_LIMIT => 10000))"
    ended = "UPPER(EXECUTION_STATUS) <> 'RUNNING'"
    return f"SELECT DISTINCT QUERY_TEXT, DATABASE_NAME, SCHEMA_NAME FROM {history} WHERE {ended}"


def unless_missing(query: Query, sql: str) -> Sequence[Any]:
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
