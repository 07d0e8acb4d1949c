"""The audit's queries about restores.

A restore deletes no row of the audit. Its own row has the spans of time whose runs no longer count, and only the
latest restore's holds. So undoing a restore makes the runs that it took back count again.
"""

from datetime import datetime, timedelta

from ...sql.binding import constant
from ...sql.quoting import literal
from ..layout import AUDIT, POSITIONS, Layout
from ..schedules import EPOCH
from . import SUCCEEDED

RESTORE = "restore"  # the KIND of the row that commits with the tables
UNDONE = "undone"  # in its DETAILS: spans, in microseconds since the epoch
OFFSETS = "offsets"  # in its DETAILS and a gate's: how each stream stood

_IS_RESTORE = f"KIND = {literal(RESTORE)}"


def span(start: datetime, end: datetime) -> list[int]:
    return [(moment - EPOCH) // timedelta(microseconds=1) for moment in (start, end)]


def still_counts(layout: Layout) -> str:
    """True of an audit row unless a restore has taken its work back."""
    audit = layout.name(AUDIT)
    latest = f"SELECT MAX_BY(DETAILS:{UNDONE}, ENDED_AT) AS SPANS FROM {audit} WHERE {_IS_RESTORE}"
    spans = (
        "SELECT TO_TIMESTAMP_LTZ(f.VALUE[0]::NUMBER, 6) AS SINCE, TO_TIMESTAMP_LTZ(f.VALUE[1]::NUMBER, 6) AS UP_TO "
        f"FROM ({latest}) r, LATERAL FLATTEN(INPUT => r.SPANS) f"
    )
    return (
        f"ENDED_AT NOT IN (SELECT a.ENDED_AT FROM {audit} a JOIN ({spans}) u "
        "ON a.ENDED_AT > u.SINCE AND a.ENDED_AT < u.UP_TO)"
    )


def was_undone(layout: Layout, run: str) -> str:
    return f"SELECT 1 FROM {layout.name(AUDIT)} WHERE RUN_ID = {literal(run)} AND NOT ({still_counts(layout)}) LIMIT 1"


def last_before(layout: Layout, moment: datetime) -> str:
    return (
        f"SELECT DETAILS FROM {layout.name(AUDIT)} WHERE {_IS_RESTORE} AND ENDED_AT <= {constant(moment)} "
        "ORDER BY ENDED_AT DESC LIMIT 1"
    )


def first_to_work_since(layout: Layout, moment: datetime) -> str:
    """The first restore or gate since then that did anything, and so the last to see the streams as they were."""
    return (
        f"SELECT DETAILS FROM {layout.name(AUDIT)} WHERE KIND IN ('gate', {literal(RESTORE)}) "
        f"AND OUTCOME = {literal(SUCCEEDED)} AND ENDED_AT > {constant(moment)} ORDER BY ENDED_AT LIMIT 1"
    )


def starts(layout: Layout, *, run: str = "", after: datetime = EPOCH) -> str:
    """When that run began, or each of those after a time, the oldest first."""
    which = f"RUN_ID = {literal(run)}" if run else f"STARTED_AT > {constant(after)}"
    return (
        f"SELECT RUN_ID, MIN(STARTED_AT) AS BEGAN FROM {layout.name(AUDIT)} "
        f"WHERE KIND IN ('gate', {literal(RESTORE)}) AND {which} GROUP BY RUN_ID ORDER BY BEGAN"
    )


def any_run_before(layout: Layout, moment: datetime) -> str:
    worked = f"KIND <> 'gate' AND OUTCOME = {literal(SUCCEEDED)}"
    return f"SELECT 1 FROM {layout.name(AUDIT)} WHERE {worked} AND ENDED_AT < {constant(moment)} LIMIT 1"


def steps_since(layout: Layout, moment: datetime) -> str:
    """The steps that have succeeded since then."""
    return (
        f"SELECT DISTINCT STEP FROM {layout.name(AUDIT)} WHERE ENDED_AT > {constant(moment)} "
        f"AND KIND IN ('load', 'transform', 'sql', 'python', 'rollup') AND OUTCOME = {literal(SUCCEEDED)} ORDER BY 1"
    )


def steps_moved_in(layout: Layout) -> str:
    """Those with a position that a deploy has copied from another pipeline."""
    return f"SELECT DISTINCT STEP FROM {layout.name(POSITIONS)} WHERE RUN_ID IS NULL"
