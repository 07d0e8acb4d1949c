"""Joins the graphs of a pipeline that is too large for one into a single run."""

import json
import time

from ...contract import deploy_notes
from ...contract.audit import runs
from ...contract.descriptions import NOT_SUCCEEDED, Echo, Gate, Handover
from ...contract.layout import Layout
from ...contract.requests import FAILED_KEY, FIRST_STEP_KEY, RUN_KEY
from ...sql.errors import StepFailed
from ...sql.quoting import literal, qualified
from ..account import Account
from ..task_run import Report, Run

DEPLOY_WAIT_SECONDS = 600


def hand_over(run: Run, handover: Handover, *, failed: bool) -> None:
    """Starts the next graph. EXECUTE TASK would also start one that is half edited, so a deploy is waited out."""
    deadline = time.monotonic() + DEPLOY_WAIT_SECONDS
    notes = deploy_notes.listing(run.layout.path)
    while any(deploy_notes.forbids_handover(row["comment"]) for row in run.account.run(notes)):
        if time.monotonic() > deadline:
            raise StepFailed("a deploy has not finished, so the next graph was not started; run `pulumi up` again")
        time.sleep(1)
    config = json.dumps({RUN_KEY: run.id, FIRST_STEP_KEY: handover.first_step, FAILED_KEY: failed})
    run.account.run(f"EXECUTE TASK {qualified(*run.layout.path, handover.root)} USING CONFIG = {literal(config)}")


def graph_config(run: Run) -> str:
    try:
        return run.account.run("SELECT SYSTEM$GET_TASK_GRAPH_CONFIG()")[0][0] or "{}"
    except Exception as error:
        if "NULL result in a non-nullable column" in str(error):  # how Snowflake may say that there is none
            return "{}"
        raise


def take_over(run: Run, gate: Gate) -> None:
    """Makes a later graph's gate part of the run that started it."""
    config = json.loads(graph_config(run))
    if RUN_KEY not in config:
        raise StepFailed("this graph continues another, and cannot run alone; run the pipeline with `piste run`")
    _join(run, config[RUN_KEY])
    run.state.usual &= not config.get(FAILED_KEY)
    if config[FIRST_STEP_KEY] != gate.first_step:
        raise StepFailed("a deploy moved steps between the pipeline's graphs during this run; run it again")


def rejoin(run: Run) -> None:
    """Makes a finalizer part of the run that started its graph, when the graph's gate has failed to."""
    if not run.state.cause and (first := json.loads(graph_config(run)).get(RUN_KEY)):
        _join(run, first)


def _join(run: Run, first_group: str) -> None:
    run.continue_from(run.account.run(runs.open_gate(run.layout, first_group))[0])


def later_graph_is_busy(account: Account, layout: Layout, first_root: str, ending: str = "") -> bool:
    """Whether a later graph of the pipeline is still running.

    Snowflake keeps a graph from overlapping itself, but knows nothing of the graphs that it hands over to.
    """
    return bool(
        account.run(
            "SELECT 1 FROM TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS(RESULT_LIMIT => 10000)) "
            f"WHERE DATABASE_NAME = {literal(layout.database)} AND SCHEMA_NAME = {literal(layout.schema)} "
            f"AND STARTSWITH(ROOT_TASK_NAME, {literal(first_root + '$')}) AND GRAPH_RUN_GROUP_ID <> {literal(ending)}"
        )
    )


def run_echo(run: Run, echo: Echo) -> Report:
    """Returns what a step of an earlier graph returned. It leaves no audit row."""
    rows = run.account.run(runs.returned_value(run.layout, run.id, echo.step))
    return Report(value=(rows[0][0] or "") if rows else NOT_SUCCEEDED)
