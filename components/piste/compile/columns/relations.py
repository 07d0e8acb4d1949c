"""The columns of a table or of a query's result, as far as they are known, and where each comes from."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

ANY = "*"  # in place of a column's name: any column of that table
SAME = ""  # in `Relation.rest`: the column of the same name

STREAM_COLUMNS = ("METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID")


class Source(NamedTuple):
    """A column that something depends on. A `table` is named as in SQL, and is empty for what is no known table."""

    table: str
    column: str
    direct: bool = True  # its value flows; otherwise it only decides, as a column in WHERE does
    sure: bool = True  # otherwise the SQL leaves it open


Sources = frozenset[Source]

NOTHING: Sources = frozenset()
UNKNOWN: Sources = frozenset([Source("", ANY, sure=False)])


class Further(IntEnum):
    """Whether there are more columns than those that are known."""

    NONE = 0
    KEPT = 1  # only if a table keeps some beyond its declaration
    UNKNOWN = 2


@dataclass(frozen=True)
class Relation:
    columns: list[tuple[str | None, Sources]]  # a name is None where Snowflake makes one up
    further: Further = Further.NONE
    rest: Sources = NOTHING  # of the further columns
    rows: Sources = NOTHING  # what decides which rows it has
    in_order: bool = True  # a table's order is not known, since a new column comes last wherever it is declared

    @classmethod
    def of_table(cls, table: str, names: Iterable[str], further: Further) -> "Relation":
        columns: list[tuple[str | None, Sources]] = [(name, frozenset([Source(table, name)])) for name in names]
        return cls(columns, further, frozenset([Source(table, SAME)]) if further else NOTHING, in_order=False)

    @classmethod
    def unknown(cls, made_from: Sources = UNKNOWN) -> "Relation":
        return cls([], Further.UNKNOWN, doubtful(made_from), influence(made_from), in_order=False)

    @cached_property
    def named(self) -> dict[str, Sources]:
        named: dict[str, Sources] = {}
        for name, sources in self.columns:
            if name is not None:
                named[name] = named[name] | sources if name in named else sources
        return named

    @cached_property
    def unnamed(self) -> tuple[Further, Sources]:
        """What a name that is not among the known ones may stand for."""
        made_up = [sources for name, sources in self.columns if name is None]
        return (Further.UNKNOWN, self.rest | doubtful(merged(made_up))) if made_up else (self.further, self.rest)

    @cached_property
    def everything(self) -> Sources:
        return merged(sources for _, sources in self.columns) | called(self.rest, ANY)

    def sources_of(self, name: str) -> Sources:
        return self.named[name] if name in self.named else called(self.unnamed[1], name)

    def renamed(self, names: list[str]) -> "Relation":
        """With its first columns under these names, as in `AS t (a, b)`."""
        if not names:
            return self
        if self.in_order and len(names) == len(self.columns):
            return Relation([*zip(names, (sources for _, sources in self.columns), strict=True)], rows=self.rows)
        some = doubtful(self.everything)
        return Relation([(name, some) for name in names], Further.UNKNOWN, some, self.rows, in_order=False)


def merged(several: Iterable[Sources]) -> Sources:
    return NOTHING.union(*several)


def influence(sources: Sources) -> Sources:
    return sources and frozenset(Source(table, column, False, sure) for table, column, _, sure in sources)


def doubtful(sources: Sources) -> Sources:
    return sources and frozenset(Source(table, column, direct, False) for table, column, direct, _ in sources)


def called(rest: Sources, name: str) -> Sources:
    """The sources of one of the further columns."""
    return frozenset(source._replace(column=name) if source.column == SAME else source for source in rest)
