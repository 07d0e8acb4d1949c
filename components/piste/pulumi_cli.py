"""Runs the Pulumi CLI, for the client, the provider and `piste demo`."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

STOP_SECONDS = 10
FINISHED = "installed"  # the file that marks a download as whole
_SECRET = "4dabf18193072939515e22adb298388d"  # the key that marks a secret in Pulumi's state
# A file backend's state cannot be read in the moment that a deploy saves it.
_BEING_SAVED = "failed to load checkpoint"
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
# Variables that stand for flags. These would change what a command prints or saves, or fail it for finding changes.
_NOT_PASSED_ON = (
    "PULUMI_ENABLE_STREAMING_JSON_PREVIEW",
    *(f"PULUMI_OPTION_{flag}" for flag in ("JSON", "OUTPUT", "FILE", "SAVE_PLAN", "IMPORT_FILE", "EXPECT_NO_CHANGES")),
)


def download_folder() -> Path:
    from platformdirs import user_cache_path  # which a preview need not wait for

    return user_cache_path("piste") / "pulumi"


def installed_pulumi() -> Path | None:
    """The `pulumi` on PATH, or else the one that Piste has downloaded."""
    if found := shutil.which("pulumi"):
        return Path(found).absolute()
    folder = download_folder()
    return folder / "bin" / "pulumi" if (folder / FINISHED).exists() else None


def project_file() -> Path | None:
    """The Pulumi.yaml of this folder, or of the nearest above it."""
    folders = (Path.cwd(), *Path.cwd().parents)
    files = (folder / name for folder in folders for name in ("Pulumi.yaml", "Pulumi.yml"))
    return next(filter(Path.is_file, files), None)


def revealed(value: Any) -> Any:
    """A value of state that was exported with --show-secrets, whether or not it is a secret."""
    return json.loads(value["plaintext"]) if isinstance(value, dict) and _SECRET in value else value


def run_pulumi(
    program: Path,
    words: Sequence[str],
    stack: str | None = None,
    project: Path | str = ".",
    *,
    variables: Mapping[str, str | None] = {},
    timeout: float | None = None,
    own_session: bool = False,
) -> subprocess.CompletedProcess[str]:
    """Runs one command, which never prompts or outlives the call. With `own_session`, Ctrl-C reaches it through us."""
    command = [str(program), *words, "--non-interactive", *([f"--stack={stack}"] if stack else [])]
    environment = {**os.environ, **dict.fromkeys(_NOT_PASSED_ON), "PULUMI_SKIP_UPDATE_CHECK": "true", **variables}
    passed_on = {name: value for name, value in environment.items() if value is not None}
    for seconds in _PAUSES:
        done = _run(command, project, passed_on, timeout, own_session)
        if not (done.returncode and _BEING_SAVED in done.stderr):
            return done
        time.sleep(seconds)
    return _run(command, project, passed_on, timeout, own_session)


def _run(
    command: list[str], project: Path | str, environment: Mapping[str, str], timeout: float | None, own_session: bool
) -> subprocess.CompletedProcess[str]:
    with subprocess.Popen(
        command,
        cwd=project,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=own_session,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            _stop(process)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _stop(process: subprocess.Popen[str]) -> None:
    """Ends Pulumi and its plugins, which it ends only if asked. The second request tells it not to finish its work."""
    for seconds in (0.2, STOP_SECONDS):
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=seconds)
    process.kill()
