"""Loads the claimed files that match a load.

The write, the record of each file and the audit row commit together. The files move afterwards, so a run that stops
in between leaves files whose record says where they belong, and the next run takes them there.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...contract import file_paths
from ...contract.audit import (
    DUPLICATE,
    FILES_REFUSED,
    LOADED,
    NOW,
    REAPPLIED,
    REFUSED,
    SUPERSEDED,
    UNLOADED,
    files as recorded,
)
from ...contract.corrections import unload_command
from ...contract.descriptions import Load
from ...contract.file_paths import RECALLED, is_recalled, name_of
from ...contract.layout import ARCHIVE, FILES, INGESTING, REJECTED, REJECTS
from ...contract.scratch import BAD_ROWS, FILE, LOADED_AT, NAME
from ...sql import stages
from ...sql.batches import batches
from ...sql.binding import constant
from ...sql.errors import StepFailed, is_data_error, message_of
from ...sql.quoting import literal
from ..task_run import Report, Run
from .deliveries import TICK, Plan, Round, Writing, ambiguous
from .file_history import History
from .load_source import Source
from .policies import check_lookups
from .reading.intake import report_left_out, take_in
from .reading.reader import File
from .streams import missed_changes
from .target_table import find_table
from .writing import CheckFailed, evaluate, row_counts, run_after_commit, run_hooks, settle, write

MAX_FILES_REPORTED = 1_000
MAX_WARNINGS = 100


class _TrialOver(Exception):
    """Rolls back a write that was only tried."""


class RowsRefused(StepFailed):
    """A write that failed because of the rows, so that it may succeed without some of the files."""

    def __init__(self, error: Exception, files: Sequence[File] = ()) -> None:
        super().__init__(message_of(error))
        self.files = files  # that were being written
        self.details = getattr(error, "details", {})
        self.reason: str = getattr(error, "findings", str(self))  # for one file, while others may be written
        self.checks: set[str] = getattr(error, "names", set())


def run_load(run: Run, load: Load) -> Report:
    if run.failed_before and (faults := _rejected_earlier(run, load)):
        finish_load(run, load)
        raise StepFailed("\n".join(faults))
    paths, leftovers, history = _claimed_with_history(run, load)
    outcomes = dict(history.outcomes) if history else {}
    _copy_away(run, outcomes)  # first, since a late file may need these from the archive
    new: dict[str, str] = {}
    if history and len(outcomes) < len(paths):
        check_lookups(run, load)
        plan = Plan(run, load, history, [path for path in paths if path not in outcomes])
        files = [*plan.files, *plan.recalled]
        source = Source(run, load, take_in(run, load, files, plan.mark_duplicates), len(files))
        plan.judge()
        if (writing := plan.writing()).rounds:
            source.prepare(writing)
            run_hooks(run, "pre_sql", load.before_transaction)
        report = _commit_what_passes(run, load, plan, source)
        new = _outcomes(plan, plan.writing())
        leftovers += [file.path for file in plan.recalled]
    else:
        with run.account.transaction():
            run.record(report := _without_write(run, load))
    if LOADED in (outcomes | new).values():
        run_after_commit(run, load)
    _copy_away(run, new)
    stages.remove_files(run.account, [*outcomes, *new, *leftovers], run.layout.name(INGESTING))
    return report


def finish_load(run: Run, load: Load) -> None:
    """Finishes a load that has committed. Files move last, so while they are here post_sql may not have run."""
    paths, leftovers = _claimed(run, load)
    rows = (row for batch in batches(paths) for row in run.account.run(recorded.outcomes(run.layout, batch)))
    outcomes = {row[0]: row[1] for row in rows}
    if LOADED in outcomes.values():
        run_after_commit(run, load)
    _copy_away(run, outcomes)
    stages.remove_files(run.account, [*outcomes, *leftovers], run.layout.name(INGESTING))


def _rejected_earlier(run: Run, load: Load) -> list[str]:
    """The faults of this run's earlier attempts. A retry no longer finds those files, and must not pass for that."""
    rows = run.account.run(recorded.rejected_in_run(run.layout, run.id, load.table, MAX_FILES_REPORTED))
    return [f"{name} was rejected: {reason}" for _, name, reason in rows]


def _claimed_with_history(run: Run, load: Load) -> tuple[list[str], list[str], History | None]:
    """Takes the gate's word for the files, unless an earlier attempt or another run may have moved any since."""
    history, told = None, None if run.failed_before else run.state.claimed
    paths, leftovers = _claimed(run, load, told)
    if paths:
        history = History(run, load, paths)
    if told and (not history or history.outcomes or any(each.outcome == REFUSED for each in history.records)):
        before, (paths, leftovers) = paths, _claimed(run, load)
        if paths != before:
            history = History(run, load, paths) if paths else None
    return paths, leftovers, history


def _claimed(run: Run, load: Load, known: Collection[str] | None = None) -> tuple[list[str], list[str]]:
    """The load's files, and the copies that an earlier attempt recalled. `known` has all that are in INGESTING."""
    listed = known or stages.list_files(run.account, run.layout.name(INGESTING))
    paths = sorted((path for path in listed if file_paths.matches(path, load.files)), key=file_paths.arrival_order)
    return [path for path in paths if not is_recalled(path)], list(filter(is_recalled, paths))


def _commit_what_passes(run: Run, load: Load, plan: Plan, source: Source) -> Report:
    details = None
    while True:
        try:
            return _commit(run, load, plan, source, details)
        except RowsRefused as failure:
            details, suspects = details or failure.details, plan.suspects()
            # Half of the files may well break a RowCount or a Freshness that all of them meet.
            trial = replace(load, checks=[check for check in load.checks if check.name in failure.checks])
            _reject_culprits(run, trial, plan, source, suspects, failure)
            if broken := _broken_without_files(run, trial, source):
                load, trial = _judged_last(load, broken.names), _judged_last(trial, broken.names)
                _judge_again_on_broken_table(run, trial, plan, source, suspects, failure, broken)
            if plan.suspects() == suspects:
                raise
            plan.judge()


def _judged_last(load: Load, names: Collection[str]) -> Load:
    """What the table broke already is no fault of the deliveries before the one that mends it."""
    return replace(load, checks=[replace(each, always=True) if each.name in names else each for each in load.checks])


def _broken_without_files(run: Run, load: Load, source: Source) -> CheckFailed | None:
    """The expectations that the table's own rows break, if a write would keep those rows."""
    checks = [check for check in load.checks if not check.before_write]
    try:
        evaluate(run, checks, {})
        return None
    except CheckFailed as failure:
        checks = [check for check in checks if check.name in failure.names]
    try:
        with suppress(_TrialOver), run.account.transaction():
            write_files(run, replace(load, checks=[]), source, Writing([Round([], run.started_at)]))
            if run.account.run(f"SELECT 1 FROM {load.table} LIMIT 1"):
                evaluate(run, checks, {})
            raise _TrialOver
    except CheckFailed as failure:
        return failure
    return None


def _judge_again_on_broken_table(
    run: Run,
    load: Load,
    plan: Plan,
    source: Source,
    suspects: list[list[File]],
    failure: RowsRefused,
    broken: CheckFailed,
) -> None:
    """Tries the rejected files again. On a broken table every try fails until a file mends it, and proves nothing."""
    accused = [files for files in suspects if all(file.fault for file in files)]
    if not plan.suspects():
        broken.args = (
            f"{load.table} itself breaks an expectation, and no file mends it: {broken.findings}. "
            "Correct the table or the expectation; the files wait for the next run",
        )
        raise broken from None
    for file in (file for files in accused for file in files if file.fault and file.by_trial):
        file.fault = None
    if accused:
        _reject_culprits(run, load, plan, source, accused, failure)


def _commit(run: Run, load: Load, plan: Plan, source: Source, details: dict[str, Any] | None) -> Report:
    files, writing = plan.files, plan.writing()
    outcomes = _outcomes(plan, writing)
    faults = [f"{name_of(file.path)} was rejected: {file.fault}" for file in files if file.fault]
    with run.account.transaction():
        report = (
            write_files(run, load, source, writing, plan.loose_files()) if writing.rounds else _without_write(run, load)
        )
        report.rows["read"] = sum(file.rows for file in files if not file.duplicate)
        report.rows["rejected"] = sum(map(_rows_rejected, files))
        report.files = [name_of(file.path) for file in files[:MAX_FILES_REPORTED]]
        report.details = details or report.details
        if faults:
            report.details[FILES_REFUSED] = len(faults)
        report_left_out(report, files)
        for outcome, key in ((DUPLICATE, "duplicates"), (SUPERSEDED, "superseded")):
            if names := [name_of(path) for path in outcomes if outcomes[path] == outcome]:
                report.details[key] = names[:MAX_FILES_REPORTED]
        rows = list(_file_rows(run, load, plan, writing, outcomes))
        report.warnings += _warnings(plan, rows) + missed_changes(run)
        report.error = "\n".join(filter(None, [*faults, report.error])) or None
        forget_bad_rows(run, [*filter(None, (file_paths.archived_as(file.path) for file in files if not file.fault))])
        if any(file.bad_rows for file in writing.files):
            record_bad_rows(run, load, source, of_recalled=False)
        run.record(report, also={FILES: rows})
    return report


def write_files(run: Run, load: Load, source: Source, writing: Writing, loose: Sequence[File] = ()) -> Report:
    """The caller has a transaction open."""
    source.accept(writing)
    # The rows that become first versions here must not pass for the work of a delivery.
    settle(replace(run, started_at=run.started_at - TICK), load)
    report, counts = Report(behind=run.state.held_files.get(load.step, "")), Counter[str]()
    columns = load.written_columns
    types = {field.column: field.type for field in load.fields}
    files: list[File] = []
    try:
        if loose and not load.deliveries.snapshot:
            _refuse_rivals(run, load, source.query(paths=[file.path for file in loose]))
        if writing.undoes:
            counts.update(_rewind(run, load, source, writing))
        for number, each in enumerate(writing.rounds):
            step = load if each is writing.rounds[-1] else _on_the_way(load, each)
            files, writer = each.files, replace(each.run or run, started_at=each.at)
            run_hooks(writer, "pre_sql", load.pre_sql)
            written = write(writer, step, source.query(number), columns, types)
            counts.update(written.rows)
            report.details, report.warnings = written.details, written.warnings
    except Exception as error:
        is_of_rows = isinstance(error, CheckFailed) or is_data_error(error)
        raise RowsRefused(error, files) if is_of_rows else error from None
    return replace(report, rows=dict(counts), value=str(counts["inserted"] + counts["updated"]))


def _on_the_way(load: Load, current: Round) -> Load:
    """The load with the checks that hold after each delivery, and not just after the last."""
    if not current.run and all(is_recalled(file.path) for file in current.files):
        return replace(load, checks=[])
    checks = (check for check in load.checks if load.deliveries.snapshot or check.expectation != "RowCount")
    return replace(load, checks=[check for check in checks if not (check.always or check.warn)])


def _refuse_rivals(run: Run, load: Load, loose: str) -> None:
    """Whether files are parts or successive deliveries matters only if two of them have one key or partition."""
    shared = f"GROUP BY {', '.join(load.strategy.key)}, {LOADED_AT} HAVING MIN({NAME}) <> MAX({NAME})"
    if rows := run.execute(f"SELECT MIN({NAME}), MAX({NAME}) FROM {loose} {shared} LIMIT 1"):
        raise ambiguous(rows[0])


def _rewind(run: Run, load: Load, source: Source, writing: Writing) -> Counter[str]:
    """Takes back the versions that the deliveries have made, for them to be made again in the right order."""
    values = {
        "source": source.query(),
        "since": constant(min(writing.undoes[0], writing.rounds[0].at)),
        "times": ", ".join(map(constant, writing.undoes)),
    }
    if not load.rewind or (load.rewind_guard and run.account.run(load.rewind_guard.format_map(values))):
        reason = "it belongs before versions that cannot be made again; deliver it anew to load it as the latest"
        raise RowsRefused(StepFailed(reason))
    counts = Counter[str]()
    for template in load.rewind:
        counts.update(row_counts(run.execute(template.format_map(values))[0]))
    return counts


def _without_write(run: Run, load: Load) -> Report:
    """Freshness is checked even so, since files that stop coming are what it is for."""
    report = Report(rows={"inserted": 0, "updated": 0, "deleted": 0}, value="0")
    report.behind = run.state.held_files.get(load.step, "")
    settle(run, load)
    try:
        if results := evaluate(run, (check for check in load.checks if check.always), {}):
            report.details = {"expectations": results}
    except CheckFailed as failure:
        report.error, report.details = str(failure), failure.details
    return report


def _reject_culprits(
    run: Run,
    load: Load,
    plan: Plan,
    source: Source,
    suspects: list[list[File]],
    failure: RowsRefused,
    without: Collection[str] = (),
) -> None:
    """Finds the files that the write fails on by halving, so that they do not cost the others their rows.

    `without` has the paths of the later files, which are left out until these have been judged.
    """
    if len(suspects) == 1:
        for file in (file for file in suspects[0] if not file.fault):
            file.fault, file.by_trial = failure.reason, True
        return
    middle = len(suspects) // 2
    later = {*without, *(file.path for files in suspects[middle:] for file in files)}
    for half, left_out in ((suspects[:middle], later), (suspects[middle:], without)):
        try:
            with suppress(_TrialOver), run.account.transaction():
                write_files(run, load, source, plan.writing(left_out))
                raise _TrialOver
        except RowsRefused as half_failure:
            _reject_culprits(run, load, plan, source, half, half_failure, left_out)


def forget_bad_rows(run: Run, former: Sequence[str]) -> None:
    """These files from the archive have been read again, so what REJECTS says of them no longer holds."""
    if former and find_table(run, run.layout.name(REJECTS)):
        for batch in batches(former):
            run.account.run(recorded.forget_bad_rows(run.layout, batch))


def record_bad_rows(run: Run, load: Load, source: Source, *, of_recalled: bool) -> None:
    """Either those of the new files, or those of the recalled ones."""
    path = f"SUBSTR(a.{FILE}, {len(RECALLED) + 1})" if of_recalled else f"a.{FILE}"
    rows = (
        f"SELECT a.{NAME}, PLACE, COLUMN_NAME, REASON, {path} "
        f"FROM {BAD_ROWS} b JOIN {source.accepted()} a ON a.{FILE} = b.{FILE} "
        f"WHERE STARTSWITH(a.{FILE}, {literal(RECALLED)}) = {literal(of_recalled)}"
    )
    run.account.run(recorded.add_bad_rows(run.layout, run.id, load.table, rows))


def _outcomes(plan: Plan, writing: Writing) -> dict[str, str]:
    written = {file.path for file in writing.files}

    def outcome(file: File) -> str:
        if not file.wanted:
            return REFUSED if file.fault else DUPLICATE
        return SUPERSEDED if file.content_key and file.path not in written else LOADED

    return {file.path: outcome(file) for file in plan.files}


def _rows_rejected(file: File) -> int:
    return file.rows if file.fault else 0 if file.duplicate else file.bad_rows


def _file_rows(
    run: Run, load: Load, plan: Plan, writing: Writing, outcomes: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    times = {file.path: each.at for each in writing.rounds for file in each.files}
    archives = {record.path: record.archive for record in plan.history.records}
    was_empty, at = plan.history.table_is_empty, run.started_at - TICK
    for delivery in plan.deliveries:
        arrived_at = file_paths.origin(delivery.first).arrived_at
        files = [*delivery.new, *(file for file in delivery.recalled if file.path in times)]
        # A delivery that is rejected keeps its place in time, for when it is replayed.
        at = next((times[file.path] for file in files if file.path in times), delivery.written_at or at + TICK)
        for file in files:
            outcome = outcomes.get(file.path, REAPPLIED)
            is_read = outcome not in (DUPLICATE, REAPPLIED)
            later = outcome == SUPERSEDED and f"superseded by {plan.superseded_by(file, delivery)}"
            yield {
                "TARGET": load.table,
                "FILE": name_of(file.path),
                "OUTCOME": outcome,
                "ROWS_READ": file.rows if is_read else 0,
                "ROWS_REJECTED": _rows_rejected(file) if is_read else 0,
                "REASON": file.fault or later or file.note,
                "PATH": file.path.removeprefix(RECALLED),
                "CONTENT_KEY": file.content_key,
                "TARGET_CREATED_AT": plan.history.table_created_at,
                "RECORDED_AT": NOW,
                "DELIVERY": delivery.name,
                "ARRIVED_AT": arrived_at,
                "WRITTEN_AT": at,
                "TARGET_WAS_EMPTY": was_empty or None,
                "ARCHIVE": archives.get(file.path.removeprefix(RECALLED)),
            }
            was_empty = False


def _warnings(plan: Plan, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    warnings = [f"{row['FILE']} was not loaded: it was {row['REASON']}" for row in rows if row["OUTCOME"] == SUPERSEDED]
    warnings += [
        f"{name_of(file.path)} was not loaded: it is a duplicate, and would repeat the rows of an earlier file"
        for file in plan.files
        if file.duplicate and not file.fault
    ]
    warnings += [
        f"{name_of(file.path)} has the name of a file that was loaded before, and the table now has the rows of both; "
        f"if it corrects that one, take that back with `{unload_command(plan.run.layout.pipeline, name_of(file.path))}`"
        for file in plan.corrections()
    ]
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"and {len(warnings) - MAX_WARNINGS:,} more; the table FILES has every file"]
    return warnings


def _copy_away(run: Run, outcomes: Mapping[str, str]) -> None:
    """Copies files on from INGESTING. A duplicate goes nowhere: the archive has it already."""
    for kinds, stage in (((LOADED, SUPERSEDED, REAPPLIED, UNLOADED), ARCHIVE), ((REFUSED,), REJECTED)):
        paths = [path for path in outcomes if outcomes[path] in kinds]
        stages.copy_files(run.account, paths, run.layout.name(INGESTING), run.layout.name(stage))
