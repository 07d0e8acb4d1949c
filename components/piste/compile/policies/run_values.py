"""Refuses a run value that may be a protected one, since the gate hands it to the steps through the audit."""

from piste.contract.descriptions import Protection
from piste.contract.policy_sources import Shown, reached
from piste.declare.pipelines.pipeline import Pipeline
from piste.sql.quoting import identifier, qualified
from piste.sql.table_access import access_of


def refuse_protected_values(pipeline: Pipeline, protection: Protection) -> None:
    """Raises ValueError for a run value that may be a protected one."""
    for name, expression in pipeline.run_values.items():
        own = Shown(columns=["*"], query=f"SELECT {expression}")
        for table in (qualified(*read[-2:]) for read in sorted(access_of(own.query).reads)):
            used = [column for column in protection.masked.get(table, ()) if reached(column, own, {(): own})]
            if table in protection.filtered:
                what = f"{table}, which has a row access policy"
            elif used:
                what = f"{table}.{identifier(used[0])}, which is masked"
            else:
                continue
            raise ValueError(
                f"run value {name!r} reads {what}, and the audit keeps run values; put its query in the steps instead"
            )
