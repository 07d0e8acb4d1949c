"""Finds a load's archived files. Those of a load that came from another pipeline are still in that one's stage."""

from collections.abc import Collection, Mapping

from ..sql.errors import code_of
from ..sql.privileges import MISSING_CODES
from ..sql.stages import Listing, Runner, copy_renamed
from .audit.files import Record
from .file_paths import RECALLED, day_folder
from .layout import ARCHIVE, INGESTING, Layout


class Archive:
    """A load's archived files. `stages` gives the stage of each file that was found. It only reads them."""

    def __init__(
        self, account: Runner, layout: Layout, records: Collection[Record], also: Collection[str] = ()
    ) -> None:
        """`also` are further stages to look in."""
        self._account, self._layout = account, layout
        self.stages: dict[str, str] = {}
        days = {day_folder(record.path) for record in records}
        for stage in sorted({record.archive for record in records if record.archive}.union(also)):
            try:
                self._list(stage, days)
            except Exception as error:
                if code_of(error) not in MISSING_CODES:
                    raise
        self._list(layout.name(ARCHIVE), days)

    def __contains__(self, path: str) -> bool:
        return path in self.stages

    def recall(self, sources: Mapping[str, str]) -> None:
        """Copies files to INGESTING, below RECALLED. `sources` leads from each copy's path to an archived one."""
        waiting = dict(sources)
        while waiting:
            stage = self.stages[next(iter(waiting.values()))]
            lot = {source: path for path, source in waiting.items() if self.stages[source] == stage}
            copy_renamed(self._account, lot, stage, self._layout.name(INGESTING), RECALLED)
            for path in lot.values():
                del waiting[path]

    def _list(self, stage: str, days: Collection[str]) -> None:
        self.stages |= dict.fromkeys(Listing(self._account, stage, days).files, stage)
