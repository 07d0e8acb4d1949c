"""The commands that change the rows which tables already have: each shows its plan, asks, and follows the run."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

import typer

from piste.cli import documents
from piste.cli.arguments import Output, OutputFormat, PipelineName, StackName
from piste.cli.progress import follow, name_width, note_waiting, show_ending, watching
from piste.cli.reports import EXIT_FAILED, reporting
from piste.cli.terminal import agrees, say, working
from piste.client import ClientError, DeployedPipeline, Plan
from piste.contract.audit import SUCCEEDED

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. This is no consent to a loss.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and change nothing.")]
AllowDataLoss = Annotated[bool, typer.Option("--allow-data-loss", help="Even if that loses what cannot be made again.")]


def rebuild(
    pipeline: PipelineName,
    steps: Annotated[list[str], typer.Argument(metavar="STEP...", help="The steps whose tables to build again.")],
    downstream: Annotated[bool, typer.Option("--downstream", help="And every table that is made from them.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Build nothing, and keep their rows as they are.")] = False,
    allow_data_loss: AllowDataLoss = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Build tables again from their sources, with today's logic.

    Exits with 1 if it is refused or fails.
    """

    def plan(deployed: DeployedPipeline) -> Plan:
        return deployed.plan_rebuild(*steps, downstream=downstream, accept=accept)

    carry_out(pipeline, stack, output, plan, yes=yes, dry_run=dry_run, allow_data_loss=allow_data_loss)


def unload(
    pipeline: PipelineName,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Names of loaded files, or patterns.")],
    deliveries: Annotated[
        list[str] | None,
        typer.Option("--delivery", metavar="ID", help="Which one, if a name has come more than once. May be repeated."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Load them again, in their former place.")] = False,
    allow_data_loss: AllowDataLoss = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Take a delivery back, as if it had never come, and bring the tables below up to date.

    Exits with 1 if it is refused or fails.
    """

    def plan(deployed: DeployedPipeline) -> Plan:
        return deployed.plan_unload(*files, deliveries=deliveries or (), undo=undo)

    carry_out(pipeline, stack, output, plan, yes=yes, dry_run=dry_run, allow_data_loss=allow_data_loss)


def carry_out(
    pipeline: str,
    stack: str | None,
    output: Output,
    make_plan: Callable[[DeployedPipeline], Plan],
    *,
    yes: bool,
    dry_run: bool,
    allow_data_loss: bool,
) -> None:
    with reporting(output) as report, DeployedPipeline.open(pipeline, stack) as deployed:
        with working("Planning"):
            plan = make_plan(deployed)
        show_plan(plan)
        document = {
            "pipeline": pipeline,
            "correction": plan.correction.kind,
            "actions": [asdict(action) for action in plan.actions],
            "losses": [asdict(loss) for loss in plan.losses],
            "notes": plan.notes,
            "files": plan.files,
        }
        if dry_run:
            report(document | {"run": None})
            return
        if not allow_data_loss:
            plan.refuse_losses()
        if not (yes or agrees("Go on?")):
            why = "you declined" if sys.stdin.isatty() else "there is no terminal to ask on; pass --yes"
            raise ClientError(f"nothing was changed, because {why}")
        with watching():
            with working("Starting"):
                started = plan.start(note_waiting, allow_data_loss=allow_data_loss)
            result = follow(started)
        show_ending(pipeline, result)
        report(document | {"run": documents.of_result(pipeline, result)})
    if result.outcome != SUCCEEDED:
        raise typer.Exit(EXIT_FAILED)


def show_plan(plan: Plan) -> None:
    width = name_width([action.step for action in plan.actions])
    for action in plan.actions:
        say("  ", (action.step.ljust(width), "bold"), f"  {action.text}")
    for text in plan.notes:
        say(("  note: ", "yellow"), text)
    for loss in plan.losses:
        say(("  loss: ", "bold red"), f"{loss.step}: {loss.text}")


def restore(
    pipeline: PipelineName,
    before: Annotated[str, typer.Option("--before", metavar="RUN", help="The id of the first run to take back.")],
    yes: Yes = False,
    dry_run: DryRun = False,
    allow_data_loss: AllowDataLoss = False,
    stack: StackName = None,
    output: OutputFormat = Output.TEXT,
) -> None:
    """Put a pipeline's tables and positions back as they were before a run, and pause it."""
    carry_out(
        pipeline,
        stack,
        output,
        lambda deployed: deployed.plan_restore(before),
        yes=yes,
        dry_run=dry_run,
        allow_data_loss=allow_data_loss,
    )
