"""The runs and credits of a month, on one side of a preview."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from piste.client.stack.previews import HIDDEN, Resource
from piste.contract.descriptions import Gate
from piste.reports.review import billing
from piste.reports.review.billing import MONTHS, Span, Work
from piste.reports.review.outlines import trigger_of
from piste.reports.review.starts import starts_of
from piste.reports.review.usage import History, Usage
from piste.reports.review.versions import Pair, Side, Version, in_any_graph
from piste.reports.review.warehouses import COPY_FILES, Settings, Warehouse, serverless_rate, warehouses_on
from piste.specs.task_graph import INITIAL_SIZE
from piste.sql.quoting import parse_name

UNTIMED_SECONDS = 10
SQL_SECONDS = 1  # of a task that starts no Python
OVERDUE_CHECK_SECONDS = 3  # a few statements, and no Python
COPY_SECONDS = 1  # of compute for one file; Snowflake gives no figure
NO_WAREHOUSE = ""
FILE_COPIES = "\0COPY FILES"  # stands among the warehouses, and is the name of none


@dataclass(frozen=True)
class PipelineCost:
    """A pipeline's estimate for a month.

    `runs` start steps, and `idle_runs` none. They are None if neither a schedule nor the audit says.
    `run_credits` is for a run on its own.
    """

    trigger: str
    runs: float | None
    run_seconds: float
    run_credits: float
    untimed: int  # steps that the audit does not have
    idle_runs: float | None = 0


@dataclass(frozen=True)
class WarehouseCost:
    warehouse: Warehouse | None  # None for serverless tasks and COPY FILES
    credits: float | None


@dataclass(frozen=True)
class Estimate:
    pipelines: Mapping[str, PipelineCost]
    warehouses: Mapping[str, WarehouseCost]

    @property
    def credits(self) -> float | None:
        known = [cost.credits for cost in self.warehouses.values() if cost.credits is not None]
        return sum(known) if known or not self.pipelines else None


def estimate(side: Side, resources: Sequence[Resource], pipelines: Sequence[Pair], usage: Usage) -> Estimate:
    settings = warehouses_on(side, resources, usage.warehouses)
    costs: dict[str, PipelineCost] = {}
    work: dict[str, list[Work]] = defaultdict(list)
    serverless = copies = 0.0
    for old, new in pipelines:
        version, history = old if side == "old" else new, usage.histories.get(new.name)
        if not (gate := version.gate) or old.hidden or new.hidden:
            continue
        wait, rate = _wait_between_tasks(old, history), _serverless_rate(version)
        spans, seconds = _run(version, _timing(version, history), wait)
        overlaps = any("OVERLAP_POLICY" in task.inputs.get("parameters", ()) for task in version.tasks.values())
        starts = starts_of(gate, old.gate, history, 0 if overlaps else seconds)
        home = _warehouse_of(version.graphs[0].inputs.get("warehouse"))
        planned = [(name, Work(starts.working, busy)) for name, busy in spans.items()] if starts else []
        if starts and starts.idle:
            planned.append((home, Work(starts.idle, _idle_run(history, wait))))
        if gate.file_checks:
            planned.append((home, Work(billing.scheduled_starts(gate.file_checks, 0), [(0, SQL_SECONDS)])))
        if gate.notify and gate.notify.overdue_seconds:
            checks = billing.scheduled_starts(gate.notify.overdue_checks, 0)
            planned.append((NO_WAREHOUSE, Work(checks, [(0, OVERDUE_CHECK_SECONDS)])))
        for name in spans:
            work.setdefault(name, [])
        for name, each in planned:
            work[name].append(each)
            serverless += 0 if name else len(each.starts) * _run_credits(None, each.spans, rate) / MONTHS
        runs = len(starts.working) / MONTHS if starts else None
        copies += _copy_credits(gate, history, runs)
        timed = history.task_seconds if history else {}
        costs[version.name] = PipelineCost(
            trigger_of(version),
            runs,
            seconds,
            sum(_run_credits(_warehouse(settings, name), busy, rate) for name, busy in spans.items()),
            untimed=sum(in_any_graph(step.task) not in timed for step in version.steps.values() if step.task),
            idle_runs=len(starts.idle) / MONTHS if starts else None,
        )
    warehouses = {}
    for name in sorted(work):
        warehouse = _warehouse(settings, name)
        credits = _credits(warehouse, work[name]) if warehouse else serverless
        warehouses[name] = WarehouseCost(warehouse, credits if work[name] else None)
    if copies:
        warehouses[FILE_COPIES] = WarehouseCost(None, copies)
    return Estimate(costs, warehouses)


def _warehouse(settings: Mapping[str, Settings], name: str) -> Warehouse | None:
    return Warehouse.of(settings.get(name)) if name else None


def _warehouse_of(declared: str | None) -> str:
    return parse_name(declared)[0] if declared and declared not in HIDDEN else declared or NO_WAREHOUSE


def _serverless_rate(version: Version) -> float:
    """A pipeline's serverless tasks all start on one size."""
    if version.gate and version.gate.notify and version.gate.notify.overdue_seconds:  # whose task is in no graph here
        return serverless_rate({INITIAL_SIZE: "XSMALL"})
    return min(serverless_rate(task.inputs.get("parameters", {})) for task in version.tasks.values())


def _idle_run(history: History | None, wait: float) -> list[Span]:
    """The gate, and a finalizer that finds in SQL that it has nothing to do."""
    gate = (history and history.idle_seconds) or UNTIMED_SECONDS
    return [(0, gate), (gate + wait, gate + wait + SQL_SECONDS)]


def _copy_credits(gate: Gate, history: History | None, runs: float | None) -> float:
    """Each file is copied when it is claimed and when it is archived, and before that from a landing stage."""
    if not gate.claims:
        return 0
    if history and history.files:
        files = history.a_month(history.files) if gate.schedule or gate.condition else history.files
    else:
        files = len(gate.claims) * (runs or 0)
    copies = 3 if any(group.landing for group in gate.groups) else 2
    return files * copies * COPY_SECONDS * COPY_FILES / 3600


def _timing(version: Version, history: History | None) -> Callable[[str], float]:
    """A new step is taken to be like the others. Relays and finalizers count as part of the wait between tasks."""
    timed = history.task_seconds if history else {}
    steps = {step.task for step in version.steps.values()}
    known = [timed[name] for name in map(in_any_graph, steps) if name in timed]
    usual = median(known) if known else UNTIMED_SECONDS
    return lambda task: timed.get(in_any_graph(task), usual if task in steps else 0)


def _wait_between_tasks(deployed: Version, history: History | None) -> float:
    """The part of a run that no step accounts for, shared among the edges of its longest chain."""
    if not (history and history.run_seconds and deployed.graphs):
        return 0
    working = _run(deployed, _timing(deployed, history), 0)[1]
    return max(0, history.run_seconds - working) / max(1, _run(deployed, lambda task: 0, 1)[1])


def _run(version: Version, seconds: Callable[[str], float], wait: float) -> tuple[dict[str, list[Span]], float]:
    """When each warehouse is busy, if every task starts as soon as it can, and how long the run takes."""
    spans: dict[str, list[Span]] = defaultdict(list)
    latest = -wait
    for graph in version.graphs:
        ends, began = dict[str, float](), latest
        for task in graph.all_tasks:
            name = task.name
            ready = latest if task is graph.finalizer else max((ends[each] for each in task.parents), default=began)
            start = ready + wait
            ends[name] = start + seconds(name)
            latest = max(latest, ends[name])
            warehouse = _warehouse_of(task.inputs.get("warehouse", graph.inputs.get("warehouse")))
            spans[warehouse].append((start, ends[name]))
    return spans, latest


def _run_credits(warehouse: Warehouse | None, spans: Sequence[Span], serverless_rate: float) -> float:
    if not warehouse:
        return sum(end - start for start, end in spans) * serverless_rate / 3600
    return billing.billed_seconds(sorted(spans), warehouse.auto_suspend or 0) * warehouse.credits_an_hour / 3600


def _credits(warehouse: Warehouse, work: Sequence[Work]) -> float:
    return billing.yearly_seconds(work, warehouse.auto_suspend) * warehouse.credits_an_hour / 3600 / MONTHS
