"""What becomes of a task graph in a clone, whichever stack declares it."""

from piste.contract.clones import SCHEMA, record_in
from piste.provider.clones.carry_over import hold_readers
from piste.provider.deploys.users import described
from piste.provider.errors import DeployError
from piste.provider.operation import Operation
from piste.specs.base import CLONE
from piste.specs.task_graph import INTEGRATIONS, TaskGraphSpec
from piste.sql.quoting import parse_name, qualified


def confined(op: Operation, graph: TaskGraphSpec, *, is_new: bool) -> TaskGraphSpec:
    """The graph as it is to be deployed. In a clone it does not start by itself, and notifies nobody."""
    if is_new and not op.is_clone:
        _join_cloned_platform(op, graph)
    if not op.is_clone:
        return graph
    _refuse_others_streams(op, graph)
    if is_new:
        hold_readers(op.account, graph)
    tasks = {
        name: task.replace(parameters={key: value for key, value in task.parameters.items() if key not in INTEGRATIONS})
        for name, task in graph.tasks.items()
    }
    return graph.replace(started=False, tasks=tasks)


def _join_cloned_platform(op: Operation, graph: TaskGraphSpec) -> None:
    """A program that has only the database's name cannot know that it is a clone, so the database tells."""
    record = record_in(op.account.find("SCHEMAS", (graph.path[0], SCHEMA)))
    if not (record and record.of_platform):
        return
    if any(described(task.sql for task in graph.tasks.values())):
        raise DeployError(
            f"{graph.database} is a clone of {record.original}, and a pipeline that does not know so could take that "
            "one's files; remove the pipeline, and deploy it again with platform="
        )
    op.memo[CLONE] = "yes"


def _refuse_others_streams(op: Operation, graph: TaskGraphSpec) -> None:
    """Only the account can tell a stream from a table."""
    for step in described(task.sql for task in graph.tasks.values()):
        for name in step.declared.reads if step.declared else ():
            path = parse_name(graph.reference(name))
            if path[0] != graph.path[0] and op.account.find("STREAMS", path):
                raise DeployError(
                    f"the step {step.step!r} of a clone would move the stream {qualified(*path)}; "
                    "declare one of its own with Changes"
                )
