"""A step or a pipeline as lines that read like its declaration, so that two versions can be compared."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

from piste.client.model import Inputs, Step
from piste.client.stack.previews import HIDDEN
from piste.contract import query_tags, session
from piste.contract.descriptions import Check, Handler, Load, Rollup, Statements, TableWrite, Transform, Write
from piste.contract.schedules import Schedule
from piste.contract.upstream import UPSTREAM_KEY
from piste.reports.review.properties import property_settings
from piste.reports.review.versions import Version, address
from piste.wording import duration

_TOLD_BY_NAME = ("Unique", "NotNull", "RowCount")  # expectations whose SQL adds nothing
_OPTIONS = {
    "TASK_AUTO_RETRY_ATTEMPTS": "retries",
    "SUSPEND_TASK_AFTER_NUM_FAILURES": "suspend_after_failures",
    "OVERLAP_POLICY": "overlap",
}
_UNLIMITED = "(16777216)"


def step_outline(step: Step, version: Version, parents: Collection[str]) -> list[str]:
    task, description = version.tasks[step.task].inputs, step.description
    settings: list[tuple[str, Any]] = [("kind", step.kind), *(("after", parent) for parent in parents)]
    settings.append(("when", step.condition))
    settings += [("warehouse", task.get("warehouse") or ("warehouse" in task and "serverless"))]
    settings += _plain_options(task) if version.plain else _options(task)
    if isinstance(description, Load):
        settings += _load(description)
    if isinstance(description, TableWrite):
        settings += _table(version.objects.get(address(description.table, version.database), {}))
    if description:
        settings += property_settings(asdict(description.properties))
    if step.declared and step.declared.write:
        settings.append(("write", _write(step.declared.write)))
    if isinstance(description, Transform) and description.on_schema_change != "add":
        settings.append(("on_schema_change", description.on_schema_change))
    if isinstance(description, Statements) and description.view:
        settings += [("column", f"{name} {kind}") for name, kind in description.view.columns.items()]
    if step.declared and step.declared.idempotent:
        settings.append(("idempotent", "yes"))
    if isinstance(description, TableWrite | Statements):
        own = (check for check in description.checks if check.expectation)
        settings += [("expect", _check(check, with_sql=step.kind != "checks")) for check in own]
    if isinstance(description, Statements) and (dynamic := description.dynamic):
        settings.append(("lag", duration(dynamic.lag_seconds)))
    if isinstance(description, Handler):
        settings += _code(description, version.objects.get(address(description.procedure, version.database), {}))
    if isinstance(description, Rollup):
        settings += _rollup(description)
    return _lines(settings) + (["", *re.split(r"\r\n|\n", step.sql)] if step.sql else [])


def pipeline_outline(version: Version) -> list[str]:
    if version.plain:
        return _plain_outline(version.graphs[0].inputs)
    if not (gate := version.gate):
        return []
    first = version.graphs[0]
    graph, root, finalizer = first.inputs, first.root.inputs, first.closing
    pinned = graph.get("session", {})
    settings: list[tuple[str, Any]] = [
        *(("database", graph["database"]), ("schema", gate.schema), ("role", graph.get("role"))),
        *(("warehouse", graph.get("warehouse") or "serverless"), ("trigger", trigger_of(version))),
        *(("upstream", name) for name in upstreams_of(version)),
        *(("once", gate.once), ("timezone", pinned.get("TIMEZONE"))),
        *_options({"parameters": pinned | root.get("parameters", {})}),
        *((f"parameter {name}", json.dumps(value, ensure_ascii=False)) for name, value in gate.parameters.items()),
        *((f"run value {name}", sql) for name, sql in gate.run_values.items()),
    ]
    if notify := gate.notify:
        settings += [("notify", channel.label) for channel in notify.channels]
        settings.append(("notify when overdue by", notify.overdue_seconds and duration(notify.overdue_seconds)))
    for claim in gate.claims:
        settings.append(
            (f"{claim.step} takes files from", f"{claim.stage} and keeps them" if claim.keep_files else claim.stage)
        )
    for group in gate.groups:
        settings += [(f"preload {group.label or group.name}", " ".join(filter(None, [group.ack, group.landing])))]
    for ending in finalizer.endings if finalizer else ():
        settings += [(f"ending {ending.name} of", ", ".join(ending.of))]
        settings += [(f"ending {ending.name} on success", sql) for sql in ending.on_success]
        settings += [(f"ending {ending.name} on failure", sql) for sql in ending.on_failure]
    return _lines(settings)


def property_outline(inputs: Inputs) -> list[str]:
    """Of a table or a view that is a resource by itself."""
    return _lines([("comment", inputs.get("comment")), *property_settings(inputs.get("properties"))])


def _plain_outline(graph: Inputs) -> list[str]:
    settings = [(name, graph.get(name)) for name in ("database", "name", "role", "schedule", "config")]
    settings += [(f"session {name}", json.dumps(value)) for name, value in graph.get("session", {}).items()]
    started = json.dumps(graph["started"]) if "started" in graph else None
    return _lines([*settings, ("warehouse", graph.get("warehouse") or "serverless"), ("started", started)])


def _plain_options(task: Inputs) -> Iterator[tuple[str, Any]]:
    yield from ((name, task.get(name)) for name in ("finalizer", "suspended", "comment"))
    yield from ((name, json.dumps(value, ensure_ascii=False)) for name, value in task.get("parameters", {}).items())


def trigger_of(version: Version) -> str:
    if not version.gate:
        return ""
    if schedule := version.gate.schedule:
        return _ticks(schedule)
    if version.gate.watched_stages:
        checks = version.gate.file_checks
        return f"on files: also checked for ({_ticks(checks)})" if checks else "on files"
    return f"on change: {version.gate.condition}" if version.gate.condition else "manual"


def _ticks(schedule: Schedule) -> str:
    return f"{schedule.cron} {schedule.zone}" if schedule.cron else f"every {duration(schedule.seconds)}"


def upstreams_of(version: Version) -> list[str]:
    config = version.graphs[0].inputs.get("config") if version.gate else None
    if config is None or config in HIDDEN:
        return [config] if config else []
    return [source["name"] for source in json.loads(config).get(UPSTREAM_KEY, {}).get("pipelines", ())]


def _write(write: Write) -> str:
    parts = [f"{write.strategy} ({', '.join(write.key)})" if write.key else write.strategy]
    for name, value in write.options.items():
        shown = f"({', '.join(value)})" if isinstance(value, list) else value
        parts.append(name if value is True else f"{name} {shown}")
    return ", ".join(parts)


def _lines(settings: list[tuple[str, Any]]) -> list[str]:
    texts = (f"{name}: {value}" for name, value in settings if value not in (None, "") and value is not False)
    lines = (text.replace("\n", "\n    ") for text in texts)
    return [line for text in lines for line in text.split("\n")]


def _options(task: Inputs) -> Iterator[tuple[str, Any]]:
    for name, value in task.get("parameters", {}).items():
        if name == "USER_TASK_TIMEOUT_MS":
            yield "timeout", duration(value / 1000)
        elif name == query_tags.QUERY_TAG:
            own = {key: item for key, item in query_tags.members(value).items() if key != query_tags.KEY}
            yield from [("query_tag", json.dumps(own, ensure_ascii=False))] if own else []
        elif name not in session.NAMES:
            yield _OPTIONS.get(name, name.lower()), value


def _load(load: Load) -> Iterator[tuple[str, Any]]:
    yield from (("files", pattern) for pattern in load.files)
    form = load.file_format
    plain = type(form)(type=form.type)
    changed = (each.name for each in fields(form) if getattr(form, each.name) != getattr(plain, each.name))
    yield "format", ", ".join([form.type, *(f"{name}={getattr(form, name)!r}" for name in changed)])
    for field in load.fields:
        notes = ["(optional)" if field.optional else "", "" if field.stored else f"({field.type}, not stored)"]
        yield f"field {field.column}", " ".join(filter(None, [field.source, *notes]))
    yield from ((f"computed {column}", sql.replace("\n)::", ")::")) for column, sql in load.computed.items())
    yield from ((f"rewrite {column}", sql.replace("\n)::", ")::")) for column, sql in load.rewrite.items())
    yield from ((f"rule {column}", sql) for column, sql in load.rules.items())
    yield "where", load.where
    yield (
        "tolerate",
        load.tolerates and (f"{load.tolerate_rows} rows" if load.tolerate_rows else f"{load.tolerate_percent}%"),
    )


def _table(table: Inputs) -> Iterator[tuple[str, Any]]:
    if isinstance(types := table.get("columns"), Mapping):
        order = table.get("column_order")
        for column in order if isinstance(order, list) else types:
            yield "column", f"{column} {str(types.get(column)).removesuffix(_UNLIMITED)}"
    if isinstance(formers := table.get("renamed_columns"), Mapping):
        yield from ((f"column {name} renamed from", former) for name, former in formers.items())
    yield from ((name, table.get(name)) for name in ("renamed_from", "adopt", "allow_data_loss"))


def _check(check: Check, with_sql: bool) -> str:
    name = f"{check.name} (warns)" if check.warn else check.name
    sql = check.sql.replace("{{", "{").replace("}}", "}")
    return f"{name}\n{sql.strip()}" if with_sql and check.expectation not in _TOLD_BY_NAME else name


def _code(step: Handler, procedure: Inputs) -> Iterator[tuple[str, Any]]:
    """State has only each file's digest."""
    yield from (("handler", step.handler or procedure.get("handler")), ("python", procedure.get("runtime_version")))
    if isinstance(packages := procedure.get("packages"), list):
        yield "packages", ", ".join(packages)
    if isinstance(secrets := procedure.get("secrets"), Mapping):
        # Without their database, whose name may be secret.
        yield from (("secret", f"{alias} = {str(name).split('.', 1)[-1]}") for alias, name in secrets.items())
    if isinstance(integrations := procedure.get("external_access_integrations"), list):
        yield from (("external access", name) for name in integrations)
    if isinstance(digests := procedure.get("code"), Mapping):
        yield from (("code", f"{file} ({str(digest)[:8]})") for file, digest in digests.items())


def _rollup(rollup: Rollup) -> Iterator[tuple[str, Any]]:
    yield from (("stage", rollup.stage), ("window", duration(rollup.window_seconds)))
    yield "lease", duration(rollup.lease_seconds)
    for feed in rollup.feeds:
        yield f"table {feed.folder}", f"{feed.table} ({', '.join(field.column for field in feed.fields)})"
