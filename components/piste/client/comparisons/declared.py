"""What a pipeline's steps say of their tables: keys, former names, and the columns that tell only of a load."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlglot import exp

from piste.client.comparisons.catalog import LiveTable
from piste.client.model import PipelineModel, Step
from piste.contract.descriptions import Load, TableWrite, Transform
from piste.contract.scratch import LOADED_AT
from piste.declare.parsing import parse
from piste.declare.references import stored_name
from piste.sql.binding import RUN_ID
from piste.sql.quoting import in_full, single_name
from piste.sql.table_access import Name

_CLOCKS = (exp.CurrentTimestamp, exp.Localtimestamp, exp.Systimestamp)


@dataclass(frozen=True, kw_only=True)
class DeclaredTable:
    """A table or view. All names are stored ones."""

    step: str
    owned: bool = True  # or else a statement only writes to it
    renamed_from: Name | None = None
    former_columns: Mapping[str, str] = field(default_factory=dict)
    keys: list[list[str]] = field(default_factory=list)  # the best first
    valid_from: str | None = None  # orders a key's versions
    load_times: set[str] = field(default_factory=set)
    shows: list[Name] = field(default_factory=list)  # what a view reads


def named_tables(model: PipelineModel, database: str) -> set[Name]:
    """All that the steps read or write."""
    declared = [step.declared for step in model.steps.values() if step.declared]
    return {_full(database, table) for each in declared for table in (*each.owns, *each.writes, *each.reads)}


def declared_tables(model: PipelineModel, database: str, live: Mapping[Name, LiveTable]) -> dict[Name, DeclaredTable]:
    """By full name, parents first. `live` has those of `named_tables` that are there."""
    full = partial(_full, database)
    found: dict[Name, DeclaredTable] = {}
    for step in model.steps.values():
        if not (declared := step.declared):
            continue
        reads = [full(table) for table in declared.reads]
        above = {column for table in reads if table in found for column in found[table].load_times}
        for source in (live.keys() & reads) - {*map(full, declared.owns)}:  # one may have data under that name
            above -= live[source].columns.keys() - (found[source].load_times if source in found else set())
        for table in declared.owns:
            found[full(table)] = DeclaredTable(
                step=step.name,
                renamed_from=full(declared.renamed_from) if declared.renamed_from else None,
                former_columns=declared.former_columns,
                keys=_keys(step),
                valid_from=next(iter(_validity(step)), None),
                load_times=_load_times(step, above),
                shows=reads if step.kind == "view" else [],
            )
        for table in declared.writes:
            found.setdefault(full(table), DeclaredTable(step=step.name, owned=False))
    return found


def _full(database: str, table: str) -> Name:
    return in_full(table, database, "PUBLIC")


def _keys(step: Step) -> list[list[str]]:
    if not isinstance(step.description, TableWrite):
        return []
    write = step.description.strategy
    own, unique = [*map(single_name, write.key)], [check.unique for check in step.description.checks if check.unique]
    if write.strategy in ("Upsert", "Scd2"):
        return [own, *unique]
    return [*unique, own] if write.strategy == "DeleteInsert" else unique


def _validity(step: Step) -> list[str]:
    if not (step.declared and (write := step.declared.write) and write.strategy == "Scd2"):
        return []
    options = ("valid_from", "valid_to", *write.options.keys() & {"updated_at", "scd_id"})
    return [single_name(str(write.options.get(option, option))) for option in options]


def _load_times(step: Step, above: set[str]) -> set[str]:
    """The columns that hold when, or by which run, a row was written. `above` are those of the tables that it reads."""
    found: set[str] = set()
    with suppress(ValueError):  # SQL that does not parse has all of its columns compared
        if isinstance(load := step.description, Load):
            found = {name for name, sql in load.computed.items() if _stamped(f"SELECT {sql} AS X", {LOADED_AT})}
        elif isinstance(step.description, Transform):
            found = _stamped(step.description.sql, above)
        elif step.kind == "view":
            found = _stamped(step.sql, above)
    if step.declared and step.declared.write:
        timestamp = step.declared.write.options.get("timestamp")
        if not timestamp or single_name(str(timestamp)) in found:
            found.update(_validity(step))
    return found


def _stamped(sql: str, above: set[str]) -> set[str]:
    queries = (tree.find(exp.Query) for tree in parse(sql)[:1])
    return {name for query in queries if query for name in _stamped_in(query, above)}


def _stamped_in(query: exp.Query, above: set[str]) -> Iterator[str]:
    """Only a column that is nothing but such a value counts, since any expression over one may be what changed."""
    while isinstance(query, exp.Subquery) and isinstance(query.this, exp.Query):
        query = query.this
    if isinstance(query, exp.SetOperation):
        yield from {*_stamped_in(query.left, above)} & {*_stamped_in(query.right, above)}
        return
    renamed = {_stored(alias.args["alias"]) for alias in query.find_all(exp.Alias) if not _is_stamp(alias, above)}
    if query.is_star:
        yield from above - renamed
    for column in query.selects:
        if _is_stamp(column, above - renamed):
            yield _stored(column.args.get("alias") or column.find(exp.Identifier))


def _is_stamp(value: exp.Expr, above: set[str]) -> bool:
    while isinstance(value, exp.Alias | exp.Cast | exp.Paren):
        value = value.this
    if isinstance(value, exp.Column):
        return _stored(value.this) in above
    return isinstance(value, _CLOCKS) or (isinstance(value, exp.Placeholder) and value.name.lower() == RUN_ID)


def _stored(name: exp.Expr | None) -> str:
    return stored_name(name) if isinstance(name, exp.Identifier) else ""
