"""A dataset's tables, and the references between them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field, replace
from functools import cached_property
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator

from piste.contract.datasets.layout import HISTORY_COLUMNS, Column
from piste.declare import columns as described
from piste.declare.datasets.model_columns import columns_of
from piste.declare.model import Named, Several, declaration
from piste.declare.names import stored_column
from piste.declare.properties import TableOptions
from piste.sql.column_types import GEOSPATIAL, SEMI_STRUCTURED, parse_type
from piste.sql.quoting import identifier, parse_name, single_name
from piste.wording import nearest

_UNFIT_FOR_KEYS = (*SEMI_STRUCTURED, *GEOSPATIAL)


def _model_or_map(columns: object) -> object:
    if isinstance(columns, Mapping):
        if all(isinstance(name, str) and isinstance(kind, str | described.Column) for name, kind in columns.items()):
            return columns
    elif isinstance(columns, type) and issubclass(columns, BaseModel):
        return columns
    raise ValueError(f"give a pydantic model's class, or a dict such as {{'id': 'int'}}, not {columns!r:.80}")


@declaration
class Member:
    """What a package holds."""

    name: str
    _: KW_ONLY
    comment: str | None = None
    adopt: bool = False

    def __post_init__(self) -> None:
        single_name(self.name)


@declaration
class Reference:
    many: ClassVar[bool]

    entity: Named
    _: KW_ONLY
    by: Several[str]


@declaration
class ToOne(Reference):
    """The row of `entity` whose key is in this entity's columns `by`."""

    many: ClassVar[bool] = False


@declaration
class ToMany(Reference):
    """The rows of `entity` whose columns `by` hold this entity's key."""

    many: ClassVar[bool] = True


@declaration
class Entity(Member, TableOptions):
    """A table with a key. `columns` is a pydantic model, or a dict of names and types.

    A model's field that has the name of one of `references` is no column.
    """

    columns: Annotated[type[BaseModel] | Mapping[str, str | described.Column], BeforeValidator(_model_or_map)]
    _: KW_ONLY
    key: Several[str] = ("id",)
    references: Mapping[str, Reference] = field(default_factory=dict)
    history: bool | None = None  # None leaves it to the dataset
    allow_data_loss: bool = False
    renamed_from: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (name for name, column in self.properties.columns.items() if column.default):
            raise ValueError(f"column {name} has default=, but a transaction writes all columns; use a model's default")
        self._check_key([identifier(column.name) for column in self.table_columns])
        if self.renamed_from and len(parse_name(self.renamed_from)) > 2:
            raise ValueError(f"renamed_from={self.renamed_from!r} has too many parts; write 'package.entity'")
        taken = dict.fromkeys(HISTORY_COLUMNS, "the history's own column")
        for column in self.table_columns:
            if column.name in taken:
                raise ValueError(f"{column.field!r} and {taken[column.name]} are both {column.name}; rename it")
            taken[column.name] = repr(column.field)
        for name in self.references:
            if (stored := stored_column(name)) in taken:
                raise ValueError(f"the reference {name!r} and {taken[stored]} are both {stored}; rename the reference")
            taken[stored] = f"the reference {name!r}"

    @cached_property
    def _declared_columns(self) -> list[Column]:
        if not isinstance(self.columns, Mapping):
            return list(columns_of(self.columns, skip=self.references))
        columns = []
        for name, text in described.types_of(self.columns).items():
            stored = stored_column(name)
            try:
                columns.append(Column(stored, str(parse_type(text)), stored if '"' in name else name.strip()))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return columns

    @cached_property
    def key_columns(self) -> tuple[str, ...]:
        columns = [self.column(name, "key=") for name in self.key]
        if not columns or len(set(columns)) < len(columns):
            raise ValueError(f"key= is {list(self.key)}; name the columns that tell rows apart, each once")
        for column in columns:
            if column.type in _UNFIT_FOR_KEYS:
                raise ValueError(f"key= uses {column.field!r}, which is {column.type}; use a number, a text or a time")
        return tuple(column.name for column in columns)

    @cached_property
    def table_columns(self) -> tuple[Column, ...]:
        key = self.key_columns
        return tuple(
            replace(column, required=column.required or column.name in key or self.properties.of(column.name).not_null)
            for column in self._declared_columns
        )

    def column(self, name: str, user: str) -> Column:
        """A column, by its field's name or its own. Raises ValueError."""
        fields = {column.field: column for column in self._declared_columns}
        if column := fields.get(name) or {entry.name: entry for entry in fields.values()}.get(stored_column(name)):
            return column
        hint = nearest(name, fields) or f": {', '.join(fields)}"
        raise ValueError(f"{user} uses {name!r}, which is not one of the columns of {self.name!r}{hint}")
