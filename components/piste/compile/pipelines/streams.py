"""Which step consumes each of a pipeline's streams."""

import re
from collections.abc import Iterator, Mapping

from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.uses import statements_of
from piste.contract.descriptions import StreamRead
from piste.declare.model import name_of
from piste.declare.names import ObjectName
from piste.declare.pipelines.conditions import STREAM_HAS_DATA, arguments_of
from piste.declare.pipelines.on_change import OnChange
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.steps import Python, Sql, Step
from piste.declare.pipelines.table_steps import NO_WRITE, TableStep, Transform
from piste.declare.sources import Select
from piste.sql.quoting import qualified
from piste.sql.transactions import is_query, runs_code


class StreamReaders:
    """Pairs each stream with its reader. Raises ValueError for what would lose changes. Names are as in SQL."""

    def __init__(self, pipeline: Pipeline, linked: Mapping[str, Linked]) -> None:
        self._pipeline, self._linked = pipeline, linked
        self._made = {pipeline.locate(stream.name).sql: stream for stream in pipeline.all_streams}
        self._views = {pipeline.locate(step.name).sql: step for step in pipeline.steps if isinstance(step, SqlView)}
        named = [name_of(each) for each in pipeline.trigger.streams] if isinstance(pipeline.trigger, OnChange) else []
        triggering = {pipeline.locate(name).sql for name in named}
        self._known = {*self._made, *triggering, *(name for step in pipeline.steps for name in self._awaited_by(step))}
        self.readers: dict[str, str] = {}  # by stream
        for step in pipeline.steps if self._known else ():
            self._note(step)
        self._likely = self._likely_readers(triggering)
        self.consumed = set(self.readers).union(*self._likely.values())
        for name, view in self._views.items():
            if self.following(name):
                self._check_followed(view)

    def following(self, view: str) -> list[str]:
        return [name for name, stream in self._made.items() if self._pipeline.locate(stream.of).sql == view]

    def tables_under(self, source: str) -> list[str]:
        return sorted(self._reads(self._views[source], 0)) if source in self._views else [source]

    def read_by_hooks(self, step: TableStep | SqlView) -> list[StreamRead]:
        """The pipeline's streams that its hooks consume, and its query does not."""
        names = self._consumed_by(step)
        if names and isinstance(step, Transform):
            names -= {name for place in range(len(step.selects)) for name in self._reads(step, place)}
        return self._described(names, set())

    def read_by(self, step: Transform | Sql | Python) -> list[StreamRead]:
        """The pipeline's streams that its rows come from."""
        if not self._made:
            return []
        if isinstance(step, Transform):
            return self._described(self._reads(step, 0), set() if step.first_sql is None else self._reads(step, 1))
        return self._described(self._consumed_by(step), set())

    def _consumed_by(self, step: Step) -> set[str]:
        certain = {name for name, reader in self.readers.items() if reader == step.name}
        return certain | self._likely.get(step.name, set())

    def _described(self, names: set[str], first: set[str]) -> list[StreamRead]:
        """`first` is what its first_sql reads."""
        reads = []
        for name in sorted(names & self._made.keys()):
            source, former = self._pipeline.locate(self._made[name].of).sql, self._made[name].renamed_from
            reads.append(
                StreamRead(
                    name=name,
                    source=source,
                    of_view_step=source in self._views,
                    renamed_from=self._pipeline.locate(former).sql if former else "",
                    in_first_sql=name not in first and not first.isdisjoint([source, *self.tables_under(source)]),
                )
            )
        return reads

    def _reads(self, step: Transform | SqlView, place: int) -> set[str]:
        """What one of its queries reads, also through the pipeline's views."""
        query = Select.parse(self._linked[step.name].queries[step.selects[place].text])
        names = {self._pipeline.locate(qualified(*each.parts)).sql for each in query.references}
        inner = (self._views[name] for name in names if name in self._views and self._views[name] is not step)
        return names.union(*(self._reads(view, 0) for view in inner))

    def _note(self, step: Step) -> None:
        streams = set()
        if isinstance(step, Transform) and not self._linked[step.name].queried.isdisjoint({*self._known, *self._views}):
            streams = {name for place in range(len(step.selects)) for name in self._reads(step, place)} & self._known
            if streams and step.write is NO_WRITE:
                raise ValueError(
                    f"step {step.name!r} reads the stream {min(streams)} and has no write=, so each run would replace "
                    "its rows with the latest changes; pass write=Append() or Upsert(key), or Overwrite() to mean that"
                )
        if code := "\n".join(_writing_statements(step)):
            streams |= self._named_in(code)
        for stream in sorted(streams):
            if (first := self.readers.setdefault(stream, step.name)) != step.name:
                raise ValueError(
                    f"the steps {first!r} and {step.name!r} both read the stream {stream}, and whichever comes first "
                    "would take all of its changes; give each a Changes of its own"
                )

    def _likely_readers(self, triggering: set[str]) -> dict[str, set[str]]:
        """By step, the streams with no certain reader that its procedures, blocks or Python may consume.

        Those are the ones that it names or waits for. One that no step names, and that is not there for the trigger,
        may be any such step's.
        """
        if not (free := self._made.keys() - self.readers.keys()):
            return {}
        named = {
            step.name: (self._named_in(code) | self._awaited_by(step)) & free
            for step in self._pipeline.steps
            if (code := _opaque_code(step))
        }
        unnamed = free.difference(triggering, *named.values())
        return {step: streams | unnamed for step, streams in named.items()}

    def _awaited_by(self, step: Step) -> set[str]:
        condition = self._linked[step.name].condition
        names = arguments_of(STREAM_HAS_DATA, condition) if condition else []
        return {self._pipeline.locate(name).sql for name in names if name}

    def _named_in(self, code: str) -> set[str]:
        """The streams in it, also through the pipeline's views."""
        code = code.replace('"', "")
        streams = {name for name in self._known if _mentions(code, self._pipeline.locate(name))}
        for name, view in self._views.items():
            if _mentions(code, self._pipeline.locate(name)):
                streams |= self._reads(view, 0) & self._known
        return streams

    def _check_followed(self, view: SqlView) -> None:
        from sqlglot import exp

        untracked = {exp.Group: "GROUP BY", exp.Qualify: "QUALIFY", exp.Limit: "LIMIT", exp.Distinct: "DISTINCT"}
        subject = f"the stream {self.following(self._pipeline.locate(view.name).sql)[0]} follows {view.name!r}"
        if node := view.select.tree.find(*untracked):
            raise ValueError(
                f"{subject}, which has {untracked[type(node)]}; Snowflake tracks only views that "
                "select, filter, join or UNION ALL, so move that to the stream's reader"
            )
        if inner := self._reads(view, 0) & {*self._views, *self._known}:
            raise ValueError(f"{subject}, which reads {min(inner)}; have it read tables, and no SqlView or stream")


def _writing_statements(step: Step) -> Iterator[str]:
    """Only a statement that writes moves a stream's offset."""
    for statement in statements_of(step):
        from piste.declare.parsing import DML, first_word

        if first_word(statement) in (*DML, "COPY") or re.match(r"\s*create\s+(\w+\s+){0,3}table\b", statement, re.I):
            yield statement


def _opaque_code(step: Step) -> str:
    """What may consume a stream in ways that its text does not show."""
    if isinstance(step, Python):
        return step.source()
    return "\n".join(sql for sql in statements_of(step) if runs_code(sql) and not is_query(sql))


def _mentions(code: str, place: ObjectName) -> bool:
    schema, name = (re.escape(part.replace('"', "")) for part in (place.schema, place.name))
    return re.search(rf"(?<![\w$]){schema}\s*\.\s*{name}(?![\w$])", code, re.IGNORECASE) is not None
