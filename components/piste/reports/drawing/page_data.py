"""What the page's script is given. Steps refer to each other by position, and all text is printable."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from piste.client import times
from piste.client.lineage import lineage_of
from piste.client.model import Step
from piste.client.pipelines.history import RunRecord
from piste.client.pipelines.results import StepResult
from piste.compile.columns.lineage import TableColumn
from piste.compile.columns.relations import ANY, SAME
from piste.contract.descriptions import Handler, Load, Statements, TableWrite
from piste.reports.drawing.drawing import Drawing
from piste.reports.drawing.labels import distinct_labels
from piste.reports.drawing.layout import lay_out
from piste.sql.quoting import identifier
from piste.wording import first_of, printable

MAX_LINKS = 200_000  # between columns
MAX_FILES = 20
NAME_WIDTH = 44

Data = dict[str, Any]


def page_data(drawing: Drawing) -> Data:
    positions = {name: position for position, name in enumerate(drawing.steps)}
    parents = [[positions[parent] for parent in step.parents] for step in drawing.steps.values()]
    layout, labels, run = lay_out(parents), distinct_labels(drawing.steps, NAME_WIDTH), drawing.run
    failed_before = defaultdict(list)
    for attempt in run.failed_attempts if run else ():
        failed_before[attempt.task].append(attempt)
    steps = []
    for position, (name, step) in enumerate(drawing.steps.items()):
        data: Data = _step(step) | {"label": labels[name], "place": layout.places[position]}
        data["parents"] = [[parent, *layout.lanes.get((parent, position), ())] for parent in parents[position]]
        if run and (result := drawing.results.get(name)):
            data["result"] = _result(result, run, failed_before[result.task])
            data["result"] |= {"outcome": "waiting"} if drawing.is_waiting(name) else {}
        if causes := drawing.stopped_by.get(name):
            data["stoppedBy"] = [positions[cause] for cause in causes]
        if change := drawing.changes.get(name):
            data["change"] = {"what": change.what, "name": _lines(change.former_name), "sql": _lines(change.former_sql)}
        if fresh := drawing.freshness.get(name):
            data["table"] = {"state": fresh.state, "reason": _lines(fresh.reason), "at": _shown(fresh.ran_at, drawing)}
        steps.append(data)
    columns = _columns(drawing, positions)
    too_many = f"Columns are left out, as they have over {MAX_LINKS:,} links; use `piste lineage`."
    return {
        "steps": steps,
        "critical": [positions[name] for name in drawing.critical_path],
        "run": run and _run(drawing, run),
        "now": _shown(drawing.now, drawing),
        "columns": columns,
        "unknown": [*map(_lines, drawing.unknown), *([] if columns else [too_many])],
    }


def _step(step: Step) -> Data:
    described, declared = step.description, step.declared
    facts = {
        "Reads": declared.reads if declared else (),
        "Writes": declared.writes if declared else (),
        "When": [step.condition] if step.condition else (),
    }
    if isinstance(described, TableWrite):
        write = described.strategy
        facts["Strategy"] = [f"{write.strategy} by {', '.join(write.key)}" if write.key else write.strategy]
    if isinstance(described, Load):
        facts |= {"Takes": described.files, "Types": [f"{each.column} {each.type}" for each in described.fields]}
    if isinstance(described, TableWrite | Statements):
        facts["Checks"] = [check.name for check in described.checks]
    if isinstance(described, Handler):
        facts["Calls"] = [described.procedure]
    facts["Task"] = [step.task] if step.task else ()
    return {
        "name": printable(step.name),
        "kind": step.kind,
        "sql": _lines(step.sql),
        "facts": [[title, _lines("\n".join(values))] for title, values in facts.items() if values],
    }


def _run(drawing: Drawing, run: RunRecord) -> Data:
    def named(results: Iterable[StepResult]) -> list[Data]:
        return [{"name": printable(result.name), "result": _result(result, run)} for result in results]

    end = run.ended_at or drawing.now
    return {
        "id": printable(run.id),
        "outcome": run.outcome,
        "began": _shown(run.started_at, drawing),
        "window": run.window and times.shown_window(run.window, drawing.zone),
        "cause": run.correction or run.cause,
        "seconds": end and (end - run.started_at).total_seconds(),
        "error": _lines(run.error or ""),
        "reason": _lines(run.reason or ""),
        "tasks": named(run.own_tasks),
        "removed": named(drawing.removed),
    }


def _result(result: StepResult, run: RunRecord, failed_before: Sequence[StepResult] = ()) -> Data:
    """Without what is empty."""
    data = {
        "outcome": result.outcome,
        "start": result.started_at and round((result.started_at - run.started_at).total_seconds(), 3),
        "seconds": result.seconds,
        "rows": result.rows,
        "files": [*map(printable, first_of(result.files, MAX_FILES))],
        "error": _lines(result.error or ""),
        "reason": _lines(result.reason or ""),
        "returned": _lines(result.returned or ""),
        "warnings": [*map(_lines, result.warnings)],
        "failedBefore": [_result(attempt, run) for attempt in failed_before],
    }
    return {key: value for key, value in data.items() if value or value == 0}


def _columns(drawing: Drawing, positions: dict[str, int]) -> Data | None:
    """The links between columns, which the script follows as `Lineage` does. None if there are too many.

    All of a column's lineage for each column would grow with the square of the steps.
    """
    lineage = lineage_of(drawing.steps.values(), drawing.database)
    links = list(islice((link for step in lineage.steps.values() for link in step.links()), MAX_LINKS + 1))
    if len(links) > MAX_LINKS:
        return None
    names: dict[str, int] = {}

    def number(name: str) -> int:
        return names.setdefault(printable(name), len(names))

    def column(name: str) -> int:
        return number(name if name in (ANY, SAME) else identifier(name))

    def end(at: TableColumn) -> tuple[int, int]:
        return number(at.table), column(at.column)

    tables = []
    for table, written in lineage.tables.items():
        described = drawing.steps[written.step].description
        masked = described.protection.masked.get(table, ()) if described else ()
        known = {"columns": [*map(column, written.columns)], "masked": [*map(column, masked)]}
        tables.append({"name": number(table), "step": positions[written.step], "complete": written.is_complete} | known)
    packed = []
    for link in links:
        flags = int(link.sure), int(link.role == "value" and lineage.is_of_rest(link))
        packed.append([*end(link.source), *end(link.target), positions[link.step], number(link.role), *flags])
    opaque = [positions[name] for name in lineage.opaque_steps]
    return {"names": list(names), "tables": tables, "links": packed, "opaque": opaque}


def _shown(moment: datetime | None, drawing: Drawing) -> str | None:
    return f"{times.shown(moment, drawing.zone)} {drawing.zone}" if moment else None


def _lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n"))
