"""The JSON forms of results. Monitors read them, so keys are added and never changed."""

from dataclasses import asdict
from typing import Any

from piste.client import BackfillResult, RunRecord, RunResult, Status, StepResult
from piste.contract.audit import FAILED
from piste.contract.schedules import Window

Document = dict[str, Any]


def of_result(pipeline: str, result: RunResult) -> Document:
    return {
        "pipeline": pipeline,
        **_run(result),
        "started_at": result.gate.started_at,
        "error": "\n".join(f"{step.name}: {step.error}" for step in result.failures) or None,
        "attempts": result.attempts,
        "warnings": result.warnings,
        "unmatched": {"count": result.unmatched_count, "files": [_stray(each) for each in result.unmatched_files]},
    }


def of_record(record: RunRecord) -> Document:
    return {
        **_run(record),
        **{key: getattr(record, key) for key in ("started_at", "ended_at", "cause", "complete", "partial", "error")},
        "correction": record.correction,
    }


def of_backfill(pipeline: str, result: BackfillResult) -> Document:
    return {
        "pipeline": pipeline,
        "outcome": result.outcome,
        "windows": [{**vars(each), "window": _window(each.window)} for each in result.windows],
        "failure": of_result(pipeline, result.failure) if result.failure else None,
    }


def of_status(status: Status) -> Document:
    plain = ("state", "reason", "trigger", "zone", "now", "next_run", "executing", "suspended_steps")
    return {
        "pipeline": status.name,
        "healthy": not status.problems,
        "problems": status.problems,
        "warnings": status.warnings,
        **{key: getattr(status, key) for key in plain},
        "in_flight": [run.id for run in status.in_flight],
        "runs": [of_record(run) for run in status.runs],
        "failed_windows": [_window(window) for window in status.failed_windows],
        **{key: asdict(getattr(status, key)) for key in ("waiting", "unmatched", "rejected")},
        "streams": [asdict(stream) for stream in status.streams],
        "behind": [asdict(step) for step in status.behind],
        **({"clone": asdict(status.clone)} if status.clone else {}),
        "old_logic": list(status.old_logic),
        "unfinished_correction": status.unfinished,
    }


def _run(run: RunResult | RunRecord) -> Document:
    return {
        "id": run.id,
        "outcome": run.outcome,
        "reason": run.reason,
        "window": _window(run.window),
        "seconds": run.seconds,
        "steps": [_step(step) for step in (*run.steps, *(task for task in run.own_tasks if task.outcome == FAILED))],
    }


def _step(step: StepResult) -> Document:
    keys = ("name", "task", "outcome", "reason", "started_at", "seconds", "rows", "files", "error", "warnings")
    return {**{key: getattr(step, key) for key in keys}, "returned": step.details.get("value")}


def _window(window: Window | None) -> Document | None:
    return window._asdict() if window else None


def _stray(stray: dict[str, str]) -> Document:
    return {"name": stray["file"], "reason": stray["reason"]}
