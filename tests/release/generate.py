"""Adds the next folder to fixtures/, with what today's code stores: `python -m tests.release.generate`.

It deploys sample/ with the real Pulumi CLI, and never changes a folder that is there.
"""

import gzip
import json
import lzma
import os
import shutil
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from moto.server import ThreadedMotoServer

from piste import Connection, Query, Returned, Secret, Sql
from piste.client import DeployedDataset, DeployedPipeline
from piste.client.datasets import transactions
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.contract.requests import Request
from piste.contract.task_bodies import description_in
from piste.declare.pipelines.pipeline import Pipeline
from piste.dynamodb import piste_changes
from piste.local.account import LocalAccount
from tests.release.stored import BUCKET, FIXTURES, VERSIONS, Stored, releases
from tests.runtime.datasets.source import record
from tests.support.accounts import open_connection
from tests.support.aws import Aws
from tests.support.pulumi_project import Project

SAMPLE = Path(__file__).parent / "sample"
START = datetime(2030, 1, 1, tzinfo=UTC)
# The rest of a resource's record is Pulumi's own, and some of it names files of this machine.
STATE_FIELDS = ("urn", "custom", "id", "type", "inputs", "outputs", "parent", "provider", "dependencies")


def generate(scratch, aws):
    stored = Stored(scratch / "fixture")
    shutil.copytree(SAMPLE, stored.folder / "program", ignore=shutil.ignore_patterns("__pycache__"))

    def write(name, content):
        (stored.folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")

    with LocalAccount(scratch / "account") as account, open_connection(account) as connection:
        account.clock.advance_to(START)
        state = json.dumps(deployed_state(account, scratch), indent=1)
        (stored.folder / "state.json.xz").write_bytes(lzma.compress(state.encode()))
        connection.cursor().execute("use database acme")
        run_pipelines(stored, account, connection, scratch)
        write("changes", replicate(stored, connection, aws))
        write("requests", {"run": run_request(), "transaction": transact(stored, connection)})
        write("query_handle", query_handle(account))
        write("release", {"stopped_at": account.clock.now().isoformat(), "versions": VERSIONS})
    write("descriptions", chained_bodies())
    pack(scratch / "account", stored.folder / "account.tar.xz")
    return stored.folder


def deployed_state(account, scratch):
    project = Project(scratch / "pulumi", account, "LOCAL")
    shutil.copytree(SAMPLE, project.path, dirs_exist_ok=True)
    project.write("Pulumi.yaml", "name: shop\nruntime: python\n")
    project.pulumi("stack", "init", "dev")
    project.up()
    resources = [{name: each[name] for name in STATE_FIELDS if name in each} for each in project.state()]
    return {"version": 3, "deployment": {"resources": resources}}


def run_pipelines(stored, account, connection, scratch):
    """Leaves a file that waits, and a change that a stream has yet to give."""
    shop = DeployedPipeline(stored.handle("shop"), connection)
    files = {
        "orders_1.csv": "id,customer,total\n1,ann,9.50\n2,bo,lots\n",
        "orders_2.csv": "id,customer,total\n3,cy,20\n",
        "prices_1.csv": "price\n7\n",
    }
    for name, text in files.items():
        (scratch / name).write_text(text)
    shop.put(scratch / "orders_1.csv")
    connection.cursor().execute(f"put 'file://{scratch}/prices_1.csv' @lake.prices")
    connection.cursor().execute("insert into lake.bells values (1)")
    account.clock.advance(timedelta(hours=4))
    for name in ("shop", "report", "alerts"):
        last = DeployedPipeline(stored.handle(name), connection).history()[0]
        assert last.outcome == "succeeded", last
    people = DeployedPipeline(stored.handle("people"), connection).run()
    assert people.outcome == "succeeded", people.failures
    shop.put(scratch / "orders_2.csv")
    connection.cursor().execute("insert into raw.orders values (4, 'di', 1)")


def replicate(stored, connection, aws):
    """The bucket's files. The last came after the rollup."""
    bucket = aws.resource("s3").create_bucket(Bucket=BUCKET)
    os.environ["PISTE_DESTINATION"] = f"s3://{BUCKET}/shop/"

    def send(hour, *records):
        with patch.object(piste_changes, "_now", lambda: START + timedelta(hours=hour)):
            piste_changes.handler({"Records": list(records)}, None)

    def item(sequence, id, sku, event):
        return record(sequence, {"id": id, "sku": sku}, event, table="items")

    send(1, item(1, 1, "pen", "INSERT"), item(2, 2, "ink", "INSERT"), item(3, "misfit", "nib", "INSERT"))
    result = DeployedPipeline(stored.handle("replica"), connection).run()
    assert result.outcome == "succeeded", result.failures
    send(2, item(4, 1, "quill", "MODIFY"), item(5, 2, "ink", "REMOVE"), item(6, 3, "pad", "INSERT"))
    return {file.key: gzip.decompress(file.get()["Body"].read()).decode() for file in bucket.objects.all()}


def run_request():
    window = {"window_start": "2029-12-30T03:00:00+00:00", "window_end": "2029-12-31T03:00:00+00:00"}
    return Request(token="stored", steps=["count"], force=True, **window).config()


def transact(stored, connection):
    """The request that the client sent."""
    dataset, sent = DeployedDataset(stored.handle("data"), connection), []

    def noted(value, as_json=transactions.as_json):
        sent.append(as_json(value))
        return sent[-1]

    with patch.object(transactions, "as_json", noted):
        dataset.transaction(key="first").insert("customers", {"id": 1, "name": "Ann"}).commit()
    return sent[-1]


def query_handle(account):
    os.environ["STORED_PASSWORD"] = (login := account.connection_parameters())["password"]
    connection = Connection(**login | {"password": Secret("PASSWORD", group="STORED")})
    handle = Query("select 1", connection=connection).submit()
    handle.result()
    return json.loads(handle.to_json())


def chained_bodies():
    """What only a pipeline of several graphs has. The other descriptions are in the state."""
    steps = [Sql("s0", "select true")]
    steps += [Sql(f"s{number}", "select 1", after=[f"s{number - 1}"]) for number in range(1, 1000)]
    steps += [Sql("last", "select 1", after=["s999"], when=Returned(steps[0]))]
    first, second = compile_pipeline(Pipeline("long", steps=tuple(steps)), owner="").graphs
    described = ((name, task.body, description_in(task.body)) for name, task in (first | second).items())
    return {name: body for name, body, description in described if description and description.kind != "sql"}


def pack(account, archive):
    """Without the password and the port, which each test chooses anew."""
    settings = account / "account.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"password": "", "port": 0}))

    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz", preset=9) as packed:
        packed.add(account, ".", filter=anonymous)


def main():
    target = FIXTURES / f"v{int(releases()[-1].folder.name[1:]) + 1 if releases() else 1}"
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        aws = Aws(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        with patch.dict(os.environ, others | aws.variables, clear=True), tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(generate(Path(scratch), aws), target)
    finally:
        server.stop()
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
