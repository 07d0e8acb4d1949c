"""Real graphs, deployed and run whole on the scheduler.

A call of the runtime costs a tenth of a second and there are 2,584 steps, so on the local account all but a sample
of them return at once. Gates, finalizers and the links between graphs always do their work, and so does every step with
PISTE_TEST_EXHAUSTIVE=1, which also runs the graphs that are within Snowflake's limits.
"""

import json
from random import Random

import pytest

from piste import Sql
from piste.contract import task_bodies
from piste.contract.audit.context import SEPARATOR
from piste.local.procedures.pool import WorkerPool
from tests.support.bodies import step_in
from tests.support.sweeps import EXHAUSTIVE, SEED, some_of

WITHIN_LIMITS = ["dbt_ad_reporting.models", "dbt_ad_reporting.all", "rnaseq-dirt02-001"]
PAST_LIMITS = [
    "blast-chameleon-medium-001",
    "seismology-chameleon-1100p-001",
]  # of a task's edges, and of a graph's tasks
SAMPLED_EDGES = 3


@pytest.fixture
def hollow(request, monkeypatch):
    """Makes these steps return at once where that is allowed, and gives those that will."""

    def hollow(steps):
        if EXHAUSTIVE or request.config.getoption("--connection"):
            return set()
        call = WorkerPool.call

        def call_unless_hollow(pool, code, asked, check_cancelled):
            description = task_bodies.read(asked["arguments"][0].partition(SEPARATOR)[0])
            is_hollow = description.kind == "sql" and description.step in steps
            return "" if is_hollow else call(pool, code, asked, check_cancelled)

        monkeypatch.setattr(WorkerPool, "call", call_unless_hollow)
        return steps

    return hollow


def assert_once_and_in_order(rows, steps, edges):
    assert sorted(step for step, _, _ in rows) == sorted(steps)
    started, ended = ({row[0]: row[column] for row in rows} for column in (1, 2))
    assert [(parent, step) for parent, step in edges if {parent, step} <= steps and started[step] < ended[parent]] == []


@pytest.mark.long
@pytest.mark.parametrize("name", some_of(WITHIN_LIMITS + PAST_LIMITS, always=PAST_LIMITS, count=0))
def test_a_real_graph_runs_each_step_once_and_after_its_parents(deploy, shared, database, hollow, name):
    parents = json.loads((shared / "data" / "graphs" / f"{name}.json").read_text("utf-8"))
    edges = [(parent, step) for step, above in parents.items() for parent in above]
    working = parents.keys() - hollow(set(parents).difference(*Random(SEED).sample(edges, SAMPLED_EDGES)))
    big = deploy(*(Sql(step, "select 1", after=above) for step, above in parents.items()))
    assert big.run().outcomes == dict.fromkeys(parents, "succeeded")

    history = f"information_schema.task_history(database_name => '{database}', result_limit => 10000)"
    tasks = big.sql(f"select query_text, query_start_time, completed_time from table({history})")
    steps = [(step, *times) for body, *times in tasks if (step := step_in(body)) in parents]
    assert_once_and_in_order(steps, parents.keys(), edges)
    audited = big.sql("select step, started_at, ended_at from piste_shop.audit where kind = 'sql'")
    assert_once_and_in_order(audited, working, edges)
    assert big.sql("select count(distinct run_id), count_if(kind = 'run') from piste_shop.audit") == [(1, 1)]
