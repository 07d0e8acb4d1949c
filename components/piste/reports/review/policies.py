"""The masks and row access policies that a deploy would set, replace or take off."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter, ValidationError

from piste.client.model import Inputs
from piste.client.stack.previews import Resource, State
from piste.reports.review.markup import code
from piste.reports.review.sections import listing
from piste.reports.review.versions import DERIVED, Address, address, objects_of
from piste.specs.names import UNKNOWN
from piste.specs.policies import policy_changes
from piste.specs.properties import under_new_names
from piste.sql.quoting import identifier
from piste.sql.tables import TableProperties
from piste.wording import counted


@dataclass
class PolicyChanges:
    """Sentences in Markdown."""

    removed: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return f"**Exposes data: {counted(len(self.removed), 'policy removal')}.** " if self.removed else ""

    def render(self, room: int) -> str:
        lines = [f"- **Removed:** {each}." for each in self.removed] + [f"- {each}." for each in self.others]
        return listing("### Masks and row access\n\n", lines, room)


def changed_policies(resources: Sequence[Resource]) -> PolicyChanges:
    """A table may pass from one resource to another, as when its step gains `columns=`."""
    before = dict(entry for resource in resources if resource.old for entry in _objects(resource.old))
    changes = PolicyChanges()
    for place, inputs in (entry for resource in resources if resource.new for entry in _objects(resource.new)):
        former = inputs.get("renamed_from")
        earlier = before.get(place) or before.get(address(former, place[0]) if isinstance(former, str) else place, {})
        if inputs == earlier or (new := _properties(inputs)) is None or (old := _properties(earlier)) is None:
            continue
        renames = inputs.get("renamed_columns")
        old = under_new_names(old, renames) if isinstance(renames, dict) else old
        for column, was, now, source in policy_changes(old, new):
            subject = code(f"{place[1]}.{identifier(column)}") if column else f"The table {code(place[1])}"
            if now:
                verb = f"inherits from {code(source)}" if source else "gets"
                instead = f", in place of {_policy(was)}" if was else ""
                changes.others.append(f"{subject} {verb} the {_policy(now)}{instead}")
            elif not column or _has_column(inputs, identifier(column)):
                shown = "its values" if column else "all of its rows"
                changes.removed.append(f"{subject} loses the {_policy(was)}, so whoever may read it sees {shown}")
    return changes


def _objects(state: State) -> Iterator[tuple[Address, Inputs]]:
    if state.type == DERIVED and isinstance(views := state.inputs.get("views"), dict):
        yield from ((address(name, str(state.inputs.get("database"))), view) for name, view in views.items())
    if state.type in (DERIVED, "piste:index:Table", "piste:index:View"):
        yield from objects_of(state)


def _properties(inputs: Inputs) -> TableProperties | None:
    """None if they are secret or not yet known."""
    try:
        return _reader().validate_python(inputs.get("properties", {}))
    except ValidationError:
        return None


@cache
def _reader() -> TypeAdapter[TableProperties]:
    return TypeAdapter(TableProperties)


def _has_column(inputs: Inputs, column: str) -> bool:
    return not inputs.get("columns") or column in (*inputs["columns"], *inputs.get("kept_columns", ()))


def _policy(clause: str) -> str:
    kind, _, rest = clause.partition(" POLICY ")
    return f"{kind.lower()} policy {code(rest.replace(UNKNOWN, '(known after the deploy)'))}"
