"""Work that may have committed a part of itself is repeated only when the user asks."""

from datetime import timedelta

import pytest

from piste import Every, Python, Sql

INSERT, FAIL = "insert into public.t select 'fill'", "select 1 / d from public.divisor"
DDL = "create table if not exists public.other (n int)"
BLOCK = f"begin {INSERT}; {DDL}; {FAIL}; end"
DOUBT = "may have committed a part"
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def tables(sql):
    sql("create table public.t (step string)")
    sql("create table public.divisor as select 0 as d")
    sql(f"create procedure public.fill() returns int language sql as $${BLOCK.replace(INSERT, insert('calling'))}$$")


def insert(step):
    return INSERT.replace("fill", step)


def written(shop):
    return dict(shop.sql("select step, count(*) from public.t group by 1"))


def count(shop):
    return len(shop.rows("public.t"))


def mend(shop):
    shop.sql("update public.divisor set d = 1")


def test_only_the_users_retry_repeats_what_may_have_committed(deploy):
    scripts = {
        "block": BLOCK.replace(INSERT, insert("block")),
        "calling": "call public.fill()",
        "explicit": f"begin transaction; {insert('explicit')}; {DDL}; {FAIL}; commit",
    }
    shop = deploy(*(Sql(*step) for step in scripts.items()), retries=1)
    shop.run()
    for name in scripts:
        (error,) = shop.last_audit("error", name)
        assert "Division by zero" in error and DOUBT in error, error
    assert written(shop) == dict.fromkeys(scripts, 1)
    assert {each.step for each in shop.status().behind if DOUBT in each.reason} == set(scripts)
    mend(shop)
    assert shop.retry().outcome == "succeeded"
    assert (written(shop), shop.status().problems) == (dict.fromkeys(scripts, 2), [])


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
    account.clock.advance(2 * HOUR)
    ran = "select outcome from piste_shop.audit where step = 'fill' and outcome = 'succeeded'"
    assert count(shop) == 1 + len(shop.sql(ran)) <= 3
    assert len(shop.sql(ran)) > 0
    assert DOUBT in shop.status().behind[0].reason
    assert shop.start(steps="fill").result().outcome == "succeeded"
    account.clock.advance(HOUR)
    assert shop.status().problems == []


def test_a_python_step_is_retried_only_if_it_has_committed_nothing(deploy, tmp_path):
    lines = {
        "writes": f"session.sql({insert('writes')!r}).collect()",
        "cursor": f"session.connection.cursor(DictCursor).execute({insert('cursor')!r})",
        "reads": "session.sql('select 1').collect()",
        "undone": f"session.sql('begin').collect(); session.sql({insert('undone')!r}).collect()",
    }
    for name, line in lines.items():
        (tmp_path / f"{name}.py").write_text(
            "from snowflake.connector import DictCursor\n"
            f"def main(session):\n    {line}\n    session.sql({FAIL!r}).collect()\n"
        )
    shop = deploy(*(Python(name, tmp_path / f"{name}.py") for name in lines), retries=1)
    shop.run()
    errors = {name: shop.last_audit("error", name)[0] for name in lines}
    assert all(f"{name}.py, line 4" in error for name, error in errors.items()), errors
    assert [name for name, error in errors.items() if DOUBT in error] == ["writes", "cursor"]
    assert written(shop) == {"writes": 1, "cursor": 1}
