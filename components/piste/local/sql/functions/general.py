"""Conditional and hash functions."""

from collections.abc import Callable

from piste.local.core.duckdb_sql import is_volatile, let
from piste.local.sql import variants
from piste.local.sql.casts import to_text
from piste.local.sql.functions.calls import ANY, Call, function, template
from piste.local.sql.values import Value, comparable, number_value, typed, unify
from piste.local.syntax.types import BOOLEAN, DATE, FLOAT, LTZ, SqlType, number


@function("IFF", 3)
def iff(call: Call) -> Value:
    (yes, no), type_ = unify(call.args[1:])
    return Value(f"CASE WHEN {call.args[0].to(BOOLEAN)} THEN {yes} ELSE {no} END", type_)


@function("NVL2", 3)
def nvl2(call: Call) -> Value:
    (yes, no), type_ = unify(call.args[1:])
    return Value(f"CASE WHEN {call.args[0].sql} IS NOT NULL THEN {yes} ELSE {no} END", type_)


@function("COALESCE", 2, ANY)
@function("NVL IFNULL", 2)
def coalesce(call: Call) -> Value:
    values, type_ = unify(call.args)
    return Value(f"coalesce({', '.join(values)})", type_)


@function("ZEROIFNULL", 1)
def zero_if_null(call: Call) -> Value:
    value = call.args[0].numeric
    return typed(f"coalesce({value.sql}, 0)", value.type)


def _drawn_once(subject: Value, body: Callable[[Value], str]) -> str:
    """`body` applied to a value that it repeats, and that may be random."""
    return let(subject.sql, lambda x: body(Value(x, subject.type))) if is_volatile(subject.sql) else body(subject)


@function("NULLIF", 2)
@function("NULLIFZERO", 1)
def null_if(call: Call) -> Value:
    value, other = call.args if call.name == "NULLIF" else (call.args[0].numeric, number_value("0"))
    sql = _drawn_once(value, lambda x: f"CASE WHEN {' = '.join(comparable([x, other]))} THEN NULL ELSE {x.sql} END")
    return Value(sql, value.type)


@function("EQUAL_NULL", 2)
def equal_null(call: Call) -> Value:
    return Value(f"({' IS NOT DISTINCT FROM '.join(comparable(call.args))})", BOOLEAN)


@function("DECODE", 3, ANY)
def decode(call: Call) -> Value:
    subject, *rest = call.args
    default = [rest.pop()] if len(rest) % 2 else []
    results, type_ = unify(rest[1::2] + default)

    def choose(value: Value) -> str:
        tests = [" IS NOT DISTINCT FROM ".join(comparable([value, search])) for search in rest[::2]]
        branches = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=False))
        return f"CASE {branches} ELSE {results[-1] if default else 'NULL'} END"

    return Value(_drawn_once(subject, choose), type_)


@function("GREATEST LEAST GREATEST_IGNORE_NULLS LEAST_IGNORE_NULLS", 1, ANY)
def extreme(call: Call) -> Value:
    numeric = any(value.type.is_numeric for value in call.args)
    arguments = [value.numeric if numeric and value.type.is_json else value for value in call.args]
    first = arguments[0].type
    if first == DATE or first.is_timestamp:  # the first argument gives the type
        arguments = [
            value.cast(SqlType.parse(first.kind))
            if value.type.is_timestamp and value.type.kind != first.kind
            else value
            for value in arguments
        ]
    values, type_ = unify(arguments)
    operation = call.name.partition("_")[0]
    best = f"{operation}({', '.join(values)})"
    if type_.is_json:
        pairs = (f"if({x} IS NULL, NULL, struct_pack(k := {Value(x, type_).sortable}, v := {x}))" for x in values)
        best = f"({operation}({', '.join(pairs)})).v"
    if "_" in call.name:
        return Value(best, type_)
    return Value(f"CASE WHEN {' AND '.join(f'{value} IS NOT NULL' for value in values)} THEN {best} END", type_)


def hashed(call: Call) -> str:
    """A UBIGINT. Equal numbers hash alike whatever their types, and unlike their text, as in Snowflake."""
    as_format_1 = call.scope.session.engine.began_as_format_1
    keys = []
    for value in call.args:
        if value.type.is_numeric:
            text = value.text
            if value.type.kind == "NUMBER" and value.type.scale:
                text = f"rtrim(rtrim({to_text(value.sql, value.type)}, '0'), '.')"
            if value.type.kind == "FLOAT" and not as_format_1:
                text = f"if({value.sql} = 0, '0', {text})"  # also -0
            keys.append(text if as_format_1 else f"(chr(0) || {text})")
        elif value.type.is_json:
            keys.append(let(value.sql, variants.as_format_1) if as_format_1 else value.sortable)
        else:
            keys.append(value.to(LTZ) if value.type.kind == "TIMESTAMP_TZ" else value.sql)
    return f"hash(hash({', '.join(keys)}))"


def signed(unsigned: str) -> Value:
    return typed(f"{unsigned}::HUGEINT - {2**63}", number(19))


function("HASH", 1, ANY)(lambda call: signed(hashed(call)))
template("REGR_VALX", "ff", FLOAT, "if({0} IS NULL, NULL, {1})")
template("REGR_VALY", "ff", FLOAT, "if({1} IS NULL, NULL, {0})")


def _truth(value: Value) -> str:
    """The BOOL functions round a number first, so 0.3 is false."""
    is_number = value.type.is_numeric or value.type.kind == "VARCHAR"
    return f"(round({value.numeric.sql}) <> 0)" if is_number else value.to(BOOLEAN)


@function("BOOLAND BOOLOR BOOLXOR", 2)
def connective(call: Call) -> Value:
    operator = {"BOOLAND": " AND ", "BOOLOR": " OR ", "BOOLXOR": " <> "}[call.name]
    return Value(f"({operator.join(map(_truth, call.args))})", BOOLEAN)


function("BOOLNOT", 1)(lambda call: Value(f"(NOT {_truth(call.args[0])})", BOOLEAN))
