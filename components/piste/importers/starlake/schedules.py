"""When each step runs, and which steps make one pipeline."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from operator import and_, or_
from typing import Any

from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.conditions import HasData
from piste.declare.pipelines.on_change import OnChange
from piste.declare.pipelines.pipeline import Trigger
from piste.declare.pipelines.preloads import Ack, Imported, Pending, Preload
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Load
from piste.declare.pipelines.triggers import Cron
from piste.importers.assembly import Declarations
from piste.importers.names import sql_name
from piste.importers.starlake.settings import Settings
from piste.sql.quoting import parse_name

_PRESETS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 1",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
}
_STRATEGY = "dataset_triggering_strategy"
_CRON_WORDS = str.maketrans({"*": "x", ",": "and", "-": "to", "/": "by"})


class Schedules:
    """Gathers every step's schedule, since a pipeline has one."""

    def __init__(self, application: Settings, dag: Callable[[str], Settings | None]) -> None:
        presets = application.child("schedulePresets")
        self._presets = _PRESETS | {name.lower(): presets.text(name) for name in presets.names()}
        self._zone = application.text("timezone", "UTC")
        self._default_dags = application.child("dagRef")
        self._dag = functools.cache(dag)
        self._steps: dict[str, Settings] = {}
        self._crons: dict[str, Cron] = {}
        self._retries: dict[str, int] = {}

    def note(self, table: str, step: Settings, kind: str, domain: str) -> Preload | None:
        """Takes a step's schedule, and gives what a load waits for. `kind` is `load` or `transform`."""
        self._steps[table] = step
        if kind == "transform" and _strategy(step) not in ("any", "all"):
            step.unsupported(_STRATEGY, "Piste takes any or all; for another, pass trigger=OnChange(...)")
        holder, key = (step, "dagRef") if step.has("dagRef") else (self._default_dags, kind)
        dag = self._dag(name) if (name := holder.text(key)) else None
        if name and not dag:
            holder.warn(key, f"is {name!r}, which is not in dags/, so none of its options apply; add that file")
        options = dag.child("options") if dag else None
        zone = options.text("timezone", self._zone) if options else self._zone
        if (text := step.text("schedule")) and text.lower() != "none":
            with step.at("schedule"):
                self._crons[table] = Cron(" ".join(self._presets.get(text.lower(), text).split()), zone)
        if not options:
            return None
        self._retries[table] = options.number("retries") or 0
        match options.choice("pre_load_strategy", ("none", "pending", "imported", "ack"), "none"):
            case "pending":
                return Pending(group=domain)
            case "imported":
                return Imported(group=domain)
            case "ack":
                path = str(options.entry("global_ack_file_path").value or "*.ack")
                return Ack(re.sub(r"\{\{.*?\}\}+", "*", path.rpartition("/")[2]))
        return None

    def options(self, steps: Sequence[Step]) -> dict[str, Any]:
        """The arguments of one `Pipeline` for all steps."""
        first, trigger = next(iter(self._crons.items()), ("", None))
        for name, other in self._crons.items():
            if trigger and other != trigger:
                self._steps[name].unsupported(
                    "schedule",
                    f"is {other.expr!r} ({other.tz}), but {self._steps[first].entry('schedule').file} has "
                    f"{trigger.expr!r} ({trigger.tz}), and a pipeline has one schedule; "
                    "use starlake.pipelines(), which makes one for each, or pass trigger=",
                )
        return self._options(steps, trigger)

    def split(
        self, steps: Sequence[Step], parents: Mapping[str, Sequence[str]], trigger: Trigger | None
    ) -> dict[str, Declarations]:
        """The steps of each schedule, by its name. Under "" are those that follow no one schedule.

        They run on `trigger`, or else as in Starlake, when any load that they read has written, or all have.
        """
        followed: dict[str, set[Cron]] = {}
        loads = {step.name for step in steps if isinstance(step, Load)}
        waits: dict[str, set[str]] = {}  # for each task with several schedules, those of its parents that have one
        for name in TopologicalSorter(parents).static_order():
            above = {cron for parent in parents[name] for cron in followed[parent]}
            followed[name] = {self._crons[name]} if name in self._crons else above
            if len(followed[name]) > 1 and not trigger:
                waits[name] = {parent for parent in parents[name] if len(followed[parent]) == 1}
                if not waits[name] <= loads:  # a task's table is not there for a stream until it has run
                    names = " and ".join(sorted(map(self._name, above)))
                    fix = "add one, or pass trigger= for such steps"
                    self._steps[name].wrong("schedule", f"is missing, and what it reads runs {names}; {fix}")
        if any(waits.values()):
            trigger = self._on_change(waits)
        groups: dict[Cron | None, list[Step]] = defaultdict(list)
        for step in steps:
            groups[next(iter(crons)) if len(crons := followed[step.name]) == 1 else None].append(step)
        return {
            self._name(cron) if cron else "": Declarations(own, self._options(own, cron or trigger))
            for cron, own in groups.items()
        }

    def _on_change(self, waits: Mapping[str, set[str]]) -> OnChange:
        """The tasks share a pipeline, so one can wait for all of its loads only if the others do too."""
        watched = sorted({table for tables in waits.values() for table in tables})
        strict = [name for name in waits if _strategy(self._steps[name]) == "all"]
        agree = all(name in strict and sorted(tables) == watched for name, tables in waits.items() if tables)
        for name in strict if not agree else ():
            self._steps[name].unsupported(
                _STRATEGY, "is all, and the other tasks of its pipeline start otherwise; give it a schedule"
            )
        return OnChange(functools.reduce(and_ if agree else or_, (HasData(_changes(table)) for table in watched)))

    def _options(self, steps: Sequence[Step], trigger: Trigger | None) -> dict[str, Any]:
        retries = max((self._retries.get(step.name, 0) for step in steps), default=0)
        return {argument: value for argument, value in (("retries", retries), ("trigger", trigger)) if value}

    def _name(self, cron: Cron) -> str:
        presets = (name for name, text in self._presets.items() if text.split() == cron.expr.split())
        name = next(presets, cron.expr.translate(_CRON_WORDS))
        return re.sub(r"\W+", "_", name if cron.tz == self._zone else f"{name} {cron.tz}").lower()


def _strategy(task: Settings) -> str:
    return task.text(_STRATEGY).lower() if task.follows(_STRATEGY) else "any"


def _changes(table: str) -> Changes:
    *place, name = parse_name(table)
    return Changes(sql_name(*place, f"{name}_CHANGES"), of=table)
