"""Steps as the text of a diagram: a Mermaid flowchart, or Graphviz's DOT language."""

import re
from collections.abc import Iterable, Mapping

from piste.client.model import HANDOVER, Step
from piste.reports.drawing.labels import COLOURS, INK, distinct_labels, label

# Mermaid's defaults for maxTextSize and maxEdges, which a diagram cannot raise for itself.
MAX_CHARACTERS = 50_000
MAX_EDGES = 500

_SHAPES = {"load": '(["{}"])', HANDOVER: '{{{{"{}"}}}}'}

# Mermaid reads Markdown, HTML, links, icons and formulas in a label, and `direction TB` anywhere. So only letters,
# digits and harmless marks between them stay as they are, and the rest is written as character codes.
_PLAIN_OR_NOT = re.compile(
    r"([A-Za-z0-9]|(?<=[A-Za-z0-9])(?<!www)(?<!direction)(?:_+|[. -])(?=[A-Za-z0-9]))|.", re.DOTALL | re.I | re.ASCII
)
_DOT_SHAPES = {"load": ', style="filled,rounded"', HANDOVER: ", shape=hexagon"}

# Graphviz reads `\N` and the like in a label, and HTML's entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def mermaid(steps: Iterable[Step], classes: Mapping[str, str] | None = None) -> str:
    """A Mermaid flowchart.

    `classes` gives a key of COLOURS by step. Edges from steps that are not among `steps` are left out.
    """
    drawn = list(steps)
    ids = {step.name: f"n{number}" for number, step in enumerate(drawn)}
    lines, labels = ["flowchart LR"], distinct_labels(ids)
    for step in drawn:
        lines.append("  " + ids[step.name] + _SHAPES.get(step.kind, '["{}"]').format(_text(labels[step.name])))
    lines += [f"  {ids[parent]} --> {ids[step.name]}" for step in drawn for parent in step.parents if parent in ids]
    for name, (fill, border) in COLOURS.items():
        if members := [id for step, id in ids.items() if (classes or {}).get(step) == name]:
            word, dashes = name.replace(" ", "_"), ",stroke-dasharray:4 3" if name in ("removed", "not run") else ""
            lines.append(f"  classDef {word} fill:{fill},stroke:{border},color:{INK}{dashes}")
            lines.append(f"  class {','.join(members)} {word}")
    return "\n".join(lines) + "\n"


def past_limits(diagram: str) -> str | None:
    """Why Mermaid, as GitHub and most sites set it up, would refuse to draw what `mermaid` wrote."""
    if (edges := diagram.count(" --> ")) > MAX_EDGES:
        return f"it has {edges:,} edges, and Mermaid draws up to {MAX_EDGES:,}"
    if len(diagram) > MAX_CHARACTERS:
        return f"it has {len(diagram):,} characters, and Mermaid draws up to {MAX_CHARACTERS:,}"
    return None


def _text(text: str) -> str:
    return _PLAIN_OR_NOT.sub(lambda found: found[1] or f"#{ord(found[0])};", text or " ")


def dot(pipeline: str, steps: Iterable[Step], classes: Mapping[str, str]) -> str:
    """A graph in DOT. `classes` gives a key of COLOURS by step."""
    drawn = list(steps)
    ids = {step.name: f"n{number}" for number, step in enumerate(drawn)}
    lines = ["rankdir=LR", f'node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontcolor="{INK}"]']
    labels = distinct_labels(ids)
    for step in drawn:
        colours = ', fillcolor="{}", color="{}"'.format(*COLOURS[classes[step.name]]) if step.name in classes else ""
        shape = _DOT_SHAPES.get(step.kind, "")
        lines.append(f"{ids[step.name]} [label={_quoted(labels[step.name])}{shape}{colours}]")
    lines += [f"{ids[parent]} -> {ids[step.name]}" for step in drawn for parent in step.parents]
    return "".join([f"digraph {_quoted(label(pipeline))} {{\n", *(f"  {line}\n" for line in lines), "}\n"])


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
