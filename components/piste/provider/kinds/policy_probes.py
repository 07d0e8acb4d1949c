"""The views by which a task finds out whether a policy hides anything from it. See `contract/policy_probes.py`."""

from piste.contract import policy_probes
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Kind, Live
from piste.provider.operation import Operation
from piste.provider.policies import refusing_unusable
from piste.provider.roles import run_if_seen
from piste.specs.marks import Mark
from piste.specs.policies import PolicyProbesSpec
from piste.sql.policies import MASKING, ROW_ACCESS
from piste.sql.quoting import literal, parse_name

GONE = "gone"


class PolicyProbesKind(Kind[PolicyProbesSpec]):
    spec = PolicyProbesSpec

    def replacing(self, old: PolicyProbesSpec, new: PolicyProbesSpec) -> list[str]:
        return ["database"] if old.database != new.database else []

    def needs_repair(self, new: PolicyProbesSpec, status: str) -> bool:
        return status == GONE

    def deploy(self, op: Operation, new: PolicyProbesSpec, old: PolicyProbesSpec | None) -> str:
        comment, probes = f"COMMENT = {literal(str(Mark(op.mark.stack)))}", _probes(new)
        if not op.account.find("VIEWS", new.path):
            op.ensure_schema(new.path[:2])
        for view, (policy, kind) in probes.items():
            with refusing_unusable(op, policy, kind):
                op.account.run([policy_probes.creating(op.account.query, view, policy, kind, comment)])
        listing = policy_probes.listing({policy: view for view, (policy, _) in probes.items()})
        op.account.run([f"CREATE OR REPLACE VIEW {new.address} {comment} AS {listing}"])
        op.account.changed(new.path)
        if old:
            _drop(op, {old.address, *_probes(old)} - {new.address, *probes})
        for row in op.account.query(f"SELECT POLICY, CURRENT_ROLE() AS ROLE FROM {new.address}"):
            op.warn(f"nothing is written while {policy_probes.hides(row['POLICY'], row['ROLE'])}")
        return ""

    def refresh(self, op: Operation, old: PolicyProbesSpec) -> Live[PolicyProbesSpec]:
        is_whole = all(op.account.find("VIEWS", parse_name(view)) for view in (old.address, *_probes(old)))
        return Live(old, op.saved, "" if is_whole else GONE)

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("there is nothing to import; a pipeline or a dataset makes the probes of its policies")

    def delete(self, op: Operation, old: PolicyProbesSpec) -> None:
        _drop(op, {old.address, *_probes(old)})


def _probes(spec: PolicyProbesSpec) -> dict[str, tuple[str, str]]:
    kinds = dict.fromkeys(spec.masks, MASKING) | dict.fromkeys(spec.row_access, ROW_ACCESS)
    return {policy_probes.probe_of(spec.address, policy): (policy, kind) for policy, kind in kinds.items()}


def _drop(op: Operation, views: set[str]) -> None:
    for view in sorted(views):
        run_if_seen(op.account, f"DROP VIEW IF EXISTS {view}")  # its schema may be gone
