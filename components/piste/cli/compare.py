"""`piste compare`."""

import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from piste.cli.arguments import Output, PipelineName, StackName
from piste.cli.diff import EXIT_CHANGES
from piste.cli.reports import EXIT_ATTENTION, reporting
from piste.cli.terminal import note, say, working
from piste.client import ClientError, Comparison, DeployedPipeline
from piste.wording import counted

_STYLES = {"added": "green", "removed": "red", "changed": "yellow"}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def compare(
    pipeline: PipelineName,
    other: Annotated[str, typer.Option("--with", metavar="STACK", help="The stack to compare with, such as prod.")],
    stack: StackName = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", metavar="TABLE", help="Compare only this one. May be repeated.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="TABLE=COLUMN,...", help="Match that table's rows by these. May be repeated."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="[TABLE.]COLUMN", help="Leave this column's values out. May be repeated."),
    ] = None,
    values: Annotated[
        int, typer.Option(metavar="N", help="Show up to N added, N removed and N changed rows of each table.")
    ] = 0,
    latest: Annotated[
        bool, typer.Option("--latest", help="Read a clone's original as it is now, not as it was cloned.")
    ] = False,
    output: Annotated[Format, typer.Option("--format", help="markdown fits a pull request's comment.")] = Format.TEXT,
) -> None:
    """Show how a pipeline's tables differ from those of another stack.

    The exit code is 0 if they are the same, 4 if they differ, 3 if no difference shows but one could be out of sight,
    and 1 for an error.
    """
    from piste.reports.comparison import markdown

    given = _keys_in(keys or ())
    with reporting(Output.JSON if output is Format.JSON else Output.TEXT) as report, ExitStack() as opened:
        ours = opened.enter_context(DeployedPipeline.open(pipeline, stack))
        try:
            theirs = opened.enter_context(DeployedPipeline.open(pipeline, other))
        except ClientError as error:
            raise ClientError(f"--with {other}: {error}") from None
        with working("Comparing"):
            found = ours.compare(
                theirs,
                tables=tables or (),
                keys=given,
                ignore=ignore or (),
                values=values,
                latest=latest,
                on_progress=_show_progress,
            )
        if output is Format.MARKDOWN:
            sys.stdout.buffer.write(markdown(found, other).encode())
        elif output is Format.TEXT:
            _show(found)
        report({**asdict(found), "with": other, "differs": found.differs, "complete": found.complete})
    raise typer.Exit(EXIT_CHANGES if found.differs else 0 if found.complete else EXIT_ATTENTION)


def _keys_in(texts: Sequence[str]) -> dict[str, list[str]]:
    keys = {}
    for text in texts:
        found = re.fullmatch(r'((?:"[^"]*"|[^"=])+)=(.*)', text)
        if not (found and (columns := re.findall(r'(?:"[^"]*"|[^,])+', found[2]))):
            raise typer.BadParameter(f"write TABLE=COLUMN,..., not {text!a:.60}", param_hint="--key")
        keys[found[1]] = columns
    return keys


def _show_progress(done: int, total: int) -> None:
    if done < total:
        note((f"Compared {done:,} of {total:,}" if done else f"Comparing {counted(total, 'table')}", "dim"))


def _show(found: Comparison) -> None:
    from piste.reports.comparison import caveats, details, row_counts, sampled, summary, worth_showing

    for table in worth_showing(found):
        say(
            (table.name, "bold"),
            "  ",
            (table.outcome, _STYLES.get(table.outcome, "")),
            f"  {row_counts(table)}".rstrip(),
        )
        for line in details(table):
            say(f"  {line}")
        for sample in table.sample:
            say((f"    {sampled(sample)}", _STYLES[sample.change]))
    for caveat in caveats(found):
        say(("note: ", "yellow"), caveat)
    say((summary(found), "bold"))
