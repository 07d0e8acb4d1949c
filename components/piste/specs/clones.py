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

    original: str | None = Field(None, description="The other database, if any. It counts only at creation.")
    audit: str | None = Field(None, description="A table of Piste's own there, which the role must be able to read.")
    cloner: str | None = Field(None, description="A role that reads it all, which the login lends meanwhile.")
    file_reader: str | None = Field(None, description="A role that reads its archives, which the login grants.")
    reader: str | None = Field(None, description="A role that gets every new table, but may not see rejected values.")

    def checked(self) -> Self:
        with about("clone_of"):
            given = {field: getattr(self, field) for field in ("original", "cloner", "file_reader", "reader")}
            names = {field: strict_name(name) for field, name in given.items() if name}
        if names.get("original") == self.database != UNKNOWN:
            raise ValueError(f"{SAME_DATABASE}; pass another database= or platform=")
        return self.replace(**names)
