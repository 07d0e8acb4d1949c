"""A schedule's windows, held against cronsim."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from piste.contract.schedules import Schedule
from tests.support.sweeps import SEED

pytestmark = pytest.mark.own_account

CHANGES = {
    "UTC": ["2028-02-28"],
    "Europe/Paris": ["2026-03-29", "2026-10-25"],
    "America/New_York": ["2026-03-08", "2026-11-01"],
    "Australia/Sydney": ["2026-04-04", "2026-10-03"],
    "Asia/Kathmandu": ["2026-12-31"],
}
FIELDS = (
    ["0", "30", "*/20", "5,35", "10-50/20", "15/30"],
    ["*", "0", "2", "1-3", "*/6", "0,12,23", "2/5"],
    ["*", "*", "*", "1", "L", "8,25-29", "1,L"],
    ["*", "*", "*", "MAR-NOV", "4/3", "feb,jul,oct"],
    ["*", "*", "*", "0", "MON-FRI", "5L", "sat,sun"],
)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_ticks_are_cronsims_and_windows_tile_the_time():
    generator = random.Random(SEED)
    for _ in range(300):
        zone = generator.choice(list(CHANGES))
        schedule = Schedule(cron=" ".join(map(generator.choice, FIELDS)), zone=zone)
        start = at(generator.choice(CHANGES[zone])) - timedelta(seconds=generator.randrange(90_000) + 0.5)
        ticks = [tick.astimezone(UTC) for tick in islice(CronSim(schedule.cron, start.astimezone(ZoneInfo(zone))), 30)]
        windows = list(schedule.windows(start, ticks[-1]))
        assert windows == list(pairwise(sorted(set(ticks)))), (schedule, start)
        for window in generator.sample(windows, 3):
            inside = window.start + (window.end - window.start) * generator.random()
            assert schedule.window_at(window.start) == schedule.window_at(inside) == window
            assert schedule.last_closed(window.end) == window


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_a_day_on_which_the_clocks_change(day, hours):
    start = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Paris"))
    for cron, expected in {"0 * * * *": hours, "0 0-23 * * *": hours, "30 2 * * *": 1}.items():
        windows = Schedule(cron=cron, zone="Europe/Paris").windows(start, start + timedelta(days=1))
        assert len(list(windows)) == expected


def test_a_day_without_a_midnight():
    midnight = Schedule(cron="0 0 * * *", zone="America/Santiago")
    assert midnight.window_at(at("2026-09-06 12:00")) == (at("2026-09-06 04:00"), at("2026-09-07 03:00"))


def test_an_interval_is_counted_from_1970():
    window = Schedule(seconds=7 * 3600).last_closed(at("1970-01-02 05:00"))
    assert window == (at("1970-01-01 21:00"), at("1970-01-02 04:00"))


def test_rare_ticks_are_found():
    assert Schedule(cron="0 0 29 2 *").window_at(at("2100-01-01")) == (at("2096-02-29"), at("2104-02-29"))
