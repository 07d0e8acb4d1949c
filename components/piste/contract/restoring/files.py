"""Where each file belongs once the record of files has gone back.

A file that was loaded since returns to INGESTING under the path that it has. That path tells its arrival and its
delivery, so the next run takes it as one that it had claimed and not got to.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...sql.quoting import literals
from ...sql.stages import Runner, list_files
from ...wording import counted
from ..audit import DUPLICATE, REFUSED, UNLOADED
from ..file_paths import arrival_order, first_claimed_as, is_recalled, name_of
from ..layout import ARCHIVE, FILES, INCOMING, INGESTING, REJECTED
from .past import OutOfReach, Past

_COLUMNS = "FILE, PATH, OUTCOME, RECORDED_AT"


class Place(NamedTuple):
    stage: str
    path: str


@dataclass
class FilesThen:
    again: list[Place] = field(default_factory=list)  # to load again, in the order of their arrival
    put_back: dict[Place, Place] = field(default_factory=dict)  # the tables had them then: from where to where
    unloaded: list[str] = field(default_factory=list)  # they came since and were taken back, which holds
    not_kept: list[str] = field(default_factory=list)  # rejected or duplicates, of which there is no copy

    def records(self, table: str, rows_then: str) -> str:
        """A query for what FILES is to hold. An archive stays unpacked."""
        stays = "TARGET IS NULL" + (f" OR PATH IN ({literals(self.unloaded)})" if self.unloaded else "")
        return f"SELECT * FROM ({rows_then}) WHERE NOT ({stays}) UNION ALL SELECT * FROM {table} WHERE {stays}"


def files_then(past: Past, account: Runner, rows_then: str) -> FilesThen:
    found = FilesThen()
    if not (changed := _changed_records(past, rows_then)):
        return found
    places = {
        first_claimed_as(path): Place(stage, path)
        for stage in (REJECTED, ARCHIVE, INCOMING, INGESTING)
        for path in list_files(account, past.layout.name(stage))
        if not is_recalled(path)
    }
    missing: list[str] = []
    for file in sorted(changed, key=arrival_order):
        (then, now), place = changed[file], places.get(file)
        # One that was rejected then, and has been replayed since, is still to be loaded.
        if then and not (then[-1]["OUTCOME"] == REFUSED and place and place.path not in _paths(then)):
            home = Place(REJECTED if then[-1]["OUTCOME"] == REFUSED else ARCHIVE, then[-1]["PATH"])
            if place and place != home:
                found.put_back[place] = home
        elif now and now[-1]["OUTCOME"] == UNLOADED:
            found.unloaded += sorted(_paths(now) - _paths(then))
        elif place:
            found.again.append(place)
        else:
            (found.not_kept if now[-1]["OUTCOME"] in (REFUSED, DUPLICATE) else missing).append(file)
    if missing:
        raise OutOfReach(
            f"the archive lacks {counted(len(missing), 'file')} that would have to load again, "
            f"such as {name_of(missing[-1])}"
        )
    return found


def _changed_records(past: Past, rows_then: str) -> dict[str, tuple[list[Any], list[Any]]]:
    """The records of then and of now, oldest first, of each file for which they differ."""
    sources = f"({rows_then})", past.layout.name(FILES)
    then, now = (f"SELECT {_COLUMNS} FROM {source} WHERE TARGET IS NOT NULL" for source in sources)
    names = f"SELECT FILE FROM ({then} MINUS {now}) UNION SELECT FILE FROM ({now} MINUS {then})"
    found: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, records in enumerate((then, now)):
        for row in past.query(f"{records} AND FILE IN ({names}) ORDER BY RECORDED_AT, LENGTH(PATH), OUTCOME"):
            found[first_claimed_as(row["PATH"])][side].append(row)
    return {file: sides for file, sides in found.items() if sides[0] != sides[1]}


def _paths(records: list[Any]) -> set[str]:
    return {record["PATH"] for record in records}
