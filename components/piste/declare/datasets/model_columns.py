"""The columns of an entity that is declared as a pydantic model."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from pydantic import AnyUrl, AwareDatetime, BaseModel, EmailStr, JsonValue, NaiveDatetime
from pydantic.fields import FieldInfo

from piste.contract.datasets.layout import Column
from piste.declare.names import stored_column
from piste.declare.secrets import refuse_secrets
from piste.sql.column_types import MAX_PRECISION, parse_type
from piste.sql.python_types import column_type_for

DEFAULT_SCALE = 9

# Classes that are no scalars of Python's, and a datetime, which keeps its offset unless it is declared naive.
_MODEL_TYPES: tuple[tuple[Any, str], ...] = (
    ((UUID, AnyUrl, EmailStr), "string"),
    (NaiveDatetime, "timestamp_ntz"),
    ((datetime, AwareDatetime), "timestamp_tz"),
    ((BaseModel, Mapping), "object"),
)


@dataclass(frozen=True)
class SqlType:
    """Gives a model's field a column type of your choice: `Annotated[str, SqlType("varchar(2)")]`."""

    type: str

    def __post_init__(self) -> None:
        refuse_secrets("SqlType", vars(self))


def columns_of(model: type[BaseModel], skip: Collection[str] = ()) -> Iterator[Column]:
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        options = list(_alternatives(field.annotation, field.metadata))
        try:
            types = {_column_type(kind, notes) for kind, notes in options if kind is not NoneType}
            column_type = parse_type(types.pop() if len(types) == 1 else "variant")
        except ValueError as error:
            raise ValueError(f"{model.__name__}.{name}: {error}") from None
        nullable = any(kind in (NoneType, Any) for kind, _ in options)
        stored = stored_column(name) if name.isascii() else name.upper()
        yield Column(stored, str(column_type), field.alias or name, required=field.is_required() and not nullable)


def _alternatives(annotation: Any, notes: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each type that a value may have, with what `Annotated` and `Field` say of it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is JsonValue:
        yield Any, notes
    elif hasattr(annotation, "__value__"):  # made by a type statement
        yield from _alternatives(annotation.__value__, notes)
    elif hasattr(annotation, "__supertype__"):  # a NewType
        yield from _alternatives(annotation.__supertype__, notes)
    elif origin is Annotated:
        inner = [note for entry in arguments[1:] for note in (entry.metadata if type(entry) is FieldInfo else [entry])]
        yield from _alternatives(arguments[0], [*inner, *notes])
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _alternatives(argument, notes)
    elif origin is Literal:
        yield from ((type(value), notes) for value in arguments)
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        yield from ((type(member.value), notes) for member in annotation)
    else:
        yield origin or annotation, notes


def _column_type(kind: Any, notes: list[Any]) -> str:
    def noted(attribute: str) -> int | None:
        return next((value for note in notes if (value := getattr(note, attribute, None)) is not None), None)

    if chosen := [note.type for note in notes if isinstance(note, SqlType)]:
        return chosen[-1]
    if kind is Any:
        return "variant"
    if isinstance(kind, type) and issubclass(kind, Decimal):
        digits, scale = noted("max_digits"), noted("decimal_places")
        # Without decimal_places, any of the digits may come after the point.
        if scale is None:
            return f"number({MAX_PRECISION},{DEFAULT_SCALE})"
        return f"number({digits or MAX_PRECISION},{scale})"
    if kind is str and (length := noted("max_length")):
        return f"varchar({length})"
    if is_dataclass(kind):
        return "object"
    if isinstance(kind, type):
        own = next((name for classes, name in _MODEL_TYPES if issubclass(kind, classes)), None)
        if found := own or column_type_for(kind):
            return found
        if issubclass(kind, Collection):
            return "array"
    name = getattr(kind, "__name__", kind)
    raise ValueError(f'no column type is known for {name}; choose one, as in Annotated[{name}, SqlType("string")]')
