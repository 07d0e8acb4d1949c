"""The plugin under the real Pulumi CLI."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from piste.local.core.session import Session
from piste.local.errors import SqlError
from piste.provider.account import QUERY_TAG

PROGRAM = """
schema = Schema("raw", database=DATABASE)
inside = dict(database=DATABASE, opts=pulumi.ResourceOptions(depends_on=[schema]))
orders = Table("raw.orders", columns={"id": "int", "b": "string", "a": "date"}, **inside)
csv = FileFormat("raw.csv", options={"skip_header": 1}, **inside)
files = Stage("raw.files", file_format=csv, directory=True, **inside)
Stream("raw.arrivals", on=files, **inside)
greet = Procedure("raw.greet", handler="jobs.main.run", code=Path(%r), stage=files, **inside)
TaskGraph("nightly", database=DATABASE, schema=schema, schedule=Cron("0 3 1 1 *"), tasks={
    "first": Task(pulumi.Output.concat("call ", greet.qualified_name, "()")),
    "my-report": Task("select\\n  1 as kept,\\n  %s as edited", after="first", when=Returned("first", equals="go")),
})
"""


def test_up_preview_update_refresh_and_destroy(project, sql, show):
    project.write("jobs/main.py", "def run(session):\n    return 'a word from the zip'\n")
    project.write_program(PROGRAM % ("jobs", 2))
    assert project.up() == {"create": 8}
    assert sql("call raw.greet()") == [("a word from the zip",)]
    assert [row[2] for row in sql("show columns in table raw.orders")] == ["ID", "B", "A"]
    state = json.dumps(project.state())
    assert "UEsDB" not in state  # how a zip begins in base64
    assert str(project.path) not in state

    shutil.copytree(project.path / "jobs", project.path / "elsewhere/jobs")
    project.write_program(PROGRAM % ("elsewhere/jobs", 3))
    shown = project.pulumi("up", "--yes", "--diff").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {"~ MY_REPORT: {", "- 2 as edited", "+ 3 as edited", "~ 1 updated"} <= set(lines)

    sql("alter task raw.first suspend")
    sql("alter task raw.my_report modify as select 0")
    sql("alter task raw.first resume")
    sql("alter table raw.orders drop column b")
    project.pulumi("refresh", "--yes", "--skip-preview")
    assert project.up() == {"update": 2}
    assert project.up("--refresh") == {}

    sql("insert into raw.orders (id) values (1)")
    said = project.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"kept table {project.database}.RAW.ORDERS, which holds 1 row" in said
    assert f"kept schema {project.database}.RAW" in said
    assert (show("tasks in schema raw"), show("stages in schema raw")) == ({}, {})


@pytest.mark.local_only
def test_every_kind_is_imported_with_no_ddl_and_no_diff(project, sql):
    for statement in (
        "table orders (id int)",
        "file format csv skip_header = 1",
        "stage files file_format = csv",
        "stream changes on table orders append_only = true",
        "procedure p(a int) returns string language sql execute as caller as $$begin return 1; end$$",
        "task first schedule = '60 minutes' as select 1",
        "task second after first as select 2",
        "task alone as select 3",
    ):
        sql(f"create {statement}")
    project.write_program("""
    here = dict(database=DATABASE)
    Schema("public", **here)
    orders = Table("public.orders", columns={"id": "int"}, **here)
    Stage("public.files", file_format=FileFormat("public.csv", options={"skip_header": 1}, **here), **here)
    Stream("public.changes", on=orders, append_only=True, **here)
    Procedure("public.p", arguments={"a": "int"}, language="sql", body="begin return 1; end", **here)
    TaskGraph("nightly", resource_name="public.first", schema="public", schedule="1 hour", **here,
              tasks={"first": Task("select 1"), "second": Task("select 2", after="first", suspended=True)})
    TaskGraph("by_option", schema="public", tasks={"alone": Task("select 3")}, **here,
              opts=pulumi.ResourceOptions(import_=f"{DATABASE}.public.alone"))
    """)
    kinds = {"public": "Schema", "public.orders": "Table", "public.csv": "FileFormat", "public.files": "Stage"}
    kinds |= {"public.changes": "Stream", "public.p(int)": "Procedure", "public.first": "TaskGraph"}
    resources = [
        {"type": f"piste:index:{kind}", "name": name.partition("(")[0], "id": f"{project.database}.{name}"}
        for name, kind in kinds.items()
    ]
    listed = project.write("import.json", json.dumps({"resources": resources}))
    project.pulumi("import", "--file", listed, "--yes", "--skip-preview", "--protect=false", "--generate-code=false")
    assert project.up() == {"import": 1}
    assert project.preview() == {}
    history = "select query_text from table(information_schema.query_history(result_limit => 500)) where query_tag = %s"
    sent = {text.split()[0] for (text,) in sql(history, [QUERY_TAG]) if project.database in text}
    assert sent == {"SHOW", "DESCRIBE"}


@pytest.mark.long
def test_a_preview_names_tasks_edges_renames_and_losses_and_moved_steps_keep_their_data(project, sql):
    program = """
    sales = Load({sales}, files="*.csv", allow_data_loss=True)
    moved = [Load("raw.visits", files="*.tsv", columns={{"id": "int"}}, allow_data_loss=True)]
    for name, steps in dict(shop=[sales, Transform({total}, sql="select 1 as n")], web=[Sql("a", "select 1")]).items():
        streams = [Changes("raw.sold", of=sales.name)] if name == "shop" else []
        if name == "{home}":
            steps, streams = steps + moved, streams + [Changes("raw.seen", of="raw.visits", allow_data_loss=True)]
        Pipeline(name, database=DATABASE, warehouse=WAREHOUSE, steps=steps, streams=streams)
    TaskGraph("g", database=DATABASE, schema="jobs", schedule="{n}9 hours", tasks={{
        "root": Task("select 1"),
        "{task}": Task("select 2", after="root"),
        "last": Task("select 3", after="{task}", when="{n} = {n}"),
    }})
    """
    sales, total = '"raw.orders", columns={"id": "int", "note": "string"}', '"mart.a"'
    project.write_program(program.format(sales=sales, total=total, home="shop", n=1, task="old"))
    project.up()
    for table in ("raw.orders", "raw.visits"):
        sql(f"insert into {table} (id) values (1)")

    sales, total = '"mart.sales", renamed_from="raw.orders", columns={"id": "int"}', '"mart.b", renamed_from="mart.a"'
    project.write_program(program.format(sales=sales, total=total, home="web", n=2, task="new"))
    shown = project.pulumi("up", "--yes", "--diff").output
    lines = {" ".join(line.split()).replace(" :", ":") for line in shown.splitlines()}
    assert {"+ NEW: {", "- OLD: {", '~ [0]: "OLD" => "NEW"', '~ when: "1 = 1" => "2 = 2"'} <= lines
    assert {'~ schedule: "19 hours" => "29 hours"', '~ name: "RAW.ORDERS" => "MART.SALES"'} <= lines
    assert "adds NEW; removes OLD; changes LAST (after, when)" in shown
    assert "renames MART.A to MART.B" in shown
    assert "dropping column NOTE loses its values in MART.SALES" in shown
    for name in ("mart.sales", "raw.sold", "raw.visits", "raw.seen"):
        assert sql(f"select id from {name}") == [(1,)]


def family(pid):
    """A process and all that it started; Pulumi puts each plugin in a process group of its own."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    parents, found = dict(map(int, line.split()) for line in listing.splitlines()), [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


@pytest.mark.long
@pytest.mark.local_only
@pytest.mark.cold_start
def test_after_sigkill_a_plain_up_converges_though_the_edit_was_undone(project, tasks, monkeypatch):
    program = """
    TaskGraph("g", database=DATABASE, schema="jobs", schedule="99 hours",
              tasks={"a": Task("select 'a%s'"), "b": Task("select 'b%s'", after="a")})
    """
    project.write_program(program % (1, 1))
    project.up()

    reached, killed, execute = threading.Event(), threading.Event(), Session.dispatch

    def stalling(session, text, *rest, **options):
        if text.strip().endswith("select 'b2'"):
            reached.set()
            killed.wait(60)
            raise SqlError(604, "57014", "SQL execution canceled")
        return execute(session, text, *rest, **options)

    def graph():
        return {name: (task["definition"], task["state"]) for name, task in tasks().items()}

    monkeypatch.setattr(Session, "dispatch", stalling)
    project.write_program(program % (2, 2))
    up = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"]
    with subprocess.Popen(up, cwd=project.path, env=project.env, stdout=subprocess.DEVNULL) as deploying:
        was_reached = reached.wait(120)
        for pid in family(deploying.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    killed.set()
    assert was_reached
    assert (graph()["A"], graph()["B"]) == (("select 'a2'", "suspended"), ("select 'b1'", "started"))

    project.write_program(program % (1, 1))
    assert "pulumi cancel" in project.run(*up, check=False).output  # the lock that the dead process held
    project.pulumi("cancel", "--yes")
    said = project.run(*up).output
    assert "has left this unfinished" in said
    assert graph() == {"A": ("select 'a1'", "started"), "B": ("select 'b1'", "started")}


@pytest.mark.local_only
def test_a_graph_that_cannot_be_restored_is_updated_again_even_if_the_edit_is_undone(project, sql, show):
    warehouse = f"{project.database}_WH"
    graph = 'TaskGraph("g", database=DATABASE, schema="public", schedule="99 hours", tasks={"a": Task("select 1"), %s'
    sql(f"create warehouse {warehouse}")
    project.write_program(good := graph % f"}}, warehouse={warehouse!r})")
    project.up()

    sql(f"drop warehouse {warehouse}")
    project.write_program(graph % '"b": Task("select 2", after="a", parameters={"no_such": 1})})')
    failed = project.pulumi("up", "--yes", "--skip-preview", check=False)
    assert "task B could not be deployed, and the graph stays suspended" in failed.output
    assert "Traceback" not in failed.output

    sql(f"create warehouse {warehouse}")
    project.write_program(good)
    assert project.up() == {"update": 1}
    assert {name: task["state"] for name, task in show("tasks").items()} == {"A": "started"}
