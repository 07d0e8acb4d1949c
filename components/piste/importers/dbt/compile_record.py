"""What a compile leaves beside its manifest, which tells how the project's files were then."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from piste.importers.dbt.manifest import MAX_BYTES, Manifest
from piste.importers.dbt.project_files import SETTINGS, plain_path
from piste.importers.files import read_json

CACHE = "partial_parse.msgpack"
SECONDS_TO_WRITE = 30  # a manifest, beyond the time that its nodes took

_KINDS = {"generic_test": "macro", "singular_test": "test"}


@dataclass(frozen=True)
class Parsed:
    kind: str
    checksum: str


def parsed_files(manifest: Manifest, root: Path) -> dict[str, dict[str, Parsed]]:
    """By package and path, from dbt Core's cache. Empty if there is none of the parse that the manifest is from."""
    here = manifest.file.absolute().parent
    for file in dict.fromkeys(folder / CACHE for folder in (here, here.parent, root.absolute() / "target")):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # its form is dbt's own affair
            if file.stat().st_size <= MAX_BYTES and (found := _files_in(file.read_bytes(), manifest)):
                return found
    return {}


def _files_in(cache: bytes, manifest: Manifest) -> dict[str, dict[str, Parsed]]:
    import msgpack

    saved: dict[str, Any] = msgpack.unpackb(cache, strict_map_key=False)
    # A compile that finds nothing changed leaves the cache as it is, so their invocation ids may differ.
    entries = (pair for part in ("nodes", "sources", "macros") for pair in saved[part].items())
    if {key: entry.get("created_at") for key, entry in entries} != manifest.parsed_at:
        return {}
    found: dict[str, dict[str, Parsed]] = defaultdict(dict)
    for key, entry in saved["files"].items():
        package, _, file = key.partition("://")
        kind = entry["parse_file_type"]
        found[package][plain_path(file)] = Parsed(_KINDS.get(kind, kind), entry["checksum"]["checksum"])
    for package, entry in saved["state_check"]["project_hashes"].items():
        found[package][SETTINGS] = Parsed("project", entry["checksum"])
    return dict(found)


def compiled_here_at(manifest: Manifest, files: Iterable[Path]) -> float | None:
    """When the compile was, if the times of these files can be compared with that.

    They can if the compile itself wrote this manifest, in a checkout that was already there. A clone, a copy or an
    unpacked archive may keep a file's modification time, but not the time at which its inode changed.
    """
    if not manifest.generated_at:
        return None
    moment, took = manifest.generated_at.timestamp(), 0.0
    with suppress(ValueError, LookupError, TypeError):
        took = float(read_json(manifest.file.with_name("run_results.json"), MAX_BYTES)["elapsed_time"])
    is_original = abs(_changed_at(manifest.file) - moment) <= took + SECONDS_TO_WRITE
    return moment if is_original and any(_changed_at(file) < moment for file in files) else None


def _changed_at(file: Path) -> float:
    status = file.stat()
    return max(status.st_mtime, status.st_ctime)
