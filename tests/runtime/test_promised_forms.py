"""Pipelines work on an account that does only what Snowflake's documentation promises."""

import time

import pytest

from piste import Append, Changes, HasData, Json, Load, Python, Task, TaskGraph, Transform
from piste.client import DeployedPipeline
from piste.client.pipelines import retries
from piste.client.statements import StageRunner
from piste.local.files.storage import InternalStorage
from piste.local.tasks.scheduler import Scheduler
from piste.sql.errors import StepFailed
from piste.sql.stages import copy_files, list_files, remove_files
from tests.runtime.test_grammar import unparsed
from tests.support import other_accounts
from tests.support.pipelines import RecordedStack, record

pytestmark = pytest.mark.local_only


@pytest.fixture
def plain(settings, database, account, connect):
    stack = RecordedStack(settings, database)

    def deploy(tasks):
        place = {"database": database, "schema": "public", "warehouse": account.warehouse}
        resources, handle = record(lambda: TaskGraph("nightly", tasks=tasks, **place).handle)
        stack.up(*resources)
        return DeployedPipeline(handle, connect())

    return deploy


def test_a_load_and_a_python_step_need_no_lenient_reading(deploy, monkeypatch, tmp_path):
    other_accounts.evaluate_every_branch(monkeypatch)
    other_accounts.refuse_the_time_in_values(monkeypatch)
    other_accounts.refuse_binds_in_calls(monkeypatch)
    other_accounts.drop_folders_of_named_files(monkeypatch)
    (module := tmp_path / "echo.py").write_text("def main(session, run):\n    return run['note']\n")
    note = 'it\'s \\ a "?"'
    shop = deploy(
        Load("raw.a", files="*.json", format=Json(), columns={"n": "int", "x": "float", "s": "string"}, tolerate=1),
        Python("echo", module),
        parameters={"note": note},
    )
    shop.load("a.json", '{"n": 1, "x": 1.5e0, "s": "text"}\n{"n": "one", "x": "much", "s": {"k": 1}}\n')
    assert shop.rows("raw.a") == [(1, 1.5, "text")]
    assert shop.files() == {"ARCHIVE": ["a.json"]}
    assert shop.last_audit("details:value::varchar", "echo") == (note,)
    described = dict(shop.sql(f"describe procedure {shop.handle.layout.name('RUN_STEP')}(varchar)"))
    assert "tzdata" in described.get("packages", "") + described.get("artifact_repository_packages", "")


@pytest.mark.long
def test_corrections_need_no_lenient_reading_and_their_statements_parse(deploy, database, monkeypatch):
    other_accounts.evaluate_every_branch(monkeypatch)
    other_accounts.refuse_the_time_in_values(monkeypatch)
    other_accounts.refuse_binds_in_calls(monkeypatch)
    other_accounts.drop_folders_of_named_files(monkeypatch)
    other_accounts.refuse_short_stream_names(monkeypatch)
    files = Load("raw.a", files="*.csv", columns={"id": "int"})
    when = HasData(Changes("raw.new", of=files))
    shop = deploy(files, Transform("mart.a", "select id from raw.new", write=Append(), when=when))
    shop.put("1.csv", "id\n1\n")
    shop.load("2.csv", "id\n2\n")
    unloaded = shop.unload("2.csv")
    assert (unloaded.failures, shop.rows("mart.a")) == ([], [(1,)])
    assert (shop.restore(unloaded.id).failures, shop.rows("mart.a")) == ([], [(1,), (2,)])
    assert (shop.rebuild("raw.a", downstream=True).failures, shop.rows("mart.a")) == ([], [(1,), (2,)])
    assert unparsed(shop, database, {"DELETE", "INSERT", "COPY"}) == []


def test_a_condition_names_its_streams_in_full(plain, sql, database, monkeypatch):
    other_accounts.refuse_short_stream_names(monkeypatch)
    sql("create table t (n int)")
    sql("create stream one on table t")
    sql("create stream two on table t")
    for stream, full in (("public.one", "ONE"), ("two", "TWO")):
        plain(
            {
                "first": Task("select 1"),
                "then": Task("select 2", after="first", when=f"system$stream_has_data('{stream}')"),
            }
        )
        assert f"system$stream_has_data('{database}.PUBLIC.{full}')" in sql('describe task "THEN"')[0]


def test_a_run_is_followed_through_a_gap_before_its_finalizer(plain, monkeypatch):
    monkeypatch.setattr("piste.client.pipelines.following._IDLE_SECONDS", 0)
    other_accounts.unlist_runs_before_finalizers(monkeypatch, gap=2)
    graph = plain({"first": Task("select 1"), "last": Task("select 1 / 0", finalizer=True)})
    assert graph.start().result().outcome == "failed"


def test_a_retry_that_is_slow_to_start_is_waited_for(plain, sql, monkeypatch):
    graph = plain({"first": Task("select * from late")})
    assert graph.start().result().outcome == "failed"
    sql("create table late (n int)")
    request, asked = Scheduler.request, []

    def queued(self, tasks, run):
        asked.append(time.monotonic())
        return request(self, tasks, run)

    monkeypatch.setattr(retries, "LOST_SECONDS", 0.2)
    monkeypatch.setattr(retries, "is_busy", lambda graphs: False)
    monkeypatch.setattr(Scheduler, "request", queued)
    monkeypatch.setattr(Scheduler, "blockers", lambda self, root: [root] if time.monotonic() < asked[0] + 2 else [])
    assert graph.retry().outcome == "succeeded"


@pytest.fixture
def stages(sql, connect, tmp_path):
    sql("create stage here")
    sql("create stage there")
    (tmp_path / "a.csv").write_text("1")
    sql(f"put file://{tmp_path}/a.csv @here/_1/ auto_compress = false")
    return StageRunner(connect())


def test_a_copy_that_is_not_reported_is_an_error(stages, monkeypatch):
    other_accounts.change_results(monkeypatch, "COPY FILES", lambda rows: [("_1/b.csv",)])
    with pytest.raises(StepFailed, match=r"did not confirm the copy of 1 file\(s\) from here to there"):
        copy_files(stages, ["_1/a.csv"], "here", "there")


def test_a_file_that_outlasts_its_removal_is_an_error_and_one_already_gone_is_not(stages, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(InternalStorage, "remove", lambda self, file: None)
        other_accounts.change_results(patch, "REMOVE", lambda rows: [])
        with pytest.raises(StepFailed, match=r"could not be removed from here, such as _1/a\.csv"):
            remove_files(stages, ["_1/a.csv"], "here")
    assert remove_files(stages, ["_1/a.csv", "_1/gone.csv"], "here") == ["here/_1/a.csv"]
    assert list_files(stages, "here") == {}
