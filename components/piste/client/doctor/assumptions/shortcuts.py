"""The quick ways in which rows are checked and converted within the statement that writes them."""

from datetime import UTC, datetime

from piste.client.doctor.assumptions.assumption import Assumption, Broken, expect
from piste.client.doctor.assumptions.scratch import Scratch
from piste.client.errors import ClientError
from piste.contract.conversions import plain
from piste.contract.descriptions import FileFormat
from piste.contract.session import FORMATS
from piste.sql.column_types import parse_type
from piste.sql.errors import DIVISION_BY_ZERO
from piste.sql.quoting import literal
from piste.sql.tables import full_types_sql

_NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
# By type: a plain spelling, one that is not, and the value of the first.
_SPELLINGS = {
    "NUMBER(5,2)": ("-123.4", "1234", "-123.4"),
    "FLOAT": ("0.5", "1e3", "0.5"),
    "BOOLEAN": ("True", "yes", "TRUE"),
    "DATE": ("2024-02-29", "2023-02-29", "DATE_FROM_PARTS(2024, 2, 29)"),
    "TIME(9)": ("23:59:58", "24:00:00", "TO_TIME('23:59:58', 'HH24:MI:SS')"),
    "TIMESTAMP_NTZ(9)": ("2024-01-31T12:00:00.5", "2024-01-31", literal(datetime(2024, 1, 31, 12, 0, 0, 500_000))),
    "TIMESTAMP_LTZ(9)": ("2024-01-31T12:00:00Z", "2024-01-31T12:00:00", literal(_NOON)),
    "TIMESTAMP_TZ(9)": ("2024-01-31 13:00:00+01:00", "2024-01-31 13:00:00+1", literal(_NOON)),
}


def _checked_write(scratch: Scratch) -> None:
    source, target = scratch.name("CHECKED_SOURCE"), scratch.name("CHECKED_TARGET")
    scratch.sql(f"CREATE TABLE {source} AS SELECT COLUMN1 AS K, COLUMN2 AS V FROM VALUES (1, 1), (1, NULL)")
    scratch.sql(f"CREATE TABLE {target} AS SELECT 0 AS K")
    none = f"(SELECT 1 AS ONE) o LEFT JOIN (SELECT K FROM {source} WHERE K = 2) q ON TRUE"
    for written, offends in (
        (f"K FROM {source} WHERE {{}}", "V IS NULL"),
        (f"K FROM {source} WHERE {{}}", f"K NOT IN (SELECT r.K + 1 FROM {source} r)"),
        (f"K FROM {source} QUALIFY {{}}", "COUNT(*) OVER (PARTITION BY K) > 1"),
        (f"K FROM {none} QUALIFY {{}}", "COUNT(*) OVER () > 1 OR K IS NULL"),
        ("NVL(COLUMN1::INT, IFF({}, 1, NULL)) AS K FROM VALUES (NULL)", f"(SELECT COUNT(*) FROM {source}) > 0"),
    ):
        checked = "SELECT " + written.replace("{}", f"1 / IFF({offends}, 0, 1) = 1")
        try:
            scratch.sql(f"INSERT OVERWRITE INTO {target} SELECT K FROM ({checked})")
        except ClientError as error:
            expect("the error's code", error.code, DIVISION_BY_ZERO)
        else:
            raise Broken(f"a write went through though a row had {offends}")
    expect("the table after the failed writes", scratch.sql(f"SELECT K FROM {target}"), [{"K": 0}])


def _plain_values(scratch: Scratch) -> None:
    scratch.sql(f"ALTER SESSION SET {' '.join(f'{name} = {literal(value)}' for name, value in FORMATS.items())}")
    csv = FileFormat(type="csv")
    for name, (text, other, value) in _SPELLINGS.items():
        kind = parse_type(name)
        # As long as the pattern of the widest line.
        pattern = literal(",".join([f"({plain.spelling(kind, csv)})?"] * plain.MAX_FIELDS))
        rest = "," * (plain.MAX_FIELDS - 1)
        (row,) = scratch.sql(
            f"SELECT REGEXP_LIKE({literal(text + rest)}, {pattern}) AS TAKEN, "
            f"NOT REGEXP_LIKE({literal(other + rest)}, {pattern}) AS OTHER_REFUSED, "
            f"{plain.value(literal(text), kind, csv)} = {value} AS EXACT"
        )
        expect(f"{text} as {name}", row, dict.fromkeys(row, True))


def _no_collation(scratch: Scratch) -> None:
    table = scratch.name("UNCOLLATED")
    scratch.sql(f"CREATE TABLE {table} (TEXT VARCHAR)")
    scratch.sql(f"INSERT INTO {table} VALUES ('a'), ('A'), ('a ')")
    matching = f"SELECT COUNT(*) FROM {table} WHERE TEXT = 'a' OR REGEXP_LIKE(TEXT, 'b')"
    expect("how many of 'a', 'A' and 'a ' equal 'a'", scratch.value(matching), 1)


def _structured_type(scratch: Scratch) -> None:
    found = scratch.value(full_types_sql("SELECT ['a']::ARRAY(VARCHAR) AS NAMES", ["NAMES"]))
    expect(f"whether {found} names the members' type", str(found).startswith("ARRAY(VARCHAR"), True)


ASSUMPTIONS = (
    Assumption(
        "structured-type",
        "SYSTEM$TYPEOF gives a column's whole type even for the NULL of an outer join.",
        "transforms that return a structured ARRAY, OBJECT or MAP",
        _structured_type,
    ),
    Assumption(
        "checked-write",
        "A filter that divides by zero for an offending row is not optimized away, and fails the whole write.",
        "expect= on a transform or a view",
        _checked_write,
    ),
    Assumption(
        "plain-values",
        "REGEXP_LIKE takes the pattern of a whole line, and TRY_TO_ functions convert exactly what it lets through.",
        "loads of CSV files",
        _plain_values,
    ),
    Assumption(
        "no-default-collation",
        "DEFAULT_DDL_COLLATION is empty where a pipeline has its own schema, so that patterns work on its tables.",
        "loads of CSV and fixed-width files",
        _no_collation,
    ),
)
