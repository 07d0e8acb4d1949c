"""What a dataset holds and where, as its handle says. Every name here is a stored name."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from ...sql.quoting import parse_name, qualified

FORMAT = 1

SHARED_SCHEMA = "PUBLIC"  # the file format and the stages
OWN_SCHEMA = "PISTE"  # what transactions and replication keep
DEFAULT_STAGE = "DEFAULT_BUCKET"
HISTORY_SUFFIX = "_HISTORY"

VERSION = "_VERSION"  # counts from 1 for each key
OPERATION = "_OPERATION"  # INSERT, UPDATE or DELETE
CHANGED_AT = "_CHANGED_AT"
SOURCE = "_SOURCE"  # the transaction or the source's record that wrote the version
HISTORY_COLUMNS = {VERSION: "NUMBER(38,0)", OPERATION: "VARCHAR", CHANGED_AT: "TIMESTAMP_LTZ", SOURCE: "VARCHAR"}


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as DESCRIBE TABLE spells it
    field: str  # what the model, the column map and a record call it
    required: bool = False


@dataclass(frozen=True)
class Link:
    """A declared reference. It joins `columns` of its own entity to `target_columns`, pair by pair."""

    name: str  # as it was declared
    target: str  # the other entity's `name`
    many: bool
    columns: tuple[str, ...]
    target_columns: tuple[str, ...]


@dataclass(frozen=True)
class EntityLayout:
    """A table with a key; or, if it has a `query`, one that a refresh fills, and whose columns are the query's."""

    schema: str
    table: str
    columns: tuple[Column, ...] = ()
    key: tuple[str, ...] = ()
    history: bool = False
    links: tuple[Link, ...] = ()
    query: str | None = None

    @property
    def name(self) -> str:
        return qualified(self.schema, self.table)

    @property
    def history_schema(self) -> str:
        return self.schema + HISTORY_SUFFIX

    @classmethod
    def parse(cls, entry: Mapping[str, Any]) -> Self:
        return cls(
            schema=entry["schema"],
            table=entry["table"],
            columns=tuple(Column(**column) for column in entry["columns"]),
            key=tuple(entry["key"]),
            history=entry["history"],
            links=tuple(
                Link(link["name"], link["target"], link["many"], tuple(link["columns"]), tuple(link["target_columns"]))
                for link in entry["links"]
            ),
            query=entry.get("query"),
        )


@dataclass(frozen=True)
class DatasetLayout:
    """A dataset's entities, and where they are.

    Without a database, its names are relative to the session's. A refreshed table follows those that it reads.
    """

    name: str  # as it was declared
    entities: tuple[EntityLayout, ...]
    database: str | None = None
    environment: str = ""
    warehouse: str | None = None  # as it was declared
    writable: bool = True

    def address(self, schema: str, name: str) -> str:
        return qualified(*filter(None, (self.database, schema, name)))

    def table(self, entity: EntityLayout) -> str:
        return self.address(entity.schema, entity.table)

    def history(self, entity: EntityLayout) -> str:
        return self.address(entity.history_schema, entity.table)

    def own(self, name: str) -> str:
        return self.address(OWN_SCHEMA, name)

    def entity(self, name: str) -> EntityLayout:
        """Takes "package.entity", or "entity" if only one package has it. Raises ValueError."""
        return find_entity(name, self.entities)

    def handle(self) -> dict[str, Any]:
        return {"format": FORMAT, "kind": "dataset", **_as_json(asdict(self))}

    @classmethod
    def parse(cls, handle: object) -> Self:
        """Raises ValueError."""
        if not isinstance(handle, Mapping) or handle.get("kind") != "dataset":
            raise ValueError("that is not a dataset's handle; pass the value of `dataset.handle`")
        if handle["format"] > FORMAT:
            raise ValueError(f"the dataset {handle.get('name')!r} was deployed by a later release; upgrade Piste")
        return cls(
            name=handle["name"],
            entities=tuple(map(EntityLayout.parse, handle["entities"])),
            database=handle.get("database"),
            environment=handle["environment"],
            warehouse=handle.get("warehouse"),
            writable=handle["writable"],
        )


def find_entity(name: str, entities: Iterable[EntityLayout]) -> EntityLayout:
    parts, known = parse_name(name), list(entities)
    found = [entity for entity in known if (entity.schema, entity.table)[-len(parts) :] == parts]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{name!r} could be {' or '.join(entity.name for entity in found)}; name the package too")
    raise ValueError(f"there is no entity {name!r}; the dataset has {', '.join(entity.name for entity in known)}")


def _as_json(value: Any) -> Any:
    """Pulumi carries lists, and leaves out what is None."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items() if item is not None}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value
