"""`piste lineage`: where a column comes from, and where it goes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from piste.cli.arguments import Output, OutputFormat, PipelineName, StackName
from piste.cli.reports import reporting
from piste.cli.terminal import say
from piste.client import DeployedPipeline
from piste.sql.quoting import identifier

if TYPE_CHECKING:
    from piste.client.lineage import ColumnLineage
    from piste.compile.columns.lineage import Link, TableColumn

FORMAT = 1

_VERBS = {"value": "flows into", "influence": "influences", "check": "is checked for"}


def lineage(
    pipeline: PipelineName,
    column: Annotated[str, typer.Argument(metavar="TABLE.COLUMN", help="As in SQL, such as raw.orders.total.")],
    output: OutputFormat = Output.TEXT,
    stack: StackName = None,
) -> None:
    """Show where a column comes from and where it goes, by the steps that are deployed."""
    with reporting(output) as report, DeployedPipeline.open(pipeline, stack) as deployed:
        found = deployed.lineage(column)
        report(_document(found))
        if output is Output.TEXT:
            _show(found)


def _show(found: "ColumnLineage") -> None:
    say((_name(found.column), "bold"))
    if not found.is_known:
        say("Piste does not know all columns of this table, so it may have no such column.")
    _section("Comes from", found.upstream, "no column of the pipeline")
    _section("Goes to", found.downstream, "no other step")
    if found.opaque_steps:
        say()
        say(("Unknown: ", "yellow"), f"the code of {', '.join(found.opaque_steps)} may also read or write it.")


def _section(title: str, links: Sequence["Link"], nothing: str) -> None:
    say()
    say((title, "bold"), "" if links else f" {nothing}.")
    for link in sorted(links, key=lambda link: list(_VERBS).index(link.role)):
        if link.target.column == "*" and link.role == "influence":
            target = f"the rows of {link.target.table}"
        elif link.role == "check" or not link.target.table:
            target = link.target.table or "the step"
        else:
            target = _name(link.target)
        verb = _VERBS[link.role] if link.target.table or link.role == "check" else "is read by"
        doubt = "" if link.sure else ", perhaps"
        say(f"  {_name(link.source)} {verb} {target}", (doubt, "yellow"), (f"  (step {link.step})", "dim"))


def _name(column: "TableColumn") -> str:
    if not column.table:
        return "something unknown"
    return f"{column.table}.{'*' if column.column == '*' else identifier(column.column)}"


def _document(found: "ColumnLineage") -> dict[str, Any]:
    def described(link: "Link") -> dict[str, Any]:
        return link._asdict() | {"source": link.source._asdict(), "target": link.target._asdict()}

    return {
        "format": FORMAT,
        **found.column._asdict(),
        "known": found.is_known,
        "upstream": [*map(described, found.upstream)],
        "downstream": [*map(described, found.downstream)],
        "opaque_steps": found.opaque_steps,
    }
