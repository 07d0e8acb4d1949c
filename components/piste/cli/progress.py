"""Shows runs and their steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from zoneinfo import ZoneInfo

from piste.cli.terminal import note, say, warn, working
from piste.client import Run, RunResult, StepResult, times
from piste.client.pipelines.history import RUNNING
from piste.client.pipelines.results import NOT_RUN
from piste.contract.audit import FAILED, KEPT_IN_RESULT, SKIPPED, SUCCEEDED
from piste.wording import counted

MAX_NAME_WIDTH = 48
MAX_LISTED = 20

MARKS = {
    SUCCEEDED: ("✓", "green"),
    FAILED: ("✗", "red"),
    SKIPPED: ("-", "yellow"),
    NOT_RUN: ("·", "dim"),
    RUNNING: ("…", "cyan"),
}


def note_waiting() -> None:
    note("Waiting for the run in flight to end.")


@contextmanager
def watching() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note("Stopped watching. A run that has started goes on in Snowflake; `piste cancel` stops it.")
        raise


def follow(run: Run) -> RunResult:
    """Shows each step as it ends. Those that the run was not asked for are only counted."""
    width, steps, attempt = name_width(run.step_names), run.steps(), run.last_part.attempt
    failed: set[str] = set()
    while True:
        with working("Running"):
            step = next(steps, None)
        if step is None:
            break
        if step.name in failed and run.last_part.attempt > attempt:
            attempt = run.last_part.attempt
            say((f"  Attempt {attempt}", "dim"))
        if step.outcome == FAILED:
            failed.add(step.name)
        if not (run.gate and run.gate.outcome == SKIPPED) and step.details.get("selected", True):
            show_step(step, width)
    result = run.result()
    if result.gate.outcome != SKIPPED:
        for step in [step for step in result.steps if step.outcome == NOT_RUN][:MAX_LISTED]:
            show_step(step, width)
    return result


def name_width(names: Sequence[str]) -> int:
    return min(max(map(len, names), default=0), MAX_NAME_WIDTH)


def show_step(step: StepResult, width: int, indent: str = "  ", with_error: bool = False) -> None:
    seconds = "" if step.seconds is None else f"{step.seconds:.1f}s"
    error = f": {' '.join(step.error.split())}" if with_error and step.error else ""
    line = f" {step.name.ljust(width)} {seconds:>6}  {step_summary(step)}{error}".rstrip()
    say(indent, MARKS[step.outcome], (line, "dim" if step.outcome in (NOT_RUN, SKIPPED) else ""))


def show_failures(result: RunResult) -> None:
    for step in result.failures[:MAX_LISTED]:
        note(("error: ", "bold red"), (step.name, "bold"), f" (task {step.task}): {step.error}")
    if len(result.failures) > MAX_LISTED:
        note(f"{counted(len(result.failures) - MAX_LISTED, 'more step')} failed; `piste history` has them all.")


def show_ending(name: str, result: RunResult, zone: ZoneInfo | None = None) -> None:
    """Prints how a run ended and, given a zone, its window."""
    for stray in result.unmatched_files[:MAX_LISTED]:
        warn(f"{stray['file']} stays in the incoming area: {stray['reason']}")
    if result.unmatched_count > MAX_LISTED:
        warn(f"{counted(result.unmatched_count - MAX_LISTED, 'more file')} that no load takes")
    for warning in result.warnings:
        warn(warning)
    show_failures(result)
    counts = Counter(step.outcome for step in result.steps)
    tally = result.reason or ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in MARKS if counts[outcome])
    window = f" for {times.shown_window(result.window, zone)}" if zone and result.window else ""
    took = "" if result.reason else f" in {result.seconds:.1f}s"
    attempt = f", attempt {result.attempts}" if result.attempts > 1 else ""
    headline = (f"{name} {result.outcome}", f"bold {MARKS[result.outcome][1]}")
    say(headline, f"{window}{took}: {tally} ", (f"(run {result.id}{attempt})", "dim"))


def step_summary(step: StepResult) -> str:
    if step.outcome in (SKIPPED, NOT_RUN):
        return f"skipped: {step.reason}" if step.outcome == SKIPPED else NOT_RUN
    facts = [counted(len(step.files), "file")] if step.files else []
    if duplicates := step.details.get("duplicates"):
        facts.append(f"{len(duplicates):,} loaded before")
    if superseded := step.details.get("superseded"):
        facts.append(f"{len(superseded):,} superseded")
    facts += [f"{count:,} {action}" for action, count in step.rows.items() if count and action != "read"]
    if step.outcome == FAILED:
        return ", ".join([FAILED, *facts])
    if step.returned and step.returned.startswith(KEPT_IN_RESULT):  # a part of the query's id is of no use
        return f"returned {step.returned}"
    if step.returned:
        return f"returned {' '.join(step.returned.split())[:60]}"
    return ", ".join(facts) or ("no change" if step.rows else "")
