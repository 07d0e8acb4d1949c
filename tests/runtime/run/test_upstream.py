"""Pipelines that wait for others."""

import pytest

from piste import Cron, Sql
from piste.contract.schedules import Window
from piste.runtime.run import upstream
from tests.runtime.test_grammar import unparsed
from tests.support.audits import MINUTE, Audit, at

pytestmark = pytest.mark.own_account

HOURLY, DAILY = {"cron": "0 * * * *"}, {"cron": "0 0 * * *"}
AN_HOUR, A_DAY = Window(at("09:00", 2), at("10:00", 2)), Window(at("00:00", 2), at("00:00", 3))
WORK = Sql("work", "select 1")


class Published:
    """Answers for an upstream's audit: the ends of windows that it published, and of those in which it was idle."""

    def __init__(self, published, idle=()):
        self.rows = [(end, end + MINUTE, end in published) for end in (*published, *idle)]

    def run(self, _):
        return self.rows


@pytest.mark.parametrize(
    ("schedule", "max_age", "window", "audit", "ready"),
    [
        (HOURLY, None, AN_HOUR, Published([at("10:00", 2)]), True),
        (HOURLY, None, AN_HOUR, Published([at("09:00", 2), at("11:00", 2)]), False),
        (HOURLY, None, AN_HOUR, Published([at("09:00", 2)], idle=[at("10:00", 2)]), False),
        (HOURLY, None, A_DAY, Published([at("00:00", 3)]), True),
        (HOURLY, None, A_DAY, Published([at("23:00", 2)]), False),
        (HOURLY, None, A_DAY, Published([at("17:00", 2)], idle=[at("00:00", 3)]), True),
        (DAILY, None, AN_HOUR, Published([at("00:00", 2)]), False),
        (DAILY, 10, AN_HOUR, Published([at("00:00", 2)]), True),
        (DAILY, 9, AN_HOUR, Published([at("00:00", 2)]), False),
        (DAILY, 24, AN_HOUR, Published([at("00:00", 1), at("00:00", 3)]), False),
        (None, None, AN_HOUR, Published([at("09:30", 2)]), True),
        (None, None, AN_HOUR, Published([at("12:30", 2)]), True),
        (None, None, AN_HOUR, Published([at("08:30", 2)]), False),
        (None, 2, AN_HOUR, Published([at("08:30", 2)]), True),
    ],
)
def test_what_counts_as_published(schedule, max_age, window, audit, ready):
    source = {"name": "up", "database": "D", "schema": "S", "schedule": schedule, "max_age": max_age and max_age * 3600}
    [lacking] = upstream.missing(audit, {"needs": "all", "pipelines": [source]}, [window])
    assert (lacking == {}) == ready


@pytest.mark.long
def test_any_and_all_and_a_late_upstream(account, deploy, database):
    left, right = (deploy(WORK, name=name) for name in ("left", "right"))
    handles = [{"format": 1, **vars(pipeline.handle)} for pipeline in (left, right)]
    options = {"trigger": Cron("0 * * * *"), "upstream": handles}
    both = Audit(account, deploy(WORK, name="both", **options))
    either = Audit(account, deploy(WORK, name="either", upstream_needs="any", **options))
    account.clock.advance_to(at("01:10"))
    assert both.new_runs() == either.new_runs() == ["00:00 skipped schedule"]
    assert both.last("gate")["missing"] == ["left", "right"]

    Audit(account, right).request(steps=["work"])
    left.run()
    account.clock.advance(5 * MINUTE)
    assert (both.new_runs(), either.new_runs()) == ([], ["00:00 succeeded catch-up"])
    both.request()
    assert both.last("gate")["reason"] == "the upstream right has not published since 2030-01-01 00:00:00 UTC"
    both.request(force=True)
    assert both.new_outcomes() == ["skipped", "succeeded"]

    right.run()
    account.clock.advance(5 * MINUTE)
    assert (both.new_runs(), either.new_runs()) == (["00:00 succeeded catch-up"], [])
    assert unparsed(left, database, {"EXECUTE", "SHOW"}) == []


@pytest.mark.long
def test_two_stacks_and_one_waits_for_the_other(account, project, sql, database):
    sql("create table public.divisor as select 0 as n")
    sql("create database reports")
    sql(f"use database {database}")
    project.write_program("""
        if pulumi.get_stack() == "test":
            work = Sql("work", "select 1 / n from public.divisor")
            shop = Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, trigger=Cron("0 * * * *"), steps=[work])
            pulumi.export("shop", pulumi.Output.secret(shop.handle))
        else:
            shop = pulumi.StackReference("organization/test/test").require_output("shop")
            options = dict(database="reports", trigger=Cron("0 */2 * * *"), steps=[Sql("work", "select 1")])
            report = Pipeline("report", upstream=[shop], **options)
            Pipeline("last", upstream=[report], **options)
    """)
    project.up()
    project.pulumi("stack", "init", "reports")
    project.pulumi("up", "--yes")  # with a preview, in which the handle of `report` is unknown

    def runs(name):
        audit = f"reports.piste_{name}.audit"
        return sql(f"select outcome, details:reason::varchar from {audit} where kind = 'gate' order by ended_at")

    account.clock.advance_to(at("02:10"))
    reason = "the upstream shop has not published 2030-01-01 01:00:00 UTC to 2030-01-01 02:00:00 UTC"
    assert runs("report") == [("skipped", reason)]
    sql("update public.divisor set n = 1")
    sql("execute task piste_shop.shop_gate retry last")
    account.clock.advance(10 * MINUTE)
    assert [outcome for outcome, _ in runs("report")] == [outcome for outcome, _ in runs("last")]
    assert runs("report")[1:] == [("succeeded", None)]
