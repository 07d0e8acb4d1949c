"""The one query that a task starts from, and the SQL procedure that sends it before any Python starts."""

import re
from collections.abc import Mapping, Sequence

from ...sql.quoting import literal
from ..descriptions import NOT_DEFINING
from ..layout import AUDIT, POSITIONS, PROCEDURE, Layout
from . import FORMAT, HELD, STOPPED, SUCCEEDED
from .runs import RECENT, task_info

SEPARATOR = "\x1e"  # between a description and its context; TOML never holds it
GUARD_ARGUMENTS = ("description", "step", "others", "facts", "no_work")


def query(layout: Layout, step: str, others: str, facts: str, no_work: str = "", definition: str = "''") -> str:
    """One JSON text with the session's facts, this run's audit rows and the positions of these steps.

    The arguments are SQL, as `holes` gives it. The result is NULL if `no_work` holds, which may use the names below.
    Any audit row of a later format counts in `format`, since a gate would misjudge earlier runs by it.
    """
    audit, group = layout.name(AUDIT), task_info("CURRENT_TASK_GRAPH_RUN_GROUP_ID")
    gate = f"{RECENT} AND KIND = 'gate' AND GRAPH_RUN_GROUP_ID = {group}"
    of_run = f"{RECENT} AND KIND <> 'gate' AND RUN_ID IN (SELECT RUN_ID FROM {audit} WHERE {gate})"
    # TO_JSON writes a NULL in an array as `undefined`, which is not JSON.
    window = f"ARRAY_CONSTRUCT_COMPACT({_micros('WINDOW_START')}, {_micros('WINDOW_END')})"
    entry = (
        "OBJECT_CONSTRUCT('RUN_ID', RUN_ID, 'KIND', KIND, 'STEP', STEP, 'TASK', TASK, 'OUTCOME', OUTCOME, "
        f"'WINDOW', {window}, 'DETAILS', DETAILS)"
    )
    entries = f"ARRAY_AGG(IFF(FORMAT > {FORMAT}, NULL, {entry})) WITHIN GROUP (ORDER BY ENDED_AT) AS ENTRIES"
    entries += ", MAX(FORMAT) AS FORMAT"
    places = "ARRAY_AGG(ARRAY_CONSTRUCT(STEP, ENTRY, STATE, NVL(VERSION, ''))) AS PLACES"
    if no_work:
        entries, places = f"{entries}, {_about_run(step)}", f"{places}, {_about_position(step)}"
    wanted = f"{gate} OR {of_run} AND STEP IN ({step}{others}) OR FORMAT > {FORMAT}"
    found = (
        f"(SELECT OBJECT_CONSTRUCT({facts}) AS FACTS) f, "
        f"(SELECT {entries} FROM {audit} WHERE {wanted}) e, "
        f"(SELECT {places} FROM {layout.name(POSITIONS)} WHERE STEP IN ({step}{others})) p"
    )
    context = (
        f"TO_JSON(OBJECT_CONSTRUCT('database', CURRENT_DATABASE(), 'now', {_micros('CURRENT_TIMESTAMP()')}, "
        f"'group', {group}, 'task', {task_info('CURRENT_TASK_NAME')}, 'format', FORMAT, 'facts', FACTS, "
        "'audit', ENTRIES, 'positions', PLACES))"
    )
    if no_work:
        return f"SELECT IFF({no_work}, NULL, {context}) AS CONTEXT FROM ({_with_verdicts(found, definition)})"
    return f"SELECT {context} AS CONTEXT FROM {found}"


def _about_run(step: str) -> str:
    is_step = "KIND NOT IN ('gate', 'run', 'finalizer', 'ending')"
    return (
        "MAX_BY(DETAILS, IFF(KIND = 'gate', ENDED_AT, NULL)) AS GATE, "
        f"COUNT(IFF({is_step} AND STEP = {step}, 1, NULL)) > 0 AS HAS_BEGUN, "
        f"COUNT(IFF({is_step} AND OUTCOME = {literal(SUCCEEDED)}, 1, NULL)) > 0 AS PARENT_RAN, "
        f"COUNT(IFF(DETAILS:{STOPPED}::VARCHAR = {literal(HELD)}, 1, NULL)) > 0 AS PARENT_HELD, "
        f"ARRAY_AGG(IFF({is_step} AND DETAILS:{STOPPED} IS NULL, STEP, NULL)) AS NOT_STOPPED"
    )


def _about_position(step: str) -> str:
    serial = f"IFF(STEP = {step}, SERIAL, NULL)"
    return f"MAX_BY(STATE, {serial}) AS OWN, MAX_BY(NVL(VERSION, ''), {serial}) AS OWN_VERSION"


def _with_verdicts(found: str, definition: str) -> str:
    usual = f"GATE:settings:usual::BOOLEAN AND FORMAT = {FORMAT} AND NOT HAS_BEGUN AND OWN:behind IS NULL"
    unchanged = (
        f"OWN:settled::BOOLEAN AND OWN:definition::VARCHAR = {definition} AND NOT NVL(FACTS:changes::BOOLEAN, FALSE) "
        "AND EQUAL_NULL(OWN:versions, FACTS:versions) AND OWN_VERSION IN ('', FACTS:target::VARCHAR)"
    )
    return (
        f"SELECT *, USUAL AND {unchanged} AS UP_TO_DATE, USUAL AND GATE:settings:after_green::BOOLEAN AS QUIET "
        f"FROM (SELECT *, {usual} AND NOT PARENT_HELD AS USUAL FROM {found})"
    )


def holes(steps: Sequence[str], facts: Mapping[str, str]) -> tuple[str, str, str]:
    """The `step`, `others` and `facts` of `query`, from the names of a step and its parents, and SQL by name."""
    own, *others = map(literal, steps)
    return own, "".join(f", {name}" for name in others), ", ".join(f"'{name}', {sql}" for name, sql in facts.items())


def guard_procedure(layout: Layout) -> str:
    """Calls the runtime, with its context, unless the step has no work. When in doubt it does call it."""
    marks = {name: f"\0{name}\0" for name in GUARD_ARGUMENTS[1:]}
    digest = f"LEFT(SHA2(REGEXP_REPLACE(description, {literal(NOT_DEFINING)}, '')), 16)"
    pieces = re.split("\0", query(layout, **marks, definition=f"'\0{digest}\0'"))
    text = "\n    || ".join(piece if place % 2 else literal(piece) for place, piece in enumerate(pieces))
    return f"""
DECLARE
  sql_text VARCHAR DEFAULT {text};
  argument VARCHAR DEFAULT description;
BEGIN
  BEGIN
    LET found RESULTSET := (EXECUTE IMMEDIATE :sql_text);
    FOR each_row IN found DO
      IF (each_row.CONTEXT IS NULL) THEN
        RETURN '';
      END IF;
      argument := description || CHR({ord(SEPARATOR)}) || each_row.CONTEXT;
    END FOR;
  EXCEPTION
    WHEN STATEMENT_ERROR THEN
      argument := description;
  END;
  CALL {layout.name(PROCEDURE)}(:argument);
  RETURN '';
END
"""


def _micros(moment: str) -> str:
    return f"DATE_PART(EPOCH_MICROSECOND, {moment})"
