"""What a task tells the runtime to do, and what the user declared for it. It travels in the task's body as TOML.

A running graph keeps the bodies that it began with, while the procedure can change under it. So a later runtime must
read every earlier format. A field that an earlier release does not know needs a new FORMAT.
"""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ..sql.tables import TableProperties
from .hashing import short_hash
from .schedules import Schedule

FORMAT = 2
NOT_SUCCEEDED = "piste: did not succeed"
# What a definition's digest leaves out: the stack in a mark, and the line of the query tag. For Python and for SQL.
NOT_DEFINING = "piste:1 stack=[A-Za-z0-9_.~/,%-]+|^(\n(query_tag|properties|protection) = [^\n]*)+"
AS_JSON = ("properties", "protection")  # so that each is one line


StepKind = Literal["load", "transform", "view", "checks", "sql", "python", "rollup"]
Strategy = Literal["Append", "Overwrite", "OverwritePartition", "DeleteInsert", "Upsert", "Scd2"]
SchemaChange = Literal["add", "ignore", "fail", "sync", "declared"]


@dataclass(frozen=True, kw_only=True)
class Write:
    """A write strategy as it was declared. Columns are named as in SQL."""

    strategy: Strategy
    key: list[str] = field(default_factory=list)  # or the columns of a partition
    options: dict[str, bool | str | list[str]] = field(default_factory=dict)  # those that are not at their default
    stated: bool = False  # it has another tool's statements, and the query returns all of the table's columns


@dataclass(frozen=True, kw_only=True)
class Batches:
    """A write is made once for each of these that its window touches, and for `lookback` before the last."""

    size: Literal["hour", "day", "month", "year"]
    lookback: int
    begin: str


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What the user declared for a step. Its expectations are among the description's checks."""

    kind: StepKind
    graph: int = 1  # which of the pipeline's chained graphs it is in
    after: list[str] = field(default_factory=list)  # steps of any graph: by after=, by when= or by what it reads
    when: str = ""
    reads: list[str] = field(default_factory=list)  # the tables in all of its SQL and its expectations, as SQL
    writes: list[str] = field(default_factory=list)  # its own table or view first, then those in its statements
    write: Write | None = None
    sql: list[str] = field(default_factory=list)  # only where the description does not have it as it was written
    allow_data_loss: bool = False
    idempotent: bool = False  # repeating a part of it does no harm
    renamed_from: str = ""  # its table's former name
    adopted: bool = False  # its table may have rows that it did not write
    logic: list[str] = field(
        default_factory=list
    )  # if it keeps rows: a digest of how it makes them, also by former names
    former_columns: dict[str, str] = field(default_factory=dict)  # of its renamed columns; all are stored names
    migrated: bool = False  # from format 1, which lacks `graph`, `after`, `when` and `reads`

    @property
    def owns(self) -> list[str]:
        """The tables and views that exist for this step."""
        return [] if self.kind == "sql" else self.writes if self.kind == "rollup" else self.writes[:1]


@dataclass(frozen=True, kw_only=True)
class Readiness:
    """What decides whether a step has work in a run. Tables and streams are named as in SQL."""

    condition: str = ""  # names what the steps in `returned` gave as :returned_1, :returned_2 and so on
    returned: list[str] = field(default_factory=list)
    stops_with: list[str] = field(default_factory=list)  # those of them, and of its after=, that a condition may stop
    returns: bool = False  # a condition reads its value
    elsewhere: list[str] = field(default_factory=list)  # its parents in earlier graphs
    waits: bool = False  # a condition stops it for as long as its streams are empty
    windowed: bool = False  # it consumes its window
    feeds: bool = False  # it is windowed, and other steps wait for it
    repeatable: bool = False  # with the same inputs, running it again would change nothing
    tables: list[str] = field(default_factory=list)  # that it reads, also through the pipeline's views
    foreign: list[str] = field(default_factory=list)  # those of them that the pipeline does not make
    unsteady: list[str] = field(default_factory=list)  # those whose columns may change though no row does
    streams: list[str] = field(default_factory=list)
    forms: list[str] = field(default_factory=list)  # the tables and views whose DDL alone decides its columns
    depends: str = ""  # a digest of what else its rows depend on, such as those views and its parameters

    @property
    def may_stop(self) -> bool:
        return bool(self.condition or self.stops_with)


@dataclass(frozen=True, kw_only=True)
class Protection:
    """The policies that bear on a step. Tables are named as in SQL, and columns by their stored names.

    The tables are its own, and those that it reads, also through views and streams.
    """

    masked: dict[str, list[str]] = field(default_factory=dict)  # columns by table, with those that inherit a mask
    filtered: list[str] = field(default_factory=list)  # tables and views under a row access policy
    probes: str = ""  # the view that lists the policies which hide something from the task
    policies: list[str] = field(default_factory=list)  # those that must not; with none, all that the view knows
    probed: int = 0  # how often those are set on its tables
    counted: list[str] = field(default_factory=list)  # tables of which it must see as many rows as they have
    watched: list[str] = field(default_factory=list)  # what its rows come from, which may have undeclared policies
    functions: list[str] = field(default_factory=list)  # that its rows may come through, also in the pipeline's views
    foreseen: int = 0  # how many views of its own are watched, and how many policies the program sets on them
    opened: list[str] = field(default_factory=list)  # the watched views whose own tables are among them too
    origins: dict[str, list[str]] = field(default_factory=dict)  # by column, the other names that its value comes from

    @property
    def hides_values(self) -> bool:
        return bool(self.masked or self.filtered)


@dataclass(frozen=True, kw_only=True)
class StreamRead:
    """One of the pipeline's streams that a step consumes."""

    name: str
    source: str
    of_view_step: bool = False
    renamed_from: str = ""
    in_first_sql: bool = False  # that query reads the source in place of the stream


@dataclass(frozen=True, kw_only=True)
class Description:
    kind: ClassVar[str]  # which handler runs it, and its KIND in the audit
    step: str
    schema: str
    prefix: str = ""
    idle_with: list[str] = field(default_factory=list)  # the step is idle when all of these groups are
    declared: Declared | None = None  # None in Piste's own tasks, such as the gate
    readiness: Readiness = field(default_factory=Readiness)
    properties: TableProperties = field(default_factory=TableProperties)  # of its table or view; a line of JSON
    hook_streams: list[StreamRead] = field(default_factory=list)  # those that only its hooks consume
    query_tag: str = ""  # without the step and the run
    session: dict[str, Any] = field(default_factory=dict)  # those of its task's parameters that can change a result
    protection: Protection = field(default_factory=Protection)

    @property
    def withholds_values(self) -> bool:
        return self.protection.hides_values

    @property
    def users_sql(self) -> list[str]:
        """The statements that the user wrote, in the order in which they run."""
        return []


@dataclass(frozen=True, kw_only=True)
class Deliveries:
    """How a load's files group, and what its write needs of a group."""

    by: Literal["sender", "ack", "file", "folder", "name"] = "sender"
    pattern: str = ""  # finds the part of the name
    marker: str = ""  # the file that says a delivery is whole
    whole: bool = False  # the write replaces rows, so it takes a delivery whole or not at all
    snapshot: bool = False  # a delivery stands for all of the table
    allow_empty: bool = False


@dataclass(frozen=True, kw_only=True)
class Claim:
    """The files that one load takes."""

    step: str
    files: list[str]
    group: str = ""
    stage: str = ""  # where it finds them besides INCOMING
    keep_files: bool = False
    deliveries: Deliveries = field(default_factory=Deliveries)


@dataclass(frozen=True, kw_only=True)
class Group:
    """Loads that have one pre-load strategy."""

    name: str
    label: str = ""
    ack: str = ""
    landing: str = ""

    @property
    def idle_reason(self) -> str:
        if self.ack:
            return f"{self.ack} has not arrived"
        return f"no file waits for the group {self.label}" if self.label else "no file waits"


@dataclass(frozen=True, kw_only=True)
class Channel:
    """Where messages go. One with no addresses is a webhook."""

    integration: str  # as SQL
    to: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{', '.join(self.to)} through {self.integration}" if self.to else f"the webhook {self.integration}"


@dataclass(frozen=True, kw_only=True)
class Notify:
    """A pipeline's `notify=`, and the names that its messages give."""

    stack: str  # after its project and a slash
    pipeline: str
    channels: list[Channel]
    overdue_seconds: int = 0

    @property
    def overdue_checks(self) -> Schedule:
        """Four in the time allowed, but from 5 to 60 minutes apart."""
        return Schedule(seconds=min(max(self.overdue_seconds // 240, 5), 60) * 60)

    def subject(self, event: str) -> str:
        return f"Pipeline {self.pipeline} of {self.stack} {event}"

    def command(self, verb: str, *arguments: str) -> str:
        return shlex.join(["piste", verb, self.pipeline, *arguments, "--stack", self.stack.rpartition("/")[2]])


@dataclass(frozen=True, kw_only=True)
class Gate(Description):
    kind = "gate"
    claims: list[Claim] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    every_step_idles: bool = False  # when all groups are idle
    may_rest: bool = False  # whether no step has work until a file comes, or a table or one of `watched` changes
    watched: list[str] = field(default_factory=list)  # streams
    later_graphs: str = ""  # a digest of their tasks
    windowed: bool = False  # whether any step is
    overlap: bool = False
    chained: bool = False  # whether more graphs follow this first one
    first_step: str | None = None  # set in those later graphs
    zone: str = "UTC"
    schedule: Schedule | None = None
    condition: str = ""  # of a stream trigger
    signals: list[str] = field(default_factory=list)  # the streams in that condition, which the gate drains
    watched_stages: list[str] = field(default_factory=list)  # under OnFiles, those that `signals` are on
    file_checks: Schedule | None = None  # when a task refreshes their directory tables
    streams: list[str] = field(default_factory=list)  # all that the pipeline relies on
    parameters: dict[str, Any] = field(default_factory=dict)
    run_values: dict[str, str] = field(default_factory=dict)  # SQL expressions
    once: bool = False
    archive_days: int = 0  # the retention; 0 is for ever
    audit_days: int = 0
    notify: Notify | None = None


@dataclass(frozen=True, kw_only=True)
class Handover:
    """The graph that comes next. Its first step tells whether a deploy has moved the border between the two."""

    root: str
    first_step: str


@dataclass(frozen=True, kw_only=True)
class Ending:
    name: str
    on_success: list[str] = field(default_factory=list)
    on_failure: list[str] = field(default_factory=list)
    of: list[str] = field(default_factory=list)  # steps; with none, the whole run


@dataclass(frozen=True, kw_only=True)
class Finalizer(Description):
    kind = "finalizer"
    handover: Handover | None = None
    endings: list[Ending] = field(default_factory=list)
    retries: int = 0  # the root's, if there are endings, notifications or a handover
    notify: Notify | None = None
    fails_with_run: bool = False  # so that Snowflake tells of no success after a failure in an earlier graph


@dataclass(frozen=True, kw_only=True)
class Echo(Description):
    """Only in format 1. Returns what `step` returned in an earlier graph of this run, or NOT_SUCCEEDED."""

    kind = "echo"


@dataclass(frozen=True, kw_only=True)
class Watcher(Description):
    """A task outside the graph, which starts `root` when a late upstream has published."""

    kind = "watcher"
    root: str
    schedule: Schedule
    streams: list[str]  # on the upstreams' audits


@dataclass(frozen=True, kw_only=True)
class Check:
    """A template for a query that returns the offending rows."""

    name: str
    sql: str
    before_write: bool = False
    warn: bool = False
    always: bool = False  # it depends on the time, so it is checked even when nothing is written
    row: str = ""  # true of a query's row that would make it fail, if the write can tell by that
    expectation: str = ""  # the class of the one that was declared; empty for a rule that Piste adds
    unique: list[str] = field(default_factory=list)  # the stored names of the columns that it holds to be a key


@dataclass(frozen=True, kw_only=True)
class MadeView:
    """What a step needs to make its view with properties."""

    statement: int  # the place of its CREATE among the step's, which is one after that of its query in `declared`
    owner: str
    secure: bool = False
    columns: dict[str, str] = field(default_factory=dict)  # if declared, the types that its query must return


@dataclass(frozen=True, kw_only=True)
class FollowedView:
    """A view that the pipeline's streams are on."""

    name: str
    query: str
    statement: int  # the place of its CREATE among the step's
    streams: list[str]


@dataclass(frozen=True, kw_only=True)
class Dynamic:
    """The dynamic table that a step makes and refreshes."""

    name: str
    query: str
    lag_seconds: int
    owner: str  # its mark until it has its grants
    mark: str  # differs once it has to be made anew


@dataclass(frozen=True, kw_only=True)
class Statements(Description):
    kind = "sql"
    view: MadeView | None = None
    dynamic: Dynamic | None = None
    followed: FollowedView | None = None
    sql: list[str]
    streams: list[StreamRead] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def users_sql(self) -> list[str]:
        if self.declared and self.declared.sql:
            return self.declared.sql
        return self.sql or [check.sql.format() for check in self.checks]


@dataclass(frozen=True, kw_only=True)
class Handler(Description):
    kind = "python"
    procedure: str
    handler: str = ""  # the user's function, which the procedure's own handler calls
    takes_values: bool = False
    streams: list[StreamRead] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class TableWrite(Description):
    """A step that writes a table. `write` holds templates; see writing.py for their placeholders."""

    table: str
    before_transaction: list[str] = field(default_factory=list)
    settle: list[str] = field(default_factory=list)  # takes over rows that another strategy wrote
    invariants: list[Check] = field(default_factory=list)  # what the write relies on; no file is to blame for them
    pre_sql: list[str] = field(default_factory=list)
    write: list[str]
    upkeep: dict[str, str] = field(default_factory=dict)  # follows the write, if the table has that column
    batches: Batches | None = None
    post_sql: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    after_commit: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)  # columns in which a difference is no change
    tracked: list[str] = field(default_factory=list)  # if given, the only ones in which it is one

    @property
    def users_sql(self) -> list[str]:
        return self._between_hooks([])

    def _between_hooks(self, queries: list[str]) -> list[str]:
        return [*self.before_transaction, *self.pre_sql, *queries, *self.post_sql, *self.after_commit]

    @property
    def strategy(self) -> Write:
        assert self.declared and self.declared.write
        return self.declared.write


@dataclass(frozen=True, kw_only=True)
class Transform(TableWrite):
    kind = "transform"
    sql: str
    first_sql: str = ""  # runs instead while the table has no rows
    procedure: str = ""  # makes the rows, for which the two queries then only stand
    streams: list[StreamRead] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # columns that the write and the checks use
    added: dict[str, str] = field(default_factory=dict)  # by the write: each one's type, or a column with that type
    columns: dict[str, str] = field(default_factory=dict)  # of a table that the deploy made, as declared
    renamed: dict[str, str] = field(default_factory=dict)  # the former names of its own table's columns
    staged: bool = False  # whether the rows are read more than once
    conflict: str = ""  # true of distinct rows that disagree, if they are staged only to find those
    owner: str | None = None  # the comment of a table that the step makes; None if the deploy made it
    on_schema_change: SchemaChange = "add"
    allow_data_loss: bool = False

    @property
    def users_sql(self) -> list[str]:
        first = [f"-- While the table has no rows:\n{self.first_sql}"] if self.first_sql else []
        return self._between_hooks([*first, self.sql])


@dataclass(frozen=True, kw_only=True)
class Field:
    """A column, and where the file has it."""

    column: str
    type: str
    source: str | None = None
    optional: bool = False
    former: str | None = None  # the column's name before a rename, which older files have
    stored: bool = True

    @property
    def name_in_file(self) -> str:
        return self.column if self.source is None else self.source


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    type: str
    header: bool = True
    separator: str = ","
    quote: str = '"'
    escape: str = ""
    trim: bool = False
    encoding: str = "UTF8"
    totals: str = ""
    positions: list[list[int]] = field(default_factory=list)  # fixed width: each field's first and last character
    length: int = 0
    skip: int = 0
    date_order: str | None = None
    decimal: str | None = None
    nulls: list[str] = field(default_factory=list)
    empty_is_null: bool = False
    row: str = ""  # XML: the name of a record's element

    @property
    def has_variants(self) -> bool:
        return self.type in ("json", "parquet", "xml")


@dataclass(frozen=True, kw_only=True)
class Load(TableWrite):
    kind = "load"
    files: list[str]
    file_format: FileFormat
    fields: list[Field]
    needs_one_of: list[str] = field(default_factory=list)  # the key's columns; a row without any is bad
    convert: str | None = None  # only format 1 spelled out the query from scratch.FIELDS to scratch.ROWS
    computed: dict[str, str] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)  # by column, a condition that is not false of a good row
    where: str = ""
    rewrite: dict[str, str] = field(default_factory=dict)  # by column, what is stored in place of the file's value
    deliveries: Deliveries = field(default_factory=Deliveries)
    rewind: list[str] = field(default_factory=list)  # takes back the versions made {since} a time, or from {source}
    rewind_guard: str = ""  # finds the versions that this would lose, since no delivery of those {times} made them
    tolerate_rows: int = 0
    tolerate_percent: float = 0

    @property
    def written_columns(self) -> list[str]:
        return [*(field.column for field in self.fields if field.stored), *self.computed]

    @property
    def withholds_values(self) -> bool:
        return bool(self.rewrite) or self.protection.hides_values

    @property
    def expressions(self) -> list[str]:
        """The SQL that is worked out for each row."""
        return [*self.computed.values(), *self.rules.values(), *self.rewrite.values(), *filter(None, [self.where])]

    @property
    def tolerates(self) -> bool:
        return bool(self.tolerate_rows or self.tolerate_percent)

    @property
    def appends(self) -> bool:
        return self.strategy.strategy == "Append"

    @property
    def overwrites(self) -> bool:
        return self.strategy.strategy == "Overwrite"

    @property
    def keeps_versions(self) -> bool:
        return self.strategy.strategy == "Scd2"

    @property
    def dates_versions(self) -> bool:
        return self.keeps_versions and "timestamp" in self.strategy.options


@dataclass(frozen=True, kw_only=True)
class Feed:
    """A DynamoDB table's folder of change records, and the statements that apply them to an entity."""

    folder: str
    table: str
    fields: list[Field]
    convert: str  # see rollup/tables.py for what it reads, and where its result goes
    merge: str
    append: str
    renumber: str
    history: str = ""  # format 1 has neither this nor the key, and refuses the records that need them
    key: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Rollup(Description):
    kind = "rollup"
    pipeline: str
    stage: str
    window_seconds: int
    lease_seconds: int
    feeds: list[Feed]


StreamReader = Statements | Handler | Transform
StepDescription = StreamReader | Load | Rollup


def digest(text: str) -> str:
    """Tells one definition from another, whichever stack has it."""
    return short_hash(re.sub(NOT_DEFINING, "", text), 16)
