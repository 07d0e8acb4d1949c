"""Tables, file formats, stages and streams."""

from decimal import Decimal

import pytest

from tests.support.stack import Killed, Refused, declare
from tests.support.sweeps import some_of

ORDERS = declare("Table", "raw.orders", columns={"id": "int", "note": "varchar(5)", "total": "number(8,2)"})


def orders(**columns):
    merged = {name: kind for name, kind in (ORDERS.fields["columns"] | columns).items() if kind}
    return declare("Table", "raw.orders", columns=merged)


@pytest.fixture
def filled(stack, sql):
    stack.up(ORDERS)
    sql("insert into raw.orders values (1, '12', 10.5), (2, 'x', 123456.78)")


def test_every_type_reads_back_as_declared(stack):
    kinds = "int|decimal(9, 3)|double|string|char(2)|binary|boolean|date|time(3)|datetime|timestamp_ltz|timestamp_tz(0)"
    kinds += "|variant|object|array"
    table = declare("Table", "raw.wide", columns={f"c{n}": kind for n, kind in enumerate(kinds.split("|"))})
    stack.up(table)
    stack.assert_settled(table)


def test_columns_are_added_and_widened_in_place(stack, sql, filled):
    wider = orders(note="varchar(50)", total="number(12,2)", placed="date")
    assert stack.up(wider) == {"raw.orders": ["columns.NOTE", "columns.PLACED", "columns.TOTAL"]}
    assert sql("select * from raw.orders where id = 1") == [(1, "12", Decimal("10.50"), None)]
    stack.assert_settled(wider)


def test_a_loss_is_refused_by_name_in_preview(stack, filled):
    with pytest.raises(Refused, match=r"allow_data_loss=True.*\n.*TOTAL from NUMBER\(8,2\) to NUMBER\(8,3\)"):
        stack.preview(orders(total="number(8,3)"))


@pytest.mark.parametrize("kill_after", some_of([None, *range(1, 5)], always=[None]))
def test_an_accepted_narrowing_keeps_the_values_that_fit(stack, sql, filled, kill_after):
    narrower = orders(note="int", total=None).but(allow_data_loss=True)
    if kill_after:
        with pytest.raises(Killed):
            stack.up(narrower, kill_after=kill_after)
    stack.up(narrower)
    assert sql("select * from raw.orders order by id") == [(1, 12), (2, None)]
    stack.assert_settled(narrower)


def test_an_accepted_change_to_shorter_text_keeps_the_values_that_fit(stack, sql, filled):
    stack.up(orders(note="varchar(1)", id="string").but(allow_data_loss=True))
    assert sql("select id, note from raw.orders order by id") == [("1", None), ("2", "x")]


def test_rows_outlive_their_declaration_until_the_loss_is_accepted(stack, sql, show, filled):
    stack.destroy()
    assert "kept table" in stack.warnings[0]
    assert "2 rows" in stack.warnings[0]
    with pytest.raises(Refused, match="changing column TOTAL"):
        stack.up(orders(total="int"))

    stack.up(ORDERS.but(allow_data_loss=True))
    assert sql("select count(*) from raw.orders") == [(2,)]
    stack.destroy()
    assert show("tables in schema raw") == {}


def test_a_format_changed_by_hand_is_repaired(stack, sql):
    stack.up(plain := declare("FileFormat", "raw.f", type="csv", options={"skip_header": 1}))
    sql("alter file format raw.f set field_delimiter = '|'")
    stack.refresh()
    assert stack.up(plain) == {"raw.f": ["options.FIELD_DELIMITER"]}
    stack.assert_settled(plain)


def test_a_stage_changes_in_place_and_keeps_its_files(stack, sql, put):
    named, stage = declare("FileFormat", "raw.f", type="json"), declare("Stage", "raw.files")
    stack.up(named, stage)
    put("raw.files")
    for change in (
        {"file_format": "f", "copy_options": {"on_error": "skip_file_5%", "purge": True}},
        {"file_format": {"field_delimiter": "\t", "null_if": ["a", "b"], "escape": "\\"}, "directory": True},
        {"file_format": {"skip_header": 2}, "copy_options": {"on_error": "continue"}},
        {"file_format": {"type": "json"}},
        {},
    ):
        stack.up(named, stage.but(**change))
        stack.assert_settled(named, stage.but(**change))
    with pytest.raises(Refused, match="loses its files"):
        stack.preview(named, stage.but(url="s3://bucket/"))

    stack.destroy()
    assert "kept stage" in stack.warnings[0]
    assert len(sql("list @raw.files")) == 1


def test_a_streams_offset_survives_all_but_an_accepted_redefinition(stack, sql, filled):
    stream = declare("Stream", "raw.changes", on="orders", show_initial_rows=True)
    stack.up(ORDERS, stream)
    stack.assert_settled(ORDERS, stream)
    stack.up(ORDERS, stream.but(comment="new", show_initial_rows=False))
    with pytest.raises(Refused, match="append_only= recreates the stream"):
        stack.preview(ORDERS, stream.but(append_only=True))
    stack.up(ORDERS)
    assert "unread changes" in stack.warnings[0]
    assert sql("select count(*) from raw.changes") == [(2,)]

    stack.up(ORDERS, fresh := stream.but(append_only=True, show_initial_rows=False, allow_data_loss=True))
    assert sql("select count(*) from raw.changes") == [(0,)]
    stack.assert_settled(ORDERS, fresh)


def test_a_stream_on_nothing_says_so(stack):
    with pytest.raises(Refused, match=r"no table, view or stage .*RAW\.NOWHERE"):
        stack.up(declare("Stream", "raw.changes", on="nowhere"))


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        (orders(note=None), "dropping column NOTE loses its values"),
        (orders(total="int"), "changing column TOTAL"),
        (ORDERS.but(name="raw.sales").called("raw.orders"), "RAW.ORDERS and its rows, unless you pass renamed_from="),
        (declare("Stage", "raw.files", url="s3://bucket/"), "loses its files"),
        (declare("Stream", "raw.changes", on="other"), "loses its offset"),
    ],
)
def test_a_preview_names_a_loss_that_has_consent(stack, changed, named):
    program = ORDERS, declare("Stage", "raw.files"), declare("Stream", "raw.changes", on="orders")
    stack.up(*(each.but(allow_data_loss=True) for each in program))
    stack.preview(changed.but(allow_data_loss=True))
    [warning] = stack.warnings
    assert named in warning


def test_a_change_of_auto_refresh_replaces_the_stage_and_leaving_it_out_does_not(stack, sql):
    def follows_events():
        return ("AUTO_REFRESH", "true") in [(row[1], row[3]) for row in sql("describe stage raw.lake")]

    lake = declare("Stage", "raw.lake", url="gcs://lake/in/", directory=True)
    following = lake.but(auto_refresh=True, notification_integration="events")
    for stage, expected in ((lake, False), (following, True), (lake, True), (lake.but(auto_refresh=False), False)):
        stack.up(stage)
        assert follows_events() == expected
        stack.assert_settled(stage)


def test_a_stream_on_a_dynamic_table_shows_what_a_refresh_changed(stack, sql, filled, account):
    sql(
        f"create dynamic table raw.ids target_lag = downstream warehouse = {account.warehouse} "
        "refresh_mode = incremental as select id from raw.orders"
    )
    stream = declare("Stream", "raw.changes", on="ids", long_lived=True)
    with pytest.raises(Refused, match=r"RAW\.IDS is a dynamic table.*leave out append_only="):
        stack.up(ORDERS, stream.but(append_only=True))
    stack.up(ORDERS, stream)
    stack.assert_settled(ORDERS, stream)
    sql("update raw.orders set id = 3 where id = 2")
    sql("alter dynamic table raw.ids refresh")
    assert sql("select id, metadata$action from raw.changes order by id") == [(2, "DELETE"), (3, "INSERT")]
