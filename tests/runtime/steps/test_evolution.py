from datetime import datetime
from decimal import Decimal

import pytest

from piste import Append, Load, Scd2, Transform
from tests.support.in_process import Runner
from tests.support.stack import Killed, Refused, Stack, declare
from tests.support.sweeps import EXHAUSTIVE, some_of

MIDNIGHT = datetime(2026, 1, 2)


@pytest.fixture
def stack(settings, database):
    return Stack(settings, database)


def table(**columns):
    return declare("Table", "raw.t", columns={"id": "int", **columns})


def test_declared_widenings_need_no_consent_and_keep_every_value(stack, sql):
    stack.up(table(n="number(5,2)", d="date", i="number(15)", t="timestamp(0)"))
    sql("insert into raw.t values (1, -999.99, '2026-01-02', 999999999999999, '2026-01-02')")
    for narrower in ({"n": "number(5,3)"}, {"i": "number(16,2)"}, {"d": "timestamp_tz"}, {"t": "time"}):
        with pytest.raises(Refused, match=f"changing column {next(iter(narrower)).upper()} from"):
            stack.preview(table(**{"n": "number(5,2)", "d": "date", "i": "number(15)", "t": "timestamp(0)"} | narrower))
    stack.up(wider := table(n="number(7,4)", d="timestamp", i="float", t="timestamp(9)"))
    assert sql("select n, d, i, t from raw.t") == [(Decimal("-999.99"), MIDNIGHT, 999999999999999.0, MIDNIGHT)]
    stack.assert_settled(wider)


def test_a_declared_widening_converges_after_a_kill_at_any_statement(stack, sql):
    stack.up(table(n="number(3,1)"))
    sql("insert into raw.t values (1, 99.9)")
    cases = [(n, refresh) for n in range(5) for refresh in (False, True) if EXHAUSTIVE or refresh == n % 2]
    for scale, (statements, refresh) in enumerate(cases, 2):
        wider = table(n=f"number({scale + 2},{scale})")
        with pytest.raises(Killed):
            stack.up(wider, kill_after=statements)
        if refresh:
            stack.refresh()
        stack.up(wider)
        assert sql("select * from raw.t") == [(1, Decimal("99.9"))]
    stack.assert_settled(wider)


def test_a_widening_that_would_upset_a_stream_is_refused(stack, sql):
    stream = declare("Stream", "raw.new", on="raw.t")
    stack.up(table(d="date"), stream)
    with pytest.raises(Refused, match=r"column D .* the stream RAW\.NEW"):
        stack.preview(table(d="timestamp"), stream)
    with pytest.raises(Refused, match=r"column D .* the stream RAW\.NEW"):
        stack.up(table(d="timestamp"))
    stack.up(table(d="date"))
    stack.up(wider := table(d="timestamp"))
    stack.assert_settled(wider)


@pytest.fixture
def feed(deploy, connect, sql):
    """Runs a transform whose query changes without a deploy, since it reads a view."""
    runner = Runner(deploy(Transform("mart.t", "select * from public.v", write=Append())), connect)

    def feed(columns, **options):
        sql(f"create or replace view public.v as select {columns}")
        return runner.run("mart.t", **options).get("mart.t")

    feed.runner = runner
    return feed


def test_a_derived_table_widens_and_takes_shorter_types_and_nulls(feed, sql):
    assert feed("1 as id, 1.5 as n, '2026-01-02'::date as d, 7 as i, null as e") is None
    assert feed("2 as id, 0.125 as n, '2026-01-02 03:00'::timestamp as d, 0.5::float as i, 4 as e") is None
    assert feed("3 as id, 2 as n, '2026-01-02'::date as d, 1 as i, null as e, 'x' as added") is None
    assert [sql for sql in feed.runner.sent if sql.startswith("ALTER")] == [
        "ALTER TABLE MART.T ADD COLUMN ADDED VARCHAR"
    ]
    assert sql("select n, d, i, e, added from mart.t order by id") == [
        (Decimal("1.5"), MIDNIGHT, 7.0, None, None),
        (Decimal("0.125"), MIDNIGHT.replace(hour=3), 0.5, 4, None),
        (2, MIDNIGHT, 1.0, None, "x"),
    ]


def test_a_derived_table_refuses_what_would_lose_a_value(feed, sql):
    assert feed("9007199254740993 as big, 1.5 as n") is None
    assert "column BIG of MART.T is NUMBER(38,0), but the query now returns FLOAT" in feed("1::float as big, 1.5 as n")
    assert "column N of MART.T is NUMBER(38,1), but" in feed("1 as big, 'x' as n")
    sql("create stream public.new on table mart.t")
    assert "the stream PUBLIC.NEW" in feed("1 as big, 1.25 as n")
    assert sql("select * from mart.t") == [(9007199254740993, Decimal("1.5"))]


def test_a_derived_widening_converges_after_a_crash_at_any_statement(feed, sql):
    assert [feed("1 as id, 0.5 as n"), feed("1 as id, 0.50::number(9,2) as n")] == [None, None]
    changing = [n for n, text in enumerate(feed.runner.sent, 1) if text.startswith(("ALTER", "UPDATE"))]
    for scale, n in enumerate(some_of(changing, changing[2:4], count=1), 3):
        assert feed(columns := f"1 as id, 0.5::number(9,{scale}) as n", dies_after=n) == "died"
        assert feed(columns) is None
        assert sql("select * from mart.t") == [(1, Decimal("0.5"))] * scale
    assert len(changing) == 5


def test_a_preview_knows_the_columns_that_a_query_names(stack):
    def derived(*columns, **options):
        return declare("DerivedTables", "shop", tables={"mart.t": {"columns": list(columns), **options}})

    stack.up(derived("A", "B"))
    assert stack.preview(derived("A", "B", "C")) == {"shop": ['tables["MART.T"].columns']}
    stack.up(derived("A"))
    assert stack.warnings == []
    stack.preview(derived("A", allow_data_loss=True))
    assert "dropping column B" in stack.warnings[0]


@pytest.mark.parametrize("timestamp", [None, "at"])
def test_a_table_with_rows_becomes_scd2_with_one_current_row_for_each_key(deploy, connect, timestamp):
    def load(write):
        return Load("raw.t", files="*.csv", columns={"id": "int", "v": "int", "at": "date"}, write=write)

    deploy(load(Append())).sql("insert into raw.t values (1, 1, '2026-01-01'), (2, 1, null), (2, 2, '2026-01-02')")
    shop = deploy(load(Scd2("id", timestamp=timestamp)))
    runner, versions = Runner(shop, connect), "select id, v, is_current, valid_to is null from raw.t order by 1, 2"
    shop.put("1.csv", "id,v,at\n1,2,2026-01-03\n")
    assert "for a key failed once, as in ID=2; correct those rows of RAW.T" in runner.run("raw.t")["raw.t"]
    assert shop.files() == {"INGESTING": ["1.csv"]}
    shop.sql(
        "update raw.t set at = '2026-01-01' where at is null" if timestamp else "delete from raw.t where at is null"
    )
    assert runner.run("raw.t") == {}
    closed = [(2, 1, False, False)] * bool(timestamp)
    assert shop.sql(versions) == [(1, 1, False, False), (1, 2, True, True), *closed, (2, 2, True, True)]
