"""What the account knows that a preview does not: how long runs have taken, and its warehouses."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from piste.client.errors import ClientError
from piste.client.pipelines.handle import Handle
from piste.client.stack.stacks import Stack
from piste.client.statements import rows_of, use_warehouse
from piste.connection import ConnectionFailed, OpenConnection
from piste.contract.audit import runs as recorded
from piste.reports.review.billing import MONTHS
from piste.reports.review.versions import in_any_graph
from piste.reports.review.warehouses import Settings

DAYS = 30
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class History:
    """A pipeline's last DAYS days, of which its audit covers `days`."""

    runs: int
    days: float
    task_seconds: Mapping[str, float]  # the mean of each
    run_seconds: float | None = None  # the median of the runs that succeeded with no wait for a retry
    idle_runs: int = 0  # those of `runs` that started no step, and are in none of the times above
    idle_seconds: float = 0
    runs_with_files: int = 0
    files: int = 0

    def a_month(self, count: float) -> float:
        return count / max(1, self.days) * 365 / MONTHS


@dataclass
class Usage:
    """`problems` may name hosts and users, so they are for the terminal and never for the comment."""

    histories: dict[str, History] = field(default_factory=dict)
    warehouses: dict[str, Settings] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def read_usage(stack: str | None) -> Usage:
    """As much as can be read. An estimate is never worth failing for."""
    usage = Usage()
    try:
        found = Stack.read(stack)
        with found.connect(network_timeout=TIMEOUT_SECONDS) as connection:  # which cancels a slow query too
            usage.warehouses = {row["name"]: row for row in rows_of(connection, "SHOW WAREHOUSES")}
            for name in sorted(found.outputs):
                try:
                    if history := read_history(connection, found.handle(name)):
                        usage.histories[name] = history
                except ClientError as error:
                    usage.problems.append(f"pipeline {name!r}: {error}")
    except (ClientError, ConnectionFailed, OSError) as error:
        usage.problems.append(str(error))
    return usage


def read_history(connection: OpenConnection, handle: Handle) -> History | None:
    use_warehouse(connection, handle.warehouse)
    [runs] = rows_of(connection, recorded.run_times(handle.layout, DAYS))
    if not runs["RUNS"]:
        return None
    query = recorded.task_times(handle.layout, DAYS)
    timed = (row for row in rows_of(connection, query) if row["TASK"] and row["SECONDS"] is not None)
    tasks = {in_any_graph(row["TASK"]): max(0.0, float(row["SECONDS"])) for row in timed}
    return History(
        runs["RUNS"],
        min(DAYS, runs["AGE"] / 86_400),
        tasks,
        runs["SECONDS"] and float(runs["SECONDS"]),
        idle_runs=runs["IDLE_RUNS"],
        idle_seconds=float(runs["IDLE_SECONDS"] or 0),
        runs_with_files=runs["RUNS_WITH_FILES"],
        files=int(runs["FILES"] or 0),
    )
