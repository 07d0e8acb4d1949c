"""The session parameters that a step or a pipeline may set."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from piste.contract import query_tags, session
from piste.contract.query_tags import QUERY_TAG
from piste.wording import nearest

Value = bool | int | str

_SECONDS = range(604_801)
# Each has its type, or the whole numbers that it takes.
CHANGING_RESULTS: dict[str, type | range] = {
    "ERROR_ON_NONDETERMINISTIC_UPDATE": bool,
    "WEEK_OF_YEAR_POLICY": range(2),
    "WEEK_START": range(8),
}
_ALLOWED: dict[str, type | range] = CHANGING_RESULTS | {
    "LOCK_TIMEOUT": _SECONDS,
    QUERY_TAG: str,
    "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS": _SECONDS,
    "STATEMENT_TIMEOUT_IN_SECONDS": _SECONDS,
    "USE_CACHED_RESULT": bool,
}
_REFUSED = {
    **dict.fromkeys(
        (*session.FORMATS, "TIMESTAMP_OUTPUT_FORMAT"),
        "Piste reads and compares values by Snowflake's default; give the format or the type in your SQL",
    ),
    **dict.fromkeys(
        ("AUTOCOMMIT", "TRANSACTION_ABORT_ON_ERROR"), "a step commits its rows and its record together; leave it out"
    ),
    **dict.fromkeys(
        ("QUOTED_IDENTIFIERS_IGNORE_CASE", "SEARCH_PATH"), "Piste has to know which object a name means; leave it out"
    ),
    "ERROR_ON_NONDETERMINISTIC_MERGE": "a write could then pick any of a key's rows; leave it out",
    "ROWS_PER_RESULTSET": "it would cut short what Piste reads; use LIMIT",
    "TIMEZONE": "all steps share the run's windows; pass timezone= to the Pipeline",
    "USER_TASK_TIMEOUT_MS": "it belongs to the task; pass timeout=",
}


def checked_session(given: Mapping[str, Any]) -> dict[str, Value]:
    checked: dict[str, Value] = {}
    for written, value in given.items():
        if (name := written.upper()) in _REFUSED:
            raise ValueError(f"{name} cannot be set, since {_REFUSED[name]}")
        if name not in _ALLOWED:
            hint = nearest(name, _ALLOWED) or f"; use {', '.join(sorted(_ALLOWED))}"
            raise ValueError(f"{written!r:.80} is not a parameter that a step can set{hint}")
        if name in checked:
            raise ValueError(f"{name} is there twice; keep one")
        if isinstance(wanted := _ALLOWED[name], range):
            if type(value) is not int or value not in wanted:
                raise ValueError(f"{name} is {value!r:.80}; use a whole number from 0 to {wanted[-1]:,}")
        elif not isinstance(value, wanted):
            words = "True or False" if wanted is bool else "text, which may be a JSON object"
            raise ValueError(f"{name} is {value!r:.80}; use {words}")
        checked[name] = value
    if query_tags.KEY in query_tags.members(str(checked.get(QUERY_TAG, ""))):
        raise ValueError(f"{QUERY_TAG} has the key {query_tags.KEY!r}, which Piste fills; rename yours")
    return checked


Session = Annotated[Mapping[str, Any], AfterValidator(checked_session)]
