"""Submitted queries, and cancelling."""

import asyncio
import json
import pickle
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import replace

import pytest

from piste import Query, QueryCancelled, QueryError, QueryFailed, QueryHandle

LONG = "select system$wait(300)"


def ended(handle):
    with pytest.raises(QueryCancelled):
        handle.result(timeout=60)
    return handle.status()


def test_a_second_process_cancels_a_long_query(shell):
    handle = Query(LONG).submit()
    assert handle.status() == "running"
    with pytest.raises(TimeoutError):
        handle.result(timeout=0)
    code = "from piste import QueryHandle; print(QueryHandle.from_json(input()).cancel())"
    assert subprocess.check_output([sys.executable, "-c", code], input=handle.to_json(), text=True) == "True\n"
    assert ended(handle) == "cancelled"
    assert handle.cancel() is False


def test_a_failure_is_a_status_and_then_an_error(query):
    handle = query("select 1 / %(n)s", {"n": int}).submit(n=0)
    with pytest.raises(QueryFailed, match="Division by zero"):
        handle.result()
    assert handle.status() == "failed"


@pytest.mark.local_only
def test_a_stored_handle_has_no_secret_and_finds_it_in_the_environment(query, login, shell):
    handle = query("select %(n)s n", {"n": int}).submit(n=7)
    for form in (handle.to_json(), str(pickle.dumps(handle)), repr(handle), repr(query("select 1"))):
        assert login["password"] not in form
    for restored in (QueryHandle.from_json(handle.to_json()), pickle.loads(pickle.dumps(handle))):
        result = restored.result()
        assert (result.rows(), result.uri, restored.status()) == ([{"N": 7}], handle.uri, "succeeded")


def test_awaiting_gives_results_and_cancelling_the_task_cancels_the_query(query):
    slow = query(LONG).submit()

    async def main():
        results = await asyncio.gather(*(query(f"select {n} n").submit() for n in range(3)))
        assert [result.rows() for result in results] == [[{"N": n}] for n in range(3)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow, 0.1)

    asyncio.run(main())
    assert ended(slow) == "cancelled"


def test_ctrl_c_cancels_a_run_and_a_wait(shell, sql, database):
    code = f"""from piste import Query
for wait in (Query({LONG!r}).run, lambda: Query({LONG!r}).submit().result()):
    try: wait()
    except KeyboardInterrupt: print("interrupted", flush=True)"""
    history = """select execution_status, error_code
        from table(information_schema.query_history(result_limit => 10000))
        where database_name = %s and query_text = %s"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        try:
            for count in (1, 2):
                while len(sql(history, [database, LONG])) < count:
                    assert process.poll() is None
                    time.sleep(0.05)
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "interrupted\n"
            assert process.wait(60) == 0
        finally:
            process.kill()
    for _ in range(200):
        if ("RUNNING", None) not in (found := sql(history, [database, LONG])):
            break
        time.sleep(0.05)
    assert [code for _, code in found] == [604, 604]


def test_a_query_that_the_account_has_forgotten_is_not_awaited_for_ever(query):
    handle = query("select 1").submit()
    lost = replace(handle, uri=handle.uri.replace(handle.query_id, str(uuid.uuid4())), submitted=0)
    with pytest.raises(QueryError, match="no longer has query"):
        lost.result()


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not a query's handle"), ("[]", "not a query's handle"), (json.dumps({"version": 2}), "upgrade Piste")],
)
def test_a_damaged_handle_is_refused(text, message):
    with pytest.raises(QueryError, match=message):
        QueryHandle.from_json(text)
