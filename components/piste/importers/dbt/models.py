"""A model, seed or snapshot as a step, with its write strategy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from piste.declare.names import stored_column
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.python_rows import PythonTransform
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Transform
from piste.declare.pipelines.writes import Append, DeleteInsert, Overwrite, Scd2, Upsert, Write
from piste.importers.dbt.code import Code
from piste.importers.dbt.manifest import Findings, Manifest, Node
from piste.importers.dbt.places import Places
from piste.importers.dbt.properties import DYNAMIC, HONOURED, Properties, target_lag
from piste.importers.dbt.python_models import python_model
from piste.importers.dbt.seeds import seed_rows
from piste.importers.dbt.snapshot_columns import meta_column
from piste.sql.quoting import identifier

IS_CURRENT = "dbt_is_current"

_PARTIAL_WRITES = {
    "incremental_predicates": "Piste matches keys in the whole table",
    "predicates": "Piste matches keys in the whole table",
    "merge_update_columns": "Piste updates every column",
    "merge_exclude_columns": "Piste updates every column",
    "overwrite_columns": "Piste writes every column",
}


@dataclass(frozen=True)
class Models:
    manifest: Manifest
    places: Places
    code: Code
    project: Path | None
    database: str | None
    adopt: bool
    allow_data_loss: bool

    def step(self, node: Node, findings: Findings, after: Sequence[str], expect: Sequence[NoRows]) -> Step:
        config, name = node.config, self.places.name(node)
        kind = config.get("materialized")
        if kind not in HONOURED:
            raise ValueError(
                f"materialized: {kind!r} does not carry over; use table, view, incremental, dynamic_table or "
                "ephemeral, or name it in skip="
            )
        hooks = {key: self.code.hooks(node, key, findings) for key in ("pre-hook", "post-hook")}
        types: dict[str, str] = {}
        python: dict[str, Any] = {}
        if kind == "seed":
            types, sql, python = seed_rows(self._seed_file(node), node.file, config)
        elif node.language != "sql":
            sql, later_sql, python = python_model(node, self.code.compiled(node, findings), self.places)
        else:
            sql = self._view_query(node, findings) if kind in ("view", DYNAMIC) else self.code.query(node, findings)
        properties = Properties(node, findings, sql, types)
        common: dict[str, Any] = properties.arguments | {
            "after": after,
            "adopt": self.adopt,
            "warehouse": config.get("snowflake_warehouse") or None,
        }
        if kind == DYNAMIC:
            for key in filter(hooks.get, hooks):
                findings.unsupported(key, "does not carry over on a dynamic table; add a step in steps=")
            lag = target_lag(config)
            if not common["warehouse"]:
                raise ValueError("snowflake_warehouse: is not set, and a dynamic table needs one")
            return DynamicTable(name, sql, lag=lag, **common)
        common |= {
            "columns": properties.columns(),
            "expect": expect,
            "pre_sql": hooks["pre-hook"],
            "post_sql": hooks["post-hook"],
        }
        if kind == "view":
            return SqlView(name, sql, secure=bool(config.get("secure")), **common)
        if kind == "snapshot":
            write, sql = snapshot_write(config, sql, findings)
            return Transform(name, sql, write=write, **common)
        transform: Callable[..., Step] = partial(PythonTransform, **python) if python else Transform
        # Even in a full refresh, microbatch takes only the rows from its `begin` on.
        if kind != "incremental" or (config.get("full_refresh") and config.get("incremental_strategy") != "microbatch"):
            return transform(name, sql, write=Overwrite(), allow_data_loss=self.allow_data_loss, **common)
        write = incremental_write(config, findings)
        if python:
            return transform(name, later_sql, first_sql=sql, write=write, **common)
        return Transform(name, sql, first_sql=self.code.first_query(node, findings), write=write, **common)

    def _view_query(self, node: Node, findings: Findings) -> str:
        """In a view, a name without a database is in the view's own."""
        if self.places.is_at_home(node):
            return self.code.query(node, findings)
        if self.database is None and self.code.query(node, findings) != self.code.query(node, findings, home="X"):
            raise ValueError("is a view in another database that reads the pipeline's; pass database= as text")
        return self.code.query(node, findings, home=self.database)

    def _seed_file(self, node: Node) -> Path:
        root = self.manifest.folder_of(node.package_name, self.project)
        own = node.package_name == self.manifest.project_name
        folders = [root] if root else []
        # Where dbt found it comes last: that may be another checkout, or on another machine.
        folders += [Path(node.root_path)] if node.root_path and not (root and own) else []
        files = [folder / node.file for folder in folders]
        if file := next(filter(Path.is_file, files), None):
            return file
        raise ValueError(f"is not found{f' at {files[0]}' if files else ''}; pass project=, the dbt project's folder")


def incremental_write(config: dict[str, Any], findings: Findings) -> Write:
    for key, instead in _PARTIAL_WRITES.items():
        if config.get(key):
            findings.unsupported(key, f"{config[key]!r:.80} does not carry over; {instead}")
    if (change := config.get("on_schema_change")) in ("fail", "sync_all_columns"):
        findings.unsupported(
            "on_schema_change",
            f"{change!r} does not carry over; Piste adds a new column, and drops one only with allow_data_loss=True",
        )
    match config.get("incremental_strategy") or "merge":
        case "insert_overwrite":
            return Overwrite()
        case "append":
            return Append()
        case "merge" | "default" | "delete+insert" as strategy:
            if not (columns := _columns(config, "unique_key")):
                return Append()
            return DeleteInsert(columns) if strategy == "delete+insert" else Upsert(columns)
        case strategy:
            raise ValueError(
                f"incremental_strategy: {strategy!r} has no write strategy; "
                "use append, merge, delete+insert or insert_overwrite, or name the model in skip="
            )


def snapshot_write(config: dict[str, Any], sql: str, findings: Findings) -> tuple[Write, str]:
    """The strategy, and the query with the columns that dbt adds to it."""
    valid_from, valid_to, scd_id, updated_at = (
        identifier(meta_column(config, name))
        for name in ("dbt_valid_from", "dbt_valid_to", "dbt_scd_id", "dbt_updated_at")
    )
    names: dict[str, Any] = {"valid_from": valid_from, "valid_to": valid_to, "is_current": IS_CURRENT}
    key = _columns(config, "unique_key")
    if current := config.get("dbt_valid_to_current"):
        findings.unsupported("dbt_valid_to_current", f"{current!r} does not carry over; a current row has NULL there")
    deletes_key = "invalidate_hard_deletes" if config.get("invalidate_hard_deletes") else "hard_deletes"
    deletes = "invalidate" if config.get("invalidate_hard_deletes") else config.get("hard_deletes") or "ignore"
    if deletes == "new_record":
        findings.unsupported(deletes_key, "'new_record' does not carry over; Piste adds no row for a deletion")
    match config.get("strategy"):
        case "check":
            if config.get("updated_at"):
                findings.unsupported("updated_at", "does not carry over with check_cols; a version begins with its run")
            track = [] if config.get("check_cols") == "all" else _columns(config, "check_cols")
            return Scd2(key, track=track, close_missing=deletes != "ignore", **names), sql
        case "timestamp" if moments := _columns(config, "updated_at"):
            if deletes == "invalidate":
                findings.unsupported(deletes_key, "carries over only with the check strategy; deleted keys stay open")
            # As Piste tracks these two, each newer time makes a version even if nothing else changed, as in dbt.
            hashed = " || '|' || ".join(f"COALESCE({column}::VARCHAR, '')" for column in (*key, moments[0]))
            query = f"SELECT *, MD5({hashed}) AS {scd_id}, {moments[0]} AS {updated_at} FROM (\n{sql}\n)"
            return Scd2(key, timestamp=moments[0], **names), query
        case strategy:
            raise ValueError(
                f"strategy: {strategy!r} has no write strategy; "
                "use timestamp with updated_at, or check, or name the snapshot in skip="
            )


def _columns(config: dict[str, Any], key: str) -> list[str]:
    value = config.get(key) or []
    try:
        return [identifier(stored_column(str(name))) for name in (value if isinstance(value, list) else [value])]
    except ValueError:
        raise ValueError(f"{key}: {value!r:.80} is not a column; select it under a name, and use that") from None
