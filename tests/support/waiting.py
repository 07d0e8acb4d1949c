"""Waits for a state."""

import time


def wait_for(condition):
    """Gives its first value that is true."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
