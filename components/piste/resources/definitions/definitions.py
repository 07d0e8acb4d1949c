"""The component that deploys functions, views and dynamic tables by themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi import Input, ResourceOptions

from piste.declare.datasets.derived import Function, TableFunction, View
from piste.declare.errors import DeclarationError
from piste.declare.secrets import refusing_secrets
from piste.resources.definitions.members import Members
from piste.resources.platform import Platform
from piste.resources.wiring import wiring


class Definitions(pulumi.ComponentResource):
    """Functions, views and dynamic tables, each named `"schema.name"` and deployed after what its SQL uses.

    Pipelines that are declared later are deployed after them. A `platform` supplies the database, warehouse and role.
    """

    @refusing_secrets
    def __init__(
        self,
        name: str,
        members: Sequence[Function | TableFunction | View] | Function | TableFunction | View,
        *,
        platform: Platform | Input[Mapping[str, Any]] | None = None,
        database: Input[str] | None = None,
        warehouse: Input[str] | None = None,
        role: Input[str] | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        subject = f"Definitions {name!r}"
        if platform is not None:
            wired = wiring(platform, subject)
            database = wired.database if database is None else database
            warehouse = wired.warehouse if warehouse is None else warehouse
            role = wired.deployer if role is None else role
            cloned = wired.databases_if_clone(database, subject)
            self._clone = None if cloned is None else cloned.apply(lambda known: bool(known) or None)  # for each child
        if database is None:
            raise DeclarationError(f"{subject}: pass database=, or platform=")
        compiled = Members(subject, members if isinstance(members, Sequence) else [members], database)
        super().__init__("piste:index:Definitions", name, None, opts)
        compiled.deploy(
            warehouse,
            lambda label: {"resource_name": f"{name}-{label}", "role": role, "opts": ResourceOptions(parent=self)},
        )
        self.register_outputs({})
