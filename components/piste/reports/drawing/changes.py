"""How the steps that are deployed differ from those that a run had."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from piste.client.model import Step, Task
from piste.client.pipelines.freshness import Freshness
from piste.client.pipelines.graph import Graph, model_of
from piste.client.pipelines.history import RunRecord
from piste.client.statements import Row
from piste.contract.audit import CURRENT, SUCCEEDED, UP_TO_DATE
from piste.contract.descriptions import Description, Protection, Readiness
from piste.sql.quoting import parse_name
from piste.sql.tables import TableProperties


@dataclass(frozen=True)
class Change:
    what: Literal["added", "renamed", "SQL changed", "settings changed", "changed"]
    former_name: str = ""
    former_sql: str = ""  # if it differs


def changes_since(
    run: RunRecord, graphs: Sequence[Graph], attempts: Mapping[str, Row], freshness: Mapping[str, Freshness]
) -> dict[str, Change]:
    """By step. `attempts` has the tasks' rows in the history. Without one, only a table's position can tell."""
    model, ran = model_of(graphs), {result.name: result.task for result in run.steps}
    created = {name: row["created_on"] for graph in graphs for name, row in graph.tasks.items()}
    gone = _by_table(ran.keys() - model.steps.keys())
    current = {result.name for result in run.steps if result.outcome == SUCCEEDED or CURRENT in result.details}
    changes = {}
    for name, step in model.steps.items():
        if not step.task:
            continue
        former = "" if name in ran else _former_name(step, gone)
        row, now = attempts.get(ran.get(former or name, step.task)), model.tasks[step.task]
        then = Task(row["NAME"], row["QUERY_TEXT"]) if row and row["QUERY_TEXT"] else now
        former_sql = then.users_sql if then.users_sql.strip() != now.users_sql.strip() else None
        if former:
            changes[name] = Change("renamed", former, former_sql or "")
        elif not (name in ran or row) and created[step.task] > run.started_at:
            changes[name] = Change("added")
        elif former_sql is not None:
            changes[name] = Change("SQL changed", former_sql=former_sql)
        elif _settings(then.description) != _settings(now.description):
            changes[name] = Change("settings changed")
        elif not row and (name in current or run.reason == UP_TO_DATE) and _redefined_after(run, freshness.get(name)):
            changes[name] = Change("changed")
    return changes


def _redefined_after(run: RunRecord, table: Freshness | None) -> bool:
    return bool(table and table.is_redefined and table.ran_at and run.ended_at and table.ran_at <= run.ended_at)


def _by_table(steps: Iterable[str]) -> dict[tuple[str, ...], str]:
    """Those whose names may be tables'."""
    found = {}
    for name in steps:
        try:
            found[parse_name(name)] = name
        except ValueError:
            continue
    return found


def _former_name(step: Step, gone: Mapping[tuple[str, ...], str]) -> str:
    if not (step.declared and step.declared.renamed_from):
        return ""
    table = parse_name(step.declared.renamed_from)
    return gone.get(table) or gone.get(table[-1:], "")


def _settings(description: Description | None) -> Description | None:
    """Without what follows from other steps, and what decides no row."""
    return description and replace(
        description,
        readiness=Readiness(),
        idle_with=[],
        query_tag="",
        protection=Protection(),
        properties=TableProperties(),
    )
