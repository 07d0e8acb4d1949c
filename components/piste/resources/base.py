"""What Piste's resources share."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pulumi

from piste.declare.secrets import fit_for_an_id, kept_secret, refusing_secrets
from piste.resources.program_names import all_names
from piste.specs.base import CLONE, DEPLOYING, NOTED, ROLE, SAVED, Spec, declared_role
from piste.specs.names import UNKNOWN

_IMPORT_IN_THE_OPEN = (
    "leave out import_=. If it is not imported yet, pass adopt=True, or import it with the name as plain text first"
)


class SnowflakeObject(pulumi.CustomResource):
    """An object that the Piste provider deploys. `name` is as it was declared.

    With `role` among its fields the provider acts as that role, which then owns the object.
    """

    name: str
    keyword: str  # its type, as GRANT spells it
    qualified_name: pulumi.Output[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__init__ = refusing_secrets(cls.__init__)  # type: ignore[method-assign]

    def __init__(
        self,
        spec: type[Spec],
        name: str,
        fields: Mapping[str, Any],
        resource_name: str | None,
        opts: pulumi.ResourceOptions | None,
        attachments: Mapping[str, Any] | None = None,
    ) -> None:
        inputs = {"name": name} | {key: value for key, value in fields.items() if value is not None}
        # The provider checks again once the outputs are known; failing here points at the user's line sooner.
        known = _without_outputs(inputs)
        declared_role(f"{spec.kind} {name!r}", known.pop(ROLE, None))
        if not spec.awaits_outputs(known):
            spec.declared(known)
        if opts and opts.import_:  # Pulumi keeps that id beside the provider's
            for part in inputs.keys() & {"database", "name"}:
                inputs[part] = fit_for_an_id(inputs[part], f"{spec.kind} {name!r}: its {part}", _IMPORT_IN_THE_OPEN)
        properties = {**kept_secret(inputs), **(attachments or {}), "qualified_name": None}
        if (clone := getattr(opts and opts.parent, "_clone", None)) is not None:
            properties[CLONE] = clone
        label, former = resource_name or name, fields.get("renamed_from")
        if isinstance(former, str) and former != name and label.endswith(name):
            alias = pulumi.Alias(name=label.removesuffix(name) + former)
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(aliases=[alias]))
        if deploying := not pulumi.runtime.is_dry_run():
            properties |= {DEPLOYING: _all_that_holds_data(spec, name, fields), NOTED: None}
        super().__init__(spec.token(), label, properties, opts)
        if isinstance(database := properties.get("database"), pulumi.Output):
            # It is as secret as its database, also while state still has it as plain text.
            self.qualified_name = pulumi.Output.all(self.qualified_name, database).apply(lambda known: known[0])
        if deploying:
            # Pulumi gives a program a resource's outputs only once it has saved them.
            getattr(self, NOTED).apply(lambda noted: self._report_saved() if noted else None)
        self.name = name
        if spec.kind == "Table" and isinstance(name, str) and isinstance(columns := fields.get("columns"), Mapping):
            # It brings all of a pipeline's declarations, which a program of plain graphs need not wait for.
            from piste.resources.definitions.program import DeclaredTable, program

            table = DeclaredTable(name, _without_outputs(columns), self, fields.get("properties"))
            program().tables.add(fields["database"], [table])
        self.keyword = getattr(self, "keyword", None) or re.sub(r"\B(?=[A-Z])", " ", spec.kind).upper()

    async def _report_saved(self) -> None:
        with suppress(Exception):  # the deploy is being cancelled, and the next one drops the note
            urn = await self.urn.future()
            await pulumi.runtime.invoke_async(SAVED, {"urn": urn}, pulumi.InvokeOptions(parent=self))


def _all_that_holds_data(spec: type[Spec], name: str, fields: Mapping[str, Any]) -> pulumi.Input[str]:
    """A name a line, by which the provider tells a reverted rename from a new object under a former name."""
    names = [name] if "renamed_from" in spec.model_fields else list(fields.get("tables", ()))
    return all_names("holding data", names) if names else ""


def name_of(target: "pulumi.Input[str] | SnowflakeObject") -> pulumi.Input[str]:
    """An object's name. Passing the resource rather than its name also tells Pulumi to deploy it first."""
    return target.qualified_name if isinstance(target, SnowflakeObject) else target


def _without_outputs(value: Any) -> Any:
    if isinstance(value, pulumi.Output):
        return UNKNOWN
    if isinstance(value, Mapping):
        return {key: _without_outputs(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_outputs(item) for item in value]
    return value
