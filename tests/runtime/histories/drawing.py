"""Draws a small pipeline and a history for it from a seed alone, so that a seed means the same on any account."""

from dataclasses import dataclass, field
from random import Random

from tests.runtime.histories import corrections, deploys, events
from tests.runtime.histories.model import Plan
from tests.runtime.histories.plans import first_plan

WEIGHTS = {
    events.Put: 12,
    events.PlainPut: 4,
    events.PutAgain: 5,
    events.PutMended: 3,
    events.Replay: 3,
    events.Edit: 8,
    events.Insert: 4,
    events.Wipe: 3,
    events.Switch: 5,
    events.Break: 3,
    events.Crash: 6,
    events.Repair: 8,
    events.Run: 9,
    events.RunSteps: 3,
    events.Retry: 6,
    events.Tick: 6,
    events.Quiet: 2,
    events.Pause: 3,
    deploys.Deploy: 16,
    deploys.Revert: 12,
    deploys.Comment: 4,
}
CORRECTIONS = {
    corrections.Rebuild: 20,
    corrections.Unload: 18,
    corrections.UndoUnload: 20,
    corrections.Restore: 14,
    corrections.UndoRestore: 14,
}
RUNS = (events.Run, events.RunSteps, events.Tick, events.Quiet)


@dataclass
class Draft:
    """A history while it is being drawn. `plan` is as its last deploy leaves it."""

    random: Random
    plan: Plan
    events: list = field(default_factory=list)
    numbers: int = 10

    def earlier(self, kinds):
        return [event for event in self.events if isinstance(event, kinds)]

    def number(self):
        self.numbers += 1
        return self.numbers


def draw(seed):
    """A plan and its events. Every third seed has corrections too, since those leave less room for the rest."""
    random = Random(seed)
    plan = first_plan(random)
    draft, length = Draft(random, plan), random.randint(8, 15)
    weights = WEIGHTS | CORRECTIONS if seed % 3 == 1 else WEIGHTS
    if random.random() < 0.7:  # so that what follows has rows to lose
        draft.events += [events.Put.draw(draft), events.Run()]
    while len(draft.events) < length:
        (kind,) = random.choices(list(weights), list(weights.values()))
        # Runs are what a history costs, so few are spent where there is no news.
        is_idle = kind in RUNS and (not draft.events or type(draft.events[-1]) in RUNS)
        if not (is_idle and random.random() < 0.8) and (event := kind.draw(draft)):
            draft.events.append(event)
    return plan, draft.events
