"""What a retention deletes from the audit."""

from datetime import datetime

from ...sql.binding import constant
from ...sql.quoting import literal
from ..layout import AUDIT, FILES, POSITIONS, Layout
from . import SKIPPED, SUCCEEDED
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
