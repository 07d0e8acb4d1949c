"""Stream triggers on the local account's scheduler."""

from datetime import timedelta
from itertools import product

import pytest

from piste import Append, Changes, Cron, HasData, OnChange, Sql, Transform
from tests.runtime.test_grammar import unparsed
from tests.support.audits import MINUTE, Audit, at
from tests.support.sweeps import some_of

pytestmark = pytest.mark.own_account


def streams_on(sql, names):
    for name in names:
        sql(f"create table public.{name} (id int)")
    return [HasData(Changes(f"public.new_{name}", of=f"public.{name}")) for name in names]


def test_the_truth_table_of_a_nested_condition(account, deploy, sql):
    a, b, c, d = streams_on(sql, "abcd")
    audit = Audit(account, deploy(Sql("work", "select 1"), trigger=OnChange((a | b) & (c & d))))
    each_decides = [(0, 0, 1, 1), (0, 1, 1, 1), (1, 0, 1, 1), (1, 1, 0, 1), (1, 1, 1, 0)]
    for changed in some_of(product([0, 1], repeat=4), always=each_decides, count=0):
        names = [name for name, wanted in zip("abcd", changed, strict=True) if wanted]
        for name in names:
            sql(f"insert into public.{name} values (1)")
        account.clock.advance(2 * MINUTE)
        fires = (changed[0] or changed[1]) and changed[2] and changed[3]
        assert audit.new_outcomes() == ["succeeded"] * fires, names
        for name in names:
            assert sql(f"select system$stream_has_data('public.new_{name}')") == [(True,)]
        for signal in (row[1] for row in sql("show streams like 'SIGNAL%' in schema piste_shop")):
            sql(f"insert into public.a select id from piste_shop.{signal} where 0 = 1")


@pytest.mark.long
def test_a_signal_outlives_a_failure_and_a_change_during_the_run(account, deploy, sql, database):
    signal, read = streams_on(sql, ["bell", "orders"])
    sql("create table public.divisor as select 0 as n")
    sql("create table public.echoes (id int)")
    shop = deploy(
        Transform("mart.orders", "select id from public.new_orders", write=Append()),
        Sql("ring", "insert into public.bell select id from public.echoes; delete from public.echoes"),
        Sql("divide", "select 1 / n from public.divisor"),
        trigger=OnChange(signal | read),
        suspend_after_failures=2,
        warehouse=None,
    )
    audit = Audit(account, shop)
    sql("insert into public.bell values (1)")
    account.clock.advance(5 * MINUTE)
    assert audit.new_outcomes() == ["failed", "failed"]
    sql("update public.divisor set n = 1")
    sql("alter task piste_shop.shop_gate resume")
    account.clock.advance(5 * MINUTE)
    assert audit.new_outcomes() == ["succeeded"]
    assert audit.last("run")["cause"] == "stream"

    sql("insert into public.echoes values (1)")
    sql("insert into public.orders values (7)")
    account.clock.advance(5 * MINUTE)
    assert audit.new_outcomes() == ["succeeded", "succeeded"]
    assert shop.rows("mart.orders") == [(7,)]

    audit.request()
    assert audit.new_outcomes() == []
    audit.request(force=True, admitted=True)
    account.clock.advance(5 * MINUTE)
    assert [outcome for outcome in audit.new_outcomes() if outcome != "skipped"] == ["succeeded"]
    assert sql("select system$stream_has_data('piste_shop.open_signals')") == [(False,)]
    assert unparsed(shop, database, {"SHOW", "INSERT"}) == []


def test_with_a_schedule_changes_wait_for_a_tick_and_staleness_is_reported(account, deploy, sql):
    bell, forgotten = streams_on(sql, ["bell", "forgotten"])
    sql("alter table public.forgotten set max_data_extension_time_in_days = 14")
    shop = deploy(Sql("work", "select 1"), trigger=OnChange(bell, Cron("0 12 * * *")), streams=[forgotten.stream])
    audit = Audit(account, shop)
    sql("insert into public.forgotten values (1)")
    account.clock.advance_to(at("13:00"))
    sql("insert into public.bell values (1)")
    audit.request(steps=["work"])
    account.clock.advance_to(at("11:00", day=2))
    assert audit.new_outcomes() == ["succeeded"]
    account.clock.advance_to(at("11:00", day=13))
    assert audit.new_outcomes() == ["succeeded"]
    assert "warnings" not in audit.last("gate")
    for warning in ("goes stale at 2030-01-15", "is stale"):
        sql("insert into public.bell values (1)")
        account.clock.advance(timedelta(days=2))
        [said] = audit.last("gate")["warnings"]
        assert f"NEW_FORGOTTEN {warning}" in said
