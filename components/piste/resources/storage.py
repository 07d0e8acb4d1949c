"""Schemas, tables, file formats, stages, streams and sequences.

The first argument is the name in Snowflake, and in Pulumi too unless `resource_name=` gives another.
"""

from collections.abc import Mapping, Sequence as Items
from datetime import timedelta
from typing import Any, Literal

from pulumi import Input, Output, ResourceOptions

from piste.declare import properties as declared
from piste.declare.columns import Column, former_names, types_of
from piste.declare.errors import DeclarationError
from piste.resources.base import SnowflakeObject, name_of
from piste.resources.program_names import all_names, note_names
from piste.resources.properties import properties_input
from piste.resources.table_grants import grant_on
from piste.specs.derived_tables import DerivedTablesSpec
from piste.specs.storage import FileFormatSpec, SchemaSpec, SequenceSpec, StageSpec, StreamSpec, TableSpec
from piste.sql.quoting import identifier

Options = Mapping[str, Input[bool | int | str] | Items[str]]


class Schema(SnowflakeObject):
    """A schema. Removing it drops it only if it is empty."""

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        comment: Input[str] | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        fields = {"database": database, "role": role, "comment": comment, "adopt": adopt}
        super().__init__(SchemaSpec, name, fields, resource_name, opts)


class Table(SnowflakeObject):
    """A table. Its rows and columns outlive their declaration unless `allow_data_loss` is set.

    `date_order` and `decimal` say, as for a load's format, how to read text in a column that is given another type.
    """

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        columns: Mapping[str, str | Column],
        comment: Input[str] | None = None,
        cluster_by: Items[str] | str = (),
        transient: bool = False,
        retention: timedelta | None = None,
        tags: Mapping[Any, Input[str]] | None = None,
        grants: Mapping[str, Items[Input[str]] | Input[str]] | None = None,
        row_access: Mapping[Any, Items[str] | str] | Literal[False] | None = None,
        keep_columns: bool = False,
        change_tracking: bool = False,
        date_order: Literal["DMY", "MDY"] | None = None,
        decimal: Literal[".", ","] | None = None,
        allow_data_loss: bool = False,
        renamed_from: str | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        options: dict[str, Any] = {"cluster_by": cluster_by, "transient": transient, "retention": retention}
        options |= {"tags": tags or {}, "grants": grants or {}, "row_access": {} if row_access is None else row_access}
        fields = {
            "database": database,
            "role": role,
            **_column_fields(name, columns),
            "properties": self._properties(name, columns, options),
            "date_order": date_order,
            "decimal": decimal,
            "keep_columns": keep_columns,
            "change_tracking": change_tracking,
            "column_order": list(columns) if isinstance(columns, Mapping) else None,
            "comment": comment,
            "allow_data_loss": allow_data_loss,
            "renamed_from": renamed_from,
            "adopt": adopt,
        }
        super().__init__(TableSpec, name, fields, resource_name, opts)
        note_names("tables", [name, renamed_from])
        if grants:
            grant_on(self, fields)

    def _properties(self, name: str, columns: Mapping[str, str | Column], options: Mapping[str, Any]) -> Any:
        typed = isinstance(columns, Mapping) and all(isinstance(kind, str | Column) for kind in columns.values())
        return properties_input(declared.Table(name, columns=columns if typed else {}, **options))


class PartTable(Table):
    """The table of a step or an entity, which has checked its properties already."""

    def __init__(self, *, properties: Any, **arguments: Any) -> None:
        self._checked = properties
        super().__init__(**arguments)

    def _properties(self, *_: Any) -> Any:
        return self._checked


class DerivedTables(SnowflakeObject):
    """The tables that transforms make when they run. A deploy creates none, but adopts, renames and removes them.

    `tables` maps each `"schema.table"` to any of `renamed_from`, `allow_data_loss`, `adopt`, `columns`,
    `renamed_columns` and `properties`. `views` maps steps' views to `allow_data_loss`, `adopt` and `properties`.
    `steps` are all of the pipeline's, by which a deploy tells a step that has moved from one that was copied.
    """

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        tables: Mapping[str, Mapping[str, Any]],
        views: Mapping[str, Mapping[str, Any]] | None = None,
        steps: Items[str] = (),
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        fields = {"database": database, "role": role, "tables": tables, "views": views}
        # A step that moves to another pipeline leaves one DerivedTables in an update, which may run before the
        # provider has heard of the table's new home. So each is told of every table in the program.
        names = [*tables, *(table.get("renamed_from") for table in tables.values())]
        every_table = all_names("tables", names).apply(str.splitlines)
        program = {"in_program": every_table, "steps_in_program": all_names("steps", steps)}
        super().__init__(DerivedTablesSpec, name, fields, resource_name, opts, program)


class FileFormat(SnowflakeObject):
    """A named file format. `options` has Snowflake's names, as in `{"skip_header": 1}`."""

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        type: str = "csv",
        options: Options | None = None,
        comment: Input[str] | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        fields = {"database": database, "role": role, "type": type, "options": options, "comment": comment}
        super().__init__(FileFormatSpec, name, fields | {"adopt": adopt}, resource_name, opts)


class Stage(SnowflakeObject):
    """An internal stage, or an external one if it has a `url`.

    `file_format` is a `FileFormat`, its name, or options such as `{"type": "json"}`. With `auto_refresh`, the
    bucket's events keep an external stage's directory table current; they reach it through `notification_integration`
    on Google Cloud and Azure.
    """

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        url: Input[str] | None = None,
        storage_integration: Input[str] | None = None,
        directory: bool = False,
        auto_refresh: bool | None = None,
        notification_integration: Input[str] | None = None,
        file_format: Input[str] | FileFormat | Options | None = None,
        copy_options: Options | None = None,
        comment: Input[str] | None = None,
        allow_data_loss: bool = False,
        renamed_from: str | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        fields = {
            "database": database,
            "role": role,
            "url": url,
            "storage_integration": storage_integration,
            "directory": directory,
            "auto_refresh": auto_refresh,
            "notification_integration": notification_integration,
            "file_format": name_of(file_format) if isinstance(file_format, FileFormat) else file_format,
            "copy_options": copy_options,
            "comment": comment,
            "allow_data_loss": allow_data_loss,
            "renamed_from": renamed_from,
            "adopt": adopt,
        }
        super().__init__(StageSpec, name, fields, resource_name, opts)
        self.stage_database = database  # as it was declared, for the loads that name this stage
        self.has_directory = bool(directory or auto_refresh)
        self.refreshed_by = Output.concat("Follows events ", notification_integration or "") if auto_refresh else None


class Stream(SnowflakeObject):
    """A stream on a `Table`, a `Stage`, or a name: `"raw.orders"` for a table or view, `"@raw.files"` for a stage."""

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        on: Input[str] | Table | Stage,
        append_only: bool = False,
        show_initial_rows: bool = False,
        starts_at: Input[str] | None = None,
        long_lived: bool = False,
        moved_by_runs: bool = False,
        refresh_stage: bool = False,
        comment: Input[str] | None = None,
        allow_data_loss: bool = False,
        renamed_from: str | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        fields = {
            "database": database,
            "role": role,
            "on": Output.concat("@", on.qualified_name) if isinstance(on, Stage) else name_of(on),
            "append_only": append_only,
            "show_initial_rows": show_initial_rows,
            "starts_at": starts_at,
            "long_lived": long_lived,
            "moved_by_runs": moved_by_runs,
            "refresh_stage": refresh_stage,
            "comment": comment,
            "allow_data_loss": allow_data_loss,
            "renamed_from": renamed_from,
            "adopt": adopt,
        }
        super().__init__(StreamSpec, name, fields, resource_name, opts)


class Sequence(SnowflakeObject):
    """Rising numbers, from `start` or above. Several resources and stacks may declare one, and none drops it."""

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        start: int = 1,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        super().__init__(SequenceSpec, name, {"database": database, "role": role, "start": start}, resource_name, opts)


def _column_fields(table: str, columns: Mapping[str, str | Column]) -> dict[str, Any]:
    if not (isinstance(columns, Mapping) and any(isinstance(column, Column) for column in columns.values())):
        return {"columns": columns}
    try:
        renames = {identifier(name): identifier(former) for name, former in former_names(columns).items()}
        return {"columns": types_of(columns), "renamed_columns": renames}
    except ValueError as error:
        raise DeclarationError(f"Table {table!r}: {error}") from None
