"""A pipeline's task graphs: its own, and the lone tasks beside it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pulumi import Input, Output

from piste.compile.pipelines.notifications import describe_notify
from piste.compile.pipelines.pipeline import (
    CompiledTask,
    file_checker_name,
    overdue_checker_name,
    stream_keeper_name,
    upstream_stream,
    watcher_name,
)
from piste.contract.layout import AUDIT
from piste.contract.query_tags import QUERY_TAG, for_body
from piste.contract.session import session_parameters
from piste.contract.upstream import Source
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.triggers import Cron, Every
from piste.resources.pipelines.children import Children
from piste.resources.storage import Stream
from piste.resources.task_graph import Task, TaskGraph
from piste.specs.task_graph import INITIAL_SIZE
from piste.sql.quoting import identifier


def graph_tasks(children: Children, graph: int, warehouse: Input[str] | None) -> Any:
    return children.compilation.final(
        lambda _, compiled: {
            identifier(name): _task(_under(compiled.query_tag, task), warehouse)
            for name, task in compiled.graphs[graph - 1].items()
        }
    )


def graph_session(children: Children) -> Any:
    return children.compilation.final(
        lambda pipeline, compiled: {**session_parameters(pipeline.zone), QUERY_TAG: compiled.query_tag}
    )


def _under(tag: str, task: CompiledTask) -> CompiledTask:
    """The task without its query tag, if its graph's gives it the same."""
    if task.parameters.get(QUERY_TAG) != for_body(tag, task.body):
        return task
    return replace(task, parameters={name: value for name, value in task.parameters.items() if name != QUERY_TAG})


def _lone_task(children: Children, name: str, field: str, warehouse: Input[str] | None) -> Any:
    """The tasks of a graph that has only the one in this field of the compiled pipeline."""
    return children.compilation.final(lambda _, compiled: {name: _task(getattr(compiled, field), warehouse)})


def schedule_of(children: Children) -> Any:
    if not isinstance(clock := children.declared.clock, Cron | Every):
        return clock
    return children.compilation.final(lambda pipeline, _: None if pipeline.is_clone else pipeline.clock)


def stream_keeper(children: Children, streams: Sequence[Stream], **place: Any) -> None:
    """A task apart from the graph, so that it goes on whatever the trigger, and while the pipeline is paused."""
    name, child = identifier(stream_keeper_name(children.declared)), children.child("stream-keeper", streams)
    tasks = _lone_task(children, name, "stream_keeper", place["warehouse"])
    TaskGraph(name, tasks=tasks, schedule=Every(timedelta(hours=12)), **place, **child)


def file_checker(children: Children, streams: Sequence[Stream], **options: Any) -> None:
    """A task apart from the graph, since a root with a schedule does not start between its ticks."""
    name, child = identifier(file_checker_name(children.declared)), children.child("file-checker", streams)
    tasks = _lone_task(children, name, "file_checker", options["warehouse"])
    schedule = children.compilation.final(lambda pipeline, _: pipeline.trigger.schedule)
    TaskGraph(name, tasks=tasks, schedule=schedule, **options, **child)


def overdue_checker(children: Children, graph: TaskGraph, **place: Any) -> None:
    """A task apart from the graph, and serverless, so that it goes on when the graph or its warehouse has stopped."""

    def schedule(pipeline: Pipeline, _: object) -> Every | None:
        notify = describe_notify(pipeline)
        return Every(timedelta(seconds=notify.overdue_checks.seconds)) if notify else None

    name, child = identifier(overdue_checker_name(children.declared)), children.child("overdue-checker", [graph])
    tasks = _lone_task(children, name, "overdue_checker", None)
    TaskGraph(name, tasks=tasks, schedule=children.compilation.final(schedule), **place, **child)


def watcher(children: Children, sources: Output[list[Source]], graph: TaskGraph, **options: Any) -> None:
    """A triggered task on the upstreams' audits. Its streams only wake it, so nothing is lost with them."""
    own_audit = graph.urn.apply(lambda _: children.declared.layout.name(AUDIT))  # a clone waits for nobody
    streams = [
        Stream(
            **children.own_data(upstream_stream(place + 1)),
            on=children.unless_clone(sources[place].apply(lambda source: source.audit), own_audit),
            append_only=True,
            allow_data_loss=True,
        )
        for place in range(len(children.declared.upstream))
    ]
    name = identifier(watcher_name(children.declared))
    tasks = _lone_task(children, name, "watcher", options["warehouse"])
    TaskGraph(name, tasks=tasks, **options, **children.child("watcher", [graph, *streams]))


def _task(task: CompiledTask, graph_warehouse: Input[str] | None) -> Task:
    """A serverless task would start on a Medium. Snowflake sizes its later runs by the earlier ones."""
    warehouse = graph_warehouse if task.warehouse is None else task.warehouse
    is_serverless = warehouse is None or (isinstance(warehouse, str) and not warehouse)
    after = tuple(map(identifier, task.after))
    return Task(
        task.body,
        after=after,
        when=task.when,
        warehouse=task.warehouse,
        finalizer=task.finalizer,
        parameters=task.parameters | {INITIAL_SIZE: "XSMALL"} if is_serverless else task.parameters,
    )
