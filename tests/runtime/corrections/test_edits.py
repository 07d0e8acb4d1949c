"""A correction asks before it loses what an edit has touched, whether or not the number of rows shows the edit."""

from dataclasses import replace
from datetime import timedelta

import pytest

from piste import Append, Changes, Cron, Load, Returned, Sql, Transform
from piste.contract import edits
from piste.contract.positions import Position, Positions
from piste.runtime.run import finalizer
from tests.support.audits import at
from tests.support.in_process import Runner


def load(name, **options):
    return Load(f"raw.{name}", files=f"{name}*.csv", columns={"id": "int", "v": "int"}, **options)


def copy(name, value="v"):
    query = f"select id, {value} as v from raw.{name}"
    return Transform(
        f"mart.{name}", f"{query} where id > (select max(id) from mart.{name})", first_sql=query, write=Append()
    )


def losing(plan):
    return sorted(loss.step for loss in plan.losses)


@pytest.mark.long
def test_other_logic_needs_consent_below_each_kind_of_edit_until_the_step_is_rebuilt(deploy, sql):
    names = ["kept", "updated", "swapped", "stepped", "called"]

    def program(value):
        loads = [*map(load, names[:-1]), load("called", post_sql="call public.tidy()")]
        step = Sql("blank", "update raw.stepped set v = 0 where id = 1", after="raw.stepped")
        return deploy(*loads, step, *(copy(name, value) for name in names))

    sql("create procedure public.tidy() returns int language sql as 'begin update raw.called set v = 0; return 1; end'")
    shop = program("v")
    shop.load({f"{name}1.csv": "id,v\n1,1\n2,2\n" for name in names})
    sql("update raw.updated set v = 9 where id = 1")
    sql("delete from raw.swapped where id = 1")
    sql("insert into raw.swapped values (0, 0)")
    shop.load({"kept2.csv": "id,v\n3,3\n", "updated2.csv": "id,v\n3,3\n"})  # a later write hides no edit
    assert shop.plan_restore(shop.history(1)[0].id).run().failures == []  # nor does a restore, which is none itself
    shop = program("v * 10")
    steps = [f"mart.{name}" for name in names]
    assert losing(shop.plan_rebuild(*steps)) == sorted(steps[1:])
    assert shop.rebuild("mart.updated", allow_data_loss=True).failures == []
    assert shop.rows("mart.updated") == [(1, 90), (2, 20)]
    assert losing(program("v * 100").plan_rebuild("mart.updated", "mart.swapped")) == ["mart.swapped"]


def test_a_correction_of_an_edited_load_keeps_its_rows_and_the_history_below(deploy, sql):
    log = Transform("mart.log", "select id, v from raw.new where metadata$action = 'INSERT'", write=Append())
    shop = deploy(load("a"), log, streams=[Changes("raw.new", of="raw.a")])
    shop.load("a1.csv", "id,v\n1,1\n")
    assert shop.plan_rebuild("mart.log").notes == []
    sql("update raw.a set v = 9")
    shop.load("a2.csv", "id,v\n2,2\n")
    for plan in (shop.plan_rebuild("mart.log"), shop.plan_unload("a2.csv")):
        assert any(note.startswith("raw.a may have been edited") for note in plan.notes)
    [failure] = shop.rebuild("raw.a").failures
    assert "may have changed its table, and 1 row that its files do not make again would be lost" in failure.error
    [failure] = shop.unload("a2.csv").failures
    assert (failure.name, "--allow-data-loss" in failure.error) == ("mart.log", True)
    assert (shop.rows("raw.a"), shop.rows("mart.log")) == ([(1, 9)], [(1, 1), (1, 9), (2, 2)])


def test_an_edit_just_before_the_loads_own_commit_is_noticed(deploy, sql, connect):
    def edit(sent):
        if sent[-1] == "BEGIN TRANSACTION":
            sql("update raw.a set v = 9")

    shop = deploy(load("a"))
    shop.load("a1.csv", "id,v\n1,1\n")
    shop.put({"a2.csv": "id,v\n2,2\n", "a3.csv": "id,v\nbad,3\n"})
    assert "a3.csv was rejected" in Runner(shop, connect).run("raw.a", dies_after=edit)["raw.a"]
    assert "may have changed its table" in shop.rebuild("raw.a").failures[0].error
    assert shop.rows("raw.a") == [(1, 9), (2, 2)]


def test_a_run_does_not_pass_an_edit_off_as_the_work_of_an_earlier_task():
    found = Positions()
    found["a"] = Position(task_began_at=at("01:00"))
    found["b"] = Position(task_began_at=at("03:00"))
    rows = [{"STEP": step, "TASK": step, "STARTED_AT": at("03:00"), "ENDED_AT": at("03:05")} for step in found]
    finalizer._ends_of_tasks(found, rows, rows)
    assert (found["a"].task_ended_at, found["b"].task_ended_at) == (None, at("03:05"))


def test_the_rows_of_the_first_release_are_unloaded_without_consent_though_their_times_are_unknown(deploy, sql):
    shop = deploy(load("a", loaded_at_column="loaded_at"))
    shop.put({"a1.csv": "id,v\n1,1\n"})
    shop.load("a2.csv", "id,v\n2,2\n")
    sql("update piste_shop.files set written_at = null")
    sql("delete from piste_shop.positions")
    assert shop.unload("a2.csv").failures == []
    assert sql("select id from raw.a") == [(1,)]


@pytest.mark.own_account
def test_windows_that_one_task_catches_up_are_no_edits(account, deploy, sql):
    sql("create table public.switch as select 1 as n")
    switch = Sql("switch", "select max(n) from public.switch")
    hours = "select hour(convert_timezone('UTC', :window_start)) as h"
    step = Transform("mart.hours", hours, write=Append(), when=Returned(switch, above=0))
    shop = deploy(switch, step, trigger=Cron("0 * * * *"))
    for until, n in (("01:10", 0), ("03:10", 1)):
        account.clock.advance_to(at(until))
        sql(f"update public.switch set n = {n}")
    shop.backfill(at("02:00"), at("03:00"), force=True)
    account.clock.advance_to(at("04:10"))
    assert shop.rows("mart.hours") == [(0,), (1,), (2,), (3,)]
    assert sql("select count(*) from piste_shop.audit where details:more::boolean") == [(1,)]
    assert sql("select step from piste_shop.positions where state:edited_at is not null") == []


@pytest.mark.parametrize(
    ("seconds", "ended", "is_own"),
    [(-1, 600, False), (300, 600, True), (601, 600, False), (30, None, True), (300, None, False)],
)
def test_a_version_is_the_steps_own_only_if_it_is_from_the_time_of_its_task(seconds, ended, is_own):
    began = at("03:00")
    position = Position(task_began_at=began, task_ended_at=ended and began + timedelta(seconds=ended))
    version = str(int(began.timestamp() + seconds) * 10**9)
    assert edits.is_own(position, version) == is_own
    assert edits.is_own(replace(position, version_found=version), version)
