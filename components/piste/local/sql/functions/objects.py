"""Functions that make and change OBJECT values."""

import json

from piste.local.core.duckdb_sql import fail, let, string
from piste.local.errors import compilation
from piste.local.sql import queries, variants
from piste.local.sql.functions.calls import ANY, Call, function, semistructured_argument, template
from piste.local.sql.values import Value, text_value
from piste.local.syntax.types import ARRAY, BOOLEAN, OBJECT, VARIANT


def object_of(pairs: str, keys_differ: bool = False) -> Value:
    """From a list of structs (k, v), less those with a NULL. A repeated key is an error."""

    def made(x: str) -> str:
        return f"json_normalize(to_json(map_from_entries({x})))::JSON"

    def checked(x: str) -> str:
        keys = f"list_transform({x}, lambda e: e.k)"
        repeated = f"list_filter({keys}, lambda k, n: list_position({keys}, k) < n)[1]"
        error = fail(100103, "22000", "'Duplicate field key '''", repeated, "''''")
        return f"CASE WHEN list_unique({keys}) < len({x}) THEN {error} ELSE {made(x)} END"

    kept = f"list_filter({pairs}, lambda e: e.k IS NOT NULL AND e.v IS NOT NULL)"
    return Value(made(kept) if keys_differ else let(kept, checked), OBJECT)


def _entry(key: str, value: str) -> str:
    return f"struct_pack(k := {key}::VARCHAR, v := {value})"


@function("OBJECT_CONSTRUCT OBJECT_CONSTRUCT_KEEP_NULL", 0, ANY)
def object_construct(call: Call) -> Value:
    if len(call.nodes) == 1 and queries.is_star(call.nodes[0]):
        pairs = [(text_value(name), value) for name, value in queries.expand_star(call.scope, call.nodes[0])]
    elif len(call.args) % 2:
        raise compilation(f"{call.name} needs an even number of arguments.", 938, "22023")
    else:
        pairs = list(zip(call.args[::2], call.args[1::2], strict=True))
    filled = "coalesce({}, 'null'::JSON)" if call.name.endswith("NULL") else "{}"
    values = [(key, filled.format(value.to(VARIANT))) for key, value in pairs]
    if len({key.constant for key, _ in pairs if isinstance(key.constant, str)}) < len(pairs):
        return object_of(f"[{', '.join(_entry(key.text, value) for key, value in values)}]")
    # Keys that are known to differ need no list, which DuckDB is slow to plan. CONCAT_WS leaves out a NULL.
    members = [f"{string(json.dumps(key.constant) + ':')} || {value}::VARCHAR" for key, value in values] or ["NULL"]
    return Value(f"json_normalize('{{' || concat_ws(',', {', '.join(members)}) || '}}')::JSON", OBJECT)


def entries(subject: str, keys: str, listed: bool) -> str:
    """Those whose keys are in the list, or else those whose keys are not."""
    pairs = f"list_zip(json_keys({subject}), json_extract({subject}, '$.*'))"
    kept = f"list_filter({pairs}, lambda pair: {'' if listed else 'NOT'} list_contains({keys}, pair[1]))"
    return f"list_transform({kept}, lambda pair: {_entry('pair[1]', 'pair[2]')})"


def _key_list(keys: list[Value]) -> str:
    """From keys, or from one array of them."""
    if len(keys) == 1 and keys[0].type.is_json:
        return f"json_extract_string({keys[0].to(ARRAY)}, '$[*]')"
    return f"[{', '.join(key.text for key in keys)}]"


@function("OBJECT_DELETE OBJECT_PICK", 2, ANY)
def object_subset(call: Call) -> Value:
    def subset(subject: str, keys: str) -> str:
        kept = entries(subject, keys, listed=call.name == "OBJECT_PICK")
        return f"CASE WHEN {subject} IS NOT NULL THEN {object_of(kept, keys_differ=True).sql} END"

    subject = semistructured_argument(call.args[0]).to(OBJECT)
    return Value(variants.applied([subject, _key_list(call.args[1:])], subset), OBJECT)


@function("OBJECT_INSERT", 3, 4)
def object_insert(call: Call) -> Value:
    def inserted(subject: str, key: str, value: str, updates: str) -> str:
        others = entries(subject, f"[if({updates}, {key}, NULL)]", listed=False)
        return f"CASE WHEN {subject} IS NOT NULL THEN {object_of(f'{others} || [{_entry(key, value)}]').sql} END"

    subject, key, value, *flag = call.args
    arguments = [semistructured_argument(subject).to(OBJECT), key.text, value.to(VARIANT)]
    return Value(variants.applied([*arguments, flag[0].to(BOOLEAN) if flag else "false"], inserted), OBJECT)


@function("ARRAYS_TO_OBJECT", 2)
def arrays_to_object(call: Call) -> Value:
    def paired(keys: str, values: str) -> str:
        unequal = fail(215001, "22000", "'Key array and value array had unequal lengths in ARRAYS_TO_OBJECT'")
        not_text = fail(215002, "22000", "'Key supplied for ARRAYS_TO_OBJECT does not have string type'")
        entry = _entry("(pair[1] ->> '$')", "coalesce(pair[2], 'null'::JSON)")
        made = object_of(f"list_transform(list_zip({keys}, {values}), lambda pair: {entry})").sql
        others = f"list_filter({keys}, lambda k: json_type(k) NOT IN ('VARCHAR', 'NULL'))"
        return (
            f"CASE WHEN len({keys}) <> len({values}) THEN {unequal} WHEN len({keys}) = len({values})"
            f" THEN if(len({others}) > 0, {not_text}, {made}) END"
        )

    lists = [variants.items(semistructured_argument(value).to(ARRAY)) for value in call.args]
    return Value(variants.applied(lists, paired), OBJECT)


template("OBJECT_KEYS", "j", ARRAY, "CASE WHEN json_type({0}) = 'OBJECT' THEN to_json(list_sort(json_keys({0}))) END")
