"""The root task: opens the run, gives it a window, and decides whether there is anything to do."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from ...contract import audit, signals, spans
from ...contract.audit import CURRENT, UP_TO_DATE, restores, windows as recorded
from ...contract.corrections import Correction
from ...contract.descriptions import Gate
from ...contract.layout import OPEN_SIGNALS
from ...contract.policy_sources import protected_source
from ...contract.positions import WATCHED, owed_time
from ...contract.requests import CATCH_UP_KEY, Request, request_in
from ...contract.restoring.streams import standing
from ...contract.run_state import Cause, RunState, idle_reason
from ...contract.schedules import EPOCH, Schedule, Window
from ...contract.streams import Listed, list_streams, stale_streams
from ...contract.upstream import UPSTREAM_KEY
from ...sql.binding import inlined
from ...sql.errors import StepFailed
from ...sql.quoting import literal, qualified
from ...sql.reach import search_path
from ..context import Context
from ..corrections.progress import drop_others
from ..corrections.restore import restore
from ..corrections.rewinds import rewind_streams
from ..files.claiming import Claimed, claim_files
from ..files.landing import import_files
from ..task_run import Report, Run
from . import arrivals, chain, notifying, outcome, progress, retention, turns, upstream


def open_run(context: Context, gate: Gate) -> Report:
    run = context.run
    listed: dict[str, Listed] = {}
    if context.earlier is not None:
        report = Report(value=context.earlier)
    elif gate.first_step:
        chain.take_over(run, gate)
        report = Report(value=run.id)
    else:
        progress.recover(run, gate.schedule)
        warnings = rewind_streams(run, is_late=True)
        report = _decide(context, gate)
        # A correction may need the very files that are due.
        report.warnings += warnings + ([] if run.state.correction else retention.trim(run, gate))
        if not report.skipped:
            # So that a run which never ends is followed by another.
            run.move(settled=False, is_green=False, has_started=run.position.has_started or not run.state.correction)
            run.state.values = _draw_values(run, gate) if gate.run_values else {}
        listed = list_streams(run.account.run, run.layout.database, gate.streams)
        run.state.streams = {name: stream.made_at for name, stream in listed.items() if not stream.is_stale}
        report.warnings += [stream["message"] for stream in stale_streams(listed, run.started_at)]
        progress.forget_superseded(run, context.positions)
    report.details |= run.state.as_details()
    if report.skipped:
        outcome.conclude_at_gate(run, report)
        if gate.notify:
            notifying.after_idle_run(run, gate.notify, context.positions, report)
    else:
        _record_with_offsets(run, gate, report, listed)
        # A step's WHEN reads this, and without it none starts.
        run.account.run(f"CALL SYSTEM$SET_RETURN_VALUE({literal(report.value)})")
    return report


def _record_with_offsets(run: Run, gate: Gate, report: Report, listed: dict[str, Listed]) -> None:
    """A restore must know how the streams stood. One that cannot be asked is its reader's failure, not the gate's."""
    own = {*gate.signals, replace(run.layout, database=None).name(OPEN_SIGNALS)}
    if read := {name: stream for name, stream in listed.items() if name not in own}:
        with suppress(Exception):
            details = run.audit_row(report)["DETAILS"]
            run.record(report, DETAILS=audit.with_member(details, restores.OFFSETS, standing(read)))
            return
    run.record(report)


def _decide(context: Context, gate: Gate) -> Report:
    run = context.run
    text = context.config or chain.graph_config(run)
    config, request = json.loads(text), request_in(text)
    run.state = _first_state(run, gate, config, request)
    if request and request.correction:
        return _open_correction(run, gate, request.correction, config)
    others, is_correcting = turns.others_in_flight(run) if gate.overlap else ([], False)
    if is_correcting:
        run.state.counts, run.state.catch_up = False, None  # its finalizer starts what is owed
        return _skip("a correction of its tables was in flight")
    in_flight = spans.merged(others)
    if gate.schedule and not request:
        refusal = _take_owed_window(run, gate.schedule, in_flight)
    else:
        refusal = _take_window(run, gate, request or Request(token=""))
    if gate.once and not run.state.force and run.position.has_succeeded:
        refusal = _skip("the pipeline runs once, and has succeeded; use --force to run it again")
        run.state.catch_up = None
    if busy := _later_graph_is_busy(run, gate, config):
        refusal = busy
        run.state.catch_up = None  # that run will see to it
    if gate.condition and not refusal:
        refusal = _take_signal(run, gate, request)
    if refusal:
        run.state.counts = False
        return refusal
    _hold_back(run, gate, in_flight)
    claimed = _take_files(run, gate) if gate.claims else Claimed()
    reason = arrivals.weigh_claim(run, claimed) if gate.watched_stages else None
    report = _skip(reason) if reason else _leave_out(context, gate, claimed.groups) or Report(value=run.id)
    report.details |= claimed.details
    report.warnings += claimed.warnings
    return report


def _open_correction(run: Run, gate: Gate, correction: Correction, config: dict[str, Any]) -> Report:
    """It takes no window, no file and no signal."""
    state = run.state
    state.correction, state.steps = correction, [*correction.steps, *correction.refreshed]
    state.usual = state.counts = False
    if busy := _later_graph_is_busy(run, gate, config):
        state.catch_up = None
        return busy
    if gate.overlap:
        turns.wait_for_others(run)
    drop_others(run, correction)
    if correction.kind == "restore":
        return restore(run, gate, correction)
    run.move(correction=correction.command)
    return Report(value=run.id)


def _later_graph_is_busy(run: Run, gate: Gate, config: dict[str, Any]) -> Report | None:
    if gate.chained and chain.later_graph_is_busy(run.account, run.layout, run.task, config.get(CATCH_UP_KEY, "")):
        return _skip("an earlier run was still in one of the later graphs")
    return None


def _draw_values(run: Run, gate: Gate) -> dict[str, Any]:
    """They reach the steps through the audit, so each becomes what JSON can hold."""
    # The line break ends a comment at the end of the user's text.
    (row,) = run.execute("SELECT " + ", ".join(f"({expression}\n)" for expression in gate.run_values.values()))
    account, schemas = run.account, search_path(run.layout.path)
    for name, expression in gate.run_values.items():
        select = inlined(f"SELECT ({expression}\n)", run.values)
        source = protected_source(account.run_openly, select, *schemas, sees_any=lambda: account.secrecy.applies)
        if source is not None:
            read = f"reads {qualified(*source)}" if source else "computes a name"
            raise StepFailed(
                f"the audit may not keep the run value {name!r}, as it {read}, which a policy may protect; "
                "put its query in the steps instead"
            )
    plain = (value if isinstance(value, int | float | None) else str(value) for value in row)
    return dict(zip(gate.run_values, plain, strict=True))


def _first_state(run: Run, gate: Gate, config: dict[str, Any], request: Request | None) -> RunState:
    state = RunState(zone=gate.zone, parameters=gate.parameters, cause=Cause.REQUEST, upstream=config.get(UPSTREAM_KEY))
    if request:
        state.parameters, state.token = request.parameters_over(gate.parameters), request.token
        state.steps, state.force, state.chosen = request.steps or None, request.force, request.window is not None
    elif gate.schedule:
        state.cause = Cause.CATCH_UP if CATCH_UP_KEY in config else Cause.SCHEDULE
    elif gate.condition:
        state.cause = Cause.STREAM
    if gate.schedule:
        state.schedule = asdict(gate.schedule)
        state.catch_up = {"root": run.task}
    state.overridden = state.parameters != gate.parameters
    state.usual = not (state.force or state.steps or state.chosen or state.overridden)
    state.after_green = run.position.is_green
    state.green_at = run.position.ran_at.isoformat() if run.position.ran_at else None
    state.signals, state.counts = bool(gate.condition), state.steps is None
    return state


def _take_owed_window(run: Run, schedule: Schedule, in_flight: list[Window]) -> Report | None:
    """The oldest that can run, so that one whose upstream never comes does not hold back the later ones."""
    owed = progress.owed(run.position, schedule, run.started_at, in_flight)
    run.window = schedule.last_closed(run.started_at)
    lacking = upstream.missing(run.account, run.state.upstream, owed) or [{}]
    # No window is owed from before an upstream that runs once has run.
    if not run.position.origin and upstream.NOT_YET not in lacking[-1].values():
        run.move(origin=run.window.start)
    if not owed:
        return _skip("the window has already run")
    place = lacking.index({}) if {} in lacking else owed.index(max(owed))
    run.window = owed[place]
    return _wait(lacking[place])


def _take_window(run: Run, gate: Gate, request: Request) -> Report | None:
    now = run.started_at
    if request.window:
        run.window = awaited = spans.merged([request.window])[0]
        run.state.counts &= run.window.end <= now
        if not (request.force or request.steps) and _has_succeeded(run):
            return _skip("the window has already succeeded; use --force to run it again")
    elif gate.schedule:
        run.window, awaited = Window(gate.schedule.last_tick(now), now), gate.schedule.last_closed(now)
        run.state.counts = False
    else:
        last = run.position.last_window  # so the run after a failed one covers that one's time too
        run.window = awaited = Window(min(last.end if last else EPOCH, now), now)
    if request.force:
        return None
    by_window = bool(gate.schedule or request.window)
    return _wait(upstream.missing(run.account, run.state.upstream, [awaited], by_window)[0])


def _has_succeeded(run: Run) -> bool:
    rows = run.account.run(recorded.succeeded(run.layout, *run.window))
    return any(spans.merged([Window(*row)]) == [run.window] for row in rows)


def _take_signal(run: Run, gate: Gate, request: Request | None) -> Report | None:
    """A run for some of the steps, or for another time, is no answer to a signal."""
    if gate.watched_stages:
        reason = arrivals.take_signal(run, gate, request)
        return _skip(reason) if reason else None
    ((changed, left_open),) = run.account.run(f"SELECT {gate.condition}, ({signals.open_count_sql(run.layout)})")
    if not (changed or left_open or (request and request.force)):
        return _skip("the trigger's streams have no changes")
    if run.state.counts and not run.state.chosen:
        run.state.answers = True
        if changed:
            run.account.run(signals.raise_sql(run.layout))
            for stream in gate.signals:
                run.account.run(audit.drain(run.layout, stream))
    return None


def _hold_back(run: Run, gate: Gate, in_flight: list[Window]) -> None:
    """Keeps the steps from taking in the windows that are other runs' to write."""
    position, owed = run.position, []
    if gate.schedule and position.origin:
        owed = spans.without(owed_time(position, gate.schedule, run.started_at), [run.window])
        run.state.origin = position.origin.isoformat()
    run.state.held = [[moment.isoformat() for moment in window] for window in spans.merged([*owed, *in_flight])]


def _take_files(run: Run, gate: Gate) -> Claimed:
    # The gate must succeed for the good files to load, so it is the finalizer that fails on a bad archive.
    run.state.faults.extend(import_files(run, gate))
    claimed = claim_files(run, gate)
    run.state.idle = {group.name: group.idle_reason for group in gate.groups if group.name not in claimed.groups}
    return claimed


def _leave_out(context: Context, gate: Gate, busy: set[str]) -> Report | None:
    """Ends the run here if no step would have work."""
    run, state = context.run, context.run.state
    if context.graph_version is not None:
        state.graph_version = f"{run.root_id} {context.graph_version} {gate.later_graphs}"
    if busy or state.faults or state.force or state.steps or state.overridden or (state.chosen and gate.windowed):
        return None
    awaits_first_files = gate.every_step_idles and not run.position.has_started
    if not (awaits_first_files or progress.is_up_to_date(run, gate, context.positions[WATCHED])):
        return None
    return _skip(idle_reason(state.idle.values())) if gate.every_step_idles else _skip(UP_TO_DATE, **{CURRENT: True})


def _wait(lacking: dict[str, str]) -> Report | None:
    return _skip(upstream.explain(lacking), missing=list(lacking)) if lacking else None


def _skip(reason: str, **details: Any) -> Report:
    return Report(skipped=True, details={**details, "reason": reason})
