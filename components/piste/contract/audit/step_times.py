"""The audit's query for how long each step takes."""

from ...sql.quoting import literal, literals
from ..layout import AUDIT, Layout
from . import FAILED, SKIPPED
from .runs import COMPARISON, ENDING

LATEST = 5  # runs of a step, which are compared with its earlier ones

_NOT_STEPS = ("gate", "run", "finalizer", ENDING, COMPARISON)


def query(layout: Layout, days: int) -> str:
    """A row for each step that had work in the last days, the one with the most seconds first.

    All attempts count in SECONDS. The other times are of usual attempts: neither failed, nor part of a correction.
    """
    recent = f"{layout.name(AUDIT)} WHERE ENDED_AT >= DATEADD('DAY', -{days}, CURRENT_TIMESTAMP())"
    corrections = f"SELECT RUN_ID FROM {recent} AND KIND = 'gate' AND DETAILS:settings:correction IS NOT NULL"
    # An attempt that writes several windows has a row for each, all with one start.
    attempts = (
        "SELECT STEP, RUN_ID, STARTED_AT, DATEDIFF('MILLISECOND', STARTED_AT, MAX(ENDED_AT)) / 1000 AS SECONDS, "
        f"BOOLOR_AGG(OUTCOME = {literal(FAILED)} OR RUN_ID IN ({corrections})) AS UNUSUAL FROM {recent} "
        f"AND KIND NOT IN ({literals(_NOT_STEPS)}) AND STEP IS NOT NULL AND OUTCOME <> {literal(SKIPPED)} "
        "GROUP BY STEP, RUN_ID, STARTED_AT"
    )
    age = "IFF(UNUSUAL, NULL, ROW_NUMBER() OVER (PARTITION BY STEP, UNUSUAL ORDER BY STARTED_AT DESC))"
    earlier = f"IFF(AGE > {LATEST}, SECONDS, NULL)"
    return (
        "SELECT STEP, COUNT(DISTINCT RUN_ID) AS RUNS, SUM(SECONDS) AS TOTAL, "
        f"MEDIAN(IFF(UNUSUAL, NULL, SECONDS)) AS USUAL, MEDIAN(IFF(AGE <= {LATEST}, SECONDS, NULL)) AS LATELY, "
        f"COUNT({earlier}) AS EARLIER_RUNS, MEDIAN({earlier}) AS EARLIER, "
        f"PERCENTILE_CONT(0.9) WITHIN GROUP (ORDER BY {earlier}) AS EARLIER_SLOW "
        f"FROM (SELECT *, {age} AS AGE FROM ({attempts})) GROUP BY STEP ORDER BY TOTAL DESC NULLS LAST, STEP"
    )
