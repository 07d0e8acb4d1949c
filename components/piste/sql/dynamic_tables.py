"""What SHOW DYNAMIC TABLES says."""

import re

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}


def lag_seconds(target_lag: str) -> int:
    """
    >>> lag_seconds("1 hour 30 minutes"), lag_seconds("DOWNSTREAM")
    (5400, 0)
    """
    spans = re.findall(r"(\d+) *(second|minute|hour|day)", target_lag.lower())
    return sum(int(count) * _SECONDS[unit] for count, unit in spans)
