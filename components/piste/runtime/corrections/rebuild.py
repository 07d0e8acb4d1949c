"""Gives a transform's table what today's logic makes of all the data. One transaction changes its rows."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ...contract import deletes, scratch
from ...contract.corrections import Correction
from ...contract.descriptions import Transform
from ...contract.schedules import Window
from ...sql.binding import as_described, names_used
from ...sql.errors import StepFailed
from ...sql.quoting import identifiers
from ...sql.redirecting import changes
from ...sql.tables import column_definitions
from ..steps.policies import check_sources
from ..steps.result_types import result_columns
from ..steps.target_columns import WouldLose, has_rows
from ..steps.target_table import as_declared, column_types, find_table, prepare_target
from ..steps.transform import shaped, with_python_rows
from ..steps.writing import evaluate, run_after_commit, run_hooks, write
from ..task_run import Report, Run
from . import losses, progress, replay
from .aside import Aside
from .holds import hold, record_correction
from .stream_sources import StreamSources


@dataclass(frozen=True)
class _Query:
    """`sql` or `first_sql`, as the write takes it."""

    sql: str
    source: str
    columns: dict[str, str]
    marks: dict[str, str]  # the further columns of `source`
    wanted: dict[str, str]  # of the table


class _TrialPassed(Exception):
    """Takes back what a trial wrote."""


def rebuild_transform(run: Run, step: Transform, correction: Correction) -> Report:
    rebuild = _Rebuild(run, step, correction)
    rebuild.fit_table()
    report = rebuild.write()
    if step.readiness.repeatable:  # the table has its new version only now
        run.record_position(report)
    run_after_commit(run, step)
    return report


class _Rebuild:
    def __init__(self, run: Run, step: Transform, correction: Correction) -> None:
        self._run, self._correction, self._table = run, correction, step.table
        if not step.columns:  # a rebuild gives the table the query's columns
            drops = step.allow_data_loss or step.on_schema_change == "sync"
            step = replace(step, on_schema_change="add", allow_data_loss=drops)
        self._windows = replay.windows_of(run, step)
        self._is_same_logic = losses.is_same_logic(run, step)
        self._sources = StreamSources(run, step)
        self._found = find_table(run, step.table)
        self._step = step = with_python_rows(run, self._after_first_hooks(step), is_first=True)
        texts = [step.first_sql] if step.first_sql else []
        self._queries = [*map(self._described, texts if texts and len(self._windows) < 2 else [*texts, step.sql])]

    def fit_table(self) -> None:
        """Adds and widens columns. Those that lose values change only once a trial has passed the checks."""
        run, step, wanted = self._run, self._step, self._queries[-1].wanted
        check_sources(run, step.table, {name: None for query in self._queries for name in query.wanted})
        may_lose = self._correction.allow_data_loss or step.allow_data_loss
        live = column_types(run, step.table) if self._found else {}
        unreturned = [] if step.columns else [name for name in run.position.columns if name in live.keys() - wanted]
        unfilled = [name for name in live if name not in wanted and name not in step.upkeep]
        losses.refuse_lost_columns(run, step, unfilled, unreturned)
        loses_values = may_lose and bool(unreturned)
        try:
            if not loses_values:
                self._fit(allow_data_loss=False)
        except WouldLose as loss:
            if not may_lose:
                raise losses.refusal(run, f"{loss.what}, and the column must change before its rows do") from None
            loses_values = True
        if loses_values:
            self._try_out(Aside.of(run, step.table, wanted))
            hold(run, f"a rebuild has changed its columns and not its rows; use `{self._correction.command}`")
            self._fit(allow_data_loss=True)

    def write(self) -> Report:
        run, step = self._run, self._step
        found = find_table(run, step.table)
        assert found
        created_at = found["created_on"].astimezone(UTC)
        if len(self._windows) <= progress.WINDOWS_PER_COMMIT:
            return self._commit(Aside.of(run, step.table), created_at)
        made = progress.Progress(run, step, self._windows, created_at, keeps_deletes=self._is_same_logic)
        with made.kept_if_cut_short():
            for lot in made.lots():
                with self._transaction(made.aside):
                    self._fill(made.aside, lot, made.stand_ins)
                    made.record(lot)
            return self._commit(made.aside, created_at, made)

    def _commit(self, aside: Aside, created_at: datetime, made: progress.Progress | None = None) -> Report:
        """`made` has all windows aside already."""
        run, step = self._run, self._step
        streams = self._sources.mend()
        with self._transaction(aside):
            if made:
                made.apply_deletes()
            elif deletes.are_remembered(step.strategy):
                # Other logic, or corrected sources, may not delete the same keys.
                reset = deletes.keep_while_empty if self._is_same_logic else deletes.forget
                run.account.run(reset(run.layout, step.table, created_at))
            self._fill(aside, [] if made else self._windows)
            losses.refuse_lost_rows(aside, step, self._is_same_logic)
            self._sources.consume()
            run.window = self._windows[-1] if self._windows else run.window
            own = self._own(step.post_sql)
            report = aside.apply((sql for sql in step.post_sql if sql not in own), step.checks)
            report.warnings = run.warnings
            run.on_success |= {"shape": "", "form": "", "rows": 0, "lost": "", "table_created_at": created_at}
            run.on_success |= {"streams": run.position.streams | streams, "filled": [step.table] if streams else []}
            if step.readiness.windowed:
                run.on_success["settled"] = False  # rows may wait for the next window
            run.window = Window(run.started_at, run.started_at)
            run.on_success["rebuilt_at"] = run.started_at
            record_correction(run, report)
        return report

    def _after_first_hooks(self, step: Transform) -> Transform:
        """Runs the `pre_sql` that cannot be in a transaction, but for what it writes to the step's table."""
        run, hooks = self._run, step.before_transaction
        if not hooks:
            return step
        aside = Aside(run, step.table, {})
        if len(self._windows) > 1 and any(names_used(sql) or aside.redirect(sql) != sql for sql in hooks):
            raise StepFailed(
                "its pre_sql= has DDL, which would have to run again for each window, and a rebuild is one "
                "transaction; move that into the query, or into a step of its own"
            )
        run.window = self._windows[0] if self._windows else run.window
        own = self._own(hooks)
        writer = Aside.of(run, step.table).writer() if self._found else run
        run_hooks(writer, "pre_sql", (sql for sql in hooks if sql not in own))
        return replace(step, pre_sql=[*own, *step.pre_sql])

    def _described(self, sql: str) -> _Query:
        run = self._run
        returned = result_columns(run.account, as_described(self._sources.reading_sources(sql), run.values))
        source = self._sources.reading_copies(sql) if sql == self._step.first_sql else sql
        return _Query(sql, *shaped(self._step, f"(\n{source}\n)", returned))

    def _fit(self, *, allow_data_loss: bool) -> None:
        run = self._run
        if self._windows:  # values decide some changes, so the query must give those of all windows
            run.window = Window(self._windows[0].start, self._windows[-1].end)
        for query in self._queries:
            step = replace(self._step, sql=self._sources.reading_sources(query.sql), allow_data_loss=allow_data_loss)
            prepare_target(run, step, query.wanted, None)

    def _try_out(self, aside: Aside) -> None:
        with suppress(_TrialPassed), self._transaction(aside):
            self._fill(aside, self._windows)
            losses.refuse_lost_rows(aside, self._step, is_same=False)
            checks = (check for check in self._step.checks if not check.before_write)
            evaluate(aside.writer(self._sources.stand_ins), checks, {})
            raise _TrialPassed

    def _transaction(self, aside: Aside) -> AbstractContextManager[None]:
        if self._step.staged:
            query = self._queries[-1]
            staging = {name: aside.types[name] for name in query.columns} | query.marks
            self._run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {scratch.SOURCE} ({column_definitions(staging)})")
        return self._sources.transaction()

    def _fill(self, aside: Aside, windows: Sequence[Window], stand_ins: Mapping[str, str] | None = None) -> None:
        """Writes each window aside, without the `post_sql` that is about other tables."""
        step, writer = self._step, aside.writer({**self._sources.stand_ins, **(stand_ins or {})})
        own = self._own(step.post_sql)
        each = replace(step, post_sql=own, checks=[check for check in step.checks if check.before_write])
        types = {name: kind.partition(" COLLATE")[0] for name, kind in aside.types.items()}
        for window in windows:
            self._run.window = writer.window = window
            if step.readiness.windowed:  # so that each window's versions have a time of their own
                writer.started_at = window.end
            query = self._queries[-1 if len(self._queries) > 1 and has_rows(writer, step.table) else 0]
            source = as_declared(step, query.source, query.columns | query.marks, types)
            run_hooks(writer, "pre_sql", step.pre_sql)
            if step.staged:
                names = identifiers(query.columns | query.marks)
                writer.execute(f"DELETE FROM {scratch.SOURCE}")
                writer.execute(f"INSERT INTO {scratch.SOURCE} ({names}) SELECT {names} FROM {source}")
            write(writer, each, scratch.SOURCE if step.staged else source, list(query.columns), types)

    def _own(self, hooks: Sequence[str]) -> list[str]:
        return [sql for sql in hooks if changes(sql, self._table, self._run.layout.path)]
