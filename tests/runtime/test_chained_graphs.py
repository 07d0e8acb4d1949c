"""Pipelines of several graphs, with the limit of tasks lowered so that they stay small."""

import time

import pytest

from piste import Returned, Sql
from piste.client import ClientError
from piste.client.pipelines import starting
from piste.compile.pipelines import parts


@pytest.fixture(autouse=True)
def small_graphs(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 5)  # three steps


def chain(count, name="s", **sql):
    names = [f"{name}{n}" for n in range(count)]
    return [Sql(step, sql.get(step, "select 1"), after=[names[n - 1]] if n else []) for n, step in enumerate(names)]


def test_skips_and_return_values_cross_from_one_graph_to_the_next(deploy):
    shop = deploy(
        *chain(3, s0="select 'go'"),
        Sql("never", "select 1", when="1 = 2"),
        Sql("below_never", "select 1", after=["never", "s0"]),
        Sql("blocked", "select 1", after=["below_never", "s2"]),
        Sql("told", "select 1", after="s2", when=Returned("s0", equals="go")),
        Sql("told_not_to", "select 1", after="s2", when="system$get_predecessor_return_value('S0') = 'stop'"),
    )
    succeeded = dict.fromkeys([*(f"s{n}" for n in range(3)), "told"], "succeeded")
    assert shop.run().outcomes == succeeded | {"never": "skipped", "told_not_to": "skipped"}
    assert shop.sql("select count(distinct run_id), count_if(kind = 'run') from piste_shop.audit") == [(1, 1)]
    assert len(shop.sql("show tasks like 'shop_gate%' in schema piste_shop")) > 2


def test_a_failure_stops_the_steps_below_it_in_later_graphs(deploy):
    """The graphs are a0 b0 a1, b1 a2 b2, and a3 b3. So each step that fails has a child that never starts."""
    result = deploy(*chain(4, "a", a0="select 1 / 0"), *chain(4, "b", b1="select 1 / 0")).run()
    assert result.outcomes == {"a0": "failed", "b0": "succeeded", "b1": "failed"}
    assert result.error == "a0: Division by zero\nb1: Division by zero"


def test_a_failure_stops_no_unrelated_step_of_a_later_graph_and_a_retry_repeats_none(deploy, sql):
    sql("create table public.divisor as select 0 as d")
    sql("create table public.log (n int)")
    shop = deploy(
        *chain(3, s2="insert into public.log values (5)"),
        Sql("fails", "select 1 / d from public.divisor"),
        Sql("below", "insert into public.log values (6)", after=["fails", "s2"]),
    )
    result = shop.run()
    assert (result.outcomes["s2"], "below" in result.outcomes) == ("succeeded", False)
    assert result.error == "fails: Division by zero"
    sql("update public.divisor set d = 1")
    assert set(shop.retry().outcomes.values()) == {"succeeded"}
    assert (shop.rows("public.log"), shop.status().problems) == ([(5,), (6,)], [])


def test_a_run_does_not_begin_while_another_is_in_a_later_graph(deploy, connect):
    shop = deploy(*chain(4, s3="update public.held set a = 1"))
    shop.sql("create table public.held as select 0 as a")
    holder = connect().cursor()
    holder.execute("begin").execute("update public.held set a = 2")
    first = shop.start()
    while not first.graphs[1].current_runs() or first.graphs[0].current_runs():
        time.sleep(0.05)
    shop.sql("execute task piste_shop.shop_gate await")
    assert shop.last_audit("outcome", None) == ("skipped",)
    holder.execute("commit")
    assert first.result().outcome == "succeeded"
    assert shop.sql("select count(*) from piste_shop.audit where kind = 'sql'") == [(4,)]


def test_a_pipeline_grows_and_shrinks_across_the_limit(deploy):
    for count in (2, 7, 3):
        shop = deploy(*chain(count))
        assert len(shop.run().outcomes) == count
    assert len(shop.sql("show tasks in schema piste_shop")) == 5


def test_graphs_from_two_deploys_do_not_make_one_run(deploy):
    shop = deploy(*chain(5))
    shop.sql("show tasks like 'shop_finalizer' in schema piste_shop")
    ((body,),) = shop.sql('select "definition" from table(result_scan(last_query_id()))')
    shop.sql("alter task piste_shop.shop_finalizer modify as " + body.replace('"s3"', '"s4"'))
    result = shop.run()
    assert "a deploy moved steps" in result.error
    assert len(result.outcomes) == 3


def test_a_half_edited_graph_is_not_run_by_hand(deploy, monkeypatch):
    monkeypatch.setattr(starting, "DEPLOY_SECONDS", 0)
    shop = deploy(*chain(1))
    shop.sql("create task piste_shop.piste_deploying_1 as select 1")
    with pytest.raises(ClientError, match="run `pulumi up` again"):
        shop.run()
