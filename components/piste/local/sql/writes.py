"""Changing a table's rows. A statement works out all its changes first, so a failure leaves nothing behind."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from piste.local.core.data_file import run_query
from piste.local.core.duckdb_sql import fail, string
from piste.local.core.results import Relation
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn
from piste.local.core.transactions import Changes, Mode
from piste.local.errors import SqlError, compilation
from piste.local.sql import expressions, sequences
from piste.local.sql.scopes import Context, Scope
from piste.local.sql.values import NULL_VALUE, Value
from piste.local.syntax.dialect import parse

INSERTED, UPDATED, DELETED = "inserted", "updated", "deleted"


@contextmanager
def writing(session: Session, tables: Table | Sequence[Table], mode: Mode) -> Iterator[Context]:
    """Lock the table in the open transaction, or in one that commits when the block ends."""
    ledger = session.engine.ledger
    if not session.transaction and not session.parameters["AUTOCOMMIT"] and mode != "alter":
        session.begin()
    joined = session.transaction
    transaction = joined or ledger.begin()
    try:
        with transaction.statement_lock:
            if transaction.ended:
                raise SqlError(604, "57014", "The transaction ended before this statement could run.")
            for table in [tables] if isinstance(tables, Table) else tables:
                session.lock(transaction, table.entry, mode)
                vars(table).pop("columns", None)  # an ALTER may have run while this waited
            context = Context(session, consumer=transaction)
            yield context
            transaction.consumed.update(context.consumed)
        if not joined:
            transaction.queries.append(session.query.id)
            ledger.commit(transaction)
    finally:
        if not joined:
            session.last_transaction = transaction.id
            if not transaction.ended:
                ledger.end(transaction)


def assigned(value: Value, column: TableColumn) -> str:
    """A value as it goes into a column, where fewer conversions are implicit than in a cast."""
    source, target = value.type, column.type
    from_text = source.kind == "VARCHAR" and target.is_json
    is_reshaped = source.kind not in (target.kind, "NULL") and bool(source.members or target.members)
    if from_text or is_reshaped or (target.is_timestamp and source.is_numeric):
        problem = f"Expression type does not match column data type, expecting {target} but got {source}"
        raise compilation(f"{problem} for column {column.name}", 2023, "22000")
    return value.to(target)


def default(context: Context, table: Table, column: TableColumn) -> Value:
    if column.sequence:
        return sequences.next_value(context.session, column.sequence)
    if column.default is None:
        return NULL_VALUE
    scope = Scope(Context(context.session, home=table.entry.path[:2]))
    return expressions.compile_value(scope, parse(f"SELECT {column.default}").expressions[0])


def new_row(context: Context, table: Table, names: Sequence[str] | None, values: Sequence[Value | None]) -> list[str]:
    """SQL for every column of an inserted row. None stands for DEFAULT."""
    columns = table.columns if names is None else [table.column(name) for name in names]
    if len(columns) != len(values):
        problem = f"Insert value list does not match column list expecting {len(columns)} but got {len(values)}"
        raise compilation(problem, 2020, "21S01")
    given = {column.name: value for column, value in zip(columns, values, strict=True)}
    if len(given) < len(columns):
        raise compilation("duplicate column name in the column list", 2025, "42S21")
    return [assigned(given.get(c.name) or default(context, table, c), c) for c in table.columns]


def insertion(context: Context, table: Table, relation: Relation, names: Sequence[str] | None) -> str:
    """A query of changes, for `stage`, that inserts the relation's rows."""
    scope = Scope(context)
    source = scope.add(relation, ())
    row = new_row(context, table, names, [value for _, value in scope.star])
    return f"SELECT NULL::BIGINT, NULL::BIGINT, true, {', '.join(row)} FROM {source}"


def removal(context: Context, table: Table) -> str:
    """A query of changes that deletes every row."""
    nulls = ", ".join(f"NULL::{column.type.duckdb}" for column in table.columns)
    return f"SELECT _id, _row, false, {nulls} FROM ({table.read(context.consumer, identified=True).sql})"


def _checked(column: TableColumn) -> str:
    value = f"{column.key}::{column.type.duckdb}"
    if column.nullable:
        return value
    error = fail(100072, "22000", string(f"NULL result in a non-nullable column {column.name}"))
    return f"CASE WHEN adds AND {column.key} IS NULL THEN {error} ELSE {value} END"


def try_changes(context: Context, table: Table, changes: str) -> None:
    """Raises what `stage` would for one of the values, and changes nothing."""
    keys = ", ".join(column.key for column in table.columns)
    values = ", ".join(map(_checked, table.columns))
    run_query(context.session.cursor, f"SELECT {values} FROM ({changes}) c(old, root, adds, {keys})")


def stage(context: Context, table: Table, changes: str, only_inserts: bool = False) -> Mapping[str, int]:
    """Add changes to the transaction, and count them.

    The query gives the `_id` and `_row` of the version that each change removes, whether it adds one, and the columns.
    """
    session, transaction = context.session, context.consumer
    assert transaction
    first_id = session.engine.next_number("write") << 32
    keys = [column.key for column in table.columns]
    columns = ", ".join(f"{_checked(column)} AS {column.key}" for column in table.columns)
    numbered = (
        f"SELECT *, {first_id} + row_number() OVER () AS id FROM ({changes}) c(old, root, adds, {', '.join(keys)})"
    )
    identity = "old::BIGINT AS _old, if(adds, id, NULL) AS _id, coalesce(root, id) AS _row"
    rows = f"SELECT {identity}, {columns} FROM ({numbered})"
    pending = transaction.changes.get(table.entry.id)
    scratch = pending.scratch if pending else f"scratch.s_{uuid.uuid4().hex}"
    cursor = session.cursor
    before = _count(session, scratch) if pending and not only_inserts else (0, 0, 0)
    cursor.execute(f"INSERT INTO {scratch} {rows}" if pending else f"CREATE TABLE {scratch} AS {rows}")
    [(staged,)] = cursor.fetchall()
    session.query.cursor = None  # too late to cancel: the changes are now part of the transaction
    pending = transaction.changes.setdefault(table.entry.id, Changes(table.entry, table.target, scratch, keys, False))
    pending.removes |= not only_inserts
    for save in session.query.counters:
        save()
    if only_inserts:
        return {INSERTED: staged}
    after = _count(session, scratch)
    pending.removes = after[1] + after[2] > 0
    return {action: now - then for action, then, now in zip((INSERTED, UPDATED, DELETED), before, after, strict=True)}


def _count(session: Session, scratch: str) -> tuple[int, ...]:
    with session.engine.uninterrupted() as cursor:
        rows, removed, added = cursor.execute(f"SELECT count(*), count(_old), count(_id) FROM {scratch}").fetchall()[0]
    return rows - removed, removed + added - rows, rows - added


def insert(session: Session, table: Table, relation: Relation, names: Sequence[str] | None = None) -> int:
    with writing(session, table, "insert") as context:
        return stage(context, table, insertion(context, table, relation, names), only_inserts=True)[INSERTED]
