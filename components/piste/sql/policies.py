"""Reads and changes the masking and row access policies on a table or a view. They are in its `TableProperties`."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from .quoting import identifier, literal, parse_name, qualified
from .scanning import tokens
from .tables import ColumnProperties, TableProperties

MASKING, ROW_ACCESS = "MASKING POLICY", "ROW ACCESS POLICY"

Query = Callable[[str], Sequence[Any]]


def kinds_of(properties: TableProperties) -> dict[str, str]:
    """The kind of each of its policies."""
    masks = {column.mask: MASKING for column in properties.columns.values() if column.mask}
    return masks | dict.fromkeys(properties.row_access, ROW_ACCESS)


def are_mentioned(properties: TableProperties) -> bool:
    """Whether it has a policy, or is declared to need none."""
    return bool(kinds_of(properties)) or properties.rows_safe or any(each.safe for each in properties.columns.values())


def masked_columns(properties: TableProperties) -> list[str]:
    return [name for name, column in properties.columns.items() if column.mask]


def with_mask(properties: TableProperties, name: str, like: ColumnProperties) -> TableProperties:
    """With the column masked, or not, as `like` is."""
    column = replace(
        properties.of(name), mask=like.mask, mask_using=like.mask_using, mask_from=like.mask_from, safe=like.safe
    )
    return replace(
        properties, columns={key: each for key, each in (properties.columns | {name: column}).items() if each}
    )


def with_row_access(properties: TableProperties, like: TableProperties) -> TableProperties:
    return replace(properties, row_access=like.row_access, rows_from=like.rows_from, rows_safe=like.rows_safe)


def references(query: Query, table: str, keyword: str = "TABLE") -> Sequence[Any]:
    """The rows of POLICY_REFERENCES. Snowflake answers a role that has no privilege on any of them with an error."""
    return query(references_of(table, keyword))


def references_of(table: str, keyword: str) -> str:
    function = qualified(*parse_name(table)[:-2], "INFORMATION_SCHEMA", "POLICY_REFERENCES")
    domain = "view" if keyword.endswith("VIEW") else "tag" if keyword == "TAG" else "table"
    return f"SELECT * FROM TABLE({function}(REF_ENTITY_NAME => {literal(table)}, REF_ENTITY_DOMAIN => '{domain}'))"


def policy_in(reference: Any) -> str:
    return qualified(reference["POLICY_DB"], reference["POLICY_SCHEMA"], reference["POLICY_NAME"])


def arguments_in(reference: Any) -> list[str]:
    """The columns that a row access policy is given. Snowflake does not promise those of a conditional mask."""
    return list(json.loads(reference["REF_ARG_COLUMN_NAMES"] or "[]"))


def attached(query: Query, table: str, keyword: str = "TABLE", ours: TableProperties | None = None) -> TableProperties:
    """The policies that are set on it, and that the role may apply. `table` has its database.

    A mask that Piste has put there, by `ours`, is taken to have the further columns that it was given then.
    """
    masks, rows = {}, {}
    for row in references(query, table, keyword):
        policy, name = policy_in(row), row["REF_COLUMN_NAME"]
        if row["POLICY_KIND"] == "ROW_ACCESS_POLICY":
            rows[policy] = arguments_in(row)
        elif row["POLICY_KIND"] == "MASKING_POLICY" and not row["TAG_NAME"]:
            using = ours.of(name).mask_using if ours and ours.of(name).mask == policy else []
            masks[name] = ColumnProperties(mask=policy, mask_using=using)
    return TableProperties(columns=masks, row_access=rows)


def attaching(subject: str, wanted: TableProperties, live: TableProperties, columns: Collection[str]) -> list[str]:
    """The statements that set what it lacks, as far as it has the columns. One policy replaces another at once.

    `subject` is as in `TABLE a.b`.
    """
    statements = []
    if wanted.row_access != live.row_access and can_have_row_access(wanted, columns):
        dropping = "".join(f"DROP {ROW_ACCESS} {policy}, " for policy in live.row_access)
        statements.append(f"ALTER {subject} {dropping}ADD {wanted.row_access_clause()}")
    for name in masked_columns(wanted):
        column = wanted.of(name)
        if column.mask_clause(name) != live.of(name).mask_clause(name) and {name, *column.mask_using} <= {*columns}:
            statements.append(f"ALTER {subject} MODIFY COLUMN {identifier(name)} SET {column.mask_clause(name)} FORCE")
    return statements


def can_have_row_access(wanted: TableProperties, columns: Collection[str]) -> bool:
    return any({*names} <= {*columns} for names in wanted.row_access.values())


def detaching(subject: str, wanted: TableProperties, live: TableProperties, ours: TableProperties) -> list[str]:
    """The statements that take off what Piste has put on, by `ours`, and is no longer wanted."""
    statements = [
        f"ALTER {subject} MODIFY COLUMN {identifier(name)} UNSET {MASKING}"
        for name in masked_columns(live)
        if live.of(name).mask == ours.of(name).mask and not wanted.of(name).mask
    ]
    unwanted = () if wanted.row_access else live.row_access.keys() & ours.row_access.keys()
    return statements + [f"ALTER {subject} DROP {ROW_ACCESS} {policy}" for policy in unwanted]


def argument_types(query: Query, policy: str, kind: str) -> list[str]:
    """The types in its signature, without their sizes."""
    signature = query(f"DESCRIBE {kind} {policy}")[0]["signature"]
    words = [token[0] for token in tokens(signature)]
    depth, types = 0, []
    for place, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if depth == 1 and word in ("(", ","):
            types.append(words[place + 2].upper())
    return types
