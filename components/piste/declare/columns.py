"""A column with more to it than a type."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator

from piste.declare.model import Several, declaration
from piste.declare.names import ColumnName, stored_column
from piste.sql.column_types import parse_type
from piste.sql.quoting import identifier, literal, parse_name, qualified
from piste.sql.tables import ColumnProperties


def _full_name(text: str) -> str:
    if len(parts := parse_name(text)) != 3:
        raise ValueError(f"write {text!r} in full, as database.schema.name")
    return qualified(*parts)


FullName = Annotated[str, AfterValidator(_full_name)]
Tags = Mapping[FullName, str]

_DEFAULTS = {"VARCHAR": (str,), "BOOLEAN": (bool,), "NUMBER": (int, float, Decimal), "FLOAT": (int, float, Decimal)}


@declaration
class Column:
    """Stands in `columns=` where a type can. `renamed_from` is the name that the column had.

    In a transform, a column without a `type` only describes one that the query returns. `mask` is a masking policy,
    which is also given the columns in `mask_using`. With `mask=False` it inherits none.
    `default` is what a row gets when a file has no value for the column, or a query does not return it.
    """

    type: str | None = None
    _: KW_ONLY
    renamed_from: ColumnName | None = None
    comment: str | None = None
    not_null: bool = False
    default: bool | int | float | Decimal | str | None = None
    tags: Tags = field(default_factory=dict)
    mask: FullName | Literal[False] | None = None
    mask_using: Several[ColumnName] = ()

    @property
    def properties(self) -> ColumnProperties:
        """Raises ValueError."""
        if self.mask_using and not self.mask:
            raise ValueError("mask_using= names the further columns that a mask is given; pass mask= too")
        return ColumnProperties(
            comment=self.comment or "",
            not_null=self.not_null,
            default="" if self.default is None else _constant(self.default, self.type),
            tags=dict(self.tags),
            mask=self.mask or "",
            mask_using=list(map(stored_column, self.mask_using)),
            safe=self.mask is False,
        )


def _constant(value: bool | float | Decimal | str, column_type: str | None) -> str:
    """A default as SQL. A column that is added later can have only a plain constant of its own type."""
    if column_type is None:
        raise ValueError("default= is for a column that the query may leave out; give every column its type")
    kind = parse_type(column_type)
    if kind.base not in _DEFAULTS:
        raise ValueError(f"default= is for text, numbers and booleans, and this is {kind}; leave it out")
    fits = type(value) in _DEFAULTS[kind.base]
    if fits and isinstance(value, str):
        fits = len(value) <= (kind.size or 0)
    elif fits and not isinstance(value, bool):
        number = Decimal(str(value))
        if number.is_finite():
            whole, _, fraction = f"{number.copy_abs():f}".partition(".")
            digits, scale = len(whole.lstrip("0")), kind.scale or 0
            if kind.size is None or (digits <= kind.size - scale and len(fraction.rstrip("0")) <= scale):
                return f"{number:f}" if kind.size else str(value)
        fits = False
    if not fits:
        raise ValueError(f"default={value!r} is not a {kind}; give one, or declare another type")
    return literal(value)


def types_of(columns: Mapping[str, str | Column]) -> dict[str, str]:
    """The type of each column. Raises ValueError if one has none."""
    types = {}
    for name, column in columns.items():
        kind = column.type if isinstance(column, Column) else column
        if kind is None:
            raise ValueError(f'column {name!r} needs a type, as in Column("int")')
        types[name] = kind
    return types


def former_names(columns: Mapping[str, str | Column]) -> dict[str, str]:
    """The name that each renamed column had, both as stored. Raises ValueError."""
    formers = {
        stored_column(name): stored_column(column.renamed_from)
        for name, column in columns.items()
        if isinstance(column, Column) and column.renamed_from
    }
    taken = set(map(stored_column, columns)) if formers else set()
    for name, former in formers.items():
        if former in taken:
            raise ValueError(
                f"column {identifier(name)} is renamed from {identifier(former)}, which is still in use; "
                "deploy the rename first, then take out renamed_from= to use that name again"
            )
        taken.add(former)
    return formers
