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

# Not the connector itself, which finds its configuration as it is imported.
IMPORTS = """
import boto3, botocore.auth, jwt, OpenSSL.SSL, tomlkit, charset_normalizer, certifi, filelock, pytz, idna
import grpc, pandas, pulumi, pulumi_snowflake, rich.console, rich.table, sqlglot.dialects.snowflake, typer
import piste.cli.main, piste.provider.server, piste.stand_in.server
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
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
