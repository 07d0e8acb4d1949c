"""A pipeline's steps, ranked by their time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from piste.client.errors import ClientError
from piste.client.pipelines.handle import Handle
from piste.client.statements import Row, rows_of, use_warehouse
from piste.contract.audit import step_times

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

DEFAULT_DAYS = 30
MAX_DAYS = 365
_SLOWER_TIMES, _SLOWER_SECONDS = 1.5, 5


@dataclass(frozen=True)
class StepTime:
    """A step's time in the runs in which it had work. The medians leave out failures and corrections."""

    name: str
    runs: int
    seconds: float
    share: float  # of all steps' seconds
    median: float | None
    lately: float | None  # the median of its last five runs
    earlier: float | None  # and of those before
    slowed: bool


def read_step_times(connection: "SnowflakeConnection", handle: Handle, days: int) -> list[StepTime]:
    if not 1 <= days <= MAX_DAYS:
        raise ClientError(f"steps are ranked over 1 to {MAX_DAYS} days, not {days:,}; query the audit for more")
    handle.refuse_if_plain("ranking steps", "query TASK_HISTORY for its times")
    use_warehouse(connection, handle.warehouse)
    rows = rows_of(connection, step_times.query(handle.layout, days))
    total = sum(float(row["TOTAL"] or 0) for row in rows)
    return [_step_time(row, total) for row in rows]


def _step_time(row: Row, total: float) -> StepTime:
    seconds = float(row["TOTAL"] or 0)
    median, lately, earlier = (None if row[key] is None else float(row[key]) for key in ("USUAL", "LATELY", "EARLIER"))
    share = seconds / total if total else 0.0
    return StepTime(row["STEP"], row["RUNS"], seconds, share, median, lately, earlier, _has_slowed(row))


def _has_slowed(row: Row) -> bool:
    """Medians pass over a slow run or two, and a step that has always varied must also leave its own range."""
    if row["EARLIER_RUNS"] < step_times.LATEST or row["LATELY"] is None:
        return False
    earlier = float(row["EARLIER"])
    return float(row["LATELY"]) > max(earlier * _SLOWER_TIMES, earlier + _SLOWER_SECONDS, float(row["EARLIER_SLOW"]))
