"""What lies below a change: the steps that wait for it, and whatever in the stack reads or calls it."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from piste.client.model import HANDOVER, Step
from piste.client.stack.previews import HIDDEN, Resource
from piste.compile.datasets import name_references
from piste.contract.descriptions import Load, Statements, TableWrite
from piste.declare.pipelines.defined import places_in
from piste.graphs import children_of
from piste.reports.review.changes import StepChange
from piste.reports.review.outlines import upstreams_of
from piste.reports.review.reach import reach_in
from piste.reports.review.versions import FUNCTION, STREAM, TABLE, VIEW, Address, Pair, address, objects_of
from piste.sql.quoting import qualified

Key = tuple[str, str]  # a pipeline and its step, or "" and the name of a table, view or function that no step makes

_WORD = re.compile(r"\w+")


@dataclass
class Downstream:
    """What a change reaches.

    `affected` is nearest first. `reads` holds the edges that no task has: from a writer to a reader elsewhere.
    """

    affected: dict[Key, Step] = field(default_factory=dict)
    reads: dict[Key, list[Key]] = field(default_factory=lambda: defaultdict(list))
    waiting: list[str] = field(default_factory=list)  # pipelines with a changed one in upstream=
    columns: dict[Key, frozenset[str]] = field(default_factory=dict)  # of those that only some columns reach
    orphans: dict[Key, list[str]] = field(default_factory=dict)  # those that read what a removed step wrote


@dataclass
class _Node:
    key: Key
    step: Step
    database: str
    children: Sequence[str] = ()

    @cached_property
    def tables_read(self) -> dict[str, str] | None:
        """Each one's database, by its name. None if the SQL is beyond the parser."""
        try:
            found = [reference.parts for reference in name_references.tables(self.step.sql)]
        except ValueError:
            return None
        places = (address(qualified(*parts), self.database) for parts in found if len(parts) > 1)
        return {name: database for database, name in places}

    @cached_property
    def texts(self) -> list[str]:
        """All SQL in which it may call a function."""
        step, texts = self.step.description, [self.step.sql, self.step.condition or ""]
        if isinstance(step, TableWrite | Statements):
            texts += [check.sql for check in step.checks if check.expectation]
        if isinstance(step, TableWrite) and step.declared and step.declared.write:
            texts += [option for option in step.strategy.options.values() if isinstance(option, str)]
        return [*texts, *step.expressions] if isinstance(step, Load) else texts

    def calls(self, function: Address) -> bool:
        return any(qualified(*place) == function[1] for place in places_in(self.texts))

    def reads(self, table: Address) -> bool:
        if self.tables_read is None:
            return table[1] in self.step.sql.upper()
        return table[1] in self.tables_read and _may_be_same(self.tables_read[table[1]], table[0])


def downstream_of(
    resources: Sequence[Resource], pipelines: Sequence[Pair], steps: Sequence[StepChange], others: Sequence[Resource]
) -> Downstream:
    nodes = {node.key: node for node in _nodes(resources, pipelines)}
    readers = _by_word(nodes)
    written = {address(table, "")[1] for node in nodes.values() for table in node.step.tables}
    states = (state for each in resources if each.type == FUNCTION for state in (each.old, each.new) if state)
    functions = {place for state in states for place, _ in objects_of(state)}
    streams: dict[str, list[tuple[str, Address]]] = defaultdict(list)  # by source, with its database
    for state in (resource.new for resource in resources if resource.new and resource.type == STREAM):
        source = address(str(state.inputs.get("on")).removeprefix("@"), str(state.inputs.get("database")))
        streams[source[1]] += [(source[0], place) for place, _ in objects_of(state)]

    found, queue = Downstream(), deque(_sources(pipelines, steps, others))
    seen = {key for key, _ in queue}
    while queue:
        key, tables = queue.popleft()
        below = [(key[0], child) for child in nodes[key].children] if key in nodes else []
        followed = [stream for db, name in tables for own, stream in streams.get(name, ()) if _may_be_same(own, db)]
        for table in (*tables, *followed):
            for node in readers.get(_last_word(table[1]), ()):
                # Within a pipeline, a transform already waits for the writer of its table, if that is still there.
                known = node.key in seen and node.key[0] == key[0] and key in nodes
                if not known and node.key != key and (node.calls if table in functions else node.reads)(table):
                    below.append(node.key)
                    found.reads[node.key].append(key)
                    if key not in nodes and table[1] not in written:
                        found.orphans.setdefault(key, []).append(node.key[1])
        for node in (nodes[each] for each in below if each not in seen):
            seen.add(node.key)
            queue.append((node.key, [address(table, node.database) for table in node.step.tables]))
            if node.step.kind != HANDOVER:
                found.affected[node.key] = node.step
    _narrow(found, pipelines, steps)
    touched = {pipeline for pipeline, _ in seen}
    found.waiting = [new.name for _, new in pipelines if touched.intersection(upstreams_of(new))]
    return found


def _narrow(found: Downstream, pipelines: Sequence[Pair], steps: Sequence[StepChange]) -> None:
    """Takes out the steps that wait for a change and read none of the columns that it reaches."""
    for old, new in pipelines:
        changes = [change for change in steps if change.pipeline == new.name]
        below = {name for pipeline, name in found.affected if pipeline == new.name}
        if not (changes and below):
            continue
        waiting = below | {name for name, step in new.steps.items() if step.kind == HANDOVER}
        above = waiting | {change.step.name for change in changes}
        waiting |= {
            name for name in above if not above.isdisjoint(new.steps[name].parents if name in new.steps else ())
        }
        from_elsewhere = {
            name
            for name in above & new.steps.keys()
            for pipeline, writer in found.reads.get((new.name, name), ())
            if pipeline != new.name or writer not in new.steps[name].parents
        }
        reached = reach_in((old, new), changes, waiting, from_elsewhere)
        for name in below:
            if name not in reached:
                del found.affected[new.name, name]
            elif (columns := reached[name]) is not None:
                found.columns[new.name, name] = columns


def _sources(
    pipelines: Sequence[Pair], steps: Sequence[StepChange], others: Sequence[Resource]
) -> Iterator[tuple[Key, list[Address]]]:
    versions = {new.name: (old, new) for old, new in pipelines}
    for change in steps:
        sides = zip((change.old, change.new), versions[change.pipeline], strict=True)
        tables = {address(table, version.database) for step, version in sides if step for table in step.tables}
        yield (change.pipeline, change.step.name), sorted(tables)
    for resource in others:
        if resource.old and resource.type in (TABLE, VIEW, STREAM, FUNCTION):
            yield from ((("", place[1]), [place]) for place, _ in objects_of(resource.old))


def _nodes(resources: Sequence[Resource], pipelines: Sequence[Pair]) -> Iterator[_Node]:
    for _, version in pipelines:
        children = children_of({name: step.parents for name, step in version.steps.items()})
        for name, step in version.steps.items():
            yield _Node((version.name, name), step, version.database, children[name])
    for state in (resource.new for resource in resources if resource.new and resource.type in (VIEW, FUNCTION)):
        for (database, name), inputs in objects_of(state):
            sql = inputs.get("body") if inputs.get("language") == "sql" else inputs.get("query")
            step = Step(name, "view" if state.type == VIEW else "function", sql=str(sql or ""), tables=(name,))
            yield _Node(("", name), step, database)


def _by_word(nodes: dict[Key, _Node]) -> dict[str, list[_Node]]:
    """Parsing is slow, so only SQL that has a table's name in it is asked whether it reads that table."""
    found = defaultdict(list)
    for node in nodes.values():
        for word in set(_WORD.findall(" ".join(node.texts).upper())):
            found[word].append(node)
    return found


def _last_word(name: str) -> str:
    return str(["", *_WORD.findall(name.upper())][-1])


def _may_be_same(database: str, other: str) -> bool:
    return database == other or database in HIDDEN or other in HIDDEN
