"""The stages in which files wait for a claim: INCOMING, and those that loads name in `stage=`."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ...contract import file_paths
from ...contract.audit import files as recorded
from ...contract.claims import scope_of, scopes_around, signal_of
from ...contract.descriptions import Claim, Gate
from ...contract.layout import INCOMING, INGESTING, KEPT_FILES
from ...sql.stages import Listing
from ..task_run import Run


class Source:
    """A stage in which files wait. `paths` leads from each waiting file's path as sent to its path in the stage."""

    def __init__(self, run: Run, stage: str, *, is_users: bool = False, keep: bool = False) -> None:
        self.run, self.is_users, self.keep = run, is_users, keep
        self.listing = Listing(run.account, stage)
        files = self.listing.files.items()
        self.paths = {file_paths.as_sent(path, stamp, stage if is_users else ""): path for path, stamp in files}

    @property
    def sizes(self) -> dict[str, int]:
        return {sent: self.listing.files[path].size for sent, path in self.paths.items()}

    def claim(self, new_paths: dict[str, str]) -> None:
        """Copies those of the files that are here."""
        own = {self.paths[sent]: new for sent, new in new_paths.items() if sent in self.paths}
        self.listing.copy_as(own, self.run.layout.name(INGESTING), file_paths.time_folder(self.run.started_at))

    def forget(self, sent: Sequence[str]) -> None:
        """Sees to it that no later run finds these files waiting."""
        paths = [self.paths[path] for path in sent if path in self.paths]
        if self.keep:
            stamps = {path: self.listing.files[path] for path in paths}
            rows = [
                {"STAGE": self.listing.stage, "PATH": path, "SIZE": size, "MD5": md5, "LAST_MODIFIED": modified}
                for path, (size, md5, modified) in stamps.items()
            ]
            self.run.insert({KEPT_FILES: rows})
        elif lost := self.listing.remove(paths, unique=all(path in self.paths for path in paths)):
            self.run.state.faults += [f"{path} was removed as it arrived; deliver it again" for path in lost]


def list_sources(run: Run, gate: Gate) -> list[Source]:
    stages: dict[tuple[str, bool], list[Claim]] = defaultdict(list)
    for claim in gate.claims:
        if claim.stage:
            stages[claim.stage, claim.keep_files].append(claim)
    sources = [Source(run, run.layout.name(INCOMING))]
    for (stage, keep), claims in stages.items():
        source = Source(run, stage, is_users=True, keep=keep)
        patterns = [pattern for claim in claims for pattern in (*claim.files, signal_of(claim, gate)) if pattern]
        source.paths = {sent: path for sent, path in source.paths.items() if file_paths.matches(sent, patterns)}
        if keep:
            source.paths = {sent: source.paths[sent] for sent in _not_yet_taken(source, claims)}
        sources.append(source)
    return sources


def _not_yet_taken(source: Source, claims: Sequence[Claim]) -> Collection[str]:
    """A marker that is written anew stands for all of its delivery, with the parts that have not changed."""
    listing = source.listing
    times = {listing.files[path].modified for path in source.paths.values()}
    known = (
        set(map(tuple, source.run.account.run(recorded.kept(source.run.layout, listing.stage, times)))) if times else ()
    )
    new = {sent for sent, path in source.paths.items() if (path, *listing.files[path]) not in known}
    for claim in (claim for claim in claims if claim.deliveries.whole and claim.deliveries.marker):
        markers = (sent for sent in new if file_paths.matches(sent, [claim.deliveries.marker]))
        scopes = {scope_of(sent, claim.deliveries) for sent in markers}
        parts = (sent for sent in source.paths if file_paths.matches(sent, claim.files))
        new.update(sent for sent in parts if not scopes.isdisjoint(scopes_around(sent, claim.deliveries)))
    return new
