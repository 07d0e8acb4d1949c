"""Python values as a test writes them, against the types of columns."""

import json
import math
from collections.abc import Hashable, Mapping
from datetime import datetime
from decimal import Context, Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from piste.client.datasets.values import python_value, sent_text
from piste.sql.column_types import SEMI_STRUCTURED, ColumnType
from piste.sql.python_types import column_type_for

FLOAT_DIGITS = 12  # a sum's last digits depend on the order of its rows


def as_text(value: Any, kind: ColumnType) -> str | None:
    """The text that casts to this value. Raises ValueError if the column cannot hold it."""
    if value is None:
        return None
    if kind.base not in SEMI_STRUCTURED:
        return sent_text(value, kind)
    text = json_text(value)
    if not text.startswith({"OBJECT": "{", "ARRAY": "["}.get(kind.base, "")):
        raise ValueError(f"should be a {'dict' if kind.base == 'OBJECT' else 'list'}")
    return text


def as_stored(value: Any, kind: ColumnType) -> Any:
    """A date for "2026-01-31", a Decimal for 9.5. Raises ValueError if it is no value of that type."""
    if value is None or kind.base in SEMI_STRUCTURED:
        return value
    return python_value(bytes(value) if isinstance(value, bytearray) else value, kind)


def comparable(value: Any, kind: ColumnType) -> Hashable:
    """Equal for two stored values that a test should take for the same."""
    if value is None:
        return None
    if kind.base in SEMI_STRUCTURED:
        return json_text(value)
    if kind.base == "FLOAT":
        return f"{value + 0.0:.{FLOAT_DIGITS}g}"
    hashable: Hashable = value
    return hashable


def json_text(value: Any) -> str:
    """One spelling for equal documents. A Decimal is a number, with every digit."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    if isinstance(value, Mapping):
        pairs = sorted(f"{json_text(str(key))}: {json_text(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool) and math.isfinite(value):
        number = Decimal(str(value)).normalize(Context(prec=100))
        return format(number or abs(number), "f" if abs(number.adjusted()) < 38 else "e")
    return json.dumps(value, default=to_jsonable_python, ensure_ascii=False)


def inferred_type(values: list[Any]) -> str:
    """The type for a new column of these values. Raises ValueError if they are of several."""
    present = [value for value in values if value is not None]
    bases = {_base(value) for value in present}
    if bases == {"NUMBER"}:
        exponents = (Decimal(value).as_tuple().exponent for value in present)
        return f"NUMBER(38,{min(37, max(0, *(-e if isinstance(e, int) else 0 for e in exponents)))})"
    if bases == {"NUMBER", "FLOAT"}:
        return "FLOAT"
    if len(bases) > 1 and "VARIANT" not in bases:
        raise ValueError(f"mixes {' and '.join(sorted(bases))} values")
    return "VARIANT" if "VARIANT" in bases else next(iter(bases), "VARCHAR")


def _base(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return "TIMESTAMP_TZ"
    return column_type_for(type(value)) or "VARIANT"
