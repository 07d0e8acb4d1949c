"""Privileges on objects in a schema. Those that others granted are left alone."""

from piste.provider.account import Path
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Kind, Live
from piste.provider.operation import Operation
from piste.provider.roles import grants_on, is_role, revoke
from piste.specs.grants import GrantSpec, GrantsSpec, Privilege
from piste.sql.quoting import parse_name

_RELATIONS = ("TABLE", "VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE")


class GrantsKind(Kind[GrantsSpec]):
    spec = GrantsSpec

    def claims(self, spec: GrantsSpec) -> list[str]:
        return []

    def replacing(self, old: GrantsSpec, new: GrantsSpec) -> list[str]:
        return []

    def note_schema(self, spec: GrantsSpec) -> Path | None:
        paths = (parse_name(grant.name.partition("(")[0]) for grant in spec.on if '"' not in grant.name)
        return next((path[:2] for path in paths if len(path) == 3 and path[0] == spec.path[0]), None)

    def deploy(self, op: Operation, new: GrantsSpec, old: GrantsSpec | None) -> str:
        if new.withheld:
            _revoke(op, new.named)
        for grant in () if new.withheld else new.on:
            op.account.run([f"GRANT {', '.join(grant.privileges)} ON {grant.securable} TO ROLE {new.to}"])
        if old:
            # A view that became another sort of view is the same name under another type.
            retyped = {grant.name for grant in new.on if grant.type in _RELATIONS}
            staying = {grant.securable for grant in new.on}
            rest = (
                grant
                for grant in old.on
                if grant.securable in staying or grant.type not in _RELATIONS or grant.name not in retyped
            )
            _revoke(op, (old.replace(on=tuple(rest)) if old.to == new.to else old).privileges - new.privileges)
        return ""

    def refresh(self, op: Operation, old: GrantsSpec) -> Live[GrantsSpec]:
        return Live(old.replace(on=tuple(_as_declared(op, grant, old) for grant in old.on)), None)

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("Grants need no import; declare them, and a deploy grants what is missing")

    def delete(self, op: Operation, old: GrantsSpec) -> None:
        _revoke(op, old.privileges)


def _as_declared(op: Operation, grant: GrantSpec, spec: GrantsSpec) -> GrantSpec:
    """With only the privileges that are held, or that are not if they are withheld."""
    held = {row["privilege"] for row in grants_on(op.account, grant.securable) if is_role(row["grantee_name"], spec.to)}
    return grant.replace(privileges=tuple(each for each in grant.privileges if (each in held) != spec.withheld))


def _revoke(op: Operation, privileges: set[Privilege]) -> None:
    """Revokes what no other resource of the program declares. A stage's WRITE must go before its READ."""
    declared = op.program.privileges | op.program.table_privileges
    for privilege, securable, role in sorted(privileges - declared, reverse=True):
        revoke(op.account, privilege, securable, role)
