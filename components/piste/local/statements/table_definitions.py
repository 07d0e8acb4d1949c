"""The statement that creates a table or view again, with its tags and policies."""

from collections.abc import Iterable, Sequence

from piste.local.core import protection
from piste.local.core.catalog import Entry
from piste.local.core.keys import UNNAMED, Key, parent_of, table_keys
from piste.local.core.session import Session
from piste.local.core.storage import TableColumn, stored_columns
from piste.local.statements.inspection import identity_of
from piste.local.syntax.parsing import display


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def comment_of(entry: Entry) -> str:
    return f" COMMENT={quoted(entry.comment)}" if entry.comment else ""


def _is_disclosed(session: Session, applied: Entry) -> bool:
    rights = session.rights
    return rights.has_global(f"APPLY {applied.kind}") and rights.sees(applied)


def tag_list(session: Session, tags: Sequence[Sequence[str]]) -> str:
    found = [(tag, value) for id_, value in tags if (tag := session.engine.catalog.by_id(id_))]
    return ", ".join(
        f"{tag.full_name}={quoted(value)}" if _is_disclosed(session, tag) else "#UNKNOWN_TAG='#UNKNOWN_VALUE'"
        for tag, value in sorted(found, key=lambda pair: pair[0].name)
    )


def with_tags(session: Session, tags: Sequence[Sequence[str]]) -> str:
    listed = tag_list(session, tags)
    return f" WITH TAG ({listed})" if listed else ""


def _names(names: Iterable[str]) -> str:
    return f"({', '.join(display([name]) for name in names)})"


def _with_policy(session: Session, policy: Entry) -> str:
    return f" WITH {policy.kind} {policy.full_name if _is_disclosed(session, policy) else '#UNKNOWN_POLICY'}"


def table_definition(session: Session, entry: Entry, name: str) -> str:
    properties, columns = entry.properties, stored_columns(entry)
    lines = [_column(session, entry, column) for column in columns]
    lines += [_key(session, entry, key) for key in table_keys(session, entry)]
    listed = "(\n" + ",\n".join(f"\t{line}" for line in lines) + "\n)"
    if rows := protection.row_policy_of(session.engine.catalog, entry, columns):
        listed += f"{_with_policy(session, rows.policy)} ON {_names(rows.columns)}"
    listed += with_tags(session, entry.tags) + comment_of(entry)
    cluster = f" cluster by {properties['cluster_by']}" if properties.get("cluster_by") else ""
    if entry.kind == "TABLE":
        kind = "TEMPORARY TABLE" if entry.temporary else "TRANSIENT TABLE" if properties.get("transient") else "TABLE"
        return f"create or replace {kind} {name}{cluster} {listed};"
    if entry.kind == "DYNAMIC TABLE":
        lag = "DOWNSTREAM" if properties["lag"] is None else f"'{properties['lag']} seconds'"
        listed += f" target_lag = {lag} refresh_mode = {properties.get('REFRESH_MODE', 'AUTO')}"
        listed += f" initialize = {properties.get('INITIALIZE', 'ON_CREATE')}"
        listed += f" warehouse = {display([properties['warehouse']])}"
    modifier = "secure " if properties.get("secure") else "transient " if properties.get("transient") else ""
    return f"create or replace {modifier}{entry.kind.lower()} {name}{listed}{cluster} as {properties['query']};"


def _column(session: Session, entry: Entry, column: TableColumn) -> str:
    text = display([column.name])
    if entry.kind == "TABLE":
        default = f"DEFAULT {column.default}" if column.default else identity_of(column)
        text = " ".join(filter(None, [text, str(column.type), "" if column.nullable else "NOT NULL", default]))
    # The documentation promises no word of a mask that a tag brings.
    for mask in protection.masks_of(session.engine.catalog, entry, column, by_tags=False):
        text += _with_policy(session, mask.policy)
        text += f" USING {_names(mask.columns)}" if len(mask.columns) > 1 else ""
    text += with_tags(session, column.tags)
    return f"{text} COMMENT {quoted(column.comment)}" if column.comment else text


def _key(session: Session, table: Entry, key: Key) -> str:
    text = f"{key.kind.lower()} {_names(key.columns)}"
    if not key.name.startswith(UNNAMED):
        text = f"constraint {display([key.name])} {text}"
    if parent := parent_of(session, table, key):
        text += f" references {parent[0].full_name}{_names(parent[1].columns)}"
    return f"{text} rely" if key.rely else text
