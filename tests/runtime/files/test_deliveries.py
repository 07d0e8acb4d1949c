"""Deliveries apply in the order of their arrival, and whole where rows are replaced, however the runs fall."""

import json
import re
import time

import pytest

from piste import (
    Ack,
    Append,
    ByFolder,
    ByName,
    DeclarationError,
    DeleteInsert,
    EachFile,
    Imported,
    Json,
    Load,
    NotNull,
    Overwrite,
    OverwritePartition,
    Scd2,
    Transform,
    Upsert,
)
from piste.client import DeployedPipeline
from piste.client.pipelines import uploads
from piste.contract import claims
from tests.runtime.files.test_landing import land, zipped
from tests.support.gates import Crash, run_gate
from tests.support.in_process import Runner
from tests.support.sweeps import EXHAUSTIVE


def load(write, name="t", **options):
    options = {"files": "*.csv", "columns": {"id": "int", "v": "string"}, **options}
    return Load(f"raw.{name}", write=write, **options)


def csv(rows):
    return "".join(f"{line}\n" for line in ["id,v", *rows.split()])


class Shop:
    """A pipeline whose loads run in this process. Files and tables are written as `1,a 2,b`."""

    def __init__(self, deploy, connect, folder):
        self._deploy, self._connect, self.folder = deploy, connect, folder

    def __getattr__(self, name):
        return getattr(self.deployed, name)

    def deploy(self, *loads):
        self.deployed, self.steps = self._deploy(*loads), [each.name for each in loads]
        self.runner = Runner(self.deployed, self._connect)
        self.sql("create stage if not exists public.box")

    def put(self, files):
        self.deployed.put({name: csv(rows) for name, rows in files.items()})

    def written(self, path, rows):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(csv(rows))
        return file

    def put_plainly(self, files, stage="public.box"):
        for path, rows in files.items():
            self.sql(
                f"put 'file://{self.written(path, rows)}' '@{stage}/{path[: path.rfind('/') + 1]}' overwrite = true"
            )

    def run(self, *steps):
        return "".join(self.runner.run(*steps or self.steps).values())

    def load(self, files):
        self.put(files)
        assert self.run() == ""

    def table(self, name="t"):
        return " ".join(f"{row[0]},{row[1]}" for row in self.sql(f"select id, v from raw.{name} order by 1, 2"))

    def warnings(self, step="raw.t"):
        return " ".join(json.loads(self.last_audit("details:warnings", step)[0] or "[]"))

    def behind(self):
        return " ".join(each.reason for each in self.status().behind)


@pytest.fixture
def shop(deploy, connect, tmp_path):
    return Shop(deploy, connect, tmp_path)


def next_second():
    """A stage tells a file's time in whole seconds."""
    time.sleep(1.01)


@pytest.mark.long
def test_content_that_comes_back_is_loaded_unless_it_would_repeat_rows(shop):
    writes = {"o": Overwrite(), "u": Upsert("id"), "s": Scd2("id"), "a": Append()}
    shop.deploy(*(load(write, name, files=f"{name}.csv") for name, write in writes.items()))
    for value, steps in (("A", ["raw.o", "raw.a"]), ("B", []), ("A", [])):  # the others take A and B in one run
        shop.put({f"{name}.csv": f"1,{value}" for name in writes})
        assert shop.run(*steps) == ""
        assert ("`piste unload shop " in shop.warnings("raw.a")) == (value == "B")
    assert [shop.table(name) for name in writes] == ["1,A", "1,A", "1,A 1,A 1,B", "1,A 1,B"]
    assert shop.sql("select v from raw.s where is_current") == [("A",)]
    assert "a.csv was not loaded: it is a duplicate" in shop.warnings("raw.a")
    outcomes = shop.sql("select outcome from piste_shop.files where file = 'a.csv' order by recorded_at")
    assert (outcomes, shop.files()["ARCHIVE"].count("a.csv")) == ([("loaded",), ("loaded",), ("duplicate",)], 2)


def test_a_table_that_was_emptied_by_hand_takes_its_files_again(shop):
    shop.deploy(load(Append()))
    shop.load({"a.csv": "1,a", "b.csv": "2,b"})
    shop.sql("truncate table raw.t")
    shop.load({"a.csv": "1,a"})
    shop.load({"a.csv": "1,a", "b.csv": "2,b"})
    assert shop.table() == "1,a 2,b"


def test_a_snapshot_supersedes_those_that_wait_before_it(shop):
    shop.deploy(load(Overwrite()))
    shop.put({"mon.csv": "1,old 2,gone"})
    run_gate(shop)
    shop.load({"tue.csv": "1,new"})
    assert (shop.table(), shop.warnings()) == ("1,new", "mon.csv was not loaded: it was superseded by tue.csv")
    mon, tue = shop.sql("select file, outcome, delivery from piste_shop.files order by arrived_at")
    assert (mon[:2], tue[:2]) == (("mon.csv", "superseded"), ("tue.csv", "loaded")) and mon[2] != tue[2]
    assert shop.files() == {"ARCHIVE": ["mon.csv", "tue.csv"]}


def test_one_put_is_one_delivery_and_all_of_it(shop):
    shop.deploy(load(Overwrite()))
    DeployedPipeline.put(shop.deployed, shop.written("eu/orders.csv", "1,eu"), shop.written("us/orders.csv", "2,us"))
    assert (shop.run(), shop.table()) == ("", "1,eu 2,us")
    shop.load({"p1.csv": "1,a", "p2.csv": "2,a"})
    shop.load({"p1.csv": "1,a"})
    assert shop.table() == "1,a"


def test_a_rejected_part_keeps_the_old_rows_and_the_table_behind(shop):
    shop.deploy(load(Overwrite()), Transform("mart.t", "select * from raw.t"))
    shop.sql("insert into raw.t values (1, 'a'), (2, 'a')")
    shop.put({"p1.csv": "1,b", "p2.csv": "x,b"})
    assert "p1.csv was rejected: its delivery loads whole or not at all, and has p2.csv" in shop.run("raw.t")
    shop.replay(files="p1.csv")
    assert "p2.csv was rejected: line 2" in shop.run("raw.t")
    assert shop.deployed.run().error is None
    assert shop.rows("mart.t") == [(1, "a"), (2, "a")]
    assert "raw.t is behind: p1.csv was rejected" in shop.status().problems[0]
    shop.deployed.load("all.csv", csv("1,b 2,b"))
    assert shop.status().problems == []


def test_a_table_lacks_a_rejected_file_until_it_is_mended_or_removed(shop):
    shop.deploy(load(Upsert("id")))
    shop.put({"a.csv": "x,a", "b.csv": "x,b"})
    shop.run()
    shop.load({"c.csv": "3,c"})
    assert shop.behind().startswith("a.csv was rejected")
    shop.load({"a.csv": "1,a"})
    assert shop.behind().startswith("b.csv was rejected")
    shop.sql("remove @piste_shop.rejected pattern = '.*b[.]csv.*'")
    assert shop.behind() == ""


def test_a_snapshot_without_rows_empties_the_table_only_if_allowed(shop):
    documents = load(Overwrite(), "j", files="*.json", format=Json(), allow_empty=True)
    shop.deploy(load(Overwrite()), documents)
    for name in "tj":
        shop.sql(f"insert into raw.{name} values (1, 'a')")
    shop.deployed.put({"b.csv": csv(""), "b.json": "[]"})
    assert "allow_empty=True" in shop.run()
    assert (shop.table(), shop.table("j")) == ("1,a", "")
    shop.deploy(load(Overwrite(), allow_empty=True), documents)
    shop.replay()
    assert (shop.run("raw.t"), shop.table()) == ("", "")


def test_files_apply_by_arrival_whatever_their_names(shop):
    shop.deploy(load(Upsert("id"), stage="public.box"))
    shop.put({"z.csv": "1,first 2,first 3,first 4,first"})
    next_second()
    shop.put_plainly({"p_31-01-2026.csv": "1,old 2,old"}, "piste_shop.incoming")
    shop.put_plainly({"q_31-01-2026.csv": "3,old 4,old"})
    next_second()
    shop.put_plainly({"p_01-02-2026.csv": "1,new"}, "piste_shop.incoming")
    shop.put_plainly({"q_01-02-2026.csv": "3,new"})
    assert (shop.run(), shop.table()) == ("", "1,new 2,old 3,new 4,old")


ON_TIME = {
    "append": (Append(), "1a 1a 1d 1long 2a 2c 2long 3a 4b"),
    "overwrite": (Overwrite(), "1d"),
    "partition": (OverwritePartition("id"), "1d 2c 3a 4b"),
    "upsert": (Upsert("id"), "1d 2c 3a 4b"),
    "scd2": (Scd2("id"), "1a 1long 1a 1d* 2a 2long 2c* 3a* 4b*"),
    "scd2_dated": (Scd2("id", timestamp="at"), "1a 1long 1a 1d* 2a 2long* 3a* 4b*"),
}
if EXHAUSTIVE:  # one is written as a partition is, and the test of an earlier release's paths replays the other
    ON_TIME["delete_insert"] = (DeleteInsert("id"), "1d 2c 3a 4b")
    ON_TIME["scd2_snapshot"] = (Scd2("id", close_missing=True), "1a 1long 1a 1d* 2a 2long 2c 3a 4b")


@pytest.mark.long
def test_a_replayed_file_ends_as_if_it_had_loaded_on_time(shop):
    def deploy(size):
        columns = {"id": "int", "v": f"varchar({size})", "day": "int", "at": "date"}
        options = {"columns": columns, "computed": {"at": "'2026-01-01'::date + day"}}
        shop.deploy(*(load(write, name, files=f"{name}-*", **options) for name, (write, _) in ON_TIME.items()))

    def put(day, rows):
        shop.deployed.put({f"{name}-{day}": "\n".join(["id,v,day", *rows.split()]) for name in ON_TIME})

    def rejected(*names):
        return re.findall(r"(\w+)-mon was rejected", shop.run(*(f"raw.{name}" for name in names)))

    deploy(1)
    put("sun", "1,a,1 2,a,1 3,a,1")
    put("mon", "1,long,2 2,long,2 4,b,2")
    put("tue", "1,a,3 2,c,1")
    # Some load the days after the rejected one in two runs, and the others in one.
    in_two = list(ON_TIME) if EXHAUSTIVE else ["overwrite", "scd2"]
    assert rejected(*in_two) == in_two
    put("wed", "1,d,4")
    assert rejected() == [name for name in ON_TIME if name not in in_two]
    deploy(9)
    shop.replay()
    assert (shop.run(), list(shop.files())) == ("", ["ARCHIVE"])
    for name, (write, expected) in ON_TIME.items():
        versions = f"select id || v || iff(is_current, '*', '') from raw.{name} order by id, valid_from"
        rows = shop.sql(versions if isinstance(write, Scd2) else f"select id || v from raw.{name} order by 1")
        assert " ".join(row for (row,) in rows) == expected, name


def test_a_late_file_is_rejected_if_what_came_after_it_is_gone(shop):
    shop.deploy(load(Upsert("id")))
    shop.put({"mon.csv": "1,old"})
    shop.load({"tue.csv": "1,new"})
    shop.sql("remove @piste_shop.archive pattern = '.*tue.*'")
    shop.replay(archived=True)
    assert "tue.csv must be written again, and that fails (it is no longer in the archive)" in shop.run()
    assert shop.table() == "1,new"


def test_a_late_file_takes_back_no_version_that_a_delivery_did_not_make(shop):
    shop.deploy(load(Upsert("id")))
    shop.load({"mon.csv": "1,a"})
    shop.sql("insert into raw.t values (2, 'by hand')")
    shop.deploy(load(Scd2("id")))
    shop.load({"tue.csv": "1,b"})
    shop.replay(archived=True, files="mon.csv")
    assert "versions that cannot be made again" in shop.run()
    assert shop.table() == "1,a 1,b 2,by hand"


def test_a_later_delivery_does_not_hide_that_one_breaks_an_expectation(shop):
    shop.deploy(load(Upsert("id"), expect=NotNull("v")))
    shop.put({"mon.csv": "1, 2,a"})
    shop.put({"tue.csv": "1,b"})
    assert "mon.csv was rejected: NotNull(v)" in shop.run()
    assert shop.table() == "1,b"


def test_files_that_may_be_parts_or_snapshots_wait_for_the_load_to_say(shop):
    def deploy(**options):
        writes = {"t": Overwrite(), "p": OverwritePartition("id")}
        shop.deploy(*(load(write, name, files=f"{name}*.csv", **options) for name, write in writes.items()))

    deploy()
    files = {f"{name}_{value}.csv": f"1,{value}" for name in "pt" for value in "ab"}
    shop.put_plainly(files, "piste_shop.incoming")
    assert ["delivery=EachFile()" in error for error in shop.runner.run(*shop.steps).values()] == [True, True]
    assert (shop.table(), shop.table("p"), shop.files()) == ("", "", {"INGESTING": list(files)})
    deploy(delivery=EachFile())
    assert (shop.run(), shop.table(), shop.table("p")) == ("", "1,b", "1,b")


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: load(Overwrite(), stage="public.box"), "say which with delivery="),
        (lambda: load(Scd2("id", close_missing=True), stage="public.box"), "say which with delivery="),
        (lambda: load(Overwrite(last_file=True), delivery=ByFolder()), "leave out that or delivery="),
        (lambda: load(Overwrite(), delivery=ByFolder(marker="_OK"), preload=Ack("done")), "leave out one"),
        (lambda: load(Append(), allow_empty=True), "leave out allow_empty="),
        (lambda: ByName("(a"), "not a regular expression"),
    ],
)
def test_a_grouping_that_is_missing_or_wrong_is_refused(declare, words):
    with pytest.raises(DeclarationError, match=words):
        declare()


@pytest.mark.parametrize("keep", [False, True], ids=["moved", "kept"])
def test_a_folder_loads_once_its_marker_is_there(shop, keep):
    delivery = ByFolder(marker="_SUCCESS")
    shop.deploy(load(Overwrite(), stage="public.box", delivery=delivery, keep_files=keep))
    shop.put_plainly({"out/x=1/part-0.csv": "1,a", "others/_SUCCESS": ""})
    assert (shop.run(), shop.table()) == ("", "")
    shop.put_plainly({"out/x=2/part-0.csv": "2,a", "out/_SUCCESS": "", "next/part-0.csv": "3,b"})
    assert (shop.run(), shop.table()) == ("", "1,a 2,a")
    assert len(shop.sql("list @public.box")) == (5 if keep else 2)
    shop.put_plainly({"out/x=2/part-0.csv": "2,c", "out/_SUCCESS": "again"})
    assert (shop.run(), shop.table()) == ("", "1,a 2,c" if keep else "2,c")


@pytest.mark.parametrize("grouping", [ByFolder(), ByName("[0-9]+")], ids=["folder", "name"])
@pytest.mark.parametrize(
    "write", [Overwrite(), OverwritePartition("id"), DeleteInsert("id"), Scd2("id", close_missing=True)]
)
def test_a_load_that_replaces_rows_needs_a_sign_that_its_group_is_whole(write, grouping):
    with pytest.raises(DeclarationError, match=r"nothing says when all parts .* marker= .* preload=Ack"):
        load(write, delivery=grouping)
    assert load(write, delivery=grouping, preload=Ack("done")).delivery == grouping
    assert load(Upsert("id"), delivery=grouping).delivery == grouping


@pytest.mark.parametrize("keep", [False, True], ids=["moved", "kept"])
def test_a_run_between_two_parts_of_a_named_delivery_writes_neither(shop, keep):
    delivery = ByName(r"_(\d+)\.", marker="*.done")
    shop.deploy(load(Overwrite(), stage="public.box", delivery=delivery, keep_files=keep))
    shop.put_plainly({"eu_1.csv": "1,a", "other.csv": "9,z", "all.done": ""})
    assert (shop.run(), shop.table()) == ("", "")
    shop.put_plainly({"us_1.csv": "2,a", "eu_2.csv": "1,b", "all_1.done": ""})
    assert (shop.run(), shop.table()) == ("", "1,a 2,a")
    shop.put_plainly({"us_2.csv": "2,b", "all_2.done": ""})
    assert (shop.run(), shop.table()) == ("", "1,b 2,b")


def test_one_ack_releases_several_named_deliveries_each_whole(shop):
    shop.deploy(load(Overwrite(), delivery=ByName(r"_(\d+)\."), preload=Ack("done")))
    shop.load({"eu_1.csv": "1,a", "other.csv": "9,z"})
    assert shop.table() == ""
    shop.put({"us_1.csv": "2,a", "eu_2.csv": "1,b", "us_2.csv": "x,b", "done": ""})
    assert "eu_2.csv was rejected" in shop.run()
    assert shop.table() == "1,a 2,a"
    assert "finds no delivery in its name" in shop.status().unmatched.files[0].reason


def test_parts_that_replace_no_rows_load_as_they_come_in_the_place_of_their_delivery(shop):
    shop.deploy(load(Upsert("id"), delivery=ByName(r"_(\d+)\.")))
    shop.put({"eu_1.csv": "1,a"})
    shop.load({"eu_2.csv": "2,b"})
    shop.load({"us_1.csv": "2,a 3,a"})
    assert shop.table() == "1,a 2,b 3,a"


def test_each_ack_releases_the_files_that_came_before_it(shop):
    shop.deploy(load(Overwrite(), preload=Ack("done")))
    for files in ({"a.csv": "1,a"}, {"done": ""}, {"b.csv": "2,b"}, {"c.csv": "3,c"}, {"done": ""}, {"d.csv": "4,d"}):
        shop.put(files)
    assert (shop.run(), shop.table(), shop.files()["INCOMING"]) == ("", "2,b 3,c", ["d.csv"])


def test_an_upload_that_is_running_or_was_interrupted_replaces_nothing(shop, monkeypatch):
    def put(meanwhile, value):
        def watched(connection, target, files):
            if files[0].name.startswith("us/"):
                meanwhile()
            real(connection, target, files)

        real = uploads._put
        with monkeypatch.context() as patched:
            patched.setattr(uploads, "_put", watched)
            shop.written("day/eu/a.csv", f"1,{value}"), shop.written("day/us/a.csv", f"2,{value}")
            DeployedPipeline.put(shop.deployed, shop.folder / "day")

    def interrupt():
        raise Crash

    shop.deploy(load(Overwrite()))
    seen = []
    put(lambda: seen.append((shop.run(), shop.table())), "a")
    assert (seen, shop.run(), shop.table()) == ([("", "")], "", "1,a 2,a")
    with pytest.raises(Crash):
        put(interrupt, "b")
    assert list(shop.files()) == ["ARCHIVE"]

    monkeypatch.setattr(uploads._Sending, "take_back", lambda _: None)  # as when the process is killed
    with pytest.raises(Crash):
        put(interrupt, "c")
    assert (shop.run(), shop.table()) == ("", "1,a 2,a")
    shop.sql(shop.behind().partition("clear it away with ")[2])
    assert (shop.behind(), list(shop.files())) == ("", ["ARCHIVE"])


def test_an_upload_with_a_bad_archive_replaces_nothing(shop):
    shop.deploy(load(Overwrite(), preload=Imported()))
    good = zipped({"a.csv": csv("1,a")})
    land(shop, shop.folder / "first", {"eu.zip": good, "us.zip": b"damaged"})
    assert (shop.run(), shop.table()) == ("", "")
    assert "had a bad archive" in shop.behind()
    land(shop, shop.folder / "second", {"eu.zip": good, "us.zip": zipped({"a.csv": csv("2,a")})})
    assert (shop.run(), shop.table(), shop.behind()) == ("", "1,a 2,a", "")


def test_a_claimed_file_that_no_load_matches_any_more_is_reported_and_can_load(shop):
    shop.deploy(load(Append()))
    shop.put({"a.csv": "1,a"})
    run_gate(shop)
    shop.deploy(load(Append(), files="b*.csv"))
    for _ in ("before a run", "after one"):
        assert [file.name for file in shop.status().unmatched.files] == ["a.csv"]
        assert shop.run() == ""
    assert shop.files() == {"INCOMING": ["a.csv"]}
    shop.deploy(load(Append()))
    assert (shop.run(), shop.table()) == ("", "1,a")


def test_a_senders_folder_that_is_named_like_one_of_pistes_is_kept(shop):
    shop.deploy(load(Append(), stage="public.box", file_column="file"))
    folders = ["_0retry", "_20260101T000000000000Z"]
    for folder in folders:
        shop.written(f"day/{folder}/put.csv", "1,a")
        shop.put_plainly({f"{folder}/staged.csv": "1,a"})
        shop.put_plainly({f"{folder}/plain.csv": "1,a"}, "piste_shop.incoming")
    DeployedPipeline.put(shop.deployed, shop.folder / "day")
    assert shop.run() == ""
    names = [f"{folder}/{name}.csv" for folder in folders for name in ("plain", "put", "staged")]
    assert sorted(name for (name,) in shop.sql("select file from raw.t")) == names


def test_a_file_too_large_to_move_holds_only_its_own_delivery(shop, monkeypatch):
    monkeypatch.setattr(claims, "MAX_FILE_BYTES", 200)
    parts = load(Overwrite(), files="p*.csv", stage="public.box", delivery=ByFolder(marker="_OK"))
    shop.deploy(parts, load(Append(), "other", files="o*.csv"))
    shop.put_plainly({"d/p1.csv": "1,a", "d/p2.csv": " ".join(f"{n},{n**9}" for n in range(200)), "d/_OK": ""})
    shop.load({"o.csv": "1,a"})
    assert (shop.table(), shop.table("other")) == ("", "1,a")
    assert "d/p2.csv is held: it is larger than 5 GB" in shop.behind()


def test_a_namesake_that_arrives_during_the_removal_stays_or_is_reported(shop):
    shop.deploy(load(Append()))

    def arrive_in(folder):
        shop.put_plainly({"a.csv": "1,a"}, "piste_shop.incoming")
        late = {f"{folder}/a.csv": "2,b"}
        run_gate(shop, lambda sql: sql.startswith("REMOVE") and shop.put_plainly(late, "piste_shop.incoming"))

    arrive_in("later")
    assert shop.files()["INCOMING"] == ["later/a.csv"]
    shop.put_plainly({"b.csv": "3,c"}, "piste_shop.incoming")
    arrive_in("last")
    assert "last/a.csv.gz was removed as it arrived" in shop.last_audit("details", "gate")[0]


def test_the_paths_and_records_of_an_earlier_release_keep_their_deliveries_and_order(shop):
    shop.deploy(load(Scd2("id", close_missing=True)))
    mon, tue = (f"_2020010{day}T000000000000Z/" for day in (1, 2))
    shop.put_plainly({f"{tue}p1.csv": "1,b", f"{tue}p2.csv": "2,b"}, "piste_shop.ingesting")
    assert (shop.run(), shop.table()) == ("", "1,b 2,b")
    shop.sql("update piste_shop.files set delivery = null, arrived_at = null, written_at = null")
    shop.put_plainly({f"{mon}_20191231T000000000000Z0a1b2c3d/mon.csv": "1,a 3,a"}, "piste_shop.rejected")
    shop.put_plainly({"_20200103T000000000000Z0a1b2c3e/wed.csv": "1,c 2,b"}, "piste_shop.incoming")
    shop.replay()
    assert shop.run() == ""
    versions = shop.sql("select id || v, is_current from raw.t order by id, valid_from")
    assert versions == [("1a", False), ("1b", False), ("1c", True), ("2b", True), ("3a", False)]
    assert shop.files() == {"ARCHIVE": ["mon.csv", "p1.csv", "p2.csv", "wed.csv"]}
