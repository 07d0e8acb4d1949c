"""Moves everything in the landing stages to INCOMING, with archives unpacked.

A run that stops before the removal imports the files again, to the same paths.
"""

import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ...contract import file_paths
from ...contract.audit import REFUSED, UNPACKED
from ...contract.claims import MAX_FILE_BYTES, TOO_LARGE, claims_on, unfinished_uploads
from ...contract.descriptions import Gate
from ...contract.file_paths import arrival_order, is_archive, name_of, origin
from ...contract.layout import INCOMING, REJECTED
from ...sql import stages
from ...sql.stages import Listing
from ..task_run import Run
from . import archives
from .archives import BadArchive
from .claiming import MAX_FILES_PER_RUN, MAX_FILES_REPORTED

UNPACKING = "PISTE_UNPACKING"
BYTES_PER_PUT = 2**26


def import_files(run: Run, gate: Gate) -> list[str]:
    """Gives a line for each archive that was rejected."""
    landings = dict.fromkeys(group.landing for group in gate.groups if group.landing)
    faults: list[str] = []
    for stage in landings:
        faults += (f"{name_of(path)} was rejected: {reason}" for path, reason in _import(run, gate, stage).items())
    return faults[:MAX_FILES_REPORTED]


def _import(run: Run, gate: Gate, stage: str) -> dict[str, str]:
    landing, incoming = Listing(run.account, stage), run.layout.name(INCOMING)
    listed = {file_paths.as_sent(path, stamp): path for path, stamp in landing.files.items()}
    paths = _whole_uploads(run, gate, {sent: landing.files[path].size for sent, path in listed.items()})
    landing.copy_as({listed[path]: path for path in paths if not is_archive(path)}, incoming, "")
    rejected: dict[str, str] = {}
    packed, numbers = list(filter(is_archive, paths)), Counter[object]()
    for path in packed:
        # Each archive gets a folder of its own, where it stands in the order: two may hold files of one name.
        numbers[origin(path).sent_at] += 1
        own = _folder_beside(path, MAX_FILES_PER_RUN + numbers[origin(path).sent_at])
        try:
            _unpack(run, landing, listed[path], own + name_of(path)[: name_of(path).rfind("/") + 1])
        except BadArchive as error:
            rejected[path] = str(error)
    if any(claim.deliveries.whole for claim in gate.claims):
        # The rest of such an upload is not whole. Any file will do as the mark of that.
        uploads = Counter(origin(path).sent_with for path in paths)
        shared = (path for path in rejected if uploads[origin(path).sent_with] > 1)
        landing.copy_as(
            {listed[path]: _folder_beside(path, 0) + file_paths.UNFINISHED for path in shared}, incoming, ""
        )
    claim = file_paths.time_folder(run.started_at)
    landing.copy_as({listed[path]: path for path in rejected}, run.layout.name(REJECTED), claim)
    run.record_files(
        [
            {
                "FILE": name_of(path),
                "OUTCOME": REFUSED if path in rejected else UNPACKED,
                "REASON": rejected.get(path),
                "PATH": claim + path,
                "ARRIVED_AT": origin(claim + path).arrived_at,
            }
            for path in packed
        ]
    )
    lost = landing.remove([listed[path] for path in paths], unique=all(path == listed[path] for path in paths))
    run.state.faults += [f"{path} was removed as it arrived; deliver it again" for path in lost]
    return rejected


def _whole_uploads(run: Run, gate: Gate, sizes: Mapping[str, int]) -> list[str]:
    """The oldest files, without any upload that is unfinished or has a file which cannot be moved."""
    held = unfinished_uploads(sizes)
    importing = {group.name for group in gate.groups if group.landing}
    for path in (path for path, size in sizes.items() if size > MAX_FILE_BYTES):
        held.add(origin(path).sent_with)
        for claim in claims_on(path, gate) or [claim for claim in gate.claims if claim.group in importing]:
            run.state.held_files.setdefault(claim.step, f"{name_of(path)} is held: {TOO_LARGE}")
    paths = sorted((path for path in sizes if origin(path).sent_with not in held), key=arrival_order)
    taken = {origin(path).sent_with for path in paths[:MAX_FILES_PER_RUN]}
    return [path for path in paths if origin(path).sent_with in taken]


def _folder_beside(archive: str, number: int) -> str:
    """An archive's files are a part of the upload that it came in, or else a delivery of their own."""
    came = origin(archive)
    identity = came.sent_with if len(came.sent_with) == 10 else file_paths.identity_of(archive)
    kind = file_paths.PACKED if came.is_loose else file_paths.PUT
    return file_paths.folder(kind, came.sent_at, identity, number)


def _unpack(run: Run, landing: Listing, path: str, folder: str) -> None:
    """Nothing reaches INCOMING until all of the archive has been read. No name from it is used on disk."""
    if landing.files[path].size > archives.MAX_PACKED_BYTES:
        raise BadArchive(f"it is larger than {archives.MAX_PACKED_BYTES:,} bytes; split it")
    scratch = run.layout.name(UNPACKING)
    run.account.run(f"CREATE OR REPLACE TEMPORARY STAGE {scratch}")
    landing.copy([path], scratch, "packed/")  # GET does not read external stages
    with tempfile.TemporaryDirectory() as packed, tempfile.TemporaryDirectory() as unpacked:
        run.account.session.file.get(f"@{scratch}/packed/", packed, **run.account.tagging)
        (archive,) = (file for file in Path(packed).rglob("*") if file.is_file())
        names: dict[str, str] = {}
        held = 0
        for name, content in archives.members(archive):
            if held > BYTES_PER_PUT:
                _put(run, Path(unpacked), scratch)
                held = 0
            with Path(unpacked, number := str(len(names))).open("wb") as file:
                held += sum(map(file.write, content))
            names[f"unpacked/{number}"] = name
        _put(run, Path(unpacked), scratch)
    stages.copy_renamed(run.account, names, scratch, run.layout.name(INCOMING), folder)


def _put(run: Run, folder: Path, stage: str) -> None:
    run.account.session.file.put(
        f"{folder}/*", f"@{stage}/unpacked/", auto_compress=False, source_compression="NONE", **run.account.tagging
    )
    for file in folder.iterdir():
        file.unlink()
