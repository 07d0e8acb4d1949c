"""What a task asks before it starts Python, and what it means if the answer is that it has no work.

A guard only ever repeats what the runtime would decide, for the usual run. A step that it leaves out writes no audit
row, so its task's success with no row is the record, which the finalizer then adds.
"""

from collections.abc import Collection, Iterable
from typing import Any

from ..sql.binding import replaced
from ..sql.quoting import literal
from . import edits
from .audit import ABOVE, CLOSED, CONDITION, CURRENT, KEPT_IN_RESULT, STOPPED, UP_TO_DATE, runs
from .descriptions import Description, Finalizer, Gate, Load, Statements, StreamReader, TableWrite, Transform
from .layout import Layout
from .policy_probes import is_clear
from .policy_sources import MAX_WATCHED, are_as_declared, of_ddl
from .positions import DDL, NOTICES, PIPELINE, WATCHED, creation_and_rows, has_data, is_filled, version_of
from .run_state import RunState, idle_reason

MAX_NAMES = 500  # of tables, or of parents; a step with more is never left out


def steps_asked(description: Description) -> list[str]:
    """Whose positions and audit rows a task needs, its own first."""
    declared, readiness = description.declared, description.readiness
    if not declared:
        notices = [NOTICES] if isinstance(description, Gate) and description.notify else []
        return [PIPELINE, WATCHED, description.step, *notices]
    return [description.step, *dict.fromkeys([*declared.after, *readiness.stops_with, *readiness.returned])]


def facts_asked(description: Description, *, of_target: bool = True) -> dict[str, str]:
    """SQL for what a task needs to know of the account. Asking about a table that is missing fails."""
    declared, readiness, facts = description.declared, description.readiness, {}
    if not declared:
        return {"root": runs.task_info("CURRENT_ROOT_TASK_UUID"), "scheduled": runs.first_scheduled()}
    if (readiness.repeatable or description.idle_with) and len(readiness.tables) <= MAX_NAMES:
        facts["changes"] = " OR ".join(map(has_data, readiness.streams)) or "FALSE"
        if inputs := inputs_of(description):
            facts["versions"] = _object((table, version_of(table)) for table in inputs)
        if of_target and declared.kind in ("transform", "view"):
            facts["target"] = version_of(target_of(description))
    if of_target and edits.are_watched(description):
        facts["target"] = version_of(target_of(description))
    if of_target and isinstance(description, Transform):
        if description.streams or description.first_sql:
            facts["filled"] = is_filled(description.table)
        if readiness.forms:
            facts["form"] = form_of(readiness.forms, description.protection.probed)
    if "form" not in facts and 0 < len(description.protection.watched) <= MAX_WATCHED:
        facts["sources"] = are_as_declared(description.protection.watched, description.protection.foreseen)
    if of_target and isinstance(description, Load):
        facts["table"] = creation_and_rows(description.table)
    if of_target and description.protection.probes:
        facts["clear"] = is_clear(description.protection)
    return facts


def target_of(description: Description) -> str:
    """What a step makes, as `version_of` takes it."""
    made = description.declared.writes[0] if description.declared and description.declared.writes else ""
    return DDL + made if _is_plain_view(description) else made


def no_work(description: Description) -> str | None:
    """SQL that is true only if the task has none, in the names of `audit.context.query`. None if Python must tell."""
    if isinstance(description, Finalizer):
        return f"GATE:{CLOSED}::BOOLEAN"
    if not description.declared or len(steps_asked(description)) > MAX_NAMES:
        return None
    test = _is_stopped(description) if description.readiness.may_stop else _has_nothing_new(description)
    if test and isinstance(description, StreamReader) and description.streams:
        if isinstance(description, Transform):
            if any(read.of_view_step for read in description.streams):
                return None
            test += " AND FACTS:filled::BOOLEAN"
        names = [read.name for read in (*description.streams, *description.hook_streams)]
        since = _object((name, f"GET(GATE:settings:streams, {literal(name)})") for name in names)
        test += f" AND OWN:streams = {since}"
    return test


def why_left_out(description: Description, state: RunState) -> dict[str, Any]:
    """The DETAILS of a step that its guard left out."""
    readiness = description.readiness
    if readiness.stops_with:
        return {"reason": f"a condition stopped {' or '.join(readiness.stops_with[:3])}", STOPPED: ABOVE}
    if readiness.may_stop:
        return {"reason": "its condition was false", STOPPED: CONDITION}
    if description.idle_with and all(group in state.idle for group in description.idle_with):
        return {"reason": idle_reason(state.idle[group] for group in description.idle_with)}
    return {"reason": UP_TO_DATE, CURRENT: True}


def _is_plain_view(description: Description) -> bool:
    """Whether it is a view that need be made again only when its own DDL has changed, or that of what it reads."""
    return isinstance(description, Statements) and bool(description.readiness.forms) and not description.followed


def inputs_of(description: Description) -> list[str]:
    """What a step's position has versions of, as `version_of` takes them."""
    readiness = description.readiness
    if not (isinstance(description, Statements) and _is_plain_view(description)):
        return [*readiness.tables, *(DDL + table for table in readiness.unsteady)]
    definitions = [name for each in readiness.forms if (name := DDL + each) != target_of(description)]
    return definitions + readiness.tables if description.checks else definitions


def form_of(names: Collection[str], probed: int = 0) -> str:
    """SQL for a digest of their DDL. NULL if a collation or a policy may make a table's values read differently.

    `probed` is how many of their policies the step is known to see through.
    """
    return of_ddl(names, "SHA2(D)", f"D ILIKE '%collate%' OR REGEXP_COUNT(UPPER(D), ' POLICY ') > {probed}")


def _is_stopped(description: Description) -> str | None:
    readiness, layout = description.readiness, Layout(description.schema, description.prefix)
    if readiness.stops_with:
        passed = (f"ARRAY_CONTAINS({literal(name)}::VARIANT, NOT_STOPPED)" for name in readiness.stops_with)
        test = f"QUIET AND NOT ({' AND '.join(passed)})"
    else:
        values = {
            f"returned_{number}": f"NVL(({runs.returned_in_this_run(layout, name)}), '')"
            for number, name in enumerate(readiness.returned, 1)
        }
        # The line break ends a comment at the end of the user's text.
        test = f"USUAL AND NOT NVL(({replaced(readiness.condition, values)}\n)::BOOLEAN, FALSE)"
        if values:
            test += f" AND NOT CONTAINS(TO_JSON(ENTRIES), {literal(KEPT_IN_RESULT)})"
    return f"{test} AND OWN:origin IS NOT NULL" if readiness.windowed else test


def _has_nothing_new(description: Description) -> str | None:
    readiness = description.readiness
    if readiness.returns or (isinstance(description, TableWrite) and any(each.always for each in description.checks)):
        return None
    idle = " AND ".join(f"GET(GATE:settings:idle, {literal(group)}) IS NOT NULL" for group in description.idle_with)
    if isinstance(description, Load):
        test = f"UP_TO_DATE AND ARRAY_CONTAINS({literal(description.step)}::VARIANT, GATE:settings:no_files::ARRAY)"
        # One that awaits its first file, or its first since a deploy, has no position to be up to date by.
        return f"({test} OR USUAL AND {idle})" if idle else test
    if readiness.repeatable:
        return "UP_TO_DATE"
    return f"UP_TO_DATE AND QUIET AND NOT PARENT_RAN AND {idle}" if idle else None


def _object(members: Iterable[tuple[str, str]]) -> str:
    return f"OBJECT_CONSTRUCT({', '.join(f'{literal(name)}, {sql}' for name, sql in members)})"
