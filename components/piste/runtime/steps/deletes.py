"""Marks the rows of a query that delete their key."""

from collections.abc import Mapping

from ...contract.descriptions import Write
from ...contract.scratch import DELETED
from ...sql.quoting import identifiers
from .streams import METADATA

ACTION, IS_UPDATE, _ = METADATA


def with_deletes_marked(source: str, columns: Mapping[str, str], write: Write) -> tuple[str, dict[str, str]]:
    """The source with its mark and without a stream's metadata, and the columns that are left to store.

    A stream's DELETE row is a row as it was, so it counts only for a key that has no other. Of an update, that means
    that the key itself has changed. Its timestamp stands for that of the delete, which came no earlier.
    """
    stored = {column: kind for column, kind in columns.items() if column not in METADATA}
    deletes, kept = condition_of(write), ""
    if ACTION in columns:
        was = f"{ACTION} = 'DELETE'"
        if IS_UPDATE in columns:
            deletes = f"({deletes} OR {was} AND {IS_UPDATE})"
        present = f"MAX(IFF({was}, 0, 1)) OVER (PARTITION BY {', '.join(write.key)})"
        kept = f" QUALIFY NOT {was} OR {deletes} AND {present} = 0"
    return f"(SELECT {identifiers(stored)}, {deletes} AS {DELETED} FROM {source}{kept})", stored


def condition_of(write: Write) -> str:
    # The line break ends a comment at the end of the user's text.
    return f"COALESCE(({write.options['delete_when']}\n), FALSE)"
