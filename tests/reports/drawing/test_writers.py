"""The tree, Mermaid, DOT, the layout and the critical path, on made-up steps."""

import html
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from piste.client import ClientError
from piste.client.model import HANDOVER, Step
from piste.reports.drawing.diagrams import dot, mermaid, past_limits
from piste.reports.drawing.drawing import Drawing
from piste.reports.drawing.labels import MAX_LABEL, distinct_labels, label
from piste.reports.drawing.layout import MAX_LANES, lay_out
from piste.reports.drawing.page import page
from piste.reports.drawing.tree import MAX_DEPTH, tree
from tests.reports.drawing.samples import after_a_run, awkward_names, random_parents, steps_of

NAMES = awkward_names(Random(8), 1500)


def some_graph(seed, size=40):
    random = Random(seed)
    return random_parents(random, [f"s{number}" for number in range(random.randint(1, size))], random.randint(1, 4))


def edges_of(parents):
    return sorted((parent, name) for name, above in parents.items() for parent in above)


def test_a_label_is_one_printable_line_that_keeps_both_ends():
    assert all(label(name).isprintable() for name in NAMES)
    assert label("雪\n\x1b\u202e") == r"雪\n\x1b\u202e"
    assert re.fullmatch(r"firstx+…x+last", long := label(f"first{'x' * 300}last")) and len(long) == MAX_LABEL


def test_names_that_differ_only_in_the_middle_get_labels_that_differ():
    names = [f"{'a' * 50}{middle}{'z' * 90}" for middle in ("one", "two")]
    labels = distinct_labels([*names, "b" * 200])
    assert ["one" in labels[names[0]], "two" in labels[names[1]], len(labels["b" * 200])] == [True, True, MAX_LABEL]
    steps = [*map(Step, names)]
    assert "two" in mermaid(steps) and "two" in dot("shop", steps, {})


def test_mermaid_has_only_plain_words_and_codes_in_a_label():
    for name in NAMES:
        [text] = re.fullmatch(r'flowchart LR\n  n0\["(.*)"\]\n', mermaid([Step(name)])).groups()
        assert re.fullmatch(r"(#\d+;|[A-Za-z0-9]|(?<=[A-Za-z0-9])(_+|[. -])[A-Za-z0-9])+", text)
        assert "direction " not in text and "www." not in text
        assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), text) == label(name)


def test_mermaid_draws_a_part_of_a_graph_with_its_classes():
    steps = [Step("raw.a_b", "load"), Step("end", parents=("raw.a_b", "left out"))]
    assert mermaid(steps, {"end": "not run", "left out": "failed"}).splitlines() == [
        *("flowchart LR", '  n0(["raw.a_b"])', '  n1["end"]', "  n0 --> n1"),
        "  classDef not_run fill:#f6f8fa,stroke:#8c959f,color:#1f2328,stroke-dasharray:4 3",
        "  class n1 not_run",
    ]


def test_mermaids_limits():
    fan = [Step(" --> "), *(Step(f"s{number}", parents=(" --> ",)) for number in range(501))]
    assert past_limits(mermaid(fan[:-1])) is None
    assert "501 edges" in past_limits(mermaid(fan))
    assert "characters" in past_limits(mermaid(Step(f"{number:080}") for number in range(600)))


def test_dot_keeps_each_name_inside_its_quotes():
    quoted = r'"((?:[^"\\]|\\["\\])*)"'
    for name in NAMES:
        first, _, _, node, _ = dot(name, [Step(name)], {}).splitlines()
        for text in (
            re.fullmatch(rf"digraph {quoted} {{", first)[1],
            re.fullmatch(rf"  n0 \[label={quoted}]", node)[1],
        ):
            assert html.unescape(re.sub(r"\\(.)", r"\1", text)) == label(name)


@pytest.mark.parametrize("seed", range(20))
def test_the_tree_has_each_step_once_below_its_parents_and_every_edge(seed):
    parents = some_graph(seed, 120)
    seen, path, edges, promised = [], [], [], []
    for lines, step, after, before in tree(steps_of(parents)):
        assert set(step.parents) <= set(seen)
        path[len(lines) // 3 :] = [step.name]
        edges += [(parent, step.name) for parent in (*path[-2:-1], *after)]
        promised += [*((parent, step.name) for parent in path[-2:-1]), *((step.name, child) for child in before)]
        seen.append(step.name)
    assert sorted(seen) == sorted(parents)
    assert sorted(edges) == sorted(promised) == edges_of(parents)


def test_the_tree_of_a_deep_ladder_has_short_lines():
    rungs = [(f"a{number}", f"b{number}") for number in range(1500)]
    branches = list(tree(steps_of({"a0": (), "b0": (), **{n: above for above, own in pairwise(rungs) for n in own}})))
    assert len(branches) == 3000
    assert max(len(branch.lines) for branch in branches) == 3 * MAX_DEPTH


@pytest.mark.parametrize("lanes", [0, 10, MAX_LANES])
def test_no_steps_overlap_and_every_edge_points_to_the_right(monkeypatch, lanes):
    monkeypatch.setattr("piste.reports.drawing.layout.MAX_LANES", lanes)
    for seed in range(60):
        parents = [[int(name[1:]) for name in above] for above in some_graph(seed).values()]
        laid, columns = lay_out(parents), defaultdict(list)
        assert laid == lay_out(parents)
        for step, above in enumerate(parents):
            column, height = laid.places[step]
            columns[column].append(height)
            for parent in above:
                crossed = column - laid.places[parent][0] - 1
                assert crossed >= 0
                assert len(laid.lanes.get((parent, step), ())) in ({crossed} if lanes > 10 else {0, crossed})
        assert sorted(columns) == list(range(len(columns)))
        assert all(b - a > 0.98 for heights in columns.values() for a, b in pairwise(sorted(heights)))


@pytest.mark.parametrize("seed", range(20))
def test_the_critical_path_is_a_chain_that_takes_the_whole_run(seed):
    parents, random = some_graph(seed), Random(seed)
    seconds = {name: random.randint(0, 9) for name in parents}
    drawing = after_a_run(steps_of(parents), seconds.get)
    assert all(parent in parents[child] for parent, child in pairwise(drawing.critical_path))
    assert sum(map(seconds.get, drawing.critical_path)) == drawing.run.seconds


def test_the_critical_path_goes_through_a_handover():
    steps = steps_of({"quick": (), "slow": (), "graph 2": ("quick", "slow"), "last": ("graph 2",)})
    steps["graph 2"] = replace(steps["graph 2"], kind=HANDOVER)
    drawing = after_a_run(steps, lambda name: 5 if name == "slow" else 1)
    assert drawing.critical_path == ["slow", "last"]
    assert "graph 2" not in drawing.outcomes


def test_between_two_steps_of_a_run_in_flight_the_critical_path_leads_to_one_that_waits():
    steps = steps_of({"first": (), "second": ("first",), "unrelated": ()})
    drawing = after_a_run(steps, {"first": 2, "second": 9, "unrelated": 3}.get)
    ended = [result for result in drawing.run.steps if result.name != "second"]
    assert replace(drawing, run=replace(drawing.run, outcome="running", steps=ended)).critical_path == ["first"]


def test_past_a_handover_a_step_is_stopped_by_the_failure_that_it_follows():
    steps = steps_of({"a": (), "b": (), "graph 2": ("a", "b"), "c": ("graph 2", "b"), "d": ("graph 2",)})
    steps["graph 2"] = replace(steps["graph 2"], kind=HANDOVER)
    assert after_a_run(steps, len, {"a": "no", "b": "no"}).stopped_by == {"c": ["b"], "d": ["a", "b"]}


def test_a_page_refuses_too_many_steps():
    with pytest.raises(ClientError, match=r"'shop' has 5,001 steps .* up to 5,000 and 20,000; use --format dot"):
        page(Drawing("shop", {str(number): Step(str(number)) for number in range(5001)}))
