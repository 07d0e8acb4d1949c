"""Looks for a policy on whatever a task's code may have read, through views, functions and procedures.

The code is followed by its text, and what the role cannot look into counts as protected. Where the text computes names,
so does any policy in the role's sight. The session's history then adds what was really sent, but clears nothing:
Snowflake does not promise it to a procedure, and it lacks bound names and what runs with its owner's rights.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..contract.policy_sources import in_catalog, is_public, sees_policies, sent_in_session, shown_behind
from ..sql.policies import Query, references_of
from ..sql.quoting import literal, qualified
from ..sql.reach import reach_of, search_path
from ..sql.table_access import Name

MAX_TAGGED = 500  # tables of a database with tags that are asked about, in case a computed name means one

_CALL = re.compile(r'\bCALL\s+[\w$".]+', re.IGNORECASE)


class _Found(Exception):
    """Ends the search. Its message says why, in words to follow `as`."""


class PolicySearch:
    """Asks nothing until `finds` is called, and then about each table and routine once.

    `home` is the session's schema, and `code` the SQL that the user wrote for the task, which is read only then.
    """

    def __init__(self, query: Query, home: Name, tables: Iterable[Name], code: Iterable[str]) -> None:
        self._query, self._home, self._tables, self._unread = query, home, set(tables), iter(code)
        self._code: list[str] = []
        self._scripts: list[str] = []  # of the procedures that are called
        self._sent: list[str] = []
        self._read: set[tuple[str, Name]] = set()  # statements, each with the schema in which it ran
        self._seen: set[Name] = set()
        self._is_computed = self._has_looked_around = False
        self._why = ""

    def add(self, sent: Sequence[str] | None) -> None:
        """Takes the statements that a Python function has sent, or None if those are not known."""
        self._sent += sent or ()
        self._is_computed |= sent is None

    def finds(self, value: str | None = None) -> str:
        """Why values must be withheld, or nothing.

        A returned `value` that the code spells out, such as 'Done', is worth no search of the whole account.
        """
        if self._why:
            return self._why
        try:
            self._code += self._unread
            self._follow([*self._code, *self._sent], self._home)
            if self._is_computed and not self._is_spelled_out(value):
                self._follow_history()
                self._look_around()
        except _Found as found:
            self._why = str(found)
        except Exception:
            self._why = "the search for policies on what it reads has failed"
        return self._why

    def _is_spelled_out(self, value: str | None) -> bool:
        texts = [*self._code, *self._scripts]
        return value is not None and any(quote + value + quote in text for text in texts for quote in "'\"")

    def _follow(self, statements: Iterable[str], schema: Name) -> None:
        new = {(sql, schema) for sql in statements} - self._read
        self._read |= new
        reaches = [reach_of(sql) for sql, _ in new]
        self._is_computed |= any(reach.is_computed for reach in reaches)
        self._look_at(self._tables.union(*(reach.names(*search_path(schema)) for reach in reaches)), schema)

    def _look_at(self, names: set[Name], schema: Name) -> None:
        found = shown_behind(self._query, names - self._seen, schema)
        self._seen.update(names, found)
        for name, shown in found.items():
            if shown.masked or shown.has_row_access:
                raise _Found(f"a policy protects {qualified(*name[:3])}")
            if shown.has_policy:
                raise _in_doubt(name[:3])
            self._is_computed |= shown.is_computed
            self._scripts.append(shown.script)

    def _follow_history(self) -> None:
        rows: Sequence[dict[str, str]] = []
        with suppress(Exception):
            rows = self._query(sent_in_session(self._home[:-1]))
        for row in rows:
            schema = row["DATABASE_NAME"], row["SCHEMA_NAME"]
            self._follow([row["QUERY_TEXT"] or ""], schema if all(schema) else self._home)

    def _look_around(self) -> None:
        """SHOW lists only the policies on which the role has a privilege. DDL tells any role that one is set."""
        if self._has_looked_around:
            return
        self._has_looked_around = True
        if sees_policies(self._query, "MASKING") or sees_policies(self._query, "ROW ACCESS"):
            raise _Found("its code computes names, and this role sees a policy")
        text = "\n".join([*self._code, *self._scripts, *self._sent])
        self._follow((f"{call}()" for call in _CALL.findall(text)), self._home)
        words = {self._home[0].upper(), *re.findall(r"[\w$]+", text.upper())}
        for row in self._query("SHOW DATABASES"):
            database, is_named = row["name"], row["name"].upper() in words
            if not is_public((database, "", "")) and (row["kind"] == "STANDARD" or is_named):
                try:
                    self._look_in(database, words if is_named else set())
                except _Found:
                    raise
                except Exception:  # as for a share or an application
                    raise _in_doubt((database,)) from None

    def _look_in(self, database: str, words: set[str]) -> None:
        """The views that `words` name are opened too, since a view may show a table that is out of sight."""
        [ddl] = self._query(
            "SELECT D ILIKE '%with masking policy%' OR D ILIKE '%with row access policy%' AS HAS_POLICY, "
            "D ILIKE '%with tag (%' OR D ILIKE '% set tag %' AS HAS_TAG "
            f"FROM (SELECT GET_DDL('DATABASE', {literal(qualified(database))}) AS D)"
        )
        if ddl["HAS_POLICY"]:
            raise _Found(f"its code computes names, and a policy protects a table of {qualified(database)}")
        if not (ddl["HAS_TAG"] or words):
            return
        rows = self._query(
            f"SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM {in_catalog((database,), 'TABLES')} "
            "WHERE TABLE_SCHEMA <> 'INFORMATION_SCHEMA' AND TABLE_TYPE NOT LIKE '%TEMPORARY%'"
        )
        kinds = {(database, row["TABLE_SCHEMA"], row["TABLE_NAME"]): row["TABLE_TYPE"] for row in rows}
        if ddl["HAS_TAG"] and kinds:
            # A tag may bring a mask. Since the role sees no policy, Snowflake then refuses to list them.
            asked = (references_of(qualified(*name), kind) for name, kind in kinds.items())
            if len(kinds) > MAX_TAGGED or self._query(" UNION ALL ".join(asked)):
                raise _in_doubt((database,))
        self._look_at(
            {name for name, kind in kinds.items() if kind == "VIEW" and name[-1].upper() in words}, self._home
        )


def _in_doubt(name: Name) -> _Found:
    return _Found(f"this role cannot tell whether a policy protects what is in {qualified(*name)}")
