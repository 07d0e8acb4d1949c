"""Carries a comparison out, and records it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from piste.client.comparisons.pairs import Pair, Table, choose, pair_tables
from piste.client.comparisons.policies import hidden_column, hides_values, policies_on
from piste.client.comparisons.questions import ask_together
from piste.client.comparisons.results import Comparison, Outcome, RowCounts, TableComparison
from piste.client.comparisons.row_queries import RowQueries
from piste.client.comparisons.sides import Side, reader_of, require_one_account
from piste.client.errors import ClientError
from piste.client.pipelines.handle import Handle
from piste.client.statements import Row, account_time, rows_of
from piste.connection import OpenConnection
from piste.contract.audit import WHY_WITHHELD
from piste.contract.audit.runs import record_comparison
from piste.contract.restoring.past import at
from piste.sql.errors import FIRST_ERROR_OF_DATA
from piste.sql.quoting import identifier, qualified

MAX_SAMPLE = 100  # rows of each change, for each table
TABLES_PER_STATEMENT = 10
NO_HISTORY = 707  # Snowflake's error code


def compare(
    old: tuple[OpenConnection, Handle],
    new: tuple[OpenConnection, Handle],
    *,
    tables: Collection[str],
    keys: Mapping[str, Sequence[str]],
    ignore: Collection[str],
    values: int,
    latest: bool,
    on_progress: Callable[[int, int], object],
) -> Comparison:
    if not 0 <= values <= MAX_SAMPLE:
        raise ClientError(f"--values (values=) is {values}; use 0 to {MAX_SAMPLE}")
    for _, handle in (new, old):
        handle.refuse_if_plain("compare", "Piste does not know what its tasks write")
    require_one_account(old[0], new[0])
    if old[1].layout == new[1].layout:
        raise ClientError(f"both sides are the same pipeline, in {identifier(new[1].database)}; name another stack")
    before, after = Side(*old, "the other stack"), Side(*new, "this stack")
    pairs = choose(pair_tables(before.tables, after.tables), tables, keys, ignore)
    reading = _Reading(before, after, pairs, values, latest)
    results: list[TableComparison] = []
    for start in range(0, len(pairs), TABLES_PER_STATEMENT):
        on_progress(start, len(pairs))
        results += reading.compare(pairs[start : start + TABLES_PER_STATEMENT])
    on_progress(len(pairs), len(pairs))
    found = Comparison(
        pipeline=after.handle.name,
        role=reading.reader.role,
        old_at=reading.at[before],
        new_at=reading.at[after],
        notes=reading.notes,
        tables=results,
    )
    details = {
        "with": qualified(before.handle.database, before.handle.schema),
        "user": after.connection.user,
        "role": found.role,
        "values": values,
        "tables": len(results),
        "differing": sum(table.differs for table in results),
    }
    with suppress(ClientError):  # a role that only reads may compare too
        rows_of(after.connection, record_comparison(after.handle.layout, reading.now, details))
    return found


class _Reading:
    """Reads all tables of a side as of one instant, however many statements that takes."""

    def __init__(self, old: Side, new: Side, pairs: Sequence[Pair], values: int, latest: bool) -> None:
        self._sides, self._values, self.reader = (old, new), values, reader_of(old, new)
        self.now = account_time(self.reader.connection)
        self.at: dict[Side, datetime] = {}
        self.notes: list[str] = []
        self._unfinished: dict[Side, dict[str, str]] = {}
        for side, other in ((old, new), (new, old)):
            cloned_at = None if latest else other.cloned_at(side)
            self.at[side] = cloned_at or self.now
            self._unfinished[side] = {} if cloned_at else side.unfinished_steps()
            if cloned_at:
                self.notes.append(
                    f"{side.called} is read as it was when it was cloned, at {cloned_at:%Y-%m-%d %H:%M:%S} UTC"
                )
            elif side.is_changing():
                self.notes.append(f"a run or a deploy is under way in {side.called}, and has not reached every table")
        live = {name: side.declared[name] for side in self._sides for name in side.declared if name in side.live}
        self._policies = policies_on(self.reader.connection, live)
        self._hidden_keys = {pair.label: column for pair in pairs if (column := self._hidden_key(pair))}
        for pair in pairs:
            if pair.label in self._hidden_keys:
                pair.key, pair.valid_from = [], None

    def _hidden_key(self, pair: Pair) -> str | None:
        """Masked keys would match rows that have nothing to do with each other."""
        connection, scratch = self.reader.connection, self.reader.handle.layout.path
        for table, key in ((pair.new, pair.key), (pair.old, [pair.shared.get(name, name) for name in pair.key])):
            is_protected = bool(table and self._policies.get(table.name))
            if table and key and is_protected and (column := hidden_column(connection, table.name, key, scratch)):
                return column
        return None

    def compare(self, pairs: Sequence[Pair]) -> list[TableComparison]:
        made = [pair for pair in pairs if all(table.live for _, table in self._tables(pair))]
        travels = {pair.label: self._with_history(pair) for pair in made}
        queries = {pair.label: self._queries(pair, travels[pair.label]).counts() for pair in made}
        answers = ask_together(self.reader.connection, queries)
        return [self._result(pair, travels.get(pair.label, []), answers.get(pair.label)) for pair in pairs]

    def _tables(self, pair: Pair) -> list[tuple[Side, Table]]:
        return [(side, table) for side, table in zip(self._sides, (pair.old, pair.new), strict=True) if table]

    def _with_history(self, pair: Pair) -> list[Side]:
        """The sides to read by time travel, the one that goes back furthest first."""
        found = [side for side, it in self._tables(pair) if it.live and it.live.has_history(self.at[side], self.now)]
        return sorted(found, key=self.at.__getitem__)

    def _queries(self, pair: Pair, travelling: Collection[Side]) -> RowQueries:
        sources = dict.fromkeys(self._sides, "")
        for side, table in self._tables(pair):
            instant = f" {at(self.at[side])}" if side in travelling else ""
            sources[side] = qualified(*table.name) + instant
        return RowQueries(pair, *sources.values())

    def _result(self, pair: Pair, travelling: list[Side], answer: list[Row] | ClientError | None) -> TableComparison:
        connection, queries = self.reader.connection, self._queries(pair, travelling)
        while isinstance(answer, ClientError) and answer.code == NO_HISTORY and travelling:
            travelling = travelling[:-1]
            queries = self._queries(pair, travelling)
            answer = ask_together(connection, {0: queries.counts()})[0]
        rows = queries.read_counts(answer[0]) if isinstance(answer, list) else None
        tables = self._tables(pair)
        unfinished = [note for side, table in tables if (note := self._unfinished[side].get(table.declared.step))]
        notes = unfinished + [
            f"{side.called} no longer has it as of the clone, so what was written there since shows as a difference"
            for side, _ in tables
            if rows and side not in travelling and self.at[side] < self.now
        ]
        if column := self._hidden_keys.get(pair.label):
            notes.append(
                f"its key {identifier(column)} may be masked from {self.reader.role}, so whole rows were compared, and "
                "more may differ; use --key, or a role that sees the values and may APPLY the mask"
            )
        policies = sorted({each for _, table in tables for each in self._policies.get(table.name, ())})
        is_protected = hides_values(policies)
        if self._values and is_protected and rows and rows.differs:
            notes.append(f"its values are withheld, {WHY_WITHHELD}")
        result = TableComparison(
            name=pair.label,
            outcome=_outcome(pair, rows, policies),
            renamed_from=pair.renamed_from,
            columns=pair.changes,
            key=[identifier(column) for column in pair.key],
            ignored=[identifier(column) for column in pair.ignored],
            rows=rows,
            policies=policies,
            notes=notes,
            unfinished=bool(unfinished),
            error=None if rows else self._why_not(pair, answer, is_protected),
        )
        if self._values and rows and rows.differs and pair.compared and not is_protected:
            return replace(result, sample=queries.read_sample(rows_of(connection, queries.sample(self._values))))
        return result

    def _why_not(self, pair: Pair, answer: object, is_protected: bool) -> str:
        if not isinstance(answer, ClientError):
            side = next(side for side, table in reversed(self._tables(pair)) if not table.live)
            return f"no run has made it in {side.called}, or the role {side.role} cannot see it"
        may_quote = (answer.code or 0) >= FIRST_ERROR_OF_DATA
        if may_quote and is_protected:
            return f"reading it failed with error {answer.code}; the message is withheld, {WHY_WITHHELD}"
        if may_quote and not self._values:
            return f"reading it failed with error {answer.code}; --values shows the message, which may quote a value"
        return " ".join(str(answer).split())


def _outcome(pair: Pair, rows: RowCounts | None, policies: Sequence[str]) -> Outcome:
    if not (pair.old and pair.new):
        return "added" if pair.new else "removed"
    if pair.renamed_from or pair.changes or (rows and rows.differs):
        return "changed"
    if not rows:
        return "not compared"
    return "hidden" if policies else "same"
