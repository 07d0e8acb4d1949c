"""The statements that turn one set of tasks into another, while their roots are suspended. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from piste.provider.graph.conditions import same_condition
from piste.provider.graph.definitions import Definition, Tasks, body_sql, same_body, same_setting
from piste.specs.marks import marked
from piste.specs.task_graph import INITIAL_SIZE, INTEGRATIONS, MAX_EDGES, MAX_TASKS, Parameters
from piste.sql.quoting import literal
from piste.sql.scanning import trimmed

# CREATE TASK takes its settings in this order, with session parameters at the gap.
_BEFORE = ("WAREHOUSE", INITIAL_SIZE, "SCHEDULE", "CONFIG", "OVERLAP_POLICY")
_AFTER = (
    "USER_TASK_TIMEOUT_MS", "SUSPEND_TASK_AFTER_NUM_FAILURES", *INTEGRATIONS, "LOG_LEVEL", "COMMENT", "FINALIZE",
    "TASK_AUTO_RETRY_ATTEMPTS", "USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS", "TARGET_COMPLETION_INTERVAL",
    "SERVERLESS_TASK_MIN_STATEMENT_SIZE", "SERVERLESS_TASK_MAX_STATEMENT_SIZE",
)  # fmt: skip
_NAMES_AND_KEYWORDS = ("WAREHOUSE", "FINALIZE", "OVERLAP_POLICY", *INTEGRATIONS)


@dataclass(frozen=True)
class Step:
    task: str
    sql: str
    tentative: bool = False  # it may fail or do only part of its work, so the graph is read again after it


@dataclass(frozen=True)
class Editor:
    """Plans the edits of one graph. `live` holds the graph's members only."""

    schema: str
    live: Tasks
    wanted: Tasks

    def alter(self, task: str, change: str) -> Step:
        return Step(task, f"ALTER TASK {self.schema}.{task} {change}")

    def create(self, name: str, task: Definition, verb: str = "CREATE") -> Step:
        settings = task.settings | {"COMMENT": marked(task.comment, task.mark)}
        if task.finalizes:
            settings["FINALIZE"] = self._names([task.finalizes])
        lines = [f"{verb} TASK {self.schema}.{name}", *_settings(settings)]
        if task.after:
            lines.append(f"AFTER {self._names(task.after)}")
        if task.when:
            lines.append(f"WHEN {trimmed(task.when)}")
        return Step(name, "\n".join([*lines, f"AS {body_sql(task.sql)}"]))

    def drop(self, name: str) -> Step:
        return Step(name, f"DROP TASK IF EXISTS {self.schema}.{name}")

    def steps(self) -> list[Step]:
        """The edits in order. They take away before they add, so that no step in between breaks a rule of Snowflake's.

        Drops come last if they can, so that a deploy that fails gets its tasks back with their history.
        """
        drops = [self.drop(name) for name in reversed(_in_order(self.live)) if name not in self.wanted]
        removals = [step for name in sorted(self.wanted.keys() & self.live.keys()) for step in self._remove(name)]
        additions = [step for name in _in_order(self.wanted) for step in self._add(name)]
        return removals + (drops + additions if self._needs_room() else additions + drops)

    def ends_suspended(self, name: str) -> bool:
        """Whether the task is suspended once the steps have run."""
        live = self.live.get(name)
        return live is None or not live.started or not live.above or self._must_suspend(name)

    def _must_suspend(self, name: str) -> bool:
        """Whether to suspend it first: a started task that loses its last parent is a root, and locks its children."""
        live, wanted = self.live[name], self.wanted[name]
        stays_attached = live.after & wanted.after or (live.finalizes and live.finalizes == wanted.finalizes)
        return bool(live.started and live.above and not (stays_attached and wanted.started))

    def _remove(self, name: str) -> Iterator[Step]:
        live, wanted = self.live[name], self.wanted[name]
        if self._must_suspend(name):
            yield self.alter(name, "SUSPEND")
        if parents := live.after - wanted.after:
            yield self.alter(name, f"REMOVE AFTER {self._names(parents)}")
        if live.finalizes and live.finalizes != wanted.finalizes:
            yield self.alter(name, "UNSET FINALIZE")
        if live.when and (not wanted.when or (parents and not same_condition(live.when, wanted.when))):
            yield self.alter(name, "REMOVE WHEN")
        if settings := live.settings.keys() - wanted.settings.keys():
            yield self.alter(name, f"UNSET {', '.join(sorted(settings))}")

    def _add(self, name: str) -> Iterator[Step]:
        live, wanted = self.live.get(name), self.wanted[name]
        if live is None:
            yield self.create(name, wanted)
            return
        settings = {
            key: value for key, value in wanted.settings.items() if not same_setting(key, live.settings.get(key), value)
        }
        if (live.comment, live.mark) != (wanted.comment, wanted.mark):
            settings["COMMENT"] = marked(wanted.comment, wanted.mark)
        if warehouse := settings.pop("WAREHOUSE", None):  # Snowflake is reported to refuse it beside others
            yield self.alter(name, f"SET WAREHOUSE = {warehouse}")
        if settings:
            yield self.alter(name, f"SET {' '.join(_settings(settings))}")
        if parents := wanted.after - live.after:
            yield self.alter(name, f"ADD AFTER {self._names(parents)}")
        if wanted.finalizes and wanted.finalizes != live.finalizes:
            yield self.alter(name, f"SET FINALIZE = {self._names([wanted.finalizes])}")
        if wanted.when and not same_condition(live.when, wanted.when):
            yield self.alter(name, f"MODIFY WHEN {trimmed(wanted.when)}")
        if not same_body(live.sql, wanted.sql):
            yield self.alter(name, f"MODIFY AS {body_sql(wanted.sql)}")

    def _needs_room(self) -> bool:
        """Whether the tasks to be dropped stand in the way: a graph has 1,000 tasks at most, and one finalizer."""
        doomed = {name: task for name, task in self.live.items() if name not in self.wanted}
        together = {**doomed, **self.wanted}
        children = Counter(parent for task in together.values() for parent in task.after)
        finalizers = [name for name, task in together.items() if task.finalizes]
        return (
            len(together) > MAX_TASKS
            or max(children.values(), default=0) > MAX_EDGES
            or any(name in doomed or children[name] for name in finalizers)
        )

    def _names(self, tasks: Iterable[str]) -> str:
        return ", ".join(f"{self.schema}.{task}" for task in sorted(tasks))


def without_trigger(root: Definition) -> Definition:
    return replace(root, when=None, settings={key: value for key, value in root.settings.items() if key != "SCHEDULE"})


def _settings(settings: Parameters) -> list[str]:
    def clause(name: str) -> str:
        return f"{name} = {settings[name] if name in _NAMES_AND_KEYWORDS else literal(settings[name])}"

    session = ", ".join(clause(name) for name in sorted(settings) if name not in _BEFORE + _AFTER)
    before, after = ([clause(name) for name in group if name in settings] for group in (_BEFORE, _AFTER))
    return [*before, session, *after] if session else before + after


def _in_order(tasks: Tasks) -> list[str]:
    """Parents first. A graph edited by hand may have a cycle, and then any order will do."""
    try:
        order = list(TopologicalSorter({name: sorted(tasks[name].above) for name in sorted(tasks)}).static_order())
    except CycleError:
        order = sorted(tasks)
    return [name for name in order if name in tasks]
