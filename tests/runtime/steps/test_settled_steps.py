"""A step that has run before sends fewer statements, and still notices all that it did at first."""

from dataclasses import replace

import pytest

from piste import (
    AcceptedValues,
    Append,
    Load,
    NoRows,
    NotNull,
    Pattern,
    Range,
    References,
    RowCount,
    SqlView,
    Transform,
    Unique,
    Upsert,
)
from piste.local.core.session import Session
from piste.sql.quoting import literals

LOAD = Load("raw.a", files="a*.csv", columns={"id": "int", "v": "string"})
ROWS = [(1, "x"), (2, "x")]


def after(shop, *rows):
    """The error of a run that finds these rows in the load's table, as if it had loaded them."""
    shop.sql(f"insert into raw.a (id, v) values {', '.join(f'({literals(row)})' for row in rows)}")
    return shop.run().error


def after_one_run(deploy, *steps):
    """From then on a view is not made again, and a write holds its checks."""
    shop = deploy(LOAD, *steps)
    assert after(shop, *ROWS) is None
    return shop


def settled(deploy, *steps):
    """After two runs, a transform no longer asks for its columns."""
    shop = deploy(LOAD, *steps)
    assert [after(shop, row) for row in ROWS] == [None, None]
    return shop


@pytest.mark.long
def test_a_check_in_the_write_fails_with_its_finding_and_writes_nothing(direct):
    query = "select id, v from raw.a"
    checks = {
        "unique": Unique("id"),
        "filled": NotNull("v"),
        "accepted": AcceptedValues("v", ["x"]),
        "range": Range("id", max=2),
        "pattern": Pattern("v", "x{1}"),
        "counted": RowCount(max=2),
        "related": [Unique(["id", "v"]), References("id", table="mart.known")],
    }
    failing = [Transform(f"mart.{name}", query, expect=check) for name, check in checks.items()]
    failing += [
        Transform("mart.conflict", query, write=Upsert("id")),
        Transform("mart.merged", f"{query} where v is distinct from 'y'", write=Upsert("id"), expect=NotNull("v")),
        Transform("mart.orphans", f"{query} where id <> 1 or v = 'x'", write=Upsert("id"), expect=checks["related"][1]),
        Transform("mart.emptied", f"{query} where (select count(*) from raw.a) < 3", expect=RowCount(min=1)),
    ]
    known = Transform("mart.known", "select nullif(id, 3) as id from raw.a")
    shop = after_one_run(direct, known, *failing, Transform("mart.warned", query, expect=Unique("id", warn=True)))
    assert after(shop, (1, "y"), (3, None))
    folded = [sql.replace('"', "") for sql in shop.runner.sent if "1 / IFF(" in sql]
    assert [step.name for step in failing if not any(f"INTO {step.name.upper()} " in sql for sql in folded)] == []
    for step in failing:
        outcome, error = shop.last_audit("outcome, error", step.name)
        assert (outcome, error.endswith("nothing was written"), shop.rows(step.name)) == ("failed", True, ROWS), error
    assert shop.last_audit("outcome, details:expectations[0]:outcome::varchar", "mart.warned") == (
        "succeeded",
        "warned",
    )


def test_no_rows_are_written_as_none_and_a_table_may_refer_to_itself(direct):
    few = "select id from raw.a where (select count(*) from raw.a) < 3"
    tree = "select id, 1 as parent from raw.a where id > 1 or (select count(*) from raw.a) < 3"
    shop = settled(
        direct,
        Transform("mart.few", few, expect=RowCount(max=2)),
        Transform("mart.tree", tree, expect=References("parent", table="mart.tree", to="id")),
    )
    assert "nothing was written" in after(shop, (3, "x"))
    assert (shop.rows("mart.few"), shop.rows("mart.tree")) == ([], [(1, 1), (2, 1)])


def test_a_check_in_the_audit_row_fails_with_its_finding_and_records_no_success(direct):
    def signs(table):
        return NoRows("signs", f"select id from {table} where v = '{{y}}'")

    first = "select id, v from raw.a"
    steps = [
        Transform(
            name, f"{first} where id > (select max(id) from {name})", first_sql=first, write=write, expect=signs(name)
        )
        for name, write in (("mart.log", Append()), ("mart.keyed", Upsert("id")))
    ]
    steps.append(SqlView("mart.v", first, expect=signs("raw.a")))
    shop = settled(direct, *steps)
    assert after(shop, (3, "x")) is None
    told = "outcome, details:expectations[array_size(details:expectations) - 1]:outcome::varchar"
    assert {shop.last_audit(told, step.name) for step in steps} == {("succeeded", "passed")}
    assert after(shop, (4, "{y}")).count("signs failed once, as in ID=4") == len(steps)
    assert {shop.last_audit(told, step.name) for step in steps} == {("failed", "failed")}
    assert shop.rows("mart.log") == shop.rows("mart.keyed") == [*ROWS, (3, "x")]
    assert {each.step for each in shop.status().behind} == {step.name for step in steps}


def test_a_warning_is_told_for_as_long_as_it_stands_and_its_rows_are_written_once(direct):
    query, warn = "select id, v from raw.a", AcceptedValues("v", ["x"], warn=True)
    newer = f"{query} where id > (select max(id) from mart.log)"
    steps = [
        Transform("mart.t", query, expect=warn),
        Transform("mart.keyed", query, write=Upsert("id"), expect=warn),
        Transform("mart.log", newer, first_sql=query, write=Append(), expect=warn),
        SqlView("mart.v", query, expect=NoRows("odd", "select id from raw.a where v <> 'x'", warn=True)),
    ]
    shop, rows = direct(LOAD, *steps), []
    told = "outcome, details:expectations[array_size(details:expectations) - 1]:offending::int"
    for id, v, offending in ((1, "x", 0), (2, "x", 0), (3, "y", 1), (4, "x", 1)):
        assert after(shop, (id, v)) is None
        rows.append((id, v))
        for step in steps:
            assert (shop.last_audit(told, step.name), shop.rows(step.name)) == (("succeeded", offending), rows)


def test_a_merge_takes_repeated_rows_and_checks_those_that_it_keeps(direct):
    shop = after_one_run(
        direct, Transform("mart.t", "select id, v from raw.a", write=Upsert("id"), expect=Unique("id"))
    )
    assert after(shop, *ROWS) is None
    assert shop.rows("mart.t") == ROWS
    assert shop.last_audit("array_size(details:expectations)", "mart.t") == (2,)
    shop.sql("insert into mart.t values (9, 'x'), (9, 'y')")
    assert "nothing was written" in after(shop, (4, "x"))
    assert shop.sql("select count(*) from mart.t where id = 4") == [(0,)]


@pytest.mark.long
def test_changes_to_columns_by_hand_reach_views_and_tables(deploy):
    shop = settled(deploy, SqlView("mart.v", "select * from raw.a"), Transform("mart.t", "select * from mart.v"))
    shop.sql("alter table raw.a add column w int")
    assert after(shop, (3, "x")) is None
    assert shop.sql("select id, w from mart.t order by 1") == [(1, None), (2, None), (3, None)]
    for number in (4, 5):
        shop.sql("alter table mart.t drop column v")
        assert after(shop, (number, "x")) is None
        assert shop.sql("select count(v) from mart.t") == [(number,)]


def test_a_view_that_was_replaced_by_hand_is_made_again(deploy):
    check = NoRows("signs", "select id from raw.a where id < 0")
    views = [SqlView("mart.v", "select id, v from raw.a"), SqlView("mart.w", "select id, v from raw.a", expect=check)]
    shop = after_one_run(deploy, *views)
    for view in views:
        shop.sql(f"create or replace view {view.name} as select id, v from raw.a where id = 1")
    assert shop.run().error is None
    assert [shop.rows(view.name) for view in views] == [ROWS, ROWS]
    assert "signs" in after(shop, (-1, "x"))


def test_a_view_that_was_left_out_is_not_behind_after_another_step_fails(deploy):
    view, below = SqlView("mart.v", "select id, v from raw.a"), Transform("mart.t", "select id from mart.v")
    shop = after_one_run(deploy, view, below, Transform("mart.fails", "select 1 / (id - 3) as n from raw.a"))
    for number in (3, 4):
        assert "Division by zero" in after(shop, (number, "x"))
        assert shop.last_audit("details:reason::varchar", "mart.v") == ("up to date",)
        assert ([each.step for each in shop.status().behind], len(shop.rows("mart.t"))) == (["mart.fails"], number)


@pytest.mark.local_only
@pytest.mark.parametrize(("flag", "writes"), [(None, 1), ("is_iceberg", 2)])
def test_a_table_that_may_change_without_dml_is_read_at_every_run(deploy, sql, monkeypatch, flag, writes):
    dispatch = Session.dispatch

    def flagged(session, text):
        result = dispatch(session, text)
        if not (flag and text.startswith("SHOW TABLES LIKE 'THEIRS'")):
            return result
        return replace(result, table=result.table.set_column(result.table.column_names.index(flag), flag, [["Y"]]))

    monkeypatch.setattr(Session, "dispatch", flagged)
    sql("create table public.theirs as select 1 as id")
    shop = deploy(Transform("mart.t", "select id from public.theirs"))
    assert [shop.run().error, shop.run().error] == [None, None]
    assert len(shop.sql("select 1 from piste_shop.audit where step = 'mart.t' and outcome = 'succeeded'")) == writes
