"""Date and time functions."""

from dataclasses import replace
from datetime import UTC
from functools import cache
from zoneinfo import ZoneInfo

from sqlglot import exp

from piste.local.core.duckdb_sql import fail, let
from piste.local.core.parameters import setting, timezones
from piste.local.errors import SqlError, compilation
from piste.local.sql import intervals, moments
from piste.local.sql.arithmetic import DATE_UNITS, UNITS, microseconds, moment, require_part, shift, unit_named
from piste.local.sql.functions.calls import Call, filled, function
from piste.local.sql.values import Value, common_type, typed
from piste.local.syntax.types import DATE, LTZ, NTZ, TEXT, TIME, TZ, SqlType, number

_OTHER_PARTS = {
    "dayofweek": "weekday dow dw",
    "dayofweekiso": "dayofweek_iso weekday_iso dow_iso dw_iso",
    "dayofyear": "yearday doy dy",
    "weekiso": "week_iso weekofyeariso weekofyear_iso",
    "timezone_hour": "tzh",
    "timezone_minute": "tzm",
}
_PARTS = UNITS | {word: part for part, words in _OTHER_PARTS.items() for word in words.split()}
# Those that DuckDB has, whatever the session's parameters
_DUCKDB_PARTS = {
    **{unit: unit for unit in ("year", "quarter", "month", "day", "hour", "minute", "second")},
    **{"dayofweekiso": "isodow", "dayofyear": "doy", "yearofweekiso": "isoyear", "weekiso": "week"},
}
_MICROSECONDS = {"hour": 3600 * 10**6, "minute": 60 * 10**6, "second": 10**6, "millisecond": 1000, "microsecond": 1}
_WEEKDAYS = ("su", "mo", "tu", "we", "th", "fr", "sa")
_EPOCHS = {"epoch": 6, "epoch_second": 6, "epoch_millisecond": 3, "epoch_microsecond": 0, "epoch_nanosecond": -3}


def _take_word(call: Call, index: int) -> str:
    """Remove the argument that names a part, such as `day` or 'day'."""
    node = call.nodes[index]
    word = node.name if isinstance(node, exp.Column | exp.Var) else call.constant(index)
    call.nodes = [other for position, other in enumerate(call.nodes) if position != index]
    return str(word).lower()


@function("CURRENT_TIMESTAMP LOCALTIMESTAMP SYSTIMESTAMP CURRENT_TIME LOCALTIME", 0, 1)
@function("CURRENT_DATE GETDATE SYSDATE", 0)
def now(call: Call) -> Value:
    session = call.scope.session
    local = session.query.started.astimezone(ZoneInfo(session.parameters["TIMEZONE"]))
    digits = call.constant(0, 9)
    if digits not in range(10):
        raise compilation(f"{call.name} takes a precision from 0 to 9, got {digits}.", 1044, "42P13")
    unit = 10 ** max(6 - int(digits), 0)
    local = local.replace(microsecond=local.microsecond // unit * unit)
    if call.name == "SYSDATE":
        return typed(f"'{local.astimezone(UTC).replace(tzinfo=None)}'", NTZ)
    if call.name == "CURRENT_DATE":
        return typed(f"'{local.date()}'", DATE)
    reading, type_ = (local.time(), TIME) if call.name.endswith("TIME") else (local, LTZ)
    return typed(f"'{reading}'", replace(type_, scale=int(digits)))


@function("DATEADD TIMEADD TIMESTAMPADD", 3)
def add(call: Call) -> Value:
    unit = unit_named(_take_word(call, 0))
    return shift(call.args[1], unit, call.args[0].integer)


@function("ADD_MONTHS", 2)
def add_months(call: Call) -> Value:
    start = moment(call.args[0])
    moved = shift(start, "month", call.args[1].integer)
    to_end = shift(moved, "day", f"last_day({moved.to(DATE)}) - {moved.to(DATE)}")
    at_end = f"{start.to(DATE)} = last_day({start.to(DATE)})"
    return Value(f"CASE WHEN {at_end} THEN {to_end.sql} ELSE {moved.sql} END", moved.type)


@function("DATEDIFF TIMEDIFF TIMESTAMPDIFF", 3)
def difference(call: Call) -> Value:
    unit = unit_named(_take_word(call, 0))
    zoned = [value.type for value in call.args if value.type.kind in (LTZ.kind, TZ.kind)]
    own = zoned or [value.type for value in call.args if value.type.kind == "TIME"]  # which text beside it takes
    values = [
        value.cast(own[0]) if own and value.type.kind in ("VARCHAR", "NULL") else moment(value) for value in call.args
    ]
    common_type([value.type for value in values])  # refuses a TIME beside a date
    require_part(values[0], unit)
    if unit == "nanosecond":
        start, end = (microseconds(value.cast(LTZ) if zoned else value) for value in values)
        return typed(f"({end} - {start})::HUGEINT * 1000", number(38))
    if unit not in DATE_UNITS and zoned:
        clocks = [f"timezone('UTC', {value.to(LTZ)})" for value in values]
    else:
        clocks = [moments.wall(value.sql, value.type) for value in values]
    start, end = (_start_of(unit, clock) for clock in clocks)
    return typed(f"date_diff('{unit}', {start}, {end})", number(18))


def _days_after_monday() -> int:
    """Of the day on which the session's weeks start."""
    return max(int(setting("WEEK_START")) - 1, 0)


def _start_of(part: str, clock: str) -> str:
    if part == "week" and (days := _days_after_monday()):
        return f"(date_trunc('week', {clock} - to_days({days})) + to_days({days}))"
    return f"date_trunc('{_DUCKDB_PARTS.get(part, part)}', {clock})"


def _period(word: str) -> str:
    """A unit, or one of the ISO calendar."""
    part = _PARTS.get(word.lower(), word.lower())
    return part if part in ("weekiso", "yearofweekiso") else unit_named(word)


def truncate(value: Value, word: str) -> Value:
    part = _period(word)
    if part == "nanosecond":
        return value
    if part in _MICROSECONDS:
        return Value(moments.cut(value.sql, value.type, _MICROSECONDS[part]), value.type)
    require_part(value, "day")
    return Value(moments.on_wall(value.sql, value.type, lambda clock: _start_of(part, clock)), value.type)


def truncate_if_moment(call: Call) -> Value | None:
    """TRUNC of a date or a time. The part may be a bare word, so the first argument is compiled alone."""
    first = replace(call, nodes=call.nodes[:1]).args[0]
    if first.type.kind not in moments.KINDS:
        call.args = [first, *replace(call, nodes=call.nodes[1:]).args]
        return None
    if not call.nodes[1:]:
        raise compilation(f"{call.name} of {first.type} needs a part, such as 'month'.", 938, "22023")
    return truncate(first, _take_word(call, 1))


@function("DATE_TRUNC", 2)
def date_trunc(call: Call) -> Value:
    word = _take_word(call, 0)
    return truncate(moment(call.args[0]), word)


def _week_part(part: str, clock: str) -> str:
    """A part that depends on WEEK_START and WEEK_OF_YEAR_POLICY."""
    if part == "dayofweek":
        return (
            f"(isodow({clock}) + 6 - {_days_after_monday()}) % 7 + 1"
            if setting("WEEK_START")
            else f"dayofweek({clock})"
        )
    if setting("WEEK_OF_YEAR_POLICY"):
        first = _start_of("week", _start_of("year", clock))
        return f"date_diff('day', {first}, {clock}) // 7 + 1" if part == "week" else f"year({clock})"
    middle = f"{_start_of('week', clock)} + to_days(3)"  # a week belongs to the year that has four of its days
    return f"(dayofyear({middle}) + 6) // 7" if part == "week" else f"year({middle})"


def _time_of_day(value: Value) -> Value:
    """Of text or a VARIANT that holds a time or a timestamp."""

    def read(x: str) -> str:
        given = Value(x, value.type)
        return f"coalesce({given.cast(TIME, safe=True).sql}, {given.cast(NTZ).to(TIME)})"

    return Value(let(value.sql, read), TIME)


def _part(word: str, value: Value) -> Value:
    part = _PARTS.get(word, word)
    if value.type.span:
        return typed(intervals.field(value.sql, value.type, part.upper()), number(9))
    if part in ("hour", "minute", "second") and value.type.kind in ("VARCHAR", "VARIANT"):
        value = _time_of_day(value)
    value = value.cast(TZ) if part.startswith("timezone") and value.type.kind == "VARCHAR" else moment(value)
    clock = moments.wall(value.sql, value.type)
    if part == "nanosecond":
        return typed(f"microsecond({clock}) % 1000000 * 1000", number(9))
    if part not in ("hour", "minute", "second"):
        require_part(value, "day")
    digits = _EPOCHS.get(word.removesuffix("s"))
    if digits is not None and (value.type != DATE or digits == _EPOCHS["epoch"]):
        return typed(f"floor({microseconds(value)}::DECIMAL(38,0) * {10**-digits:.6f})", number(38))
    if part in ("timezone_hour", "timezone_minute"):
        return typed(f"{moments.offset(value.sql, value.type)} {'//' if 'hour' in part else '%'} 60", number(2))
    type_ = number(4 if "year" in part else 2)
    if part in ("week", "dayofweek", "yearofweek"):
        return typed(_week_part(part, clock), type_)
    if part not in _DUCKDB_PARTS:
        raise compilation(f"invalid value [{word}] for a part of {value.type}", 1008, "22023")
    return typed(f"date_part('{_DUCKDB_PARTS[part]}', {clock})", type_)


@function("DATE_PART", 2)
def date_part(call: Call) -> Value:
    word = _take_word(call, 0)
    return _part(word, call.args[0])


@function("YEAR QUARTER MONTH WEEK WEEKOFYEAR WEEKISO DAY DAYOFMONTH DAYOFWEEK DAYOFWEEKISO DAYOFYEAR", 1)
@function("YEAROFWEEK YEAROFWEEKISO HOUR MINUTE SECOND", 1)
def named_part(call: Call) -> Value:
    return _part(call.name.lower(), call.args[0])


@function("DAYNAME MONTHNAME", 1)
def short_name(call: Call) -> Value:
    return Value(f"strftime({moment(call.args[0]).to(DATE)}, '{'%a' if call.name == 'DAYNAME' else '%b'}')", TEXT)


@function("LAST_DAY", 1, 2)
def last_day(call: Call) -> Value:
    part = _period(_take_word(call, 1)) if call.nodes[1:] else "month"
    start = truncate(moment(call.args[0]).cast(DATE), part)
    if part == "yearofweekiso":  # the next one has begun 53 weeks later
        following = truncate(shift(start, "week", "53"), part)
    elif part in (*DATE_UNITS, "weekiso"):
        following = shift(start, part.removesuffix("iso"), "1")
    else:
        raise compilation(f"['{part}'] is not a valid date/time component for function LAST_DAY.", 2151, "22023")
    return shift(following, "day", "-1")


@function("MONTHS_BETWEEN", 2)
def months_between(call: Call) -> Value:
    a, b = (moments.wall(value.sql, value.type) for value in map(moment, call.args))
    whole = f"day({a}) = day({b}) OR ({a}::DATE = last_day({a}) AND {b}::DATE = last_day({b}))"
    seconds = " - ".join(f"epoch({clock} - date_trunc('month', {clock}))" for clock in (a, b))
    months = f"date_diff('month', date_trunc('month', {b}), date_trunc('month', {a}))"
    return typed(f"{months} + if({whole}, 0, ({seconds}) / {31 * 86400})", number(27, 6))


@function("NEXT_DAY PREVIOUS_DAY", 2)
def nearest_weekday(call: Call) -> Value:
    start, sign = moment(call.args[0]).cast(DATE), 1 if call.name == "NEXT_DAY" else -1

    def weekday(name: str) -> str:
        found = f"list_position({list(_WEEKDAYS)}, lower(left(ltrim({name}), 2))) - 1"
        error = fail(100128, "22007", "'Day of the week '''", name, "''' is not recognized'")
        return f"coalesce({found}, CASE WHEN {name} IS NOT NULL THEN {error} END)"

    days = f"({sign} * ({let(call.args[1].text, weekday)} - dayofweek({start.sql})) + 6) % 7 + 1"
    return shift(start, "day", f"{sign} * ({days})")


@function("TIME_SLICE", 3, 4)
def time_slice(call: Call) -> Value:
    unit = unit_named(_take_word(call, 2))
    value, length, edge = moment(call.args[0]), call.whole_constant(1, 0), str(call.constant(2, "START")).upper()
    fits = value.type.kind == NTZ.kind if unit in ("hour", "minute", "second") else unit in DATE_UNITS
    fits = fits and value.type.kind in (NTZ.kind, DATE.kind)
    if not fits or length < 1 or edge not in ("START", "END"):
        raise compilation(f"TIME_SLICE cannot give the {edge} of {length} {unit}s of a {value.type}.", 1044, "42P13")
    width, origin = f"to_{unit}s({length})", _start_of(unit, "TIMESTAMP '1970-01-01'")
    start = f"time_bucket({width}, {value.sql}::TIMESTAMP, {origin})"
    return typed(f"{start} + {width}" if edge == "END" else start, value.type)


@cache
def _zone_names() -> set[str]:
    return {name.upper() for name in timezones()}


def _zone(name: Value) -> str:
    """DuckDB also takes abbreviations such as PST, which Snowflake does not."""
    if isinstance(name.constant, str) and name.constant != "UTC" and name.constant.upper() not in _zone_names():
        raise SqlError(100092, "22023", f"Unknown timezone: '{name.constant}'")
    if name.constant is not None:
        return name.text
    short = sorted(known for known in _zone_names() | {"UTC"} if len(known) == 3)
    unknown = fail(100092, "22023", "'Unknown timezone: '''", "{0}", "''''")
    return filled(f"if(length({{0}}) = 3 AND upper({{0}}) NOT IN {short}, {unknown}, {{0}})", name.text)


def _in_zone(instant: str, zone: Value) -> Value:
    def zoned(pair: str) -> str:
        x = f"({pair}).instant"
        minutes = f"date_diff('minute', timezone('UTC', {x}), timezone(({pair}).name, {x}))"
        return f"CASE WHEN ({pair}).name IS NOT NULL THEN {moments.zoned(x, minutes)} END"

    return Value(let(f"struct_pack(instant := {instant}, name := {_zone(zone)})", zoned), TZ)


@function("CONVERT_TIMEZONE", 2, 3)
def convert_timezone(call: Call) -> Value:
    *zones, value = call.args
    if len(zones) == 2:
        return Value(f"timezone({_zone(zones[1])}, timezone({_zone(zones[0])}, {value.to(NTZ)}))", NTZ)
    return _in_zone(value.to(LTZ), zones[0])


def _midnight(year: Value, month: Value, day: Value) -> str:
    """Here and in `_since_midnight`, a part beyond its usual range carries over to the next."""
    months = f"({year.integer}::BIGINT - 1) * 12 + {month.integer} - 1"
    return f"DATE '0001-01-01' + to_months(({months})::INT) + to_days(({day.integer} - 1)::INT)"


def _since_midnight(hour: Value, minute: Value, second: Value, nanosecond: Value | None = None) -> str:
    seconds = f"{hour.integer}::BIGINT * 3600 + {minute.integer}::BIGINT * 60 + {second.integer}"
    fraction = moments.from_nanoseconds(nanosecond.integer) if nanosecond else "0"
    return f"to_microseconds(({seconds}) * 1000000 + {fraction})"


@function("DATE_FROM_PARTS DATEFROMPARTS", 3)
def date_from_parts(call: Call) -> Value:
    return typed(_midnight(*call.args), DATE)


@function("TIME_FROM_PARTS TIMEFROMPARTS", 3, 4)
def time_from_parts(call: Call) -> Value:
    return typed(f"TIME '00:00:00' + {_since_midnight(*call.args)}", TIME)


@function("TIMESTAMP_FROM_PARTS TIMESTAMP_NTZ_FROM_PARTS TIMESTAMP_LTZ_FROM_PARTS TIMESTAMP_TZ_FROM_PARTS", 2, 8)
@function("TIMESTAMPFROMPARTS TIMESTAMPNTZFROMPARTS TIMESTAMPLTZFROMPARTS TIMESTAMPTZFROMPARTS", 2, 8)
def timestamp_from_parts(call: Call) -> Value:
    target, parts = SqlType.parse(call.name.partition("FROM")[0]), call.args
    if len(parts) == 2 and target == NTZ:
        return typed(f"{parts[0].to(DATE)} + {parts[1].to(TIME)}", NTZ)
    if len(parts) < 6 or (len(parts) == 8 and target != TZ):
        problem, code = ("not enough", 938) if len(parts) < 6 else ("too many", 939)
        raise compilation(
            f"{problem} arguments for function [{call.name}] of {target}, got {len(parts)}", code, "22023"
        )
    has_zone = len(parts) == 8 or (len(parts) == 7 and target == TZ and parts[6].type.kind == "VARCHAR")
    clock = f"({_midnight(*parts[:3])} + {_since_midnight(*parts[3 : -1 if has_zone else None])})"
    if has_zone:
        return _in_zone(f"timezone({parts[-1].text}, {clock})", parts[-1])
    return Value(clock, NTZ).cast(target)
