"""The events of a history that change the program, or what a deploy finds."""

import traceback
from contextlib import nullcontext
from dataclasses import dataclass, field

from tests.runtime.histories.declaring import stream_of, table_of
from tests.runtime.histories.events import Event
from tests.runtime.histories.model import Plan
from tests.runtime.histories.plans import EDITS
from tests.support.stack import Killed, Refused

MISHAPS = ("fail_at", "kill_after", "kill_on")  # as `Stack.up` takes them
STATEMENTS = {"rename table": 18, "rename stream": 18, "rename column": 14, "rename pipeline": 70}  # about
INJECTED = "NO.SUCH.TASK"


@dataclass
class Deploy(Event):
    """A commit is deployed. After a mishap at that statement it is deployed again, or else `undone`.

    With `beside`, a run is in flight and has come to that statement. With `ticks`, the schedule's next tick falls
    between the mishap and the next deploy.
    """

    edit: str
    before: Plan = field(repr=False)
    after: Plan = field(repr=False)
    beside: int = 0
    mishap: str = ""
    statement: int = 0
    ticks: bool = False
    undone: bool = False

    @classmethod
    def draw(cls, draft):
        name = f"s{draft.number()}"
        offers = {edit: make(draft.random, draft.plan, name) for edit, make in EDITS.items()}
        edit = draft.random.choice([edit for edit, plan in offers.items() if plan not in (None, draft.plan)])
        return cls._drawn(draft, edit, offers[edit])

    @classmethod
    def _drawn(cls, draft, edit, plan):
        random, event = draft.random, cls(edit, draft.plan, plan)
        if random.random() < 0.4:
            event.beside = random.randint(1, 40)
        if random.random() < 0.65:
            event.mishap, event.statement = random.choice(MISHAPS), random.randint(1, STATEMENTS.get(edit, 8))
            event.ticks, event.undone = plan.cron and random.random() < 0.4, random.random() < 0.5
        if not event.undone:
            draft.plan = plan
        return event

    def happen(self, driver):
        for step in self.after.steps:
            if step not in self.before.steps:
                driver.note(str(step))
        was_started = driver.is_started()
        with driver.run_in_flight(self.beside) if self.beside else nullcontext():
            cut_short_in = self._attempt(driver)
            if self.ticks:
                driver.pass_tick_unchecked()
            if cut_short_in is not None:
                self._recover(driver, cut_short_in)
            if self.undone:
                driver.deploy(self.before)
        driver.check_deployed(was_started)

    def _attempt(self, driver):
        """None if the deploy ended well. After a kill, the names of the calls that it was in."""
        try:
            driver.deploy(self.after, **({self.mishap: self.statement} if self.mishap else {}))
        except Killed as kill:
            calls = {frame.name for frame in traceback.extract_tb(kill.__traceback__)}
        except Refused as error:
            if not any(INJECTED in sql for sql in driver.stack.sent):
                raise
            driver.note(str(error))
            calls = set()
        else:
            # If only the dropping of a note fails, the deploy succeeds and says that the next one drops it.
            if not any(INJECTED in sql for sql in driver.stack.sent):
                return None
            calls = set()
        driver.seen.add(self.mishap)
        driver.note(f"cut short after {driver.stack.sent[-1][-200:]}")
        return calls

    def _recover(self, driver, calls):
        """Does no more than the manual asks under "When a deploy fails or is killed"."""
        if not self.undone or "Create" in calls:
            driver.deploy(self.after)
        elif "Delete" in calls:
            driver.stack.refresh()


class Revert(Deploy):
    """Of the last commit that stands."""

    @classmethod
    def draw(cls, draft):
        standing = [event for event in draft.earlier(Deploy) if not event.undone]
        if not standing or isinstance(standing[-1], Revert) or standing[-1].after != draft.plan:
            return None
        return cls._drawn(draft, standing[-1].edit, standing[-1].before)


@dataclass
class Comment(Event):
    """A colleague describes a table, a view or a stream, which overwrites Piste's mark."""

    subject: str

    @classmethod
    def draw(cls, draft):
        plan = draft.plan
        subjects = [f"{'view' if step.kind == 'view' else 'table'} {table_of(step)}" for step in plan.steps]
        return cls(draft.random.choice(subjects + [f"stream {stream_of(step)}" for step in plan.of_kind("stream")]))

    def happen(self, driver):
        driver.sql(f"comment if exists on {self.subject} is 'From the catalog'")
