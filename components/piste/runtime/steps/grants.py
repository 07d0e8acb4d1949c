"""Gives a table or a view that a run has made its `grants=`. The deploy has given the USAGE that they need."""

from collections.abc import Mapping, Sequence

from ...contract.kept_grants import Grant, Securable
from ..task_run import Run


def give_grants(run: Run, keyword: str, name: str, grants: Mapping[str, Sequence[str]]) -> list[str]:
    """Comes after its policies. Returns warnings, since a role that has been dropped is no reason to stop the data."""
    warnings: list[str] = []
    wanted = {Grant(privilege, "ROLE", role, False) for privilege, roles in grants.items() for role in roles}
    Securable(keyword, name, run.account.run, run.account.run, warnings.append).grant(wanted)
    return warnings
