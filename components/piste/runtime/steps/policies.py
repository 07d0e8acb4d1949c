"""Gives a transform's table the policies that a deploy could not foresee, or could not set."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ...contract import policy_probes
from ...contract.descriptions import Transform
from ...sql import policies
from ...sql.errors import StepFailed, code_of
from ...sql.privileges import MISSING_CODES
from ...sql.quoting import identifier, parse_name, qualified
from ...sql.tables import ColumnProperties, TableProperties
from ..task_run import Run

_OTHER_KIND = 2203  # Snowflake's error code for an object of another type than was named


def with_unforeseen_masks(run: Run, step: Transform, new: Iterable[str]) -> TableProperties:
    """Its properties, in which each new column has the mask of the one with its name in a table that it reads."""
    properties = step.properties
    open_columns = {name for name in new if not (properties.of(name).mask or properties.of(name).safe)}
    for table in step.protection.watched if open_columns else ():
        for name, column in _masks_on(run, table, open_columns).items():
            if properties.of(name).mask not in ("", column.mask):
                raise StepFailed(_needs_a_mask(name, f"{table} and another table mask it differently"))
            properties = policies.with_mask(properties, name, column)
            run.warnings.append(
                f"gave the new column {identifier(name)} the mask {column.mask}, which it has in {table}. "
                "Declare that mask on it, so that tasks are checked against it and later steps inherit it"
            )
    return properties


def attach_missing(run: Run, table: str, wanted: TableProperties, columns: Collection[str]) -> None:
    """Sets the policies whose columns the table lacked at the deploy. `table` has its database."""
    if not policies.kinds_of(wanted):
        return
    live = policies.attached(run.account.run, table)
    # Only a deploy replaces a policy, since it knows which are Piste's.
    missing = replace(
        wanted,
        columns={name: column for name, column in wanted.columns.items() if not live.of(name).mask},
        row_access=live.row_access or wanted.row_access,
    )
    for statement in policies.attaching(f"TABLE {table}", missing, live, columns):
        run.alter(statement)


def _masks_on(run: Run, table: str, names: Collection[str]) -> Mapping[str, ColumnProperties]:
    try:
        described = run.account.run(f"DESCRIBE TABLE {table}")
    except Exception as error:
        if code_of(error) not in (*MISSING_CODES, _OTHER_KIND):
            raise
        return {}  # a stream that someone else has made
    masks = {row["name"]: row["policy name"] for row in described if row["name"] in names and row["policy name"]}
    for name, policy in masks.items():
        if len(policies.argument_types(run.account.run, policy, policies.MASKING)) > 1:
            raise StepFailed(_needs_a_mask(name, f"its mask in {table} depends on other columns"))
        if problem := policy_probes.hidden_by(run.account.run, run.layout.path, policy, policies.MASKING):
            raise StepFailed(f"nothing was written, since {problem}")
    return {name: ColumnProperties(mask=qualified(*parse_name(policy))) for name, policy in masks.items()}


def _needs_a_mask(column: str, reason: str) -> str:
    return (
        f"the new column {identifier(column)} was not made, since {reason}. Give it Column(mask=...) in columns=, "
        "or Column(mask=False) if anyone may see it"
    )
