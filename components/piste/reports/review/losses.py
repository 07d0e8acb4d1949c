"""What a deploy would destroy, and what it would leave behind.

The provider reports what a change loses. Pulumi does not ask it about a removal, so those are worked out here.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from piste.client.stack.previews import HIDDEN, SECRET, Diagnostic, Resource, State
from piste.contract.datasets.rollup import LOCK
from piste.contract.layout import OPEN_SIGNALS, SIGNALS
from piste.reports.review.markup import code, prose
from piste.reports.review.versions import (
    DERIVED,
    GRAPH,
    STAGE,
    STREAM,
    TABLE,
    Address,
    address,
    objects_of,
    pipeline_of,
)
from piste.specs.losses import Harm, Loss, losses_in_message
from piste.sql.quoting import identifier
from piste.urns import Urn

_EXPECTED = "piste:index:ExpectedObjects"
_ROWS = ("table", "rows")
_HOLDS = {TABLE: _ROWS, DERIVED: _ROWS, STAGE: ("stage", "files"), STREAM: ("stream", "unread changes")}
_FOREIGN_DATA = re.compile(
    r"snowflake:index/\w+:(Database|Schema|(Hybrid|Iceberg)?Table|Stage(Internal)?|Stream(On\w+)?|Sequence)"
    r"|aws:(s3/\w+:Bucket(V2)?|dynamodb/\w+:(Global)?Table|rds/\w+:(Instance|Cluster)|kinesis/\w+:Stream|sqs/\w+:Queue)"
    r"|gcp:(storage/\w+:Bucket|bigquery/\w+:(Dataset|Table))|azure-native:storage:(StorageAccount|BlobContainer)"
)
_CONTAINERS = {"snowflake:index/database:Database": ("name",), "snowflake:index/schema:Schema": ("database", "name")}
# These only wake a pipeline.
_WAKES = re.compile(rf"-({SIGNALS}|{OPEN_SIGNALS}|SIGNAL_[0-9A-F]{{8}}|UPSTREAM_\d+)", re.IGNORECASE)


@dataclass
class Losses:
    """Sentences in Markdown. A deploy stops at what is `refused`, and goes through with what is `lost`."""

    refused: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def is_refusal(diagnostic: Diagnostic) -> bool:
    return any(not loss.accepted for loss in _reported(diagnostic))


def _reported(diagnostic: Diagnostic) -> list[Loss]:
    return losses_in_message(diagnostic.message) if Urn(diagnostic.urn).token in (*_HOLDS, GRAPH) else []


def losses_in(resources: Sequence[Resource], diagnostics: Sequence[Diagnostic]) -> Losses:
    losses = Losses()
    by_urn = {resource.urn: resource for resource in resources}
    for diagnostic in diagnostics:
        resource = by_urn.get(diagnostic.urn)
        for loss in _reported(diagnostic):
            if not loss.accepted:
                losses.refused.append(_sentence(loss, resource))
            elif not (resource and _is_bookkeeping(resource)):
                losses.lost.append(_sentence(loss, resource))
    staying, dropped = _declared(resources), set(_dropped_containers(resources))
    for resource in resources:
        if not resource.old or resource.action == "same" or _is_bookkeeping(resource):
            continue
        if resource.type in _HOLDS:
            _note_removals(resource, resource.old, staying, dropped, losses)
            _note_kept_columns(resource, losses)
        elif _FOREIGN_DATA.fullmatch(resource.type) and not resource.old.inputs.get("url"):
            _note_foreign(resource, resource.old, losses)
    return Losses(*(sorted(set(sentences)) for sentences in (losses.refused, losses.lost, losses.kept)))


def _sentence(loss: Loss, resource: Resource | None) -> str:
    if resource and resource.new and any(resource.new.inputs.get(key) == SECRET for key in ("name", "columns")):
        return f"{code(resource.name)} loses data; the details are secret"
    return prose(loss.text)


def _note_kept_columns(resource: Resource, losses: Losses) -> None:
    if not (resource.old and resource.new and resource.type in (TABLE, DERIVED)):
        return
    before = dict(objects_of(resource.old))
    for place, inputs in objects_of(resource.new):
        if inputs.get("columns") == SECRET or isinstance(kept := inputs.get("kept_columns", ()), str):
            continue
        for column in kept:
            if column not in before.get(place, {}).get("kept_columns", ()):
                how = f"its type {code(kept[column])}" if column in inputs["columns"] else "its values"
                losses.kept.append(f"The column {code(column)} of {code(place[1])} is kept with {how}")


def _is_bookkeeping(resource: Resource) -> bool:
    if pipeline := pipeline_of(resource):
        return bool(_WAKES.fullmatch(resource.name.removeprefix(pipeline)))
    return bool(resource.old and resource.old.inputs.get("name") == LOCK)


def _declared(resources: Sequence[Resource]) -> dict[tuple[str, Address], set[str]]:
    """The resources that go on holding each object, under its name or another."""
    found: dict[tuple[str, Address], set[str]] = {}
    for resource in resources:
        if resource.new:
            for key in _claims(resource.new):
                found.setdefault(key, set()).add(resource.urn)
    return found


def _claims(state: State) -> Iterator[tuple[str, Address]]:
    if state.type in _HOLDS:
        noun = _HOLDS[state.type][0]
        if isinstance(views := state.inputs.get("views"), dict):  # the provider names the loss of a table to a view
            yield from ((noun, address(name, str(state.inputs.get("database")))) for name in views)
        for place, inputs in objects_of(state):
            yield noun, place
            if former := inputs.get("renamed_from"):
                name = former if "." in former or former in HIDDEN else f"{place[1].partition('.')[0]}.{former}"
                yield noun, address(name, str(state.inputs.get("database")))
    elif state.type == _EXPECTED and isinstance(labels := state.inputs.get("objects"), dict):
        for kind, _, name in (label.partition(" ") for label in labels):
            if kind in ("Table", "Stage"):
                yield kind.lower(), address(name, str(state.inputs.get("database")))


def _dropped_containers(resources: Sequence[Resource]) -> Iterator[tuple[str, ...]]:
    for resource in resources:
        old, keys = resource.old, _CONTAINERS.get(resource.type)
        if old and keys and resource.action in ("delete", "replace") and not old.retain_on_delete:
            yield tuple(identifier(str(old.inputs.get(key))) for key in keys)


def _note_removals(
    resource: Resource,
    old: State,
    staying: Mapping[tuple[str, Address], set[str]],
    dropped: set[tuple[str, ...]],
    losses: Losses,
) -> None:
    noun, contents = _HOLDS[old.type]
    # A hidden database looks the same before and after, though a replacement shows that it is not.
    itself = {resource.urn} if resource.action == "replace" else set()
    for place, inputs in objects_of(old):
        if staying.get((noun, place), set()) - itself or inputs.get("url"):
            continue
        subject = f"The {noun} {code(place[1])}"
        if {(place[0],), (place[0], place[1].partition(".")[0])} & dropped or (place[0] in HIDDEN and dropped):
            continue  # it may go with its database or schema, whose loss is named
        if old.retain_on_delete and resource.action != "update":
            losses.kept.append(f"{subject} is kept, since it has {code('retain_on_delete')}")
        elif not inputs.get("allow_data_loss"):
            losses.kept.append(f"{subject} is kept if it has {contents}")
        elif resource.action == "delete" or old.type == DERIVED or not _is_renamed(resource):
            losses.lost.append(prose(Loss.of(Harm.DROPPED, True, noun=noun, name=place[1], contents=contents).text))


def _is_renamed(resource: Resource) -> bool:
    """The provider has then named the loss. It is not asked about a replacement that `--replace` forces."""
    return bool({"database", "name"} & {*resource.differing})


def _note_foreign(resource: Resource, old: State, losses: Losses) -> None:
    name = old.inputs.get("name")
    noun = re.sub("(?<=[a-z])(?=[A-Z])", " ", resource.type.rpartition(":")[2]).lower()
    subject = f"{noun} {code(name if isinstance(name, str) and name not in HIDDEN else resource.name)}"
    if resource.action == "update":
        after = _columns(resource.new) if resource.new else []
        dropped = (column for column in _columns(old) if after and column not in after)
        losses.lost += [f"Dropping column {code(column)} loses its values in the {subject}" for column in dropped]
    elif old.retain_on_delete:
        losses.kept.append(f"The {subject} is kept, with all that it holds")
    else:
        verb = "dropped" if resource.action == "delete" else "replaced by an empty one, and dropped"
        losses.lost.append(f"The {subject} is {verb} with all that it holds")


def _columns(state: State) -> list[str]:
    columns = state.inputs.get("columns")
    return [str(each.get("name")) for each in columns if isinstance(each, dict)] if isinstance(columns, list) else []
