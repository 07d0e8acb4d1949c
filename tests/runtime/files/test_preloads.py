"""Which steps are idle, and what an ack releases."""

import pytest

from piste import Ack, DeclarationError, Imported, Pending, Sql, Transform
from piste.cli.put import put_and_report
from piste.cli.run import run_and_report
from piste.client import DeployedPipeline
from piste.compile.pipelines import parts
from piste.compile.pipelines.arrivals import Arrivals
from piste.compile.pipelines.edges import link
from piste.declare.pipelines.pipeline import Pipeline
from tests.support.gates import Crash, crash_before, ids, load, run_gate
from tests.support.in_process import Runner


def arrivals(*steps):
    pipeline = Pipeline("shop", steps=steps)
    return Arrivals(pipeline, link(pipeline, {step.name: step.name for step in steps}))


def test_a_step_is_idle_with_the_groups_of_all_its_parents():
    found = arrivals(
        *(load("a", preload=Pending()), load("b", preload=Pending()), load("c", preload=Ack("c.done"))),
        load("plain", after="raw.a"),
        Sql("ab", "select 1", after=["raw.a", "raw.b"]),
        Sql("abc", "select 1", after=["ab", "raw.c"]),
        Sql("live", "select 1", after=["abc", "raw.plain"]),
        Sql("alone", "select 1"),
    ).idle_with
    assert (found["ab"], found["abc"]) == (["pending"], ["ack c.done", "pending"])
    assert found["raw.plain"] == found["live"] == found["alone"] == []


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: load("a", keep_files=True), "keep_files= leaves files"),
        (lambda: load("a", stage="s3://bucket/in"), "names no stage"),
        (lambda: load("a", preload="pending"), "preload="),
        (lambda: Ack(""), "needs the name"),
        (lambda: arrivals(load("a", preload=Ack("a*"))), "would consume the files"),
        (lambda: arrivals(load("a", stage="piste_shop.archive")), "own stages"),
        (lambda: arrivals(load("a", stage="in.box", preload=Imported(landing="in.box"))), "is emptied"),
    ],
)
def test_what_cannot_work_is_refused(declare, message):
    with pytest.raises((DeclarationError, ValueError), match=message):
        declare()


def test_idle_branches_are_skipped_and_a_join_still_runs(deploy, capsys):
    shop = deploy(
        load("a", preload=Pending(group="a")),
        load("b", preload=Pending(group="b"), post_sql="create table if not exists public.hook (n int)"),
        Transform("mart.b", "select id from raw.b"),
        Transform("mart.both", "select id from raw.a union all select id from mart.b"),
    )
    assert run_and_report(shop).outcome == "skipped"
    assert "shop skipped: no file waits for the group a; no file" in capsys.readouterr().out

    shop.put("a1.csv", "id\n1\n")  # mart.b has no table yet, so it must run for the join's sake
    assert [step for step, outcome in shop.run().outcomes.items() if outcome == "skipped"] == ["raw.b"]
    shop.put("a2.csv", "id\n2\n")
    outcomes = {step.name: step.outcome for step in run_and_report(shop).steps}
    assert outcomes == {"raw.a": "succeeded", "raw.b": "skipped", "mart.b": "skipped", "mart.both": "succeeded"}
    assert "skipped: no file waits for the group b" in capsys.readouterr().out
    assert shop.rows("mart.both") == [(1,), (2,)]
    assert shop.last_audit("outcome, details:value::varchar", "mart.b") == ("skipped", "0")
    assert shop.sql("show tables like 'HOOK' in schema public") == []


def test_a_failure_below_a_load_is_repaired_without_new_files(deploy):
    shop = deploy(load("a", preload=Pending()), Sql("below", "select * from public.later", after="raw.a"))
    shop.put("a.csv", "id\n1\n")
    assert shop.run().outcomes["below"] == "failed"
    shop.sql("create table public.later (n int)")
    assert shop.run().outcomes == {"raw.a": "skipped", "below": "succeeded"}
    assert DeployedPipeline.run(shop).outcome == "skipped"


def test_an_idle_step_passes_in_a_later_graph(deploy, monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 5)
    idle = load("a", preload=Pending(), when="1 = 1")
    shop = deploy(idle, Sql("b", "select 1"), Sql("c", "select 1"), Sql("join", "select 1", after=[idle, "b"]))
    assert shop.run().outcomes == {"raw.a": "skipped", "b": "succeeded", "c": "succeeded", "join": "succeeded"}


def test_an_ack_releases_one_delivery_whenever_the_gate_crashes(deploy, connect, tmp_path, capsys):
    shop = deploy(load("a", files="a*", preload=Ack("a.done")))
    runner = Runner(shop, connect)
    (tmp_path / "a.done").touch()
    shop.put("a0.csv", "id\n0\n")
    assert DeployedPipeline.run(shop).gate.details["reason"] == "a.done has not arrived"
    assert shop.files() == {"INCOMING": ["a0.csv"]}

    for number, point in enumerate([("REMOVE", 1), ("REMOVE", 2), ("INSERT", 1)], 1):
        shop.put(f"a{number}.csv", f"id\n{number}\n")
        put_and_report(DeployedPipeline(shop.handle, shop.connection), [tmp_path / "a.done"])
        with pytest.raises(Crash):
            run_gate(shop, crash_before(*point))
        early = [] if point == ("REMOVE", 1) else ["a_early.csv"]  # once the ack is gone, it releases no more
        if early:
            shop.put("a_early.csv", "id\n")
        assert runner.run("raw.a") == {}
        assert ids(shop, "a") == list(range(number + 1))
        assert (shop.files().get("INCOMING", []), shop.files().get("INGESTING")) == (early, None)
    assert capsys.readouterr().err == ""


def test_a_file_that_arrives_while_the_gate_claims_waits_for_the_next_run(deploy, tmp_path):
    shop = deploy(load("a"))

    def put_bare(name, value):
        (tmp_path / name).write_text(f"id\n{value}\n")
        shop.sql(f"put 'file://{tmp_path / name}' @piste_shop.incoming overwrite = true")

    def meanwhile(sql):
        if sql.startswith("LIST") and any(text.startswith("COPY") for text in seen):
            put_bare("a1.csv", 10)  # replaces a file that has just been copied
        elif sql.startswith("REMOVE"):
            shop.put("a2.csv", "id\n20\n")  # has the name of one that is about to be removed
        seen.append(sql)

    seen = []
    put_bare("a1.csv", 1)
    put_bare("a2.csv", 2)
    run_gate(shop, meanwhile)
    assert shop.files() == {"INCOMING": ["a1.csv", "a2.csv"], "INGESTING": ["a1.csv", "a2.csv"]}
    assert shop.run().error is None
    assert ids(shop, "a") == [1, 2, 10, 20]


def test_a_file_that_arrives_after_the_gate_is_not_loaded_in_that_run(deploy):
    deliver = Sql("deliver", "copy files into @piste_shop.incoming from @public.late", check=False)
    shop = deploy(deliver, load("a", after=deliver))
    shop.sql("create stage public.late")
    shop.put("a2.csv", "id\n2\n")
    shop.sql("copy files into @public.late from @piste_shop.incoming")
    shop.sql("remove @piste_shop.incoming")
    shop.load("a1.csv", "id\n1\n")
    assert (ids(shop, "a"), shop.files()["INCOMING"]) == ([1], ["a2.csv"])


def test_the_gates_statements_grow_per_thousand_files(deploy):
    shop = deploy(load("a", preload=Imported()), load("b", stage="public.box", keep_files=True))
    shop.sql("create stage public.box")
    shop.put("seed", "id\n")
    ((seed, *_),) = shop.sql("list @piste_shop.incoming")

    def statements(count):
        for stage, name in (("piste_shop.landing", "a"), ("public.box", "b")):
            names = f"'{name}{count}_' || seq4() || '.csv' from table(generator(rowcount => {count}))"
            shop.sql(f"copy files into @{stage} from (select '@piste_shop.{seed}', {names})")
        return len(run_gate(shop))

    run_gate(shop)  # the first also makes the pipeline's position
    assert statements(2) == statements(100)
    assert len(shop.files()["INGESTING"]) == 204
