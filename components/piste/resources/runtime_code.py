"""The runtime as the code of a procedure."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

# Not `piste`, which an account's packages or a user's own code may also hold.
PACKAGE = "piste_runtime"

_SHIPPED = ("wording.py", "sql/**/*.py", "contract/**/*.py", "runtime/**/*.py")
_ROOT = Path(__file__).parents[1]

STEP_HANDLER = "piste_step.main"
_STEP = """\
from piste_python_entry import call
from {module} import {function} as function


def main({arguments}):
    return call({secrets}, function, {arguments})
"""


def runtime_code() -> dict[str, Path | str | bytes]:
    """Each file by its path in the zip."""
    return {f"{PACKAGE}/__init__.py": "", **_shipped_files()}


@cache  # every pipeline and dataset of a program has the same
def _shipped_files() -> Mapping[str, bytes]:
    files = (file for part in _SHIPPED for file in _ROOT.glob(part))
    return {f"{PACKAGE}/{file.relative_to(_ROOT).as_posix()}": file.read_bytes() for file in files}


def python_step_code(
    source: Path | Mapping[str, str | bytes], entry_point: str, secrets: Iterable[str], *, takes_values: bool
) -> dict[str, Path | str | bytes]:
    """The user's module, package or files, behind a handler that reports its exceptions and masks its secrets."""
    module, _, function = entry_point.rpartition(".")
    arguments = "session, run" if takes_values else "session"
    return {
        **({source.resolve().name: source} if isinstance(source, Path) else source),
        "piste_python_entry.py": _ROOT / "runtime" / "steps" / "python_entry.py",
        "piste_step.py": _STEP.format(module=module, function=function, arguments=arguments, secrets=sorted(secrets)),
    }
