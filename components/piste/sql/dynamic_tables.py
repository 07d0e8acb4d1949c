"""What SHOW says of dynamic tables."""

import re
from collections.abc import Mapping
from typing import Any

from .flags import is_true

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}


def is_dynamic(table: Mapping[str, Any]) -> bool:
    """For a row of SHOW TABLES."""
    return is_true(table.get("is_dynamic"))


def lag_seconds(target_lag: str) -> int:
    """
    >>> lag_seconds("1 hour 30 minutes"), lag_seconds("DOWNSTREAM")
    (5400, 0)
    """
    spans = re.findall(r"(\d+) *(second|minute|hour|day)", target_lag.lower())
    return sum(int(count) * _SECONDS[unit] for count, unit in spans)
