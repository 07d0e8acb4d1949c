"""Which load takes a waiting file, when, and with which others: for the gate, the loads and the client alike."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, TypeVar

from . import file_paths
from .descriptions import Claim, Deliveries, Gate
from .file_paths import UNFINISHED, arrival_order, name_of, origin

MAX_FILE_BYTES = 5 * 10**9  # COPY FILES leaves out larger ones

TOO_LARGE = "it is larger than 5 GB, which Snowflake cannot move between stages; split it, and remove it"
NOT_WHOLE = "its upload is still running, was interrupted or had a bad archive; put all of its files again"
GROUPINGS = 'delivery=EachFile(), ByFolder(marker="_SUCCESS") or ByName(..., marker="*.done"), or preload=Ack(...)'


class _Staged(Protocol):
    @property
    def path(self) -> str: ...


_Part = TypeVar("_Part", bound=_Staged)


@dataclass
class Triage:
    """What becomes of the waiting files, by their paths as sent and in the order of their arrival."""

    ready: dict[str, Claim] = field(default_factory=dict)
    released_by: dict[str, str] = field(default_factory=dict)  # the ack or marker of a file that needs one
    signals: list[str] = field(default_factory=list)  # all acks and markers
    awaiting: dict[str, tuple[Claim, str]] = field(default_factory=dict)  # with the name of the ack or marker
    held: dict[str, tuple[Claim, str]] = field(default_factory=dict)  # with the reason
    unmatched: dict[str, str] = field(default_factory=dict)  # with the reason

    def with_release(self, path: str) -> str:
        """The file's path below the claim's folder."""
        if not (signal := self.released_by.get(path)):
            return path
        return file_paths.folder(file_paths.RELEASE, origin(signal).sent_at, file_paths.identity_of(signal)) + path

    def delivery(self, path: str) -> tuple[str, str]:
        claim = self.ready[path]
        return claim.step, delivery_of(self.with_release(path), claim.deliveries)


def triage(sizes: Mapping[str, int], gate: Gate) -> Triage:
    found, unfinished = Triage(), unfinished_uploads(sizes)
    paths = sorted((path for path in sizes if name_of(path) != UNFINISHED), key=arrival_order)
    signals = {path for path in paths if signalled_by(path, gate)}
    found.signals = [path for path in paths if path in signals and origin(path).sent_with not in unfinished]
    releases = _Releases(found.signals, gate)
    for path in (path for path in paths if path not in signals):
        claims = claims_on(path, gate)
        if reason := why_unmatched(path, claims):
            found.unmatched[path] = reason
            continue
        claim = claims[0]
        needs = "" if file_paths.is_replayed(path) else signal_of(claim, gate)
        signal = releases.first_after(path, claim) if needs else None
        if claim.deliveries.whole and origin(path).sent_with in unfinished:
            found.held[path] = claim, NOT_WHOLE
        elif needs and not signal:
            found.awaiting[path] = claim, needs
        else:
            found.ready[path] = claim
            if signal:
                found.released_by[path] = signal
    _hold_too_large(found, [path for path in found.ready if sizes[path] > MAX_FILE_BYTES])
    return found


def delivery_of(path: str, deliveries: Deliveries) -> str:
    """Names the delivery that a claimed file is a part of."""
    came = origin(path)
    if deliveries.by == "file":
        return f"{came.sent_with} {file_paths.first_claimed_as(path)}"
    if group := declared_group(path, deliveries):
        return f"{came.release} {group}".lstrip()
    # An earlier release left no folder for an ack, and claimed together what that released.
    return came.release or (deliveries.by == "ack" and came.claim) or came.sent_with


def latest_of_each_name(files: Sequence[_Part]) -> list[_Part]:
    """A part that is sent again replaces the first. Two of one name that were sent together are both parts."""
    last = {name_of(file.path): origin(file.path).sent_with for file in files}
    return [file for file in files if last[name_of(file.path)] == origin(file.path).sent_with]


def declared_group(path: str, deliveries: Deliveries) -> str:
    """The folder, or the part of the name, by which the load groups this file with others."""
    name = name_of(path)
    if deliveries.by == "name" and (found := re.search(deliveries.pattern, name, re.IGNORECASE)):
        return "-".join(part or "" for part in found.groups() or [found[0]])
    return name[: name.rfind("/") + 1] if deliveries.by == "folder" and not deliveries.marker else ""


def unfinished_uploads(paths: Iterable[str]) -> set[str]:
    return {origin(path).sent_with for path in paths if name_of(path) == UNFINISHED}


def acknowledged_by(path: str, gate: Gate) -> set[str]:
    """The groups whose ack this file is."""
    return {group.name for group in gate.groups if group.ack and file_paths.matches(path, [group.ack])}


def signal_of(claim: Claim, gate: Gate) -> str:
    """The name of the ack or marker that a load's files wait for, if they do."""
    return claim.deliveries.marker or next((group.ack for group in gate.groups if group.name == claim.group), "")


def signalled_by(path: str, gate: Gate) -> list[Claim]:
    """The loads whose ack or marker this file is. Neither is ever data, whatever `files=` it matches."""
    return [claim for claim in gate.claims if (name := signal_of(claim, gate)) and file_paths.matches(path, [name])]


def claims_on(path: str, gate: Gate) -> list[Claim]:
    return [claim for claim in gate.claims if file_paths.matches(path, claim.files)]


def why_unmatched(path: str, claims: list[Claim]) -> str | None:
    if len(claims) > 1:
        return f"it matches both {claims[0].step} and {claims[1].step}"
    if not claims and file_paths.is_archive(path):
        return "archives are unpacked only from a landing stage; use preload=Imported() and `piste put --landing`"
    if not claims:
        return "no load's files= matches it"
    if (deliveries := claims[0].deliveries).by == "name" and not declared_group(path, deliveries):
        return f"ByName({deliveries.pattern!r}) of {claims[0].step} finds no delivery in its name"
    return None


def scope_of(signal: str, deliveries: Deliveries) -> str:
    """What an ack or a marker speaks for: all files, those in and below its folder, or those that are named like it."""
    if not deliveries.marker:
        return ""
    return declared_group(signal, deliveries) if deliveries.by == "name" else name_of(signal).rpartition("/")[0]


def scopes_around(path: str, deliveries: Deliveries) -> Iterator[str]:
    """The scopes of the acks or markers that release a file, the narrowest first."""
    if deliveries.marker and deliveries.by == "name":
        yield declared_group(path, deliveries)
        return
    name = name_of(path)
    while name:
        name = name.rpartition("/")[0]
        yield name


class _Releases:
    """An ack or a marker releases the files of its scope that came before it."""

    def __init__(self, signals: Iterable[str], gate: Gate) -> None:
        self._signals: dict[tuple[str, str], list[tuple[datetime, str]]] = defaultdict(list)
        for path in signals:
            for claim in signalled_by(path, gate):
                self._signals[claim.step, scope_of(path, claim.deliveries)].append((origin(path).sent_at, path))

    def first_after(self, path: str, claim: Claim) -> str | None:
        came = origin(path)
        earliest = came.sent_at.replace(microsecond=0) if came.is_loose else came.sent_at
        for scope in scopes_around(path, claim.deliveries):
            signals = self._signals.get((claim.step, scope), [])
            if (place := bisect_left(signals, (earliest, ""))) < len(signals):
                return signals[place][1]
        return None


def _hold_too_large(found: Triage, too_large: list[str]) -> None:
    broken = {found.delivery(path): path for path in too_large if found.ready[path].deliveries.whole}
    for path in too_large:
        found.held[path] = found.ready.pop(path), TOO_LARGE
    for path in list(found.ready) if broken else ():
        if part := broken.get(found.delivery(path)):
            found.held[path] = found.ready.pop(path), f"its delivery has {name_of(part)}, which is larger than 5 GB"
