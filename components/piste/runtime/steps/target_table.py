"""Makes a transform's table fit its query."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC
from typing import TYPE_CHECKING

from ...contract.audit import runs
from ...contract.descriptions import Transform
from ...sql.clustering import ClusteringKey
from ...sql.dynamic_tables import is_dynamic
from ...sql.errors import StepFailed
from ...sql.privileges import MISSING_CODES
from ...sql.quoting import identifier, parse_name, qualified
from ...sql.tables import TableDefinition, TableProperties, listed_table
from ..task_run import Run
from .grants import give_grants
from .schema_changes import columns_to_write
from .target_columns import fit

if TYPE_CHECKING:
    from snowflake.snowpark import Row

_CHANGED_OTHERWISE = ("is_external", "is_iceberg", "is_event", "is_hybrid")  # in SHOW TABLES


def find_table(run: Run, table: str) -> "Row | None":
    """The table's row in SHOW TABLES."""
    found: Row | None = listed_table(run.account.run, run.layout.locate(table))
    return found


def is_table(run: Run, name: str) -> bool:
    """Whether only DML changes its rows, which is all that Snowflake's change token promises to follow."""
    found = find_table(run, name)
    return found is not None and all(found.as_dict().get(flag) != "Y" for flag in _CHANGED_OTHERWISE)


def table_kind(run: Run, table: str) -> str:
    """What CREATE STREAM calls it."""
    found = find_table(run, table)
    return "DYNAMIC TABLE" if found and is_dynamic(found.as_dict()) else "TABLE"


def column_types(run: Run, table: str) -> dict[str, str]:
    return {row["name"]: row["type"].partition(" COLLATE")[0] for row in run.account.run(f"DESCRIBE TABLE {table}")}


def _create(run: Run, table: TableDefinition) -> None:
    try:
        run.account.run(table.create())
    except Exception as error:
        if getattr(error, "sql_error_code", None) not in MISSING_CODES:
            raise
        schema = (run.layout.database or "", *parse_name(table.name))[-3:-1]
        run.account.run(f"CREATE SCHEMA IF NOT EXISTS {qualified(*schema)}")
        run.account.run(table.create())


def prepare_target(run: Run, step: Transform, columns: Mapping[str, str], found: "Row | None") -> dict[str, str]:
    """Creates or alters the table as the query needs. Returns the table's type for each column that it takes.

    `found` is its row in SHOW TABLES, if the caller has that already.
    """
    if step.owner:
        require_described(step.properties, columns)
    found = found or find_table(run, step.table)
    if found is None:
        if step.owner is None:
            raise gone(step.table)
        _create(run, TableDefinition(step.table, columns, step.properties.marked(step.owner)))
        if step.readiness.windowed and (made := find_table(run, step.table)):
            run.move(table_created_at=made["created_on"].astimezone(UTC))
        run.move(logic=[])
        run.on_success["columns"] = list(columns)
        run.warnings += give_grants(run, "TABLE", step.table, step.properties.grants)
        return dict(columns)
    if step.owner and not _bears_mark(found["comment"] or "", step.owner) and not _has_lost_its_mark(run, step, found):
        raise StepFailed(
            f"the table {step.table} exists, and this stack did not make it; "
            "to write to it, give the step adopt=True and run `pulumi up`"
        )
    live = column_types(run, step.table)
    if not step.owner:
        _check_declared(columns, live, step.columns or live)
        return live
    if step.on_schema_change in ("ignore", "fail"):
        columns = columns_to_write(run, step, columns, live)
    types = fit(run, step, columns, live, ClusteringKey(step.table, found) if step.properties.cluster_by else None)
    if not run.position.ran_at or found["created_on"] > run.position.ran_at:  # its maker may have been cut short
        run.warnings += give_grants(run, "TABLE", step.table, step.properties.grants)
    return types | {column: live[column] for column in step.upkeep if column in live}


def as_declared(step: Transform, source: str, columns: Iterable[str], types: Mapping[str, str]) -> str:
    """The rows, cast where a column has stayed wider than it is now declared."""
    narrower = {name: kind for name, kind in step.columns.items() if types.get(name, kind) != kind}
    if not narrower:
        return source
    values = (
        f"{identifier(name)}::{narrower[name]} AS {identifier(name)}" if name in narrower else identifier(name)
        for name in columns
    )
    return f"(SELECT {', '.join(values)} FROM {source})"


def with_defaults(step: Transform, source: str, columns: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The rows and their columns, with the default of each declared one that the query does not return."""
    lacking = {
        name: kind for name, kind in step.columns.items() if name not in columns and step.properties.of(name).default
    }
    values = (f"({step.properties.of(name).default})::{kind} AS {identifier(name)}" for name, kind in lacking.items())
    return (f"(SELECT *, {', '.join(values)} FROM {source})" if lacking else source), columns | lacking


def require_described(properties: TableProperties, columns: Collection[str]) -> None:
    """Under `*`, a preview may not know that a column is missing."""
    if missing := [name for name, each in properties.columns.items() if name not in columns and not each.mask_from]:
        raise StepFailed(f"columns= describes {identifier(missing[0])}, which the query does not return; take it out")


def gone(table: str) -> StepFailed:
    return StepFailed(f"the table {table} is gone; run `pulumi up --refresh` to make it again")


def _bears_mark(comment: str, mark: str) -> bool:
    """Whether the comment has this stack's mark. The provider's marks have more fields before the closing bracket."""
    return mark in comment or f"{mark[:-1]} " in comment


def _has_lost_its_mark(run: Run, step: Transform, table: "Row") -> bool:
    """Whether it is the table that this step made or wrote, and someone has since given it a comment of their own."""
    if other := re.search(r"\[piste:\d+ stack=([^\s\]]+)", table["comment"] or ""):
        raise StepFailed(
            f"the stack {other[1]} has taken over the table {step.table}; give one of the steps another name"
        )
    created_at = table["created_on"]
    if run.position.ran_at and created_at <= run.position.ran_at:
        return True
    return bool(run.account.run(runs.made_or_wrote(run.layout, step.step, created_at)))


def _check_declared(columns: Mapping[str, str], live: Mapping[str, str], declared: Mapping[str, str]) -> None:
    """The table may have further columns: those that were declared once, and those added by hand."""
    if undeclared := [column for column in columns if column not in live]:
        raise StepFailed(f"the query returns {undeclared[0]}, which is not in columns=; declare it or leave it out")
    if unfilled := [column for column in declared if column not in columns]:
        raise StepFailed(f"the query does not return the declared column {unfilled[0]}; select it, if only as NULL")
