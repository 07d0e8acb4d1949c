"""Starts Pulumi's programs, its plugins and `piste` as forks of one Python that has their imports behind it.

Importing is most of what a Pulumi command costs. Each fork is still a process of its own, with its caller's arguments,
environment, folder and standard streams. A test of how processes start or die is marked `cold_start`.
"""

import atexit
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
LIST_PACKAGES = "-m pip list -v --format json"  # Pulumi asks this in every `up` and preview


@cache
def launchers():
    """A folder with `python`, `piste` and the two plugins."""
    temporary = tempfile.TemporaryDirectory(prefix="piste-")  # pytest's folders are too long for a socket's name
    atexit.register(temporary.cleanup)
    folder, scripts = Path(temporary.name), Path(sys.executable).parent
    _serve(folder / "socket")
    warm = [sys.executable, "-IS", HERE / "launcher.py", folder / "socket"]
    (folder / "bin").mkdir()
    _write(folder / "bin/piste", _exec(*warm, scripts / "piste"))
    _write(folder / "pulumi-resource-piste", _exec(*warm, scripts / "pulumi-resource-piste"))
    _write(
        folder / "pulumi-resource-snowflake", _exec(*warm, HERE.parents[2] / "components/piste/stand_in/__main__.py")
    )
    listing = folder / "packages.json"
    listing.write_bytes(subprocess.check_output([sys.executable, *LIST_PACKAGES.split()]))
    _write(
        folder / "python",
        f'[ "$*" = "{LIST_PACKAGES}" ] && exec cat {shlex.quote(str(listing))}',
        f'case "$*" in *pulumi-language-python-exec*) {_exec(*warm)};; esac',
        _exec(sys.executable),
    )
    return folder


def start_warm(env):
    """Changes the environment of a project, and the plugins in its Pulumi home."""
    folder = launchers()
    env["PULUMI_PYTHON_CMD"] = str(folder / "python")
    env["PATH"] = os.pathsep.join([str(folder / "bin"), env["PATH"]])
    for plugin in Path(env["PULUMI_HOME"]).glob("plugins/*/pulumi-resource-*"):
        plugin.unlink()
        plugin.symlink_to(folder / plugin.name)


def _serve(address):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(64)
        command = [sys.executable, "-P", HERE / "server.py", str(listener.fileno())]
        server = subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
    atexit.register(server.communicate)


def _exec(*words):
    return f'exec {shlex.join(map(str, words))} "$@"'


def _write(script, *lines):
    script.write_text("\n".join(["#!/bin/sh", *lines, ""]), "utf-8")
    script.chmod(0o755)
