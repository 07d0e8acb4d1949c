"""The background process: serves the account in a folder until it is told to stop."""

import gc
import signal
import sys
import time

from piste.local.account import LocalAccount
from piste.local.errors import AccountError

STOP = {signal.SIGTERM, signal.SIGINT}


def main(folder: str, profile: str | None = None) -> None:
    gc.freeze()  # its modules last as long as the process does
    gc.set_threshold(50_000)
    for number in STOP:
        signal.signal(number, signal.default_int_handler)
    try:
        with LocalAccount(folder, background=True, profile=profile):
            try:
                while True:
                    time.sleep(0.2)  # a signal that lands on another thread is only seen when this one wakes
            except KeyboardInterrupt:
                for number in STOP:
                    signal.signal(number, signal.SIG_IGN)
    except AccountError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
