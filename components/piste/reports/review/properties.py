"""The properties of a table or a view as lines of a review."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from piste.client.stack.previews import Resource
from piste.reports.review.versions import TABLE
from piste.specs.storage import TableSpec
from piste.sql.quoting import identifier
from piste.wording import counted


def property_settings(properties: Any) -> Iterator[tuple[str, Any]]:
    """Each property that is set, with its value.

    `properties` is a `TableProperties` as a dict, or what a preview has in its place.
    """
    if not isinstance(properties, Mapping):
        return
    yield "comment", properties.get("comment")
    yield "clustered by", ", ".join(properties.get("cluster_by", ()))
    yield "transient", properties.get("transient") and "yes, so without Fail-safe"
    if (days := properties.get("retention")) is not None:
        yield "Time Travel", counted(int(days), "day")
    yield from ((f"tag {tag}", repr(value)) for tag, value in properties.get("tags", {}).items())
    for name, column in sorted(properties.get("columns", {}).items()):
        subject = f"column {identifier(name)}"
        yield subject, column.get("not_null") and "NOT NULL"
        yield from ((f"{subject} {each}", column.get(each)) for each in ("default", "comment"))
        yield from ((f"{subject} tag {tag}", repr(value)) for tag, value in column.get("tags", {}).items())


def with_new_defaults(resources: Sequence[Resource]) -> Iterator[str]:
    """The columns that get another default, each with its table."""
    for resource in resources:
        if resource.type != TABLE or resource.action != "update" or not (resource.old and resource.new):
            continue
        try:
            old, new = (
                TableSpec.model_validate(
                    {name: it for name, it in state.inputs.items() if name in TableSpec.model_fields}
                )
                for state in (resource.old, resource.new)
            )
        except ValidationError:  # a part of it is secret, or not known yet
            continue
        yield from (f"{new.name}.{identifier(name)}" for name in new.changed_defaults(old))
