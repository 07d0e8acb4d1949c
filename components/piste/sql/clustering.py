"""A table's clustering key, for a deploy and for a transform's run alike."""

from collections.abc import Iterable, Sequence
from typing import Any

from .quoting import BARE_NAME, QUOTED_NAME, identifier, parse_name
from .scanning import scan


class ClusteringKey:
    """The key that a table has, from its row in SHOW TABLES. It follows the statements that it gives."""

    def __init__(self, table: str, row: Any) -> None:
        self._table = table
        self.parts = _parts(row["cluster_by"] or "")
        self.is_suspended = bool(self.parts) and row["automatic_clustering"] == "OFF"

    def freeing(self, columns: Iterable[str]) -> list[str]:
        """Snowflake neither renames nor drops a column of the key, so the key goes first."""
        used = {word for part in self.parts for word in _words(part)}
        return self.becoming([]) if used.intersection(map(identifier, columns)) else []

    def becoming(self, parts: Sequence[str]) -> list[str]:
        """Setting a key resumes reclustering, which costs credits, so it is suspended again if it was."""
        if self.equals(parts):
            return []
        self.parts = list(parts)
        if not parts:
            return [f"ALTER TABLE {self._table} DROP CLUSTERING KEY"]
        suspending = [f"ALTER TABLE {self._table} SUSPEND RECLUSTER"] if self.is_suspended else []
        return [f"ALTER TABLE {self._table} CLUSTER BY ({', '.join(parts)})", *suspending]

    def equals(self, parts: Sequence[str]) -> bool:
        return _words(", ".join(parts)) == _words(", ".join(self.parts))


def _parts(shown: str) -> list[str]:
    """The expressions in `LINEAR(a, f(b, c))`."""
    parts, depth, start = [], 0, 0
    for token in scan(shown):
        if depth == 1 and token[0] in (",", ")"):
            parts.append(shown[start : token.start()].strip())
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 1 and token[0] in ("(", ","):
            start = token.end()
    return parts


def _words(text: str) -> list[str]:
    """Its tokens, with each name in one spelling."""
    words = (token[0] for token in scan(text))
    return [identifier(*parse_name(w)) if BARE_NAME.fullmatch(w) or QUOTED_NAME.fullmatch(w) else w for w in words]
