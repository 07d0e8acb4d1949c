"""Gives a derived column the mask of its source, and a derived table the row access policy, or refuses.

Snowflake applies a table's policies through the views that read it. So a view is given none, and only hands them on.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from piste.compile.columns.lineage import Lineage, StepLineage
from piste.compile.columns.queries import Resolver
from piste.compile.columns.relations import ANY, SAME, Source, Sources, merged
from piste.compile.columns.scopes import no_column
from piste.compile.policies.flows import Copies, WholeValues
from piste.declare.outputs import is_stand_in
from piste.declare.sources import Select
from piste.sql.policies import masked_columns, with_mask, with_row_access
from piste.sql.quoting import identifier
from piste.sql.tables import ColumnProperties, TableProperties

_UNFIT = "?"  # in place of a policy that a view hands on, and that cannot be put on what it gives
_NONE = TableProperties()


class _Unfit(Exception):
    """Why a policy cannot be inherited."""


@dataclass(frozen=True)
class Made:
    """A table or a view, as it is declared."""

    properties: TableProperties
    types: Mapping[str, str]  # by stored name, if they are declared
    selects: Sequence[Select] = ()
    tables: Mapping[tuple[str, ...], str] = field(default_factory=dict)  # that its names mean; a stream's for a stream
    is_view: bool = False


class Inheritance:
    """Follows policies from step to step.

    `made` is by step. `carried` has the properties of each table and view, with the policies that reach it.
    """

    def __init__(self, made: Mapping[str, Made], lineage_by: Callable[[type[Resolver]], Lineage]) -> None:
        self._made = made
        self.lineage, self._copies = lineage_by(WholeValues), lineage_by(Copies)
        self.carried: dict[str, TableProperties] = {}
        self.problems: dict[tuple[str, str], str] = {}  # by step and column
        self._types: dict[tuple[str, str], str] = {}  # by table and column, where that is known
        for name, written in self.lineage.steps.items():
            if name in made:
                self._follow(made[name], written)

    def _follow(self, step: Made, written: StepLineage) -> None:
        table, declared = written.table, step.properties
        self._types |= {(table, name): kind.partition("(")[0] for name, kind in step.types.items()}
        given = [
            name
            for names in (*declared.row_access.values(), *(each.mask_using for each in declared.columns.values()))
            for name in names
        ]
        for name in given if written.is_complete else ():
            if name not in written.columns and (text := no_column(name, table, [*written.columns])):
                self.problems[written.step, name] = f"for its policy, {text}"
        rows = declared if declared.row_access or declared.rows_safe else self._rows(step, written)
        self.carried[table] = with_row_access(declared, rows)
        names = [name for name in self._columns(written) if not (declared.of(name).mask or declared.of(name).safe)]
        for _ in names:  # a column may come from another of the same table
            before = self.carried[table]
            for name in names:
                if (column := self._mask(step, written, name)) != ColumnProperties():
                    self.carried[table] = with_mask(self.carried[table], name, column)
            if self.carried[table] == before:
                break
        if unnamed := self._masked(source for source in written.rest if source.column != SAME):
            text = f"a column that the preview cannot name comes from {_label(unnamed[0])}, which is masked"
            self.problems[written.step, ANY] = (
                f"{text}; name each column with AS, or give columns= with all their types"
            )

    def _columns(self, written: StepLineage) -> list[str]:
        """With the masked ones that `*` takes from a table whose columns are only known by their masks."""
        further = (
            name
            for source in written.rest
            if source.column == SAME and source.table in self.carried
            for name in masked_columns(self.carried[source.table])
            if name not in self.lineage.tables[source.table].columns
        )
        return list(dict.fromkeys([*written.columns, *further]))

    def _of(self, source: Source) -> ColumnProperties:
        return self.carried.get(source.table, _NONE).of(source.column)

    def _masked(self, sources: Iterable[Source]) -> list[Source]:
        found = []
        for source in sorted(source for source in sources if source.direct):
            if source.column == ANY:
                names = masked_columns(self.carried.get(source.table, _NONE))
                found += [source._replace(column=name, sure=False) for name in names]
            elif self._of(source).mask:
                found.append(source)
        return found

    def _mask(self, step: Made, written: StepLineage, name: str) -> ColumnProperties:
        sources = written.sources_of(name)
        if not (masked := self._masked(sources)):
            safe = [source for source in sorted(sources) if source.direct and self._of(source).safe]
            return ColumnProperties(safe=True, mask_from=_label(safe[0])) if safe else ColumnProperties()
        first = next((source for source in masked if source.table != written.table), masked[0])
        try:
            using = self._fitting(written, name, masked)
        except _Unfit as reason:
            if not step.is_view:
                self.problems.setdefault(
                    (written.step, name),
                    f"column {identifier(name)} comes from {_label(first)}, which is masked, and {reason}. Give it "
                    "Column(mask=...) in columns=, or Column(mask=False) if anyone may see it",
                )
            return ColumnProperties(mask=_UNFIT, mask_from=_label(first))
        if kind := self._types.get(first[:2]):
            self._types[written.table, name] = kind
        return ColumnProperties(mask=self._of(first).mask, mask_using=using, mask_from=_label(first))

    def _fitting(self, written: StepLineage, name: str, masked: list[Source]) -> list[str]:
        """The further columns that the mask is given here. Raises _Unfit."""
        policies = [self._of(source).mask for source in masked]
        if _UNFIT in policies or not all(source.sure for source in masked):
            raise _Unfit("that mask may not fit what the query makes of it")
        _require_one(policies)
        kind = self._types.get((written.table, name))
        for source in masked:
            if kind and self._types.get(source[:2], kind) != kind:
                raise _Unfit(f"that mask is for {self._types[source[:2]]}, not {kind}")
        conditions = {source.table: self._of(source).mask_using for source in masked if source.table != written.table}
        if not any(self._of(source).mask_using for source in masked):
            return []
        if not conditions:
            return self._of(masked[0]).mask_using
        copied = self._copies.tables[written.table].sources_of(name)
        if not all(source in copied for source in masked) or self._mixing(written.step, conditions):
            raise _Unfit("its mask depends on other columns of the same row")
        return self._copies_of(written, conditions)

    def _copies_of(self, written: StepLineage, arguments: Mapping[str, list[str]]) -> list[str]:
        """The columns that hold, in each row, what these tables gave their policy. Raises _Unfit."""
        exact, found = self._copies.tables[written.table], []
        for together in zip(*arguments.values(), strict=False):
            wanted = frozenset(Source(table, name) for table, name in zip(arguments, together, strict=True))
            names = [name for name in (*together, *exact.columns) if _values(exact, name) == wanted]
            if not names:
                raise _Unfit(f"no column is just a copy of {' and '.join(map(_label, sorted(wanted)))} for its policy")
            found.append(names[0])
        return found

    def _mixing(self, step: str, arguments: Mapping[str, list[str]]) -> str | None:
        from piste.compile.policies.row_mixing import mixes_rows

        made = self._made[step]
        names = {name for each in arguments.values() for name in each}
        reasons = (mixes_rows(select, made.tables, arguments, names) for select in made.selects)
        return next(filter(None, reasons), None)

    def _rows(self, step: Made, written: StepLineage) -> TableProperties:
        sources = merged([*written.columns.values(), written.rest, written.rows])
        queried = (step.tables.get(each.parts, "") for select in step.selects for each in select.references)
        tables = sorted({*queried, *(source.table for source in sources)} & self.carried.keys())
        if not (protected := {table: each for table in tables if (each := self.carried[table].row_access)}):
            safe = [table for table in tables if self.carried[table].rows_safe]
            return TableProperties(rows_safe=True, rows_from=safe[0]) if safe else _NONE
        first = min(protected)
        policies = [policy for each in protected.values() for policy in each]
        arguments = {table: names for table, each in protected.items() for names in each.values()}
        try:
            if _UNFIT in policies:
                raise _Unfit("that view does not keep the rows apart by the policy's columns")
            _require_one(policies)
            names = self._copies_of(written, arguments)
            if reason := self._mixing(written.step, arguments):
                raise _Unfit(reason)
        except _Unfit as reason:
            if not step.is_view:
                self.problems[written.step, ""] = (
                    f"its rows come from {first}, which is under a row access policy, and {reason}. Give it "
                    "row_access={policy: columns}, or row_access=False if anyone may see all of its rows"
                )
            return TableProperties(row_access={_UNFIT: []}, rows_from=first)
        return TableProperties(row_access={policies[0]: names}, rows_from=first)


def _require_one(policies: list[str]) -> None:
    """A stand-in may turn out to be any policy, and the pipeline is compiled again once that is known."""
    if len(known := sorted({policy for policy in policies if not is_stand_in(policy)})) > 1:
        raise _Unfit(f"the policies {known[0]} and {known[1]} meet in it")


def _values(written: StepLineage, name: str) -> Sources:
    return frozenset(source for source in written.sources_of(name) if source.direct and source.table != written.table)


def _label(source: Source) -> str:
    return f"{source.table}.{identifier(source.column)}"
