"""Settings for a process that is Piste's own: the `piste` command or a plugin, and never a user's program."""

import atexit
import gc
import sys


def start_quickly() -> None:
    """Spares the process work that is of no use to it, most of it in imports."""
    gc.set_threshold(50_000)  # modules last as long as the process, and the default walks them over and over
    atexit.register(gc.freeze)
    # The connector would import pandas if it is installed, which takes longer than all the rest of it.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
