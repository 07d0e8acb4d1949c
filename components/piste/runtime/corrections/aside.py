"""Makes a table's new rows aside, and then gives the table only the difference.

The table is never replaced, so its grants, policies and streams stay. What is aside is a temporary table, which no
other session can read and which ends with the task. For a rebuild of many windows, see progress.py.

    aside = Aside.of(run, step.table)  # DDL, so it comes before the transaction
    with run.account.transaction():
        write(aside.writer(), step, ...)  # any statement that names the table
        record_correction(run, aside.apply(checks=step.checks))
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from ...contract.descriptions import Check
from ...sql.column_types import comparable
from ...sql.quoting import identifier, identifiers
from ...sql.redirecting import redirected
from ...sql.tables import column_definitions
from ..account import Account
from ..steps.writing import evaluate, run_hooks
from ..task_run import Report, Run

if TYPE_CHECKING:
    from snowflake.snowpark import Row

ASIDE = "PISTE_ASIDE"


class _Redirected(Account):
    def __init__(self, run: Run, stand_ins: Mapping[str, str]) -> None:
        super().__init__(run.account.session)
        self.query_tag, self.secrecy = run.account.query_tag, run.account.secrecy
        self._account, self._stand_ins, self._place = run.account, stand_ins, run.layout.path

    def run(self, sql: str, *values: Any) -> list["Row"]:
        return self._account.run(redirected(sql, self._stand_ins, self._place), *values)


@dataclass(frozen=True)
class Aside:
    run: Run
    table: str
    types: Mapping[str, str]  # of all of the table's columns, with their collations
    rows: str = ASIDE  # or a table that lasts, or a query in brackets, for rows that need not be made

    @classmethod
    def of(cls, run: Run, table: str, retyped: Mapping[str, str] | None = None) -> Self:
        """An empty table with its columns. With `retyped` it is only for a trial, and cannot be applied."""
        types = declared_types(run, table) | dict(retyped or {})
        aside = cls(run, table, types)
        aside.create(ASIDE)
        return aside

    def create(self, temporary: str) -> None:
        self.run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {temporary} ({column_definitions(self.types)})")

    def fill_without(self, unwanted: str) -> int:
        """Puts the table's rows aside, less one copy for each row of `unwanted`. Gives how many of those it lacks."""
        kept = self._insert_surplus(ASIDE, of=self.table, over=unwanted)
        counts = f"SELECT (SELECT COUNT(*) FROM {self.table}) - (SELECT COUNT(*) FROM {unwanted})"
        return kept - int(self.run.account.run(counts)[0][0])

    def redirect(self, sql: str) -> str:
        return redirected(sql, {self.table: self.rows}, self.run.layout.path)

    def writer(self, stand_ins: Mapping[str, str] | None = None) -> Run:
        """A copy of the run, whose statements use what is aside in place of the table. It must record nothing."""
        account = _Redirected(self.run, {self.table: self.rows, **(stand_ins or {})})
        return replace(self.run, account=account, on_success=dict(self.run.on_success))

    def apply(self, post_sql: Iterable[str] = (), checks: Iterable[Check] = ()) -> Report:
        """Makes the table hold what is aside, and then runs these. The caller has a transaction open."""
        run, parts = self.run, self._parts(self.types)
        # No DELETE tells equal rows apart, so all copies go of a row that the table has too often.
        deleted = run.account.run(
            f"DELETE FROM {self.table} t USING ({self._surplus(self.types)}) s "
            f"WHERE {_same(self._forms(self.types, 't.'), parts)}"
        )[0][0]
        inserted = self._insert_surplus(self.table, of=self.rows, over=self.table)
        run_hooks(run, "post_sql", post_sql)
        results = evaluate(run, (check for check in checks if not check.before_write), {})
        details = {"expectations": results} if results else {}
        return Report(rows={"inserted": inserted, "deleted": deleted}, details=details, value=str(inserted))

    def differs(self) -> bool:
        return bool(self.run.account.run(self._surplus(self.types, having="SUM(_PISTE_SIDE) <> 0") + " LIMIT 1"))

    def rows_lacking(self, columns: Iterable[str]) -> int:
        """How many of the table's rows have no match aside in these columns, each match counting once."""
        return int(self.run.account.run(f"SELECT NVL(SUM(_PISTE_MORE), 0) FROM ({self._surplus(list(columns))})")[0][0])

    def rows_fewer(self) -> int:
        """By how many the rows aside are fewer than the table's."""
        counts = f"SELECT (SELECT COUNT(*) FROM {self.table}) - (SELECT COUNT(*) FROM {self.rows})"
        return int(self.run.account.run(counts)[0][0])

    def values_lacking(self, columns: Iterable[str]) -> int:
        """How many of the table's combinations of values in these columns are nowhere aside."""
        surplus = self._surplus(list(columns), having="MIN(_PISTE_SIDE) > 0")
        return int(self.run.account.run(f"SELECT COUNT(*) FROM ({surplus})")[0][0])

    def _insert_surplus(self, target: str, of: str, over: str) -> int:
        """Inserts each row as many times as one table has it more often than the other."""
        names, forms = identifiers(self.types), self._forms(self.types)
        numbered = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(forms)} ORDER BY {forms[0]}) AS _PISTE_NTH"
        counted = f"SELECT {self._aliased(self.types)}, COUNT(*) AS _PISTE_COPIES FROM {over} GROUP BY ALL"
        (result,) = self.run.account.run(
            f"INSERT INTO {target} ({names}) SELECT {names} FROM (SELECT {names}, {numbered} FROM {of}) t "
            f"LEFT JOIN ({counted}) s ON {_same(self._forms(self.types, 't.'), self._parts(self.types))} "
            "WHERE t._PISTE_NTH > NVL(s._PISTE_COPIES, 0)"
        )
        return int(result[0])

    def _surplus(self, columns: Iterable[str], having: str = "SUM(_PISTE_SIDE) > 0") -> str:
        values, parts = self._aliased(columns), ", ".join(self._parts(columns))
        both = f"SELECT {values}, 1 AS _PISTE_SIDE FROM {self.table} UNION ALL SELECT {values}, -1 FROM {self.rows}"
        return f"SELECT {parts}, SUM(_PISTE_SIDE) AS _PISTE_MORE FROM ({both}) GROUP BY {parts} HAVING {having}"

    def _forms(self, columns: Iterable[str], alias: str = "") -> list[str]:
        return [_exactly(alias + identifier(column), self.types[column]) for column in columns]

    def _parts(self, columns: Iterable[str]) -> list[str]:
        return [f"_PISTE_{place}" for place, _ in enumerate(columns)]

    def _aliased(self, columns: Iterable[str]) -> str:
        return ", ".join(
            f"{form} AS {part}" for form, part in zip(self._forms(columns), self._parts(columns), strict=True)
        )


def declared_types(run: Run, table: str) -> dict[str, str]:
    return {row["name"]: row["type"] for row in run.account.run(f"DESCRIBE TABLE {table}")}


def _exactly(value: str, column_type: str) -> str:
    """The value in a form that is equal only for the same value, whatever its collation or offset."""
    if " COLLATE" in column_type:
        return f"HEX_ENCODE({value})"
    if column_type.startswith("TIMESTAMP_TZ"):
        return f"TO_VARCHAR({value}, 'YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')"
    return f"{value}::ARRAY" if column_type.startswith("VECTOR") else comparable(value, column_type)


def _same(values: list[str], parts: list[str]) -> str:
    return " AND ".join(f"{value} IS NOT DISTINCT FROM s.{part}" for value, part in zip(values, parts, strict=True))
