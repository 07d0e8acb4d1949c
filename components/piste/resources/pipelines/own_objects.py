"""The tables, stages and procedures that a pipeline needs for itself, and who may use them."""

from collections.abc import Sequence

import pulumi
from pulumi import Input

from piste.compile.pipelines.pipeline import (
    CompiledPipeline,
)
from piste.compile.pipelines.writes import describe_write
from piste.contract import audit, deletes, layout
from piste.contract.audit import KEPT_FILES_COLUMNS, context
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.preloads import Imported
from piste.declare.pipelines.steps import Python
from piste.declare.pipelines.table_steps import Load, TableStep
from piste.declare.pipelines.triggers import OnFiles
from piste.resources.base import SnowflakeObject
from piste.resources.grants import Grants
from piste.resources.pipelines.children import Children
from piste.resources.procedure import Procedure
from piste.resources.runtime_code import PACKAGE, STEP_HANDLER, python_step_code, runtime_code
from piste.resources.storage import Stage, Stream, Table
from piste.sql.quoting import identifier, qualified

# What `piste put`, `run`, `replay` and `cancel` write. Not CODE: whoever writes there runs code as the owner.
_RUNNER_PRIVILEGES = {
    **dict.fromkeys((layout.LANDING, layout.INCOMING, layout.ARCHIVE, layout.REJECTED), ("READ", "WRITE")),
    layout.INGESTING: ("READ",),
    **dict.fromkeys((layout.POSITIONS, layout.FILES, layout.REJECTS), ("SELECT",)),
    layout.AUDIT: ("INSERT", "SELECT"),
    layout.SIGNALS: ("INSERT",),
}


def own_storage(children: Children) -> list[pulumi.Resource]:
    tables = {layout.AUDIT: audit.AUDIT_COLUMNS, layout.POSITIONS: audit.POSITIONS_COLUMNS}
    stages: tuple[str, ...] = ()
    loads = [step for step in children.declared.steps if isinstance(step, Load)]
    if any(load.tolerate for load in loads):
        tables[layout.REJECTS] = audit.REJECTS_COLUMNS
    if loads:
        tables[layout.FILES] = audit.FILES_COLUMNS
        stages = (layout.INCOMING, layout.INGESTING, layout.ARCHIVE, layout.REJECTED)
    if any(load.keep_files for load in loads):
        tables[layout.KEPT_FILES] = KEPT_FILES_COLUMNS
    writes = (describe_write(step.write) for step in children.declared.steps if isinstance(step, TableStep))
    if any(map(deletes.are_remembered, writes)):
        tables[layout.DELETES] = deletes.COLUMNS
    landings = [load.preload.landing for load in loads if isinstance(load.preload, Imported)]
    if None in landings:
        stages += (layout.LANDING,)
    sources = [stage for stage in (*landings, *(load.stage for load in loads)) if isinstance(stage, Stage)]
    for source in sources:
        if not isinstance(source.stage_database, str) and source.stage_database is not children.database:
            raise DeclarationError(
                f"Pipeline {children.declared.name!r}: the database of the stage {source.name!r} is not known yet; "
                'give both the same database=, or pass the stage as "database.schema.name"'
            )
    watched = (layout.INCOMING, layout.LANDING) if isinstance(children.declared.trigger, OnFiles) else ()
    return [
        *sources,
        # Only its owner can turn tracking on, and a pipeline of another role that waits for this one needs it.
        *(
            Table(**children.own_data(table), columns=columns, change_tracking=table == layout.AUDIT)
            for table, columns in tables.items()
        ),
        *(Stage(**children.own_data(stage), directory=stage in watched) for stage in stages),
    ]


def procedures(children: Children, compiled: CompiledPipeline, storage: Sequence[pulumi.Resource]) -> list[Procedure]:
    """The pipeline's own procedures.

    The runtime comes after its tables, since a run in flight calls it as soon as it is there. A Python step's
    procedure comes after the runtime, since an older one could not read its answer.
    """
    code = Stage(**children.own(layout.CODE))
    run_step = Procedure(
        **children.own(layout.PROCEDURE, storage),
        arguments={"description": "string"},
        code=runtime_code(),
        handler=f"{PACKAGE}.runtime.handler.main",
        packages=["tzdata"],  # schedules need time zones, which Snowflake does not say that its sandbox has
        stage=code,
        warehouse=children.warehouse,
    )
    guard = Procedure(
        **children.own(layout.GUARD, [run_step]),
        arguments=dict.fromkeys(context.GUARD_ARGUMENTS, "string"),
        language="sql",
        body=context.guard_procedure(children.declared.layout),
    )
    return [
        run_step,
        guard,
        *(
            Procedure(
                qualified(children.declared.layout.schema, name),
                database=children.database,
                arguments={"run": "variant"} if step.takes_values else None,
                returns="variant",
                code=python_step_code(
                    step.module if isinstance(step, Python) else step.code,
                    step.entry_point,
                    step.secrets,
                    takes_values=step.takes_values,
                ),
                imports=() if isinstance(step, Python) else step.imports,
                handler=STEP_HANDLER,
                packages=step.packages,
                runtime_version=step.runtime_version,
                secrets=step.secrets,
                external_access_integrations=step.external_access_integrations,
                stage=code,
                warehouse=children.warehouse,
                **children.child(f"procedure-{name}", [run_step]),
            )
            for name, step in compiled.procedures.items()
        ),
    ]


def runner_grants(children: Children, runner: Input[str], made: Sequence[pulumi.Resource]) -> Grants:
    """The runner's grants. `piste status` sees whether a stream is stale only if it may select from it."""
    by_name = {children.declared.layout.name(own): privileges for own, privileges in _RUNNER_PRIVILEGES.items()}
    on = [
        (child, ("SELECT",) if isinstance(child, Stream) else by_name[child.name])
        for child in made
        if isinstance(child, Stream) or (isinstance(child, SnowflakeObject) and child.name in by_name)
    ]
    on += [(table, ("SELECT",)) for table in children.rejects]
    name = identifier(children.declared.stored_name)
    return Grants(name, database=children.database, to=runner, on=on, **children.child("runner-grants"))


def withhold_rejected_values(children: Children, reader: Input[str], made: Sequence[pulumi.Resource]) -> Grants:
    """Takes back what the reader's future grant gave. It follows the runner's grants, in case they are one role."""
    names = [*map(children.declared.layout.name, layout.NOT_FOR_READERS)]
    tables = [*(each for each in made if isinstance(each, Table) and each.name in names), *children.rejects]
    child = children.child("withheld-from-reader", [each for each in made if isinstance(each, Grants)])
    name, on = identifier(children.declared.stored_name), [(table, ("SELECT",)) for table in tables]
    return Grants(name, database=children.database, to=reader, on=on, withheld=True, **child)
