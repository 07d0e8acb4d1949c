"""What a run sends, counted in the query history with each task's own statement."""

import re
from collections import defaultdict

import pytest

from piste import (
    Append,
    Changes,
    HasData,
    Json,
    Load,
    NoRows,
    NotNull,
    Pending,
    References,
    Returned,
    RowCount,
    Sql,
    SqlView,
    Transform,
    Unique,
    Upsert,
)

pytestmark = pytest.mark.local_only  # they read other sessions' statements from the history at once


def load(name, **options):
    return Load(f"raw.{name}", files=f"{name}*.csv", columns={"id": "int"}, **options)


def sent_by(shop):
    """Runs the pipeline, and gives each task's statements."""
    query = (
        "select query_id, session_id, query_text from table(information_schema.query_history(result_limit => 10000)) "
        f"where database_name = '{shop.handle.database}' order by start_time"
    )
    earlier, sessions = {row[0] for row in shop.sql(query)}, defaultdict(list)
    assert shop.run().error is None
    for id, session, text in shop.sql(query):
        if id not in earlier:
            sessions[session].append(text)
    named = (
        (re.match(r'CALL \S+RUN_STEP\(.*?^step = "(.*?)"', texts[0], re.S | re.M), texts) for texts in sessions.values()
    )
    return {step[1]: texts for step, texts in named if step}


def counts(sent):
    return {step: len(texts) for step, texts in sent.items()}


def test_each_task_of_a_run_with_files_and_of_one_with_none(deploy):
    shop = deploy(
        *(load("a", expect=NotNull("id")), load("b")),
        Transform("mart.a", "select id from raw.a"),
        Transform("mart.b", "select id from raw.b"),
    )
    shop.load({"a1.csv": "id\n1\n", "b1.csv": "id\n1\n"})
    shop.put("a2.csv", "id\n2\n")
    sent = sent_by(shop)
    expected = {"gate": 8, "raw.a": 14, "raw.b": 2, "mart.a": 6, "mart.b": 2, "finalizer": 5}
    assert counts(sent) == expected, sent
    assert shop.last_audit("rows_inserted, rows_deleted", "mart.a") == (2, 1)
    assert shop.last_audit("outcome, details:reason::varchar", "mart.b") == ("skipped", "up to date")
    sent = sent_by(shop)
    assert (list(sent), sum(counts(sent).values()) <= 8) == (["gate", "finalizer"], True), sent


def test_other_loads_and_a_keyed_transform(deploy):
    shop = deploy(
        *(load("reordered"), load("spaced")),
        Load("raw.j", files="*.json", format=Json(), columns={"id": "int"}),
        Transform("mart.keyed", "select id from raw.j", write=Upsert("id")),
    )
    shop.load({"1.json": '{"id": 1}'})
    shop.put({"reordered.csv": "v,id\na,1\n", "spaced.csv": "id\n 1\n", "2.json": '{"id": 2}'})
    expected = {"raw.reordered": 14, "raw.spaced": 15, "raw.j": 16, "mart.keyed": 6}
    assert counts(sent := sent_by(shop)).items() >= expected.items(), counts(sent)
    assert shop.rows("mart.keyed") == [(1,), (2,)]


def test_a_view_and_an_incremental_transform_do_not_ask_what_they_know(deploy, sql):
    sql("create table public.a as select 1 as id")
    newer = "select id from mart.seen where id > (select max(id) from mart.log)"
    shop = deploy(
        SqlView("mart.seen", "select id from public.a"),
        Transform("mart.log", newer, first_sql="select id from mart.seen", write=Append()),
    )
    assert shop.run().error is None
    sql("insert into public.a values (2)")
    sent = sent_by(shop)
    assert not [text for text in sent["mart.seen"] if text.startswith("CREATE SCHEMA")]
    assert sum(text.startswith("SHOW TABLES") for text in sent["mart.log"]) == 1
    shop.sql("drop schema mart")
    assert shop.run().error is None
    assert shop.sql("select id from mart.log order by 1") == [(1,), (2,)]


def test_only_a_step_that_returns_data_looks_for_policies(deploy, sql):
    sql("create table public.t as select 1 as id")
    quiet = {
        "count": "-- why\ninsert into public.t select 2",
        "status": "begin; insert into public.t select 3; commit",
        "flag": "select count(*) > 0 from public.t",
        "nothing": "select id from public.t where false",
    }
    sent = sent_by(deploy(*(Sql(*step) for step in quiet.items()), Sql("data", "select max(id) from public.t")))
    assert [step for step, texts in sent.items() if any("GET_DDL" in text for text in texts)] == ["data"]


def test_no_kind_of_step_starts_python_without_work(deploy):
    changes, no = Changes("raw.new_b", of="raw.b"), Sql("no", "select 0")
    reader = Transform("mart.log", "select id from raw.new_b", write=Append(), when=HasData(changes))
    shop = deploy(
        *(load("a"), load("b", preload=Pending()), reader, no),
        Sql("idle", "select 1", after="raw.b"),
        Transform("mart.copies", "select id from raw.b", write=Append()),
        Sql("follows", "select 1", after=[reader]),
        Sql("asks", "select 1", when=Returned(no, above=0)),
    )
    shop.load({"a1.csv": "id\n1\n", "b1.csv": "id\n1\n"})
    found = counts(sent_by(shop))
    without_work = ["raw.a", "raw.b", "mart.log", "idle", "mart.copies", "follows", "asks"]
    assert {step: found[step] for step in without_work} == dict.fromkeys(without_work, 2)
    [record] = shop.history(1)
    assert {step.name: step.reason or step.outcome for step in record.steps} == {
        "raw.a": "up to date",
        **dict.fromkeys(["raw.b", "idle", "mart.copies"], "no file waits"),
        **dict.fromkeys(["mart.log", "asks"], "its condition was false"),
        "follows": "not run",
        "no": "succeeded",
    }


def test_checks_cost_a_transform_no_more_than_one_statement(deploy):
    rules, related = [Unique("id"), NotNull("id")], References("id", table="raw.a")
    newer = "select id from raw.a where id > (select max(id) from mart.newer)"
    shop = deploy(
        load("a"),
        Transform("mart.plain", "select id from raw.a"),
        Transform("mart.checked", "select id from raw.a", expect=rules),
        Transform("mart.lenient", "select id from raw.a", expect=Unique("id", warn=True)),
        Transform("mart.warned", "select id from raw.a", expect=RowCount(min=9, warn=True)),
        Transform("mart.keyed", "select id from raw.a", write=Upsert("id")),
        Transform("mart.both", "select id from raw.a", write=Upsert("id"), expect=rules),
        Transform("mart.counted", "select id from raw.a", expect=[*rules, RowCount(min=1), related]),
        Transform("mart.related", "select id from raw.a", write=Upsert("id"), expect=[RowCount(min=1), related]),
        Transform(
            "mart.custom", "select id from raw.a", expect=NoRows("signs", "select 1 from mart.custom where id < 0")
        ),
        Transform("mart.newer", newer, first_sql="select id from raw.a", write=Upsert("id"), expect=rules),
        SqlView("mart.view", "select * from raw.a"),
        SqlView(
            "mart.checked_view", "select id from mart.view", expect=NoRows("signs", "select id from raw.a where id < 0")
        ),
    )
    shop.load({"a1.csv": "id\n1\n"})
    settled = {"plain": 5, "checked": 5, "keyed": 5, "both": 6, "counted": 5, "related": 6, "newer": 6}
    settled |= {"view": 2, "checked_view": 4, "lenient": 5}
    settled |= {"custom": 8, "warned": 11}  # both need a transaction, and a sample its tables' policies
    second = settled | {
        "plain": 6,
        "checked": 6,
        "keyed": 6,
        "both": 7,
        "counted": 6,
        "related": 7,
        "newer": 9,
        "lenient": 6,
        "custom": 9,
        "warned": 12,
    }
    for number, expected in enumerate((second, settled), 2):
        shop.put(f"a{number}.csv", f"id\n{number}\n")
        found = counts(sent := sent_by(shop))
        assert {name: found[f"mart.{name}"] for name in expected} == expected, sent
    assert {name: shop.rows(f"mart.{name}") for name in settled} == {name: [(1,), (2,), (3,)] for name in settled}
    with_work = {step for step, count in counts(sent_by(shop)).items() if count > 2}
    assert with_work == {"gate", "mart.newer", "finalizer"}  # a step that reads its own table always runs
