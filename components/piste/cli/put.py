"""`piste put` and `piste replay`: send files to a pipeline, and send them round again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from piste.cli.arguments import Output, OutputFormat, PipelineName, StackName
from piste.cli.progress import MAX_LISTED
from piste.cli.reports import reporting
from piste.cli.terminal import say, warn, working
from piste.client import DeployedPipeline, Replay, Upload
from piste.client.pipelines.uploads import find_files
from piste.contract.file_paths import is_archive
from piste.wording import counted, some


def put(
    pipeline: PipelineName,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, or folders of them.", readable=False)],
    landing: Annotated[
        bool, typer.Option("--landing", help="Upload to the landing stage, where archives are unpacked.")
    ] = False,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Upload files to a pipeline's incoming area."""
    with reporting(output) as report:
        find_files(files)  # a mistyped name should not wait for a login
        with DeployedPipeline.open(pipeline, stack) as deployed:
            uploads = put_and_report(deployed, files, landing)
        report({"pipeline": pipeline, "files": [vars(upload) for upload in uploads]})


def put_and_report(pipeline: DeployedPipeline, files: Sequence[Path], landing: bool = False) -> list[Upload]:
    with working("Uploading"):
        uploads = pipeline.put(*files, landing=landing)
    listed = uploads[:MAX_LISTED]
    width = max(len(upload.name) for upload in listed)
    for upload in listed:
        say(("  ↑ ", "cyan"), upload.name.ljust(width), (f"  {_purpose(upload, landing)}", "dim"))
    say(f"Uploaded {counted(len(uploads), 'file')} ({decimal(sum(upload.size for upload in uploads))}).")
    if not landing and (archives := [upload for upload in uploads if is_archive(upload.name)]):
        warn(
            f"{_names(archives)} will not be unpacked in the incoming area; give a load preload=Imported(), "
            "and use `piste put --landing`"
        )
    data = [upload for upload in uploads if not (upload.is_ack or is_archive(upload.name))]
    for upload in [upload for upload in data if len(upload.loads) > 1][:MAX_LISTED]:
        warn(f"{upload.name} matches {' and '.join(upload.loads)}, so neither takes it; narrow their files=")
    if strays := [upload for upload in data if not upload.loads]:
        patterns = "; ".join(f"{load} takes {', '.join(files)}" for load, files in pipeline.patterns().items())
        warn(f"no load takes {_names(strays)}, which will stay in the incoming area ({patterns})")
    return uploads


def _purpose(upload: Upload, landing: bool) -> str:
    if landing and is_archive(upload.name):
        return "to be unpacked"
    return f"{'releases' if upload.is_ack else 'for'} {' and '.join(upload.loads) or 'no load'}"


def _names(uploads: Sequence[Upload]) -> str:
    return some([upload.name for upload in uploads], MAX_LISTED)


def replay(
    pipeline: PipelineName,
    archived: Annotated[bool, typer.Option("--archived", help="Take loaded files instead of rejected ones.")] = False,
    files: Annotated[
        list[str] | None, typer.Option("--files", metavar="PATTERN", help="Only names that match. May be repeated.")
    ] = None,
    repeat_rows: Annotated[
        bool, typer.Option("--repeat-rows", help="Let archived files append to a table that has rows.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Take archived files though the retention has removed others.")
    ] = False,
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Move rejected files back to a pipeline's incoming area."""
    with reporting(output) as report:
        with DeployedPipeline.open(pipeline, stack) as deployed, working("Moving"):
            done = deployed.replay(archived=archived, files=files or (), repeat_rows=repeat_rows, partial=partial)
        _show(done, "archived" if archived else "rejected", files)
        left = [{"name": name, "reason": reason} for name, reason in done.left.items()]
        report({"pipeline": pipeline, "moved": done.moved, "left": left})


def _show(done: Replay, kind: str, files: list[str] | None) -> None:
    for name in done.moved[:MAX_LISTED]:
        say(("  ↺ ", "cyan"), name)
    if done.moved:
        say(f"Moved {counted(len(done.moved), f'{kind} file')} to the incoming area, for the next run.")
    else:
        say(f"No {kind} files to replay{' match ' + ' or '.join(files) if files else ''}.")
    for name, reason in list(done.left.items())[:MAX_LISTED]:
        warn(f"{name} was not moved: {reason}")
    if len(done.left) > MAX_LISTED:
        warn(f"{counted(len(done.left) - MAX_LISTED, 'more file')} not moved")
