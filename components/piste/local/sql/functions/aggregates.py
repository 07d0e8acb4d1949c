"""Aggregate and window functions."""

import operator
from collections import Counter
from functools import reduce

from sqlglot import exp

from piste.local.core.duckdb_sql import refuse, string
from piste.local.core.variants.stored import UNDEFINED
from piste.local.errors import compilation, unsupported
from piste.local.sql import arithmetic, expressions, variants
from piste.local.sql.functions.calls import ANY, Call, function, semistructured_argument
from piste.local.sql.functions.general import hashed, signed
from piste.local.sql.functions.in_python import in_python
from piste.local.sql.functions.objects import object_of
from piste.local.sql.values import Value, typed, unify
from piste.local.syntax.dialect import snippet
from piste.local.syntax.types import ARRAY, BOOLEAN, FLOAT, TEXT, VARIANT, number

COUNT = number(18)


def _counted(value: Value) -> str:
    """What COUNT tells values apart by. It takes JSON's null for SQL's."""
    if value.type.kind == "VARIANT":
        return Value(f"nullif({value.sql}::VARCHAR, 'null')::JSON", VARIANT).sortable
    return value.sortable if value.type.is_timestamp or value.type.is_json else value.sql


@function("COUNT APPROX_COUNT_DISTINCT APPROXIMATE_COUNT_DISTINCT HLL", 1, ANY, aggregates=True)
def count(call: Call) -> Value:
    if isinstance(call.nodes[0], exp.Star) and not any(call.nodes[0].args.values()) and not call.distinct:
        return typed(call.aggregate("count", "*"), COUNT)
    call.distinct |= call.name != "COUNT"
    values = [_counted(value) for value in call.args]
    if len(values) == 1:
        return typed(call.aggregate("count", *values), COUNT)
    refuse_running_distinct(call)
    present = " AND ".join(f"{value} IS NOT NULL" for value in values)
    return typed(call.aggregate("count", f"row({', '.join(values)})", keep=present), COUNT)


@function("COUNT_IF", 1, aggregates=True)
def count_if(call: Call) -> Value:
    return typed(call.aggregate("sum", f"{call.args[0].to(BOOLEAN)}::INT"), number(13))


def refuse_running_distinct(call: Call) -> None:
    if call.distinct and "ORDER BY" in call.over:
        raise compilation(f"{call.name}: DISTINCT cannot be used with a window frame or an order.")


@function("SUM", 1, aggregates=True)
def total(call: Call) -> Value:
    refuse_running_distinct(call)
    value = call.args[0].numeric
    type_ = FLOAT if value.type == FLOAT else number(value.type.precision + 12, value.type.scale)
    return typed(call.aggregate("sum", value.sql), type_)


@function("AVG", 1, aggregates=True)
def average(call: Call) -> Value:
    amount, rows = total(call), typed(f"nullif({call.aggregate('count', call.args[0].numeric.sql)}, 0)", COUNT)
    if amount.type == FLOAT:
        return arithmetic.divide(amount, rows)
    # As a window function it keeps three more digits, and drops the rest.
    mean = arithmetic.divide(amount, rows, truncate_to=min(amount.type.scale + 3, 37) if call.over else None)
    digits = 37 - max(mean.type.scale, min(2 * amount.type.scale, 12))
    too_wide = refuse(f"AVG of a NUMBER whose sum has more than {digits} whole digits, unless it is cast to FLOAT,")
    return Value(f"CASE WHEN abs({amount.to(FLOAT)}) >= 1e{digits} THEN {too_wide} ELSE {mean.sql} END", mean.type)


@function("RATIO_TO_REPORT", 1, aggregates=True)
def ratio_to_report(call: Call) -> Value:
    if not call.over:
        raise compilation("Missing window specification for function [RATIO_TO_REPORT].", 2062, "42601")
    amount = total(call)
    return arithmetic.divide(call.args[0].numeric, typed(f"nullif({amount.sql}, 0)", amount.type))


@function("MIN MAX", 1, aggregates=True)
def extreme(call: Call) -> Value:
    value = call.args[0]
    if value.type.is_json:
        return typed(call.aggregate(f"arg_{call.name}", value.sql, value.sortable), value.type)
    return typed(call.aggregate(call.name, value.sql), value.type)


@function("MIN_BY MAX_BY", 2, 3, aggregates=True)
def extreme_by(call: Call) -> Value:
    value, key = call.args[:2]
    if call.nodes[2:]:
        most = call.constant(2)
        if not isinstance(most, int) or not 1 <= most <= 1000:
            raise compilation(f"{call.name} returns 1 to 1000 values, got {most}.", 1044, "42P13")
        # Each is wrapped in an array, so that NULL is kept, and stored as arrays store it.
        wrapped = call.apply("ARRAY_CONSTRUCT", value).sql
        best = call.aggregate(f"arg_{call.name[:3]}", wrapped, key.sortable, str(most))
        return Value(f"to_json(list_transform({best}, lambda one: one -> 0))", ARRAY)
    return typed(call.aggregate(f"arg_{call.name[:3]}_null", value.sql, key.sortable), value.type)


@function("ANY_VALUE MODE", 1, aggregates=True)
def one_of(call: Call) -> Value:
    return typed(call.aggregate(call.name, call.args[0].sql), call.args[0].type)


@function("BOOLAND_AGG BOOLOR_AGG", 1, aggregates=True)
def logical(call: Call) -> Value:
    return typed(call.aggregate(f"bool_{call.name[4:-4]}", call.args[0].to(BOOLEAN)), BOOLEAN)


@function("BOOLXOR_AGG", 1, aggregates=True)
def exactly_one(call: Call) -> Value:
    return Value(f"({count_if(call).sql} = 1)", BOOLEAN)


def _collected(call: Call) -> tuple[str, Value]:
    """The values that are not NULL as a list, and what stands for one of them in a lambda."""
    value = call.args[0]
    item = Value("item", value.type)
    if call.distinct and (value.type.is_json or value.type.kind == "TIMESTAMP_TZ"):
        return _distinct_by_key(call, item), item
    # A FILTER clause would work each value out twice.
    return f"list_filter({call.aggregate('list', value.sql)}, lambda item: item IS NOT NULL)", item


def _distinct_by_key(call: Call, item: Value) -> str:
    """For the types whose equal values can be stored differently, such as one instant in two time zones."""
    value, keys = call.args[0], call.order.expressions if call.order else []
    for key in keys:
        if expressions.compile_value(call.scope, key.this).sql != value.sql:
            raise compilation(f"[{snippet(key.this)}] is not a valid order by expression")
    call.order = None
    items = call.aggregate("list", value.sql, keep=f"{value.sql} IS NOT NULL")
    direction = "DESC" if keys and keys[0].args.get("desc") else "ASC"
    pairs = f"list_transform({items}, lambda item: struct_pack(k := {item.sortable}, v := item))"
    ranked = f"list_sort({pairs}, '{direction}')"
    with_previous = f"list_transform([{ranked}], lambda ranked: list_zip(ranked, [NULL] || ranked, true))[1]"
    firsts = f"list_filter({with_previous}, lambda pair: pair[1].k IS DISTINCT FROM pair[2].k)"
    return f"list_transform({firsts}, lambda pair: pair[1].v)"


@function("LISTAGG", 1, 2, aggregates=True)
def listagg(call: Call) -> Value:
    items, item = _collected(call)
    texts = f"list_transform({items}, lambda item: {item.text})"
    if not isinstance(delimiter := call.constant(1, ""), str):
        raise unsupported("LISTAGG with a delimiter that is not a string")
    return Value(f"coalesce(array_to_string({texts}, {string(delimiter)}), '')", TEXT)


@function("ARRAY_AGG ARRAYAGG ARRAY_UNIQUE_AGG", 1, aggregates=True)
def array_agg(call: Call) -> Value:
    refuse_running_distinct(call)
    if call.order and "ORDER BY" in call.over:
        raise compilation(f"{call.name}: WITHIN GROUP cannot be used with an ORDER BY in the window.")
    call.distinct |= "UNIQUE" in call.name
    items, item = _collected(call)
    return Value(f"coalesce(to_json(list_transform({items}, lambda item: {item.to(VARIANT)})), '[]'::JSON)", ARRAY)


def _multiset_union(arrays: list[list[str]]) -> str:
    union = reduce(operator.or_, map(Counter, arrays), Counter[str]())
    del union[UNDEFINED]
    return f"[{','.join(union.elements())}]"


@function("ARRAY_UNION_AGG", 1, aggregates=True)
def array_union_agg(call: Call) -> Value:
    array = semistructured_argument(call.args[0]).to(ARRAY)
    arrays = call.aggregate("list", f"{variants.slots(array)}::VARCHAR[]", keep=f"{array} IS NOT NULL")
    return in_python(call, _multiset_union, ARRAY, f"coalesce({arrays}, [])")


@function("OBJECT_AGG OBJECTAGG", 2, aggregates=True)
def object_agg(call: Call) -> Value:
    entries = call.aggregate("list", f"struct_pack(k := {call.args[0].text}, v := {call.args[1].to(VARIANT)})")
    return object_of(f"coalesce({entries}, [])")


@function("HASH_AGG", 1, ANY, aggregates=True)
def hash_agg(call: Call) -> Value:
    fingerprint = signed(f"({call.aggregate('sum', hashed(call))} % {2**64})")
    return typed(f"coalesce({fingerprint.sql}, 0)", fingerprint.type)


@function("GROUPING GROUPING_ID", 1, ANY, aggregates=True)
def grouping(call: Call) -> Value:
    return typed(call.aggregate("grouping", *(value.sql for value in call.args)), COUNT)


def require_order(call: Call) -> None:
    if "ORDER BY" not in call.over:
        raise compilation(
            f"Window function type [{call.name}] requires ORDER BY in window specification.", 2061, "42601"
        )


@function("ROW_NUMBER RANK DENSE_RANK PERCENT_RANK CUME_DIST", 0, aggregates=True)
@function("NTILE", 1, aggregates=True)
def rank(call: Call) -> Value:
    require_order(call)
    type_ = FLOAT if call.name in ("PERCENT_RANK", "CUME_DIST") else COUNT
    return typed(call.aggregate(call.name, *(value.integer for value in call.args)), type_)


@function("LAG LEAD", 1, 3, aggregates=True)
@function("FIRST_VALUE LAST_VALUE", 1, aggregates=True)
@function("NTH_VALUE", 2, aggregates=True)
def neighbour(call: Call) -> Value:
    require_order(call)
    if call.name == "NTH_VALUE" and isinstance(place := call.args[1].constant, int) and not 1 <= place <= 1000:
        raise compilation(f"NTH_VALUE takes a position from 1 to 1000, got {place}.", 1044, "42P13")
    (value, *default), type_ = unify(call.args[::2])
    return typed(call.aggregate(call.name, value, *(offset.integer for offset in call.args[1:2]), *default), type_)
