"""Plans a rebuild, or the acceptance of rows as they are."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from piste.client.corrections.lineage import Lineage
from piste.client.corrections.loads import files_of, with_loads
from piste.client.corrections.plan import Effect, Plan
from piste.client.corrections.sources import alone_has_history, follows_deletes, takes_snapshots
from piste.client.errors import ClientError
from piste.client.pipelines.behind import read_positions
from piste.client.pipelines.graph import Graph
from piste.client.pipelines.requests import steps_for
from piste.client.statements import rows_of
from piste.contract import edits
from piste.contract.corrections import Correction, Kind, reads_itself, rebuild_command
from piste.contract.descriptions import Description, Load, TableWrite, Transform
from piste.contract.positions import Positions
from piste.contract.schedules import EPOCH
from piste.sql.quoting import in_full, qualified
from piste.sql.redirecting import changes, words
from piste.wording import some

_ROW_ID = "METADATA$ROW_ID"
_KINDS = {"rollup": "a dataset's rollup, whose records are not kept", "checks": "only checks", "task": "a plain task"}


def plan_rebuild(graphs: Sequence[Graph], names: Sequence[str], downstream: bool) -> Plan:
    lineage = Lineage(graphs, "rebuild")
    named = _named(graphs, lineage, names)
    command = rebuild_command(graphs[0].handle.name, *named, options="--downstream" if downstream else "")
    steps = (lineage.steps[name].description for name in named)
    tables = [files_of(graphs[0], step) for step in steps if isinstance(step, Load)]
    return with_loads(Rebuilds(graphs, lineage, named, downstream).plan("rebuild", command), tables)


def plan_accept(graphs: Sequence[Graph], names: Sequence[str], downstream: bool) -> Plan:
    lineage, found = Lineage(graphs, "rebuild"), read_positions(graphs[0])
    named, actions = _named(graphs, lineage, names), []
    for name in dict.fromkeys([*named, *(lineage.below(named) if downstream else ())]):
        position, declared = found[name], lineage.steps[name].declared
        if position.held and not position.may_accept:
            raise ClientError(f"the rows of {name!r} cannot be accepted, because {position.held}")
        if position.held or (declared and position.has_other_logic(declared.logic)):
            actions.append(Effect(name, "keeps its rows as they are"))
    if not actions:
        raise ClientError(f"there is nothing to accept: no row of {', '.join(named)} is known to be out of date")
    steps = [action.step for action in actions]
    command = rebuild_command(graphs[0].handle.name, *steps, options="--accept")
    return Plan(graphs, Correction(kind="accept", command=command, steps=steps), actions)


def _named(graphs: Sequence[Graph], lineage: Lineage, names: Sequence[str]) -> list[str]:
    if not (named := steps_for(graphs, names, upstream=False, downstream=False)):
        raise ClientError("name the steps to rebuild")
    for name in named:
        kind = lineage.steps[name].kind if name in lineage.steps else "task"
        if kind not in ("load", "transform", "view"):
            what = _KINDS.get(kind, "a step of your own code, so Piste does not know how its rows are made")
            raise ClientError(f"step {name!r} cannot be rebuilt: it is {what}")
    return named


class Rebuilds:
    """The steps that a correction of `named` takes in. What it does to a load is the caller's to add."""

    def __init__(self, graphs: Sequence[Graph], lineage: Lineage, named: Sequence[str], downstream: bool) -> None:
        self._graphs, self._lineage, self._pipeline = graphs, lineage, graphs[0].handle.name
        self.positions: Positions = read_positions(graphs[0])
        self._edited_at: dict[str, datetime | None] = {}
        self._below = lineage.below(named)
        # No source has what a snapshot saw, so such a step is held instead, unless it is named.
        self._snapshots = [
            name for name in self._below if name not in named and takes_snapshots(lineage.steps[name].description)
        ]
        spared = {*self._snapshots, *lineage.below(self._snapshots)}
        chosen = {*named, *(filter(lineage.is_derived, set(self._below) - spared) if downstream else ())}
        readers = [name for name in chosen if lineage.is_derived(name)]
        # What lies between two steps that are rebuilt is rebuilt too, or the lower would get the old rows.
        while (
            between := {name for name in lineage.above(readers) if name in self._below and lineage.is_derived(name)}
            - chosen
        ):
            chosen |= between
            readers += between
        above = [name for name in lineage.above(readers) if name not in chosen]
        views = {name for name in chosen if lineage.steps[name].kind == "view"}
        refreshed = views | {name for name in above if self._may_lag(name)}
        self.steps = [name for name in lineage.steps if name in chosen - views]
        self.refreshed = [name for name in lineage.steps if name in refreshed]
        for name in above:
            if held := self.positions[name].held:
                raise ClientError(f"{name} comes first, since {held}")
        described = (lineage.steps[name].description for name in self.steps)
        self._transforms = {step.step: step for step in described if isinstance(step, Transform)}
        for step in self._transforms.values():
            self._refuse_unfit(step)

    def plan(self, kind: Kind, command: str) -> Plan:
        """With the actions, losses and notes of all steps but loads."""
        lineage = self._lineage
        correction = Correction(
            kind=kind,
            command=command,
            steps=self.steps,
            refreshed=self.refreshed,
            holds=lineage.holds(self.steps),
            whole_sources=[name for name, step in self._transforms.items() if self._keeps_no_more(step)],
        )
        texts = {name: _action(step) for name, step in self._transforms.items()}
        texts |= dict.fromkeys(self.refreshed, "is brought up to date, as in any run")
        actions = [Effect(name, texts[name]) for name in lineage.steps if name in texts]
        losses = [Effect(name, text) for name, step in self._transforms.items() if (text := self._loss(step))]
        return Plan(self._graphs, correction, actions, losses, list(self._notes(correction)))

    def _may_lag(self, name: str) -> bool:
        """Whether a step above must run first, for a rebuild to see today's logic and rows."""
        lineage, step = self._lineage, self._lineage.steps[name]
        if not (step.description and lineage.is_derived(name)) or lineage.accumulates(name):
            return False
        if step.kind == "view" or (step.description.readiness.repeatable and not step.description.readiness.may_stop):
            return True
        ran_at = self.positions[name].ran_at or EPOCH
        return any((self.positions[source].corrected_at or EPOCH) > ran_at for source in lineage.above([name]))

    def _refuse_unfit(self, step: Transform) -> None:
        lineage = self._lineage
        views = (lineage.steps[name].declared for name in lineage.above([step.step]))
        through = {name for view in views if view and view.kind == "view" for name in view.reads}
        instead = f"or else truncate {step.table} and use `piste run {self._pipeline} --force`"
        if stream := next((read.name for read in step.streams if read.name in through), None):
            raise ClientError(
                f"step {step.step!r} cannot be rebuilt, since it reads the stream {stream} through a view; "
                f"have it read the stream itself, {instead}"
            )
        query = re.sub(r"EXCLUDE\s*\([^)]*\)", "", step.sql.upper())
        if (
            step.streams
            and step.strategy.key
            and (_ROW_ID in query or any(_ROW_ID in key for key in step.strategy.key))
        ):
            raise ClientError(
                f"step {step.step!r} cannot be rebuilt, since it uses {_ROW_ID}, which only a stream has; "
                f"use a key of the table, {instead}"
            )

    def _loss(self, step: Transform) -> str:
        """What is known to be lost. The rebuild itself finds the rest, when it compares the rows."""
        assert step.declared
        position, write = self.positions[step.step], step.strategy
        is_other_logic = position.has_other_logic(step.declared.logic)
        if not (position.changed_at or position.ran_at):
            return ""
        if write.strategy == "Scd2" and "timestamp" not in write.options:
            return "its history, since only the table knows when each version was seen"
        if takes_snapshots(step) and (write.strategy != "Append" or position.held or is_other_logic):
            return "its snapshots, since the query chooses no rows by :window_start and gives each window today's"
        if write.strategy != "Append":
            return ""
        if not (step.streams or step.readiness.windowed or step.first_sql or reads_itself(step)):
            return "what earlier runs appended, since the query gives only today's rows"
        # With the same logic, the rows themselves can be compared.
        if position.held or is_other_logic or not position.logic:
            sources = self._lineage.streamed(step.step) or self._lineage.sources[step.step]
            if source := next((name for name in sources if self._replaces_rows(name)), None):
                return f"any rows that it made from rows which {source} has since changed or lost"
        if is_other_logic and not self._has_whole_sources(step):
            return "any rows that it made from what its sources no longer have, which rows of other logic cannot show"
        return ""

    def _replaces_rows(self, name: str) -> bool:
        declared = self._lineage.steps[name].declared
        return bool(declared and declared.write and declared.write.strategy != "Append")

    def _keeps_no_more(self, step: Transform) -> bool:
        """Whether its table has nothing that its sources have not, but for what a correction has changed."""
        assert step.declared
        is_in_step = follows_deletes(step) and not (step.declared.adopted or self.positions[step.step].lost)
        return self._has_whole_sources(step) or (is_in_step and self._is_whole(step.step, step.step))

    def _has_whole_sources(self, step: Transform) -> bool:
        """Whether all that it has ever read is still there, but for what a correction has changed."""
        assert step.declared
        if alone_has_history(step):
            return False
        return not step.declared.adopted and self._keep_all(step.step, step)

    def _keep_all(self, reader: str, keeper: Transform) -> bool:
        """Whether the reader's sources keep every row that `keeper` has had of them, or for a keyed one every key."""
        lineage, every_row = self._lineage, keeper.strategy.strategy in ("Append", "Scd2")
        if any(table not in lineage.makers for table in lineage.reads(reader)):
            return False
        for name in lineage.sources[reader]:
            step = lineage.steps[name]
            write = step.declared.write if step.declared else None
            if lineage.is_derived(name) and not lineage.accumulates(name):
                is_steady = bool(step.description and step.description.readiness.repeatable) and not every_row
                keeps = is_steady and self._keep_all(name, keeper)
            elif write and not every_row and write.strategy in ("Upsert", "Scd2"):
                keeps = not write.options.keys() & {"delete_when", "close_missing"} and self._is_whole(
                    name, keeper.step
                )
            else:
                keeps = bool(write and write.strategy == "Append") and self._is_whole(name, keeper.step)
            if not keeps:
                return False
        return True

    def _is_whole(self, name: str, keeper: str) -> bool:
        """Whether only its write has changed its table, for as long as `keeper` has had its rows."""
        step, graph = self._lineage.steps[name].description, self._graphs[0]
        assert isinstance(step, TableWrite)
        if any(changes(sql, step.table, graph.handle.layout.path) or _calls(sql) for sql in _hooks(step)):
            return False
        try:
            return not self._is_edited(name, keeper)
        except ClientError:  # it is gone, or this role may not read it
            return False

    def _is_edited(self, name: str, keeper: str) -> bool:
        """Whether something else may have changed its table since `keeper` was last rebuilt."""
        step, graph = self._lineage.steps[name].description, self._graphs[0]
        assert isinstance(step, TableWrite)
        if name not in self._edited_at:
            table = qualified(*in_full(step.table, graph.handle.database))
            self._edited_at[name] = edits.last_edit(partial(rows_of, graph.connection), self.positions[name], table)
        return edits.affects(self._edited_at[name], self.positions[keeper])

    def _edited(self) -> list[str]:
        """The steps whose tables had an edit that the corrected rows may show."""
        lineage, found = self._lineage, set()
        for keeper in self.steps:
            if self.positions[keeper].ran_at and (lineage.accumulates(keeper) or not lineage.is_derived(keeper)):
                for name in (keeper, *lineage.above([keeper])):
                    step = lineage.steps[name].description
                    with suppress(ClientError):
                        if step and edits.are_watched(step) and self._is_edited(name, keeper):
                            found.add(name)
        return [name for name in lineage.steps if name in found]

    def _notes(self, correction: Correction) -> Iterator[str]:
        lineage, taken = self._lineage, {*self.steps, *self.refreshed}
        left = [name for name in self._below if name not in taken]
        held = [name for name in left if any(name in below for below in correction.holds.values())]
        if snapshots := [name for name in held if name in self._snapshots]:
            yield (
                f"the snapshots in {some(snapshots)} stay, since a rebuild would give each window today's rows; "
                f"if rows change, keep them with `{rebuild_command(self._pipeline, *snapshots, options='--accept')}`"
            )
        if held := [name for name in held if name not in snapshots]:
            yield (
                f"if rows change, runs will leave out {some(held)}, whose rows were made from the old ones, until "
                "you rebuild or accept those; --downstream rebuilds them now"
            )
        if later := [name for name in left if lineage.is_derived(name) and not lineage.accumulates(name)]:
            yield f"the next run brings {some(later)} up to date"
        if own := [name for name in left if not lineage.is_derived(name) and lineage.steps[name].kind != "checks"]:
            yield f"it does not run {some(own)}, whose results stay as they are"
        if hooked := [name for name in self.steps if _hooks(lineage.steps[name].description)]:
            yield f"the pre_sql and post_sql of {some(hooked)} run too"
        if streams := self._other_streams():
            yield f"whatever reads {some(streams)} gets the rows that change as deletes and inserts"
        if edited := self._edited():
            yield (
                f"{some(edited)} may have been edited by hand or by other code, so the correction may find rows "
                "there or below that it cannot make again, and stop for --allow-data-loss"
            )

    def _other_streams(self) -> list[str]:
        """Those in this database that are on a corrected table, and that no transform of the pipeline reads."""
        graph, steps = self._graphs[0], self._lineage.steps
        database = graph.handle.database

        def path(name: str) -> tuple[str, ...]:
            return in_full(name, database)

        tables = {path(table) for name in self.steps for table in steps[name].tables}
        transforms = (step.description for step in steps.values() if isinstance(step.description, Transform))
        own = {path(read.name) for step in transforms for read in step.streams}
        with suppress(ClientError, ValueError):
            rows = rows_of(graph.connection, f"SHOW STREAMS IN DATABASE {qualified(database)}")
            found = [(database, row["schema_name"], row["name"]) for row in rows if path(row["table_name"]) in tables]
            return [qualified(*stream[1:]) for stream in found if stream not in own]
        return []


def _hooks(step: Description | None) -> list[str]:
    if not isinstance(step, TableWrite):
        return []
    return [*step.before_transaction, *step.pre_sql, *step.post_sql, *step.after_commit]


def _calls(hook: str) -> bool:
    """Whether it runs statements that its text does not show."""
    return any(parts in (("CALL",), ("EXECUTE",)) for *_, parts in words(hook))


def _action(step: Transform) -> str:
    if step.streams:
        return f"is built again from the rows that {some([read.source for read in step.streams])} has now"
    return "is built again, window by window" if step.readiness.windowed else "is built again from its query"
