"""Gives a rebuild the rows of a stream's source in place of its changes, as of the moment that consumes the stream."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from ...contract import audit
from ...contract.descriptions import Transform
from ...contract.positions import version_of
from ...contract.streams import Listed, is_broken, list_streams
from ...sql.binding import constant
from ...sql.errors import StepFailed
from ...sql.redirecting import redirected
from ..steps.streams import METADATA, find_streams, start_again, succeeded_at
from ..steps.target_columns import has_rows
from ..task_run import Run

TRIES = 20  # to begin a transaction between two changes of the sources


class _Changed(Exception):
    """A source changed just as the transaction began."""


class StreamSources:
    """For a step that reads no stream it changes nothing, and its transaction is a plain one."""

    def __init__(self, run: Run, step: Transform) -> None:
        self._run, self._step = run, step
        self._copies = {read.source: f"PISTE_COPY_{place}" for place, read in enumerate(step.streams)}
        self.stand_ins = {read.name: _as_inserts(self._copies[read.source]) for read in step.streams}
        self._versions = f"SELECT CURRENT_TIMESTAMP(), {', '.join(map(version_of, self._copies))}"
        self._at_start: list[object] = []
        self._refuse_other_streams()

    def reading_sources(self, sql: str) -> str:
        """The query as it can be described, before anything is copied."""
        stand_ins = {read.name: _as_inserts(read.source) for read in self._step.streams}
        return redirected(sql, stand_ins, self._run.layout.path)

    def reading_copies(self, sql: str) -> str:
        return redirected(sql, self._copies, self._run.layout.path)

    def mend(self) -> dict[str, str]:
        """Starts again the streams that one statement cannot consume. Returns when each stream was made."""
        run, step = self._run, self._step
        if not step.streams:
            return {}
        listed = find_streams(run, list(self.stand_ins))
        last = has_rows(run, step.table) and (succeeded_at(run) or run.position.ran_at)
        # One that has never been read may show its initial rows, and would then keep the later changes.
        unread = [name for name, stream in listed.items() if not last or last < datetime.fromisoformat(stream.since)]
        for read in step.streams:
            if is_broken(read, listed[read.name]) or read.name in unread:
                assert run.state.correction
                lost = f"a rebuild started the stream {read.name} again; use `{run.state.correction.command}`"
                run.move(lost=run.position.lost or lost)
                run.record_position()
                start_again(run, read, listed[read.name])
        return {name: stream.made_at for name, stream in find_streams(run, list(listed)).items()}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A stream is read as of BEGIN and a table as it is now, so the sources are copied as they were at BEGIN."""
        account = self._run.account
        for source, copy in self._copies.items():
            account.run(f"CREATE OR REPLACE TEMPORARY TABLE {copy} AS SELECT * FROM {source} LIMIT 0")
        for _ in range(TRIES):
            self._at_start = list(account.run(self._versions)[0][1:]) if self._copies else []
            with suppress(_Changed), account.transaction():
                self._copy()
                yield
                return
        raise StepFailed(f"{', '.join(self._copies)} changed all the time, so nothing was written; try again")

    def consume(self) -> None:
        run, step = self._run, self._step
        for read in step.streams:
            run.account.run(audit.drain(run.layout, read.name))
        # Only Append minds a row that comes twice.
        is_copied = self.reading_copies(step.first_sql) != step.first_sql
        reads_live = not is_copied and any(read.in_first_sql for read in step.streams)
        if reads_live and step.strategy.strategy == "Append" and self._has_changed():
            raise StepFailed("a stream's table changed while first_sql= read it, so nothing was written; try again")

    def _copy(self) -> None:
        account = self._run.account
        if not self._copies:
            return
        began, *versions = account.run(self._versions)[0]
        if versions != self._at_start:
            raise _Changed
        for source, copy in self._copies.items():
            account.run(f"INSERT INTO {copy} SELECT * FROM {source}")
        if self._has_changed():  # time travel is the second choice, since a table may keep no history
            for source, copy in self._copies.items():
                account.run(f"DELETE FROM {copy}")
                account.run(f"INSERT INTO {copy} SELECT * FROM {source} AT(TIMESTAMP => {constant(began)})")

    def _has_changed(self) -> bool:
        return list(self._run.account.run(self._versions)[0][1:]) != self._at_start

    def _refuse_other_streams(self) -> None:
        run, step = self._run, self._step
        assert step.declared
        listed: dict[str, Listed] = {}
        for name in {*step.declared.reads, *step.readiness.streams} - {step.table}:
            with suppress(Exception):  # not every schema can be listed
                listed |= list_streams(run.account.run, run.layout.database, [name])
        for name, stream in listed.items():
            if name not in self.stand_ins or str(stream.row["source_type"]).lower() == "stage":
                raise StepFailed(
                    f"it reads the stream {name}, whose earlier rows Piste cannot make again; only a Changes of this "
                    "pipeline, on a table or a view, can be rebuilt from"
                )


def _as_inserts(table: str) -> str:
    action, is_update, row_id = METADATA
    return f"(SELECT *, 'INSERT' AS {action}, FALSE AS {is_update}, UUID_STRING() AS {row_id} FROM {table})"
