import itertools
import json
import time

import pytest

from tests.support.samples import BROKEN, DIAMOND, tree
from tests.support.stack import Killed, Refused, graph
from tests.support.sweeps import EXHAUSTIVE


def test_a_graph_is_created_started_and_destroyed(stack, tasks, suspended, account):
    program = graph(
        tasks=DIAMOND | {"left": {"after": ["jobs.root"], "when": "1 = 1", "comment": "why", "warehouse": ""}},
        warehouse=account.warehouse,
        config='{"b": [1], "a": "it\'s"}',
        parameters={"user_task_timeout_ms": 5000, "overlap_policy": "allow_child_overlap"},
    )
    stack.up(program)
    assert (set(tasks()), suspended()) == ({"ROOT", "LEFT", "RIGHT", "BOTH", "LAST"}, set())
    assert len(json.loads(tasks()["BOTH"]["predecessors"])) == 2
    assert (tasks()["LEFT"]["warehouse"], tasks()["RIGHT"]["warehouse"]) == (None, account.warehouse)
    assert stack.outputs("jobs.nightly")["qualified_name"] == f"{stack.database}.JOBS.ROOT"
    stack.assert_settled(program)
    stack.destroy()
    assert tasks() == {}


def test_bodies_stay_text_and_run(stack, sql, database, account):
    sql("create table log (line string)")
    insert = f"insert into {database}.public.log values"
    bodies = {
        "root": {"sql": f"-- first\n{insert} ($$a;\n;\nb$$); -- last"},
        "block": {"sql": f"declare x string default 'c;'; begin {insert} (:x); end;", "after": ["root"]},
        "dollars": {"sql": f"begin\n{insert} ($$d\\'$$);\nend", "after": ["block"]},
    }
    stack.up(program := graph(tasks=bodies, schedule=None, warehouse=account.warehouse))
    stack.assert_settled(program)
    sql("execute task jobs.root await")
    assert sql("select line from log order by 1") == [("a;\n;\nb",), ("c;",), ("d\\'",)]


def test_a_failed_create_leaves_nothing(stack, tasks):
    with pytest.raises(Refused, match="none of the graph was kept"):
        stack.up(graph(tasks=DIAMOND | {"zz": BROKEN}))
    assert tasks() == {}


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.slow
def test_a_deploy_killed_at_any_statement_converges_and_an_operators_pause_holds(stack, sql, tasks, suspended, paused):
    before = graph(tasks=DIAMOND)
    after = graph(tasks={"first": "", "root": "first", "both": "root", "last": {"finalizer": True}})
    for kill_after in itertools.count() if EXHAUSTIVE else itertools.count(2 * paused, 3):
        stack.up(before)
        sql(f"alter task jobs.root {'suspend' if paused else 'resume'}")
        try:
            stack.up(after, kill_after=kill_after)
            break
        except Killed:
            stack.up(after)
        assert (set(tasks()), suspended()) == ({"FIRST", "ROOT", "BOTH", "LAST"}, {"FIRST"} if paused else set())
        stack.assert_settled(after)
    assert kill_after > 10


def test_who_decides_whether_the_graph_runs(stack, sql, suspended):
    stack.up(graph(tasks=DIAMOND, schedule=None, started=False))
    stack.up(scheduled := graph(tasks=DIAMOND))
    assert suspended() == set()

    sql("alter task jobs.root suspend")
    stack.assert_settled(scheduled)
    stack.up(graph(tasks=DIAMOND | {"new": "root"}))
    assert (suspended(), "stays so" in stack.warnings[0]) == ({"ROOT"}, True)

    for started in (True, False, None):
        stack.up(scheduled.but(started=started))
        assert suspended() == ({"ROOT"} if started is False else set())


@pytest.mark.parametrize(
    ("edit", "seen"),
    [
        ("alter task jobs.both modify as select 9", ["tasks.BOTH.sql"]),
        ('alter task jobs.both remove after jobs."LEFT"', ["tasks.BOTH.after"]),
        ("alter task jobs.both modify when 1 = 2", ["tasks.BOTH.when"]),
        ("alter task jobs.both suspend", ["tasks.BOTH.suspended"]),
        ("alter task jobs.root set schedule = '9 minutes'", ["schedule"]),
        ("alter task jobs.root set user_task_timeout_ms = 9000", ["tasks.ROOT.parameters"]),
        ("drop task jobs.both", ["tasks.BOTH"]),
        ("drop task jobs.root", ["tasks.ROOT", 'tasks["\\"LEFT\\""].after']),
    ],
)
def test_drift_is_seen_and_repaired(stack, sql, suspended, edit, seen):
    stack.up(program := graph(tasks=DIAMOND, started=True))
    sql("alter task jobs.root suspend")
    sql(edit)
    stack.refresh()
    assert set(seen) <= set(stack.up(program)["jobs.nightly"])
    assert suspended() == set()
    stack.assert_settled(program)


def test_two_stacks_cannot_share_a_task(stack, other_stack):
    stack.up(graph(tasks=DIAMOND))
    with pytest.raises(Refused, match="the stack shop/dev manages it"):
        other_stack.up(graph("jobs.other", tasks={"top": "", "both": "top"}))
    assert other_stack.changes == []


@pytest.mark.parametrize("rename", [lambda it: it.called("new"), lambda it: it.but(name="jobs.new")])
def test_a_renamed_graph_keeps_its_tasks(stack, tasks, suspended, rename):
    stack.up(graph(tasks=DIAMOND | {"gone": "both"}))
    ids = {name: task["id"] for name, task in tasks().items() if name != "GONE"}
    stack.up(renamed := rename(graph(tasks=DIAMOND)))
    assert ({name: task["id"] for name, task in tasks().items()}, suspended()) == (ids, set())
    stack.assert_settled(renamed)


def test_graphs_share_a_schema_and_a_task_moves_between_them(stack, tasks, suspended):
    stack.up(graph("jobs.b", tasks={"b": ""}), graph("jobs.a", tasks={"a": "", "stays": "a", "moves": "a"}))
    moved = graph("jobs.b", tasks={"b": "", "moves": "b"}), graph("jobs.a", tasks={"a": "", "stays": "a"})
    stack.up(*moved)
    assert (len(tasks()), suspended()) == (4, set())
    stack.refresh()
    assert sum(statement.startswith("SHOW TASKS") for statement in stack.sent) == 1
    assert stack.preview(*moved) == {}


def test_a_strangers_suspended_child_stays_suspended(stack, sql, suspended):
    stack.up(graph(tasks={"t0": ""}, schedule=None))
    sql("create task jobs.stranger after jobs.t0 as select 1")
    stack.up(graph(tasks=tree(9)))
    assert suspended() == {"STRANGER"}


@pytest.mark.timeout(120)
def test_a_run_in_flight_ends_as_the_version_that_it_began_with(stack, sql, connect, database, account):
    sql("create table log (line string)")
    sql("create table door (n int)")
    sql("insert into door values (0)")

    def version(**lines):
        first = {"sql": f"update {database}.public.door set n = n + 1"}
        insert = f"insert into {database}.public.log values"
        rest = {name: {"sql": f"{insert} ('{line}')", "after": ["root"]} for name, line in lines.items()}
        return graph(tasks={"root": first} | rest, warehouse=account.warehouse)

    def wait_for(state):
        runs = "select state from table(information_schema.{}_task_graphs()) where database_name = %s"
        while (state,) not in sql(runs.format("current" if state == "EXECUTING" else "complete"), [database]):
            time.sleep(0.02)

    stack.up(version(edited="old", dropped="dropped"))
    holder = connect(autocommit=False)
    holder.cursor().execute("update door set n = 1")  # the root waits for this transaction
    sql("execute task jobs.root")
    wait_for("EXECUTING")
    stack.up(version(edited="new", added="added"))
    holder.commit()
    wait_for("SUCCEEDED")
    assert sql("select line from log order by 1") == [("dropped",), ("old",)]


def zones(sql, tasks):
    return {name: sql(f"show parameters like 'timezone' in task jobs.{name}")[0][1] for name in tasks()}


def test_every_task_gets_the_session_unless_it_has_its_own(stack, sql, tasks):
    members = {"root": {}, "own": {"after": ["root"], "parameters": {"timezone": "Asia/Tokyo"}}}
    members["same"] = {"after": ["root"], "parameters": {"timezone": "UTC"}}
    stack.up(program := graph(tasks=members, session={"timezone": "UTC"}))
    assert zones(sql, tasks) == {"ROOT": "UTC", "OWN": "Asia/Tokyo", "SAME": "UTC"}
    stack.assert_settled(program)
    assert stack.up(program.but(session={"timezone": "Europe/Zurich"}))["jobs.nightly"][0] == "session.TIMEZONE"
    assert zones(sql, tasks) == {"ROOT": "Europe/Zurich", "OWN": "Asia/Tokyo", "SAME": "UTC"}


@pytest.mark.parametrize("by_hand", ["unset timezone", "set timezone = 'Asia/Tokyo'"])
def test_a_session_changed_by_hand_is_put_back(stack, sql, tasks, by_hand):
    stack.up(program := graph(tasks=DIAMOND, schedule=None, session={"timezone": "UTC"}))
    sql(f"alter task jobs.root {by_hand}")
    stack.refresh()
    assert stack.up(program)
    assert set(zones(sql, tasks).values()) == {"UTC"}
    stack.assert_settled(program)


def test_moving_a_parameter_from_every_task_to_the_session_is_no_change(stack):
    members, utc = {"root": {}, "child": {"after": ["root"]}}, {"timezone": "UTC"}
    stack.up(graph(tasks={name: task | {"parameters": utc} for name, task in members.items()}))
    assert stack.up(graph(tasks=members, session=utc)) == {}


def test_a_setting_of_the_root_is_refused_as_a_session_parameter(stack):
    with pytest.raises(Refused, match="session: overlap_policy is not a session parameter"):
        stack.up(graph(tasks=DIAMOND, session={"overlap_policy": "allow_child_overlap"}))
