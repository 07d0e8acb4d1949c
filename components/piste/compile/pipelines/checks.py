"""Expectations as queries that return the offending rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from piste.compile.pipelines.templates import columns
from piste.contract.descriptions import Check
from piste.contract.scratch import FILE, PRESENT
from piste.declare.names import ObjectName, stored_column
from piste.declare.pipelines.expectations import (
    AcceptedValues,
    Expectation,
    Freshness,
    ImportedTest,
    NoRows,
    NotNull,
    Pattern,
    Range,
    References,
    RowCount,
    Unique,
)
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.pipelines.writes import Keyed, OneRowPerKey, Overwrite, Scd2, StatedWrite, Upsert
from piste.sql.binding import WINDOW_END
from piste.sql.quoting import Value, literal, literals, verbatim


def compile_checks(step: TableStep, table: str, queries: Mapping[str, str]) -> list[Check]:
    """The checks of a step that writes a table.

    `queries` gives each SELECT of the user's with its bare table names qualified.
    """
    rows, key = _checked_rows(step, table)
    checks = []
    for expectation in step.expect:
        checks.append(replace(_check(expectation, rows, key, queries), row=_offending_row(step, expectation)))
        if isinstance(expectation, Unique) and _swallows_repeats(step):
            # The write keeps one row for a key, so on the table alone the expectation could not fail.
            sql = _repeats(columns(expectation.columns), "{source}", f", {FILE}")
            checks.append(
                Check(name=f"{expectation.label} within a file", sql=sql, warn=expectation.warn, before_write=True)
            )
    return checks


def offending_rows(step: TableStep | SqlView, table: str, expectation: Expectation) -> str:
    """As plain SQL, for another step to check. Not for a `NoRows`."""
    return _offending(expectation, *_checked_rows(step, table), {}).format()


def _checked_rows(step: TableStep | Checks, table: str) -> tuple[str, Sequence[str]]:
    """The rows that expectations are about, and their key."""
    rows, write = verbatim(table), step.write if isinstance(step, TableStep) else None
    if isinstance(write, Scd2):
        rows = f"(SELECT * FROM {rows} WHERE {columns([write.is_current])[0]})"
    if isinstance(write, StatedWrite) and write.current:
        rows = f"(SELECT * FROM {rows} WHERE {verbatim(write.current)})"
    return rows, write.key if isinstance(write, Keyed) else ()


def checks_of(step: Checks, view: str, queries: Mapping[str, str]) -> list[Check]:
    """Those of a step that writes no rows."""
    return [_check(expectation, *_checked_rows(step, view), queries) for expectation in step.expect]


def _check(expectation: Expectation, rows: str, key: Sequence[str], queries: Mapping[str, str]) -> Check:
    return Check(
        name=expectation.label,
        sql=_offending(expectation, rows, key, queries),
        warn=expectation.warn,
        always=isinstance(expectation, Freshness),
        expectation=type(expectation).__name__,
        unique=_unique_columns(expectation),
    )


def _unique_columns(expectation: Expectation) -> list[str]:
    meant = expectation.same_as if isinstance(expectation, ImportedTest) else expectation
    return [*map(stored_column, meant.columns)] if isinstance(meant, Unique) else []


def conflict_in(step: Transform) -> str:
    """For a merge that is staged only to see that its rows agree, SQL that is true of distinct rows that do not."""
    return _is_repeated(columns(step.write.columns)) if only_merges(step) else ""


def only_merges(step: Transform) -> bool:
    """Whether its write is an Upsert that deletes nothing."""
    return isinstance(step.write, Upsert) and not step.write.delete_when


def _offending_row(step: TableStep, expectation: Expectation) -> str:
    """SQL that is true of a query's row which would break the expectation in a table that meets it so far."""
    if not (isinstance(step, Transform) and (only_merges(step) or isinstance(step.write, Overwrite))):
        return ""
    if isinstance(expectation, ImportedTest):
        expectation = expectation.same_as
    names = columns(expectation.columns_used)
    if isinstance(expectation, References):
        return _unmatched(expectation, names, step)
    if isinstance(expectation, RowCount):
        if isinstance(step.write, Upsert):  # which takes no row away
            return "FALSE" if expectation.max is None else ""
        return f"{_outside('COUNT(*) OVER ()', expectation.min, expectation.max)} OR {PRESENT} IS NULL"
    if not isinstance(expectation, Unique):
        return _bad_value(expectation, names)
    if isinstance(step.write, Upsert):
        return "FALSE" if set(names) == set(columns(step.write.key)) else ""
    return f"{_is_repeated(names)} AND {_are_filled(names)}"


def _unmatched(expectation: References, names: list[str], step: TableStep) -> str:
    """Empty if it may refer to the step's own table, which the write changes, or has more columns than IN takes."""
    other, own = ObjectName.parse(expectation.table), ObjectName.parse(step.name)
    if len(names) > 1 or (other.schema, other.name) == (own.schema, own.name):
        return ""
    (theirs,) = columns(expectation.to or expectation.columns)
    known = f"SELECT r.{theirs} FROM {verbatim(other.sql)} r WHERE r.{theirs} IS NOT NULL"
    return f"{_are_filled(names)} AND {names[0]} NOT IN ({known})"


def _bad_value(expectation: Expectation, names: list[str]) -> str:
    """Empty if a row alone does not tell."""
    match expectation:
        case NotNull():
            return " OR ".join(f"{name} IS NULL" for name in names)
        case AcceptedValues():
            return f"{names[0]} NOT IN ({verbatim(literals(expectation.values))})"
        case Range():
            return _outside(names[0], expectation.min, expectation.max)
        case Pattern():
            return f"NOT REGEXP_LIKE({names[0]}::VARCHAR, {verbatim(literal(expectation.regex))})"
    return ""


def _is_repeated(names: list[str]) -> str:
    return f"COUNT(*) OVER (PARTITION BY {', '.join(names)}) > 1"


def _are_filled(names: list[str]) -> str:
    return " AND ".join(f"{name} IS NOT NULL" for name in names)


def _swallows_repeats(step: TableStep) -> bool:
    """With a timestamp, several rows for one key are what a file is meant to have."""
    return isinstance(step, Load) and isinstance(step.write, OneRowPerKey) and not step.write.timestamp


def _offending(expectation: Expectation, rows: str, key: Sequence[str], queries: Mapping[str, str]) -> str:
    """The audit keeps some of the rows, so they have no column but the key and those that are checked."""
    names = columns(expectation.columns_used)
    shown = list(dict.fromkeys([*columns(key), *names]))
    if test := _bad_value(expectation, names):
        return f"SELECT {', '.join(shown)} FROM {rows} WHERE {test}"
    match expectation:
        case Unique():
            return _repeats(names, rows)
        case RowCount():
            return f"SELECT COUNT(*) FROM {rows} HAVING {_outside('COUNT(*)', expectation.min, expectation.max)}"
        case References():
            theirs = columns(expectation.to or expectation.columns)
            equal = " AND ".join(f"t.{own} = r.{their}" for own, their in zip(names, theirs, strict=True))
            filled = " AND ".join(f"t.{name} IS NOT NULL" for name in names)
            other = verbatim(ObjectName.parse(expectation.table).sql)
            kept = ", ".join(f"t.{name}" for name in shown)
            return (
                f"SELECT {kept} FROM {rows} t LEFT JOIN {other} r ON {equal} WHERE r.{theirs[0]} IS NULL AND {filled}"
            )
        case Freshness():
            latest = f"MAX({names[0]})"
            oldest = f"DATEADD(SECOND, {-int(expectation.within.total_seconds())}, :{WINDOW_END})"
            return f"SELECT {latest} FROM {rows} HAVING {latest} IS NULL OR {latest} < {oldest}"
        case NoRows():
            return verbatim(queries[expectation.select.text])
    raise TypeError(f"{expectation!r} is not an expectation")


def _outside(value: str, low: Value, high: Value) -> str:
    bounds = (("<", low), (">", high))
    return " OR ".join(f"{value} {sign} {verbatim(literal(bound))}" for sign, bound in bounds if bound is not None)


def _repeats(names: list[str], source: str, also_by: str = "") -> str:
    listed, filled = ", ".join(names), _are_filled(names)
    return f"SELECT {listed}, COUNT(*) FROM {source} WHERE {filled} GROUP BY {listed}{also_by} HAVING COUNT(*) > 1"
