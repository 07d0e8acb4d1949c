"""One task's part in a run, and how it records what it did."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..contract import audit, edits
from ..contract.audit import FAILED, MAX_ERROR_LENGTH, NOW, SKIPPED, SUCCEEDED, Computed, runs
from ..contract.descriptions import Declared, Description, TableWrite
from ..contract.layout import AUDIT, FILES, POSITIONS, Layout
from ..contract.positions import MIXED, PIPELINE, Position, failure_reason, version_of
from ..contract.run_state import RunState
from ..contract.schedules import EPOCH, Window
from ..sql.binding import RUN_ID, WINDOW_END, WINDOW_START, bound
from ..sql.quoting import Value, literal
from .account import Account

if TYPE_CHECKING:
    from snowflake.snowpark import Row

Rows = Mapping[str, Sequence[Mapping[str, Any]]]  # by the table that they go to


@dataclass
class Report:
    """What a step did. `value` is what its task returns."""

    rows: dict[str, int] = field(default_factory=dict)  # by action
    files: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    value: str = ""
    skipped: bool = False
    warnings: list[str] = field(default_factory=list)  # what was passed over
    behind: str = ""  # why its table is still behind, though the step has not failed

    @property
    def wrote(self) -> bool:
        return any(self.rows.get(action) for action in ("inserted", "updated", "deleted"))


@dataclass
class Run:
    """One task's part in one run of a pipeline."""

    account: Account
    description: Description
    layout: Layout
    id: str
    group_id: str
    task: str
    started_at: datetime
    window: Window
    state: RunState = field(default_factory=RunState)
    failed_before: bool = False  # whether this task is being retried
    root_id: str = ""
    scheduled_at: datetime = EPOCH  # of the graph's first attempt, as Piste's own tasks know it
    table: tuple[datetime, int] | None = None  # when a load's was made, and its rows, if the task's start has told
    version_found: str | None = None  # of its table, if edits of that are watched; empty once it is altered
    form: str = ""  # a digest of the DDL that a transform depends on, as its task began
    sources_as_declared: bool = False  # whether what it reads is known to have no policy but the program's
    position: Position = field(default_factory=Position)  # the step's, or the pipeline's in Piste's own tasks
    position_changed: bool = False  # so that it is recorded even if no step succeeds
    on_success: dict[str, Any] = field(default_factory=dict)  # what the step's success changes in its position
    warnings: list[str] = field(default_factory=list)  # from before the step has a report
    later: list[Window] = field(default_factory=list)  # what the step has written after this window
    has_more: bool = False  # whether the step has another window to write in this run

    @property
    def position_key(self) -> str:
        return self.description.step if self.description.declared else PIPELINE

    def move(self, **changes: Any) -> None:
        """Changes the position, for the next record to keep."""
        moved = replace(self.position, **changes)
        self.position, self.position_changed = moved, self.position_changed or moved != self.position

    @property
    def values(self) -> dict[str, Value]:
        """What users' SQL can name."""
        own = {WINDOW_START: self.window.start, WINDOW_END: self.window.end, RUN_ID: self.id}
        return {**self.state.parameters, **self.state.values, **own}

    def execute(self, sql: str) -> list["Row"]:
        """Runs SQL that may name the run's values."""
        statement, binds = bound(sql, self.values)
        return self.account.run(statement, *binds)

    def alter(self, statement: str) -> None:
        """Runs DDL on the step's own table."""
        self.form = self.form and "altered"  # which matches no digest, so the next run looks at the table again
        self.version_found = self.version_found and ""
        self.account.run(statement)

    def task_history(self) -> str:
        """This graph run's rows in TASK_HISTORY, as SQL to follow FROM."""
        given = f"ROOT_TASK_ID => {literal(self.root_id)}, {runs.scheduled_since(self.scheduled_at)}"
        history = f"INFORMATION_SCHEMA.TASK_HISTORY({given}, RESULT_LIMIT => 10000)"
        return f"TABLE({history}) WHERE GRAPH_RUN_GROUP_ID = {literal(self.group_id)}"

    def continue_from(self, gate: "Row") -> None:
        """Takes the run's id, window and state from a gate's audit row."""
        self.id = gate["RUN_ID"]
        self.window = Window(gate["WINDOW_START"].astimezone(UTC), gate["WINDOW_END"].astimezone(UTC))
        self.state = RunState.in_details(json.loads(gate["DETAILS"] or "{}"))

    def record(self, report: Report, also: Rows | None = None, **overrides: Any) -> None:
        """Inserts this task's audit row and new position, in the open transaction if there is one."""
        rows = {table: list(found) for table, found in (also or {}).items()}
        rows.setdefault(AUDIT, []).append(self.audit_row(report) | overrides)
        # A failure with no counts has committed nothing.
        may_have_written = self.version_found is not None and bool(report.rows or not (report.error or report.skipped))
        if may_have_written:
            self.move(version_found=self.version_found, task_began_at=self.started_at, task_ended_at=None)
        if position := self._position_after(report):
            rows.setdefault(POSITIONS, []).append(row := position.row(self.position_key))
            if may_have_written and self.account.in_transaction and isinstance(self.description, TableWrite):
                row["STATE"] = edits.checked_before_commit(row["STATE"], self.description.table)
            self.position = replace(self.position, serial=position.serial + 1)
        self.insert(rows)

    def record_position(self, report: Report | None = None) -> None:
        """Inserts only the position: as it stands, or as that report leaves it."""
        position = (report and self._position_after(report)) or self.position
        self.insert({POSITIONS: [position.row(self.position_key)]})
        self.position = replace(self.position, serial=position.serial + 1)

    def audit_row(self, report: Report) -> dict[str, Any]:
        details = {"value": report.value, "warnings": report.warnings, "behind": report.behind, "more": self.has_more}
        return {
            "KIND": self.description.kind,
            "STEP": self.description.step,
            "OUTCOME": FAILED if report.error else SKIPPED if report.skipped else SUCCEEDED,
            "STARTED_AT": self.started_at,
            "ENDED_AT": NOW,
            **{f"ROWS_{action.upper()}": count for action, count in report.rows.items()},
            "FILES": report.files or None,
            "ERROR": report.error and report.error[:MAX_ERROR_LENGTH],
            "DETAILS": report.details | {name: value for name, value in details.items() if value} or None,
            "TASK": self.task,
        }

    def record_files(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.insert({FILES: [{"RECORDED_AT": NOW, **row} for row in rows]})

    def insert(self, rows: Rows) -> None:
        """Adds rows to the pipeline's own tables, with what all of this run's rows have in common."""
        common = {"GRAPH_RUN_GROUP_ID": self.group_id, "WINDOW_START": self.window.start, "WINDOW_END": self.window.end}
        filled = {
            table: [{"RUN_ID": self.id, **(common if table == AUDIT else {}), **row} for row in found]
            for table, found in rows.items()
        }
        for statement in audit.inserts(self.layout, filled):
            self.account.run(statement)

    def _position_after(self, report: Report) -> Position | None:
        position, declared = self.position, self.description.declared
        if report.error and declared and declared.kind == "transform" and self.state.corrects(self.description.step):
            return None  # a rebuild records its position with its rows, so one that fails leaves nothing owed
        if declared:
            position = replace(position, logic=_logic_after(position, declared, report.wrote))
        if not declared or report.skipped:
            return position if self.position_changed or position != self.position else None
        # An attempt that died may have written what this one then found unchanged.
        if report.wrote or (not report.error and (position.behind or declared.kind in ("sql", "python"))):
            position = replace(position, changed_at=self.started_at)
        if report.error:
            return replace(position, settled=False, behind=failure_reason(report.error))
        position = replace(position, **self.on_success, ran_at=self.started_at, behind=report.behind)
        position = replace(position, warned=has_warned(report.details.get("expectations", ())))
        return replace(position, target_version=Computed(version_of(position.target)) if position.target else None)


def has_warned(results: Iterable[Mapping[str, Any]]) -> bool:
    return any(result["outcome"] == "warned" for result in results)


def _logic_after(position: Position, declared: Declared, wrote: bool) -> list[str]:
    """Until a row is written by new logic, going back to the old one leaves the table whole."""
    if not position.has_other_logic(declared.logic):
        return declared.logic
    if not wrote:
        return position.logic
    replaces_all = (
        declared.write and declared.write.strategy == "Overwrite" and declared.writes[0] not in declared.reads
    )
    return declared.logic if replaces_all else MIXED
