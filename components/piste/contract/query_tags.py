"""The QUERY_TAG of a pipeline's statements: the user's own, with Piste's facts under one key."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

QUERY_TAG = "QUERY_TAG"
KEY = "piste"
MAX_LENGTH = 2_000  # Snowflake's
_LONGEST_RUN = "0" * 36
_STEP = re.compile(r'^step = "([^"\\]*)"$', re.MULTILINE)  # in a description


@lru_cache(maxsize=16)  # a pipeline's steps share theirs
def members(tag: str) -> Mapping[str, Any]:
    """A user's tag as an object's members.

    >>> members('{"team": "sales"}'), members("nightly")
    ({'team': 'sales'}, {'tag': 'nightly'})
    """
    try:
        parsed = json.loads(tag)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"tag": tag} if tag else {}


@lru_cache(maxsize=16)  # a task asks for its own several times
def tagged(tag: str, **facts: str) -> str:
    """The tag with more of Piste's facts.

    >>> tagged(tagged("nightly", pipeline="shop"), run="1")
    '{"tag":"nightly","piste":{"pipeline":"shop","run":"1"}}'
    """
    found = members(tag)
    return json.dumps({**found, KEY: found.get(KEY, {}) | facts}, separators=(",", ":"))


def of_task(tag: str, step: str) -> str:
    """The tag of a step's task. Raises ValueError if it would leave no room for the run."""
    if (excess := len(tagged(tag, step=step, run=_LONGEST_RUN)) - MAX_LENGTH) > 0:
        raise ValueError(
            f"the query tag of {step!r:.80} is {excess:,} over Snowflake's {MAX_LENGTH:,} characters, with the stack, "
            "pipeline, step and run in it; shorten QUERY_TAG in session="
        )
    return tagged(tag, step=step)


def for_body(tag: str, body: str) -> str:
    """A pipeline's tag with the step that a task's body describes, so that state need not have it for each task."""
    step = _STEP.search(body) if isinstance(members(tag).get(KEY), dict) else None
    return tagged(tag, step=step[1]) if step else tag
