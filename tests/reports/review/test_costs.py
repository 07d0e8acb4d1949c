"""The billing model, and the estimates that are built on it."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

from piste import Changes, Cron, Email, Every, HasData, Load, OnChange, OnFiles, Overdue, Pending, Sql
from piste.contract.schedules import Schedule
from piste.reports.review import billing
from piste.reports.review.billing import YEAR, Work, billed_seconds, scheduled_starts, yearly_seconds
from piste.reports.review.costs import FILE_COPIES, estimate
from piste.reports.review.usage import History, Usage
from piste.reports.review.versions import pipelines_in
from piste.reports.review.warehouses import Warehouse, serverless_rate
from piste.specs.task_graph import INITIAL_SIZE
from tests.reports.review.previews import digest, edited_lines, parsed, pipeline, resource, reviewed, section

HOURLY = Cron("0 * * * *")
WAREHOUSES = {"WH": {"size": "X-Small", "auto_suspend": 60}, "BIG": {"size": "Large", "auto_suspend": 60}}
TIMES = {"A": 100, "B": 200, "C": 40}


def simulated(spans, auto_suspend):
    """A warehouse, second by second."""
    busy = {second for start, end in spans for second in range(start, end)}
    billed, awake, idle = 0, 0, 0
    for second in range(max(busy) + auto_suspend + 2):
        if second in busy:
            awake, idle = awake + 1, 0
        elif awake and idle < auto_suspend:
            awake, idle = awake + 1, idle + 1
        elif awake:
            billed, awake = billed + max(60, awake), 0
    return billed


SPANS = st.builds(lambda start, seconds: (start, start + seconds), st.integers(0, 199), st.integers(1, 50))
STARTS = st.builds(range, st.integers(0, 99), st.just(1500), st.integers(30, 700))


@given(
    work=st.lists(st.builds(Work, STARTS, st.lists(SPANS, min_size=1, max_size=4)), min_size=1, max_size=3),
    auto_suspend=st.sampled_from([1, 5, 30, 59, 60, 61, 300]),
)
def test_billing_agrees_with_a_simulation(work, auto_suspend):
    every = sorted((at + start, at + end) for each in work for at in each.starts for start, end in each.spans)
    expected = simulated(every, auto_suspend)
    assert billed_seconds(every, auto_suspend) == expected
    assert yearly_seconds(work, auto_suspend) == expected


def test_a_part_of_the_year_stands_for_all_of_it(monkeypatch):
    work = [Work(range(0, YEAR, 1800), [(0, 20)])]
    whole = yearly_seconds(work, 60)
    monkeypatch.setattr(billing, "MAX_SPANS", 1000)
    assert yearly_seconds(work, 60) == pytest.approx(whole) == 17_520 * 80


@pytest.mark.parametrize("cron", ["0 6 * * *", "*/20 9-17 * * MON-FRI", "0 0 L * *", "30 2 1,15 * 5L", "0 0 29 2 *"])
@pytest.mark.parametrize("zone", ["UTC", "Europe/Zurich", "Pacific/Auckland", "America/Havana"])
def test_a_year_has_the_runs_that_the_schedule_gives(cron, zone):

    schedule, year = Schedule(cron=cron, zone=zone), [datetime(n, 1, 1, tzinfo=ZoneInfo(zone)) for n in (2027, 2028)]
    assert len(scheduled_starts(schedule, 10)) == len(list(schedule.windows(year[0], year[1].astimezone(UTC))))


@pytest.mark.parametrize(
    ("settings", "credits"),
    [
        ({"size": "X-Small"}, 1),
        ({"size": "2X-Large"}, 32),
        ({"size": "X6LARGE"}, 512),
        ({"size": "Small", "resource_constraint": "STANDARD_GEN_2"}, 2.7),
        ({"size": "Medium", "type": "SNOWPARK-OPTIMIZED"}, 6),
        ({"size": "Small", "min_cluster_count": 3}, 6),
    ],
)
def test_rates(settings, credits):
    assert Warehouse.of(settings).credits_an_hour == credits


def steps(**options):
    return Sql("a", "select 1"), Sql("b", "select 1", **options), Sql("c", "select 1", after=["a", "b"])


@cache
def hourly():
    return pipeline(*steps(), trigger=HOURLY)


def after(states, run_seconds=None, deployed=None, days=30):
    resources = parsed(digest(deployed or states, states)).resources
    history = History(60, days, TIMES, run_seconds)
    return estimate("new", resources, pipelines_in(resources), Usage({"shop": history, "twin": history}, WAREHOUSES))


def monthly(seconds, rate=1):
    return pytest.approx(730 * seconds * rate / 3600)


def test_parallel_steps_and_pipelines_share_their_warehouse():
    shop = hourly()
    assert after(shop).credits == monthly(200 + 40 + 60)
    assert after(shop | pipeline(*steps(), name="twin", trigger=HOURLY)).credits == monthly(300)
    assert after(shop | pipeline(*steps(), name="twin", trigger=Cron("30 * * * *"))).credits == monthly(600)


def test_notify_is_in_the_review_and_its_overdue_checks_in_the_estimate():
    notify = [Email("a@b.org"), Overdue(timedelta(hours=6))]
    quiet, watched = hourly(), pipeline(*steps(), trigger=HOURLY, notify=notify)
    assert edited_lines(reviewed(quiet, watched).markdown) == [
        "+ notify: a@b.org through PISTE_EMAIL",
        "+ notify when overdue by: 6 h",
    ]
    assert after(watched).warehouses[""].credits == monthly(3, serverless_rate({INITIAL_SIZE: "XSMALL"}))


def test_the_waits_between_tasks_are_billed():
    assert after(hourly(), run_seconds=270).credits == monthly(270 + 60)


def test_a_steps_own_warehouse_and_serverless_tasks():
    costs = after(pipeline(*steps(warehouse="big"), trigger=HOURLY)).warehouses
    assert costs["BIG"].credits == monthly(200 + 60, rate=8)
    assert costs["WH"].credits == monthly(100 + 60 + 40 + 60)  # it suspends while it waits for b
    assert after(pipeline(*steps(), trigger=HOURLY, warehouse=None)).credits == monthly(340, rate=0.9)


def test_runs_closer_than_auto_suspend_never_suspend_and_ticks_during_a_run_are_dropped():
    result = after(pipeline(*steps(), trigger=Every(timedelta(minutes=3))), run_seconds=310)
    assert result.pipelines["shop"].runs == 730 * 10 and result.credits == pytest.approx(730)
    result = after(pipeline(*steps(), trigger=Cron("*/3 9 * * *")), run_seconds=310)
    assert result.pipelines["shop"].runs == 365 * 10 / 12
    assert result.credits == pytest.approx(365 / 12 * (54 * 60 + 310 + 60) / 3600)


def test_without_a_schedule_the_audit_tells_how_often_if_the_trigger_was_the_same():
    on_change = pipeline(*steps(), trigger=OnChange(HasData(Changes("raw.s", of="raw.t"))))
    assert after(pipeline(*steps())).pipelines["shop"].runs == 60
    assert after(on_change, days=2).pipelines["shop"].runs == pytest.approx(30 * 365 / 12)
    unknown = after(on_change, deployed=hourly())
    assert (unknown.pipelines["shop"].runs, unknown.credits) == (None, None)
    assert unknown.pipelines["shop"].run_credits == pytest.approx(300 / 3600)


@cache
def loading(trigger):
    return pipeline(Load("raw.a", files="*.csv", columns={"id": "int"}, preload=Pending()), trigger=trigger)


def mostly_idle(trigger):
    """Ten days of hourly ticks, of which four a day had three files."""
    history = History(240, 10, {"RAW__A": 100}, idle_runs=200, idle_seconds=4, runs_with_files=40, files=120)
    usage = Usage({"shop": history}, WAREHOUSES)
    resources = parsed(digest(loading(HOURLY), loading(trigger))).resources
    return estimate("new", resources, pipelines_in(resources), usage), usage


def test_a_tick_with_no_work_costs_its_gate_and_a_finalizer_in_sql():
    result, _ = mostly_idle(HOURLY)
    assert (result.pipelines["shop"].runs, result.pipelines["shop"].idle_runs) == (730 / 6, 730 * 5 / 6)
    assert result.warehouses["WH"].credits == monthly((100 + 60) / 6 + (4 + 1 + 60) * 5 / 6)
    assert result.warehouses[FILE_COPIES].credits == pytest.approx(365 * 2 * 2 / 3600)


def test_a_new_schedule_finds_no_more_work_than_has_come():
    often, daily = (mostly_idle(Cron(cron))[0].pipelines["shop"] for cron in ("*/5 * * * *", "0 0 * * *"))
    assert 730 / 6 <= often.runs < 730 / 5 and often.runs + often.idle_runs == pytest.approx(730 * 12)
    assert (daily.runs, daily.idle_runs) == (365 / 12, 0)


def test_on_files_pays_only_for_runs_with_files_and_for_its_schedule():
    result, usage = mostly_idle(OnFiles())
    assert result.warehouses["WH"].credits == monthly((100 + 60) / 6)
    checked, _ = mostly_idle(OnFiles(Cron("30 * * * *")))
    assert checked.warehouses["WH"].credits == monthly((100 + 60) / 6 + (4 + 1 + 60) / 6 + 1 + 60)
    cost = section(reviewed(loading(HOURLY), loading(OnFiles()), usage).markdown, "Cost estimate")
    assert "→ **on files** | 122 | 608 → **0** |" in cost and "| COPY FILES |" in cost and "a guessed" in cost


def test_a_declared_warehouse_wins_over_the_account():
    def version(size):
        warehouse = resource(
            "snowflake:index/warehouse:Warehouse", "wh", name="WH", warehouseSize=size, autoSuspend=120
        )
        return hourly() | warehouse

    result = reviewed(version("SMALL"), version("LARGE"), Usage({"shop": History(5, 30, TIMES)}, WAREHOUSES))
    assert "| `WH` | small → **large** | 2 min | 146 → **584** |" in result.markdown
    assert "about 146 → 584 credits a month" in result.summary
    assert "5 audited runs" in result.markdown and "no history" not in result.markdown


@pytest.mark.parametrize(
    ("usage", "reason"),
    [
        (None, "the account was not asked"),
        (Usage(problems=["cannot reach db.internal"]), "the account could not be read"),
        (Usage(), "no run in the last 30 days"),
    ],
)
def test_it_says_so_when_it_has_no_history(usage, reason):
    cost = section(reviewed({}, hourly(), usage).markdown, "Cost estimate")
    assert f"**There is no history** for `shop` ({reason}), so each step is taken to last 10 seconds." in cost
    assert "xsmall Gen2 (assumed)" in cost and "db.internal" not in cost
