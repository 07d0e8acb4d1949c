"""What a run needs of a step's lineage, to follow a mask that it finds on a table."""

from collections.abc import Container, Iterable

from piste.compile.columns.lineage import Lineage, StepLineage
from piste.compile.columns.relations import ANY, SAME, Source


def origins_of(written: StepLineage, lineage: Lineage, views: Container[str]) -> dict[str, list[str]]:
    """For each column, the names of those that its value comes from, also behind these views.

    Its own name is left out, which keeps a wide table's description small. `*` stands for any column, on either side.
    """

    def names(sources: Iterable[Source]) -> set[str]:
        seen = set(queue := [source for source in sources if source.direct and source.table])
        for source in queue:
            if source.table not in views:
                continue
            view = lineage.tables[source.table]
            if source.column == ANY:
                inner = [each._replace(column=each.column or ANY) for each in view.rest.union(*view.columns.values())]
            else:
                inner = list(view.rest if source.column == SAME else view.sources_of(source.column))
            queue += (new := {each for each in inner if each.direct and each.table} - seen)
            seen |= new
        return {source.column for source in seen} - {SAME}

    found = {column: names(sources) - {column} for column, sources in written.columns.items()}
    found[ANY] = names(written.rest)
    return {column: sorted(each) for column, each in found.items() if each}
