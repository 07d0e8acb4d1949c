"""Matches the tables of two stacks, and then their columns, and chooses each key. It asks the account nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from piste.client.comparisons.catalog import LiveTable
from piste.client.comparisons.declared import DeclaredTable
from piste.client.comparisons.results import ColumnChange
from piste.client.errors import ClientError
from piste.sql.quoting import identifier, parse_name, qualified
from piste.sql.table_access import Name
from piste.wording import nearest

T = TypeVar("T")


@dataclass(frozen=True)
class Table:
    """One stack's table. It is not `live` if no run has made it, or the role cannot see it."""

    name: Name
    declared: DeclaredTable
    live: LiveTable | None

    @property
    def columns(self) -> dict[str, str]:
        return self.live.columns if self.live else {}


@dataclass
class Pair:
    """A table in either stack or in both. Columns go by their names in the new one."""

    label: str
    old: Table | None
    new: Table | None
    renamed_from: str | None = None
    shared: dict[str, str] = field(default_factory=dict)  # each one's name in the old table
    changes: list[ColumnChange] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    valid_from: str | None = None  # a key's versions are matched by it, or in its order if it is ignored
    ignored: list[str] = field(default_factory=list)

    @property
    def compared(self) -> list[str]:
        return [column for column in self.shared if column not in self.ignored]


def pair_tables(old: Sequence[Table], new: Sequence[Table]) -> list[Pair]:
    olds, news = _by_label(old), _by_label(new)
    pairs = []
    for before, after in _matched(olds, news, _former_labels(olds), _former_labels(news)):
        label = after or before or ""
        pair = Pair(label, olds.get(before or ""), news.get(after or ""), None if before == label else before)
        if pair.old and pair.old.live and pair.new and pair.new.live:
            _pair_columns(pair, pair.old, pair.new)
        pairs.append(pair)
    return pairs


def choose(
    pairs: list[Pair], tables: Collection[str], keys: Mapping[str, Sequence[str]], ignore: Collection[str]
) -> list[Pair]:
    """Applies the caller's choices. A name that fits nothing is an error."""
    for text in ignore:
        *table, column = _parsed(text, "--ignore")
        among = [_named(pairs, qualified(*table), "--ignore")] if table else pairs
        _require_column(among, column, "--ignore")
        for pair in among:
            if column in pair.compared:
                pair.ignored.append(column)
    for pair in pairs:
        _choose_key(pair)
    for name, columns in keys.items():
        pair = _named(pairs, name, "--key")
        pair.key, pair.valid_from = [_parsed(column, "--key")[-1] for column in columns], None
        for column in pair.key if pair.shared else ():
            _require_column([pair], column, "--key")
        pair.ignored = [column for column in pair.ignored if column not in pair.key]
    chosen = {_named(pairs, name, "--table").label for name in tables}
    return [pair for pair in pairs if pair.label in chosen or not chosen]


def _by_label(tables: Sequence[Table]) -> dict[str, Table]:
    """A label leaves out the database, which differs between stacks, unless only that tells two tables apart."""
    found: dict[str, Table] = {}
    for table in tables:
        short = qualified(*table.name[1:])
        found[qualified(*table.name) if short in found else short] = table
    return found


def _former_labels(tables: Mapping[str, Table]) -> dict[str, str]:
    return {label: qualified(*was[1:]) for label, table in tables.items() if (was := table.declared.renamed_from)}


def _matched(
    old: Collection[T], new: Collection[T], former_of_old: Mapping[T, T], former_of_new: Mapping[T, T]
) -> list[tuple[T | None, T | None]]:
    """Each old name with its new one. Either stack may be the one that has had the rename."""
    renames = {was: name for name, was in former_of_old.items()} | dict(former_of_new)
    was = {name: before for name, before in renames.items() if name not in old and before in old and before not in new}
    matches: list[tuple[T | None, T | None]] = [(name if name in old else was.get(name), name) for name in new]
    taken = {before for before, _ in matches}
    return matches + [(name, None) for name in old if name not in taken]


def _pair_columns(pair: Pair, old: Table, new: Table) -> None:
    for before, after in _matched(old.columns, new.columns, old.declared.former_columns, new.declared.former_columns):
        types = old.columns.get(before or ""), new.columns.get(after or "")
        renamed_from = identifier(before) if before and after and before != after else None
        if renamed_from or types[0] != types[1]:
            pair.changes.append(ColumnChange(identifier(after or before or ""), *types, renamed_from))
        if before and after:
            pair.shared[after] = before
            if before in old.declared.load_times and after in new.declared.load_times:
                pair.ignored.append(after)


def _choose_key(pair: Pair) -> None:
    if not (pair.old and pair.new):
        return
    new_names = {before: after for after, before in pair.shared.items()}
    keys = [*pair.new.declared.keys, *([new_names.get(name, "") for name in key] for key in pair.old.declared.keys)]
    pair.key = next((key for key in keys if set(key) <= set(pair.compared)), [])
    if pair.key and pair.new.declared.valid_from in pair.shared:
        pair.valid_from = pair.new.declared.valid_from


def _parsed(text: str, option: str) -> Name:
    try:
        return parse_name(text.strip())
    except ValueError as error:
        raise ClientError(f"{option}: {error}") from None


def _named(pairs: Sequence[Pair], text: str, option: str) -> Pair:
    by_label, label = {pair.label: pair for pair in pairs}, qualified(*_parsed(text, option))
    if label not in by_label:
        hint = nearest(label, by_label) or "; write it as SCHEMA.TABLE"
        raise ClientError(f"{option}: the pipeline has no table {label} in either stack{hint}")
    return by_label[label]


def _require_column(pairs: Sequence[Pair], column: str, option: str) -> None:
    known = {name for pair in pairs for name in pair.shared}
    if known and column not in known:
        where = pairs[0].label if len(pairs) == 1 else "any table"
        raise ClientError(
            f"{option}: {identifier(column)} is not a column of {where} in both stacks{nearest(column, known)}"
        )
