"""Keeps a step from copying what is under a policy that no preview knew, and sets those that a deploy could not."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ...contract import policy_probes
from ...contract.descriptions import Protection, digest
from ...contract.policy_sources import NO_POLICY, Shown, reached, shown_behind, shown_on
from ...sql import policies
from ...sql.errors import StepFailed, message_of
from ...sql.quoting import identifier, identifiers, parse_name, qualified
from ...sql.table_access import Name
from ...sql.tables import TableProperties
from ..task_run import Run

ANY = "*"


@dataclass(frozen=True)
class _Unforeseen:
    """A policy on a table that the step reads. A row access policy has no `column`."""

    table: Name
    column: str = ""
    read_as: Collection[str] = ()  # the columns in which the step's query may get its values


def check_sources(run: Run, table: str, columns: Collection[str]) -> None:
    """Stops the step unless each of its table's columns that comes from a masked one has a mask or is declared safe.

    Likewise for rows. It asks only when the step, or the DDL of what it reads, is not as at its last success.
    """
    protection, properties = run.description.protection, run.description.properties
    state = digest(repr((run.layout.database, run.sources, protection, properties, list(columns))))
    if run.form or run.sources == NO_POLICY or run.on_success.get("sources", run.position.sources) == state:
        return
    found = list(_unforeseen(run, protection))
    live = (shown_on(run.account.run, _in_full(run, table)) if found else None) or Shown()
    for each in found:
        if each.column:
            _check_mask(run, each, [name for name in columns if _comes_from(protection, name, each.read_as)], live)
        elif properties.rows_from or not properties.rows_safe:
            _check_rows(run, each.table, live)
    run.on_success["sources"] = state


def refuse_protected_sources(run: Run) -> None:
    """For a dynamic table, which takes no policy."""
    protection = run.description.protection
    if run.sources != NO_POLICY and run.position.sources != (state := digest(repr((run.sources, protection)))):
        for each in _unforeseen(run, protection):
            raise StepFailed(
                f"its rows come from {qualified(*each.table)}, whose policies would not protect the copy; "
                "read them with a Transform"
            )
        run.on_success["sources"] = state


def attach_missing(run: Run, table: str, wanted: TableProperties, columns: Collection[str]) -> None:
    """Sets the policies that it lacks, as when it lacked their columns at the deploy. `table` has its database."""
    if not policies.kinds_of(wanted):
        return
    live = policies.attached(run.account.run, table)
    # Only a deploy replaces a policy, since it knows which are Piste's.
    missing = replace(
        wanted,
        columns={name: column for name, column in wanted.columns.items() if not live.of(name).mask},
        row_access=live.row_access or wanted.row_access,
    )
    for statement in policies.attaching(f"TABLE {table}", missing, live, columns):
        run.alter(statement)


def _unforeseen(run: Run, protection: Protection) -> Iterator[_Unforeseen]:
    for table in protection.watched:
        name = _in_full(run, table)
        is_opened = table in protection.opened
        found = {name: shown_on(run.account.run, name)} if is_opened else dict(shown_behind(run.account.run, [name]))
        known = {each: shown for each, shown in found.items() if shown}
        if unknown := [qualified(*each) for each in found if each not in known]:
            run.warnings.append(
                f"this role cannot tell whether {', '.join(unknown)} has a mask or a row access policy. If so, give "
                "what comes from there its own"
            )
        for each, shown in known.items():
            if shown.has_row_access and not (each == name and table in protection.filtered):
                yield _Unforeseen(each)
            for column in shown.masked:
                if each != name:
                    yield _Unforeseen(each, column, reached(column, known[name], known))
                elif column not in protection.masked.get(table, ()):
                    yield _Unforeseen(each, column, [column])


def _comes_from(protection: Protection, column: str, read: Collection[str]) -> bool:
    origins = {column, *protection.origins.get(column, ()), *protection.origins.get(ANY, ())}
    return bool(read) and (ANY in origins or not origins.isdisjoint(read))


def _check_mask(run: Run, source: _Unforeseen, derived: list[str], live: Shown) -> None:
    properties, table = run.description.properties, qualified(*source.table)
    # One that has only inherited its being safe has it from another source.
    if not (derived := [name for name in derived if properties.of(name).mask_from or not properties.of(name).safe]):
        return
    label = f"{table}.{identifier(source.column)}"
    if bare := [name for name in derived if not (properties.of(name).mask or name in live.masked)]:
        raise StepFailed(
            f"nothing was written, since {identifiers(bare)} may come from {label}, which is masked. In columns=, "
            "give each Column(mask=...), or Column(mask=False) if anyone may see what this role sees of it"
        )
    try:
        described = {row["name"]: row["policy name"] for row in run.account.run(f"DESCRIBE TABLE {table}")}
        policy = described[source.column] or next(
            policies.policy_in(row)
            for row in policies.references(run.account.run, table)
            if row["REF_COLUMN_NAME"] == source.column
        )
        problem = policy_probes.hidden_by(run.account.run, run.layout.path, policy, policies.MASKING)
    except Exception as error:
        run.warnings.append(
            f"cannot tell whether this role sees the real values of {label}, which takes APPLY on its mask: "
            f"{message_of(error)}"
        )
        return
    if problem:
        raise StepFailed(f"nothing was written, since {problem}")


def _check_rows(run: Run, source: Name, live: Shown) -> None:
    table = qualified(*source)
    if not (run.description.properties.row_access or live.has_row_access):
        raise StepFailed(
            f"nothing was written, since its rows come from {table}, which is under a row access policy. Give it "
            "row_access={policy: columns}, or row_access=False if anyone may see the rows that this role sees"
        )
    if policy_probes.hides_rows(run.account.run, table):
        role = run.account.run("SELECT CURRENT_ROLE()")[0][0]
        raise StepFailed(f"nothing was written, since {policy_probes.hides(f'on {table}', role)}")


def _in_full(run: Run, table: str) -> Name:
    return (run.layout.database or "", *parse_name(table))[-3:]
