"""Records a corrected table, and holds the steps that keep rows which were made from it."""

from dataclasses import replace

from ...contract import positions
from ...contract.corrections import DONE, rebuild_command
from ...contract.layout import POSITIONS
from ...contract.positions import Positions
from ...sql.quoting import parse_name
from ..task_run import Report, Run

_OF_ROWS = (
    *("logic", "changed_at", "may_accept"),
    *("version_found", "task_began_at", "task_ended_at", "edited_at", "rebuilt_at"),
)


def record_correction(run: Run, report: Report) -> None:
    """Belongs in the transaction that changes the table, so that no step below it can miss the change."""
    correction, step = run.state.correction, run.description.step
    assert correction
    rows = []
    if report.wrote and (below := correction.holds.get(step)):
        found = Positions(run.account.run(positions.select(run.layout, below)))
        for name in below:
            command = rebuild_command(run.layout.pipeline, name)
            why = (
                f"its rows were made before {step} was {DONE[correction.kind]}; "
                f"use `{command} --downstream`, or keep them with `{command} --accept`"
            )
            rows.append(
                replace(found[name], settled=False, held=why, may_accept=True, behind=why, rebuilt={}).row(name)
            )
    run.on_success |= {"held": "", "rebuilt": {}} | ({"corrected_at": run.started_at} if report.wrote else {})
    report.details["correction"] = correction.kind
    run.record(report, also={POSITIONS: rows})


def hold(run: Run, why: str) -> None:
    """Keeps ordinary runs from the step until a correction of it is recorded."""
    run.move(settled=False, held=why, may_accept=False, behind=why)
    run.record_position()


def follow_rename(run: Run, former_table: str) -> None:
    """What stands against a table's rows stays with it under a new name."""
    former = parse_name(former_table)[-2:]
    for step, position in Positions(run.account.run(positions.select(run.layout))).items():
        if position.logic and ("PUBLIC", *parse_name(step))[-2:] == former:
            held = position.held.replace(f" {step} --", f" {run.description.step} --")
            run.move(held=held, **{name: getattr(position, name) for name in _OF_ROWS})
