"""The temporary tables and columns through which compiled SQL and the runtime hand rows to each other.

Deployed task bodies hold these names, so they cannot change.
"""

# A transform's rows, when they are read more than once.
SOURCE = "PISTE_SOURCE"

# The rows that a transform's procedure has made.
RESULT = "PISTE_RESULT"

# A load's records: FILE, RECORD, SHAPE (what is wrong with the record as a whole) and one field(n) per column.
FIELDS = "PISTE_FIELDS"

# The fields, converted: FILE, RECORD, BAD, VALUE and the typed columns.
ROWS = "PISTE_ROWS"

# Its bad rows in words: FILE, PLACE, COLUMN_NAME and REASON.
BAD_ROWS = "PISTE_BAD_ROWS"

FILE = "_PISTE_FILE"
RECORD = "_PISTE_RECORD"  # rises through a file
SHAPE = "_PISTE_SHAPE"
BAD = "_PISTE_BAD"  # NULL in a good row, 0 for a bad shape, else the first bad field's number, negative for its rule
VALUE = "_PISTE_VALUE"  # that field's text, or the shape's fault

# What a load's write also knows of each row.
NAME = "_PISTE_NAME"  # its file's
ORDER = "_PISTE_ORDER"  # of its file among those that are written
DELIVERY = "_PISTE_DELIVERY"  # the same for its delivery
ROUND = "_PISTE_ROUND"  # the pass of the write's statements that takes it
# Format 1 chose among files by these. The runtime now does, so they choose all.
FORMAT_1_COLUMNS = "0 AS _PISTE_TRAILING, FALSE AS _PISTE_SUPERSEDED, FALSE AS _PISTE_REPEATED"
LOADED_AT = "_PISTE_LOADED_AT"

PRESENT = "_PISTE_PRESENT"  # NULL in the one row that stands in for none, where a write checks how many there are

DELETED = "_PISTE_DELETED"  # whether the row meets its write's delete_when=


def field(number: int) -> str:
    return f"C{number}"


def variant(number: int) -> str:
    """In JSON and Parquet, the value that field(number) is the text of."""
    return f"D{number}"
