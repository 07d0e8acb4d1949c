"""Starting and following runs, on plain task graphs so that each case is quick to set up."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from piste.client import ClientError, DeployedPipeline
from piste.client.pipelines import following, starting
from piste.client.pipelines.graph import read_graphs
from piste.contract.audit import AUDIT_COLUMNS
from piste.contract.requests import KEY


@pytest.fixture
def deploy(account, database, connect, sql):
    """Takes each task's definition by name, and gives a function that opens the pipeline."""

    def deploy(root="as select 1", **tasks):
        sql(f"create table audit ({', '.join(f'{name} {kind}' for name, kind in AUDIT_COLUMNS.items())})")
        for name, definition in {"root": root, "last": "finalize = root as select 1", **tasks}.items():
            sql(f"create task {name} warehouse = {account.warehouse} {definition}")
        for name in ("last", *tasks):
            sql(f"alter task {name} resume")
        handle = {"format": 1, "name": "p", "database": database, "schema": "PUBLIC", "root": "ROOT"}
        return lambda: DeployedPipeline(handle, connect())

    return deploy


def root_runs(sql, database):
    history = f"information_schema.task_history(task_name => 'ROOT', database_name => '{database}')"
    return dict(sql(f"select graph_run_group_id, config from table({history})"))


def test_each_step_has_its_outcome(deploy):
    run = deploy(
        good="after root as select 1",
        bad="after good as select * from nowhere",
        below="after bad as select 1",
        idle="after root when 1 = 2 as select 1",
    )().start()
    assert sorted(step.name for step in run.steps()) == ["BAD", "GOOD", "IDLE"]
    result = run.result()
    outcomes = {step.name: step.outcome for step in result.steps}
    assert outcomes == {"GOOD": "succeeded", "BAD": "failed", "IDLE": "skipped", "BELOW": "not run"}
    assert (result.outcome, result.finalizer.outcome) == ("failed", "succeeded")
    assert "NOWHERE" in result.failures[0].error


def test_a_skipped_root_ends_the_run(deploy):
    result = deploy(root="when 1 = 2 as select 1", child="after root as select 1")().run()
    assert (result.outcome, [step.outcome for step in result.steps]) == ("skipped", ["not run"])


def test_a_run_ends_without_its_finalizer(deploy, sql, monkeypatch):
    monkeypatch.setattr(following, "_IDLE_SECONDS", 0.3)
    pipeline = deploy(child="after root as select 1")()
    sql("alter task last suspend")
    result = pipeline.run()
    assert (result.outcome, result.finalizer) == ("succeeded", None)


def test_callers_at_the_same_time_each_get_a_run_of_their_own(deploy, sql, database, monkeypatch):
    monkeypatch.setattr(starting, "REPLACED_SECONDS", 0.5)
    opened = deploy(slow="after root as select system$wait(300, 'MILLISECONDS')")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(DeployedPipeline.run, [opened() for _ in range(3)]))
    assert [result.outcome for result in results] == ["succeeded"] * 3
    assert sorted(result.id for result in results) == sorted(root_runs(sql, database))


def test_a_request_that_was_replaced_is_made_again(deploy, sql, database, monkeypatch):
    """Snowflake keeps one pending request. Here a run starts just before ours, and a request comes just after."""
    monkeypatch.setattr(starting, "REPLACED_SECONDS", 0.5)
    pipeline = deploy(root="as select system$wait(2)")()
    send, requests = starting.rows_of, []

    def send_between_others(connection, statement):
        if not statement.startswith("EXECUTE TASK"):
            return send(connection, statement)
        requests.append(statement)
        if len(requests) > 1:
            return send(connection, statement)
        sql("execute task root")
        next(waited for waited in starting.polls() if starting.is_busy(read_graphs(connection, pipeline.handle)))
        send(connection, statement)
        return sql("execute task root")

    monkeypatch.setattr(starting, "rows_of", send_between_others)
    result = pipeline.run()
    configs = root_runs(sql, database)
    assert (len(requests), len(configs)) == (2, 3)
    assert [run for run, config in configs.items() if KEY in json.loads(config or "{}")] == [result.id]


def test_a_poll_takes_two_statements_however_many_tasks_end(deploy, monkeypatch):
    run = deploy(**{f"step_{number}": "after root as select 1" for number in range(100)})().start()
    cursor, opened = run.graphs[0].connection.cursor, []
    monkeypatch.setattr(run.graphs[0].connection, "cursor", lambda: opened.append(1) or cursor())
    polls, polled = following.polls, []
    monkeypatch.setattr(following, "polls", lambda: (polled.append(1) or waited for waited in polls()))
    assert [step.outcome for step in run.steps()] == ["succeeded"] * 100
    assert len(run.result().steps) == 100
    assert 0 < len(opened) <= 2 * (len(polled) + 1)


def test_a_missing_graph_and_a_newer_handle_say_what_to_do(connect, database):
    handle = {"format": 1, "name": "p", "database": database, "schema": "GONE", "root": "ROOT"}
    with pytest.raises(ClientError, match="pulumi up --refresh"):
        DeployedPipeline(handle, connect()).run()
    with pytest.raises(ClientError, match="upgrade Piste"):
        DeployedPipeline(handle | {"format": 2}, connect())


@pytest.mark.parametrize(("needed", "outcome"), [(2, "succeeded"), (9, "failed")])
def test_automatic_retries_are_followed_to_the_last_attempt(deploy, sql, needed, outcome):
    sql("create table tries (n int)")
    flaky = f"begin insert into tries values (1); select 1 / iff(count(*) < {needed}, 0, 1) from tries; end"
    pipeline = deploy(
        root="task_auto_retry_attempts = 2 as select 1", flaky=f"after root as execute immediate $${flaky}$$"
    )
    result = pipeline().run()
    assert (result.outcome, result.attempts) == (outcome, min(needed, 3))
    assert sql("select count(*) from tries") == [(result.attempts,)]


def test_a_run_that_is_cancelled_in_its_root_ends_in_the_audit(deploy, sql):
    pipeline = deploy(root="as select system$wait(60)", child="after root as select 1")()
    run = pipeline.start()
    assert [record.outcome for record in pipeline.history()] == ["running"]
    (result,) = pipeline.cancel()
    assert (result.id, result.outcome, result.steps[0].outcome) == (run.id, "failed", "not run")
    if not result.finalizer:  # this graph's own writes nothing
        assert sql("select run_id, kind, outcome from audit") == [(run.id, "run", "failed")]
    assert "cancel" in pipeline.status().problems[0]


def test_a_gate_that_never_reached_the_audit_is_a_problem(deploy):
    pipeline = deploy(root="as call gone()")()
    pipeline.run()
    assert "GONE" in pipeline.status().problems[0]
