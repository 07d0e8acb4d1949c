"""Puts local files in a pipeline's incoming area or landing stage."""

import glob
import os
import secrets
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from piste.client.errors import ClientError
from piste.client.pipelines.handle import Handle
from piste.client.statements import StageRunner, account_time, rows_of
from piste.contract.claims import claims_on, signalled_by
from piste.contract.descriptions import Gate
from piste.contract.file_paths import PUT, UNFINISHED, folder, is_archive, name_of, origin
from piste.contract.layout import INCOMING, LANDING
from piste.sql.quoting import in_full, literal, qualified, stage_path
from piste.sql.stages import Listing, refresh_sql

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

MAX_FILES = 100_000


@dataclass(frozen=True)
class LocalFile:
    """`name` is the file's own name or, for one found in a folder, its path below that folder."""

    source: Path
    name: str


@dataclass(frozen=True)
class Upload:
    """A file that is sent to a pipeline.

    `loads` names the loads whose patterns match. A run takes the file if there is exactly one.
    For an ack, they are the loads that wait for it.
    """

    source: Path
    name: str
    size: int
    loads: list[str]
    is_ack: bool = False


def find_files(paths: Iterable[Path | str]) -> list[LocalFile]:
    """The files named, and those in the folders named except hidden ones. Each is known to be readable."""
    files: list[LocalFile] = []
    try:
        for path in map(Path, paths):
            count = len(files)
            for file in _files_in(path) if path.is_dir() else [LocalFile(path, path.name)]:
                _check(file)
                files.append(file)
                if len(files) > MAX_FILES:
                    raise ClientError(f"one upload takes up to {MAX_FILES:,} files; pass fewer at a time")
            if len(files) == count:
                raise ClientError(f"the folder {path} has no files; nothing was uploaded")
    except OSError as error:
        raise ClientError(f"cannot read {error.filename}: {error.strerror}; nothing was uploaded") from None
    return files


def deliver(
    connection: "SnowflakeConnection", handle: Handle, gate: Gate, files: Sequence[LocalFile], landing: bool
) -> list[Upload]:
    """Uploads one delivery. Acks go last, so that a run which starts meanwhile does not take half of it."""
    stage = _landing_stage(handle, gate) if landing else handle.layout.name(INCOMING)
    sent = _Sending(connection, stage)
    uploads = [sent.described(file, gate) for file in files]
    guarded = len(files) > 1 and any(claim.deliveries.whole for claim in gate.claims)
    try:
        if guarded:
            sent.mark_unfinished()
        for acks in (False, True):
            sent.upload([file for file, it in zip(files, uploads, strict=True) if it.is_ack == acks])
    except BaseException:
        if guarded:
            with suppress(Exception):  # then the mark stays, and keeps the files from a write that needs them all
                sent.take_back()
        raise
    if guarded:
        sent.unmark()
    announce(connection, handle, gate, stage)
    return uploads


def announce(connection: "SnowflakeConnection", handle: Handle, gate: Gate, stage: str) -> None:
    """Starts a pipeline that waits for files, once all of them are in this stage."""
    if not gate.watched_stages:
        return
    try:
        rows_of(connection, refresh_sql(stage))
    except ClientError as error:
        raise ClientError(
            f"the files are in {stage}, but no run was started: {error}. "
            f"Do not send them again; use `piste run {handle.name}`"
        ) from None


class _Sending:
    """One upload. It goes to a new folder, so nothing is replaced."""

    def __init__(self, connection: "SnowflakeConnection", stage: str) -> None:
        self._connection, self._stage = connection, stage
        self._at, self._identity = account_time(connection), secrets.token_hex(5)

    def described(self, file: LocalFile, gate: Gate) -> Upload:
        path = self._folder(0) + file.name
        signalled = signalled_by(path, gate)
        loads = [claim.step for claim in signalled or claims_on(path, gate)]
        return Upload(file.source, file.name, file.source.stat().st_size, loads, bool(signalled))

    def upload(self, files: Sequence[LocalFile]) -> None:
        """A name that comes again goes to the next folder of the upload."""
        seen: Counter[str] = Counter()
        places: dict[str, list[LocalFile]] = defaultdict(list)
        for file in files:
            key = name_of(self._folder(0) + file.name).casefold()
            parent, slash, _ = file.name.rpartition("/")
            places[self._folder(seen[key]) + parent + slash].append(file)
            seen[key] += 1
        for place in sorted(places):
            # PUT refuses, or compresses again, an archive whose compression it is left to detect.
            for packed, options in ((False, ""), (True, " AUTO_COMPRESS = FALSE SOURCE_COMPRESSION = NONE")):
                if lot := [file for file in places[place] if is_archive(file.name) == packed]:
                    _put(self._connection, stage_path(self._stage, place) + options, lot)

    def mark_unfinished(self) -> None:
        with tempfile.TemporaryDirectory(prefix="piste-put-") as scratch:
            (mark := Path(scratch, UNFINISHED)).touch()
            self.upload([LocalFile(mark, UNFINISHED)])

    def unmark(self) -> None:
        mark = stage_path(self._stage, self._folder(0) + UNFINISHED)
        if not rows_of(self._connection, f"REMOVE {mark}") and rows_of(self._connection, f"LIST {mark}"):
            raise ClientError(
                f"the files were uploaded, but still count as unfinished; release them with REMOVE {mark}"
            )

    def take_back(self) -> None:
        listing = Listing(StageRunner(self._connection), self._stage)
        own = (path for path in listing.files if origin(path).sent_with == self._identity)
        listing.remove([path for path in own if name_of(path) != UNFINISHED], unique=True)
        self.unmark()

    def _folder(self, number: int) -> str:
        return folder(PUT, self._at, self._identity, number)


def _landing_stage(handle: Handle, gate: Gate) -> str:
    """Any will do, since a run empties them all. The pipeline's own is known to take a PUT."""
    stages = [qualified(*in_full(group.landing, handle.database)) for group in gate.groups if group.landing]
    if not stages:
        raise ClientError(f"pipeline {handle.name!r} has no landing stage; give a load preload=Imported()")
    return own if (own := handle.layout.name(LANDING)) in stages else stages[0]


def _files_in(root: Path) -> Iterator[LocalFile]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            yield LocalFile(path, path.relative_to(root).as_posix())


def _check(file: LocalFile) -> None:
    if file.source.exists() and not file.source.is_file():
        raise ClientError(f"{file.source} is not a regular file; save its content to one. Nothing was uploaded")
    file.source.open("rb").close()
    if file.name.encode(errors="replace").decode() != file.name:
        raise ClientError(f"the name of {str(file.source)!a} is not UTF-8; rename it. Nothing was uploaded")


def _put(connection: "SnowflakeConnection", target: str, files: Sequence[LocalFile]) -> None:
    """PUT reads its source as a glob. Links in a scratch folder keep names out of it, and let one PUT take many."""
    with tempfile.TemporaryDirectory(prefix="piste-put-") as links:
        for file in files:
            Path(links, file.source.name).symlink_to(file.source.absolute())
        done = [
            row
            for pattern in {".*" if file.source.name.startswith(".") else "*" for file in files}
            for row in rows_of(connection, f"PUT {literal(f'file://{glob.escape(links)}/{pattern}')} {target}")
        ]
    if failed := [row for row in done if row["status"] != "UPLOADED"]:
        raise ClientError(f"{failed[0]['source']} was not uploaded: {failed[0]['message'] or failed[0]['status']}")
    if len(done) != len(files):
        raise ClientError(f"only {len(done)} of {len(files)} files were uploaded; put them again")
