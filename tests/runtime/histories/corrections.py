"""The events of a history that change the rows which tables already have."""

from dataclasses import dataclass, field, replace

from piste.client.errors import ClientError
from tests.runtime.histories.declaring import step_name
from tests.runtime.histories.events import Crash, Event, Put, Run, Tick
from tests.runtime.histories.model import BANNED, Plan
from tests.runtime.histories.plans import new_logic

CONSENT = "--allow-data-loss"


def carry_out(driver, make_plan, crash=None, on_success=lambda losing: None):
    """Repeats it until it succeeds, with consent only once it has asked. `on_success` gets the steps that asked."""
    driver.sql(f"delete from {BANNED}")  # or a file that a later one had hidden would no longer load
    if crash:
        crash.happen(driver)
    losing, errors = set(), []
    for _ in range(4):
        plan = make_plan()
        losing |= {loss.step for loss in plan.losses}
        run = plan.start(allow_data_loss=bool(losing))
        driver.wait_for_runs()
        result = run.result()
        if result.outcome == "succeeded":
            driver.faults.crashes.clear()
            on_success(losing)
            return driver.check_corrected(plan.correction)
        errors = [f"{step.name}: {step.error}" for step in result.failures]
        losing |= {step.name for step in result.failures if CONSENT in step.error}
        driver.note("; ".join(errors))
        if driver.faults.struck:
            driver.seen.add(f"{plan.correction.kind} killed")
        assert driver.faults.struck or driver.faults.broken or losing, f"it fails, though nothing is broken: {errors}"
        driver.check_unfinished()
        driver.faults.clear()
    raise AssertionError(f"repeating it does not finish it: {errors}")


def rebuild(driver, name, downstream=False, crash=None):
    """After the steps that it says come first."""
    step = driver.plan.step(name)
    try:
        driver.shop.plan_rebuild(step_name(step), downstream=downstream)
    except ClientError as error:
        if "comes first" not in str(error):
            raise
        mend(driver)

    def on_success(losing):
        driver.model.rebuilt(name, loses=step_name(step) in losing)

    carry_out(driver, lambda: driver.shop.plan_rebuild(step_name(step), downstream=downstream), crash, on_success)


def mend(driver):
    """Rebuilds what `piste status` says to."""
    for step in driver.plan.steps:
        if driver.model.is_corrected and step.how != "insert":
            status, name = driver.shop.status(), step_name(step)
            if name in status.old_logic or any(
                each.step == name and "--downstream`" in each.reason for each in status.behind
            ):
                driver.story.append(f"-- {name} is rebuilt, as status says")
                driver.seen.add("mended")
                rebuild(driver, step.name, downstream=True)


def _crash(draft, tasks, statements):
    random = draft.random
    if random.random() < 0.5:
        return None
    return Crash(random.choice(tasks), random.randint(1, statements), random.random() < 0.7)


@dataclass
class Rebuild(Event):
    """Of one step, mostly after a deploy has changed its logic. With `runs`, a run falls between the two."""

    step: str
    after: Plan | None = field(repr=False)
    runs: bool
    downstream: bool
    crash: Crash | None

    @classmethod
    def draw(cls, draft):
        random, steps = draft.random, [step for step in draft.plan.steps if step.how != "insert"]
        if not draft.earlier((Run, Tick)):
            return None
        changeable = [step for step in steps if new_logic(draft.plan, step)]
        step = random.choice(steps + changeable * 4)
        after = new_logic(draft.plan, step)
        draft.plan = after or draft.plan
        crash = _crash(draft, ["gate", "finalizer", *[step_name(step)] * 6], 30)
        return cls(step.name, after, bool(after) and random.random() < 0.3, random.random() < 0.5, crash)

    def happen(self, driver):
        if self.after:
            driver.note(str(self.after.step(self.step)))
            driver.deploy(self.after)
            driver.model.new_logic.add(self.step)
        if self.runs:
            Run().happen(driver)
        rebuild(driver, self.step, self.downstream, self.crash)


@dataclass
class Unload(Event):
    load: str
    file: str
    crash: Crash | None
    undo: bool = False

    @classmethod
    def draw(cls, draft):
        runs = [place for place, event in enumerate(draft.events) if isinstance(event, Run | Tick)]
        puts = [event for event in draft.events[: max(runs, default=0)] if isinstance(event, Put)]
        if not (puts := [put for put in puts if not any(file.flaw for file in put.files)]):
            return None
        put = draft.random.choice(puts)
        return cls(put.load, draft.random.choice(put.files).name, cls._crash(draft, put.load))

    @staticmethod
    def _crash(draft, load):
        below = draft.plan.below([load])
        names = [step_name(step) for step in draft.plan.steps if step.name in below]
        return _crash(draft, ["finalizer", names[0], *names], 30)

    def happen(self, driver):
        model = driver.model
        if (delivery := model.only_delivery_of(self.load, self.file)) is None:
            return driver.note("that name has come more than once")
        if (delivery in model.unloaded) != self.undo:
            return driver.note("there is nothing to do")
        mend(driver)
        try:
            driver.shop.plan_unload(self.file, undo=self.undo)
        except ClientError as error:
            if "no table has loaded" not in str(error):
                raise
            return driver.note("it has not been loaded")
        loaded_at = driver.first_recorded(self.file)

        def on_success(losing):
            model.unloaded = model.unloaded - {delivery} if self.undo else model.unloaded | {delivery}
            model.loaded_at[delivery] = loaded_at
            model.rebuilt(self.load, loses=step_name(driver.plan.step(self.load)) in losing)
            model.leave_behind([self.load])
            driver.seen.add("undone unload" if self.undo else "unloaded")

        return carry_out(driver, lambda: driver.shop.plan_unload(self.file, undo=self.undo), self.crash, on_success)


class UndoUnload(Unload):
    @classmethod
    def draw(cls, draft):
        if not (earlier := draft.earlier(Unload)) or earlier[-1].undo:
            return None
        return cls(earlier[-1].load, earlier[-1].file, cls._crash(draft, earlier[-1].load), undo=True)


@dataclass
class Restore(Event):
    """To before the run that is so many `back` from the last. With `undo`, to before the last restore."""

    back: int
    crash: Crash | None
    undo: bool = False

    @classmethod
    def draw(cls, draft):
        if not draft.earlier((Run, Tick)):
            return None
        return cls(draft.random.choice([0, 0, 1, 2]), _crash(draft, ["gate"], 50))

    def happen(self, driver):
        runs = [run for run in driver.shop.history(20) if run.correction == "restore" or not self.undo]
        if not runs:
            return driver.note("there is no such run")
        run, was_started = runs[min(self.back, len(runs) - 1)], driver.is_started()
        try:
            driver.shop.plan_restore(run.id)
        except ClientError as error:
            if "nothing was changed" not in str(error) and "does not say when" not in str(error):
                raise
            return driver.note(str(error))

        def on_success(losing):
            driver.model.restore(run.started_at)
            driver.seen.add("undone restore" if self.undo else "restored")

        carry_out(driver, lambda: driver.shop.plan_restore(run.id), self.crash, on_success)
        if was_started and driver.plan.cron:
            driver.shop.resume()
        return None


class UndoRestore(Restore):
    @classmethod
    def draw(cls, draft):
        if not (earlier := draft.earlier(Restore)) or earlier[-1].undo:
            return None
        return replace(super().draw(draft), back=0, undo=True)
