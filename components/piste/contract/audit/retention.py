"""What is taken out of the audit: rows past a retention, and values that have come under a policy."""

from collections.abc import Collection
from datetime import datetime

from ...sql.binding import constant
from ...sql.quoting import literal, literals
from ..layout import AUDIT, FILES, POSITIONS, Layout
from . import SKIPPED, SUCCEEDED, WITHHELD
from .restores import RESTORE


def trim(layout: Layout, before: datetime, *, has_files: bool) -> str:
    """Deletes the older rows, except for those from which a later decision may be made."""
    audit, succeeded = layout.name(AUDIT), f"KIND NOT IN ('gate', 'run') AND OUTCOME = {literal(SUCCEEDED)}"
    kept = [
        # Backfills, `status` and the pipelines that wait for this one know a window by its run's own row.
        f"KIND = 'run' AND (OUTCOME <> {literal(SKIPPED)} OR DETAILS:idle::BOOLEAN)",
        f"KIND = {literal(RESTORE)}",  # which tells whose runs no longer count
        # A step that begins to use the window goes on from its last success, or from all if it has no position.
        f"{succeeded} AND ENDED_AT IN (SELECT MAX(ENDED_AT) FROM {audit} WHERE {succeeded} GROUP BY STEP)",
        f"{succeeded} AND KIND IN ('transform', 'sql', 'python') "
        f"AND STEP NOT IN (SELECT STEP FROM {layout.name(POSITIONS)})",
    ]
    if has_files:  # an earlier release recorded only here when a file's versions began
        undated = f"SELECT RUN_ID FROM {layout.name(FILES)} WHERE WRITTEN_AT IS NULL AND TARGET IS NOT NULL"
        kept.append(f"KIND = 'load' AND RUN_ID IN ({undated})")
    return f"DELETE FROM {audit} WHERE ENDED_AT < {constant(before)} AND NOT NVL({' OR '.join(kept)}, FALSE)"


def clear_run_values(layout: Layout, declared: Collection[str]) -> str:
    """Takes out those that are no longer declared. Rebuilds need the others, which may read nothing protected."""

    def without_others(holder: str) -> str:
        values = f"OBJECT_PICK({holder}:values::OBJECT, {literals(declared)})" if declared else "OBJECT_CONSTRUCT()"
        return f"OBJECT_INSERT({holder}::OBJECT, 'values', {values}, TRUE)"

    return (
        f"UPDATE {layout.name(AUDIT)} SET DETAILS = IFF(KIND = 'run', {without_others('DETAILS')}, "
        f"OBJECT_INSERT(DETAILS::OBJECT, 'settings', {without_others('DETAILS:settings')}, TRUE)) "
        "WHERE KIND = 'run' AND DETAILS:values IS NOT NULL OR KIND = 'gate' AND DETAILS:settings:values IS NOT NULL"
    )


def clear_values(layout: Layout) -> tuple[str, ...]:
    """The statements that withhold all that earlier runs may have quoted of their rows."""
    withheld = literal(WITHHELD)
    return (
        f"UPDATE {layout.name(AUDIT)} SET ERROR = NVL2(ERROR, {withheld}, NULL), "
        "DETAILS = OBJECT_DELETE(DETAILS, 'expectations', 'value', 'warnings') WHERE KIND <> 'gate'",
        f"UPDATE {layout.name(POSITIONS)} SET STATE = OBJECT_INSERT(STATE, 'behind', {withheld}, TRUE) "
        "WHERE STATE:behind IS NOT NULL",
        f"UPDATE {layout.name(FILES)} SET REASON = NVL2(REASON, {withheld}, NULL)",
    )
