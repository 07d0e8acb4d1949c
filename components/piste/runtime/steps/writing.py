"""Runs a step's compiled write and checks.

They are templates, because a query's columns may be known only when it runs:

    {source}          the step's rows
    {table}           its table
    {columns}         A, B
    {comparable}      A, ST_ASEWKB(B) AS B: the columns, in forms that DISTINCT takes
    {source_columns}  s.A, s.B
    {assignments}     A = s.A, B = s.B
    {changed}         t.A IS DISTINCT FROM s.A OR ..., over the tracked columns
    {tracked_assignments}  {assignments}, of those only
    {has_new_column}  whether one of those is new since the last write
    {time_type}       the type in which a version's times are stored
    {now}             when the step began
    {whole}           TRUE; only in format 1
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...contract.audit import finding
from ...contract.descriptions import Check, TableWrite
from ...sql.binding import constant
from ...sql.column_types import comparable
from ...sql.errors import StepFailed, message_of
from ...sql.quoting import identifier, identifiers, single_name
from ..task_run import Report, Run
from .batches import batches_in
from .deleted_keys import remembering_deletes
from .target_columns import has_rows

if TYPE_CHECKING:
    from snowflake.snowpark import Row

CHECKS_PER_STATEMENT = 100
SAMPLE_ROWS = 5
SAMPLE_VALUE_LENGTH = 200


class CheckFailed(StepFailed):
    def __init__(self, results: list[dict[str, Any]], *, takes_back: bool) -> None:
        self.findings = "; ".join(map(finding, filter(_fails, results)))
        outcome = "nothing was written" if takes_back else "what it checks was written before, and stays"
        super().__init__(f"{self.findings}; {outcome}")
        self.details = {"expectations": results}
        self.names = {result["name"] for result in results if _fails(result)}


def settle(run: Run, step: TableWrite) -> None:
    """Comes first in the transaction. Its UPDATE also makes another writer of the table wait for the commit."""
    for template in step.settle:
        run.account.run(template.format(now=constant(run.started_at), table=step.table))
    for check in step.invariants:
        if _fails(result := result_of(run, check, check.sql.format())):
            raise StepFailed(f"{finding(result)}; correct those rows of {step.table}, and run again")


def write(
    run: Run,
    step: TableWrite,
    source: str,
    columns: Sequence[str],
    types: Mapping[str, str],
    replaced: int | None = None,
    passed: Sequence[dict[str, Any]] = (),
) -> Report:
    """Writes and checks, inside the caller's transaction, after the caller has run `step.pre_sql`.

    An Overwrite begins by counting the rows that it replaces, unless the caller knows their number. `passed` are the
    results of the checks that are part of `source`. `types` may lack the columns that can be compared as they are.
    """
    names = [identifier(column) for column in columns]
    tracked = [column for column in step.tracked or columns if column not in step.untracked]
    known = {*run.position.columns, *(step.declared.former_columns if step.declared and run.position.columns else ())}

    def compared(column: str, alias: str = "") -> str:
        return comparable(alias + identifier(column), types.get(column, ""))

    placeholders = {
        "source": source,
        "table": step.table,
        "columns": identifiers(columns),
        "comparable": ", ".join(
            name if compared(column) == name else f"{compared(column)} AS {name}"
            for column, name in zip(columns, names, strict=True)
        ),
        "source_columns": ", ".join(f"s.{name}" for name in names),
        "assignments": ", ".join(f"{name} = s.{name}" for name in names),
        "changed": " OR ".join(f"{compared(each, 't.')} IS DISTINCT FROM {compared(each, 's.')}" for each in tracked),
        "tracked_assignments": ", ".join(f"{name} = s.{name}" for name in map(identifier, tracked)),
        "has_new_column": str(bool(known) and not known.issuperset(tracked)).upper(),
        "time_type": types.get(single_name(str(step.strategy.options.get("valid_from", "VALID_FROM"))), ""),
        "now": constant(run.started_at),
        "whole": "TRUE",
    }
    results = evaluate(run, (check for check in step.checks if check.before_write), placeholders, passed)
    counts = Counter(inserted=0, updated=0, deleted=0)
    if replaced is not None:
        counts["deleted"] = replaced
    with remembering_deletes(run, step, source, columns) as rows:
        for turn in _turns(run, step):
            for template in step.write if replaced is None else step.write[1:]:
                counts.update(row_counts(turn.execute(template.format_map(placeholders | {"source": rows}))[0]))
    for column in step.upkeep.keys() & types.keys() - set(columns):
        run.execute(step.upkeep[column].format_map(placeholders))
    run_hooks(run, "post_sql", step.post_sql)
    results = evaluate(run, (check for check in step.checks if not check.before_write), placeholders, results)
    details = {"expectations": results} if results else {}
    return Report(rows=dict(counts), details=details, value=str(counts["inserted"] + counts["updated"]))


def _turns(run: Run, step: TableWrite) -> list[Run]:
    """The run, or a copy of it for each batch."""
    if not step.batches:
        return [run]
    return [replace(run, window=each) for each in batches_in(run.window, step.batches, not has_rows(run, step.table))]


def evaluate(
    run: Run, checks: Iterable[Check], placeholders: dict[str, str], earlier: Sequence[dict[str, Any]] = ()
) -> list[dict[str, Any]]:
    """Runs all of the checks, so that the audit has every result, and then raises CheckFailed if one fails."""
    queries = [(check, check.sql.format_map(placeholders)) for check in checks]
    results = list(earlier)
    for start in range(0, len(queries), CHECKS_PER_STATEMENT):
        batch = queries[start : start + CHECKS_PER_STATEMENT]
        (counts,) = run.execute("SELECT " + ", ".join(count_of(sql) for _, sql in batch))
        results += (
            result_of(run, check, sql if count else None) for (check, sql), count in zip(batch, counts, strict=True)
        )
    if any(map(_fails, results)):
        raise CheckFailed(results, takes_back=isinstance(run.description, TableWrite))
    return results


def count_of(query: str) -> str:
    return f"(SELECT COUNT(*) FROM (\n{query}\n))"


def run_hooks(run: Run, argument: str, statements: Iterable[str]) -> None:
    for statement in statements:
        try:
            run.execute(statement)
        except Exception as error:
            raise StepFailed(f"{argument} {' '.join(statement.split())[:80]!r}: {message_of(error)}") from None


def run_after_commit(run: Run, step: TableWrite) -> None:
    run_hooks(run, "the rows are committed, but post_sql", step.after_commit)


def row_counts(result: "Row") -> dict[str, int]:
    """The counts in the result of a DML statement."""
    counts = {action: result.as_dict().get(f"number of rows {action}") for action in ("inserted", "updated", "deleted")}
    return {action: int(count) for action, count in counts.items() if count is not None}


def _fails(result: dict[str, Any]) -> bool:
    return bool(result["outcome"] == "failed")


def result_of(run: Run, check: Check, sql: str | None) -> dict[str, Any]:
    """A check's result.

    With a sample of the offending rows, or else the query that has it. Without `sql`, there are known to be none.
    """
    result = {"name": check.name, "outcome": "passed", "offending": 0, "sample": []}
    if not sql:
        return result
    with run.account.query_ids() as ids:
        rows = run.execute(f"SELECT COUNT(*) OVER (), o.* FROM (\n{sql}\n) o LIMIT {SAMPLE_ROWS}")
    if not rows:
        return result
    result |= {"outcome": "warned" if check.warn else "failed", "offending": int(rows[0][0])}
    if run.account.secrecy.applies:
        return result | {"query_id": ids[-1]}
    sample = [{name: _sample_value(value) for name, value in list(row.as_dict().items())[1:]} for row in rows]
    return result | {"sample": sample}


def _sample_value(value: Any) -> Any:
    return value if value is None or isinstance(value, int) else str(value)[:SAMPLE_VALUE_LENGTH]
