"""Who owns an object, and who may use it."""

from typing import Any

from piste.provider.account import Account, Path, Row
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.kinds.base import Kind, ObjectKind
from piste.specs.base import Spec
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import parse_name, qualified


def grants_on(account: Account, securable: str) -> list[Row]:
    return rows_if_seen(account, f"SHOW GRANTS ON {securable}")


def rows_if_seen(account: Account, show: str) -> list[Row]:
    """The query's rows, or none if it is about an object that is gone, or that the role cannot see."""
    try:
        return account.query(show)
    except StatementFailed as error:
        if not error.missing:
            raise
        return []


def future_grants(account: Account, container: Path, keyword: str) -> list[Row]:
    """Those that apply to a new object of this type. A schema's own hide its database's."""
    scope = "DATABASE" if len(container) == 1 else "SCHEMA"
    rows = rows_if_seen(account, f"SHOW FUTURE GRANTS IN {scope} {qualified(*container)}")
    rows = [row for row in rows if row["grant_on"].replace("_", " ") == keyword]
    return rows if rows or scope == "DATABASE" else future_grants(account, container[:1], keyword)


def revoke(account: Account, privileges: str, securable: str, role: str) -> None:
    run_if_seen(account, f"REVOKE {privileges} ON {securable} FROM ROLE {role}")


def run_if_seen(account: Account, statement: str) -> None:
    """Runs a statement, which does nothing if an object or a role that it names is gone."""
    try:
        account.run([statement])
    except StatementFailed as error:
        if not error.missing:
            raise


def is_role(listed: str, role: str) -> bool:
    """Whether SHOW means this role. It quotes some names that need quotes, and others not."""
    return listed in (role, *parse_name(role))


def require_owner(account: Account, kind: Kind[Any], spec: Spec) -> None:
    """Refuses a change of `role` while the old one owns the object, since tasks run as their owner."""
    if isinstance(spec, TaskGraphSpec):
        # Handing over one task cuts its edges, and handing over all of a schema's keeps them.
        securable, whole = f"TASK {spec.qualified_name}", f"ALL TASKS IN SCHEMA {qualified(*spec.path[:2])}"
    elif isinstance(kind, ObjectKind):
        securable = whole = f"{kind.keyword_of(spec)} {spec.identity}"
    else:
        return
    owners = [row["grantee_name"] for row in grants_on(account, securable) if row["privilege"] == "OWNERSHIP"]
    if owners and not is_role(owners[0], role := account.role):
        raise DeployError(
            f"the role {role} lacks OWNERSHIP of {securable}, which {owners[0]} has, so it was left as it is. "
            f"Put role= back, or have an administrator run: GRANT OWNERSHIP ON {whole} TO ROLE {role} "
            "COPY CURRENT GRANTS"
        )
