"""Keeps a step from copying what is under a policy that no preview knew, and sets those that a deploy could not."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ...contract import policy_probes
from ...contract.descriptions import Load, Protection, Transform
from ...contract.policy_sources import Shown, are_as_declared, mask_on, reached, shown_behind, shown_on
from ...sql import policies
from ...sql.binding import inlined
from ...sql.errors import StepFailed, message_of
from ...sql.quoting import identifier, identifiers, qualified
from ...sql.reach import FUNCTION, Reach, reach_of, search_path
from ...sql.table_access import Name
from ...sql.tables import TableProperties
from ..task_run import Run

ANY = "*"
_OPEN = "Column(mask=False) if anyone may see what this role sees of it"
_MAY_HIDE_A_SOURCE = re.compile(r"\b(TABLE|IDENTIFIER|TO_QUERY|SEMANTIC_VIEW)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Unforeseen:
    """A policy that what the step reads has, or may have. One that is about rows has no `column`."""

    table: Name
    shown: Shown
    column: str = ""
    read_as: Collection[str] = ()  # the columns in which the step's query may get its values

    @property
    def is_in_doubt(self) -> bool:
        return self.shown.is_unreadable or self.column in self.shown.in_doubt


def check_sources(run: Run, table: str, columns: Collection[str]) -> None:
    """Stops the step unless each of its table's columns that comes from a masked one has a mask or is declared safe.

    Likewise for rows. Nothing is remembered, since a policy's body or a tag's mask changes with no change to any DDL.
    """
    protection, properties = run.description.protection, run.description.properties
    added = run.description.added if isinstance(run.description, Transform) else {}
    found = list(_unforeseen(run, protection, [name for name in columns if name not in added]))
    live = (shown_on(run.account.run, run.layout.locate(table)) if found else None) or Shown()
    masks: dict[str, str] = {}  # that must hide nothing, each with a column that it is on
    for each in found:
        derived = (name for name in columns if _comes_from(protection, name, each.read_as))
        # What has only inherited its being safe has that from another source.
        if kept := [name for name in derived if properties.of(name).mask_from or not properties.of(name).safe]:
            label = f"{qualified(*each.table)}.{identifier(each.column)}"
            masks.setdefault(_mask_on(run, each, label, kept, live), label)
        elif not each.column and (properties.rows_from or not properties.rows_safe):
            _check_rows(run, each, live)
    for policy, label in masks.items():
        _try_mask(run, policy, label)


def check_lookups(run: Run, load: Load) -> None:
    """The same for the columns that a load computes with a query or a function."""
    expressions = load.computed | load.rewrite
    if columns := [column for column, sql in expressions.items() if reach_of(f"SELECT {sql}") != Reach()]:
        check_sources(run, load.table, columns)


def refuse_protected_sources(run: Run) -> None:
    """For a dynamic table, which takes no policy."""
    for each in _unforeseen(run, run.description.protection, [ANY]):
        source = qualified(*each.table)
        if not each.is_in_doubt:
            raise StepFailed(
                f"its rows come from {source}, whose policies would not protect the copy; read them with a Transform"
            )
        if not run.description.properties.rows_safe:
            raise StepFailed(
                f"its rows come from {source}, and this role cannot tell whether a policy protects that. Read them "
                "with a Transform, or pass row_access=False if anyone may see all that this role sees"
            )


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


def _unforeseen(run: Run, protection: Protection, returned: list[str]) -> Iterator[_Unforeseen]:
    """What a routine reads may end up in any of the `returned` columns."""
    if len(protection.watched) > 1 and not run.sources_as_declared:  # one question may spare one for each table
        with suppress(Exception):
            asked = are_as_declared(protection.watched, protection.foreseen)
            run.sources_as_declared = bool(run.account.run(f"SELECT {asked}")[0][0])
    for table in () if run.sources_as_declared else protection.watched:
        name = run.layout.locate(table)
        if table in protection.opened:
            found = {name: shown_on(run.account.run, name) or Shown()}
        else:
            found = shown_behind(run.account.run, [name])
        for each in _policies_in(found, found.get(name) or Shown()):
            if each.table != name:
                yield each
            elif each.column and each.column not in protection.masked.get(table, ()):
                yield replace(each, read_as=[each.column])
            elif not each.column and (each.shown.is_unreadable or table not in protection.filtered):
                yield each
    yield from _policies_in(_behind_code(run), Shown(columns=returned))


def _behind_code(run: Run) -> dict[Name, Shown]:
    """What the step reads through routines, and by names that are known only in the run."""
    step, home, own = run.description, run.layout.path, Shown()
    names = {(*run.layout.locate(name), FUNCTION) for name in step.protection.functions}
    queries = [step.first_sql, step.sql] if isinstance(step, Transform) else []
    queries += (step.computed | step.rewrite).values() if isinstance(step, Load) else ()
    sql = ";".join(f"SELECT ({query}\n)" for query in queries if _MAY_HIDE_A_SOURCE.search(query))
    if sql and step.declared and not step.declared.migrated:  # or it could not say what is safe
        reach = reach_of(inlined(sql, run.values))
        reach.tables -= reach_of(sql).tables
        names |= reach.names(*search_path(home))
        own = Shown(query=sql if reach.tables else "", is_computed=reach.is_computed)
    found = shown_behind(run.account.run, names, home) | {(): own}
    properties = step.properties
    if properties.rows_from or not (properties.row_access or properties.rows_safe):  # which spares the search
        for shown in found.values():
            shown.is_unreadable |= shown.is_computed and run.account.secrecy.applies
    return found


def _policies_in(found: Mapping[Name, Shown], view: Shown) -> Iterator[_Unforeseen]:
    for name, shown in found.items():
        if shown.is_unreadable or shown.has_row_access:
            yield _Unforeseen(name[:3], shown)
        for column in (*shown.masked, *shown.in_doubt):
            yield _Unforeseen(name, shown, column, reached(column, view, found))


def _comes_from(protection: Protection, column: str, read: Collection[str]) -> bool:
    origins = {column, *protection.origins.get(column, ()), *protection.origins.get(ANY, ())}
    return bool(read) and (ANY in origins or not origins.isdisjoint(read))


def _mask_on(run: Run, source: _Unforeseen, label: str, derived: list[str], live: Shown) -> str:
    """Its name. Stops the step unless each column that comes from it has one too."""
    if source.is_in_doubt:
        raise StepFailed(
            f"nothing was written, since {identifiers(derived)} may come from {label}, and this role cannot tell "
            f"whether a tag masks that. Have an administrator run GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE "
            f"{identifier(_role(run))}, or in columns= give each {_OPEN}"
        )
    if bare := [name for name in derived if not (run.description.properties.of(name).mask or name in live.masked)]:
        raise StepFailed(
            f"nothing was written, since {identifiers(bare)} may come from {label}, which is masked. In columns=, "
            f"give each Column(mask=...), or {_OPEN}"
        )
    try:
        return mask_on(run.account.run, source.table, source.shown, source.column)
    except Exception as error:
        raise _untried(run, label, error) from None


def _try_mask(run: Run, policy: str, label: str) -> None:
    try:
        problem = policy_probes.hidden_by(run.account.run, run.layout.path, policy, policies.MASKING)
    except Exception as error:
        raise _untried(run, label, error) from None
    if problem:
        raise StepFailed(f"nothing was written, since {problem}")


def _untried(run: Run, label: str, error: Exception) -> StepFailed:
    return StepFailed(
        f"nothing was written, since it cannot tell whether it sees the real values of {label}. Grant the role "
        f"{identifier(_role(run))} APPLY on that mask and USAGE on its schema and database, or give what comes from "
        f"there {_OPEN} ({message_of(error)})"
    )


def _check_rows(run: Run, source: _Unforeseen, live: Shown) -> None:
    table, properties = qualified(*source.table), run.description.properties
    if source.is_in_doubt:
        if properties.rows_from or not properties.row_access:
            why = f"this role cannot read the definition of {table}, and so cannot tell which policies protect it"
            if source.shown.is_computed:
                why = f"{table or 'its query'} computes names, and so may read what a policy protects"
            raise StepFailed(
                f"nothing was written, since {why}. Give the step the masks that it needs, and "
                "row_access={policy: columns}; or row_access=False if anyone may see the rows that this role sees"
            )
        return
    if not (properties.row_access or live.has_row_access):
        raise StepFailed(
            f"nothing was written, since its rows come from {table}, which is under a row access policy. Give it "
            "row_access={policy: columns}, or row_access=False if anyone may see the rows that this role sees"
        )
    if policy_probes.hides_rows(run.account.run, table):
        raise StepFailed(f"nothing was written, since {policy_probes.hides(f'on {table}', _role(run))}")


def _role(run: Run) -> str:
    return str(run.account.run("SELECT CURRENT_ROLE()")[0][0])
