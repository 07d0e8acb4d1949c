"""Python's values for each type of column. A ValueError here never holds the value, which may be a secret."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Set
from datetime import UTC, datetime, time, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from enum import Enum
from typing import Any

from pydantic import BaseModel, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from piste.sql.column_types import SEMI_STRUCTURED, ColumnType, parse_type
from piste.sql.python_types import PYTHON_TYPES

column_type = functools.cache(parse_type)


def python_value(value: Any, kind: ColumnType) -> Any:
    """The value as the Python type of its column: a date for "2026-01-31", a Decimal for 9.5."""
    if isinstance(value, Enum):
        value = value.value
    elif isinstance(value, SecretStr | SecretBytes):  # pydantic would write asterisks
        value = value.get_secret_value()
    if (python := PYTHON_TYPES.get(kind.base, str)) is str:
        return _text(value, kind)
    try:
        value = _validator(python)(value)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Input ").removeprefix("Decimal input ")) from None
    if kind.base in ("TIME", "TIMESTAMP_NTZ") and value.tzinfo:
        raise ValueError(f"has a time zone, which a {kind.base} cannot hold")
    if kind.base in ("TIMESTAMP_LTZ", "TIMESTAMP_TZ"):
        if (offset := value.utcoffset()) is None:
            return value.replace(tzinfo=UTC)
        return value.astimezone(UTC) if offset % timedelta(minutes=1) else value  # Snowflake's offsets are minutes
    return value


def sent_text(value: Any, kind: ColumnType) -> str:
    """The one spelling that the procedure reads, so that equal values make equal requests."""
    value = python_value(value, kind)
    match value:
        case Decimal():
            return _number(value, kind)
        case str() | bytes() if kind.size and len(value) > kind.size:
            raise ValueError(f"has a length of {len(value):,}, which {kind} cannot hold")
        case bytes():
            return value.hex()
        case datetime():
            return value.isoformat(" ", "microseconds")
        case time():
            return value.isoformat("microseconds")
    return str(value)


def returned(value: Any, kind: str) -> Any:
    """The connector gives JSON text for a VARIANT, and a bytearray, which can be no key of a dict, for a BINARY."""
    if isinstance(value, bytearray):
        return bytes(value)
    if kind not in SEMI_STRUCTURED or value is None:
        return value
    if "undefined" in value:  # SQL NULL in an array
        value = re.sub(r'("(?:[^"\\]|\\.)*+")|undefined', lambda found: found[1] or "null", value)
    return json.loads(value)


@functools.cache
def _validator(python: type) -> Callable[[Any], Any]:
    return TypeAdapter(python).validate_python


def _number(value: Decimal, kind: ColumnType) -> str:
    try:
        exact = Context(kind.size, traps=[Inexact, InvalidOperation])
        fitted = value.quantize(Decimal(1).scaleb(-(kind.scale or 0)), context=exact)
    except DecimalException:
        raise ValueError(f"has more digits than {kind} holds; round it, or widen the column") from None
    return format(fitted or fitted.copy_abs(), "f")


def _text(value: Any, kind: ColumnType) -> str:
    try:
        if kind.base in SEMI_STRUCTURED or (kind.base != "VARCHAR" and not isinstance(value, str)):
            text = _json(value)
        else:
            text = str.__str__(value) if isinstance(value, str) else to_jsonable_python(value)
        isinstance(text, str) and text.encode()
    except UnicodeError:
        raise ValueError("holds something that is not Unicode text") from None
    except (TypeError, ValueError, RecursionError):
        raise ValueError(f"is a {type(value).__name__} that cannot be written as JSON") from None
    if not isinstance(text, str) or not text.startswith({"OBJECT": "{", "ARRAY": "["}.get(kind.base, "")):
        wanted = {"OBJECT": "a dict or a model", "ARRAY": "a list"}.get(kind.base, "text")
        raise ValueError(f"should be {wanted}, got {type(value).__name__}")
    return text


def _json(value: Any) -> str:
    return json.dumps(value, default=_plain, sort_keys=True, allow_nan=False, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, Set):
        return sorted(value, key=_json)  # its own order differs from process to process
    if isinstance(value, Mapping):
        return dict(value)
    return value.model_dump(by_alias=True) if isinstance(value, BaseModel) else to_jsonable_python(value)
