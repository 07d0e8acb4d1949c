"""A pipeline that the first release's own code deployed and ran is upgraded with work still to do."""

import pytest

from tests.release.first_release import upgrade
from tests.support.audits import at
from tests.support.pipelines import Deployed

pytestmark = pytest.mark.own_account


@pytest.mark.parametrize("signal", ["unread", "open"])
def test_a_triggers_signal_is_answered_once(account, settings, database, sql, released, signal):
    sql("create table public.divisor as select 0 as d")
    sql("create table public.bell (id int)")
    sql("create table public.answers (n int)")
    login = account.connection_parameters() | {"warehouse": account.warehouse}
    state = released(
        "deploy", settings | {"warehouse": account.warehouse}, login, database, account.warehouse, "triggered"
    )
    if signal == "unread":
        sql("alter task piste_shop.shop_gate suspend")
    sql("insert into public.bell values (1)")
    account.clock.advance_to(at("00:10"))
    assert sql("select system$stream_has_data('public.rung')") == [(signal == "unread",)]

    sql("update public.divisor set d = 1")
    upgrade(account, settings, database, state, "triggered")
    sql("alter task piste_shop.shop_gate resume")
    account.clock.advance_to(at("00:20"))
    assert sql("select n from public.answers") == [(1,)]


def test_waiting_files_unread_changes_and_an_open_window_are_each_taken_once(
    account, settings, database, sql, connect, released
):
    sql("create table public.divisor as select 1 as d")
    sql("create table public.log (id int)")
    sql("create table public.events (id int, at timestamp_ltz)")
    sql("insert into public.events values " + ", ".join(f"({n}, '2030-01-01 0{n}:30Z')" for n in range(4)))
    login = account.connection_parameters() | {"warehouse": account.warehouse}
    state = released("deploy", settings | {"warehouse": account.warehouse}, login, database, account.warehouse)
    released("put", "orders_1.csv", "id,v\n1,a\n")
    account.clock.advance_to(at("01:10"))
    sql("update public.divisor set d = 0")
    released("put", "orders_2.csv", "id,v\n2,b\n")
    account.clock.advance_to(at("02:10"))  # fails between the load and the stream's reader
    released("put", "orders_3.csv", "id,v\n1,c\n")
    assert sql("select count(*) from raw.new_orders") == [(1,)]

    handle = upgrade(account, settings, database, state, "program")
    sql("update public.divisor set d = 1")
    account.clock.advance_to(at("04:10"))

    shop = Deployed(handle, connect())
    assert shop.rows("raw.orders") == [(1, "c"), (2, "b")]
    assert shop.rows("mart.changes") == [(1, "a"), (1, "c"), (2, "b")]
    for table in ("mart.early", "mart.late", "public.log"):
        assert shop.rows(table) == [(0,), (1,), (2,), (3,)], table
    assert shop.status().problems == []
