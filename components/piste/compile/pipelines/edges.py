"""What each step waits for: its `after=`, the tables that it reads, and what its condition looks at."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

from piste.compile import lineage
from piste.compile.pipelines.inferred_edges import Touched, infer, touched_by
from piste.compile.pipelines.uses import sql_of, used_in
from piste.declare.names import DEFAULT_SCHEMA, ObjectName, step_key
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.conditions import (
    RETURN_VALUE,
    STREAM_HAS_DATA,
    Condition,
    arguments_of,
    with_values_replaced,
)
from piste.declare.pipelines.expectations import NoRows, References
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import TableStep, Transform
from piste.graphs import find_cycle, shown_cycle
from piste.sql.quoting import identifier, literal, qualified
from piste.wording import nearest


@dataclass(frozen=True)
class Linked:
    """A step's place in the graph. Steps are named as they were declared."""

    parents: frozenset[str]
    condition: str | None
    values_read: frozenset[str]  # the steps whose return value the condition reads
    queries: dict[str, str]  # each of its SELECTs, and the same with its bare table names qualified
    reads: frozenset[str]  # the tables in those and in its expectations, as SQL
    queried: frozenset[str]  # those of them that its rows come from
    after: frozenset[str]  # the steps in its after=
    touched: Touched
    tables: dict[tuple[str, ...], str]  # each name in its SELECTs, and the table that it means
    read_by_functions: frozenset[str] = frozenset()  # those of `reads` that its functions and outside views read
    inferred: frozenset[str] = frozenset()  # the parents that only give it an order
    referenced: frozenset[str] = frozenset()  # the parents that only a References gives it


class Cycle(ValueError):
    """Steps wait for each other."""

    def __init__(self, message: str, task_names: Mapping[str, str]) -> None:
        super().__init__(message)
        self.task_names = task_names


def link(pipeline: Pipeline, task_names: Mapping[str, str]) -> dict[str, Linked]:
    """Finds each step's parents. Raises ValueError for an unknown parent or a cycle."""
    linker = Linker(pipeline, task_names)
    linked = {}
    for step in pipeline.steps:
        try:
            linked[step.name] = linker.link(step)
        except ValueError as error:
            raise ValueError(f"step {step.name!r} {error}") from None
    if cycle := find_cycle({name: sorted(entry.parents) for name, entry in linked.items()}):
        raise Cycle(
            f"its steps form a cycle: {shown_cycle(cycle)}. Each waits for the one before "
            "it, through after=, when= or a table that it reads; remove one of those links",
            task_names,
        )
    inferred = infer(
        pipeline,
        {name: entry.parents for name, entry in linked.items()},
        {name: entry.reads for name, entry in linked.items()},
        {name: entry.touched for name, entry in linked.items()},
    )
    for name, parents in inferred.items():
        linked[name] = replace(linked[name], parents=linked[name].parents | parents, inferred=frozenset(parents))
    return linked


class Linker:
    def __init__(self, pipeline: Pipeline, task_names: Mapping[str, str]) -> None:
        self.pipeline = pipeline
        self.task_names = task_names
        self.by_key = {step_key(step.name): step.name for step in pipeline.steps}
        self.by_task = {task: step for step, task in task_names.items()}
        # A stream stands for the step that writes its table, if there is one.
        self.writers: dict[ObjectName, str | None] = {
            pipeline.locate(step.name): step.name for step in pipeline.steps if isinstance(step, TableStep | SqlView)
        }
        renamed = [
            entry for entry in (*pipeline.steps, *pipeline.all_streams) if isinstance(entry, TableStep | Changes)
        ]
        self.new_names = {pipeline.locate(entry.renamed_from): entry.name for entry in renamed if entry.renamed_from}
        self.writers |= {pipeline.locate(stream.name): self.writer_of(stream.of) for stream in pipeline.all_streams}
        self.schemas_with: dict[str, list[str]] = defaultdict(list)
        for table in self.writers:
            if table.database is None:
                self.schemas_with[table.name].append(table.schema)

    def link(self, step: Step) -> Linked:
        reads: set[str] = set()
        queries, queried = {}, set[str]()
        meant: dict[tuple[str, ...], str] = {}
        selects = list(step.selects) if isinstance(step, Transform | Checks) else []
        if isinstance(step, TableStep):
            selects += [entry.select for entry in step.expect if isinstance(entry, NoRows)]
        expect = step.expect if isinstance(step, TableStep | SqlView) else ()
        referenced = {entry.table for entry in expect if isinstance(entry, References)}
        for select in selects:
            found = select.references
            queries[select.text] = lineage.qualify(select.text, found, lambda name: self._schema_of(name, step))
            names = {entry.parts: self._in_full(entry.parts, step) for entry in found}
            meant |= (located := {parts: self.pipeline.locate(name).sql for parts, name in names.items()})
            reads.update(names.values())
            if isinstance(step, Transform) and any(select is own for own in step.selects):
                queried.update(located.values())
        used = used_in(self.pipeline, chain(sql_of(step), queries.values()))
        read_by_functions = frozenset(qualified(*place) for each in used for place in each.reads)
        reads |= read_by_functions
        parents = set(map(self.writer_of, sorted(reads)))
        condition = step.when.sql(self._task_of) if isinstance(step.when, Condition) else step.when
        if condition:
            parents |= {self.writer_of(stream) for stream in arguments_of(STREAM_HAS_DATA, condition) if stream}
        # A step may read its own table, as an incremental one does.
        after = frozenset(map(self._step, step.after))
        named = {name for name in parents if name and name != step.name} | after
        only_referenced = frozenset(filter(None, map(self.writer_of, sorted(referenced)))) - named - {step.name}
        named |= only_referenced
        tasks = arguments_of(RETURN_VALUE, condition) if condition else []
        values_read = {self._returner(task, named) for task in tasks}
        if condition and None in tasks:  # a relay may come between a step and its only parent
            only = self.task_names[next(iter(named))]
            condition = with_values_replaced(condition, lambda task: f"{RETURN_VALUE}({literal(task or only)})")
        tables = frozenset(self.pipeline.locate(name).sql for name in reads | referenced)
        return Linked(
            frozenset(named | values_read),
            condition,
            frozenset(values_read),
            queries,
            tables,
            frozenset(queried),
            after,
            touched_by(step, self.pipeline),
            meant,
            read_by_functions,
            referenced=only_referenced - values_read,
        )

    def _step(self, name: str) -> str:
        if (found := self.by_key.get(step_key(name))) is None:
            hint = nearest(name, self.task_names) or "; add it there"
            raise ValueError(f"waits for {name!r}, which is not in steps={hint}")
        return found

    def _task_of(self, name: str) -> str:
        return self.task_names[self._step(name)]

    def _returner(self, task: str | None, parents: set[str]) -> str:
        if task is None:
            if len(parents) != 1:
                raise ValueError(f"has {len(parents)} parents, so {RETURN_VALUE}() needs a task's name; use Returned")
            return next(iter(parents))
        if task not in self.by_task:
            hint = nearest(task, self.by_task) or "; use Returned(step)"
            raise ValueError(f"reads the return value of {task!r}, which is no task's exact name{hint}")
        return self.by_task[task]

    def writer_of(self, name: str) -> str | None:
        table = self.pipeline.locate(name)
        if table not in self.writers and self.pipeline.database is None:
            # The pipeline's database is not known yet. A needless edge is harmless, and a missing one is not.
            table = table._replace(database=None)
        if table in self.new_names and table not in self.writers:
            raise ValueError(f"reads {name}, which is renamed to {self.new_names[table]!r}; use the new name")
        return self.writers.get(table)

    def _in_full(self, parts: tuple[str, ...], step: Step) -> str:
        return qualified(*parts) if len(parts) > 1 else f"{self._schema_of(parts[0], step)}.{identifier(parts[0])}"

    def _schema_of(self, name: str, step: Step) -> str:
        """Where a bare name points: to the pipeline's one other table of that name, or else beside the target."""
        has_target = isinstance(step, TableStep | SqlView)
        own = self.pipeline.locate(step.name) if has_target else ObjectName(None, DEFAULT_SCHEMA, "")
        schemas = [schema for schema in self.schemas_with.get(name, ()) if (None, schema, name) != own]
        if own.schema in schemas or not schemas:
            return qualified(*filter(None, own[:2]))
        if len(schemas) > 1:
            candidates = " or ".join(qualified(schema, name) for schema in schemas)
            raise ValueError(f"reads {name}, which could be {candidates}; write its schema")
        return identifier(schemas[0])
