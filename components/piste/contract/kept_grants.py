"""Keeps the grants of an object that is made anew where COPY GRANTS is not promised: a stream, stage or file format.

The statement that replaces it notes its grants in its comment, so whoever finds the note can finish the work.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ..sql.flags import is_true
from ..sql.quoting import literal, parse_name, qualified

_NOTE = re.compile(r" ?\[to grant ([^\s\]]+)\]")
_PRIVILEGES = ("SELECT", "USAGE", "READ", "WRITE")
_GRANTEES = ("ROLE", "USER", "DATABASE_ROLE", "APPLICATION_ROLE")


class Grant(NamedTuple):
    """As SHOW GRANTS has it. They sort as they must be granted: a stage's READ before its WRITE."""

    privilege: str
    granted_to: str
    grantee: str
    may_grant: bool


def with_note(comment: str, grants: Collection[Grant]) -> str:
    return f"{comment} [to grant {quote(json.dumps(sorted(grants)))}]" if grants else comment


def without_note(comment: str | None) -> tuple[str, set[Grant]]:
    """The comment, and the grants that may yet be lacking."""
    if comment and (note := _NOTE.search(comment)):
        with suppress(ValueError, TypeError):  # a person's words that only look like a note
            return comment.replace(note[0], ""), _kept(json.loads(unquote(note[1])))
    return comment or "", set()


@dataclass(frozen=True)
class Securable:
    keyword: str
    name: str
    query: Callable[[str], Iterable[Any]]  # its rows are read by column name
    run: Callable[[str], object]
    warn: Callable[[str], None]

    def grants(self) -> set[Grant]:
        return _kept(
            (row["privilege"], row["granted_to"], row["grantee_name"], is_true(row["grant_option"]))
            for row in self.query(f"SHOW GRANTS ON {self.keyword} {self.name}")
        )

    def grant(self, grants: set[Grant]) -> None:
        """Grants what is lacking. A refusal, as when a role has been dropped, is a warning."""
        for grant in sorted(grants - self.grants()) if grants else ():
            grantee = grantee_sql(grant.granted_to, grant.grantee, parse_name(self.name)[:-2])
            sql = f"GRANT {grant.privilege} ON {self.keyword} {self.name} TO {grantee}"
            sql += " WITH GRANT OPTION" if grant.may_grant else ""
            try:
                self.run(sql)
            except Exception as error:
                if grant not in self.grants():  # which raises if it was the connection that failed
                    reason = " ".join(str(error).split())
                    self.warn(f"the {self.keyword.lower()} {self.name} lost a grant ({reason}); run {sql}")

    def grant_noted(self, comment: str | None) -> None:
        """Grants what its comment notes, if anything, and then takes the note out."""
        plain, grants = without_note(comment)
        if grants:
            self.grant(grants)
            self.run(f"ALTER {self.keyword} {self.name} SET COMMENT = {literal(plain)}")


def grantee_sql(granted_to: str, grantee: str, database: tuple[str, ...]) -> str:
    """What follows TO in a GRANT, from a row of SHOW. That quotes some names that need quotes, and others not."""
    parts = tuple(grantee.split(".")) if granted_to.endswith("_ROLE") else (grantee,)
    if '"' in grantee:
        with suppress(ValueError):
            parts = parse_name(grantee)
    if granted_to == "DATABASE_ROLE":
        parts = (*database, *parts)[-2:]
    return f"{granted_to.replace('_', ' ')} {qualified(*parts)}"


def _kept(rows: Iterable[Any]) -> set[Grant]:
    """Only known words reach SQL unquoted, since a note is text that a person can edit."""
    return {
        Grant(privilege, granted_to, str(grantee), bool(may_grant))
        for privilege, granted_to, grantee, may_grant in rows
        if privilege in _PRIVILEGES and granted_to in _GRANTEES
    }
