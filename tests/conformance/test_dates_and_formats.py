"""Dates, times, intervals and the formats of them and of numbers, as Snowflake's reference describes."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from snowflake.connector.errors import ProgrammingError

# The first of the two times that Los Angeles had this reading
REPEATED = "'2023-11-05 01:30:45.678 -07:00'::timestamp_ltz"

READINGS = [
    ("date", "9-September-2021", "AUTO", date(2021, 9, 9)),
    ("date", "2021-09-09T23:59:59-11:00", "AUTO", date(2021, 9, 9)),
    ("date", "2021-02-29", "AUTO", None),
    ("date", "09-09-2021", "AUTO", None),
    ("date", "June 7, 2021", "MON DD, YYYY", date(2021, 6, 7)),
    ("date", "jun 7, 2021", "MMMM D, YYYY", date(2021, 6, 7)),
    ("date", "20210607", "YYYYMMDD", date(2021, 6, 7)),
    ("date", "20210631", "YYYYMMDD", None),
    ("date", "2021", "YYYYMMDD", None),
    ("date", "2021-06", "YYYY-MM", date(2021, 6, 1)),
    ("date", "7/6/69", "D/MO/Y", date(2069, 6, 7)),
    ("date", "07.06.2021", "DD.MM.YYYY|AUTO", date(2021, 6, 7)),
    ("date", "2021-06-07", "DD.MM.YYYY|AUTO", date(2021, 6, 7)),
    ("time", "12:05 AM", "AUTO", time(0, 5)),
    ("time", "07:08:09.25", "AUTO", time(7, 8, 9, 250000)),
    ("time", "23:59:60", "AUTO", None),
    ("time", "31536007500", "AUTO", time(0, 0, 7)),
    ("time", "3.4.5P", "H12.ME.SP", time(15, 4, 5)),
    ("timestamp", "1600000000123", "AUTO", datetime(2020, 9, 13, 12, 26, 40, 123000)),
    ("timestamp", "Mon, 07 Jun 2021 01:02:03 PM +0200", "AUTO", datetime(2021, 6, 7, 13, 2, 3)),
    ("timestamp", "Mon Jun 07 01:02:03 +0000 2021", "AUTO", datetime(2021, 6, 7, 1, 2, 3)),
    ("timestamp", "2021-06-07T08", "AUTO", datetime(2021, 6, 7, 8)),
    ("timestamp", "2021-06-07 08:09", "YYYY-MM-DDHH24:MI", datetime(2021, 6, 7, 8, 9)),
    ("timestamp", "2021-06-0708:09", "YYYY-MM-DD HH24:MI", None),
    ("timestamp", "2021-06-07 08:09:60", "YYYY-MM-DD HH24:MI:SS", None),
    ("timestamp", "2021-06-07 24:00:00", "YYYY-MM-DD HH24:MI:SS", None),
    ("timestamp_tz", "2021-06-07T08:09:10-00:30", "AUTO", datetime.fromisoformat("2021-06-07 08:09:10-00:30")),
    ("timestamp_tz", "2021-06-07 08:09:10", "AUTO", datetime.fromisoformat("2021-06-07 08:09:10-07:00")),
    ("timestamp_ltz", "2021-06-07T08:09:10Z", "AUTO", datetime.fromisoformat("2021-06-07 08:09:10+00:00")),
    ("timestamp_tz", "+0530 2021-06-07", "TZHTZM YYYY-MM-DD", datetime.fromisoformat("2021-06-07 00:00+05:30")),
    ("timestamp_tz", "2021-06-07 08:09", "YYYY-MM-DD HH24:MI TZH:TZM", None),
    ("double", "- 2.5", "99.9", -2.5),
    ("double", "2.5-", "9.99MI", -2.5),
    ("double", "2.5", "9.99MI", 2.5),
    ("double", "7-", "MI99|99MI", -7),
    ("double", "-$4,321.5", "$9,999.99", -4321.5),
    ("double", "4321", "9G999", 4321),
    ("double", "43,21", "9,999", None),
    ("double", "54321", "9999", None),
    ("double", "21", "000", None),
    ("double", "2.5", "9.00", None),
    ("double", ".5", "B9.9", 0.5),
    ("double", "1f", "XX", 31),
    ("double", "2.5e-1", "9.9EEEE", 0.25),
    ("double", "2e2", "TM9", None),
    ("double", "2e2", "TM", 200),
    ("double", "75%", "99%", 0.75),
    ("double", "4321", "FXFM9,999", None),
    ("double", "4,321", "FXFM9,999", 4321),
]
WRITINGS = [
    ("'2021-06-07'::date", "MO/D/Y", "6/7/21"),
    ("'2021-06-07'::date", "MMMM UUUU", "June 2021"),
    ("'2021-06-07'::date", 'YYYY"%d"', "2021%d"),
    ("'15:04:05.678'::time", "H12:ME:S.FF2 P", "3:4:5.67 P"),
    ("'15:04:05'::time", "hh24 hours", "15 hours"),
    ("'2021-06-07 08:09 -03:30'::timestamp_tz", "YYYY-MM-DDTHH24:MITZH:TZM", "2021-06-07T08:09-03:30"),
    ("null::date", "YYYY", None),
    ("0.5", "99.99", "  0.5 "),
    ("0.5", "B99.00", "   .50"),
    ("-4", "S99", " -4"),
    ("4", "MI99", "  4"),
    ("-4", "MI99", "- 4"),
    ("4", "99S", " 4+"),
    ("-4", "$999", "  -$4"),
    ("4321.56", "999,999.9", "   4,321.6"),
    ("21", "FM9,999", "21"),
    ("21", "S0,000", "+0,021"),
    ("4321", "$99.9", " $##.#"),
    ("'nan'::float", "99", " ##"),
    ("171", "0xxx", "00ab"),
    ("-2", "XX", "FE"),
    ("-2", "S0X", "-02"),
    ("99999", "9.00EEEE", " 1.00E+05"),
    ("0.0042", "FM9.9ee", "4.2e-3"),
    ("-4200", "TME", "-4.2E3"),
    ("4.2::number(5,3)", "TM9", "4.200"),
    ("4000000", "TM", "4E6"),
    ("7654321.126", "TM9(2,3)", "7,654,321.13"),
    ("0.75", "TM9%", "75%"),
    ("4", '"["9"]"', "[ 4]"),
]
VALUES = {
    "to_char(current_date, null)": None,
    "to_date('2021-06-07', null)": None,
    "(1 / 3::float)::string": "0.3333333333",
    "(0.1::float + 0.2::float)::string": "0.3",
    "(1000 / 7::float)::string": "142.857142857",
    "1e20::float::string": "1e+20",
    "12345678::float::string": "12345678",
    "2.5::float::int": 3,
    "0.1::float::number(38, 20)": Decimal("0.10000000000000000555"),
    "to_number('7e') + to_number('E')": 7,
    "to_timestamp(1600000000123, 3)": datetime(2020, 9, 13, 12, 26, 40, 123000),
    "to_timestamp(1600000000999999000, 9)::time(0)": time(12, 26, 40),
    "to_timestamp(1600000000.5, 0)": datetime(2020, 9, 13, 12, 26, 40, 500000),
    "'1969-12-31 23:59:59.75'::timestamp(1)": datetime(1969, 12, 31, 23, 59, 59, 700000),
    f"date_trunc(hour, {REPEATED})::string": "2023-11-05 01:00:00.000 -0700",
    f"{REPEATED}::timestamp_ltz(0)::string": "2023-11-05 01:30:45.000 -0700",
    f"dateadd(hour, 1, {REPEATED})::string": "2023-11-05 01:30:45.678 -0800",
    f"datediff(hour, '2023-11-05 09:30:00 +00:00', {REPEATED})": -1,
    "dateadd(day, 1, '2023-03-11 12:00'::timestamp_ltz)::string": "2023-03-12 12:00:00.000 -0700",
    "dateadd(ns, -1000, '2021-06-07'::date)::date": date(2021, 6, 6),
    "datediff(nanosecond, '01:00'::time, '01:00:01'::time)": 10**9,
    "datediff(minute, '01:00'::time, '02:30')": 90,
    "trunc('01:02:03'::time, 'hour')": time(1),
    "parse_json('60')::timestamp_ntz": datetime(1969, 12, 31, 16, 1),
    "date_part(tzh from '2021-06-07 08:09 +05:45'::timestamp_tz)": 5,
    "date_part(tzm, '2021-06-07 08:09 +05:45'::timestamp_tz)": 45,
    "date_part(week_iso, '2021-01-03'::date)": 53,
    "date_trunc(yearofweekiso, '2021-01-03'::date)": date(2019, 12, 30),
    "last_day('2020-06-07'::date, 'yearofweekiso')": date(2021, 1, 3),
    "last_day('2021-06-07'::date, week_iso)": date(2021, 6, 13),
    "next_day('2021-06-07'::date, (select ' Monday'))": date(2021, 6, 14),
    "previous_day('2021-06-07'::date, null)": None,
    "time_slice('1969-11-20'::date, 2, 'quarter', 'end')": date(1970, 1, 1),
    "convert_timezone(null, current_timestamp)": None,
    "time_from_parts(25, -1, 0, 5000)": time(0, 59, 0, 5),
    "timestamp_from_parts('2021-06-07'::date, '08:09'::time)": datetime(2021, 6, 7, 8, 9),
    "timestamp_ltz_from_parts(2021, 13, 1, 0, 0, -1)::string": "2021-12-31 23:59:59.000 -0800",
    "timestamptzfromparts(2021, 6, 7, 8, 9, 0, 0, 'Asia/Kolkata')::string": "2021-06-07 08:09:00.000 +0530",
    "'2021-01-31'::date + interval '2-1' year to month": date(2023, 2, 28),
    "'2021-06-07'::date - interval '2' days": datetime(2021, 6, 5),
    "'2021-06-07'::date - (interval '2 days')": date(2021, 6, 5),
    "('2021-06-07'::timestamp - '2021-06-09 01:02:03.45'::timestamp)::interval day(2) to second(1)::string": (
        "-2 01:02:03.4"
    ),
    "(interval '1' year * 1.5 - interval '2' month)::string": "+1-04",
    "(-interval '3' hour / 2)::interval hour to minute::string": "-1:30",
    "interval '90' minute > interval '1' hour": True,
    "hour(interval '3 04:05' day to minute)": 4,
    "7::interval day::int": 7,
}
ERRORS = [
    "to_number('1234', '99')",
    "to_char(1, '9Q')",
    "to_char(1, (select 'TM99'))",
    "to_date('x', (select 'YYYY'))",
    "'nan'::float::boolean",
    "dateadd(day, 1, '01:00'::time)",
    "date_trunc(month, '01:00'::time)",
    "year('01:00'::time)",
    "date_part(epoch_millisecond, current_date)",
    "last_day(current_date, hour)",
    "next_day(current_date, 'someday')",
    "convert_timezone('Mars/Olympus', current_timestamp)",
    "convert_timezone((select 'Mars/Olympus'), current_timestamp)",
    "timestamp_ntz_from_parts(2021, 6, 7, 8, 9, 0, 0, 'UTC')",
    "interval '1' year + interval '1' day",
    "interval '100' day::interval day(2)",
]


@pytest.fixture(scope="module")
def row(shared_administrator):
    return lambda text: shared_administrator.cursor().execute(f"select {text}").fetchone()


@pytest.mark.parametrize(("type_", "text", "format_", "expected"), READINGS)
def test_text_is_read_alike_as_a_constant_and_from_rows(row, type_, text, format_, expected):
    calls = (
        f"try_to_{type_}({a}, {b})" for a, b in [(f"'{text}'", f"'{format_}'"), ("$1", f"'{format_}'"), ("$1", "$2")]
    )
    assert row(f"{', '.join(calls)} from values ('{text}', '{format_}')") == (expected,) * 3


@pytest.mark.parametrize(("value", "format_", "expected"), WRITINGS)
def test_a_value_is_written_alike_by_a_constant_format_and_a_rows(row, value, format_, expected):
    assert row(f"to_char({value}, '{format_}'), to_char({value}, $1) from values ('{format_}')") == (expected,) * 2


@pytest.mark.parametrize(("expression", "expected"), VALUES.items())
def test_value(row, expression, expected):
    assert row(expression) == (expected,)


@pytest.mark.parametrize("expression", ERRORS)
def test_error(row, expression):
    with pytest.raises(ProgrammingError) as raised:
        row(expression)
    assert raised.value.errno not in (2, 603, 1003)


@pytest.mark.parametrize(
    ("start", "policy", "expected"),
    [
        (0, 0, (0, 52, 2021, date(2021, 12, 27), 1, date(2021, 12, 27))),
        (1, 1, (7, 1, 2022, date(2021, 12, 27), 1, date(2021, 12, 27))),
        (7, 0, (1, 1, 2022, date(2022, 1, 2), 0, date(2022, 1, 2))),
        (7, 1, (1, 2, 2022, date(2022, 1, 2), 0, date(2022, 1, 2))),
    ],
)
def test_weeks_follow_the_sessions_parameters(sql, start, policy, expected):
    sql(f"alter session set week_start = {start}, week_of_year_policy = {policy}")
    parts = (
        "dayofweek(d), week(d), yearofweek(d), date_trunc(week, d), datediff(week, d, d + 1), time_slice(d, 1, 'week')"
    )
    assert sql(f"select {parts} from (select '2022-01-02'::date d)") == [expected]


def test_the_century_and_the_kind_of_timestamp_follow_the_sessions_parameters(sql):
    sql("create table before (t timestamp)")
    sql("alter session set two_digit_century_start = 1930, timestamp_type_mapping = timestamp_tz")
    sql("create table after (t timestamp, d datetime)")
    types = [column[1] for table in ("before", "after") for column in sql(f"describe table {table}")]
    assert types == ["TIMESTAMP_NTZ(9)", "TIMESTAMP_TZ(9)", "TIMESTAMP_NTZ(9)"]
    assert sql("select to_timestamp('30', 'YY')::string") == [("1930-01-01 00:00:00.000 -0800",)]
    with pytest.raises(ProgrammingError, match="invalid value"):
        sql("alter session set week_start = 8")
