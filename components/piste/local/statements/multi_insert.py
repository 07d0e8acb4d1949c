"""INSERT ALL and INSERT FIRST, which write one query's rows to several tables."""

import uuid
from contextlib import ExitStack
from dataclasses import dataclass, replace

from piste.local.core.registry import statement
from piste.local.core.results import Relation, Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, find_table
from piste.local.errors import compilation
from piste.local.sql import expressions, queries, writes
from piste.local.sql.scopes import Context, Scope
from piste.local.sql.values import Value
from piste.local.syntax.dialect import parse
from piste.local.syntax.parsing import Parser
from piste.local.syntax.types import BOOLEAN, number


@dataclass(frozen=True)
class _Into:
    table: Table
    columns: list[str] | None
    values: list[str] | None  # without them, the query's columns in order
    needs: list[str]  # conditions that a row must meet
    unless: list[str]  # and those that it must not


@statement(
    "INSERT ALL", "INSERT FIRST", "INSERT OVERWRITE ALL", "INSERT OVERWRITE FIRST", query_type="MULTI_TABLE_INSERT"
)
def insert_into_several(session: Session, p: Parser) -> Result:
    p.expect("INSERT")
    overwrite = bool(p.accept("OVERWRITE"))
    clauses = _read_clauses(session, p, first=p.expect("ALL", "FIRST") == "FIRST")
    tables = {clause.table.entry.id: clause.table for clause in clauses}
    for table in tables.values():
        for privilege in ("INSERT", "DELETE") if overwrite else ("INSERT",):
            session.require(privilege, table.entry)
    counts = {}
    with (
        writes.writing(session, list(tables.values()), "update" if overwrite else "insert") as context,
        ExitStack() as stack,
    ):
        rows = _kept(stack, session, queries.compile_relation(Scope(context), parse(p.rest())))
        staged = []
        for table in tables.values():
            changes = [_insertion(context, rows, clause) for clause in clauses if clause.table.entry == table.entry]
            changes += [writes.removal(context, table)] if overwrite else []
            staged.append((table, " UNION ALL ".join(f"({each})" for each in changes)))
        if session.transaction:  # it outlives a value that fails, and must then hold nothing of the earlier tables
            for table, sql in staged[1:]:
                writes.try_changes(context, table, sql)
        for table, sql in staged:
            inserted = writes.stage(context, table, sql, only_inserts=not overwrite)[writes.INSERTED]
            counts[f"number of rows inserted into {table.entry.name}"] = inserted
    result = Result.of(dict.fromkeys(counts, number(19)), [list(counts.values())])
    return replace(result, counts={writes.INSERTED: sum(counts.values())})


def _read_clauses(session: Session, p: Parser, *, first: bool) -> list[_Into]:
    if not p.at("WHEN"):
        if first:
            raise compilation("INSERT FIRST needs a WHEN clause.", 1003, "42000")
        return _read_intos(session, p, [], [])
    clauses: list[_Into] = []
    earlier: list[str] = []
    while p.accept("WHEN"):
        condition = p.text_until("THEN INTO")
        p.expect("THEN")
        clauses += _read_intos(session, p, [condition], list(earlier) if first else [])
        earlier.append(condition)
    return clauses + (_read_intos(session, p, [], earlier) if p.accept("ELSE") else [])


def _read_intos(session: Session, p: Parser, needs: list[str], unless: list[str]) -> list[_Into]:
    clauses: list[_Into] = []
    while p.at("INTO") or not clauses:
        p.expect("INTO")
        table = find_table(session, p.name())
        has_columns = p.at("(") and p.peek(1).key not in ("SELECT", "WITH", "(")
        columns = p.parenthesised(p.identifier) if has_columns else None
        values = p.parenthesised(lambda: p.text_until(",")) if p.accept("VALUES") else None
        clauses.append(_Into(table, columns, values, needs, unless))
    return clauses


def _kept(stack: ExitStack, session: Session, relation: Relation) -> Relation:
    """The query's rows, worked out once, so that every table gets the same random values and sequence numbers."""
    name = f"scratch.m_{uuid.uuid4().hex}"
    session.cursor.execute(f"CREATE TABLE {name} AS {relation.sql}")

    def drop() -> None:
        with session.engine.uninterrupted() as cursor:
            cursor.execute(f"DROP TABLE {name}")

    stack.callback(drop)
    return replace(relation, sql=f"SELECT * FROM {name}")


def _insertion(context: Context, rows: Relation, clause: _Into) -> str:
    scope = Scope(context)
    source = scope.add(rows, ())

    def compiled(texts: list[str]) -> list[Value]:
        nodes = parse(f"SELECT {', '.join(texts)}").expressions if texts else []
        return [expressions.compile_value(scope, node) for node in nodes]

    values: list[Value | None] = [value for _, value in scope.star]
    if clause.values is not None:
        given = iter(compiled([text for text in clause.values if text.upper() != "DEFAULT"]))
        values = [None if text.upper() == "DEFAULT" else next(given) for text in clause.values]
    tests = [value.to(BOOLEAN) for value in compiled(clause.needs)]
    tests += [f"NOT coalesce({value.to(BOOLEAN)}, false)" for value in compiled(clause.unless)]
    row = ", ".join(writes.new_row(context, clause.table, clause.columns, values))
    return f"SELECT NULL::BIGINT, NULL::BIGINT, true, {row} FROM {source} WHERE {' AND '.join(tests) or 'true'}"
