"""The JSON result format gives the values that Arrow gives."""

import pytest
from snowflake.connector import NotSupportedError

VALUES = """
    1, -0.05, 12345678901234567890123456789012345678, 0.00000001, 1.5::float, 1e300::float, 'inf'::float, true, false,
    'é"', '', to_binary('00ff'), '1969-12-31'::date, '23:59:59.123456'::time, '04:05:06'::time(0),
    '1969-12-31 23:59:58.25'::timestamp_ntz, '2031-02-03 04:05:06.789'::timestamp_ntz(3),
    '2031-07-03 04:05:06.000001'::timestamp_ltz, '2031-02-03 04:05:06.5 -03:30'::timestamp_tz,
    parse_json('{"a": [1, null]}'), array_construct(1), [1.5, 2]::vector(float, 2),
    null, null::int, null::date, null::timestamp_tz, null::variant, null::binary
"""


@pytest.fixture
def cursor(connect):
    return connect(session_parameters={"PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "JSON"}).cursor()


def test_every_type(cursor, sql):
    [row] = cursor.execute(f"select {VALUES}").fetchall()
    assert type(cursor.get_result_batches()[0]).__name__ == "JSONResultBatch"
    assert [row] == sql(f"select {VALUES}")
    assert str(row[18]) == "2031-02-03 04:05:06.500000-03:30"
    assert cursor.execute("select 1 where false").fetchall() == []


def test_a_large_result_comes_in_chunks(cursor):
    cursor.execute("select row_number() over (order by 1) n from table(generator(rowcount => 25000)) order by n")
    assert len(cursor.get_result_batches()) > 1
    assert [n for (n,) in cursor] == list(range(1, 25001))


@pytest.mark.parametrize("statement", ["create table t (a int)", "show tables"])
def test_only_a_query_is_answered_in_arrow(connect, statement):
    cursor = connect().cursor().execute(statement)
    with pytest.raises(NotSupportedError):
        cursor.fetch_arrow_all()
    assert cursor.execute("select 1 as a").fetch_arrow_all().to_pylist() == [{"A": 1}]
