"""The start of one database from the tables of another."""

from typing import ClassVar, Self

from pydantic import Field

from piste.specs.base import Spec, about
from piste.specs.names import UNKNOWN, strict_name

SAME_DATABASE = "clone_of= names this very database, and a clone needs one of its own"


class CloneSpec(Spec):
    """Clones of another database's tables, for other resources to take over. The name is only a label."""

    kind: ClassVar[str] = "Clone"
    name_form: ClassVar[str] = "name"

    original: str = Field(description="The other database. Like the next two, it counts only at creation.")
    audit: str | None = Field(None, description="That of a pipeline there, which the role must be able to read.")
    cloner: str | None = Field(None, description="A role that reads it all, which the login lends meanwhile.")
    reader: str | None = Field(None, description="A role that gets every new table, but may not see rejected values.")

    def checked(self) -> Self:
        with about("clone_of"):
            original = strict_name(self.original)
            roles = {name: strict_name(role) for name in ("cloner", "reader") if (role := getattr(self, name))}
        if original == self.database != UNKNOWN:
            raise ValueError(f"{SAME_DATABASE}; pass another database= or platform=")
        return self.replace(original=original, **roles)
