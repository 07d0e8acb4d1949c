"""`piste demo`: the example from end to end, on a local account that lasts as long as the command."""

import json
import os
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path

from piste.cli import environment
from piste.cli.corrections import show_plan
from piste.cli.environment import pulumi_program
from piste.cli.progress import follow, show_ending
from piste.cli.put import put_and_report
from piste.cli.run import run_and_report
from piste.cli.sql import run_and_print
from piste.cli.terminal import say, working
from piste.client import ClientError, DeployedPipeline, Stack
from piste.connection import connect
from piste.contract.audit import FAILED
from piste.pulumi_cli import run_pulumi
from piste.wording import counted

PIPELINE = "shop"

_DELIVERIES = {
    "day1": "Load the first day",
    "day2": "Load the second day: a corrected order, and no new customer",
    "bad": "Load a file with names and resorts swapped. The order lines are up to date, so they are left out",
}
_BAD_FILE = "customers_2026-01-12.csv"
_QUERIES = (
    "select * from mart.customer_value order by spent desc",
    "select * from mart.restock order by sku",
    "select step, outcome, rows_read, files from piste_shop.audit where files is not null order by ended_at",
)
_EDITED, _BEFORE, _AFTER = "stacks/sql/customer_value.sql", "sum(l.amount) as spent", "round(sum(l.amount)) as spent"
_DIFF_MARKS = {"+": "green", "-": "red", "~": "yellow"}


def demo() -> None:
    """Deploy and run the example on a throwaway local account."""
    from piste.local.account import LocalAccount

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that these tidy up as Ctrl-C does
    pulumi = pulumi_program()
    with tempfile.TemporaryDirectory(prefix="piste-demo-") as scratch:
        folder, project = Path(scratch, "local"), Path(scratch, "project")
        _copy_example(project)
        with LocalAccount(folder) as account:
            parameters = account.connection_parameters()
            variables = environment.applied(environment.for_local_account(folder, parameters, pulumi))
            os.environ.clear()
            os.environ.update(variables)
            _deploy(project)
            # Not by the stack's connection name: the connector may have read the user's connections.toml by now.
            with connect(**parameters) as connection:
                pipeline = DeployedPipeline(Stack.read(project=project).handle(PIPELINE), connection)
                _load_deliveries(pipeline, project)
                _take_back_the_bad_file(pipeline)
                _show_tables(pipeline)
            _preview_an_edit(project)
    say("\nThe account and its files are gone. Start a project of your own with: ", ("piste init DIR", "bold"))


def _copy_example(project: Path) -> None:
    package = Path(__file__).parents[1]
    source = package / "example" if (package / "example").is_dir() else package.parents[1]  # a wheel, or a checkout
    shutil.copytree(source / "stacks", project / "stacks")
    shutil.copy(source / "Pulumi.yaml", project)


def _deploy(project: Path) -> None:
    say(("Deploy a ski shop's pipeline to a local account", "bold cyan"))
    _command("pulumi up")
    _pulumi(project, "stack", "init", "local")
    events = map(json.loads, _pulumi(project, "up", "--yes", "--skip-preview", "--json").splitlines())
    made = Counter(event["resOutputsEvent"]["metadata"]["type"] for event in events if "resOutputsEvent" in event)
    nouns = ("schema", "table", "stream", "stage", "procedure", "task graph")
    counts = (counted(made["piste:index:" + noun.title().replace(" ", "")], noun) for noun in nouns)
    say(("  + ", "green"), ", ".join(counts))


def _load_deliveries(pipeline: DeployedPipeline, project: Path) -> None:
    for folder, title in _DELIVERIES.items():
        _heading(title)
        _command(f"piste put {PIPELINE} stacks/data/{folder}")
        put_and_report(pipeline, [project / "stacks" / "data" / folder])
        _command(f"piste run {PIPELINE}")
        if run_and_report(pipeline).outcome == FAILED:
            raise ClientError(f"the example's run for stacks/data/{folder} failed")


def _take_back_the_bad_file(pipeline: DeployedPipeline) -> None:
    _heading("Take that file back, as if it had never come")
    _command(f"piste unload {PIPELINE} {_BAD_FILE} --yes")
    plan = pipeline.plan_unload(_BAD_FILE)
    show_plan(plan)
    result = follow(plan.start())
    show_ending(PIPELINE, result)
    if result.outcome == FAILED:
        raise ClientError(f"the example's unload of {_BAD_FILE} failed")


def _show_tables(pipeline: DeployedPipeline) -> None:
    _heading("Read the tables and the audit")
    for position, query in enumerate(_QUERIES):
        say("\n" if position else "", ("$ ", "dim"), (f'piste sql "{query}"', "bold"))
        run_and_print(pipeline.connection, query)


def _preview_an_edit(project: Path) -> None:
    _heading(f"Edit {_EDITED}, and see what a deploy would change")
    file = project / _EDITED
    file.write_text(file.read_text(encoding="utf-8").replace(_BEFORE, _AFTER), encoding="utf-8")
    _command("pulumi preview --diff")
    for line in _pulumi(project, "preview", "--diff", "--suppress-outputs").splitlines():
        if line.strip() and not line.lstrip().startswith(("[urn=", "[id=", "[provider=", "@", "Previewing")):
            say((line, _DIFF_MARKS.get(line.lstrip()[0], "dim")))


def _heading(title: str) -> None:
    say(("\n" + title, "bold cyan"))


def _command(line: str) -> None:
    say(("$ ", "dim"), (line, "bold"))


def _pulumi(project: Path, *arguments: str) -> str:
    with working(f"pulumi {arguments[0]}"):
        done = run_pulumi(pulumi_program(), [*arguments, "--color=never"], project=project, own_session=True)
    if done.returncode:
        raise ClientError(f"`pulumi {arguments[0]}` failed on the example:\n{done.stdout[-4000:]}{done.stderr}")
    return done.stdout
