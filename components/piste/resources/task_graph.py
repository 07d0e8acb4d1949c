"""A graph of tasks, deployed as one resource."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from typing import Any

from pulumi import Input, Output, ResourceOptions
from pydantic import InstanceOf

from piste.contract.layout import plain_handle
from piste.declare.errors import DeclarationError
from piste.declare.model import Several, declaration
from piste.declare.outputs import is_waiting, resolved
from piste.declare.pipelines.conditions import Condition, check_condition
from piste.declare.pipelines.triggers import Cron, Every, Manual
from piste.declare.secrets import public
from piste.resources.base import SnowflakeObject
from piste.resources.program_names import all_names
from piste.resources.storage import Schema
from piste.specs.base import CLONE
from piste.specs.names import legal_name
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import parse_name

_Text = str | InstanceOf[Output]  # type: ignore[type-arg]


@declaration
class Task:
    """One task: a statement or a Scripting block. `warehouse=""` makes it serverless in a graph that has one."""

    sql: _Text
    _: KW_ONLY
    after: Several[str] = ()
    when: _Text | Condition | None = None
    warehouse: _Text | None = None
    comment: _Text = ""
    parameters: Mapping[str, bool | int | _Text] = field(default_factory=dict)
    finalizer: bool = False
    suspended: bool = False


class ObjectNames(dict[str, Any]):
    """A config that holds only where objects are. Like a database's name, that may be secret."""


class TaskGraph(SnowflakeObject):
    """Tasks under one root, which is the task with no `after`. `qualified_name` is the root's.

    With no `warehouse` the tasks are serverless. `schedule`, `config` and `parameters` go on the root.
    Every task gets the session parameters in `session`, unless its own `parameters` say otherwise.
    By default the graph is started when it is made, and stays paused if an operator pauses it;
    `started=True` or `False` decides for every deploy.
    """

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        schema: Input[str] | Schema,
        tasks: Input[Mapping[str, Task]],
        warehouse: Input[str] | None = None,
        schedule: Input[str] | Cron | Every | Manual | None = None,
        config: Input[str] | Mapping[str, Any] | None = None,
        started: Input[bool] | None = None,
        parameters: Mapping[str, Input[bool | int | str]] | None = None,
        session: Mapping[str, Input[bool | int | str]] | None = None,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        if isinstance(schema, Schema):
            opts = ResourceOptions.merge(opts, ResourceOptions(depends_on=[schema]))
            schema = schema.name
        if isinstance(schedule, Manual) and started is None:
            started = False
        if not isinstance(config, ObjectNames):
            config = public(config, f"TaskGraph {name!r}: config=")
        fields = {
            "database": database,
            "role": role,
            "name": f"{schema}.{name}" if isinstance(schema, str) else Output.concat(schema, ".", name),
            "tasks": _described(name, tasks),
            "warehouse": warehouse,
            "schedule": _schedule(schedule),
            "config": _json(name, config) if isinstance(config, Mapping) else config,
            "started": started,
            "parameters": parameters,
            "session": session,
        }
        # One beside a cloned pipeline is a copy of the original's too. A component's own graphs follow the component.
        beside_clone = {}
        if not hasattr(opts and opts.parent, "_clone"):
            beside_clone[CLONE] = all_names("clones", ()).apply(lambda clones: True if clones else None)
        super().__init__(TaskGraphSpec, name, fields, resource_name, opts, beside_clone)
        self._label, self._warehouse = resource_name or name, warehouse

    @property
    def handle(self) -> Output[dict[str, Any]]:
        """What `DeployedPipeline` takes to operate the graph."""
        return Output.all(self.qualified_name, self._warehouse).apply(lambda known: plain_handle(self._label, *known))


def _schedule(schedule: Any) -> Any:
    if is_waiting(schedule):
        schedule = resolved(schedule)
    if isinstance(schedule, Output):
        return schedule.apply(_schedule)
    return schedule.schedule if isinstance(schedule, Cron | Every | Manual) else schedule


def _described(graph: str, tasks: Any) -> Any:
    if isinstance(tasks, Output):
        return public(tasks, f"TaskGraph {graph!r}: tasks=").apply(lambda known: _described(graph, known))
    if not isinstance(tasks, Mapping) or not all(isinstance(task, Task) for task in tasks.values()):
        raise DeclarationError(f"TaskGraph {graph!r}: tasks= takes a dict such as {{'first': Task('select 1')}}")
    described = {}
    for name, task in tasks.items():
        subject = f"TaskGraph {graph!r}: task {name!r}"
        fields = {each.name: getattr(task, each.name) for each in dataclasses.fields(task)}
        fields |= {"sql": public(task.sql, f"{subject}: sql="), "when": _condition(subject, task.when)}
        # Pulumi spends time on every value, so a large graph is much quicker without its defaults.
        described[name] = {
            key: value
            for key, value in fields.items()
            if isinstance(value, Output) or value or (key in ("sql", "warehouse") and value is not None)
        }
    return described


def _condition(subject: str, when: Any) -> Any:
    if is_waiting(when):
        when = resolved(when)
    if not isinstance(when, Output) and when in (None, ""):
        return None
    if isinstance(when, Output):
        return public(when, f"{subject}: when=").apply(lambda known: _condition(subject, known))
    try:
        if isinstance(when, Condition):
            return when.sql(lambda task: parse_name(legal_name(task))[-1])
        check_condition(when)
    except ValueError as error:
        raise DeclarationError(f"{subject}: when: {error}") from None
    return when


def _json(graph: str, config: Mapping[str, Any]) -> Input[str]:
    try:
        json.dumps(dict(config), allow_nan=False, default=_require_output)
    except (TypeError, ValueError) as error:
        raise DeclarationError(f"TaskGraph {graph!r}: config: {error}") from None
    return Output.json_dumps(dict(config))


def _require_output(value: object) -> None:
    if not isinstance(value, Output):
        raise TypeError(f"{value!r} has no JSON form; use text, numbers, booleans, lists and dicts")
