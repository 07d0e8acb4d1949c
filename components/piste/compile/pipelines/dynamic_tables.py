"""The steps that keep a dynamic table."""

from collections.abc import Mapping

from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.sources import Sources
from piste.compile.pipelines.uses import used_in
from piste.compile.pipelines.values import values_used
from piste.contract import descriptions
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.declare.pipelines.table_steps import TableStep


def describe_dynamic(step: DynamicTable, pipeline: Pipeline, linked: Linked, owner: str) -> descriptions.Dynamic:
    """The dynamic table that a step keeps.

    `owner` is the stack's mark, which gains a digest of the query and of the functions that it calls.
    """
    name, query = pipeline.locate(step.name).sql, linked.queries[step.select.text]
    if used := values_used(step):
        raise ValueError(f"the dynamic table {step.name!r} uses :{min(used)}, which only a run has; use a Transform")
    if stream := next((each for each in pipeline.all_streams if pipeline.locate(each.of).sql == name), None):
        raise ValueError(
            f"the stream {stream.name!r} follows the dynamic table {step.name!r}, and would lose its changes whenever "
            "that is made anew; follow a Transform"
        )
    digest = descriptions.digest(" ".join([query, *(each.digest for each in used_in(pipeline, [query]))]))
    return descriptions.Dynamic(
        name=name,
        query=query,
        lag_seconds=int(step.lag.total_seconds()),
        owner=owner,
        mark=f"{owner.removesuffix(']')} query={digest}]",
    )


def refuse_unprotected_copies(pipeline: Pipeline, linked: Mapping[str, Linked]) -> None:
    """Refuses a dynamic table or a function that would bypass a policy.

    No policy follows a column into a dynamic table, or through a function that reads its table.
    """
    made = {pipeline.locate(step.name).sql: step for step in pipeline.steps if isinstance(step, TableStep | SqlView)}
    sources = Sources(pipeline, linked, through_tables=True)
    for step in pipeline.steps:
        hidden = linked[step.name].reads if isinstance(step, DynamicTable) else linked[step.name].read_by_functions
        for maker in (made[table] for table in sorted(sources.behind(hidden)) if table in made):
            properties = maker.properties
            if properties.row_access or any(column.mask for column in properties.columns.values()):
                how = "is a dynamic table with" if isinstance(step, DynamicTable) else "calls a function that reads"
                raise ValueError(
                    f"step {step.name!r} {how} rows from {maker.name!r}, whose policies would not protect the copy; "
                    "read them with a Transform's own query"
                )
