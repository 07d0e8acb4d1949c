"""Where the gate finds each load's files, and which steps are idle without them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter

from piste.compile.pipelines.edges import Linked
from piste.contract import file_paths, layout
from piste.contract.descriptions import Claim, Deliveries, Group
from piste.declare.pipelines.conditions import STREAM_HAS_DATA, Condition, arguments_of
from piste.declare.pipelines.deliveries import ByFolder, ByName
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.preloads import Ack, Imported, StageRef, stage_name
from piste.declare.pipelines.query_steps import Checks
from piste.declare.pipelines.table_steps import Load

_OWN_STAGES = (layout.INCOMING, layout.INGESTING, layout.ARCHIVE, layout.REJECTED, layout.CODE)


class Arrivals:
    def __init__(self, pipeline: Pipeline, linked: Mapping[str, Linked]) -> None:
        self._pipeline = pipeline
        self.groups: dict[str, Group] = {}
        self.claims = [self._claim(step) for step in pipeline.steps if isinstance(step, Load)]
        self.idle_with = self._idle_with(linked)
        landings = {group.landing for group in self.groups.values() if group.landing}
        for claim in self.claims:
            if claim.stage in landings:
                raise ValueError(f"{claim.stage} is emptied as a landing stage; leave stage= out of {claim.step!r}")

    @property
    def stages(self) -> list[str]:
        """All in which files arrive."""
        others = {claim.stage for claim in self.claims} | {group.landing for group in self.groups.values()}
        return [self._pipeline.layout.name(layout.INCOMING), *sorted(filter(None, others))]

    def _claim(self, load: Load) -> Claim:
        if group := self._group(load):
            self.groups[group.name] = group
        return Claim(
            step=load.name,
            files=list(load.files),
            group=group.name if group else "",
            stage=self._stage("stage", load.stage) if load.stage else "",
            keep_files=load.keep_files,
            deliveries=describe_deliveries(load),
        )

    def _group(self, load: Load) -> Group | None:
        preload = load.preload
        if preload is None:
            return None
        if isinstance(preload, Ack):
            if any(file_paths.matches(pattern, [preload.file]) for pattern in load.files):
                raise ValueError(f"Ack({preload.file!r}) would consume the files of {load.name!r}; name another file")
            return Group(name=f"ack {preload.file.lower()}", ack=preload.file)
        label = preload.group or ""
        if not isinstance(preload, Imported):
            return Group(name=f"pending {label}".strip(), label=label)
        own = self._pipeline.layout.name(layout.LANDING)
        landing = self._stage("landing", preload.landing) if preload.landing else own
        return Group(name=f"imported {landing} {label}".strip(), label=label, landing=landing)

    def _stage(self, argument: str, stage: StageRef) -> str:
        name = self._pipeline.locate(stage_name(argument, stage)).sql
        if name in map(self._pipeline.layout.name, _OWN_STAGES):
            raise ValueError(f"{argument}={name} is one of the pipeline's own stages; name another, or leave it out")
        return name

    def _idle_with(self, linked: Mapping[str, Linked]) -> dict[str, list[str]]:
        """For each step, the groups that must all be idle for it to be. With none, it never is.

        A load goes by its own strategy alone: idle steps above it must not hold back its files. A last check
        that reads the clock may fail just because no file has come.
        """
        found = {claim.step: [claim.group] if claim.group else [] for claim in self.claims}
        awaited = {parent for entry in linked.values() for parent in entry.parents}
        for check in self._pipeline.steps:
            if (
                type(check) is Checks
                and check.name not in awaited
                and not all(select.deterministic for select in check.selects)
            ):
                found[check.name] = []
        for step in TopologicalSorter({step: entry.parents for step, entry in linked.items()}).static_order():
            if step not in found:
                above = [found[parent] for parent in linked[step].parents - linked[step].inferred]
                found[step] = sorted(set[str]().union(*above)) if all(above) else []
        return found


def describe_deliveries(load: Load) -> Deliveries:
    needs = Deliveries(whole=load.write.replaces_rows, snapshot=load.write.is_snapshot, allow_empty=load.allow_empty)
    if isinstance(load.delivery, ByFolder):
        return replace(needs, by="folder", marker=load.delivery.marker or "")
    if isinstance(load.delivery, ByName):
        return replace(needs, by="name", pattern=load.delivery.pattern, marker=load.delivery.marker or "")
    if load.delivery or load.takes_last_file:
        return replace(needs, by="file")
    return replace(needs, by="ack") if isinstance(load.preload, Ack) else needs


def stage_stream_warnings(pipeline: Pipeline) -> Iterator[str]:
    """Warns of loads that may wait for a stream on a stage, which sees a file only after the stage is refreshed."""
    on_tables = {pipeline.locate(stream.name) for stream in pipeline.all_streams}
    for load in pipeline.steps:
        if isinstance(load, Load) and load.when is not None:
            condition = load.when.sql(lambda _: "STEP") if isinstance(load.when, Condition) else load.when
            for stream in arguments_of(STREAM_HAS_DATA, condition):
                if stream and pipeline.locate(stream) not in on_tables:
                    yield (
                        f"Load {load.name!r} waits for the stream {stream}. If that is on a stage, it sees a new file "
                        "only after ALTER STAGE ... REFRESH, and the load does not consume it. To load whenever a "
                        "file waits, with no refresh, replace when= with stage= and preload=Pending()"
                    )
