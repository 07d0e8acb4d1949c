"""Random graphs, random edits, and a failure or a kill at a random statement."""

import json
import random

import pytest

from tests.support.stack import Killed, Refused, graph
from tests.support.sweeps import EXHAUSTIVE

NAMES = "abcdefghi"
SCHEDULES = ("USING CRON 0 3 1 1 * UTC", "99 HOURS")
TRAITS = {
    "sql": ["select 1", "select 2"],
    "when": [None, None, "1 = 1", "2 = 2"],
    "comment": ["", "", "why"],
    "parameters": [{}, {}, {"QUERY_TAG": "x"}, {"QUERY_TAG": "y"}, {"USER_TASK_TIMEOUT_MS": 9000}],
}


def random_graph(chance, like=None):
    """An edit of `like`: it may add, drop, reorder and rewire tasks, and move the root and the finalizer."""
    before, change = (like.fields["tasks"], chance.choice([0.1, 0.3, 0.8])) if like else ({}, 0.6)
    names = [name for name in before if chance.random() > change / 2]
    for name in NAMES:
        if not names or (name not in names and chance.random() < change):
            names.insert(chance.randint(0, len(names)), name)
    tasks = {}
    for position, name in enumerate(names):
        task = dict(before.get(name, {}))
        task |= {
            key: chance.choice(each) for key, each in TRAITS.items() if key not in task or chance.random() < change
        }
        task["after"] = [parent for parent in task.get("after", ()) if parent in tasks and chance.random() > change]
        task["finalizer"] = 0 < position == len(names) - 1 and chance.random() < 0.5
        task["suspended"] = position > 0 and chance.random() < 0.05
        if task["finalizer"]:
            task |= {"after": [], "when": None}
        elif position and not task["after"]:
            task["after"] = chance.sample(list(tasks), min(position, chance.randint(1, 2)))
        tasks[name] = task
    return graph(tasks=tasks, schedule=chance.choice(SCHEDULES))


def declared(program, paused):
    described = {}
    for name, task in program.fields["tasks"].items():
        is_root = not (task["after"] or task["finalizer"])
        described[name] = {
            **task,
            "after": sorted(task["after"]),
            "parameters": {key: str(value) for key, value in task["parameters"].items()},
            "schedule": program.fields["schedule"] if is_root else None,
            "suspended": paused if is_root else task["suspended"],
        }
    return described


@pytest.fixture
def live(tasks, sql):
    """The schema's tasks, read without the provider's help."""

    def read():
        return {
            name.lower(): {
                "sql": row["definition"],
                "when": row["condition"],
                "comment": row["comment"].partition("[piste:")[0].strip(),
                "parameters": {it[0]: it[1] for it in sql(f"show parameters in task jobs.{name}") if it[3] == "TASK"},
                "after": sorted(parent.split(".")[-1].lower() for parent in json.loads(row["predecessors"])),
                "finalizer": "FinalizedRootTask" in row["task_relations"],
                "suspended": row["state"] != "started",
                "schedule": row["schedule"],
            }
            for name, row in tasks().items()
        }

    return read


@pytest.mark.parametrize("seed", range(20 if EXHAUSTIVE else 8))
@pytest.mark.slow
def test_a_deploy_converges_after_any_failure_or_kill(stack, sql, live, seed):
    chance, paused = random.Random(seed), False

    def interrupt(program, versions):
        """Whatever can run on its schedule afterwards must be one whole version."""
        fault = chance.choice(["kill_after", "kill_after", "fail_at"])
        was = live()
        try:
            stack.up(program, **{fault: chance.randint(0, chance.choice([5, 12, 30]))})
        except Refused as refusal:
            assert "could not be deployed" in str(refusal)
            if not any(name.startswith("piste_") for name in was):
                assert live() == was
        except Killed:
            pass
        found = {name: task for name, task in live().items() if not name.startswith("piste_")}
        if any(task["schedule"] and not task["suspended"] for task in found.values()):
            assert found in [declared(version, paused) for version in versions]

    sql("create schema jobs")
    before = random_graph(chance)
    after = random_graph(chance, like=before)
    interrupt(before, [before])
    stack.up(before)
    assert live() == declared(before, paused)
    if paused := chance.random() < 0.2:
        sql(f"alter task jobs.{next(iter(before.fields['tasks']))} suspend")

    interrupt(after, [before, after])
    if chance.random() < 0.3:
        interrupt(chance.choice([before, after]), [before, after])
    if chance.random() < 0.2:
        stack.refresh()
    final = chance.choice([before, after])  # the edit is undone, or repeated
    stack.up(final)
    assert live() == declared(final, paused)
    assert (stack.up(final), len(stack.sent), stack.changes) == ({}, 1, [])
    stack.assert_settled(final)
