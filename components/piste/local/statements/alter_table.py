"""ALTER TABLE and COMMENT."""

import uuid
from dataclasses import replace

from piste.local.core import objects, protection
from piste.local.core.duckdb_sql import string
from piste.local.core.objects import read_set, set_options
from piste.local.core.registry import statement
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn
from piste.local.errors import SqlError, compilation, unsupported
from piste.local.sql import writes
from piste.local.sql.scopes import Context
from piste.local.statements import clustering
from piste.local.statements.constraints import KEY_WORDS, Declared, add_keys, drop_key, read_key
from piste.local.statements.inspection import table_or_view
from piste.local.statements.tables import OPTIONS, read_column, read_type, require_distinct
from piste.local.statements.views import comment_columns
from piste.local.syntax.binding import literal
from piste.local.syntax.parsing import Parser, display
from piste.local.syntax.types import SqlType

Plan = tuple[list[TableColumn], list[str]]  # the new columns, and the DuckDB statements that make them so


@statement("ALTER TABLE", commits=True)
def alter_table(session: Session, p: Parser) -> Result:
    entry = objects.find_to_alter(session, p, "TABLE")
    if not entry:
        return Result.status()
    if action := p.accept("RENAME TO", "SWAP WITH"):
        name = p.final_name()
        if action == "RENAME TO":
            objects.rename(session, entry, name)
        elif (other := session.find("TABLE", name, "OWNERSHIP")).temporary == entry.temporary:
            session.catalog_of(entry).swap(entry, other)
        else:
            raise compilation("A temporary table can only be swapped with another.")
    elif any(map(p.at, clustering.ACTIONS)):
        clustering.alter(session, entry, p)
    elif p.at("SET") or p.at("UNSET"):
        set_options(session, entry, read_set(p, OPTIONS, "a table"))
    else:
        _change_columns(session, Table(entry), p)
    return Result.status()


def _change_columns(session: Session, table: Table, p: Parser) -> None:
    planners = {"ADD": _add, "DROP": _drop, "RENAME COLUMN": _rename, "ALTER": _alter, "MODIFY": _alter}
    action = p.accept(*planners)
    if not action or (action in ("ALTER", "MODIFY") and any(map(p.at, KEY_WORDS))):
        raise unsupported(f"ALTER TABLE ... {p.rest()[:40]}")
    with writes.writing(session, table, "alter") as context:
        columns, statements = planners[action](context, table, p)
        p.end()
        require_distinct([column.name for column in columns])
        protection.policies_of(session.engine.catalog, table.entry, columns, by_tags=False)
        dropped = {column.key for column in table.columns} - {column.key for column in columns}
        with session.engine.uninterrupted() as cursor:
            cursor.begin()
            for change in statements:
                cursor.execute(f"ALTER TABLE {table.target} {change}")
            cursor.commit()
            set_options(session, table.entry, {"columns": [column.stored() for column in columns]})
            for key in dropped:  # only now, so that a crash leaves a spare column rather than a missing one
                cursor.execute(f"ALTER TABLE {table.target} DROP COLUMN {key}")


def _any_row(context: Context, table: Table, test: str) -> bool:
    return bool(
        context.session.cursor.execute(f"SELECT 1 FROM ({table.read(None).sql}) WHERE {test} LIMIT 1").fetchall()
    )


def _add(context: Context, table: Table, p: Parser) -> Plan:
    columns, statements = list(table.columns), []
    if any(map(p.at, KEY_WORDS)):
        return add_keys(context.session, table.entry, columns, [read_key(p)]), []
    keys: list[Declared] = []
    p.accept("COLUMN")
    wrapped = p.accept("(")
    if_not_exists = False
    while True:
        p.accept("COLUMN")
        if_not_exists |= bool(p.accept("IF NOT EXISTS"))
        column = replace(read_column(context.session, p, keys), key=f"c_{uuid.uuid4().hex[:12]}")
        if any(other.name == column.name for other in columns):
            if not if_not_exists:
                raise compilation(f"column '{column.name}' already exists", 1430, "42601")
            keys = [each for each in keys if column.name not in each.key.columns]
        else:
            columns.append(column)
            statements.append(f"ADD COLUMN {column.key} {column.type.duckdb} DEFAULT {_fill(context, table, column)}")
        if not p.accept(","):
            break
    if wrapped:
        p.expect(")")
    return add_keys(context.session, table.entry, columns, keys), statements


def _fill(context: Context, table: Table, column: TableColumn) -> str:
    """The value that existing rows get in a new column."""
    if column.default is None:
        if (column.sequence or not column.nullable) and _any_row(context, table, "true"):
            problem = f"Non-nullable column '{column.name}' cannot be added to non-empty table '{table.entry.name}'"
            raise compilation(f"{problem} unless it has a non-null default value.", 2109, "42601")
        return "NULL"
    value = writes.default(context, table, column)
    if "(" in column.default and value.constant is None:
        raise compilation(f"Invalid column default expression [{column.default}]", 2263, "22000")
    select = f"SELECT ({writes.assigned(value, column)})::VARCHAR"
    text = context.session.cursor.execute(select).fetchall()[0][0]
    return "NULL" if text is None else f"({string(text)}::{column.type.duckdb})"


def _drop(context: Context, table: Table, p: Parser) -> Plan:
    if any(map(p.at, KEY_WORDS)):
        return drop_key(context.session, table.entry, table.columns, p), []
    p.accept("COLUMN")
    if_exists = p.accept("IF EXISTS")
    names = p.separated(p.identifier)
    for name in () if if_exists else names:
        table.column(name)
    for name in names:
        clustering.protect(table.entry, name, "drop")
    columns = [column for column in table.columns if column.name not in names]
    arguments = {name for column in columns for name in column.conditions}
    arguments |= {column.name for column in table.columns if column.row_arguments and table.entry.row_policy}
    for name in arguments.intersection(names):
        raise compilation(f"Column '{name}' cannot be dropped, since a policy takes it as an argument.")
    if not columns:
        raise compilation("cannot drop all the columns of a table")
    return columns, []


def _rename(context: Context, table: Table, p: Parser) -> Plan:
    old = table.column(p.identifier())
    clustering.protect(table.entry, old.name, "rename")
    p.expect("TO")
    new = replace(old, name=p.identifier())
    columns = [new if column is old else column for column in table.columns]
    return [replace(c, conditions=[new.name if n == old.name else n for n in c.conditions]) for c in columns], []


def _check_widening(column: TableColumn, new: SqlType) -> None:
    old, reason = column.type, ""
    if old.kind == new.kind == "VARCHAR" and new.length < old.length:
        reason = " because reducing the byte-length of a varchar is not supported."
    elif old.kind == new.kind == "NUMBER" and new.scale != old.scale:
        reason = " because changing the scale of a number is not supported."
    if reason or (old != new and not (old.kind == new.kind and old.kind in ("VARCHAR", "NUMBER"))):
        problem = f"cannot change column {column.name} from type {old} to {new}{reason}"
        raise compilation(problem, 40050 if reason else 2108, "22000")


def _retyping(context: Context, table: Table, column: TableColumn, new: SqlType) -> str:
    """Only today's rows can prevent a lower precision. It ends the history in which a value was too large."""
    change, cast = f"ALTER {column.key} TYPE {new.duckdb}", f"TRY_CAST({column.key} AS {new.duckdb})"
    misfit, ledger = f"{column.key} IS NOT NULL AND {cast} IS NULL", context.session.engine.ledger
    if _any_row(context, table, misfit):
        return change  # which fails, and names the value
    with ledger.commit_lock:
        ledger.old_rows.delete_up_to(table.entry, table.target, misfit)
    return f"{change} USING {cast}"  # DuckDB converts deleted rows too


def _alter(context: Context, table: Table, p: Parser) -> Plan:
    columns, statements = {column.name: column for column in table.columns}, []

    def change() -> None:
        p.accept("COLUMN")
        column = columns[table.column(p.identifier()).name]
        if p.accept("SET NOT NULL", "NOT NULL"):
            if _any_row(context, table, f"{column.key} IS NULL"):
                raise SqlError(100072, "22000", f"Column '{column.name}' contains null values.")
            column = replace(column, nullable=False)
        elif p.accept("DROP NOT NULL"):
            column = replace(column, nullable=True)
        elif p.accept("DROP DEFAULT"):
            column = replace(column, default=None)
        elif word := p.accept("COMMENT", "UNSET COMMENT"):
            column = replace(column, comment=p.string() if word == "COMMENT" else None)
        elif p.accept("SET DEFAULT"):
            default = p.text_until(",")
            if not all(text.upper().endswith(".NEXTVAL") for text in (column.default or "", default)):
                raise SqlError(2, "0A000", "Unsupported feature 'Alter Column Set Default'.")
            column = replace(column, default=default)
        elif clause := p.accept("SET PROJECTION POLICY", "UNSET PROJECTION POLICY"):
            raise unsupported(f"ALTER COLUMN ... {clause}")
        else:
            p.accept("SET DATA TYPE", "TYPE")
            type_ = read_type(p)
            _check_widening(column, type_)
            if type_.duckdb != column.type.duckdb:
                statements.append(_retyping(context, table, column, type_))
            column = replace(column, type=type_)
        columns[column.name] = column

    p.parenthesised(change) if p.at("(") else p.separated(change)
    return list(columns.values()), statements


@statement("COMMENT", commits=True)
def comment(session: Session, p: Parser) -> Result:
    p.expect("COMMENT")
    if_exists = p.accept("IF EXISTS")
    p.expect("ON")
    kind = p.accept("FILE FORMAT", protection.MASKING, protection.ROW_ACCESS) or p.identifier()
    if kind not in (
        "COLUMN",
        "ROLE",
        "DATABASE",
        "SCHEMA",
        "WAREHOUSE",
        "TABLE",
        "VIEW",
        "SEQUENCE",
        "STREAM",
        "STAGE",
        "FILE FORMAT",
        "TAG",
        protection.MASKING,
        protection.ROW_ACCESS,
    ):
        raise unsupported(f"COMMENT ON {kind}")
    name = p.name()
    name += (p.identifier(),) if kind == "COLUMN" and p.accept(".") else ()
    p.expect("IS")
    text = p.string()
    p.end()
    if kind == "COLUMN":
        session.require("OWNERSHIP", entry := table_or_view(session, name[:-1]))
        if entry.kind == "TABLE":
            _change_columns(session, Table(entry), Parser(f"ALTER {display(name[-1:])} COMMENT {literal(text)}"))
        else:
            comment_columns(session, entry, {name[-1]: text})
    elif not if_exists or session.lookup(kind, name):
        set_options(session, session.find(kind, name, "OWNERSHIP"), {"COMMENT": text})
    return Result.status()
