"""Steps that come from a folder of files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from piste.compile.pipelines.edges import Linker
from piste.declare.names import step_key
from piste.declare.pipelines.pipeline import MAX_STEPS, Pipeline
from piste.declare.pipelines.steps import Step
from piste.importers.problems import Problems

MAX_FILES = 5 * MAX_STEPS


def files_in(folder: Path) -> list[str]:
    """Sorted paths from the folder, hidden ones left out. Raises ValueError."""

    def refuse(error: OSError) -> None:
        raise ValueError(f"cannot read the folder {Path(error.filename).absolute()}: {error.strerror}")

    found: list[str] = []
    entries = 0
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder)
        found += [(inside / name).as_posix() for name in files if not name.startswith(".")]
        if (entries := entries + len(files) + len(folders)) > MAX_FILES:
            raise ValueError(f"holds more than {MAX_FILES:,} files, which is the limit; name a folder inside it")
    return sorted(found)


def linked_steps(found: Iterable[tuple[str, Step]], problems: Problems) -> list[Step]:
    return steps_and_parents(found, problems)[0]


def steps_and_parents(
    found: Iterable[tuple[str, Step]], problems: Problems, **options: Any
) -> tuple[list[Step], dict[str, list[str]]]:
    """Takes each step with its file, and finds what only shows between files: repeated names and cycles."""
    by_key: dict[str, tuple[str, Step]] = {}
    for file, step in found:
        first, kept = by_key.setdefault(step_key(step.name), (file, step))
        if kept is not step:
            problems.add(file, step.name, f"is also written by {first}; a table has one step, so rename one")
    steps = [step for _, step in by_key.values()]
    files = {step.name: file for file, step in by_key.values()}
    parents: dict[str, list[str]] = {name: [] for name in files}
    if steps:
        with problems.at(""):
            linker = Linker(Pipeline("imported", steps=steps, **options), {name: name for name in files})
            for step in steps:
                with problems.at(files[step.name], step.name):
                    parents[step.name] = sorted(linker.link(step).parents)
            problems.check_graph(parents, files)
    return steps, parents
