"""Follows docs/tutorial.md as a reader does."""

import os
import re
from pathlib import Path

from tests.docs.pages import blocks_in, text_of
from tests.support.pulumi_project import run_command

# Not the switches that keep the tools offline.
_OF_THIS_RUN = "(SNOWFLAKE|PULUMI)_(?!DISABLE|SKIP_UPDATE)|PISTE|PYTHON|PYTEST"


class Shell:
    """Keeps its folder and its variables from one script to the next."""

    def __init__(self, folder, programs):
        others = {name: value for name, value in os.environ.items() if not re.match(_OF_THIS_RUN, name)}
        self.folder, self._kept = folder, folder / "variables"
        self.env = others | {"PATH": f"{programs}{os.pathsep}{os.defpath}"}

    def run(self, script, **options):
        whole = f'{script}\nenv -0 > "$0"'
        done = run_command(["sh", "-ec", whole, self._kept], cwd=self.folder, env=self.env, **options)
        if not done.returncode:
            self.env = dict(pair.split("=", 1) for pair in self._kept.read_text().split("\0") if pair)
            self.folder = Path(self.env["PWD"])
        return done


def follow(shell, *sections):
    """With no sections, all. A block's label is a file's name, `output` for what was just printed, or `not-run`."""
    parts = text_of("tutorial").split("\n## ")
    chosen = [part for part in parts if not sections or part.partition("\n")[0] in sections]
    assert len(chosen) >= len(sections)
    for block in blocks_in("\n".join(chosen)):
        if block.label == "not-run":
            continue
        if block.language == "sh":
            printed = shell.run(block.code.replace("pulumi up", "pulumi up --yes")).stdout
        elif block.label == "output":
            assert block.code in printed
        else:
            write(block, shell.folder)


def write(block, folder):
    """Writes the file that the block's label names, or edits it if the block is a diff."""
    path = folder / block.label
    if block.language != "diff":
        path.write_text(block.code)
        return
    for hunk in block.code.split("@@\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] in signs) for signs in (" -", " +"))
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
