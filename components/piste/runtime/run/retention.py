"""Removes what is past the pipeline's retention from the archive and the audit, in the first run of a day."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime

from ...contract import file_paths
from ...contract.audit import retention
from ...contract.descriptions import Gate
from ...contract.layout import ARCHIVE, POSITIONS
from ...contract.positions import PIPELINE
from ...contract.schedules import EPOCH
from ...sql.errors import message_of
from ...sql.quoting import stage_path
from ...sql.stages import list_files
from ..task_run import Run

MAX_REMOVALS = 40  # statements in one run; the rest are the next day's
_LISTED_TO = timedelta(seconds=1)  # LIST cuts off the rest


def trim(run: Run, gate: Gate) -> list[str]:
    """Applies the retention, once a day.

    Gives warnings, since what cannot be removed must not keep data from flowing.
    """
    now = run.started_at
    if not (gate.archive_days or gate.audit_days) or (run.position.trimmed_at or EPOCH).date() == now.date():
        return []
    run.move(trimmed_at=now)
    warnings = []
    for what, days, remove in (("archive", gate.archive_days, _trim_archive), ("audit", gate.audit_days, _trim_audit)):
        try:
            if days:
                remove(run, gate, now - timedelta(days))
        except Exception as error:
            warnings.append(f"the {what} could not be trimmed, which is tried again tomorrow: {message_of(error)}")
    return warnings


def _trim_audit(run: Run, gate: Gate, before: datetime) -> None:
    run.account.run(retention.trim(run.layout, before, has_files=bool(gate.claims)))


def _trim_archive(run: Run, gate: Gate, before: datetime) -> None:
    """Files go by the day of their claim, with which their paths begin, once all of that day's are old enough."""
    archive = run.layout.name(ARCHIVE)
    is_due: dict[str, bool] = defaultdict(lambda: True)
    for path, stamp in list_files(run.account, archive).items():
        if day := file_paths.day_folder(path):
            is_due[day] &= parsedate_to_datetime(stamp.modified) < before
    months = {day[:-2] for day in is_due} - {day[:-2] for day in is_due if not is_due[day]}
    months.discard(file_paths.day_folder(file_paths.time_folder(before))[:-2])
    prefixes = sorted(months | {day for day in is_due if is_due[day] and day[:-2] not in months})[:MAX_REMOVALS]
    if not prefixes:
        return
    # Recorded first, so that a replay never takes what is left for the whole.
    run.move(archive_trimmed_to=max(before + _LISTED_TO, run.position.archive_trimmed_to or EPOCH))
    run.insert({POSITIONS: [run.position.row(PIPELINE)]})
    run.position = replace(run.position, serial=run.position.serial + 1)
    for prefix in prefixes:
        run.account.run(f"REMOVE {stage_path(archive, prefix)}")
