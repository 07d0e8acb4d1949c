"""Puts a pipeline's tables, positions and records back as they were before a run.

It is all the gate's work, since one transaction cannot span tasks. Files move around that transaction, in an order
that the next run can always finish. Streams are made again after it, which the pipeline's position owes until then.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from ...contract import edits, positions, signals
from ...contract.audit import CURRENT, restores
from ...contract.corrections import Correction
from ...contract.descriptions import Description, Gate
from ...contract.layout import AUDIT, INCOMING, INGESTING, POSITIONS
from ...contract.policy_probes import require_real_values
from ...contract.positions import PIPELINE, version_of
from ...contract.restoring.files import Place
from ...contract.restoring.streams import standing_now
from ...contract.restoring.survey import Survey, survey
from ...contract.task_bodies import UnreadableDescription, description_in
from ...sql import stages
from ...sql.errors import StepFailed, message_of
from ...sql.quoting import qualified
from ...wording import counted
from ..task_run import Report, Run
from .aside import Aside, declared_types
from .rewinds import rewind_streams

_WAITING = (INCOMING, INGESTING)


class _RestoreFailed(StepFailed):
    """Its details tell the finalizer and the history what the run was."""

    def __init__(self, run: Run, error: Exception) -> None:
        super().__init__(message_of(error))
        self.details = run.state.as_details()


def restore(run: Run, gate: Gate, correction: Correction) -> Report:
    """Ends the run at the gate, since no step has work."""
    run.state.catch_up = None
    try:
        return _restore(run, gate, correction)
    except Exception as error:
        raise _RestoreFailed(run, error) from None


def _restore(run: Run, gate: Gate, correction: Correction) -> Report:
    steps = _deployed_steps(run)
    for each in steps:
        require_real_values(run.account.run, each.protection)
    found = survey(run.account, run.layout, steps, correction.before)
    if found.losses and not correction.allow_data_loss:
        step, why = next(iter(found.losses.items()))
        raise StepFailed(f"nothing was changed, because of {step}: {why}; to accept that, pass --allow-data-loss")
    run.move(correction=correction.command)
    again = {place: Place(INGESTING, place.path) for place in found.files.again if place.stage not in _WAITING}
    _copy(run, again | found.files.put_back)
    _remove(run, again)
    changed = _commit(run, gate, found)
    _remove(run, found.files.put_back)
    warnings = [f"{name} is held: {found.positions[name].held}" for name in found.holds] + rewind_streams(run)
    run.move(correction="")
    reason = f"{counted(changed, 'table')} changed, {counted(len(found.files.again), 'file')} to load again"
    return Report(skipped=True, details={"reason": reason, CURRENT: True}, warnings=warnings)


def _deployed_steps(run: Run) -> list[Description]:
    """From the tasks themselves. A request names no table, since a role that may only start runs writes it."""
    found = []
    for row in run.account.run(f"SHOW TASKS IN SCHEMA {qualified(*run.layout.path)}"):
        with suppress(UnreadableDescription):  # the client has refused if it is one of this pipeline's
            step = description_in(row["definition"] or "")
            if step and step.declared and (step.schema, step.prefix) == (run.layout.schema, run.layout.prefix):
                found.append(step)
    return found


def _commit(run: Run, gate: Gate, found: Survey) -> int:
    """Gives the number of tables that changed."""
    past, changed = found.past, {}
    tables = {table.name: table.rows(past) for table in found.tables.values()}
    details = {
        restores.UNDONE: [*past.undone_then(), restores.span(past.moment, run.started_at)],
        restores.OFFSETS: standing_now(past, found.streams),
    }
    pipeline = replace(
        found.positions[PIPELINE],
        serial=run.position.serial,
        correction=run.position.correction,
        rewinds=found.rewinds,
        restored_to=past.moment,
    )
    watched = {name: table.name for name, table in found.tables.items() if edits.are_watched(table.step)}
    for name, table in watched.items():
        edited_at = edits.last_edit(run.account.run, past.positions_now[name], table)
        found.positions[name] = replace(found.positions[name], edited_at=edited_at)
    with run.account.transaction():
        for table, rows in (tables | found.records).items():
            aside = Aside(run, table, declared_types(run, table), f"({rows})")
            # A table that gets no statement keeps its version, so the steps that read it have no new work.
            if aside.differs() and (counts := aside.apply().rows) and table in tables:
                changed[table] = counts
        run.account.run(positions.forget_steps(run.layout, found.positions))
        if gate.condition:  # so that it runs once it is resumed
            run.account.run(signals.raise_sql(run.layout))
        totals = {action: sum(rows[action] for rows in changed.values()) for action in ("inserted", "deleted")}
        report = Report(rows=totals, details=details | {"tables": changed})
        rows_of_positions = [position.row(name) for name, position in (found.positions | {PIPELINE: pipeline}).items()]
        own_row = run.audit_row(report) | {"KIND": restores.RESTORE, "STEP": None}
        run.insert({POSITIONS: rows_of_positions, AUDIT: [own_row]})
        # A COMMIT that fails may have happened, and the position of before must then not be recorded over this one.
        run.position_changed = False
    run.position = replace(pipeline, serial=pipeline.serial + 1)
    _note_versions(run, found, watched)
    return len(changed)


def _note_versions(run: Run, found: Survey, tables: Mapping[str, str]) -> None:
    """Keeps the restore's own changes from passing for edits."""
    rows = []
    for name, table in tables.items():
        position, version = found.positions[name], run.account.run(f"SELECT {version_of(table)}")[0][0]
        rows.append(replace(position, serial=position.serial + 1, version_found=version).row(name))
    run.insert({POSITIONS: rows})


def _copy(run: Run, moves: Mapping[Place, Place]) -> None:
    lots: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for source, target in moves.items():
        lots[source.stage, target.stage][source.path] = target.path
    for (source_stage, target_stage), paths in lots.items():
        stages.copy_renamed(run.account, paths, run.layout.name(source_stage), run.layout.name(target_stage), "")


def _remove(run: Run, places: Iterable[Place]) -> None:
    lots = defaultdict(list)
    for stage, path in places:
        lots[stage].append(path)
    for stage, paths in lots.items():
        stages.remove_files(run.account, paths, run.layout.name(stage))
