"""Plans taking deliveries back, or loading them again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from piste.client.corrections.lineage import Lineage
from piste.client.corrections.loads import files_of, with_loads
from piste.client.corrections.plan import Plan
from piste.client.corrections.rebuilds import Rebuilds
from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.statements import account_time
from piste.contract.audit import UNLOADED
from piste.contract.corrections import FileChoice, unload_command
from piste.contract.descriptions import Load
from piste.contract.file_paths import origin
from piste.contract.table_files import Delivered, TableFiles, some_names
from piste.wording import nearest

MAX_NAMES = 200  # they travel in the run's configuration
MAX_DELIVERIES_LISTED = 20


def plan_unload(graphs: Sequence[Graph], names: Sequence[str], deliveries: Sequence[str], undo: bool) -> Plan:
    lineage, graph = Lineage(graphs, "unload"), graphs[0]
    if not (names and all(names)):
        raise ClientError("name the files to unload, or give a pattern such as 'orders_2026*'")
    if (count := len(names) + len(deliveries)) > MAX_NAMES:
        raise ClientError(f"one unload takes up to {MAX_NAMES} names and deliveries, not {count:,}; use a pattern")
    loads = [step.description for step in lineage.steps.values() if isinstance(step.description, Load)]
    if not loads:
        raise ClientError(f"pipeline {graph.handle.name!r} has no Load, so it has no files to unload")
    until = account_time(graph.connection).isoformat()
    choice = FileChoice(names=list(names), deliveries=list(deliveries), until=until, undo=undo)
    tables = [files_of(graph, load) for load in loads]
    _refuse_unknown(tables, choice)
    # A command that is repeated finds its files done with, and finishes what is below them.
    tables = [table for table in tables if table.named(choice)]
    for table in tables:
        _refuse_unclear(table, choice)
    options = [word for each in deliveries for word in ("--delivery", each)] + (["--undo"] if undo else [])
    command = unload_command(graph.handle.name, *names, *options)
    rebuilds = Rebuilds(graphs, lineage, [table.load.step for table in tables], downstream=True)
    plan = with_loads(rebuilds.plan("unload", command), tables, choice)
    notes = [note for table in tables for note in _notes(table, choice)]
    return replace(plan, correction=replace(plan.correction, files=choice), notes=[*notes, *plan.notes])


def _refuse_unknown(tables: Sequence[TableFiles], choice: FileChoice) -> None:
    for name in choice.names:
        if not any(table.named(replace(choice, names=[name], deliveries=[])) for table in tables):
            hint = nearest(name, {file.name for table in tables for file in table.files})
            raise ClientError(f"no table has loaded a file called {name!r}{hint or '; the table FILES lists them all'}")
    named = [file for table in tables for file in table.named(replace(choice, deliveries=[]))]
    for wanted in choice.deliveries:
        if not any(file.came_in(wanted) for file in named):
            raise ClientError(f"no such file came in the delivery {wanted!r}; choose among:{_listed(named)}")
    for name in choice.names:
        if not any(table.named(replace(choice, names=[name])) for table in tables):
            raise ClientError(
                f"{name!r} is in none of the deliveries that --delivery names; add its own, or leave it out"
            )


def _refuse_unclear(table: TableFiles, choice: FileChoice) -> None:
    named = [file for file in table.named(choice) if (file.outcome == UNLOADED) == choice.undo]
    originals = table.originals(named)
    if choice.undo and named and not originals:
        raise ClientError(f"the archive no longer has {some_names(named)}; deliver that again")
    by_name = defaultdict(list)
    for file in originals if not choice.deliveries else ():
        by_name[file.name].append(file)
    for name, files in by_name.items():
        if (count := len({file.delivery for file in files})) > 1:
            raise ClientError(
                f"{name} came to {table.load.step} in {count:,} deliveries; "
                f"choose with --delivery (deliveries=), which may be repeated:{_listed(files)}"
            )


def _listed(files: Sequence[Delivered]) -> str:
    """The latest deliveries that have these files."""
    lines = {
        file.delivery_id: f"\n  {file.delivery_id}  arrived {origin(file.path).arrived_at:%Y-%m-%d %H:%M:%S} UTC, "
        f"for run {file.taken.run_id[:8]}"
        for file in files
    }
    earlier = len(lines) - MAX_DELIVERIES_LISTED
    last = "".join(list(lines.values())[-MAX_DELIVERIES_LISTED:])
    return (
        f"{last}\n  and {earlier:,} earlier ones; --delivery also takes the id of the run that took the file"
        if earlier > 0
        else last
    )


def _notes(table: TableFiles, choice: FileChoice) -> Iterator[str]:
    named, chosen = set(table.named(choice)), table.chosen(choice)
    originals = set(table.originals(chosen))
    if not chosen:
        state = "loaded" if choice.undo else "unloaded"
        yield f"{table.load.step} has already {state} {some_names(table.named(choice))}, so it is only made again"
    if others := [file for file in chosen if file in originals and file not in named]:
        yield f"a file stands for its whole delivery, so this includes {some_names(others, 10)}"
    if not choice.undo and (copies := [file for file in chosen if file not in originals]):
        yield f"so that no duplicate takes its place, this includes those of {some_names(copies)}"
