"""Notes the changes that a reader of streams has missed, and starts a transform from the rows that exist."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, partial

from ...contract import audit, positions
from ...contract.descriptions import Description, StreamRead, Transform
from ...contract.kept_grants import Securable, with_note, without_note
from ...contract.positions import Positions, version_of
from ...contract.streams import Listed, consumed_by, consumed_by_code, first_gap, is_broken, last_success, list_streams
from ...sql.errors import StepFailed
from ...sql.quoting import literal
from ..context import Context
from ..task_run import Run
from .target_columns import has_rows
from .target_table import find_table, table_kind

METADATA = ("METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID")


def follow_streams(context: Context, step: Transform) -> None:
    """Notes any changes that the table has missed, and starts a new table from the rows that exist."""
    run = context.run
    # A view's step may have made its streams again since the gate saw them.
    at_gate = {read.name: None if read.of_view_step else run.state.streams.get(read.name) for read in step.streams}
    if context.target_has_rows and at_gate == _known(run, step.streams):
        return
    listed, table = find_streams(run, [read.name for read in step.streams]), find_table(run, step.table)
    created_at = table["created_on"].astimezone(UTC) if table else None
    if created_at and not run.position.serial:  # a gap stays with the table through a rename
        former = Positions(run.account.run(positions.of_table(run.layout, created_at))).values()
        run.move(lost=next((position.lost for position in former if position.lost), ""))
    last_success_at = cache(partial(succeeded_at, run))
    if created_at and not run.position.lost and (lost := first_gap(step, listed, run.position, last_success_at)):
        run.move(lost=lost, table_created_at=created_at)
    is_empty = not (table and has_rows(run, step.table))
    # A table that was emptied by hand, with nothing lost, may be a queue whose rows must not come again.
    if is_empty and (
        not created_at
        or run.position.lost
        or not (at := last_success_at() or run.position.ran_at)
        or (at < created_at and created_at != run.position.cloned_at)
    ):
        _start_over(context, step, listed)
        listed = find_streams(run, list(listed))
    elif any(is_broken(read, listed[read.name]) for read in step.streams):
        raise StepFailed(run.position.lost or "a stream does not follow its view yet; run all steps with --force")
    run.move(streams=_known(run, step.hook_streams) | _made_at(listed), filled=[step.table])


def note_missed_changes(run: Run, step: Description) -> None:
    """Only the user can make up for what their own code has missed. They say so by forcing the step by name."""
    state, reads, missed = run.state, consumed_by_code(step), run.position.missed
    if {read.name: state.streams.get(read.name) for read in reads} != _known(run, reads):
        listed = find_streams(run, [read.name for read in reads])
        missed = missed or first_gap(step, listed, run.position, partial(succeeded_at, run))
        run.move(streams=_known(run, consumed_by(step)) | _made_at(listed))
    if not reads or (state.force and state.steps and not state.chosen):
        missed = ""
    run.move(missed=missed)


def missed_changes(run: Run) -> list[str]:
    """The warnings of a step that runs though it lacks changes."""
    reasons = run.on_success.get("lost"), run.position.missed
    return [f"rows are missing, since {lost}" for lost in reasons if lost]


def _known(run: Run, reads: list[StreamRead]) -> dict[str, str]:
    return {read.name: run.position.streams[read.name] for read in reads if read.name in run.position.streams}


def _made_at(listed: dict[str, Listed]) -> dict[str, str]:
    return {name: stream.made_at for name, stream in listed.items()}


def succeeded_at(run: Run) -> datetime | None:
    return next((row[0] for row in run.account.run(last_success(run.layout, run.description.step))), None)


def find_streams(run: Run, names: list[str]) -> dict[str, Listed]:
    listed = list_streams(run.account.run, run.layout.database, names)
    if missing := [name for name in names if name not in listed]:
        raise StepFailed(f"the stream {missing[0]} is gone; run `pulumi up --refresh` to make it again")
    for stream in listed.values():  # a run may have been cut short in `replace_stream`
        _securable(run, stream).grant_noted(stream.row["comment"])
    return listed


def replace_stream(run: Run, stream: Listed, on: str, comment: str, *, initial_rows: bool = False) -> None:
    flags = " APPEND_ONLY = TRUE" if stream.row["mode"] == "APPEND_ONLY" else ""
    flags += " SHOW_INITIAL_ROWS = TRUE" if initial_rows else ""
    securable = _securable(run, stream)
    noted = with_note(without_note(comment)[0], securable.grants())
    run.account.run(f"CREATE OR REPLACE STREAM {stream.name} COPY GRANTS ON {on}{flags} COMMENT = {literal(noted)}")
    securable.grant_noted(noted)


def start_again(run: Run, read: StreamRead, stream: Listed, *, initial_rows: bool = False) -> None:
    on = f"{'VIEW' if read.of_view_step or stream.is_on_view else table_kind(run, read.source)} {read.source}"
    replace_stream(run, stream, on, stream.row["comment"] or "", initial_rows=initial_rows)


def _securable(run: Run, stream: Listed) -> Securable:
    return Securable("STREAM", stream.name, run.account.run, run.account.run, run.warnings.append)


@contextmanager
def transaction(run: Run, step: Transform) -> Iterator[None]:
    """The write's transaction. `first_sql` reads the streams' tables, so it stands for their changes so far."""
    covered = [read for read in step.streams if read.in_first_sql] if step.sql == step.first_sql else []
    versions = f"SELECT {', '.join(version_of(read.source) for read in covered)}"
    for read in covered:  # one that shows its initial rows gives only those at first
        run.account.run(audit.drain(run.layout, read.name))
    before = run.account.run(versions) if covered else None
    with run.account.transaction():
        yield
        for read in covered:
            run.account.run(audit.drain(run.layout, read.name))
        # A stream is read as of BEGIN, and a table as it is now. Only Append minds a row that is in both.
        appends = step.declared and step.declared.write and step.declared.write.strategy == "Append"
        if covered and appends and run.account.run(versions) != before:
            raise StepFailed(
                f"{covered[0].source} changed while first_sql= read it, so nothing was written; "
                "run again, or leave out first_sql=, since a new table starts from the rows that exist"
            )


def _start_over(context: Context, step: Transform, listed: dict[str, Listed]) -> None:
    run = context.run
    for read in step.streams:
        stream = listed[read.name]
        if is_broken(read, stream) or not (read.in_first_sql or _holds_every_row(run, read, stream)):
            start_again(run, read, stream, initial_rows=not read.in_first_sql)
        if has_rows(run, read.source):
            context.unread.append(read.name)
    if not context.unread:
        run.move(lost="")


def _holds_every_row(run: Run, read: StreamRead, stream: Listed) -> bool:
    """Whether reading the stream gives all of its source's rows, as when it is older than they are."""
    if str(stream.row["source_type"]).lower() not in ("table", "view", "dynamic table"):
        return True  # a stream on a stage cannot show what was there before it
    enough = ">=" if stream.row["mode"] == "APPEND_ONLY" else "="
    lacking = f"SELECT * FROM {read.source} MINUS SELECT * EXCLUDE ({', '.join(METADATA)}) FROM {read.name}"
    with suppress(Exception):  # not every type can be compared
        ((holds,),) = run.account.run(
            f"SELECT (SELECT COUNT(*) FROM {read.name}) {enough} (SELECT COUNT(*) FROM {read.source}) "
            f"AND (SELECT COUNT(*) FROM {read.name} WHERE METADATA$ACTION = 'DELETE') = 0 "
            f"AND (SELECT COUNT(*) FROM ({lacking})) = 0"
        )
        return bool(holds)
    return False
