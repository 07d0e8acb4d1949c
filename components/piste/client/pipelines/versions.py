"""The versions of tables and streams as they are now, which steps' positions are compared with."""

from collections.abc import Iterable, Sequence
from functools import partial

from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.statements import rows_of
from piste.contract.positions import DDL, has_data, version_of
from piste.sql.batches import batches
from piste.sql.quoting import in_full, qualified

MAX_FAILURES = 100  # statements, in the search for the names that cannot be read


def read_versions(graph: Graph, tables: Iterable[str], streams: Iterable[str]) -> dict[str, str | bool]:
    """Each table's version, and whether each stream has data. One that is missing or forbidden is left out."""
    here = partial(_in_full, graph)
    asked = {name: version_of(here(name)) for name in tables} | {name: has_data(here(name)) for name in streams}
    found: dict[str, str | bool] = {}
    waiting: list[Sequence[str]] = list(batches(sorted(asked)))
    failures = 0
    while waiting and failures < MAX_FAILURES:
        names = waiting.pop(0)
        columns = ", ".join(f"{asked[name]} AS V{number}" for number, name in enumerate(names))
        try:
            [row] = rows_of(graph.connection, f"SELECT {columns}")
        except ClientError:
            failures += 1
            if half := len(names) // 2:
                waiting += [names[:half], names[half:]]
        else:
            found |= {name: value for name, value in zip(names, row.values(), strict=True) if value is not None}
    return found


def _in_full(graph: Graph, name: str) -> str:
    """A task's session is in the pipeline's database, but this one may not be."""
    if name.startswith(DDL):
        return DDL + _in_full(graph, name.removeprefix(DDL))
    return qualified(*in_full(name, graph.handle.database, graph.handle.schema))
