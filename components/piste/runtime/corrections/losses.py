"""Refuses a rebuild that would lose what only the table has. It compares the rows, before any of them changes."""

from collections.abc import Sequence

from ...contract.corrections import reads_itself
from ...contract.descriptions import Transform
from ...sql.errors import StepFailed
from ...sql.quoting import identifier, parse_name
from ...wording import counted
from ..task_run import Run
from .aside import Aside


def is_same_logic(run: Run, step: Transform) -> bool:
    """Whether the rebuild should make every row again just as it is."""
    assert step.declared
    return not run.position.held and not set(run.position.logic).isdisjoint(step.declared.logic)


def refusal(run: Run, what: str) -> StepFailed:
    assert run.state.correction
    return StepFailed(
        f"{what}; no row has changed. To accept that, use `{run.state.correction.command} --allow-data-loss`"
    )


def refuse_lost_columns(run: Run, step: Transform, unfilled: Sequence[str], own: Sequence[str]) -> None:
    """`own` are those of the columns that the step once filled, which its own `allow_data_loss` covers."""
    assert run.state.correction
    for column in () if run.state.correction.allow_data_loss else unfilled:
        if step.allow_data_loss and column in own:
            continue
        if run.account.run(f"SELECT 1 FROM {step.table} WHERE {identifier(column)} IS NOT NULL LIMIT 1"):
            raise refusal(run, f"the values of {identifier(column)} would be lost, since the query does not return it")


def refuse_lost_rows(aside: Aside, step: Transform, is_same: bool) -> None:
    run, correction = aside.run, aside.run.state.correction
    assert correction
    # What a corrected table above it no longer gives is meant to go.
    if correction.allow_data_loss or (run.position.held and step.step in correction.whole_sources):
        return
    # Other logic may change every row. Their number tells only if the sources still have all that they ever had.
    if lost := _lost(aside, step, by_count=not is_same and step.step in correction.whole_sources):
        raise refusal(run, f"{lost} would be lost, which today's logic does not make from what the sources have now")


def _lost(aside: Aside, step: Transform, by_count: bool) -> str:
    write = step.strategy
    key = [parse_name(column)[0] for column in write.key]
    if write.strategy == "Scd2":
        valid_from = parse_name(str(write.options.get("valid_from", "VALID_FROM")))[0]
        # Other logic may find fewer changes in the same rows, but only the user knows that.
        count, noun = aside.values_lacking([*key, valid_from]), "version"
    elif key:
        count, noun = aside.values_lacking(key), "partition" if write.strategy == "OverwritePartition" else "key"
    elif write.strategy == "Overwrite" and not reads_itself(step):
        return ""
    else:
        count, noun = aside.rows_fewer() if by_count else aside.rows_lacking(aside.types), "row"
    return counted(count, noun) if count > 0 else ""
