"""Work that may have committed a part of itself is repeated only when the user asks."""

from datetime import timedelta

import pytest

from piste import Every, Python, Sql

INSERT, FAIL = "insert into public.t select 1", "select 1 / d from public.divisor"
DDL = "create table if not exists public.other (n int)"
BLOCK = f"begin {INSERT}; {DDL}; {FAIL}; end"
DOUBT = "may have committed a part"
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def tables(sql):
    sql("create table public.t (n int)")
    sql("create table public.divisor as select 0 as d")
    sql(f"create procedure public.fill() returns int language sql as $${BLOCK}$$")


def count(shop):
    return len(shop.rows("public.t"))


def mend(shop):
    shop.sql("update public.divisor set d = 1")


@pytest.mark.parametrize("script", [BLOCK, "call public.fill()", f"begin transaction; {INSERT}; {DDL}; {FAIL}; commit"])
def test_only_the_users_retry_repeats_what_may_have_committed(deploy, script):
    shop = deploy(Sql("fill", script), retries=1)
    error = shop.run().error
    assert "Division by zero" in error
    assert DOUBT in error
    assert count(shop) == 1
    assert DOUBT in shop.status().behind[0].reason
    mend(shop)
    assert shop.retry().outcome == "succeeded"
    assert (count(shop), shop.status().problems) == (2, [])


def test_the_retries_of_a_forced_run_repeat_nothing(deploy):
    shop = deploy(Sql("fill", BLOCK), retries=1)
    assert shop.start(force=True).result().attempts == 2
    assert count(shop) == 1


def test_an_idempotent_step_keeps_its_retries(deploy):
    shop = deploy(Sql("fill", BLOCK, idempotent=True), retries=1)
    assert DOUBT not in shop.run().error
    assert count(shop) == 2


def test_a_window_in_doubt_waits_until_its_step_is_named(deploy):
    shop = deploy(Sql("fill", f"{BLOCK.removesuffix('end')} select :window_start; end"))
    assert "Division by zero" in shop.run().error
    mend(shop)
    assert DOUBT in shop.run().error
    assert count(shop) == 1
    assert shop.start(steps="fill").result().outcome == "succeeded"
    assert (count(shop), list(shop.status().behind)) == (2, [])


@pytest.mark.own_account
def test_the_schedule_does_not_repeat_a_step_for_the_window_that_it_owes(account, deploy):
    shop = deploy(Sql("fill", BLOCK), trigger=Every(HOUR))
    account.clock.advance(HOUR)
    mend(shop)
    account.clock.advance(3 * HOUR)
    ran = "select outcome from piste_shop.audit where step = 'fill' and outcome = 'succeeded'"
    assert count(shop) == 1 + len(shop.sql(ran)) <= 4
    assert len(shop.sql(ran)) > 0
    assert DOUBT in shop.status().behind[0].reason
    assert shop.start(steps="fill").result().outcome == "succeeded"
    account.clock.advance(HOUR)
    assert shop.status().problems == []


@pytest.mark.parametrize(
    ("statements", "rows", "is_repeated"),
    [([INSERT], 1, False), (["select 1"], 0, True), (["begin", INSERT], 0, True)],
)
def test_a_python_step_is_retried_only_if_it_has_committed_nothing(deploy, tmp_path, statements, rows, is_repeated):
    module = tmp_path / "job.py"
    module.write_text(
        f"def main(session):\n    for sql in {statements!r}:\n        session.sql(sql).collect()\n"
        f"    session.sql({FAIL!r}).collect()\n"
    )
    shop = deploy(Python("job", module), retries=1)
    error = shop.run().error
    assert "job.py, line 4" in error
    assert (count(shop), DOUBT not in error) == (rows, is_repeated)


def test_a_write_through_another_kind_of_cursor_is_seen(deploy, tmp_path):
    module = tmp_path / "job.py"
    module.write_text(
        "from snowflake.connector import DictCursor\n\n"
        f"def main(session):\n    session.connection.cursor(DictCursor).execute({INSERT!r})\n"
        f"    session.sql({FAIL!r}).collect()\n"
    )
    shop = deploy(Python("job", module), retries=1)
    assert DOUBT in shop.run().error
    assert count(shop) == 1
