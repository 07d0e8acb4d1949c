"""Keeps the values of a step's rows out of all that it says, if it uses a table with a mask or a row access policy.
The same holds for a load with `rewrite=`, whose files have values that its table must not.

No value is shown then, of any column: a query may compute one from another, and a file's fields may have shifted.
Text is withheld where it is made, so the audit, positions, task history and notifications never get it.
"""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from ..contract.audit import WHY_WITHHELD, WITHHELD
from ..contract.descriptions import Description, Finalizer, Gate, Load, Statements, StreamReader, TableWrite
from ..contract.layout import Layout
from ..sql.binding import inlined
from ..sql.errors import CUT_SHORT, DIVISION_BY_ZERO, FIRST_ERROR_OF_DATA, StepFailed, code_of, message_of
from ..sql.policies import Query
from ..sql.quoting import Value
from ..sql.reach import reach_of
from ..sql.transactions import is_query, runs_code
from .policy_search import PolicySearch

# By Snowflake's number for the error.
_CAUSES = {
    100035: "a value is not a timestamp",
    100037: "a value is not a boolean",
    100038: "a value is not a number",
    100039: "a number is out of range",
    100040: "a value is not a date",
    100046: "a number is out of range",
    100069: "a value is not valid JSON",
    100071: "a variant's value cannot be cast",
    100078: "a value is too long",
    100090: "a key has more than one row",
    100108: "a value is not a time",
}
_WITHOUT_VALUE = (DIVISION_BY_ZERO, 100072)  # and a NULL in a column that takes none
_COLUMN = re.compile(r"DML operation to table \S+ failed on column (\S+) with error")


class Secrecy:
    """Decides whether a task may quote values.

    `declared` is true if the program puts a policy on what the task uses. If not, `search` may still find one.
    """

    def __init__(self, declared: bool = False, search: PolicySearch | None = None) -> None:
        self.declared, self._search = declared, search

    @classmethod
    def of(cls, task: Description, query: Query, layout: Layout, values: Callable[[], Mapping[str, Value]]) -> Self:
        """`values` gives the run's, which may be names."""
        named = [*task.declared.reads, *task.declared.writes] if task.declared else []
        named += [read.source for read in task.streams] if isinstance(task, StreamReader) else []
        code = (inlined(sql, values()) for sql in _code_of(task))
        return cls(task.withholds_values, PolicySearch(query, layout.path, map(layout.locate, named), code))

    @property
    def applies(self) -> bool:
        """May ask the account, so it is only for when a value is about to be told."""
        return bool(self.why())

    def why(self, returned: str | None = None) -> str:
        """The reason to withhold any value, or this returned one. Empty if there is none."""
        if self.declared:
            return WHY_WITHHELD
        return f"as {found}" if self._search and (found := self._search.finds(returned)) else ""

    def follow(self, sent: Sequence[str] | None) -> None:
        """Takes the statements that a Python function has sent, or None if those are not known."""
        if self._search:
            self._search.add(sent)

    def quote(self, text: str) -> str:
        """Text that may hold a value, as a message may have it."""
        return WITHHELD if self.applies else text

    def name(self, text: str) -> str:
        """What a file has for a column that is not declared. A key of JSON may well be a value."""
        return WITHHELD if self.declared else text

    @contextmanager
    def withholding_errors(self, sql: str) -> Iterator[None]:
        """Rewrites the message of the statement's error. Its codes stay, since callers act on those."""
        try:
            yield
        except Exception as error:
            if _may_quote(error, sql) and (why := self.why()):
                vars(error)["raw_message"] = without_values(error, why)
            raise

    def message_of(self, error: Exception) -> str:
        """For any error that ends a task, also one that Python raised over a value."""
        if isinstance(error, StepFailed) or hasattr(error, "raw_message") or not (why := self.why()):
            return message_of(error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        return withheld(f"{type(error).__name__} in {place.name}, line {place.lineno}", why)


def withheld(what: str, why: str, query_id: str | None = None) -> str:
    """In place of an error's message."""
    return f"{what}; the message is withheld, {why}" + (f" (query {query_id})" if query_id else "")


def _code_of(task: Description) -> Iterator[str]:
    """The statements and expressions that the user has given the task."""
    yield from task.users_sql
    if task.declared:
        yield task.declared.when
    if task.declared and task.declared.write:
        yield str(task.declared.write.options.get("delete_when", ""))
    if isinstance(task, Statements | TableWrite):
        yield from (check.sql for check in task.checks)
    if isinstance(task, Load):
        yield from task.expressions
    if isinstance(task, Gate):
        yield from task.run_values.values()
    if isinstance(task, Finalizer):
        yield from (sql for ending in task.endings for sql in (*ending.on_success, *ending.on_failure))


def _may_quote(error: Exception, sql: str) -> bool:
    """Other errors come before a row is read, unless code has built their statement from one."""
    code = code_of(error) or 0
    if code in CUT_SHORT:
        return False
    if (runs_code(sql) and not is_query(sql)) or not (0 < code < FIRST_ERROR_OF_DATA or code in _WITHOUT_VALUE):
        return True
    reach = reach_of(sql)
    return reach.is_computed or bool(reach.procedures)


def without_values(error: Exception, why: str) -> str:
    """In place of the message of a statement's error."""
    code, column = code_of(error) or 0, _COLUMN.match(message_of(error))
    cause = _CAUSES.get(code) or (f"Snowflake's error {code:06}" if code else type(error).__name__)
    return withheld(f"column {column[1]}: {cause}" if column else cause, why, getattr(error, "sfqid", None))
