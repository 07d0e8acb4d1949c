"""What the provider must ask the Pulumi CLI, since a plugin is told only its own keys and its stack's short name."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from piste.connection import ConnectionFailed
from piste.connection.identity import DEPLOYED_TO
from piste.connection.settings import SETTINGS, settings_from_config
from piste.pulumi_cli import installed_pulumi, project_file, revealed, run_pulumi
from piste.specs.base import ACCOUNT_GUARD

_TIMEOUT_SECONDS = 60
_PLATFORM = "piste:index:Platform"


class RunningStack:
    """The stack on which the Pulumi CLI that started this plugin is working."""

    def __init__(self, short_name: str) -> None:
        self._short_name = short_name
        self._lock = threading.Lock()

    def settings(self, own: Mapping[str, str]) -> dict[str, str]:
        """Completes `own`, the `piste:` keys, with the `snowflake:` keys as they are now."""
        config = {f"piste:{name}": value for name, value in own.items()}
        if own.get("connectionName") or own.get("profile"):
            return settings_from_config(config)
        try:
            with self._lock:
                official = self._official
        except ConnectionFailed as error:
            raise ConnectionFailed(
                f"cannot read the stack's snowflake: settings, which may name its account: {error}. "
                "A stack with piste:connectionName or piste:profile does not need them"
            ) from None
        return settings_from_config({key: entry.get("value", "?") for key, entry in official.items()} | config)

    def deployed_to(self, resource: str, provider: str | None, with_platforms: bool) -> set[str]:
        """The accounts that state has for this resource, and for those of its provider, or else of `provider`.

        A platform keeps its account too, and has no provider.
        """
        resources = _ask(["stack", "export"], self._name)["deployment"].get("resources") or ()
        providers = {each["urn"]: each.get("provider", "").rpartition("::")[0] for each in resources}
        provider = provider or providers.get(resource)
        platforms = {each["urn"] for each in resources if with_platforms and each["type"] == _PLATFORM}
        related = (
            each for each in resources if each["urn"] in {resource, *platforms} or providers[each["urn"]] == provider
        )
        names = (each.get("outputs", {}).get(DEPLOYED_TO) for each in related)
        return {name for name in names if isinstance(name, str)}

    @cached_property
    def _name(self) -> str:
        """The name with its organization. Pulumi Cloud takes a name without one as the default organization's."""
        if not os.environ.get("PULUMI_BACKEND_URL", "http").startswith("http"):
            return self._short_name  # other backends have no organizations
        listed = _ask(["stack", "ls", "--json", "--fully-qualify-stack-names"])
        found = [each for each in listed if each["name"].split("/")[-1] == self._short_name]
        for sign in ("updateInProgress", "current"):
            found = [each for each in found if each.get(sign)] or found
        if len(found) > 1:
            names = " and ".join(each["name"] for each in found)
            raise ConnectionFailed(f"the stack could be {names}; choose with `pulumi stack select`")
        return str(found[0]["name"]) if found else self._short_name

    @cached_property
    def _official(self) -> dict[str, Any]:
        official = self._official_keys()
        if any(entry.get("secret") for key, entry in official.items() if key.partition(":")[2] in SETTINGS):
            return self._official_keys("--show-secrets")
        return official

    def _official_keys(self, *flags: str) -> dict[str, Any]:
        config = _ask(["config", "--json", *flags, *_config_file()], self._name)
        return {key: entry for key, entry in config.items() if key.startswith("snowflake:")}


def guards_of_unpreviewed_refresh() -> list[tuple[str, dict[str, Any]]]:
    """The URN and the state of each account guard, if the Pulumi CLI is about to refresh with no preview."""
    words = _parent_words()
    words += [f"--{flag}" for flag in ("refresh", "skip-preview") if os.environ.get(_variable_for(flag))]
    if {"--skip-preview", "-f"}.isdisjoint(words):
        return []
    if {"refresh", "--refresh", "-r"}.isdisjoint(words) and not _always_refreshes():
        return []
    stack = next((value for flag, value in pairwise(words) if flag in ("--stack", "-s")), None)
    try:
        resources = _ask(["stack", "export", "--show-secrets"], stack)["deployment"].get("resources") or ()
    except ConnectionFailed:  # the guards still refuse when they are read
        return []
    guards = (each for each in resources if each["type"] == ACCOUNT_GUARD and "::default" in each["provider"])
    return [(each["urn"], {name: revealed(value) for name, value in each["outputs"].items()}) for each in guards]


def _variable_for(flag: str) -> str:
    return f"PULUMI_OPTION_{flag.upper().replace('-', '_')}"


def _always_refreshes() -> bool:
    """Whether the project's options may say so. A false yes costs only a second look at the guards."""
    file = project_file()
    return bool(file and re.search(rb"refresh\W+always", file.read_bytes()))


def _ask(words: list[str], stack: str | None = None) -> Any:
    try:
        if not (program := installed_pulumi()):
            raise FileNotFoundError("`pulumi` is not on PATH; add its folder")
        done = run_pulumi(program, words, stack, timeout=_TIMEOUT_SECONDS)
        done.check_returncode()
        return json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise ConnectionFailed(" ".join(str(getattr(error, "stderr", None) or error).split())) from None


def _config_file() -> list[str]:
    """The `--config-file` that the Pulumi CLI was given, if any."""
    words = _parent_words()
    if "--config-file" not in words[:-1]:
        return []
    path = words[words.index("--config-file") + 1]
    if not Path(path).is_file():  # Pulumi would take it as empty
        raise ConnectionFailed(f"--config-file {path} is not in {Path.cwd()}; give its whole path")
    return [f"--config-file={path}"]


def _parent_words() -> list[str]:
    return [part for word in _parent_command() for part in word.split("=", 1)]


def _parent_command() -> list[str]:
    try:
        return Path(f"/proc/{os.getppid()}/cmdline").read_text(errors="replace").split("\0")
    except OSError:  # macOS
        command = ["ps", "-ww", "-o", "args=", "-p", str(os.getppid())]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
