"""The steps and other resources that differ between the two sides of a preview."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

from piste.client.model import Step
from piste.client.stack.previews import HIDDEN, SECRET, Resource, State
from piste.contract.descriptions import Handler, Load, TableWrite
from piste.reports.review import versions
from piste.reports.review.outlines import pipeline_outline, property_outline, step_outline
from piste.reports.review.versions import Pair, Version, address, owners_in

Verb = Literal["changed", "renamed", "removed", "added"]

# These are in the outline, or follow from other steps and say nothing about this one.
_INCIDENTAL = (
    "query_tag",
    "session",
    "declared",
    "idle_with",
    "readiness",
    "schema",
    "prefix",
    "procedure",
    "owner",
    "view",
    "columns",
    "renamed",
    "protection",
)


@dataclass(frozen=True)
class StepChange:
    """A step that differs.

    `generated` names what differs in the SQL that Piste writes around a step, where nothing else does.
    """

    pipeline: str
    verb: Verb
    old: Step | None
    new: Step | None
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    generated: Sequence[str] = ()

    @property
    def step(self) -> Step:
        step = self.new or self.old
        assert step
        return step


@dataclass(frozen=True)
class PipelineChange:
    name: str
    before: Sequence[str]
    after: Sequence[str]
    plain: bool = False


def changed_pipelines(pipelines: Sequence[Pair]) -> list[PipelineChange]:
    changes = (
        PipelineChange(new.name, pipeline_outline(old), pipeline_outline(new), old.plain or new.plain)
        for old, new in _seen(pipelines)
    )
    return [change for change in changes if change.before != change.after]


def changed_steps(pipelines: Sequence[Pair]) -> list[StepChange]:
    """Edits first, as they need the closest reading. Within a verb, parents come first."""
    order = ("changed", "renamed", "removed", "added")
    changes = (change for old, new in _seen(pipelines) for change in _compare(old, new))
    return sorted(changes, key=lambda change: order.index(change.verb))


def other_changes(
    resources: Sequence[Resource], pipelines: Sequence[PipelineChange], steps: Sequence[StepChange]
) -> list[Resource]:
    """Those that the changes of pipelines and steps do not already tell."""
    owners = owners_in(resources)
    told = {change.name for change in pipelines} | {change.pipeline for change in steps}
    whole = {change.name for change in pipelines if not (change.before and change.after)}
    objects = {
        (change.pipeline, address(name, "")[1])
        for change in steps
        for step in filter(None, (change.old, change.new))
        for name in ([step.description.procedure] if isinstance(step.description, Handler) else step.tables)
    }

    def is_told(resource: Resource, state: State) -> bool:
        pipeline = owners.get(resource.urn)
        if pipeline in whole and state.type != versions.TABLE_GRANTS:
            return state.type != versions.STREAM or not resource.name.startswith(f"{pipeline}-stream-")
        if any(state.inputs.get(name) == SECRET for name in resource.differing):
            return False
        if state.type in (versions.TABLE, versions.PROCEDURE):
            return (pipeline, state.inputs.get("name")) in objects
        return pipeline in told and state.type in (versions.GRAPH, versions.DERIVED)

    return [
        resource
        for resource in resources
        if resource.action != "same" and (state := resource.new or resource.old)
        if state.custom and not is_told(resource, state)
    ]


def definition(state: State | None) -> list[str]:
    """What is worth a diff in one of Piste's resources outside a pipeline. Other values may hold a secret's text."""
    inputs = state.inputs if state and state.type.startswith("piste:") else {}
    if isinstance(columns := inputs.get("columns"), dict):
        return [f"column: {name} {kind}" for name, kind in columns.items()] + property_outline(inputs)
    if state and state.type == versions.TABLE_GRANTS and isinstance(tables := inputs.get("tables"), dict):
        granted = ((name, table["grants"]) for name, table in tables.items() if isinstance(table.get("grants"), dict))
        return [
            f"grant {privilege} on {name} to {role}"
            for name, grants in granted
            for privilege, roles in grants.items()
            for role in (roles if isinstance(roles, list) else [roles])
        ]
    if state and state.type == versions.SCHEMA_READER and isinstance(schemas := inputs.get("schemas", []), list):
        return [f"{inputs.get('to')} reads only these schemas:", *(f"  {schema}" for schema in schemas)]
    if isinstance(tasks := inputs.get("tasks"), dict):
        texts = [f"schedule: {inputs['schedule']}"] if "schedule" in inputs else []
        for name, task in tasks.items():
            texts += ["", f"task: {name}", *(f"after: {parent}" for parent in task.get("after", ()))]
            texts += [f"when: {task['when']}"] if "when" in task else []
            texts.append(task["sql"])
    else:
        texts = [text for key in ("query", "body") if isinstance(text := inputs.get(key), str) and text not in HIDDEN]
        texts = [*property_outline(inputs), *texts] if "query" in inputs else texts
    return [line for text in texts for line in re.split(r"\r\n|\n", text)]


def _seen(pipelines: Sequence[Pair]) -> Iterator[Pair]:
    return ((old, new) for old, new in pipelines if not (old.hidden or new.hidden) and old.children != new.children)


def _compare(old: Version, new: Version) -> Iterator[StepChange]:
    gone = {name: step for name, step in old.steps.items() if old.has_step(name) and not new.has_step(name)}
    writers = {address(table, old.database): step for step in gone.values() for table in step.tables}
    for name, step in new.steps.items():
        if not new.has_step(name):
            continue
        was = old.steps[name] if old.has_step(name) else None
        for table in () if was else step.tables:
            place = address(table, new.database)
            former = new.objects.get(place, {}).get("renamed_from")
            if found := writers.get(address(former, new.database) if former else place):
                was = gone.pop(found.name, None)
        after = step_outline(step, new, _parents(step, new, old))
        if not was:
            yield StepChange(new.name, "added", None, step, after=after)
            continue
        before = step_outline(_with_same_write(was, step), old, _parents(was, old, new))
        generated = _generated(was, step) if before == after else []
        if before != after or generated or was.name != name:
            yield StepChange(
                new.name, "changed" if was.name == name else "renamed", was, step, before, after, generated
            )
    for step in gone.values():
        yield StepChange(old.name, "removed", step, None, step_outline(step, old, _parents(step, old, new)))


def _parents(step: Step, version: Version, other: Version) -> list[str]:
    """The parents to compare. Format 1 kept no edge between graphs, so beside it those are left out on both sides."""
    if version.plain:  # a finalizer has none of its own
        return list(version.tasks[step.task].parents)
    parents = [name for name in (step.declared.after if step.declared else step.parents) if version.has_step(name)]
    sides = [side for side in (version, other) if side.has_step(step.name)]
    if any(declared.migrated for side in sides if (declared := side.steps[step.name].declared)):
        for side in sides:
            own = _graph_of(side.steps[step.name])
            parents = [name for name in parents if not side.has_step(name) or _graph_of(side.steps[name]) == own]
    return parents


def _graph_of(step: Step) -> int:
    return step.declared.graph if step.declared else 1


def _with_same_write(old: Step, new: Step) -> Step:
    """`old` with the strategy of `new` if they run the same statements, and format 1 did not say which it was."""
    was, now = old.description, new.description
    if not (isinstance(was, TableWrite) and isinstance(now, TableWrite) and was.declared and now.declared):
        return old
    strategies = {write.strategy for write in (was.declared.write, now.declared.write) if write}
    if isinstance(was, Load) and len(strategies) > 1:  # format 1 did tell a load's strategies apart
        return old
    if not was.declared.migrated or (was.write, was.tracked) != (now.write, now.tracked):
        return old
    return replace(old, description=replace(was, declared=replace(was.declared, write=now.declared.write)))


def _generated(old: Step, new: Step) -> list[str]:
    if not (old.description and new.description) or old.description == new.description:
        return []
    # Format 1 made a view without the stack's mark. Its query is in the outline.
    gains_mark = old.declared and old.declared.migrated and old.kind == "view"
    passed_over = (*_INCIDENTAL, "sql") if gains_mark else _INCIDENTAL
    names = (each.name for each in fields(new.description) if each.name not in passed_over)
    return [name for name in names if getattr(old.description, name, None) != getattr(new.description, name)]
