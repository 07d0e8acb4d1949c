"""What `on_schema_change=` and declared types refuse or leave out, before a table or view is made to fit its query."""

from collections.abc import Mapping

from ...contract.descriptions import Transform
from ...sql.column_changes import own_types
from ...sql.errors import StepFailed
from ...sql.quoting import identifier, identifiers
from ..task_run import Run
from .target_columns import has_rows, is_same_kind, is_same_type


def require_declared(returned: Mapping[str, str], declared: Mapping[str, str]) -> None:
    """The query must return just those columns, each with its kind of type. Sizes may differ."""
    changed = [name for name in returned if name in declared and not is_same_kind(returned[name], declared[name])]
    if found := _differences(returned, declared, changed, "declared"):
        raise StepFailed(f"the query differs from the declared columns: {found}; change one of the two")


def require_same_declaration(run: Run, step: Transform) -> None:
    """Under "fail", rows that were written with other declared columns need a rebuild. A rename changes nothing."""
    if not (step.on_schema_change == "fail" and step.columns and step.declared and run.position.columns):
        return
    names = {former: name for name, former in step.declared.former_columns.items()}
    written = {names.get(name, name): "" for name in run.position.columns}
    if (found := _differences(step.columns, written, [], "in its rows")) and has_rows(run, step.table):
        raise _refusal(step, found)


def columns_to_write(run: Run, step: Transform, returned: Mapping[str, str], live: Mapping[str, str]) -> dict[str, str]:
    """Under "ignore" and "fail", those of the query's columns that the table has. An empty table takes any."""
    stored = own_types(live)
    kept = {name: kind for name, kind in returned.items() if name in stored}
    if step.on_schema_change == "fail":
        changed = [name for name in kept if not is_same_type(kept[name], stored[name])]
        found = _differences(returned, stored, changed, "in the table")
    else:
        found = _differences(kept, stored, [], "in the table")
    if not (found or kept != returned) or not has_rows(run, step.table):
        return dict(returned)
    if found:
        raise _refusal(step, found)
    new = identifiers(name for name in returned if name not in kept)
    run.warnings.append(f"left {new} out of {step.table}, since on_schema_change is 'ignore'; `piste rebuild` adds it")
    return kept


def _refusal(step: Transform, found: str) -> StepFailed:
    rule = f"on_schema_change is {step.on_schema_change!r}"
    return StepFailed(f"the query differs from {step.table}, and {rule}: {found}; undo that, or use `piste rebuild`")


def _differences(returned: Mapping[str, str], other: Mapping[str, str], changed: list[str], where: str) -> str:
    found = [f"{identifier(name)} is not {where}" for name in returned if name not in other]
    found += [f"{identifier(name)} is not returned" for name in other if name not in returned]
    found += [f"{identifier(name)} is {returned[name]} and not {other[name]}" for name in changed]
    return ", ".join(found)
