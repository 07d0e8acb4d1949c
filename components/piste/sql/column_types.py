"""Snowflake's column types, with one spelling for each."""

import re
from dataclasses import dataclass

from ..wording import nearest
from .column_changes import FLOAT_DIGITS

MAX_PRECISION = 38
DEFAULT_TEXT_LENGTH = 16_777_216
DEFAULT_BINARY_LENGTH = 8_388_608

_SYNONYMS = {
    "NUMBER": "NUMBER DECIMAL DEC NUMERIC",
    "INTEGER": "INT INTEGER BIGINT SMALLINT TINYINT BYTEINT",
    "FLOAT": "FLOAT FLOAT4 FLOAT8 DOUBLE DOUBLE_PRECISION REAL",
    "VARCHAR": "VARCHAR STRING TEXT VARCHAR2 NVARCHAR NVARCHAR2 CHAR_VARYING NCHAR_VARYING CHARACTER_VARYING",
    "CHAR": "CHAR CHARACTER NCHAR",
    "BINARY": "BINARY VARBINARY",
    "BOOLEAN": "BOOLEAN BOOL",
    "TIMESTAMP_NTZ": "TIMESTAMP_NTZ TIMESTAMPNTZ TIMESTAMP DATETIME TIMESTAMP_WITHOUT_TIME_ZONE",
    "TIMESTAMP_LTZ": "TIMESTAMP_LTZ TIMESTAMPLTZ TIMESTAMP_WITH_LOCAL_TIME_ZONE",
    "TIMESTAMP_TZ": "TIMESTAMP_TZ TIMESTAMPTZ TIMESTAMP_WITH_TIME_ZONE",
} | {name: name for name in ("DATE", "TIME", "VARIANT", "OBJECT", "ARRAY", "GEOGRAPHY", "GEOMETRY")}
_BASES = {synonym: base for base, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}

# base: (smallest, default, largest) of its first argument
SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY")
GEOSPATIAL = ("GEOGRAPHY", "GEOMETRY")
_SIZES = {
    "NUMBER": (1, MAX_PRECISION, MAX_PRECISION),
    "VARCHAR": (1, DEFAULT_TEXT_LENGTH, 134_217_728),
    "CHAR": (1, 1, 134_217_728),
    "BINARY": (1, DEFAULT_BINARY_LENGTH, 67_108_864),
} | dict.fromkeys(("TIME", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"), (0, 9, 9))

_TYPE = re.compile(r"\s*([A-Za-z][\w ]*?)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?\s*", re.ASCII)


@dataclass(frozen=True)
class ColumnType:
    """A type in its one spelling. `size` is a number's digits, a text's length or a time's decimals."""

    base: str
    size: int | None = None
    scale: int | None = None

    def __str__(self) -> str:
        """The type as DESCRIBE TABLE spells it."""
        if self.size is None:
            return self.base
        return f"{self.base}({self.size})" if self.scale is None else f"{self.base}({self.size},{self.scale})"

    def widens_to(self, other: "ColumnType") -> bool:
        """Whether ALTER COLUMN can turn this type into the other, keeping every value."""
        if self.base not in ("NUMBER", "VARCHAR") or (self.base, self.scale) != (other.base, other.scale):
            return self == other
        return (self.size or 0) <= (other.size or 0)

    def fits_in(self, other: "ColumnType") -> bool:
        """Whether the other type holds every value of this one."""
        size, scale, other_size, other_scale = self.size or 0, self.scale or 0, other.size or 0, other.scale or 0
        if self.base == other.base:
            return scale <= other_scale and size - scale <= other_size - other_scale
        if (self.base, other.base) == ("NUMBER", "FLOAT"):
            return not scale and size <= FLOAT_DIGITS
        return (self.base, other.base) == ("DATE", "TIMESTAMP_NTZ")


def is_structured(column_type: str) -> bool:
    return column_type.upper().startswith(("ARRAY(", "OBJECT(", "MAP("))


def is_declarable(column_type: str) -> bool:
    """Whether `columns=` takes a type that Snowflake has named. Only a query brings the others, such as vectors."""
    return column_type.partition("(")[0] in _BASES and not is_structured(column_type)


def comparable(value: str, column_type: str) -> str:
    """The value in a form that DISTINCT and IS DISTINCT FROM take."""
    if column_type in GEOSPATIAL:
        return f"ST_ASEWKB({value})"
    return f"{value}::VARIANT" if is_structured(column_type) else value


def parse_type(text: str) -> ColumnType:
    """Reads a type as a user writes it. Raises ValueError for what is no type.

    >>> str(parse_type("int")), str(parse_type("decimal(12, 2)"))
    ('NUMBER(38,0)', 'NUMBER(12,2)')
    """
    match = _TYPE.fullmatch(text)
    base = _BASES.get("_".join(match[1].upper().split())) if match else None
    if not match or not base:
        hint = nearest(text.partition("(")[0], map(str.lower, _BASES))
        raise ValueError(
            f"{text!r} is not a column type{hint or '; use one such as int, string, date or number(12,2)'}"
        )
    if base not in _SIZES:
        if match[2]:
            raise ValueError(f"{text!r} takes no size; write {match[1]!r}")
        return ColumnType("NUMBER", MAX_PRECISION, 0) if base == "INTEGER" else ColumnType(base)
    smallest, default, largest = _SIZES[base]
    size = int(match[2] or default)
    if not smallest <= size <= largest:
        raise ValueError(f"{text!r} has size {size}; use {smallest} to {largest}")
    if base != "NUMBER":
        if match[3]:
            raise ValueError(f"{text!r} takes one size; write '{match[1]}({size})'")
        return ColumnType("VARCHAR" if base == "CHAR" else base, size)
    scale = int(match[3] or 0)
    if scale > min(size, MAX_PRECISION - 1):
        raise ValueError(f"{text!r} has scale {scale}; use at most {min(size, MAX_PRECISION - 1)}")
    return ColumnType(base, size, scale)
