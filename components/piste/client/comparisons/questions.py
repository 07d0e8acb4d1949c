"""Asks about many tables in one statement, without letting one of them spoil it for the rest."""

from collections.abc import Mapping
from typing import TypeVar

from piste.client.errors import CANCELLED, ClientError
from piste.client.statements import Row, rows_of
from piste.connection import OpenConnection

K = TypeVar("K")


def ask_together(connection: OpenConnection, queries: Mapping[K, str]) -> dict[K, list[Row] | ClientError]:
    """The rows or the error of each query. All have the same columns."""
    keys = list(queries)
    if not keys:
        return {}
    parts = (f"SELECT {number} AS QUESTION, * FROM ({queries[key]})" for number, key in enumerate(keys))
    try:
        rows = rows_of(connection, "\nUNION ALL\n".join(parts))
    except ClientError as error:
        if error.code == CANCELLED or connection.is_closed():
            raise
        if len(keys) == 1:
            return {keys[0]: error}
        first, second = ({key: queries[key] for key in half} for half in (keys[::2], keys[1::2]))
        return ask_together(connection, first) | ask_together(connection, second)
    return {key: [row for row in rows if row["QUESTION"] == number] for number, key in enumerate(keys)}
