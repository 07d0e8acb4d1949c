"""`renamed_from=` and `adopt=`."""

import pytest

from tests.support.stack import Killed, Refused, declare
from tests.support.sweeps import some_of

TABLE = declare("Table", "raw.orders", columns={"id": "int"})
STAGE = declare("Stage", "raw.files", directory=True)
CHANGES = declare("Stream", "raw.changes", on="raw.orders")
ARRIVALS = declare("Stream", "raw.arrivals", on="@raw.files")
RENAMED = (
    TABLE.but(name="mart.sales", renamed_from="raw.orders"),
    STAGE.but(name="mart.drops", renamed_from="raw.files"),
    CHANGES.but(name="mart.news", renamed_from="raw.changes", on="mart.sales"),
    ARRIVALS.but(name="mart.landed", renamed_from="raw.arrivals", on="@mart.drops"),
)


@pytest.fixture
def filled(stack, sql, put):
    stack.up(TABLE, STAGE, CHANGES, ARRIVALS)
    sql("insert into raw.orders values (1)")
    put("raw.files")
    sql("alter stage raw.files refresh")


def counts(sql, *names):
    return [sql(f"select count(*) from {name}")[0][0] for name in names]


@pytest.mark.parametrize("kill_after", some_of([None, *range(1, 7)], always=[None]))
def test_renames_across_schemas_keep_rows_files_and_offsets(stack, sql, show, filled, kill_after):
    assert stack.preview(*RENAMED) == {
        "mart.sales": ["name"],
        "mart.drops": ["name"],
        "mart.news": ["name", "on"],
        "mart.landed": ["name", "on"],
    }
    assert stack.warnings == []
    if kill_after:
        with pytest.raises(Killed):
            stack.up(*RENAMED, kill_after=kill_after)
    stack.up(*RENAMED)
    assert counts(sql, "mart.sales", "directory(@mart.drops)", "mart.news", "mart.landed") == [1, 1, 1, 1]
    assert [show(f"{what} in schema raw") for what in ("tables", "stages", "streams")] == [{}, {}, {}]
    stack.assert_settled(*RENAMED)
    assert stack.preview(*(each.but(renamed_from=None) for each in RENAMED)) == {}


def test_a_stream_is_untouched_when_its_table_is_renamed_even_with_consent(stack, sql, filled):
    stack.up(RENAMED[0], STAGE, CHANGES.but(on="mart.sales", allow_data_loss=True), ARRIVALS)
    assert ([each for each in stack.changes if "STREAM" in each], stack.warnings) == ([], [])
    assert counts(sql, "raw.changes") == [1]


def test_a_rename_is_harmless_on_a_new_stack_and_leaves_a_strangers_object(stack, sql):
    sql("create schema raw")
    sql("create table raw.orders as select 1 as id")
    stack.up(*RENAMED)
    assert counts(sql, "raw.orders", "mart.sales") == [1, 0]
    assert "was not renamed" in stack.warnings[0]
    stack.assert_settled(*RENAMED)


def test_a_kept_table_is_renamed_though_state_has_forgotten_it(stack, sql, filled):
    stack.destroy()
    stack.up(RENAMED[0])
    assert counts(sql, "mart.sales") == [1]


@pytest.mark.parametrize(("old_is_gone", "message"), [(False, "cannot be renamed"), (True, "does not manage it")])
def test_a_rename_never_takes_a_name_that_is_in_use(stack, sql, old_is_gone, message):
    stack.up(TABLE)
    sql("create table raw.sales (id int)")
    if old_is_gone:
        sql("drop table raw.orders")
    with pytest.raises(Refused, match=message):
        stack.up(TABLE.but(name="raw.sales", renamed_from="raw.orders"))
    assert stack.changes == []


def test_the_old_name_cannot_be_declared_beside_the_rename(stack):
    with pytest.raises(Refused, match=r"both declare .*RAW\.ORDERS; take out renamed_from="):
        stack.preview(TABLE, RENAMED[0])


def test_adopt_takes_over_matching_objects_and_keeps_their_comments(stack, sql, show):
    sql("create schema raw")
    sql("create table raw.orders (id int) comment = 'by hand'")
    sql("create stage raw.files directory = (enable = true)")
    sql("create stream raw.changes on table raw.orders")
    sql("insert into raw.orders values (1)")
    for each in (TABLE, STAGE, CHANGES):
        with pytest.raises(Refused, match="pass adopt=True"):
            stack.up(each)
    for each, named in (
        (declare("Table", "raw.orders", columns={"id": "int", "more": "date"}), "columns.MORE"),
        (STAGE.but(directory=False), "directory"),
        (CHANGES.but(append_only=True, allow_data_loss=True), "append_only"),
    ):
        with pytest.raises(Refused, match=f"differs from its declaration in {named}\\."):
            stack.up(each.but(adopt=True))

    stack.up(*(program := [each.but(adopt=True) for each in (TABLE, STAGE, CHANGES)]))
    assert [" SET COMMENT " in each for each in stack.changes] == [True] * 3
    assert show("tables in schema raw")["ORDERS"]["comment"].startswith("by hand [piste:1 stack=shop/dev")
    assert counts(sql, "raw.changes") == [1]
    stack.assert_settled(*program)


def test_adopt_never_takes_another_stacks_object(stack, other_stack):
    stack.up(TABLE)
    with pytest.raises(Refused, match="the stack shop/dev manages it"):
        other_stack.up(TABLE.but(adopt=True))
