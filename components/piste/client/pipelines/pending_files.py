"""The files that a pipeline holds and has not loaded, and the tables that lack them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from piste.client.pipelines.graph import Graph
from piste.client.statements import StageRunner, rows_of
from piste.contract import file_paths
from piste.contract.audit import files as recorded
from piste.contract.claims import NOT_WHOLE, claims_on, triage, unfinished_uploads, why_unmatched
from piste.contract.descriptions import Claim, Gate
from piste.contract.file_paths import arrival_order, name_of, origin
from piste.contract.layout import INCOMING, INGESTING, LANDING, REJECTED
from piste.sql.quoting import parse_name, stage_path
from piste.sql.stages import list_files

MAX_LISTED = 100


@dataclass(frozen=True)
class HeldFile:
    name: str
    size: int
    reason: str


@dataclass(frozen=True)
class HeldFiles:
    """`files` has the first 100, in the order of their arrival."""

    count: int = 0
    files: list[HeldFile] = field(default_factory=list)


@dataclass(frozen=True)
class PendingFiles:
    waiting: HeldFiles = HeldFiles()  # a run will take them
    unmatched: HeldFiles = HeldFiles()  # none will
    rejected: HeldFiles = HeldFiles()
    behind: dict[str, str] = field(default_factory=dict)  # the loads that lack one, with the reason
    awaited: frozenset[str] = frozenset()  # the loads for which one waits


class _File(NamedTuple):
    path: str
    size: int
    reason: str


class _Lack(NamedTuple):
    path: str
    claim: Claim
    reason: str


def pending_files(graph: Graph) -> PendingFiles:
    if not (gate := graph.gate) or not gate.claims:
        return PendingFiles()
    waiting, strays, lacks = _incoming(graph, gate)
    for path, size in _listed(graph, INGESTING).items():
        if not file_paths.is_recalled(path):
            reason = why_unmatched(path, claims_on(path, gate))
            (strays if reason else waiting).append(_File(path, size, reason or "a run has claimed it"))
    own_landing = (graph.handle.schema, graph.handle.prefix + LANDING)
    if any(group.landing and parse_name(group.landing)[-2:] == own_landing for group in gate.groups):
        landed = _listed(graph, LANDING)
        unfinished = unfinished_uploads(landed)
        for path in (path for path in landed if name_of(path) != file_paths.UNFINISHED):
            if origin(path).sent_with in unfinished:
                strays.append(_File(path, landed[path], reason := _not_whole(graph, LANDING, path)))
                lacks += [_Lack(path, claim, f"is held: {reason}") for claim in _loads_for(path, gate)]
            else:
                waiting.append(_File(path, landed[path], "in the landing stage, for the next run"))
    rejected = _rejected(graph)
    advice = f"was rejected; deliver it again, use `piste replay {graph.handle.name}`, or remove it from {REJECTED}"
    lacks += [_Lack(file.path, claim, advice) for file in rejected for claim in _loads_for(file.path, gate)]
    awaited = frozenset(claim.step for file in waiting for claim in _loads_for(file.path, gate))
    return PendingFiles(_held(waiting), _held(strays), _held(rejected), _behind(graph, lacks), awaited)


def _incoming(graph: Graph, gate: Gate) -> tuple[list[_File], list[_File], list[_Lack]]:
    sizes = _listed(graph, INCOMING)
    found = triage(sizes, gate)
    waiting = dict.fromkeys(found.signals, "an ack, for the next run")
    waiting |= {path: f"for {claim.step}" for path, claim in found.ready.items()}
    waiting |= {path: f"for {claim.step}, once {name} arrives" for path, (claim, name) in found.awaiting.items()}
    held = {
        path: _not_whole(graph, INCOMING, path) if why == NOT_WHOLE else why for path, (_, why) in found.held.items()
    }
    return (
        [_File(path, sizes[path], reason) for path, reason in waiting.items()],
        [_File(path, sizes[path], reason) for path, reason in (found.unmatched | held).items()],
        [_Lack(path, found.held[path][0], f"is held: {reason}") for path, reason in held.items()],
    )


def _not_whole(graph: Graph, stage: str, path: str) -> str:
    upload = file_paths.split(path)[0].removesuffix("/")[:-5]  # its folders differ only in their number
    return f"{NOT_WHOLE}, and clear it away with REMOVE {stage_path(graph.handle.layout.name(stage), upload)}"


def _rejected(graph: Graph) -> list[_File]:
    sizes = _listed(graph, REJECTED)
    paths = list(sizes)[:MAX_LISTED]
    rows = rows_of(graph.connection, recorded.rejected_at(graph.handle.layout, paths)) if paths else []
    reasons = {row["PATH"]: row["REASON"] for row in rows}
    return [_File(path, size, reasons.get(path) or "no reason is recorded") for path, size in sizes.items()]


def _loads_for(path: str, gate: Gate) -> list[Claim]:
    """An archive that was not unpacked may have had files for any load that takes archives."""
    importing = {group.name for group in gate.groups if group.landing} if file_paths.is_archive(path) else set()
    return [claim for claim in gate.claims if claim.group in importing] or claims_on(path, gate)


def _behind(graph: Graph, lacks: Sequence[_Lack]) -> dict[str, str]:
    """A table no longer lacks a file once a later one of that name has loaded, or a later snapshot."""
    if not lacks:
        return {}
    since, names = min(origin(lack.path).arrived_at for lack in lacks), {name_of(lack.path) for lack in lacks}
    rows = rows_of(graph.connection, recorded.taken_since(graph.handle.layout, since, names))
    latest = {name_of(path): path for path in sorted((row["PATH"] for row in rows), key=arrival_order)}
    snapshots = {
        claim.step: max(
            (arrival_order(path) for path in latest.values() if file_paths.matches(path, claim.files)), default=()
        )
        for claim in (graph.gate.claims if graph.gate else ())
        if claim.deliveries.snapshot
    }
    behind: dict[str, str] = {}
    for path, claim, reason in lacks:
        place, name = arrival_order(path), name_of(path)
        is_mended = name in latest and (
            origin(latest[name]).sent_with != origin(path).sent_with and arrival_order(latest[name]) > place
        )
        if not is_mended and snapshots.get(claim.step, ()) < place:
            behind.setdefault(claim.step, f"{name} {reason}")
    return behind


def _listed(graph: Graph, stage: str) -> dict[str, int]:
    """Each file's size, by its path with Piste's folders."""
    files = list_files(StageRunner(graph.connection), graph.handle.layout.name(stage))
    is_waiting = stage in (INCOMING, LANDING)
    sizes = {file_paths.as_sent(path, stamp) if is_waiting else path: int(stamp.size) for path, stamp in files.items()}
    return {path: sizes[path] for path in sorted(sizes, key=arrival_order)}


def _held(found: Iterable[_File]) -> HeldFiles:
    files = sorted(found, key=lambda file: arrival_order(file.path))
    return HeldFiles(len(files), [HeldFile(name_of(path), size, reason) for path, size, reason in files[:MAX_LISTED]])
