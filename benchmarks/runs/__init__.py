"""What it costs to keep one project's tables fresh with Piste, with `dbt build`, and with plain SQL tasks."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import report
from benchmarks.runs.contenders import Contender, Dbt, Piste, PlainTasks
from benchmarks.runs.meter import Cost, measure, totals
from benchmarks.runs.sources import SOURCES, Sender, Source
from piste import Cron, OnFiles
from piste.testing.accounts import Accounts, Served

FULL, ONE, NONE, DAY = (
    "Every source changed",
    "One source changed",
    "No change",
    "A day, with new data in 4 of 24 hours",
)
IDLE = "A day with no data, under OnFiles()"
CHANGES = {FULL: SOURCES, ONE: [source for source in SOURCES if source.name == "payments"], NONE: []}
HOURS_WITH_DATA = (2, 8, 14, 20)
COLD_PYTHON_SECONDS = (2, 30)

Results = dict[tuple[str, str], list[Cost]]  # the runs of each case and contender


def contents(contender: Contender) -> dict[str, tuple[object, ...]]:
    """The column names and rows of each source and model."""
    listed = "select table_schema || '.' || table_name from information_schema.tables"
    found = {}
    for (name,) in contender.sql(f"{listed} where table_schema = 'RAW' or table_schema like 'MART%'"):
        cursor = contender.connection.cursor().execute(f"select * from {name}")
        found[name] = [column.name for column in cursor.description], Counter(cursor.fetchall())
    return found


def verify(contenders: Sequence[Contender]) -> None:
    """Ends the benchmark unless all have the same tables, and none is empty."""
    expected, *others = map(contents, contenders)
    for contender, found in zip(contenders[1:], others, strict=True):
        for name in sorted(expected.keys() | found.keys()):
            if expected.get(name) != found.get(name) or not found[name][1]:
                raise SystemExit(f"{name} is empty, or differs between {contenders[0].name} and {contender.name}")


def race(served: Served, folder: Path) -> Results:
    sender, dbt = Sender(folder), Dbt(served, folder / "shop")
    files = sender.next_files(SOURCES)
    dbt.put(files)
    dbt.run()
    dbt.compile()
    plain, piste = PlainTasks(served, dbt.project), Piste(served, "BY_PISTE_CRON")
    piste.deploy(dbt.project, trigger=Cron("0 * * * *"))
    for contender in (plain, piste):
        contender.put(files)
        contender.run()
    everyone = [dbt, plain, piste]

    def hour(sources: Sequence[Source], contenders: Sequence[Contender]) -> dict[str, Cost]:
        files = sender.next_files(sources)
        for contender in contenders if files else ():
            contender.put(files)
        return {contender.name: measure(served, contender.run) for contender in contenders}

    results: Results = {}
    for case, sources in CHANGES.items():
        results |= {(case, name): [cost] for name, cost in hour(sources, everyone).items()}
        verify(everyone)
    for number in range(24):
        # The other two do the same in every hour without data, so their one such run stands for all.
        costs = hour(SOURCES, everyone) if number in HOURS_WITH_DATA else hour([], [piste])
        for name in (contender.name for contender in everyone):
            results.setdefault((DAY, name), []).append(costs.get(name) or results[NONE, name][0])
    verify(everyone)
    piste.pipeline.pause()
    waiting = Piste(served, "BY_PISTE_ONFILES")
    waiting.deploy(dbt.project, trigger=OnFiles())
    waiting.put(sender.files)
    waiting.run()
    verify([dbt, waiting])
    results[IDLE, waiting.name] = [measure(served, waiting.run) for _ in range(24)]
    return results


def by_kind_of_step(cost: Cost) -> list[list[object]]:
    """Each task has a session of its own, and its first statement holds its step's description."""
    sizes = Counter(statement.session for statement in cost.statements)
    bodies = {statement.session: statement.text for statement in reversed(cost.statements)}
    kinds: dict[str, list[int]] = {}
    for session, body in bodies.items():
        named = re.findall(r'\bkind = "(\w+)"', body) or ["other"]  # the declared kind comes last
        kinds.setdefault("incremental" if "first_sql" in body else named[-1], []).append(sizes[session])
    return [[name, len(each), min(each), max(each), sum(each)] for name, each in sorted(kinds.items())]


def show(results: Results) -> None:
    report.table(
        "Runs. Credits are modelled, for two times that Python may take to start on a resumed warehouse",
        ["Case", "Tool", "Statements", "Rows written", "Seconds", *(f"Credits, {n} s" for n in COLD_PYTHON_SECONDS)],
        (
            [*key, *totals(runs), *(f"{sum(run.credits(n) for run in runs):.3f}" for n in COLD_PYTHON_SECONDS)]
            for key, runs in results.items()
        ),
    )
    header = ["Kind", "Tasks", "Fewest", "Most", "In all"]
    report.table(f"Piste's statements. {FULL}", header, by_kind_of_step(results[FULL, "Piste"][0]))

    def ratio(case: str, figure: int) -> float:
        return totals(results[case, "Piste"])[figure] / totals(results[case, Dbt.name])[figure]

    report.targets(
        "Piste / dbt",
        [
            report.at_most("Statements of a full run", ratio(FULL, 0), 1.6),
            report.at_most("Statements of the day", ratio(DAY, 0), 0.5),
            report.at_most("Rows written in the day", ratio(DAY, 1), 0.25),
            report.at_most("Statements of the idle day, not a ratio", totals(results[IDLE, "Piste"])[0], 0),
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Accounts() as accounts, accounts.serve() as served:
        served.account.clock.advance_to(datetime(2030, 1, 7, 0, 10, tzinfo=UTC))
        show(race(served, Path(folder)))
