"""After a rebuild or an unload, a load's table is what a fresh one would be that had the same deliveries."""

import pytest

from piste import (
    Append,
    DeleteInsert,
    Imported,
    Json,
    NotNull,
    Overwrite,
    OverwritePartition,
    Pipeline,
    Scd2,
    Transform,
    Upsert,
)
from piste.client import ClientError
from piste.client.corrections.lineage import Lineage
from piste.client.corrections.loads import files_of
from tests.runtime.corrections.running import correct
from tests.runtime.files.test_deliveries import Shop, csv, load
from tests.runtime.files.test_landing import land, zipped
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.sweeps import some_of

BY_KEY = "1,c 2,a 3,a"
# Each write, with what it makes of "1,a 2,a 3,a" and then "1,c 3,a". A star marks a version that is current.
WRITES = {
    "append": (Append(), "1,a 1,c 2,a 3,a 3,a"),
    "overwrite": (Overwrite(), "1,c 3,a"),
    "partition": (OverwritePartition("id"), BY_KEY),
    "replace": (DeleteInsert("id"), BY_KEY),
    "upsert": (Upsert("id"), BY_KEY),
    "deletes": (Upsert("id", timestamp="day", delete_when="v = 'x'"), BY_KEY),
    "versions": (Scd2("id", close_missing=True), "1,a 1,c* 2,a 3,a*"),
    "dated": (Scd2("id", timestamp="day"), "1,a 1,c* 2,a* 3,a*"),
}


class Corrected(Shop):
    def correct(self, plan, **options):
        return "".join(correct(self.runner, plan, **options).values())

    def unload(self, *names, **options):
        assert self.correct(self.plan_unload(*names, **options)) == ""

    def rebuild(self, **options):
        return self.correct(self.plan_rebuild(*self.steps), **options)

    def prune(self, name):
        self.sql(f"remove @piste_shop.archive pattern = '.*{name}.*'")


@pytest.fixture
def shop(deploy, connect, tmp_path):
    return Corrected(deploy, connect, tmp_path)


def test_a_table_is_as_if_the_delivery_had_never_come_and_then_as_if_it_had_stayed(shop):
    tried = some_of(WRITES, always=WRITES.keys() - {"replace", "upsert"}, count=0)  # other tests here unload those
    options = {
        "columns": {"id": "int", "v": "string", "day": "date"},
        "computed": {"day": "dateadd(day, ascii(v), '2026-01-01'::date)"},
        "file_column": "file",
        "loaded_at_column": "at",
    }
    shop.deploy(*(load(WRITES[name][0], f"t_{name}", files=f"{name}?.csv", **options) for name in tried))
    for number, rows in enumerate(("1,a 2,a 3,a", "1,x 2,z 4,b", "1,c 3,a")):
        shop.put({f"{name}{number}.csv": rows for name in tried})
    assert shop.run() == ""
    before = {name: shop.rows(f"raw.t_{name}") for name in tried}

    shop.unload("*1.csv")
    for name in tried:
        write, expected = WRITES[name]
        star = "case when is_current <> (valid_to is null) then '?' when is_current then '*' else '' end"
        rows = shop.rows(
            f"(select id || ',' || v || {star if isinstance(write, Scd2) else repr('')} from raw.t_{name})"
        )
        assert " ".join(row for (row,) in rows) == expected, name

    shop.unload("*1.csv", undo=True)
    assert {name: shop.rows(f"raw.t_{name}") for name in tried} == before  # with every file's name and every time
    assert shop.files().keys() == {"ARCHIVE"}


def test_files_from_an_archive_and_json_are_rebuilt_and_unloaded(shop):
    shop.deploy(load(Append(), preload=Imported()), load(DeleteInsert("id"), "j", files="*.json", format=Json()))
    land(shop, shop.folder / "first", {"eu.zip": zipped({"a.csv": csv("1,a"), "b.csv": csv("2,b")})})
    land(shop, shop.folder / "second", {"us.zip": zipped({"c.csv": csv("3,c")})})
    shop.deployed.put("1.json", '{"id": 1, "v": "a"}\n{"id": 2}\n')
    shop.deployed.put("2.json", '{"id": 1, "v": "b"}\n')
    assert shop.run() == ""
    shop.sql("update raw.t set v = 'mine'")
    shop.sql("delete from raw.j where id = 2")
    assert (shop.rebuild(), shop.table(), shop.table("j")) == ("", "1,a 2,b 3,c", "1,b 2,None")
    shop.unload("a.csv", "2.json")
    assert (shop.table(), shop.table("j")) == ("3,c", "1,a 2,None")


def test_an_overwrite_goes_back_to_a_superseded_snapshot_and_needs_no_earlier_one(shop):
    shop.deploy(load(Overwrite()))
    shop.load({"1.csv": "1,a"})
    shop.put({"2.csv": "2,b"})
    shop.load({"3.csv": "3,c"})
    shop.prune("1.csv")
    shop.unload("3.csv")
    assert shop.table() == "2,b"
    assert "the rows of 1.csv" in shop.plan_unload("2.csv").losses[0].text


@pytest.mark.long
def test_a_file_stands_for_its_delivery_and_a_duplicate_of_another_part_takes_its_place(shop):
    shop.deploy(load(Append(), tolerate=1))
    shop.load({"a.csv": "1,a no,a", "b.csv": "2,bad"})
    shop.load({"b.csv": "2,bad"})
    shop.load({"a.csv": "1,a no,a", "b.csv": "2,good"})
    assert "`piste unload shop b.csv`" in shop.warnings()
    with pytest.raises(ClientError, match=r"b.csv came to raw.t in 2 deliveries; choose with --delivery") as refusal:
        shop.plan_unload("b.csv")
    first = [str(refusal.value).splitlines()[1].split()[0]]
    plan = shop.plan_unload("b.csv", deliveries=first)
    assert "whole delivery, so this includes a.csv" in plan.notes[0]
    assert shop.correct(plan) == shop.rebuild() == ""
    assert shop.table() == "1,a 2,good"
    assert shop.sql("select file, line from piste_shop.rejects") == [("a.csv", 3)]

    shop.sql("truncate table raw.t")
    replay = shop.replay(archived=True)
    assert (replay.moved, list(replay.left)) == (["a.csv", "b.csv"], ["a.csv", "b.csv"])
    assert (shop.run(), shop.table()) == ("", "1,a 2,good")
    shop.load({"b.csv": "2,bad"})  # on purpose
    assert shop.rebuild() == ""
    assert shop.table() == "1,a 2,bad 2,good"


def test_a_late_file_does_not_bring_an_unloaded_one_back_and_nor_does_a_stage_that_keeps_it(shop):
    shop.deploy(load(Upsert("id"), expect=[NotNull("v")]))
    kept = {"stage": "public.box", "keep_files": True}
    shop.put({"1.csv": "1,"})
    assert "1.csv was rejected" in shop.run()
    shop.deploy(load(Upsert("id"), **kept))
    shop.put_plainly({"2.csv": "2,bad"})
    assert shop.run() == ""
    shop.load({"3.csv": "3,c"})
    shop.unload("2*")
    shop.replay()
    assert (shop.run(), shop.table()) == ("", "1,None 3,c")


def test_a_rebuild_uses_todays_load_and_leaves_the_rows_if_a_file_no_longer_loads(shop):
    shop.deploy(load(Append(), computed={"run": ":run_id"}, columns={"id": "int", "v": "string", "run": "string"}))
    for number, rows in enumerate(("1,a 2,a", "1,b", "3,")):
        shop.load({f"{number}.csv": rows})
    runs = dict(shop.sql("select v, run from raw.t"))
    today = {
        "columns": {"id": "int", "v": "string", "run": "string", "twice": "int"},
        "computed": {"run": ":run_id", "twice": "id * 2"},
        "post_sql": ["delete from raw.u where id = 2", "create or replace table public.seen as select v from raw.u"],
        "expect": [NotNull("v")],
        "renamed_from": "raw.t",
    }
    shop.deploy(load(Upsert("id"), "u", **today))
    assert "writing 2.csv failed: NotNull" in (error := shop.rebuild())
    assert "`piste unload shop 2.csv`" in error
    assert shop.table("u") == "1,a 1,b 2,a 3,None"
    shop.unload("2.csv")
    assert (shop.rows("raw.u"), shop.rows("public.seen")) == ([(1, "b", runs["b"], 2)], [("b",)])


def test_what_no_archive_has_is_lost_only_with_consent_and_an_append_unloads_without(shop):
    shop.deploy(load(Append()))
    shop.sql("insert into raw.t values (1, 'a')")
    shop.put({"old.csv": "5,old"})
    shop.load({"bad.csv": "1,a 2,b"})
    shop.prune("old.csv")
    shop.unload("bad.csv")
    assert shop.table() == "1,a 5,old"
    shop.unload("bad.csv", undo=True)
    assert shop.table() == "1,a 1,a 2,b 5,old"
    shop.sql("alter table raw.t add column note string")
    shop.sql("update raw.t set note = 'mine' where id = 2")
    assert "lacks 1 row of bad.csv" in shop.correct(shop.plan_unload("bad.csv"))

    losses = " ".join(loss.text for loss in shop.plan_rebuild("raw.t").losses)
    assert all(word in losses for word in ("old.csv", "before its first file", "column NOTE"))
    assert "--allow-data-loss" in shop.rebuild()
    assert shop.table() == "1,a 1,a 2,b 5,old"
    assert (shop.rebuild(allow_data_loss=True), shop.table()) == ("", "1,a 2,b")
    assert shop.plan_rebuild("raw.t").losses == []


def test_an_unload_refuses_to_lose_a_key_that_no_file_brought(shop):
    shop.deploy(load(Upsert("id")))
    shop.put({"1.csv": "1,a 2,a"})
    shop.load({"2.csv": "1,b 2,b 3,b"})
    shop.sql("insert into raw.t values (9, 'mine')")
    plan = shop.plan_unload("2.csv")
    assert "the rows of 1 key that no archived file has would be lost" in shop.correct(plan)
    shop.prune("2.csv")
    assert "2 keys that no archived file has would be lost, which may or may not be from 2.csv" in shop.correct(plan)
    assert (shop.correct(plan, allow_data_loss=True), shop.table()) == ("", "1,a 2,a")


@pytest.mark.parametrize(("write", "lost"), [(Upsert("id"), "1 key"), (Append(), "1 row")])
def test_hooks_on_its_own_table_do_not_hide_a_row_that_was_added_by_hand(shop, write, lost):
    marker = "insert into raw.t select 0, 'hook' where not exists (select 1 from raw.t where id = 0)"
    shop.deploy(load(write, post_sql=marker))
    shop.load({"1.csv": "1,a"})
    assert shop.rebuild() == ""
    shop.sql("insert into raw.t values (9, 'mine')")
    assert f"{lost} that" in shop.rebuild()
    assert shop.table() == "0,hook 1,a 9,mine"


def test_a_load_that_has_moved_is_rebuilt_from_both_archives(settings, database, account, connect):
    stack = RecordedStack(settings, database)

    def deploy(name):
        place = {"database": database, "warehouse": account.warehouse}
        resources, handle = record(lambda: Pipeline(name, steps=[load(Append())], **place).handle)
        stack.up(*resources)
        return Deployed(handle, connect())

    deploy("old").load("1.csv", "id,v\n1,a\n")
    new = deploy("new")
    new.load("2.csv", "id,v\n2,b\n")
    new.sql("delete from raw.t")
    assert new.rebuild("raw.t").outcome == "succeeded"
    assert new.rows("raw.t") == [(1, "a"), (2, "b")]


def test_many_files_cost_no_more_statements_than_a_few(shop):
    shop.deploy(load(Upsert("id")))
    shop.put({f"{number}.csv": f"{number},a" for number in range(60)})
    shop.load({"bad.csv": "7,bad"})
    shop.unload("bad.csv")
    assert shop.sql("select count(*), max(v) from raw.t") == [(60, "a")]
    assert len(shop.runner.sent) < 50


@pytest.mark.long
def test_a_killed_unload_leaves_the_table_and_its_record_old_or_new(shop):
    shop.deploy(load(Upsert("id")))
    shop.put({"1.csv": "1,a"})
    shop.load({"2.csv": "1,bad 2,bad"})
    plan = shop.plan_unload("2.csv")
    assert shop.correct(plan) == ""
    count, commit = len(shop.runner.sent), shop.runner.sent.index("COMMIT") + 1
    shop.unload("2.csv", undo=True)
    states, step = [], Lineage(plan.graphs, "unload").steps["raw.t"].description
    for point in (*some_of(range(1, commit), [commit - 1], 0), "COMMIT", *some_of(range(commit, count), count=1)):
        shop.correct(plan, dies_after=point)
        states.append((shop.table(), [file.outcome for file in files_of(plan.graphs[0], step).files][-1] == "unloaded"))
    assert set(states) == {("1,bad 2,bad", False), ("1,a", True)}
    assert shop.correct(plan) == ""
    assert (shop.run(), shop.table(), shop.files()) == ("", "1,a", {"ARCHIVE": ["1.csv", "2.csv"]})


def test_an_unload_brings_what_is_below_up_to_date_and_refuses_what_it_cannot_find(deploy):
    latest = Transform("mart.latest", sql="select id, max(v) as v from raw.t group by 1", write=Upsert("id"))
    shop = deploy(load(Append()), latest, Transform("mart.total", sql="select count(*) as n from mart.latest"))
    shop.put("day_1.csv", "id,v\n1,a\n")
    shop.load("day_2.csv", "id,v\n1,b\n2,b\n")
    for names, options, message in (
        (["dya_2.csv"], {}, "no table has loaded a file called 'dya_2.csv'; did you mean 'day_2.csv'"),
        (["day_2.csv"], {"deliveries": ["0"]}, "no such file came in the delivery '0'; choose among"),
        ([], {}, "name the files to unload"),
    ):
        with pytest.raises(ClientError, match=message):
            shop.plan_unload(*names, **options)
    assert [action.step for action in shop.plan_unload("day_2.csv").actions] == ["raw.t", "mart.latest", "mart.total"]
    result = shop.unload("day_2.csv")
    assert [step.error for step in result.failures] == []
    assert (shop.rows("mart.latest"), shop.rows("mart.total")) == ([(1, "a")], [(1,)])
    assert shop.status().problems == []
    assert "has already unloaded day_2.csv" in shop.plan_unload("day_2.csv").notes[0]
