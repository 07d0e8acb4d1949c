"""What each table must hold, in plain Python, whichever runs there were. It imports nothing of Piste's.

A load is judged by the deliveries so far, and any other step by the rows that its sources really have. So all tables
are right just if each one is, and a failure names the table at which it began.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import combinations
from typing import NamedTuple
from zoneinfo import ZoneInfo

THEIRS, EVENTS, SWITCH, BANNED = "public.theirs", "public.events", "public.switch", "public.banned"
SNAPSHOTS = ("overwrite", "scd2_snapshot")
REPLACING = (*SNAPSHOTS, "partition", "delete_insert")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OPTIONS = ("when", "preload", "each_file", "renamed", "widened", "shift")


class Row(NamedTuple):
    """A key and a value, and in a load's table a partition and a time. `at` is when the row came, for windows."""

    k: int
    v: int
    p: int | None = None
    t: datetime | None = None
    at: datetime | None = None
    current: bool = True


@dataclass(frozen=True)
class File:
    """A line is (k, v, p, day). A `malformed` file never loads, and a `banned` one fails a check until allowed."""

    name: str
    lines: tuple[tuple[int, int, int, int], ...]
    flaw: str = ""

    def __repr__(self):
        lines = " ".join(",".join(map(str, line)) for line in self.lines)
        return f"{self.name}: {lines}" + (f" ({self.flaw})" if self.flaw else "")


@dataclass(frozen=True)
class Step:
    """`how` is a load's strategy, or the query of another kind. `when` is "switch", "has_data" or nothing.

    A step goes by its first name throughout a history, whatever a deploy has called its table since.
    """

    name: str
    kind: str  # load, transform, view, stream or window
    how: str
    sources: tuple[str, ...] = ()
    when: str = ""
    preload: str = ""
    each_file: bool = False  # whether a load says that each file is a delivery by itself
    renamed: tuple[str, ...] = ()  # of its "table", its "stream" and its value's "column"
    widened: bool = False  # whether it has gained a column
    shift: int = 0  # that its logic adds to each value

    def __str__(self):
        options = [
            *self.sources,
            *(f"{name}={value}" for name in OPTIONS if (value := getattr(self, name))),
        ]
        return f"{self.name} = {self.kind} {self.how}({', '.join(options)})"


@dataclass(frozen=True)
class Plan:
    """A pipeline, with parents first."""

    steps: tuple[Step, ...]
    cron: bool
    zone: str
    retries: int
    renamed: bool = False

    def step(self, name):
        return next(step for step in self.steps if step.name == name)

    def of_kind(self, kind):
        return [step for step in self.steps if step.kind == kind]

    def below(self, names):
        """These, and the steps that read them, however indirectly."""
        found = set(names)
        for step in self.steps:
            if found.intersection(step.sources):
                found.add(step.name)
        return found

    def is_streamed(self, name):
        """Whether a stream follows this table or view, be it through views."""
        readers = (step for step in self.steps if name in step.sources)
        return any(step.kind == "stream" or (step.kind == "view" and self.is_streamed(step.name)) for step in readers)

    def __str__(self):
        head = f"{'weekly' if self.cron else 'manual'}, {self.zone}, retries={self.retries}"
        return "\n".join([head, *map(str, self.steps)])


@dataclass
class Model:
    plan: Plan
    deliveries: dict[str, list[tuple[File, ...]]] = field(default_factory=dict)  # by load, in order of arrival
    in_doubt: set[File] = field(default_factory=set)  # banned, so loaded only if a later row hid theirs from the check
    unseen: set[str] = field(default_factory=set)  # tables with news that no run of all steps has begun after
    by_hand: dict[str, list[Row]] = field(default_factory=dict)  # inserted into the tables of loads that append
    removed: set[str] = field(default_factory=set)  # the steps that a deploy has taken out, if only for a while
    added_at: dict[str, datetime] = field(default_factory=dict)  # a new step by window does not owe the time before
    switched_on: bool = True
    due: datetime = EPOCH  # windows up to here must have been written
    unloaded: frozenset[tuple[str, int]] = frozenset()  # each a load, and a place among its deliveries
    loaded_at: dict[tuple[str, int], datetime] = field(default_factory=dict)  # of those that were ever unloaded
    new_logic: set[str] = field(default_factory=set)  # the steps whose logic a deploy has ever changed
    left_behind: set[str] = field(default_factory=set)  # `Sql` steps, which no correction takes back
    is_corrected: bool = False
    past: list = field(default_factory=list)  # before each event: the time, `by_hand` and `unloaded`

    def remember(self, now):
        self.past.append((now, {load: list(rows) for load, rows in self.by_hand.items()}, self.unloaded))

    def only_delivery_of(self, load, name):
        places = [place for place, files in enumerate(self.deliveries[load]) if name in {each.name for each in files}]
        return (load, places[0]) if len(places) == 1 else None

    def rebuilt(self, name, loses):
        """Rows that came from no file go only with consent."""
        if loses and self.by_hand.pop(name, None):
            self.leave_behind([name])

    def leave_behind(self, names):
        self.left_behind |= {step.name for step in self.plan.steps if step.how == "insert"} & self.plan.below(names)

    def restore(self, moment):
        """What came by file comes again. A file that was loaded and unloaded since stays out."""
        _, by_hand, unloaded = [each for each in self.past if each[0] <= moment][-1]
        self.by_hand = {load: list(rows) for load, rows in by_hand.items()}
        self.unloaded = unloaded | {each for each in self.unloaded if self.loaded_at[each] >= moment}
        loads = [load.name for load in self.plan.of_kind("load")]
        self.leave_behind(loads)
        self.unseen |= {f"files of {load}" for load in loads} | {step.name for step in self.plan.steps}

    def deliver(self, load, files):
        lots = [(file,) for file in files] if self.plan.step(load).each_file else [files]
        self.deliveries.setdefault(load, []).extend(lots)
        self.in_doubt |= {file for file in files if file.flaw == "banned"}
        self.unseen.add(f"files of {load}")

    def deploy(self, plan):
        """A new step or query is news. So is a new name to a view, which the next run makes again. Nothing else is."""
        before = {step.name: step for step in self.plan.steps}
        renamed = {step.name for step in plan.steps if step.renamed != before.get(step.name, step).renamed}
        for step in plan.steps:
            was = before.get(step.name)
            is_new = not was or (was.how, was.sources) != (step.how, step.sources)
            if is_new or (step.kind == "view" and renamed & {step.name, *step.sources}):
                self.unseen.add(step.name)
        self.removed |= before.keys() - {step.name for step in plan.steps}
        self.plan = plan

    @property
    def has_malformed(self):
        return any(file.flaw == "malformed" for lots in self.deliveries.values() for files in lots for file in files)

    def wrong(self, tables, rebuilt=()):
        """What each wrong table should hold. `tables` has the real rows, or None for a table that is missing.

        The steps that have just been `rebuilt` have no excuse.
        """
        found = {}
        for step in self.plan.steps:
            sources = [tables[name] for name in step.sources]
            if (self._is_excused(step) and step.name not in rebuilt) or None in sources:
                continue
            choices = self._choices(step, [[row for row in rows if row.current] for rows in sources], tables[step.name])
            held = Counter(row._replace(at=None) for row in tables[step.name] or () if self._is_judged(step, row))
            if held not in map(Counter, choices):
                found[step.name] = choices[0]
        return found

    def broken_snapshots(self):
        """The loads whose latest snapshot cannot load, so that they are behind until it is mended."""
        latest = {
            step.name: self.deliveries.get(step.name, [()])[-1] for step in self.plan.steps if step.how in SNAPSHOTS
        }
        broken = (name for name, files in latest.items() if any(file.flaw == "malformed" for file in files))
        return [name for name in broken if f"files of {name}" not in self.unseen]

    def _is_excused(self, step):
        if step.name in self.left_behind:
            return True
        if step.when == "switch" and (SWITCH in self.unseen or not self.switched_on):
            return True
        return f"files of {step.name}" in self.unseen or any(map(self._has_news, (step.name, *step.sources)))

    def _has_news(self, table):
        views = {view.name: view.sources for view in self.plan.of_kind("view")}
        return table in self.unseen or any(map(self._has_news, views.get(table, ())))

    def _is_judged(self, step, row):
        """Versions that have no time of their own begin with a run, so only the current ones are the same for all."""
        return row.current or step.how == "scd2_dated"

    def _choices(self, step, sources, held):
        """Each list of rows that would be right."""
        if step.kind == "load":
            came = enumerate(self.deliveries.get(step.name, []))
            deliveries = [files for place, files in came if (step.name, place) not in self.unloaded]
            doubts = [file for files in deliveries for file in files if file in self.in_doubt]
            subsets = (left for size in range(len(doubts) + 1) for left in combinations(doubts, size))
            inserted = self.by_hand.get(step.name, [])
            return [loaded(step.how, deliveries, left, ZoneInfo(self.plan.zone)) + inserted for left in subsets]
        sources = [[row._replace(v=row.v + step.shift) for row in rows] for rows in sources]
        if step.kind == "window":
            return [windowed(step.how, sources[0], self.added_at.get(step.name, EPOCH), self.due, held or [])]
        return [QUERIES[step.how](*sources)]


def loaded(strategy, deliveries, rejected, zone):
    """A load's table after the deliveries have been applied one at a time."""
    table, appended = [], set()
    for delivery in deliveries:
        files = [file for file in delivery if file.flaw != "malformed" and file not in rejected]
        if strategy in REPLACING and len(files) < len(delivery):
            continue
        if strategy == "append":
            files = [file for file in files if file not in appended]
            appended.update(files)
        rows = [Row(k, v, p, datetime(2026, 7, day, 12, tzinfo=zone)) for file in files for k, v, p, day in file.lines]
        table = _written(strategy, table, rows)
    return [row._replace(t=row.t.astimezone(UTC)) for row in table]


def _written(strategy, table, rows):
    match strategy:
        case "append":
            return table + rows
        case "overwrite" | "scd2_snapshot":
            return rows
        case "partition":
            return [old for old in table if old.p not in {row.p for row in rows}] + rows
        case "delete_insert" | "upsert" | "scd2":
            return [old for old in table if old.k not in {row.k for row in rows}] + rows
        case "upsert_newer":
            return list({row.k: row for row in sorted(table + rows, key=lambda row: row.t)}.values())
        case "scd2_dated":
            newer = [row for row in rows if all(old.t < row.t for old in table if old.k == row.k)]
            return [old._replace(current=False) if old.k in {row.k for row in newer} else old for old in table] + newer
    raise ValueError(strategy)


def windowed(how, source, start, due, held):
    """The rows that came from `start` to `due`, and those of the others that the table has taken already."""
    early = {row.v for row in held}
    in_order = sorted(source, key=lambda row: (row.at, row.v))
    rows = [Row(row.k, row.v) for row in in_order if start <= row.at < due or row.v in early]
    return list({row.k: row for row in rows}.values()) if how == "latest" else rows


def _copy(rows):
    return [Row(row.k, row.v) for row in rows]


def _totals(rows):
    return [Row(k, sum(row.v for row in rows if row.k == k)) for k in {row.k for row in rows}]


QUERIES = {
    "copy": _copy,
    "log": _copy,
    "mirror": _copy,
    "odd": lambda rows: [row for row in _copy(rows) if row.v % 2],
    "totals": _totals,
    "union": lambda left, right: _copy(left + right),
    "join": lambda left, right: [Row(a.k, a.v + b.v) for a in left for b in right if a.k == b.k],
}


def mended(files):
    return tuple(replace(file, flaw="") for file in files)
