"""The resource that gives tables and views their `grants=`."""

from collections.abc import Mapping
from typing import Any

from pulumi import Input, Output, ResourceOptions

from piste.declare.outputs import with_stand_ins
from piste.declare.properties import ViewOptions
from piste.resources.base import SnowflakeObject
from piste.specs.grants import TableGrantsSpec
from piste.sql.quoting import identifier


class TableGrants(SnowflakeObject):
    """Grants privileges on tables and views.

    `tables` has `granted(...)` for each, by name. `label` tells it from the stack's others, in the account.
    """

    def __init__(
        self,
        label: str,
        tables: Mapping[str, Any],
        *,
        database: Input[str],
        role: Input[str] | None,
        resource_name: str,
        opts: ResourceOptions,
    ) -> None:
        fields = {"database": database, "role": role, "tables": tables}
        super().__init__(TableGrantsSpec, identifier(label), fields, resource_name, opts)


def has_grants(declared: object) -> bool:
    return isinstance(declared, ViewOptions) and bool(with_stand_ins(declared).properties.grants)


def granted(keyword: str, properties: Any, *, made_by_runs: bool = False) -> dict[str, Any]:
    """`properties` are the table's own input."""
    grants = properties.apply(lambda known: known["grants"]) if isinstance(properties, Output) else properties["grants"]
    return {"type": keyword, "grants": grants, "made_by_runs": made_by_runs}


def grant_on(target: SnowflakeObject, fields: Mapping[str, Any]) -> TableGrants:
    """For a table or a view that is a resource by itself. `fields` are its inputs."""
    tables = {target.name: granted(target.keyword, fields["properties"])}
    place = {"database": fields["database"], "role": fields.get("role"), "resource_name": f"{target._name}-grants"}
    return TableGrants(
        f"table {target.name}", tables, **place, opts=ResourceOptions(parent=target, depends_on=[target])
    )
