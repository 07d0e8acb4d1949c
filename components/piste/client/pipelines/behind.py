"""The tables that lack something which their declaration gives, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from piste.client import times
from piste.client.errors import ClientError
from piste.client.model import Step
from piste.client.pipelines.graph import Graph, model_of
from piste.client.statements import rows_of
from piste.contract import positions, spans
from piste.contract.positions import PIPELINE, Positions
from piste.contract.schedules import EPOCH, Window
from piste.contract.streams import Listed, first_gap, last_success


@dataclass(frozen=True)
class Behind:
    """`step` is a table's name, or that of a step which makes no table."""

    step: str
    reason: str


def read_positions(graph: Graph) -> Positions:
    if graph.model.plain:
        return Positions()
    try:
        return Positions(row.values() for row in rows_of(graph.connection, positions.select(graph.handle.layout)))
    except ClientError as error:
        if error.is_missing_object and not graph.model.has_positions:
            return Positions()
        raise


def overdue(graph: Graph, found: Positions, now: datetime, in_flight: Sequence[Window]) -> list[Window]:
    """The time that is owed. The window that has just closed counts only once it has failed."""
    pipeline, schedule = found[PIPELINE], graph.schedule
    if not (schedule and pipeline.origin) or (graph.gate and graph.gate.once and pipeline.has_succeeded):
        return []
    last = schedule.last_closed(now)
    due = [] if last.start.isoformat() in pipeline.failures else [last]
    return spans.without(positions.owed_time(pipeline, schedule, now), [*due, *in_flight])


def held_by_streams(graphs: Sequence[Graph], found: Positions, listed: Mapping[str, Listed]) -> dict[str, str]:
    """The steps that lack changes that a stream has lost, whether or not a run has noticed yet."""
    held = {}
    for name, step in model_of(graphs).steps.items():
        if reader := step.description:
            position = found[name]
            succeeded_at = partial(_succeeded_at, graphs[0], name)
            if reason := position.lost or position.missed or first_gap(reader, listed, position, succeeded_at):
                held[name] = reason
    return held


def with_old_logic(graphs: Sequence[Graph], found: Positions) -> list[str]:
    """The steps whose tables have rows that today's logic did not make."""
    steps = model_of(graphs).steps.values()
    return [step.name for step in steps if step.declared and found[step.name].has_other_logic(step.declared.logic)]


def _succeeded_at(graph: Graph, step: str) -> datetime | None:
    return next((row["ENDED_AT"] for row in rows_of(graph.connection, last_success(graph.handle.layout, step))), None)


def steps_behind(
    graphs: Sequence[Graph], found: Positions, owed: Sequence[Window], held: Mapping[str, str], *, running: bool
) -> list[Behind]:
    """Parents first. `held` gives the steps that files or streams keep behind, and `running` whether a run is on."""
    reasons: dict[str, str] = {}
    for name, step in model_of(graphs).steps.items():
        if reason := held.get(name) or _reason(graphs[0], step, found, owed, reasons, running):
            reasons[name] = reason
    return [Behind(name, reason) for name, reason in reasons.items()]


def _reason(
    graph: Graph, step: Step, found: Positions, owed: Sequence[Window], above: Mapping[str, str], running: bool
) -> str | None:
    if not (step.description and step.declared):
        return None
    position = found[step.name]
    if position.held:
        return position.held
    if position.in_doubt and (position.behind or not running):
        doubt = next(iter(position.in_doubt.values()))
        return f"{positions.failure_reason(doubt['error'])}; {positions.not_repeated(graph.handle.name, step.name)}"
    if reason := position.behind or position.lost or position.missed:
        return reason
    if step.description.readiness.windowed and (lacking := spans.without(owed, position.windows)):
        start, end = lacking[0].start, lacking[-1].end
        span = f"--from {times.typed(start, graph.zone)} --to {times.typed(end, graph.zone)}"
        return (
            f"it has not written {times.shown_window(Window(start, end), graph.zone)}; "
            f"the schedule catches that up, or use `piste backfill {graph.handle.name} {span}`"
        )
    if parent := next((name for name in step.declared.after if name in above), None):
        return f"it follows {parent}, which is behind"
    had_turn_at = max(position.ran_at or EPOCH, found[PIPELINE].ran_at or EPOCH)
    changed = (name for name in step.declared.after if (found[name].changed_at or EPOCH) > had_turn_at)
    if not running and (parent := next(changed, None)):
        return f"it has not run since {parent} changed; the next run brings it up to date"
    return None
