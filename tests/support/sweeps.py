"""How much of a sweep runs, where each case costs a deploy or a run: a sample, or all with PISTE_TEST_EXHAUSTIVE=1."""

import os
from random import Random

SEED = int(os.environ.get("PISTE_TEST_SEED", "1"))
EXHAUSTIVE = bool(os.environ.get("PISTE_TEST_EXHAUSTIVE"))


def some_of(cases, always=(), count=2):
    """The cases that are `always` tried, and a few others by the seed, in their order."""
    cases = list(cases)
    if EXHAUSTIVE:
        return cases
    others = Random(SEED).sample([case for case in cases if case not in always], count)
    return [case for case in cases if case in always or case in others]
