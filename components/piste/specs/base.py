"""What all specs share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from piste.declare.errors import DeclarationError
from piste.declare.model import explain
from piste.specs.names import UNKNOWN, legal_name, strict_name
from piste.sql.quoting import in_full, parse_name, qualified
from piste.sql.tables import TableProperties

ROLE = "role"  # an input of every resource, but of no spec: the role that the provider acts as
CLONE = "clone"  # another: true if the object is part of a clone, and so holds nothing that must be kept
DEPLOYING = "deploying"  # an input that is not saved, and that a preview lacks: the names of all that holds data
NOTED = "noted"  # an output: whether the provider waits to hear that Pulumi has saved the resource
SAVED = "piste:index:saved"  # the function that tells it so
CHECK_ACCOUNT = "piste:index:checkAccount"  # the function that refuses to let pulumi-snowflake into another account
ACCOUNT_GUARD = "piste:index:AccountGuard"  # the resource that does so when no program runs
GUARDED_CONFIG = "config"  # its input


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Spec(Part):
    """An object as declared or as found in an account. Names are SQL text in one spelling: `RAW."Mixed"`.

    The fields hold anything that an account can. `declared` adds the rules for what a user may ask for.
    """

    kind: ClassVar[str]
    name_form: ClassVar[str] = "schema.name"

    database: str
    name: str

    @classmethod
    def token(cls) -> str:
        return f"piste:index:{cls.kind}"

    @classmethod
    def declared(cls, fields: Mapping[str, Any]) -> Self:
        """The spec in its one spelling. Raises DeclarationError for what cannot be deployed."""
        subject = f"{cls.kind} {fields.get('name')!r}"
        try:
            spec = cls.model_validate(fields)
            with about("database"):
                database = strict_name(spec.database)
            name = legal_name(spec.name)
            if name != UNKNOWN and len(parse_name(name)) != len(cls.name_form.split(".")):
                raise ValueError(f"write the name as {cls.name_form!r}, and give the database as database=")
            return spec.replace(database=database, name=name).checked()
        except ValidationError as error:
            raise explain(error, subject, cls.model_fields) from None
        except ValueError as error:
            raise DeclarationError(f"{subject}: {error}") from None

    @classmethod
    def awaits_outputs(cls, fields: Mapping[str, Any]) -> bool:
        """Whether a whole list, map or flag is still unknown, so that no spec can be made yet."""
        try:
            cls.model_validate(fields)
        except ValidationError as error:
            return any(finding["input"] == UNKNOWN for finding in error.errors())
        return False

    def checked(self) -> Self:
        """The kind's own fields in their one spelling. Raises ValueError."""
        return self

    def succeeding(self, old: Self) -> Self:
        """The declaration with what it carries on from the one that was deployed before it."""
        return self

    @property
    def located(self) -> bool:
        return UNKNOWN not in (self.database, self.name)

    @property
    def path(self) -> tuple[str, ...]:
        """The stored names of the database, the schema and the object."""
        return parse_name(self.database) + parse_name(self.name)

    @property
    def address(self) -> str:
        return qualified(*self.path)

    @property
    def identity(self) -> str:
        """The resource's id in Pulumi, which `pulumi import` takes."""
        return self.address

    @property
    def qualified_name(self) -> str:
        """What SQL calls the object by."""
        return self.address

    @property
    def renames(self) -> dict[str, str]:
        """The address that each object has now, by the one that it had."""
        return {}

    def reference(self, text: str) -> str:
        """Another object's name in full; a missing schema or database is this object's."""
        name = legal_name(text)
        if name == UNKNOWN or not self.located:
            return name
        parts = parse_name(name)
        if len(parts) > 3:
            raise ValueError(f"{text!r} has {len(parts)} parts; write 'schema.name' or 'database.schema.name'")
        return qualified(*in_full(parts, *self.path))


class AdoptableSpec(Spec):
    """An object whose comment says which stack manages it, if any does."""

    comment: str = ""
    adopt: bool = Field(False, description="Whether it may take over an object that no stack manages.")


class DescribedSpec(AdoptableSpec):
    """A table or a view."""

    properties: TableProperties = Field(default_factory=TableProperties, description="All but its own comment.")

    def checked(self) -> Self:
        return super().checked().replace(properties=replace(self.properties, comment=""))


def declared_role(subject: str, role: object) -> str | None:
    """The role in its one spelling. Raises DeclarationError."""
    try:
        if not isinstance(role, str | None):
            raise ValueError(f"give the name of a role, not {role!r}")
        return None if role is None else strict_name(role)
    except ValueError as error:
        raise DeclarationError(f"{subject}: role: {error}") from None


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Says which part of a declaration a ValueError concerns."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None
