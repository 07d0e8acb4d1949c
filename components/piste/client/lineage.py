"""The lineage of a deployed or previewed pipeline's columns, from the descriptions of its steps."""

from collections.abc import Iterable
from dataclasses import dataclass

from piste.client.errors import ClientError
from piste.client.model import HANDOVER, Step
from piste.compile.columns.declared import RUNS_OTHER_CODE
from piste.compile.columns.lineage import Lineage, Link, TableColumn
from piste.compile.columns.relations import Further
from piste.compile.columns.steps import NO_OUTLINE, Query, StepFacts, follow_columns
from piste.contract.descriptions import Load, Statements, StreamReader, TableWrite, Transform
from piste.declare.sources import Select
from piste.sql.quoting import identifier, parse_name, qualified, single_name
from piste.sql.table_access import access_of
from piste.wording import nearest


@dataclass(frozen=True)
class ColumnLineage:
    """Links are nearest first. The steps in `opaque_steps` run code that may read or write any column."""

    column: TableColumn
    upstream: list[Link]
    downstream: list[Link]
    opaque_steps: list[str]
    is_known: bool  # False if Piste cannot tell whether the table has such a column


def column_lineage(steps: Iterable[Step], database: str, column: str) -> ColumnLineage:
    """Where a column comes from, and where it goes.

    `column` is written as in SQL, after its table, whose schema may be left out if only one has that name.
    """
    try:
        *table, name = parse_name(column)
    except ValueError as error:
        raise ClientError(str(error)) from None
    if not 0 < len(table) <= 3:
        raise ClientError(f"{column!r} is not a table's column; write it as in raw.orders.total")
    steps = list(steps)
    lineage, streams = lineage_of(steps, database), streams_of(steps)
    read = {link.source.table for link in lineage.links} - {""}
    known, wanted = sorted({*lineage.tables, *read, *streams}), _located(tuple(table), database)
    found = [each for each in known if each == wanted or (len(table) == 1 and parse_name(each)[-1] == table[0])]
    if len(found) > 1:
        raise ClientError(f"{wanted} could be {' or '.join(found)}; write its schema")
    if not found:
        raise ClientError(f"no step writes or queries {wanted}{nearest(wanted, known)}")
    start = TableColumn(streams.get(found[0], found[0]), name)
    written = lineage.tables.get(start.table)
    is_known = written is not None and name in written.columns
    is_read = any(link.source == start for link in lineage.links)
    if written and written.is_complete and not (is_known or is_read):
        names = [*map(identifier, written.columns)]
        hint = nearest(name, names) or f"; it has {', '.join(names)}"
        raise ClientError(f"{start.table} has no column {identifier(name)}{hint}")
    return ColumnLineage(start, lineage.upstream(start), lineage.downstream(start), lineage.opaque_steps, is_known)


def lineage_of(steps: Iterable[Step], database: str) -> Lineage:
    """`steps` has parents first, and `database` is the stored name of the pipeline's."""
    steps = [step for step in steps if step.kind != HANDOVER]
    return follow_columns((facts_of(step, database) for step in steps), streams_of(steps))


def streams_of(steps: Iterable[Step]) -> dict[str, str]:
    """The table of each stream that a step consumes."""
    readers = (step.description for step in steps if isinstance(step.description, StreamReader))
    return {stream.name: stream.source for reader in readers for stream in reader.streams}


def queries_of(step: Step) -> list[str]:
    """The queries that give its rows, with `first_sql` first."""
    description, declared = step.description, step.declared
    if isinstance(description, Transform):
        return [sql for sql in (description.first_sql, description.sql) if sql]
    if isinstance(description, Statements) and declared and declared.kind == "view":
        return [sql for sql in declared.sql if sql not in description.sql]  # the others are hooks
    return []


def facts_of(step: Step, database: str) -> StepFacts:
    description, declared = step.description, step.declared
    if not (declared and isinstance(description, TableWrite | Statements)):
        return StepFacts(step.name, is_opaque=True)
    queries = queries_of(step)
    facts = StepFacts(step.name, "".join(declared.owns), queries=[_query(sql, database) for sql in queries])
    if isinstance(description, TableWrite):
        code = [*description.before_transaction, *description.pre_sql, *description.post_sql, *description.after_commit]
        _add_write(facts, description, database)
    else:
        code = description.sql if step.kind == "sql" else [sql for sql in declared.sql if sql not in queries]
        facts.further = Further.NONE if queries else Further.UNKNOWN
    if code:
        access = access_of(*code)
        facts.code_reads, facts.code_writes = (
            [_located(name if len(name) > 1 else (description.schema, *name), database) for name in names]
            for names in (access.reads, access.writes)
        )
        facts.is_opaque = any(map(RUNS_OTHER_CODE.search, code))
    own = (check for check in description.checks if check.expectation in ("NoRows", "ImportedTest"))
    facts.checks = [_query(check.sql.format(), database) for check in own]
    # References() reads a table that is in none of the step's SQL, and the description does not say which columns.
    named = {table for query in (*facts.queries, *facts.checks) for table in query.tables.values()}
    others = sorted(set(declared.reads) - named - set(facts.code_reads))
    facts.checks = [*facts.checks, *(Query("", NO_OUTLINE, {(table,): table}) for table in others)]
    return facts


def _add_write(facts: StepFacts, description: TableWrite, database: str) -> None:
    write = description.strategy
    moment = single_name(str(write.options["timestamp"])) if "timestamp" in write.options else ""
    facts.keys = [*map(single_name, write.key), *filter(None, [moment]), *description.tracked]
    if "delete_when" in write.options:
        facts.delete_when = _query(f"SELECT {write.options['delete_when']}\n", database)
    if write.strategy == "Scd2" and not write.stated:
        added = {"valid_from": moment, "valid_to": moment, "is_current": ""}
        facts.added = {single_name(str(write.options.get(name, name))): copied for name, copied in added.items()}
    facts.compares_all = write.strategy == "Scd2" and not description.tracked
    if isinstance(description, Load):
        facts.declared = description.written_columns
        facts.unstored = [field.column for field in description.fields if not field.stored]
        users = {name: sql for name, sql in description.computed.items() if sql.startswith("(")}
        facts.computed = {name: _query(f"SELECT {sql}", database) for name, sql in users.items()}
    elif isinstance(description, Transform):
        facts.declared = list(description.columns)
        facts.defaulted = [name for name, column in description.properties.columns.items() if column.default]
        facts.checked = [(facts.table, name) for name in description.needs if name not in facts.keys]
    if facts.declared:
        facts.further = Further.KEPT


def _query(sql: str, database: str) -> Query:
    try:
        select = Select.parse(sql)
    except ValueError:
        return Query("", NO_OUTLINE, {name: _located(name, database) for name in access_of(sql).reads})
    return Query("", select.outline, {each.parts: _located(each.parts, database) for each in select.references})


def _located(parts: tuple[str, ...], database: str) -> str:
    return qualified(*parts[1:]) if len(parts) == 3 and parts[0] == database else qualified(*parts)
