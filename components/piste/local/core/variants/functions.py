"""The functions through which DuckDB hands over the rare VARIANT values that its own JSON functions cannot treat."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from duckdb.func import ARROW, SPECIAL

from piste.local.core.duckdb_sql import with_coded_errors
from piste.local.core.engine import Engine
from piste.local.core.parameters import DEFAULTS
from piste.local.core.variants import booleans
from piste.local.core.variants.format_1 import plain_json, read_document
from piste.local.core.variants.ordering import sort_key
from piste.local.core.variants.parsing import InvalidJson, parse
from piste.local.core.variants.paths import json_path
from piste.local.core.variants.printing import Printer
from piste.local.errors import SqlError

PROBLEM = "!"  # starts what is wrong with a document, and no stored value


def parsed_or_problem(text: str, allow_duplicates: bool) -> str | None:
    try:
        return parse(text, allow_duplicates)
    except InvalidJson as error:
        return f"{PROBLEM}{error}"


def _printer(changed: str) -> Printer:
    return Printer(DEFAULTS | json.loads(changed))


def _object_in_string(printer: Printer, text: str) -> str:
    """The OBJECT whose text a string is. TO_OBJECT's page has no such case, but Snowpark's example does."""
    parsed = parsed_or_problem(json.loads(text), False) if text.startswith('"') else None
    if not parsed or not parsed.startswith("{"):
        raise SqlError(100071, "22000", f"Failed to cast variant value {printer.compact(text)} to OBJECT")
    return parsed


# From a function's constant second argument to what it does with each value.
_FUNCTIONS: dict[str, Callable[[str], Callable[[str], str | None]]] = {
    "stored_from_json": lambda mode: lambda text: parsed_or_problem(text, mode == "d"),
    "stored_as_json": lambda changed: _printer(changed).compact,
    "stored_as_text": lambda changed: _printer(changed).text,
    "stored_as_boolean": lambda changed: partial(booleans.convert, _printer(changed)),
    "stored_try_boolean": lambda _: booleans.try_convert,
    "stored_as_object": lambda changed: partial(_object_in_string, _printer(changed)),
    "stored_as_xml": lambda changed: _printer(changed).xml,
    "stored_as_format_1": lambda _: plain_json,
    "stored_from_format_1": lambda _: read_document,
    "stored_sort_key": lambda _: sort_key,
    "as_json_path": lambda _: json_path,
}


def _batched(name: str) -> Callable[[Any, Any], Any]:
    @with_coded_errors
    def run(texts: Any, options: Any) -> Any:
        convert = _FUNCTIONS[name](options[0].as_py())
        return pa.array([None if text is None else convert(text) for text in texts.to_pylist()], pa.string())

    return run


def serve_variant_functions(engine: Engine) -> Iterator[None]:
    cursor = engine.uninterrupted()  # DuckDB keeps the functions for as long as this lives
    for name in _FUNCTIONS:
        types: list[Any] = ["VARCHAR", "VARCHAR"]
        cursor.create_function(name, _batched(name), types, "VARCHAR", type=ARROW, null_handling=SPECIAL)
    yield
