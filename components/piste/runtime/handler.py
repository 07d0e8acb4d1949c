"""The procedure that every task of a pipeline calls."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ..contract import descriptions, format_1, task_bodies
from ..contract.audit.context import SEPARATOR
from ..contract.descriptions import Description, Echo, Finalizer, Gate, StepDescription, Watcher
from ..contract.query_tags import tagged
from ..sql.errors import StepFailed
from ..sql.quoting import literal
from .account import Account
from .context import Context, join_run
from .run.catch_up import watch
from .run.chain import run_echo
from .run.finalizer import close_run
from .run.gate import open_run
from .secrecy import Secrecy
from .step import run_step
from .task_run import Report, Run

if TYPE_CHECKING:
    from snowflake.snowpark import Session


def main(session: "Session", text: str) -> str:
    """Does what the description says, and returns the task's return value."""
    text, _, given = text.partition(SEPARATOR)
    description = task_bodies.read(text)
    account = Account(session)
    context = join_run(account, description, given)
    account.secrecy = Secrecy.of(description, account.run_openly, context.run.layout, lambda: context.run.values)
    if description.query_tag:
        context.run.account.query_tag = lambda: _query_tag(context.run)
    try:
        if format_1.lacks_its_zone(text):
            context.run.account.run(f"ALTER SESSION SET TIMEZONE = {literal(context.run.state.zone)}")
        report = _run_task(context, description, descriptions.digest(text))
    except Exception as error:
        report = Report(error=account.secrecy.message_of(error), details=getattr(error, "details", {}))
        # If the audit cannot be written, the finalizer takes this error from the task's history.
        with suppress(Exception):
            context.run.record(report)
    if report.error:
        raise StepFailed(f"{description.step}: {report.error}")
    return report.value


def _query_tag(run: Run) -> str:
    """A watcher belongs to no run, and a later graph's gate has yet to read which run it continues."""
    task = run.description
    is_unknown = isinstance(task, Watcher) or (isinstance(task, Gate) and task.first_step and run.id == run.group_id)
    return tagged(task.query_tag, step=task.step, **({} if is_unknown else {"run": run.id}))


def _run_task(context: Context, description: Description, definition: str) -> Report:
    match description:
        case Gate():
            return open_run(context, description)
        case Finalizer():
            return close_run(context.run, description)
        case Echo():
            return run_echo(context.run, description)
        case Watcher():
            return watch(context.run, description)
    if not isinstance(description, StepDescription):
        raise StepFailed(f"the runtime has no handler for a {description.kind}")
    return run_step(context, description, definition)
