"""A schedule's windows. Each runs from one tick to the next, so that they have no gap and no overlap."""

import calendar
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INSTANT = timedelta(microseconds=1)

_MONTHS = ("", "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_LONGEST_GAP_DAYS = 9 * 366  # from one 29 February to the next, across 2100


class Window(NamedTuple):
    """A span of time. Its start is included, and its end is not."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        return " to ".join(map(moment_label, self))


def moment_label(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A cron expression in a zone, or an interval counted from 1970. Moments need a zone; results are in UTC."""

    cron: str = ""
    zone: str = "UTC"
    seconds: int = 0

    def last_tick(self, moment: datetime) -> datetime:
        """The latest tick that is not after the moment."""
        if self.seconds:
            return moment.astimezone(UTC) - (moment - EPOCH) % timedelta(seconds=self.seconds)
        return next(ticks[place - 1] for ticks, place in self._days(moment, -1) if place)

    def next_tick(self, moment: datetime) -> datetime:
        """The first tick after the moment."""
        if self.seconds:
            return self.last_tick(moment) + timedelta(seconds=self.seconds)
        return next(ticks[place] for ticks, place in self._days(moment, 1) if place < len(ticks))

    def window_at(self, moment: datetime) -> Window:
        return Window(self.last_tick(moment), self.next_tick(moment))

    def last_closed(self, moment: datetime) -> Window:
        """The latest window that has ended by the moment."""
        return self.window_at(self.last_tick(moment) - INSTANT)

    def windows(self, start: datetime, end: datetime) -> Iterator[Window]:
        """Those whose start is in [start, end), in order."""
        tick = self.next_tick(start.astimezone(UTC) - INSTANT)
        while tick < end:
            window = Window(tick, self.next_tick(tick))
            yield window
            tick = window.end

    def before(self, end: datetime, since: datetime = EPOCH) -> Iterator[Window]:
        """Those that have time in [since, end), latest first."""
        while end > since:
            yield (window := self.window_at(end - INSTANT))
            end = window.start

    def _days(self, moment: datetime, direction: int) -> Iterator[tuple[tuple[datetime, ...], int]]:
        """Each day's ticks, and how many are not after the moment. A moved tick may fall on the next day."""
        moment = moment.astimezone(UTC)
        today = moment.astimezone(ZoneInfo(self.zone)).date()
        for days in range(-1, _LONGEST_GAP_DAYS):
            day = today + timedelta(days=days * direction)
            if _falls_on(self.cron, day):
                ticks = _ticks(self.cron, self.zone, day)
                yield ticks, bisect_right(ticks, moment)
        raise ValueError(f"the cron expression {self.cron!r} never fires")


def _falls_on(cron: str, day: date) -> bool:
    """Day of month and day of week are ORed, unless one of them is `*`."""
    of_month, month, of_week = cron.upper().split()[2:]
    if day.month not in _values(month, 1, 12, _MONTHS):
        return False
    days_left, weekday = calendar.monthrange(day.year, day.month)[1] - day.day, day.isoweekday() % 7
    by_date = day.day in _values(of_month, 1, 31) or (days_left == 0 and "L" in of_month.split(","))
    by_name = weekday in _values(of_week, 0, 6, _WEEKDAYS) or (days_left < 7 and f"{weekday}L" in of_week.split(","))
    return (by_date and by_name) if "*" in (of_month, of_week) else (by_date or by_name)


@lru_cache(maxsize=64)
def _ticks(cron: str, zone_name: str, day: date) -> tuple[datetime, ...]:
    """A schedule that repeats within the day follows the clock when it changes. A fixed time ticks exactly once."""
    minute_field, hour_field = cron.split()[:2]
    zone, hours = ZoneInfo(zone_name), _values(hour_field, 0, 23)
    repeats = minute_field.startswith("*") or hour_field.startswith("*") or len(hours) == 24
    ticks: set[datetime] = set()
    for hour in hours:
        for minute in _values(minute_field, 0, 59):
            wall = datetime.combine(day, time(hour, minute))
            if repeats:
                ticks.update(_moments(wall, zone))
            else:
                ticks.add(next(found for late in count() for found in _moments(wall + timedelta(minutes=late), zone)))
    return tuple(sorted(ticks))


def _moments(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """When the zone's clocks show this time, if they ever do."""
    readings = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [moment for moment in readings if moment.astimezone(zone).replace(tzinfo=None) == wall]


@lru_cache(maxsize=64)
def _values(field: str, low: int, high: int, names: tuple[str, ...] = ()) -> frozenset[int]:
    """What a field allows, apart from its `L` forms."""
    values: set[int] = set()
    for part in field.split(","):
        if part.endswith("L") and not part.partition("/")[0].endswith("JUL"):
            continue
        span, _, step = part.partition("/")
        bounds = [low, high] if span == "*" else [names.index(b) if b in names else int(b) for b in span.split("-")]
        last = high if step and len(bounds) == 1 else bounds[-1]
        values.update(range(bounds[0], last + 1, int(step or 1)))
    return frozenset(values)
