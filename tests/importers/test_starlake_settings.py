"""What Starlake's own samples use: bare variables, rows set aside, properties, schedules and other engines' SQL."""

from decimal import Decimal
from unittest.mock import Mock

import pytest

from piste import Changes, Column, Cron, HasData, Manual, OnChange
from piste.importers import starlake
from tests.importers.folders import problems_of, written
from tests.importers.test_starlake import table
from tests.support.pipelines import RecordedStack, record

DESCRIBED = {
    "load/d/t.sl.yml": """
        table:
          name: t
          pattern: t.csv
          comment: "Of {{area}}, in {{braces}}"
          tags: [sales]
          metadata: {sink: {clustering: [id]}}
          attributes:
            - {name: id, type: long, required: true, comment: The key}
            - {name: note, default: none}
            - {name: price, type: decimal, default: 1.5, required: true}
            - {name: open, type: boolean, default: true}
        """,
    "load/d/j.sl.yml": """
        table:
          name: j
          pattern: j.json
          metadata: {format: JSON}
          attributes: [{name: id, type: long}, {name: place, type: struct, required: true}]
        """,
    "env.sl.yml": "env: {area: crm}",
    "transform/k/n.sl.yml": """
        task:
          sql: select count(*) as n from d.t
          attributes: [{name: n, comment: How many}, {name: gone, comment: Old}]
        """,
}
SCHEDULED = {
    "load/d/a.sl.yml": table("", "schedule: daily", name="a"),
    "load/d/b.sl.yml": table("", "schedule: '*/5 * * * *'", name="b"),
    "transform/k/of_a.sql": "select id from d.a",
    "transform/k/own.sl.yml": "task: {sql: select id from d.b, schedule: 0 0 * * *}",
}
BOTH = {"transform/k/both.sql": "select id from k.of_a union select id from d.b"}


def test_variables_need_no_quotes(tmp_path):
    files = {
        "application.sl.yml": """
            application:
              timezone: {{ zone }}
              connections:
                snowflake:
                  user: {{WHO}}
                  password: {{SECRET}}
            """,
        "env.sl.yml": "env:\n  zone: {{continent}}/Paris\n  continent: Europe\n  keys: '[id, at]'",
        "load/d/t.sl.yml": table(
            "", "schedule: daily, directory: {{root}}/in, writeStrategy: {type: SCD2, key: {{keys}}}"
        ),
    }
    found = starlake.read(written(tmp_path, files), variables={"SECRET": "*a: ["})
    assert (found.options["trigger"], found.steps[0].write.key) == (Cron("0 0 * * *", "Europe/Paris"), ("id", "at"))
    (problem,) = problems_of(starlake.read, written(tmp_path, {"load/d/t.sl.yml": table("", "separator: {{sign}}")}))
    assert problem.startswith("load/d/t.sl.yml: table.metadata.separator: uses the variable sign")


def test_a_row_without_a_required_value_is_set_aside_and_defaults_are_filled(tmp_path, deploy):
    shop = deploy(*starlake.read(written(tmp_path, DESCRIBED)).steps)
    shop.load(
        {
            "t.csv": 'id;note;price\n1;;\n"";lost;2\n3;kept;3\n4;"";4\n5; ;5\n',
            "j.json": '{"id": 1, "place": {}}\n{"id": 2, "place": null}\n{"id": 3}',
        }
    )
    assert shop.rows("d.t") == [
        (1, "none", Decimal("1.5"), True),
        (3, "kept", 3, True),
        (4, "none", 4, True),
        (5, " ", 5, True),
    ]
    assert shop.rows("d.j") == [(1, "{}")]
    assert shop.rows("(select line, column_name from piste_shop.rejects)") == [(2, "PLACE"), (3, "ID"), (3, "PLACE")]


def test_comments_and_clustering_carry_over_unless_they_are_ignored(tmp_path):
    _, load, count = starlake.read(written(tmp_path, DESCRIBED)).steps
    assert (load.comment, load.cluster_by) == ("Of crm, in {{braces}}", ("id",))
    assert (load.columns["id"].comment, count.columns) == ("The key", {"n": Column(comment="How many")})
    _, load, count = starlake.read(tmp_path, ignore=["comment", "clustering", "default"]).steps
    assert (load.comment, load.cluster_by, load.columns["note"], count.columns) == (None, (), "string", {})


@pytest.mark.parametrize(
    "attribute", ["type: date, default: 2020-01-01", "type: long, default: x", "script: id, default: 1"]
)
def test_a_default_that_a_column_cannot_have_is_an_error(tmp_path, attribute):
    (problem,) = problems_of(starlake.read, written(tmp_path, {"load/d/t.sl.yml": table(attribute=attribute)}))
    assert problem.startswith("load/d/t.sl.yml: table.attributes.note.default:")


def test_each_schedule_gets_a_pipeline(tmp_path, monkeypatch):
    monkeypatch.setattr(starlake, "assemble", lambda found, **_: ([s.name for s in found.steps], found.options))
    monkeypatch.setattr(starlake, "ResourceOptions", Mock())
    assert starlake.pipelines(written(tmp_path, SCHEDULED), name="p") == {
        "p_daily": (["d.a", "k.own", "k.of_a"], {"trigger": Cron("0 0 * * *")}),
        "p_xby5_x_x_x_x": (["d.b"], {"trigger": Cron("*/5 * * * *")}),
    }
    (problem,) = problems_of(starlake.pipelines, written(tmp_path, BOTH), name="p")
    assert problem.startswith("transform/k/both.sl.yml: schedule: is missing")
    assert starlake.pipelines(tmp_path, name="p", trigger=Manual())["p"] == (["k.both"], {"trigger": Manual()})
    written(tmp_path, {"transform/k/both.sql": "select id from d.a union select id from d.b"})
    either = HasData(Changes("d.a_changes", of="d.a")) | HasData(Changes("d.b_changes", of="d.b"))
    assert starlake.pipelines(tmp_path, name="p")["p"] == (["k.both"], {"trigger": OnChange(either)})
    written(tmp_path, {"transform/k/both.sl.yml": "task: {dataset_triggering_strategy: ALL}"})
    both = HasData(Changes("d.a_changes", of="d.a")) & HasData(Changes("d.b_changes", of="d.b"))
    assert starlake.pipelines(tmp_path, name="p")["p"] == (["k.both"], {"trigger": OnChange(both)})
    written(tmp_path, {"transform/k/either.sql": "select id from d.a union select id from d.b"})
    (problem,) = problems_of(starlake.pipelines, tmp_path, name="p")
    assert problem.startswith("transform/k/both.sl.yml: task.dataset_triggering_strategy: is all")


def test_several_schedules_deploy(tmp_path, account, settings, database, sql):
    def program():
        place = {"name": "p", "database": database, "warehouse": account.warehouse}
        return list(starlake.pipelines(written(tmp_path, SCHEDULED | BOTH), trigger=Cron("0 6 * * *"), **place))

    resources, _ = record(program)
    RecordedStack(settings, database).up(*resources)
    shown = {str(value) for row in sql(f"show tasks in database {database}") for value in row}
    assert {f"USING CRON {cron} UTC" for cron in ("0 0 * * *", "*/5 * * * *", "0 6 * * *")} <= shown


def test_another_engine_s_sql_is_translated(tmp_path):
    files = {
        "transform/k/a.sql": "select cast(id as int64) as n, \"x\" as t from `d.t` where ts < '{{sl_end_date}}'",
        "transform/k/a.sl.yml": "task: {postsql: ['delete from SL_THIS where t = \"y\"']}",
    }
    (step,) = starlake.read(written(tmp_path, files), dialect="bigquery").steps
    assert (
        " ".join(step.sql.split()) == """SELECT CAST(id AS BIGINT) AS n, 'x' AS t FROM "D"."T" WHERE ts < :window_end"""
    )
    assert " ".join(step.post_sql[0].split()) == "DELETE FROM k.a WHERE t = 'y'"
    assert "use one of" in problems_of(starlake.read, tmp_path, dialect="big")[0]


@pytest.mark.parametrize(
    ("dialect", "query", "reason"),
    [
        ("duckdb", "select mine(1) as n", "mine is not known"),
        ("duckdb", "select (", "line 1"),
        ("postgres", "select a / 2.0 as m, a / 2 as n from d.t", "a / 2 drops the remainder"),
        ("bigquery", "select safe_cast(a as int64) as n from d.t", "gives NULL"),
    ],
)
def test_sql_that_cannot_be_translated_is_an_error(tmp_path, dialect, query, reason):
    (problem,) = problems_of(starlake.read, written(tmp_path, {"transform/k/a.sql": query}), dialect=dialect)
    assert problem.startswith(f"transform/k/a.sql: cannot be translated from {dialect}") and reason in problem
