"""Deploys a pipeline through the real provider and connector, without the seconds that the Pulumi CLI takes."""

import tempfile
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import pulumi
import pytest
from pulumi import export

from piste import Pipeline
from piste.client import DeployedPipeline, Run
from piste.contract.file_paths import name_of
from piste.local.tasks.scheduler import scheduler_of
from piste.provider.wire import Secrets
from piste.sql.stages import path_in_stage
from piste.testing import recording
from piste.testing.recording import SPECS
from tests.support.accounts import ENGINES
from tests.support.stack import Declared, Stack


class Recorder(pulumi.runtime.Mocks):
    """Stands where the engine does, and notes each resource after those that it depends on."""

    def __init__(self):
        self.resources = []

    def call(self, args):
        raise NotImplementedError

    def new_resource(self, args):
        if args.typ not in SPECS:
            return None, {}
        fields = {
            name: value
            for name, value in args.inputs.items()
            if name not in ("code_zip", "session_warehouse", "deploying", "role", "clone")
        }
        spec = SPECS[args.typ].declared(fields)
        self.resources.append(Declared(spec.kind, fields["name"], dict(args.inputs), args.name))
        return spec.identity, {"qualified_name": spec.qualified_name}


def record(program):
    """The resources that a program declares, and the value of the output that it returns."""
    found = recording.record(lambda: export("value", program()), "shop", "dev")
    ours = [each for each in found.resources if each.token in SPECS]
    resources = [Declared(SPECS[each.token].kind, each.inputs["name"], each.inputs, each.name) for each in ours]
    return resources, found.outputs.get("value")


class RecordedStack(Stack):
    def _inputs(self, declared):
        return Secrets().encode(declared.fields)


@dataclass
class Outcome:
    outcomes: dict  # of the steps that ran or were skipped
    error: str | None


class Deployed(DeployedPipeline):
    def sql(self, text):
        return self.connection.cursor().execute(text).fetchall()

    def rows(self, table):
        return sorted(self.sql(f"select * from {table}"), key=lambda row: [(v is None, v) for v in row])

    def put(self, files, content=None):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in ({files: content} if isinstance(files, str) else files).items():
                Path(folder, name).write_bytes(text.encode() if isinstance(text, str) else text)
            super().put(folder)

    def run(self):
        """Also holds the audit to what Snowflake says of the run."""
        result = self.start().result()
        assert result.finalizer.error is None
        outcome, error = self.last_audit("outcome, error", None)
        assert outcome == result.outcome
        return Outcome({step.name: step.outcome for step in result.steps if step.outcome != "not run"}, error)

    def load(self, files, content=None):
        self.put(files, content)
        assert self.run().error is None

    def feed(self, table, values):
        """Inserts rows and runs. It costs half of `load`, where the file is beside the point."""
        self.sql(f"insert into {table} values {values}")
        assert self.run().error is None

    def last_audit(self, columns, step):
        which = f"step = '{step}'" if step else "kind = 'run'"
        audit = self.handle.layout.name("AUDIT")
        return self.sql(f"select {columns} from {audit} where {which} order by ended_at desc limit 1")[0]

    def reasons(self):
        files = self.handle.layout.name("FILES")
        return dict(self.sql(f"select file, reason from {files} where outcome = 'rejected' order by recorded_at"))

    def files(self):
        """The names in each stage that has any."""
        found = {
            stage: sorted(name_of(path_in_stage(row[0])) for row in self.sql(f"list @{self.handle.layout.name(stage)}"))
            for stage in ("INCOMING", "INGESTING", "ARCHIVE", "REJECTED")
        }
        return {stage: names for stage, names in found.items() if names}


@pytest.fixture(scope="session", autouse=True)
def _results_without_polling():
    """Polling costs as much as a run, so `result` first waits for the end. Commands follow runs as they go."""
    result = Run.result

    @wraps(result)
    def result_at_the_end(run):
        for engine in ENGINES:
            with engine.catalog.lock:
                flights = scheduler_of(engine).in_progress()
            for flight in flights:
                if flight.run.graph_run_group_id == run.id:
                    flight.done.wait()
        return result(run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "result", result_at_the_end)
        yield


@pytest.fixture
def deploy(account, settings, database, connect):
    """Deploys steps as a pipeline. Calling it again with the same name updates that pipeline."""
    stacks = {}

    def deploy(*steps, name="shop", **options):
        options = {"database": database, "warehouse": account.warehouse, **options}
        resources, handle = record(lambda: Pipeline(name, steps=steps, **options).handle)
        stacks.setdefault(name, RecordedStack(settings, database)).up(*resources)
        return Deployed(handle, connect())

    deploy.destroy = lambda name="shop": stacks[name].destroy()
    return deploy
