"""Files that go round again."""

from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from piste import Upsert
from piste.cli.main import app
from piste.client import ClientError, DeployedPipeline
from piste.sql.stages import Listing
from tests.support.gates import Crash, crash_before, ids, load, run_gate
from tests.support.in_process import Runner


def test_rejected_files_load_in_their_order_before_newer_ones(deploy, connect, monkeypatch):
    def orders(size):
        return load("a", columns={"id": "int", "v": f"varchar({size})"}, write=Upsert("id"))

    shop = deploy(orders(1))
    shop.put("a_z.csv", "id,v\n1,first\n2,first\n")
    shop.put({"a_y.csv": "id,v\n1,second\n2,second\n", "a_never.csv": "id,v\nx,x\n"})
    Runner(shop, connect).run("raw.a")
    deploy(orders(9))
    shop.put("a_new.csv", "id,v\n2,newest\n")

    monkeypatch.setattr(DeployedPipeline, "open", lambda *_: nullcontext(shop))
    said = CliRunner().invoke(app, ["replay", "shop", "--files", "a_?.csv"]).stdout
    assert said.split()[:7] == ["↺", "a_z.csv", "↺", "a_y.csv", "Moved", "2", "rejected"]
    assert shop.run().error is None
    assert shop.rows("raw.a") == [(1, "second"), (2, "newest")]
    assert shop.files()["REJECTED"] == ["a_never.csv"]


def test_an_archived_file_loads_once_for_each_replay_whatever_crashes(deploy, connect, monkeypatch):
    def crashing_replay():
        with monkeypatch.context() as patched, pytest.raises(Crash):
            patched.setattr(Listing, "remove", lambda *_, **__: crash_before("")(""))
            shop.replay(archived=True, repeat_rows=True)

    shop = deploy(load("a", tolerate=1))
    runner = Runner(shop, connect)
    shop.put("a.csv", "id\n1\nbad\n")
    assert runner.run("raw.a") == {}
    with pytest.raises(ClientError, match="--repeat-rows"):
        shop.replay(archived=True)

    crashing_replay()
    crashing_replay()
    with pytest.raises(Crash):
        run_gate(shop, crash_before("REMOVE"))
    assert runner.run("raw.a") == {}
    assert ids(shop, "a") == [1, 1]

    # The crash left the first copy in ARCHIVE, beside the one that has just been loaded.
    shop.sql("delete from raw.a")
    assert shop.replay(archived=True).moved == ["a.csv", "a.csv"]
    shop.put("a.csv", "id\n1\nbad\n")
    assert runner.run("raw.a") == {}
    assert (ids(shop, "a"), shop.files()) == ([1], {"ARCHIVE": ["a.csv"]})
    assert shop.sql("select file, line from piste_shop.rejects") == [("a.csv", 3)]
