"""What a table loses in later runs, because the step that writes it has changed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import assert_never

from piste.contract.descriptions import Declared, Description, Strategy
from piste.contract.task_bodies import LaterFormat, UnreadableDescription, description_in
from piste.specs.losses import Harm, Loss
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import parse_name, qualified


def losses_of_steps(old: TaskGraphSpec, new: TaskGraphSpec, renames: Mapping[str, str]) -> list[Loss]:
    """What a graph's tables lose by the changes of their steps.

    Steps are paired by their tables, so a new name or kind of step hides nothing.
    """
    before = {renames.get(table, table): step.declared for table, step in changed_writers(old, new)}
    return [
        Loss.of(harm, step.allow_data_loss, table=qualified(*parse_name(table)[-2:]), old=was.write.strategy)
        for table, description in (changed_writers(new, old) if before else ())
        if (step := description.declared)
        and (was := before.get(table))
        and was.write
        and (harm := harm_of(was.write.strategy, step))
    ]


def changed_writers(graph: TaskGraphSpec, other: TaskGraphSpec) -> Iterator[tuple[str, Description]]:
    for name, task in graph.tasks.items():
        if name in other.tasks and other.tasks[name].sql == task.sql:
            continue
        with suppress(UnreadableDescription, LaterFormat):  # a refresh has found a body that was edited by hand
            description = description_in(task.sql)
            if description and (step := description.declared) and (step.write or step.kind == "view"):
                yield graph.reference(step.writes[0]), description


def harm_of(was: Strategy, step: Declared) -> Harm | None:
    if step.write is None:
        return Harm.TABLE_TO_VIEW
    match strategy := step.write.strategy:
        case "Overwrite":
            return None if was == "Overwrite" else Harm.ROWS_OVERWRITTEN
        case "OverwritePartition" | "DeleteInsert" | "Upsert":
            return Harm.VERSIONS_OVERWRITTEN if was == "Scd2" else None
        case "Append" | "Scd2":
            return None
        case _:
            assert_never(strategy)
