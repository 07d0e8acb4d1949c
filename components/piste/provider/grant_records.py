"""Keeps, in the account, which grants each resource needs and which of them Piste made.

Snowflake neither counts a grant nor says why it was made, and one stack cannot read another's state. A record is the
comment of an unused file format beside the tables, since that needs no warehouse, and no reader sees or clones it.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from piste.contract.hashing import short_hash
from piste.provider.account import Account, Path
from piste.provider.errors import DeployError
from piste.specs.grants import Access
from piste.specs.marks import Mark, marked, split_comment
from piste.sql.quoting import literal, qualified

PREFIX = "PISTE$GRANTS_"
FORMAT = 1


@dataclass(frozen=True)
class Record:
    grants: dict[Access, bool]  # whether Piste made each
    mark: Mark | None


def record_name(stack: str, label: str) -> str:
    return PREFIX + short_hash(f"{stack} {label}", 12).upper()


def read_records(account: Account, databases: Iterable[str]) -> dict[Path, Record]:
    records: dict[Path, Record] = {}
    for database in sorted(set(databases)):
        for row in account.show(f"FILE FORMATS LIKE {literal(PREFIX + '%')}", (database,)):
            text, mark = split_comment(row["comment"])
            with suppress(ValueError, TypeError, KeyError):  # someone has written over it
                records[database, row["schema_name"], row["name"]] = Record(_grants(json.loads(text)), mark)
    return records


def save_record(account: Account, path: Path, record: Record | None) -> None:
    if record is None:
        account.run([f"DROP FILE FORMAT IF EXISTS {qualified(*path)}"])
        return
    text = json.dumps({"format": FORMAT, "grants": [[*grant, made] for grant, made in sorted(record.grants.items())]})
    comment = literal(marked(text, record.mark))
    account.run([f"CREATE OR REPLACE FILE FORMAT {qualified(*path)} TYPE = CSV COMMENT = {comment}"])


def _grants(stored: dict[str, list[list[str]]]) -> dict[Access, bool]:
    """A comment is text that a person can edit, so each entry is checked before it reaches SQL."""
    if int(str(stored["format"])) > FORMAT:
        raise DeployError("a later release has made grants in this database, so they were left alone; upgrade Piste")
    return {Access.checked(privilege, tuple(on), role): bool(made) for privilege, on, role, made in stored["grants"]}
