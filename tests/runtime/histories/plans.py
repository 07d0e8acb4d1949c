"""Draws a small pipeline, and the edits that a commit may make to one."""

from dataclasses import replace

from tests.runtime.histories.declaring import STRATEGIES
from tests.runtime.histories.model import EVENTS, REPLACING, THEIRS, Plan, Step

ONE_ROW_A_KEY = ("overwrite", "upsert", "upsert_newer", "totals", "mirror", "latest")
ONLY_GROWS = ("append", "log", "added")
OTHER_WRITE = {"upsert": "upsert_newer", "partition": "delete_insert"}
OTHER_WRITE |= {other: write for write, other in OTHER_WRITE.items()}


def first_plan(random):
    steps = []
    for name in "ab"[: random.choice([1, 1, 2])]:
        strategy = random.choice([*STRATEGIES, "append", "append", "overwrite", "upsert"])
        preload = random.choice(["", "", "pending", "pending", "ack"])
        each_file = strategy in REPLACING and random.random() < 0.4
        steps.append(Step(f"raw.{name}", "load", strategy, preload=preload, each_file=each_file))
    for name in "cdef"[: random.randint(1, 4)]:
        steps.append(random.choice([_query, _query, _stream_reader, _windowed])(random, name, steps))
    zone = random.choice(["UTC", "Europe/Zurich"])
    return Plan(tuple(steps), cron=random.random() < 0.5, zone=zone, retries=random.choice([0, 0, 0, 1]))


def _query(random, name, steps):
    how = random.choice(["copy", "odd", "totals", "union", "join"])
    tables = [THEIRS, *(step.name for step in steps), steps[-1].name]
    sources = tuple(random.choices(tables, k=2 if how in ("union", "join") else 1))
    if random.random() < 0.3:
        return Step(f"mart.{name}", "view", how, sources)
    return Step(f"mart.{name}", "transform", how, sources, when=random.choice(["", "", "", "switch"]))


def _stream_reader(random, name, steps):
    keyed = [THEIRS, *(step.name for step in steps if step.how in ONE_ROW_A_KEY and step.kind != "view")]
    plain = (step for step in steps if step.kind == "view" and step.how in ("copy", "odd"))
    keyed += [view.name for view in plain if view.sources[0] in keyed]
    offers = [("mirror", table) for table in keyed] + [("log", step.name) for step in steps if step.how in ONLY_GROWS]
    how, source = random.choice(offers + offers[1:])
    return Step(f"mid.{name}", "stream", how, (source,), when=random.choice(["", "has_data", "has_data", "switch"]))


def _windowed(random, name, steps):
    how = random.choice(["added", "latest", "insert"])
    source = random.choice([EVENTS, *(step.name for step in steps if step.how == "append")])
    schema = "public" if how == "insert" else "mid"
    return Step(f"{schema}.{name}", "window", how, (source,), when=random.choice(["", "", "switch"]))


# Each edit gives the new plan, or None if it does not suit this one. `name` is one that no step has had.


def _new_query(random, plan, name):
    if not (steps := [s for s in plan.steps if s.kind in ("transform", "view") and not plan.is_streamed(s.name)]):
        return None
    step = random.choice(steps)
    other = _query(random, name, plan.steps[: plan.steps.index(step)])
    return _with(plan, replace(step, how=other.how, sources=other.sources))


def _add_column(random, plan, name):
    steps = [step for step in _with_own_table(plan) if step.kind != "load" and not step.widened]
    return _with(plan, replace(random.choice(steps), widened=True)) if steps else None


def _add_step(random, plan, name):
    return replace(plan, steps=(*plan.steps, random.choice([_query, _stream_reader])(random, name, plan.steps)))


def _remove_step(random, plan, name):
    leaves = [step for step in plan.steps if step.kind != "load" and plan.below([step.name]) == {step.name}]
    if not leaves or len(plan.steps) < 3:
        return None
    gone = random.choice(leaves)
    return replace(plan, steps=tuple(step for step in plan.steps if step != gone))


def _renaming(what):
    def rename(random, plan, name):
        steps = plan.of_kind("stream") if what == "stream" else _with_own_table(plan)
        if not (steps := [step for step in steps if what not in step.renamed]):
            return None
        step = random.choice(steps)
        return _with(plan, replace(step, renamed=(*step.renamed, what)))

    return rename


def new_logic(plan, step):
    """The plan in which a step that keeps rows makes them in another way, if it has one."""
    if step.how in OTHER_WRITE:
        return _with(plan, replace(step, how=OTHER_WRITE[step.how]))
    is_incremental = step.kind in ("stream", "window") and step.how != "insert"
    return _with(plan, replace(step, shift=step.shift + 1000)) if is_incremental else None


def _with_own_table(plan):
    return [step for step in plan.steps if step.kind != "view" and step.how != "insert"]


def _with(plan, edited):
    return replace(plan, steps=tuple(edited if step.name == edited.name else step for step in plan.steps))


EDITS = {
    "new query": _new_query,
    "add column": _add_column,
    "add step": _add_step,
    "remove step": _remove_step,
    "rename table": _renaming("table"),
    "rename stream": _renaming("stream"),
    "rename column": _renaming("column"),
    "rename pipeline": lambda random, plan, name: replace(plan, renamed=True),
}
