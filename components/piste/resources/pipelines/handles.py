"""A pipeline's handle, and what a pipeline that waits for it takes from there."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from piste.contract.upstream import Source
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline
from piste.sql.quoting import parse_name

HANDLE_FORMAT = 1


def handle_of(pipeline: Pipeline, root: str, warehouse: str | None) -> dict[str, Any]:
    database, schema, task = parse_name(root)
    ticks = pipeline.trigger.ticks
    return {
        "format": HANDLE_FORMAT,
        "name": pipeline.name,
        "database": database,
        "schema": schema,
        "prefix": pipeline.layout.prefix,
        "root": task,
        "warehouse": warehouse,
        **({"schedule": asdict(ticks)} if ticks else {}),
        **({"once": True} if pipeline.once else {}),
        **({"clone": True} if pipeline.is_clone else {}),
    }


def checked_handle(subject: str, handle: object) -> Mapping[str, Any]:
    """Refuses what is not a pipeline's handle. A handle may be secret, so no error shows one."""
    if not isinstance(handle, Mapping) or not {"format", "name", "database", "schema"} <= handle.keys():
        raise DeclarationError(
            f"{subject} is {'empty' if handle is None else 'not a handle'}; export `pipeline.handle` from the "
            "other stack, deploy that stack first, and check the output's name"
        )
    if handle["format"] > HANDLE_FORMAT:
        raise DeclarationError(f"{subject} was deployed by a later release; upgrade Piste")
    return handle


def sources_of(pipeline: Pipeline, handles: list[Any]) -> list[Source]:
    """The pipeline's upstreams, once their handles are known."""
    sources: dict[str, Source] = {}
    for number, (upstream, handle) in enumerate(zip(pipeline.upstream, handles, strict=True), 1):
        subject = f"Pipeline {pipeline.name!r}: entry {number} of upstream="
        schedule = checked_handle(subject, handle).get("schedule")
        source = Source(
            name=handle["name"],
            database=handle["database"],
            schema=handle["schema"],
            prefix=handle.get("prefix") or "",
            # Pulumi carries every number as a float.
            schedule={**schedule, "seconds": int(schedule["seconds"])} if schedule else None,
            max_age=upstream.max_age.total_seconds() if upstream.max_age else None,
            once=bool(handle.get("once")),
        )
        if sources.setdefault(source.audit, source) is not source:
            raise DeclarationError(f"{subject} repeats an earlier one; name each pipeline once")
    return list(sources.values())
