"""Cuts a step's window into whole hours, days, months or years of UTC, each of which it writes by itself."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ...contract.descriptions import Batches
from ...contract.schedules import EPOCH, INSTANT, Window


def batches_in(window: Window, batches: Batches, is_empty: bool) -> Iterator[Window]:
    """An empty table gets all since `begin`. One that another tool has filled is not written again from there."""
    size = batches.size
    first = _start(window.end - INSTANT, size, -batches.lookback)
    if is_empty:
        first = _start(datetime.fromisoformat(batches.begin), size)
    elif window.start > EPOCH:
        first = min(first, _start(window.start, size))
    while first < window.end:
        yield Window(first, first := _start(first, size, 1))


def _start(moment: datetime, size: str, later: int = 0) -> datetime:
    """Of the batch that has the moment, or of one that many batches later."""
    hour = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    if size == "hour":
        return hour + timedelta(hours=later)
    if size == "day":
        return hour.replace(hour=0) + timedelta(days=later)
    year, month = divmod(hour.year * 12 + hour.month - 1 + later, 12) if size == "month" else (hour.year + later, 0)
    return datetime(year, month + 1, 1, tzinfo=UTC)
