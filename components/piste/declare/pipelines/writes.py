"""How a step's rows reach its table. docs/writes.md defines each strategy's edge cases."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field

from piste.contract import descriptions
from piste.declare.model import Several, declaration
from piste.declare.names import ColumnName, stored_column


@declaration
class Write:
    """What every write strategy offers."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the step's rows must have."""
        return ()

    @property
    def added_columns(self) -> tuple[str, ...]:
        """The columns that the table has beside those of the step's rows."""
        return ()

    @property
    def tracked(self) -> tuple[str, ...]:
        """The only columns in which a difference is a change, or none if all are."""
        return ()

    @property
    def deletes(self) -> str | None:
        """SQL that is true for a row which deletes its key."""
        return None

    @property
    def keeps_versions(self) -> bool:
        return isinstance(self, Scd2) or (isinstance(self, StatedWrite) and self.like.strategy == "Scd2")

    @property
    def is_snapshot(self) -> bool:
        """Whether the rows stand for all of the table."""
        return isinstance(self, Overwrite) or (isinstance(self, Scd2) and self.close_missing)

    @property
    def replaces_rows(self) -> bool:
        """Whether a row goes for not being among the new ones, so that a part of them would lose rows."""
        return self.is_snapshot or isinstance(self, OverwritePartition | DeleteInsert)


@declaration
class Append(Write):
    """Adds the rows."""


@declaration
class Overwrite(Write):
    """Replaces all of the table's rows: in a load, with the last delivery or, with `last_file`, the last file."""

    _: KW_ONLY
    last_file: bool = False


@declaration
class OverwritePartition(Write):
    """Replaces the partitions that the new rows are in. With `last_file`, each comes from the last file that has it."""

    by: Several[ColumnName]
    _: KW_ONLY
    last_file: bool = False

    def __post_init__(self) -> None:
        if not self.by:
            raise ValueError('needs a column, got by=[]; pass those that make a partition, as in by=["day"]')

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.by)


@declaration
class Keyed(Write):
    """A strategy that finds the table's rows by key."""

    key: Several[ColumnName]

    def __post_init__(self) -> None:
        if not self.key:
            raise ValueError('needs a key, got key=[]; pass the columns that identify a row, as in key=["order_id"]')
        names = [stored_column(column) for column in (*self.columns, *self.added_columns)]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"uses the column {repeated} twice; each of its arguments needs a column of its own")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.key)


@declaration
class DeleteInsert(Keyed):
    """Deletes the rows whose key comes again, and inserts the new ones. A key may have many rows."""


@declaration
class OneRowPerKey(Keyed):
    _: KW_ONLY
    timestamp: ColumnName | None = None
    delete_when: str | None = None

    @property
    def deletes(self) -> str | None:
        return self.delete_when

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.key, self.timestamp) if self.timestamp else tuple(self.key)


@declaration
class Upsert(OneRowPerKey):
    """Updates the row with the same key, or adds one. With `timestamp`, the newer row wins.

    A row for which the SQL condition `delete_when` is true deletes its key.
    """


@declaration
class Scd2(OneRowPerKey):
    """Keeps every version of a key's row, with the time in which it was valid.

    That time comes from the column `timestamp`, or else is the run's. With `close_missing`, the rows are a full
    snapshot, and a key that is not among them is closed. With `track`, only a change in those columns makes a version.
    A row for which the SQL condition `delete_when` is true closes its key.
    """

    _: KW_ONLY
    close_missing: bool = False
    track: Several[ColumnName] = ()
    valid_from: ColumnName = "valid_from"
    valid_to: ColumnName = "valid_to"
    is_current: ColumnName = "is_current"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delete_when and self.timestamp:
            raise ValueError("delete_when= closes a key at the time of the run; leave out timestamp= or delete_when=")
        if self.close_missing and self.timestamp:
            raise ValueError("a missing row has no timestamp to be closed at; leave out timestamp= or close_missing=")

    @property
    def added_columns(self) -> tuple[str, ...]:
        return self.valid_from, self.valid_to, self.is_current

    @property
    def tracked(self) -> tuple[str, ...]:
        return tuple(self.track)


@declaration
class StatedWrite(Write):
    """Another tool's write, as the templates that runtime/steps/writing.py fills in. Only a transform takes it.

    `like` is the strategy that it is a form of, which tells what a rebuild or a deploy could lose.
    """

    like: descriptions.Write
    statements: Several[str]
    _: KW_ONLY
    identity: Several[str] = ()  # SQL over the query's columns; rows that agree in it must agree in all
    track: Several[ColumnName] = ()
    untracked: Several[ColumnName] = ()
    current: str = ""  # SQL that is true of the rows that expectations are about
    settle: Several[str] = ()
    upkeep: Mapping[ColumnName, str] = field(default_factory=dict)
    batches: descriptions.Batches | None = None
    repeatable: bool = True

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.like.key)

    @property
    def tracked(self) -> tuple[str, ...]:
        return tuple(self.track)
