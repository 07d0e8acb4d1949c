"""Finds the packages that a project asks for and was not compiled with."""

from collections.abc import Collection
from typing import Any

from packaging.specifiers import SpecifierSet

from piste.importers.dbt.project_files import ProjectFiles
from piste.importers.dbt.settings import texts
from piste.importers.problems import Problems

LOCK = "package-lock.yml"
LISTS = ("packages.yml", "dependencies.yml")

_SOURCES = ("package", "git", "private", "local", "tarball")


def check_packages(files: ProjectFiles, compiled: Collection[str], problems: Problems) -> None:
    """`dbt deps` writes the lock as it installs. `compiled` names all packages of the compile, if they are known."""
    if not (locked := _entries(files, LOCK)):
        return
    for file in LISTS:
        for number, entry in enumerate(_entries(files, file)):
            if "{" not in "".join(map(str, entry.values())) and not any(_is_met(entry, each) for each in locked):
                message = f"is not what {LOCK} has; run `dbt deps`, and `dbt compile` again"
                problems.unsupported(file, f"packages.{number}.checksum", message)
    for name in (str(entry["name"]) for entry in locked if "name" in entry):
        if compiled and name not in compiled:
            problems.unsupported(LOCK, f"{name}.checksum", "was added after the compile; run `dbt compile` again")


def _entries(files: ProjectFiles, file: str) -> list[dict[str, Any]]:
    listed = files.document(file).get("packages")
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


def _is_met(asked: dict[str, Any], locked: dict[str, Any]) -> bool:
    """The lock has a Git revision as its commit, so only a version from the hub can be compared."""
    if _source(asked) != _source(locked):
        return False
    limits = (f"=={limit.lstrip('=')}" if limit[0] not in "<>" else limit for limit in texts(asked.get("version")))
    try:
        return SpecifierSet(",".join(limits)).contains(str(locked.get("version", "0")), prereleases=True)
    except ValueError:
        return True


def _source(entry: dict[str, Any]) -> list[str]:
    """Without the owner, since the hub redirects a package that has moved."""
    names = (str(entry[key]).rstrip("/").removesuffix(".git") for key in _SOURCES if key in entry)
    return [name.rpartition("/")[2].lower() for name in names]
