"""Everything that is wrong with a user's files, reported together."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike

from piste.declare.errors import DeclarationError
from piste.graphs import find_cycle, shown_cycle
from piste.wording import counted, first_of, nearest

MAX_SHOWN = 200
MAX_HINTS = 20  # each hint is a search through all names

File = str | PathLike[str]


class Problems:
    """`ignore` names settings to go on without: `key` in any file, or `file:key` in one. Both may lose their start,
    so `comment` and `orders.yml:table.comment` both name `table.comment` in `load/orders.yml`.
    """

    def __init__(self, subject: str, ignore: str | Iterable[str] = ()) -> None:
        self._subject = subject
        self._ignored = {entry.lower() for entry in ([ignore] if isinstance(ignore, str) else ignore)}
        self._lines: dict[str, None] = {}
        self._ignorable: str | None = None
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self._lines)

    def add(self, file: File, key: str, message: str) -> None:
        """Records a problem. `key` is a dotted path, or empty for the file. `message` gives the value and the fix."""
        self._lines[": ".join(filter(None, (str(file), key, message)))] = None

    def unsupported(self, file: File, key: str, message: str) -> None:
        """A setting that Piste cannot honour, which is a problem unless `ignore` names it."""
        if not self.ignores(file, key):
            self.add(file, key, message)
            self._ignorable = self._ignorable or f"{str(file).rpartition('/')[2]}:{key}"

    def warn(self, file: File, key: str, message: str) -> None:
        """A setting that is left out, as the other tool leaves it out too. `ignore` ends the warning."""
        if not self.ignores(file, key) and (line := f"{file}: {key}: {message}") not in self.warnings:
            self.warnings.append(line)

    def ignores(self, file: File, key: str) -> bool:
        keys = _endings(key, ".")
        names = [*keys, *(f"{place}:{end}" for place in _endings(str(file), "/") for end in keys)]
        return not self._ignored.isdisjoint(names)

    @contextmanager
    def at(self, file: File, key: str = "") -> Iterator[None]:
        """Leaves the block at a ValueError or a DeclarationError, and keeps that as a problem."""
        try:
            yield
        except (ValueError, DeclarationError) as error:
            for line in str(error).splitlines():
                self.add(file, key, line)

    def check_graph(self, parents: Mapping[str, Iterable[str]], file: File | Mapping[str, File]) -> None:
        """Finds unknown parents and cycles. `file` is the one file, or each task's. Names must match exactly."""

        def file_of(task: str) -> File:
            return file[task] if isinstance(file, Mapping) else file

        known: dict[str, list[str]] = {task: [] for task in parents}
        for task, names in parents.items():
            for name in names:
                if name in known:
                    known[task].append(name)
                else:
                    hint = nearest(name, known) if len(self) < MAX_HINTS else ""
                    self.add(file_of(task), task, f"waits for {name!r}, which is not there{hint or '; add it'}")
        for _ in range(MAX_HINTS):
            if not (cycle := find_cycle(known)):
                break
            self.add(file_of(cycle[0]), cycle[0], f"is in a cycle: {shown_cycle(cycle)}; remove one of those links")
            known |= {task: [] for task in cycle}

    def check(self) -> None:
        """Raises one DeclarationError with every problem so far."""
        if self._lines:
            raise self.error()

    def error(self) -> DeclarationError:
        lines = [f"{self._subject} has {counted(len(self), 'problem')}:"]
        lines += [f"  {line}" for line in first_of(list(self._lines), MAX_SHOWN)]
        if self._ignorable:
            lines.append(f"To go on without a setting that Piste cannot honour, name it: ignore=[{self._ignorable!r}]")
        return DeclarationError("\n".join(lines))


def _endings(path: str, separator: str) -> list[str]:
    parts = path.lower().split(separator)
    return [separator.join(parts[start:]) for start in range(len(parts))]
