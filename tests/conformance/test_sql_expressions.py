"""Expressions give the values and types that Snowflake's function reference describes."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from snowflake.connector.errors import ProgrammingError

DOCUMENT = """parse_json('{"a": {"b": "x"}, "a b": [1, 2.5, null], "Nil": null, "n": "12"}')"""

VALUES = {
    "1 / 3": Decimal("0.333333"),
    "-2.00::number(5,2) / 3": Decimal("-0.66666667"),
    "2.5 * 1.25": Decimal("3.125"),
    "999999999999999999 * 1000": 999999999999999999000,
    "99999999999999999999999999999999999999::int": 10**38 - 1,
    "-7 % 3": -1,
    "2.5::int": 3,
    "'-2.5'::int": -3,
    "round(1.25, 1)": Decimal("1.3"),
    "round(155, -1)": 160,
    "floor(-1.5)": -2,
    "div0(1, 0)": Decimal("0.000000"),
    "greatest(1, null)": None,
    "'5' + 1": 6,
    "0.5::string": "0.5",
    "2::float::string": "2",
    "'a' || 1 || null": None,
    "concat_ws('-', 'a', null)": None,
    r"'\d\x41\'$USD'": "dA'$USD",
    "trim('xxaxx', 'x')": "a",
    "substr('abc', 0, 2)": "ab",
    "substr('abc', -2)": "bc",
    "left('abc', null)": None,
    "split_part('a.b', '.', -1)": "b",
    "split_part('a.b', '.', 3) || split_part('a.b', '.', 0)": "a",
    "split_part(null, '.', 1)": None,
    "position('b' in 'abc')": 2,
    "charindex('a', 'aba', 2)": 3,
    "initcap('hello wORLD-x')": "Hello World-X",
    "'abc' like any ('x%', 'a%')": True,
    "'abc' not ilike 'A%'": False,
    "regexp_like('abc', 'b')": False,
    "'abc' rlike 'a.*'": True,
    "regexp_like('ABC', '[a-c]+', 'i')": True,
    "regexp_substr('a1b22', '[0-9]+', 1, 2)": "22",
    "regexp_substr('k=v', 'k=(.)', 1, 1, 'e')": "v",
    "regexp_substr('a', 'b')": None,
    "regexp_replace('a1b2', '[0-9]')": "ab",
    "md5('a')": "0cc175b9c0f1b6a831c399e269772661",
    "left(sha2('a'), 8)": "ca978112",
    "length(uuid_string())": 36,
    "hash(1, 'a') = hash(1.0::number(5,2), 'a')": True,
    "hash(1, 'a') = hash('a', 1)": False,
    "decode(null, 1, 'one', null, 'none')": "none",
    "case 2 when 1 then 'a' when 2 then 'b' end": "b",
    "(1, 'a') in (select 1, 'a')": True,
    "null is not distinct from null": True,
    "try_to_number('1_000')": None,
    "try_to_number('1.255', 10, 2)": Decimal("1.26"),
    "try_to_number('1000', 3, 0)": None,
    "to_number('$1,234.50', '$9,999.99', 10, 2)": Decimal("1234.50"),
    "try_to_double('1e3')": 1000.0,
    "try_to_boolean('Yes')": True,
    "try_to_boolean('2')": None,
    "try_cast('x' as int)": None,
    "to_char(1234.5, '9,999.00')": " 1,234.50",
    "try_to_date('31-Jan-2024')": date(2024, 1, 31),
    "try_to_date('01/31/2024')": date(2024, 1, 31),
    "try_to_date('2024/01/31')": None,
    "try_to_date('2024-02-30')": None,
    "try_to_date('infinity')": None,
    "try_to_date('31.01.2024', 'DD.MM.YYYY')": date(2024, 1, 31),
    "try_to_time('1:02 PM')": time(13, 2),
    "try_to_timestamp('nope')": None,
    "try_to_timestamp('2024-01-31T10:00:00.123456000+02:00')": datetime(2024, 1, 31, 10, 0, 0, 123456),
    "try_to_timestamp('2024-01-31 10:00')": datetime(2024, 1, 31, 10),
    "to_timestamp('1700000000')": datetime(2023, 11, 14, 22, 13, 20),
    "to_timestamp('31/01/2024 10:00:00.5', 'DD/MM/YYYY HH24:MI:SS.FF')": datetime(2024, 1, 31, 10, 0, 0, 500000),
    "'2024-01-31 10:00:00.9'::timestamp(0)": datetime(2024, 1, 31, 10),
    "'2024-01-31 10:00:00 +0530'::timestamp_tz::string": "2024-01-31 10:00:00.000 +0530",
    "'2024-01-31 10:00 +01:00'::timestamp_tz = '2024-01-31 09:00Z'::timestamp_tz": True,
    "hour(convert_timezone('Asia/Tokyo', '2024-01-31 10:00Z'::timestamp_ltz))": 19,
    "dateadd(hour, 1, '2024-01-31 10:00 +01:00'::timestamp_tz)::string": "2024-01-31 11:00:00.000 +0100",
    "dateadd(month, 1, '2024-01-31'::date)": date(2024, 2, 29),
    "dateadd('hour', 1, '2024-01-31'::date)": datetime(2024, 1, 31, 1),
    "'2024-01-31'::date + interval '1 day, 1 month'": date(2024, 3, 1),
    "'2024-01-31'::date - 1": date(2024, 1, 30),
    "add_months('2024-02-29'::date, 1)": date(2024, 3, 31),
    "date_trunc(week, '2024-01-31'::date)": date(2024, 1, 29),
    "datediff(year, '2023-12-31', '2024-01-01')": 1,
    "datediff(week, '2024-01-28'::date, '2024-01-29'::date)": 1,
    "extract(year from '2024-01-31'::date)": 2024,
    "date_part(epoch_second, '1970-01-01 00:01:00'::timestamp)": 60,
    "last_day('2024-02-10'::date)": date(2024, 2, 29),
    "date_from_parts(2024, 14, 1)": date(2025, 2, 1),
    """to_char('2024-01-31 13:05'::timestamp, 'DY DD MON YYYY "at" HH12:MI AM')""": "Wed 31 Jan 2024 at 01:05 PM",
    "current_date = current_timestamp()::date": True,
    f"{DOCUMENT}:a.b::string": "x",
    f"{DOCUMENT}:a.b": '"x"',
    f"{DOCUMENT}:A.b": None,
    f"{DOCUMENT}:a.b = 'x'": True,
    f"{DOCUMENT}['a b'][1]::number(3,1)": Decimal("2.5"),
    f"{DOCUMENT}:n::int": 12,
    f"{DOCUMENT}:Nil is null": False,
    f"{DOCUMENT}:Nil::string": None,
    f"is_null_value({DOCUMENT}:Nil)": True,
    f"get_path({DOCUMENT}, '\"a b\"[0]')::int": 1,
    f"get_ignore_case({DOCUMENT}, 'NIL')": "null",
    f"array_size(object_keys({DOCUMENT}))": 4,
    "typeof(parse_json('1')) || typeof(parse_json('1.5')) || typeof(to_variant('a'))": "INTEGERDECIMALVARCHAR",
    "try_parse_json('{')": None,
    "to_json(object_construct('b', 1.50, 'a', 'x', 'c', null))": '{"a":"x","b":1.5}',
    "to_json(object_construct_keep_null('c', null))": '{"c":null}',
    "to_json(object_insert({'b': 1}, 'a', [1]))": '{"a":[1],"b":1}',
    "to_json(object_delete({'a': 1, 'b': 2}, 'a'))": '{"b":2}',
    "array_contains('a'::variant, split('a,b', ','))": True,
    "array_to_string(array_slice(array_cat([1, 2], [3, 4]), 1, -1), '-')": "2-3",
}

ERRORS = {
    "1 / 0": 100051,
    "1.5::float / 0": 100051,
    "'x'::int": 100038,
    "'abcd'::varchar(3)": 100078,
    "'2024-13-01'::date": 100040,
    "parse_json('{')": 100069,
    "parse_json('[]')::int": 100071,
    "try_cast(1.5 as date)": 1065,
    "nothing": 904,
    "(select 1 union all select 2)": 90150,
}


@pytest.fixture(scope="module")
def value(shared_administrator):
    return lambda expression: shared_administrator.cursor().execute(f"select {expression}").fetchone()[0]


@pytest.mark.parametrize(("expression", "expected"), VALUES.items(), ids=range(len(VALUES)))
def test_value(value, expression, expected):
    assert repr(value(expression)) == repr(expected)


@pytest.mark.parametrize(("expression", "code"), ERRORS.items())
def test_error(value, expression, code):
    with pytest.raises(ProgrammingError) as caught:
        value(expression)
    assert caught.value.errno == code


def test_timestamp_tz_keeps_its_offset(value):
    assert value("'2024-01-31 10:00:00 -03:30'::timestamp_tz").utcoffset() == -timedelta(hours=3, minutes=30)


def test_aggregates(sql):
    [row] = sql("""
        select count(*), count(n), count(distinct s), sum(n), avg(n), median(n),
               listagg(s, ',') within group (order by s desc), array_agg(n) within group (order by n)
        from values (1, 'a'), (2, 'b'), (null, 'a') t(n, s)""")
    assert row[:-1] == (3, 2, 2, 3, Decimal("1.5"), Decimal("1.5"), "b,a,a")
    assert json.loads(row[-1]) == [1, 2]


def test_hash_agg_ignores_order_but_not_repeats(sql):
    forward, backward, repeated = (
        sql(f"select hash_agg(*) from values {rows}") for rows in ("(1), (2)", "(2), (1)", "(1), (2), (2), (2)")
    )
    assert forward == backward != repeated


def test_text_becomes_a_zoned_timestamp_inside_having(sql):
    assert sql("select max(1) having '2026-01-02'::timestamp_ltz < '2026-01-03 00:00:00+01:00'::timestamp_tz") == [(1,)]
