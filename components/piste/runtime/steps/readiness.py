"""Decides whether a step has work in this run.

Its task runs even if it has none, since a task that Snowflake skips would block every task below it.
"""

import re
from collections.abc import Iterable
from typing import Any

from ...contract import edits
from ...contract.audit import (
    ABOVE,
    CONDITION,
    CURRENT,
    FAILED,
    FAILURE,
    HELD,
    KEPT_IN_RESULT,
    STOPPED,
    UP_TO_DATE,
    WHY_WITHHELD,
)
from ...contract.descriptions import Declared, Load, StepDescription, TableWrite, Transform
from ...contract.guards import target_of
from ...contract.positions import DDL, has_data
from ...contract.run_state import idle_reason
from ...contract.schedules import EPOCH
from ...sql.binding import replaced
from ...sql.errors import FIRST_ERROR_OF_DATA, StepFailed, code_of, message_of
from ...sql.quoting import literal, parse_name
from ..context import Context, Ended
from ..secrecy import without_values
from ..task_run import Report
from .target_columns import has_rows
from .target_table import is_table
from .writing import evaluate

_HAS_DATA = re.compile(r"SYSTEM\$STREAM_HAS_DATA\s*\(\s*'([^']*)'\s*\)", re.IGNORECASE)


def reason_to_hold(context: Context, step: StepDescription, declared: Declared) -> Report | None:
    """A step that awaits a correction, and all below it. Failing in each run would get the pipeline suspended."""
    run = context.run
    if not run.state.selects(step.step):
        return None
    if run.position.held:
        if run.state.steps or run.state.chosen:  # someone waits for just this
            raise StepFailed(run.position.held)
        report = _skip("it is held", **{STOPPED: HELD})
        report.warnings.append(run.position.held)
        return report
    held = (
        name for name in declared.after if name in context.ended and context.ended[name].details.get(STOPPED) == HELD
    )
    return _skip(f"it follows {name}, which is held", **{STOPPED: HELD}) if (name := next(held, None)) else None


def reason_to_stop(context: Context, step: StepDescription, declared: Declared) -> Report | None:
    """A step that was not asked for, or that a condition or an earlier graph's failure keeps from running."""
    readiness, ended = step.readiness, context.ended
    # A parent in this graph that has no row was left out by its guard.
    blocking = [name for name in declared.after if _blocks(ended.get(name), name in readiness.elsewhere)]
    if declared.graph > 1 and blocking:
        return _skip(f"{blocking[0]} did not succeed", **{STOPPED: FAILURE})
    if not context.run.state.selects(step.step):
        return _skip("the run was asked for other steps", selected=False)
    if context.run.state.correction:
        return None
    for name in readiness.stops_with:
        is_stopped = name not in ended or STOPPED in ended[name].details
        if is_stopped and (name in readiness.returned or not _owes(context, name)):
            return _skip(f"a condition stopped {name}", **{STOPPED: ABOVE})
    if readiness.condition and not _holds(context):
        if context.run.position.behind and _has_read_all_it_waits_for(context, step):
            # The attempt may have committed, so the steps below take it for a change.
            context.run.move(behind="", changed_at=context.run.started_at)
        return _skip("its condition was false", **{STOPPED: CONDITION})
    return None


def reason_to_leave_out(context: Context, step: StepDescription, definition: str) -> Report | None:
    """A step that is idle or up to date. Steps that were forced, or asked for by name, are neither."""
    run, readiness = context.run, step.readiness
    state, position = run.state, run.position
    is_named = state.steps and not state.correction
    if state.force or is_named or position.behind or context.unread or (state.chosen and readiness.windowed):
        return None
    is_idle = bool(step.idle_with) and all(group in state.idle for group in step.idle_with)
    if readiness.repeatable:
        is_up_to_date = position.is_up_to_date(
            definition, context.versions, context.target_version, context.has_changes
        )
        if state.overridden or not is_up_to_date:
            return None
    elif isinstance(step, Load) and not is_idle:
        if readiness.returns or step.step not in state.no_files or position.definition != definition:
            return None
    elif not is_idle or _is_behind(context, step, definition):
        return None
    if position.target.startswith(DDL):  # a view, which has had its turn though its rows may be new
        run.move(ran_at=run.started_at)
    if is_idle:
        return _skip(idle_reason(state.idle[group] for group in step.idle_with))
    report = _skip(UP_TO_DATE, **{CURRENT: True})
    if isinstance(step, TableWrite) and (results := evaluate(run, (each for each in step.checks if each.always), {})):
        report.details["expectations"] = results
    return report


def is_view_as_made(context: Context, step: StepDescription, definition: str) -> bool:
    """Whether making the view again would change nothing, so that only its checks are left."""
    position, state = context.run.position, context.run.state
    if not (target_of(step).startswith(DDL) and position.settled) or state.force or state.steps or state.overridden:
        return False
    now = context.versions or {}
    is_same = all(now.get(name) == version for name, version in position.versions.items() if name.startswith(DDL))
    return is_same and (position.definition, position.target_version) == (definition, context.target_version)


def watch_for_edits(context: Context, step: StepDescription) -> None:
    """Comes before a step writes its table, which hides any change that something else has made."""
    run, version = context.run, context.target_version
    if not (isinstance(step, TableWrite) and edits.are_watched(step)):
        return
    run.version_found = version or ""
    if edits.is_new_edit(run.position, version, lambda: bool(run.table[1]) if run.table else has_rows(run, step.table)):
        run.move(edited_at=run.started_at)


def position_on_success(context: Context, step: StepDescription, declared: Declared, definition: str) -> dict[str, Any]:
    """What the step will have consumed, apart from its windows."""
    run, readiness = context.run, step.readiness
    settled = context.versions is not None and bool(step.idle_with)
    if readiness.repeatable:
        # What a view of someone else's gives may change with no change to any table.
        known = run.position.settled and run.position.definition == definition
        settled = context.versions is not None and not run.state.overridden
        settled = settled and (known or all(is_table(run, table) for table in readiness.foreign))
    position = run.position
    is_untouched = (position.definition, position.target_version) == (definition, context.target_version or "none")
    is_untouched = is_untouched and not (position.behind or run.state.force)
    changed = _inputs_changed(context) or _parent_has_changed(context, declared.after)
    return {
        "definition": definition,
        "strategy": declared.write.strategy if declared.write else "",
        **({} if is_untouched else {"shape": "", "rows": 0}),
        **({"form": ""} if position.behind or run.state.force or position.definition != definition else {}),
        "lost": "" if context.unread else run.position.lost,
        **({"columns": columns} if (columns := _declared_columns(step)) else {}),
        "versions": context.versions or {},
        "target": target_of(step) if readiness.repeatable else "",
        "settled": settled or readiness.waits or isinstance(step, Load),
        "inputs_changed_at": run.started_at if changed else run.position.inputs_changed_at,
    }


def _declared_columns(step: StepDescription) -> list[str]:
    if isinstance(step, Load):
        return step.written_columns
    return list(step.columns) if isinstance(step, Transform) else []


def _is_behind(context: Context, step: StepDescription, definition: str) -> bool:
    """Whether a step that cannot simply be repeated has work, though no file has come for the loads above it."""
    position, declared = context.run.position, step.declared
    if isinstance(step, Load) or not declared:
        return False
    if declared.kind in ("transform", "view") and context.target_version is None:
        return True
    if declared.kind in ("view", "checks") and position.definition != definition:
        return True
    owes_rows = position.ran_at is not None and not position.settled
    return owes_rows or _inputs_changed(context) or _parent_has_changed(context, declared.after)


def _inputs_changed(context: Context) -> bool:
    return context.has_changes or context.versions != context.run.position.versions


def _parent_has_changed(context: Context, parents: Iterable[str]) -> bool:
    run = context.run
    times = (context.positions[name].changed_at for name in parents)
    return any(at and run.state.since_green(at) and at > (run.position.ran_at or EPOCH) for at in times)


def _owes(context: Context, parent: str) -> bool:
    """Whether a failure cost the step its turn after the parent last ran, when the parent's condition held."""
    run, ran_at = context.run, context.positions[parent].ran_at
    if run.position.behind:
        return True
    return ran_at is not None and run.state.since_green(ran_at) and ran_at > (run.position.ran_at or EPOCH)


def _has_read_all_it_waits_for(context: Context, step: StepDescription) -> bool:
    """Whether a failure has cost a reader of streams nothing, since their offsets move only with its write."""
    if not (isinstance(step, Transform) and step.streams and _HAS_DATA.search(step.readiness.condition)):
        return False
    if step.after_commit or step.readiness.windowed or context.unread or context.run.position.lost:
        return False
    return not context.run.account.run(f"SELECT {' OR '.join(has_data(read.name) for read in step.streams)}")[0][0]


def _blocks(ended: Ended | None, is_elsewhere: bool) -> bool:
    return ended.outcome == FAILED or ended.details.get(STOPPED) == FAILURE if ended else is_elsewhere


def _holds(context: Context) -> bool:
    readiness = context.run.description.readiness
    returned = [context.ended.get(name, Ended("", {})).details.get("value", "") for name in readiness.returned]
    values = {f"returned_{number}": _as_sql(value) for number, value in enumerate(returned, 1)}
    condition = replaced(readiness.condition, values)
    unread = {parse_name(stream)[-2:] for stream in context.unread}
    if unread:
        condition = _HAS_DATA.sub(lambda call: "TRUE" if parse_name(call[1])[-2:] in unread else call[0], condition)
    try:
        # The line break ends a comment at the end of the user's text.
        return bool(context.run.account.run_openly(f"SELECT ({condition}\n)::BOOLEAN")[0][0])
    except Exception as error:
        may_quote = not 0 < (code_of(error) or 0) < FIRST_ERROR_OF_DATA
        is_protected = may_quote and any(value.startswith(KEPT_IN_RESULT) for value in returned)
        raise StepFailed(
            f"when=: {without_values(error, WHY_WITHHELD) if is_protected else message_of(error)}"
        ) from None


def _as_sql(returned: str) -> str:
    if returned.startswith(KEPT_IN_RESULT):
        return f"(SELECT MAX(RETURNED) FROM TABLE(RESULT_SCAN({literal(returned.removeprefix(KEPT_IN_RESULT))})))"
    return literal(returned)


def _skip(reason: str, **details: Any) -> Report:
    return Report(skipped=True, value="0", details={"reason": reason, **details})
