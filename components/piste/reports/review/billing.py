"""What Snowflake bills for a year of runs. Times are seconds from the start of that year."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from piste.contract.schedules import INSTANT, Schedule

MINIMUM_SECONDS = 60  # billed each time that a warehouse resumes
DAY = 86_400
YEAR = 365 * DAY
MONTHS = 12
MAX_SPANS = 600_000  # a run every minute fits; past it, the start of the year stands for all of it

_START = datetime(2027, 1, 1, tzinfo=UTC)  # any year of 365 days; a fixed one gives the same figures each time

Span = tuple[float, float]


@dataclass(frozen=True)
class Work:
    """When runs start, and when within each run a warehouse is busy."""

    starts: Sequence[float]
    spans: Sequence[Span]


def billed_seconds(spans: Iterable[Span], auto_suspend: float) -> float:
    """`spans` are in the order of their starts, and may overlap."""
    return sum(max(MINIMUM_SECONDS, end + auto_suspend - start) for start, end in _joined(spans, auto_suspend))


def yearly_seconds(work: Sequence[Work], auto_suspend: float | None) -> float:
    """For everything that shares one warehouse."""
    if auto_suspend is None:
        return YEAR
    work = [Work(each.starts, list(_joined(sorted(each.spans), auto_suspend))) for each in work]
    share = min(1, MAX_SPANS / max(1, sum(len(each.starts) * len(each.spans) for each in work)))
    days = max(1, int(365 * share))
    days -= days % 7 if 7 <= days < 365 else 0  # so that each weekday counts alike
    shifted = (_shifted(span, each.starts, days * DAY) for each in work for span in each.spans)
    billed = billed_seconds(heapq.merge(*shifted), auto_suspend) * 365 / days
    return billed if auto_suspend < MINIMUM_SECONDS else min(billed, YEAR)


def scheduled_starts(schedule: Schedule, run_seconds: float) -> Sequence[float]:
    """When a schedule starts runs. Snowflake drops the ticks that come while the graph is still running."""
    if schedule.seconds:
        return range(0, YEAR, schedule.seconds * max(1, math.ceil(run_seconds / schedule.seconds)))
    starts: list[float] = []
    for tick in _cron_ticks(schedule):
        if not starts or tick >= starts[-1] + run_seconds:
            starts.append(tick)
    return starts


def spread_starts(runs_a_month: float) -> Sequence[float]:
    count = round(runs_a_month * MONTHS)
    return [number * YEAR / count for number in range(count)]


def _joined(spans: Iterable[Span], gap: float) -> Iterator[Span]:
    """The stretches in which the warehouse is never idle for longer than `gap`."""
    first, last = 0.0, -math.inf
    for start, end in spans:
        if start > last + gap:
            if last > -math.inf:
                yield first, last
            first = start
        if end > last:
            last = end
    if last > -math.inf:
        yield first, last


def _shifted(span: Span, starts: Sequence[float], until: float) -> Iterator[Span]:
    return ((start + span[0], start + span[1]) for start in starts[: bisect_left(starts, until)])


@lru_cache(maxsize=4)
def _cron_ticks(schedule: Schedule) -> list[float]:
    """Every day on which it ticks has the same ticks, leaving aside the two on which the clocks change."""
    zone, ticks = ZoneInfo(schedule.zone), list[float]()
    daily = Schedule(cron=" ".join([*schedule.cron.split()[:2], "* * *"]))
    times = [(window.start - _START).total_seconds() for window in daily.windows(_START, _START + timedelta(1))]
    days = Schedule(cron=" ".join(["0 12", *schedule.cron.split()[2:]]), zone=schedule.zone)
    day = _START.replace(tzinfo=zone)
    while (day := _midnight(days.next_tick(day.astimezone(UTC) - INSTANT), zone)).year == _START.year:
        midnight = (day - _START).total_seconds()
        ticks += [midnight + time for time in times]
        day += timedelta(1)
    return sorted(ticks)


def _midnight(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone).replace(hour=0, minute=0, fold=0)
