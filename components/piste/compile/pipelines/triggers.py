"""What a trigger and a pipeline's options put on its root tasks, and the streams with which Piste signals."""

from dataclasses import dataclass
from datetime import timedelta

from piste.compile.pipelines.streams import StreamReaders
from piste.contract.descriptions import digest
from piste.contract.layout import INCOMING, LANDING, OPEN_SIGNALS
from piste.contract.positions import has_data
from piste.declare.model import name_of
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.conditions import AllOf, AnyOf, Condition, HasData
from piste.declare.pipelines.on_change import OnChange
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.triggers import OnFiles
from piste.sql.stages import refresh_sql

FINALIZER_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class Signal:
    """A stream of Piste's own, which the gate drains in place of one in the trigger's condition."""

    stream: str  # the user's, at whose offset it starts
    declared: Changes | None
    table: str | None  # None if only the account knows what the user's stream is on


class Streams:
    """The streams that start a pipeline's runs. `condition` is the trigger's own, and `when` the root's.

    `signals`, and the stages that OnFiles watches, go by their streams' names in the layout.
    """

    def __init__(self, pipeline: Pipeline, readers: StreamReaders, stages: list[str]) -> None:
        self._pipeline, self._readers, trigger = pipeline, readers, pipeline.trigger
        self._made = {pipeline.locate(stream.name).sql: stream for stream in pipeline.all_streams}
        self.condition = ""
        self.when: str | None = None
        self.signals: dict[str, Signal] = {}
        self.stages: dict[str, str] = {}
        own = []
        if isinstance(trigger, OnChange):
            self.condition = self._sql(trigger.condition)
        elif isinstance(trigger, OnFiles):
            # A stream on one of the pipeline's own stages must outlast a rename of the pipeline.
            short = {pipeline.layout.name(stage): stage for stage in (INCOMING, LANDING)}
            self.stages = {_signal_name(f"@{short.get(stage, stage)}"): stage for stage in stages}
            self.condition = any_has_data([*map(pipeline.layout.name, self.stages)])
        self.drained = [*map(pipeline.layout.name, (*self.signals, *self.stages))]
        if self.condition:
            self.when = f"{self.condition} OR {has_data(pipeline.layout.name(OPEN_SIGNALS))}"
            own = [pipeline.layout.name(OPEN_SIGNALS), *self.drained]
        # One that only names a table for the trigger is never consumed, and nothing is lost when it goes stale.
        watched = {signal.stream for signal in self.signals.values()}
        unread = watched - readers.consumed
        self.all = [*own, *sorted((watched | self._made.keys()) - unread)]
        self.kept_fresh = [*own, *sorted(self._made.keys() - unread)]

    def _sql(self, condition: Condition) -> str:
        if isinstance(condition, HasData):
            names = self._signals_for(self._pipeline.locate(name_of(condition.stream)).sql)
            return has_data(names[0]) if len(names) == 1 else f"({any_has_data(names)})"
        assert isinstance(condition, AllOf | AnyOf)
        return f"({(' AND ' if isinstance(condition, AllOf) else ' OR ').join(map(self._sql, condition.conditions))})"

    def _signals_for(self, stream: str) -> list[str]:
        """A view that a run makes is watched through its tables, since it is not there before the first."""
        declared = self._made.get(stream)
        source = self._pipeline.locate(declared.of).sql if declared else None
        signals = {}
        for table in self._readers.tables_under(source) if source else [None]:
            name = _signal_name(stream if table == source else f"{stream} {table}")
            signals[name] = Signal(stream, declared, table)
        self.signals |= signals
        return [*map(self._pipeline.layout.name, signals)]


def _signal_name(source: str) -> str:
    return f"SIGNAL_{digest(source)[:8].upper()}"


def refreshing(stages: list[str]) -> str:
    """The body of the task that looks for uploads which nothing has announced."""
    statements = [*map(refresh_sql, stages)]
    return statements[0] if len(statements) == 1 else "\n".join(["BEGIN", *(f"  {sql};" for sql in statements), "END"])


def keeping_fresh(streams: list[str]) -> str:
    """A condition that asks about every stream and is never true. Asking keeps an empty stream from going stale."""
    return " OR ".join(f"({has_data(stream)} AND NOT {has_data(stream)})" for stream in streams)


def root_parameters(pipeline: Pipeline, *, last: bool) -> dict[str, bool | int | str]:
    """For the root of each graph. A run has succeeded only when its last graph has."""
    parameters = {
        "TASK_AUTO_RETRY_ATTEMPTS": pipeline.retries or None,
        "SUSPEND_TASK_AFTER_NUM_FAILURES": pipeline.suspend_after_failures,
        # Gates still take turns, so no two runs get one window.
        "OVERLAP_POLICY": "ALLOW_CHILD_OVERLAP" if pipeline.overlap else None,
        "ERROR_INTEGRATION": pipeline.error_integration,
        "SUCCESS_INTEGRATION": pipeline.success_integration if last else None,
    }
    return {name: value for name, value in parameters.items() if value is not None} | timed(pipeline.timeout)


def timed(timeout: timedelta | None) -> dict[str, bool | int | str]:
    return {"USER_TASK_TIMEOUT_MS": timeout // timedelta(milliseconds=1)} if timeout else {}


def any_has_data(streams: list[str]) -> str:
    return " OR ".join(map(has_data, streams))
