"""Changes the columns of a table that a transform made, so that they fit its query.

Only the kind of a query's type is known, and not how large its values get, so the values decide what is a loss.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from ...contract.conversions.columns import Protected, Retyping
from ...contract.descriptions import Transform
from ...sql import column_changes
from ...sql.clustering import ClusteringKey
from ...sql.column_types import comparable, is_declarable, is_structured
from ...sql.errors import StepFailed
from ...sql.quoting import identifier, identifiers, qualified
from ..task_run import Run
from .policies import attach_missing

MAX_DIGITS = 38


class WouldLose(StepFailed):
    """A change of a column that needs consent."""

    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what}; {advice}")
        self.what = what


def fit(
    run: Run, step: Transform, returned: Mapping[str, str], live: Mapping[str, str], key: ClusteringKey | None
) -> dict[str, str]:
    """Alters the columns, and returns their types afterwards. Every refusal comes before the first change.

    `key` is the table's, if the step declares one.
    """
    live = _with_renames_undone(run, step, returned, live, key)
    table, stored = step.table, column_changes.own_types(live)
    holders = {column: column_changes.holder(column, live) or column for column in stored}
    changes = {
        column: change
        for column, kind in stored.items()
        if column in returned and (change := _change(run, step, column, holders[column], kind, returned[column]))
    }
    for column in (column for column in changes if changes[column] == "lossy" and not is_declarable(returned[column])):
        raise StepFailed(
            f"column {column} of {table} is {stored[column]}, but the query now returns {returned[column]}, to which "
            "its values cannot be converted; undo that, give the column another name, or set it to NULL in every row"
        )
    if changes and not step.allow_data_loss:
        _refuse_losses(run, table, changes, stored, returned)
    added = {column: kind for column, kind in returned.items() if column not in stored}
    statements = [statement for column in stored for statement in column_changes.restore(table, column, live)]
    if added:
        statements += column_changes.add(table, added, step.properties.of)
    for column, change in changes.items():
        names = qualified(*run.layout.locate(table)), column, holders[column]
        types, declared = (stored[column], returned[column]), step.properties.of(column)
        retyping = Retyping(*names, *types, lossy=change != "safe", declared=declared)
        statements += _retype(run, replace(retyping, has_row_access=bool(step.properties.row_access)))
    syncs = step.on_schema_change == "sync"
    unreturned = [
        name for name in (stored if syncs else run.position.columns) if name in stored and name not in returned
    ]
    drops = syncs or step.allow_data_loss
    if drops:
        statements += [column_changes.drop(table, column) for column in unreturned]
    elif unreturned:
        run.warnings.append(
            f"kept {identifiers(unreturned)} in {table}, though the query no longer returns it; new rows have NULL "
            "there. To drop it, pass allow_data_loss=True"
        )
    if key and (statements or not key.parts):
        moving = [*changes, *(unreturned if drops else ())]
        statements = [*key.freeing(moving), *statements, *key.becoming(step.properties.cluster_by)]
    for statement in statements:
        run.alter(statement)
    if returned.keys() - run.position.columns:  # also if an attempt has added them and was cut short
        attach_missing(run, qualified(*run.layout.locate(table)), step.properties, [*stored, *added])
    run.on_success["columns"] = [*returned, *(() if drops else unreturned)]
    return {column: kind if column in changes else stored.get(column, kind) for column, kind in returned.items()}


def stores_exactly(returned: Mapping[str, str], stored: Mapping[str, str]) -> bool:
    """Whether each of the query's values is in the table what it was in the query, and can be compared as it is."""
    return all(
        _plain(kind) == _plain(stored[column]) and comparable(column, kind) == column
        for column, kind in returned.items()
    )


def has_rows(run: Run, table: str) -> bool:
    return bool(run.account.run(f"SELECT 1 FROM {table} LIMIT 1"))


def is_same_kind(one: str, other: str) -> bool:
    return _kind(one) == _kind(other)


def is_same_type(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _plain(column_type: str) -> str:
    """The type without a size that can only refuse a value, or that is the default."""
    if not is_declarable(column_type):
        return _kind(column_type)
    if _kind(column_type) == "NUMBER":
        return f"NUMBER(38,{_scale(column_type)})"
    return _kind(column_type) if _kind(column_type) in ("VARCHAR", "BINARY") else column_type.removesuffix("(9)")


def _with_renames_undone(
    run: Run, step: Transform, returned: Mapping[str, str], live: Mapping[str, str], key: ClusteringKey | None
) -> dict[str, str]:
    """Gives a column its former name when the query returns that again. Under `*`, a deploy cannot tell."""
    found, renamed = dict(live), run.position.renamed | step.renamed
    for name, former in renamed.items():
        if former in returned and former not in found and name in found and name not in returned:
            for statement in [*(key.freeing([name]) if key else ()), column_changes.rename(step.table, name, former)]:
                run.alter(statement)
            found[former] = found.pop(name)
    run.on_success["renamed"] = {name: former for name, former in renamed.items() if name in found}
    return found


def _retype(run: Run, change: Retyping) -> list[str]:
    try:
        statements = change.statements(run.account.run)
    except Protected as error:
        raise StepFailed(str(error)) from None
    if misfits := change.misfits(run.account.run):
        run.warnings.append(misfits)
    return statements


def _change(run: Run, step: Transform, column: str, holder: str, stored: str, returned: str) -> str | None:
    """None if the column can stay as it is, or else "safe", "empty" or "lossy"."""
    if _always_fits(returned, stored):
        return None
    if widened := _misfit(holder, stored, returned):
        return "lossy" if _has_row(run, step.table, widened) else "safe"
    # A query's NULL is described as text, and its 0 as a number even beside yesterday's FLOAT.
    misfit = _misfit(column, returned, stored) or f"{identifier(column)} IS NOT NULL"
    if column not in step.added and not _has_row(run, f"(\n{step.sql}\n)", misfit):
        return None
    # An empty column may take any type.
    return "lossy" if _has_row(run, step.table, f"{identifier(holder)} IS NOT NULL") else "empty"


def _always_fits(source: str, target: str) -> bool:
    if _kind(source) == _kind(target) == "NUMBER":
        return _scale(source) <= _scale(target)
    return _kind(source) == _kind(target) or (source, _kind(target)) == ("DATE", "TIMESTAMP_NTZ")


def _misfit(column: str, source: str, target: str) -> str | None:
    """If the target is a wider kind of type, the test for a value that it would not keep even so."""
    if _kind(source) == "NUMBER" and _kind(target) in ("NUMBER", "FLOAT"):
        digits = column_changes.FLOAT_DIGITS - _scale(source) if target == "FLOAT" else MAX_DIGITS - _scale(target)
        return f"ABS({identifier(column)}) > {10 ** max(digits, 0) - 1}"
    return "FALSE" if _always_fits(source, target) else None


def _has_row(run: Run, source: str, test: str) -> bool:
    return bool(run.execute(f"SELECT 1 FROM {source} WHERE {test} LIMIT 1"))


def _refuse_losses(
    run: Run, table: str, changes: Mapping[str, str], stored: Mapping[str, str], returned: Mapping[str, str]
) -> None:
    for column in (column for column, change in changes.items() if change == "lossy"):
        raise WouldLose(
            f"column {column} of {table} is {stored[column]}, but the query now returns {returned[column]}",
            "undo that, or pass allow_data_loss=True to convert the values that fit and lose the others",
        )
    if widened := next((column for column, change in changes.items() if change == "safe"), None):
        path = run.layout.locate(table)
        if stream := column_changes.stream_on(path, run.account.run(f"SHOW STREAMS IN DATABASE {qualified(path[0])}")):
            problem = column_changes.UPSETS_STREAM.format(column=widened, table=table, stream=stream)
            raise WouldLose(problem, "pass allow_data_loss=True to accept that")


def _kind(column_type: str) -> str:
    """The type without its size. A vector's dimension and a structure's members are part of the kind."""
    head, _, inside = column_type.partition("(")
    if head.startswith("INTERVAL"):
        return re.sub(r"\([\d, ]+\)", "", column_type)
    if head != "VECTOR" and not is_structured(column_type):
        return head
    return head.upper() + re.sub(r"\s|(?<=VARCHAR)\(\d+\)|(?<=BINARY)\(\d+\)", "", inside)


def _scale(number_type: str) -> int:
    return int(number_type.rpartition(",")[2].rstrip(")"))
