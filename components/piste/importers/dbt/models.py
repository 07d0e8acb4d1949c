"""A model, seed or snapshot as a step, with its write strategy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.python_rows import PythonTransform
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Transform
from piste.declare.pipelines.writes import Overwrite
from piste.importers.dbt.code import Code
from piste.importers.dbt.incrementals import Incremental, with_only
from piste.importers.dbt.manifest import Findings, Manifest, Node
from piste.importers.dbt.microbatch import filtered, is_microbatch
from piste.importers.dbt.places import Places
from piste.importers.dbt.properties import DYNAMIC, HONOURED, Properties, target_lag
from piste.importers.dbt.python_models import python_model
from piste.importers.dbt.seeds import seed_rows
from piste.importers.dbt.settings import columns_of
from piste.importers.dbt.snapshots import Snapshot

# Those that `ignore` can take out of a write.
_OPTIONAL = [
    "dbt_valid_to_current",
    "hard_deletes",
    "incremental_predicates",
    "invalidate_hard_deletes",
    "merge_exclude_columns",
    "merge_update_columns",
    "overwrite_columns",
    "predicates",
]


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
        config, name = _without_ignored(node.config, findings), self.places.name(node)
        kind = config.get("materialized")
        if kind not in HONOURED:
            raise ValueError(
                f"materialized: {kind!r} does not carry over; use table, view, incremental, dynamic_table or "
                "ephemeral, or name it in skip="
            )
        hooks = {key: self.code.hooks(node, key, findings) for key in ("pre-hook", "post-hook")}
        types: dict[str, str] = {}
        python: dict[str, Any] = {}
        if is_microbatch(node) and node.language == "sql":
            node = filtered(self.manifest, node, findings)
        if kind == "seed":
            types, sql, python = seed_rows(self._seed_file(node), node.file, config)
        elif node.language != "sql":
            sql, later_sql, python = python_model(node, self.code.compiled(node, findings), self.places)
        else:
            sql = self._view_query(node, findings) if kind in ("view", DYNAMIC) else self.code.query(node, findings)
        snapshot = Snapshot(config) if kind == "snapshot" else None
        properties = Properties(node, findings, sql, types, snapshot.columns if snapshot else [])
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
        if snapshot:
            return Transform(name, snapshot.query(sql), write=snapshot.write(), **common)
        transform: Callable[..., Step] = partial(PythonTransform, **python) if python else Transform
        if properties.contract:
            common["on_schema_change"] = "declared"
        if kind != "incremental" or (config.get("full_refresh") and not is_microbatch(node)):
            return transform(name, sql, write=Overwrite(), allow_data_loss=self.allow_data_loss, **common)
        incremental, first = Incremental(config, self.places), None
        if not findings.is_ignored("on_schema_change"):
            change = incremental.on_schema_change
            common["on_schema_change"] = "declared" if properties.contract and change != "fail" else change
        if python:
            first, sql = sql, later_sql
        elif not is_microbatch(node):
            first = self.code.first_query(node, findings)
        if config.get("overwrite_columns") and config.get("incremental_strategy") == "insert_overwrite":
            first, sql = first or sql, with_only(columns_of(config, "overwrite_columns"), sql)
        return transform(name, sql, first_sql=first, write=incremental.write(), **common)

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


def _without_ignored(config: dict[str, Any], findings: Findings) -> dict[str, Any]:
    optional = [*_OPTIONAL, "updated_at"] if config.get("strategy") == "check" else _OPTIONAL
    return {key: value for key, value in config.items() if not (key in optional and findings.is_ignored(key))}
