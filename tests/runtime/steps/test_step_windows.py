"""Each step's windows have no gap and no repeat, however the runs fall."""

import pytest

from piste import Append, Cron, DeleteInsert, Load, Overwrite, Pending, Python, Returned, Sql, Transform, Upsert
from piste.runtime.run import progress
from tests.support.audits import Audit, at, clock_time

pytestmark = pytest.mark.own_account

HOURLY = Cron("0 * * * *")
SPAN = "select :window_start as a, :window_end as b"
EVENTS = "select id, v from public.events where at >= :window_start and at < :window_end"


def spans(shop, table="public.spans"):
    return [f"{'1970' if a.year < 2000 else clock_time(a)}-{clock_time(b)}" for a, b in shop.rows(table)]


@pytest.fixture(autouse=True)
def tables(sql):
    sql("create table public.spans (a timestamp_ltz, b timestamp_ltz)")
    sql("create table public.switch as select 1 as n")
    sql("create table public.events (id int, v string, at timestamp_ltz)")
    sql(
        "insert into public.events values (1, 'old', '2030-01-01 00:30Z'), (2, 'only', '2030-01-01 00:30Z'), "
        "(1, 'new', '2030-01-01 01:30Z')"
    )


def poisoned(hour):
    """A step that fails for that hour's window while the switch is 1."""
    return Sql(
        "poison", f"select 1 / iff(n = 1 and :window_end = '2030-01-01 0{hour + 1}:00Z', 0, 1) from public.switch"
    )


def test_sql_and_python_steps_beside_one_that_fails_write_each_window_once(deploy, sql, tmp_path):
    (job := tmp_path / "job.py").write_text(
        "def main(session, run):\n"
        "    session.sql('insert into public.calls select ?, ?', [run['window_start'], run['window_end']]).collect()\n"
    )
    sql("create table public.calls like public.spans")
    fails = Sql("fails", "select 1 / (n - 1) from public.switch")
    shop = deploy(Sql("log", f"insert into public.spans {SPAN}"), Python("job", job), fails)
    assert shop.run().error
    sql("update public.switch set n = 2")
    assert shop.run().error is None
    for table in ("public.spans", "public.calls"):
        first, second = shop.rows(table)
        assert (first[0].year < 2000, first[1]) == (True, second[0])


def test_a_window_takes_in_those_in_which_its_condition_was_false(account, deploy, sql):
    wanted = Sql("wanted", "select n = 2 from public.switch")
    shop = deploy(wanted, Sql("log", f"insert into public.spans {SPAN}", when=Returned(wanted)), trigger=HOURLY)
    account.clock.advance_to(at("02:10"))
    sql("update public.switch set n = 2")
    account.clock.advance_to(at("04:10"))
    assert spans(shop) == ["00:00-03:00", "03:00-04:00"]


@pytest.mark.long
def test_a_window_that_keeps_failing_is_a_problem_and_holds_back_no_other(account, deploy, sql):
    gate = poisoned(0)
    writes = {"upsert": Upsert("id"), "delete": DeleteInsert("id"), "all": Overwrite(), "append": Append()}
    steps = [Transform(f"mart.{name}", EVENTS, write=write, after=[gate]) for name, write in writes.items()]
    shop = deploy(gate, *steps, trigger=HOURLY)
    audit = Audit(account, shop)
    account.clock.advance_to(at("02:10"))
    assert audit.new_runs() == ["00:00 failed schedule"] * 2
    account.clock.advance_to(at("03:10"))
    assert audit.new_runs() == ["01:00 succeeded schedule", "02:00 succeeded catch-up", "00:00 failed catch-up"]
    status = shop.status()
    assert "use `piste backfill shop --from 2030-01-01T00:00Z --to 2030-01-01T01:00Z`" in status.problems[1]
    assert [each.step for each in status.behind] == ["poison", "mart.all", "mart.append", "mart.delete", "mart.upsert"]

    # Mending it undoes none of the later ones.
    sql("update public.switch set n = 0")
    assert shop.retry().outcome == "succeeded"
    assert shop.rows("mart.upsert") == shop.rows("mart.delete") == [(1, "new"), (2, "only")]
    assert (shop.rows("mart.all"), len(shop.rows("mart.append"))) == ([], 3)
    assert shop.status().problems == []


def test_every_window_of_a_long_pause_runs(account, deploy):
    schedule = HOURLY.ticks
    owed = progress.owed(progress.Position(origin=at("00:00")), schedule, at("00:10", day=20))
    assert (owed[0], owed[-1].end) == (schedule.window_at(at("00:00")), at("00:00", day=20))

    shop = deploy(Sql("log", f"insert into public.spans {SPAN}"), trigger=HOURLY)
    account.clock.advance_to(at("01:10"))
    shop.pause()
    account.clock.advance_to(at("04:10"))
    assert shop.status().problems == [
        "log is behind: it has not written 2030-01-01 01:00 to 2030-01-01 03:00; "
        "the schedule catches that up, or use `piste backfill shop --from 2030-01-01T01:00Z --to 2030-01-01T03:00Z`"
    ]
    shop.resume()
    account.clock.advance_to(at("05:10"))
    assert (len(spans(shop)), shop.status().problems) == (5, [])


def test_a_transforms_windows_belong_to_its_table(account, deploy, sql):
    other = Sql("other", "select 1")
    deploy(other, trigger=HOURLY)
    account.clock.advance_to(at("01:10"))
    shop = deploy(other, Transform("mart.a", SPAN, write=Append()), trigger=HOURLY)
    account.clock.advance_to(at("02:10"))
    assert spans(shop, "mart.a") == ["1970-02:00"]  # it starts from the rows that exist

    Audit(account, shop).request()
    deploy(other, Transform("mart.b", SPAN, write=Append(), renamed_from="mart.a"), trigger=HOURLY)
    account.clock.advance_to(at("03:10"))
    assert spans(shop, "mart.b") == ["1970-02:00", "02:00-02:10", "02:10-03:00"]

    sql("drop table mart.b")
    account.clock.advance_to(at("04:10"))
    assert spans(shop, "mart.b") == ["1970-04:00"]


def test_a_run_before_the_tick_does_not_cut_a_window_that_replaces(account, deploy):
    query = (
        "select :window_start as hour, count(*) as n from public.events where at >= :window_start and at < :window_end"
    )
    shop = deploy(Transform("mart.hours", query, write=Upsert("hour")), trigger=HOURLY)
    account.clock.advance_to(at("00:40"))
    Audit(account, shop).request()
    account.clock.advance_to(at("01:10"))
    assert shop.rows("mart.hours") == [(at("00:00"), 2)]


def test_rows_that_a_run_loads_reach_the_next_window_with_no_more_files(account, deploy):
    clicks = Load("raw.clicks", files="*.csv", columns={"id": "int"}, loaded_at_column="at", preload=Pending())
    query = "select id from raw.clicks where at >= :window_start and at < :window_end"
    shop = deploy(clicks, Transform("mart.clicks", query, write=Append()), trigger=HOURLY)
    shop.put("a.csv", "id\n1\n")
    account.clock.advance_to(at("03:10"))
    assert shop.rows("mart.clicks") == [(1,)]
    assert Audit(account, shop).new_outcomes() == ["succeeded", "succeeded", "skipped"]
