"""Downstream holds the steps and columns that a change reaches, and all that it may reach."""

from functools import cache

import pytest

from piste import Changes, Checks, Function, Load, NoRows, Sql, SqlView, Transform, Upsert
from tests.reports.review.previews import pipeline, reviewed, section

SQL = "with c as (select id, total, total / 5 as tax from raw.orders) select * from c"


@cache
def shop(sql=SQL, note="string"):
    orders = Load("raw.orders", files="*.csv", columns={"id": "int", "total": "int", "note": note})
    return pipeline(
        orders,
        Transform("mart.a", sql, write=Upsert("id")),
        Transform("mart.ids", "select id from mart.a"),
        SqlView("mart.gross", "select id, total + tax as gross from db.mart.a"),
        Transform("mart.copy", "select * from mart.gross"),
        Transform("mart.taxed", "select id from mart.a where tax > 0"),
        Transform("mart.notes", "select note from raw.orders"),
        Transform("mart.fresh", "select id from raw.new", write=Upsert("id")),
        Checks("sane", expect=NoRows("negative", "select 1 from mart.a where tax < 0")),
        Sql("report", "select 1", after=["mart.ids"]),
        streams=[Changes("raw.new", of=orders)],
    )


def reached(**changes):
    rows = section(reviewed(shop(), shop(**changes)).markdown, "Downstream").strip().split("\n")[2:]
    cells = (row.replace("`", "").split("|") for row in rows)
    return {step.strip(): writes.partition("(only ")[2].rstrip(") ") or "all" for _, step, writes, _ in cells}


def test_an_edited_column_reaches_only_its_readers():
    assert reached(sql=SQL.replace("/ 5", "/ 4")) == {
        **{"mart.gross": "GROSS", "mart.copy": "GROSS"},
        **{"mart.taxed": "all", "sane": "its checks", "report": "all"},
    }


def test_a_loads_column_reaches_its_readers_and_those_of_its_streams():
    assert reached(note="variant") == {"mart.notes": "NOTE", "mart.fresh": "all", "report": "all"}


def test_a_new_column_reaches_no_step_that_names_its_own():
    assert reached(sql=SQL.replace("select id,", "select id, 1 as one,")) == {"report": "all"}


@pytest.mark.parametrize(
    "sql", [f"{SQL} where tax > 1", SQL.replace("select id,", "select -id as id,"), SQL.replace("*", "distinct *")]
)
def test_an_edit_of_the_rows_or_the_key_reaches_all(sql):
    steps = ["mart.ids", "mart.gross", "mart.copy", "mart.taxed", "sane", "report"]
    assert reached(sql=sql) == dict.fromkeys(steps, "all")


@pytest.mark.parametrize("edited", ["id", "-id"])
def test_a_function_reaches_its_callers_and_what_is_below_them(edited):
    def calling(rate, item="id"):
        scalar = {"arguments": {"n": "int"}, "returns": "int"}
        return pipeline(
            Function("util.rate", sql=rate, **scalar),
            Function("util.gross", sql="util.rate(n) + 1", **scalar),
            Load("raw.orders", files="o*.csv", columns={"id": "int"}),
            Load("raw.rated", files="r*.csv", columns={"id": "int", "r": "int"}, computed={"r": "util.rate(id)"}),
            Transform("mart.a", f"select id, {item} as other, util.gross(id) as gross from raw.orders"),
            Transform("mart.below", "select gross from mart.a"),
            Transform("mart.apart", "select id as gross, id as rate from raw.orders"),
        )

    listed = section(reviewed(calling("n * 2"), calling("n * 3", edited)).markdown, "Downstream")
    assert all(f"`{name}`" in listed for name in ("UTIL.GROSS", "raw.rated", "mart.below"))
    assert ("`mart.a`" in listed, "mart.apart" in listed) == (edited == "id", False)
