"""What a review says of steps, settings and what lies below them."""

import json
from datetime import timedelta
from functools import cache

import pytest

from piste import (
    Append,
    Changes,
    Cron,
    Csv,
    DeleteInsert,
    HasData,
    Load,
    Overwrite,
    OverwritePartition,
    Python,
    Range,
    Scd2,
    Sql,
    Transform,
    Upsert,
)
from piste.reports.review import review
from tests.reports.review.previews import digest, edited_lines, parsed, pipeline, resource, reviewed, section

COLUMNS = {"id": "int", "total": "int"}


def orders(**options):
    return Load("raw.orders", **{"files": "*.csv", "columns": COLUMNS} | options)


@cache
def chain(query="select id\nfrom raw.orders", **options):
    steps = [orders(), Transform("mart.a", query), Transform("mart.b", "select id from mart.a")]
    return pipeline(*steps, Sql("report", "call p()", after=["mart.b"]), Sql("apart", "select 1"), **options)


def test_a_plain_graph_is_compared_task_by_task_beside_a_pipeline_of_its_name():
    def stack(sql, **options):
        tasks = {
            "a": {"sql": sql},
            "b": {"sql": "select 0", "after": ["a"]},
            "z": {"sql": "select 0", "finalizer": True},
        }
        return chain() | resource("TaskGraph", "shop", name="jobs.shop", tasks=tasks, **options)

    result = reviewed(stack("select 1"), stack("select 2", schedule="5 MINUTES"))
    assert result.summary.startswith("1 step changed; new settings for 1 pipeline; 2 steps downstream.")
    assert edited_lines(result.markdown) == ["+ schedule: 5 MINUTES", "- select 1", "+ select 2"]


def test_no_change_is_one_line_and_reads_no_account():
    result = review(parsed(digest(chain(), chain())), read_usage=pytest.fail)
    assert (result.changes, result.destructive) == (False, False)
    assert result.markdown == "<!-- piste diff: shop/dev -->\n## Preview of `shop/dev`\n\nNo changes.\n"


def test_an_edit_shows_the_users_sql_and_what_is_below_it():
    result = reviewed(chain(), chain("select id\nfrom raw.orders\nwhere total > 0"))
    assert result.summary == "1 step changed; 2 steps downstream. The deploy drops no data."
    assert edited_lines(result.markdown) == ["+ where total > 0"]
    assert section(result.markdown, "Downstream").strip().split("\n")[2:] == [
        "| `mart.b` | `MART.B` |",
        "| `report` |  |",
    ]
    picture = section(result.markdown, "Graph")
    assert all(f'"{name}"' in picture for name in ("raw.orders", "mart.a", "mart.b", "report"))
    assert "apart" not in result.markdown and "RUN_STEP" not in result.markdown


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ({}, {"write": Upsert(key=["id"])}, ["- write: Append", "+ write: Upsert (ID)"]),
        (
            {"write": Overwrite()},
            {"write": Overwrite(last_file=True)},
            ["- write: Overwrite", "+ write: Overwrite, last_file"],
        ),
        (
            {"write": DeleteInsert(key=["id"])},
            {"write": OverwritePartition(by=["total"])},
            ["- write: DeleteInsert (ID)", "+ write: OverwritePartition (TOTAL)"],
        ),
        (
            {"write": DeleteInsert("day"), "columns": {"day": "date"}},
            {"write": OverwritePartition("day"), "columns": {"day": "date"}},
            ["- write: DeleteInsert (DAY)", "+ write: OverwritePartition (DAY)"],
        ),
        (
            {"write": Scd2(key=["id"])},
            {"write": Scd2(key=["id"], close_missing=True)},
            ["- write: Scd2 (ID)", "+ write: Scd2 (ID), close_missing"],
        ),
        ({}, {"format": Csv(separator=";")}, ["- format: csv", "+ format: csv, separator=';'"]),
        ({}, {"columns": COLUMNS | {"note": "string"}}, ["+ column: NOTE VARCHAR"]),
        ({}, {"warehouse": "big", "timeout": timedelta(minutes=90)}, ["+ warehouse: BIG", "+ timeout: 1 h 30 min"]),
        (
            {"expect": [Range("total", min=0)]},
            {"expect": [Range("total", min=1)]},
            [f"{sign}     SELECT TOTAL FROM RAW.ORDERS WHERE TOTAL < {n}" for sign, n in (("-", 0), ("+", 1))],
        ),
    ],
)
def test_a_steps_settings_read_like_its_declaration(before, after, lines):
    markdown = reviewed(pipeline(orders(**before)), pipeline(orders(**after))).markdown
    assert edited_lines(markdown) == lines
    assert not section(markdown, "Other resources")


def test_edges_conditions_and_the_schedule():
    stream, first = Changes("raw.fresh", of="raw.orders"), Sql("first", "select 1")
    before = pipeline(orders(), first, Sql("last", "select 2"), streams=[stream])
    last = Sql("last", "select 2", after=[first], when=HasData(stream))
    after = pipeline(orders(), first, last, trigger=Cron("0 6 * * *"), retries=2)
    assert edited_lines(reviewed(before, after).markdown) == [
        *("- trigger: manual", "+ trigger: 0 6 * * * UTC", "+ retries: 2"),
        *("+ after: first", "+ after: raw.orders", "+ when: SYSTEM$STREAM_HAS_DATA('RAW.FRESH')"),
    ]


def test_new_python_code_changes_its_step(tmp_path):
    def version(value):
        (tmp_path / "job.py").write_text(f"def main(session):\n    return {value}\n")
        return pipeline(Python("job", tmp_path / "job.py"))

    result = reviewed(version(1), version(2))
    assert [line[:15] for line in edited_lines(result.markdown)] == ["- code: job.py ", "+ code: job.py "]


def test_a_change_that_only_generated_sql_shows_is_not_passed_over():
    document = json.dumps(digest(pipeline(orders()), pipeline(orders(), retries=1)))
    result = review(parsed(json.loads(document.replace("INSERT INTO RAW.ORDERS", "INSERT  INTO RAW.ORDERS", 1))))
    assert "#### `raw.orders` changed\n\nOnly what Piste generates for it differs: `write`." in result.markdown


def test_a_renamed_step_is_one_change_and_loses_nothing():
    before = pipeline(Transform("mart.a", "select 1 as n", allow_data_loss=True))
    result = reviewed(
        before, pipeline(Transform("mart.z", "select 1 as n", renamed_from="mart.a", allow_data_loss=True))
    )
    assert "#### `mart.z` renamed from `mart.a`" in result.markdown
    assert not result.destructive and "Kept" not in result.markdown


def test_a_removed_step_whose_table_is_still_read():
    reader = Transform("mart.a", "select id from raw.orders")
    markdown = reviewed(pipeline(orders(), reader), pipeline(reader)).markdown
    assert "**Nothing writes its table any more,** but it is still read by `mart.a`." in markdown


def test_downstream_crosses_pipelines_streams_and_views():
    handle = {"format": 1, "name": "shop", "database": "DB", "schema": "PISTE_SHOP"}
    rest = pipeline(
        Transform("fin.direct", "select * from db.mart.b"),
        Transform("fin.streamed", "select id from fin.fresh", write=Append()),
        Transform("fin.viewed", "select * from pub.v"),
        Sql("copy", "insert into x.y select * from fin.viewed"),
        Transform("fin.other_database", "select * from elsewhere.mart.b"),
        Transform("fin.only_a_word", "with b as (select 'mart.b' as a) select * from b"),
        streams=[Changes("fin.fresh", of="mart.a")],
        name="finance",
    )
    rest |= pipeline(Sql("late", "select 1"), name="later", trigger=Cron("0 * * * *"), upstream=[handle])
    rest |= resource("View", "pub.v", query="select * from mart.b")
    below = section(
        reviewed(chain() | rest, chain("select id + 1 as id from raw.orders") | rest).markdown, "Downstream"
    )
    assert sorted(row.split(" | ")[0][2:] for row in below.strip().split("\n")[2:]) == [
        "A view outside any pipeline",
        "Pipeline `later`, which has a changed upstream",
        *(f"`{name}` in `finance`" for name in ("copy", "fin.direct", "fin.streamed", "fin.viewed")),
        *("`mart.b` in `shop`", "`report` in `shop`"),
    ]


def test_other_resources_give_the_names_of_properties_and_no_values():
    def version(value):
        user = resource("snowflake:index/user:User", "loader", name="LOADER", password=value)
        provider = resource("pulumi:providers:aws", "aws", secretKey=value)
        return user | provider | resource("View", "pub.v", query=f"select {len(value)} as n")

    markdown = reviewed(version("hunter2"), version("hunter22")).markdown
    assert "| `LOADER` | `snowflake:User` | changed: `password` |" in markdown and "hunter" not in markdown
    assert edited_lines(markdown) == ["- select 7 as n", "+ select 8 as n"]


def test_a_value_that_becomes_a_secret_is_hidden_on_both_sides():
    document = digest(pipeline(Sql("a", "select 'hunter2'")), pipeline(Sql("a", "select 'hunter3'")))
    [graph] = (step for step in document["steps"] if step["op"] == "update")
    graph["newState"]["inputs"]["tasks"] = "[secret]"
    result = review(parsed(document))
    assert result.changes and "hunter" not in result.markdown
    assert "Pulumi hides the tasks of `shop`" in result.markdown and "changed: `tasks`" in result.markdown


def test_a_secret_that_changes_beside_a_step_is_named():
    document = digest(pipeline(Sql("a", "select 1")), pipeline(Sql("a", "select 2"), warehouse="HUNTER2"))
    [graph] = (step for step in document["steps"] if step["op"] == "update")
    graph["oldState"]["inputs"]["warehouse"] = "[secret]"
    markdown = review(parsed(document)).markdown
    assert "changed: `tasks`, `warehouse`" in markdown and "HUNTER2" not in markdown


def test_a_new_time_zone_is_one_line():
    before, after = pipeline(orders()), pipeline(orders(), timezone="Asia/Tokyo")
    assert edited_lines(reviewed(before, after).markdown) == ["- timezone: UTC", "+ timezone: Asia/Tokyo"]


@pytest.mark.parametrize(
    ("query", "is_told"), [("select id + 1 as id from raw.orders", True), ("SELECT id\nFROM raw.orders", False)]
)
def test_it_tells_of_a_change_of_logic(query, is_told):
    old, new = (
        pipeline(orders(), Transform("mart.a", sql, write=Append())) for sql in ("select id from raw.orders", query)
    )
    assert ("The logic of `mart.a` changes" in reviewed(old, new).markdown) == is_told


@pytest.mark.parametrize("change", [{"where": "id > 7"}, {"rules": {"id": "id > 7"}}, {"rewrite": {"id": "id + 7"}}])
def test_what_a_load_does_to_its_rows_is_part_of_its_logic(change):
    same = {"files": "*.csv", "columns": {"id": "int"}, "tolerate": 1}
    shown = reviewed(pipeline(Load("raw.a", **same)), pipeline(Load("raw.a", **same, **change))).markdown
    assert "The logic of `raw.a` changes" in shown and ("id > 7" in shown or "id + 7" in shown)
