"""The parts of a review as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from piste.client.model import Step
from piste.client.stack.previews import HIDDEN, Resource
from piste.reports.review.changes import PipelineChange, StepChange, definition
from piste.reports.review.diffs import diff_block
from piste.reports.review.downstream import Downstream
from piste.reports.review.losses import Losses
from piste.reports.review.markup import code, codes, row, table_head
from piste.reports.review.sections import leading, listing, size
from piste.reports.review.versions import SCHEMA_READER, TABLE_GRANTS
from piste.sql.quoting import identifier
from piste.wording import counted

MIN_DIFF = 2_500  # characters; a few diffs that can be read are worth more than many scraps

_VERBS = {"replace": "replaced", "delete": "removed", "update": "changed", "create": "added", "import": "imported"}


@dataclass(frozen=True)
class Edit:
    title: str
    before: Sequence[str]
    after: Sequence[str]
    remark: str = ""


def loss_section(losses: Losses, room: int) -> str:
    lines = [f"- {loss}." for loss in losses.lost] + [f"- **Refused:** {loss}." for loss in losses.refused]
    head = "### Data loss\n\n"
    if losses.refused:
        head += "`pulumi up` stops at what is refused, until it is undone or has `allow_data_loss=True`.\n\n"
    return listing(head, lines, room)


def kept_section(losses: Losses, room: int) -> str:
    return listing("### Kept, though no longer declared\n\n", [f"- {each}." for each in losses.kept], room)


def edits_of(
    pipelines: Sequence[PipelineChange],
    steps: Sequence[StepChange],
    others: Sequence[Resource],
    below: Downstream,
    several: bool,
) -> Iterator[Edit]:
    """The changes that a review shows as diffs.

    With `several` pipelines in the stack, each step says which it is in.
    """
    for pipeline in pipelines:
        verb = "changed" if pipeline.before and pipeline.after else "added" if pipeline.after else "removed"
        kind = "Task graph" if pipeline.plain else "Pipeline"
        yield Edit(f"{kind} {code(pipeline.name)} {verb}", pipeline.before, pipeline.after)
    for change in steps:
        title = f"{_step_name(change.step.name, change.pipeline, several)} {change.verb}"
        title += f" from {code(change.old.name)}" if change.old and change.verb == "renamed" else ""
        remark = f"Only what Piste generates for it differs: {codes(change.generated)}." if change.generated else ""
        if readers := below.orphans.get((change.pipeline, change.step.name)):
            remark = f"**Nothing writes its table any more,** but it is still read by {codes(sorted({*readers}))}."
        yield Edit(title, change.before, change.after, remark)
    for resource in others:
        is_shown = (resource.old and resource.new) or resource.type in (TABLE_GRANTS, SCHEMA_READER)
        if is_shown and (before := definition(resource.old)) != (after := definition(resource.new)):
            verb = "changed" if resource.old and resource.new else _VERBS[resource.action]
            yield Edit(f"{code(_kind(resource))} {code(_name(resource))} {verb}", before, after)


def edit_section(edits: Sequence[Edit], room: int) -> str:
    """Whole diffs if all fit. Else each is cut to its share, then only titles are given, and then a count."""
    if not edits:
        return ""
    head = "### Changes"
    room -= len(head) + 2
    blocks = leading((_block(edit, 2 * room) for edit in edits), room, gap=2)
    if len(blocks) < len(edits):
        for_diffs = room - min(room // 4, 60 * len(edits)) - 200
        share = min(for_diffs, _largest_share(edits, for_diffs))
        blocks = leading((_block(edit, share) for edit in edits), for_diffs, gap=2)
    rest = [f"- {edit.title}" for edit in edits[len(blocks) :]]
    named = listing("Without their diffs, for lack of room:\n\n", rest, room - sum(size(each) + 2 for each in blocks))
    return "\n\n".join(filter(None, [head, *blocks, named]))


def downstream_section(below: Downstream, several: bool, room: int) -> str:
    rows = [
        row(
            _step_name(name, pipeline, several) if pipeline else _no_step(step),
            codes(step.tables) + _reached_columns(below.columns.get((pipeline, name))),
        )
        for (pipeline, name), step in below.affected.items()
    ]
    rows += [row(f"Pipeline {code(name)}, which has a changed upstream", "") for name in below.waiting]
    return listing(f"### Downstream\n\n{table_head('Step', 'Writes')}\n", rows, room)


def _no_step(step: Step) -> str:
    return "A function" if step.kind == "function" else "A view outside any pipeline"


def _reached_columns(columns: frozenset[str] | None) -> str:
    if columns is None:
        return ""
    return f" (only {codes([*map(identifier, sorted(columns))])})" if columns else " (only its checks)"


def other_section(others: Sequence[Resource], room: int) -> str:
    """Only the names of properties, since another provider's values may be credentials that nobody marked."""
    ordered = sorted(others, key=lambda resource: (list(_VERBS).index(resource.action), resource.urn))
    rows = [row(code(_name(each)), code(_kind(each)), _VERBS[each.action] + _details(each)) for each in ordered]
    return listing(f"### Other resources\n\n{table_head('Resource', 'Type', 'Change')}\n", rows, room)


def summary(
    losses: Losses,
    pipelines: Sequence[PipelineChange],
    steps: Sequence[StepChange],
    others: Sequence[Resource],
    below: Downstream,
    cost: str,
) -> str:
    parts: list[str] = []
    for verb in ("changed", "renamed", "added", "removed"):
        if count := sum(change.verb == verb for change in steps):
            parts.append(f"{f'{count:,}' if parts else counted(count, 'step')} {verb}")
    parts = [", ".join(parts)]
    if settings := sum(bool(change.before and change.after) for change in pipelines):
        parts.append(f"new settings for {counted(settings, 'pipeline')}")
    if affected := sum(bool(pipeline) for pipeline, _ in below.affected):
        parts.append(f"{counted(affected, 'step')} downstream")
    if others:
        parts.append(f"changes to {counted(len(others), 'other resource' if steps or pipelines else 'resource')}")
    text = "; ".join(filter(None, [*parts, cost]))
    text = text and f"{text[0].upper()}{text[1:]}."
    if count := len(losses.lost) + len(losses.refused):
        return f"**Destructive: {counted(count, 'change')} would lose data.** {text}".rstrip()
    return text and f"{text} The deploy drops no data."


def _step_name(name: str, pipeline: str, several: bool) -> str:
    return f"{code(name)} in {code(pipeline)}" if several else code(name)


def _block(edit: Edit, room: int) -> str:
    head = "\n\n".join(filter(None, [f"#### {edit.title}", edit.remark]))
    if edit.before == edit.after:
        return head
    return f"{head}\n\n{diff_block(edit.before, edit.after, room - size(head)) or '_No room for its diff._'}"


def _largest_share(edits: Sequence[Edit], room: int) -> int:
    """The size to which the long diffs must be cut, for all to fit beside the short ones."""
    if len(edits) * 50 > room:
        return MIN_DIFF
    sizes = sorted(size(_block(edit, room)) + 2 for edit in edits)
    while len(sizes) > 1 and sizes[0] * len(sizes) <= room:
        room -= sizes.pop(0)
    return max(MIN_DIFF, room // len(sizes) - 2)


def _name(resource: Resource) -> str:
    state = resource.new or resource.old
    name = state.inputs.get("name") if state and resource.type.startswith(("piste:", "snowflake:")) else None
    return name if isinstance(name, str) and name not in HIDDEN else resource.name


def _kind(resource: Resource) -> str:
    package, kind = resource.type.partition(":")[0], resource.type.rpartition(":")[2]
    return kind if package == "piste" else resource.type if package == "pulumi" else f"{package}:{kind}"


def _details(resource: Resource) -> str:
    if not (resource.old and resource.new):
        return " from the stack, but kept" if resource.old and resource.old.retain_on_delete else ""
    old, new = resource.old.inputs, resource.new.inputs
    names = sorted(resource.differing or (key for key in {*old, *new} if old.get(key) != new.get(key)))
    return f": {codes(names)}" if names else ""
