"""What making a load's table again from its archive would do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from functools import partial

from piste.client.corrections.plan import Effect, Plan
from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.statements import Row, StageRunner, rows_of
from piste.contract.corrections import FileChoice
from piste.contract.descriptions import Load
from piste.contract.layout import INGESTING
from piste.contract.table_files import Recipe, TableFiles, some_names
from piste.sql.quoting import in_full
from piste.sql.tables import listed_table
from piste.wording import counted


def listed(graph: Graph, table: str) -> Row:
    """Its row of SHOW TABLES, which is empty if the role sees no such table."""
    return listed_table(partial(rows_of, graph.connection), in_full(table, graph.handle.database)) or {}


def files_of(graph: Graph, load: Load) -> TableFiles:
    if not (created_at := listed(graph, load.table).get("created_on")):
        raise ClientError(
            f"the table {load.table} is gone, or this role cannot see it; run `pulumi up --refresh` to make it again"
        )
    layout = graph.handle.layout
    return TableFiles(StageRunner(graph.connection), layout, load, created_at.astimezone(UTC), [layout.name(INGESTING)])


def with_loads(plan: Plan, tables: Sequence[TableFiles], choice: FileChoice | None = None) -> Plan:
    """Adds what the plan does to these loads: in a rebuild, or with `choice` in an unload."""
    actions, losses, notes = list[Effect](), list[Effect](), list[str]()
    for table in tables:
        step, recipe = table.load.step, table.recipe(choice)
        text = f"is built again from {counted(len(recipe.read), 'archived file')}" if recipe.read else "is emptied"
        if recipe.subtracted is not None:
            text = "keeps all its other rows as they are"
        if choice and (files := table.originals(table.chosen(choice))):
            text = f"{'gets back' if choice.undo else 'gives up'} {some_names(files)}, and {text}"
        actions.append(Effect(step, text))
        losses += (Effect(step, loss) for loss in recipe.losses)
        notes += _notes(table, recipe)
    return replace(plan, actions=actions + plan.actions, losses=losses + plan.losses, notes=notes + plan.notes)


def _notes(table: TableFiles, recipe: Recipe) -> Iterator[str]:
    load = table.load
    if stand_ins := [file for file in recipe.read if file.is_duplicate]:
        yield f"{load.step} now loads what it had turned away as a duplicate: {some_names(stand_ins)}"
    if emptied := table.come_back(recipe):
        yield f"{load.step} gets back what it had before its table was emptied: {some_names(emptied)}"
    if recipe.subtracted is None:
        lacking = "" if emptied or not (gone := table.rows_gone) else f"; it lacks {counted(gone, 'row')} of them now"
        yield f"any edits by hand to {load.step} are undone, and erased rows come back from its files{lacking}"
