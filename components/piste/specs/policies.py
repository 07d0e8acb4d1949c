"""The probes of a pipeline's or a dataset's policies, and what a table's policies carry from one deploy to the next."""

from collections.abc import Collection, Iterator
from typing import ClassVar

from piste.specs.base import Spec
from piste.sql.policies import masked_columns, with_mask, with_row_access
from piste.sql.quoting import identifier
from piste.sql.tables import TableProperties


class PolicyProbesSpec(Spec):
    """A view that lists those of the policies which hide something from the role that reads it."""

    kind: ClassVar[str] = "PolicyProbes"

    masks: tuple[str, ...] = ()
    row_access: tuple[str, ...] = ()


def with_policies_kept(new: TableProperties, old: TableProperties, declared: Collection[str]) -> TableProperties:
    """A table's new properties, with the policies that must stay.

    The rows stay when a declaration changes, so a policy stays until something says that it may go.
    A declared one goes with its argument, unless its column is no longer among the `declared`, which are named as in
    SQL if they are known. An inherited one goes once its column or table is declared safe, or its source.
    """
    for name in masked_columns(old):
        was, now = old.of(name), new.of(name)
        is_released = now.safe and now.mask_from in ("", was.mask_from)
        stays = was.mask_from or (declared and identifier(name) not in declared)
        if stays and not (now.mask or is_released):
            new = with_mask(new, name, was)
    is_released = new.rows_safe and new.rows_from in ("", old.rows_from)
    if old.row_access and old.rows_from and not (new.row_access or is_released):
        new = with_row_access(new, old)
    return new


def policy_changes(old: TableProperties, new: TableProperties) -> Iterator[tuple[str, str, str, str]]:
    """The policies that differ.

    Each as its column, or none for the rows, the policy before and after, and where the new one comes from.
    """
    for name in dict.fromkeys([*masked_columns(old), *masked_columns(new)]):
        before, after = (each.of(name).mask_clause(name) for each in (old, new))
        if before != after:
            yield name, before, after, new.of(name).mask_from
    if old.row_access != new.row_access:
        yield "", old.row_access_clause(), new.row_access_clause(), new.rows_from
