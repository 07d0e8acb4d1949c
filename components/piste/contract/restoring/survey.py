"""All that a restore would change, and what it refuses. This only reads."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from ...sql.errors import StepFailed
from ...sql.stages import Runner
from ..audit import restores
from ..corrections import rebuild_command
from ..descriptions import Description, Load, StreamRead, StreamReader, TableWrite
from ..file_paths import matches, origin
from ..layout import DELETES, FILES, REJECTS, Layout
from ..positions import PIPELINE, Position, Rewind
from ..schedules import moment_label
from ..streams import Listed, list_streams
from .files import FilesThen, files_then
from .past import OutOfReach, Past, starts_of
from .streams import CannotRewind, StreamsThen
from .tables import TableThen, own_rows, table_then

STARTS_OVER = "a restore went back to before its first rows; the next run fills it from the rows that exist"


@dataclass
class Survey:
    past: Past
    steps: dict[str, Description]
    tables: dict[str, TableThen] = field(default_factory=dict)  # by step
    records: dict[str, str] = field(default_factory=dict)  # its own tables, each with a query for its rows
    files: FilesThen = field(default_factory=FilesThen)
    positions: dict[str, Position] = field(default_factory=dict)  # those that go back, as they are to be
    streams: dict[str, Listed] = field(default_factory=dict)
    rewinds: list[Rewind] = field(default_factory=list)
    holds: dict[str, str] = field(default_factory=dict)  # the steps that cannot be put right, and why

    @property
    def losses(self) -> dict[str, str]:
        return {name: table.lacking for name, table in self.tables.items() if table.lacking}


def survey(account: Runner, layout: Layout, steps: Sequence[Description], run: str) -> Survey:
    """Finds what a restore would change. Raises StepFailed if the pipeline cannot go back to before that run."""
    if not (moment := starts_of(account.run(restores.starts(layout, run=run))).get(run)):
        raise StepFailed(f"the audit does not say when run {run[:40]} began; choose another with `piste history`")
    try:
        found = _within_reach(account, layout, steps, moment)
    except OutOfReach as error:
        raise StepFailed(f"nothing was changed, because {error}; {_earliest(account, layout, steps, moment)}") from None
    _set_positions_back(found)
    _set_streams_back(found)
    for name, why in found.holds.items():
        found.positions[name] = held(found.positions[name], layout, name, why)
    return found


def held(position: Position, layout: Layout, step: str, why: str) -> Position:
    reason = f"a restore could not put it right ({why}); use `{rebuild_command(layout.pipeline, step)} --downstream`"
    return replace(position, settled=False, held=reason, may_accept=False, behind=reason)


def _within_reach(account: Runner, layout: Layout, steps: Sequence[Description], moment: datetime) -> Survey:
    past = Past(account.run, layout, moment)
    found = Survey(past, {step.step: step for step in steps})
    if PIPELINE not in past.positions_then and past.row(restores.any_run_before(layout, moment)):
        raise OutOfReach("the runs before that one kept no positions, as under an earlier release")
    moved_in = {row["STEP"] for row in past.query(restores.steps_moved_in(layout))}
    for step in (step for step in steps if isinstance(step, TableWrite)):
        then = past.positions_then[_name_then(past, step)]
        if step.step in moved_in and not then.serial:
            raise OutOfReach(f"another pipeline wrote {step.table} at {past.label}")
        if table := table_then(past, step, then):
            found.tables[step.step] = table
    for own in (DELETES, REJECTS, FILES):
        found.records |= own_rows(past, layout.name(own))
    if (table_of_files := layout.name(FILES)) in found.records:
        found.files = files_then(past, account, found.records[table_of_files])
        found.records[table_of_files] = found.files.records(table_of_files, found.records[table_of_files])
    return found


def _earliest(account: Runner, layout: Layout, steps: Sequence[Description], moment: datetime) -> str:
    later = list(starts_of(account.run(restores.starts(layout, after=moment))).items())

    def works(run: tuple[str, datetime]) -> bool:
        try:
            _within_reach(account, layout, steps, run[1])
        except OutOfReach:
            return False
        return True

    if (place := bisect_left(later, True, key=works)) == len(later):
        return f"no run can be restored, so use `piste rebuild {layout.pipeline.lower()}`"
    return f"the earliest that works is --before {later[place][0]}, which began at {moment_label(later[place][1])}"


def _name_then(past: Past, step: Description) -> str:
    """Under which the step had its position. One whose table was renamed since had another."""
    names = [step.step, *_other_names(past, step)]
    ran = [name for name in names if past.positions_then[name].ran_at]
    return max(ran, key=lambda name: past.positions_then[name].ran_at or past.moment, default=step.step)


def _other_names(past: Past, step: Description) -> list[str]:
    former = step.declared.renamed_from.replace('"', "").lower() if step.declared else ""
    created_at = past.positions_now[step.step].table_created_at
    return [
        name
        for name, position in past.positions_now.items()
        if name != step.step
        and ((former and name.lower() == former) or (created_at and position.table_created_at == created_at))
    ]


def _set_positions_back(found: Survey) -> None:
    """A Sql or Python step keeps its own unless all that it writes goes back, or it would write its windows twice."""
    past, restored = found.past, {table.step.table for table in found.tables.values()}
    for name, step in found.steps.items():
        writes = step.declared.writes if step.declared and step.declared.kind == "sql" else []
        if not (isinstance(step, TableWrite) or (writes and restored.issuperset(writes))):
            continue
        then = past.positions_then[_name_then(past, step)]
        for each in (name, *(other for other in _other_names(past, step) if other not in found.steps)):
            found.positions[each] = _with_what_stays(then, past.positions_now[each])
        if isinstance(step, Load):
            claims = [origin(place.path).claim for place in found.files.again if matches(place.path, step.files)]
            latest = max([past.positions_now[name].requeued_to, *claims])
            found.positions[name] = replace(found.positions[name], requeued_to=latest)
    found.holds |= found.losses
    now = past.positions_now[PIPELINE]
    found.positions[PIPELINE] = replace(
        _with_what_stays(past.positions_then[PIPELINE], now),
        settled=False,
        has_started=now.has_started,
        trimmed_at=now.trimmed_at,
        archive_trimmed_to=now.archive_trimmed_to,
    )


def _with_what_stays(then: Position, now: Position) -> Position:
    """Rows go back, and a table's identity and columns do not. Windows are owed from the first that ever was."""
    return replace(
        then,
        serial=now.serial,
        origin=then.origin or now.origin,
        table_created_at=now.table_created_at or then.table_created_at,
        columns=now.columns or then.columns,
        renamed=now.renamed,
        shape="",
        form="",
    )


def _set_streams_back(found: Survey) -> None:
    past = found.past
    readers = {
        name: step
        for name, step in found.steps.items()
        if isinstance(step, StreamReader) and step.streams and name in found.positions
    }
    if not readers:
        return
    names = [read.name for step in readers.values() for read in step.streams]
    found.streams = list_streams(past.query, past.layout.database, names)
    streams = StreamsThen(past, found.streams, [table.name for table in found.tables.values()])
    for name, step in readers.items():
        for read in step.streams:
            if read.name not in found.streams:
                raise StepFailed(f"the stream {read.name} is gone; run `pulumi up --refresh` to make it again")
            if rewind := _rewind(found, streams, step, read):
                found.rewinds.append(rewind)
        # Until a stream has been made again, that must not pass for a loss of its changes.
        moved = {rewind["stream"] for rewind in found.rewinds}
        kept = {stream: at for stream, at in found.positions[name].streams.items() if stream not in moved}
        found.positions[name] = replace(found.positions[name], streams=kept)


def _rewind(found: Survey, streams: StreamsThen, step: StreamReader, read: StreamRead) -> Rewind | None:
    past, name = found.past, step.step
    then, table = past.positions_then[_name_then(past, step)], found.tables.get(name)
    from_now = Rewind(step=name, stream=read.name, at="", rows=-1)
    had_not_begun = isinstance(step, TableWrite) and not (table and table.rows_then) and (then.lost or not then.ran_at)
    if had_not_begun and found.streams[read.name].base_tables:
        found.positions[name] = replace(found.positions[name], lost=STARTS_OVER if table else "")
        return from_now
    try:
        if any(each["step"] == name for each in past.positions_then[PIPELINE].rewinds):
            raise CannotRewind("an earlier restore had not finished with it then")
        return streams.rewind(name, read, then, past.positions_now[name])
    except CannotRewind as why:
        found.holds.setdefault(name, f"the stream {read.name} cannot go back: {why}")
        return from_now if streams.restored_under(read) else None
