"""Every task of a pipeline has one time zone and fixed formats, whatever the account sets."""

from datetime import UTC, date, datetime, time

import pytest
from snowflake.connector.errors import ProgrammingError

from piste import Cron, Load, Pipeline, Sql, Transform
from piste.contract.layout import PROCEDURE
from piste.declare.errors import DeclarationError
from piste.sql.binding import bound
from piste.sql.quoting import literal
from tests.support.pipelines import RecordedStack, record
from tests.support.stack import declare

ZURICH = Cron("0 3 1 1 *", tz="Europe/Zurich")


@pytest.fixture
def odd_account(administrator):
    administrator.cursor().execute(
        "alter account set timezone = 'Asia/Tokyo' date_input_format = 'DD.MM.YYYY' date_output_format = 'DD.MM.YYYY' "
        "timestamp_input_format = 'DD.MM.YYYY HH24:MI'"
    )


@pytest.mark.parametrize(
    ("options", "zone"),
    [
        ({}, "UTC"),
        ({"trigger": ZURICH}, "Europe/Zurich"),
        ({"trigger": ZURICH, "timezone": "Asia/Tokyo"}, "Asia/Tokyo"),
    ],
)
def test_the_zone_is_the_pipelines_else_the_triggers_else_utc(options, zone):
    resources, _ = record(lambda: Pipeline("shop", database="D", steps=[Sql("a", "select 1")], **options).handle)
    [graph] = [each.fields for each in resources if each.kind == "TaskGraph"]
    zones = {(graph["session"] | task.get("parameters", {}))["TIMEZONE"] for task in graph["tasks"].values()}
    assert zones == {zone}


def test_the_gate_and_the_steps_have_the_zone_with_no_statement(deploy):
    shop = deploy(
        Load("raw.a", files="a.csv", columns={"seen": "timestamp_ltz"}),
        Transform("mart.gate", "select :noon::timestamp_tz as seen"),
        run_values={"noon": "'2026-07-01 12:00:00'::timestamp_ltz::varchar"},
        trigger=ZURICH,
        timezone="Asia/Tokyo",
    )
    shop.load("a.csv", "seen\n2026-07-01 12:00:00\n")
    assert shop.rows("raw.a") == shop.rows("mart.gate") == [(datetime(2026, 7, 1, 3, tzinfo=UTC),)]
    assert (
        shop.sql("select 1 from table(information_schema.query_history()) where query_text like 'ALTER SESSION%'") == []
    )


@pytest.mark.own_account
def test_the_accounts_formats_reach_a_session_but_no_step(odd_account, deploy):
    shop = deploy(Transform("mart.d", "select '2026-07-01'::date::varchar as d where :window_start < :window_end"))
    assert shop.sql("select '01.07.2026'::date::varchar") == [("01.07.2026",)]
    with pytest.raises(ProgrammingError, match="is not recognized"):
        shop.sql("select '2026-07-01 12:00:00'::timestamp_ntz")
    values = (date(2026, 7, 1), datetime(2026, 7, 1, 12), datetime(2026, 7, 1, 12, 0, 0, 5, tzinfo=UTC))
    assert shop.sql(f"select {', '.join(map(literal, values))}") == [values]
    assert shop.run().error is None
    assert (shop.rows("mart.d"), shop.status().problems) == ([("2026-07-01",)], [])


def test_an_unknown_zone_is_refused(deploy):
    with pytest.raises(DeclarationError, match=r"'Europe/Zurik' is not a time zone.*Europe/Zurich"):
        deploy(Sql("one", "select 1"), timezone="Europe/Zurik")


@pytest.mark.local_only
def test_the_parameters_cost_a_change_and_a_refresh_nothing(settings, database, statements):
    def graph(last):
        steps = [*(Sql(f"s{n}", "select 1") for n in range(20)), Sql("last", last)]
        return record(lambda: Pipeline("shop", steps=steps, database=database, trigger=Cron("0 3 1 1 *")).handle)[0]

    stack = RecordedStack(settings, database)
    stack.up(*(each for each in graph("select 1") if each.kind == "TaskGraph"))
    statements()
    stack.up(*(each for each in graph("select 2") if each.kind == "TaskGraph"))
    assert statements() <= 8
    stack.refresh()
    assert statements() == 2


@pytest.mark.own_account
def test_a_body_of_format_1_keeps_the_triggers_zone(odd_account, deploy, administrator):
    administrator.cursor().execute("alter account unset timestamp_input_format")
    shop = deploy(Sql("old", "select 1"), trigger=ZURICH)
    query = "create table public.t as select '2026-07-01 12:00:00'::timestamp_ltz as seen where :window_end is not null"
    body = f'\nformat = 1\nkind = "sql"\nstep = "old"\nschema = "PISTE_SHOP"\nsql = ["{query}"]\n'
    shop.sql("alter task piste_shop.shop_gate suspend")
    shop.sql("alter task piste_shop.old unset timezone")
    shop.sql(f"alter task piste_shop.old modify as CALL {shop.handle.layout.name(PROCEDURE)}($${body}$$)")
    assert shop.run().error is None
    assert shop.rows("public.t") == [(datetime(2026, 7, 1, 10, tzinfo=UTC),)]


@pytest.mark.own_account
def test_bound_times_and_retyped_columns_ignore_the_accounts_formats(odd_account, administrator, connect, stack, sql):
    administrator.cursor().execute(
        "alter account set time_input_format = 'HH24.MI' binary_input_format = 'UTF8' binary_output_format = 'BASE64'"
    )
    cursor = connect(paramstyle="qmark").cursor()
    assert cursor.execute("select 'ab'::binary::varchar").fetchall() == [("YWI=",)]
    moment = datetime(2026, 7, 1, 12, tzinfo=UTC)
    assert cursor.execute(*bound("select :at", {"at": moment})).fetchall() == [(moment,)]
    typed = (b"\xff", date(2026, 7, 1), time(8, 30), datetime(2026, 7, 1, 12))
    assert cursor.execute("select ?, ?, ?, ?", typed).fetchall() == [typed]

    kinds = {"a": "timestamp_ntz", "b": "timestamp_ltz", "c": "time", "d": "date", "e": "binary"}
    stack.up(declare("Table", "raw.t", columns=dict.fromkeys(kinds, "string")))
    sql("insert into raw.t values ('2026-07-01 12:00:00', '2026-07-01 12:00:00Z', '08:30:00', '2026-07-01', '6162')")
    stack.up(declare("Table", "raw.t", columns=kinds, allow_data_loss=True))
    assert sql("select * from raw.t") == [(datetime(2026, 7, 1, 12), moment, time(8, 30), date(2026, 7, 1), b"ab")]
