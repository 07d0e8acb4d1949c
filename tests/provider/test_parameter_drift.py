"""A refresh sees a parameter that was set by hand on any task, and asks only if one can have been."""

from itertools import product

import pytest

from tests.support.samples import tree
from tests.support.stack import graph
from tests.support.sweeps import some_of


def alter_by_hand(sql, change, *, started=True):
    sql("alter task jobs.t0 suspend")
    sql(f"alter task jobs.t3 {change}")
    if started:
        sql("alter task jobs.t0 resume")


def parameters(sql):
    return {row[0]: row[1] for row in sql("show parameters in task jobs.t3") if row[3] == "TASK"}


CHANGES = ("set user_task_timeout_ms = 5000", "set timezone = 'Asia/Tokyo'", "unset timezone")
DRIFTS = list(product(CHANGES, ["5 MINUTES", None]))


@pytest.mark.parametrize(("change", "schedule"), some_of(DRIFTS, [DRIFTS[0], DRIFTS[3], DRIFTS[4]], 0))
def test_a_childs_parameter_is_seen_and_repaired(stack, sql, change, schedule):
    stack.up(program := graph(tasks=tree(5), session={"TIMEZONE": "UTC"}, schedule=schedule))
    before = parameters(sql)
    alter_by_hand(sql, change, started=bool(schedule))
    for _ in range(2):
        stack.refresh()
        assert stack.preview(program)
    stack.up(program)
    assert parameters(sql) == before
    stack.assert_settled(program)


def test_a_deploy_in_between_does_not_hide_it(stack, sql):
    stack.up(graph(tasks=tree(5)))
    alter_by_hand(sql, "set query_tag = 'mine'")
    stack.up(program := graph(tasks=tree(5, t1={"sql": "select 2", "after": ["t0"]})))
    stack.refresh()
    assert stack.up(program) == {"jobs.nightly": ["tasks.T3.parameters"]}
    assert "QUERY_TAG" not in parameters(sql)


def test_every_task_is_asked_once_after_a_pause(stack, sql):
    stack.up(graph(tasks=tree(5)))
    sql("alter task jobs.t0 suspend")
    sql("alter task jobs.t0 resume")
    for asked in (5, 1):
        stack.refresh()
        assert sum(each.startswith("SHOW PARAMETERS") for each in stack.sent) == asked
