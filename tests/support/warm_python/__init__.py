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

from piste.cli.environment import PLUGIN, STAND_IN

HERE = Path(__file__).parent
STAND_IN_SCRIPT = HERE.parents[2] / "components/piste/stand_in/__main__.py"
LIST_PACKAGES = "-m pip list -v --format json"  # Pulumi asks this in every `up` and preview


@cache
def launchers():
    """A folder with `python`, and in `bin` with `piste`, `pytest` and the plugin."""
    temporary = tempfile.TemporaryDirectory(prefix="piste-")  # pytest's folders are too long for a socket's name
    atexit.register(temporary.cleanup)
    folder, scripts = Path(temporary.name), Path(sys.executable).parent
    _serve(folder / "socket")
    warm = _warm(folder)
    (folder / "bin").mkdir()
    for name in ("piste", "pytest", PLUGIN):
        _write(folder / "bin" / name, _exec(*warm, scripts / name))
    listing = folder / "packages.json"
    listing.write_bytes(subprocess.check_output([sys.executable, *LIST_PACKAGES.split()]))
    _write(
        folder / "python",
        f'[ "$*" = "{LIST_PACKAGES}" ] && exec cat {shlex.quote(str(listing))}',
        f'case "$*" in *pulumi-language-python-exec*) {_exec(*warm)};; esac',
        f'[ "$1 $2 $3" = "-P -m piste.stand_in" ] && shift 3 && {_exec(*warm, STAND_IN_SCRIPT)}',
        _exec(sys.executable),
    )
    _write(folder / STAND_IN, _exec(*warm, STAND_IN_SCRIPT))
    return folder


def warm_command(script):
    """The words that run a script, in place of `python SCRIPT`."""
    return [*_warm(launchers()), script]


def start_warm(env):
    """Changes the environment of a project, and the plugins in its Pulumi home."""
    folder = launchers()
    env["PULUMI_PYTHON_CMD"] = str(folder / "python")
    env["PATH"] = os.pathsep.join([str(folder / "bin"), env["PATH"]])
    for plugin in Path(env["PULUMI_HOME"]).glob("plugins/*/pulumi-resource-*"):
        plugin.unlink()
        plugin.symlink_to(folder / "bin" / PLUGIN if plugin.name == PLUGIN else folder / STAND_IN)


def _warm(folder):
    return [sys.executable, "-IS", HERE / "launcher.py", folder / "socket"]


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
