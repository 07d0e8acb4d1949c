"""Two estimates as Markdown, with what they assume."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from piste.client.stack.previews import HIDDEN
from piste.reports.review.costs import (
    COPY_SECONDS,
    FILE_COPIES,
    NO_WAREHOUSE,
    SQL_SECONDS,
    UNTIMED_SECONDS,
    Estimate,
    PipelineCost,
    WarehouseCost,
)
from piste.reports.review.markup import code, codes, row, table_head
from piste.reports.review.sections import LEAST, listing, size
from piste.reports.review.usage import DAYS, Usage
from piste.reports.review.warehouses import COPY_FILES, GEN2, SERVERLESS
from piste.wording import counted, duration

T = TypeVar("T")

_LABELS = {NO_WAREHOUSE: "serverless", FILE_COPIES: "COPY FILES", **dict.fromkeys(HIDDEN, "hidden")}
_ALWAYS = (
    "A month is a twelfth of a year. A step starts as soon as its parents have ended. A tick that comes during a run "
    "is dropped.",
    "A step takes as long after the change as before it, whatever its SQL or its warehouse's size, and is left out as "
    "often. Until the audit shows otherwise, no step is left out and no run is idle.",
    "Steps and pipelines that run at once share their warehouse. It is billed from each resume until it suspends, for "
    "at least 60 seconds. Nothing outside these pipelines uses it.",
    f"Rates are those of Gen1 warehouses unless the table says otherwise; Gen2 costs up to {GEN2} times as much. "
    "Storage, cloud services, query acceleration, automatic refreshes, dynamic tables and further clusters are "
    "left out.",
)


@dataclass(frozen=True)
class CostReport:
    """The costs before and after. `usage` is None if the account was not asked."""

    before: Estimate
    after: Estimate
    usage: Usage | None

    @property
    def headline(self) -> str:
        before, after = self.before.credits, self.after.credits
        if before is None or after is None or _number(before) == _number(after):
            return ""
        return f"about {_number(before)} → {_number(after)} credits a month"

    def render(self, room: int) -> str:
        if not (self.before.pipelines or self.after.pipelines):
            return ""
        notes = "\n".join(f"- {line}" for line in (*self._assumptions(), *_ALWAYS))
        foot = f"{self._basis()}\n\n<details><summary>Assumptions</summary>\n\n{notes}\n\n</details>"
        if (each := (room - size(foot) - 30) // 2) < LEAST // 2:
            return "_The cost estimate is left out for lack of room._"
        head = table_head("Pipeline", "Trigger", "Runs a month", "Idle runs", "Run time", "Credits a run")
        pipelines = listing(f"{head}\n", _rows(self.before.pipelines, self.after.pipelines, _pipeline), each)
        rows = _rows(self.before.warehouses, self.after.warehouses, _warehouse)
        if len(rows) > 1:
            rows.insert(0, row("All", "", "", _change(_number(self.before.credits), _number(self.after.credits))))
        warehouses = listing(f"{table_head('Warehouse', 'Size', 'Auto-suspend', 'Credits a month')}\n", rows, each)
        return f"### Cost estimate\n\n{pipelines}\n\n{warehouses}\n\n{foot}"

    def _basis(self) -> str:
        histories, names = self.usage.histories if self.usage else {}, {**self.before.pipelines, **self.after.pipelines}
        runs = sum(history.runs for name, history in histories.items() if name in names)
        said = [f"Run times come from {counted(runs, 'audited run')} in the last {DAYS} days."] if runs else []
        if missing := [name for name in names if name not in histories]:
            why = "the account was not asked" if not self.usage else "the account could not be read"
            why = why if not self.usage or self.usage.problems else f"no run in the last {DAYS} days"
            guess = f"each step is taken to last {UNTIMED_SECONDS} seconds"
            said.append(f"**There is no history** for {codes(missing, 3)} ({why}), so {guess}.")
        return " ".join(said)

    def _assumptions(self) -> Iterator[str]:
        histories, after = self.usage.histories if self.usage else {}, self.after.pipelines
        pipelines = [*self.before.pipelines.items(), *after.items()]
        warehouses = [*self.before.warehouses.items(), *self.after.warehouses.items()]
        if untimed := sum(cost.untimed for name, cost in after.items() if name in histories):
            yield f"For {counted(untimed, 'step')} with no audited run, the median of the pipeline's others stands in."
        if unknown := sorted({name for name, cost in pipelines if cost.runs is None}):
            yield f"Nothing says how often {codes(unknown, 3)} will run, so the monthly credits leave that out."
        if any(
            cost.runs is not None and cost.trigger.startswith(("manual", "on change", "on files"))
            for _, cost in pipelines
        ):
            yield "A pipeline with no schedule runs as often as it has lately, at even intervals."
        if any(cost.idle_runs for _, cost in pipelines):
            yield (
                f"An idle run starts no step. It costs its gate, and {SQL_SECONDS} second for a finalizer that starts "
                "no Python. Work comes as often as it has lately, whatever the schedule."
            )
        if any(cost.trigger.startswith("on files") for _, cost in pipelines):
            yield (
                "Waiting for files costs nothing. A new `OnFiles` runs as often as runs have had files, so more often "
                f"if those came apart. A tick of its schedule counts as {SQL_SECONDS} second on the warehouse."
            )
        if any(cost.warehouse and cost.warehouse.assumed for _, cost in warehouses):
            yield "Where a size is assumed, neither the program nor the account gave it. Snowflake's defaults stand in."
        if any(name == NO_WAREHOUSE for name, _ in warehouses):
            yield (
                f"A serverless task stays on the size that it starts on, though Snowflake may resize it: "
                f"{SERVERLESS:g} credits an hour for an X-Small, and four times that if it names no size."
            )
        if any(name == FILE_COPIES for name, _ in warehouses):
            yield (
                f"`COPY FILES` costs {COPY_FILES} credits an hour, for a guessed {COPY_SECONDS} second a copy. A file "
                "is copied twice, or three times from a landing stage. Failing the audit, a load takes a file a run."
            )


def _rows(before: Mapping[str, T], after: Mapping[str, T], cells: Callable[[T], list[str]]) -> list[str]:
    """Those that change come first."""
    rows = []
    for name in sorted({*before, *after}):
        old, new = (cells(side[name]) if name in side else None for side in (before, after))
        blank = ["none"] * len(old or new or ())
        label = _LABELS.get(name) or code(name)
        rows.append((old == new, row(label, *map(_change, old or blank, new or blank))))
    return [text for _, text in sorted(rows, key=lambda entry: entry[0])]


def _pipeline(cost: PipelineCost) -> list[str]:
    trigger = cost.trigger.partition(":")[0]
    shown = trigger if trigger.startswith(("manual", "on ", "every")) else code(trigger)
    return [shown, _number(cost.runs), _number(cost.idle_runs), duration(cost.run_seconds), _number(cost.run_credits)]


def _warehouse(cost: WarehouseCost) -> list[str]:
    if not (each := cost.warehouse):
        return ["", "", _number(cost.credits)]
    words = [
        each.size.lower(),
        each.sort,
        f"({each.clusters} clusters)" if each.clusters > 1 else "",
        "(assumed)" if each.assumed else "",
    ]
    idle = duration(each.auto_suspend) if each.auto_suspend else "never"
    return [" ".join(filter(None, words)), idle, _number(cost.credits)]


def _change(before: str, after: str) -> str:
    return after if before == after else f"{before or 'none'} → **{after or 'none'}**"


def _number(value: float | None) -> str:
    if value is None:
        return "unknown"
    if value >= 100:
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}' if value >= 1 else f'{value:.2g}'):f}".rstrip("0").rstrip(".")
