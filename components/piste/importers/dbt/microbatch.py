"""A microbatch model's batches, and the filters that dbt puts on what it reads only as it runs."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from piste.contract.descriptions import Batches
from piste.declare.parsing import tokens
from piste.importers.dbt.manifest import Findings, Manifest, Node
from piste.sql.binding import WINDOW_END, WINDOW_START
from piste.sql.quoting import identifier

MAX_BATCHES = 100_000  # over eleven years of hours
_HOURS = {"hour": 1, "day": 24, "month": 730, "year": 8766}
# The manifest of a run has the filters of one of its batches.
_FILTER = r"\(select \* from {} where [^()]+ >= to_timestamp_tz\('[^']+'\) and [^()]+ < to_timestamp_tz\('[^']+'\)\)"


def is_microbatch(node: Node) -> bool:
    return (node.config.get("materialized"), node.config.get("incremental_strategy")) == ("incremental", "microbatch")


def batches_of(config: dict[str, Any]) -> Batches:
    size, lookback = config.get("batch_size"), config.get("lookback", 1)
    if not config.get("event_time"):
        raise ValueError("event_time: is not set, and microbatch needs the column that has a row's time")
    if size not in ("hour", "day", "month", "year"):
        raise ValueError(f"batch_size: is {size!r:.80}; use hour, day, month or year")
    if not isinstance(lookback, int) or not 0 <= lookback <= 1000:
        raise ValueError(f"lookback: is {lookback!r:.80}; give a number of batches, from 0 to 1,000")
    try:
        begin = datetime.fromisoformat(str(config.get("begin"))).replace(tzinfo=UTC)
    except ValueError:
        raise ValueError(f"begin: is {config.get('begin')!r:.80}; give a date, as in 2024-01-31") from None
    if datetime.now(UTC) - begin > timedelta(hours=_HOURS[size] * MAX_BATCHES):
        raise ValueError(f"begin: is over {MAX_BATCHES:,} {size}s ago; give a later date, or a larger batch_size")
    return Batches(size=size, lookback=lookback, begin=begin.isoformat())


def filtered(manifest: Manifest, node: Node, findings: Findings) -> Node:
    """The model, with each parent that has an `event_time` cut to the batch."""
    if node.language != "sql":
        raise ValueError("incremental_strategy: microbatch carries over only in SQL; use another, or name it in skip=")
    if node.config.get("full_refresh"):
        findings.unsupported("full_refresh", "does not carry over with microbatch; use `piste rebuild`")
    if used := manifest.mentions(node, r"\b(?:is_incremental|model\.batch)\b"):
        findings.unsupported(used, "would be the same for every batch; take it out")
    sql = node.compiled_code or ""
    parents = list(filter(None, map(manifest.nodes.get, dict.fromkeys(node.depends_on.nodes))))
    for parent in parents:
        if parent.config.get("event_time") and not _opts_out(manifest, node, parent):
            if parent.relation_name and [each.relation_name for each in parents].count(parent.relation_name) > 1:
                raise ValueError(f"reads {parent.relation_name} under two names; put one of the two in a view")
            sql = _with_filter(sql, node, parent)
    return node.model_copy(update={"compiled_code": sql}) if sql else node


def _opts_out(manifest: Manifest, node: Node, parent: Node) -> bool:
    call = rf"""\b(?:ref|source)\([^()]*['"]{re.escape(parent.name)}['"][^()]*\)\s*"""
    is_whole = bool(manifest.mentions(node, rf"{call}\.render\("))
    if is_whole and manifest.mentions(node, rf"{call}(?![.\s])"):
        raise ValueError(f"reads {parent.name} both with and without .render(); put one of the two in a view")
    return is_whole


def _with_filter(sql: str, node: Node, parent: Node) -> str:
    """Not within the ephemeral models that it reads, which dbt compiles without a batch."""
    relation = f"__dbt__cte__{parent.alias or parent.name}" if parent.is_ephemeral else str(parent.relation_name)
    column = str(parent.config["event_time"])
    if column in parent.columns and parent.columns[column].quote:
        column = identifier(column)
    sql = re.sub(_FILTER.format(re.escape(relation)), lambda _: relation, sql)
    injected = [(start := sql.find(cte.sql.strip()), start + len(cte.sql.strip())) for cte in node.extra_ctes]
    starts = {token.start for token in tokens(sql)}  # so not in a comment or a string

    def cut(found: re.Match[str]) -> str:
        if found.start() not in starts or any(0 <= start <= found.start() < end for start, end in injected):
            return relation
        return f"(select * from {relation} where {column} >= :{WINDOW_START} and {column} < :{WINDOW_END})"

    return re.sub(rf"(?<!\.){re.escape(relation)}(?![\w$.])", cut, sql)
