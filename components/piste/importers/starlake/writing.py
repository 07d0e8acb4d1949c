"""What tables and tasks share: the write strategy, expectations, and SQL before and after."""

import re
from typing import Any

from piste.declare.pipelines.expectations import Expectation, NoRows
from piste.declare.pipelines.writes import Append, DeleteInsert, Overwrite, OverwritePartition, Scd2, Upsert, Write
from piste.declare.sources import Select
from piste.importers.names import sql_name
from piste.importers.starlake.project import Project
from piste.importers.starlake.settings import Settings

WRITE_KEYS = ("write", "writeStrategy")

_KEYED = ("UPSERT_BY_KEY", "UPSERT_BY_KEY_AND_TIMESTAMP", "DELETE_THEN_INSERT", "SCD2")
_STRATEGIES = ("APPEND", "OVERWRITE", "OVERWRITE_BY_PARTITION", *_KEYED)


def step_arguments(step: Settings, holder: Settings, table: str, project: Project) -> dict[str, Any]:
    """Those of any `TableStep`. `holder` has the write strategy: a table's `metadata`, or the task itself."""
    holder.refuse(freshness="Piste checks a column's freshness; add a Freshness expectation with adjust=")
    sink = holder.child("sink")
    return {
        "comment": project.comment(step),
        "grants": project.access.grants(step),
        "row_access": project.access.row_access(step),
        "cluster_by": [*map(sql_name, sink.texts("clustering"))] if sink.follows("clustering") else [],
        "write": _write(step, holder, sink, project),
        "expect": [check for item in step.children("expectations") if (check := _expectation(item, table, project))],
        "pre_sql": _hook(step, "presql", table, project),
        "post_sql": _hook(step, "postsql", table, project),
    }


def _hook(step: Settings, key: str, table: str, project: Project) -> list[str]:
    with step.at(key):
        return [_about(table, sql, project) for sql in step.texts(key)]
    return []


def _write(step: Settings, holder: Settings, sink: Settings, project: Project) -> Write:
    """Older files have `write` and `merge` where today's have `writeStrategy`."""
    partition = [*map(sql_name, sink.texts("timestamp"))] or _partition(sink) or _partition(holder)
    kind = holder.choice("write", _STRATEGIES[:2], "APPEND")
    if sink.flag("dynamicPartitionOverwrite"):
        kind = "OVERWRITE_BY_PARTITION"
    if sink.text("materializedView", "TABLE").upper() not in ("TABLE", "FALSE"):
        sink.unsupported("materializedView", "Piste writes a table here; declare a view in a Dataset")
    if project.is_from_bigquery:
        sink.refuse(sharding="makes a table for each value in BigQuery, and Piste writes one; use clustering")
    elif sink.has("sharding"):
        sink.warn("sharding", "one table gets all rows, as Starlake shards only in BigQuery")
    sink.close("connectionRef type partition")

    strategy = holder.child("writeStrategy")
    if step.has("merge"):
        strategy = strategy.over(step.child("merge"))
        if strategy.has("key"):
            kind = "UPSERT_BY_KEY_AND_TIMESTAMP" if strategy.has("timestamp") else "DELETE_THEN_INSERT"
    kind = strategy.choice("type", _STRATEGIES, kind)
    key = [sql_name(column) for column in strategy.texts("key")]
    timestamp = sql_name(column) if (column := strategy.text("timestamp")) else None
    valid_from, valid_to = strategy.text("startTs", project.valid_from), strategy.text("endTs", project.valid_to)
    strategy.refuse(
        types="a step has one strategy, whatever the file or the day; give type",
        queryFilter="Piste matches keys in the whole table; remove it",
    )
    if strategy.has("delete"):
        strategy.warn("delete", "deletes nothing, as Starlake has dropped it; give the write delete_when= with adjust=")
    strategy.close("on")
    if kind in _KEYED and not key:
        strategy.wrong("key", f"is missing, and {kind} needs it; list the columns that identify a row")
    elif kind == "UPSERT_BY_KEY_AND_TIMESTAMP" and not timestamp:
        strategy.wrong("timestamp", f"is missing, and {kind} needs it; name the column")
    elif kind == "OVERWRITE_BY_PARTITION" and not partition:
        sink.wrong("partition", f"is missing, and {kind} needs it; list the columns")
    else:
        with strategy.at():
            last_file = not project.grouped and holder is not step and not project.ack(holder)
            match kind:
                case "OVERWRITE":
                    return Overwrite(last_file=last_file)
                case "OVERWRITE_BY_PARTITION":
                    return OverwritePartition(partition, last_file=last_file)
                case "DELETE_THEN_INSERT":
                    return DeleteInsert(key)
                case "UPSERT_BY_KEY":
                    return Upsert(key)
                case "UPSERT_BY_KEY_AND_TIMESTAMP":
                    return Upsert(key, timestamp=timestamp)
                case "SCD2":
                    return Scd2(key, timestamp=timestamp, valid_from=sql_name(valid_from), valid_to=sql_name(valid_to))
    return Append()


def _partition(holder: Settings) -> list[str]:
    older = isinstance(holder.entry("partition").value, dict)
    return [*map(sql_name, holder.child("partition").texts("attributes") if older else holder.texts("partition"))]


def _expectation(item: Settings, table: str, project: Project) -> Expectation | None:
    """A call of a macro, whose query gives one row with 0 if all is well."""
    if not project.checks:
        return None
    call = item.required("expect").strip()
    fails = item.flag("failOnError", bool(project.checks_fail)) and project.checks_fail is not False
    if item.has("query") or re.search(r"\)\s*=>", call):
        item.unsupported("expect", "has a condition in Scala; call a macro whose query gives 0 when all is well")
        return None
    item.close()
    if call:
        with item.at("expect"):
            macro = re.sub(r"^\w+\.(?=\w+\()", "", call)  # the name of the macro's file may come first
            name = re.match(r"\w+(?=\()", macro)
            if name and not fails and not project.templates.defines(name[0]):
                item.warn("expect", f"checks nothing, as in Starlake: there is no macro {name[0]} in expectations/")
                return None
            query = Select.parse(_about(table, project.templates.render("{{ " + macro + " }}"), project)).text
            broken = "COUNT(*) <> 1 OR MIN($1) <> 0"
            return NoRows(call, f"SELECT MIN($1) AS RESULT FROM (\n{query}\n) HAVING {broken}", warn=not fails)
    return None


def _about(table: str, sql: str, project: Project) -> str:
    return re.sub(r"(?i)\bsl_this\b", lambda _: table, project.for_snowflake(sql))
