"""Which of a pipeline's steps a change to a table's rows reaches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from piste.client.errors import ClientError
from piste.client.model import HANDOVER, Step
from piste.client.pipelines.graph import Graph, model_of
from piste.contract.corrections import accumulates
from piste.contract.descriptions import Transform


class Lineage:
    """Steps are joined by what they read, and not by `after=`. Lists of steps have parents first."""

    def __init__(self, graphs: Sequence[Graph], command: str) -> None:
        """Refuses a pipeline that cannot run a correction."""
        first = graphs[0]
        first.handle.refuse_if_plain(command, "Piste does not know what its tasks write")
        if not first.model.has_positions:
            raise ClientError(f"an earlier release deployed {first.handle.name!r}; run `pulumi up` first")
        self.steps: dict[str, Step] = {
            name: step for name, step in model_of(graphs).steps.items() if step.kind != HANDOVER
        }
        self.makers = {table: name for name, step in self.steps.items() for table in step.tables}
        self.sources: dict[str, list[str]] = {}
        self.readers: dict[str, list[str]] = defaultdict(list)
        for name in self.steps:
            self.sources[name] = sorted(
                {self.makers[each] for each in self.reads(name) if each in self.makers} - {name}
            )
            for source in self.sources[name]:
                self.readers[source].append(name)

    def reads(self, name: str) -> list[str]:
        """The tables and views, with the source in place of each of the pipeline's streams."""
        step = self.steps[name]
        streams = step.description.streams if isinstance(step.description, Transform) else []
        sources = {stream.name: stream.source for stream in streams}
        return [sources.get(table, table) for table in (step.declared.reads if step.declared else ())]

    def streamed(self, name: str) -> list[str]:
        """The steps whose changes it reads."""
        step = self.steps[name].description
        sources = [read.source for read in step.streams] if isinstance(step, Transform) else []
        return [self.makers[source] for source in sources if source in self.makers]

    def accumulates(self, name: str) -> bool:
        return accumulates(self.steps[name].description)

    def is_derived(self, name: str) -> bool:
        """Whether Piste can make its table or view again from what it reads."""
        return self.steps[name].kind in ("transform", "view")

    def below(self, names: Iterable[str]) -> list[str]:
        """Every step that reads their tables, also through other tables and views."""
        return self._reached(names, self.readers, self.is_derived)

    def above(self, names: Iterable[str]) -> list[str]:
        """The steps whose tables they read, as far as the first that keeps rows."""
        return self._reached(names, self.sources, self._recomputes)

    def holds(self, names: Iterable[str]) -> dict[str, list[str]]:
        """For each step, the nearest below it that keep rows which were made from its table."""
        reached = {name: self._reached([name], self.readers, self._recomputes) for name in names}
        held = {
            name: [each for each in below if self.is_derived(each) and self.accumulates(each)]
            for name, below in reached.items()
        }
        return {name: below for name, below in held.items() if below}

    def _recomputes(self, name: str) -> bool:
        return self.is_derived(name) and not self.accumulates(name)

    def _reached(
        self, start: Iterable[str], edges: Mapping[str, list[str]], passes: Callable[[str], bool]
    ) -> list[str]:
        found: set[str] = set()
        for name in (queue := list(start)):
            fresh = [other for other in edges.get(name, ()) if other not in found]
            found.update(fresh)
            queue += filter(passes, fresh)
        return [name for name in self.steps if name in found]
