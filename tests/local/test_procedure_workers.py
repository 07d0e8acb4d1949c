"""Whatever a handler does to its process, the account carries on; and no worker outlives the account."""

import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import snowflake.connector
from snowflake.connector.errors import ProgrammingError
from snowflake.snowpark._internal import telemetry

from piste.local.account import LocalAccount
from piste.local.core.folder import Folder, connection_parameters

pytestmark = pytest.mark.local_only

SERVER = """
import sys
from piste.local.account import LocalAccount
with LocalAccount(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""
EVALUATOR = """
create procedure run(code varchar) returns varchar language python runtime_version = '3.11'
packages = ('snowflake-snowpark-python') handler = 'run' execute as caller as $$
import os, pathlib, sys, tempfile, time
def run(session, code):
    return eval(code, {**globals(), "session": session})
$$"""


@pytest.fixture
def run(sql):
    sql(EVALUATOR)
    return lambda code: sql("call run(%s)", (code,))[0][0]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize(
    ("code", "message"),
    [("sys.exit(3)", "SystemExit: 3"), ("os._exit(4)", "exit code 4"), ("os.kill(os.getpid(), 9)", "exit code -9")],
)
def test_a_handler_that_ends_its_process(run, code, message):
    with pytest.raises(ProgrammingError, match=f"(?s)100357.*{message}"):
        run(code)
    assert run("1 + 1") == "2"


def test_a_timeout_kills_the_worker_and_rolls_back_its_transaction(sql, run):
    sql("create table t (a int)")
    pid = run("os.getpid()")
    sql("alter session set statement_timeout_in_seconds = 1")
    with pytest.raises(ProgrammingError, match="000630"):
        run("[session.sql(s).collect() for s in ('begin', 'insert into t values (1)')], time.sleep(600)")
    sql("alter session unset statement_timeout_in_seconds")
    assert is_gone(pid)
    assert run("session.table('t').count()") == "0"


def test_workers_are_reused_and_each_has_its_own_empty_temporary_folder(run):
    assert run("os.getpid()") == run("os.getpid()") != str(os.getpid())
    assert not Path(run("tempfile.mkdtemp()")).parent.samefile(os.environ.get("TMPDIR", "/tmp"))
    assert run("os.listdir(tempfile.gettempdir())") == "[]"
    assert (
        run("session.sql('call run(?)', ['tempfile.gettempdir()']).collect()[0][0] == tempfile.gettempdir()") == "False"
    )


def test_closing_the_handlers_session_leaves_the_callers_open(sql, run):
    sql("create temp table t (a int)")
    assert run("session.close()") is None
    assert sql("select count(*) from t") == [(0,)]


def test_a_worker_forgets_and_closes_each_calls_session(run):
    """Fails if Snowpark or the connector changes a private part that the worker relies on."""
    first = run("setattr(sys, 'kept', session) or os.getpid()")
    active = "sys.modules['snowflake.snowpark.session']._active_sessions"
    assert run(f"os.getpid(), {active} == {{session}}, sys.kept.connection.is_closed()") == f"({first}, True, True)"
    assert isinstance(telemetry.PS_UTIL_AVAILABLE, bool)


def test_a_module_that_two_zips_share_is_named_after_the_one_that_runs(sql, tmp_path):
    sql("create stage code")
    for name in ("first", "second"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("job.py", "def run(session):\n    return run.__code__.co_filename\n")
        sql(f"put 'file://{tmp_path}/{name}.zip' @code auto_compress = false")
        sql(
            f"create procedure {name}_job() returns varchar language python runtime_version = '3.11' "
            f"packages = ('snowflake-snowpark-python') imports = ('@code/{name}.zip') handler = 'job.run'"
        )
        assert sql(f"call {name}_job()")[0][0].endswith(f"/{name}.zip/job.py")


def test_endless_recursion_is_refused(sql):
    sql("create procedure again() returns int language sql as begin call again(); end")
    with pytest.raises(ProgrammingError, match="nested more than"):
        sql("call again()")


def test_a_killed_account_takes_its_workers_along_and_records_the_run_as_failed(tmp_path):
    note, folder = tmp_path / "pid", tmp_path / "account"
    code = f'pathlib.Path("{note}").write_text(str(os.getpid())), time.sleep(600)'
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        server.stdout.readline()
        with snowflake.connector.connect(**connection_parameters(Folder(folder).settings())) as connection:
            for statement in [EVALUATOR, f"create task r as call run($${code}$$)", "execute task r"]:
                connection.cursor().execute(statement)
        eventually(lambda: note.exists() and note.read_text())
        server.kill()
    eventually(lambda: is_gone(note.read_text()))
    with LocalAccount(folder) as account, snowflake.connector.connect(**account.connection_parameters()) as connection:
        [(state, message)] = connection.cursor().execute(
            "select state, error_message from table(information_schema.task_history())"
        )
    assert (state, message) == ("FAILED", "The local account stopped while this run was in progress.")
