"""JSON text to VARIANT, and back."""

from piste.local.core.duckdb_sql import fail, let, string
from piste.local.core.variants import format_1
from piste.local.core.variants.functions import PROBLEM, parsed_or_problem
from piste.local.errors import compilation
from piste.local.sql import variants
from piste.local.sql.functions.calls import Call, function, semistructured_argument
from piste.local.sql.values import Value
from piste.local.syntax.types import TEXT, VARIANT

# The numbers that pass through a double unchanged: whole ones, which DuckDB copies, and those of up to 15 digits.
_NUMBER = r"-?(\d{1,38}|0\.0+|0\.0{0,5}[1-9]\d{0,14}|[1-9]\d?\.\d{1,13}|[1-9]\d{0,6}\.\d{1,8}|[1-9]\d{0,11}\.\d{1,3})"
# With json_valid, this tells the documents that DuckDB reads as Snowflake does.
_PLAIN = rf"([\s\[{{]*({variants.STRING}|true|false|null|{_NUMBER}|\[\s*\]|\{{\s*\}})[\s\]}}]*([,:]|$))+"


def _colons(json: str) -> str:
    return f"len(string_split({json}, ':'))"


def _stored_or_problem(text: Value, mode: str) -> str:
    """The mode is PARSE_JSON's parameter, or empty for text that is known to repeat no key."""
    if isinstance(text.constant, str):
        outcome = parsed_or_problem(text.constant, mode == "d")
        return "NULL::VARCHAR" if outcome is None else string(outcome)

    def parsed(x: str) -> str:
        slowly = f"stored_from_json({x}, '{mode}')"
        quickly = f"{variants.normalized(x)}::VARCHAR"
        if mode:  # DuckDB's own VARIANT keeps one of each key
            repeats = f"{_colons(x)} <> {_colons(f'{x}::JSON::VARIANT::JSON')}"
            quickly = f"CASE WHEN {repeats} THEN {slowly} ELSE {quickly} END"
        return f"CASE WHEN regexp_full_match({x}, '{_PLAIN}') AND json_valid({x}) THEN {quickly} ELSE {slowly} END"

    return let(text.text, parsed)


def parse(text: Value, mode: str = "s", safe: bool = False) -> Value:
    def checked(x: str) -> str:
        error = "NULL" if safe else fail(100069, "22P02", "'Error parsing JSON: '", f"({x})[2:]")
        return f"CASE WHEN starts_with({x}, '{PROBLEM}') THEN {error} ELSE {x} END"

    outcome = _stored_or_problem(text, mode)
    is_valid_constant = isinstance(text.constant, str) and not outcome.lstrip("(").startswith(f"'{PROBLEM}")
    return Value(f"({outcome if is_valid_constant else let(outcome, checked)})::JSON", VARIANT)


def _as_loaded(call: Call, mode: str, safe: bool) -> Value:
    """A file's document or line. In a folder that began as format 1, it keeps what its hash then depended on."""
    if not call.scope.session.engine.began_as_format_1:
        return parse(call.args[0], mode, safe)

    def read(x: str) -> str:
        earlier = f"if(regexp_matches({x}, '{format_1.MAY_LOSE_DIGITS}'), stored_from_format_1({x}, '')::JSON, NULL)"
        return let(parse(Value(x, TEXT), mode, safe).sql, lambda v: f"if({v} IS NULL, NULL, coalesce({earlier}, {v}))")

    return Value(let(call.args[0].text, read), VARIANT)


@function("PARSE_JSON TRY_PARSE_JSON", 1, 2)
def parse_json(call: Call) -> Value:
    mode = call.constant(1, "s")
    if not isinstance(mode, str) or not mode or mode.strip("ds"):
        raise compilation(f"invalid value [{mode}] for the parameter of {call.name}: write 'd' or 's'.", 1008, "22023")
    return _as_loaded(call, mode[-1], safe=True) if call.name.startswith("TRY") else parse(call.args[0], mode[-1])


@function("CHECK_JSON", 1)
def check_json(call: Call) -> Value:
    outcome = _stored_or_problem(call.args[0], "s")
    return Value(let(outcome, lambda x: f"CASE WHEN starts_with({x}, '{PROBLEM}') THEN ({x})[2:] END"), TEXT)


@function("TO_JSON", 1)
def to_json(call: Call) -> Value:
    return Value(let(semistructured_argument(call.args[0]).sql, variants.as_json), TEXT)


# For the SQL that the account writes itself: a document whose keys a file's reader has checked, and a variable's value.
function("LOCAL$LOADED_JSON", 1)(lambda call: _as_loaded(call, "", safe=False))
function("LOCAL$STORED_JSON", 1)(lambda call: Value(f"{call.args[0].text}::JSON", VARIANT))
