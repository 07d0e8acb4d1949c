"""Schemas, tables, file formats, stages, streams and sequences."""

import dataclasses
from typing import ClassVar, Literal, Self

from pydantic import Field

from piste.specs.base import AdoptableSpec, DescribedSpec, Spec, about
from piste.specs.columns import carried_renames, due_renames, keeps_values, stored, under_own_names
from piste.specs.names import UNKNOWN, distinct, legal_name, strict_name
from piste.specs.options import COPY_DEFAULTS, FORMAT_DEFAULTS, Options, checked_options, format_type
from piste.specs.policies import with_policies_kept
from piste.specs.properties import FOUND, Lifespan, under_new_names
from piste.sql.column_types import parse_type
from piste.sql.quoting import identifier, parse_name, qualified
from piste.sql.tables import TableProperties

MAX_START = 2**53  # Pulumi carries every number as a float
_URL_SCHEMES = ("s3://", "s3gov://", "s3china://", "s3compat://", "gcs://", "azure://")


class SchemaSpec(AdoptableSpec):
    """A schema."""

    kind: ClassVar[str] = "Schema"
    name_form: ClassVar[str] = "schema"


class DataSpec(AdoptableSpec):
    """An object that holds rows, files or an offset."""

    allow_data_loss: bool = False
    renamed_from: str | None = Field(None, description="The name that it had, if it is to be renamed in place.")

    def checked(self) -> Self:
        if not self.renamed_from:
            return super().checked().replace(renamed_from=None)
        with about("renamed_from"):
            self.reference(self.renamed_from)
            return super().checked().replace(renamed_from=legal_name(self.renamed_from))

    @property
    def former(self) -> Self | None:
        """The same object under the name that it had."""
        if self.renamed_from in (None, UNKNOWN) or not self.located:
            return None
        path = parse_name(self.reference(str(self.renamed_from)))
        return None if path == self.path else self.replace(database=qualified(path[0]), name=qualified(*path[1:]))

    @property
    def renames(self) -> dict[str, str]:
        return {former.address: self.address} if (former := self.former) else {}


class TableSpec(DataSpec, DescribedSpec):
    """A table."""

    kind: ClassVar[str] = "Table"

    columns: dict[str, str]
    column_order: tuple[str, ...] = Field((), description="The order at creation; Pulumi's maps keep none.")
    keep_columns: bool = Field(False, description="Whether an undeclared column stays even with allow_data_loss.")
    change_tracking: bool = Field(False, description="Turns it on. Nothing turns it off, since streams need it.")
    renamed_columns: dict[str, str] = Field(default_factory=dict, description="The name that each of them had.")
    kept_columns: dict[str, str] = Field(
        default_factory=dict, description="Set by Piste: columns that are no longer declared, or wider than declared."
    )
    date_order: Literal["DMY", "MDY"] | None = Field(None, description="For text that is given a type.")
    decimal: Literal[".", ","] | None = Field(None, description="For text that is given a type.")
    found: Lifespan | None = Field(None, description=FOUND)
    imported: TableProperties = Field(
        default_factory=TableProperties, description="Set by Piste: what an import found."
    )

    def checked(self) -> Self:
        if not self.columns:
            raise ValueError("a table needs a column; pass columns={'id': 'int'}")
        with about("columns"):
            written = distinct(self.in_order, strict_name)
        columns = {name: canonical_type(text, self.columns[text]) for name, text in written.items()}
        return super().checked().replace(columns=columns, column_order=tuple(columns))

    def succeeding(self, old: Self) -> Self:
        """Without consent, a column that is no longer declared stays, and one that is declared narrower stays wide."""
        renames = carried_renames(old.renamed_columns, self.columns) | self.renamed_columns
        table = self.replace(renamed_columns=renames)
        kept = {}
        for name, kind in table.renaming(old.held).items():
            if name not in self.columns:
                stays = self.keep_columns or not self.allow_data_loss
            else:
                narrower = keeps_values(self.columns[name], kind) and not keeps_values(kind, self.columns[name])
                stays = narrower and not self.allow_data_loss
            if stays:
                kept[name] = kind
        was = under_new_names(old.properties, renames)
        held = {name: each for name, each in was.columns.items() if identifier(name) in (*self.columns, *kept)}
        properties = with_policies_kept(self.properties, dataclasses.replace(was, columns=held), self.columns)
        return table.replace(kept_columns=kept, properties=properties)

    @property
    def held(self) -> dict[str, str]:
        """The columns that Piste has given the table, with the types that they have there."""
        return under_own_names(self.columns) | self.kept_columns

    def changed_defaults(self, old: Self) -> list[str]:
        """The stored names of the columns that are declared with another default than they were."""
        was, there = under_new_names(old.properties, self.renamed_columns), stored(self.renaming(old.held))
        defaults = {name: self.properties.of(name).default for name in stored(self.columns) if name in there}
        return [
            name
            for name, default in defaults.items()
            if default != was.of(name).default and not (default and default == old.imported.of(name).default)
        ]

    def renaming(self, found: dict[str, str]) -> dict[str, str]:
        """Columns under the names that this declaration gives them."""
        names = due_renames(self.renamed_columns, found)
        return {names.get(name, name): kind for name, kind in found.items()}

    @property
    def in_order(self) -> list[str]:
        return [name for name in dict.fromkeys((*self.column_order, *self.columns)) if name in self.columns]


class FileFormatSpec(AdoptableSpec):
    """A named file format."""

    kind: ClassVar[str] = "FileFormat"

    type: str
    options: Options = Field(default_factory=dict)

    def checked(self) -> Self:
        if self.type == UNKNOWN:
            return self
        kind = format_type(self.type)
        return self.replace(type=kind, options=checked_options(self.options, FORMAT_DEFAULTS[kind]))


class StageSpec(DataSpec):
    """An internal stage, or an external one if it has a URL."""

    kind: ClassVar[str] = "Stage"

    url: str | None = None
    storage_integration: str | None = None
    directory: bool = False
    auto_refresh: bool | None = Field(None, description="Whether events refresh the directory. If absent, as it is.")
    notification_integration: str | None = Field(None, description="Brings those events, on Google Cloud and Azure.")
    file_format: str | Options | None = Field(None, description="A named format, or TYPE and its options.")
    copy_options: Options = Field(default_factory=dict)

    def checked(self) -> Self:
        if self.url not in (None, UNKNOWN) and not str(self.url).lower().startswith(_URL_SCHEMES):
            raise ValueError(f"url {self.url!r} is not in cloud storage; begin it with {', '.join(_URL_SCHEMES)}")
        if self.storage_integration and not self.url:
            raise ValueError("storage_integration= is for an external stage; give its url= as well")
        with about("storage_integration"):
            integration = strict_name(self.storage_integration) if self.storage_integration else None
        with about("copy_options"):
            copy_options = checked_options(self.copy_options, COPY_DEFAULTS)
        with about("file_format"):
            file_format = self._format()
        stage = super().checked()._with_auto_refresh()
        return stage.replace(storage_integration=integration, copy_options=copy_options, file_format=file_format)

    def _with_auto_refresh(self) -> Self:
        if not self.auto_refresh:
            if self.notification_integration:
                raise ValueError("notification_integration= brings the events for auto_refresh=True; pass that as well")
            return self
        if not self.url:
            raise ValueError("auto_refresh=True is for an external stage; give its url=, or pass directory=True")
        scheme = self.url.lower().partition("://")[0]
        if scheme in ("gcs", "azure") and not self.notification_integration:
            raise ValueError(f"auto_refresh=True gets no events from {scheme}:// without notification_integration=")
        if scheme.startswith("s3") and self.notification_integration:
            raise ValueError("S3 sends its events to a queue of Snowflake's; leave out notification_integration=")
        with about("notification_integration"):
            integration = strict_name(self.notification_integration) if self.notification_integration else None
        return self.replace(directory=True, notification_integration=integration)

    def _format(self) -> str | Options | None:
        if not isinstance(self.file_format, dict):
            return self.reference(self.file_format) if self.file_format else None
        options = {name.upper(): value for name, value in self.file_format.items()}
        kind = format_type(str(options.pop("TYPE", "CSV")))
        inline = {"TYPE": kind, **checked_options(options, FORMAT_DEFAULTS[kind])}
        return None if inline == {"TYPE": "CSV"} else inline


class StreamSpec(DataSpec):
    """A stream on a table, a view or a stage's directory table."""

    kind: ClassVar[str] = "Stream"

    on: str = Field(description="A table or view, or @ and a stage.")
    append_only: bool = False
    show_initial_rows: bool = Field(False, description="Counts only when the stream is created.")
    starts_at: str | None = Field(
        None, description="A stream at whose offset it is created, if that can be. As `on`, it stands for its source."
    )
    long_lived: bool = Field(
        False, description="Has its tables keep unread changes for 90 days, unless a limit is set."
    )
    moved_by_runs: bool = Field(False, description="A pipeline's runs put it on a view; `on` is only where it begins.")
    source_was: str | None = Field(None, description="The former name of a renamed source; the provider fills it in.")
    refresh_stage: bool = Field(False, description="Has its stage refreshed once it is created, to see what is there.")

    def checked(self) -> Self:
        if self.on_stage and (self.append_only or self.show_initial_rows):
            raise ValueError("a stream on a stage takes neither append_only= nor show_initial_rows=; leave them out")
        if self.refresh_stage and not self.on_stage and self.on != UNKNOWN:
            raise ValueError('refresh_stage=True is for a stream on a stage; pass a Stage, or on="@schema.name"')
        with about("on"):
            on = ("@" if self.on_stage else "") + self.reference(self.source)
        return super().checked().replace(on=on)

    @property
    def on_stage(self) -> bool:
        return self.on.startswith("@")

    @property
    def source(self) -> str:
        return self.on.removeprefix("@")


class SequenceSpec(Spec):
    """A sequence whose numbers rise. It is never set back, replaced or dropped."""

    kind: ClassVar[str] = "Sequence"

    start: int = Field(default=1, description="No number from now on is lower.")

    def checked(self) -> Self:
        if not 1 <= self.start <= MAX_START:
            raise ValueError(f"start={self.start} is out of range; use 1 to {MAX_START:,}")
        return self


def canonical_type(name: str, text: str) -> str:
    with about(name):
        return text if text == UNKNOWN else str(parse_type(text))
