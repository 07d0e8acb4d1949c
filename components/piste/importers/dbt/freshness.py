"""A source's freshness as a step that checks it. As in `dbt build`, no model waits for that."""

import re
from typing import Any

from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.query_steps import Checks
from piste.importers.dbt.manifest import Findings, Node
from piste.importers.dbt.places import Places
from piste.importers.names import sql_name
from piste.sql.quoting import literal, parse_name, qualified

_SECONDS = {"minute": 60, "hour": 3_600, "day": 86_400}


def freshness_step(source: Node, places: Places, findings: Findings, after: list[str]) -> Checks | None:
    limits = {key: source.freshness.get(key) or {} for key in ("error_after", "warn_after")}
    limits = {key: limit for key, limit in limits.items() if limit.get("count") is not None and limit.get("period")}
    if not limits or findings.is_ignored("freshness"):
        return None
    try:
        latest = _latest(source, places)
        expect = [_check(key, limit, latest) for key, limit in limits.items()]
    except ValueError as error:
        findings.unsupported("freshness", str(error))
        return None
    return Checks(sql_name("FRESHNESS", source.source_name, source.name), expect=expect, after=after)


def _latest(source: Node, places: Places) -> str:
    """A query of when the source last got rows."""
    table = places.name(source)
    if source.loaded_at_query:
        query = re.sub(r"\{\{-?\s*this\s*-?\}\}", lambda _: table, source.loaded_at_query)
        if jinja := re.search(r"\{[{%#].*", query):
            raise ValueError(f"loaded_at_query has {jinja[0]!r:.80}; only this carries over")
        return places.moved(query)
    if source.loaded_at_field:
        where = f" WHERE {places.moved(condition)}" if (condition := source.freshness.get("filter")) else ""
        return f"SELECT MAX({source.loaded_at_field}\n) FROM {table}{where}"
    *database, schema, name = parse_name(table)
    where = f"table_schema = {literal(schema)} AND table_name = {literal(name)}"
    return f"SELECT MAX(last_altered) FROM {qualified(*database, 'INFORMATION_SCHEMA', 'TABLES')} WHERE {where}"


def _check(key: str, limit: dict[str, Any], latest: str) -> NoRows:
    """As in dbt, a source without rows is stale, and a time without a zone is in UTC, which its epoch assumes."""
    count, period = limit["count"], limit["period"]
    if period not in _SECONDS or not isinstance(count, int):
        raise ValueError(f"{key} is {limit!r:.80}; give a whole count of minute, hour or day")
    age = "DATE_PART(EPOCH_SECOND, CURRENT_TIMESTAMP()) - DATE_PART(EPOCH_SECOND, max_loaded_at)"
    sql = (
        f"SELECT max_loaded_at FROM (SELECT (\n{latest}\n) AS max_loaded_at)\n"
        f"WHERE max_loaded_at IS NULL OR {age} > {count * _SECONDS[period]}"
    )
    return NoRows(f"{key}: {count} {period}", sql, warn=key == "warn_after")
