"""What a deploy costs, by the account's own query history. A batch counts as one statement more."""

import pytest

from tests.support.samples import tree
from tests.support.stack import Refused, declare, graph

pytestmark = pytest.mark.local_only


@pytest.mark.parametrize("settings_of_graph", [{}, {"schedule": None}, {"started": False}], ids=str)
def test_a_graph(stack, statements, suspended, settings_of_graph):
    stack.up(graph(tasks=tree(30), **settings_of_graph))
    assert 30 < statements() <= 30 + 10
    assert suspended() == ({"T0"} if settings_of_graph else set())

    changed = graph(tasks=tree(30, t7={"sql": "select 2", "after": ["t0"]}), **settings_of_graph)
    assert stack.up(changed) == {"jobs.nightly": ["tasks.T7.sql"]}
    assert statements() <= 8
    stack.up(changed)
    assert statements() == 1
    stack.refresh()
    assert statements() == (1 + 1 + 30 if settings_of_graph else 2)  # under a suspended root, any task may be altered


@pytest.mark.long
def test_a_graph_of_the_largest_size(stack, statements):
    stack.up(graph(tasks=tree(1000)))
    assert statements() <= 1000 + 10
    stack.up(changed := graph(tasks=tree(1000, t999={"sql": "select 2", "after": ["t19"]})))
    assert statements() <= 8
    stack.refresh()
    assert (statements(), stack.preview(changed)) == (2, {})


def test_a_refresh_grows_with_schemas(stack, statements):
    stack.up(*(graph(f"{schema}.g", tasks=tree(5)) for schema in "abc"))
    statements()
    stack.refresh()
    assert statements() == 3 * 2


def test_the_first_change_to_an_imported_graph(stack, other_stack, sql, statements, tasks):
    sql("create schema jobs")
    sql("create task jobs.t0 schedule = 'USING CRON 0 3 1 1 * UTC' as select 't0'")
    for n in range(1, 12):
        sql(f"create task jobs.t{n} after jobs.t0 as select 't{n}'")
    sql("select system$task_dependents_enable('jobs.t0')")
    changed = graph(tasks=tree(12, t7={"sql": "select 2", "after": ["t0"]}))
    for each in (stack, other_stack):
        each.adopt(changed, "jobs.t0")
    statements()
    stack.up(changed)
    assert statements() <= 8
    stack.assert_settled(changed)

    # The mark on the root is enough to keep the other stack off every task.
    with pytest.raises(Refused, match="the stack shop/dev manages it"):
        other_stack.up(graph(tasks=tree(3)))
    other_stack.destroy()
    assert (len(tasks()), other_stack.changes) == (12, [])


def test_many_tables_are_read_per_schema(stack, statements):
    program = [declare("Table", f"{schema}.t{n}", columns={"id": "int"}) for schema in "ab" for n in range(12)]
    stack.up(*program)
    assert statements() == 1 + 2 * (1 + 1 + 12)
    stack.up(*program)
    assert statements() == 1
    stack.refresh()
    assert statements() == 2 * 2
