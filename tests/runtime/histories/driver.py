"""Plays a history on a local account, and holds the tables and `piste status` to the model after each run."""

import os
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import indent, shorten
from unittest.mock import patch
from zoneinfo import ZoneInfo

from snowflake.connector import DictCursor
from snowflake.connector.errors import ProgrammingError

from piste import Pipeline
from piste.client.pipelines.graph import read_graphs
from piste.contract import deploy_notes
from piste.contract.layout import GUARD, PROCEDURE
from piste.local.tasks.scheduler import scheduler_of
from tests.runtime.histories import corrections, declaring, events
from tests.runtime.histories.drawing import draw
from tests.runtime.histories.faults import Faults, Stall
from tests.runtime.histories.model import EVENTS, THEIRS, Model, Row, mended
from tests.support.accounts import START, local_account, open_connection, settings_for
from tests.support.pipelines import Deployed, RecordedStack, record

MINUTE, WEEK = timedelta(minutes=1), timedelta(weeks=1)
NO_SUCH_OBJECT = 2003
PATIENCE_SECONDS = 10  # a deploy that sends nothing for this long is taken to wait for a lock of the stalled run


@contextmanager
def account_for_histories(folder):
    with local_account(folder, triggers=False) as account:
        account.clock.advance_to(datetime.fromisoformat(START))
        yield account


def play(account, seed):
    """Gives what came about that the seed alone does not tell. A failure is an AssertionError with the history."""
    plan, history = draw(seed)
    with open_connection(account) as connection:
        driver = Driver(account, connection, plan, f"HISTORY_{seed}")
        try:
            with driver.faults.injected():
                driver.begin(keeps_history=any(isinstance(event, corrections.Restore) for event in history))
                for event in history:
                    driver.do(event)
                driver.finish()
            return driver.seen
        except Exception as error:
            told = indent("\n".join([str(plan), "", *driver.story]), "  ")
            again = f"PISTE_TEST_SEED={seed} pytest tests/runtime/histories"
            raise AssertionError(f"seed {seed}: {type(error).__name__}: {error}\n{told}\n{again}") from error
        finally:
            driver.sql(f"drop database if exists {driver.database}")


class Driver:
    def __init__(self, account, connection, plan, database):
        self.account, self.clock, self.connection, self.database = account, account.clock, connection, database
        self.model, self.faults = Model(plan), Faults()
        self.stack = RecordedStack(settings_for(account), database)
        self.story, self.green, self.seen = [], False, set()

    @property
    def plan(self):
        return self.model.plan

    def begin(self, keeps_history):
        self.clock.advance_to(self.next_tick() + 60 * MINUTE)
        self.sql(f"create database {self.database}")
        if keeps_history:
            self.sql(f"alter database {self.database} set data_retention_time_in_days = 90")
        self.sql(f"use schema {self.database}.public")
        for statement in declaring.other_tables(self.plan):
            self.sql(statement)
        self.model.unseen.add(THEIRS)
        self.deploy(self.plan)

    def deploy(self, plan, **mishap):
        """From a new provider, as on a new machine. One that is cut short may already have changed what runs do."""
        options = {"database": self.database, "warehouse": self.account.warehouse, **declaring.options(plan)}
        resources, handle = record(lambda: Pipeline(**options).handle)
        for step in (each for each in plan.steps if each.how == "insert"):
            # Removed before it had written anything, a `Sql` step may come back as new, and begin with its first run.
            if step.name not in {each.name for each in self.plan.steps} and not self.rows(declaring.reading(step)):
                self.model.added_at[step.name] = self.clock.now()
        self.model.deploy(plan)
        with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, PULUMI_HOME=home):
            self.stack.up(*resources, **mishap)
        self.resources = resources
        self.shop = Deployed(handle, self.connection)
        (graph,) = read_graphs(self.connection, self.shop.handle)
        self.tasks = {"gate": graph.root, "finalizer": graph.finalizer} | {b: a for a, b in graph.steps.items()}

    def do(self, event):
        self.clock.advance(MINUTE)
        self.story.append(repr(event))
        self.model.remember(self.clock.now())
        for tasks in self.faults.calls.values():
            tasks.clear()
        event.happen(self)

    def finish(self):
        """Takes away every cause of failure. One green run must then leave all tables right, and no problem."""
        model = self.model
        self.story.append("-- and to end:")
        self.faults.clear()
        if not model.switched_on:
            self.do(events.Switch(on=True))
        if self.plan.cron:
            self.do(events.Pause(paused=False))
        corrections.mend(self)
        model.unseen.clear()
        for load in model.broken_snapshots():
            self.do(events.PutMended(load, mended(model.deliveries[load][-1])))
        self._run_until_green()
        if model.in_doubt:
            self.do(events.Replay())
            model.in_doubt.clear()
            self._run_until_green()
        self._refill()
        wrong = self._wrong()
        assert not wrong, f"after the last green run, {'; '.join(wrong.values())}"
        if model.has_malformed:  # a file that is never mended keeps its table behind until it is given up
            self.sql(f"remove @{self.shop.handle.layout.name('REJECTED')}")
        problems = self.shop.status().problems
        assert not problems, f"all tables are right, but status has {problems}"
        self._check_left_out()

    def _refill(self):
        """A reader's empty stream goes with it. If the reader comes back, this is what status says to do."""
        returned = [step for step in self.plan.of_kind("stream") if step.name in self.model.removed]
        reasons = {each.step: each.reason for each in self.shop.status().behind} if returned else {}
        for table in map(declaring.table_of, returned):
            if "was made again" in reasons.get(table, ""):
                self.story.append(f"-- {table} is filled again")
                self.seen.add("refilled")
                self.sql(f"truncate table {table}")
                self.follow(self.shop.start(force=True), whole=True)

    def _check_left_out(self):
        """A run with no news writes nothing, and starts Python only to ask a condition or to look at a stream."""
        self.story.append("-- and with no news:")
        self.do(events.Run())
        assert self.green, "a run with no news fails"
        # A window is always new, and a transform that appends is not taken to be repeatable.
        owing = self.plan.below(step.name for step in self.plan.steps if step.kind == "window" or step.how == "log")
        for step in self.plan.steps:
            if step.name not in owing:
                name = declaring.step_name(step)
                assert self.outcomes.get(name) != "succeeded", f"{name} ran, though it was up to date"
                if not step.when and step.kind != "stream":
                    assert self.tasks[name] not in self.faults.calls[PROCEDURE], f"{name} started Python for nothing"

    def _run_until_green(self):
        """Only a run that rejects a file may fail."""
        for _ in range(2 if self.model.in_doubt or self.model.has_malformed else 1):
            self.do(events.Tick() if self.plan.cron else events.Run())
            if self.green:
                return
        raise AssertionError("the run fails, though nothing is broken")

    # For events

    def sql(self, text):
        return self.connection.cursor().execute(text).fetchall()

    def rows(self, query, is_view=False):
        """None if there is no such table yet, or if a view names what has since been renamed or dropped."""
        try:
            found = self.sql(query)
        except ProgrammingError as error:
            if error.errno != NO_SUCH_OBJECT and not is_view:
                raise
            return None
        return [Row(*(v.astimezone(UTC) if isinstance(v, datetime) else v for v in row)) for row in found]

    def has(self, name):
        table, _ = declaring.spelled(self.plan, name)
        return self.rows(f"select k, 0 from {table}", is_view=name in self._views()) is not None

    def note(self, text):
        self.story.append(f"    {shorten(text, 260)}")

    def put_by_hand(self, texts):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in texts.items():
                Path(folder, name).write_text(text)
                self.sql(
                    f"put 'file://{folder}/{name}' @{self.shop.handle.layout.name('INCOMING')} auto_compress=false"
                )

    def start(self):
        self.model.unseen.clear()
        if not self.plan.cron:
            self.model.due = self.clock.now()
        return self.shop.start()

    @contextmanager
    def run_in_flight(self, statement):
        """The run stands at that statement until the block ends, or until a deploy waits for it."""
        last = [None, time.monotonic()]

        def is_awaited():
            if (sent := (id(self.stack.sent), len(self.stack.sent))) != last[0]:
                last[:] = sent, time.monotonic()
            if any(warning.startswith("waiting up to") for warning in self.stack.warnings):
                self.seen.add("waited")
                return True
            return time.monotonic() - last[1] > PATIENCE_SECONDS

        is_calm = not (self.faults.broken or self.faults.crashes or self.model.in_doubt or self.model.has_malformed)
        self.stack.warnings = []
        stall = self.faults.stall = Stall(statement, is_awaited)
        try:
            self.start()
            while not (stall.reached.is_set() or scheduler_of(self.account.engine).wait_until_idle(0.05)):
                pass
            if stall.reached.is_set():
                self.seen.add("beside a run")
            with self.account.engine.catalog.lock:
                flights = scheduler_of(self.account.engine).in_progress()
            yield
        finally:
            stall.ended.set()
            self.clock.advance(timedelta(0))
        errors = [flight.run.error_message for flight in flights if flight.run.error_message]
        self.note(f"the run in flight: {'; '.join(errors) or 'green'}")
        assert not (errors and is_calm), f"the deploy made the run in flight fail: {errors[0]}"

    def pass_tick_unchecked(self):
        """Half way through a deploy, no one plan says what the tables are called."""
        if self.faults.stall:
            self.faults.stall.ended.set()
        ran = self.clock.advance_to(self.next_tick() + 10 * MINUTE)
        self.note(
            "; ".join(each.error or "green" for each in ran if each.task.endswith(self.tasks["gate"])) or "no run"
        )

    def is_started(self):
        return self._task_states()[self.tasks["gate"]] == "started"

    def first_recorded(self, name):
        files = self.shop.handle.layout.name("FILES")
        return self.sql(f"select min(recorded_at) from {files} where file = '{name}'")[0][0]

    def wait_for_runs(self):
        return self.clock.advance(timedelta(0))

    def follow(self, run, whole=False):
        """Waits for a run that was asked for, and for those that it starts."""
        later = [ran for ran in self.wait_for_runs() if ran.error]
        result = run.result()
        errors = [f"{step.name}: {step.error}" for step in result.failures] or [ran.error for ran in later]
        self.note("; ".join(errors) or result.reason or ", ".join(f"{a} {b}" for a, b in result.outcomes.items()))
        self.outcomes = result.outcomes
        self._check(green=whole and not errors)

    def next_tick(self):
        """03:00 on Monday."""
        now = self.clock.now().astimezone(ZoneInfo(self.plan.zone))
        monday = (now - timedelta(days=now.weekday())).replace(hour=3, minute=0, second=0, microsecond=0)
        return monday if monday > now else monday + WEEK

    def pass_tick(self):
        tick = self.next_tick()
        # Other tasks, such as the one that keeps streams fresh, are no runs of the pipeline.
        ran = [each for each in self.clock.advance_to(tick + 10 * MINUTE) if each.task.endswith(self.tasks["gate"])]
        self.note("; ".join(each.error or "green" for each in ran) or "no run")
        # A window that has only just closed is not late yet.
        self.model.due = max(self.model.due, tick if ran else tick - WEEK)
        if ran:
            self.model.unseen.clear()
            self._check(green=not any(each.error for each in ran))

    # Checks

    def check_deployed(self, was_started):
        """The graph is started unless it was not before, no note is left, and no row was lost."""
        states = self._task_states()
        notes = [name for name in states if name.startswith(deploy_notes.PREFIX)]
        assert not notes, f"the deploy has left the notes {notes}"
        suspended = {name for name, state in states.items() if state != "started"}
        assert suspended == (set() if was_started else {self.tasks["gate"]}), f"suspended are {suspended or 'none'}"
        assert self.stack.preview(*self.resources) == {}, "the next preview is not empty"
        self._check(green=False)

    def check_corrected(self, correction):
        """A rebuilt table is right at once, unless it lacks files or windows that it had not taken."""
        self.model.is_corrected = True
        self.note(f"corrected: {', '.join(correction.steps) or 'all'}")
        steps = [step for step in self.plan.steps if declaring.step_name(step) in correction.steps]
        whole = [step.name for step in steps if step.kind in ("transform", "stream")]
        wrong, status = self._wrong(rebuilt=whole), self.shop.status()
        assert not status.unfinished, f"status still asks for {status.unfinished}"
        assert not set(status.old_logic) & {declaring.step_name(step) for step in steps if step.kind != "load"}
        for step in (step for step in steps if step.name in wrong):
            is_behind = declaring.step_name(step) in {each.step for each in status.behind}
            assert is_behind and step.name not in whole, f"after the {correction.kind}, {wrong[step.name]}"
        self._check(green=False)

    def check_unfinished(self):
        """Unless status asks for the correction to be finished, the tables must be as if it had not begun."""
        self.model.is_corrected = True
        if not self.shop.status().unfinished:
            self._check(green=False)
        while self.faults.struck:
            self.note(self.faults.struck.pop(0))

    def _task_states(self):
        cursor = self.connection.cursor(DictCursor).execute(f"show tasks in database {self.database}")
        return {row["name"]: row["state"] for row in cursor}

    def _views(self):
        return {view.name for view in self.plan.of_kind("view")}

    def _check(self, green):
        self.green = green
        if green and self.faults.calls[GUARD] - self.faults.calls[PROCEDURE] - {self.tasks["finalizer"]}:
            self.seen.add("left out by a guard")
        while self.faults.struck:
            self.note(self.faults.struck.pop(0))
        wrong = {name: f"the last delivery to {name} did not load" for name in self.model.broken_snapshots()}
        if not (wrong := wrong | self._wrong()):
            return
        status = self.shop.status()
        told = (step.name for step in self.plan.steps if declaring.step_name(step) in status.old_logic)
        for name in self.model.new_logic.intersection(told):
            wrong.pop(name, None)
        if not wrong:
            return
        self.note(f"wrong: {', '.join(wrong)}; behind: {', '.join(each.step for each in status.behind)}")
        assert status.problems, f"status is healthy, but {'; '.join(wrong.values())}"
        named = {each.step for each in status.behind}
        for step in self.plan.steps:
            if green and step.name in wrong:
                assert declaring.step_name(step) in named, (
                    f"the run was green, and status omits that {wrong[step.name]}"
                )

    def _wrong(self, rebuilt=()):
        """What is wrong, by table."""
        queries = {step.name: declaring.reading(step) for step in self.plan.steps}
        others = {THEIRS: f"select k, v from {THEIRS}", EVENTS: f"select k, v, null, null, came from {EVENTS}"}
        queries |= {name: others[name] for step in self.plan.steps for name in step.sources if name in others}
        tables = {name: self.rows(query, is_view=name in self._views()) for name, query in queries.items()}
        wrong = self.model.wrong(tables, rebuilt)
        return {name: f"{name} has {_shown(tables[name])} and not {_shown(rows)}" for name, rows in wrong.items()}


def _shown(rows):
    def one(row):
        return f"{row.k}:{row.v}" + (f"@{row.t:%d.%H}" if row.t else "") + ("" if row.current else "(closed)")

    return "no table" if rows is None else f"[{' '.join(sorted(map(one, rows)))}]"
