"""Task graphs, held to Snowflake's rules before any statement is sent."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import Field

from piste.contract.query_tags import QUERY_TAG, for_body
from piste.declare.pipelines.triggers import check_schedule
from piste.graphs import find_cycle, shown_cycle
from piste.specs.base import Part, Spec, about
from piste.specs.names import UNKNOWN, distinct, legal_name, strict_name
from piste.sql.quoting import parse_name, qualified
from piste.sql.scanning import check_single, watches_stream
from piste.wording import nearest

# Snowflake's limits for one graph
MAX_TASKS = 1000
MAX_EDGES = 100
MAX_BODY_BYTES = 900_000  # a statement has to stay under 1 MB

Parameters = dict[str, bool | int | str]

SERVERLESS = ""
INITIAL_SIZE = "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE"
INTEGRATIONS = ("ERROR_INTEGRATION", "SUCCESS_INTEGRATION")
DEFAULT_COMPLETION_INTERVAL = "15 MINUTES"

_ROOT_ONLY = ("OVERLAP_POLICY", "TASK_AUTO_RETRY_ATTEMPTS", "SUSPEND_TASK_AFTER_NUM_FAILURES")
_SERVERLESS_ONLY = (
    "TARGET_COMPLETION_INTERVAL", INITIAL_SIZE,
    "SERVERLESS_TASK_MIN_STATEMENT_SIZE", "SERVERLESS_TASK_MAX_STATEMENT_SIZE",
)  # fmt: skip
_SET_ELSEWHERE = {name: f"{name.lower()}=" for name in ("WAREHOUSE", "SCHEDULE", "CONFIG", "COMMENT")} | {
    "FINALIZE": "finalizer=True",
    "ALLOW_OVERLAPPING_EXECUTION": "the parameter OVERLAP_POLICY",
}
_OVERLAP_POLICIES = ("NO_OVERLAP", "ALLOW_CHILD_OVERLAP", "ALLOW_ALL_OVERLAP")


class TaskSpec(Part):
    """One task of a graph."""

    sql: str
    after: tuple[str, ...] = ()
    when: str | None = None
    warehouse: str | None = Field(None, description="The graph's if absent, serverless if empty.")
    comment: str = ""
    parameters: Parameters = Field(default_factory=dict)
    finalizer: bool = False
    suspended: bool = False


class TaskGraphSpec(Spec):
    """The tasks of one graph, deployed as a whole."""

    kind: ClassVar[str] = "TaskGraph"

    tasks: dict[str, TaskSpec]
    warehouse: str | None = None
    schedule: str | None = None
    config: str | None = None
    started: bool | None = Field(None, description="If absent, the graph runs unless an operator has paused it.")
    parameters: Parameters = Field(default_factory=dict, description="More parameters for the root task.")
    session: Parameters = Field(default_factory=dict, description="Session parameters for every task.")

    @property
    def roots(self) -> list[str]:
        return [name for name, task in self.tasks.items() if not task.after and not task.finalizer]

    @property
    def qualified_name(self) -> str:
        """The root task, which EXECUTE TASK takes."""
        return self.task_address(self.roots[0]) if self.roots else self.address

    def task_address(self, name: str) -> str:
        return qualified(*self.path[:2], *parse_name(name))

    def warehouse_of(self, task: TaskSpec) -> str | None:
        return self.warehouse if task.warehouse is None else task.warehouse or None

    def parameters_of(self, task: TaskSpec) -> Parameters:
        return session_for(self.session, task.sql) | task.parameters

    def checked(self) -> Self:
        if not 0 < len(self.tasks) <= MAX_TASKS:
            raise ValueError(f"it has {len(self.tasks)} tasks; Snowflake allows 1 to {MAX_TASKS} in a graph")
        if self.schedule not in (None, UNKNOWN):
            with about("schedule"):
                check_schedule(str(self.schedule))
        with about("warehouse"):
            warehouse = strict_name(self.warehouse) if self.warehouse else None
        with about("session"):
            session = _checked_session(self.session)
        written = distinct(self.tasks, self._task_name)
        tasks = {}
        for name, text in written.items():
            with about(f"task {text!r}"):
                tasks[name] = self._checked_task(self.tasks[text], written)
        graph = self.replace(tasks=tasks, warehouse=warehouse, config=_checked_config(self.config), session=session)
        if any(UNKNOWN in task.after for task in tasks.values()):
            return graph
        graph._check_shape()
        return graph._with_root_settings()

    def _task_name(self, text: str) -> str:
        name = legal_name(text)
        if name == UNKNOWN:
            return name
        *place, last = parse_name(name)
        if place and self.located and tuple(place) != self.path[:2][-len(place) :]:
            raise ValueError(f"{text!r} is outside {qualified(*self.path[:2])}, and a graph lives in one schema")
        return qualified(last)

    def _checked_task(self, task: TaskSpec, written: Mapping[str, str]) -> TaskSpec:
        if len(task.sql.encode()) > MAX_BODY_BYTES:
            raise ValueError(f"sql is over {MAX_BODY_BYTES:,} bytes; move the work into a procedure")
        with about("sql"):
            check_single(task.sql)
        if task.when:
            with about("when"):
                check_single(task.when)
        parents = {self._task_name(text): text for text in task.after}
        for parent, text in parents.items():
            if parent not in written and parent != UNKNOWN:
                raise ValueError(f"it runs after {text!r}, which is not in the graph{nearest(text, written.values())}")
        if len(parents) > MAX_EDGES:
            raise ValueError(f"it has {len(parents)} parents, over Snowflake's {MAX_EDGES}; put tasks in between")
        if task.finalizer and parents:
            raise ValueError("a finalizer runs after the whole graph; leave out after=")
        return task.replace(
            after=tuple(sorted(parents)),
            when=task.when or None,
            warehouse=task.warehouse and strict_name(task.warehouse),
            parameters=_checked_parameters(task.parameters),
        )

    def _check_shape(self) -> None:
        if cycle := find_cycle({name: task.after for name, task in self.tasks.items()}):
            raise ValueError(f"its tasks form a cycle: {shown_cycle(cycle)}; remove one of those edges")
        finalizers = [name for name, task in self.tasks.items() if task.finalizer]
        if len(finalizers) > 1:
            raise ValueError(f"it has the finalizers {', '.join(finalizers)}, and Snowflake allows one")
        for name, count in Counter(parent for task in self.tasks.values() for parent in task.after).items():
            if count > MAX_EDGES:
                raise ValueError(f"task {name} has {count} children, over Snowflake's {MAX_EDGES}; put tasks between")
            if name in finalizers:
                raise ValueError(f"no task can run after the finalizer {name}; take it out of after=")
        if len(roots := self.roots) != 1:
            found = f"{len(roots)} roots ({', '.join(roots[:10])})" if roots else "no root"
            raise ValueError(f"it has {found}; exactly one task must have neither after= nor finalizer=")

    def _with_root_settings(self) -> Self:
        [name] = self.roots
        root = self.tasks[name]
        if root.suspended:
            raise ValueError(f"task {name} is the root; to hold the graph, pass started=False and not suspended=True")
        if self.started and not (self.schedule or watches_stream(root.when) or root.when == UNKNOWN):
            raise ValueError("nothing would start it; give it a schedule=, or leave out started= and run it by hand")
        parameters = _checked_parameters(self.parameters) | root.parameters
        if not self.schedule and watches_stream(root.when) and not self.warehouse_of(root):
            parameters.setdefault("TARGET_COMPLETION_INTERVAL", DEFAULT_COMPLETION_INTERVAL)
        tasks = self.tasks | {name: root.replace(parameters=parameters)}
        for member, task in tasks.items():
            for parameter in task.parameters:
                if parameter in _ROOT_ONLY and member != name:
                    raise ValueError(f"task {member}: {parameter} is for the root; put it in the graph's parameters=")
                if parameter in _SERVERLESS_ONLY and self.warehouse_of(task):
                    raise ValueError(f"task {member}: {parameter} is for serverless tasks; drop it or the warehouse")
        return self.replace(tasks=tasks, parameters={})


def _checked_config(text: str | None) -> str | None:
    if text is None or text == UNKNOWN:
        return text
    try:
        config = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"config is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError("config must be a JSON object; pass a dict")
    return json.dumps(config, sort_keys=True, ensure_ascii=False)


def session_for(session: Parameters, sql: str) -> Parameters:
    """What a graph's session gives the task with this body."""
    tag = session.get(QUERY_TAG)
    return session | {QUERY_TAG: for_body(tag, sql)} if isinstance(tag, str) else session


def _checked_session(parameters: Parameters) -> Parameters:
    for name in parameters:
        if name.upper() in (*_ROOT_ONLY, *_SERVERLESS_ONLY, *INTEGRATIONS):
            raise ValueError(f"{name} is not a session parameter; put it in the parameters= of the graph or of a task")
    return _checked_parameters(parameters)


def _checked_parameters(parameters: Parameters) -> Parameters:
    checked: Parameters = {}
    for name, written in distinct(parameters, str.upper).items():
        value = parameters[written]
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", name):
            raise ValueError(f"{written!r} is not the name of a parameter; write it like 'USER_TASK_TIMEOUT_MS'")
        if name in _SET_ELSEWHERE:
            raise ValueError(f"{written} is not one of parameters=; use {_SET_ELSEWHERE[name]}")
        if name == "SEARCH_PATH" or (name, value) == ("AUTOCOMMIT", False):  # tasks refuse both
            raise ValueError(f"Snowflake does not allow {written}={value!r} on a task; leave it out")
        if name in INTEGRATIONS:
            value = strict_name(str(value))
        if name == "OVERLAP_POLICY" and value != UNKNOWN and (value := str(value).upper()) not in _OVERLAP_POLICIES:
            raise ValueError(f"{written} is {parameters[written]!r}; use one of {', '.join(_OVERLAP_POLICIES)}")
        if value != "NO_OVERLAP":
            checked[name] = value
    return checked
