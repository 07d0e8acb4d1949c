"""A rebuilt table is what a fresh deploy of today's logic makes of the same data."""

import time
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest

from piste import (
    Append,
    Changes,
    Column,
    Cron,
    DeleteInsert,
    Ending,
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


def error_of(result):
    return result.failures[0].error


def test_each_write_gives_what_a_fresh_deploy_does(deploy):
    writes = {
        "append": Append(),
        "upsert": Upsert("id", timestamp="at", delete_when="v < 0"),
        "replace": DeleteInsert("at"),
        "parts": OverwritePartition("at"),
        "versions": Scd2("id", timestamp="at"),
    }

    def program(schema, value):
        files = Load(f"{schema}.raw", files="*.csv", columns={"id": "int", "v": "int", "at": "date"})
        steps = [files, Transform(f"{schema}.total", f"select sum(v) as v from {schema}.append")]
        for name, write in writes.items():
            changes = Changes(f"{schema}.new_{name}", of=files, append_only=True)
            query = f"select id, {value} as v, at from {schema}.new_{name}"
            steps.append(Transform(f"{schema}.{name}", query, write=write, when=HasData(changes)))
        return deploy(*steps, name=schema)

    old, fresh = program("old", "v"), program("fresh", "v * 10")
    for shop in (old, fresh):
        shop.load("1.csv", "id,v,at\n1,1,2020-01-01\n2,2,2020-01-01\n2,2,2020-01-01\n")
        shop.load("2.csv", "id,v,at\n1,5,2020-01-03\n2,-1,2020-01-03\n")
    old = program("old", "v * 10")
    assert sorted(old.status().old_logic) == sorted(f"old.{name}" for name in writes)
    succeeds(old.rebuild(*(f"old.{name}" for name in writes), downstream=True))
    for late in (None, "id,v,at\n2,7,2020-01-02\n3,3,2020-01-02\n"):
        for shop in (old, fresh) if late else ():
            shop.load("3.csv", late)
        for name in (*writes, "total"):
            assert old.rows(f"old.{name}") == fresh.rows(f"fresh.{name}"), name
    assert (old.status().problems, old.status().warnings) == ([], [])
    assert old.history()[1].correction == "rebuild"


def test_only_the_difference_is_written_so_grants_policies_and_streams_stay(deploy, add, sql):
    odd = "nullif(id, 1) as n, parse_json('[1, null]') as j, '2020-01-01 00:00 +02:00'::timestamp_tz as z"
    add(1, 1, 2, 3)
    shop = deploy(newer(f"{odd}, v"))
    assert shop.run().error is None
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


def test_a_failed_check_leaves_the_rows_the_columns_and_the_stream(deploy, add):
    add(1)
    shop = deploy(reader())
    shop.run()
    add(2)
    shop = deploy(reader("iff(id = 1, null, 'x')", expect=[NotNull("v")]))
    assert "--allow-data-loss" in error_of(replace(shop.plan_rebuild("mart.log"), losses=[]).run())
    assert "nothing was written" in error_of(shop.rebuild("mart.log", allow_data_loss=True))
    status = shop.status()
    assert (status.problems, status.unfinished) == ([], "piste rebuild shop mart.log --allow-data-loss")
    shop = deploy(reader())
    assert (shop.run().error, shop.rows("mart.log"), shop.status().warnings) == (None, [(1, 1), (2, 2)], [])
    shop = deploy(reader("'n' || v"))
    succeeds(shop.rebuild("mart.log", allow_data_loss=True))
    assert (shop.rows("mart.log"), shop.status().warnings) == ([(1, "n1"), (2, "n2")], [])


def test_a_column_that_is_no_longer_returned_goes_only_with_consent(deploy, add):
    add(1)
    deploy(newer("1 as extra, v")).run()
    shop = deploy(newer("v"))
    assert "the values of EXTRA would be lost" in error_of(replace(shop.plan_rebuild("mart.t"), losses=[]).run())
    succeeds(shop.rebuild("mart.t", allow_data_loss=True))
    assert shop.rows("mart.t") == [(1, 1)]


def test_a_change_that_arrives_meanwhile_is_neither_lost_nor_doubled(deploy, add, connect):
    add(1)
    shop = deploy(reader(), reader(name="mart.other"))
    runs, rebuilds = Runner(shop, connect), Runner(shop, connect)
    rebuilds.config = Request(token="t", correction=shop.plan_rebuild("mart.log").correction).config()
    dispatch, waiting = Session.dispatch, {}
    assert runs.run("mart.log", "mart.other") == {}

    def arriving(session, text):
        for moment in [moment for moment in waiting if text.startswith(moment)]:
            add(waiting.pop(moment))
        return dispatch(session, text)

    for number, moment in enumerate(["BEGIN TRANSACTION", "INSERT INTO PISTE_COPY_0", "INSERT INTO PISTE_ASIDE"], 1):
        add(2 * number)
        waiting[moment] = 2 * number + 1
        with patch.object(Session, "dispatch", arriving):
            assert (rebuilds.run("mart.log"), waiting) == ({}, {})
        assert runs.run("mart.log", "mart.other") == {}
        assert shop.rows("mart.log") == shop.rows("mart.other") == [(id, id) for id in range(1, 2 * number + 2)], moment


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


def test_what_cannot_be_made_again_needs_consent(deploy, add, sql):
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
    shop.run()
    for name in ("mart.snapshots", "mart.history"):
        with pytest.raises(ClientError, match=f"would lose .*{name}"):
            shop.rebuild(name)
    with pytest.raises(ClientError, match="'own' cannot be rebuilt"):
        shop.rebuild("own")
    succeeds(shop.rebuild("mart.keys", "mart.log"))
    sql("delete from public.source where id = 1")
    add(3)
    errors = {step.name: step.error for step in shop.rebuild("mart.keys", "mart.log", "mart.now").failures}
    assert {name: error.partition(" would be lost")[0][-5:] for name, error in errors.items()} == {
        "mart.keys": "1 key",
        "mart.log": "1 row",
    }
    assert shop.rows("mart.keys") == shop.rows("mart.log") == [(1, 1), (2, 2)]
    succeeds(shop.rebuild("mart.keys", "mart.log", allow_data_loss=True))
    assert shop.rows("mart.keys") == shop.rows("mart.log") == shop.rows("mart.now") == [(2, 2), (3, 3)]


def test_a_step_below_is_held_until_it_is_rebuilt_or_accepted(deploy, add, sql):
    def program(value):
        below = [SqlView("mart.seen", "select * from mart.t"), newer(name="mart.copy", source="mart.seen")]
        told = Ending("tell", on_success="insert into public.told select 1")
        return deploy(newer(value, columns={"id": "int", "v": "int"}), *below, reader(of="mart.t"), endings=[told])

    sql("create table public.told (n int)")
    add(1)
    program("v").run()
    shop = program("v * 10")
    assert "runs will leave out mart.log, mart.copy" in shop.plan_rebuild("mart.t").notes[0]
    succeeds(shop.rebuild("mart.t", allow_data_loss=True))
    assert shop.rows("public.told") == [(1,)]
    assert "use `piste rebuild shop mart.log --downstream`" in str(shop.start().result().warnings)
    assert [each.step for each in shop.status().behind] == ["mart.log", "mart.copy"]
    succeeds(shop.rebuild("mart.log", allow_data_loss=True))
    succeeds(shop.rebuild("mart.copy", accept=True))
    add(2)
    assert (shop.run().error, shop.status().problems) == (None, [])
    assert (shop.rows("mart.log"), shop.rows("mart.copy")) == ([(1, 10), (2, 20)], [(1, 1), (2, 20)])


def test_rows_that_a_restore_could_not_put_right_cannot_be_accepted(deploy):
    shop, layout = deploy(newer("v")), Layout("PISTE_SHOP")
    position = held(Position(), layout, "mart.t", "whatever the words, --accept among them")
    for statement in inserts(layout, {POSITIONS: [position.row("mart.t")]}):
        shop.sql(statement)
    with pytest.raises(ClientError, match="cannot be accepted, because a restore could not put it right"):
        shop.rebuild("mart.t", accept=True)


def test_old_logic_is_told_of_until_it_is_accepted_also_through_a_view_and_a_rename(deploy, add):
    def program(value, name="mart.t", **options):
        view = SqlView("mart.seen", f"select id, {value} as v from public.source")
        return deploy(view, newer(name=name, source="mart.seen", **options))

    add(1)
    program("v").run()
    assert program("/* same */  V", expect=[NotNull("v")]).status().old_logic == []
    add(2)
    program("v + 1").run()
    shop = program("v", name="mart.u", renamed_from="mart.t")
    shop.run()
    assert "mart.u: its logic has changed, and older rows keep the old logic" in shop.status().warnings[0]
    succeeds(shop.rebuild("mart.u", accept=True))
    shop = program("v", name="mart.w", renamed_from="mart.u")
    add(3)
    shop.run()
    assert (program("v", name="mart.w").status().old_logic, shop.rows("mart.w")) == ([], [(1, 1), (2, 3), (3, 3)])
    with pytest.raises(ClientError, match="nothing to accept"):
        shop.rebuild("mart.w", accept=True)


def correcting(shop, connect, plan):
    runner = Runner(shop, connect)
    runner.config = Request(token="t", correction=replace(plan.correction, allow_data_loss=True)).config()
    return runner


def test_a_kill_after_any_statement_leaves_the_table_whole_and_the_stream_in_step(deploy, add, connect):
    add(1)
    shop = deploy(reader("v * (select max(v) from public.source)"))
    runner = correcting(shop, connect, shop.plan_rebuild("mart.log"))
    assert runner.run("mart.log") == runner.run("mart.log") == {}
    count, commit = len(runner.sent), runner.sent.index("COMMIT") + 1
    add(2)
    for point in some_of(range(1, count), always=(commit - 1, commit)):
        assert set(runner.run("mart.log", dies_after=point).values()) == {"died"}
        state = shop.rows("mart.log"), shop.sql("select count(*) from mart.log_changes")
        assert state == (([(1, 1)], [(1,)]) if point < commit else ([(1, 2), (2, 4)], [(0,)])), point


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
    runner = correcting(shop, connect, shop.plan_rebuild("mart.hours"))
    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        sql("update public.rate set v = null")
        assert "NotNull" in runner.run("mart.hours")["mart.hours"]
        assert (windows_made(), kept()) == (3, [])  # or the mended source would not be read
        sql("update public.rate set v = 1")
        in_second_lot = runner.sent.index("COMMIT") + 3
        runner.run("mart.hours", dies_after=in_second_lot)
        assert shop.rows("mart.hours") == [(0, 1), (1, 1), (2, 1)]
        assert [row[1] for row in sql(f"show grants on table piste_shop.{kept()[0]}")] == ["OWNERSHIP"]
        [(aside,)] = sql(f"select get_ddl('table', 'piste_shop.{kept()[0]}')")
        assert ("MASKING POLICY" in aside, "ROW ACCESS POLICY" in aside) == (True, True)
        assert (runner.run("mart.hours"), windows_made(), kept()) == ({}, 1, [])
        assert shop.rows("mart.hours") == [(0, 10), (1, 10), (2, 10)]

        runner.run("mart.hours", dies_after=in_second_lot)
        assert kept()
    assert correcting(shop, connect, shop.plan_rebuild("mart.hours", downstream=True)).run() == {}
    assert kept() == []

    runner = correcting(shop, connect, shop.plan_rebuild("mart.hours"))
    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        runner.run("mart.hours", dies_after="COMMIT")
    sql("create table piste_shop.rebuild_notes (n int)")
    assert len(kept()) == 2
    deploy.destroy()
    assert kept() == ["REBUILD_NOTES"]


def test_new_rows_do_not_hide_those_that_other_logic_would_lose(deploy):
    def program(value):
        return deploy(Load("raw.a", files="*.csv", columns={"id": "int", "v": "int"}), newer(value, source="raw.a"))

    program("v").load("1.csv", "id,v\n1,1\n2,2\n")
    shop = program("v * 10")
    plan = shop.plan_rebuild("mart.t")
    assert plan.losses == []
    shop.sql("delete from raw.a where id = 1")
    assert "erased come back from its files; it lacks 1 row" in shop.plan_rebuild("raw.a").notes[0]
    with pytest.raises(ClientError, match="what its sources no longer have"):
        shop.rebuild("mart.t")
    shop.sql("insert into raw.a values (3, 3), (4, 4)")
    unproven = replace(plan, correction=replace(plan.correction, whole_sources=[]))
    assert "2 rows would be lost" in error_of(unproven.run())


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
    runner = correcting(shop, connect, shop.plan_rebuild("mart.live"))
    with patch.object(progress, "WINDOWS_PER_COMMIT", 2):
        runner.run("mart.live", dies_after="COMMIT")
        assert (shop.rows("mart.live"), remembered()) == ([(1, 5, 0), (2, 5, 7)], [(3,)])
        assert runner.run("mart.live") == {}
    assert sum(text.startswith("INSERT INTO") and "public.events" in text for text in runner.sent) == 1
    assert (shop.rows("mart.live"), remembered()) == ([(2, 5, 7)], [(1,), (3,)])
    assert sql("show tables like 'REBUILD%' in schema piste_shop") == []


@pytest.mark.own_account
def test_a_held_step_and_those_below_sit_out_and_their_windows_stay_owed(account, deploy, add, sql):
    def program(value):
        hours = "select hour(:window_start) as h, count(*) as n from {}"
        steps = [
            newer(value),
            newer(name="mart.copy", source="mart.t"),
            SqlView("mart.seen", "select * from mart.copy"),
        ]
        for name, source in (("below", "mart.seen"), ("apart", "public.source")):
            steps.append(Transform(f"mart.{name}", hours.format(source), write=Append()))
        return deploy(*steps, trigger=Cron("0 * * * *"), suspend_after_failures=1)

    def published():
        return shop.sql("select count(*) from piste_shop.audit where kind = 'run' and details:complete::boolean")[0][0]

    add(1)
    program("v")
    account.clock.advance_to(at("01:10"))
    shop = program("v * 10")
    succeeds(shop.rebuild("mart.t", allow_data_loss=True))
    add(2)
    account.clock.advance_to(at("03:10"))
    assert (shop.rows("mart.below"), len(shop.rows("mart.apart")), published()) == ([(0, 1)], 3, 1)
    assert (shop.status().state, shop.status().behind[0].step) == ("started", "mart.copy")
    succeeds(shop.rebuild("mart.copy", accept=True))
    account.clock.advance_to(at("04:10"))
    assert (shop.rows("mart.below"), published()) == ([(0, 1), (1, 2), (2, 2), (3, 2)], 4)
    assert (len(shop.rows("mart.apart")), shop.status().problems) == (4, [])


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
    for hour, rows in enumerate(("1,1", "2,10", "1,0\n3,500"), start=1):
        shop.put(f"{hour}.csv", f"id,v\n{rows}\n")
        account.clock.advance_to(at(f"0{hour}:10"))
    assert "`piste rebuild shop mart.hours --accept`" in " ".join(shop.plan_unload("3.csv").notes)
    succeeds(shop.unload("3.csv"))
    assert (shop.rows("mart.copy"), shop.rows("mart.hours")) == ([(1, 1), (2, 10)], [(0, 1), (1, 11), (2, 510)])
    with pytest.raises(ClientError, match="hours: its snapshots"):
        shop.rebuild("mart.hours")
    succeeds(shop.rebuild("mart.hours", accept=True))
    account.clock.advance_to(at("04:10"))
    assert (shop.rows("mart.hours"), shop.rows("mart.total")) == ([(0, 1), (1, 11), (2, 510), (3, 11)], [(533,)])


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


def test_the_command_shows_its_plan_and_needs_an_answer(deploy, add, cli):
    add(1)
    deploy(newer()).run()
    piste = cli(shop := deploy(newer("v * 10")))
    assert piste("rebuild shop mart.t --dry-run --format json").json["actions"][0]["step"] == "mart.t"
    assert "pass --allow-data-loss" in piste("rebuild shop mart.t --yes").err
    assert "pass --yes" in piste("rebuild shop mart.t --allow-data-loss").err
    assert "did you mean 'mart.t'" in piste("rebuild shop mart.tt --yes").err
    assert shop.rows("mart.t") == [(1, 1)]
    assert "1 inserted, 1 deleted" in piste("rebuild shop mart.t --yes --allow-data-loss").out
    assert "rebuild" in piste("history shop -n 1").out


def test_a_step_that_reads_its_own_table_starts_from_an_empty_one_and_a_retry_finishes_it(deploy, add):
    def program(factor):
        query = f"select id, v * {factor} as v from public.source where id > (select nvl(max(t.id), 0) from Mart.T)"
        return deploy(Transform("mart.t", query, write=Append(), columns={"id": "int", "v": "int"}))

    add(1, 2)
    program(1).run()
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
