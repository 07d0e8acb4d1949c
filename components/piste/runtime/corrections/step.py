"""Gives a step its turn in a correction of its table."""

from ...contract.corrections import Correction
from ...contract.descriptions import Load, StepDescription, TableWrite, Transform
from ...sql.errors import StepFailed
from ..context import Context
from ..steps.readiness import position_on_success, watch_for_edits
from ..steps.writing import run_after_commit
from ..task_run import Report, Run
from .load import rebuild_load
from .progress import drop_own
from .rebuild import rebuild_transform


def correct_step(context: Context, step: StepDescription, correction: Correction, definition: str) -> Report:
    """No condition stops it. Each case ends its transaction with `holds.record_correction`.

    If `context.earlier` is set, an earlier attempt has committed, and only what comes after that is left.
    """
    run, declared = context.run, step.declared
    assert declared
    match correction.kind, step:
        case "accept", TableWrite():
            return _accept(run, declared.logic)
        case "rebuild" | "unload", Transform() if context.earlier is not None:
            drop_own(run, step.table)
            run_after_commit(run, step)
            run.record(report := Report(value=context.earlier))
            return report
        case "rebuild" | "unload", Transform():
            watch_for_edits(context, step)
            run.on_success = position_on_success(context, step, declared, definition) | {"logic": declared.logic}
            return rebuild_transform(run, step, correction)
        case "rebuild" | "unload", Load():
            watch_for_edits(context, step)
            run.on_success = position_on_success(context, step, declared, definition)
            return rebuild_load(run, step, correction, context.earlier)
    raise StepFailed(f"this runtime cannot {correction.kind} a {step.kind} step; run `pulumi up`")


def _accept(run: Run, logic: list[str]) -> Report:
    """The step has not run, so only what stood against its rows leaves its position."""
    run.move(logic=logic, held="", behind="" if run.position.held else run.position.behind)
    run.record(report := Report(skipped=True, value="0", details={"reason": "its rows stay as they are"}))
    return report
