"""The days around a daylight-saving change, on the local account's real scheduler.

Snowflake fires a repeated local time twice and a missing one never, and counts an interval from when a task resumes.
The ticks are written out in UTC, and not taken from the code under test.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from piste import Cron, Every, Sql

pytestmark = pytest.mark.own_account

ZONE = "Europe/Berlin"  # in 2030 its clocks change at 01:00 UTC on 31 March and on 27 October
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def utc(text):
    return datetime.fromisoformat(f"2030-{text}Z")


def every(step, first, last):
    return [utc(first) + number * step for number in range((utc(last) - utc(first)) // step + 1)]


@pytest.fixture
def logging(deploy, sql):
    """Deploys a pipeline whose one step logs its window each time that it runs, so a repeat would show."""
    sql("create table log (name string, window_start timestamp_ltz, window_end timestamp_ltz, ran_at timestamp_ltz)")

    def logging(name, trigger, note=""):
        log = f"insert into public.log select '{name}', :window_start, :window_end, current_timestamp {note}"
        return deploy(Sql(f"log_{name}", log), name=name, trigger=trigger)

    return logging


def logged(sql, name):
    rows = sql("select window_start, window_end, ran_at from log where name = %s order by ran_at", [name])
    moments = [[moment.astimezone(UTC) for moment in row] for row in rows]
    assert all(end <= ran_at for _, end, ran_at in moments)
    return [(start, end) for start, end, _ in moments]


def runs(pipeline):
    audit = pipeline.handle.layout.name("AUDIT")
    return Counter(pipeline.sql(f"select outcome, details:cause::string from {audit} where kind = 'run'"))


SPRING = pytest.param(
    "03-31",
    # 02:30 does not come, so that day's window ends when the clocks jump. Snowflake never fires for it.
    "03-29T01:30 03-30T01:30 03-31T01:00 04-01T00:30",
    {("succeeded", "schedule"): 2, ("succeeded", "catch-up"): 1},
    "03-30T21:00 03-30T23:00 03-31T02:00 03-31T04:00",
    marks=pytest.mark.starts_at("2030-03-29T12:00Z"),
    id="spring",
)
AUTUMN = pytest.param(
    "10-27",
    # 02:30 comes twice, and Snowflake fires for both.
    "10-26T00:30 10-27T00:30 10-28T01:30",
    {("succeeded", "schedule"): 2, ("skipped", "schedule"): 1},
    "10-26T22:00 10-27T00:00 10-27T01:00 10-27T03:00",
    marks=pytest.mark.starts_at("2030-10-26T12:00Z"),
    id="autumn",
)


@pytest.mark.parametrize(("change", "daily_ticks", "daily_runs", "two_hourly_ticks"), [SPRING, AUTUMN])
def test_every_window_runs_once(account, logging, sql, change, daily_ticks, daily_runs, two_hourly_ticks):
    changes_at = utc(f"{change}T01:00")
    daily = logging("daily", Cron("30 2 * * *", tz=ZONE))
    ran = account.clock.advance_to(changes_at - 2.5 * HOUR)
    two_hourly = logging("two_hourly", Cron("0 */2 * * *", tz=ZONE))
    ran += account.clock.advance_to(changes_at + 3.5 * HOUR)
    two_hourly.pause()
    ran += account.clock.advance_to(changes_at + DAY + HOUR)

    assert {run.state for run in ran} == {"SUCCEEDED"}
    assert logged(sql, "daily") == list(pairwise(map(utc, daily_ticks.split())))
    assert runs(daily) == daily_runs
    assert logged(sql, "two_hourly") == list(pairwise(map(utc, two_hourly_ticks.split())))
    assert runs(two_hourly) == {("succeeded", "schedule"): 3}


@pytest.mark.starts_at("2030-03-30T06:10Z")
def test_an_interval_keeps_its_windows_across_redeploys(account, logging, sql):
    """Each deploy restarts Snowflake's count: the ticks are at 12:10, 23:50, and then 11:00."""
    logging("fixed", Every(6 * HOUR))
    for moment in ("03-30T17:50", "03-31T05:00"):
        account.clock.advance_to(utc(moment))
        pipeline = logging("fixed", Every(6 * HOUR), note=f"-- changed at {moment}")
    account.clock.advance_to(utc("03-31T12:00"))

    assert logged(sql, "fixed") == list(pairwise(every(6 * HOUR, "03-30T06:00", "03-31T06:00")))
    assert runs(pipeline) == {("succeeded", "schedule"): 3, ("succeeded", "catch-up"): 1}
