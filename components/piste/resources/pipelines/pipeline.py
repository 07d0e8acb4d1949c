"""The component that deploys a pipeline."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import pulumi
from pulumi import Input, Output, ResourceOptions

from piste.compile.pipelines.arrivals import stage_stream_warnings
from piste.compile.pipelines.parts import in_part
from piste.contract import layout, signals
from piste.contract.upstream import UPSTREAM_KEY
from piste.declare.datasets.derived import Function, TableFunction, View
from piste.declare.errors import DeclarationError
from piste.declare.pipelines import pipeline as declared
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.notifications import Email, Overdue, Webhook
from piste.declare.pipelines.retention import Retention
from piste.declare.pipelines.steps import Ending, Step
from piste.declare.pipelines.triggers import Manual, Upstream
from piste.declare.secrets import kept_secret, refusing_secrets
from piste.resources.clones import Clone, original_handle
from piste.resources.definitions.in_pipelines import Contents
from piste.resources.pipelines.children import Children
from piste.resources.pipelines.compilation import Compilation, Databases
from piste.resources.pipelines.graphs import (
    file_checker,
    graph_session,
    graph_tasks,
    overdue_checker,
    schedule_of,
    stream_keeper,
    watcher,
)
from piste.resources.pipelines.handles import checked_handle, handle_of, sources_of
from piste.resources.pipelines.own_objects import own_storage, procedures, runner_grants, withhold_rejected_values
from piste.resources.pipelines.streams import stage_streams, table_streams
from piste.resources.pipelines.tables import declared_tables, derived_tables, policy_probes, table_grants
from piste.resources.platform import Platform
from piste.resources.program_names import note_names
from piste.resources.storage import Schema, Stream, Table
from piste.resources.task_graph import ObjectNames, TaskGraph
from piste.resources.wiring import wiring
from piste.specs.clones import SAME_DATABASE
from piste.specs.marks import stack_mark
from piste.sql.quoting import identifier, parse_name


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Compiling makes many objects and no garbage to speak of, and each collection would walk them all again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Pipeline(pulumi.ComponentResource):
    """Steps that Snowflake runs as a task graph, with the tables, stages, streams and audit that they need.

    Without a `warehouse` the tasks are serverless. `handle` says where the pipeline lives, for other stacks.
    `role` owns it all and runs the tasks, and `runner` may operate it. A `platform` supplies those two, the database
    and the warehouse; `warehouse=""` then makes the tasks serverless. Every task runs in `timezone`, else in the
    trigger's zone, else in UTC. With `renamed_from`, it takes over all that the pipeline of that name had.
    With `clone_of`, the handle of a pipeline in another database, it starts from a clone of that and runs on request.
    `session` has session parameters for all steps.
    `notify` says who is told when it fails and recovers. `check_columns=False` switches the check of columns off.
    """

    handle: Output[dict[str, Any]]
    _reader: Input[str] | None = None  # a role that may select from every table in the database
    _rejects: Sequence[Table] = ()  # further tables that hold rejected values
    _needs: Sequence[pulumi.Resource] = ()  # what else its graph must come after
    _databases: Output[Databases | None] | None = None  # if it may be a clone: the original's, and its own

    @refusing_secrets
    @_without_cycle_collection()
    def __init__(
        self,
        name: str,
        *,
        steps: Sequence[Step | Function | TableFunction | View],
        platform: Platform | Input[Mapping[str, Any]] | None = None,
        database: Input[str] | None = None,
        warehouse: Input[str] | None = None,
        role: Input[str] | None = None,
        runner: Input[str] | None = None,
        trigger: declared.Trigger | None = None,
        upstream: "Sequence[Pipeline | Upstream | Input[Mapping[str, Any]]]" = (),
        upstream_needs: Input[Literal["all", "any"]] = "all",
        retries: Input[int] = 0,
        timeout: Input[timedelta] | None = None,
        overlap: Input[bool] = False,
        suspend_after_failures: Input[int] | None = None,
        error_integration: Input[str] | None = None,
        success_integration: Input[str] | None = None,
        notify: Sequence[Email | Webhook | Overdue] = (),
        streams: Sequence[Changes] = (),
        parameters: Mapping[str, Input[bool | int | float | str]] | None = None,
        run_values: Mapping[str, Input[str]] | None = None,
        endings: Sequence[Ending] = (),
        once: Input[bool] = False,
        retention: Retention | None = None,
        timezone: Input[str] | None = None,
        session: Mapping[str, Input[bool | int | str]] | None = None,
        schema: str | None = None,
        renamed_from: str | None = None,
        clone_of: Input[Mapping[str, Any]] | None = None,
        check_columns: bool = True,
        opts: ResourceOptions | None = None,
    ) -> None:
        if platform is not None:
            wired = wiring(platform, f"Pipeline {name!r}")
            database = wired.database if database is None else database
            warehouse = wired.warehouse if warehouse is None else warehouse
            role = wired.deployer if role is None else role
            runner = wired.runner if runner is None else runner
            self._reader = wired.reader
            self._databases = wired.databases_if_clone(database, f"Pipeline {name!r}")
        if database is None:
            raise DeclarationError(f"Pipeline {name!r}: pass database=, or platform=")
        if isinstance(warehouse, str) and not warehouse and platform is not None:
            warehouse = None
        if clone_of is not None:
            note_names("clones", [name])
            subject = f"Pipeline {name!r}"
            original = original_handle(clone_of, subject, partial(checked_handle, f"{subject}: clone_of="))
            known = Output.all(original["database"], database, self._databases)
            self._databases = Output.unsecret(known.apply(lambda known: _databases(subject, *known)))
        contents = Contents(name, steps, database, warehouse)
        declare: Any = declared.Pipeline  # its fields are typed as they are once the outputs are known
        waiting = declare(
            name,
            steps=contents.steps,
            defined=contents.defined,
            streams=tuple(streams) if isinstance(streams, Sequence) else streams,
            trigger=Manual() if trigger is None else trigger,
            upstream=[
                entry if isinstance(entry, Upstream) else Upstream(entry)
                for entry in (upstream if isinstance(upstream, list | tuple) else [upstream])
            ],
            upstream_needs=upstream_needs,
            retries=retries,
            timeout=timeout,
            overlap=overlap,
            suspend_after_failures=suspend_after_failures,
            error_integration=error_integration,
            success_integration=success_integration,
            notify=tuple(notify) if isinstance(notify, list | tuple) else (notify,),
            stack=f"{pulumi.get_project()}/{pulumi.get_stack()}",
            parameters=parameters or {},
            run_values=run_values or {},
            endings=endings,
            once=once,
            retention=Retention() if retention is None else retention,
            timezone=timezone,
            session={} if session is None else session,
            database=database if isinstance(database, str) else None,
            schema=schema,
            renamed_from=renamed_from,
            check_columns=check_columns,
        )
        owner = str(stack_mark(pulumi.get_project(), pulumi.get_stack()))
        compilation = Compilation(waiting, owner, self._databases)
        self._clone = compilation.is_clone  # which each child takes as an input
        self._declared = pipeline = compilation.pipeline
        contents.join_program(pipeline)
        compiled, final = compilation.compiled, compilation.final
        if renamed_from not in (None, name):  # Pulumi gives the children theirs, since their names begin with it
            opts = ResourceOptions.merge(opts, ResourceOptions(aliases=[pulumi.Alias(name=renamed_from)]))
        super().__init__("piste:index:Pipeline", name, None, opts)
        for warning in (*stage_stream_warnings(pipeline), *compiled.policies.warnings()):
            pulumi.log.warn(warning, self)
        children = Children(self, compilation, database, warehouse, role, self._rejects)
        if clone_of is not None:
            source = {"original": original["database"].apply(identifier), "audit": original.apply(_audit_of)}
            children.home = [Clone(name, self, warehouse, database=database, role=role, reader=self._reader, **source)]
        if schema is None:
            children.home = [Schema(identifier(pipeline.layout.schema), database=database, **children.child("schema"))]

        tables = declared_tables(children)
        derived = derived_tables(children, [*tables.values()])
        storage = own_storage(children)
        needed: list[pulumi.Resource] = [
            derived,
            *table_grants(children, derived),
            *table_streams(children, compiled, tables),
            *storage,
            *contents.deploy(children.child),
            *procedures(children, compiled, storage),
        ]
        needed += policy_probes(children, [derived])
        on_stages = stage_streams(children, compiled, storage)
        needed += on_stages
        if compiled.signals or on_stages:
            table = Table(**children.own_data(layout.SIGNALS), columns=signals.COLUMNS, allow_data_loss=True)
            stream = Stream(**children.own_data(layout.OPEN_SIGNALS), on=table, append_only=True, allow_data_loss=True)
            needed += [table, stream]
        if runner is not None:
            needed.append(runner_grants(children, runner, needed))
        if self._reader is not None:
            needed.append(withhold_rejected_values(children, self._reader, needed))
        place: dict[str, Any] = {
            "database": database,
            "schema": identifier(pipeline.layout.schema),
            "warehouse": warehouse,
        }
        if compiled.stream_keeper:
            stream_keeper(children, [each for each in needed if isinstance(each, Stream)], **place)
        if compiled.file_checker:
            file_checker(children, on_stages, **place)
        config, pinned = None, graph_session(children)
        if pipeline.upstream:
            handles = Output.all(*(entry.handle for entry in pipeline.upstream))
            sources = handles.apply(lambda known: sources_of(pipeline, known))
            awaited = handles.apply(lambda known: final(lambda pipeline, _: _awaited(pipeline, known)))
            config = ObjectNames({UPSTREAM_KEY: awaited})
        # Last to first, so that a graph is there before the one that hands over to it.
        for number in range(len(compiled.graphs), 0, -1):
            graph = TaskGraph(
                identifier(in_part(pipeline.stored_name, number)),
                tasks=graph_tasks(children, number, warehouse),
                schedule=schedule_of(children) if number == 1 else Manual(),
                config=config if number == 1 else None,
                session=pinned,
                **place,
                **children.child("graph" if number == 1 else f"graph-{number}", [*needed, *self._needs]),
            )
            needed = [graph]
        if compiled.watcher:
            watcher(children, sources, graph, config=config, session=pinned, **place)
        if compiled.overdue_checker:
            overdue_checker(children, graph, database=database, schema=place["schema"])
        # Taking the names from the graph makes whatever uses the handle wait for it.
        names = Output.all(graph.qualified_name, warehouse)
        self.handle = kept_secret(names.apply(lambda known: final(lambda pipeline, _: handle_of(pipeline, *known))))
        self.register_outputs({"handle": self.handle})


def _databases(subject: str, original: str, own: str, of_platform: Databases | None) -> Databases:
    if of_platform:
        raise DeclarationError(f"{subject}: its platform is a clone, and so it is one already; leave clone_of= out")
    if (original,) == parse_name(own):
        raise DeclarationError(f"{subject}: {SAME_DATABASE}; pass another database= or platform=")
    return [original, parse_name(own)[0]]


def _audit_of(handle: Mapping[str, Any]) -> str:
    return layout.Layout(handle["schema"], handle.get("prefix") or "").name(layout.AUDIT)


def _awaited(pipeline: declared.Pipeline, handles: list[Any]) -> dict[str, Any]:
    if pipeline.is_clone:
        return {}
    return {"needs": pipeline.upstream_needs, "pipelines": [asdict(each) for each in sources_of(pipeline, handles)]}
