"""Digits past the microsecond are refused, unless the type that takes them would drop them on Snowflake too."""

import io

import pyarrow as pa
import pyarrow.parquet
import pytest
from snowflake.connector.errors import ProgrammingError

from piste.local.errors import SqlError
from piste.local.hosting.bindings import decode

REFUSAL = "past the microsecond.* not implemented by the local account"
FINE = "2024-03-05 10:00:00.123456007"
NANOSECONDS = 1709632800123456007

REFUSED = [
    f"'{FINE}'::timestamp",
    f"try_to_timestamp_tz('{FINE} +02:00')",
    f"s::timestamp_ltz from values ('{FINE}') t(s)",
    f"try_cast(s as timestamp) from values ('{FINE}') t(s)",
    f"try_to_timestamp(s, f) from values ('{FINE}', 'YYYY-MM-DD HH24:MI:SS.FF') t(s, f)",
    f"'{FINE}'::variant::timestamp",
    "try_to_time(s) from values ('10:00:00.0000001') t(s)",
    "'10:00:00.0000001'::time(7)",
    f"to_timestamp('{NANOSECONDS}')",
    f"to_timestamp({NANOSECONDS}, 9)",
    f"{NANOSECONDS}::variant::timestamp",
    "1.0000001::timestamp",
    "(-1.0000001)::variant::timestamp",
    "time_from_parts(1, 2, 3, 4)",
    "timestamp_from_parts(2024, 3, 5, 1, 2, 3, 1001)",
    "dateadd(nanosecond, -1, '2024-03-05'::timestamp)",
    "'2024-03-05'::timestamp + interval '1 nanosecond'",
]
FRACTIONS = {
    f"'{FINE}'::timestamp(6)": 123456000,
    f"'{FINE}'::timestamp(8)": 123456000,
    f"s::timestamp_tz(3) from values ('{FINE}') t(s)": 123000000,
    "s::time from values ('10:00:00.000001000') t(s)": 1000,
    f"to_timestamp({NANOSECONDS - 7}, 9)": 123456000,
    f"{NANOSECONDS}::variant::timestamp(6)": 123456000,
    "1.00000101::timestamp(7)": 1000,
    "time_from_parts(1, 2, 3, 4000)": 4000,
    "dateadd(nanosecond, -1000, '2024-03-05'::timestamp)": 999999000,
}


def put(cursor, content):
    cursor.execute("put file://f @%t auto_compress = false overwrite = true", file_stream=io.BytesIO(content))


def parquet(array, **options):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"at": array}), content, **options)
    return content.getvalue()


def test_an_expression_that_would_lose_digits_is_refused(sql):
    for selected in REFUSED:
        with pytest.raises(ProgrammingError, match=REFUSAL):
            sql(f"select {selected}")


def test_zeros_and_digits_that_the_type_drops_are_taken(sql):
    found = {each: sql(f"select date_part(nanosecond, $1) from (select {each})")[0][0] for each in FRACTIONS}
    assert found == FRACTIONS
    assert sql(f"select '{FINE}'::date::string") == [("2024-03-05",)]


def test_a_bound_time_is_refused():
    with pytest.raises(SqlError, match=REFUSAL):
        decode("TIMESTAMP_NTZ", str(NANOSECONDS))


def test_a_copy_fails_and_blames_no_row(sql, connect):
    sql("create table t (at timestamp)")
    exact = pa.array([None, NANOSECONDS], pa.timestamp("ns"))
    files = [
        ("csv", FINE.encode()),
        ("json", f'{{"at": "{FINE}"}}'.encode()),
        ("parquet", parquet(exact)),
        ("parquet", parquet(exact, use_deprecated_int96_timestamps=True)),
        ("parquet", parquet(pa.array([[{"t": 1}]], pa.list_(pa.struct({"t": pa.time64("ns")}))))),
        ("parquet", parquet(pa.array([[("k", 1)]], pa.map_(pa.string(), pa.timestamp("ns"))))),
    ]
    for kind, content in files:
        put(connect().cursor(), content)
        logical = "use_logical_type = true" if kind == "parquet" else ""
        by_name = "" if kind == "csv" else "match_by_column_name = case_insensitive"
        with pytest.raises(ProgrammingError, match=REFUSAL):
            sql(f"copy into t file_format = (type = {kind} {logical}) {by_name} on_error = continue")
    assert sql("select * from t") == []
