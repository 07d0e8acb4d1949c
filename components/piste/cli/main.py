"""The `piste` command."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from piste.cli import (
    adopt,
    backfill,
    compare,
    corrections,
    demo,
    diff,
    doctor,
    environment,
    graph,
    init,
    lineage,
    local,
    put,
    repair,
    run,
    sql,
    status,
)
from piste.cli.reports import EXIT_FAILED, explain
from piste.cli.terminal import note
from piste.own_process import start_quickly

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (
    *(demo.demo, init.init, diff.diff, init.infer, adopt.adopt, put.put, put.replay, run.run, backfill.backfill),
    *(status.status, status.history, graph.graph, repair.retry, repair.cancel, repair.pause, repair.resume),
    *(corrections.rebuild, corrections.unload, corrections.restore),
    *(compare.compare, lineage.lineage, environment.env, doctor.doctor),
):
    app.command()(_command)
app.command(context_settings={"ignore_unknown_options": True})(sql.sql)  # a query may begin with a -- comment
app.add_typer(local.app, name="local")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"piste {version('piste')}")
        raise typer.Exit


@app.callback()
def _piste(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Data pipelines that run inside Snowflake, deployed with Pulumi."""


def main() -> None:
    start_quickly()
    try:
        app(prog_name="piste")
    except Exception as error:
        if os.environ.get("PISTE_DEBUG"):
            raise
        note(("error: ", "bold red"), explain(error))
        sys.exit(EXIT_FAILED)
