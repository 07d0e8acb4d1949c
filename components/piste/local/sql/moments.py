"""The clock and the offset of a date, a time or a timestamp."""

from collections.abc import Callable

from piste.local.core.duckdb_sql import fail, let, string
from piste.local.errors import too_fine
from piste.local.syntax.types import SqlType

KINDS = ("DATE", "TIME", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ")


def wall(sql: str, type_: SqlType) -> str:
    """What a clock in the value's own zone shows, as a TIMESTAMP."""
    if type_.kind == "TIMESTAMP_TZ":
        return let(sql, lambda x: f"(timezone('UTC', ({x}).instant) + to_minutes(({x}).minutes))")
    return f"(DATE '1970-01-01' + {sql})" if type_.kind == "TIME" else f"{sql}::TIMESTAMP"


def offset(sql: str, type_: SqlType) -> str:
    """Minutes east of UTC."""
    if type_.kind == "TIMESTAMP_TZ":
        return f"({sql}).minutes"
    return f"(date_part('timezone', {sql}) // 60)" if type_.kind == "TIMESTAMP_LTZ" else "0"


def zoned(instant: str, minutes: str) -> str:
    return f"CASE WHEN {instant} IS NOT NULL THEN struct_pack(instant := {instant}, minutes := ({minutes})::INT) END"


def at_offset(clock: str, minutes: str) -> str:
    return f"timezone('UTC', {clock} - to_minutes({minutes}))"


def whole_microseconds(amount: str, scale: int = 9) -> str:
    """A decimal count as a BIGINT. Its fraction is refused, unless a type of this scale would drop it too."""
    if scale <= 6:
        return f"floor({amount})::BIGINT"
    error, least = too_fine(), 10 ** (6 - scale)
    refusal = fail(error.code, error.sqlstate, string(error.message))
    return let(f"({amount})", lambda x: f"if({x} - floor({x}) >= {least}, {refusal}, floor({x})::BIGINT)")


def from_nanoseconds(amount: str, scale: int = 9) -> str:
    """As a count of microseconds."""
    return whole_microseconds(f"({amount})::DECIMAL(38,0) * 0.001", scale)


def from_epoch(amount: str, scale: int) -> str:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size as Snowflake does."""
    limit = 31_536_000_000
    scaled = f"CASE WHEN abs({amount}) < {limit} THEN {amount} * 1000000 WHEN abs({amount}) < {limit}000"
    scaled += f" THEN {amount} * 1000 WHEN abs({amount}) < {limit}000000 THEN {amount}"
    scaled += f" ELSE {from_nanoseconds(amount, scale)} END"
    return f"make_timestamp(({scaled})::BIGINT)"


def from_seconds(amount: str, digits: int, scale: int) -> str:
    """A clock for a type of this scale, from a count since 1970 that has so many decimal digits."""
    microseconds = f"{amount}::DECIMAL(38,{digits}) * 1000000"
    return f"make_timestamp({whole_microseconds(microseconds, min(digits, scale))})"


def cut(sql: str, type_: SqlType, microseconds: int) -> str:
    """Down to a multiple of so many microseconds on its clock, an hour at most.

    An instant moves back by the excess, since a clock's reading is ambiguous in the hour that repeats in autumn.
    """

    def excess(clock: str) -> str:
        return f"to_microseconds((epoch_us({clock}) % {microseconds} + {microseconds}) % {microseconds})"

    if type_.kind == "TIMESTAMP_LTZ":
        return let(sql, lambda x: f"({x} - {excess(wall(x, type_))})")
    return on_wall(sql, type_, lambda clock: let(clock, lambda x: f"({x} - {excess(x)})"))


def on_wall(sql: str, type_: SqlType, change: Callable[[str], str]) -> str:
    """Change a value's clock reading, keeping its type and zone."""
    if type_.kind != "TIMESTAMP_TZ":
        return f"({change(wall(sql, type_))})::{type_.duckdb}"
    return let(sql, lambda x: zoned(at_offset(f"({change(wall(x, type_))})", offset(x, type_)), offset(x, type_)))
