"""What the policies of a dataset's entities mean for its writers, and for the views that keep a copy."""

from collections.abc import Iterator, Mapping
from functools import partial

from piste.compile.columns.steps import Query, StepFacts, follow_columns
from piste.compile.datasets.dataset import Compiled, tables_of
from piste.compile.policies.inheritance import Inheritance, Made
from piste.compile.policies.pipeline import protection_of
from piste.contract.datasets.layout import HISTORY_SUFFIX, OWN_SCHEMA
from piste.contract.descriptions import Protection
from piste.contract.policy_probes import LISTING
from piste.declare.datasets.dataset import Dataset, Place
from piste.declare.datasets.derived import View
from piste.declare.datasets.entities import Entity
from piste.declare.errors import DeclarationError
from piste.declare.outputs import with_stand_ins
from piste.sql.policies import kinds_of, masked_columns
from piste.sql.quoting import identifier, qualified


def protected_entities(dataset: Dataset) -> dict[Place, Entity]:
    entities = ((place, each) for place, each in dataset.members.items() if isinstance(each, Entity))
    return {place: entity for place, entity in entities if kinds_of(with_stand_ins(entity).properties)}


def protection_of_writers(dataset: Dataset) -> Protection:
    tables = {qualified(*place): with_stand_ins(each).properties for place, each in protected_entities(dataset).items()}
    return protection_of(tables, qualified(OWN_SCHEMA, LISTING))


def refuse_open_copies(dataset: Dataset, compiled: Mapping[Place, Compiled]) -> None:
    """A view that keeps its rows must say which policies they have. Raises DeclarationError."""
    if protected_entities(dataset):
        for name, problem in _problems(dataset, compiled):
            raise DeclarationError(f"MaterializedView {name}: {problem}")


def _problems(dataset: Dataset, compiled: Mapping[Place, Compiled]) -> Iterator[tuple[str, str]]:
    made, facts = {}, []
    for place, columns in tables_of(dataset).items():
        entity = with_stand_ins(dataset.members[place[0].removesuffix(HISTORY_SUFFIX), place[1]])
        assert isinstance(entity, Entity)
        made[name := qualified(*place)] = Made(entity.properties, columns)
        facts.append(StepFacts(name, name, declared=[*columns]))
    for place, each in compiled.items():
        if isinstance(view := with_stand_ins(each.declared), View):
            tables = {read.parts: qualified(*(place[0], *read.parts)[-2:]) for read in view.select.references}
            made[name := qualified(*place)] = Made(view.properties, {}, [view.select], tables, each.sort == "view")
            facts.append(StepFacts(name, name, queries=[Query("sql=", view.select.outline, tables)]))
    inheritance = Inheritance(made, partial(follow_columns, facts, {}))
    yield from ((name, problem) for (name, _), problem in inheritance.problems.items())
    reading = {place for place in tables_of(dataset) if kinds_of(made[qualified(*place)].properties)}
    hidden: dict[Place, Place] = {}  # a function through which each reads one of those
    for place, each in compiled.items():
        name = qualified(*place)
        if reading.intersection(each.needs):
            reading.add(place)
            if function := next(filter(None, map(hidden.get, each.needs)), None if each.sort else place):
                hidden[place] = function
        if each.sort in ("", "view"):
            continue
        if place in hidden:
            yield name, f"policies are not followed through {qualified(*hidden[place])}; read its tables in the query"
        carried = inheritance.carried[name]
        for column in masked_columns(carried):
            if source := carried.of(column).mask_from:
                yield name, f"column {identifier(column)} keeps a copy of {source}; give it that mask in columns="
        if carried.row_access and carried.rows_from:
            yield name, f"it keeps a copy of rows of {carried.rows_from}; give it that policy in row_access="
