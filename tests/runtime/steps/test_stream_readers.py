"""A stream's reader gets every row once, or is reported as behind."""

from datetime import timedelta

import pytest

from piste import (
    Append,
    Changes,
    Cron,
    HasData,
    Load,
    Manual,
    OnChange,
    Overwrite,
    Pending,
    Python,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Upsert,
)
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.contract.descriptions import StreamReader
from piste.contract.task_bodies import description_in
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline
from tests.support.sweeps import EXHAUSTIVE

NEW = Changes("public.new", of="public.source")
QUERY = "select id, v from public.new"
CHANGES = "select id, v, metadata$action, metadata$isupdate from public.new"
DELETED = "metadata$action = 'DELETE' and not metadata$isupdate"
COLUMNS = {"id": "int", "v": "string"}


@pytest.fixture
def add(sql):
    sql("create table public.source (id int, v string)")
    return lambda *ids: sql("insert into public.source values " + ", ".join(f"({each}, 'a')" for each in ids))


def log(name="mart.log", stream=NEW, **options):
    return Transform(name, QUERY, write=Append(), when=HasData(stream), **options)


def reader(name, query=QUERY, **options):
    """One of several, each with a stream of its own."""
    stream = Changes(f"public.{name}_changes", of="public.source")
    options = {"write": Append(), "when": HasData(stream)} | options
    return Transform(f"mart.{name}", query.replace("public.new", stream.name), **options)


def after_run(shop, table="mart.log", **options):
    assert shop.start(**options).result().outcome == "succeeded"
    return sorted(row[0] for row in shop.rows(table))


def behind(shop):
    return {each.step: each.reason for each in shop.status().behind}


def compiled(*steps):
    return compile_pipeline(Pipeline("shop", steps=steps, streams=[NEW]), "owner")


@pytest.mark.parametrize(
    "second",
    [
        [Transform("mart.b", QUERY, write=Append())],
        [SqlView("mart.v", QUERY), Transform("mart.b", "select * from mart.v", write=Append())],
        [Sql("b", f"insert into mart.b {QUERY}")],
        [SqlView("mart.v", QUERY), Sql("b", "create table mart.b as select * from mart.v")],
    ],
)
def test_two_readers_of_one_stream_are_refused(second):
    with pytest.raises(DeclarationError, match=r"both read the stream PUBLIC\.NEW.*a Changes of its own"):
        compiled(log(), *second)


def test_a_step_that_only_looks_at_a_stream_is_no_second_reader():
    assert "COUNT" in compiled(log(), Sql("count", "select count(*) from public.new")).graphs[0]


def test_a_stream_is_kept_fresh_with_no_schedule_too():
    pipeline = compile_pipeline(Pipeline("shop", steps=[log()], trigger=Manual()), "owner")
    assert "PUBLIC.NEW" in pipeline.stream_keeper.when


def test_a_reader_must_say_how_it_writes():
    with pytest.raises(DeclarationError, match=r"reads the stream PUBLIC\.NEW and has no write="):
        compiled(Transform("mart.a", QUERY))
    assert compiled(Transform("mart.a", QUERY, write=Overwrite())).stream_keeper


def test_a_new_reader_has_each_row_once_after_its_first_run(deploy, add):
    add(1)
    first_sql = "select id, v from public.source"
    readers = [reader("plain"), reader("typed", columns=COLUMNS), reader("seeded", first_sql=first_sql)]
    shop = deploy(*readers)
    for ids in ([1, 2], [1, 2, 3]):
        add(ids[-1])
        assert shop.run().error is None
        assert [[row[0] for row in shop.rows(each.name)] for each in readers] == [ids] * 3


def test_a_reader_starts_again_if_its_table_is_dropped_and_not_if_rows_are_taken_from_it(deploy, add, sql):
    add(1)
    shop = deploy(log())
    assert after_run(shop) == after_run(shop) == [1]
    sql("drop table mart.log")
    assert after_run(shop) == [1]
    sql("delete from mart.log")
    add(2)
    assert after_run(shop) == [2]


@pytest.mark.own_account
@pytest.mark.parametrize("trigger", [Cron("0 6 * * *"), Manual()][: 2 if EXHAUSTIVE else 1])
def test_a_quiet_feed_keeps_its_stream(account, deploy, trigger):
    orders = Load("public.source", files="*.csv", columns=COLUMNS, preload=Pending())
    shop = deploy(orders, log(), trigger=trigger)
    shop.sql("alter table public.source set max_data_extension_time_in_days = 4")
    shop.load("1.csv", "id,v\n1,a\n")
    if isinstance(trigger, Cron):
        shop.sql("alter task piste_shop.shop_gate suspend")
    account.clock.advance(timedelta(days=6))
    shop.load("2.csv", "id,v\n2,a\n")
    assert shop.rows("mart.log") == [(1, "a"), (2, "a")]
    assert shop.status().streams == []


@pytest.mark.own_account
def test_changes_wait_for_longer_than_snowflakes_default_of_two_weeks(account, deploy, add):
    add(1)
    shop = deploy(log())
    assert after_run(shop) == [1]
    add(2)
    account.clock.advance(timedelta(days=16))
    assert after_run(shop) == [1, 2]
    assert behind(shop) == {}


@pytest.mark.own_account
def test_a_stale_stream_keeps_its_reader_behind_until_its_table_is_filled_again(account, deploy, add, sql):
    sql("alter table public.source set max_data_extension_time_in_days = 2")
    add(1)
    shop = deploy(log())
    assert after_run(shop) == [1]
    add(2)
    account.clock.advance(timedelta(days=3))
    assert "went stale; use `piste rebuild shop mart.log`" in behind(shop)["mart.log"]
    assert "piste rebuild shop mart.log" in shop.run().error
    sql("truncate table mart.log")
    assert after_run(shop, force=True) == [1, 2]
    assert shop.status().problems == []


def test_no_run_hides_that_a_stream_was_made_again(deploy, add, sql):
    add(1)
    shop = deploy(log())
    assert after_run(shop) == [1]
    add(2)
    sql("create or replace stream public.new on table public.source")
    assert "was made again" in behind(shop)["mart.log"]
    add(3)
    assert after_run(shop) == after_run(shop) == [1, 3]
    assert "was made again" in behind(shop)["mart.log"]
    sql("truncate table mart.log")
    assert (after_run(shop), behind(shop)) == ([1, 2, 3], {})


def test_a_step_whose_removal_is_reverted_is_behind_until_it_is_forced_by_name(deploy, add, sql, tmp_path):
    def copy(name):
        sql(f"create table public.{name} (id int, v string)")
        return f"insert into public.{name} select id, v from public.for_{name}"

    def logs(**options):
        return [after_run(shop, "public.copy", **options), [row[0] for row in shop.rows("public.job")]]

    (module := tmp_path / "copier.py").write_text(f"def main(session):\n    session.sql({copy('job')!r}).collect()\n")
    steps = [
        kind(name, code, when=HasData(Changes(f"public.for_{name}", of="public.source")))
        for kind, name, code in ((Sql, "copy", copy("copy")), (Python, "job", module))
    ]
    shop = deploy(*steps)
    add(1)
    assert (logs(), behind(shop)) == ([[1]] * 2, {})
    deploy(Sql("other", "select 1"))
    add(2)
    shop = deploy(*steps)
    assert [name for name, why in sorted(behind(shop).items()) if "was made again" in why] == ["copy", "job"]
    add(3)
    assert logs(force=True) == [[1, 3]] * 2
    assert [f"piste run --step {name} --force" in why for name, why in behind(shop).items()] == [True, True]
    assert (logs(steps=["copy", "job"], force=True), behind(shop)) == ([[1, 3]] * 2, {})


def test_a_step_whose_hook_has_missed_changes_is_behind_until_it_is_forced_by_name(deploy, add, sql):
    sql("create table public.log (id int, v string)")
    other = Changes("public.other", of="public.source")
    hooked = Transform(
        "mart.n", "select id from public.other", write=Append(), post_sql=f"insert into public.log {QUERY}"
    )
    shop = deploy(hooked, streams=[NEW, other])
    add(1)
    assert (after_run(shop, "public.log"), behind(shop)) == ([1], {})
    add(2)
    sql("create or replace stream public.new on table public.source")
    assert "was made again" in behind(shop)["mart.n"]
    assert after_run(shop, "mart.n") == [1, 2]
    assert "piste run --step mart.n --force" in behind(shop)["mart.n"]
    assert (after_run(shop, "public.log", steps=["mart.n"], force=True), behind(shop)) == ([1], {})


@pytest.mark.parametrize(
    "step",
    [
        Load("raw.a", files="*.csv", columns=COLUMNS, post_sql=f"insert into mart.b {QUERY}"),
        SqlView("mart.v", "select 1 as n", pre_sql=f"begin insert into mart.b {QUERY}; end"),
    ],
)
def test_the_hooks_of_any_step_are_followed(step):
    described = filter(None, (description_in(task.body) for task in compiled(step).graphs[0].values()))
    assert [read.name for each in described for read in each.hook_streams] == ["PUBLIC.NEW"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([Sql("a", f"begin insert into mart.b {QUERY}; end"), Sql("b", "call p()")], ["a"]),
        ([SqlView("mart.v", QUERY), Sql("a", "insert into mart.b select * from mart.v")], ["a"]),
        ([Sql("a", "call p()", when=HasData(NEW)), Sql("b", "call q()")], ["a"]),
        ([Sql("a", "call p()"), Sql("b", QUERY), Sql("c", "delete from mart.b")], ["a"]),
        ([log(), Sql("a", "call p()", when=HasData(NEW))], ["mart.log"]),
    ],
)
def test_a_stream_is_followed_by_the_steps_that_may_consume_it(steps, expected):
    described = filter(None, (description_in(task.body) for task in compiled(*steps).graphs[0].values()))
    assert [step.step for step in described if isinstance(step, StreamReader) and step.streams] == expected


def test_deletes_flow_and_a_key_that_comes_back_stays(direct, add, sql):
    add(1, 2, 3, 4)
    writes = {"live": Upsert("id", delete_when=DELETED), "versions": Scd2("id", delete_when=DELETED)}
    shop = direct(*(reader(name, CHANGES, write=write) for name, write in writes.items()))
    assert shop.run().error is None
    assert sql("select count(*) from mart.live") == sql("select count(*) from mart.versions") == [(4,)]
    sql("delete from public.source where id in (1, 2)")
    sql("insert into public.source values (2, 'back')")
    sql("update public.source set v = 'new' where id = 3")
    sql("update public.source set id = 5 where id = 4")
    assert shop.run().error is None
    current = sorted(sql("select id, v from mart.versions where is_current"))
    assert shop.rows("mart.live") == current == [(2, "back"), (3, "new"), (5, "a")]


def test_in_files_the_last_row_of_a_key_decides_whether_it_is_deleted(direct):
    shop = direct(Load("raw.a", files="*.csv", columns=COLUMNS, write=Upsert("id", delete_when="v = 'gone'")))
    shop.sql("insert into raw.a values (1, 'a'), (2, 'a'), (3, 'a')")
    shop.load("2.csv", "id,v\n1,gone\n2,gone\n2,back\n3,b\n3,gone\n4,gone\n5,\n")
    assert shop.rows("raw.a") == [(2, "back"), (5, None)]


def test_delete_when_may_name_only_the_steps_columns():
    with pytest.raises(DeclarationError, match="delete_when="):
        Transform("mart.a", QUERY, write=Upsert("id", delete_when=DELETED))


def test_a_stream_follows_a_view_through_runs_and_a_change_of_its_sql(deploy, add):
    def deployed(where):
        view = SqlView("mart.some", f"select id, v from public.source where {where}")
        return deploy(view, log(stream=Changes("public.new", of=view)))

    add(1, 20)
    shop = deployed("id < 10")
    assert after_run(shop) == [1]
    add(2, 21)
    assert after_run(shop, force=True) == [1, 2]
    add(3, 4)
    shop = deployed("id < 10 and id <> 4")
    assert (after_run(shop), behind(shop)) == ([1, 2, 3], {})


def test_a_view_that_snowflake_cannot_track_is_refused():
    view = SqlView("public.source", "select id, max(v) as v from raw.a group by id")
    with pytest.raises(DeclarationError, match="which has GROUP BY"):
        compiled(view, log())


@pytest.mark.own_account
def test_a_trigger_leaves_a_stream_to_a_step_that_reads_it_unseen(account, deploy, add, sql):
    sql("create stream public.theirs on table public.source")
    sql("create view public.hidden as select id from public.theirs")
    add(1)
    step = Transform("mart.log", "select id from public.hidden", write=Append())
    shop = deploy(step, trigger=OnChange(HasData("public.theirs")))
    account.clock.advance(timedelta(minutes=2))
    assert shop.rows("mart.log") == [(1,)]
    add(2)
    account.clock.advance(timedelta(minutes=2))
    assert shop.rows("mart.log") == [(1,), (2,)]


@pytest.mark.local_only
def test_a_stream_that_a_run_makes_again_keeps_its_grants(deploy, add, sql):
    add(1)
    shop = deploy(log())
    sql("grant select on stream public.new to role public")
    before = sql("show streams like 'NEW' in schema public")[0]
    assert after_run(shop, force=True) == [1]
    after = sql("show streams like 'NEW' in schema public")[0]
    assert (after[0] > before[0], after[5]) == (True, before[5])
    assert ("SELECT", "PUBLIC") in [(row[1], row[5]) for row in sql("show grants on stream public.new")]
