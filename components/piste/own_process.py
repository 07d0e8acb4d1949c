"""Settings for a process that is Piste's own: the `piste` command or a plugin, and never a user's program."""

import atexit
import gc


def start_quickly() -> None:
    """Spares the process the collections of garbage that find none."""
    gc.set_threshold(50_000)  # modules last as long as the process, and the default walks them over and over
    atexit.register(gc.freeze)
