"""The first release's own code, in a process of its own, and programs for it to deploy."""

import io
import json
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from tests.support.paths import ROOT
from tests.support.pipelines import RecordedStack, record

RELEASE = "560777b"

PROGRAM = """
from piste import *

def program(database, warehouse):
    orders = Load("raw.orders", files="orders_*.csv", columns={"id": "int", "v": "string"}, write=Upsert("id"))
    changes = Changes("raw.new_orders", of=orders)
    ready = Sql("ready", "select 1 / d from public.divisor", after=[orders])
    events = "select id from public.events where at >= :window_start and at < :window_end"
    steps = [
        orders,
        ready,
        Transform("mart.changes", "select id, v from raw.new_orders where metadata$action = 'INSERT'",
                  write=Append(), when=HasData(changes), after=[ready]),
        Transform("mart.early", events, write=Append()),
        Transform("mart.late", events, write=Append(), after=[ready]),
        Sql("log", f"insert into public.log {events}"),
    ]
    return Pipeline("shop", database=database, warehouse=warehouse, trigger=Cron("0 * * * *"), steps=steps).handle

def triggered(database, warehouse):
    trigger = OnChange(HasData(Changes("public.rung", of="public.bell")))
    steps = [Sql("answer", "insert into public.answers select 1 / d from public.divisor")]
    options = {"trigger": trigger, "suspend_after_failures": 1}
    return Pipeline("shop", database=database, warehouse=warehouse, steps=steps, **options).handle

def formats(database, warehouse):
    columns = {"id": "int"}
    steps = [
        Load("raw.j", files="*.json", format=Json(), columns=columns, tolerate=1),
        Load("raw.p", files="*.parquet", format=Parquet(), columns=columns),
        Load("raw.w", files="*.txt", format=FixedWidth([1]), columns=columns),
    ]
    return Pipeline("shop", database=database, warehouse=warehouse, trigger=Manual(), steps=steps).handle

def imported(database, warehouse, folder):
    from piste.importers import dbt
    return dbt.pipeline(folder, name="shop", database=database, warehouse=warehouse, trigger=Manual()).handle
"""

# Answers each line of input, which is a call of one of its functions, with a line of JSON: the result, and the error.
DRIVER = """
import gc, json, sys, traceback
gc.set_threshold(50_000)
import snowflake.connector
from tests.pipelines import Deployed, RecordedStack, record

shop = None

def deploy(settings, login, database, warehouse, name="program", *arguments):
    global shop
    resources, handle = record(lambda: globals()[name](database, warehouse, *arguments))
    (stack := RecordedStack(settings, database)).up(*resources)
    shop = Deployed(handle, snowflake.connector.connect(**login))
    return {urn: saved.SerializeToString().hex() for urn, saved in stack.state.items()}

def put(name, text):
    shop.put(name, text)

def run():
    return shop.run().error

def log_out():
    if shop:
        shop.connection.close(retry=False)

def load_in(folder, files):
    from piste.local.account import LocalAccount
    with LocalAccount(folder, triggers=False) as account:
        login = account.connection_parameters()
        settings = {name: str(login[name]) for name in "account user password host port protocol warehouse".split()}
        state = deploy(settings, login, "LOCAL", account.warehouse, "formats")
        shop.put({name: bytes.fromhex(content) for name, content in files.items()})
        assert shop.run().error is None
        log_out()
    return state

for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        answer = [globals()[name](*arguments), None]
    except Exception:
        answer = [None, traceback.format_exc()]
    print(json.dumps(answer), flush=True)
"""


@contextmanager
def serving(folder):
    """Calls a function of DRIVER in a process that has the release's code."""
    archive = subprocess.run(["git", "archive", RELEASE, "components", "tests"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as packed:
        packed.extractall(folder, filter="data")
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "components")}, "text": True}
    command = [sys.executable, "-c", PROGRAM + DRIVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:

        def call(*arguments):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            result, error = json.loads(process.stdout.readline())
            assert not error, error
            return result

        yield call


def upgrade(account, settings, database, state, program, *arguments):
    names = {}
    exec(PROGRAM, names)
    resources, handle = record(lambda: names[program](database, account.warehouse, *arguments))
    stack = RecordedStack(settings, database)
    stack.state = {urn: pb.ReadResponse.FromString(bytes.fromhex(saved)) for urn, saved in state.items()}
    stack.preview(*resources)
    stack.up(*resources)
    return handle
