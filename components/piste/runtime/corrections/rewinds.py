"""Makes readers' streams again where a restore needs them. DDL commits, so this follows the restore's transaction."""

from dataclasses import replace
from datetime import UTC, datetime

from ...contract import positions
from ...contract.layout import POSITIONS
from ...contract.positions import PIPELINE, Positions, Rewind
from ...contract.restoring.past import NO_HISTORY, at
from ...contract.restoring.survey import held
from ...contract.streams import Listed, list_streams
from ...sql.errors import code_of, message_of
from ...sql.privileges import MISSING_CODES
from ..steps.streams import find_streams, replace_stream
from ..task_run import Run
from .aside import Aside, declared_types


def rewind_streams(run: Run, *, is_late: bool = False) -> list[str]:
    """Does what the pipeline's position owes, and gives a warning for each reader that must be held after all.

    `is_late` says that the restore was cut short, so that its tables may have been changed since.
    """
    if not (rewinds := run.position.rewinds):
        return []
    names, steps = [each["stream"] for each in rewinds], {each["step"] for each in rewinds}
    there = list(list_streams(run.account.run, run.layout.database, names))  # a deploy may have removed one since
    listed, found = find_streams(run, there), Positions(run.account.run(positions.select(run.layout, steps)))
    warnings = []
    for rewind in (each for each in rewinds if each["stream"] in listed):
        if why := _rewind(run, rewind, listed[rewind["stream"]], is_late):
            step = rewind["step"]
            found[step] = held(found[step], run.layout, step, f"the stream {rewind['stream']} cannot go back: {why}")
            warnings.append(f"{step} is held: {found[step].held}")
    listed = find_streams(run, there)
    for step, stream in ((each["step"], each["stream"]) for each in rewinds if each["stream"] in listed):
        found[step] = replace(found[step], streams=found[step].streams | {stream: listed[stream].made_at})
    found[PIPELINE] = pipeline = replace(run.position, rewinds=[], correction="")
    run.insert({POSITIONS: [found[name].row(name) for name in (*steps, PIPELINE)]})
    run.position = replace(pipeline, serial=pipeline.serial + 1)
    if is_late:  # so that a restore to before this run finds that one finished
        run.started_at = run.account.run("SELECT CURRENT_TIMESTAMP()")[0][0].astimezone(UTC)
    return warnings


def _rewind(run: Run, rewind: Rewind, stream: Listed, is_late: bool) -> str:
    """Gives the reason if the stream is not right afterwards."""
    if not stream.base_tables:
        return "its table is gone"
    offset = f" {at(datetime.fromisoformat(rewind['at']))}" if rewind["at"] else ""
    try:
        if is_late and not offset and rewind["rows"] == 0 and _has_changed(run, stream):
            return "its table changed before the restore had finished"
        on = f"{str(stream.row['source_type']).upper()} {stream.row['table_name']}{offset}"
        replace_stream(run, stream, on, stream.row["comment"] or "")
    except Exception as error:
        if code_of(error) in NO_HISTORY:
            return "time travel does not reach back to its offset"
        if code_of(error) in MISSING_CODES:  # which no later gate would get past either
            return message_of(error)
        raise
    # Of rows that are equal, the restore may have kept others than the stream knew.
    if offset and 0 <= rewind["rows"] != run.account.run(f"SELECT COUNT(*) FROM {stream.name}")[0][0]:
        return "it has other changes than those that waited"
    return ""


def _has_changed(run: Run, stream: Listed) -> bool:
    moment = run.position.restored_to
    assert moment
    asides = (
        Aside(run, table, declared_types(run, table), f"(SELECT * FROM {table} {at(moment)})")
        for table in stream.base_tables
    )
    return any(aside.differs() for aside in asides)
