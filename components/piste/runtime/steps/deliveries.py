"""Sorts a load's files into deliveries, and works out what to write so that they apply in the order of their arrival.

A file is late if it belongs before one that the table has had: it was replayed, or is a further part of a delivery.
What came after it is then recalled from ARCHIVE and written again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby

from ...contract import file_paths
from ...contract.archive import Archive
from ...contract.audit import DUPLICATE, REFUSED
from ...contract.audit.files import Record
from ...contract.claims import GROUPINGS, declared_group, delivery_of, latest_of_each_name
from ...contract.descriptions import Load
from ...contract.file_paths import RECALLED, arrival_order, first_claimed_as, name_of, origin
from ...contract.layout import INGESTING, REJECTED
from ...sql.errors import StepFailed
from ...sql.stages import Listing
from ..task_run import Run
from .file_history import History
from .reading.reader import File

TICK = timedelta(microseconds=1)
MAX_CHECKED_APART = 100  # deliveries
NO_RECORDS = "0"  # the content key of a file that has none, where that is a delivery without rows


@dataclass(eq=False)
class Delivery:
    name: str
    new: list[File] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # the last of each file that came before, new ones included
    recalled: list[File] = field(default_factory=list)

    @property
    def first(self) -> str:
        return min([*(file.path for file in self.new), *(each.path for each in self.records)], key=arrival_order)

    @property
    def was_written(self) -> bool:
        return any(record.was_written and record.content_key for record in self.records)

    @property
    def written_at(self) -> datetime | None:
        """Or when it would have been, had it not been rejected."""
        return min((record.written_at or record.recorded_at for record in self.records), default=None)


@dataclass(frozen=True)
class Round:
    """One pass of the write's statements."""

    deliveries: list[list[File]]
    at: datetime  # when the versions that it makes begin
    run: Run | None = None  # in a rebuild, the one that first took its files

    @property
    def files(self) -> list[File]:
        return [file for files in self.deliveries for file in files]


@dataclass(frozen=True)
class Writing:
    rounds: list[Round] = field(default_factory=list)
    undoes: list[datetime] = field(default_factory=list)  # the writes whose versions must first be taken back

    @property
    def files(self) -> list[File]:
        return [file for each in self.rounds for file in each.files]


class Plan:
    def __init__(self, run: Run, load: Load, history: History, paths: Sequence[str]) -> None:
        self.run, self.load, self.history = run, load, history
        self.files = [File(path) for path in paths]  # the new ones
        self._group()
        if load.keeps_versions and self._is_late(self._first_new(self.files)):
            history.read_all()
            self._group()
        if not load.appends:
            self._fetch_rejected_parts()
            self._recall()

    @property
    def recalled(self) -> list[File]:
        return [file for delivery in self.deliveries for file in delivery.recalled]

    def mark_duplicates(self) -> None:
        """A duplicate would repeat rows: of its own delivery or, under Append, of a file that the table still has."""
        self.history.read_namesakes(self.files)
        held = {(name_of(record.path), record.content_key) for record in self._appended()}
        replays = {file_paths.archived_as(record.path) for record in self._appended()}
        seen = set()
        for delivery in self.deliveries:
            for file in (file for file in delivery.new if file.content_key and not file.fault):
                identity = (name_of(file.path), file.content_key)
                # A replay from the archive is new once, however often it was copied.
                former = file_paths.archived_as(file.path)
                here = (*identity, "" if self.load.appends else origin(file.path).sent_with)
                file.duplicate = here in seen or (former in replays if former else identity in held)
                if not file.duplicate:
                    seen.add(here)

    def judge(self) -> None:
        """Rejects the deliveries that cannot be written, once their files have been read."""
        rules = self.load.deliveries
        for file in self.files if rules.allow_empty and self.load.file_format.type != "csv" else ():
            file.content_key = file.content_key or NO_RECORDS
        if rules.snapshot:
            self._refuse_ambiguous_snapshots()
        has_rows = not self.history.table_is_empty
        for delivery in self.deliveries if rules.whole else ():
            self.reject_with_its_parts(delivery.new)
            if rules.snapshot and not rules.allow_empty and _live(delivery.new):
                files = self._files_of(delivery)
                if any(file.rows > file.bad_rows or file.fault for file in files):
                    has_rows = True
                elif has_rows:
                    lack = "it has no rows that where= keeps" if self.load.where else "it has no rows"
                    _reject(delivery.new, f"{lack}, and would empty the table; if it should, set allow_empty=True")
        while broken := next((file for file in self.writing().files if file.fault), None):
            _reject(
                [each.new for each in self.deliveries if _live(each.new)][-1 if self.load.overwrites else 0],
                f"to load it in its place, {name_of(broken.path)} must be written again, and that fails "
                f"({broken.fault}); mend that and replay it, or deliver it anew to load it as the latest",
            )

    def suspects(self) -> list[list[File]]:
        """The new files that are still to be written, in lots that pass or fail together."""
        if self.load.deliveries.whole:
            return [delivery.new for delivery in self.deliveries if _live(delivery.new)]
        return [[file] for delivery in self.deliveries for file in _live(delivery.new)]

    @staticmethod
    def reject_with_its_parts(files: Sequence[File]) -> None:
        if bad := next((file for file in latest_of_each_name(files) if file.fault), None):
            _reject(files, f"its delivery loads whole or not at all, and has {name_of(bad.path)}, which was rejected")

    def writing(self, without: Collection[str] = ()) -> Writing:
        """What to write now, or what would be if the new files at these paths had not come."""
        start = self._first_new(file for file in _live(self.files) if file.path not in without)
        if start == len(self.deliveries):
            return Writing()
        if self.load.overwrites:
            last = next(each for each in reversed(self.deliveries) if each.was_written or _live(each.new, without))
            files = self._files_of(last, without) if _live(last.new, without) else []
            return Writing([Round([files], self.run.started_at)] if files else [])
        is_late, again = self._is_late(start), self._to_write_again(start)
        lots = {delivery: files for delivery in again if (files := self._files_of(delivery, without))}
        if self.load.keeps_versions:
            times = self._times([delivery.written_at if is_late else None for delivery in lots])
            undone = [record for each in again for record in each.records] if is_late else []
            rounds = [Round([files], at) for files, at in zip(lots.values(), times, strict=True)]
            return Writing(rounds, sorted({record.written_at or record.recorded_at for record in undone}))
        if self._needs_a_round_each(len(lots), is_late):
            return Writing([Round([files], self.run.started_at) for files in lots.values()])
        return Writing([Round(list(lots.values()), self.run.started_at)])

    def loose_files(self) -> list[File]:
        """The new files that may as well be parts as deliveries of their own, if there are any such."""
        files = [file for file in _live(self.files) if self._is_loose(file)]
        return files if self.load.deliveries.whole and len({name_of(file.path) for file in files}) > 1 else []

    def superseded_by(self, file: File, delivery: Delivery) -> str:
        """For a good file that was not written, the name of the one that took its place."""
        if not self.load.overwrites:
            return f"a later {name_of(file.path)}"
        last = next(each for each in reversed(self.deliveries) if each.was_written or _live(each.new))
        same_name = last is delivery or name_of(last.first) == name_of(file.path)
        return f"a later {name_of(file.path)}" if same_name else name_of(last.first)

    def corrections(self) -> Iterator[File]:
        """The files that are appended under the name of another which the table has."""
        contents = defaultdict(set)
        for record in self._appended():
            contents[name_of(record.path)].add((record.content_key, origin(record.path).sent_with))
        for file in _live(self.files) if self.load.appends else ():
            own, earlier = (file.content_key, origin(file.path).sent_with), contents[name_of(file.path)]
            if any(key != own[0] and sent_with != own[1] for key, sent_with in earlier):
                yield file
            earlier.add(own)

    def _appended(self) -> list[Record]:
        if self.history.table_is_empty or not self.load.appends:
            return []
        return [record for record in self.history.records if record.was_written and record.since_emptied]

    def _group(self) -> None:
        found: dict[str, Delivery] = {}

        def delivery(path: str) -> Delivery:
            name = delivery_of(path, self.load.deliveries)
            return found.setdefault(name, Delivery(name))

        for file in self.files:
            delivery(file.path).new.append(file)
        last = {first_claimed_as(each.path): each for each in self.history.records if each.outcome != DUPLICATE}
        for record in last.values():
            delivery(record.path).records.append(record)
        self.deliveries = sorted(found.values(), key=lambda each: arrival_order(each.first))

    def _first_new(self, files: Iterable[File]) -> int:
        paths = {file.path for file in files}
        places = (place for place, each in enumerate(self.deliveries) if any(file.path in paths for file in each.new))
        return next(places, len(self.deliveries))

    def _is_late(self, start: int) -> bool:
        return not self.load.appends and any(delivery.was_written for delivery in self.deliveries[start:])

    def _to_write_again(self, start: int) -> list[Delivery]:
        """The delivery at `start` and all after it, and any earlier ones whose versions go when theirs do."""
        if not (self.load.keeps_versions and self._is_late(start)):
            return self.deliveries[start:]
        if self.load.dates_versions:  # nothing tells which delivery made such a version
            return self.deliveries
        since = min(each.written_at for each in self.deliveries[start:] if each.written_at)
        earlier = (each for each in self.deliveries[:start] if each.was_written)
        return [*(each for each in earlier if each.written_at and each.written_at >= since), *self.deliveries[start:]]

    def _times(self, earlier: Sequence[datetime | None]) -> list[datetime]:
        """A delivery that is written again keeps its time, as far as the order allows."""
        times, latest = [], self.run.started_at
        for moment in reversed(earlier):
            times.append(latest := min(latest, moment or latest))
        times.reverse()
        for place in range(1, len(times)):
            times[place] = max(times[place], times[place - 1] + TICK)
        return times

    def _needs_a_round_each(self, count: int, is_late: bool) -> bool:
        """So that a delivery which breaks an expectation is not hidden by a later one that happens to wait too."""
        load = self.load
        if load.deliveries.whole and load.declared and load.declared.migrated:  # its SQL knows no deliveries
            return True
        blocks = any(not (check.warn or check.before_write or check.always) for check in load.checks)
        return blocks and not (load.appends or is_late) and count <= MAX_CHECKED_APART

    def _files_of(self, delivery: Delivery, without: Collection[str] = ()) -> list[File]:
        new = _live(delivery.new, without)
        if not (new or delivery.was_written):
            return []
        files = sorted([*delivery.recalled, *new], key=lambda file: arrival_order(file.path))
        return latest_of_each_name(files) if self.load.deliveries.whole else files

    def _is_loose(self, file: File) -> bool:
        came, rules = origin(file.path), self.load.deliveries
        is_told = rules.by == "file" or came.release or declared_group(file.path, rules)
        was_loaded = bool(came.claim) and came.claim <= self.run.position.requeued_to  # before a restore
        return came.is_loose and not (is_told or was_loaded) and not file_paths.archived_as(file.path)

    def _refuse_ambiguous_snapshots(self) -> None:
        """Under Overwrite it does not matter what files are if a later delivery replaces them all."""
        open_question: list[File] = []
        for is_loose, deliveries in groupby(self.deliveries, lambda each: any(map(self._is_loose, each.new))):
            if is_loose:
                files = [file for each in deliveries for file in each.new if file.content_key or file.fault]
                open_question = files if len({name_of(file.path) for file in files}) > 1 else open_question
            elif self.load.overwrites and any(each.was_written or self._is_sound(each) for each in deliveries):
                open_question = []
        if open_question:
            raise ambiguous(name_of(file.path) for file in open_question)

    @staticmethod
    def _is_sound(delivery: Delivery) -> bool:
        return any(file.rows for file in delivery.new) and not any(file.fault for file in delivery.new)

    def _fetch_rejected_parts(self) -> None:
        """A part that is mended, or replayed alone, is tried with those that were rejected along with it."""
        wanted = []
        for delivery in (each for each in self.deliveries if each.new and self.load.deliveries.whole):
            refused = {record.path for record in _others(delivery) if record.outcome == REFUSED}
            parts = sorted(
                [*(file.path for file in delivery.new), *(each.path for each in delivery.records)], key=arrival_order
            )
            wanted += [file.path for file in latest_of_each_name([*map(File, parts)]) if file.path in refused]
        if wanted:
            rejected = Listing(self.run.account, self.run.layout.name(REJECTED), {*map(file_paths.day_folder, wanted)})
            paths = [path for path in wanted if path in rejected.files]
            folder = file_paths.time_folder(self.run.started_at) + file_paths.FROM_REJECTED
            rejected.copy(paths, self.run.layout.name(INGESTING), folder)
            rejected.remove(paths, unique=True)
            self.files += [File(folder + path) for path in paths]
            self.files.sort(key=lambda file: arrival_order(file.path))
            self._group()

    def _recall(self) -> None:
        load, start = self.load, self._first_new(self.files)
        again = [each for each in self._to_write_again(start) if each.new or not load.overwrites]
        by_file = not (load.deliveries.whole or load.keeps_versions)
        wanted = [
            (delivery, record)
            for delivery in again
            for record in _others(delivery)
            if record.outcome != REFUSED and record.content_key
            # Where the last row wins, the parts before the first new one need not be read.
            if not (
                by_file and delivery is again[0] and arrival_order(record.path) < arrival_order(delivery.new[0].path)
            )
        ]
        if wanted:
            archive = Archive(self.run.account, self.run.layout, [record for _, record in wanted])
            archive.recall({record.path: record.path for _, record in wanted if record.path in archive})
            for delivery, record in wanted:
                fault = None if record.path in archive else "it is no longer in the archive"
                delivery.recalled.append(File(RECALLED + record.path, content_key=record.content_key, fault=fault))


def ambiguous(names: Iterable[str]) -> StepFailed:
    first, second, *more = dict.fromkeys(names)
    listed = f"{first}, {second} and {len(more):,} more" if more else f"{first} and {second}"
    return StepFailed(
        f"{listed} may be parts of one delivery, or may each replace the one before. Nothing was written, and they "
        f"wait; give the load {GROUPINGS}, and run again"
    )


def _live(files: Iterable[File], without: Collection[str] = ()) -> list[File]:
    """A file without even a header says nothing about the table, so it does not empty it under Overwrite."""
    return [file for file in files if file.wanted and file.content_key and file.path not in without]


def _others(delivery: Delivery) -> list[Record]:
    """The records of its files that have not come again."""
    new = {first_claimed_as(file.path) for file in delivery.new}
    return [record for record in delivery.records if first_claimed_as(record.path) not in new]


def _reject(files: Iterable[File], reason: str) -> None:
    for file in files:
        file.fault = file.fault or reason
