"""A temporary Pulumi project, driven through the real `pulumi` and `piste` commands.

def test_up(project, sql):
    project.write_program('Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, steps=[Sql("a", "select 1")])')
    assert project.up()["create"] > 0
    project.piste("run", "shop")
"""

import json
import shutil
import subprocess
import textwrap
from collections import Counter
from dataclasses import dataclass

import pytest

from piste.cli import environment
from piste.client.stack.pulumi_cli import find_pulumi
from tests.support.warm_python import start_warm

STACK = "test"


@dataclass
class Finished:
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr


def run_command(command, *, cwd, env, check=True, input=""):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, input=input, capture_output=True, encoding="utf-8", timeout=500
    )
    finished = Finished(done.returncode, done.stdout, done.stderr)
    if check and done.returncode:
        errors = [line for line in finished.output.splitlines() if '"severity":"error"' in line]  # among JSON events
        raise AssertionError(f"{command} exited with {done.returncode}:\n" + ("\n".join(errors) or finished.output))
    return finished


class Project:
    """`env` is the environment of every command; tests may change it."""

    def __init__(self, root, account, database, warm=False):
        self.path, self.database, self.warehouse = root / "project", database, account.warehouse
        parameters = account.connection_parameters()
        if name := parameters.get("connection_name"):
            login = {"SNOWFLAKE_CONNECTION_NAME": name}
        else:
            login = environment.account(root / "local", parameters)
            environment.install_stand_in(root / "local")
        self.env = environment.applied(
            environment.tools(find_pulumi()) | environment.file_backend(root / "local") | login
        )
        self.env |= {"SNOWFLAKE_DATABASE": database, "PISTE_LOCAL_DIR": str(root / "local")}
        if warm:
            start_warm(self.env)
        self.write("Pulumi.yaml", "name: test\nruntime: python\n")

    def write(self, name, content):
        """Writes text or bytes to a file in the project, and gives its path."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_program(self, body):
        """The body can use everything in `piste`, and pulumi, Path, DATABASE and WAREHOUSE. It starts on line 5."""
        header = "from pathlib import Path\nimport pulumi\nfrom piste import *\n"
        names = f"DATABASE, WAREHOUSE = {self.database!r}, {self.warehouse!r}\n"
        self.write("__main__.py", header + names + textwrap.dedent(body).lstrip("\n"))

    def run(self, *command, **options):
        """Fails the test on a non-zero exit, unless `check=False`."""
        return run_command(command, cwd=self.path, env=self.env, **options)

    def pulumi(self, *arguments, **options):
        return self.run("pulumi", "--non-interactive", "--color=never", *arguments, **options)

    def piste(self, *arguments, **options):
        return self.run("piste", *arguments, **options)

    def up(self, *arguments):
        """Deploys, and counts the changes by kind, such as {"create": 3}. Nothing changed gives {}."""
        events = self.pulumi("up", "--yes", "--skip-preview", "--json", *arguments).stdout
        summary = next(event for event in map(json.loads, reversed(events.splitlines())) if "summaryEvent" in event)
        return {kind: count for kind, count in summary["summaryEvent"]["resourceChanges"].items() if kind != "same"}

    def preview(self, *arguments):
        """Counts the changes that a deploy would make, as `up` does."""
        steps = json.loads(self.pulumi("preview", "--json", *arguments).stdout).get("steps", [])
        return dict(Counter(step["op"] for step in steps if step["op"] not in ("same", "refresh")))

    def state(self):
        """The stack's resources, as exported."""
        return json.loads(self.pulumi("stack", "export").stdout)["deployment"].get("resources", [])


@pytest.fixture
def project(request, account, database, tmp_path):
    project = Project(tmp_path, account, database, warm=not request.node.get_closest_marker("cold_start"))
    empty_stack = tmp_path.parent / "empty_stack"
    if empty_stack.exists():
        shutil.copytree(empty_stack, tmp_path, dirs_exist_ok=True)
        project.pulumi("stack", "select", STACK)
    else:
        project.pulumi("stack", "init", STACK)  # slow by design, as it derives a key from the passphrase
        for part in ("project", "local/state"):
            shutil.copytree(tmp_path / part, empty_stack / part)
    return project
