"""The VECTOR_ functions."""

import json
import math
from collections.abc import Callable

from piste.local.core.duckdb_sql import refuse, string
from piste.local.errors import compilation, unsupported
from piste.local.sql import variants
from piste.local.sql.functions import members
from piste.local.sql.functions.calls import Call, function
from piste.local.sql.functions.in_python import in_python
from piste.local.sql.values import Value, typed
from piste.local.syntax.types import FLOAT, NULL, Member, SqlType

_MEASURES = {
    "VECTOR_INNER_PRODUCT": "list_inner_product({0}, {1})",
    "VECTOR_L1_DISTANCE": "list_sum(list_transform({0}, lambda c, n: abs(c - {1}[n])))",
    "VECTOR_L2_DISTANCE": "list_distance({0}, {1})",
    "VECTOR_COSINE_SIMILARITY": (
        "least(1, greatest(-1, list_inner_product({0}, {1})"
        " / (sqrt(list_inner_product({0}, {0})) * sqrt(list_inner_product({1}, {1})))))"
    ),
}
_MEASURES["VECTOR_COSINE_DISTANCE"] = _MEASURES["VECTOR_COSINE_SIMILARITY"]  # its earlier name, which Snowpark sends
_ZEROS = "a vector of zeros, for which Snowflake documents no answer,"
_AGGREGATES: dict[str, Callable[[tuple[float, ...]], float]] = {
    "VECTOR_SUM": sum,
    "VECTOR_MIN": min,
    "VECTOR_MAX": max,
    "VECTOR_AVG": lambda column: math.fsum(column) / len(column),
}


def _vector_type(call: Call, *values: Value) -> SqlType:
    types = {value.type for value in values} - {NULL}
    if len(types) != 1 or (type_ := types.pop()).kind != "VECTOR":
        raise members.mismatch(call.name, *call.args)
    return type_


def _coordinates(value: Value, type_: SqlType) -> str:
    """A FLOAT vector's are of 32 bits."""
    return f"{value.to(type_)}::{'FLOAT' if type_.members[0].type == FLOAT else 'DOUBLE'}[]::DOUBLE[]"


def _of_floats(type_: SqlType) -> SqlType:
    return SqlType("VECTOR", length=type_.length, members=(Member(FLOAT, nullable=False),))


def _stored(coordinates: list[float]) -> str:
    return "[" + ",".join(json.dumps(each).removesuffix(".0") for each in coordinates) + "]"


@function(" ".join(_MEASURES), 2)
def vector_measure(call: Call) -> Value:
    def measured(a: str, b: str) -> str:
        present = f"{a} IS NOT NULL AND {b} IS NOT NULL"
        measure = _MEASURES[call.name].format(a, b)
        if "COSINE" in call.name:
            has_no_angle = " OR ".join(f"list_inner_product({each}, {each}) = 0" for each in (a, b))
            measure = f"if({has_no_angle}, {refuse(f'{call.name} of {_ZEROS}')}, {measure})"
        return f"CASE WHEN {present} THEN {measure} END"

    type_ = _vector_type(call, *call.args)
    return typed(variants.applied([_coordinates(value, type_) for value in call.args], measured), FLOAT)


def _normalized_vector(coordinates: list[float]) -> str:
    length = math.hypot(*coordinates)
    if not length:
        raise unsupported(f"VECTOR_NORMALIZE of {_ZEROS}")
    return _stored([each / length for each in coordinates])


@function("VECTOR_NORMALIZE", 1)
def vector_normalize(call: Call) -> Value:
    if call.args[0].type == NULL:
        return call.args[0]
    type_ = _vector_type(call, *call.args)
    return in_python(call, _normalized_vector, _of_floats(type_), _coordinates(call.args[0], type_))


@function("VECTOR_TRUNCATE VECTOR_TRUNC", 2)
def vector_truncate(call: Call) -> Value:
    if call.args[0].type == NULL:
        return call.args[0]
    type_, length = _vector_type(call, call.args[0]), call.constant(1)
    if length is None:
        return Value("NULL::JSON", type_)
    if length not in range(1, type_.length + 1):
        raise compilation(f"invalid dimension [{length}] for {call.name}: expected 1 to {type_.length}", 1008, "22023")
    shorter = SqlType("VECTOR", length=int(length), members=type_.members)
    return Value(f"to_json({variants.slots(call.args[0].sql)}[:{shorter.length}])", shorter)


def _combined_vectors(vectors: list[str], name: str) -> str:
    return _stored([_AGGREGATES[name](column) for column in zip(*map(json.loads, vectors), strict=True)])


@function(" ".join(_AGGREGATES), 1, aggregates=True)
def vector_aggregate(call: Call) -> Value:
    type_, vector = _vector_type(call, *call.args), call.args[0].sql
    vectors = call.aggregate("list", f"{vector}::VARCHAR", keep=f"{vector} IS NOT NULL")
    returns = _of_floats(type_) if call.name == "VECTOR_AVG" else type_
    return in_python(call, _combined_vectors, returns, vectors, string(call.name))
