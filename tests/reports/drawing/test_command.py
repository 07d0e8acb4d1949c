"""`piste graph` on a deployed pipeline, and on a program."""

import re
from datetime import timedelta
from random import Random

import pytest

from piste import Load, Sql, Transform
from piste.client import ClientError
from piste.reports.drawing.drawing import Drawing
from piste.wording import printable
from tests.reports.drawing.samples import after_a_run, awkward_names, random_parents, steps_of


@pytest.mark.long
def test_each_format_shows_the_last_run_or_the_chosen_one(deploy, cli, tmp_path):
    shop = deploy(
        Load("raw.orders", files="*.csv", columns={"id": "int"}),
        Sql("ready", "select 1"),
        Transform("mart.shares", "select 1 / id as share from raw.orders", after=["ready"]),
        Sql("report", "select 2", after=["mart.shares"]),
    )
    piste = cli(shop)
    assert piste("graph shop").out.splitlines() == [
        "shop  4 steps",
        "raw.orders  load  → mart.shares",
        "ready  sql",
        "└─ mart.shares  transform  ← raw.orders",
        "   └─ report  sql",
    ]
    shop.load("a.csv", "id\n1\n2\n")
    first = piste("graph shop --format json").json["run"]["id"]
    shop.put("b.csv", "id\n0\n")
    shop.run()

    assert re.sub(r"\d+\.\ds, ", "", piste("graph shop").out).splitlines()[3:] == [
        "└─ ✗ mart.shares  transform, failed  (behind)  ← raw.orders",
        "   └─ · report  sql, not run, stopped by mart.shares  (behind)",
    ]
    document = piste("graph shop --format json").json
    assert (document["format"], document["run"]["outcome"]) == (1, "failed")
    assert document["critical_path"][1:] == ["mart.shares"]
    assert document["steps"][2] == {
        **{"name": "mart.shares", "kind": "transform", "parents": ["raw.orders", "ready"], "tables": ["MART.SHARES"]},
        **{"sql": "select 1 / id as share from raw.orders", "condition": None},
        **{"task": "MART__SHARES", "outcome": "failed", "changed": None, "state": "behind"},
    }
    assert "  class n2 failed\n" in piste("graph shop --format mermaid").out
    assert "  class n0,n1,n2,n3 succeeded\n" in piste("graph shop --format mermaid --run", first[:8]).out
    assert "  n2 -> n3\n" in piste("graph shop --format dot").out

    file = tmp_path / "shop.htm"
    assert piste("graph shop --output", file).out == ""
    assert "Division by zero" in (written := file.read_text("utf-8")) and written.startswith("<!doctype html>")
    refused = piste("graph shop --run nope --output", file)
    assert (refused.code, file.read_text("utf-8")) == (1, written) and "has no run 'nope'" in refused.err
    assert piste("graph shop --program --run", first).code == 2
    picture = piste("graph shop --output", tmp_path / "shop.svg")
    assert (picture.code, (tmp_path / "shop.svg").exists()) == (2, False) and "no .svg file" in picture.err


@pytest.mark.own_account
def test_a_run_that_found_all_up_to_date_or_is_older_than_the_task_history_still_tells_a_change(account, deploy, cli):
    def tables(value):
        return Transform("mart.a", "select 1 as n"), Transform("mart.b", f"select n + {value} as n from mart.a")

    shop = deploy(*tables(1))
    piste, first = cli(shop), shop.start().result().id
    shop.run()
    assert piste("graph shop").out.count("skipped: up to date") == 2
    deploy(*tables(2))
    assert piste("graph shop").out.splitlines()[2] == "└─ · mart.b  transform, not run  (changed since)"
    assert "  class n1 changed\n" in piste("graph shop --format mermaid --run", first).out

    account.clock.advance(timedelta(days=8))
    old = piste("graph shop --format json --run", first)
    assert [(step["changed"], step["state"]) for step in old.json["steps"]] == [
        (None, "up to date"),
        ("changed", "pending"),
    ]
    assert "no longer has this run" in old.err


def test_a_role_that_cannot_tell_the_status_still_gets_the_drawing(deploy, cli, monkeypatch):
    def refuse(_):
        raise ClientError("no READ on the stage")

    monkeypatch.setattr("piste.client.pipelines.status.pending_files", refuse)
    drawn = cli(deploy(Sql("any", "select 1")))("graph shop")
    assert (drawn.code, drawn.out.splitlines()[1]) == (0, "any  sql") and "no READ on the stage" in drawn.err


def test_the_terminal_gets_a_line_for_each_name_and_a_warning_past_mermaids_limits(deploy, cli, monkeypatch):
    random = Random(8)
    drawing = after_a_run(steps_of(random_parents(random, awkward_names(random, 500), 4)), lambda _: 1)
    monkeypatch.setattr(Drawing, "read", lambda *_: drawing)
    piste = cli(deploy(Sql("any", "select 1")))
    lines = piste("graph shop").out.splitlines()[1:]
    assert all(line.isprintable() for line in lines)
    names = [re.match(r"[│├└─ ]*✓ (.*?)  transform, ", line)[1] for line in lines]
    assert sorted(names) == sorted(map(printable, drawing.steps))
    diagram = piste("graph shop --format mermaid")
    assert (diagram.code, diagram.out[:9]) == (0, "flowchart") and "Mermaid draws up to 500" in diagram.err


@pytest.mark.local_only
def test_a_program_is_drawn_before_its_first_deploy(project):
    project.write_program(
        """
from piste import Pipeline, Transform
steps = [Transform("mart.a", "select 1 as n"), Transform("mart.b", "select n from a")]
Pipeline("shop", database=DATABASE, steps=steps)
"""
    )
    drawn = project.piste("graph", "shop", "--program").stdout
    assert drawn.splitlines() == ["shop  2 steps", "mart.a  transform", "└─ mart.b  transform"]
