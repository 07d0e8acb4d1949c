"""Moves a `References` to a step of its own, if the table that it refers to comes after the one that it checks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from piste.compile.pipelines.checks import offending_rows
from piste.compile.pipelines.edges import Linker
from piste.declare.pipelines.expectations import NoRows, References
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import TableStep
from piste.graphs import reached


def with_late_references(pipeline: Pipeline, task_names: Mapping[str, str]) -> Pipeline:
    """That step runs after both tables' steps, and before all that follow the checked one and can wait."""
    linker = Linker(pipeline, task_names)
    steps: dict[str, Step] = {step.name: step for step in pipeline.steps}
    linked = {name: linker.link(step) for name, step in steps.items()}
    parents = {name: set(entry.parents - entry.referenced) for name, entry in linked.items()}
    late: dict[tuple[str, str], list[NoRows]] = defaultdict(list)
    for step in pipeline.steps:
        if not isinstance(step, TableStep | SqlView):
            continue
        kept = []
        for each in step.expect:
            writer = linker.writer_of(each.table) if isinstance(each, References) else None
            if writer and writer != step.name and step.name in reached(parents[writer], parents):
                sql = offending_rows(step, pipeline.locate(step.name).sql, each)
                late[step.name, writer].append(NoRows(each.label, sql, warn=each.warn))
            else:
                kept.append(each)
                parents[step.name] |= {writer} - {step.name} if writer else set()
        if len(kept) < len(step.expect):
            steps[step.name] = replace(step, expect=kept)
    for (checked, writer), expect in late.items():
        checks = Checks(f"references.{checked}.{writer}", expect=expect)
        before = {writer, *reached(parents[writer], parents)}
        unchecked = {checked, *(name for name in before if checked in reached(parents[name], parents))}
        for name in [name for name in parents if name not in before and parents[name] & unchecked]:
            steps[name] = replace(steps[name], after=[*steps[name].after, checks.name])
            parents[name].add(checks.name)
        steps[checks.name], parents[checks.name] = checks, {checked, writer}
    return replace(pipeline, steps=list(steps.values())) if late else pipeline
