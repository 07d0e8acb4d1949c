"""A rebuilt table is what a fresh deploy of today's logic makes of the same data."""

import time
from dataclasses import replace
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import pytest

from piste import (
    Append,
    Changes,
    Column,
    Cron,
    DeleteInsert,
    HasData,
    Load,
    NotNull,
    Overwrite,
    OverwritePartition,
    Pipeline,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Upsert,
)
from piste.client import ClientError
from piste.compile.pipelines import parts
from piste.contract.audit import inserts
from piste.contract.layout import POSITIONS, Layout
from piste.contract.positions import Position
from piste.contract.requests import Request
from piste.contract.restoring.survey import held
from piste.local.core.session import Session
from piste.runtime.corrections import progress
from tests.runtime.corrections.running import correct, run
from tests.runtime.histories.faults import Faults
from tests.support.audits import at
from tests.support.in_process import Runner
from tests.support.pipelines import RecordedStack, record
from tests.support.sweeps import some_of


@pytest.fixture
def add(sql):
    sql("create table public.source (id int, v int)")
    return lambda *ids: sql(f"insert into public.source values {', '.join(f'({id}, {id})' for id in ids)}")


def reader(value="v", name="mart.log", of="public.source", write=None, **options):
    changes = Changes(f"{name}_changes", of=of)
    query = f"select id, {value} as v from {name}_changes where metadata$action = 'INSERT'"
    return Transform(name, query, write=write or Append(), when=HasData(changes), **options)


def newer(value="v", name="mart.t", source="public.source", **options):
    query = f"select id, {value} as v from {source}"
    return Transform(
        name, f"{query} where id > (select max(t.id) from {name} t)", first_sql=query, write=Append(), **options
    )


def succeeds(result):
    assert [step.error for step in result.failures] == []
    return {step.name: step.rows for step in result.steps if step.outcome == "succeeded"}


def test_each_write_gives_what_a_fresh_deploy_does(deploy):
    writes = {
        "append": Append(),
        "upsert": Upsert("id", timestamp="at", delete_when="v < 0"),
        "replace": DeleteInsert("at"),
        "parts": OverwritePartition("at"),
        "versions": Scd2("id", timestamp="at"),
    }
    tried = some_of(writes, always=writes.keys() - {"replace"}, count=0)

    def program(value):
        files = Load("raw.a", files="*.csv", columns={"id": "int", "v": "int", "at": "date"})
        steps = [files, Transform("mart.total", "select sum(v) as v from mart.append")]
        for name in tried:
            changes = Changes(f"mart.new_{name}", of=files, append_only=True)
            query = f"select id, {value} as v, at from mart.new_{name}"
            steps.append(Transform(f"mart.{name}", query, write=writes[name], when=HasData(changes)))
        return deploy(*steps)

    def assert_tables(every_row, **keyed):
        for name in tried:
            ends = ", day(valid_from), day(valid_to), is_current" if name == "versions" else ""
            assert shop.rows(f"(select id, v, day(at){ends} from mart.{name})") == keyed.get(name, every_row), name
        assert shop.rows("mart.total") == [(sum(v for _, v, _ in every_row),)]

    shop = program("v")
    shop.put("1.csv", "id,v,at\n1,1,2020-01-01\n2,2,2020-01-01\n2,2,2020-01-01\n")
    shop.load("2.csv", "id,v,at\n1,5,2020-01-03\n2,-1,2020-01-03\n")
    shop = program("v * 10")
    assert sorted(shop.status().old_logic) == sorted(f"mart.{name}" for name in tried)
    succeeds(shop.rebuild(*(f"mart.{name}" for name in tried), downstream=True))
    rows = [(1, 10, 1), (1, 50, 3), (2, -10, 3), (2, 20, 1), (2, 20, 1)]
    versions = [(1, 10, 1, 1, 3, False), (1, 50, 3, 3, None, True), (2, -10, 3, 3, None, True), (2, 20, 1, 1, 3, False)]
    assert_tables(rows, upsert=[(1, 50, 3)], versions=versions)

    shop.load("3.csv", "id,v,at\n2,7,2020-01-02\n3,3,2020-01-02\n")  # older than the last row of its first key
    rows += [(2, 70, 2), (3, 30, 2)]
    assert_tables(rows, upsert=[(1, 50, 3), (3, 30, 2)], versions=[*versions, (3, 30, 2, 2, None, True)])
    status = shop.status()
    assert (status.problems, status.warnings, shop.history()[1].correction) == ([], [], "rebuild")


def test_only_the_difference_is_written_so_grants_policies_and_streams_stay(deploy, add, sql, connect):
    odd = "nullif(id, 1) as n, parse_json('[1, null]') as j, '2020-01-01 00:00 +02:00'::timestamp_tz as z"
    add(1, 1, 2, 3)
    shop = deploy(newer(f"{odd}, v"))
    run(Runner(shop, connect), "mart.t")
    sql("create masking policy public.hide as (v number) returns number -> iff(current_role() = 'PUBLIC', 0, v)")
    sql("alter table mart.t alter column v set masking policy public.hide")
    sql("grant select on table mart.t to role public")
    sql("create stream public.theirs on table mart.t")
    kept = ("show grants on table mart.t", "describe table mart.t", "select get_ddl('table', 'mart.t')")
    before = [shop.sql(each) for each in kept]
    shop = deploy(newer(f"{odd}, iff(id = 3, 30, v)"))
    assert "PUBLIC.THEIRS" in shop.plan_rebuild("mart.t").notes[0]
    assert succeeds(shop.rebuild("mart.t", allow_data_loss=True))["mart.t"] == {"inserted": 1, "deleted": 1}
    assert sorted(shop.sql("select v, metadata$action from public.theirs")) == [(3, "DELETE"), (30, "INSERT")]
    assert [shop.sql(each) for each in kept] == before
    assert shop.sql("show tables like 'PISTE%' in database") == []


@pytest.mark.long
def test_a_failed_check_leaves_the_rows_the_columns_and_the_stream(deploy, add, connect):
    add(1)
    deploy(reader()).run()
    add(2)
    shop = deploy(reader("iff(id = 1, null, 'x')", expect=[NotNull("v")]))
    assert "--allow-data-loss" in correct(Runner(shop, connect), shop.plan_rebuild("mart.log"))["mart.log"]
    assert "nothing was written" in shop.rebuild("mart.log", allow_data_loss=True).failures[0].error
    status = shop.status()
    assert (status.problems, status.unfinished) == ([], "piste rebuild shop mart.log --allow-data-loss")
    shop = deploy(reader())
    assert (shop.run().error, shop.rows("mart.log"), shop.status().warnings) == (None, [(1, 1), (2, 2)], [])
    shop = deploy(reader("'n' || v"))
    succeeds(shop.rebuild("mart.log", allow_data_loss=True))
    assert (shop.rows("mart.log"), shop.status().warnings) == ([(1, "n1"), (2, "n2")], [])


def test_a_column_that_is_no_longer_returned_goes_only_with_consent(deploy, add, connect):
    add(1)
    run(Runner(deploy(newer("1 as extra, v")), connect), "mart.t")
    shop = deploy(newer("v"))
    runner, plan = Runner(shop, connect), shop.plan_rebuild("mart.t")
    assert "the values of EXTRA would be lost" in correct(runner, plan)["mart.t"]
    assert (correct(runner, plan, allow_data_loss=True), shop.rows("mart.t")) == ({}, [(1, 1)])


def test_a_change_that_arrives_meanwhile_is_neither_lost_nor_doubled(deploy, add, connect):
    add(1)
    shop = deploy(reader(), reader(name="mart.other"))
    runner, plan, dispatch = Runner(shop, connect), shop.plan_rebuild("mart.log"), Session.dispatch
    run(runner, "mart.log", "mart.other")

    def arriving(session, text):
        for moment in [moment for moment in waiting if text.startswith(moment)]:
            add(waiting.pop(moment))
        return dispatch(session, text)

    # Only a change during the copy makes it read by time travel.
    for unread, waiting in (
        (2, {"BEGIN TRANSACTION": 3, "INSERT INTO PISTE_ASIDE": 4}),
        (5, {"INSERT INTO PISTE_COPY_0": 6}),
    ):
        add(unread)
        last = max(waiting.values())
        with patch.object(Session, "dispatch", arriving):
            assert (correct(runner, plan), waiting) == ({}, {})
        run(runner, "mart.log")
        assert shop.rows("mart.log") == [(id, id) for id in range(1, last + 1)]
    run(runner, "mart.other")
    assert shop.rows("mart.other") == shop.rows("mart.log")


@pytest.mark.own_account
def test_it_mends_a_stale_stream(account, deploy, add, sql):
    sql("alter table public.source set max_data_extension_time_in_days = 2")
    add(1)
    shop = deploy(reader())
    shop.run()
    add(2)
    account.clock.advance(timedelta(days=3))
    assert "piste rebuild shop mart.log" in shop.run().error
    succeeds(shop.rebuild("mart.log"))
    add(3)
    assert (shop.run().error, shop.status().problems) == (None, [])
    assert shop.rows("mart.log") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.own_account
def test_a_windowed_step_is_written_window_by_window_with_its_hooks(account, deploy, sql):
    sql("create table public.events as select column1::timestamp_ltz as at from values ('2030-01-01 00:30Z')")
    sql("insert into public.events values ('2030-01-01 01:10Z'), ('2030-01-01 01:20Z'), ('2030-01-01 02:20Z')")
    sql("create table public.told (n int)")

    def program(factor):
        query = f"select count(*) * {factor} as n from public.events where at >= :window_start and at < :window_end"
        hooks = ["update mart.hours set n = n + 1", "insert into public.told select count(*) from mart.hours"]
        steps = [Transform("mart.hours", query, write=Append(), post_sql=hooks), Transform("mart.last", query)]
        return deploy(*steps, trigger=Cron("0 * * * *"))

    program(1)
    account.clock.advance_to(at("02:10"))
    shop = program(100)
    shop.pause()
    succeeds(shop.rebuild("mart.hours", "mart.last", allow_data_loss=True))
    assert (shop.rows("mart.hours"), shop.rows("mart.last")) == ([(102,), (201,)], [(200,)])
    assert shop.rows("public.told") == [(1,), (2,), (2,)]
    shop.resume()
    account.clock.advance_to(at("03:10"))
    assert (shop.rows("mart.hours"), shop.status().problems) == ([(101,), (103,), (202,)], [])


def test_what_cannot_be_made_again_needs_consent(deploy, add, sql, connect):
    add(1, 2)
    everything = "select id, v from public.source"
    shop = deploy(
        Transform("mart.snapshots", everything, write=Append()),
        Transform("mart.history", everything, write=Scd2("id")),
        Transform("mart.keys", everything, write=Upsert("id")),
        Transform("mart.now", everything, write=Overwrite()),
        reader(),
        Sql("own", "select 1"),
    )
    runner, tables = Runner(shop, connect), ["mart.keys", "mart.log", "mart.now"]
    run(runner, "mart.snapshots", "mart.history", *tables)
    for name in ("mart.snapshots", "mart.history"):
        with pytest.raises(ClientError, match=f"would lose .*{name}"):
            shop.rebuild(name)
    with pytest.raises(ClientError, match="'own' cannot be rebuilt"):
        shop.rebuild("own")
    plan = shop.plan_rebuild("mart.keys", "mart.log")
    assert (plan.losses, correct(runner, plan)) == ([], {})
    sql("delete from public.source where id = 1")
    add(3)
    of_all = shop.plan_rebuild(*tables)
    assert of_all.losses == []
    errors = correct(runner, of_all)
    assert {name: error.partition(" would be lost")[0][-5:] for name, error in errors.items()} == {
        "mart.keys": "1 key",
        "mart.log": "1 row",
    }
    assert shop.rows("mart.keys") == shop.rows("mart.log") == [(1, 1), (2, 2)]
    assert correct(runner, plan, allow_data_loss=True) == {}
    assert shop.rows("mart.keys") == shop.rows("mart.log") == shop.rows("mart.now") == [(2, 2), (3, 3)]


def test_rows_that_a_restore_could_not_put_right_cannot_be_accepted(deploy):
    shop, layout = deploy(newer("v")), Layout("PISTE_SHOP")
    position = held(Position(), layout, "mart.t", "whatever the words, --accept among them")
    for statement in inserts(layout, {POSITIONS: [position.row("mart.t")]}):
        shop.sql(statement)
    with pytest.raises(ClientError, match="cannot be accepted, because a restore could not put it right"):
        shop.rebuild("mart.t", accept=True)


def test_old_logic_is_told_of_until_it_is_accepted_also_through_a_view_and_a_rename(deploy, add, connect):
    def program(value, name="mart.t", **options):
        view = SqlView("mart.seen", f"select id, {value} as v from public.source")
        return deploy(view, newer(name=name, source="mart.seen", **options))

    def write(shop, name="mart.t"):
        run(Runner(shop, connect), "mart.seen", name)

    add(1)
    write(program("v"))
    assert program("/* same */  V", expect=[NotNull("v")]).status().old_logic == []
    add(2)
    write(program("v + 1"))
    shop = program("v", name="mart.u", renamed_from="mart.t")
    write(shop, "mart.u")
    assert "mart.u: its logic has changed, and older rows keep the old logic" in shop.status().warnings[0]
    succeeds(shop.rebuild("mart.u", accept=True))
    shop = program("v", name="mart.w", renamed_from="mart.u")
    add(3)
    write(shop, "mart.w")
    assert (program("v", name="mart.w").status().old_logic, shop.rows("mart.w")) == ([], [(1, 1), (2, 3), (3, 3)])
    with pytest.raises(ClientError, match="nothing to accept"):
        shop.rebuild("mart.w", accept=True)


def test_a_kill_after_any_statement_leaves_the_table_whole_and_the_stream_in_step(deploy, add, connect):
    add(1)
    shop = deploy(reader("v * (select max(v) from public.source)"))
    rebuild = partial(correct, runner := Runner(shop, connect), shop.plan_rebuild("mart.log"), allow_data_loss=True)
    assert rebuild() == rebuild() == {}
    count, commit = len(runner.sent), runner.sent.index("COMMIT") + 1
    add(2)
    for point in some_of(range(1, count), always=(commit - 1, commit), count=1):
        assert set(rebuild(dies_after=point).values()) == {"died"}
        state = shop.rows("mart.log"), shop.sql("select count(*) from mart.log_changes")
        assert state == (([(1, 1)], [(1,)]) if point < commit else ([(1, 2), (2, 4)], [(0,)])), point


@pytest.mark.long
@pytest.mark.own_account
def test_a_rebuild_of_many_windows_goes_on_after_a_kill_and_leaves_nothing(account, deploy, sql, connect, database):
    def program(factor):
        query = f"select hour(convert_timezone('UTC', :window_start)) as h, v * {factor} as v from public.rate"
        policies = {"columns": {"v": Column(mask=f"{database}.public.m")}, "row_access": {f"{database}.public.r": "h"}}
        step = Transform("mart.hours", query, write=Append(), expect=[NotNull("v")], **policies)
        return deploy(step, trigger=Cron("0 * * * *"))

    def kept():
        return [row[1] for row in sql("show tables like 'REBUILD%' in schema piste_shop")]

    def windows_made():
        return sum(text.startswith("INSERT INTO") and "public.rate" in text for text in runner.sent)

    sql("create table public.rate as select 1 as v")
    sql("create masking policy public.m as (v number) returns number -> v")
    sql("create row access policy public.r as (h number) returns boolean -> true")
    program(1)
    account.clock.advance_to(at("03:10"))
    shop = program(10)
    shop.pause()
    sql(f"grant select on future tables in database {database} to role public")
    rebuild = partial(correct, runner := Runner(shop, connect), shop.plan_rebuild("mart.hours"), allow_data_loss=True)
    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        sql("update public.rate set v = null")
        assert "NotNull" in rebuild()["mart.hours"]
        assert (windows_made(), kept()) == (3, [])  # or the mended source would not be read
        sql("update public.rate set v = 1")
        in_second_lot = runner.sent.index("COMMIT") + 3
        rebuild(dies_after=in_second_lot)
        assert shop.rows("mart.hours") == [(0, 1), (1, 1), (2, 1)]
        assert [row[1] for row in sql(f"show grants on table piste_shop.{kept()[0]}")] == ["OWNERSHIP"]
        [(aside,)] = sql(f"select get_ddl('table', 'piste_shop.{kept()[0]}')")
        assert ("MASKING POLICY" in aside, "ROW ACCESS POLICY" in aside) == (True, True)
        assert (rebuild(), windows_made(), kept()) == ({}, 1, [])
        assert shop.rows("mart.hours") == [(0, 10), (1, 10), (2, 10)]

        rebuild(dies_after=in_second_lot)
        assert kept()
    other = shop.plan_rebuild("mart.hours", downstream=True)
    runner.config = Request(token="t", correction=replace(other.correction, allow_data_loss=True)).config()
    run(runner)  # only its gate
    assert kept() == []

    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        rebuild(dies_after="COMMIT")
    sql("create table piste_shop.rebuild_notes (n int)")
    assert len(kept()) == 2
    deploy.destroy()
    assert kept() == ["REBUILD_NOTES"]


def test_new_rows_do_not_hide_those_that_other_logic_would_lose(deploy, connect):
    def program(value):
        return deploy(Load("raw.a", files="*.csv", columns={"id": "int", "v": "int"}), newer(value, source="raw.a"))

    program("v").load("1.csv", "id,v\n1,1\n2,2\n")
    shop = program("v * 10")
    plan = shop.plan_rebuild("mart.t")
    assert plan.losses == []
    shop.sql("delete from raw.a where id = 1")
    assert "erased rows come back from its files; it lacks 1 row" in shop.plan_rebuild("raw.a").notes[0]
    with pytest.raises(ClientError, match="what its sources no longer have"):
        shop.rebuild("mart.t")
    shop.sql("insert into raw.a values (3, 3), (4, 4)")
    unproven = replace(plan, correction=replace(plan.correction, whole_sources=[]))
    assert "2 rows would be lost" in correct(Runner(shop, connect), unproven)["mart.t"]


def test_rows_that_were_deleted_by_hand_from_a_transform_above_are_lost_only_with_consent(deploy, add):
    def program(value):
        return deploy(newer(), newer(value, name="mart.copy", source="mart.t"))

    add(1, 2)
    program("v").run()
    shop = program("v * 10")
    assert shop.plan_rebuild("mart.copy").losses == []
    shop.sql("delete from mart.t where id = 1")
    with pytest.raises(ClientError, match="what its sources no longer have"):
        shop.rebuild("mart.copy")


@pytest.mark.own_account
def test_a_rebuild_that_remembers_deletes_goes_on_after_a_kill(account, deploy, sql, connect):
    def program(below):
        query = "select id, at, v from public.events where h = hour(convert_timezone('UTC', :window_start))"
        write = Upsert("id", timestamp="at", delete_when=f"v < {below}")
        return deploy(Transform("mart.live", query, write=write), trigger=Cron("0 * * * *"))

    def remembered():
        return sql("select key_values[0]::int from piste_shop.deletes where key_values is not null order by 1")

    rows = "(0, 1, 5, 0), (0, 3, 5, -1), (1, 2, 5, 7), (2, 1, 4, 7)"  # the last is older than the first
    sql(f"create table public.events (h, id, at, v) as select * from values {rows}")
    program(0)
    account.clock.advance_to(at("03:10"))
    shop = program(1)
    shop.pause()
    rebuild = partial(correct, runner := Runner(shop, connect), shop.plan_rebuild("mart.live"), allow_data_loss=True)
    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        rebuild(dies_after="COMMIT")
        assert (shop.rows("mart.live"), remembered()) == ([(1, 5, 0), (2, 5, 7)], [(3,)])
        assert rebuild() == {}
    assert sum(text.startswith("INSERT INTO") and "public.events" in text for text in runner.sent) == 1
    assert (shop.rows("mart.live"), remembered()) == ([(2, 5, 7)], [(1,), (3,)])
    assert sql("show tables like 'REBUILD%' in schema piste_shop") == []


@pytest.mark.long
@pytest.mark.own_account
def test_steps_below_sit_out_until_they_are_rebuilt_or_accepted_and_their_windows_stay_owed(account, deploy, add):
    def program(value):
        hours = "select hour(:window_start) as h, count(*) as n from {}"
        steps = [newer(value, columns={"id": "int", "v": "int"}), reader(of="mart.t")]
        steps += [SqlView("mart.seen", "select * from mart.t"), newer(name="mart.copy", source="mart.seen")]
        steps += [SqlView("mart.shown", "select * from mart.copy")]
        for name, source in (("below", "mart.shown"), ("apart", "public.source")):
            steps.append(Transform(f"mart.{name}", hours.format(source), write=Append()))
        return deploy(*steps, trigger=Cron("0 * * * *"), suspend_after_failures=1)

    def published():
        return shop.sql("select count(*) from piste_shop.audit where kind = 'run' and details:complete::boolean")[0][0]

    add(1)
    program("v")
    account.clock.advance_to(at("01:10"))
    shop = program("v * 10")
    assert "runs will leave out mart.log, mart.copy" in " ".join(shop.plan_rebuild("mart.t").notes)
    succeeds(shop.rebuild("mart.t", allow_data_loss=True))
    add(2)
    account.clock.advance_to(at("02:10"))
    assert (shop.rows("mart.below"), len(shop.rows("mart.apart")), published()) == ([(0, 1)], 2, 1)
    assert "use `piste rebuild shop mart.log --downstream`" in str(
        shop.sql("select details:warnings from piste_shop.audit")
    )
    status = shop.status()
    held = [each.step for each in status.behind if "--downstream`" in each.reason]
    assert (status.state, held) == ("started", ["mart.log", "mart.copy"])

    succeeds(shop.rebuild("mart.log", allow_data_loss=True))
    succeeds(shop.rebuild("mart.copy", accept=True))
    add(3)
    account.clock.advance_to(at("03:10"))
    assert shop.rows("mart.log") == [(1, 10), (2, 20), (3, 30)]
    assert shop.rows("mart.copy") == [(1, 1), (2, 20), (3, 30)]
    assert (shop.rows("mart.below"), published()) == ([(0, 1), (1, 3), (2, 3)], 3)
    assert (len(shop.rows("mart.apart")), shop.status().problems) == (3, [])


@pytest.mark.long
@pytest.mark.own_account
def test_an_unload_spares_snapshots_and_needs_no_consent_for_a_table_that_follows_deletes(account, deploy):
    raw = Load("raw.a", files="*.csv", columns={"id": "int", "v": "int"}, write=Upsert("id", delete_when="v = 0"))
    following = Upsert("id", delete_when="metadata$action = 'DELETE'")
    snapshot = "select hour(:window_start) as h, sum(v) as v from mart.copy"
    steps = [
        Transform("mart.copy", "select id, v, metadata$action from raw.changes", write=following),
        Transform("mart.hours", snapshot, write=OverwritePartition("h")),
        Transform("mart.total", "select sum(v) as v from mart.hours"),
    ]
    shop = deploy(raw, *steps, streams=[Changes("raw.changes", of=raw)], trigger=Cron("0 * * * *"))
    for hour, rows in enumerate(("1,1\n2,10", "1,0\n3,500"), start=1):
        shop.put(f"{hour}.csv", f"id,v\n{rows}\n")
        account.clock.advance_to(at(f"0{hour}:10"))
    assert "`piste rebuild shop mart.hours --accept`" in " ".join(shop.plan_unload("2.csv").notes)
    succeeds(shop.unload("2.csv"))
    assert (shop.rows("mart.copy"), shop.rows("mart.hours")) == ([(1, 1), (2, 10)], [(0, 11), (1, 510)])
    with pytest.raises(ClientError, match="hours: its snapshots"):
        shop.rebuild("mart.hours")
    succeeds(shop.rebuild("mart.hours", accept=True))
    account.clock.advance_to(at("03:10"))
    assert (shop.rows("mart.hours"), shop.rows("mart.total")) == ([(0, 11), (1, 510), (2, 11)], [(532,)])


def test_a_run_that_may_overlap_stays_out_of_a_rebuild(deploy, add, sql):
    add(1)
    shop, dispatch, reasons = deploy(newer(), trigger=Cron("0 0 29 2 *"), overlap=True), Session.dispatch, []
    audit = shop.handle.layout.name("AUDIT")
    skips = f"select details:reason::string from {audit} where kind = 'gate' and outcome = 'skipped'"

    def overlapping(session, text):
        if session.task_run and text.startswith("INSERT INTO PISTE_ASIDE"):
            sql(f"execute task {shop.handle.schema}.{shop.handle.root}")
            for _ in range(300):
                if found := shop.sql(skips):
                    reasons.extend(found)
                    break
                time.sleep(0.1)
        return dispatch(session, text)

    with patch.object(Session, "dispatch", overlapping):
        succeeds(shop.rebuild("mart.t"))
    assert (reasons, shop.rows("mart.t")) == ([("a correction of its tables was in flight",)], [(1, 1)])


def test_the_deploy_warns_only_of_a_change_of_logic(account, settings, database):
    stack = RecordedStack(settings, database)

    def warnings(value="v", computed="v + 1", columns=None, **options):
        columns = {"id": "int", "v": "int", "more": "int", "note": "string(5)"} | (columns or {})
        steps = [Load("public.source", files="*.csv", columns=columns, computed={"more": computed})]
        steps += [newer(value, **options), Transform("mart.all", f"select {value} as v from public.source")]
        stack.up(
            *record(lambda: Pipeline("shop", steps=steps, database=database, warehouse=account.warehouse).handle)[0]
        )
        return sorted(each.partition(":")[0] for each in stack.warnings if "its logic changes" in each)

    warnings()
    assert warnings("V -- the same\n", columns={"note": "string(9)"}, name="mart.u", renamed_from="mart.t") == []
    assert warnings("v + 1", "v + 2", {"note": "string(9)"}, name="mart.u") == ["mart.u", "public.source"]


def test_the_command_shows_its_plan_and_needs_an_answer(deploy, add, cli, connect):
    add(1)
    run(Runner(deploy(newer()), connect), "mart.t")
    piste = cli(shop := deploy(newer("v * 10")))
    assert piste("rebuild shop mart.t --dry-run --format json").json["actions"][0]["step"] == "mart.t"
    assert "pass --allow-data-loss" in piste("rebuild shop mart.t --yes").err
    assert "pass --yes" in piste("rebuild shop mart.t --allow-data-loss").err
    assert "did you mean 'mart.t'" in piste("rebuild shop mart.tt --yes").err
    assert shop.rows("mart.t") == [(1, 1)]
    assert "1 inserted, 1 deleted" in piste("rebuild shop mart.t --yes --allow-data-loss").out
    assert "rebuild" in piste("history shop -n 1").out


def test_a_step_that_reads_its_own_table_starts_from_an_empty_one_and_a_retry_finishes_it(deploy, add, connect):
    def program(factor):
        query = f"select id, v * {factor} as v from public.source where id > (select nvl(max(t.id), 0) from Mart.T)"
        return deploy(Transform("mart.t", query, write=Append(), columns={"id": "int", "v": "int"}))

    add(1, 2)
    run(Runner(program(1), connect), "mart.t")
    shop, faults = program(10), Faults()
    faults.broken.add("mart.t")
    with faults.injected():
        assert shop.rebuild("mart.t", allow_data_loss=True).outcome == "failed"
    assert shop.rows("mart.t") == [(1, 1), (2, 2)]
    succeeds(shop.retry())
    assert (shop.rows("mart.t"), shop.status().warnings) == ([(1, 10), (2, 20)], [])


def test_it_goes_on_through_chained_graphs(deploy, add, monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 3)
    add(1)
    deploy(newer(), newer(name="mart.copy", source="mart.t")).run()
    shop = deploy(newer("v * 10"), newer(name="mart.copy", source="mart.t"))
    assert len(shop.plan_rebuild("mart.t").graphs) == 2
    succeeds(shop.rebuild("mart.t", downstream=True, allow_data_loss=True))
    assert (shop.rows("mart.copy"), shop.status().warnings, shop.status().problems) == ([(1, 10)], [], [])
