"""Makes the local account behave in other ways that Snowflake's documentation leaves open.

They are not its defaults, since an earlier release's procedures and users' own SQL may count on the lenient reading.
"""

import time
from dataclasses import replace

from sqlglot import exp

from piste.local.core import retention
from piste.local.core.registry import table_functions
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.errors import compilation
from piste.local.files import staged_files
from piste.local.hosting import bindings
from piste.local.sql import expressions, queries
from piste.local.sql.functions.calls import FUNCTIONS
from piste.local.syntax.parsing import parse_name
from piste.local.tasks import ddl
from piste.local.tasks.attempt import Attempt


def _with_rows(result, rows):
    return Result.of({column.name: column.type for column in result.columns}, rows)


def change_results(monkeypatch, start, change):
    """Statements that begin so do their work, and give other rows."""
    dispatch = Session.dispatch

    def changed(self, sql):
        result = dispatch(self, sql)
        return _with_rows(result, change(list(result.rows()))) if sql.startswith(start) else result

    monkeypatch.setattr(Session, "dispatch", changed)


def evaluate_every_branch(monkeypatch):
    """CASE and IFF shield no cast in a branch from the rows that take another."""

    def eager(scope, branches, value):
        casts = {cast.sql("snowflake"): cast for branch in branches for cast in branch.find_all(exp.Cast)}
        compiled = [expressions.compile_value(scope, cast).sql for cast in casts.values() if cast.find(exp.Column)]
        if not compiled:
            return value
        return replace(value, sql=f"CASE WHEN hash({', '.join(compiled)}) <> 1 THEN {value.sql} END")

    case, iff = expressions.RULES[exp.Case], FUNCTIONS["IFF"]
    eager_iff = replace(iff, compile=lambda call: eager(call.scope, call.nodes[1:], iff.compile(call)))
    monkeypatch.setitem(expressions.RULES, exp.Case, lambda scope, node: eager(scope, [node], case(scope, node)))
    monkeypatch.setitem(FUNCTIONS, "IFF", eager_iff)


def refuse_the_time_in_values(monkeypatch):
    values = queries._values

    def constant(scope, node):
        if node.find_ancestor(exp.From) and "CURRENT_TIMESTAMP" in node.sql("snowflake"):
            raise compilation("Invalid expression [CURRENT_TIMESTAMP()] in VALUES clause", 2014, "22000")
        return values(scope, node)

    monkeypatch.setattr(queries, "_values", constant)


def keep_one_day_of_history(monkeypatch):
    """As the Standard Edition does."""
    monkeypatch.setattr(retention, "MAX_DAYS", 1)


def refuse_binds_in_calls(monkeypatch):
    bind = bindings.bind

    def strict(sql, binds):
        if sql.lstrip().upper().startswith("CALL"):
            raise compilation("Bind variable ? not set.", 2049, "42601")
        return bind(sql, binds)

    monkeypatch.setattr(bindings, "bind", strict)


def drop_folders_of_named_files(monkeypatch):
    from_stage = staged_files._from_stage
    monkeypatch.setattr(
        staged_files, "_from_stage", lambda *given: ((key.rpartition("/")[2], path) for key, path in from_stage(*given))
    )


def refuse_short_stream_names(monkeypatch):
    """As if a WHEN were resolved by the session that sets it, and that had no database."""
    check = ddl.check_condition

    def strict(text):
        check(text)
        for call in expressions.parse(f"SELECT {text}").find_all(exp.Anonymous):
            if call.name.upper() == "SYSTEM$STREAM_HAS_DATA" and len(parse_name(call.expressions[0].name)) < 3:
                raise compilation("This session does not have a current database.", 90105, "22000")

    monkeypatch.setattr(ddl, "check_condition", strict)


def unlist_runs_before_finalizers(monkeypatch, gap=0.0):
    """A run leaves CURRENT_TASK_GRAPHS with its last child, and its finalizer is scheduled `gap` seconds later."""
    run_from, current, unlisted = Attempt._run_from, table_functions["CURRENT_TASK_GRAPHS"], set()

    def late(self, pool, first):
        if first and first[0].finalize:
            unlisted.add(self.run.graph_run_group_id)
            time.sleep(gap)
        run_from(self, pool, first)

    def listed(session, arguments):
        result = current(session, arguments)
        return _with_rows(result, [row for row in result.rows() if not any(group in row for group in [*unlisted])])

    monkeypatch.setattr(Attempt, "_run_from", late)
    monkeypatch.setitem(table_functions, "CURRENT_TASK_GRAPHS", listed)
