"""A pipeline that the first release's own code deployed and ran is upgraded with work still to do."""

import pytest

from tests.importers.dbt.test_manifests import manifest, node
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


@pytest.mark.long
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


@pytest.mark.long
def test_dbt_snapshots_and_incrementals_keep_their_rows_and_go_on(
    account, settings, database, sql, connect, released, tmp_path
):
    query, keyed = "select * from dev.public.src", {"unique_key": "id"}
    checked = keyed | {"strategy": "check", "check_cols": "all", "hard_deletes": "invalidate"}
    nodes = [
        node("timed", query, kind="snapshot", config=keyed | {"strategy": "timestamp", "updated_at": "at"}),
        node("checked", query, kind="snapshot", config=checked),
        node("merged", query, config=keyed | {"materialized": "incremental"}),
    ]
    (tmp_path / "manifest.json").write_text(manifest(*nodes))
    sql("create table src (id int, v string, at timestamp_ntz)")
    sql("insert into src select column1, 'a', '2024-01-01' from values (1), (2), (3)")
    login, program = account.connection_parameters() | {"warehouse": account.warehouse}, ("imported", str(tmp_path))
    state = released(
        "deploy", settings | {"warehouse": account.warehouse}, login, database, account.warehouse, *program
    )
    assert released("run") is None
    sql("update src set v = 'b', at = '2024-01-02' where id = 1")
    assert released("run") is None

    def contents():
        versions = "id, v, at, dbt_valid_from, dbt_valid_to, dbt_is_current"
        found = [sql(f"select {versions} from mart.{name} order by 1, 2") for name in ("timed", "checked")]
        return [*found, sql("select * from mart.merged order by 1")]

    before = contents()
    shop = Deployed(upgrade(account, settings, database, state, *program), connect())
    assert shop.run().error is None
    assert contents() == before

    sql("update src set v = 'c', at = '2024-01-03' where id = 1")
    sql("delete from src where id = 3")
    assert shop.run().error is None
    history = (
        "select id, v, dbt_is_current, dbt_valid_to is null, length(dbt_scd_id), "
        "dbt_valid_to = lead(dbt_valid_from) over (partition by id order by v) from mart.{} order by 1, 2"
    )
    closed, current = (False, False, 32, True), (True, True, 32, None)
    both = [(1, "a", *closed), (1, "b", *closed), (1, "c", *current), (2, "a", *current)]
    assert sql(history.format("timed")) == [*both, (3, "a", *current)]
    assert sql(history.format("checked")) == [*both, (3, "a", False, False, 32, None)]
    assert sql("select id, v from mart.merged order by 1") == [(1, "c"), (2, "a"), (3, "a")]
    assert shop.status().problems == []
