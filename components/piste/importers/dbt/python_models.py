"""A Python model as the code of a procedure. The step writes its result as it would a query's."""

import ast
import importlib.resources
import json
import re
from typing import Any

from piste.contract.descriptions import digest
from piste.declare.pipelines.python_rows import MODULE, standing_for
from piste.importers.dbt.manifest import Node
from piste.importers.dbt.places import Places
from piste.sql.quoting import identifier, parse_name

_DBTS_PART = "# This part is user provided model code"  # despite its words, all after it is dbt's
_FACTS = ("refs", "sources", "config_dict", "meta_dict")


def python_model(node: Node, compiled: str, places: Places) -> tuple[str, str, dict[str, Any]]:
    """The queries that stand for a full and for an incremental run, and the arguments of a `PythonTransform`."""
    if node.language != "python" or node.config.get("materialized") not in ("table", "incremental"):
        raise ValueError(f"language: {node.language!r} does not carry over here; use SQL, or Python for a table")
    if node.config.get("incremental_strategy") == "microbatch" or node.config.get("overwrite_columns"):
        raise ValueError("microbatch and overwrite_columns carry over only in SQL; name the model in skip=")
    code, _, added = compiled.rpartition(_DBTS_PART)
    try:
        tree, facts = ast.parse(code), _facts(added)
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"is not Python as dbt compiles it: {error}; run `dbt compile` again") from None
    if not code or not facts.keys() >= {"refs", "sources"}:
        raise ValueError("lacks the code that dbt Core adds to a Python model; compile it with dbt Core")
    for kind in ("refs", "sources"):
        facts[kind] = {key: places.moved(name) for key, name in facts[kind].items()}
    read = sorted({*facts["refs"].values(), *facts["sources"].values()})
    if ephemeral := next((name for name in read if "__dbt__cte__" in name), None):
        raise ValueError(f"reads the ephemeral model {ephemeral.removeprefix('__dbt__cte__')}; make that a view")
    this, config = places.name(node), node.config
    facts["this"] = [identifier(part) for part in parse_name(this)]
    facts["incremental"] = config.get("materialized") == "incremental"
    module = node.name if node.name.isidentifier() else "model"
    files = {
        f"{MODULE}.py": shipped("model_handler"),
        "dbt_models/__init__.py": f"MODULE = {module!r}\nFACTS = {facts!r}\n",
        f"dbt_models/{module}.py": code,
    }
    arguments = {
        "code": files,
        "packages": config.get("packages") or (),
        "imports": config.get("imports") or (),
        "secrets": config.get("secrets") or {},
        "external_access_integrations": config.get("external_access_integrations") or (),
    }
    if version := config.get("python_version"):
        if not re.fullmatch(r"3\.\d\d?", str(version)) or version == 3.1:  # YAML's reading of a bare 3.10
            raise ValueError(f"python_version: is {version!r}; write it like '3.11', in quotes")
        arguments["runtime_version"] = str(version)
    if arguments["secrets"] and not arguments["external_access_integrations"]:
        raise ValueError("secrets: needs external_access_integrations, with one that allows those secrets")
    logic = digest(ast.unparse(tree) + json.dumps([facts.get("config_dict"), facts.get("meta_dict")], default=str))
    return standing_for(node.file, logic, read), standing_for(node.file, logic, [*read, this]), arguments


def shipped(module: str) -> str:
    """The source of a handler that runs in Snowflake."""
    return importlib.resources.files("piste.importers.dbt.handlers").joinpath(f"{module}.py").read_text("utf-8")


def _facts(added: str) -> dict[str, Any]:
    """The names and settings that dbt has resolved for the model, which it writes as constants."""
    assignments = (each for each in ast.walk(ast.parse(added)) if isinstance(each, ast.Assign))
    named = ((ast.unparse(each.targets[0]), each.value) for each in assignments)
    return {name: ast.literal_eval(value) for name, value in named if name in _FACTS}
