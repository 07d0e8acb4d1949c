"""Three ways to keep the shop's tables fresh, each in a database of its own. dbt's manifests define the other two."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import snowflake.connector

from benchmarks.runs.sources import SOURCES, Source
from benchmarks.workbench import REPOSITORY
from piste import Load, Pending
from piste.client import DeployedPipeline
from piste.importers import dbt
from piste.local.core.engine import WAREHOUSE
from piste.testing.accounts import Served
from piste.testing.deploying import deploy
from piste.testing.recording import record

DBT = REPOSITORY / ".venv/dbt/bin/dbt"
FIRST_MANIFEST = "target/first.json"  # from before the tables existed, so with the other branch of is_incremental()


class Contender:
    name: str

    def __init__(self, served: Served, database: str) -> None:
        self.served, self.database = served, database
        self.connection = snowflake.connector.connect(**served.account.connection_parameters())
        self.sql(f"create database {database}", f"use database {database}")

    def sql(self, *statements: str) -> Any:
        return [self.connection.cursor().execute(statement).fetchall() for statement in statements][-1]

    def put(self, files: Sequence[Path]) -> None:
        raise NotImplementedError

    def run(self) -> None:
        raise NotImplementedError


class Copying(Contender):
    """Loads each source with one COPY, which passes over the files that it has loaded."""

    def __init__(self, served: Served, database: str) -> None:
        super().__init__(served, database)
        self.sql("create schema raw", "create stage raw.files")
        self.sql(*(f"create table raw.{source.name} ({source.columns})" for source in SOURCES))

    def put(self, files: Sequence[Path]) -> None:
        self.sql(*(f"put 'file://{file}' @raw.files" for file in files))

    def copy(self, source: Source) -> str:
        return f"copy into raw.{source.name} from @raw.files/{source.name}_ file_format = (type = csv skip_header = 1)"


class Dbt(Copying):
    name = "dbt build"

    def __init__(self, served: Served, project: Path) -> None:
        super().__init__(served, "BY_DBT")
        self.project = shutil.copytree(Path(__file__).parent / "shop", project)

    def run(self) -> None:
        self.sql(*map(self.copy, SOURCES))
        self._command("build")

    def compile(self) -> None:
        """Leaves both manifests, after the first build."""
        shutil.copy(self.project / "target/manifest.json", self.project / FIRST_MANIFEST)
        self._command("compile")

    def _command(self, name: str) -> None:
        command = [DBT, name, "--no-version-check", "--no-send-anonymous-usage-stats", "--no-use-colors"]
        env = os.environ | {"DO_NOT_TRACK": "1"}  # the login is in there too
        done = subprocess.run(command, cwd=self.project, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"dbt {name} failed:\n{done.stdout[-3000:]}{done.stderr[-1000:]}")


class PlainTasks(Copying):
    """What one would write by hand: a task of one statement for each source, each table, and each model's tests."""

    name = "Plain tasks"

    def __init__(self, served: Served, project: Path) -> None:
        super().__init__(served, "BY_HAND")
        nodes, first = (self._nodes(project / name) for name in ("target/manifest.json", FIRST_MANIFEST))
        tests = defaultdict(list)
        for node in nodes.values():
            if node["resource_type"] == "test":
                tests[frozenset(node["depends_on"]["nodes"])].append(node["compiled_code"])
        models = {key: node["depends_on"]["nodes"] for key, node in nodes.items() if node["resource_type"] == "model"}
        self.sql(*(f"create schema {schema}" for schema in {nodes[key]["schema"] for key in models}))
        self.sql("use schema public", f"create task root warehouse = {WAREHOUSE} as select 1")
        # For each source and model, the tasks after which it can be read.
        ready = {f"source.shop.raw.{each.name}": self._task(each.name, self.copy(each), {"root"}) for each in SOURCES}
        for key in filter(models.__contains__, TopologicalSorter(models).static_order()):
            node, ready[key] = nodes[key], set().union(*(ready[parent] for parent in models[key]))
            if write := self._create(node, first[key]["compiled_code"]):
                ready[key] = self._task(node["name"], write, ready[key])
            if own := tests.pop(frozenset([key]), None):
                ready[key] = self._task(f"test_{node['name']}", _failing_on_rows(own), ready[key])
        for number, (keys, queries) in enumerate(tests.items()):
            self._task(f"test_{number}", _failing_on_rows(queries), set().union(*(ready[key] for key in keys)))
        self.sql(*(f"alter task {task[1]} resume" for task in self.sql("show tasks") if task[1] != "ROOT"))

    def run(self) -> None:
        self.sql("execute task root await")

    def _nodes(self, manifest: Path) -> dict[str, Any]:
        return json.loads(manifest.read_text().replace("BY_DBT", self.database))["nodes"]

    def _task(self, name: str, body: str, after: set[str]) -> set[str]:
        self.sql(f"create task {name} warehouse = {WAREHOUSE} after {', '.join(sorted(after))} as {body}")
        return {name}

    def _create(self, node: dict[str, Any], first_query: str) -> str | None:
        """Makes a model's view or empty table, and gives the statement that brings a table up to date."""
        name, query, config = node["relation_name"], node["compiled_code"], node["config"]
        if config["materialized"] == "view":
            self.sql(f"create view {name} as {query}")
            return None
        self.sql(f"create table {name} as {first_query}")
        if config["materialized"] == "table":
            return f"insert overwrite into {name} {query}"
        columns, key = [row[0] for row in self.sql(f"describe table {name}")], config["unique_key"]
        rows = (
            f"select * from ({query}) union all select * from ({first_query}) where not exists (select 1 from {name})"
        )
        return (
            f"merge into {name} t using ({rows}) s on t.{key} = s.{key} "
            f"when matched then update set {', '.join(f'{column} = s.{column}' for column in columns)} "
            f"when not matched then insert values ({', '.join(f's.{column}' for column in columns)})"
        )


def _failing_on_rows(queries: Sequence[str]) -> str:
    return f"select 1 / iff({' + '.join(f'(select count(*) from ({query}))' for query in queries)} = 0, 1, 0)"


class Piste(Contender):
    """The imported project below a load for each source. Its trigger starts its runs, as the clock moves."""

    name = "Piste"

    def deploy(self, project: Path, **options: Any) -> None:
        loads = [
            Load(f"raw.{each.name}", files=f"{each.name}_*.csv", columns=each.types, preload=Pending(group=each.name))
            for each in SOURCES
        ]
        options |= {"database": self.database, "warehouse": WAREHOUSE, "steps": loads}
        first = project / FIRST_MANIFEST
        recording = record(
            lambda: dbt.pipeline(project, full_refresh=first, name="shop", **options), "bench", self.database
        )
        deploy(recording, None, self.served, {})
        self.handle = recording.pipelines["shop"]
        self.pipeline = DeployedPipeline(self.handle, self.connection)

    def put(self, files: Sequence[Path]) -> None:
        self.pipeline.put(*files)

    def run(self) -> None:
        """Lets an hour pass."""
        clock = self.served.account.clock
        for ran in clock.advance_to(clock.now().replace(minute=10) + timedelta(hours=1)):
            if ran.state == "FAILED":
                raise SystemExit(f"{ran.task} failed: {ran.error}")
