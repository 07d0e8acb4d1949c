"""A pipeline's streams: the declared ones, and those that wake it."""

from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import Output

from piste.compile.pipelines.pipeline import (
    CompiledPipeline,
)
from piste.contract import layout
from piste.declare.errors import DeclarationError
from piste.declare.names import ObjectName
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.preloads import stage_name
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.table_steps import TableStep
from piste.resources.pipelines.children import Children
from piste.resources.storage import Stage, Stream, Table


def table_streams(children: Children, compiled: CompiledPipeline, tables: dict[ObjectName, Table]) -> list[Stream]:
    """The declared ones, and those with which the trigger signals."""
    pipeline = children.declared
    made_later = {pipeline.locate(step.name) for step in pipeline.steps if isinstance(step, TableStep)} - {*tables}
    views = {pipeline.locate(step.name) for step in pipeline.steps if isinstance(step, SqlView)}

    def existing(stream: Changes, table: str) -> Table | str:
        if (source := pipeline.locate(table)) in made_later:
            raise DeclarationError(
                f"Changes {stream.name!r}: {table!r} has no table until its first run; give it columns="
            )
        return tables.get(source, source.sql)

    streams, placeholder = {}, None
    for stream in pipeline.all_streams:
        name, on_view = pipeline.locate(stream.name), pipeline.locate(stream.of) in views
        if on_view and not placeholder:
            placeholder = Table(**children.own_data(layout.NO_CHANGES), columns={"NOTHING": "BOOLEAN"})
        streams[name.sql] = Stream(
            **children.place(name),
            on=placeholder if on_view and placeholder else existing(stream, stream.of),
            append_only=stream.append_only,
            show_initial_rows=stream.show_initial_rows,
            long_lived=False if on_view else _is_kept_fresh(children, name.sql),
            moved_by_runs=on_view,
            **children.keeping(stream),
            **children.child(f"stream-{name.sql}"),
        )
    for own, signal in compiled.signals.items():
        users, original = signal.declared, streams.get(signal.stream)
        streams[own] = Stream(
            **children.own_data(own, [original] if original else []),
            on=existing(users, signal.table) if users and signal.table else signal.stream,
            append_only=bool(users and users.append_only),
            starts_at=None if users and pipeline.locate(users.of) in views else signal.stream,
            long_lived=True,
            allow_data_loss=True,
        )
    return list(streams.values())


def _is_kept_fresh(children: Children, stream: str) -> Any:
    """SQL that is an output may turn out to read a stream that seemed to be only a trigger's."""
    if stream in children.compilation.compiled.kept_fresh:
        return True
    return children.compilation.final_or(False, lambda _, compiled: stream in compiled.kept_fresh)


def stage_streams(children: Children, compiled: CompiledPipeline, storage: Sequence[pulumi.Resource]) -> list[Stream]:
    """The streams with which OnFiles waits. They only wake the pipeline, so nothing is lost with them."""
    pipeline, streams = children.declared, []
    stages = [each for each in storage if isinstance(each, Stage)] if compiled.watched_stages else []
    by_name = {pipeline.locate(stage_name("stage", stage)).sql: stage for stage in stages}
    for own, name in compiled.watched_stages.items():
        stage = by_name.get(name)
        if stage and not stage.has_directory:
            raise DeclarationError(
                f"Pipeline {pipeline.name!r}: OnFiles() cannot watch the stage {stage.name!r}; "
                "give it directory=True, or auto_refresh=True if it is external"
            )
        on = Output.concat("@", stage.qualified_name) if stage else f"@{name}"
        incoming = Output.concat("@", by_name[pipeline.layout.name(layout.INCOMING)].qualified_name)
        streams.append(
            Stream(
                **children.own_data(own),
                on=children.unless_clone(on, incoming),  # a refresh of the original's stage would start its runs
                refresh_stage=True,
                # A change of these replaces the stage. The stream must then be deployed again, which mends it.
                comment=stage.refreshed_by if stage else None,
                allow_data_loss=True,
            )
        )
    return streams
