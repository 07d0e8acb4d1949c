"""Each command as an operator or a monitor would use it."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlfluff.core import Linter

from piste import Changes, Cron, HasData, Load, OnChange, Sql
from piste.client import DeployedPipeline
from piste.client.pipelines import starting
from piste.compile.pipelines import parts
from tests.runtime.test_grammar import shape
from tests.support.waiting import wait_for

pytestmark = pytest.mark.own_account

HOURLY = Cron("0 * * * *", "Europe/Zurich")
JSON = "--format", "json"


def outcomes(document):
    return {step["name"]: step["outcome"] for step in document["steps"]}


def statements_in(pipeline, action, monkeypatch):
    opened, cursor = [], pipeline.connection.cursor
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.connection, "cursor", lambda: opened.append(1) or cursor())
        action()
    return len(opened)


@pytest.mark.starts_at("2030-01-10T12:10Z")
def test_runs_with_parameters_windows_and_steps(deploy, sql, cli, connect, monkeypatch):
    sql("create table public.seen (who string, top int, hour int)")
    note = Sql("note", "insert into public.seen select :who, :top + 1, hour(:window_start)", after="first")
    steps = Sql("first", "select 1"), note, Sql("last", "select 1", after="note")
    shop = deploy(*steps, trigger=HOURLY, parameters={"who": "nobody", "top": 1})
    piste = cli(shop)

    for words, code, problem in [
        ("-p top", 2, "NAME=VALUE"),
        ("-p top=1 -p top=2", 2, "twice"),
        ("--upstream", 2, "need a step"),
        ("--from 2030-01-01", 2, "go together"),
        ("--window today --to now", 2, "either"),
        ("-p top=many", 1, "takes an integer"),
        ("--step nota", 1, "did you mean 'note'"),
        ("--window 2030-01-10T13:05", 1, "has not closed"),
    ]:
        refused = piste(f"run shop {words}")
        assert (refused.code, refused.out, problem in refused.err) == (code, "", True)

    done = piste("run shop --window 2030-01-10T08:20 -p top=7 -p", "who=O'Né \\ $$=", *JSON)
    assert (done.code, done.json["outcome"], "✓ note" in done.err) == (0, "succeeded", True)
    assert done.json["window"] == {"start": "2030-01-10T07:00:00+00:00", "end": "2030-01-10T08:00:00+00:00"}
    assert shop.rows("public.seen") == [("O'Né \\ $$=", 8, 8)]
    again = piste("run shop --window 2030-01-10T07:00Z")
    assert (again.code, "already succeeded" in again.out, len(shop.rows("public.seen"))) == (0, True, 1)

    below = piste("run shop --step NOTE --downstream --from 2030-01-09T05:00 --to 2030-01-09T05:10", *JSON)
    assert outcomes(below.json) == {"first": "skipped", "note": "succeeded", "last": "succeeded"}
    assert ("nobody", 2, 5) in shop.rows("public.seen")

    def run_as(who):
        options = {"parameters": {"who": who}, "window": "2030-01-10 08:00", "force": True}
        return DeployedPipeline(shop.handle, connect()).run(steps="note", upstream=True, **options)

    monkeypatch.setattr(starting, "REPLACED_SECONDS", 0.5)
    with ThreadPoolExecutor() as pool:
        results = dict(zip("ab", pool.map(run_as, "ab"), strict=True))
    for who, result in results.items():
        assert result.gate.details["settings"]["parameters"]["who"] == who
        assert [step.outcome for step in result.steps] == ["succeeded", "succeeded", "skipped"]
    assert sql("select count(*) from public.seen where who in ('a', 'b')") == [(2,)]

    history = piste("history shop -n 5", *JSON).json
    assert [(run["outcome"], run["complete"], run["partial"]) for run in history] == [
        *[("succeeded", False, True)] * 3,
        ("skipped", False, False),
        ("succeeded", True, False),
    ]
    assert piste(f"history shop --run {done.json['id'][:8]}", *JSON).json == history[-1:]
    assert (history[-1]["steps"][1]["name"], history[-1]["cause"]) == ("note", "request")
    assert piste("history shop --run nothing").code == 1


@pytest.mark.long
@pytest.mark.starts_at("2030-01-10T12:10Z")
def test_a_failure_is_seen_retried_and_resumed(account, deploy, sql, cli, tmp_path):
    sql("create table public.divisor as select 0 as n")
    load = Load("raw.orders", files="orders_*.csv", columns={"id": "int"})
    steps = load, Sql("divide", "select 1 / n from public.divisor", after=[load])
    options = {"trigger": HOURLY, "suspend_after_failures": 1}
    shop, tool = deploy(*steps, **options), deploy(Sql("a", "select 1"), name="tool")
    piste = cli(shop, tool)
    fresh = piste("status --strict", *JSON)
    assert (fresh.code, [(each["pipeline"], each["state"], each["next_run"]) for each in fresh.json]) == (
        0,
        [("shop", "started", "2030-01-10T13:00:00+00:00"), ("tool", "manual", None)],
    )
    assert piste("pause tool", *JSON).json == {
        "pipeline": "tool",
        "state": "manual",
        "changed": False,
        "in_flight": False,
    }
    assert "no recent run" in piste("retry shop").err

    account.clock.advance(timedelta(hours=1))
    broken = piste("status shop", *JSON)
    assert (broken.code, broken.json["state"], broken.json["next_run"]) == (3, "suspended", None)
    assert ["repeated failures" in broken.json["problems"][0], "Division" in broken.json["problems"][1]] == [True] * 2
    assert broken.json["failed_windows"] == [broken.json["runs"][0]["window"]]
    assert "failed: Division by zero" in piste("status shop").out
    assert (piste("retry shop").code, piste("history shop").code) == (1, 0)

    sql("update public.divisor set n = 1")
    mended = piste("retry shop", *JSON)
    assert (mended.code, mended.json["id"], mended.json["attempts"]) == (0, broken.json["runs"][0]["id"], 3)
    assert outcomes(mended.json) == {"raw.orders": "succeeded", "divide": "succeeded"}
    assert sql("select count(*) from piste_shop.audit where kind = 'load'") == [(1,)]
    assert "nothing to retry" in piste("retry shop").err
    assert [piste("resume shop", *JSON).json["changed"] for _ in range(2)] == [True, False]
    assert piste("status --strict").code == 0

    assert piste("pause shop", *JSON).json["state"] == "paused"
    for name, content in {"orders_1.csv": "id\nx\n", "notes.txt": "hello"}.items():
        (tmp_path / name).write_text(content)
    assert [file["loads"] for file in piste("put shop", tmp_path, *JSON).json["files"]] == [[], ["raw.orders"]]
    assert shop.status().waiting.files[0].reason == "for raw.orders"
    assert piste("run shop --window 2030-01-09T10:00", *JSON).code == 1
    deploy(*steps, Sql("new", "select 1"), **options)
    assert account.clock.advance(timedelta(hours=2)) == []
    assert "`piste run shop --window 2030-01-09T10:00+01:00`" in piste("retry shop", *JSON).json["error"]
    held = piste("status shop", *JSON).json
    assert (held["state"], held["waiting"]["count"], held["unmatched"]["files"][0]["name"]) == (
        "paused",
        0,
        "notes.txt",
    )
    assert (held["rejected"]["count"], "'x'" in held["rejected"]["files"][0]["reason"]) == (1, True)
    assert piste("replay shop", *JSON).json == {"pipeline": "shop", "moved": ["orders_1.csv"], "left": []}


def test_a_half_edited_graph_is_not_resumed(deploy, sql, cli, monkeypatch):
    monkeypatch.setattr(starting, "DEPLOY_SECONDS", 0)
    shop = deploy(Sql("a", "select 1"), trigger=HOURLY)
    sql("create task piste_shop.piste_deploying_0 as select 1")
    sql("alter task piste_shop.shop_gate suspend")
    piste = cli(shop)
    for command in ("resume", "pause", "retry"):
        refused = piste(f"{command} shop")
        assert (refused.code, "pulumi up" in refused.err) == (1, True)
    assert (piste("status shop").code, shop.status().state) == (3, "deploying")
    assert sql("show tasks like 'SHOP_GATE' in schema piste_shop")[0][10] == "suspended"


def test_a_chained_run_is_cancelled_and_retried_in_its_later_graph(deploy, database, sql, cli, connect, monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 4)
    sql("create table public.held as select 0 as n")
    waiting = [Sql(name, "update public.held set n = n + 1", after="b") for name in "cd"]
    shop = deploy(Sql("a", "select 1"), Sql("b", "select 1", after="a"), *waiting, retries=1)
    small = deploy(Sql("a", "select 1"), name="small")
    piste, holder = cli(shop), connect().cursor()
    assert statements_in(shop, shop.status, monkeypatch) == statements_in(small, small.status, monkeypatch)
    assert piste("cancel shop", *JSON).json["runs"] == []

    holder.execute("begin").execute("update public.held set n = n")
    run = shop.start()
    wait_for(lambda: shop.status().executing == ["c", "d"])
    assert piste("status shop", *JSON).json["in_flight"] == [run.id]
    (cancelled,) = piste("cancel shop", *JSON).json["runs"]
    assert outcomes(cancelled) == {"a": "succeeded", "b": "succeeded", "c": "failed", "d": "failed"}
    holder.execute("commit")
    outcome, error = shop.last_audit("outcome, error", None)
    assert (cancelled["id"], outcome, error.count("cancel"), shop.rows("public.held")) == (run.id, "failed", 2, [(0,)])

    retried = shop.retry()
    assert (retried.id, {step.outcome for step in retried.steps}) == (run.id, {"succeeded"})
    assert (shop.rows("public.held"), [record.outcome for record in shop.history()]) == ([(2,)], ["succeeded"])
    above = shop.start(steps="c", upstream=True).result()
    assert [step.name for step in above.steps if step.outcome == "skipped"] == ["d"]

    # Only the client names the database in these.
    sent = sql("select query_text from table(information_schema.query_history(result_limit => 10000))")
    own = re.compile(rf"CANCEL_ONGOING|RETRY|{database}\.INFORMATION_SCHEMA|WHERE RUN_ID IN")
    shapes, linter = {shape(text): text for (text,) in sent if own.search(text)}, Linter(dialect="snowflake")
    assert len(shapes) > 6
    assert [text for text in shapes.values() if linter.parse_string(text).violations] == []


@pytest.mark.long
def test_a_stream_trigger_says_why_it_skips_and_when_its_stream_ages(account, deploy, sql, cli):
    sql("create table public.events (id int)")
    shop = deploy(Sql("a", "select 1"), trigger=OnChange(HasData(Changes("public.news", of="public.events"))))
    piste = cli(shop)
    assert shop.pause().changed
    skipped = piste("run shop", *JSON)
    assert (skipped.code, skipped.json["outcome"], "no changes" in skipped.json["reason"]) == (0, "skipped", True)
    assert piste("run shop --force", *JSON).json["outcome"] == "succeeded"

    sql("insert into public.events values (1)")
    account.clock.advance(timedelta(days=88))
    ageing = piste("status shop", *JSON)
    assert (ageing.code, [stream["stale"] for stream in ageing.json["streams"]]) == (0, [False])
    assert piste("status shop --strict").code == 3
    assert " goes stale at " in piste("run shop --step a").err
