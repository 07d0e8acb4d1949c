"""Puts policies on a table or a view that exists, and takes off those that Piste has put there."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from piste.contract.datasets.layout import OWN_SCHEMA
from piste.contract.descriptions import Protection
from piste.contract.policy_probes import LISTING, require_real_values
from piste.contract.policy_sources import protected_source
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.operation import Operation
from piste.specs.policies import policy_changes
from piste.sql import column_changes, policies
from piste.sql.errors import StepFailed
from piste.sql.quoting import identifier, identifiers, parse_name, qualified
from piste.sql.tables import ColumnProperties, TableProperties

_NONE = TableProperties()
_SHOWN_AS = {"FIXED": "NUMBER", "TEXT": "VARCHAR", "REAL": "FLOAT"}
_UNSUPPORTED = "unsupported feature"


def refreshed(op: Operation, keyword: str, address: str, saved: TableProperties) -> TableProperties:
    """`saved` without the policies that someone has taken off or replaced. Any other may stand for an inherited one."""
    if not policies.kinds_of(saved):
        return saved
    live, columns = _attached(op, keyword, address, saved), column_kinds(op, address)
    for name in policies.masked_columns(saved):
        was, now = saved.of(name), live.of(name)
        is_there = now.mask if was.mask_from else now.mask_clause(name) == was.mask_clause(name)
        if {name, *was.mask_using} <= columns.keys() and not is_there:
            saved = policies.with_mask(saved, name, ColumnProperties())
    is_there = bool(live.row_access) if saved.rows_from else live.row_access == saved.row_access
    if policies.can_have_row_access(saved, columns) and not is_there:
        saved = policies.with_row_access(saved, _NONE)
    return saved


def differ(old: TableProperties, new: TableProperties) -> bool:
    """If so, no run that began before the change may go on beside it."""
    return any(policy_changes(old, new))


def plan_policies(
    op: Operation, keyword: str, address: str, ours: TableProperties, wanted: TableProperties
) -> list[str]:
    """The statements for what exists. `ours` is what the last deploy has put on it."""
    if not (policies.kinds_of(ours) or policies.kinds_of(wanted)):
        return []
    subject, live, columns = f"{keyword} {address}", _attached(op, keyword, address, ours), column_kinds(op, address)
    for name in columns:  # one whose change of type was cut short has another name
        wanted = policies.with_mask(wanted, name, wanted.of(column_changes.own_name(name)))
    if wanted.rows_from and live.row_access.keys() - {*ours.row_access, *wanted.row_access}:
        op.warn(f"kept the row access policy that someone has set on {address}, in place of the inherited one")
        wanted = replace(wanted, row_access=live.row_access)
    for name in filter(columns.__contains__, policies.masked_columns(wanted)):
        column, found = wanted.of(name), live.of(name)
        if found.mask == column.mask:
            continue
        if column.mask_from and found.mask not in ("", ours.of(column_changes.own_name(name)).mask):
            op.warn(
                f"kept the mask {found.mask} on column {identifier(name)} of {address}, in place of the inherited one"
            )
            wanted = policies.with_mask(wanted, name, found)
        elif signature(op, column.mask, policies.MASKING)[0] != _kind(columns[name]):
            wanted = policies.with_mask(wanted, name, found)  # the new mask comes with the column's new type
    lacking = [*wanted.row_access.values(), *(wanted.of(name).mask_using for name in columns)]
    if later := sorted({name for names in lacking for name in names} - columns.keys()):
        op.warn(f"a policy of {address} waits for the next run to add {identifiers(later)}")
    return policies.attaching(subject, wanted, live, columns) + policies.detaching(subject, wanted, live, ours)


def refuse_unfit(op: Operation, table: str, properties: TableProperties, columns: Mapping[str, str]) -> None:
    """Refuses a policy that is missing, or that does not take these columns, by their stored names."""
    uses = [(policy, policies.ROW_ACCESS, names) for policy, names in properties.row_access.items()]
    for name in policies.masked_columns(properties):
        uses.append((properties.of(name).mask, policies.MASKING, [name, *properties.of(name).mask_using]))
    for policy, kind, names in uses:
        types = signature(op, policy, kind)
        if len(types) != len(names):
            fix = "mask_using=" if kind == policies.MASKING else "row_access="
            raise DeployError(
                f"the policy {policy} takes {', '.join(types)}, and {table} would give it {identifiers(names)}; "
                f"name as many columns as it takes, in {fix}"
            )
        for name, taken in zip(names, types, strict=True):
            if name in columns and _kind(columns[name]) != taken:
                raise DeployError(
                    f"the policy {policy} takes {taken}, and column {identifier(name)} of {table} is "
                    f"{_kind(columns[name])}; use a policy of that type"
                )


def refuse_unfit_for_runs(op: Operation, address: str, keyword: str, properties: TableProperties) -> None:
    """For what a run makes. A masked column may get another type then, with a mask for that one."""
    if policies.kinds_of(properties):
        columns = column_kinds(op, address)
        masked = _attached(op, keyword, address).columns if columns else {}
        refuse_unfit(op, address, properties, {name: kind for name, kind in columns.items() if name not in masked})


def refuse_blind_copy(op: Operation, address: str) -> None:
    """Comes before a deploy fills a dataset's table from its entities."""
    probes = (parse_name(address)[0], OWN_SCHEMA, LISTING)
    if op.account.find("VIEWS", probes):
        try:
            require_real_values(op.account.query, Protection(probes=qualified(*probes)))
        except StepFailed as error:
            raise DeployError(f"{address} was left as it is: {error}") from None


def refuse_open_copy(op: Operation, address: str, query: str, properties: TableProperties) -> None:
    """Comes before a dynamic table is made, which keeps what its owner sees and shows that to any reader."""
    if policies.are_mentioned(properties):
        return
    if source := protected_source(op.account.query, query, parse_name(address)[:2]):
        raise DeployError(
            f"{address} would keep a copy from {qualified(*source)}, without any policy that protects it there. Give "
            "it row_access= and Column(mask=...), or False for those if anyone may see all of it; or use a View"
        )


def column_kinds(op: Operation, address: str) -> dict[str, str]:
    """The types of its columns as a policy's signature spells them, by their stored names."""
    rows = op.account.find("COLUMNS", parse_name(address))
    kinds = {row["column_name"]: json.loads(row["data_type"])["type"] for row in rows}
    return {name: _SHOWN_AS.get(kind, kind) for name, kind in kinds.items()}


def _attached(op: Operation, keyword: str, address: str, ours: TableProperties = _NONE) -> TableProperties:
    try:
        return policies.attached(op.account.query, address, keyword, ours)
    except StatementFailed as error:
        if error.query_id is None:
            raise
        return _NONE  # the role may apply none of those that it has


def signature(op: Operation, policy: str, kind: str) -> list[str]:
    if (policy, kind) not in op.program.signatures:
        with refusing_unusable(op, policy, kind):
            op.program.signatures[policy, kind] = policies.argument_types(op.account.query, policy, kind)
    return op.program.signatures[policy, kind]


@contextmanager
def refusing_unusable(op: Operation, policy: str, kind: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DeployError(str(error)) from None
    except StatementFailed as error:
        if _UNSUPPORTED in error.reason.lower():
            raise DeployError(
                f"this account cannot use the {kind.lower()} {policy}; policies need Snowflake's Enterprise Edition"
            ) from None
        if not error.missing:
            raise
        role, path = op.account.role, parse_name(policy)
        raise DeployError(
            f"there is no {kind.lower()} {policy} that the role {role} may use. If it exists, have an administrator "
            f"run: GRANT USAGE ON DATABASE {qualified(path[0])} TO ROLE {role}; GRANT USAGE ON SCHEMA "
            f"{qualified(*path[:2])} TO ROLE {role}; GRANT APPLY ON {kind} {policy} TO ROLE {role}"
        ) from None


def _kind(column_type: str) -> str:
    return column_type.partition("(")[0].partition(" ")[0]
