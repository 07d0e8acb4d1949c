"""Finds SQL that reads the two columns which dbt gives a `check` snapshot and Piste does not."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import OptimizeError
from sqlglot.optimizer.scope import Scope, traverse_scope

from piste.declare.names import stored_column
from piste.declare.parsing import parse
from piste.importers.dbt.manifest import Findings, Node
from piste.importers.problems import Problems
from piste.sql.quoting import identifier

Lacking = dict[str, str]  # the snapshot that each missing column would come from


def meta_column(config: Mapping[str, object], name: str) -> str:
    """The stored name of one of the columns that dbt adds to a snapshot."""
    renamed = config.get("snapshot_meta_column_names")
    return stored_column((isinstance(renamed, dict) and renamed.get(name)) or name)


def check_snapshot_columns(nodes: Iterable[Node], problems: Problems) -> None:
    """`nodes` come after their parents. The columns are followed through `*`, into other models too."""
    tables: dict[tuple[str, ...], Lacking] = {}
    below: set[str] = set()
    for node in nodes:
        lacking: Lacking = {}
        read: Lacking = {}
        with suppress(ValueError, OptimizeError):  # reported when its step is made
            if not below.isdisjoint(node.depends_on.nodes):
                lacking, read = _follow(node.compiled_code or "", tables)
            if node.resource_type == "snapshot":
                own = [meta_column(node.config, name) for name in ("dbt_scd_id", "dbt_updated_at")]
                lacking = {column: snapshot for column, snapshot in lacking.items() if column not in own}
                if node.config.get("strategy") == "check":
                    lacking |= dict.fromkeys(own, node.name)
            settings = str([node.config.get(key) for key in ("cluster_by", "pre-hook", "post-hook")])
            read |= {name: of for name, of in lacking.items() if re.search(rf"\b{re.escape(name)}\b", settings, re.I)}
            if lacking:
                below.add(node.unique_id)
                if node.is_built:
                    tables[node.path] = lacking
        for column, snapshot in read.items():
            Findings(problems, node).add(
                column.lower(),
                f"reads {identifier(column)}, which the check snapshot {snapshot} does not have in Piste; "
                f"use its key and dbt_valid_from, or name {node.name} in skip=",
            )


def _follow(sql: str, tables: Mapping[tuple[str, ...], Lacking]) -> tuple[Lacking, Lacking]:
    """The missing columns that a query would pass on, and those that it names."""
    passed: dict[int, Lacking] = {}
    result: Lacking = {}
    read: Lacking = {}

    def lacking_in(scope: Scope, alias: str) -> Lacking:
        found: Lacking = {}
        for name, (_, source) in scope.selected_sources.items():
            if alias in ("", name):
                is_query = isinstance(source, Scope)
                found |= passed.get(id(source), {}) if is_query else tables.get(_path(source), {})
        return found

    for tree in parse(sql):
        for name in tree.find_all(exp.Identifier):
            name.set("this", name.name if name.quoted else name.name.upper())
        for scope in traverse_scope(tree):
            result = {}
            for branch in scope.set_operation_scopes[:1]:
                result |= passed.get(id(branch), {})
            for selected in scope.expression.expressions if isinstance(scope.expression, exp.Select) else ():
                if isinstance(selected, exp.Star | exp.Column) and selected.is_star:
                    result |= lacking_in(scope, selected.text("table"))
            passed[id(scope)] = result
            for column in scope.find_all(exp.Column):
                if snapshot := lacking_in(scope, column.table).get(column.name):
                    read[column.name] = snapshot
    return result, read


def _path(source: object) -> tuple[str, ...]:
    return (source.catalog, source.db, source.name) if isinstance(source, exp.Table) else ()
