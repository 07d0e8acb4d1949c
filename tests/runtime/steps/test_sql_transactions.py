"""However a `Sql` step fails, its next attempt repeats no committed row."""

import re

import pytest

from piste import Sql, Transform

INSERT, FAIL = "insert into public.t select 1", "select 1 / d from public.divisor"
DDL = "create table if not exists public.other (n int)"


@pytest.fixture(autouse=True)
def tables(sql):
    sql("create table public.t (n int)")
    sql("create table public.divisor as select 0 as d")


def apart(sql, scripts):
    """A step for each script, with a table of its own in place of public.t."""
    for name in scripts:
        sql(f"create table public.{name} (n int)")
    return [Sql(name, re.sub(r"public\.t\b", f"public.{name}", script)) for name, script in scripts.items()]


def rows(shop, names):
    return {name: shop.rows(f"public.{name}") for name in names}


def mend(shop):
    shop.sql("update public.divisor set d = 1")


def test_a_transform_counts_what_a_sql_step_inserts(deploy):
    shop = deploy(
        Transform("mart.n", "select count(*) as n from public.t"), Sql("fill", f"select system$wait(1); {INSERT}")
    )
    assert shop.run().error is None
    assert shop.rows("mart.n") == [(1,)]


def test_a_failure_undoes_all_that_can_share_a_transaction(direct, sql):
    scripts = {
        "plain": f"{INSERT}; {FAIL}",
        "truncating": f"truncate table public.divisor_copy; {INSERT}; {FAIL}",
        "block": f"begin {INSERT}; {FAIL}; end",
        "explicit": f"begin; {INSERT}; {FAIL}; commit",
    }
    sql("create table public.divisor_copy as select 7 as d")
    shop = direct(*apart(sql, scripts))
    assert [name for name, error in shop.run().errors.items() if "Division by zero" in error] == list(scripts)
    assert (rows(shop, scripts), shop.rows("public.divisor_copy")) == ({name: [] for name in scripts}, [(7,)])
    mend(shop)
    assert shop.run().error is None
    assert rows(shop, scripts) == {name: [(1,)] for name in scripts}


def test_a_retry_goes_on_after_what_was_committed(deploy, sql):
    scripts = {
        "ddl": f"{INSERT}; {DDL}; {FAIL}",
        "explicit": f"begin transaction; {INSERT}; commit; {FAIL}",
        "calling": f"call public.fill(); {FAIL}",
        "scratch": "create temporary table public.tmp (n int); insert into public.tmp select 1; "
        f"insert into public.t select n from public.tmp; {DDL}; select n / d from public.tmp, public.divisor",
    }
    body = f"begin {DDL}; insert into public.calling select 1; return 1; end"
    sql(f"create procedure public.fill() returns int language sql as $${body}$$")
    shop = deploy(*apart(sql, scripts))
    shop.run()
    assert [name for name in scripts if "Division by zero" in shop.last_audit("error", name)[0]] == list(scripts)
    mend(shop)
    assert shop.retry().outcome == "succeeded"
    assert rows(shop, scripts) == {name: [(1,)] for name in scripts}
    assert shop.run().error is None
    assert rows(shop, scripts) == {name: [(1,), (1,)] for name in scripts}


def test_the_next_run_finishes_a_window_before_it_takes_the_rest(deploy, sql):
    sql("create table public.events as select 1 as n, current_timestamp() as at_time")
    copy = "insert into public.t select n from public.events where at_time >= :window_start and at_time < :window_end"
    shop = deploy(Sql("fill", f"{copy}; {DDL}; {FAIL}"))
    assert "Division by zero" in shop.run().error
    sql("insert into public.events select 2, current_timestamp()")
    mend(shop)
    assert shop.run().error is None
    assert shop.rows("public.t") == [(1,), (2,)]


def test_a_failed_hook_undoes_the_write_and_the_other_hooks(direct, sql):
    sql(INSERT)
    shop = direct(Transform("mart.n", "select 1 as n", pre_sql="truncate table public.t", post_sql=FAIL))
    assert "Division by zero" in shop.run().error
    assert (shop.rows("public.t"), shop.rows("mart.n")) == ([(1,)], [])
