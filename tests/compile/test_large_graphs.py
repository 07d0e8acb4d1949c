import random
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from piste import DeclarationError, Sql
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.compile.pipelines.relays import with_relays
from piste.declare.pipelines.pipeline import MAX_STEPS, Pipeline
from tests.support.bodies import step_in
from tests.support.sweeps import some_of


def compiled(parents):
    steps = [Sql(name, "call p()", after=above, check=False) for name, above in parents.items()]
    return compile_pipeline(Pipeline("big", steps=steps), owner="").graphs


def ancestors(parents):
    above = {}
    for task in TopologicalSorter(parents).static_order():
        above[task] = set(parents[task]).union(*(above[parent] for parent in parents[task]))
    return above


def random_layers(rng, sizes):
    parents, earlier = {}, []
    for layer, size in enumerate(sizes):
        names = [f"s{layer}_{number}" for number in range(size)]
        for name in names:
            count = rng.choices([1, 3, 150, len(earlier)], weights=[100, 50, 2, 2])[0]
            parents[name] = rng.sample(earlier, min(count, len(earlier)))
        earlier += names
    return parents


def assert_within_limits(parents):
    assert max(map(len, parents.values())) <= 100
    assert max(Counter(parent for above in parents.values() for parent in above).values()) <= 100


@pytest.mark.parametrize("seed", range(8))
def test_relays_keep_exactly_the_declared_order(seed):
    rng = random.Random(seed)
    parents = random_layers(rng, [1, *rng.choices([2, 101, 300], k=3)])
    shaped = with_relays(parents, "")
    assert_within_limits(shaped)
    assert {task: above & parents.keys() for task, above in ancestors(shaped).items() if task in parents} == ancestors(
        parents
    )


@pytest.mark.parametrize("seed", some_of(range(3), count=1))
def test_each_step_is_in_one_graph_and_after_its_parents(seed):
    rng = random.Random(seed)
    parents = random_layers(rng, rng.choices([300, 600], k=4))
    place = {}
    for number, tasks in enumerate(compiled(parents)):
        edges = {name: task.after for name, task in tasks.items()}
        assert len(tasks) <= 1000
        assert_within_limits(edges)
        steps = {name: step_in(task.body) for name, task in tasks.items()}
        for task, above in ancestors(edges).items():
            if steps[task] in parents:
                assert place.setdefault(steps[task], (number, {steps[name] for name in above}))[0] == number
    assert place.keys() == parents.keys()
    for step, (number, above) in place.items():
        assert all(parent in above or place[parent][0] < number for parent in parents[step])


STAR = {"top": [], **{f"s{n}": ["top"] for n in range(500)}}
FUNNEL = {**{f"s{n}": [] for n in range(1100)}, "end": [f"s{n}" for n in range(1100)]}
LAYERS = {**{f"a{n}": [] for n in range(150)}, **{f"b{n}": [f"a{m}" for m in range(150)] for n in range(150)}}


@pytest.mark.parametrize(("parents", "after"), [(STAR, ["top"]), (FUNNEL, []), (LAYERS, LAYERS["b0"])])
def test_one_more_step_changes_few_tasks(parents, after):
    def tasks(parents):
        return {name: task for graph in compiled(parents) for name, task in graph.items()}

    before = tasks(parents)
    for name in ("added", "b1x", "s11x"):
        grown = tasks(parents | {name: after})
        changed = {task for task in before.keys() | grown.keys() if before.get(task) != grown.get(task)}
        assert 1 <= len(changed) <= 5 * (1 + len(parents) // 500), changed


def test_a_graph_within_the_limits_gets_no_extra_task():
    parents = {f"s{n}": [f"s{n // 100 - 1}"] if n >= 100 else [] for n in range(998)}
    assert [len(tasks) for tasks in compiled(parents)] == [1000]


def test_past_the_limit_a_pipeline_is_refused_before_it_is_compiled():
    with pytest.raises(DeclarationError, match="has 20,001 steps; it takes 1 to 20,000"):
        Pipeline("big", steps=[Sql("s", "select 1")] * (MAX_STEPS + 1))
