"""Makes a load's table again from the archive, as today's load would have, without the files that are unloaded."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from ...contract import deletes, file_paths
from ...contract.audit import DUPLICATE, NOW, REAPPLIED, SUPERSEDED, UNLOADED
from ...contract.corrections import Correction, rebuild_command, unload_command
from ...contract.descriptions import Check, Load
from ...contract.file_paths import RECALLED, name_of, origin
from ...contract.layout import ARCHIVE, FILES, INGESTING
from ...contract.schedules import Window
from ...contract.table_files import Delivered, Recipe, TableFiles, some_names
from ...sql import stages
from ...sql.errors import StepFailed
from ...sql.redirecting import changes
from ...wording import counted
from ..steps.deliveries import Plan, Round, Writing, ambiguous
from ..steps.file_history import History
from ..steps.load import MAX_FILES_REPORTED, RowsRefused, finish_load, forget_bad_rows, record_bad_rows, write_files
from ..steps.load_source import Source
from ..steps.policies import check_lookups
from ..steps.reading.intake import report_left_out, take_in
from ..steps.reading.reader import File
from ..steps.writing import run_after_commit, run_hooks
from ..task_run import Report, Run
from .aside import Aside
from .holds import record_correction
from .losses import refusal

MAX_FAULTS_NAMED = 10
UNWANTED = "PISTE_UNWANTED"


class _FilesFail(StepFailed):
    def __init__(self, run: Run, faults: Sequence[str], file: File | None, details: Any = None) -> None:
        command = unload_command(run.layout.pipeline, name_of(file.path) if file else "FILE")
        advice = f"The table keeps its rows. Change the load, or take such files back with `{command}`"
        super().__init__("\n".join([*faults, advice]))
        self.details = details or {}


class _Rewrite(Plan):
    """The archived files, as if all of them had come to an empty table, each in its own run and at its own time."""

    def __init__(self, run: Run, load: Load, history: History, table: TableFiles, recipe: Recipe) -> None:
        self.delivered = {RECALLED + file.path: file for file in recipe.recalled}
        self._table = table
        history.table_is_empty = not (load.overwrites and recipe.replaced)
        super().__init__(run, load, history, _copies([*(recipe.subtracted or ()), *recipe.read]))

    def writing(self, without: Collection[str] = ()) -> Writing:
        load = self.load
        lots = [files for delivery in self.deliveries if (files := self._files_of(delivery, without))]
        if load.keeps_versions:
            times = self._times([min(self.delivered[file.path].written_at for file in files) for files in lots])
            return Writing([self._round([files], at) for files, at in zip(lots, times, strict=True)])
        if self._needs_a_round_each(len(lots), is_late=False):
            return Writing([self._round([files]) for files in lots])
        # An Upsert leaves a row that comes again unchanged with its first file's name and time.
        keeps_first = load.untracked and load.strategy.strategy == "Upsert"
        if self._table.own_hooks or self._table.values_used or keeps_first:
            return Writing([self._round(list(of_run)) for _, of_run in groupby(lots, self._run_of)])
        return Writing([self._round(lots)] if lots else [])

    def loaded_at(self) -> dict[str, datetime]:
        """When the load began, in the run that took each file."""
        starts: dict[str, datetime] = {}
        for record in (file.taken for file in self._table.files):
            at = record.written_at or record.recorded_at
            starts[record.run_id] = min(at, starts.get(record.run_id, at))
        return {path: starts[file.taken.run_id] for path, file in self.delivered.items()}

    def _refuse_ambiguous_snapshots(self) -> None:
        """Files that came by themselves are in doubt only if they waited together."""
        together = defaultdict(list)
        for file in self._table.files:
            if file.outcome != UNLOADED and file.contents and self._is_loose(File(file.path)):
                together[origin(file.path).claim].append(file.name)
        for loose in filter(self._is_loose, self.files):
            if len(set(names := together[origin(loose.path).claim])) > 1:
                raise ambiguous(names)

    def _run_of(self, files: Sequence[File]) -> str:
        return self.delivered[files[0].path].taken.run_id

    def _round(self, lots: list[list[File]], at: datetime | None = None) -> Round:
        run = replace(self.run, id=self._run_of(lots[0]))
        if row := self._table.runs.get(run.id):
            run.window = Window(row["WINDOW_START"].astimezone(UTC), row["WINDOW_END"].astimezone(UTC))
            run.state = replace(run.state, values=run.state.values | json.loads(row["RUN_VALUES"] or "{}"))
        return Round(lots, at or run.started_at, run)


def rebuild_load(run: Run, load: Load, correction: Correction, earlier: str | None) -> Report:
    """`earlier` is what an attempt returned that has committed."""
    finish_load(run, load)  # so that the archive has every file that the table has
    after = [sql for sql in load.after_commit if not changes(sql, load.table, run.layout.path)]
    if earlier is not None:
        run_after_commit(run, replace(load, after_commit=after))
        run.record(report := Report(value=earlier))
        return report
    check_lookups(run, load)
    history = History(run, load, [])
    table = TableFiles(run.account, run.layout, load, history.table_created_at)
    recipe = table.recipe(correction.files)
    if recipe.losses and not correction.allow_data_loss:
        raise refusal(run, f"{'; and '.join(recipe.losses)} would be lost")
    if load.declared and recipe.subtracted is None:
        run.on_success["logic"] = load.declared.logic
    table.archive.recall({file.path: file.source for file in recipe.recalled if file.source})
    try:
        report = _rewrite(run, load, history, table, recipe)
    finally:
        stages.remove_files(run.account, _copies(recipe.recalled), run.layout.name(INGESTING))
    run_after_commit(run, replace(load, after_commit=after))
    return report


def _rewrite(run: Run, load: Load, history: History, table: TableFiles, recipe: Recipe) -> Report:
    aside = Aside.of(run, load.table)
    writer, checks = aside.writer(), _checks(load)
    own = table.own_hooks
    run_hooks(writer, "pre_sql", (sql for sql in load.before_transaction if sql not in own))
    elsewhere = [sql for sql in load.post_sql if sql not in own]
    load = replace(
        load,
        pre_sql=[*(sql for sql in load.before_transaction if sql in own), *load.pre_sql],
        post_sql=[sql for sql in (*load.post_sql, *load.after_commit) if sql in own],
        # The user's own query may reach the table through a view, so it must wait for the table to have the rows.
        checks=[check for check in checks if check.expectation != "NoRows"],
    )
    plan = _Rewrite(writer, load, history, table, recipe)
    is_whole = recipe.subtracted is None
    files = [*plan.files, *map(File, _copies(recipe.compared))]
    rows = take_in(run, load, files, plan.mark_duplicates if is_whole else lambda: None) if files else ""
    plan.judge()
    if faulty := [file for file in plan.files if file.fault]:
        faults = [f"{name_of(file.path)} no longer loads: {file.fault}" for file in faulty[:MAX_FAULTS_NAMED]]
        raise _FilesFail(run, faults, faulty[0])
    source = Source(run, load, rows, len(files), plan.loaded_at())
    source.prepare(writing := plan.writing())
    if not is_whole:
        aside.create(UNWANTED)
        writing = plan.writing(without=set(_copies(recipe.subtracted or ())))
    _archive_duplicates(run, recipe)
    with run.account.transaction():
        if deletes.are_remembered(load.strategy):
            run.account.run(deletes.forget(run.layout, load.table, history.table_created_at))
        if not is_whole:
            _keep_others(aside, plan, source, recipe)
        if writing.rounds:
            _write_aside(writer, plan, source, writing)
        if load.strategy.key:
            _refuse_other_keys(aside, load, source, files, recipe)
            source.clear()
            source.accept(writing)  # for the record of its bad rows
        elif load.appends and is_whole:
            _refuse_other_rows(aside, table, writing)
        report = aside.apply(elsewhere, checks if writing.rounds or not is_whole else ())
        if is_whole:
            run.on_success["rebuilt_at"] = run.started_at
        report.rows |= {
            "read": sum(file.rows for file in writing.files),
            "rejected": sum(file.bad_rows for file in writing.files),
        }
        report_left_out(report, writing.files)
        if recipe.unloaded:
            report.details["unloaded"] = [file.name for file in recipe.unloaded[:MAX_FILES_REPORTED]]
        report.warnings += [f"it has lost {loss}" for loss in recipe.losses]
        changed = (*recipe.recalled, *recipe.duplicates, *recipe.lost, *recipe.unloaded)
        forget_bad_rows(run, sorted({record.path for file in changed for record in file.records}))
        if any(file.bad_rows for file in writing.files):
            record_bad_rows(run, load, source, of_recalled=True)
        run.insert({FILES: _file_rows(plan, writing, recipe)})
        record_correction(run, report)
    return report


def _copies(files: Iterable[Delivered]) -> list[str]:
    return [RECALLED + file.path for file in files]


def _refuse_other_keys(aside: Aside, load: Load, source: Source, files: list[File], recipe: Recipe) -> None:
    """Someone else has written those, or else an unloaded file that cannot be read."""
    run = aside.run
    assert run.state.correction
    if run.state.correction.allow_data_loss:
        return
    key = ", ".join(load.strategy.key)
    filled = " AND ".join(f"{column} IS NOT NULL" for column in load.strategy.key)  # as a new column is not
    others = f"SELECT DISTINCT {key} FROM {load.table} WHERE {filled} MINUS SELECT {key} FROM {aside.rows}"
    if readable := [file for file in files if file.rows and not file.fault]:
        source.clear()
        source.accept(Writing([Round([readable], run.started_at)]))
        others += f" MINUS SELECT {key} FROM {source.query()}"
    if count := run.execute(f"SELECT COUNT(*) FROM ({others})")[0][0]:
        known = set(_copies(recipe.compared)) - {file.path for file in files if file.fault}
        unread = [file for file in recipe.unloaded if RECALLED + file.path not in known]
        doubt = f", which may or may not be from {some_names(unread)}, since that cannot be read" if unread else ""
        has = "gives under today's where=, rules= and rewrite=" if load.where or load.rules or load.rewrite else "has"
        raise refusal(run, f"the rows of {counted(count, 'key')} that no archived file {has} would be lost{doubt}")


def _refuse_other_rows(aside: Aside, table: TableFiles, writing: Writing) -> None:
    """Only the rows aside tell which of the table's an edit has made, and how many its hooks should have."""
    run = aside.run
    assert run.state.correction
    if run.state.correction.allow_data_loss:
        return
    if table.is_edited and (
        count := aside.rows_lacking(name for name in aside.types if name not in table.time_columns)
    ):
        what = f"{counted(count, 'row')} that its files do not make again would be lost"
        raise refusal(run, f"something else may have changed its table, and {what}")
    given_up = table.rows_loaded - sum(file.rows - file.bad_rows for file in writing.files if not file.duplicate)
    if table.own_hooks and (count := aside.rows_fewer() - given_up) > 0:
        raise refusal(run, f"{counted(count, 'row')} that its files and hooks do not make again would be lost")


def _keep_others(aside: Aside, plan: _Rewrite, source: Source, recipe: Recipe) -> None:
    """Puts the table's rows aside, without those that the subtracted files make."""
    unwanted = plan.writing(without=set(_copies(recipe.read)))
    if unwanted.rounds:
        writer = aside.writer({aside.table: UNWANTED})
        rounds = [replace(each, run=each.run and replace(each.run, account=writer.account)) for each in unwanted.rounds]
        write_files(writer, replace(plan.load, checks=[], pre_sql=[]), source, Writing(rounds))
        source.clear()
    if lacking := aside.fill_without(UNWANTED):
        command = rebuild_command(aside.run.layout.pipeline, plan.load.step)
        raise StepFailed(
            f"its table lacks {counted(lacking, 'row')} of {some_names(recipe.subtracted or [])} as today's load reads "
            f"that, so nothing was changed. If the load has changed, deploy it as it was, or first use `{command}`"
        )


def _checks(load: Load) -> list[Check]:
    """That no newer file has come is no fault of these."""
    return [replace(check, warn=True) if check.always else check for check in load.checks]


def _write_aside(writer: Run, plan: _Rewrite, source: Source, writing: Writing) -> None:
    try:
        write_files(writer, plan.load, source, writing, plan.loose_files())
    except RowsRefused as refused:
        names = some_names([plan.delivered[file.path] for file in refused.files or writing.files])
        culprit = refused.files[0] if len(refused.files) == 1 else None
        raise _FilesFail(writer, [f"writing {names} failed: {refused.reason}"], culprit, refused.details) from None


def _archive_duplicates(run: Run, recipe: Recipe) -> None:
    """One that takes the place of its original needs a copy of its own."""
    copies = {RECALLED + file.path: file.path for file in recipe.read if file.source != file.path}
    stages.copy_renamed(run.account, copies, run.layout.name(INGESTING), run.layout.name(ARCHIVE), "")


def _file_rows(plan: _Rewrite, writing: Writing, recipe: Recipe) -> list[dict[str, Any]]:
    load, subtracted = plan.load, set(recipe.subtracted or ())
    times = {file.path: each.at for each in writing.rounds for file in each.files} if load.keeps_versions else {}
    arrivals = {each.name: file_paths.origin(each.first).arrived_at for each in plan.deliveries}

    def row(file: Delivered, outcome: str, **values: Any) -> dict[str, Any]:
        return {
            "TARGET": load.table,
            "FILE": file.name,
            "OUTCOME": outcome,
            "ROWS_READ": 0,
            "ROWS_REJECTED": 0,
            "PATH": file.path,
            "CONTENT_KEY": file.standing[-1].content_key,
            "TARGET_CREATED_AT": plan.history.table_created_at,
            "RECORDED_AT": NOW,
            "DELIVERY": file.delivery,
            "ARRIVED_AT": arrivals.get(file.delivery) or origin(file.path).arrived_at,
            "WRITTEN_AT": times.get(RECALLED + file.path, file.written_at),
            "ARCHIVE": file.standing[-1].archive,
        } | values

    rows = [
        row(plan.delivered[file.path], DUPLICATE if file.duplicate else REAPPLIED)
        | {"CONTENT_KEY": file.content_key, "ROWS_READ": file.rows, "ROWS_REJECTED": file.bad_rows}
        for file in plan.files
        if plan.delivered[file.path] not in subtracted
    ]
    rows += [row(file, DUPLICATE) for file in recipe.duplicates if not file.is_duplicate]
    rows += [row(file, SUPERSEDED) for file in recipe.replaced if file.outcome == UNLOADED]
    for files, reason in ((recipe.unloaded, None), (recipe.lost, "a rebuild could not read it from the archive")):
        rows += [row(file, UNLOADED, PATH=each.path, REASON=reason) for file in files for each in file.standing]
    if rows and recipe.subtracted is None:
        rows[0]["TARGET_WAS_EMPTY"] = True
    return rows
