"""Plans a restore of a pipeline to before one of its runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from piste.client import times
from piste.client.corrections.lineage import Lineage
from piste.client.corrections.plan import Effect, Plan
from piste.client.errors import ClientError
from piste.client.pipelines import controls
from piste.client.pipelines.graph import Graph
from piste.client.pipelines.history import read_history
from piste.client.pipelines.runs import Run
from piste.client.statements import StageRunner
from piste.contract import spans
from piste.contract.audit import restores
from piste.contract.corrections import Correction
from piste.contract.descriptions import Load, TableWrite
from piste.contract.file_paths import matches, name_of
from piste.contract.positions import PIPELINE
from piste.contract.restoring.survey import STARTS_OVER, Survey, survey
from piste.contract.schedules import Window
from piste.contract.streams import base_tables
from piste.sql.errors import StepFailed
from piste.sql.quoting import identifier, identifiers, qualified
from piste.wording import counted, some


@dataclass(frozen=True)
class RestorePlan(Plan):
    def start(self, on_wait: Callable[[], object] = lambda: None, *, allow_data_loss: bool = False) -> Run:
        """Pauses the pipeline first, so that the program which did the harm does not run again."""
        if not allow_data_loss:
            self.refuse_losses()
        controls.switch(self.graphs[0].connection, self.graphs[0].handle, on=False)
        return super().start(on_wait, allow_data_loss=allow_data_loss)


def plan_restore(graphs: Sequence[Graph], before: str) -> Plan:
    first = graphs[0]
    lineage = Lineage(graphs, "restore")
    steps = [step.description for step in lineage.steps.values() if step.description]
    (run,) = read_history(graphs, 1, before)
    try:
        found = survey(StageRunner(first.connection), first.handle.layout, steps, run.id)
    except StepFailed as error:
        raise ClientError(str(error)) from None
    return RestorePlan(
        graphs,
        Correction(kind="restore", command=f"piste restore {first.handle.name} --before {run.id}", before=run.id),
        [Effect(name, "; ".join(_effects(found, name))) for name in found.tables],
        [Effect(name, why) for name, why in found.losses.items()],
        [
            *_of_the_pipeline(first, found),
            *_of_files(found),
            *_left_as_it_is(found, lineage),
            *_of_other_streams(found),
        ],
        [name_of(place.path) for place in found.files.again],
    )


def _effects(found: Survey, name: str) -> Iterator[str]:
    table = found.tables[name]
    if table.is_new:
        yield f"was made since, so its {counted(table.rows_now, 'row')} will be deleted"
    else:
        yield f"goes back from {counted(table.rows_now, 'row')} to {table.rows_then:,}"
    if table.added:
        yield f"keeps the new {identifiers(table.added)}, with no values"
    patterns = table.step.files if isinstance(table.step, Load) else []
    if files := [name_of(place.path) for place in found.files.again if matches(place.path, patterns)]:
        yield f"will load {some(files)} again"
    if name in found.holds:
        yield f"is then held for `piste rebuild`, because {found.holds[name]}"
    elif found.positions[name].lost == STARTS_OVER:
        yield "starts again from the rows that exist"
    elif streams := [rewind["stream"] for rewind in found.rewinds if rewind["step"] == name]:
        yield f"reads {some(streams)} again from where it was"


def _of_the_pipeline(graph: Graph, found: Survey) -> Iterator[str]:
    past, name = found.past, graph.handle.name
    yield f"the tables go back to {times.shown(past.moment, graph.zone)}, which also undoes edits by hand since then"
    owed = spans.without(past.positions_now[PIPELINE].windows, found.positions[PIPELINE].windows)
    if graph.schedule and owed:
        yield (
            f"{times.shown_window(Window(owed[0].start, owed[-1].end), graph.zone)} is owed again; "
            "pipelines that wait for this one keep what they have made of it"
        )
    if graph.gate and graph.gate.run_values:
        yield f"{some(list(graph.gate.run_values))} will be drawn anew, and no sequence is set back"
    goes_on = "piste run" if controls.state_of(graph) == controls.MANUAL else "piste resume"
    paused = "" if goes_on == "piste run" else "the pipeline will be paused; "
    yield f"{paused}once the right program is deployed, use `{goes_on} {name}`"


def _of_files(found: Survey) -> Iterator[str]:
    files, loads = found.files, [step for step in found.steps.values() if isinstance(step, Load)]
    strays = [place.path for place in files.again if not any(matches(place.path, load.files) for load in loads)]
    told = (
        (strays, "will wait again, though no load of the deployed program takes them"),
        ([home.path for home in files.put_back.values()], "go back to where they were then, and will not load again"),
        (files.unloaded, "stay unloaded"),
        (files.not_kept, "were duplicates or rejected, and no copy is left to load again"),
    )
    for paths, what in told:
        if paths:
            yield f"these files {what}: {some([*map(name_of, paths)])}"


def _left_as_it_is(found: Survey, lineage: Lineage) -> Iterator[str]:
    past, restored = found.past, {table.step.table for table in found.tables.values()}
    for name in (row["STEP"] for row in past.query(restores.steps_since(past.layout, past.moment))):
        step = found.steps.get(name)
        if not (step and step.declared):
            if name not in found.positions:
                yield f"{name} has run since and is no longer a step, so what it wrote stays"
            continue
        others = [table for table in step.declared.writes if table not in restored]
        if isinstance(step, TableWrite) and others:
            yield f"what the pre_sql or post_sql of {name} wrote to {some(others)} stays, and it will run again"
        elif step.declared.kind in ("sql", "python", "rollup") and name not in found.positions:
            then = "it does not write those windows again" if step.readiness.windowed else "it goes on from there"
            yield f"what {name} did since stays{f', as in {some(others)}' if others else ''}; {then}"
        foreign = [
            table for table in step.declared.reads if table in lineage.reads(name) and table not in lineage.makers
        ]
        if foreign and lineage.accumulates(name):
            yield f"{name} keeps what it reads from {some(foreign)}, and will find only the rows that are there now"
        if "NEXTVAL" in " ".join(step.users_sql).upper():
            yield f"{name} draws from a sequence, which is not set back"


def _of_other_streams(found: Survey) -> Iterator[str]:
    past = found.past
    restored = {table.name for table in found.tables.values()}
    handled = {stream.name for stream in found.streams.values()}
    others, signals = [], past.layout.path[-1:]
    for row in past.query(f"SHOW STREAMS IN DATABASE {identifier(past.layout.path[0])}"):
        name = qualified(row["database_name"], row["schema_name"], row["name"])
        is_signal = (row["schema_name"],) == signals and row["name"].startswith(f"{past.layout.prefix}SIGNAL_")
        if not (name in handled or is_signal or restored.isdisjoint(base_tables(row))):
            others.append(name)
    if others:
        yield f"these streams are not set back, and will show the restore as changes: {some(others)}"
