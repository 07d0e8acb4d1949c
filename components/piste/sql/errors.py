"""What went wrong in a statement, as a step reports it."""

import re

from .privileges import with_fix

FIRST_ERROR_OF_DATA = 100_000  # such an error may quote a value
DIVISION_BY_ZERO = 100051
CUT_SHORT = (604, 630)  # cancelled, and timed out


class StepFailed(Exception):
    """A failure whose message is complete as it is."""


def is_data_error(error: BaseException) -> bool:
    """Whether a value was at fault (SQLSTATE class 22), as in a failed cast or a division by zero."""
    cause = getattr(error, "conn_error", None)
    return str(getattr(cause, "sqlstate", "")).startswith("22") and getattr(cause, "errno", 0) >= FIRST_ERROR_OF_DATA


def code_of(error: BaseException) -> int | None:
    """Snowflake's number for the error. Snowpark's errors and the client's have other names for it."""
    return getattr(error, "sql_error_code", getattr(error, "code", None))


def message_of(error: BaseException) -> str:
    """An error's text without the query id and codes that the client libraries put before it."""
    text = str(getattr(error, "raw_message", None) or getattr(error, "message", None) or error)
    text = re.sub(r"^(?:(?:\(\d+\)|\d{6} \(\w+\)|[0-9a-f-]{36}): )+", "", text).strip()
    return with_fix(text, sql=str(getattr(error, "query", None) or ""), in_step=True) or type(error).__name__
