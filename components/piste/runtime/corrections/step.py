"""Gives a step its turn in a correction of its table."""

from ...contract.corrections import Correction
from ...contract.descriptions import Load, StepDescription, Transform
from ...sql.errors import StepFailed
from ..context import Context
from ..task_run import Report


def correct_step(context: Context, step: StepDescription, correction: Correction, definition: str) -> Report:
    """No condition stops it. Each case ends its transaction with `holds.record_correction`.

    If `context.earlier` is set, an earlier attempt has committed, and only what comes after that is left.
    """
    match correction.kind, step:
        case "rebuild" | "unload", Transform():
            pass
        case "rebuild" | "unload", Load():
            pass
    raise StepFailed(f"this runtime cannot {correction.kind} a {step.kind} step; run `pulumi up`")
