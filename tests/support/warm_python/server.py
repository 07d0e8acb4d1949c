"""Imports what Piste's processes need, and then forks one for each launcher, until its standard input ends."""

import atexit
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

IMPORTS = """
import grpc._channel, pulumi, pulumi_snowflake, rich.console, rich.table, snowflake.connector, typer
import piste.cli.main, piste.declare.parsing, piste.provider.server, piste.stand_in.server
from piste import *
from piste.client import *
"""


def serve(listener):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as launcher:
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                become(launcher)


def become(launcher):
    code = 1
    try:
        size, streams, _, _ = socket.recv_fds(launcher, 4, 3)
        sys.argv, environment, folder = marshal.loads(receive(launcher, int.from_bytes(size)))
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        find_connections()
        threading.Thread(target=follow, args=(launcher,), daemon=True).start()
        code = run(sys.argv[0])
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        with suppress(OSError):
            launcher.send(bytes([code]))
        os._exit(code)


def receive(launcher, size):
    received = b""
    while len(received) < size and (more := launcher.recv(size - len(received))):
        received += more
    return received


def find_connections():
    """The connector settles where its files are as it is imported, which was in another environment."""
    from snowflake.connector.config_manager import CONFIG_MANAGER as config
    from snowflake.connector.sf_dirs import _resolve_platform_dirs

    home = _resolve_platform_dirs().user_config_path
    config.file_path, config.conf_file_cache = home / config.file_path.name, None
    config._slices = [each._replace(path=home / each.path.name) for each in config._slices]


def hand_on(launchers):
    """Has `piste env`, `piste local env` and `piste doctor` name the launchers, so that what they start is warm too."""
    from piste.cli import environment

    sys.executable = str(launchers / "python")
    environment._plugin = lambda: launchers / "bin" / environment.PLUGIN


def follow(launcher):
    """Takes each signal that the launcher gets, and dies with it."""
    with suppress(OSError):
        while number := launcher.recv(1):
            os.kill(os.getpid(), number[0])
    os._exit(1)


def run(script):
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as ended:
        if not isinstance(ended.code, int | None):
            print(ended.code, file=sys.stderr)
            return 1
        return ended.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    gc.set_threshold(50_000)
    exec(IMPORTS, {})
    gc.freeze()
    listener = socket.socket(fileno=int(sys.argv[1]))
    hand_on(Path(listener.getsockname()).parent)
    serve(listener)
    os._exit(0)
