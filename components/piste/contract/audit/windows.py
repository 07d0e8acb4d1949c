"""The audit's queries about the spans of time that runs and steps have covered."""

from datetime import datetime

from ...sql.quoting import literal
from ..layout import AUDIT, Layout
from . import FAILED, SUCCEEDED
from .restores import still_counts

_COMPLETE = f"KIND = 'run' AND OUTCOME = {literal(SUCCEEDED)} AND COALESCE(DETAILS:complete::BOOLEAN, TRUE)"


def succeeded(layout: Layout, start: datetime, end: datetime) -> str:
    """The windows that have succeeded and whose start is in [start, end)."""
    return (
        f"SELECT DISTINCT WINDOW_START, WINDOW_END FROM {layout.name(AUDIT)} WHERE {_COMPLETE} "
        f"AND {still_counts(layout)} AND WINDOW_START >= {literal(start)} AND WINDOW_START < {literal(end)} "
        "ORDER BY WINDOW_START, WINDOW_END"
    )


def failed(layout: Layout, limit: int) -> str:
    """The latest windows that have failed and not succeeded since."""
    starts = f"SELECT WINDOW_START FROM {layout.name(AUDIT)} WHERE KIND = 'run' AND OUTCOME = {literal(FAILED)}"
    return (
        f"SELECT WINDOW_START, WINDOW_END FROM {layout.name(AUDIT)} "
        f"WHERE KIND = 'run' AND WINDOW_START IN ({starts}) AND {still_counts(layout)} "
        "GROUP BY WINDOW_START, WINDOW_END "
        f"HAVING COUNT_IF(OUTCOME = {literal(FAILED)}) > 0 AND COALESCE(COUNT_IF({_COMPLETE}), 0) = 0 "
        f"ORDER BY WINDOW_START DESC LIMIT {limit}"
    )


def last_end(layout: Layout) -> str:
    return f"SELECT MAX(WINDOW_END) FROM {layout.name(AUDIT)} WHERE {_COMPLETE} AND DETAILS:chosen IS NULL"


def written_by(layout: Layout, step: str, kind: str) -> str:
    return (
        f"SELECT WINDOW_START, WINDOW_END FROM {layout.name(AUDIT)} "
        f"WHERE STEP = {literal(step)} AND KIND = {literal(kind)} AND OUTCOME = {literal(SUCCEEDED)} "
        f"AND {still_counts(layout)}"
    )


def published(layout: Layout, since: datetime) -> str:
    """The end of each window that was complete or idle, when that was, and whether it was complete."""
    return (
        f"SELECT WINDOW_END, MAX(ENDED_AT), OUTCOME <> 'skipped' AS PUBLISHED FROM {layout.name(AUDIT)} "
        f"WHERE ENDED_AT >= {literal(since)} AND ({_COMPLETE} OR KIND = 'run' AND DETAILS:idle::BOOLEAN) "
        f"AND {still_counts(layout)} GROUP BY WINDOW_END, OUTCOME"
    )
