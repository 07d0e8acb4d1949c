"""All the files that a load's table has had, and which of them it is made from.

The client plans a rebuild or an unload from this, and the runtime works it out again when its turn comes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from ..sql.binding import RUN_ID, names_used
from ..sql.quoting import identifier, in_full, qualified
from ..sql.redirecting import changes
from ..sql.stages import Runner
from ..wording import counted
from . import edits, file_paths, positions
from .archive import Archive
from .audit import DUPLICATE, LOADED, REFUSED, SUPERSEDED, UNLOADED, files as recorded
from .audit.files import Record
from .claims import delivery_of, latest_of_each_name
from .corrections import FileChoice
from .descriptions import Load
from .file_paths import arrival_order, first_claimed_as, name_of
from .layout import Layout
from .positions import Positions
from .scratch import LOADED_AT

VERSION_COLUMNS = ("valid_from", "valid_to", "is_current")  # as options of Scd2


@dataclass(eq=False)
class Delivered:
    """One file, through all of its replays."""

    records: list[Record]  # oldest first
    path: str
    delivery: str
    source: str | None = None  # the archived file that has its content: itself, or one that it duplicates

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def delivery_id(self) -> str:
        return file_paths.identity_of(self.delivery)[:8]

    def came_in(self, wanted: str) -> bool:
        """Whether that is the id of its delivery or of its run."""
        return wanted in (self.delivery_id, self.taken.run_id, self.taken.run_id[:8])

    @cached_property
    def standing(self) -> list[Record]:
        """The last record of each of its paths, but for those that were unloaded if any was not."""
        last = recorded.in_order({record.path: record for record in self.records}.values())
        return [record for record in last if record.outcome != UNLOADED] or last

    @property
    def taken(self) -> Record:
        """The record of the run that took it in."""
        return next((each for each in reversed(self.records) if each.outcome in (LOADED, SUPERSEDED)), self.records[0])

    @property
    def outcome(self) -> str:
        return self.standing[-1].outcome

    @property
    def is_duplicate(self) -> bool:
        """A replay that was turned away does not make it one."""
        return all(record.outcome == DUPLICATE for record in self.standing)

    @cached_property
    def contents(self) -> set[tuple[str, str]]:
        """What tells its duplicates. Another format gives the same file another key."""
        return {(self.name, record.content_key) for record in self.records if record.content_key}

    @property
    def written_at(self) -> datetime:
        return self.standing[-1].written_at or self.standing[-1].recorded_at


@dataclass
class Recipe:
    """What a table is to be made from. Each list is in the order of arrival."""

    read: list[Delivered] = field(default_factory=list)
    duplicates: list[Delivered] = field(default_factory=list)
    replaced: list[Delivered] = field(default_factory=list)  # by later ones, so that they need not be read
    lost: list[Delivered] = field(default_factory=list)  # not in the archive, or parts of a delivery with such a file
    unloaded: list[Delivered] = field(default_factory=list)  # by this correction
    losses: list[str] = field(default_factory=list)
    # If set, the table keeps its rows but for those of these files, and `read` has only what it gains.
    subtracted: list[Delivered] | None = None
    compared: list[Delivered] = field(default_factory=list)  # read only to tell which of the table's keys they brought

    @property
    def recalled(self) -> list[Delivered]:
        return [*(self.subtracted or ()), *self.read, *self.compared]


class TableFiles:
    def __init__(
        self, account: Runner, layout: Layout, load: Load, created_at: datetime, also: Collection[str] = ()
    ) -> None:
        """`also` are stages whose files will be in the archive by the time that they are needed."""
        self._account, self._place, self.load = account, layout.path, load
        self._table = qualified(*in_full(load.table, *layout.path[:-1]))
        self._queries = recorded.OfTable(layout, load.table, created_at)
        self.is_edited = load.appends and self._is_edited(layout)  # any other write is checked by its keys
        self._records = self._own(recorded.read(account, [self._queries.ever()]))
        taken = [record for record in self._queries.dated(account, self._records) if record.outcome != REFUSED]
        self.archive = Archive(account, layout, taken, also)
        found: dict[str, list[Record]] = defaultdict(list)
        for record in taken:
            found[first_claimed_as(record.path)].append(record)
        self.files = sorted(map(self._delivered, found.values()), key=lambda file: arrival_order(file.path))
        kept = {content: file.path for file in self.files if file.path in self.archive for content in file.contents}
        for file in self.files:
            twins = (kept[content] for content in sorted(file.contents) if content in kept)
            file.source = file.path if file.path in self.archive else next(twins, None)

    def named(self, choice: FileChoice) -> list[Delivered]:
        """Those that a choice names, whatever has become of them."""
        until, exact = datetime.fromisoformat(choice.until), {name.removesuffix(".gz") for name in choice.names}
        return [
            file
            for file in self.files
            if (file.name in exact or file_paths.matches(file.path, choice.names))
            and (not choice.deliveries or any(map(file.came_in, choice.deliveries)))
            and (choice.undo or file.records[0].recorded_at <= until)
        ]

    def chosen(self, choice: FileChoice) -> list[Delivered]:
        """The files that an unload takes back, or that its undoing loads again.

        A file stands for its delivery. The duplicates of a named file are as bad as it is, and go too. Those of the
        delivery's other files were sent with something else, and take the place of their originals.
        """
        named = [file for file in self.named(choice) if (file.outcome == UNLOADED) == choice.undo]
        deliveries = {file.delivery for file in self.originals(named)}
        contents = {content for file in named for content in file.contents if not (choice.undo or file.is_duplicate)}
        alone = set() if choice.undo else set(named)
        return [
            file
            for file in self.files
            if (file.outcome == UNLOADED) == choice.undo
            and (file.delivery in deliveries or file in alone or (file.is_duplicate and file.contents & contents))
        ]

    def originals(self, files: Iterable[Delivered]) -> list[Delivered]:
        """Without the duplicates. Of unloaded files, only the archive still tells which those were."""
        return [
            file for file in files if not file.is_duplicate and (file.outcome != UNLOADED or file.path in self.archive)
        ]

    def recipe(self, choice: FileChoice | None = None) -> Recipe:
        whole = self._from_archive(choice)
        return (choice and (whole.losses or self.is_edited) and self._in_place(whole)) or whole

    def _in_place(self, after: Recipe) -> Recipe | None:
        """An Append can give up a file's rows and keep all others, if it is known to have each file's once."""
        if not self.load.appends or self.own_hooks:
            return None
        before = self._from_archive(None)
        had, has = {*before.read, *before.lost}, {*after.read, *after.lost}
        gone, new = ([file for file in self.files if file in files] for files in (had - has, has - had))
        is_once = all(len(file.standing) == 1 and file.standing[0].since_emptied for file in gone)
        if self.time_columns and not all(file.taken.written_at for file in gone):
            return None
        if not (is_once and all(file.source for file in (*gone, *new))) or any(
            not f.is_duplicate for f in before.duplicates
        ):
            return None
        return Recipe(read=new, duplicates=after.duplicates, unloaded=after.unloaded, subtracted=gone)

    def _from_archive(self, choice: FileChoice | None) -> Recipe:
        recipe, chosen = Recipe(), self.chosen(choice) if choice else []
        recipe.unloaded = [file for file in chosen if file.outcome != UNLOADED]
        changed = set(chosen)
        # A file without even a header says nothing about the table.
        files = [file for file in self.files if file.contents and (file.outcome != UNLOADED) != (file in changed)]
        if self.load.appends:
            files, recipe.duplicates = _without_duplicates(files)
        for parts in reversed(self._lots(files)):
            needed = latest_of_each_name(parts) if self.load.deliveries.whole else parts
            if self.load.overwrites and recipe.read:
                recipe.replaced += parts
            elif all(file.source for file in needed):
                recipe.read += needed
                recipe.replaced += set(parts).difference(needed)
            else:
                recipe.lost += parts
        for found in (recipe.read, recipe.replaced, recipe.lost):
            found.sort(key=lambda file: arrival_order(file.path))
        if self.load.strategy.key:
            recipe.compared = [file for file in recipe.unloaded if file.source]
        recipe.losses = [*self._lost_files(recipe.lost), *self._lost_rows(), *self._lost_values(recipe.read)]
        return recipe

    @cached_property
    def own_hooks(self) -> list[str]:
        """The statements in pre_sql and post_sql that change the table itself, and so are part of making it."""
        return [sql for sql in self.load.users_sql if changes(sql, self.load.table, self._place)]

    @property
    def time_columns(self) -> list[str]:
        """Its `loaded_at_column`. The first release did not record a file's value of it, so rows cannot match by it."""
        return [column for column, sql in self.load.computed.items() if sql == LOADED_AT]

    @cached_property
    def values_used(self) -> set[str]:
        """The run's values on which its rows depend."""
        return set(names_used("\n".join([*self.load.expressions, *self.load.write, *self.own_hooks])))

    @cached_property
    def runs(self) -> dict[str, Any]:
        """By id, the rows of `OfTable.runs`, if they matter."""
        rows = self._account.run(self._queries.runs()) if self.values_used - {RUN_ID} else ()
        return {row["RUN_ID"]: row for row in rows}

    @property
    def rows_gone(self) -> int:
        """How many of its files' rows someone is known to have deleted. Only an Append keeps them all."""
        return max(-self._surplus, 0) if self.load.appends and not self.own_hooks else 0

    @property
    def rows_loaded(self) -> int:
        held = (file for file in self.files if file.outcome not in (UNLOADED, DUPLICATE))
        return sum(max(record.good_rows or 0 for record in file.records) for file in held)

    @cached_property
    def _surplus(self) -> int:
        return int(self._account.run(f"SELECT COUNT(*) AS N FROM {self._table}")[0]["N"]) - self.rows_loaded

    def come_back(self, recipe: Recipe) -> list[Delivered]:
        """The files whose rows had gone when someone emptied the table."""
        emptied = [
            file for file in recipe.read if file.standing[-1].was_written and not file.standing[-1].since_emptied
        ]
        return [] if self.load.overwrites else emptied

    def _lots(self, files: Iterable[Delivered]) -> list[list[Delivered]]:
        """The files that load together or not at all."""
        lots: dict[str, list[Delivered]] = defaultdict(list)
        for file in files:
            lots[file.delivery if self.load.deliveries.whole else file.path].append(file)
        return list(lots.values())

    def _lost_files(self, lost: Collection[Delivered]) -> Iterator[str]:
        if missing := [file for file in lost if not file.source]:
            parts = ", and of the other parts of such a delivery" if len(lost) > len(missing) else ""
            yield f"the rows of {some_names(missing)}, which the archive no longer has{parts}"

    def _lost_rows(self) -> Iterator[str]:
        """The rebuild itself finds the keys that no file has, and the rows that no hook explains."""
        records, load = self._records, self.load
        if load.overwrites and any(each.was_written for each in records):
            return
        was_empty = any(each.target_was_empty for each in records)
        if records and records[0].written_at and not was_empty:
            yield "the rows that the table had before its first file, which no archive has"
        elif not (self.own_hooks and was_empty) and self._surplus > 0:
            yield f"{counted(self._surplus, 'row')} more than its files had"

    def _lost_values(self, files: Iterable[Delivered]) -> Iterator[str]:
        load, hooks = self.load, "\n".join(self.own_hooks).upper()
        filled = set(map(identifier, load.written_columns))
        if load.keeps_versions:
            filled |= {str(load.strategy.options.get(name, name.upper())) for name in VERSION_COLUMNS}
        live = (identifier(row["name"]) for row in self._account.run(f"DESCRIBE TABLE {self._table}"))
        for column in (column for column in live if column not in filled and column.upper() not in hooks):
            if self._account.run(f"SELECT 1 FROM {self._table} WHERE {column} IS NOT NULL LIMIT 1"):
                yield f"the values in its column {column}, which the load does not fill"
        if (used := self.values_used - {RUN_ID}) and (unknown := [f for f in files if f.taken.run_id not in self.runs]):
            yield f"what :{min(used)} was for {some_names(unknown)}, since the audit lacks that run"

    def _is_edited(self, layout: Layout) -> bool:
        rows = self._account.run(positions.select(layout, [self.load.step]))
        found = Positions((row["STEP"], row["ENTRY"], row["STATE"], row["VERSION"]) for row in rows)
        position = found[self.load.step]
        return edits.affects(edits.last_edit(self._account.run, position, self._table), position)

    def _own(self, records: list[Record]) -> list[Record]:
        """Two tables may have been made in the same instant, and this one may have had other names and patterns."""
        names = {record.target for record in records if file_paths.matches(record.path, self.load.files)}
        return [record for record in records if record.target in names or record.target == self.load.table]

    def _delivered(self, records: list[Record]) -> Delivered:
        path = next((each.path for each in reversed(records) if each.path in self.archive), records[-1].path)
        return Delivered(records, path, delivery_of(path, self.load.deliveries))


def some_names(files: Sequence[Delivered], limit: int = 3) -> str:
    names = ", ".join(file.name for file in files[:limit])
    return f"{names} and {counted(len(files) - limit, 'more file')}" if len(files) > limit else names


def _without_duplicates(files: Iterable[Delivered]) -> tuple[list[Delivered], list[Delivered]]:
    first: list[Delivered] = []
    later: list[Delivered] = []
    seen: set[tuple[str, str]] = set()
    for file in files:
        (later if file.contents & seen else first).append(file)
        seen |= file.contents
    return first, later
