"""Privileges on objects in a schema."""

import re
from typing import ClassVar, NamedTuple, Self

from pydantic import Field

from piste.declare.privileges import checked_grants
from piste.specs.base import Part, Spec, about
from piste.specs.names import UNKNOWN, legal_name, strict_name
from piste.sql.quoting import parse_name, qualified

_WORDS = re.compile(r"[A-Z]+( [A-Z]+)*")
_SIGNATURE = re.compile(r"(.+?)(\((?:\w+(?:, \w+)*)?\))?", re.DOTALL)

READABLE = ("TABLES", "VIEWS", "MATERIALIZED VIEWS", "DYNAMIC TABLES")

Privilege = tuple[str, str, str]  # what, on which object with its type, to which role


class GrantSpec(Part):
    """Privileges on one object. `type` is as in SQL, such as TABLE, and a routine's `name` has its signature."""

    type: str
    name: str
    privileges: tuple[str, ...]

    @property
    def securable(self) -> str:
        return f"{self.type} {self.name}"


class GrantsSpec(Spec):
    """What one role may do with some objects. The name is only a label."""

    kind: ClassVar[str] = "Grants"
    name_form: ClassVar[str] = "name"

    to: str
    on: tuple[GrantSpec, ...] = ()
    withheld: bool = False  # the role must not have them

    def checked(self) -> Self:
        with about("to"):
            to = strict_name(self.to)
        return self.replace(to=to, on=tuple(map(self._checked, self.on)))

    @property
    def privileges(self) -> set[Privilege]:
        """Those that it gives."""
        return set() if self.withheld else self.named

    @property
    def named(self) -> set[Privilege]:
        return {(privilege, grant.securable, self.to) for grant in self.on for privilege in grant.privileges}

    def _checked(self, grant: GrantSpec) -> GrantSpec:
        kind, *privileges = (_words(text) for text in (grant.type, *grant.privileges))
        if not privileges or {"ALL", "ALL PRIVILEGES", "OWNERSHIP"} & {*privileges}:
            raise ValueError(f"name each privilege on {grant.name}, other than OWNERSHIP; got {privileges}")
        if not (parts := _SIGNATURE.fullmatch(grant.name)):
            raise ValueError(f"a {kind} needs a name")
        name = self._in_database(parts[1], "schema" if kind == "SCHEMA" else "schema.name")
        name += "" if name == UNKNOWN else parts[2] or ""
        return GrantSpec(type=kind, name=name, privileges=tuple(sorted({*privileges})))

    def _in_database(self, text: str, form: str) -> str:
        if UNKNOWN in (text, self.database):
            return UNKNOWN
        parts = parse_name(text)
        if len(parts) not in (size := form.count(".") + 1, size + 1):
            raise ValueError(f"write {text!r} as '{form}' or 'database.{form}'")
        return qualified(*(*parse_name(self.database), *parts)[-size - 1 :])


class Access(NamedTuple):
    """A role's privilege on a database, a schema, or whichever table or view has that path."""

    privilege: str
    on: tuple[str, ...]
    role: str  # as SQL

    @classmethod
    def checked(cls, privilege: str, on: tuple[str, ...], role: str) -> Self:
        return cls(_words(privilege), on, strict_name(role))

    @property
    def with_usage(self) -> list["Access"]:
        return [self, *(Access("USAGE", self.on[:size], self.role) for size in (1, 2))]


class Granted(Part):
    """The grants on one table or view. `type` is as in SQL."""

    type: str
    grants: dict[str, tuple[str, ...]] = Field(description="The roles that have each privilege.")
    made_by_runs: bool = False


class TableGrantsSpec(Spec):
    """The `grants=` of some tables and views. The name is only a label."""

    kind: ClassVar[str] = "TableGrants"
    name_form: ClassVar[str] = "name"

    tables: dict[str, Granted] = Field(default_factory=dict)

    def checked(self) -> Self:
        tables = {}
        for name, table in self.tables.items():
            grants = checked_grants(table.grants, table.type, strict_name)
            tables[legal_name(name)] = table.replace(grants={each: tuple(roles) for each, roles in grants.items()})
        return self.replace(tables=tables)

    @property
    def grants(self) -> set[Access]:
        return {access for _, access in self._typed()}

    @property
    def made_by_runs(self) -> set[tuple[str, ...]]:
        return {parse_name(self.reference(name)) for name, table in self.tables.items() if table.made_by_runs}

    @property
    def privileges(self) -> set[Privilege]:
        return {
            (each.privilege, f"{('DATABASE', 'SCHEMA', keyword)[len(each.on) - 1]} {qualified(*each.on)}", each.role)
            for keyword, access in self._typed()
            for each in access.with_usage
        }

    def _typed(self) -> list[tuple[str, Access]]:
        return [
            (table.type, Access(privilege, parse_name(self.reference(name)), role))
            for name, table in self.tables.items()
            for privilege, roles in table.grants.items()
            for role in roles
        ]


class SchemaReaderSpec(Spec):
    """A role that reads only some schemas of a database, with all that they come to hold. The name is only a label."""

    kind: ClassVar[str] = "SchemaReader"
    name_form: ClassVar[str] = "name"

    to: str
    owner: str = Field(description="The role that makes the schemas that are missing.")
    schemas: tuple[str, ...] = ()
    others: tuple[str, ...] = Field((), description="The roles that read the whole database.")

    def checked(self) -> Self:
        if self.to != UNKNOWN and self.to in (self.owner, *self.others):
            raise ValueError(
                f"{self.to} is also the runner or the deployer, who read it all; give reader= its own role"
            )
        return self.replace(schemas=tuple(sorted({*map(legal_name, self.schemas)})))

    @property
    def paths(self) -> list[tuple[str, ...]]:
        return [(self.path[0], *parse_name(schema)) for schema in self.schemas]


def _words(text: str) -> str:
    words = " ".join(text.upper().split())
    if not _WORDS.fullmatch(words):
        raise ValueError(f"{text!r} is not a privilege or a type of object; write it as in SQL, such as 'SELECT'")
    return words
