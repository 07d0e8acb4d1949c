"""A task with nothing left to inherit from its graph, so that a declared one and a live one compare directly."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from piste.contract.hashing import short_hash
from piste.provider.graph.conditions import same_condition, with_full_stream_names
from piste.specs.marks import Mark
from piste.specs.task_graph import INTEGRATIONS, SERVERLESS, Parameters, TaskGraphSpec, TaskSpec, session_for
from piste.sql.quoting import block_literal
from piste.sql.scanning import is_block, tokens, trimmed, watches_stream

OF_THE_GRAPH = ("WAREHOUSE", "SCHEDULE", "CONFIG")
# The settings that SHOW TASKS lists. Any other costs a SHOW PARAMETERS for its task.
LISTED = (*OF_THE_GRAPH, *INTEGRATIONS, "OVERLAP_POLICY", "TARGET_COMPLETION_INTERVAL")

_INTERVAL = re.compile(r"\s*(\d+)\s*([SMH])[A-Z]*\s*")


@dataclass(frozen=True)
class Definition:
    sql: str
    after: frozenset[str] = frozenset()
    when: str | None = None
    finalizes: str | None = None
    settings: Parameters = field(default_factory=dict)
    comment: str = ""
    mark: Mark | None = None
    started: bool = False
    version: str = field(default="", compare=False)  # of a live task that is started: differs after any suspension

    @property
    def above(self) -> frozenset[str]:
        return self.after | {self.finalizes} if self.finalizes else self.after

    @property
    def has_trigger(self) -> bool:
        return "SCHEDULE" in self.settings or watches_stream(self.when)

    @property
    def unlisted(self) -> Parameters:
        return {name: value for name, value in self.settings.items() if name not in LISTED}

    @property
    def digest(self) -> str:
        unlisted = sorted(self.unlisted.items())
        return short_hash(repr(unlisted), 8) if unlisted else ""


Tasks = Mapping[str, Definition]


def definitions(spec: TaskGraphSpec, mark: Mark, *, start: bool) -> dict[str, Definition]:
    """The graph's tasks as they should be. The root's mark alone has the id, so a takeover rewrites one comment."""
    root = next(iter(spec.roots), None)
    graph = spec.path[-1]
    tasks = {}
    for name, task in spec.tasks.items():
        settings = {"WAREHOUSE": spec.warehouse_of(task)}
        if name == root:
            settings |= {"SCHEDULE": spec.schedule, "CONFIG": spec.config}
        given: Parameters = {key: value for key, value in settings.items() if value}
        made = Definition(
            sql=task.sql,
            after=frozenset(task.after),
            when=with_full_stream_names(task.when, spec.path[:2]),
            finalizes=root if task.finalizer else None,
            settings=given | spec.parameters_of(task),
            comment=task.comment,
        )
        tasks[name] = replace(
            made,
            mark=Mark(mark.stack, mark.id if name == root else "", graph, made.digest),
            started=start and made.has_trigger if name == root else not task.suspended,
        )
    return tasks


def as_spec(tasks: Tasks, root: str | None, like: TaskGraphSpec) -> TaskGraphSpec:
    """The inverse of `definitions`. Without a root, the graph's own settings stay as they are in `like`."""
    if root:
        on_root = {name.lower(): tasks[root].settings.get(name) for name in OF_THE_GRAPH}
        if root in like.tasks and like.tasks[root].warehouse is not None:
            del on_root["warehouse"]
        started = tasks[root].started if like.started is not None else None
        like = like.replace(**on_root, started=started)
    # A task cannot opt out of the graph's session, so a parameter that one has lost is listed on each of the others.
    session = {
        key: value for key, value in like.session.items() if all(key in task.settings for task in tasks.values())
    }
    described = {}
    for name, task in tasks.items():
        warehouse = task.settings.get("WAREHOUSE")
        given = session_for(session, task.sql)
        written = like.tasks[name].when if name in like.tasks else None
        described[name] = TaskSpec(
            sql=task.sql,
            after=tuple(sorted(task.after)),
            when=written if same_condition(written, task.when, like.path[:2]) else task.when,
            warehouse=None if warehouse == like.warehouse else str(warehouse or SERVERLESS),
            comment=task.comment,
            parameters={
                key: value
                for key, value in task.settings.items()
                if key not in OF_THE_GRAPH and given.get(key) != value
            },
            finalizer=task.finalizes is not None,
            suspended=name != root and not task.started,
        )
    return like.replace(tasks=described, session=session)


def body_sql(sql: str) -> str:
    """What follows AS. A block travels as a literal, so that its semicolons cannot split a batch of statements."""
    found = tokens(sql)
    text = sql[: found[-1].end()].strip() if found else ""
    return f"EXECUTE IMMEDIATE {block_literal(text + ';')}" if is_block(text) else text


def same_body(one: str, other: str) -> bool:
    return one == other or body_sql(one) == body_sql(other)


def same_setting(name: str, one: object, other: object) -> bool:
    return one == other or (None not in (one, other) and _meaning(name, str(one)) == _meaning(name, str(other)))


def respelled(live: Definition, like: Definition) -> Definition:
    """`live` in the words of `like`, wherever Snowflake has only respelled them."""
    settings = {
        name: like.settings[name] if same_setting(name, value, like.settings.get(name)) else value
        for name, value in live.settings.items()
    }
    return replace(
        live,
        sql=like.sql if same_body(live.sql, like.sql) or live.sql == trimmed(like.sql) else live.sql,
        when=like.when if same_condition(live.when, like.when) else live.when,
        settings=settings,
    )


def _meaning(name: str, text: str) -> object:
    if name in ("QUERY_TAG", "WAREHOUSE", *INTEGRATIONS) or name.endswith("_FORMAT"):
        return text
    if name == "CONFIG":
        try:
            return json.dumps(json.loads(text), sort_keys=True)
        except ValueError:  # not known yet
            return text
    if interval := _INTERVAL.fullmatch(text.upper()):
        return int(interval[1]) * {"S": 1, "M": 60, "H": 3600}[interval[2]]
    return text.upper().replace("-", "") if name.endswith("_SIZE") else text.upper().split()
