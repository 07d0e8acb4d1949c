"""What it costs to try one changed model of 30 on production's data, and to see how the tables differ."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.changes.sqlmesh_project import SqlMesh
from benchmarks.runs import contents
from benchmarks.runs.contenders import Contender, Dbt, Piste
from benchmarks.runs.meter import Cost, measure, totals
from benchmarks.runs.sources import SOURCES, Sender
from piste.client import Comparison
from piste.testing.accounts import Accounts, Served

# In daily_sales, a returned order no longer brings revenue.
EDIT = ("sum(revenue) as revenue, sum(revenue -", "sum(iff(status = 'returned', 0, revenue)) as revenue, sum(revenue -")
KEYS = {"mart.daily_sales": "order_date", "mart.daily_summary": "order_date", "mart.monthly_sales": "order_month"}
REACHED = {name.upper() for name in KEYS}
REBUILD = "Piste, full rebuild"

Results = dict[tuple[str, str], Cost]  # by contender and phase


def edited(project: Path, copy: Path) -> Path:
    """The edit is the same in the model and in the manifests, so dbt need not compile it again."""
    shutil.copytree(project, copy)
    for file in (copy / "models/marts/daily_sales.sql", *copy.glob("target/*.json")):
        file.write_text(file.read_text().replace(*EDIT))
    return copy


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise SystemExit(problem)


def run(contender: Piste) -> None:
    result = contender.pipeline.run()
    require(not result.failures, f"a run in {contender.database} failed: {result.failures}")


def try_with_piste(served: Served, project: Path, changed: Path, files: Sequence[Path]) -> tuple[Results, Contender]:
    prod, clone, rebuilt = (Piste(served, name) for name in ("PROD", "CLONED", "REBUILT"))
    prod.deploy(project)
    prod.put(files)
    run(prod)
    found: list[Comparison] = []

    def compare(*tables: str) -> None:
        found.append(clone.pipeline.compare(prod.pipeline, keys=KEYS, tables=tables))

    def rebuild() -> None:
        rebuilt.put(files)
        run(rebuilt)

    phases: dict[tuple[str, str], Callable[[], object]] = {
        ("Piste", "Clone and deploy"): lambda: clone.deploy(changed, clone_of=prod.handle),
        ("Piste", "Build"): lambda: run(clone),
        ("Piste", "Compare the three"): lambda: compare(*KEYS),
        ("Piste", "Compare all"): compare,
        (REBUILD, "Deploy"): lambda: rebuilt.deploy(changed),
        (REBUILD, "Build"): rebuild,
    }
    results = {phase: measure(served, action) for phase, action in phases.items()}
    written = {".".join(path[1:]) for path in results["Piste", "Build"].written if not path[1].startswith("PISTE_")}
    require(written == REACHED, f"the clone's run wrote {sorted(written)}")
    for comparison in found:
        differing = {table.name for table in comparison.tables if table.outcome != "same"}
        require(differing == REACHED, f"the comparison found {sorted(differing)}")
    require(contents(clone) == contents(rebuilt), "the clone's tables differ from those of a full rebuild")
    return results, clone


def try_with_sqlmesh(served: Served, project: Path, changed: Path, files: Sequence[Path], clone: Contender) -> Results:
    sqlmesh = SqlMesh(served, project.parent / "sqlmesh")
    sqlmesh.write_models(project, KEYS)
    sqlmesh.put(files)
    sqlmesh.run()
    sqlmesh.write_models(changed, KEYS)
    commands = {
        "Plan and build": ("plan", "dev", "--auto-apply", "--no-prompts"),
        "Compare the three": ("table_diff", "prod:dev", "--select-model", "mart.daily_sales+"),
    }
    results = {
        (sqlmesh.name, phase): measure(served, lambda words=words: sqlmesh.command(*words))
        for phase, words in commands.items()
    }
    for table in KEYS:
        theirs = sqlmesh.sql(f"select * from {table.replace('.', '__dev.')} order by 1")
        require(theirs == clone.sql(f"select * from {table} order by 1"), f"{table} differs between Piste and SQLMesh")
    return results


def show(title: str, results: Results) -> None:
    header = ["Tool", "Phase", "Statements", "Rows written", "Seconds"]
    report.table(title, header, ([*key, *totals([cost])] for key, cost in results.items()))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, Accounts() as accounts, accounts.serve() as served:
        folder = Path(temporary)
        files, dbt = Sender(folder).next_files(SOURCES), Dbt(served, folder / "shop")
        dbt.put(files)
        dbt.run()
        dbt.compile()
        changed = edited(dbt.project, folder / "changed")
        results, clone = try_with_piste(served, dbt.project, changed, files)
        show("One changed model of 30, with two below it", results)
        show("The same in a virtual environment", try_with_sqlmesh(served, dbt.project, changed, files, clone))
