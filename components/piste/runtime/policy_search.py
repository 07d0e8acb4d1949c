"""Looks for a policy on whatever a task's code may have read, through views, functions and procedures.

A procedure may not ask for its session's query history, so the code is followed by its text. Where that computes names,
any policy in the role's sight counts. So does a table or a routine that is used, and that the role cannot look into.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ..contract.policy_sources import has_role, in_catalog, is_public, sees_policies, shown_behind
from ..sql.errors import code_of
from ..sql.policies import Query
from ..sql.privileges import MISSING_CODES
from ..sql.quoting import in_full, literal, literals, qualified
from ..sql.reach import reach_of
from ..sql.table_access import Name

MAX_SUSPECTS = 100  # tables that are looked at one by one, in case a computed name means them

_CALL = re.compile(r'\bCALL\s+[\w$".]+', re.IGNORECASE)


class PolicySearch:
    """Asks nothing until `finds` is called, and then about each table and routine once.

    `home` is the session's schema, and `code` the SQL that the user wrote for the task.
    """

    def __init__(self, query: Query, home: Name, tables: Iterable[Name], code: Iterable[str]) -> None:
        self._query, self._home, self._tables = query, home, list(tables)
        self._code = list(code)  # and the bodies of the procedures that it calls
        self._sent: list[str] = []
        self._waiting = list(self._code)
        self._seen: set[tuple[str, Name]] = set()
        self._is_computed = self._has_found = False

    def add(self, sent: Sequence[str] | None) -> None:
        """Takes the statements that a Python function has sent, or None if those are not known."""
        self._sent += sent or ()
        self._waiting += sent or ()
        self._is_computed |= sent is None

    def finds(self, value: str | None = None) -> bool:
        """A returned `value` that the code spells out, such as 'Done', is worth no search of the whole account."""
        try:
            self._has_found = self._has_found or self._in_tables(self._tables)
            while self._waiting and not self._has_found:
                self._has_found = self._in_sql(self._waiting.pop(), self._home)
            if self._is_computed and not self._has_found and not self._is_spelled_out(value):
                self._has_found = self._in_sight
        except Exception:
            self._has_found = True
        return self._has_found

    def _is_spelled_out(self, value: str | None) -> bool:
        return value is not None and any(quote + value + quote in text for text in self._code for quote in "'\"")

    def _in_sql(self, sql: str, schema: Name, *, as_owner: bool = False) -> bool:
        """With `as_owner` it is a view's or a function's, and may use what this role cannot see."""
        reach = reach_of(sql)
        self._is_computed |= reach.is_computed
        tables = {in_full(name, *schema) for name in reach.tables} if as_owner else _meant(reach.tables, schema)
        if self._in_tables(tables, must_exist=as_owner):
            return True
        required = {in_full(name, *schema) for name in reach.functions if as_owner and len(name) > 1}
        return self._in_functions(_meant(reach.functions, schema), required) or any(
            map(self._in_procedure, self._new("PROCEDURE", _meant(reach.procedures, schema)))
        )

    def _in_tables(self, names: Iterable[Name], *, must_exist: bool = False) -> bool:
        new = self._new("TABLE", names)
        found = shown_behind(self._query, new)
        self._seen |= {("TABLE", name) for name in found}
        if any(shown.has_policy for shown in found.values()) or (must_exist and not found.keys() >= set(new)):
            return True
        return any(
            self._in_sql(shown.query, name[:-1], as_owner=True) for name, shown in found.items() if shown.is_view
        )

    def _in_functions(self, names: Iterable[Name], required: set[Name]) -> bool:
        """Only one in SQL can read a table."""
        new = self._new("FUNCTION", names)
        found = self._routines("FUNCTION", new)
        if required.intersection(new).difference(name for name, _ in found):
            return True
        bodies = ((name, row["BODY"]) for name, row in found if row["WRITTEN_IN"] == "SQL")
        return any(not body or self._in_sql(body, name[:-1], as_owner=True) for name, body in bodies)

    def _in_procedure(self, name: Name) -> bool:
        if not (found := self._routines("PROCEDURE", [name])):  # the view may leave out one with its owner's rights
            listed = self._unless_missing(f"SHOW USER PROCEDURES IN SCHEMA {qualified(*name[:-1])}")
            return any(row["name"] == name[-1] for row in listed)
        for _, row in found:
            if not (row["BODY"] or has_role(self._query, [row["OWNED_BY"]])):
                return True
            self._code.append(body := row["BODY"] or "")
            if row["WRITTEN_IN"] != "SQL":
                self._is_computed = True
            elif self._in_sql(body, name[:-1]) or self._in_sql(body, self._home):  # by owner's or caller's rights
                return True
        return False

    @cached_property
    def _in_sight(self) -> bool:
        """SHOW lists only the policies on which the role has a privilege. DDL tells any role that one is set."""
        if sees_policies(self._query, "MASKING") or sees_policies(self._query, "ROW ACCESS"):
            return True
        text = "\n".join([*self._code, *self._sent])
        words = set(re.findall(r"[\w$]+", text.upper()))
        suspects: list[Name] = []
        for row in self._query("SHOW DATABASES"):
            database = row["name"]
            # That of a share or an application cannot be read, which raises.
            if is_public((database, "", "")) or not (row["kind"] == "STANDARD" or database.upper() in words):
                continue
            [ddl] = self._query(
                "SELECT D ILIKE '%with masking policy%' OR D ILIKE '%with row access policy%' AS HAS_POLICY, "
                "D ILIKE '%with tag (%' OR D ILIKE '% set tag %' AS HAS_TAG "
                f"FROM (SELECT GET_DDL('DATABASE', {literal(qualified(database))}) AS D)"
            )
            if ddl["HAS_POLICY"]:
                return True
            listing = f"SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM {in_catalog((database,), 'TABLES')}"
            for table in self._query(f"{listing} WHERE TABLE_SCHEMA <> 'INFORMATION_SCHEMA'"):
                # A tag may bring a mask, and a view may show a table that is out of sight.
                if ddl["HAS_TAG"] or (table["TABLE_TYPE"] == "VIEW" and table["TABLE_NAME"].upper() in words):
                    suspects.append((database, table["TABLE_SCHEMA"], table["TABLE_NAME"]))
        calls = (self._in_sql(f"{call}()", self._home) for call in _CALL.findall(text))
        return len(suspects) > MAX_SUSPECTS or self._in_tables(suspects) or any(calls)

    def _new(self, kind: str, names: Iterable[Name]) -> list[Name]:
        new = sorted({name for name in names if (kind, name) not in self._seen and not is_public(name)})
        self._seen |= {(kind, name) for name in new}
        return new

    def _routines(self, kind: str, names: Sequence[Name]) -> list[tuple[Name, Any]]:
        """Each FUNCTION or PROCEDURE with one of the names."""
        found: list[tuple[Name, Any]] = []
        for database in sorted({name[:-2] for name in names}):
            rows = self._unless_missing(
                f"SELECT {kind}_SCHEMA, {kind}_NAME, {kind}_OWNER AS OWNED_BY, {kind}_LANGUAGE AS WRITTEN_IN, "
                f"{kind}_DEFINITION AS BODY FROM {in_catalog(database, f'{kind}S')} "
                f"WHERE {kind}_NAME IN ({literals(sorted({name[-1] for name in names}))})"
            )
            found += (((*database, row[f"{kind}_SCHEMA"], row[f"{kind}_NAME"]), row) for row in rows)
        return [(name, row) for name, row in found if name in names]

    def _unless_missing(self, sql: str) -> Sequence[Any]:
        try:
            return self._query(sql)
        except Exception as error:
            if code_of(error) not in MISSING_CODES:
                raise
            return []


def _meant(names: Iterable[Name], schema: Name) -> set[Name]:
    """A bare name is also looked for in PUBLIC."""
    return {in_full(name, *schema[:-1], each) for name in names for each in (schema[-1], "PUBLIC")}
