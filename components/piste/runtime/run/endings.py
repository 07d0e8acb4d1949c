"""The user's own statements at the end of a run. Each runs once for an outcome, however often the finalizer does."""

from collections.abc import Collection
from functools import cache

from ...contract.audit import FAILED, SUCCEEDED, runs
from ...contract.descriptions import Finalizer
from ...sql.errors import message_of
from ..task_run import Report, Run


def run_endings(run: Run, finalizer: Finalizer, succeeded: Collection[str], failed: bool) -> list[str]:
    """Runs the endings that are due. `succeeded` holds steps, and `failed` is about the run. Returns the errors."""
    if not finalizer.endings or not run.state.cause:  # no gate has opened the run
        return []
    told = set(map(tuple, run.account.run(runs.endings_done(run.layout, run.id))))
    will_be_retried = cache(lambda: is_retried(run, finalizer.retries))
    errors: list[str] = []
    for ending in finalizer.endings:
        good = all(step in succeeded for step in ending.of) if ending.of else not (failed or errors)
        # A run of chosen steps has left out work that the chosen ones may rest on.
        verdict = SUCCEEDED if good and run.state.steps is None else FAILED
        statements = ending.on_success if verdict == SUCCEEDED else ending.on_failure
        if not statements or told & {(ending.name, SUCCEEDED), (ending.name, verdict)}:
            continue
        if verdict == FAILED and will_be_retried():
            continue
        report = Report(details={"after": verdict})
        try:
            for statement in statements:
                run.execute(statement)
        except Exception as error:
            report.error = message_of(error)
            errors.append(f"{ending.name}: {report.error}")
        # Under the finalizer's own name, a success would tell its next attempt that nothing is left to do.
        run.record(report, KIND=runs.ENDING, STEP=ending.name, TASK=f"{runs.ENDING} {ending.name}")
    return errors


def is_retried(run: Run, retries: int) -> bool:
    """Whether another attempt follows this one. Snowflake retries a failure, and not a cancel."""
    if not retries:
        return False
    rows = run.account.run(f"SELECT DISTINCT ATTEMPT_NUMBER, SCHEDULED_FROM, STATE FROM {run.task_history()}")
    attempt = max(row[0] for row in rows)
    asked = max((row[0] for row in rows if row[1] == "MANUAL RETRY"), default=1)
    states = {row[2] for row in rows if row[0] == attempt}
    return attempt - asked < retries and "FAILED" in states and "CANCELLED" not in states
