"""What a flow's Airflow file says in place of an info file. It is parsed, and never run."""

import ast
import re
import warnings
from contextlib import suppress
from datetime import datetime
from typing import Any

from piste.importers.vaultspeed.export import File

_START = re.compile(r"\bCALL\s[^\s(]{0,600}SET_FMC_MTD_(?:\w\w_(INIT|INCR)(?![a-z]))?", re.IGNORECASE)
_MAPPINGS = re.compile(r"""["']([^"'\n]{0,255}mappings[^"'\n]{0,255}\.json)["']""", re.IGNORECASE)
_EXPORTED = re.compile(r"(?:\d+_)?(?:fl|bv)_dag_(.+?)(?:_\d{8}_\d{6})?\.py")  # with the flow's name
# The object's name follows in an f-string, so the constant ends inside the quotes.
_OBJECT_STATUS = re.compile(r'\bCALL\s+([^(\n]{1,600}\."FMC_UPD_OBJECT_STATUS_[^"]*)$', re.IGNORECASE)
_RUN_STATUS = re.compile(r"FMC_UPD_RUN_STATUS_[^(]{0,255}\([^,]{0,255},\s*'([01])'\s*,\s*'(\w+)'\s*\)", re.IGNORECASE)


def flow_files(files: list[File]) -> list[File]:
    """The DAGs that VaultSpeed wrote. They call a start procedure, and only an edited copy looks much like them."""
    texts = {}
    for file in files:
        if file.name.endswith(".py"):
            with suppress(ValueError):
                texts[file] = file.text()
    starting = [file for file, text in texts.items() if "DAG(" in text and _START.search(text)]
    opening = [file for file in starting if _MAPPINGS.search(texts[file])] or starting
    return [file for file in opening if _is_named_as_exported(file.name, texts[file])] or opening


def _is_named_as_exported(name: str, text: str) -> bool:
    named = _EXPORTED.fullmatch(name)
    return bool(named and re.search(rf"""\bdag_id\s*=\s*["']{re.escape(named[1])}["']""", text, re.IGNORECASE))


def flow_settings(text: str) -> dict[str, Any]:
    """The DAG's settings, under the keys of an info file. Raises ValueError."""
    nodes = list(ast.walk(_parsed(text)))
    dags = [node for node in nodes if isinstance(node, ast.Call) and _called(node) == "DAG"]
    if len(dags) != 1:
        raise ValueError(f"makes {len(dags)} DAGs; keep one flow to a file")
    given = dict(zip(["dag_id"], dags[0].args, strict=False)) | {each.arg: each.value for each in dags[0].keywords}
    if not isinstance(dag_id := given.get("dag_id"), ast.Constant):
        raise ValueError("has no dag_id in plain quotes; write the flow's name there")
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    prefixes = [f'{found[1]}"' for constant in constants if (found := _OBJECT_STATUS.search(constant))]
    start = _START.search(text)
    return {
        **dict(
            zip(("map_mtd_file_name", "map_mtd_base_file_name"), dict.fromkeys(_MAPPINGS.findall(text)), strict=False)
        ),
        "dag_name": dag_id.value,
        "load_type": start and start[1],
        # What Airflow does without a schedule depends on its version.
        "schedule_interval": _written(given.get("schedule_interval") or given.get("schedule")) or "not set",
        "start_date": _moment(given.get("start_date") or _default_argument(nodes, "start_date")),
        "concurrency": _written(given.get("concurrency") or given.get("max_active_tasks")),
        "object_based_window": any("FMC_UPD_OBJECT_STATUS_" in each.upper() and "CALL" in each for each in constants),
        "object_status": prefixes[0] if prefixes else None,
        "upd_all_objects": dict(pair for constant in constants for pair in _RUN_STATUS.findall(constant)),
    }


def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # the banner is full of backslashes
            return ast.parse(text)
    except SyntaxError as error:
        raise ValueError(f"is not Python at line {error.lineno}: {error.msg}; export it again") from None
    except (RecursionError, MemoryError):
        raise ValueError("is nested too deeply to read") from None


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _default_argument(nodes: list[ast.AST], name: str) -> ast.expr | None:
    pairs = (pair for node in nodes if isinstance(node, ast.Dict) for pair in zip(node.keys, node.values, strict=True))
    return next((value for key, value in pairs if isinstance(key, ast.Constant) and key.value == name), None)


def _written(node: ast.expr | None) -> str:
    return ast.unparse(node) if node else ""


def _moment(node: ast.expr | None) -> str:
    """A constant time in ISO form, or else the expression as it is written."""
    if isinstance(node, ast.Call) and not node.keywords and _called(node) in ("strptime", "datetime"):
        with suppress(ValueError, TypeError, OverflowError):
            values = [ast.literal_eval(argument) for argument in node.args]
            return (datetime.strptime(*values) if _called(node) == "strptime" else datetime(*values)).isoformat()
    return _written(node)
