"""Checks what a caller asks of a run against the pipeline as it is deployed."""

import math
import re
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from itertools import islice, pairwise
from typing import Any
from zoneinfo import ZoneInfo

from piste.client import times
from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.statements import account_time
from piste.client.times import Moment
from piste.contract.requests import Request
from piste.contract.schedules import Schedule, Window
from piste.graphs import reached

Parameters = Mapping[str, str | int | float | bool]
WindowChoice = Moment | tuple[Moment, Moment]

MAX_TEXT_BYTES = 100_000
MAX_NAMED = 10

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {bool: "true or false", int: "an integer of up to 38 digits", float: "a finite number", str: "UTF-8 text"}


def new_request(window: Window | None, parameters: dict[str, Any], steps: list[str] | None, force: bool) -> Request:
    return Request(
        token=uuid.uuid4().hex,
        window_start=window.start.isoformat() if window else None,
        window_end=window.end.isoformat() if window else None,
        parameters=parameters,
        steps=steps,
        force=force,
    )


def parameters_for(graph: Graph, given: Parameters | None) -> dict[str, Any]:
    return typed_parameters(graph.handle.name, graph.gate.parameters if graph.gate else {}, given or {})


def typed_parameters(pipeline: str, declared: Parameters, given: Parameters) -> dict[str, Any]:
    """Each value as the type of its default. Text is converted."""
    values = {}
    for name, value in given.items():
        known = _one_of(declared, name, f"pipeline {pipeline!r} has no parameter")
        kind = type(declared[known])
        values[known] = _converted(value, kind)
        if values[known] is None:
            raise ClientError(
                f"parameter {known!r} takes {_KINDS[kind]}, like its default {declared[known]!r}; got {value!a:.60}"
            )
    if sum(len(value.encode()) for value in values.values() if isinstance(value, str)) > MAX_TEXT_BYTES:
        raise ClientError(f"a run's parameters may hold {MAX_TEXT_BYTES:,} bytes of text; put more in a table")
    return values


def steps_for(
    graphs: Sequence[Graph], names: str | Sequence[str], upstream: bool, downstream: bool
) -> list[str] | None:
    tasks = {step: task for graph in graphs for task, step in graph.steps.items()}
    return steps_among(graphs[0].handle.name, tasks, [graph.children for graph in graphs], names, upstream, downstream)


def steps_among(
    pipeline: str,
    tasks: Mapping[str, str],
    graphs: Sequence[Mapping[str, Sequence[str]]],
    names: str | Sequence[str],
    upstream: bool,
    downstream: bool,
) -> list[str] | None:
    """The steps that a caller has chosen.

    `tasks` gives each step's task, and a graph each task's children, root first. None is all of the steps.
    """
    if not names:
        if upstream or downstream:
            raise ClientError("--upstream and --downstream need a step to start from; pass --step NAME")
        return None
    missing = f"pipeline {pipeline!r} has no step"
    named = {tasks[_one_of(tasks, name, missing)] for name in ([names] if isinstance(names, str) else names)}
    below = {task: list(children) for graph in graphs for task, children in graph.items()}
    for earlier, later in pairwise(graphs):  # a later graph waits for the whole of the one before
        for task in earlier:
            below[task].append(next(iter(later)))
    above = defaultdict(list)
    for task, children in below.items():
        for child in children:
            above[child].append(task)
    chosen = named.union(reached(named, above) if upstream else (), reached(named, below) if downstream else ())
    return [step for step, task in tasks.items() if task in chosen]


def window_for(graph: Graph, given: WindowChoice | None) -> Window | None:
    if given is None:
        return None
    now, zone = account_time(graph.connection), graph.zone
    window = chosen_window(graph.handle.name, graph.schedule, zone, given, now)
    if window.end > now:
        raise ClientError(
            f"the window {times.shown_window(window, zone)} has not closed: it is {times.shown(now, zone)} in {zone}. "
            "Choose an earlier one, or run without a window to cover the time up to now"
        )
    return window


def chosen_window(
    pipeline: str, schedule: Schedule | None, zone: ZoneInfo, given: WindowChoice, now: datetime
) -> Window:
    """A time names the window that holds it. A date names the one that begins on that day, if any does."""
    if isinstance(given, tuple):
        return times.span(*given, zone, now)
    if not schedule:
        raise no_schedule(pipeline)
    day, start = times.read(given, zone, now), times.moment(given, zone, now)
    if isinstance(day, datetime):
        return schedule.window_at(start)
    next_day = day + timedelta(days=1)
    beginning = list(islice(schedule.windows(start, times.moment(next_day, zone, now)), 2))
    if len(beginning) > 1:
        raise ClientError(
            f"several windows of {pipeline!r} begin on {day}; add a time of day, or run them all with "
            f"`piste backfill {pipeline} --from {day} --to {next_day}`"
        )
    return beginning[0] if beginning else schedule.window_at(start)


def no_schedule(pipeline: str) -> ClientError:
    return ClientError(
        f"pipeline {pipeline!r} has no schedule, so it has no windows; run a span of time with "
        f"`piste run {pipeline} --from T --to T`"
    )


def _converted(value: object, kind: type) -> Any:
    """None if it is no value of that kind."""
    if isinstance(value, str):
        if kind is str:
            return value if value.encode(errors="replace").decode() == value else None
        if kind is bool:
            return _BOOLEANS.get(value.strip().lower())
        pattern = r"[+-]?[0-9]{1,38}" if kind is int else r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
        return _converted(kind(value), kind) if re.fullmatch(pattern, value.strip()) else None
    if type(value) is int and kind in (int, float):
        return kind(value) if abs(value) < 10**38 else None
    return value if type(value) is kind and (not isinstance(value, float) or math.isfinite(value)) else None


def _one_of(known: Mapping[str, object], name: str, missing: str) -> str:
    if name in known:
        return name
    if len(alike := [each for each in known if each.casefold() == name.casefold()]) == 1:
        return alike[0]
    if nearest := get_close_matches(name[:200].lower(), known, 1):
        hint = f"did you mean {nearest[0]!r}?"
    else:
        hint = f"it has {', '.join(islice(known, MAX_NAMED)) or 'none'}{' and more' if len(known) > MAX_NAMED else ''}"
    raise ClientError(f"{missing} {name[:80]!r}; {hint}")
