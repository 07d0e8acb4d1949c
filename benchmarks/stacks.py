"""How the CPU time of Pulumi's engine grows with the pipelines in a first deploy, and how much is saving state."""

from benchmarks import report
from benchmarks.graph import variables
from benchmarks.workbench import UP, workbench

FEW, MANY = 5, 60
SAVING = {
    "For each resource": {},
    "Once": {"PULUMI_SKIP_CHECKPOINTS": "true"},
}


def measure(pipelines: int, saving: dict[str, str]) -> tuple[float, int]:
    """The engine's CPU seconds, and the kilobytes of state for each pipeline."""
    with workbench() as bench:
        bench.use_program("piste_pipelines")
        cpu = bench.run(UP, variables(pipelines, edited=False) | saving, memory=True).own_cpu
        [state] = bench.project.parent.glob("local/state/.pulumi/stacks/*/bench.json")
        return cpu, state.stat().st_size // pipelines // 1000


def main() -> None:
    costs = {(name, size): measure(size, saving) for name, saving in SAVING.items() for size in (FEW, MANY)}
    report.table(
        "A first deploy",
        ["State is saved", "Pipelines", "Engine's CPU, s", "State for each, KB"],
        ([*key, *cost] for key, cost in costs.items()),
    )
    ratios = {name: costs[name, MANY][0] / costs[name, FEW][0] for name in SAVING}
    report.targets(
        "Near linear is at most 1.5 times as much for each pipeline",
        [
            report.at_most(f"{MANY} / {FEW} pipelines: {name}", ratio, 1.5 * MANY / FEW)
            for name, ratio in ratios.items()
        ],
    )
