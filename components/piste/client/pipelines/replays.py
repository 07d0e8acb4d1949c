"""Sends rejected or archived files round again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from piste.client.errors import ClientError
from piste.client.pipelines.graph import gate_of, loads_of
from piste.client.pipelines.handle import Handle
from piste.client.pipelines.uploads import announce
from piste.client.statements import StageRunner, rows_of
from piste.contract import file_paths, positions
from piste.contract.audit import DUPLICATE, UNLOADED, files as recorded
from piste.contract.descriptions import Load
from piste.contract.layout import ARCHIVE, INCOMING, REJECTED
from piste.contract.positions import PIPELINE, Positions
from piste.sql.errors import StepFailed
from piste.sql.quoting import in_full, qualified
from piste.sql.stages import Listing

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

MAX_FILES = 100_000
MAX_PATH_BYTES = 800  # object stores take 1,024, of which Snowflake and the next claim need some


@dataclass(frozen=True)
class Replay:
    """File names in the order in which they will load, and those that stay, each with the reason."""

    moved: list[str]
    left: dict[str, str]


def replay(
    connection: "SnowflakeConnection",
    handle: Handle,
    archived: bool,
    patterns: Sequence[str],
    repeat_rows: bool,
    partial: bool,
) -> Replay:
    if not (loads := loads_of(connection, handle)):
        raise ClientError(f"pipeline {handle.name!r} has no Load, so it has no files to replay")
    listing = Listing(StageRunner(connection), handle.layout.name(ARCHIVE if archived else REJECTED))
    chosen = [path for path in listing.files if not patterns or file_paths.matches(path, patterns)]
    left = {path: reason for path in chosen if (reason := _why_left(path, loads))}
    if archived:
        outcomes = {row["PATH"]: row["OUTCOME"] for row in rows_of(connection, recorded.not_in_tables(handle.layout))}
        unloaded = f"it was unloaded; `piste unload {handle.name} --undo` loads it again"
        left |= {path: unloaded for path in chosen if outcomes.get(path) == UNLOADED}
        chosen = [path for path in chosen if outcomes.get(path) != DUPLICATE]
    paths = sorted((path for path in chosen if path not in left), key=file_paths.arrival_order)
    if len(paths) > MAX_FILES:
        raise ClientError(f"one replay takes up to {MAX_FILES:,} files, not {len(paths):,}; choose some with --files")
    if archived and not partial:
        _refuse_gaps(connection, handle, loads, patterns, listing)
    if archived and not repeat_rows:
        _refuse_repeats(connection, handle, loads, paths)
    mark = file_paths.FROM_ARCHIVE if archived else file_paths.FROM_REJECTED
    try:
        listing.copy(paths, handle.layout.name(INCOMING), mark)
        listing.remove(paths, unique=True)
    except StepFailed as error:
        raise ClientError(str(error)) from None
    if paths and (gate := gate_of(connection, handle)):
        announce(connection, handle, gate, handle.layout.name(INCOMING))
    return Replay([*map(file_paths.name_of, paths)], {file_paths.name_of(path): left[path] for path in left})


def _why_left(path: str, loads: Sequence[Load]) -> str | None:
    if file_paths.is_archive(path):
        return "it is an archive; mend it, and deliver it with `piste put --landing`"
    if not any(file_paths.matches(path, load.files) for load in loads):
        return "no load's files= matches it"
    if len(path.encode()) > MAX_PATH_BYTES:
        return "it was replayed too often, and each time lengthens its path; GET it and put it again"
    return None


def _refuse_gaps(
    connection: "SnowflakeConnection", handle: Handle, loads: Sequence[Load], patterns: Sequence[str], archive: Listing
) -> None:
    """A table that is filled again from what the retention has left would lack rows."""
    if all(load.declared and load.declared.migrated for load in loads):  # deployed before there were positions
        return
    found = Positions(row.values() for row in rows_of(connection, positions.select(handle.layout, [PIPELINE])))
    if not (before := found[PIPELINE].archive_trimmed_to):
        return
    kept = set(map(file_paths.first_claimed_as, archive.files))
    paths = (row["PATH"] for row in rows_of(connection, recorded.archived_before(handle.layout, before)))
    chosen = (path for path in paths if not patterns or file_paths.matches(path, patterns))
    taken = (path for path in chosen if any(file_paths.matches(path, load.files) for load in loads))
    if gone := set(map(file_paths.first_claimed_as, taken)) - kept:
        if handle.clone:
            raise ClientError(
                f"a clone has none of its original's files, and so lacks {len(gone):,} of these; choose others with "
                "--files, or pass --partial to replay those that were put here. Nothing was moved"
            )
        raise ClientError(
            f"the archive's retention has removed {len(gone):,} of these files, such as "
            f"{file_paths.name_of(min(gone))}; choose later ones with --files, or pass --partial to replay what is "
            "left. Nothing was moved"
        )


def _refuse_repeats(
    connection: "SnowflakeConnection", handle: Handle, loads: Sequence[Load], paths: Sequence[str]
) -> None:
    for load in loads:
        if load.appends and any(file_paths.matches(path, load.files) for path in paths):
            table = qualified(*in_full(load.table, handle.database))
            if rows_of(connection, f"SELECT 1 FROM {table} LIMIT 1"):
                raise ClientError(
                    f"{load.step} appends and its table has rows, so a replay may repeat them; empty the table, leave "
                    "its files out with --files, or pass --repeat-rows. Nothing was moved"
                )
