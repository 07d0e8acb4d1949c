"""The steps that write a table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, field
from functools import cached_property

from piste.contract.claims import GROUPINGS
from piste.contract.descriptions import SchemaChange
from piste.declare.columns import Column, former_names, types_of
from piste.declare.expressions import check_expression
from piste.declare.model import Several, declaration
from piste.declare.names import ColumnName, TableName, require_columns, stored_column
from piste.declare.pipelines.deliveries import ByFolder, ByName, Grouping
from piste.declare.pipelines.expectations import Expectation
from piste.declare.pipelines.formats import Csv, FixedWidth, Format, Xml
from piste.declare.pipelines.preloads import Ack, Preload, StageRef, stage_name
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.writes import Append, Overwrite, OverwritePartition, Scd2, Write
from piste.declare.properties import TableOptions
from piste.declare.sources import Select, SqlSource, checked_statements
from piste.sql.binding import names_used
from piste.sql.column_types import ColumnType, parse_type
from piste.sql.quoting import identifier

MAX_COLUMNS = 1_000

_MOMENT = parse_type("timestamp_ltz")

NO_WRITE = Overwrite()  # a transform's default, which a reader of a stream or an adopter must not get by accident


@declaration
class TableStep(Step, TableOptions):
    """A step that writes the table that it is named after."""

    name: TableName
    _: KW_ONLY
    columns: Mapping[ColumnName, str | Column] = field(default_factory=dict)
    write: Write = field(default_factory=Append)
    expect: Several[Expectation] = ()
    pre_sql: Several[SqlSource] = ()
    post_sql: Several[SqlSource] = ()
    allow_data_loss: bool = False
    renamed_from: TableName | None = None
    adopt: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.columns) > MAX_COLUMNS:
            raise ValueError(f"has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}")
        _ = self.hooks, self.former_names, self.properties
        if self.types:
            self._check_columns([*self.columns, *self._own_columns()])

    @cached_property
    def declared_types(self) -> dict[str, str]:
        """The columns and their types as they were written. With none, the query decides."""
        return types_of(self.columns)

    @cached_property
    def former_names(self) -> dict[str, str]:
        return former_names(self.columns)

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        """The declared columns, by stored name."""
        types: dict[str, ColumnType] = {}
        for column, text in self.declared_types.items():
            if stored_column(column) in types:
                raise ValueError(f"declares column {column!r} twice; names without quotes ignore case")
            try:
                types[stored_column(column)] = parse_type(text)
            except ValueError as error:
                raise ValueError(f"column {column!r}: {error}") from None
        return types

    @cached_property
    def table_columns(self) -> dict[str, str | Column]:
        """What the deploy makes the table with: the declared columns, and those that Piste fills."""
        columns = dict(self.columns) | {column: str(kind) for column, kind in self._own_columns().items()}
        if isinstance(self.write, Scd2):
            moment = self.types.get(stored_column(self.write.timestamp), _MOMENT) if self.write.timestamp else _MOMENT
            columns |= zip(self.write.added_columns, (str(moment), str(moment), "boolean"), strict=True)
        return columns

    @cached_property
    def hooks(self) -> tuple[list[str], list[str]]:
        """The statements of `pre_sql` and of `post_sql`."""
        return hook_statements("pre_sql", self.pre_sql), hook_statements("post_sql", self.post_sql)

    def _own_columns(self) -> dict[str, ColumnType]:
        return {}

    def _check_adoption(self) -> None:
        if self.adopt and self.write is NO_WRITE and not self.allow_data_loss:
            raise ValueError(
                "with adopt=True and no write=, its first run would replace the rows of the table that it takes over; "
                "pass write=Append() or another that keeps them, or write=Overwrite()"
            )

    def _check_columns(self, columns: list[str]) -> None:
        require_columns([*self.write.columns, *self.write.tracked], columns, type(self.write).__name__)
        columns = [*columns, *self.write.added_columns]
        self._check_key(columns)
        stored = [stored_column(column) for column in columns]
        if len(set(stored)) < len(stored):
            repeated = next(name for name in stored if stored.count(name) > 1)
            raise ValueError(
                f"has two columns called {identifier(repeated)}, counting those that Piste adds; rename one of them"
            )
        for expectation in self.expect:
            require_columns(expectation.columns_used, columns, type(expectation).__name__)


@declaration
class Load(TableStep):
    """Loads the incoming files whose names match `files` into a table.

    `fields` gives the name in the file for a column that is called something else there; in JSON, dots lead into
    nested objects. A file may lack the columns in `optional`. `computed` gives SQL for columns that no file has.
    A row is bad if a column's condition in `rules` is false, and is skipped unless `where` is true.
    `rewrite` gives SQL for what a column stores in place of the file's value, such as its hash.
    `unstored` gives the types of further columns, which are read and checked for that SQL, and are not in the table.
    `tolerate` is how many bad rows a file may have, as a number or as in `"1%"`.
    `stage` is where files are found besides the incoming area; they are moved from there unless `keep_files` is set.
    `delivery` says which files belong together. With `allow_empty`, a snapshot without rows empties the table.
    """

    _: KW_ONLY
    files: Several[str]
    format: Format = field(default_factory=Csv)
    fields: Mapping[ColumnName, str] = field(default_factory=dict)
    optional: Several[ColumnName] = ()
    computed: Mapping[ColumnName, str] = field(default_factory=dict)
    rules: Mapping[ColumnName, str] = field(default_factory=dict)
    where: str | None = None
    rewrite: Mapping[ColumnName, str] = field(default_factory=dict)
    unstored: Mapping[ColumnName, str] = field(default_factory=dict)
    file_column: ColumnName | None = None
    loaded_at_column: ColumnName | None = None
    tolerate: int | str = 0
    preload: Preload | None = None
    stage: StageRef | None = None
    keep_files: bool = False
    delivery: Grouping | None = None
    allow_empty: bool = False

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError('needs columns=, as in columns={"id": "int", "name": "string"}')
        if not self.files or not all(self.files):
            raise ValueError('files= needs a pattern, as in files="orders_*.csv"')
        if self.stage is not None:
            stage_name("stage", self.stage)
        elif self.keep_files:
            raise ValueError("keep_files= leaves files in the load's stage=; give one, or leave it out")
        super().__post_init__()
        self._check_delivery()
        require_columns(self.computed, self.columns, "computed=")
        if not self.types_read:
            raise ValueError("computes all of its columns; declare at least one that the files have")
        read = [identifier(column) for column in self.types_read]
        require_columns(self.fields, read, "fields=")
        require_columns(self.optional, read, "optional=")
        self._check_row_sql(read)
        if isinstance(self.format, Xml):
            for path in self.fields.values():
                self.format.check_path(path)
        if isinstance(self.format, FixedWidth):
            self.format.spans(list(self.types_read))
            if self.fields or self.optional:
                raise ValueError("a fixed-width file has no names, and every column; leave out fields= and optional=")
        for optional in (self.properties.of(stored_column(name)) for name in self.optional):
            if optional.not_null and not optional.default:
                raise ValueError("a column in optional= has not_null=True; give it a default=, or take out one of them")
        for column, expression in self.computed.items():
            if self.properties.of(stored_column(column)).default:
                raise ValueError(f"column {column!r} is computed, so its default= would never be used; leave it out")
            check_expression(f"computed={column!r}", expression, read)
        self._check_adoption()
        if self.write.deletes:
            check_expression("delete_when=", self.write.deletes, [*map(identifier, self.types)])
        if self.tolerance != (0, 0) and isinstance(self.write, Scd2) and self.write.close_missing:
            raise ValueError("a row that was set aside would count as deleted; leave out tolerate= or close_missing=")

    def _check_row_sql(self, read: list[str]) -> None:
        require_columns(self.rules, read, "rules=")
        require_columns(self.rewrite, read, "rewrite=")
        for column, rule in self.rules.items():
            check_expression(f"rules={column!r}", rule, read, queries=False)
        for column, expression in self.rewrite.items():
            # Another column's value would get past that column's mask.
            check_expression(f"rewrite={column!r}", expression, [column], queries=False)
        if self.where is not None:
            check_expression("where=", self.where, read, queries=False)
        if used := names_used("\n".join([*self.rules.values(), self.where or ""])):
            raise ValueError(
                f"rules= or where= uses :{used[0]}, so a rebuild or a late file would keep other rows of a file than "
                "its own run did; store the value with computed=, and filter in a Transform"
            )

    @property
    def expressions(self) -> list[str]:
        """The SQL that is worked out for each row."""
        return [*self.computed.values(), *self.rules.values(), *self.rewrite.values(), *filter(None, [self.where])]

    @property
    def takes_last_file(self) -> bool:
        return isinstance(self.write, Overwrite | OverwritePartition) and self.write.last_file

    def _check_delivery(self) -> None:
        strategy, has_ack = type(self.write).__name__, isinstance(self.preload, Ack)
        if (
            self.stage is not None
            and self.write.replaces_rows
            and not (self.delivery or self.takes_last_file or has_ack)
        ):
            raise ValueError(
                f"{strategy} replaces rows, and the files in stage= may be parts of one delivery or each a delivery; "
                f"say which with {GROUPINGS}"
            )
        if self.delivery and self.takes_last_file:
            raise ValueError("last_file=True makes each file a delivery; leave out that or delivery=")
        if isinstance(self.delivery, ByFolder | ByName):
            if self.delivery.marker and has_ack:
                raise ValueError("marker= and an Ack both say when a delivery is whole; leave out one of them")
            if self.write.replaces_rows and not (self.delivery.marker or has_ack):
                raise ValueError(
                    f"{strategy} replaces rows, and nothing says when all parts of a delivery have come; name the file "
                    f"that is sent last, with marker= in {type(self.delivery).__name__}() or with preload=Ack(...). "
                    "If each delivery is one `piste put` or one archive, leave out delivery="
                )
        if self.allow_empty and not self.write.is_snapshot:
            raise ValueError(f"under {strategy} a delivery without rows changes nothing; leave out allow_empty=")

    @cached_property
    def types_read(self) -> dict[str, ColumnType]:
        """The columns that come from the files."""
        computed = set(map(stored_column, self.computed))
        read = {column: kind for column, kind in self.types.items() if column not in computed}
        taken = set(map(stored_column, self.table_columns))
        for column, text in self.unstored.items():
            if (name := stored_column(column)) in taken or name in read:
                raise ValueError(f"unstored= has {column!r}, which is a column already; keep one")
            try:
                read[name] = parse_type(text)
            except ValueError as error:
                raise ValueError(f"unstored={column!r}: {error}") from None
        return read

    @cached_property
    def tolerance(self) -> tuple[int, float]:
        """The bad rows that a file may have, as a count and as a percentage. One of them is 0."""
        if isinstance(self.tolerate, int) and self.tolerate >= 0:
            return self.tolerate, 0
        if (share := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(self.tolerate))) and float(share[1]) <= 100:
            return 0, float(share[1])
        raise ValueError(f'tolerate={self.tolerate!r} is neither a number of rows nor a share such as "1%"')

    def _own_columns(self) -> dict[str, ColumnType]:
        if self.file_column and self.file_column == self.loaded_at_column:
            raise ValueError(f"file_column= and loaded_at_column= are both {self.file_column!r}; rename one")
        own = ((self.file_column, parse_type("string")), (self.loaded_at_column, _MOMENT))
        return {column: kind for column, kind in own if column}


@declaration
class Transform(TableStep):
    """Writes the result of a SELECT to a table, after the steps that write the tables which it reads.

    Without `columns`, the first run makes the table from the query's result.
    `first_sql` runs instead of `sql` while the table has no rows, so that `sql` may read the table itself.
    `on_schema_change` says what happens when the query's columns differ from the table's.
    """

    sql: SqlSource
    _: KW_ONLY
    first_sql: SqlSource | None = None
    write: Write = field(default_factory=lambda: NO_WRITE)
    on_schema_change: SchemaChange = "add"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_adoption()
        if self.types and self.on_schema_change in ("ignore", "sync"):
            raise ValueError(
                f"on_schema_change={self.on_schema_change!r} is for a table that takes its columns from the query; "
                "leave out that, or the types in columns="
            )
        if self.on_schema_change == "declared" and not self.types:
            raise ValueError("on_schema_change='declared' holds the query to its columns=; give each its type there")
        if self.write.deletes:
            check_expression("delete_when=", self.write.deletes, self.select.column_names)
        defaulted = [name for name, column in self.properties.columns.items() if column.default]
        for names in filter(None, (self.stored_names(select.column_names or ()) for select in self.selects)):
            returned = set(map(stored_column, names))
            names.extend(identifier(name) for name in defaulted if name not in returned)
            self._check_columns(names)
            if not self.types:
                require_columns(self.columns, names, "columns=")
                described = set(map(stored_column, self.columns))
                former_names(
                    {name: Column() for name in names if stored_column(name) not in described} | dict(self.columns)
                )
            else:
                require_columns(names, self.columns, "the query")
                if unfilled := self.types.keys() - set(map(stored_column, names)):
                    raise ValueError(
                        f"the query does not return {identifier(min(unfilled))}; select it, if only as NULL"
                    )

    @cached_property
    def declared_types(self) -> dict[str, str]:
        only_describes = all(isinstance(column, Column) and column.type is None for column in self.columns.values())
        return {} if only_describes else types_of(self.columns)

    def stored_names(self, names: Iterable[str]) -> list[str]:
        """Those of the query's columns that its table gets. A stream's metadata only serves `delete_when=`."""
        return [name for name in names if not (self.write.deletes and stored_column(name).startswith("METADATA$"))]

    @cached_property
    def select(self) -> Select:
        return Select.parse(str(self.sql))

    @cached_property
    def selects(self) -> list[Select]:
        """`sql`, and `first_sql` if there is one."""
        try:
            first = [] if self.first_sql is None else [Select.parse(str(self.first_sql))]
        except ValueError as error:
            raise ValueError(f"first_sql: {error}") from None
        return [self.select, *first]


def hook_statements(argument: str, sources: Iterable[SqlSource]) -> list[str]:
    try:
        statements = [statement for source in sources for statement in checked_statements(str(source))]
    except ValueError as error:
        raise ValueError(f"{argument}: {str(error).partition('; if Snowflake takes')[0]}") from None
    for statement in statements:
        from piste.declare.parsing import first_word, tokens

        word = first_word(statement)
        if word in ("BEGIN", "START", "COMMIT", "ROLLBACK") and tokens(statement)[-1].text.upper() not in ("END", ";"):
            raise ValueError(f"{argument}: {word} would end or begin a transaction, which the step does; leave it out")
    return statements
