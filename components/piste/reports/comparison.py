"""A comparison of two stacks in words: for a terminal, and as Markdown that fits a pull request's comment."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import get_args

from piste.client.comparisons.results import ColumnChange, Comparison, Outcome, SampleRow, TableComparison
from piste.reports.review.markup import code, prose, row, table_head
from piste.reports.review.sections import Section, fitted, listing
from piste.wording import counted, some

MAX_COLUMNS = 30  # in one line

_some = partial(some, most=MAX_COLUMNS)

Quote = Callable[[str], str]  # for users' text


def summary(found: Comparison) -> str:
    counts = Counter(table.outcome for table in found.tables)
    words = {"hidden": "with no visible difference", "same": "the same"}
    tally = ", ".join(f"{counts[each]:,} {words.get(each, each)}" for each in get_args(Outcome) if counts[each])
    return f"{counted(len(found.tables), 'table')}: {tally}" if tally else "The pipeline has no tables"


def caveats(found: Comparison, quote: Quote = str) -> list[str]:
    """What holds for the whole comparison."""
    notes = list(found.notes)
    if hidden := sum(bool(table.policies) for table in found.tables):
        notes.append(
            f"policies may hide values or rows of {counted(hidden, 'table')} from the role {quote(found.role)}, "
            "and what they hide looks equal"
        )
    if ignored := sorted({column for table in found.tables if table.outcome == "same" for column in table.ignored}):
        notes.append(f"tables that count as the same may differ in {_some([*map(quote, ignored)])}")
    return notes


def worth_showing(found: Comparison) -> list[TableComparison]:
    """Those that differ come first."""
    tables = (table for table in found.tables if table.outcome != "same" or table.notes)
    return sorted(tables, key=lambda table: not table.differs)


def row_counts(table: TableComparison) -> str:
    if not (rows := table.rows):
        return ""
    if table.outcome in ("added", "removed"):
        return counted(rows.old + rows.new, "row")
    counts = {"added": rows.added, "removed": rows.removed, "changed": rows.changed}
    changes = ", ".join(f"{count:,} {change}" for change, count in counts.items() if count)
    total = counted(rows.new, "row") if rows.old == rows.new else f"{rows.old:,} → {counted(rows.new, 'row')}"
    return f"{total}: {changes}" if changes else total


def details(table: TableComparison, quote: Quote = str, sentence: Quote = str) -> Iterator[str]:
    if table.renamed_from:
        yield f"renamed from {quote(table.renamed_from)}"
    if table.columns:
        yield f"columns: {_some([_column(change, quote) for change in table.columns])}"
    if (rows := table.rows) and rows.differs and table.outcome == "changed":
        if table.key:
            yield f"matched by {_some([*map(quote, table.key)])}"
        else:
            yield "it has no key, so a changed row counts as removed and added"
        if rows.by_column:
            yield f"rows changed in {_some([f'{quote(name)} ({count:,})' for name, count in rows.by_column.items()])}"
        if rows.ambiguous_keys:
            yield f"several rows differ under {counted(rows.ambiguous_keys, 'key')}, and count as removed and added"
    if table.ignored:
        yield f"ignored: {_some([*map(quote, table.ignored)])}"
    if table.policies:
        yield f"may be hidden by {_some([*map(quote, table.policies)])}"
    yield from table.notes
    if table.error:
        yield f"rows not compared: {sentence(table.error)}"


def sampled(sample: SampleRow, quote: Quote = str) -> str:
    def shown(value: str | None) -> str:
        return "NULL" if value is None else quote(repr(value))

    def listed(values: Mapping[str, str | None]) -> list[str]:
        return [f"{quote(name)} = {shown(value)}" for name, value in values.items()]

    if sample.change != "changed":
        return f"{sample.change} {_some(listed(sample.key | sample.old | sample.new))}"
    changes = [f"{quote(name)} {shown(sample.old[name])} → {shown(value)}" for name, value in sample.new.items()]
    return f"changed {_some(listed(sample.key))}: {_some(changes)}"


def markdown(found: Comparison, other: str) -> str:
    """A comparison as a comment.

    `other` is the other stack's name. A workflow finds its own comment by the first line.
    """
    name = "/".join(re.sub(r"[^A-Za-z0-9_.-]", "_", part)[:100] for part in (found.pipeline, other.rpartition("/")[2]))
    tables = worth_showing(found)
    head = [
        f"<!-- piste compare: {name} -->\n## Data of {code(found.pipeline)}, compared with {code(other)}",
        f"**{summary(found)}.**",
        *(f"> {caveat[0].upper()}{caveat[1:]}." for caveat in caveats(found, code)),
    ]
    overview = [row(code(table.name), table.outcome, row_counts(table)) for table in tables]
    explained = [
        "\n".join([f"- {code(table.name)}", *(f"  - {line}" for line in lines)])
        for table in tables
        if (lines := list(details(table, code, prose)))
    ]
    values = [f"- {code(table.name)}: {sampled(sample, code)}" for table in tables for sample in table.sample]
    sections = [
        Section(partial(listing, f"{table_head('Table', 'Result', 'Rows')}\n", overview), weight=4),
        Section(partial(listing, "### Details\n\n", explained), weight=4),
        Section(partial(listing, "### Sample\n\n", values)),
    ]
    return fitted("\n\n".join(head), sections)


def _column(change: ColumnChange, quote: Quote) -> str:
    name, old, new = quote(change.name), change.old_type, change.new_type
    if not (old and new):
        return f"{name} added as {quote(new)}" if new else f"{name} removed"
    renamed = f" renamed from {quote(change.renamed_from)}" if change.renamed_from else ""
    return f"{name}{renamed}" if old == new else f"{name}{renamed} {quote(old)} → {quote(new)}"
