"""The arguments of a `Table` that say what an import has found."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from piste.declare.columns import Column
from piste.declare.errors import DeclarationError
from piste.declare.properties import TableOptions
from piste.importers.adoption.source import Call
from piste.specs.columns import stored
from piste.specs.storage import TableSpec
from piste.sql.quoting import read_literal


def table_options(spec: TableSpec) -> dict[str, Any]:
    found, options = spec.imported, dict[str, Any]()
    with suppress(DeclarationError, ValueError):
        if key := TableOptions(cluster_by=found.cluster_by).properties.cluster_by:
            options["cluster_by"] = key
    if found.transient:
        options["transient"] = True
    if found.retention is not None:
        options["retention"] = Call("timedelta", keywords={"days": found.retention})
    return options


def column_options(spec: TableSpec, column: str) -> dict[str, Any]:
    """`column` is a stored name."""
    found, kind = spec.imported.of(column), stored(spec.columns)[column]
    options: dict[str, Any] = {"not_null": True} if found.not_null else {}
    with suppress(ValueError, ArithmeticError):
        if Column(kind, default=(value := _value(found.default))).properties.default == found.default:
            options["default"] = value
    return options | ({"comment": found.comment} if found.comment else {})


def _value(constant: str) -> bool | int | float | str:
    """Raises ValueError or ArithmeticError for an expression."""
    if constant.startswith("'"):
        return read_literal(constant)
    if constant in ("TRUE", "FALSE"):
        return constant == "TRUE"
    return int(constant) if Decimal(constant).as_tuple().exponent == 0 else float(constant)
