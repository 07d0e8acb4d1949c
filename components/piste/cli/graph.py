"""`piste graph`: a pipeline's steps as a tree, a diagram or a page."""

import json
import sys
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from piste.cli import documents
from piste.cli.arguments import PipelineName, RunId, StackName
from piste.cli.progress import MARKS, step_summary
from piste.cli.terminal import Part, console, note, text, warn, working
from piste.client import DeployedPipeline, times
from piste.client.model import HANDOVER
from piste.contract.audit import SUCCEEDED
from piste.reports.drawing.diagrams import dot, mermaid, past_limits
from piste.reports.drawing.drawing import Drawing
from piste.reports.drawing.labels import label
from piste.reports.drawing.tree import tree
from piste.wording import counted, printable, some

FORMAT = 1
MAX_NAMED = 3


class Form(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"
    DOT = "dot"
    JSON = "json"
    HTML = "html"


_SUFFIXES = {".htm": Form.HTML, ".mmd": Form.MERMAID, ".gv": Form.DOT, **{f".{form}": form for form in Form}}
_PICTURES = (".svg", ".png", ".jpg", ".jpeg", ".pdf")


def graph(
    pipeline: PipelineName,
    form: Annotated[
        Form | None, typer.Option("--format", help="By default text, or what the ending of --output suggests.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", dir_okay=False, readable=False, help="Write to this file."),
    ] = None,
    run: RunId = None,
    program: Annotated[
        bool, typer.Option("--program", help="Draw the program as it is now, deployed or not, with no run.")
    ] = False,
    stack: StackName = None,
) -> None:
    """Draw a pipeline's steps, with their outcomes in its last run.

    html is one page that works offline, with each step's SQL, its columns' lineage and the run's timeline.
    """
    suffix = output.suffix.lower() if output else ""
    if suffix in _PICTURES and not form:
        advice = f"name a .html file, or pipe --format dot to `dot -T{suffix[1:]}`"
        raise typer.BadParameter(f"Piste writes no {suffix} file; {advice}", param_hint="--output")
    form = form or _SUFFIXES.get(suffix, Form.TEXT)
    if program and run is not None:
        raise typer.BadParameter("a program has no runs; leave out --run or --program", param_hint="--run")
    if form is Form.HTML and not output and sys.stdout.isatty():
        raise typer.BadParameter(f"a page needs a file; add --output {label(pipeline)}.html", param_hint="--format")
    if program:
        drawing = _of_program(pipeline, stack)
    else:
        with DeployedPipeline.open(pipeline, stack) as deployed:
            drawing = Drawing.read(deployed, run)
    for unknown in drawing.unknown:
        warn(unknown)
    if output:
        output.write_bytes(_written(drawing, form).encode())
        note(f"Wrote {output}.")
    elif form is Form.TEXT:
        console().print(_tree(drawing), soft_wrap=True)
    else:
        sys.stdout.buffer.write(_written(drawing, form).encode())


def _of_program(pipeline: str, stack: str | None) -> Drawing:
    from piste.client.dry_run.program import database_of, previewed_model  # it loads sqlglot

    with working("Previewing the program"):
        model = previewed_model(pipeline, stack)
    return Drawing(pipeline, model.steps, database=database_of(model) or "")


def _written(drawing: Drawing, form: Form) -> str:
    match form:
        case Form.TEXT:
            return _tree(drawing).plain + "\n"
        case Form.MERMAID:
            diagram = mermaid(drawing.steps.values(), _classes(drawing))
            if reason := past_limits(diagram):
                warn(f"GitHub and most other sites will not draw this diagram: {reason}; try --format html")
            return diagram
        case Form.DOT:
            return dot(drawing.pipeline, drawing.steps.values(), _classes(drawing))
        case Form.JSON:
            return json.dumps(_document(drawing), indent=2, default=datetime.isoformat) + "\n"
        case Form.HTML:
            from piste.reports.drawing.page import page

            return page(drawing)


def _classes(drawing: Drawing) -> dict[str, str]:
    """The success of other SQL says nothing of a step as it is now."""
    changed = {name: "changed" for name in drawing.changes if drawing.outcome_of(name) == SUCCEEDED}
    return drawing.outcomes | changed


def _document(drawing: Drawing) -> documents.Document:
    keys = ("name", "kind", "parents", "tables", "sql", "condition")
    return {
        "format": FORMAT,
        "pipeline": drawing.pipeline,
        "steps": [
            {
                **{key: getattr(step, key) for key in keys},
                "task": step.task or None,
                "outcome": drawing.outcome_of(name),
            }
            | {"changed": drawing.changes[name].what if name in drawing.changes else None}
            | {"state": drawing.freshness[name].state if name in drawing.freshness else None}
            for name, step in drawing.steps.items()
        ],
        "run": documents.of_record(drawing.run) if drawing.run else None,
        "critical_path": drawing.critical_path,
    }


def _tree(drawing: Drawing) -> Text:
    count = counted(sum(step.kind != HANDOVER for step in drawing.steps.values()), "step")
    parts: list[Part] = [(drawing.pipeline, "bold"), f"  {count}"]
    if run := drawing.run:
        began = f"{times.shown(run.started_at, drawing.zone)} {drawing.zone}"
        parts += [", ", (run.outcome, MARKS[run.outcome][1]), (f"  (run {run.id[:8]}, {began})", "dim")]
    for lines, step, after, before in tree(drawing.steps):
        result = drawing.results.get(step.name)
        mark, style = MARKS[result.outcome] if result else ("", "")
        parts += ["\n", (lines, "dim"), (mark and f"{mark} ", style), printable(step.name)]
        facts: list[str] = [step.kind]
        if result:
            facts += ["" if result.seconds is None else f"{result.seconds:.1f}s", step_summary(result)]
        if causes := drawing.stopped_by.get(step.name):
            facts.append(f"stopped by {label(causes[0])}")
        parts.append(("  " + ", ".join(filter(None, facts)), "dim"))
        if change := drawing.changes.get(step.name):
            parts.append((f"  ({change.what} since)", "yellow"))
        if step.name in drawing.freshness and drawing.freshness[step.name].state == "behind":
            parts.append(("  (behind)", "red"))
        parts += [_named("←", after), _named("→", before)]
    return text(*parts)


def _named(arrow: str, names: list[str]) -> Part:
    return f"  {arrow} {some([*map(label, names)], MAX_NAMED)}" if names else "", "cyan"
