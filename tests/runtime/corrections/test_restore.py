"""After a restore and a revert, the tables are those that the right program would have made."""

from datetime import timedelta
from threading import Event
from unittest.mock import patch

import pytest

from piste import (
    Ack,
    Append,
    Changes,
    Cron,
    DeleteInsert,
    Load,
    Overwrite,
    OverwritePartition,
    Scd2,
    Sql,
    Transform,
    Upsert,
)
from piste.client import ClientError
from piste.compile.pipelines import parts
from piste.local.core.session import Session
from tests.runtime.corrections.running import correct, run
from tests.support.in_process import Runner, crash_points
from tests.support.pipelines import RecordedStack
from tests.support.sweeps import EXHAUSTIVE, some_of

COLUMNS = {"id": "int", "v": "int"}
WRITES = {
    "append": Append(),
    "upsert": Upsert("id", timestamp="v", delete_when="v = 9"),
    "overwrite": Overwrite(),
    "partition": OverwritePartition("id"),
    "replace": DeleteInsert("id"),
    "versions": Scd2("id"),
}
LOADED = {
    "append": [(1, 1, 1), (1, 2, 2), (1, 3, 3), (2, 1, 1), (2, 9, 9), (3, 2, 2)],
    "upsert": [(1, 3, 3), (3, 2, 2)],
    "overwrite": [(1, 3, 3), (2, 9, 9)],
    "partition": [(1, 3, 3), (2, 9, 9), (3, 2, 2)],
    "replace": [(1, 3, 3), (2, 9, 9), (3, 2, 2)],
    "versions": [(1, 1, 1), (1, 2, 2), (1, 3, 3), (2, 1, 1), (2, 9, 9), (3, 2, 2)],
}


def load(name="a", factor=1, columns=COLUMNS, **options):
    options |= {"columns": columns | {"n": "int"}, "computed": {"n": f"v * {factor}"}}
    return Load(f"raw.{name}", files=f"{name}*.csv", **options)


def reader(name, source, factor=1, **options):
    """With the stream that it reads."""
    query = f"select id, v * {factor} as v from mid.new_{name} where metadata$action = 'INSERT'"
    stream = Changes(f"mid.new_{name}", of=source, **options)
    return Transform(f"mid.{name}", query, write=Append(), columns=COLUMNS), stream


def with_readers(deploy, steps, readers, **options):
    return deploy(*steps, *(step for step, _ in readers), streams=[stream for _, stream in readers], **options)


def last_run(shop):
    return shop.history(1)[0].id


def restore(shop, before, **options):
    result = shop.restore(before, **options)
    assert (result.outcome, result.failures) == ("succeeded", [])
    return result


def behind(shop):
    return {each.step: each.reason for each in shop.status().behind}


def test_every_strategy_ends_as_under_the_right_program_and_a_restore_can_be_undone(
    deploy, connect, settings, database, monkeypatch
):
    # A restore treats all tables alike. These have records that it must put back too, or their next load goes wrong.
    tried = some_of(WRITES, always=("append", "upsert", "versions"), count=0)
    stack = RecordedStack(settings, database)
    monkeypatch.setattr("tests.support.pipelines.RecordedStack", lambda *_: stack)

    def program(factor):
        return deploy(*(load(name, factor, write=WRITES[name]) for name in tried))

    def deliver(shop, day, rows):
        shop.load({f"{name}{day}.csv": f"id,v\n{rows}\n" for name in tried})

    def state():
        tables = {name: shop.rows(f"(select id, v, n from raw.{name})") for name in tried}
        files = shop.rows("(select file from piste_shop.files)")
        return tables, shop.rows("(select to_json(key_values) from piste_shop.deletes)"), files, shop.files()

    shop = program(1)
    deliver(shop, 1, "1,1\n2,1")
    before = state()
    deliver(shop := program(100), 2, "1,2\n3,2")
    first = last_run(shop)
    deliver(shop, 3, "1,3\n2,9")
    wrong = state()
    assert "raw.append" in shop.status().old_logic

    plan = shop.plan_restore(first[:8])
    assert plan.files == [f"{name}{day}.csv" for day in (2, 3) for name in sorted(tried)]
    assert "goes back from 6 rows to 2; will load append2.csv, append3.csv again" in str(plan.actions)
    restored = plan.run()
    assert (restored.outcome, state()[:3]) == ("succeeded", before[:3])
    assert shop.files()["INGESTING"] == sorted(plan.files)
    assert [each.correction == "restore" for each in shop.history()] == [True, False, False, False]

    runner = Runner(shop, connect)
    assert correct(runner, shop.plan_restore(restored.id)) == {}
    assert state() == wrong
    assert correct(runner, plan) == {}

    shop = program(1)
    assert shop.status().old_logic == []  # the revert claims no old rows
    [warning] = [each for each in stack.warnings if "logic" in each and "raw.append" in each]
    assert "If `piste status` then warns of old logic, use `piste rebuild shop raw.append`" in warning
    assert shop.run().error is None
    assert state() == ({name: LOADED[name] for name in tried}, *wrong[1:])
    assert shop.status().problems == []


def test_files_load_again_without_their_ack_and_plain_uploads_stay_apart(deploy, connect, tmp_path):
    shop = deploy(load("a", write=Overwrite()), load("b", write=Overwrite(), preload=Ack("b.done")))
    runner, runs = Runner(shop, connect), []
    for day in (1, 2):
        (tmp_path / f"a{day}.csv").write_text(f"id,v\n{day},1\n")
        shop.sql(f"put file://{tmp_path}/a{day}.csv @piste_shop.incoming")
        shop.put(f"b{day}x.csv", f"id,v\n{day},1\n")
        shop.put({f"b{day}y.csv": f"id,v\n{day},2\n", "b.done": ""})
        runs.append(run(runner, "raw.a", "raw.b"))
    assert correct(runner, shop.plan_restore(runs[0])) == {}
    assert shop.rows("raw.a") == shop.rows("raw.b") == []
    assert shop.run().error is None
    assert (shop.rows("raw.a"), shop.rows("raw.b")) == ([(2, 1, 1)], [(2, 1, 1), (2, 2, 2)])


@pytest.mark.long
def test_streams_give_each_change_once(deploy, connect, sql):
    steps = "raw.a", "mid.own", "mid.added", "mid.theirs"
    sql("create table public.theirs (id int, v int)")

    def program(factor):
        readers = [reader("own", "raw.a", factor), reader("added", "raw.a", factor, append_only=True)]
        return with_readers(deploy, [load(write=Upsert("id"))], [*readers, reader("theirs", "public.theirs", factor)])

    def tables():
        return [shop.rows(f"mid.{name}") for name in ("own", "added", "theirs")]

    shop = program(1)
    sql("insert into public.theirs values (1, 1)")
    shop.put("a1.csv", "id,v\n1,1\n")
    very_first = run(runner := Runner(shop, connect), *steps)
    sql("insert into public.theirs values (2, 2)")
    sql("grant select on stream mid.new_theirs to role public")
    program(100).load("a2.csv", "id,v\n1,2\n2,2\n")
    first, wrong = last_run(shop), tables()
    sql("insert into public.theirs values (3, 3)")

    program(1)
    restored = restore(shop, first)
    assert (tables(), shop.status().problems) == ([[(1, 1)]] * 3, [])
    assert "PUBLIC" in str(sql("show grants on stream mid.new_theirs"))
    assert shop.run().error is None
    assert tables() == [[(1, 1), (1, 2), (2, 2)], [(1, 1), (2, 2)], [(1, 1), (2, 2), (3, 3)]]

    assert correct(runner, shop.plan_restore(restored.id)) == {}
    assert shop.run().error is None
    assert tables() == [*wrong[:2], [*wrong[2], (3, 3)]]
    assert (list(shop.files()), shop.status().problems) == (["ARCHIVE"], [])

    assert correct(runner, shop.plan_restore(very_first)) == {}
    run(runner, *steps)
    assert tables() == [[(1, 2), (2, 2)], [(1, 2), (2, 2)], [(1, 1), (2, 2), (3, 3)]]


@pytest.mark.long
def test_changes_that_waited_are_read_again_or_their_reader_is_held_in_each_of_chained_graphs(deploy, monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 4)
    shop = with_readers(deploy, [load()], [reader("all", "raw.a"), reader("added", "raw.a", append_only=True)])
    shop.load("a1.csv", "id,v\n1,1\n")
    shop.sql("insert into raw.a values (2, 2, 2)")
    shop.load("a2.csv", "id,v\n3,3\n")
    plan = shop.plan_restore(last_run(shop))
    assert len(plan.graphs) == 2
    assert ["held for `piste rebuild`" in action.text for action in plan.actions] == [False, True, False]
    assert "mid.added is held" in plan.run().warnings[0]
    assert (shop.rows("raw.a"), shop.rows("mid.all")) == ([(1, 1, 1), (2, 2, 2)], [(1, 1)])
    assert "piste rebuild shop mid.added" in str(shop.start().result().warnings)
    assert (shop.rows("mid.all"), shop.rows("mid.added")) == ([(1, 1), (2, 2), (3, 3)], [(1, 1)])
    assert list(behind(shop)) == ["mid.added"]
    assert shop.rebuild("mid.added", allow_data_loss=True).outcome == "succeeded"
    assert shop.rows("mid.added") == shop.rows("mid.all")


def test_an_unload_is_undone_but_a_file_that_came_since_stays_unloaded(deploy, connect):
    runner = Runner(shop := deploy(load()), connect)
    for day in (1, 2):
        shop.put(f"a{day}.csv", f"id,v\n{day},{day}\n")
        last = run(runner, "raw.a")
    assert correct(runner, shop.plan_unload("a1.csv", "a2.csv")) == {}
    assert correct(runner, shop.plan_restore(last)) == {}
    run(runner, "raw.a")
    assert shop.rows("raw.a") == [(1, 1, 1)]
    assert (correct(runner, shop.plan_rebuild("raw.a")), shop.rows("raw.a")) == ({}, [(1, 1, 1)])


def test_tables_and_columns_that_came_since_are_named_and_a_rewritten_column_needs_consent(deploy, connect):
    told = Sql("tell", "create or replace table public.told as select 1 as n")
    shop = deploy(load("a"), load("b"), told)
    shop.put({"a1.csv": "id,v\n1,1\n", "b1.csv": "id,v\n1,1\n"})
    run(runner := Runner(shop, connect), "raw.a", "raw.b")
    first = run(runner, "tell")
    shop.sql("insert into raw.a values (2, 2, 2)")
    wider, more = (
        load("a", columns=COLUMNS | {"id": "string"}, allow_data_loss=True),
        load("b", columns=COLUMNS | {"more": "int"}),
    )
    deploy(wider, more, told, Transform("mart.b", "select id from raw.b", write=Append()))
    shop.put("b2.csv", "id,v,more\n2,2,2\n")
    run(Runner(shop, connect), "raw.b", "mart.b")

    plan = shop.plan_restore(first)
    actions = {action.step: action.text for action in plan.actions}
    assert "keeps the new MORE, with no values" in actions["raw.b"]
    assert actions["mart.b"] == "was made since, so its 2 rows will be deleted"
    assert any("what tell did since stays, as in PUBLIC.TOLD" in note for note in plan.notes)
    with pytest.raises(ClientError, match=r"raw\.a: time travel has no values of ID"):
        plan.run()
    assert len(shop.rows("raw.a")) == 2
    restore(shop, first, allow_data_loss=True)
    assert (shop.rows("(select id, more from raw.b)"), shop.rows("mart.b")) == ([(1, None)], [])
    assert "piste rebuild shop raw.a" in behind(shop)["raw.a"]


@pytest.mark.long
@pytest.mark.own_account
def test_windows_are_owed_again_and_what_is_out_of_reach_is_refused(account, deploy, sql):
    sql("create table public.told (at timestamp_ltz)")

    def program(value):
        hours = Transform("mart.hours", f"select hour(:window_start) as h, {value} as v", write=Append())
        return deploy(hours, Sql("tell", "insert into public.told select :window_start"), trigger=Cron("0 * * * *"))

    def state():
        return shop.rows("mart.hours"), len(shop.rows("public.told")), shop.status().state

    shop = program(1)
    account.clock.advance(timedelta(minutes=70))
    program(2)
    account.clock.advance(timedelta(hours=2))
    runs = [each.id for each in reversed(shop.history())]
    assert "is owed again" in str(shop.plan_restore(runs[1]).notes)
    restore(shop, runs[1])
    assert state() == ([(0, 1)], 3, "paused")
    assert "it has not written" in behind(shop)["mart.hours"]
    later = deploy(
        Sql("work", "select 1"), name="later", trigger=Cron("0 * * * *"), upstream=[vars(shop.handle) | {"format": 1}]
    )
    later.pause()
    hour = ("2030-01-01T02:00", "2030-01-01T03:00")
    assert "has not published" in later.start(window=hour).result().reason
    program(1)
    shop.backfill(*hour)
    assert later.start(window=hour).result().outcome == "succeeded"
    shop.resume()
    account.clock.advance(timedelta(hours=1))
    right = [(0, 1), (1, 1), (2, 1), (3, 1)], 4, "started"
    assert state() == right

    sql("alter table mart.hours set data_retention_time_in_days = 0")
    with pytest.raises(ClientError, match=r"time travel on \w+\.MART\.HOURS does not reach .* no run can be restored"):
        shop.restore(runs[2])
    assert state() == right


def test_a_restore_waits_for_a_run_that_may_overlap_and_takes_it_back_too(deploy, connect):
    shop = deploy(Transform("mart.log", "select 1 as n", write=Append()), trigger=Cron("0 0 29 2 *"), overlap=True)
    shop.run()
    second = run(Runner(shop, connect), "mart.log", "finalizer")
    plan, dispatch, is_writing, is_awaited, asked = (
        shop.plan_restore(second),
        Session.dispatch,
        Event(),
        Event(),
        [],
    )

    def overlapping(session, text):
        if session.task_run and not is_writing.is_set() and text.startswith("INSERT INTO MART.LOG"):
            is_writing.set()
            is_awaited.wait(120)
        elif session.task_run and is_writing.is_set():
            if asked[-1:] == [text]:  # the restore's gate asks again for the runs in flight
                is_awaited.set()
            asked.append(text)
        return dispatch(session, text)

    with patch.object(Session, "dispatch", overlapping):
        slow = shop.start()
        assert is_writing.wait(120)
        restored = plan.start(is_awaited.set).result()
    assert (is_awaited.is_set(), slow.result().outcome, restored.outcome) == (True, "succeeded", "succeeded")
    assert shop.rows("mart.log") == [(1,)]


def test_a_dropped_table_or_a_pruned_file_names_the_earliest_run_that_works(deploy, connect):
    shop, runs = deploy(load(), Transform("mart.a", "select * from raw.a")), []
    runner = Runner(shop, connect)
    for day, steps in ((1, ["raw.a", "mart.a"]), (2, ["raw.a"]), (3, ["raw.a"])):
        shop.put(f"a{day}.csv", f"id,v\n{day},1\n")
        runs.append(run(runner, *steps))
    shop.sql("remove @piste_shop.archive pattern = '.*a1.csv.*'")
    with pytest.raises(ClientError, match=f"lacks 1 file .* a1.csv; the earliest that works is --before {runs[1]}"):
        shop.restore(runs[0])
    shop.sql("create or replace table mart.a clone mart.a")
    with pytest.raises(ClientError, match=r"MART\.A was dropped and made again"):
        shop.restore(runs[2])
    with pytest.raises(ClientError, match="has no run 'nonsense'"):
        shop.restore("nonsense")
    assert len(shop.rows("raw.a")) == 3


@pytest.mark.long
def test_a_restore_that_dies_leaves_whole_tables_and_the_next_run_is_right(deploy, connect, sql):
    sql("create table public.theirs (id int, v int)")
    shop = with_readers(deploy, [load()], [reader("own", "raw.a"), reader("theirs", "public.theirs")])
    steps, runner = ("raw.a", "mid.own", "mid.theirs"), Runner(shop, connect)

    def sizes():
        return sql("select (select count(*) from raw.a), (select count(*) from mid.own), count(*) from mid.theirs")[0]

    def deliver(number):
        sql(f"insert into public.theirs values ({number}, 1)")
        shop.put(f"a{number}.csv", f"id,v\n{number},1\n")
        assert runner.run(*steps) == {}

    def restore_second(**options):
        [(loaded_by,)] = sql("select run_id from piste_shop.files where file = 'a2.csv'")
        return correct(runner, shop.plan_restore(loaded_by), **options)

    def has_copied(sent):
        return sent[-1].startswith("COPY FILES")

    def lacks_only_the_commit(sent):
        return "BEGIN TRANSACTION" in sent and sent[-1].startswith("INSERT") and "'restore'" in sent[-1]

    deliver(1)
    deliver(2)
    points = [has_copied, lacks_only_the_commit, "COMMIT"]
    if EXHAUSTIVE:
        assert restore_second() == {}
        points += crash_points(runner.sent)
        run(runner, *steps)
    for point in points:
        assert restore_second(dies_after=point) == {"gate": "died"}, point
        assert sizes() == ((1, 1, 1) if "COMMIT" in runner.sent else (2, 2, 2)), point
        assert runner.run(*steps) == {}, point
        assert (sizes(), shop.files()) == ((2, 2, 2), {"ARCHIVE": ["a1.csv", "a2.csv"]}), point
