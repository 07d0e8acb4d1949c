"""Steps and endings as the descriptions that the runtime reads."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, assert_never

from piste.compile.datasets.rollups import describe_rollup
from piste.compile.pipelines.arrivals import describe_deliveries
from piste.compile.pipelines.checks import checks_of, compile_checks, conflict_in
from piste.compile.pipelines.dynamic_tables import describe_dynamic
from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.streams import StreamReaders
from piste.compile.pipelines.values import check_names
from piste.compile.pipelines.writes import CompiledWrite, compile_rewind, compile_write, describe_write
from piste.contract import descriptions, scratch
from piste.declare.datasets.replication import Rollup
from piste.declare.names import step_key, stored_column
from piste.declare.pipelines.formats import Csv, FixedWidth, Format, Parquet, Xml, snowflake_encoding
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.python_rows import PythonTransform
from piste.declare.pipelines.query_steps import Checks, DynamicTable, SqlView
from piste.declare.pipelines.steps import Python, Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.pipelines.writes import Keyed, Scd2, StatedWrite
from piste.sql.quoting import qualified
from piste.sql.tables import TableProperties, create_view
from piste.sql.transactions import joins_transaction
from piste.wording import nearest

Queries = Mapping[str, str]
KnownStep = Load | Transform | SqlView | Checks | Sql | Python | Rollup


def describe_step(
    step: Step,
    pipeline: Pipeline,
    linked: Linked,
    /,
    *,
    graph: int,
    procedure: str,
    owner: str,
    readers: StreamReaders,
    properties: TableProperties,
    **common: Any,
) -> descriptions.StepDescription:
    """What the runtime is told to do for a step.

    `procedure` is what a Python step calls, and `common` holds the fields that every description has.
    """
    if not isinstance(step, KnownStep):
        raise ValueError(f"step {step.name!r} is a {type(step).__name__}; use Load, Transform, Sql or Python")
    after, reads, queries = sorted(linked.parents), sorted(linked.reads | linked.touched.reads), linked.queries
    own = [pipeline.locate(step.name).sql] if isinstance(step, TableStep | SqlView) else []
    writes = [*own, *sorted((linked.touched.fills | linked.touched.clears) - set(own))]
    declared = partial(descriptions.Declared, graph=graph, after=after, when=linked.condition or "", reads=reads)
    if isinstance(step, TableStep | SqlView):
        declared = partial(declared, allow_data_loss=step.allow_data_loss)
        common |= {"properties": properties, "hook_streams": readers.read_by_hooks(step)}
    if isinstance(step, TableStep):
        declared = partial(declared, adopted=step.adopt, former_columns=step.former_names)
    if isinstance(step, TableStep) and step.renamed_from:
        declared = partial(declared, renamed_from=pipeline.locate(step.renamed_from).sql)
    match step:
        case Load():
            table = pipeline.locate(step.name).sql
            common["declared"] = declared(kind="load", writes=writes, write=describe_write(step.write))
            return _load(step, table, queries, **common)
        case Transform():
            table = pipeline.locate(step.name).sql
            common["declared"] = declared(kind="transform", writes=writes, write=describe_write(step.write))
            common["procedure"] = procedure if isinstance(step, PythonTransform) else ""
            return _transform(step, table, queries, owner, streams=readers.read_by(step), **common)
        case DynamicTable():
            dynamic = describe_dynamic(step, pipeline, linked, owner)
            common["declared"] = declared(kind="view", writes=writes, sql=[dynamic.query])
            return descriptions.Statements(sql=[], dynamic=dynamic, **common)
        case SqlView():
            view, (pre, post), query = pipeline.locate(step.name), step.hooks, queries[step.select.text]
            common["declared"] = declared(kind="view", writes=writes, sql=[*pre, query, *post])
            schema = f"CREATE SCHEMA IF NOT EXISTS {qualified(*filter(None, view[:2]))}"
            create = create_view(view.sql, query, TableProperties(comment=owner), (), secure=step.secure)
            common["view"] = descriptions.MadeView(
                statement=1 + len(pre), owner=owner, secure=step.secure, columns=step.types
            )
            if streams := readers.following(view.sql):
                followed = partial(descriptions.FollowedView, name=view.sql, query=query, streams=streams)
                common["followed"] = followed(statement=1 + len(pre))
            return descriptions.Statements(
                sql=[schema, *pre, create, *post], checks=checks_of(step, view.sql, queries), **common
            )
        case Checks():
            common["declared"] = declared(kind="checks")
            return descriptions.Statements(sql=[], checks=checks_of(step, "", queries), **common)
        case Sql():
            common["declared"] = declared(kind="sql", writes=writes, idempotent=step.idempotent)
            return descriptions.Statements(sql=step.statements, streams=readers.read_by(step), **common)
        case Python():
            common["streams"] = readers.read_by(step)
            common["declared"] = declared(kind="python", idempotent=step.idempotent)
            return descriptions.Handler(
                procedure=procedure, handler=step.entry_point, takes_values=step.takes_values, **common
            )
        case Rollup():
            tables = [*map(step.replication.dataset.table, step.replication.entities.values())]
            return describe_rollup(step, declared=declared(kind="rollup", writes=tables), **common)
        case _:
            assert_never(step)


def describe_endings(pipeline: Pipeline) -> list[descriptions.Ending]:
    """A pipeline's endings, for its finalizers. The whole run's come last, since a failed ending fails the run."""
    steps = {step_key(step.name): step.name for step in pipeline.steps} if pipeline.endings else {}
    described = []
    for ending in sorted(pipeline.endings, key=lambda ending: not ending.of):
        if unknown := next((name for name in ending.of if step_key(name) not in steps), None):
            hint = nearest(unknown, steps.values()) or "; add it there"
            raise ValueError(f"ending {ending.name!r} follows {unknown!r}, which is not in steps={hint}")
        on_success, on_failure = ending.statements
        check_names(f"ending {ending.name!r}", [*on_success, *on_failure], pipeline.value_names)
        followed = sorted({steps[step_key(name)] for name in ending.of})
        described.append(
            descriptions.Ending(name=ending.name, on_success=on_success, on_failure=on_failure, of=followed)
        )
    return described


def _transform(step: Transform, table: str, queries: Queries, owner: str, /, **common: Any) -> descriptions.Transform:
    write = compile_write(step.write, table, from_files=False)
    added = {}
    if isinstance(step.write, Scd2):
        moment = stored_column(step.write.timestamp) if step.write.timestamp else "TIMESTAMP_LTZ"
        added = dict(zip(map(stored_column, step.write.added_columns), (moment, moment, "BOOLEAN"), strict=True))
    used = [*step.write.columns, *step.write.tracked]
    used += [column for expectation in step.expect for column in expectation.columns_used]
    return descriptions.Transform(
        sql=queries[step.select.text],
        first_sql="" if step.first_sql is None else queries[step.selects[-1].text],
        needs=[column for column in dict.fromkeys(map(stored_column, used)) if column not in added],
        added=added,
        staged=write.source_reads > 1,
        conflict=conflict_in(step),
        columns={column: str(kind) for column, kind in step.types.items()},
        renamed={} if step.types else step.former_names,
        owner=None if step.types else owner,
        allow_data_loss=step.allow_data_loss,
        on_schema_change=step.on_schema_change,
        **_writing(step, table, write, queries, []),
        **common,
    )


def _load(step: Load, table: str, queries: Queries, /, **common: Any) -> descriptions.Load:
    sources = {stored_column(column): source for column, source in step.fields.items()}
    defaulted = {name for name, column in step.properties.columns.items() if column.default}
    optional = {*map(stored_column, step.optional), *defaulted}
    key = [stored_column(column) for column in step.write.key] if isinstance(step.write, Keyed) else []
    about_file = ((step.file_column, scratch.NAME), (step.loaded_at_column, scratch.LOADED_AT))
    own = {stored_column(column): value for column, value in about_file if column}
    rewind, rewind_guard = compile_rewind(step.write, table)
    return descriptions.Load(
        files=list(step.files),
        file_format=replace(
            _file_format(step.format, list(step.types_read)),
            date_order=step.format.date_order,
            decimal=step.format.decimal,
            nulls=list(step.format.nulls),
            empty_is_null=step.format.empty_is_null,
        ),
        fields=[
            descriptions.Field(
                column=column,
                type=str(kind),
                source=sources.get(column),
                optional=column in optional,
                former=None if column in sources else step.former_names.get(column),
                stored=column in step.types,
            )
            for column, kind in step.types_read.items()
        ],
        needs_one_of=key if set(key) <= step.types_read.keys() - defaulted else [],
        computed=_cast(step, step.computed) | own,
        rules={stored_column(column): rule for column, rule in step.rules.items()},
        where=step.where or "",
        rewrite=_cast(step, step.rewrite),
        deliveries=describe_deliveries(step),
        rewind=rewind,
        rewind_guard=rewind_guard,
        tolerate_rows=step.tolerance[0],
        tolerate_percent=step.tolerance[1],
        **_writing(step, table, compile_write(step.write, table, from_files=True), queries, list(own)),
        **common,
    )


def _cast(step: Load, expressions: Mapping[str, str]) -> dict[str, str]:
    """Each as its column's type. The line break ends a comment at the end of the user's text."""
    stored = {stored_column(column): sql for column, sql in expressions.items()}
    types = step.types | step.types_read
    return {name: f"({sql}\n)::{types[name]}" for name, sql in stored.items()}


def _writing(step: TableStep, table: str, write: CompiledWrite, queries: Queries, own: list[str]) -> dict[str, Any]:
    """The fields that loads and transforms share. DDL commits, so the hooks beyond it are outside the transaction."""
    pre, post = step.hooks
    first_inside = len(pre) - len(list(takewhile(joins_transaction, reversed(pre))))
    first_outside = len(list(takewhile(joins_transaction, post)))
    dated = [stored_column(step.write.timestamp)] if isinstance(step.write, Scd2) and step.write.timestamp else []
    key = set(map(stored_column, step.write.key)) if isinstance(step.write, Keyed) else set()
    fields: dict[str, Any] = {
        "table": table,
        "before_transaction": pre[:first_inside],
        "settle": write.settle,
        "invariants": write.invariants,
        "pre_sql": pre[first_inside:],
        "write": write.statements,
        "post_sql": post[:first_outside],
        "after_commit": post[first_outside:],
        "checks": [*write.guards, *compile_checks(step, table, queries)],
        "untracked": [column for column in (*own, *dated) if column not in key],
        "tracked": [stored_column(column) for column in step.write.tracked],
    }
    if isinstance(step.write, StatedWrite):
        untracked = list(dict.fromkeys(map(stored_column, step.write.untracked)))
        fields |= {"untracked": untracked, "upkeep": dict(step.write.upkeep), "batches": step.write.batches}
    return fields


def _file_format(declared: Format, columns: list[str]) -> descriptions.FileFormat:
    if isinstance(declared, FixedWidth):
        return descriptions.FileFormat(
            type="fixed",
            positions=[list(span) for span in declared.spans(columns)],
            length=declared.line_length,
            skip=declared.skip,
            trim=declared.trim,
            encoding=snowflake_encoding(declared.encoding),
        )
    if isinstance(declared, Xml):
        return descriptions.FileFormat(type="xml", row=declared.row)
    if not isinstance(declared, Csv):
        return descriptions.FileFormat(type="parquet" if isinstance(declared, Parquet) else "json")
    return descriptions.FileFormat(
        type="csv",
        header=declared.header,
        separator=declared.separator,
        quote=declared.quote or "",
        escape=declared.escape or "",
        totals=declared.totals or "",
        skip=declared.skip,
        trim=declared.trim,
        encoding=snowflake_encoding(declared.encoding),
    )
