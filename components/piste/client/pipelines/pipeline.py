"""A deployed pipeline, for Python callers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

from piste.client.comparisons.results import Comparison
from piste.client.corrections.plan import Plan
from piste.client.corrections.rebuilds import plan_accept, plan_rebuild
from piste.client.corrections.restore import plan_restore
from piste.client.corrections.unloads import plan_unload
from piste.client.errors import ClientError
from piste.client.pipelines import controls
from piste.client.pipelines.backfills import Backfill, BackfillResult
from piste.client.pipelines.controls import Switch
from piste.client.pipelines.graph import gate_of, model_of, read_graphs
from piste.client.pipelines.handle import Handle
from piste.client.pipelines.history import RunRecord, read_history
from piste.client.pipelines.replays import Replay, replay
from piste.client.pipelines.requests import Parameters, WindowChoice, new_request, parameters_for, steps_for, window_for
from piste.client.pipelines.results import RunResult
from piste.client.pipelines.retries import retry
from piste.client.pipelines.runs import Run
from piste.client.pipelines.status import Status, read_status
from piste.client.pipelines.step_times import DEFAULT_DAYS, StepTime, read_step_times
from piste.client.pipelines.uploads import Upload, deliver, find_files
from piste.client.stack.stacks import Stack
from piste.client.statements import use_warehouse
from piste.client.times import Moment

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

    from piste.client.lineage import ColumnLineage


class DeployedPipeline:
    """Runs, watches and repairs a pipeline, or a plain `TaskGraph`. The connection stays the caller's to close."""

    def __init__(self, handle: Handle | Mapping[str, Any], connection: "SnowflakeConnection") -> None:
        self.handle = handle if isinstance(handle, Handle) else Handle.parse(handle)
        self.connection = connection

    @classmethod
    @contextmanager
    def open(cls, name: str, stack: str | None = None, project: Path | str = ".") -> Iterator[Self]:
        """Finds the pipeline in a stack, the selected one by default, and connects as that stack is configured."""
        found = Stack.read(stack, project)
        with cls._open(found, [name]) as (pipeline,):
            yield pipeline

    @classmethod
    @contextmanager
    def open_all(cls, stack: str | None = None, project: Path | str = ".") -> Iterator[list[Self]]:
        """Every pipeline and plain graph of the stack, by name, on one connection."""
        found = Stack.read(stack, project)
        if not (names := sorted({*found.outputs, *found.graphs})):
            raise ClientError("the stack has no pipeline; run `pulumi up` first")
        with cls._open(found, names) as pipelines:
            yield pipelines

    @classmethod
    @contextmanager
    def _open(cls, stack: Stack, names: Sequence[str]) -> Iterator[list[Self]]:
        handles = [stack.handle(name) for name in names]
        with stack.connect(*names) as connection:
            use_warehouse(connection, *(handle.warehouse for handle in handles))
            yield [cls(handle, connection) for handle in handles]

    def zone(self) -> ZoneInfo:
        """The zone in which times without an offset are read."""
        if self.handle.plain:
            return read_graphs(self.connection, self.handle)[0].zone
        gate = gate_of(self.connection, self.handle)
        return ZoneInfo(gate.zone if gate else "UTC")

    def patterns(self) -> dict[str, list[str]]:
        """The `files=` of each load."""
        gate = gate_of(self.connection, self.handle)
        return {claim.step: claim.files for claim in gate.claims} if gate else {}

    def put(self, *paths: Path | str, landing: bool = False) -> list[Upload]:
        """Uploads files, and the files in folders. If one cannot be read, none is uploaded."""
        self.handle.refuse_if_plain("put", "upload to its stage with a PUT statement")
        files = find_files(paths)
        if not (gate := gate_of(self.connection, self.handle)) or not gate.claims:
            raise ClientError(f"pipeline {self.handle.name!r} has no Load, so it takes no files")
        return deliver(self.connection, self.handle, gate, files, landing)

    def replay(
        self,
        *,
        archived: bool = False,
        files: str | Sequence[str] = (),
        repeat_rows: bool = False,
        partial: bool = False,
    ) -> Replay:
        """Moves rejected files, or archived ones, back to the incoming area. `files` are patterns, as in a load."""
        self.handle.refuse_if_plain("replay", "it has no files of its own")
        patterns = [files] if isinstance(files, str) else files
        return replay(self.connection, self.handle, archived, patterns, repeat_rows, partial)

    def start(
        self,
        on_wait: Callable[[], object] = lambda: None,
        *,
        parameters: Parameters | None = None,
        window: WindowChoice | None = None,
        steps: str | Sequence[str] = (),
        upstream: bool = False,
        downstream: bool = False,
        force: bool = False,
    ) -> Run:
        """Starts a run, after any that is in flight. `on_wait` is called if there is one.

        `window` is a time in one of the schedule's windows, or a start and an end. `steps` chooses steps by name, and
        `upstream` and `downstream` add those above and below them. `force` runs a window that has succeeded.
        """
        given = {
            "--param (parameters=)": parameters,
            "--window, --from or --to (window=)": window is not None,
            "--step (steps=)": steps or upstream or downstream,
            "--force (force=)": force,
        }
        if option := next((option for option, value in given.items() if value), None):
            self.handle.refuse_if_plain(option, "leave it out, to run the whole graph as it is deployed")
        graphs = read_graphs(self.connection, self.handle)
        values, chosen = parameters_for(graphs[0], parameters), steps_for(graphs, steps, upstream, downstream)
        return Run.start(graphs, new_request(window_for(graphs[0], window), values, chosen, force), on_wait)

    def run(self, **options: Any) -> RunResult:
        """Takes the options of `start`, and waits. A run that fails is a result, not an exception."""
        return self.start(**options).result()

    def plan_backfill(
        self, start: Moment, end: Moment, *, parameters: Parameters | None = None, force: bool = False
    ) -> Backfill:
        """Checks a backfill and starts nothing. Its `outcomes()` runs it, a window at a time."""
        self.handle.refuse_if_plain("backfill", "it has no windows, so use `piste run`")
        return Backfill(read_graphs(self.connection, self.handle), start, end, parameters, force)

    def backfill(
        self, start: Moment, end: Moment, *, parameters: Parameters | None = None, force: bool = False
    ) -> BackfillResult:
        """Runs each of the schedule's windows that begins from `start` and before `end`, up to the first failure."""
        return self.plan_backfill(start, end, parameters=parameters, force=force).result()

    def plan_rebuild(self, *steps: str, downstream: bool = False, accept: bool = False) -> Plan:
        """Checks a rebuild and starts nothing. With `accept`, the plan keeps the steps' rows as they are instead."""
        return (plan_accept if accept else plan_rebuild)(read_graphs(self.connection, self.handle), steps, downstream)

    def rebuild(
        self, *steps: str, downstream: bool = False, accept: bool = False, allow_data_loss: bool = False
    ) -> RunResult:
        """Gives these steps' tables what today's logic makes of all the data, and with `downstream` those below."""
        return self.plan_rebuild(*steps, downstream=downstream, accept=accept).run(allow_data_loss=allow_data_loss)

    def plan_unload(self, *files: str, deliveries: str | Sequence[str] = (), undo: bool = False) -> Plan:
        """Checks an unload and starts nothing. `deliveries` has ids, to choose among the files of one name."""
        chosen = [deliveries] if isinstance(deliveries, str) else deliveries
        return plan_unload(read_graphs(self.connection, self.handle), files, chosen, undo)

    def unload(
        self, *files: str, deliveries: str | Sequence[str] = (), undo: bool = False, allow_data_loss: bool = False
    ) -> RunResult:
        """Takes back the deliveries of the files with these names or patterns, or with `undo` loads them again."""
        return self.plan_unload(*files, deliveries=deliveries, undo=undo).run(allow_data_loss=allow_data_loss)

    def start_retry(self, run: str | None = None, on_wait: Callable[[], object] = lambda: None) -> Run:
        """Starts a failed run again at its failed tasks: the last run, or the one with this id."""
        return retry(read_graphs(self.connection, self.handle), run, on_wait)

    def retry(self, run: str | None = None) -> RunResult:
        return self.start_retry(run).result()

    def plan_restore(self, before: str) -> Plan:
        """Checks a restore and changes nothing. `before` is a run's id, or the start of it."""
        return plan_restore(read_graphs(self.connection, self.handle), before)

    def restore(self, before: str, *, allow_data_loss: bool = False) -> RunResult:
        """Pauses the pipeline, and puts its tables and positions back as they were when that run began."""
        return self.plan_restore(before).run(allow_data_loss=allow_data_loss)

    def cancel(self) -> list[RunResult]:
        """Stops the runs in flight, and gives how each ended."""
        return controls.cancel(read_graphs(self.connection, self.handle))

    def pause(self) -> Switch:
        """Stops the schedule and the streams from starting runs. One that is in flight goes on."""
        return controls.switch(self.connection, self.handle, on=False)

    def resume(self) -> Switch:
        return controls.switch(self.connection, self.handle, on=True)

    def lineage(self, column: str) -> "ColumnLineage":
        """Where a column, such as `raw.orders.total`, comes from and where it goes, by the steps that are deployed."""
        from piste.client.lineage import column_lineage  # it loads the declarations, which no other command needs

        self.handle.refuse_if_plain("lineage", "its tasks declare no columns")
        steps = model_of(read_graphs(self.connection, self.handle)).steps
        return column_lineage(steps.values(), self.handle.database, column)

    def compare(
        self,
        other: "DeployedPipeline",
        *,
        tables: str | Sequence[str] = (),
        keys: Mapping[str, str | Sequence[str]] | None = None,
        ignore: str | Sequence[str] = (),
        values: int = 0,
        latest: bool = False,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> Comparison:
        """How this pipeline's tables differ from those of `other`, the same pipeline in another stack.

        `keys` gives the columns that match a table's rows, and `ignore` those to leave out. `values` is the size of
        the samples. The original of a clone is read as it was cloned, unless `latest` is set.
        """
        from piste.client.comparisons.compare import compare  # which brings sqlglot

        def several(names: str | Sequence[str]) -> Sequence[str]:
            return [names] if isinstance(names, str) else names

        return compare(
            (other.connection, other.handle),
            (self.connection, self.handle),
            tables=several(tables),
            keys={table: several(columns) for table, columns in (keys or {}).items()},
            ignore=several(ignore),
            values=values,
            latest=latest,
            on_progress=on_progress,
        )

    def status(self, runs: int = 5) -> Status:
        return read_status(read_graphs(self.connection, self.handle), runs)

    def history(self, limit: int = 10, run: str | None = None) -> list[RunRecord]:
        """The last runs, latest first, or only the one whose id is or begins with `run`."""
        return read_history(read_graphs(self.connection, self.handle), limit, run)

    def step_times(self, days: int = DEFAULT_DAYS) -> list[StepTime]:
        """Each step's time over the last days, the longest first, and whether it has slowed."""
        return read_step_times(self.connection, self.handle, days)
