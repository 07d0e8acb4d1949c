"""The benchmarks' counting, checking and model, which the published figures rest on."""

import doctest

import pytest

from benchmarks import deploys, runs
from benchmarks.doctests.verdicts import Verdict, judge
from benchmarks.graph import graph, variables
from benchmarks.proxy import Request, serving
from benchmarks.remote_model import Edits, Model
from benchmarks.runs.contenders import Contender
from benchmarks.runs.meter import measure
from benchmarks.workbench import UP, Measured, workbench
from piste.testing.accounts import Accounts


@pytest.mark.local_only
def test_the_proxy_counts_requests_and_the_statements_in_them(connect):
    direct = connect()
    with serving(direct) as proxy, connect(port=proxy.server_port) as counted:
        counted.cursor().execute("create task t as select ';'; show tasks; drop task t", num_statements=3)
        login, batch, first_result = Request(), Request(reads=1, edits=2), Request()
        assert proxy.requests == [login, batch, first_result]


@pytest.mark.long
@pytest.mark.local_only
@pytest.mark.pulumi
def test_a_wrong_or_stopped_graph_ends_the_benchmark():
    with workbench() as bench:
        bench.use_program("piste_graph")
        bench.run(UP, variables(12, edited=False))
        deploys.verify(bench, graph(12, edited=False), "create")
        with pytest.raises(SystemExit, match="G_T11"):
            deploys.verify(bench, graph(12, edited=True), "change")
        bench.connection.cursor().execute("alter task g suspend")
        with pytest.raises(SystemExit, match="suspended"):
            deploys.verify(bench, graph(12, edited=False), "create")


@pytest.mark.parametrize(
    ("edits", "threads", "seconds"),
    [(Edits.QUEUED, 1, 19), (Edits.REFUSED, 4, 14.5), (Edits.QUEUED, 4, 10.5), (Edits.PARALLEL, 4, 5.5)],
)
def test_the_model_overlaps_only_what_it_says(edits, threads, seconds):
    run = Measured(1.0, [Request(reads=1)] * 2 + [Request(edits=1)] * 4, 0, 0.0)
    assert Model(1000, 2000, edits).seconds(run, threads) == seconds


@pytest.mark.local_only
def test_a_run_is_counted_with_its_tasks_and_must_end_in_equal_tables():
    with Accounts() as accounts, accounts.serve() as served:
        one, other = Contender(served, "ONE"), Contender(served, "OTHER")
        one.name, other.name = "one", "other"
        one.sql("create schema raw", "create task t as create table raw.t as select 1 as n union all select 2")
        other.sql("create schema raw", "create table raw.t as select 2 as n union all select 1")
        cost = measure(served, lambda: one.sql("execute task t await"))
        assert (len(cost.statements), cost.rows) == (2, 2)
        runs.verify([one, other])
        assert measure(served, lambda: other.sql("update raw.t set n = 3 where n = 1")).rows == 1
        with pytest.raises(SystemExit, match=r"RAW\.T is empty, or differs"):
            runs.verify([one, other])
        one.connection.close()
        other.connection.close()


@pytest.mark.parametrize(
    ("code", "want", "verdict"),
    [
        ("print('[Row(A=1), Row(A=2)]')", "[Row(A=2), Row(A=1)]", Verdict.PASSED),
        ("print('[Row(A=1), Row(A=2)]')  # sorted", "[Row(A=2), Row(A=1)]", Verdict.WRONG),
        ("print('[Row(A=1), Row(A=1)]')", "[Row(A=1)]", Verdict.WRONG),
        ("0.1 + 0.2", "0.3", Verdict.PASSED),
        ("0.3001", "0.3", Verdict.WRONG),
        ("1", "Traceback (most recent call last):\nKeyError: 1", Verdict.WRONG),
        ("1 / 0", "Traceback (most recent call last):\nKeyError: 1", Verdict.PASSED),
        ("raise NotImplementedError", "1", Verdict.REFUSED),
        ("raise ValueError('syntax error')", "1", Verdict.MISLEADING),
        ("raise ValueError('Internal error')", "1", Verdict.CRASHED),
    ],
)
def test_a_doctest_passes_only_with_snowflakes_answer(code, want, verdict):
    docstring = doctest.DocTestParser().get_doctest(f">>> {code}\n{want}\n", {}, "case", None, 0)
    assert judge(docstring, {}).verdict == verdict
