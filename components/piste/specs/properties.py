"""What a table's properties carry from one deploy to the next."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Literal

from piste.sql.quoting import parse_name
from piste.sql.tables import TableProperties

Lifespan = Literal["transient", "permanent", "missing"]
FOUND = "Set by Piste: what a refresh found, if that is not what was declared."


def formers_in(renamed_columns: Mapping[str, str]) -> dict[str, str]:
    """A spec's renames, with stored names."""
    return {parse_name(name)[0]: parse_name(former)[0] for name, former in renamed_columns.items()}


def under_new_names(old: TableProperties, renamed_columns: Mapping[str, str]) -> TableProperties:
    names = {former: name for name, former in formers_in(renamed_columns).items() if name not in old.columns}

    def now(arguments: list[str]) -> list[str]:
        return [names.get(name, name) for name in arguments]

    return replace(
        old,
        columns={names.get(name, name): replace(it, mask_using=now(it.mask_using)) for name, it in old.columns.items()},
        row_access={policy: now(arguments) for policy, arguments in old.row_access.items()},
    )


def covers(found: TableProperties, declared: TableProperties) -> bool:
    """Whether a table that has `found` has all that is declared."""
    pairs: list[tuple[Any, Any]] = [(replace(found, columns={}), replace(declared, columns={}))]
    pairs += [(found.of(name), column) for name, column in declared.columns.items()]
    return all(
        getattr(wanted, each.name) in (getattr(has, each.name), getattr(type(wanted)(), each.name))
        for has, wanted in pairs
        for each in fields(wanted)
    )


def lifespan_in(row: Mapping[str, Any]) -> Lifespan:
    """From a row of SHOW TABLES, or an empty one."""
    if not row:
        return "missing"
    return "transient" if row["kind"] == "TRANSIENT" else "permanent"


def unless_declared(found: Lifespan, declared: TableProperties) -> Lifespan | None:
    return None if found == _lifespan(declared) else found


def refuse_new_lifespan(table: str, old: TableProperties, found: Lifespan | None, new: TableProperties) -> None:
    """Raises ValueError."""
    if old.transient != new.transient and found not in ("missing", _lifespan(new)):
        raise ValueError(lifespan_refusal(table, transient=new.transient))


def lifespan_refusal(table: str, *, transient: bool) -> str:
    wanted = "transient" if transient else "permanent"
    return (
        f"Snowflake cannot make the table {table} {wanted}, and Piste replaces no table. Undo the change of "
        f"transient=, or declare a table of another name and copy the rows to it. If this one is {wanted} already "
        "or does not exist, run `pulumi up --refresh`"
    )


def _lifespan(properties: TableProperties) -> Lifespan:
    return "transient" if properties.transient else "permanent"
