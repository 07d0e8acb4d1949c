"""What a new user types, in a shell in which nothing is activated."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.pulumi_project import run_command
from tests.support.warm_python import launchers

pytestmark = [pytest.mark.local_only, pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")]

PISTE = Path(sysconfig.get_path("scripts"), "piste")
CHECKOUT = ROOT


@pytest.fixture
def env(tmp_path):
    """A bare environment with a temporary folder of its own, which marks every process started in it."""
    (tmp_path / "scratch").mkdir()
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SNOWFLAKE", "PULUMI", "PISTE"))}
    path = [folder for folder in os.environ["PATH"].split(os.pathsep) if Path(folder) != PISTE.parent]
    return kept | {"PATH": os.pathsep.join(path), "TMPDIR": str(tmp_path / "scratch"), "PISTE": str(PISTE)}


def processes_of(env):
    """The command lines of the processes that were started in this environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is someone else's
            if os.fsencode(f"TMPDIR={env['TMPDIR']}\0") in (process / "environ").read_bytes():
                found.append(os.fsdecode((process / "cmdline").read_bytes()))
    return found


@pytest.mark.long
def test_init_then_up_and_the_example_stay_on_the_local_account(env, tmp_path):
    home = tmp_path / "it's $HOME"
    shutil.copytree(CHECKOUT / "stacks", home / "example" / "stacks")
    shutil.copy(CHECKOUT / "Pulumi.yaml", home / "example")
    env |= {"SNOWFLAKE_CONNECTION_NAME": "stale", "SNOWFLAKE_ROLE": "STALE", "SNOWFLAKE_PRIVATE_KEY_FILE": "/stale"}

    def shell(script, **options):
        return run_command(["sh", "-ec", f'eval "$("$PISTE" local env)"\n{script}'], cwd=home, env=env, **options)

    assert shell("echo went on", check=False).stdout == ""
    try:
        run_command([PISTE, "local", "start"], cwd=home, env=env)
        assert processes_of(env)
        printed = shell("piste init 'my project'").stdout.splitlines()
        commands = [
            line.replace("pulumi up", "pulumi up --yes --skip-preview") for line in printed if line.startswith("  ")
        ]
        done = shell("\n".join([*commands[:-1], f"{commands[-1]} --format json > ../rows.json"]))
        assert "warning" not in done.output
        assert sorted(json.loads((home / "rows.json").read_text()), key=str) == [
            {"CUSTOMER": "north-lodge", "ORDERS": 2, "SPENT": 150.25},
            {"CUSTOMER": "ski-school", "ORDERS": 1, "SPENT": 45.5},
        ]

        env["PISTE"] = str(launchers() / "bin" / "piste")  # the tools have been shown to start
        shell("cd example; pulumi stack select --create local")
        config = Path("stacks", "Pulumi.local.yaml")
        assert (home / "example" / config).read_text() == (CHECKOUT / config).read_text()
        elsewhere = "cd example; pulumi config set piste:connectionName prod"
        refused = shell(f"{elsewhere}; pulumi up --yes --skip-preview", check=False)
        assert refused.returncode != 0
        assert "has no connection 'prod'" in refused.output
        left = shell('eval "$(piste env)"; env | grep -E "^(SNOWFLAKE|PULUMI)_" | cut -d= -f1').stdout
        assert left.split() == ["PULUMI_PYTHON_CMD"]
    finally:
        run_command([PISTE, "local", "stop"], cwd=home, env=env)
    assert processes_of(env) == []


@pytest.mark.long
def test_demo(env, tmp_path):
    done = run_command([PISTE, "demo"], cwd=tmp_path, env=env)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    # Worked out from the sample files.
    for rows in (
        ["North Lodge Arosa 2 626.80", "Ski School, Juniors Davos 2 342.00", "Café Gipfel Laax 1 64.90", ""],
        ["GOGGLES 3 2", "SKINS 1 2", ""],
    ):
        assert lines[lines.index(rows[0]) :][: len(rows)] == rows
    assert [line.split()[0] for line in lines if " mart.welcomes " in line] == ["✓", "-", "-", "✓"]
    assert any(re.fullmatch(r"- mart.order_lines \S+ skipped: up to date", line) for line in lines)
    # The bad file was loaded, and the rows above show that it was taken back.
    assert 'raw.customers succeeded 2 ["customers_2026-01-12.csv"]' in lines
    assert 'raw.orders succeeded 3 ["orders_2026-01-11.json"]' in lines
    assert {"- sum(l.amount) as spent", "+ round(sum(l.amount)) as spent"} <= set(lines)
    assert len(lines) < 120 and "Traceback" not in done.stderr
    assert processes_of(env) == []
    assert [path.name for path in tmp_path.rglob("*")] == ["scratch"]


def test_an_interrupted_demo_leaves_nothing(env, tmp_path):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([PISTE, "demo"], cwd=tmp_path, env=env, **options) as demo:
        while not any("pulumi-resource-piste" in line for line in processes_of(env)):
            with pytest.raises(subprocess.TimeoutExpired):
                demo.wait(0.2)
        os.killpg(demo.pid, signal.SIGINT)
        errors = demo.communicate()[1]
    assert demo.returncode == 130
    assert "Traceback" not in errors
    assert processes_of(env) == []
    assert not list(tmp_path.glob("scratch/piste-demo-*"))
