"""Previews from the real components and the real provider, without the seconds that the Pulumi CLI takes."""

import json
import os
from unittest import mock

from markdown_it import MarkdownIt

from piste import Pipeline
from piste.client.stack.previews import Preview
from piste.provider.lifecycle import Lifecycle
from piste.reports.review import review
from piste.specs.losses import REVIEWING
from piste.urns import Urn
from tests.support.pipelines import record

URN = "urn:pulumi:dev::shop::"


def pipeline(*steps, name="shop", **options):
    """The states of a pipeline's resources, by URN."""
    options = {"database": "DB", "warehouse": "WH", **options}
    children, _ = record(lambda: Pipeline(name, steps=steps, **options).handle)
    states = {}
    for child in children:
        kind = f"piste:index:{child.kind}"
        state = {"type": kind, "parent": f"{URN}piste:index:Pipeline::{name}", "inputs": child.fields}
        states[f"{URN}piste:index:Pipeline${kind}::{child.resource_name}"] = state
    return states


def resource(kind, label, retain=False, **inputs):
    if ":" not in kind:
        kind, inputs = f"piste:index:{kind}", {"database": "DB", "name": label} | inputs
    return {f"{URN}{kind}::{label}": {"type": kind, "inputs": inputs, "retainOnDelete": retain}}


def digest(before, after):
    """What `pulumi preview --json --show-sames` prints."""
    diagnostics = []

    def warn(urn, message):
        diagnostics.append({"urn": urn.text, "severity": "warning", "message": f"warning: {message}\n"})

    with mock.patch.dict(os.environ, {REVIEWING: "true"}):
        deployed, provider = Lifecycle(None, None), Lifecycle(None, warn)
    olds = {urn: _checked(deployed, urn, {}, state) for urn, state in before.items()}
    steps = [{"op": "same", "urn": f"{URN}pulumi:pulumi:Stack::shop-dev"}]
    for urn, state in after.items():
        old = olds.get(urn)
        step = {"op": "create", "urn": urn, "newState": _checked(provider, urn, old["inputs"] if old else {}, state)}
        if old and state["type"].startswith("piste:"):
            changes, replacing = provider.diff(Urn(urn), old["inputs"], step["newState"]["inputs"])
            step["diffReasons"] = sorted({path.partition(".")[0].partition("[")[0] for path in changes})
            step |= {"op": "replace" if replacing else "update" if changes else "same", "oldState": old}
        elif old:
            step |= {"op": "same" if old == state else "update", "oldState": old}
        steps.append(step)
    steps += [{"op": "delete", "urn": urn, "oldState": old} for urn, old in olds.items() if urn not in after]
    return {"steps": steps, "diagnostics": diagnostics}


def _checked(provider, urn, olds, state):
    ours = state["type"].startswith("piste:")
    return state | {"inputs": provider.check(Urn(urn), olds, state["inputs"])} if ours else state


def parsed(document):
    return Preview.parse(json.dumps(document), "preview.json")


def reviewed(before, after, usage=None):
    return review(parsed(digest(before, after)), usage and (lambda: usage))


def section(markdown, title):
    return markdown.partition(f"\n### {title}")[2].partition("\n### ")[0]


def tokens(markdown):
    """Every token that a CommonMark reader with tables finds, with those inside lines."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def edited_lines(markdown):
    diffs = (token.content for token in tokens(markdown) if token.type == "fence" and token.info == "diff")
    return [line for diff in diffs for line in diff.split("\n") if line.startswith(("+", "-"))]
