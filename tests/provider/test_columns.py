"""What deploys do to a table's columns, and what reverting them does."""

import re
from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.support.stack import Killed, Refused, declare
from tests.support.sweeps import some_of

CONSENT = {"allow_data_loss": True}


def table(**columns):
    return declare("Table", "raw.t", columns={"id": "int", **columns})


def renamed(kind="int"):
    return table(total=kind).but(renamed_columns={"TOTAL": "AMOUNT"})


@pytest.fixture
def described(sql):
    """Each column's type, comment and masking policy."""
    return lambda: {row[0]: (row[1], row[9], row[10]) for row in sql("describe table raw.t")}


@pytest.fixture
def tags(sql):
    references = "table(information_schema.tag_references_all_columns('raw.t', 'table'))"
    return lambda: sql(f"select column_name, tag_name, tag_value from {references}")


def test_an_added_column_outlives_a_revert_until_consent(stack, sql):
    stack.up(table())
    stack.up(table(note="string"))
    sql("insert into raw.t values (1, 'x')")
    stack.up(table())
    assert (sql("select * from raw.t"), stack.warnings) == ([(1, "x")], [])
    stack.assert_settled(table())
    stack.up(table(note="string"))
    stack.up(table(more="int"))
    assert sql("select * from raw.t") == [(1, "x", None)]

    stack.preview(last := table(more="int").but(**CONSENT))
    assert "dropping column NOTE loses its values in RAW.T" in stack.warnings[0]
    stack.up(last)
    assert sql("select * from raw.t") == [(1, None)]
    stack.assert_settled(last)


def test_a_kept_column_takes_rows_without_a_value(stack, sql):
    stack.up(table(note="string"))
    sql("alter table raw.t alter column note set not null")
    stack.up(table())
    sql("insert into raw.t (id) values (1)")
    assert sql("select * from raw.t") == [(1, None)]


@pytest.mark.parametrize(
    ("narrow", "wide", "written", "value"),
    [
        ("varchar(2)", "varchar(9)", "'longer'", "longer"),
        ("number(3,1)", "number(9,3)", "1234.567", Decimal("1234.567")),
        ("date", "timestamp", "'2026-01-02 03:00'", datetime(2026, 1, 2, 3)),
        ("number(9)", "float", "0.5", 0.5),
    ],
)
def test_a_widened_column_stays_wide_after_a_revert(stack, sql, narrow, wide, written, value):
    stack.up(table(c=narrow))
    stack.up(table(c=wide))
    sql(f"insert into raw.t values (1, {written})")
    stack.up(table(c=narrow))
    assert (stack.changes, sql("select c from raw.t")) == ([], [(value,)])
    stack.assert_settled(table(c=narrow))
    stack.up(table(c=narrow).but(**CONSENT))
    assert "changing column C from" in stack.warnings[0]
    assert sql("select c from raw.t") == [(None,)]


def test_a_column_added_by_hand_is_never_dropped(stack, sql):
    stack.up(table(note="string"))
    sql("alter table raw.t add column extra int")
    sql("insert into raw.t values (1, 'x', 7)")
    stack.assert_settled(table(note="string"))
    stack.up(table().but(**CONSENT))
    assert sql("select * from raw.t") == [(1, 7)]


def test_a_renamed_column_keeps_all_that_it_has_and_a_revert_renames_it_back(stack, sql, described, tags, database):
    stack.up(table(amount="int"))
    sql("insert into raw.t values (1, 5)")
    sql("create tag raw.pii")
    sql("create masking policy raw.hide as (v number) returns number -> 0")
    for action in ("comment 'net'", "set tag raw.pii = 'yes'", "set masking policy raw.hide"):
        sql(f"alter table raw.t alter column amount {action}")
    for program, name in ((renamed(), "TOTAL"), (table(amount="int"), "AMOUNT")) * 2:
        stack.up(program.but(**CONSENT))
        assert stack.warnings == []
        assert described() == {
            "ID": ("NUMBER(38,0)", None, None),
            name: ("NUMBER(38,0)", "net", f"{database}.RAW.HIDE"),
        }
        assert tags() == [(name, "PII", "yes")]
        stack.assert_settled(program.but(**CONSENT))
    sql("alter table raw.t alter column amount unset masking policy")
    assert sql("select * from raw.t") == [(1, 5)]


@pytest.mark.parametrize("kill_after", some_of(range(6), always=(2, 4), count=1))
def test_a_rename_with_a_widening_converges_after_a_kill(stack, sql, kill_after):
    stack.up(table(amount="number(3,1)"))
    sql("insert into raw.t values (1, 1.5)")
    with pytest.raises(Killed):
        stack.up(renamed("number(5,2)"), kill_after=kill_after)
    stack.refresh()
    stack.up(renamed("number(5,2)"))
    assert sql("select id, total from raw.t") == sql("select * from raw.t") == [(1, Decimal("1.5"))]
    stack.assert_settled(renamed("number(5,2)"))


def test_a_rename_onto_a_column_that_exists_changes_neither(stack, sql):
    stack.up(table(amount="int"))
    sql("alter table raw.t add column total int")
    with pytest.raises(Refused, match=r"column AMOUNT of .* cannot be renamed to TOTAL, which exists"):
        stack.up(renamed().but(**CONSENT))
    assert stack.changes == []


@pytest.mark.parametrize(
    ("old", "new", "options", "written", "values", "named"),
    [
        ("number(5,2)", "int", {}, "1.55, 1.55, 2", [None, None, 2], "2 values of column C .* '1.55'"),
        ("string", "date", {}, "'03/04/2026', '2026-04-03'", [None, date(2026, 4, 3)], "1 value .* '03/04/2026'"),
        ("string", "date", {"date_order": "DMY"}, "'03/04/2026', null", [date(2026, 4, 3), None], None),
        ("timestamp", "date", {}, "'2026-01-02 03:00', '2026-01-02'", [None, date(2026, 1, 2)], "1 value .* 03:00"),
        ("float", "int", {}, "0.5, 3", [None, 3], "1 value .* '0.5'"),
        ("int", "string", {}, "12, null", ["12", None], None),
        ("int", "variant", {}, "12, null", ["12", None], None),
    ],
)
def test_a_new_type_follows_a_loads_rules_and_names_what_does_not_fit(
    stack, sql, old, new, options, written, values, named
):
    stack.up(table(c=old))
    sql("insert into raw.t values " + ", ".join(f"({n}, {value})" for n, value in enumerate(written.split(", "))))
    changed = table(c=new).but(**CONSENT, **options)
    with pytest.raises(Killed):
        stack.up(changed, kill_after=1)  # the note
    if named:
        assert re.search(named, stack.warnings[-1])
    else:
        assert not any("NULL" in warning for warning in stack.warnings)
    stack.up(changed)
    assert [value for (value,) in sql("select c from raw.t order by id")] == values


@pytest.mark.parametrize("kill_after", some_of(range(6), always=(2, 4), count=1))
def test_a_widened_column_keeps_its_comment_and_tags(stack, sql, described, tags, kill_after):
    stack.up(table(d="date"))
    sql("insert into raw.t values (1, '2026-01-02')")
    sql("create tag raw.pii")
    sql("alter table raw.t alter column d comment 'it''s a birthday'")
    sql("alter table raw.t alter column d set tag raw.pii = 'o''yes'")
    with pytest.raises(Killed):
        stack.up(table(d="timestamp"), kill_after=kill_after)
    assert {column for column, *_ in tags()} == described().keys() - {"ID"}
    stack.up(table(d="timestamp"))
    assert (described()["D"], tags()) == (("TIMESTAMP_NTZ(9)", "it's a birthday", None), [("D", "PII", "o'yes")])
    assert sql("select d from raw.t") == [(datetime(2026, 1, 2),)]


@pytest.mark.parametrize("action", ["set masking policy raw.hide", "set tag raw.pii = 'yes'"])
def test_a_masked_column_is_never_copied(stack, sql, action):
    stack.up(table(d="date"))
    sql("create masking policy raw.hide as (v date) returns date -> null")
    sql("create tag raw.pii")
    sql("alter tag raw.pii set masking policy raw.hide")
    sql(f"alter table raw.t alter column d {action}")
    with pytest.raises(Refused, match=r"column D of .* is under the policy .*RAW\.HIDE"):
        stack.up(table(more="int", d="timestamp").but(**CONSENT))
    assert [each for each in stack.changes if not each.startswith("SELECT")] == []


def test_a_widening_keeps_a_default_and_not_null(stack, sql):
    stack.up(table())
    sql("create or replace table raw.t (id int, amount number(3,1) default 1.5 not null)")
    sql("insert into raw.t values (1, 2.5)")
    stack.up(table(amount="number(5,2)"))
    sql("insert into raw.t (id) values (2)")
    assert sql("select * from raw.t order by id") == [(1, Decimal("2.5")), (2, Decimal("1.5"))]
    assert sql("describe table raw.t")[1][:4] == ("AMOUNT", "NUMBER(5,2)", "COLUMN", "N")


def test_a_widening_that_would_lose_a_default_is_refused(stack, sql):
    stack.up(table())
    sql("create or replace table raw.t (id int, day date default current_date())")
    with pytest.raises(Refused, match=r"would lose its default.*ALTER COLUMN DAY DROP DEFAULT"):
        stack.up(table(day="timestamp"))
    sql("alter table raw.t alter column day drop default")
    stack.up(table(day="timestamp"))
    stack.assert_settled(table(day="timestamp"))
