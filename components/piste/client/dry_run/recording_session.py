"""Runs the runtime's own handlers on a session that sends nothing, and keeps their statements.

Where a handler reads a result to decide what comes next, it gets that of the ordinary case: the table fits, one good
file waits, and every check passes.
"""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self, cast

from piste.client.dry_run.script import Entry
from piste.contract import scratch
from piste.contract.descriptions import Description, Load, TableWrite, Transform
from piste.runtime.account import Account
from piste.runtime.task_run import Rows, Run
from piste.sql.binding import bound, inlined
from piste.sql.quoting import Value, identifier, parse_name

if TYPE_CHECKING:
    from snowflake.snowpark import Session

EXAMPLE_FILE = "example"
_UNKNOWN_TYPE = "<TYPE>"
_COUNT = "(SELECT COUNT(*) FROM (\n"


class _Row(tuple[Any, ...]):
    """As much of Snowpark's Row as the runtime uses; Snowpark takes seconds to import."""

    _names: tuple[str, ...] = ()

    @classmethod
    def named(cls, **values: Any) -> Self:
        row = cls(values.values())
        row._names = tuple(values)
        return row

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self._names, self, strict=False))

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._names.index(key) if isinstance(key, str) else key)


@dataclass
class Rehearsal:
    """Stands where a step's Snowpark session does."""

    step: Description
    declared: Mapping[str, str] = field(default_factory=dict)  # the columns of its table, if the deploy makes that
    columns: Sequence[str] = ()  # of a transform's query
    entries: list[Entry] = field(default_factory=list)
    _users: dict[tuple[Any, ...], str] = field(default_factory=dict)

    @property
    def account(self) -> Account:
        return Account(cast("Session", self))

    def note(self, text: str) -> None:
        self.entries.append(Entry(note=text))

    def expect(self, sql: str, values: Mapping[str, Value]) -> None:
        """Tells of a statement that is the user's, or is built on theirs, and may name the run's values."""
        sent, binds = bound(sql, values)
        self._users[sent, *binds] = inlined(sql, values)

    def sql(self, text: str, params: Sequence[Value] | None = None) -> "_Statement":
        return _Statement(self, text, list(params or ()))

    def query_history(self) -> nullcontext[SimpleNamespace]:
        return nullcontext(SimpleNamespace(queries=[]))

    def send(self, text: str, binds: list[Value]) -> list[_Row]:
        if users := self._users.get((text, *binds)):
            self.entries.append(Entry(users, text, binds))
            # No check finds a row.
            return [] if text.startswith("SELECT COUNT(*) OVER") else [_Row([0] * max(text.count(_COUNT), 1))]
        if f" {_UNKNOWN_TYPE}" in text:
            when = "If the table is missing" if text.startswith(("CREATE TABLE", "CREATE TRANSIENT TABLE")) else "Next"
            self.note(f"{when}, with the types that are found at run time:\n  {text}")
        else:
            self.entries.append(Entry(text, text, binds))
        return self._answer(text)

    def describe(self) -> list[SimpleNamespace]:
        unknown = type(_UNKNOWN_TYPE, (), {})()  # the runtime knows a type by the name of its class
        return [SimpleNamespace(name=identifier(column), datatype=unknown) for column in self.columns]

    def _answer(self, text: str) -> list[_Row]:
        step = self.step
        if text.startswith("SHOW TABLES") and isinstance(step, TableWrite):
            made_by_step = isinstance(step, Transform) and step.owner
            table = _Row.named(name=parse_name(step.table)[-1], comment="", created_on=None)
            return [] if made_by_step else [table]
        if text == "SELECT CURRENT_WAREHOUSE()":
            return [_Row(["<warehouse>"])]
        if text.startswith("DESCRIBE TABLE"):
            return [
                _Row.named(name=column, type=kind, **{"policy name": None}) for column, kind in self.declared.items()
            ]
        if text.startswith(("CALL", "SELECT MAX(", "SELECT MIN(")):
            return [_Row([None])]
        return _answer_for_file(step, text) if isinstance(step, Load) else []


def _answer_for_file(load: Load, text: str) -> list[_Row]:
    if text.startswith("COPY FILES"):
        return [_Row.named(file=EXAMPLE_FILE)]
    if text.startswith("REMOVE"):
        return [_Row.named(name=EXAMPLE_FILE, result="removed")]
    if text.startswith(f"SELECT {scratch.FILE}, HASH_AGG("):
        required = [1 for each in load.fields if not each.optional]
        counts: list[Any] = [2] if load.file_format.type == "fixed" else [*required]
        if load.file_format.type == "csv":
            counts = [2, 0, 0, 0, 0, 0, _header(load)]  # two plain lines, with no quotes
        return [_Row([EXAMPLE_FILE, "<content key>", *counts])]
    return []


def _header(load: Load) -> str:
    line, declared = io.StringIO(), load.file_format
    writer = csv.writer(line, delimiter=declared.separator, quotechar=declared.quote or '"', lineterminator="")
    writer.writerow(each.name_in_file for each in load.fields)
    return line.getvalue()


@dataclass
class _Statement:
    rehearsal: Rehearsal
    text: str
    binds: list[Value]

    @property
    def schema(self) -> SimpleNamespace:
        return SimpleNamespace(fields=self.rehearsal.describe())

    def collect(self) -> list[_Row]:
        return self.rehearsal.send(self.text, self.binds)

    def to_local_iterator(self) -> Iterator[_Row]:
        return iter(self.collect())


class RehearsedRun(Run):
    """The run that a dry run's steps are given.

    Its records would hold counts that only a real run has, so they are left out.
    """

    def execute(self, sql: str) -> list[Any]:
        cast("Rehearsal", self.account.session).expect(sql, self.values)
        return super().execute(sql)

    def insert(self, rows: Rows) -> None:
        pass
