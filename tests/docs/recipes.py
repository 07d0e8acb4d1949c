"""Follows a recipe of docs/recipes.md as a reader does, and holds each command to the output that the page shows."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from piste.client import Stack
from piste.client.pipelines import following
from piste.client.polling import polls
from piste.local.hosting import daemon
from tests.docs.pages import blocks_in, text_of
from tests.docs.tutorial import write

PREPARATION, *_SECTIONS = text_of("recipes").split("\n## ")
RECIPES = dict(section.split("\n", 1) for section in _SECTIONS)

_ID = r"\b[0-9a-f]{8}\b"
# What differs from one reader to the next, as the page writes it and as a command may.
_VARYING = {
    r"^…\n": r"(?:.*\n)*?",
    "…": ".*",
    _ID: f"({_ID})",
    r"\b\d+\.\ds\b": r"\d+\.\ds",
    r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?": r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?",
}


def follow(recipe, folder, run):
    """`run` takes a command, and gives its exit code and all that it printed."""
    ids = {}  # the real one for each of the page's
    for block in blocks_in(RECIPES[recipe]):
        if block.language != "console":
            write(block, folder)
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.M):
            commands, _, expected_code = line.partition("  # exits with ")
            for command in commands.split(" && "):
                code, printed = run(re.sub(_ID, lambda found: ids[found[0]], command))
                assert code == int(expected_code or 0), f"{command}\n{printed}"
            if shown:
                found = matching(shown, printed)
                assert found, f"{line}\n{printed}"
                ids.update(zip(re.findall(_ID, shown), found.groups(), strict=True))


def matching(shown, printed):
    """Matches a whole output, but for its spacing and what varies."""
    pieces = re.split(f"({'|'.join(_VARYING)})", _respaced(shown), flags=re.M)
    patterns = (
        next((real for written, real in _VARYING.items() if re.fullmatch(written, piece)), re.escape(piece))
        for piece in pieces
    )
    return re.fullmatch("".join(patterns), _respaced(printed))


def _respaced(text):
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip())


class InProcess:
    """A shell in which the fixture `piste` does Pulumi's work, and the `piste` command starts no process."""

    def __init__(self, sandbox, cli, monkeypatch):
        self.sandbox, self.piste, self.selected = sandbox, cli(), "local"
        self.served = sandbox._served  # starts the account, and points the variables at it
        Path("Pulumi.yaml").write_text("name: shop\nruntime: python\n")
        monkeypatch.setattr(Stack, "read", self._stack)
        monkeypatch.setattr(daemon, "running", lambda _: self.served.account.connection_parameters())
        monkeypatch.setattr(following, "polls", self._polls_at_the_end)

    def run(self, command):
        match shlex.split(command):
            case ["pulumi", "stack", "select", "--create", name]:
                self.selected = name
            case ["pulumi", "up"]:
                self.sandbox.deploy(project=Path.cwd(), stack=self.selected, config={})
            case ["pulumi", "destroy"]:
                Path("__main__.py").write_text("")
                return self.run("pulumi up")
            case ["printf", *_]:
                subprocess.run(command, shell=True, check=True)
            case words:
                return self._piste(words)
        return 0, ""

    def _piste(self, words):
        with pytest.MonkeyPatch.context() as patch, ExitStack() as files:
            while "=" in words[0]:
                patch.setenv(*words.pop(0).split("="))
            if words[-2] == "<":
                *words, _, path = words
                patch.setattr(sys, "stdin", files.enter_context(Path(path).open()))
            assert words[0] == "piste"
            patch.setattr(sys, "stderr", sys.stdout)  # a terminal shows both, in the order of their writing
            done = self.piste(*words[1:])
        return done.code, done.out

    def _polls_at_the_end(self):
        """Following a run as it goes costs as much as the run, and prints the same."""
        self.served.wait_until_idle()
        return polls()

    def _stack(self, name=None, project="."):
        [deployed] = (each for each in self.sandbox._deploys if each.stack == (name or self.selected))
        return Stack(deployed.pipelines, self.served.settings)
