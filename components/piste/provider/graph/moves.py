"""What a graph takes over from the stack's other pipelines, before it first runs a step that was theirs.

A former pipeline's tasks may be gone by then, so it is found by its audit, which outlasts them.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

from piste.contract.descriptions import Declared, Description, Strategy
from piste.contract.layout import AUDIT, INCOMING, Layout
from piste.declare.names import step_key
from piste.provider.account import Path
from piste.provider.deploys.records import Arrival, Records
from piste.provider.deploys.users import Graph, described, graphs_of
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.graph.losses import harm_of
from piste.provider.operation import Operation
from piste.specs.derived_tables import step_in
from piste.specs.losses import Loss, refusal
from piste.specs.marks import split_comment
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import in_full, literal, parse_name, qualified
from piste.wording import counted


@dataclass(frozen=True)
class _Move:
    """A step that the tasks of another pipeline had, and that the program no longer gives them."""

    arrival: Arrival
    layout: Layout
    was: Declared


def take_over_steps(op: Operation, new: TaskGraphSpec, old: TaskGraphSpec | None) -> None:
    """Gives the steps that are new here what they have consumed elsewhere, so that none writes a row again."""
    if not (op.program.steps and (arrivals := list(_arrivals(op, new, old)))):
        return
    own = Layout(arrivals[0].step.schema, arrivals[0].step.prefix, new.path[0])
    graphs = [*graphs_of(op.account, op.mark.stack, [new.path[0]]), *op.holds.replaced]
    moves = [move for graph in graphs if graph.layout != own for move in _moves(op, graph, arrivals)]
    _refuse_losses([(move.arrival, move.was.write.strategy) for move in moves if move.was.write])
    # A step with no table is known only by its former task.
    wanted = {
        layout: [
            arrival
            for arrival in arrivals
            if step_in(layout, arrival.step.step) not in op.program.steps
            and (arrival.table or any((move.arrival, move.layout) == (arrival, layout) for move in moves))
        ]
        for layout in _layouts(op, new.path[0])
        if layout != own
    }
    if not (wanted := {layout: steps for layout, steps in wanted.items() if steps}):
        return
    audits = sorted({parse_name(move.layout.name(AUDIT)) for move in moves if move.layout in wanted})
    for audit in audits:
        op.after_old_runs(audit)
    with op.apart_from_runs(*audits) if audits else nullcontext():
        try:
            _copy(op, Records(op.account, own), wanted)
        except StatementFailed as error:
            problem = f"cannot read what another pipeline has recorded of {arrivals[0].step.step!r}"
            fix = "that takes a warehouse, and SELECT on its AUDIT, POSITIONS, FILES, KEPT_FILES and DELETES"
            if audits or error.query_id is None:
                raise DeployError(f"{problem}, so it was not moved; {fix}") from error
            op.warn(f"{problem}, so it starts afresh; {fix}: {error.reason}")


def was_paused_under_former_name(op: Operation, new: TaskGraphSpec) -> bool:
    """The audit's mark says where the pipeline was, and the note that holds its graph there whether it was paused."""
    if not (root := next(described(new.tasks[name].sql for name in new.roots), None)):
        return False
    notes = op.notes.in_database(op.account, new.path[0]).items()
    paused = {(path[1], mark.graph) for path, mark in notes if mark.held and mark.paused and op.is_ours(mark)}
    own = Layout(root.schema, root.prefix, new.path[0])
    for row in op.account.find("TABLES", parse_name(own.name(AUDIT))) if paused else ():
        mark = split_comment(row["comment"])[1]
        if mark and (address := mark.was.removesuffix(f",{own.name(AUDIT)}")) != mark.was:
            former = _layout_of(parse_name(address))
            return (former.schema, former.pipeline + new.path[-1].removeprefix(own.pipeline)) in paused
    return False


def _copy(op: Operation, own: Records, wanted: dict[Layout, list[Arrival]]) -> None:
    formers = [(Records(op.account, layout), arrivals) for layout, arrivals in wanted.items()]
    newer = [(former, own.newer_in(former, arrivals)) for former, arrivals in formers]
    written = (pair for _, positions in newer for pair in positions.items())
    _refuse_losses([(arrival, cast(Strategy, position.strategy)) for arrival, position in written if position.strategy])
    for former, arrivals in formers:
        if loads := [arrival for arrival in arrivals if own.take_files(former, arrival)]:
            op.warn(
                f"the record of files follows {counted(len(loads), 'load')}, such as {loads[0].step.step!r}, but the "
                f"files stay in {former.layout.name(INCOMING)} and the stages beside it. Deliver again any that "
                "were waiting or rejected there"
            )
        for arrival in arrivals:
            own.take_deletes(former, arrival)
        own.take_positions(former, arrivals)


def _arrivals(op: Operation, new: TaskGraphSpec, old: TaskGraphSpec | None) -> Iterator[Arrival]:
    """The steps that are new to the graph, and that may have a past."""
    before = {task.sql for task in old.tasks.values()} if old and old.path == new.path else set()
    after = {task.sql for task in new.tasks.values()}
    had = {_subject(new, step) for step in described(before - after)}
    had |= {op.program.renames.get(subject, subject) for subject in had}
    for step in described(sorted(after - before)):
        if not step.declared or (subject := _subject(new, step)) in had:
            continue
        if step.declared.write:
            if subject not in op.program.created and (created_at := _created_at(op, parse_name(subject))):
                yield Arrival(step, step.declared, parse_name(subject), created_at)
        elif step.readiness.windowed:
            yield Arrival(step, step.declared)


def _subject(graph: TaskGraphSpec, step: Description) -> str:
    return graph.reference(step.declared.writes[0]) if step.declared and step.declared.write else step_key(step.step)


def _created_at(op: Operation, table: Path) -> datetime | None:
    return next((row["created_on"].astimezone(UTC) for row in op.account.find("TABLES", table)), None)


def _moves(op: Operation, graph: Graph, arrivals: Sequence[Arrival]) -> Iterator[_Move]:
    if not graph.layout:
        return
    by_table = {qualified(*arrival.table): arrival for arrival in arrivals if arrival.table}
    by_name = {step_key(arrival.step.step): arrival for arrival in arrivals if not arrival.table}
    for step in described(task.sql for task in graph.tasks.values()):
        if not step.declared or step_in(graph.layout, step.step) in op.program.steps:
            continue
        if step.declared.write:
            table = qualified(*in_full(step.declared.writes[0], graph.schema[0]))
            arrival = by_table.get(op.program.renames.get(table, table))
        elif (arrival := by_name.get(step_key(step.step))) and arrival.declared.writes != step.declared.writes:
            continue
        if arrival:
            yield _Move(arrival, graph.layout, step.declared)


def _refuse_losses(former_writes: Sequence[tuple[Arrival, Strategy]]) -> None:
    losses = {
        Loss.of(harm, False, table=qualified(*arrival.table[-2:]), old=was)
        for arrival, was in former_writes
        if arrival.table and not arrival.declared.allow_data_loss and (harm := harm_of(was, arrival.declared))
    }
    if losses:
        raise DeployError(refusal(sorted(losses, key=str)))


def _layouts(op: Operation, database: str) -> Iterator[Layout]:
    """Of the stack's pipelines, also those that were removed."""
    for row in op.account.show(f"TABLES LIKE {literal('%' + AUDIT)}", (database,)):
        layout = _layout_of((database, row["schema_name"], row["name"]))
        if op.is_ours(split_comment(row["comment"])[1]) and Records(op.account, layout).exist:
            yield layout


def _layout_of(audit: Path) -> Layout:
    return Layout(audit[1], audit[2].removesuffix(AUDIT), audit[0])
