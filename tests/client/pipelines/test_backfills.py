import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest

from piste import Append, Cron, Sql, Transform
from piste.client import DeployedPipeline, Run
from tests.support.waiting import wait_for

pytestmark = pytest.mark.own_account

DAILY = Cron("30 2 * * *", "Europe/Zurich")
# The real command, with the stack handed over in place of Pulumi's answer.
PISTE = """
import json, sys
from piste.cli.main import main
from piste.client import Stack
stack = Stack(*json.load(sys.stdin))
Stack.read = lambda *_: stack
main()
"""


def numbered_days(schema):
    """Each run takes the next number, so a window that is repeated, missed or out of order shows."""
    turn = f"public.{schema}_turn"
    insert = f"insert into {schema}.days select :window_start, :window_end, n from {turn}"
    return Sql("number", f"{insert}; update {turn} set n = n + 1")


def read_until(process, words):
    assert any(words in line for line in process.stderr), f"it ended without saying {words!r}"


@contextmanager
def backfilling(stack):
    words = "backfill shop --from 2030-03-29 --to 2030-04-02 --format json"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PISTE, *words.split()], encoding="utf-8", **pipes) as process:
        try:
            with process.stdin:
                json.dump([stack.outputs, stack.settings], process.stdin)
            yield process
        finally:
            process.kill()


@pytest.mark.long
@pytest.mark.starts_at("2030-03-29T12:00Z")  # the clocks change on the 31st
def test_a_backfill_that_is_killed_and_continued_equals_clean_runs(account, deploy, sql, connect, stack_of):
    for name in ("shop", "clean"):
        sql(f"create table public.{name}_turn as select 0::int as n")
        sql(f"create schema {name}")
        sql(f"create table {name}.days (since timestamp_ltz, until timestamp_ltz, number int)")
    deploy(numbered_days("clean"), name="clean", trigger=DAILY)
    assert [ran.error for ran in account.clock.advance(timedelta(days=4))] == [None] * 4
    shop, holder = deploy(numbered_days("shop"), trigger=DAILY), connect().cursor()

    holder.execute("begin").execute("update public.shop_turn set n = n")
    with backfilling(stack_of(shop)) as first:
        wait_for(lambda: sql("select 1 from piste_shop.audit where kind = 'gate'"))
    assert first.returncode == -signal.SIGKILL
    with backfilling(stack_of(shop)) as second:
        read_until(second, "Waiting for the run in flight")
        holder.execute("commit")
        read_until(second, "2/4")
        report = json.load(second.stdout)
        assert second.wait() == 0

    assert [window["outcome"] for window in report["windows"]] == ["done before", *["succeeded"] * 3]
    days = shop.rows("shop.days")
    assert days == shop.rows("clean.days")
    assert [number for _, _, number in days] == list(range(4))
    assert [since for since, _, _ in days[1:]] == [until for _, until, _ in days[:-1]]
    assert shop.rows("public.shop_turn") == [(4,)]
    assert sql("select count(*) from piste_shop.audit where kind = 'run'") == [(4,)]


@pytest.mark.long
@pytest.mark.starts_at("2030-01-10T12:00Z")
def test_a_backfill_stops_at_a_failure_and_shares_windows_with_other_runs(
    account, deploy, sql, cli, connect, monkeypatch
):
    day = "day(:window_start)"
    step = Transform("public.seen", f"select ({day} + 0 / ({day} - :bad))::int as day", write=Append())
    shop, tool = deploy(step, trigger=DAILY, parameters={"bad": 0}), deploy(Sql("a", "select 1"), name="tool")
    piste = cli(shop, tool)

    for words, problem in {
        "shop --from 2030-01-09 --to 2030-01-11": "has not closed.*--to 2030-01-10T02:30+01:00",
        "shop --from 2030-01-05 --to 2030-01-05": "must be later than",
        "shop --from 2030-01-05T03:00 --to 2030-01-05T04:00": "no window",
        "shop --from 1990-01-01 --to 2030-01-05": "up to 10,000 windows",
        "shop --from 01/02/2030 --to 2030-01-05": "ambiguous",
        "shop --from 2030-01-01 --to 2030-01-05 -p bda=1": "did you mean 'bad'",
        "tool --from 2030-01-01 --to 2030-01-05": "has no schedule",
    }.items():
        refused = piste(f"backfill {words} --format json")
        assert refused.code == 1
        assert all(part in refused.json["error"] and part in refused.err for part in problem.split(".*"))
    assert shop.history() == []

    stopped = piste("backfill shop --from 2030-01-01 --to 2030-01-04 -p bad=2 --format json")
    assert (stopped.code, stopped.json["failure"]["error"]) == (1, "public.seen: Division by zero")
    assert [window["outcome"] for window in stopped.json["windows"]] == ["succeeded", "failed", "not run"]
    assert "piste backfill shop --from 2030-01-02T02:30+01:00 --to 2030-01-04T02:30+01:00 --param=bad=2" in stopped.err
    assert [window.start.day for window in shop.status().failed_windows] == [2]

    # Another caller takes a window that the backfill has not reached, and then the schedule fires.
    planned = shop.plan_backfill("2030-01-01", "2030-01-05")
    statements, send = [], shop.connection.cursor
    monkeypatch.setattr(shop.connection, "cursor", lambda: statements.append(cursor := send()) or cursor)
    outcomes = planned.outcomes()
    assert [next(outcomes).outcome for _ in range(2)] == ["done before", "succeeded"]
    assert DeployedPipeline(shop.handle, connect()).run(window="2030-01-03").outcome == "succeeded"
    with ThreadPoolExecutor() as pool:
        ticked = pool.submit(account.clock.advance, timedelta(days=1))
        assert [each.outcome for each in outcomes] == ["done before", "succeeded"]
        ticked.result()
    assert not [cursor.query for cursor in statements if cursor.query.startswith("SHOW TASKS IN")]
    assert shop.rows("public.seen") == [(1,), (2,), (3,), (4,), (10,)]
    assert shop.status().failed_windows == []

    # Ctrl-C during a forced window: the command that continues must not write that window a third time.
    with monkeypatch.context() as patch:
        patch.setattr(Run, "result", lambda _: signal.raise_signal(signal.SIGINT))
        interrupted = piste("backfill shop --from 2030-01-03 --to 2030-01-05 --force --format json")
    assert (interrupted.code, interrupted.json) == (130, {"error": "interrupted"})
    assert piste(interrupted.err.rpartition("  piste ")[2]).code == 0
    assert sql("select day from public.seen group by day having count(*) = 2 order by day") == [(3,), (4,)]
