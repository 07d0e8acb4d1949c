"""What a staged file is called, how it came and when. Its path tells all of that, so it holds wherever the file is.

waiting    <sent>/<name>                      `piste put` adds the folder; the gate works it out for any other file
claimed    <claim>/[<release>/]<sent>/<name>  <release> stands for the ack or the marker that let it go
replayed   <mark>/<its former path>           the same for every attempt at one replay, so a repeated copy is harmless

Each of these folders is a time and some hex digits. In <sent> and <release> there are 16: a kind, an id and a number.
All that follows <sent> is the sender's. Paths that an earlier release made have shorter folders in its place, or none.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from ..sql.stages import Stamp
from .hashing import short_hash

FROM_ARCHIVE = "_0again/"
FROM_REJECTED = "_0retry/"
RECALLED = "_0recall/"  # a copy of an archived file, which a load reads again and then removes

# A file of this name lies in an upload's folder until the upload is whole.
UNFINISHED = ".piste-unfinished"

# The kinds of folder: one `piste put`, one archive, a file that came by itself, and a release.
PUT, PACKED, LOOSE, RELEASE = "bcde"

_TIME_FORMAT = "%Y%m%dT%H%M%S%f"
_TIME = r"_\d{8}T\d{12}Z"
_MARKS = (FROM_ARCHIVE, FROM_REJECTED, RECALLED)
_MARK = f"(?:{'|'.join(_MARKS)})"
_SENT = rf"{_TIME}[{PUT}{PACKED}{LOOSE}][0-9a-f]{{15}}/"
_FOLDERS = re.compile(rf"(?:(?!{_SENT})(?:{_TIME}[0-9a-f]*/|{_MARK})/*)*(?:{_SENT})?")
_MADE_BY_PISTE = re.compile(rf"{_SENT}|{_TIME}(?:[0-9a-f]{{8}}|[af][0-9a-f]{{4}})/|{_MARK}+{_TIME}")
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.bz2|\.xz)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """How a file came."""

    sent_at: datetime
    sent_with: str  # the id of its upload or archive, or one of its own
    is_loose: bool  # whether nothing tells what it belongs with
    release: str  # the id of the ack or marker that let it go
    claim: str
    arrived_at: datetime  # when it was released, or else sent
    order: tuple[Any, ...]


def time_folder(moment: datetime, unique: str = "") -> str:
    """These sort by time. `unique` is lower-case hex."""
    return f"_{moment.astimezone(UTC).strftime(_TIME_FORMAT)}Z{unique}/"


def day_folder(path: str) -> str:
    """How the paths of all files begin that were claimed on the same day as this one. Empty if it has no claim."""
    return path[: len("_YYYYMMDD")] if re.match(_TIME, path) else ""


def folder(kind: str, moment: datetime, identity: str, number: int = 0) -> str:
    """A <sent> or <release> folder. `identity` has 10 hex digits."""
    return time_folder(moment, f"{kind}{identity}{number:05x}")


def identity_of(*facts: object) -> str:
    return short_hash(repr(facts), 10)


def as_sent(path: str, stamp: Stamp, users_stage: str = "") -> str:
    """A listed file's path with its <sent> folder. In a user's stage, no folder is Piste's."""
    if not users_stage and _MADE_BY_PISTE.match(path):
        return path
    # LIST gives whole seconds. The claim's time narrows the end of that second down again; see `origin`.
    latest = parsedate_to_datetime(stamp.modified).replace(microsecond=999_999)
    return folder(LOOSE, latest, identity_of(users_stage, path, *stamp)) + path


def split(path: str) -> tuple[str, str]:
    """The folders that Piste added, and the rest."""
    rest = _FOLDERS.sub("", path, count=1)
    return path.removesuffix(rest), rest


def name_of(path: str) -> str:
    """The name that the file was delivered under. PUT adds `.gz` by default, so that is no part of it."""
    return re.sub(r"\.gz$", "", split(path)[1], flags=re.IGNORECASE)


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Case is ignored, and a pattern without a slash matches in any folder."""
    name = name_of(path).lower()
    return any(
        fnmatchcase(name if "/" in pattern else name.rpartition("/")[2], pattern.lower().removesuffix(".gz"))
        for pattern in patterns
    )


def is_archive(path: str) -> bool:
    return bool(_ARCHIVE.search(name_of(path)))


def is_replayed(path: str) -> bool:
    return path.startswith(_MARKS)


def is_recalled(path: str) -> bool:
    return path.startswith(RECALLED)


def archived_as(path: str) -> str | None:
    """For a file that was replayed from ARCHIVE, the path that it had there."""
    return path.partition(FROM_ARCHIVE)[2] if FROM_ARCHIVE in split(path)[0] else None


def first_claimed_as(path: str) -> str:
    """What a file is known by through all of its replays."""
    folders, name = split(path)
    return re.split(_MARK, folders)[-1] + name


@lru_cache(maxsize=4096)
def origin(path: str) -> Origin:
    folders, name = split(first_claimed_as(path))
    found: list[tuple[str, str]] = re.findall(r"_(\d{8}T\d{12})Z([0-9a-f]*)/", folders) or [("", "")]
    claim = "" if found[0][1] else found[0][0]
    sent, digits = found[-1]
    releases = ((time, own[1:11]) for time, own in found[:-1] if len(own) == 16 and own[0] == RELEASE)
    released, release = next(releases, (sent, ""))
    if len(digits) == 16:
        sent_with, number = digits[1:11], digits[11:]
    else:  # an earlier release took the files that it claimed or fetched together for one delivery
        sent_with, number = digits if len(digits) == 8 else sent + digits, digits
    arrived, had_come = (min(time, claim or time) for time in (released, sent))
    parts = re.split(r"([0-9]+)", name.lower())
    by_name = [int(part) if position % 2 else part for position, part in enumerate(parts)]
    return Origin(
        sent_at=_moment(sent),
        sent_with=sent_with,
        is_loose=len(digits) == 16 and digits[0] == LOOSE,
        release=release,
        claim=claim,
        arrived_at=_moment(arrived),
        order=(arrived, released, had_come, sent, claim, number, by_name),
    )


def arrival_order(path: str) -> tuple[Any, ...]:
    """By the time of arrival, which a replay keeps, and then by name, with `day_2` before `day_10`."""
    return origin(path).order


def _moment(text: str) -> datetime:
    try:
        return datetime.strptime(text, _TIME_FORMAT).replace(tzinfo=UTC)
    except ValueError:  # a sender's folder that only looks like a time
        return datetime.fromtimestamp(0, UTC)
