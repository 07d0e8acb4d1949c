"""The probes of a pipeline's or a dataset's policies, and what a table's policies carry from one deploy to the next."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from piste.specs.base import Spec
from piste.sql.policies import masked_columns, with_mask, with_row_access
from piste.sql.quoting import identifier, parse_name
from piste.sql.tables import TableProperties


class PolicyProbesSpec(Spec):
    """A view that lists those of the policies which hide something from the role that reads it."""

    kind: ClassVar[str] = "PolicyProbes"

    masks: tuple[str, ...] = ()
    row_access: tuple[str, ...] = ()


def renamed(properties: TableProperties, renames: Mapping[str, str]) -> TableProperties:
    """With its policies on the columns' new names. `renames` has each one's former name, both as SQL."""
    names = {parse_name(former)[0]: parse_name(name)[0] for name, former in renames.items()}

    def now(columns: list[str]) -> list[str]:
        return [names.get(name, name) for name in columns]

    columns = {names.get(name, name): each for name, each in properties.columns.items()}
    return replace(
        properties,
        columns={name: replace(each, mask_using=now(each.mask_using)) for name, each in columns.items()},
        row_access={policy: now(arguments) for policy, arguments in properties.row_access.items()},
    )


def with_policies_kept(
    new: TableProperties, old: TableProperties, kept: Collection[str], dropped: Collection[str] = ()
) -> TableProperties:
    """The rows stay when a declaration changes, so a policy stays until something says that it may go.

    A declared one goes with its argument, unless its column is only `kept`. An inherited one goes once that column or
    table is declared safe, or the one that it came from. `kept` and `dropped` name columns as in SQL.
    """
    for name in masked_columns(old):
        was, now = old.of(name), new.of(name)
        is_released = now.safe and now.mask_from in ("", was.mask_from)
        stays = identifier(name) in kept or (was.mask_from and identifier(name) not in dropped)
        if stays and not (now.mask or is_released):
            new = with_mask(new, name, was)
    is_released = new.rows_safe and new.rows_from in ("", old.rows_from)
    if old.row_access and old.rows_from and not (new.row_access or is_released):
        new = with_row_access(new, old)
    return new


def policy_changes(old: TableProperties, new: TableProperties) -> Iterator[tuple[str, str, str, str]]:
    """Each as its column, or none for the rows, the policy before and after, and where the new one comes from."""
    for name in dict.fromkeys([*masked_columns(old), *masked_columns(new)]):
        before, after = (each.of(name).mask_clause(name) for each in (old, new))
        if before != after:
            yield name, before, after, new.of(name).mask_from
    if old.row_access != new.row_access:
        yield "", old.row_access_clause(), new.row_access_clause(), new.rows_from
