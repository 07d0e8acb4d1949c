"""What a run costs: its statements, the rows that it writes, its time, and a model of its credits."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest.mock import patch

from piste.local.sql import writes
from piste.reports.review.billing import billed_seconds
from piste.testing.accounts import Served

HISTORY_LIMIT = 10_000
# The model of credits; docs/performance.md says what these rest on.
STATEMENT_SECONDS = 0.5
PYTHON_SECONDS = 2
AT_ONCE = 4
AUTO_SUSPEND_SECONDS = 60


class Statement(NamedTuple):
    session: int
    text: str


@dataclass(frozen=True)
class Cost:
    statements: list[Statement]
    written: Counter[tuple[str, ...]]  # rows, by table
    seconds: float

    @property
    def rows(self) -> int:
        return self.written.total()

    def credits(self, cold_python_seconds: float) -> float:
        """On an X-Small warehouse that resumes for this run alone."""
        if not self.statements:
            return 0.0
        starts = sum(each.text.startswith("CALL") and "RUN_STEP" in each.text for each in self.statements)
        busy = (len(self.statements) * STATEMENT_SECONDS + starts * PYTHON_SECONDS) / AT_ONCE
        return billed_seconds([(0, busy + (cold_python_seconds if starts else 0))], AUTO_SUSPEND_SECONDS) / 3600


def totals(runs: Sequence[Cost]) -> tuple[int, int, float]:
    return sum(len(run.statements) for run in runs), sum(run.rows for run in runs), sum(run.seconds for run in runs)


def measure(served: Served, action: Callable[[], object]) -> Cost:
    """Counts every session's statements but those of `served.connection`, which asks."""
    since, started = served.account.clock.now(), time.perf_counter()
    with _rows_written() as rows:
        action()
    seconds = time.perf_counter() - started
    found = served.connection.cursor().execute(
        f"select session_id, query_text from table(information_schema.query_history(result_limit => {HISTORY_LIMIT})) "
        "where start_time >= %s::timestamp_tz and session_id <> %s order by start_time",
        (since.isoformat(), served.connection.session_id),
    )
    return Cost([Statement(*row) for row in found], sum(rows, Counter()), seconds)


@contextmanager
def _rows_written() -> Iterator[list[Counter[tuple[str, ...]]]]:
    """Counts where the account stores rows, since its query history lacks those of COPY and CREATE TABLE AS."""
    rows, stage = list[Counter[tuple[str, ...]]](), writes.stage

    def counting(context: Any, table: Any, *arguments: Any, **options: Any) -> Any:
        counts = stage(context, table, *arguments, **options)
        if context.session.query.type != "CREATE_TABLE":  # a clone, for which Snowflake copies no rows
            rows.append(Counter({table.entry.path: counts[writes.INSERTED] + counts.get(writes.UPDATED, 0)}))
        return counts

    with patch.object(writes, "stage", counting):
        yield rows
