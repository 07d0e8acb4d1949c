"""Arithmetic with Snowflake's precision and scale, on numbers, dates and intervals."""

from piste.local.core.duckdb_sql import fail, let
from piste.local.errors import compilation
from piste.local.sql import intervals, moments
from piste.local.sql.values import Value, common_type, typed
from piste.local.syntax.types import FLOAT, LTZ, NTZ, NULL, TZ, number

_UNITS = {
    "year": "y yy yyy yyyy yr years yrs",
    "quarter": "q qtr qtrs quarters",
    "month": "mm mon mons months",
    "week": "w wk weeks weekofyear woy wy",
    "day": "d dd days dayofmonth",
    "hour": "h hh hr hours hrs",
    "minute": "m mi min minutes mins",
    "second": "s sec seconds secs",
    "millisecond": "ms msec milliseconds",
    "microsecond": "us usec microseconds",
    "nanosecond": "ns nsec nanosec nsecond nanoseconds nanosecs nseconds",
}
UNITS = {word: unit for unit, words in _UNITS.items() for word in (unit, *words.split())}
_MOST_MULTIPLIED_SCALE = 6  # a product keeps its decimals, so with more of them everyday amounts overflow
DATE_UNITS = ("year", "quarter", "month", "week", "day")


def unit_named(word: str) -> str:
    if word.lower() not in UNITS:
        raise compilation(f"['{word}'] is not a valid date/time component here.", 2151, "22023")
    return UNITS[word.lower()]


def moment(value: Value) -> Value:
    """As an argument that must be a date, time or timestamp."""
    if value.type.kind in moments.KINDS:
        return value
    if value.type.kind not in ("VARCHAR", "VARIANT", "NULL"):
        raise compilation(f"Invalid argument type {value.type} where a date or time is needed.", 1044, "42P13")
    return value.cast(NTZ)


def require_part(value: Value, unit: str) -> None:
    if value.type.kind == "TIME" and unit in DATE_UNITS:
        raise compilation(f"['{unit}'] is not a valid date/time component for a TIME.", 2151, "22023")


def microseconds(value: Value) -> str:
    """Since 1970, in UTC if the value has a zone."""
    return (
        f"epoch_us({value.to(LTZ) if value.type.kind in (LTZ.kind, TZ.kind) else moments.wall(value.sql, value.type)})"
    )


def shift(value: Value, unit: str, amount: str) -> Value:
    value = moment(value)
    require_part(value, unit)
    if unit == "nanosecond":
        unit, amount = "microsecond", moments.from_nanoseconds(amount)
    if value.type.kind == "DATE" and unit not in DATE_UNITS:
        value = value.cast(NTZ)
    interval = f"to_{unit}s(({amount})::{'INTEGER' if unit in DATE_UNITS else 'BIGINT'})"
    if value.type.kind == LTZ.kind:
        return Value(f"({value.sql} + {interval})", value.type)
    if value.type.kind == "TIMESTAMP_TZ":  # the amount stays outside lambdas, where subqueries cannot go
        pair = f"struct_pack(v := {value.sql}, i := {interval})"
        return Value(let(pair, lambda x: moments.on_wall(f"{x}.v", value.type, lambda t: f"{t} + {x}.i")), value.type)
    return Value(moments.on_wall(value.sql, value.type, lambda clock: f"{clock} + {interval}"), value.type)


def _nonzero(sql: str) -> str:
    error = fail(100051, "22012", "'Division by zero'")
    return let(sql, lambda x: f"CASE WHEN {x} = 0 THEN {error} ELSE {x} END")


def unscaled(value: Value) -> str:
    """A number's digits as an integer."""
    scale = value.type.scale
    if scale > _MOST_MULTIPLIED_SCALE and value.type.precision + scale > 38:
        return f"replace({value.sql}::DECIMAL(38,{scale})::VARCHAR, '.', '')::HUGEINT"
    return f"({value.sql}::DECIMAL(38,{scale}) * 1{'0' * scale})::HUGEINT"


def divide(a: Value, b: Value, truncate_to: int | None = None) -> Value:
    if FLOAT in (a.type, b.type):
        return Value(f"({a.to(FLOAT)} / {_nonzero(b.to(FLOAT))})", FLOAT)
    scale = truncate_to or max(a.type.scale, min(a.type.scale + 6, 12))
    # DuckDB would divide as floats. This divides integers, to one more digit if the last cast is to round it away.
    places = truncate_to or scale + 1
    digits = f"({unscaled(a)} * {10 ** (places - a.type.scale + b.type.scale)} // {_nonzero(unscaled(b))})"
    type_ = number(a.type.precision - a.type.scale + b.type.scale + scale, scale)
    return typed(f"{digits}::DECIMAL(38,0) * 0.{'0' * (places - 1)}1", type_)


def _with_interval(operator: str, a: Value, b: Value) -> Value:
    if operator in "+*" and a.type.span and not b.type.span:
        a, b = b, a
    if operator in "+-" and b.type.span and (a.type.span or a.type == NULL):
        type_ = intervals.widest(common_type([a.type, b.type]))
        return Value(intervals.fitted(f"{a.to(type_)} {operator} {b.sql}", type_), type_)
    if operator in "+-" and b.type.span:
        unit = "month" if intervals.widest(b.type) == intervals.YEAR_TO_MONTH else "nanosecond"
        return shift(a, unit, f"{operator} {b.sql}")
    if operator == "*" or (operator == "/" and not b.type.span):
        interval, factor = (b, a.numeric) if operator == "*" else (a, b.numeric)
        count, type_ = Value(interval.sql, number(38)), intervals.widest(interval.type)
        return Value(intervals.fitted(calculate(operator, count, factor).sql, type_), type_)
    raise compilation(f"Invalid argument types for function '{operator}': ({a.type}, {b.type})", 1044, "42P13")


def calculate(operator: str, a: Value, b: Value) -> Value:
    kinds = a.type.kind, b.type.kind
    if a.type.span or b.type.span:
        return _with_interval(operator, a, b)
    if operator == "-" and a.type.is_timestamp and b.type.is_timestamp:
        end, start = (microseconds(value.cast(common_type([a.type, b.type]))) for value in (a, b))
        return typed(f"({end} - {start})::HUGEINT * 1000", intervals.DAY_TO_SECOND)
    if operator == "-" and kinds == ("DATE", "DATE"):
        return typed(f"{a.sql} - {b.sql}", number(9))
    if operator in "+-" and kinds[0] == "DATE":
        return shift(a, "day", f"{operator} {b.integer}")
    if operator == "+" and kinds[1] == "DATE":
        return shift(b, "day", a.integer)
    a, b = a.numeric, b.numeric
    if operator == "/":
        return divide(a, b)
    type_ = common_type([a.type, b.type])
    if operator == "%":
        return typed(f"{a.to(type_)} % {_nonzero(b.to(type_))}", type_)
    if type_ == FLOAT:
        return Value(f"({a.to(FLOAT)} {operator} {b.to(FLOAT)})", FLOAT)
    if operator == "*":
        exact, digits = a.type.scale + b.type.scale, a.type.precision + b.type.precision
        scale = min(exact, max(type_.scale, 12))
        return typed(f"{a.to(number(digits, a.type.scale))} * {b.sql}", number(digits - exact + scale, scale))
    type_ = number(type_.precision + 1, type_.scale)
    return typed(f"{a.to(type_)} {operator} {b.sql}", type_)
