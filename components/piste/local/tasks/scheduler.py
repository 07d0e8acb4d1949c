"""Starts graph runs: on request, on a schedule or on a stream's data."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from piste.local.core.catalog import Entry
from piste.local.core.engine import Engine
from piste.local.core.full_disk import despite_full_disk
from piste.local.core.registry import on_drop, on_set_aside
from piste.local.errors import AccountError, SqlError
from piste.local.tasks.attempt import Attempt, open_task_session
from piste.local.tasks.notifications import record_notifications
from piste.local.tasks.runs import Logs, Run, RunLog, new_run, retry_of
from piste.local.tasks.store import TaskStore
from piste.local.tasks.task import Task

STREAM_POLL = timedelta(seconds=0.5)
IDLE_CHECK = timedelta(hours=12)


@dataclass(eq=False)
class RunRequest:
    """A run from its request to the end of its last automatic retry."""

    graph: list[Task]
    run: Run
    attempt: Attempt | None = None
    done: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class Timer:
    """A started root. `due` is its next tick or, for a triggered task, the next look at its streams."""

    graph: list[Task]
    due: datetime | None
    last_fired: datetime
    rests_until: datetime  # the end of its minimum trigger interval
    group_id: str = field(default_factory=lambda: str(uuid.uuid4()))


@dataclass(frozen=True)
class Due:
    moment: datetime
    timer: Timer


class Scheduler:
    """Starts and tracks graph runs. The catalogue's lock guards all state here, which is keyed by root id."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, engine.catalog.lock
        now = engine.clock.now().timestamp()
        self.store = TaskStore(engine)
        self.logs = Logs(RunLog(engine.store, "graph_runs", now), RunLog(engine.store, "task_runs", now))
        self._timers: dict[str, Timer] = {}
        self._waiting: dict[str, RunRequest] = {}
        self._in_progress: dict[str, list[RunRequest]] = {}
        self._wake = threading.Event()
        self._finished = threading.Condition(self._lock)
        self._firing = threading.Lock()  # held by whoever fires timers: the scheduler's thread, or `manual_timers`
        self._ended: list[Run] | None = None  # a list during `manual_timers`
        self._stopping = False
        self._thread = threading.Thread(target=self._keep_time, name="scheduler", daemon=True)

    def start(self) -> None:
        self.set_timers(self._engine.catalog.within("TASK"))
        self._thread.start()

    def set_timers(self, entries: list[Entry]) -> None:
        """Takes up the started roots among tasks that were stored or restored."""
        with self._lock:
            for task in map(self.store.get, entries):
                if task.is_root and task.started:
                    self._set_timer(self.store.freeze(task))

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            in_progress = self.in_progress()
        self._wake.set()
        for request in in_progress:
            if request.attempt:
                request.attempt.abandon()
        self._thread.join()
        for request in in_progress:
            request.done.wait(10)

    def resume(self, task: Task) -> None:
        if not task.is_root:
            self.store.resume_child(task)
        elif not task.started:
            self._set_timer(self.store.resume_root(task))

    def suspend(self, task: Task, reason: str = "USER_SUSPENDED") -> None:
        self.store.suspend(task, reason)
        if task.started:
            self.forget(task.id)

    def forget(self, root_id: str) -> None:
        """Cancels the runs that have not begun."""
        self._timers.pop(root_id, None)
        self._waiting.pop(root_id, None)

    def request(self, graph: list[Task], run: Run) -> RunRequest:
        """Starts a run now, or when the overlap policy lets it; it replaces one that is already waiting."""
        request = RunRequest(graph, run)
        if self.blockers(graph[0]):
            self._waiting[graph[0].id] = request
            self._wake.set()
        else:
            self._waiting.pop(graph[0].id, None)
            self._launch(request)
        return request

    def blockers(self, root: Task) -> list[RunRequest]:
        """The runs in progress that keep a new one from starting."""
        in_progress, policy = self._in_progress.get(root.id, []), root.setting("OVERLAP_POLICY")
        if policy == "ALLOW_CHILD_OVERLAP":
            return [request for request in in_progress if not (request.attempt and root.name in request.attempt.ended)]
        return in_progress if policy == "NO_OVERLAP" else []

    def in_progress(self) -> list[RunRequest]:
        return [request for in_progress in self._in_progress.values() for request in in_progress]

    def upcoming(self) -> list[tuple[Task, Run]]:
        """Each root's next run."""
        timers = {id_: timer for id_, timer in self._timers.items() if timer.graph[0].schedule and timer.due}
        ticks = {id_: (timer.graph[0], self._tick(timer)) for id_, timer in timers.items()}
        return list((ticks | {id_: (each.graph[0], each.run) for id_, each in self._waiting.items()}).values())

    def fire_due(self) -> datetime | None:
        """Starts whatever is due up to the clock's time, and says when to look again."""
        now = self._engine.clock.now()
        with self._lock:
            for request in list(self._waiting.values()):
                if not self.blockers(request.graph[0]):
                    self.request(request.graph, request.run)
            timers = self._timers.values() if self._engine.triggers else ()
            due = [timer for timer in timers if timer.due and timer.due <= now]
            for timer in due:
                if timer.graph[0].schedule:
                    self._fire_ticks(timer, now)
        for timer in due:
            if not timer.graph[0].schedule:
                self._fire_trigger(timer, now)
        with self._lock:
            soon = [now + STREAM_POLL] if self._waiting else []
            return min((*soon, *(t.due for t in self._timers.values() if t.due and t.due > now)), default=None)

    @contextmanager
    def manual_timers(self) -> Iterator[list[Run]]:
        """Until the block ends, timers fire only through `fire`. The list gathers the runs that end."""
        with self._lock:
            if self._ended is not None:
                raise AccountError("the clock is already being moved; wait until that has ended")
            ended = self._ended = []
        try:
            with self._firing:
                yield ended
        finally:
            self._ended = None
            self._wake.set()

    def next_due(self) -> Due | None:
        """The timer that fires first if no data changes. Ties go by name."""
        with self._lock:
            timers = sorted(self._timers.values(), key=lambda timer: timer.graph[0].qualified)
        dues = [Due(moment, timer) for timer in timers if (moment := self._fires_at(timer))]
        return min(dues, key=lambda due: due.moment, default=None)

    def fire(self, timer: Timer) -> None:
        """Starts the timer's next run, unless the root was suspended or began to run meanwhile."""
        root = timer.graph[0]
        with self._lock:
            if self._timers.get(root.id) is not timer or root.id in self._in_progress:
                return
            if root.schedule:
                self._launch(RunRequest(timer.graph, self._tick(timer)))
                self._pass_tick(timer)
            else:
                self._launch_triggered(timer, self._engine.clock.now())

    def wait_until_idle(self, seconds: float) -> bool:
        with self._finished:
            if self._stopping:
                raise AccountError("the local account is stopping")
            return self._finished.wait_for(lambda: not self._in_progress, seconds)

    def _fires_at(self, timer: Timer) -> datetime | None:
        root = timer.graph[0]
        if not root.is_triggered:
            return timer.due
        return timer.rests_until if self._is_triggered(root) else timer.last_fired + IDLE_CHECK

    def _keep_time(self) -> None:
        while not self._stopping:
            self._wake.clear()
            with self._firing:
                again = self.fire_due()
            seconds = None if again is None else max((again - self._engine.clock.now()).total_seconds(), 0)
            if not self._stopping:
                self._wake.wait(seconds)

    def _set_timer(self, graph: list[Task]) -> None:
        root, now = graph[0], self._engine.clock.now()
        self._timers[root.id] = Timer(graph, now if root.is_triggered else root.next_tick(now), now, now)
        self._wake.set()

    def _fire_ticks(self, timer: Timer, now: datetime) -> None:
        """Starts the ticks that are due. One that fell during a run is dropped; one jumped over waits its turn."""
        root = timer.graph[0]
        while timer.due and timer.due <= now:
            blockers = self.blockers(root)
            if not blockers:
                self._launch(RunRequest(timer.graph, self._tick(timer)))
            elif all(timer.due.timestamp() < (request.run.query_start_time or 0) for request in blockers):
                return
            self._pass_tick(timer)

    def _pass_tick(self, timer: Timer) -> None:
        assert timer.due
        timer.due, timer.group_id = timer.graph[0].next_tick(timer.due), str(uuid.uuid4())

    def _fire_trigger(self, timer: Timer, now: datetime) -> None:
        root = timer.graph[0]
        timer.due = now + STREAM_POLL
        if root.id in self._in_progress or not (now - timer.last_fired >= IDLE_CHECK or self._is_triggered(root)):
            return
        with self._lock:
            if self._timers.get(root.id) is timer and root.id not in self._in_progress:
                self._launch_triggered(timer, now)

    def _launch_triggered(self, timer: Timer, now: datetime) -> None:
        root = timer.graph[0]
        self._launch(RunRequest(timer.graph, new_run(root, "TRIGGER", now)))
        least = timedelta(seconds=root.setting("USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS"))
        timer.due = timer.rests_until = now + min(least, IDLE_CHECK)
        timer.last_fired = now

    def _is_triggered(self, root: Task) -> bool:
        with closing(open_task_session(self._engine, root)) as session:
            try:
                return bool(session.evaluate(f"({root.condition}\n)::BOOLEAN"))
            except SqlError:
                return True  # the run meets the same error, and records it

    def _tick(self, timer: Timer) -> Run:
        assert timer.due
        return replace(new_run(timer.graph[0], "SCHEDULE", timer.due), graph_run_group_id=timer.group_id)

    def _launch(self, request: RunRequest) -> None:
        if self._stopping:
            request.done.set()
            return
        root = request.graph[0]
        if request.run.attempt_number == 1:
            conditions = {"root_task_id = ?": (root.id,), "state = ?": ("SUCCEEDED",)}
            for last in self.logs.graphs.find(conditions, limit=1):
                request.run.last_success = last.graph_run_group_id, last.original_scheduled_time
        self._in_progress.setdefault(root.id, []).append(request)
        self._begin_attempt(request)
        threading.Thread(target=self._run_attempts, args=(request,), name="graph", daemon=True).start()

    def _begin_attempt(self, request: RunRequest) -> None:
        request.run.state, request.run.query_start_time = "EXECUTING", self._engine.clock.now().timestamp()
        self.logs.graphs.save(request.run)
        request.attempt = Attempt(self._engine, self.logs, request.graph, request.run)

    def _run_attempts(self, request: RunRequest) -> None:
        root = request.graph[0]
        retries = root.setting("TASK_AUTO_RETRY_ATTEMPTS")
        while request.attempt:
            request.attempt.execute()
            with self._lock:
                self.logs.graphs.save(request.run)
                record_notifications(self._engine, request.attempt)
                if request.run.state != "FAILED" or not retries or self._stopping:
                    self._finish(request)
                    return
                retries -= 1
                request.run = retry_of(request.run, "AUTOMATIC RETRY", self._engine.clock.now())
                self._begin_attempt(request)

    def _finish(self, request: RunRequest) -> None:
        root_id = request.graph[0].id
        self._in_progress[root_id].remove(request)
        if not self._in_progress[root_id]:
            del self._in_progress[root_id]
        root = self.store.by_id(root_id)
        if root and root.is_root and root.started and not self._stopping:
            with despite_full_disk():
                self._count_failures(root, request)
        if waiting := self._waiting.get(root_id):
            self.request(waiting.graph, waiting.run)
        if self._ended is not None:
            self._ended.append(request.run)
        request.done.set()
        self._finished.notify_all()
        self._wake.set()

    def _count_failures(self, root: Task, request: RunRequest) -> None:
        """Suspends a root that has failed too often in a row. Skipped and cancelled runs do not count."""
        counts = {"SUCCEEDED": 0, "FAILED": root.failures_in_a_row + 1}
        failures = counts.get(request.run.state, root.failures_in_a_row)
        if failures != root.failures_in_a_row:
            root = self.store.save(replace(root, failures_in_a_row=failures))
        if 0 < root.setting("SUSPEND_TASK_AFTER_NUM_FAILURES") <= failures:
            self.suspend(root, "SUSPENDED_DUE_TO_ERRORS")
            if request.attempt and request.attempt.first_failure:
                self.logs.tasks.save(replace(request.attempt.first_failure, state="FAILED_AND_AUTO_SUSPENDED"))


def scheduler_of(engine: Engine) -> Scheduler:
    scheduler: Scheduler = engine.services["tasks"]
    return scheduler


def run_scheduler(engine: Engine) -> Iterator[None]:
    scheduler = engine.services["tasks"] = Scheduler(engine)
    scheduler.start()
    yield
    scheduler.stop()


@on_drop("TASK")
@on_set_aside("TASK")
def _forget_task(engine: Engine, entry: Entry) -> None:
    scheduler_of(engine).forget(entry.id)


@on_drop("SCHEMA")
@on_set_aside("SCHEMA")
def _forget_schema(engine: Engine, entry: Entry) -> None:
    scheduler_of(engine).store.forget_schema(entry)
