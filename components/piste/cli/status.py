"""`piste status` and `piste history`."""

from dataclasses import asdict
from datetime import timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from piste.cli import documents
from piste.cli.arguments import Output, OutputFormat, PipelineName, RunId, StackName
from piste.cli.progress import MARKS, MAX_LISTED, name_width, show_step
from piste.cli.reports import EXIT_ATTENTION, reporting
from piste.cli.terminal import say
from piste.client import DeployedPipeline, RunRecord, Status, times
from piste.client.pipelines.history import MAX_RUNS
from piste.client.pipelines.pending_files import HeldFiles
from piste.client.pipelines.step_times import DEFAULT_DAYS, MAX_DAYS
from piste.contract.audit import FAILED, SKIPPED
from piste.wording import counted, some

MAX_FILES_SHOWN = 5

_UNITS = (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1)))


def status(
    pipeline: Annotated[
        str | None, typer.Argument(metavar="[PIPELINE]", help="Without a name, every pipeline and graph.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, max=MAX_RUNS, metavar="N", help="How many runs to show.")] = 5,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 3 for warnings too.")] = False,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Show a pipeline's state, last runs and waiting files.

    Exits with 3 if there is a problem, such as a last run that failed, and with 1 if it cannot tell.
    """
    with reporting(output) as report:
        if pipeline is None:
            with DeployedPipeline.open_all(stack) as everyone:
                found = [deployed.status(runs) for deployed in everyone]
            report([documents.of_status(each) for each in found])
        else:
            with DeployedPipeline.open(pipeline, stack) as deployed:
                found = [deployed.status(runs)]
            report(documents.of_status(found[0]))
    for position, each in enumerate(found if output is Output.TEXT else ()):
        _show_status(each, "\n" if position else "")
    if any(each.problems or (strict and each.warnings) for each in found):
        raise typer.Exit(EXIT_ATTENTION)


def history(
    pipeline: PipelineName,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=MAX_RUNS, metavar="N", help="How many runs.")] = 10,
    run: RunId = None,
    steps: Annotated[bool, typer.Option("--steps", help="Rank the steps by time, and mark those that slowed.")] = False,
    days: Annotated[
        int | None, typer.Option(min=1, max=MAX_DAYS, metavar="N", help=f"The period of --steps; {DEFAULT_DAYS} days.")
    ] = None,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Show the last runs, with each step's time, rows and error."""
    if steps and run:
        raise typer.BadParameter("--steps ranks the steps of many runs; leave out --run")
    if days and not steps:
        raise typer.BadParameter("--days is the period of --steps; add that, or use --limit")
    if steps:
        _rank_steps(pipeline, days or DEFAULT_DAYS, output, stack)
        return
    with reporting(output) as report, DeployedPipeline.open(pipeline, stack) as deployed:
        records, zone = deployed.history(limit, run), deployed.zone()
        report([documents.of_record(record) for record in records])
    if output is Output.TEXT:
        when = "in the last seven days" if deployed.handle.plain else "yet"
        say((f"Times are in {zone}." if records else f"{pipeline} has not run {when}.", "dim"))
        for record in records:
            _show_run(record, zone, "")
            _show_steps(record, "    ", most=None if run else MAX_LISTED)


def _rank_steps(pipeline: str, days: int, output: Output, stack: str | None) -> None:
    with reporting(output) as report, DeployedPipeline.open(pipeline, stack) as deployed:
        ranked = deployed.step_times(days)
        report({"pipeline": pipeline, "days": days, "steps": [asdict(step) for step in ranked]})
    if output is not Output.TEXT:
        return
    if not ranked:
        say((f"No step of {pipeline} has had work in the last {counted(days, 'day')}.", "dim"))
        return
    width = name_width(["Step", *(step.name for step in ranked)])
    say((f"Over the last {counted(days, 'day')}, in the runs in which a step had work:", "dim"))
    say((f"{'Step':<{width}}  {'Total':>11} {'Share':>6} {'Runs':>7} {'Median':>9}", "bold"))
    for step in ranked:
        median = "" if step.median is None else f"{step.median:,.1f}s"
        slowed = f"  slowed from {step.earlier:,.1f}s to {step.lately:,.1f}s" if step.slowed else ""
        figures = f"  {step.seconds:>10,.1f}s {step.share:>6.0%} {step.runs:>7,} {median:>9}"
        say(step.name.ljust(width), figures, (slowed, "yellow"))


def _show_status(status: Status, gap: str) -> None:
    colour = "red" if status.problems else "yellow" if status.warnings else "green"
    say(gap, (status.name, "bold"), " ", (status.state, f"bold {colour}"))
    if status.reason and status.reason not in status.problems:
        _field("Why", status.reason)
    if clone := status.clone:
        when = f" as of {times.shown(clone.at, status.zone)}" if clone.at else ""
        _field("Clone", f"of {clone.of}{when}; its triggers and notifications are off")
    if status.trigger != status.state:
        _field("Trigger", status.trigger)
    _field("Now", f"{times.shown(status.now, status.zone)} ({status.zone})")
    if status.next_run:
        _field("Next run", f"{times.shown(status.next_run, status.zone)}, {_how_soon(status.next_run - status.now)}")
    if status.executing:
        _field("Running", some(status.executing, MAX_FILES_SHOWN))
    _field("Last runs", "" if status.runs else "none")
    detailed = next((record for record in status.runs if record.outcome != SKIPPED), None)
    for record in status.runs:
        _show_run(record, status.zone, "    ")
        if record is detailed:
            _show_steps(record, "        ", MAX_LISTED)
    for label, held in (("Waiting", status.waiting), ("Unmatched", status.unmatched), ("Rejected", status.rejected)):
        _show_files(label, held)
    for problem in status.problems:
        say(("  problem: ", "bold red"), problem)
    for warning in status.warnings:
        say(("  warning: ", "yellow"), warning)


def _field(label: str, value: str) -> None:
    say((f"  {label:<11}" if value else f"  {label}", "dim"), value)


def _show_files(label: str, held: HeldFiles) -> None:
    if held.count:
        _field(label, counted(held.count, "file"))
    shown = held.files[:MAX_FILES_SHOWN]
    for file in shown:
        say("    ", file.name.ljust(name_width([each.name for each in shown])), (f"  {file.reason}", "dim"))
    if held.count > len(shown):
        say((f"    and {held.count - len(shown):,} more", "dim"))


def _show_run(record: RunRecord, zone: ZoneInfo, indent: str) -> None:
    seconds = "" if record.seconds is None else f"{record.seconds:.1f}s"
    began = f"{record.started_at.astimezone(zone):%Y-%m-%d %H:%M:%S}"
    window = f"  for {times.shown_window(record.window, zone)}" if record.window else ""
    cause = f", by {record.cause}" if record.cause else ""
    if record.correction:
        window, cause = f"  {record.correction}", ""
    line = f" {began}  {record.outcome:<9} {seconds:>6}{window}"
    say(indent, MARKS[record.outcome], line, (f"  (run {record.id[:8]}{cause})", "dim"))
    if record.reason:
        say(indent, (f"    {record.reason}", "dim"))


def _show_steps(record: RunRecord, indent: str, most: int | None) -> None:
    """Of too many steps, those that failed come first."""
    steps = [*record.steps, *(task for task in record.own_tasks if task.outcome == FAILED)]
    shown = steps if most is None or len(steps) <= most else sorted(steps, key=lambda s: s.outcome != FAILED)[:most]
    width = name_width([step.name for step in shown])
    for step in shown:
        show_step(step, width, indent, with_error=True)
    if len(steps) > len(shown):
        say(indent, (f"and {len(steps) - len(shown):,} more; `piste history` shows all with --run", "dim"))
    if record.error and not any(step.error for step in steps):
        say(indent, (record.error, "red"))


def _how_soon(wait: timedelta) -> str:
    spans = (counted(round(wait / length), unit) for unit, length in _UNITS if wait >= 2 * length)
    return f"in {next(spans, counted(int(wait.total_seconds()), 'second'))}" if wait > timedelta(0) else "due now"
