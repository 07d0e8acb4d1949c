"""Drops what a rebuild that was given up has left, since no later correction of a removed pipeline will."""

import re

from piste.contract.descriptions import Gate
from piste.contract.layout import REBUILD_TABLE
from piste.provider.deploys.users import described
from piste.provider.operation import Operation
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import qualified


def drop_unfinished_rebuilds(op: Operation, graph: TaskGraphSpec) -> None:
    for gate in described(graph.tasks[root].sql for root in graph.roots):
        if isinstance(gate, Gate):
            schema, form = graph.path[:2], rf"{re.escape(gate.prefix)}{REBUILD_TABLE}[0-9A-F]{{8,}}_[0-9A-F]{{8,}}"
            for row in op.account.show("TABLES", schema):
                if re.fullmatch(form, row["name"]):
                    op.account.changed(path := (*schema, row["name"]))
                    op.account.run([f"DROP TABLE IF EXISTS {qualified(*path)}"])
