"""A description of format 1 is read as what its author declared."""

import json
import re

import pytest

from piste import (
    Append,
    Checks,
    DeleteInsert,
    Load,
    NoRows,
    Overwrite,
    OverwritePartition,
    Range,
    Returned,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Unique,
    Upsert,
)
from piste.client.model import PipelineModel, previewed_graphs
from piste.compile.pipelines import parts
from piste.contract import descriptions, task_bodies
from tests.release.stored import bodies, releases
from tests.reports.review.previews import edited_lines, pipeline, reviewed

WRITES = [
    *(Append(), Overwrite(), Overwrite(last_file=True), OverwritePartition("day"), DeleteInsert(["id", "day"])),
    *(Upsert("id"), Upsert("id", timestamp="day"), Scd2("id", timestamp="day")),
    Scd2("id", close_missing=True, track="day"),
]


def load(write):
    columns, expect = {"id": "int", "day": "date"}, [Unique("id"), Range("id", min=0)]
    return Load("raw.orders", files="*.csv", columns=columns, write=write, expect=expect)


def in_format_1(states):
    """Format 2 added to format 1, and took the condition from the task's WHEN."""
    states = json.loads(json.dumps(states))
    for task in (task for state in states.values() for task in state["inputs"].get("tasks", {}).values()):
        if (step := task_bodies.description_in(task["sql"])) and step.declared and step.declared.when:
            task["when"] = step.declared.when
        body = re.sub(
            r"^\[(declared|readiness)\].*?(?=^\[(?!declared|readiness)|\$\$[,)])", "", task["sql"], flags=re.M | re.S
        )
        body = re.sub(r"COPY GRANTS COMMENT = '[^']*' AS", "COPY GRANTS AS", body)
        if isinstance(step, descriptions.Load) and step.deliveries.whole and step.deliveries.by == "sender":
            takes_parts = step.strategy.strategy != "DeleteInsert"
            body = body.replace("format = 2", f"format = 2\ntakes_parts = {json.dumps(takes_parts)}")
        task["sql"] = re.sub(r'(, |\n)expectation = "\w+"', "", body).replace("format = 2", "format = 1")
    return states


def steps(states):
    graphs = (state["inputs"] for state in states.values() if "tasks" in state["inputs"])
    return PipelineModel("shop", previewed_graphs(graphs)).steps


def test_every_stored_step_gets_its_kind_and_its_tables():
    found = [each for each in map(task_bodies.description_in, bodies(releases()[0])) if each.declared]
    assert {each.declared.kind for each in found} >= {"load", "transform", "sql", "python", "rollup"}
    for each in found:
        assert each.declared.migrated
        if isinstance(each, descriptions.TableWrite):
            assert each.declared.writes == [each.table]


@pytest.mark.parametrize("write", WRITES, ids=repr)
def test_the_write_strategy_and_the_expectations_are_recovered(write):
    today = pipeline(load(write))
    was, now = (steps(states)["raw.orders"] for states in (in_format_1(today), today))
    assert was.declared.migrated
    assert (was.declared.write, was.description.checks) == (now.declared.write, now.description.checks)


@pytest.mark.parametrize("most_tasks", [1000, 6])
def test_the_upgrade_alone_changes_no_step(monkeypatch, most_tasks):
    monkeypatch.setattr(parts, "MAX_TASKS", most_tasks)
    today = pipeline(
        load(Scd2("id", valid_from="since")),
        Transform("mart.days", "select id, day from raw.orders", write=OverwritePartition("day")),
        SqlView("mart.few", "select id from mart.days", pre_sql="select 1"),
        Checks("sane", expect=[NoRows("positive", "select '{a}' from mart.few where id < 0")]),
        Sql("count", "select 1", when="1 = 1"),
        Sql("report", "select 2", after=["sane"], when=Returned("count", equals="1")),
    )
    markdown = reviewed(in_format_1(today), today).markdown
    assert "changed: `tasks`" in markdown and not re.search(r"#### `[a-z.]+` changed", markdown)


def test_a_new_strategy_is_named_beside_the_one_of_format_1():
    before, after = (
        pipeline(Load("raw.orders", files="*.csv", columns={"day": "date"}, write=write))
        for write in (DeleteInsert("day"), OverwritePartition("day"))
    )
    lines = edited_lines(reviewed(in_format_1(before), after).markdown)
    assert lines == ["- write: DeleteInsert (DAY)", "+ write: OverwritePartition (DAY)"]
