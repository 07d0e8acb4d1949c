"""`on_schema_change=`, and expectations that a table's own transaction cannot check."""

import pytest

from piste import Append, Column, DeclarationError, References, SqlView, Transform, Unique, Upsert


def test_a_new_column_is_left_out_or_refused_until_a_rebuild(direct, sql):
    sql("create table src as select 1 as id")
    modes = ("ignore", "fail")
    steps = [Transform(f"mart.{each}_it", "select * from public.src", on_schema_change=each) for each in modes]
    shop = direct(*steps)
    assert shop.run().error is None
    sql("create or replace table src as select 2 as id, 'x' as v")
    assert list(shop.run().errors) == ["mart.fail_it"]
    assert "left V out of MART.IGNORE_IT" in shop.last_audit("details", "mart.ignore_it")[0]
    assert "V is not in the table" in shop.last_audit("error", "mart.fail_it")[0]
    assert [shop.rows(step.name) for step in steps] == [[(2,)], [(1,)]]
    assert shop.rebuild(*(step.name for step in steps)).outcome == "succeeded"
    assert [shop.rows(step.name) for step in steps] == [[(2, "x")]] * 2
    sql("create or replace table src as select 3 as id")
    assert list(shop.run().errors) == [step.name for step in steps]


def test_a_newly_declared_column_fails_until_a_rebuild_only_under_fail(direct):
    def steps(query, **columns):
        options = {"columns": columns, "write": Upsert("id")}
        return [Transform(f"mart.{each}_it", query, on_schema_change=each, **options) for each in ("declared", "fail")]

    assert direct(*steps("select 1 as id", id="int")).run().error is None
    shop = direct(*steps("select 1 as id, 'x' as v", id="int", v="string"))
    assert list(shop.run().errors) == ["mart.fail_it"]
    assert "V is not in its rows" in shop.last_audit("error", "mart.fail_it")[0]
    assert shop.rebuild("mart.fail_it").outcome == "succeeded"
    shop = direct(*steps("select 1 as id, 'y' as w", id="int", w=Column("string", renamed_from="v")))
    assert (shop.run().error, shop.rows("mart.fail_it")) == (None, [(1, "y")])


def test_a_change_of_only_a_sources_columns_reaches_all_that_select_them(deploy, sql):
    sql("create table src as select 1 as id")
    shop = deploy(
        SqlView("mart.v", "select * from public.src"),
        Transform("mart.merged", "select * from mart.v", write=Upsert("id")),
        Transform("mart.copy", "select * from mart.merged"),
    )
    assert shop.run().error is None
    assert set(shop.run().outcomes.values()) <= {"skipped"}
    sql("alter table src add column v string")
    assert (shop.run().error, shop.rows("mart.copy")) == (None, [(1, None)])


def test_a_view_and_a_reference_to_a_later_table_are_checked(deploy, sql):
    sql("create table src as select 1 as id, 1 as parent")
    shop = deploy(
        SqlView("mart.v", "select * from public.src", expect=[Unique("id")]),
        Transform("mart.a", "select * from mart.v", expect=[References("parent", "mart.b", to="id")]),
        Transform("mart.b", "select id from mart.a"),
        Transform("mart.c", "select id from mart.b"),
        Transform("mart.d", "select id from mart.a"),
    )
    assert shop.run().error is None
    sql("insert into src values (2, 9)")
    outcomes = shop.run().outcomes
    assert (outcomes["references.mart.a.mart.b"], shop.rows("mart.c"), shop.rows("mart.d")) == (
        "failed",
        [(1,)],
        [(1,)],
    )
    assert shop.last_audit("error", "references.mart.a.mart.b")[0].endswith("was written before, and stays")
    assert shop.run().outcomes["references.mart.a.mart.b"] == "failed"
    assert (shop.rows("mart.b"), shop.rows("mart.d")) == ([(1,), (2,)], [(1,)])
    sql("update src set id = 1")
    assert shop.run().outcomes == {"mart.v": "failed"}
    assert "Unique(id)" in shop.last_audit("error", "mart.v")[0]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Transform("a.b", "select 1 as n", columns={"n": "int"}, on_schema_change="sync"), "leave out that"),
        (lambda: Transform("a.b", "select 1 as n", write=Append(), on_schema_change="drop"), "on_schema_change="),
        (lambda: Transform("a.b", "select 1 as n", on_schema_change="declared"), "give each its type"),
        (lambda: SqlView("a.b", "select 1 as n", expect=[Unique("id")]), "Unique"),
        (lambda: SqlView("a.b", "select 1 as n, 2 as m", columns={"n": Column("int")}), "the query"),
    ],
)
def test_what_cannot_hold_is_refused(declare, message):
    with pytest.raises(DeclarationError, match=message):
        declare()
