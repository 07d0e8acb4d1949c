"""A preview as a comment for a pull request."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from piste.client.stack.previews import Preview, Resource
from piste.contract.corrections import changed_logic
from piste.reports.review import report
from piste.reports.review.changes import changed_pipelines, changed_steps, other_changes
from piste.reports.review.cost_report import CostReport
from piste.reports.review.costs import estimate
from piste.reports.review.downstream import downstream_of
from piste.reports.review.losses import is_refusal, losses_in
from piste.reports.review.markup import code, codes
from piste.reports.review.picture import Picture
from piste.reports.review.policies import changed_policies
from piste.reports.review.properties import with_new_defaults
from piste.reports.review.sections import MAX_CHARACTERS, Section, fitted
from piste.reports.review.usage import Usage
from piste.reports.review.versions import Pair, pipelines_in, with_secrets_hidden


@dataclass(frozen=True)
class Review:
    markdown: str
    summary: str
    changes: bool
    destructive: bool


def review(preview: Preview, read_usage: Callable[[], Usage] | None = None, limit: int = MAX_CHARACTERS) -> Review:
    """Reviews a preview. `read_usage` is called only if there is something to estimate."""
    if not any(map(is_refusal, preview.errors)):
        preview.require_success()
    resources = with_secrets_hidden(preview)
    pipelines = pipelines_in(resources)
    losses = losses_in(resources, preview.diagnostics)
    changes = bool(losses.refused) or any(resource.action != "same" for resource in resources)
    if not changes:
        return Review(f"{_heading(preview)}\n\nNo changes.\n", "No changes.", changes=False, destructive=False)

    settings, steps = changed_pipelines(pipelines), changed_steps(pipelines)
    others = other_changes(resources, settings, steps)
    below = downstream_of(resources, pipelines, steps, others)
    usage = read_usage() if read_usage and any(old.gate or new.gate for old, new in pipelines) else None
    known = usage or Usage()
    cost = CostReport(estimate("old", resources, pipelines, known), estimate("new", resources, pipelines, known), usage)

    several = len(pipelines) > 1
    edits = list(report.edits_of(settings, steps, others, below, several))
    summary = report.summary(losses, settings, steps, others, below, cost.headline) or "Only Pulumi's state changes."
    policies = changed_policies(resources)
    summary = policies.headline + summary
    sections = [
        Section(partial(report.loss_section, losses), first=True),
        Section(policies.render, first=bool(policies.removed)),
        Section(partial(report.kept_section, losses)),
        Section(partial(report.edit_section, edits), weight=8),
        Section(partial(report.downstream_section, below, several)),
        Section(Picture(pipelines, steps, below).render),
        Section(partial(report.other_section, others)),
        Section(cost.render, weight=2),
    ]
    remarks = [*_old_logic(pipelines), *_rewrites(resources), *_gaps(preview, pipelines)]
    head = "\n\n".join([_heading(preview), summary, *(f"> {remark}" for remark in remarks)])
    return Review(
        fitted(head, sections, limit),
        summary,
        changes=True,
        destructive=bool(losses.lost or losses.refused or policies.removed),
    )


def _heading(preview: Preview) -> str:
    """A workflow finds its own comment by the first line."""
    name = "/".join(re.sub(r"[^A-Za-z0-9_.-]", "_", part)[:100] for part in preview.project_and_stack)
    return f"<!-- piste diff: {name} -->\n## Preview of {code(name)}"


def _old_logic(pipelines: Sequence[Pair]) -> Iterator[str]:
    for old, new in pipelines:
        before = {table: step.description for step in old.steps.values() for table in step.tables}
        changed = [
            step.name
            for step in new.steps.values()
            if step.declared and step.tables
            if changed_logic(before.get(step.tables[0]) or before.get(step.declared.renamed_from), step.description)
        ]
        if changed:
            yield (
                f"The logic of {codes(changed, 10)} changes, and the deploy leaves the rows as they are. "
                "If `piste status` then warns of old logic, use "
                f"{code(f'piste rebuild {new.name} STEP')} to build them again, or add `--accept` to keep them."
            )


def _rewrites(resources: Sequence[Resource]) -> Iterator[str]:
    if columns := [*with_new_defaults(resources)]:
        yield (
            f"To change the default of {codes(columns, 10)}, the deploy writes that column again in every row. "
            "Its values stay, and it moves to the end."
        )


def _gaps(preview: Preview, pipelines: Sequence[Pair]) -> Iterator[str]:
    if preview.errors:
        yield "The preview stopped at a refusal, so there may be more. Without `--preview`, `piste diff` shows it all."
    elif not preview.has_unchanged:
        yield "The preview was saved without `--show-sames`, so what is downstream and the cost may be incomplete."
    if hidden := [new.name for old, new in pipelines if old.hidden or new.hidden]:
        yield (
            f"Pulumi hides the tasks of {codes(hidden, 3)}, since one holds a secret or a value that is not known yet. "
            "So their steps and their cost are not shown."
        )
