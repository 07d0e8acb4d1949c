"""The record of the keys that an Upsert with a timestamp has deleted, and when.

A table is known by when it was made, so it keeps its deletes through a rename, and loses them when it is dropped.
Each table also has one row without a key, its heading, which says how the last write left it.
A key that a policy protects is held as digests, and stays so if the policy goes.
"""

from datetime import datetime

from ..sql.binding import constant
from ..sql.quoting import identifiers, literal
from .descriptions import Write
from .layout import DELETES, Layout

COLUMNS = {
    "TARGET": "VARCHAR",  # as it was last called, since two tables may have been made in the same instant
    "TARGET_CREATED_AT": "TIMESTAMP_LTZ",
    "KEY_VALUES": "ARRAY",
    "DELETED_AT": "VARIANT",  # of the type of the write's timestamp
    "COLUMN_NAMES": "VARCHAR",  # in a heading: the key's and the timestamp's, as JSON
    "LEFT_EMPTY": "BOOLEAN",  # in a heading: so that a table which deletes have emptied does not pass for truncated
    "DIGESTS": "VARCHAR",  # in a heading, if KEY_VALUES holds those: the kinds of type that they were made from
    "RECORDED_AT": "TIMESTAMP_LTZ",
    "FORMAT": "NUMBER",
}


def are_remembered(write: Write | None) -> bool:
    return write is not None and {"timestamp", "delete_when"} <= write.options.keys()


def of_table(name: str, created_at: datetime) -> str:
    return f"TARGET = {literal(name)} AND TARGET_CREATED_AT = {constant(created_at)}"


def headings(layout: Layout, created_at: datetime) -> str:
    """Those of the tables that were made then, the latest first."""
    return (
        f"SELECT TARGET, COLUMN_NAMES, LEFT_EMPTY, DIGESTS, RECORDED_AT FROM {layout.name(DELETES)} "
        f"WHERE KEY_VALUES IS NULL AND TARGET_CREATED_AT = {constant(created_at)} ORDER BY RECORDED_AT DESC"
    )


def forget(layout: Layout, name: str, created_at: datetime) -> str:
    return f"DELETE FROM {layout.name(DELETES)} WHERE {of_table(name, created_at)}"


def keep_while_empty(layout: Layout, name: str, created_at: datetime) -> str:
    """So that the next write does not take an empty table for one that was truncated."""
    return (
        f"UPDATE {layout.name(DELETES)} SET LEFT_EMPTY = TRUE WHERE KEY_VALUES IS NULL AND {of_table(name, created_at)}"
    )


def rename(layout: Layout, former: str, name: str, created_at: datetime) -> str:
    return f"UPDATE {layout.name(DELETES)} SET TARGET = {literal(name)} WHERE {of_table(former, created_at)}"


def copy(source: str, target: str, name: str, created_at: datetime) -> str:
    """From one table of deletes to another."""
    names = identifiers(COLUMNS)
    return f"INSERT INTO {target} ({names}) SELECT {names} FROM {source} WHERE {of_table(name, created_at)}"
