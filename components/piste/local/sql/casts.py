"""Conversions between types, accepting what Snowflake accepts and failing as it fails."""

from piste.local.core.duckdb_sql import fail, let
from piste.local.core.parameters import input_format, output_format
from piste.local.core.variants.booleans import FALSE_WORDS, TRUE_WORDS
from piste.local.errors import SqlError, compilation, unsupported
from piste.local.sql import intervals, moment_text, moments, shaped_values, variants
from piste.local.syntax.types import BOOLEAN, FLOAT, LTZ, MAX_TEXT, NULL, VARIANT, SqlType

NUMERAL = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"
_HALF_A_NUMERAL = r"[-+]?([\d.]*[eE]|[eE][-+]?\d+)"  # a missing mantissa or exponent is zero
_NOT_RECOGNISED = {
    "NUMBER": (100038, "22018", "Numeric value"),
    "FLOAT": (100038, "22018", "Numeric value"),
    "BOOLEAN": (100037, "22018", "Boolean value"),
    "DATE": (100040, "22007", "Date"),
    "TIME": (100108, "22007", "Time"),
    "BINARY": (100115, "22000", "Hex-encoded value"),
}


def cast(sql: str, source: SqlType, target: SqlType, safe: bool = False, format_: str | None = None) -> str:
    """SQL that converts a value. With `safe`, one that does not convert gives NULL rather than an error."""
    if source == target:
        return sql
    if source == NULL:
        return f"NULL::{target.duckdb}"
    if (source.span or target.span) and target.kind != "VARCHAR":
        return intervals.convert(sql, source, target, safe)
    if any(each.members or each.is_geospatial for each in (source, target)):
        return _shaped(sql, source, target, safe)
    if target.kind == "VARCHAR" and source == FLOAT:
        return _limit_length(let(sql, _shortened_float), source, target, safe)
    if target.kind == "VARCHAR":
        return _limit_length(sql if source.kind == "VARCHAR" else to_text(sql, source), source, target, safe)
    if target.is_json:
        return _to_json(sql, source, target)
    if source.kind == "VARCHAR":
        converted = let(sql, lambda x: _from_text(x, target, safe, format_))
    elif source.kind == "VARIANT" and target == BOOLEAN:
        converted = let(sql, lambda x: variants.as_boolean(x, safe))
    elif source.kind == "VARIANT":
        converted = let(sql, lambda x: _from_variant(x, target, safe, format_))
    else:
        converted = _between_scalars(sql, source, target, safe)
    if target.kind.startswith("TIME") and target.scale < 6:
        return moments.cut(converted, target, 10 ** (6 - target.scale))
    return converted


def _shaped(sql: str, source: SqlType, target: SqlType, safe: bool) -> str:
    if target.members and (source.is_json or source.members):
        convert = _coordinate_json if target.kind == "VECTOR" else _member_json
        return let(sql, lambda x: shaped_values.to_structured(x, target, convert))
    if source.members and target.is_json and (source.kind != "VECTOR" or target.kind == "ARRAY"):
        return _to_json(sql, VARIANT, target)
    if source.members or target.members:
        raise _invalid(source, target)
    if source.kind == "VARCHAR" and target.is_geospatial:
        return let(sql, shaped_values.to_point)
    raise unsupported(f"a conversion from {source} to {target}")


def _member_json(sql: str, type_: SqlType) -> str:
    value = cast(sql, VARIANT, type_)
    return value if type_.members else cast(value, type_, VARIANT)


def _coordinate_json(sql: str, type_: SqlType) -> str:
    """A vector's elements are plain JSON numbers."""
    return f"{to_text(cast(sql, VARIANT, type_), type_)}::JSON"


def _limit_length(sql: str, source: SqlType, target: SqlType, safe: bool) -> str:
    if target.length >= (source.length if source.kind == "VARCHAR" else MAX_TEXT):
        return sql

    def checked(x: str) -> str:
        error = fail(100078, "22000", "'String '''", x, "''' is too long and would be truncated'")
        return f"CASE WHEN length({x}) > {target.length} THEN {'NULL' if safe else error} ELSE {x} END"

    return let(sql, checked)


def _shortened_float(x: str) -> str:
    """Snowflake shows ten digits of a small float, nine decimals of a larger one, and fifteen digits at most."""
    return (
        f"CASE WHEN isnan({x}) THEN 'NaN' WHEN abs({x}) < 10 THEN printf('%.10g', {x})"
        f" WHEN abs({x}) < 1e6 THEN rtrim(rtrim(printf('%.9f', {x}), '0'), '.') ELSE printf('%.15g', {x}) END"
    )


def to_text(sql: str, source: SqlType) -> str:
    """Unlike a cast, this keeps every digit of a float."""
    if source.span:
        return intervals.to_text(sql, source)
    if source.kind in moments.KINDS:
        return moment_text.write(sql, source)
    if source.kind == "FLOAT":
        return rf"replace(regexp_replace({sql}::VARCHAR, '\.0$', ''), 'nan', 'NaN')"
    if source.is_json:
        return let(sql, variants.as_text)
    if source.kind == "NUMBER" and source.precision == source.scale:
        return f"{sql}::DECIMAL(38,{source.scale})::VARCHAR"  # or DuckDB leaves out the leading zero
    return f"{output_format('BINARY').lower()}({sql})" if source.kind == "BINARY" else f"{sql}::VARCHAR"


def _from_text(x: str, target: SqlType, safe: bool, format_: str | None) -> str:
    if target.kind in (*moments.KINDS, "BINARY"):
        format_ = None if format_ == "AUTO" else format_ or input_format(target.kind)
    if target.kind in moments.KINDS and (constant := moment_text.read_constant(x, target, format_)):
        return constant
    if target.kind == "NUMBER":
        mantissa = rf"regexp_replace({x}, '^([-+]?)([\d.]*)[eE].*', '\10\2')"
        attempt = f"CASE WHEN regexp_full_match({x}, '{NUMERAL}') THEN TRY_CAST({x} AS {target.duckdb})"
        attempt += f" WHEN regexp_full_match({x}, '{_HALF_A_NUMERAL}') THEN TRY_CAST({mantissa} AS {target.duckdb}) END"
    elif target.kind == "FLOAT":
        accepted = f"regexp_full_match({x}, '(?i){NUMERAL}|[-+]?(inf|infinity|nan)')"
        attempt = f"CASE WHEN {accepted} THEN TRY_CAST({x} AS DOUBLE) END"
    elif target.kind == "BOOLEAN":
        attempt = f"CASE WHEN lower(trim({x})) IN {TRUE_WORDS} THEN true"
        attempt += f" WHEN lower(trim({x})) IN {FALSE_WORDS} THEN false END"
    elif target.kind == "BINARY" and format_ and format_.upper() != "HEX":
        attempt = f"try(from_base64({x}))" if format_.upper() == "BASE64" else f"encode({x})"
    elif target.kind == "BINARY":
        attempt = f"CASE WHEN regexp_full_match({x}, '([0-9a-fA-F]{{2}})*') THEN unhex({x}) END"
    else:
        attempt = moment_text.read(x, target, format_)
    if safe:
        return attempt
    code, sqlstate, what = _NOT_RECOGNISED.get(target.kind, (100035, "22007", "Timestamp"))
    error = fail(code, sqlstate, f"'{what} '''", x, "''' is not recognized'")
    if target.kind == "NUMBER":
        too_large = fail(100039, "22003", "'Numeric value '''", x, "''' is out of range'")
        error = f"CASE WHEN regexp_full_match({x}, '{NUMERAL}') THEN {too_large} ELSE {error} END"
    return f"coalesce({attempt}, CASE WHEN {x} IS NOT NULL THEN {error} END)"


def _variant_error(x: str, target: SqlType) -> str:
    kind = {"NUMBER": "FIXED", "FLOAT": "REAL"}.get(target.kind, target.kind)
    return fail(100071, "22000", "'Failed to cast variant value '", variants.as_json(x), f"' to {kind}'")


def _from_variant(x: str, target: SqlType, safe: bool, format_: str | None) -> str:
    # Only a tag can be a number whose text is not as it is stored.
    text = variants.as_text(x) if target.is_numeric else f"({x} ->> '$')"
    attempt = let(text, lambda t: _from_text(t, target, True, format_))
    if target.is_numeric:
        attempt = f"coalesce({attempt}, CASE {x}::VARCHAR WHEN 'true' THEN 1 WHEN 'false' THEN 0 END::{target.duckdb})"
    cases = [
        f"WHEN {variants.holds(x, kind)} THEN {cast(variants.untagged(x, kind), SqlType.parse(kind), target)}"
        for kind in variants.NOT_NUMBERS
        if kind == target.kind or (target.is_timestamp and kind.startswith("TIMESTAMP"))
    ]
    cases.append(f"WHEN {variants.holds(x, *variants.NOT_NUMBERS)} THEN NULL")
    if not target.is_numeric:
        from_number = cast(_epoch(x, target.scale), LTZ, target) if target.is_timestamp else "NULL"
        cases.append(rf"WHEN regexp_matches({x}, '^-?\d') THEN {from_number}")
    attempt = f"CASE {' '.join(cases)} ELSE {attempt} END"
    if safe:
        return attempt
    return f"coalesce({attempt}, CASE WHEN {x}::VARCHAR <> 'null' THEN {_variant_error(x, target)} END)"


def _epoch(x: str, scale: int) -> str:
    """The instant that a number in a VARIANT stands for. Even a TIMESTAMP_NTZ shows it in the session's zone."""
    fractional = moments.from_seconds(f"TRY_CAST({variants.as_text(x)} AS DECIMAL(21,9))", 9, scale)
    whole = moments.from_epoch(f"TRY_CAST({x}::VARCHAR AS BIGINT)", scale)
    return rf"timezone('UTC', CASE WHEN regexp_full_match({x}, '-?\d+') THEN {whole} ELSE {fractional} END)"


def _to_variant(sql: str, source: SqlType) -> str:
    if source.kind == "NUMBER" and source.scale:
        return variants.from_fraction(to_text(sql, source), source)
    if source.kind in ("NUMBER", "BOOLEAN"):
        return f"{to_text(sql, source)}::JSON"
    if source.kind in moments.KINDS:
        return let(sql, lambda x: variants.from_moment(x, source))
    if source.kind == "FLOAT":
        return let(sql, variants.from_double)
    if source.kind == "BINARY":
        return variants.from_binary(sql)
    return sql if source.is_json else f"to_json({sql}::VARCHAR)"


def _to_json(sql: str, source: SqlType, target: SqlType) -> str:
    sql = _to_variant(sql, source)
    if target.kind == "VARIANT":
        return sql
    if target.kind == "OBJECT" and not source.is_json:
        raise _invalid(source, target)

    def shaped(x: str) -> str:
        other = variants.as_object(x) if target.kind == "OBJECT" else f"json_array({x})"
        return f"CASE WHEN json_type({x}) = '{target.kind}' THEN {x} WHEN json_type({x}) <> 'NULL' THEN {other} END"

    return let(sql, shaped)


def _between_scalars(sql: str, source: SqlType, target: SqlType, safe: bool) -> str:
    if source.kind == target.kind and source.kind != "NUMBER":
        return sql
    if source == FLOAT and target.kind == "NUMBER" and target.scale > 15:  # DuckDB's own cast makes up the last digits
        sql = f"printf('%.{target.scale}f', {sql})"
    if target.is_numeric and (source.is_numeric or (source == BOOLEAN and target != FLOAT)):
        return f"{'TRY_CAST' if safe else 'CAST'}({sql} AS {target.duckdb})"
    if target == BOOLEAN and source == FLOAT:
        error = "NULL" if safe else fail(100037, "22018", "'Boolean value of NaN or infinity is not recognized'")
        return let(sql, lambda x: f"CASE WHEN NOT isfinite({x}) THEN {error} ELSE {x} <> 0 END")
    if target == BOOLEAN and source.is_numeric:
        return f"({sql} <> 0)"
    if target.is_timestamp and source.kind == "NUMBER":
        clock = moments.from_seconds(sql, source.scale, target.scale)
        return clock if target.kind == "TIMESTAMP_NTZ" else cast(f"timezone('UTC', {clock})", LTZ, target)
    is_moment = source.is_timestamp or (source.kind == "DATE" and target.kind != "TIME")
    if is_moment and target.kind in ("DATE", "TIME", "TIMESTAMP_NTZ"):
        return f"{moments.wall(sql, source)}::{target.duckdb}"
    if is_moment and target.is_timestamp:
        instant = f"({sql}).instant" if source.kind == "TIMESTAMP_TZ" else f"{sql}::TIMESTAMPTZ"
        if target.kind == "TIMESTAMP_LTZ":
            return instant
        return let(instant, lambda x: moments.zoned(x, moments.offset(x, LTZ)))
    raise _invalid(source, target)


def _invalid(source: SqlType, target: SqlType) -> SqlError:
    return compilation(f"invalid type [{source}] for a conversion to {target}", 1007, "22023")
