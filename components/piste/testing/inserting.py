"""Puts a test's rows in a table, which is made if it is missing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from snowflake.connector import SnowflakeConnection

from piste.client.datasets.values import column_type
from piste.client.errors import ClientError
from piste.client.statements import rows_of
from piste.contract.descriptions import Transform
from piste.contract.task_bodies import description_in
from piste.declare.names import ObjectName
from piste.specs.base import ROLE
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.batches import batches
from piste.sql.column_types import SEMI_STRUCTURED, ColumnType
from piste.sql.quoting import identifier, identifiers, in_full, literal, literals, parse_name, qualified
from piste.testing.recording import Declared
from piste.testing.tables import GivenRow, as_dicts, key_of, misfit, position_of, stored_name
from piste.testing.values import as_text, inferred_type

Columns = Sequence[str] | Mapping[str, str]


def insert(
    connection: SnowflakeConnection,
    table: str,
    rows: Iterable[GivenRow],
    columns: Columns | None,
    deployed: Iterable[Declared],
) -> None:
    try:
        name = ObjectName.parse(table)
    except ValueError as error:
        raise ClientError(str(error)) from None
    path = (name.database or connection.database or "", name.schema, name.name)
    types = _described(connection, path)
    order = list(columns or map(key_of, types or ())) or None
    given = as_dicts(rows, order, table)
    if types is None:
        types = _new_columns(table, given, columns or ())
        _create(connection, path, types, deployed)
    for statement in list(_inserts(qualified(*path), table, given, types)):  # every value is checked first
        rows_of(connection, statement)


def _described(connection: SnowflakeConnection, path: tuple[str, ...]) -> dict[str, ColumnType] | None:
    try:
        described = rows_of(connection, f"DESCRIBE TABLE {qualified(*path)}")
    except ClientError as error:
        if error.is_missing_object:
            return None
        raise
    return {row["name"]: column_type(row["type"].partition(" ")[0]) for row in described}


def _new_columns(table: str, rows: Sequence[Mapping[str, Any]], columns: Columns) -> dict[str, ColumnType]:
    declared = {stored_name(key): kind for key, kind in columns.items()} if isinstance(columns, Mapping) else {}
    values: dict[str, list[Any]] = {stored_name(key): [] for key in columns}
    for row in rows:
        for key, value in row.items():
            values.setdefault(stored_name(key), []).append(value)
    if not values:
        raise ClientError(f'{table} does not exist, and no row tells its columns; pass columns={{"id": "int", ...}}')
    types = {}
    for name in values:
        try:
            types[name] = column_type(declared.get(name) or inferred_type(values[name]))
        except ValueError as error:
            raise ClientError(f"column {identifier(name)} of {table}: {error}; give its type in columns=") from None
    return types


def _create(
    connection: SnowflakeConnection,
    path: tuple[str, ...],
    types: Mapping[str, ColumnType],
    deployed: Iterable[Declared],
) -> None:
    """Any role may use it. One that a transform would make is that step's, which fits it to its query later."""
    database, schema, table = (qualified(*path[:length]) for length in (1, 2, 3))
    mark, role = _maker(path, deployed)
    definitions = ", ".join(f"{identifier(name)} {kind}" for name, kind in types.items())
    before = [name for name in rows_of(connection, "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()")[0].values() if name]
    statements = [
        f"CREATE DATABASE IF NOT EXISTS {database}",
        f"CREATE SCHEMA IF NOT EXISTS {schema}",
        f"CREATE TABLE {table} ({definitions}) CHANGE_TRACKING = TRUE COMMENT = {literal(mark)}",
        f"GRANT USAGE ON DATABASE {database} TO ROLE PUBLIC",
        f"GRANT ALL ON SCHEMA {schema} TO ROLE PUBLIC",
        f"GRANT OWNERSHIP ON TABLE {table} TO ROLE {role} COPY CURRENT GRANTS"
        if role
        else f"GRANT ALL ON TABLE {table} TO ROLE PUBLIC",
    ]
    if before:  # CREATE moves the session to what it makes
        statements.append(f"USE {'SCHEMA' if before[1:] else 'DATABASE'} {qualified(*before)}")
    for statement in statements:
        rows_of(connection, statement)


def _maker(path: tuple[str, ...], deployed: Iterable[Declared]) -> tuple[str, str | None]:
    """The mark and the role of the transform that makes this table."""
    for graph in (resource.inputs for resource in deployed if resource.token == TaskGraphSpec.token()):
        for step in (description_in(task["sql"]) for task in graph["tasks"].values()):
            if (
                isinstance(step, Transform)
                and step.owner
                and in_full(step.table, *parse_name(graph["database"])) == path
            ):
                return step.owner, graph.get(ROLE)
    return "", None


def _inserts(
    target: str, subject: str, rows: Sequence[Mapping[str, Any]], types: Mapping[str, ColumnType]
) -> Iterator[str]:
    """A column that a row leaves out gets its default."""
    names = list(types)
    for keys, alike in groupby(enumerate(rows, 1), lambda numbered: tuple(numbered[1])):
        chosen = [names[position_of(key, names, subject)] for key in keys]
        lines = []
        for number, row in alike:
            texts = []
            for name, value in zip(chosen, row.values(), strict=True):
                try:
                    texts.append(as_text(value, types[name]))
                except ValueError as error:
                    raise misfit(subject, number, name, value, error) from None
            lines.append(f"({literals(texts) or 'DEFAULT'})")
        into = f"INSERT INTO {target} ({identifiers(chosen or names[:1])})"
        if any(types[name].base in SEMI_STRUCTURED for name in chosen):  # which a VALUES clause cannot hold
            casts = (_cast(f"COLUMN{place}", types[name]) for place, name in enumerate(chosen, 1))
            into += f" SELECT {', '.join(casts)} FROM"
        yield from (f"{into} VALUES {', '.join(batch)}" for batch in batches(lines))


def _cast(column: str, kind: ColumnType) -> str:
    return f"PARSE_JSON({column}::VARCHAR)::{kind}" if kind.base in SEMI_STRUCTURED else f"{column}::VARCHAR::{kind}"
