"""Compares the tables that Piste and dbt build of one project: `python -m benchmarks.dbt_project FOLDER`.

Each has a local account of its own, and the seeds change between runs. At the end Piste adopts what dbt has built.
The project must carry its data, and have its packages in `dbt_packages`. It is copied, and left as it is.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import yaml

from piste import DeclarationError
from piste.client import DeployedPipeline
from piste.importers import dbt
from piste.testing.accounts import Accounts, Served
from piste.testing.deploying import deploy
from piste.testing.recording import record
from piste.testing.stack import State

REPOSITORY = Path(__file__).resolve().parents[1]
BUILT = ("model", "seed", "snapshot")

Dbt = Callable[..., dict[str, list[str]]]  # gives each node's status and message
Rows = Counter[tuple[tuple[str, Any], ...]]


class Side:
    """An account, and when each of its runs began."""

    def __init__(self, served: Served, database: str, setup: str) -> None:
        self.served, self.database = served, database
        self.starts: list[datetime] = []
        self._state: State = {}
        first = f"ALTER ACCOUNT SET TIMEZONE = 'UTC'; CREATE DATABASE IF NOT EXISTS {database}; USE DATABASE {database}"
        served.connection.execute_string(f"{first}; {setup}")

    def run_piste(self, project: Path, **options: Any) -> dict[str, str]:
        """Deploys the project and runs it. Gives the error of each step that failed."""
        options |= {"database": self.database, "warehouse": self.served.account.warehouse}
        full = project / "target/full"
        recording = record(lambda: dbt.pipeline(project, full_refresh=full, name="dbt", **options), "dbt", "local")
        deploy(recording, None, self.served, self._state)
        self.starts.append(datetime.now(UTC))
        run = DeployedPipeline(recording.pipelines["dbt"], self.served.connection).start()
        self.served.wait_until_idle()
        return {step.name: str(step.error) for step in run.result().steps if step.outcome == "failed"}

    def rows(self, node: dict[str, Any]) -> Rows:
        """Without the column that only Piste adds, or a hash of the time of a run."""
        left_out = {"DBT_IS_CURRENT", "DBT_SCD_ID" if node["config"].get("strategy") == "check" else ""}
        cursor = self.served.connection.cursor()
        cursor.execute(f"SELECT * FROM {node['relation_name']}")
        names = [column.name for column in cursor.description]
        named = (sorted(zip(names, map(self._comparable, row), strict=True)) for row in cursor.fetchall())
        return Counter(tuple(pair for pair in row if pair[0] not in left_out) for row in named)

    def _comparable(self, value: Any) -> Any:
        if isinstance(value, datetime):
            moment = value.replace(tzinfo=value.tzinfo or UTC)
            if self.starts[0] <= moment <= datetime.now(UTC):
                return f"during run {sum(start <= moment for start in self.starts)}"
        return float(f"{value:.10g}") if isinstance(value, float) else value  # sums depend on the order of rows


@contextmanager
def dbt_in(project: Path, side: Side, python: Path, variables: str, schema: str) -> Iterator[Dbt]:
    login = side.served.account.connection_parameters()
    target = {name: login[name] for name in ("account", "host", "port", "protocol", "user", "password", "warehouse")}
    target |= {"type": "snowflake", "database": side.database, "schema": schema, "threads": 1}
    profile = yaml.safe_load((project / "dbt_project.yml").read_text("utf-8"))["profile"]
    (project / "profiles.yml").write_text(json.dumps({profile: {"target": "dev", "outputs": {"dev": target}}}))
    env = os.environ | {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(project)}
    command = [python, REPOSITORY / "tests/importers/dbt/runner.py"]
    with subprocess.Popen(
        command, cwd=project, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def run(*arguments: str) -> dict[str, list[str]]:
            assert process.stdin and process.stdout
            print(json.dumps([*arguments, "--vars", variables]), file=process.stdin, flush=True)
            reply = json.loads(next(line for line in process.stdout if line.startswith('{"error"')))
            if reply["error"]:
                raise SystemExit(f"dbt {arguments[0]} failed: {reply['error']}")
            nodes: dict[str, list[str]] = reply["nodes"]
            return nodes

        yield run


def change_seed(file: Path, number: int) -> None:
    """Two rows swap their values but for ids, and become the newest. Odd changes add a row, which the next removes."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        header, *rows = filter(None, csv.reader(text))
    if len(rows) < 3 or len(header) < 2 or any(len(row) != len(header) for row in rows):
        return
    changed = rows[number % 2 :][:2]
    if number % 2 == 0 and rows[-1][0].startswith("99999"):
        rows.pop()
    elif number % 2 and len({row[0] for row in rows}) == len(rows) and not re.fullmatch(r"\d+-\d+-.*", rows[0][0]):
        rows.append([f"99999{number}", *rows[-1][1:]])
    for place, title in list(enumerate(header))[1:]:
        if not re.search(r"(id|key)$", title, re.IGNORECASE):
            changed[0][place], changed[1][place] = changed[1][place], changed[0][place]
        if days := [row[place][:10] for row in rows if re.match(r"\d{4}-\d\d-\d\d", row[place])]:
            later = str(date.fromisoformat(min(max(days), "9999-01-01")) + timedelta(days=1))
            for row in (*changed, rows[-1]):
                row[place] = row[place] and later + row[place][10:]
    with file.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows([header, *rows])


def build_with_dbt(run: Dbt, project: Path, is_first: bool) -> tuple[list[str], set[str]]:
    """Gives the tests that fail, and the stale sources. Tests come last, so that a failure stops no model."""
    built = run("seed") | run(
        "build", "--indirect-selection=empty", "-s", "resource_type:model", "resource_type:snapshot"
    )
    if errors := [f"{name}: {message}" for name, (status, message) in built.items() if status == "error"]:
        raise SystemExit("dbt cannot build the project:\n" + "\n".join(errors))
    tests, sources = run("test", "-s", "test_type:generic", "test_type:singular"), run("source", "freshness")
    if is_first:
        run("compile", "--full-refresh")
        (project / "target/full").mkdir()
        shutil.copy(project / "target/manifest.json", project / "target/full")
    run("compile")
    failing = [name for name, (status, _) in tests.items() if status in ("fail", "error")]
    return failing, {name.lower() for name, (status, _) in sources.items() if "error" in status}


def report(title: str, differences: dict[str, str], total: int, failed: dict[str, str], stale: set[str]) -> bool:
    """Whether all is well. The only steps to fail must be the checks of the sources that dbt finds stale."""
    print(f"{title}: {total - len(differences)} of {total}")
    checks = {name: name.rpartition(".")[2].strip('"').lower() for name in failed if name.startswith("freshness.")}
    differences |= {name: error for name, error in failed.items() if checks.get(name) not in stale}
    differences |= dict.fromkeys(stale - set(checks.values()), "only dbt finds it stale")
    for name, text in differences.items():
        print(f"  {name}: {text:.700}")
    return not differences


def compare(project: Path, theirs: Side, ours: Side, run: Dbt, runs: int, change: str) -> bool:
    nodes: list[dict[str, Any]] = []
    verdicts = []
    for number in range(runs):
        for seed in (node for node in nodes if node["resource_type"] == "seed"):
            change_seed(Path(seed["root_path"], seed["original_file_path"]), number)
        for side in (theirs, ours) if number else ():
            side.served.connection.execute_string(change)
        theirs.starts.append(datetime.now(UTC))
        failing, stale = build_with_dbt(run, project, is_first=not number)
        every = json.loads((project / "target/manifest.json").read_text("utf-8"))["nodes"].values()
        nodes = [node for node in every if node["resource_type"] in BUILT and node["relation_name"]]
        if not number:
            kinds = Counter(node["config"]["materialized"] for node in every if "materialized" in node["config"])
            print(", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))
        failed, differences = ours.run_piste(project, skip=failing), {}
        for node in nodes:
            try:
                expected, found = theirs.rows(node), ours.rows(node)
            except Exception as error:
                differences[node["name"]] = str(error)
                continue
            if expected != found:
                only = [dict(next(iter(rows), ())) for rows in (expected - found, found - expected)]
                shown = [
                    {name: row[name] for name in row if row[name] != other.get(name, ())}
                    for row, other in (only, only[::-1])
                ]
                differences[node["name"]] = (
                    f"{expected.total()} rows and {found.total()}; dbt {shown[0]}, Piste {shown[1]}"
                )
        title = f"run {number + 1}, without {len(failing)} tests that fail in dbt: tables equal"
        verdicts.append(report(title, differences, len(nodes), failed, stale))
    keeping = [node for node in nodes if node["config"]["materialized"] in ("incremental", "snapshot")]
    before = [theirs.rows(node) for node in keeping]
    failed = theirs.run_piste(project, skip=failing, adopt=True)
    theirs.starts.pop()  # so that a row which this run stamps anew still counts as the same
    lost = {node["name"]: rows - theirs.rows(node) for node, rows in zip(keeping, before, strict=True)}
    differences = {
        name: f"lacks {rows.total()} rows, such as {next(iter(rows))}" for name, rows in lost.items() if rows
    }
    verdicts.append(report("adopted tables that keep every row", differences, len(keeping), failed, stale))
    return all(verdicts)


def command() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dbt_project", description=__doc__)
    parser.add_argument("folder", type=Path, help="has dbt_project.yml")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 10))
    parser.add_argument("--python", type=Path, default=REPOSITORY / ".venv/dbt/bin/python", help="one that has dbt")
    parser.add_argument("--vars", default="{}", help="dbt's")
    parser.add_argument("--database", default="ANALYTICS", help="the target's")
    parser.add_argument("--schema", default="ANALYTICS", help="the target's")
    parser.add_argument("--setup", type=Path, help="SQL for both accounts, such as for the project's sources")
    parser.add_argument("--change", type=Path, help="SQL for both accounts before each run but the first")
    options = parser.parse_args()
    if not (options.folder / "dbt_project.yml").is_file():
        parser.error(f"{options.folder} has no dbt_project.yml")
    setup, change = (file.read_text("utf-8") if file else "" for file in (options.setup, options.change))
    with tempfile.TemporaryDirectory() as scratch, Accounts() as accounts, accounts.serve() as a, accounts.serve() as b:
        project = shutil.copytree(options.folder, Path(scratch, "project"), ignore=shutil.ignore_patterns("target"))
        theirs, ours = Side(a, options.database, setup), Side(b, options.database, setup)
        with dbt_in(project, theirs, options.python.absolute(), options.vars, options.schema) as run:
            try:
                raise SystemExit(0 if compare(project, theirs, ours, run, options.runs, change) else 1)
            except DeclarationError as error:
                raise SystemExit(str(error)) from None


if __name__ == "__main__":
    command()
