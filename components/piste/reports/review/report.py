"""The parts of a review as Markdown."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from piste.client.model import Step
from piste.client.stack.previews import HIDDEN, Resource
from piste.graphs import children_of
from piste.reports.drawing.diagrams import mermaid, past_limits
from piste.reports.review.changes import PipelineChange, StepChange, definition
from piste.reports.review.downstream import Downstream, Key
from piste.reports.review.losses import Losses
from piste.reports.review.markup import code, codes, fenced, row, table_head
from piste.reports.review.sections import leading, listing, size
from piste.reports.review.versions import SCHEMA_READER, TABLE_GRANTS, Pair
from piste.specs.names import UNKNOWN
from piste.sql.quoting import identifier
from piste.wording import counted, printable

MIN_DIFF = 2_500  # characters; a few diffs that can be read are worth more than many scraps

_VERBS = {"replace": "replaced", "delete": "removed", "update": "changed", "create": "added", "import": "imported"}
CONTEXT = 3
WIDTH = 200
MAX_COMPARED = 2_000  # lines; difflib's time grows with their square

_FRAME = 2 * WIDTH + 100  # the longest fences, and the count of lines left out
_PIECE = re.compile(rf".{{1,{WIDTH}}}$|.{{1,{WIDTH - 1}}} |.{{{WIDTH}}}")
MAX_NODES = 48  # more cannot be read at the width of a comment
MAX_EDGES = 150

_COLOURS = {"changed": "yellow", "added": "green", "removed": "red", "affected": "blue"}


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


def diff_block(before: Sequence[str], after: Sequence[str], room: int) -> str:
    """Two texts as a block of differences, within a given size."""
    lines = list(_differences(_shown(before), _shown(after)))
    shown = leading(lines, room - _FRAME)
    if not shown:
        return ""
    missing = len(lines) - len(shown)
    return fenced(shown, "diff") + (
        f"\n_{counted(missing, 'more line')} left out for lack of room._" if missing else ""
    )


def _shown(lines: Sequence[str]) -> list[str]:
    """Long lines are wrapped, since cutting one could hide the change. What cannot be printed becomes an escape."""
    shown = (printable(line.replace(UNKNOWN, "[known after the deploy]"), kept="\t") for line in lines)
    return [piece for line in shown for piece in (_PIECE.findall(line) if len(line) > WIDTH else [line])]


def _differences(before: list[str], after: list[str]) -> Iterator[str]:
    start = max(0, _alike(before, after) - CONTEXT)
    end = max(0, min(_alike(before[::-1], after[::-1]), len(before) - start, len(after) - start) - CONTEXT)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if min(len(before), len(after)) > MAX_COMPARED:
        yield from (f"- {line}" for line in before)
        yield from (f"+ {line}" for line in after)
        return
    for number, group in enumerate(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT)):
        if number:
            yield "@@ … @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from (f"{' ' if tag == 'equal' else '-'} {line}" for line in before[old_start:old_end])
            yield from (f"+ {line}" for line in after[new_start:new_end] if tag != "equal")


def _alike(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


class Picture:
    """A review's diagram.

    It draws the changed steps, then those below them, nearest first, and then those just above them.
    """

    def __init__(self, pipelines: Sequence[Pair], changes: Sequence[StepChange], below: Downstream) -> None:
        self._steps: dict[Key, Step] = {(change.pipeline, change.step.name): change.step for change in changes}
        self._classes = {(each.pipeline, each.step.name): each.verb.replace("renamed", "changed") for each in changes}
        self._steps |= below.affected
        self._classes |= dict.fromkeys(below.affected, "affected")
        self._parents = {
            key: [(key[0], parent) for parent in step.parents] + below.reads.get(key, [])
            for key, step in self._steps.items()
        }
        for old, _ in pipelines:
            for name, children in children_of({name: step.parents for name, step in old.steps.items()}).items():
                for child in children if self._classes.get((old.name, name)) == "removed" else ():
                    self._parents.get((old.name, child), []).append((old.name, name))
        declared = {(new.name, name): step for _, new in pipelines for name, step in new.steps.items()}
        for key, parents in self._parents.items():
            if self._classes[key] != "affected":
                self._steps |= {parent: declared[parent] for parent in parents if parent in declared}
            # A table that no step writes, such as a dataset's.
            self._steps |= {
                parent: Step(parent[1]) for parent in parents if not parent[0] and parent not in self._steps
            }
        if len(changes) > MAX_NODES:
            self._steps = {key: self._steps[key] for key in self._families()} | self._steps

    def _families(self) -> Iterator[Key]:
        """Each step and then its children. The changed steps alone might be a column with no edge."""
        children = defaultdict(list)
        for key, parents in self._parents.items():
            for parent in parents:
                children[parent].append(key)
        for key in self._parents:
            yield from (key, *children[key])

    def render(self, room: int) -> str:
        if not self._steps:
            return ""
        count = min(MAX_NODES, len(self._steps))
        while count:
            diagram = self._diagram(count)
            text = f"### Graph\n\n{fenced([diagram.rstrip()], 'mermaid')}\n\n{self._legend(count)}"
            if size(text) <= room and diagram.count(" --> ") <= MAX_EDGES and not past_limits(diagram):
                return text
            count = count * 3 // 4
        return "_The picture of the graph is left out for lack of room._"

    def _diagram(self, count: int) -> str:
        keys = list(self._steps)[:count]
        several = len({pipeline for pipeline, _ in keys} - {""}) > 1 or len({name for _, name in keys}) < len(keys)
        names = {key: f"{key[0]}: {key[1]}" if several and key[0] else key[1] for key in keys}
        drawn = []
        for key, name in names.items():
            parents = dict.fromkeys(names[parent] for parent in self._parents.get(key, ()) if parent in names)
            drawn.append(replace(self._steps[key], name=name, parents=tuple(parents)))
        return mermaid(drawn, {name: self._classes[key] for key, name in names.items() if key in self._classes})

    def _legend(self, count: int) -> str:
        classes = [self._classes.get(key) for key in self._steps]
        used, missing = set(classes[:count]), Counter(filter(None, classes[count:]))
        meanings = (f"{colour} is {name}" for name, colour in _COLOURS.items() if name in used)
        legend = ", ".join(meanings).replace("affected", "downstream").capitalize() + "."
        counts = ", ".join(f"{number:,} {name.replace('affected', 'downstream')}" for name, number in missing.items())
        return f"{legend} Not drawn: {counts}." if missing else legend
