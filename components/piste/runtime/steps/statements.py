"""Steps that run the user's own SQL or Python."""

import json
import re
from collections import Counter
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise, takewhile
from typing import Any

from ...contract.audit import KEPT_IN_RESULT, WITHHELD
from ...contract.descriptions import Handler, Statements, digest
from ...contract.layout import POSITIONS
from ...contract.positions import Position
from ...contract.schedules import Window
from ...sql.binding import bound
from ...sql.errors import StepFailed
from ...sql.quoting import literal
from ...sql.transactions import (
    begins_transaction,
    ending,
    is_query,
    joins_transaction,
    may_commit_a_part,
    may_return_data,
    runs_code,
    session_setup,
)
from ..secrecy import withheld
from ..task_run import Report, Run
from .checked_write import check_and_record
from .dynamic_table import refresh_dynamic
from .followed_view import make_view
from .grants import give_grants
from .partial_commits import NothingCommitted, in_doubt, key_of, refuse_repeat, without_doubt
from .python_entry import CLEAN_KEY, ERROR_KEY, KIND_KEY, OUTCOME_KEY, SENT_KEY
from .streams import missed_changes
from .view_properties import with_properties
from .writing import row_counts

MAX_RETURN_BYTES = 10_000  # the most that a task can return
_GIVES_ONE_ROW = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE|TRUNCATE|CREATE|ALTER|DROP)\b", re.IGNORECASE)

_Part = list[tuple[int, str]]  # statements, each with its place in the step


def run_statements(run: Run, step: Statements, target_version: str | None = None) -> Report:
    """Commits as few times as the statements allow. Each commit records how far the step has come."""
    refuse_repeat(run)
    script = _Script(run, step)
    if step.dynamic:
        script.warnings += refresh_dynamic(run, step.dynamic, step.properties)
    view = step.declared.writes[0] if step.declared and step.declared.kind == "view" else None
    is_as_left = target_version is not None and target_version == run.position.target_version
    if view and target_version is not None:  # whose first statement makes its schema
        script.todo = [(place, sql) for place, sql in script.todo if place]
    elif view and step.properties.grants and run.position.target_version:
        # Made again, a dropped view has its old version, which would hide from a later run that it lacks its grants.
        run.position = replace(run.position, settled=False, target_version=None)
        run.record_position()
    *earlier, last = _parts(script.todo) or [[]]
    for part in earlier:
        script.commit(part)
    is_atomic = all(joins_transaction(sql) for _, sql in last)
    if not is_atomic:
        script.commit(last, is_last=True)
    if view and step.sql and not is_as_left:  # else COPY GRANTS has kept them
        script.warnings += give_grants(run, "VIEW", view, step.properties.grants)
    with script.transaction_for(last) if is_atomic else nullcontext():
        script.execute(last if is_atomic else [])
        value = _as_return_value(script.first[0] if script.first and not view else None)
        value = _as_recorded(run, value) if script.is_data else value
        run.on_success |= {"unfinished": script.other_windows, "in_doubt": without_doubt(run)}
        check_and_record(run, step, report := Report(rows=dict(script.counts), value=value, warnings=script.warnings))
    run.position = replace(run.position, unfinished=script.other_windows, in_doubt=without_doubt(run))
    return report


def cut_at_unfinished(run: Run, windows: list[Window]) -> list[Window]:
    """The windows, cut so that one which a step has committed a part of is finished by itself."""
    cuts = {datetime.fromisoformat(moment) for key in run.position.unfinished for moment in key.split("/")}
    return [
        Window(*span)
        for start, end in windows
        for span in pairwise([start, *sorted(cut for cut in cuts if start < cut < end), end])
    ]


class _Script:
    """A step's statements, less those that an earlier attempt at this window has committed."""

    def __init__(self, run: Run, step: Statements) -> None:
        self._run, self._followed, self._digests = run, step.followed, [digest(sql) for sql in step.sql]
        self._step = step
        self._key = key_of(run.window)
        self.other_windows = dict(run.position.unfinished) if step.readiness.windowed else {}
        self.other_windows.pop(self._key, None)
        pairs = zip(self._digests, run.position.unfinished.get(self._key, ()), strict=False)
        self._done = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        again = session_setup(step.sql) if self._done else set()
        self.todo = [(place, sql) for place, sql in enumerate(step.sql) if place >= self._done or place in again]
        self.counts: Counter[str] = Counter()
        self.warnings = missed_changes(run)
        self.first: Any = None  # the first row of the last result
        self.is_data = False  # whether that may be more than Snowflake's word on what it did

    def execute(self, part: _Part) -> None:
        for place, statement in part:
            if self._step.view and place == self._step.view.statement:
                statement = with_properties(self._run, self._step, statement)
            if self._followed and place == self._followed.statement:
                self.warnings += make_view(self._run, self._step, self._followed, statement)
                continue
            sql, binds = bound(statement, self._run.values)
            result = self._run.account.session.sql(sql, params=binds or None)
            # An iterator fetches only the first of any number of rows, but Snowpark sends a second query for it.
            fetch: Any = result.collect if _GIVES_ONE_ROW.match(sql) else result.to_local_iterator
            with self._run.account.secrecy.withholding_errors(sql):
                self.first = next(iter(fetch(**self._run.account.tagging)), None)
            self.is_data = may_return_data(sql)
            self.counts.update(row_counts(self.first) if self.first else {})

    def transaction_for(self, part: _Part) -> AbstractContextManager[None]:
        return nullcontext() if all(is_query(sql) for _, sql in part) else self._run.account.transaction()

    def commit(self, part: _Part, is_last: bool = False) -> None:
        """Runs statements that cannot share the transaction of the audit row."""
        (_, first), (place, last) = part[0], part[-1]
        position, is_risky = None, may_commit_a_part([sql for _, sql in part])
        doubt = in_doubt(self._run) if is_risky else nullcontext()
        if begins_transaction(first):
            with doubt:
                try:
                    self.execute(part[:-1])
                    position = self._note(place) if ending(last) == "COMMIT" and not is_risky else None
                    self.execute(part[-1:])
                except BaseException:
                    with suppress(Exception):  # or the record of the failure would be part of the open transaction
                        self._run.account.run("ROLLBACK")
                    raise
        elif joins_transaction(first):
            with self.transaction_for(part):
                self.execute(part)
                position = None if all(is_query(sql) for _, sql in part) else self._note(place)
        else:
            with doubt:
                self.execute(part)
        if (is_risky or (runs_code(first) and not joins_transaction(first))) and not is_last:
            position = self._note(place)
        self._run.position = position or self._run.position

    def _note(self, place: int) -> Position:
        """Records that the statements up to this one are done. Returns the position, which holds once committed."""
        run, done = self._run, self._digests[: max(place + 1, self._done)]
        unfinished = self.other_windows | {self._key: done}
        position = replace(run.position, settled=False, unfinished=unfinished, in_doubt=without_doubt(run))
        run.insert({POSITIONS: [position.row(run.position_key)]})
        return replace(position, serial=position.serial + 1)


def _parts(statements: _Part) -> list[_Part]:
    """Each is the user's own transaction, statements that can share one, or one statement that cannot."""
    parts: list[_Part] = []
    in_own = shares = False
    for place, sql in statements:
        joins = not in_own and joins_transaction(sql)
        if not (in_own or (joins and shares)):
            parts.append([])
        parts[-1].append((place, sql))
        in_own, shares = (in_own or begins_transaction(sql)) and not ending(sql), joins
    return parts


def run_handler(run: Run, step: Handler) -> Report:
    refuse_repeat(run)
    with in_doubt(run):
        returned = call_python(run, step.procedure, run.values if step.takes_values else None)
        value = _as_recorded(run, _as_return_value(returned))
    run.on_success["in_doubt"] = without_doubt(run)
    run.record(report := Report(value=value, warnings=missed_changes(run)))
    run.position = replace(run.position, in_doubt=without_doubt(run))
    return report


def call_python(run: Run, procedure: str, values: dict[str, Any] | None) -> Any:
    """Calls a procedure whose handler is `python_entry.call`, and raises the error that it reports."""
    argument = "" if values is None else f"PARSE_JSON({literal(json.dumps(values, default=datetime.isoformat))})"
    call, secrecy = f"CALL {procedure}({argument})", run.account.secrecy
    with run.account.query_ids() as ids, secrecy.withholding_errors(call):
        try:
            ((result,),) = run.account.run_openly(call)
        except Exception:
            secrecy.follow(None)
            raise
    answer = json.loads(result or "null")
    if not (isinstance(answer, dict) and answer.keys() & {OUTCOME_KEY, SENT_KEY}):
        answer = {OUTCOME_KEY: answer}  # from a procedure that an upgrade has yet to replace
    secrecy.follow(answer.get(SENT_KEY))
    returned = answer.get(OUTCOME_KEY)
    if isinstance(returned, dict) and ERROR_KEY in returned:
        error = returned[ERROR_KEY]
        if why := secrecy.why():
            error = withheld(returned.get(KIND_KEY, "its function raised an error"), why, ids[-1])
        raise (NothingCommitted if returned.get(CLEAN_KEY) else StepFailed)(error)
    return returned


def _as_recorded(run: Run, value: str) -> str:
    """A returned value goes to the audit, from which conditions read it. A protected one stays in a query's result."""
    step = run.description
    is_for_when = step.declared and step.declared.migrated  # in format 1, the next task's own WHEN may compare it
    if value in ("", "true", "false") or is_for_when or not run.account.secrecy.why(value):
        return value
    if not step.readiness.returns:
        return WITHHELD
    with run.account.query_ids() as ids:
        run.account.run("SELECT ? AS RETURNED", value)
    return KEPT_IN_RESULT + ids[-1]


def _as_return_value(value: Any) -> str:
    text = json.dumps(value) if isinstance(value, bool | list | dict) else "" if value is None else str(value)
    return text.encode()[:MAX_RETURN_BYTES].decode(errors="ignore")
