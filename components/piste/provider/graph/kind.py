"""The life of a task graph."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from piste.graphs import reached
from piste.provider.account import Path
from piste.provider.clones.graphs import confined
from piste.provider.deploys.notes import note_name
from piste.provider.deploys.users import Graph
from piste.provider.errors import DeployError, LeftHalfDone, StatementFailed
from piste.provider.graph.channels import check_channels
from piste.provider.graph.conditions import same_condition
from piste.provider.graph.definitions import Tasks, as_spec, definitions, same_body, same_setting
from piste.provider.graph.deployment import Deployment, StepFailed
from piste.provider.graph.listing import list_tasks, read_version
from piste.provider.graph.moves import take_over_steps, was_paused_under_former_name
from piste.provider.graph.plan import Survey, is_note
from piste.provider.graph.rebuilds import drop_unfinished_rebuilds
from piste.provider.graph.views import mend_views
from piste.provider.kinds.base import INTERRUPTED, Kind, Live
from piste.provider.operation import Operation, clash
from piste.specs.marks import Mark
from piste.specs.names import UNKNOWN
from piste.specs.task_graph import TaskGraphSpec, TaskSpec
from piste.sql.quoting import identifier, parse_name
from piste.wording import some

VERSION = "version"  # in the memo: the root's, when state last had the parameters of all tasks

_NAMED = 20  # tasks in each part of a summary


class TaskGraphKind(Kind[TaskGraphSpec]):
    spec = TaskGraphSpec

    def __init__(self) -> None:
        self._listings: dict[Path, Tasks] = {}  # shared by the graphs of a schema in a refresh

    def claims(self, spec: TaskGraphSpec) -> Iterable[str]:
        return [f"the graph {spec.address}", *map(spec.task_address, spec.tasks)]

    def replacing(self, old: TaskGraphSpec, new: TaskGraphSpec) -> list[str]:
        return super().replacing(self._renamed(old, new), new)

    def respelled(self, old: TaskGraphSpec, new: TaskGraphSpec) -> TaskGraphSpec:
        """The last part of a graph's name is only a label, which an import cannot know."""
        old = _in_session_of(new, old)
        pairs = {name: (task, new.tasks[name]) for name, task in old.tasks.items() if name in new.tasks}
        same_warehouses = all(old.warehouse_of(was) == new.warehouse_of(now) for was, now in pairs.values())
        tasks = dict(old.tasks)
        for name, (was, now) in pairs.items():
            if was != now:
                tasks[name] = was.replace(
                    sql=now.sql if same_body(was.sql, now.sql) else was.sql,
                    when=now.when if same_condition(was.when, now.when, old.path[:2]) else was.when,
                    warehouse=now.warehouse if old.warehouse_of(was) == new.warehouse_of(now) else was.warehouse,
                    parameters={
                        key: now.parameters[key] if same_setting(key, value, now.parameters.get(key)) else value
                        for key, value in was.parameters.items()
                    },
                )
        return self._renamed(old, new).replace(
            tasks=tasks,
            warehouse=new.warehouse if same_warehouses else old.warehouse,
            schedule=new.schedule if same_setting("SCHEDULE", old.schedule, new.schedule) else old.schedule,
            config=new.config if same_setting("CONFIG", old.config, new.config) else old.config,
        )

    def for_preview(self, old: TaskGraphSpec, new: TaskGraphSpec, status: str) -> TaskGraphSpec:
        agrees = old.started is None and status == _status(bool(new.started))
        return self.respelled(old.replace(started=new.started) if agrees else old, new)

    def summary(self, old: TaskGraphSpec, new: TaskGraphSpec) -> list[str]:
        return _summary(self.respelled(old, new), new)

    def note_schema(self, spec: TaskGraphSpec) -> None:
        """Its deploy leaves a note of its own."""

    def is_unfinished(self, op: Operation, old: TaskGraphSpec) -> bool:
        notes = op.notes.in_database(op.account, old.path[0]).items()
        if super().is_unfinished(op, old) or any(
            (*path[:2], mark.graph) == old.path and op.is_ours(mark) for path, mark in notes
        ):
            return True
        op.holds.graph_matches(old.path, deployed=False)
        return False

    def deploy(self, op: Operation, new: TaskGraphSpec, old: TaskGraphSpec | None) -> str:
        check_channels(op.account, new)
        take_over_steps(op, new, old)
        mend_views(op, new, old)
        new = confined(op, new, is_new=old is None)
        with op.account.lock("tasks", new.path[:2]):
            self._listings.pop(new.path[:2], None)
            deployment = _deployment(op, new, old, declared=new.tasks)
            survey = _claimed(deployment, new)
            root = _root(survey, old)
            if old and root and (found := survey.tasks[root].mark):
                op.note_successor(found)
            is_known = not survey.members or _is_untouched(op, survey, root)
            held_by_us = old is not None and old.started is False
            paused = survey.is_paused(root) and not held_by_us
            if not (old or survey.members or survey.notes):
                paused = was_paused_under_former_name(op, new)
            deployment.mark = replace(deployment.mark, paused="yes" if paused else "")

            wanted = definitions(new, op.mark, start=not paused if new.started is None else new.started)
            before = definitions(old, op.mark, start=not (paused or held_by_us)) if old else {}
            deployment.suspects = {
                name
                for name in wanted.keys() & before.keys()
                if wanted[name].unlisted != before[name].unlisted or (survey.is_half_edited and wanted[name].unlisted)
            }
            survey = deployment.complete(survey, before | wanted, wanted | before)
            wanted |= _with_others_comments(survey, wanted, before)
            wanted |= _left_unmarked(survey, wanted)
            deployment.leaving = op.change
            op.ensure_schema(deployment.schema)
            op.holds.graph_replaced(op.account, Graph(deployment.schema, new.path[-1], survey.live))
            try:
                deployment.reach(wanted, survey)
            except StepFailed as failure:
                if note_name(new.path[-1]) not in survey.tasks.keys() - survey.notes:
                    deployment.leaving = None  # state has the graph that is put back
                _recover(deployment, _last_whole_version(survey, before, op.status), failure)
            except StatementFailed as error:
                raise LeftHalfDone("the deploy was cut short; run pulumi up again to finish it") from error
            if deployment.has_left_note:
                op.notes.drop_when_saved(op.account, op.resource, (*deployment.schema, note_name(new.path[-1])))
            op.holds.graph_matches(new.path, deployed=True)
            if paused and new.started is None and wanted[new.roots[0]].has_trigger:
                op.warn("the graph was paused, and stays so; start it with `piste resume`")
            started = wanted[new.roots[0]].started
            op.memo[VERSION] = read_version(op.account, new.qualified_name) if started and is_known else ""
            return _status(started)

    def refresh(self, op: Operation, old: TaskGraphSpec) -> Live[TaskGraphSpec] | None:
        deployment = _deployment(op, old, old)
        tasks = self._listing(op, deployment.schema)
        survey = deployment.classify(tasks)
        for name in old.tasks:
            if name in tasks and (mark := tasks[name].mark) and not op.is_ours(mark):
                op.warn(f"{old.task_address(name)} now belongs to the stack {mark.stack}, so this stack lets go of it")
                break
        expected = definitions(old, op.mark, start=True)
        root = _root(survey, old)
        deployment.suspects = {root} if root and _is_untouched(op, survey, root) else set(survey.members)
        op.memo[VERSION] = tasks[root].version if root else ""
        return _live(deployment.complete(survey, expected, expected), root, old)

    def adopt(self, op: Operation, identity: str) -> Live[TaskGraphSpec] | None:
        """The id names any task of the graph, or a graph that Piste has marked."""
        blank = self.located(identity).replace(tasks={})
        tasks = self._listing(op, blank.path[:2])
        named = identifier(blank.path[-1])
        labelled = [name for name, task in tasks.items() if task.mark and task.mark.graph == blank.path[-1]]
        members = _connected(tasks, [named] if named in tasks else [name for name in labelled if not is_note(name)])
        survey = Survey("", tasks, members)
        roots = [name for name, task in survey.live.items() if not task.above]
        if members and len(roots) != 1:
            raise DeployError(f"the graph of {identity} has {len(roots)} roots; give it exactly one, then import it")
        if roots and (mark := tasks[roots[0]].mark) and mark.graph:
            blank = blank.replace(name=f"{identifier(blank.path[1])}.{identifier(mark.graph)}")
        deployment = replace(_deployment(op, blank, None), suspects=members)
        return _live(deployment.complete(survey, {}, {}), next(iter(roots), None), blank)

    def delete(self, op: Operation, old: TaskGraphSpec) -> None:
        with op.account.lock("tasks", old.path[:2]):
            self._listings.pop(old.path[:2], None)
            deployment = _deployment(op, old, old)
            survey = deployment.classify(list_tasks(op.account, deployment.schema))
            if any(task.mark and task.mark.id and op.is_superseded(task.mark) for task in survey.live.values()):
                return
            if foreign := [
                mark for name in old.tasks.keys() & survey.tasks.keys() if (mark := survey.tasks[name].mark)
            ]:
                for stack in sorted({mark.stack for mark in foreign if not op.is_ours(mark)}):
                    op.warn(f"kept the tasks of {old.address} that now belong to the stack {stack}")
            try:
                deployment.reach({}, survey)
            except StepFailed as failure:
                raise DeployError(f"task {failure.task} could not be removed") from failure.error
        drop_unfinished_rebuilds(op, old)

    def _listing(self, op: Operation, schema: Path) -> Tasks:
        with op.account.lock("tasks", schema):
            if schema not in self._listings:
                self._listings[schema] = list_tasks(op.account, schema)
            return self._listings[schema]

    def _renamed(self, old: TaskGraphSpec, new: TaskGraphSpec) -> TaskGraphSpec:
        same_schema = new.name != UNKNOWN and parse_name(old.name)[0] == parse_name(new.name)[0]
        return old.replace(name=new.name) if same_schema else old


def _in_session_of(new: TaskGraphSpec, old: TaskGraphSpec) -> TaskGraphSpec:
    """`old` with each parameter where `new` has it, on the graph or on a task, if that changes no task."""
    tasks = dict(old.tasks)
    for name in old.tasks.keys() & new.tasks.keys():
        was, now = old.tasks[name], new.tasks[name]
        if old.session == new.session and was.parameters == now.parameters:
            continue
        before, after = old.parameters_of(was), new.parameters_of(now)
        if before.keys() == after.keys() and all(same_setting(key, before[key], after[key]) for key in before):
            tasks[name] = was.replace(parameters=now.parameters)
        elif old.session != new.session:
            return old
    return old.replace(tasks=tasks, session=new.session)


def _deployment(
    op: Operation, spec: TaskGraphSpec, old: TaskGraphSpec | None, declared: Iterable[str] = ()
) -> Deployment:
    graphs = {each.path[-1] for each in (spec, old) if each}
    mark = Mark(op.mark.stack, graph=spec.path[-1])
    return Deployment(op, spec.path[:2], mark, graphs, set(old.tasks if old else ()), set(declared))


def _claimed(deployment: Deployment, new: TaskGraphSpec) -> Survey:
    """The live graph. Refuses if a declared task is someone else's."""
    tasks = list_tasks(deployment.op.account, deployment.schema)
    deployment.absorb(tasks)
    survey = deployment.classify(tasks)
    if strangers := (new.tasks.keys() & tasks.keys()) - survey.members:
        name = min(strangers, key=lambda name: (tasks[name].mark is None, name))
        raise clash(f"task {new.task_address(name)}", tasks[name].mark, new.task_address(name))
    return survey


def _root(survey: Survey, old: TaskGraphSpec | None) -> str | None:
    """The live root. A child that has lost its parents looks like one too, but has no id in its mark."""
    tops = {name: task for name, task in survey.live.items() if not task.above}
    with_id = [name for name, task in tops.items() if task.mark and task.mark.id]
    remembered = [
        name for name in (old.roots if old else ()) if name in tops and not (old and old.tasks[name].suspended)
    ]
    return next(iter(with_id + remembered), None)


def _is_untouched(op: Operation, survey: Survey, root: str | None) -> bool:
    """Whether every task still has the parameters in state. No task can be altered until its root is suspended."""
    return bool(root and survey.tasks[root].version and survey.tasks[root].version == op.memo.get(VERSION))


def _with_others_comments(survey: Survey, wanted: Tasks, before: Tasks) -> Tasks:
    """The tasks whose comment was never declared, and so stays as someone else wrote it."""
    return {
        name: replace(wanted[name], comment=live.comment)
        for name, live in survey.live.items()
        if name in wanted and name in before and not (wanted[name].comment or before[name].comment)
    }


def _left_unmarked(survey: Survey, wanted: Tasks) -> Tasks:
    """The imported tasks that stay unmarked until their comment or parameters change, to spare a statement each."""
    return {
        name: replace(task, mark=None)
        for name, live in survey.live.items()
        if (task := wanted.get(name))
        and task.above
        and (live.mark, live.comment, live.unlisted) == (None, task.comment, task.unlisted)
    }


def _last_whole_version(survey: Survey, saved: Tasks, status: str) -> Tasks | None:
    """The graph to go back to. What a deploy left when cut short is none, nor is a state refreshed from that."""
    if survey.is_held:
        return None
    if not survey.notes:
        return survey.live
    return saved if saved and status != INTERRUPTED else None


def _recover(deployment: Deployment, previous: Tasks | None, failure: StepFailed) -> None:
    """Puts the previous graph back, and raises the error either way."""
    problem = f"task {failure.task} could not be deployed"
    if previous is not None:
        deployment.known |= previous.keys()
        try:
            deployment.reach(previous, deployment.survey(previous))
        except (StepFailed, StatementFailed):
            pass
        else:
            outcome = "the previous graph is back in place" if previous else "none of the graph was kept"
            raise DeployError(f"{problem}, so {outcome}") from failure.error
    raise LeftHalfDone(f"{problem}, and the graph stays suspended until a deploy succeeds") from failure.error


def _live(survey: Survey, root: str | None, like: TaskGraphSpec) -> Live[TaskGraphSpec] | None:
    if not survey.members:
        return None
    found = survey.tasks[root] if root else None
    status = INTERRUPTED if survey.notes else _status(bool(found and found.started))
    mark = Mark(found.mark.stack, found.mark.id) if found and found.mark else None
    undeclared = (name for name in survey.members if name in like.tasks and not like.tasks[name].comment)
    tasks = survey.live | {name: replace(survey.tasks[name], comment="") for name in undeclared}
    return Live(as_spec(tasks, root, like), mark, status)


def _connected(tasks: Tasks, start: list[str]) -> set[str]:
    neighbours = defaultdict(set)
    for name, task in tasks.items():
        for parent in task.above & tasks.keys():
            neighbours[name].add(parent)
            neighbours[parent].add(name)
    return reached(start, neighbours)


def _status(started: bool) -> str:
    return "started" if started else "suspended"


def _summary(old: TaskGraphSpec, new: TaskGraphSpec) -> list[str]:
    """Which tasks a deploy adds, removes and changes, in words."""
    groups = {
        "adds": sorted(new.tasks.keys() - old.tasks.keys()),
        "removes": sorted(old.tasks.keys() - new.tasks.keys()),
        "changes": [
            f"{name} ({_changed_fields(old.tasks[name], new.tasks[name])})"
            for name in sorted(old.tasks.keys() & new.tasks.keys())
            if old.tasks[name] != new.tasks[name]
        ],
    }
    groups["changes, for every task,"] = sorted({name for name, _ in old.session.items() ^ new.session.items()})
    return [f"{verb} {some(names, _NAMED)}" for verb, names in groups.items() if names]


def _changed_fields(old: TaskSpec, new: TaskSpec) -> str:
    return ", ".join(field for field in TaskSpec.model_fields if getattr(old, field) != getattr(new, field))
