"""Keeps what was learned from parsing each query, so that the next preview parses only those that changed.

An entry is found by the hash of a query, and holds names and positions, never the text. Each version of sqlglot and
of Piste's code has a file of its own. The cache only saves time, so one that is damaged or out of reach is passed over.
"""

import atexit
import functools
import hashlib
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

FOLDER_VARIABLE = "PISTE_QUERY_CACHE"
MAX_BYTES = 16_000_000
KEPT_SECONDS = 30 * 86_400

_PARSING_CODE = ("declare/*.py", "declare/pipelines/conditions.py", "sql/*.py")
_PREFIX = "piste-queries-"


class QueryCache:
    """What is known of each query.

    Without a `file`, it lasts as long as the process. The file has a checksum, and then a line for each query.
    """

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._entries = self._read()
        self._used: dict[str, str] = {}

    def get(self, sql: str) -> Any:
        key = _digest(sql)
        if (entry := self._used.get(key) or self._entries.get(key)) is None:
            return None
        self._used[key] = entry
        return json.loads(entry)

    def put(self, sql: str, facts: Any) -> None:
        self._used[_digest(sql)] = json.dumps(facts, separators=(",", ":"))

    def save(self) -> None:
        """Writes what is new. Past `MAX_BYTES`, the entries that have gone unused for longest are left out."""
        if not self._file or self._used.keys() <= self._entries.keys():
            return
        lines, size = [], 0
        for key, entry in (self._used | self._read()).items():  # another program may have saved meanwhile
            lines.append(f"{key} {entry}\n")
            if (size := size + len(lines[-1])) > MAX_BYTES:
                lines.pop()
                break
        with suppress(OSError):
            _write(self._file, "".join(lines))
            for other in self._file.parent.glob(f"{_PREFIX}*"):
                if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    other.unlink()

    def _read(self) -> dict[str, str]:
        if self._file:
            with suppress(OSError, ValueError):
                checksum, _, body = self._file.read_text("ascii").partition("\n")
                if checksum == _digest(self._file.name + body):
                    return dict(line.split(" ", 1) for line in body.splitlines())
        return {}


@functools.cache
def query_cache() -> QueryCache:
    """This process's cache, which is saved as it ends."""
    file, folder = None, os.environ.get(FOLDER_VARIABLE)
    if folder != "off":
        with suppress(OSError, RuntimeError, metadata.PackageNotFoundError):  # as when there is no home folder
            place = Path(folder).expanduser().absolute() if folder else user_cache_path("piste") / "queries"
            file = place / f"{_PREFIX}{_version()}"
    cache = QueryCache(file)
    atexit.register(cache.save)
    return cache


def _version() -> str:
    root = Path(__file__).parents[1]
    sources = [file.read_text("utf-8") for pattern in _PARSING_CODE for file in sorted(root.glob(pattern))]
    if not sources:
        raise FileNotFoundError(f"{root} holds no source to tell this version by")
    return _digest("\0".join([sys.version, metadata.version("sqlglot"), *sources]))[:16]


def _write(file: Path, body: str) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=_PREFIX, delete=False, encoding="ascii") as draft:
        draft.write(f"{_digest(file.name + body)}\n{body}")
    Path(draft.name).replace(file)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
