"""What a load passes over in a file that it takes: lines that are not rows, and columns that are not declared."""

from collections.abc import Iterable, Sequence

from ....contract.scratch import BAD, FILE, VALUE
from ....sql.quoting import literals

MAX_NAMES = 20

# A reader gives one of these as the SHAPE of a line that it skips, so that the line is counted with the rows.
AT_THE_TOP = "at the top"
HEADER_AGAIN = "repeating the header"
TOTAL = "with a total"
EMPTY = "with only empty fields"
UNWANTED = "that where= leaves out"

# In scratch.ROWS, why the line is skipped, or NULL.
_SKIPS = literals([AT_THE_TOP, HEADER_AGAIN, TOTAL, EMPTY, UNWANTED])
WHY_SKIPPED = f"IFF({BAD} = 0 AND {VALUE} IN ({_SKIPS}), {VALUE}, NULL)"


def undeclared_keys(table: str, record: str, declared: Iterable[str], per: str = FILE) -> str:
    """A query for `per` and each other key of the objects in `record`, up to one more than a warning names."""
    shapes = f"SELECT DISTINCT {per} AS PART, OBJECT_KEYS({record}) AS NAMES FROM {table} WHERE IS_OBJECT({record})"
    names = f"SELECT DISTINCT PART, k.VALUE::VARCHAR AS NAME FROM ({shapes}), LATERAL FLATTEN(INPUT => NAMES) k"
    return undeclared_names(names, declared)


def undeclared_names(names: str, declared: Iterable[str]) -> str:
    """The same, from a query with PART and NAME."""
    known = ", ".join(f"UPPER({literals([name])})" for name in declared)
    return (
        f"SELECT PART, NAME FROM ({names}) WHERE UPPER(NAME) NOT IN ({known}) "
        f"QUALIFY ROW_NUMBER() OVER (PARTITION BY PART ORDER BY NAME) <= {MAX_NAMES + 1} ORDER BY 1, 2"
    )


def some_of(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    listed = ", ".join(name[:100] for name in names[:MAX_NAMES])
    return f"{listed} and more" if len(names) > MAX_NAMES else listed
