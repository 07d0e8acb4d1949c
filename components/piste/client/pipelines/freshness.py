"""How each table stands: behind as in `piste status`, waiting for a run, up to date, or not known."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from piste.client.model import Step
from piste.client.pipelines.behind import read_positions
from piste.client.pipelines.graph import Graph, model_of
from piste.client.pipelines.status import Status, read_status
from piste.client.pipelines.versions import read_versions
from piste.contract.corrections import old_logic
from piste.contract.descriptions import Description, Load, StreamRead, StreamReader, digest
from piste.contract.guards import inputs_of, target_of
from piste.contract.positions import DDL, Position, Positions
from piste.contract.schedules import EPOCH
from piste.contract.task_bodies import text_in
from piste.wording import some

Versions = Mapping[str, str | bool]


@dataclass(frozen=True)
class Freshness:
    """A table that is `pending` has nothing wrong with it, but a run has yet to give it something."""

    state: Literal["behind", "old logic", "pending", "unknown", "up to date"]
    reason: str = ""
    ran_at: datetime | None = None  # its step's last success
    is_redefined: bool = False  # since then, so that the next run builds it again


def read_freshness(graphs: Sequence[Graph]) -> dict[str, Freshness]:
    """By step, for those that make a table or are behind. Graphs that keep no positions have none."""
    if graphs[0].model.plain or not graphs[0].model.has_positions:
        return {}
    model, status, found = model_of(graphs), read_status(graphs, 1), read_positions(graphs[0])
    behind, outdated = {each.step: each.reason for each in status.behind}, set(status.old_logic)
    states: dict[str, Freshness] = {}
    owed: set[str] = set()
    now = _versions_now(graphs[0], model.steps.values(), found)
    made = {table for step in model.steps.values() for table in step.tables}
    doubtful: set[str] = set()  # tables
    for name, step in model.steps.items():
        if not (step.description and step.declared):
            continue
        position, definition = found[name], digest(text_in(model.tasks[step.task].body) or "")
        ran_at = position.ran_at
        is_redefined = step.description.readiness.repeatable and bool(ran_at) and position.definition != definition
        freshness = partial(Freshness, ran_at=ran_at, is_redefined=is_redefined)
        reason = "a deploy has changed it since it last ran" if is_redefined else _owed(step, status, found, owed)
        if not reason and step.tables and ran_at:
            reason = _changed(step.description, position, now)
        if reason:
            owed.add(name)
        doubt = _doubt(step.description, position, definition, now, made)
        sources = [*step.declared.reads, *(read.source for read in _stream_reads(step.description))]
        if not doubt and (above := sorted(doubtful.intersection(sources))):
            doubt = f"it reads {some(above)}, which may not be up to date"
        if doubt:
            doubtful.update(step.declared.writes)
        if name in behind:
            states[name] = freshness("behind", behind[name])
        elif name in outdated:
            states[name] = freshness("old logic", old_logic(model.name, name))
        elif step.tables and (reason or not ran_at):
            states[name] = freshness("pending", reason or "no run has written it yet")
        elif step.tables:
            states[name] = freshness("unknown", doubt) if doubt else freshness("up to date")
    return states


def _versions_now(graph: Graph, steps: Iterable[Step], found: Positions) -> Versions:
    ran = [(step.description, found[step.name]) for step in steps if step.description and step.tables]
    ran = [(step, position) for step, position in ran if position.ran_at]
    tables = {name for step, position in ran for name in _tables(step, position)}
    return read_versions(graph, tables, {name for step, _ in ran for name in _streams(step)})


def _tables(step: Description, position: Position) -> list[str]:
    return [*inputs_of(step), target_of(step)] if position.target else inputs_of(step)


def _stream_reads(step: Description) -> list[StreamRead]:
    return step.streams if isinstance(step, StreamReader) else []


def _streams(step: Description) -> set[str]:
    return {*step.readiness.streams, *(read.name for read in _stream_reads(step))}


def _changed(step: Description, position: Position, now: Versions) -> str | None:
    """What is no longer as the step read it or left it."""
    seen = position.versions | {position.target: str(position.target_version)}
    changed = {name.removeprefix(DDL) for name, version in seen.items() if now.get(name, version) != version}
    changed |= set(filter(now.get, _streams(step)))
    return f"{some(sorted(changed))} changed after it last ran" if changed else None


def _doubt(step: Description, position: Position, definition: str, now: Versions, made: Collection[str]) -> str | None:
    """Why a step is not known to be up to date, by the test with which a run leaves it out."""
    assert step.declared
    if isinstance(step, Load):
        return None
    streams = _streams(step)
    if unread := sorted({name.removeprefix(DDL) for name in (*_tables(step, position), *streams) if name not in now}):
        return f"{some(unread)} is missing, or this role cannot read its version"
    versions, target = {name: now[name] for name in inputs_of(step)}, now.get(position.target)
    if not position.is_up_to_date(definition, versions, target, any(map(now.get, streams))):
        return "no version tells whether it has work, so a run does not leave it out"
    if step.readiness.repeatable:
        return None
    # It waits for files or streams, whatever else changes. Only the pipeline's tables are known to be no views.
    followed = {*streams, *step.declared.owns, *(name for name in versions if name in made)}
    others = sorted(set(step.declared.reads) - followed)
    return f"its runs do not follow changes to {some(others)}" if others else None


def _owed(step: Step, status: Status, found: Positions, above: Collection[str]) -> str | None:
    """Why the next run, or the one in flight, has work for the step."""
    assert step.declared
    position = found[step.name]
    if step.name in status.loads_with_files:
        return "files wait for it"
    if step.name in status.executing:
        return "it is running"
    for parent in step.declared.after:
        is_newer = (found[parent].changed_at or EPOCH) > (position.ran_at or EPOCH)
        if parent in above or (is_newer and status.in_flight):
            return f"it has yet to run after {parent}"
    return None
