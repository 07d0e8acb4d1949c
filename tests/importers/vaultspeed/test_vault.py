"""Flows that run against a working vault."""

import json
import re
import time
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from piste.compile.pipelines import parts
from tests.importers.vaultspeed.vault import export_files, procedure, start_procedure, status_procedure, write_zip
from tests.support.paths import ROOT

DOCS = ROOT / "docs" / "vaultspeed.md"
LINK = "Lnk_Order_Customer"


def contents(sql):
    hub = "join dv.hub_customer c on c.hk ="
    return {
        "customers": sql("select code, cycle from dv.hub_customer order by 1"),
        "orders": sql("select id, cycle from dv.hub_order order by 1"),
        "cities": sql(f"select code, city, s.cycle from dv.sat_customer s {hub} s.hk order by code, load_date"),
        "links": sql(
            f"select o.id, code, l.cycle from dv.lnk_order_customer l {hub} customer_hk "
            "join dv.hub_order o on o.hk = order_hk order by 1"
        ),
    }


def statuses(sql, subject="run"):
    return sql(f"select id, flag from fmc.statuses where subject = '{subject}' order by 1, 2")


@pytest.mark.long
def test_an_initial_load_an_incremental_one_and_a_failure(vault, export, deploy_flow, sql):
    init = deploy_flow(export("INIT", start_date="2020-01-31T22:00:00"), "init", first_load_cycle_id=500)
    incr = deploy_flow(export(), initial=init.exported)
    assert incr.start().result().reason == "the upstream init runs once, and has not yet succeeded"

    sql("insert into shop.customer values ('a', 'Oslo'), ('b', 'Rome')")
    sql("insert into shop.orders values (1, 'a', '10')")
    assert init.run().error is None
    assert "runs once" in init.start().result().reason
    sql("update shop.customer set city = 'Bern' where code = 'a'")
    sql("insert into shop.orders values (2, 'b', '20')")
    assert incr.run().error is None
    assert deploy_flow(export(), initial=init.exported, preview=True) == {}
    loaded = {
        "customers": [("a", 500), ("b", 500)],
        "orders": [(1, 500), (2, 501)],
        "cities": [("a", "Oslo", 500), ("a", "Bern", 501), ("b", "Rome", 500)],
        "links": [(1, "a", 500), (2, "b", 501)],
    }
    assert contents(sql) == loaded

    deploy_flow(export(), initial=init.exported, first_load_cycle_id=2)
    sql("insert into shop.customer values ('c', 'Riga')")
    sql("insert into shop.orders values (3, 'c', 'forty')")
    failed = incr.run()
    assert re.match("EXEC_STG_ORDER: .*'forty'", failed.error, re.DOTALL)
    assert failed.outcomes == {
        "EXEC_STG_ORDER": "failed",
        **dict.fromkeys(["EXEC_SET_FMC_MTD_FL_INCR_SHOP", "EXEC_STG_CUSTOMER"], "succeeded"),
        **dict.fromkeys(["EXEC_HUB_CUSTOMER", "EXEC_SAT_CUSTOMER"], "succeeded"),
    }
    loaded["customers"].append(("c", 502))
    loaded["cities"].append(("c", "Riga", 502))
    assert contents(sql) == loaded
    assert incr.retry().outcome == "failed"
    assert statuses(sql) == [(500, "1"), (501, "1"), (502, "0")]

    sql("update shop.orders set total = '40' where id = 3")
    assert incr.retry().outcome == "succeeded"
    assert (contents(sql)["links"][-1], statuses(sql)[2:]) == ((3, "c", 502), [(502, "0"), (502, "1")])
    flows, ids, dates = zip(*sql("select * from fmc.starts order by load_date"), strict=True)
    assert (flows, ids) == (("SHOP_INIT", *["SHOP_INCR"] * 2), (500, 501, 502))
    assert dates[0] == datetime(2020, 1, 31, 22)
    assert timedelta(0) < sql("select sysdate()")[0][0] - dates[-1] < timedelta(hours=1)
    audited = "select distinct details:values:load_cycle_id::int from piste_incr.audit where kind = 'run' order by 1"
    assert sql(audited) == [(501,), (502,), (None,)]


@pytest.mark.long
def test_each_objects_status_follows_its_own_mappings_across_graphs(vault, export, deploy_flow, sql, monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 5)
    sql(status_procedure("FMC_UPD_RUN_STATUS_FL_SHOP", "run ", ", p_all varchar"))
    for source in ("CUSTOMER", "ORDER"):
        sql(status_procedure(f"FMC_UPD_OBJECT_STATUS_SHOP_{source}", source))
    incr = deploy_flow(export(only=("STG_CUSTOMER", "STG_ORDER", LINK), object_based_window=True), retries=1)
    assert incr.run().error is None
    raising = "declare bad exception (-20001, 'no link'); begin raise bad; end"
    sql(procedure(LINK, raising))
    assert "no link" in incr.run().error
    assert statuses(sql, "CUSTOMER") == [(1, "1"), (2, "1")]
    assert statuses(sql, "ORDER") == statuses(sql, "run N") == [(1, "1"), (2, "0")]


def test_retries_repeat_a_mapping_only_once_it_is_adjusted_to_be_idempotent(vault, export, deploy_flow, sql):
    sql("create table fmc.calls (n int)")
    raising = "declare bad exception (-20001, 'no link'); begin insert into fmc.calls values (1); raise bad; end"
    sql(procedure(LINK, raising))
    for adjust, calls in ((None, 1), (lambda step: replace(step, idempotent=True), 2)):
        sql("truncate table fmc.calls")
        assert deploy_flow(export(only=[LINK]), retries=1, adjust=adjust).run().error
        assert sql("select count(*) from fmc.calls") == [(calls,)]


@pytest.mark.long
def test_a_failed_start_a_timeout_and_chosen_steps_each_end_with_one_zero(vault, export, deploy_flow, sql):
    incr = deploy_flow(path := export(only=["HUB_ORDER"]))
    assert incr.start(steps="EXEC_HUB_ORDER").result().outcome == "succeeded"
    sql('drop procedure "Proc".SET_FMC_MTD_FL_INCR_SHOP(varchar, varchar, varchar)')
    assert incr.run().outcomes == {"EXEC_SET_FMC_MTD_FL_INCR_SHOP": "failed"}
    sql(procedure("SET_FMC_MTD_FL_INCR_SHOP", "call system$wait(60)", "a varchar, b varchar, c varchar"))
    run = incr.start()
    running = "select 1 from table(information_schema.task_history(task_name => 'EXEC_SET_FMC_MTD_FL_INCR_SHOP'))"
    while not sql(f"{running} where database_name = current_database() and state = 'EXECUTING'"):
        time.sleep(0.2)
    assert [result.id for result in incr.cancel()] == [run.id]
    deploy_flow(path, timeout=timedelta(seconds=2))
    assert incr.run().error
    assert statuses(sql) == [(1, "0"), (2, "0"), (3, "0"), (4, "0")]


@pytest.mark.long
def test_the_manuals_example_with_the_real_commands(vault, project, sql):
    (example,) = re.findall(r"^```python\n(.*?)^```", DOCS.read_text(), re.DOTALL | re.MULTILINE)
    project.write_program(example.replace('"LOCAL"', "DATABASE").replace('"LOCAL_WH"', "WAREHOUSE"))
    (project.path / "fmc").mkdir()
    write_zip(project.path / "fmc/shop_init.zip", export_files("INIT", ("STG_CUSTOMER", "HUB_CUSTOMER")))
    write_zip(project.path / "fmc/shop_incr.zip", export_files("INCR", ["STG_CUSTOMER"]))
    names = ["SET_FMC_MTD_BV_INCR_DV", "BRIDGE", "FMC_UPD_RUN_STATUS_BV_DV"]
    layers = [{"mappings": [{"map": name, "map_schema": '"Proc"'}]} for name in names]
    project.write("fmc/business.json", json.dumps(layers))
    sql(start_procedure(names[0]))
    sql(procedure(names[1], "create table dv.bridge as select count(*) as n from dv.hub_customer"))
    sql(status_procedure(names[2]))
    sql("insert into shop.customer values ('a', 'Oslo')")

    project.up()
    project.piste("run", "shop_init")
    for name in ("business", "shop", "business"):
        sql(f"execute task piste_{name}.{name}_gate await")
    assert sql("select outcome from piste_business.audit where kind = 'run' order by ended_at") == [
        ("skipped",),
        ("succeeded",),
    ]
    assert (statuses(sql), sql("select n from dv.bridge")) == ([(5000, "1"), (5001, "1"), (5002, "1")], [(1,)])
