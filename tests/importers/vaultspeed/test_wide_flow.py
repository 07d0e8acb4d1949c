import pytest

from benchmarks.vault_flows import SCHEMA, START, STATUS, parents_of, write_flow
from piste.compile.pipelines import relays
from tests.support.sweeps import EXHAUSTIVE

# Either has more under one mapping than a task may have children.
MAPPINGS, DEPTH, WIDEST, MAX_EDGES = (600, 20, 500, relays.MAX_EDGES) if EXHAUSTIVE else (18, 4, 15, 8)


@pytest.mark.timeout(1500)
def test_many_mappings_run_in_order_and_one_more_is_one_task(deploy_flow, sql, tmp_path, monkeypatch):
    monkeypatch.setattr(relays, "MAX_EDGES", MAX_EDGES)
    parents, depths = parents_of(MAPPINGS), {START: 0}
    for name, above in parents.items():
        depths[name] = 1 + max(depths[parent] for parent in above)
    assert (len(parents), max(depths.values()), list(parents.values()).count(["EXT"])) == (MAPPINGS, DEPTH, WIDEST)
    sql(f"create schema {SCHEMA}")
    arguments = {START: "a varchar, b varchar, c varchar", STATUS: "a varchar, b varchar"}
    for name in (*parents, START, STATUS):
        sql(
            f"create procedure {SCHEMA}.{name}({arguments.get(name, '')}) returns varchar as $$begin return 'ok'; end$$"
        )

    flow = deploy_flow(write_flow(tmp_path, MAPPINGS))
    assert flow.run().outcomes == {f"EXEC_{name}": "succeeded" for name in depths}
    rows = sql("select task, started_at, ended_at from piste_incr.audit where kind = 'sql' and details:value = 'ok'")
    times = {task.removeprefix("EXEC_"): span for task, *span in rows}
    assert all(times[parent][1] <= times[name][0] for name, above in parents.items() for parent in above)
    assert flow.last_audit("details:after::string", STATUS) == ("succeeded",)

    changes = deploy_flow(write_flow(tmp_path, MAPPINGS, {"NEW": ["STG_7", "SAT_4_0"]}), preview=True)
    assert changes == {"incr-graph": ["tasks.EXEC_NEW"]}
