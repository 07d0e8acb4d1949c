"""`where=` and `order_by=` as SQL. Values are bound, and names come from the dataset's layout."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from piste.client.datasets.rows import Fields
from piste.client.datasets.values import column_type, python_value
from piste.client.queries.inputs import Bind, Input
from piste.contract.datasets.layout import Column, DatasetLayout, EntityLayout, Link
from piste.sql.column_types import SEMI_STRUCTURED
from piste.sql.quoting import identifier
from piste.wording import nearest

MAX_VALUES = 10_000
MAX_DEPTH = 16

Where = Mapping[str, Any]

_OPERATORS = ("=", "!=", "<", "<=", ">", ">=", "in", "not in", "like", "ilike")


def link_of(entity: EntityLayout, name: str) -> Link:
    links = {link.name: link for link in entity.links}
    if name not in links:
        hint = nearest(str(name), links) or f"; it has {', '.join(links) or 'none'}"
        raise ValueError(f"{entity.name} has no reference {name!r:.80}{hint}")
    return links[name]


def ordering(entity: EntityLayout, alias: str, order_by: str | Sequence[str]) -> list[str]:
    """The terms of ORDER BY. They end with the key, so that pages never overlap."""
    fields, terms = Fields(entity), {}
    for name in [order_by] if isinstance(order_by, str) else order_by:
        descending = isinstance(name, str) and name.startswith("-")
        terms[fields.column(name[1:] if descending else name).name] = "DESC" if descending else "ASC"
    terms |= {name: "ASC" for name in entity.key if name not in terms}
    return [f"{alias}.{identifier(name)} {direction} NULLS LAST" for name, direction in terms.items()]


class Filters:
    """Gathers `binds` in the order in which it gives out SQL. Raises ValueError."""

    def __init__(self, layout: DatasetLayout) -> None:
        self.layout = layout
        self.binds: list[Bind] = []

    def condition(self, entity: EntityLayout, alias: str, where: Where | None, depth: int = 0) -> str:
        if not isinstance(where, Mapping | None):
            raise ValueError(f'where= takes a dict such as {{"status": "open"}}, got {type(where).__name__}')
        if depth > MAX_DEPTH:
            raise ValueError(f"where= follows more than {MAX_DEPTH} references in a row")
        return " AND ".join(self._tests(entity, alias, where or {}, depth)) or "TRUE"

    def _tests(self, entity: EntityLayout, alias: str, where: Where, depth: int) -> Iterator[str]:
        fields, links = Fields(entity), {link.name: link for link in entity.links}
        for name, wanted in where.items():
            if link := links.get(name):
                yield self._through(link, alias, wanted, depth)
                continue
            if (first := str(name).partition(".")[0]) in links:
                raise ValueError(f"write the filter {name!r} as {{{first!r}: {{{name[len(first) + 1 :]!r}: ...}}}}")
            column = fields.column(name)
            tests = wanted if isinstance(wanted, Mapping) else {"in" if _is_list(wanted) else "=": wanted}
            for operator, value in tests.items():
                try:
                    yield self._test(f"{alias}.{identifier(column.name)}", column, operator, value)
                except ValueError as error:
                    raise ValueError(f"the filter on {column.field} {error}") from None

    def _through(self, link: Link, alias: str, where: Where, depth: int) -> str:
        if where is None:
            return f"NOT {self._through(link, alias, {}, depth)}"
        target, inner = self.layout.entity(link.target), f"R{depth}"
        pairs = zip(map(identifier, link.columns), map(identifier, link.target_columns), strict=True)
        joined = " AND ".join(f"{inner}.{theirs} = {alias}.{own}" for own, theirs in pairs)
        condition = self.condition(target, inner, where, depth + 1)
        return f"EXISTS (SELECT 1 FROM {self.layout.table(target)} AS {inner} WHERE {joined} AND {condition})"

    def _test(self, subject: str, column: Column, operator: object, value: Any) -> str:
        if operator not in _OPERATORS:
            raise ValueError(f"has the operator {operator!r:.40}; use one of {', '.join(_OPERATORS)}")
        if operator in ("in", "not in"):
            if not _is_list(value):
                raise ValueError(f"needs a list for {operator!r}, got {type(value).__name__}")
            marks = ", ".join(self._bound(item, column) for item in value if item is not None)
            null = "TRUE" if any(item is None for item in value) else "FALSE"
            if not marks:
                found = f"{subject} IS NULL" if null == "TRUE" else "FALSE"
            else:
                found = f"COALESCE({subject} IN ({marks}), {null})"
            return f"({found})" if operator == "in" else f"NOT ({found})"
        if value is None:
            if operator not in ("=", "!="):
                raise ValueError(f"cannot use None with {operator!r}")
            return f"{subject} IS NOT NULL" if operator == "!=" else f"{subject} IS NULL"
        if operator in ("like", "ilike") and not column.type.startswith("VARCHAR"):
            raise ValueError(f"cannot use {operator!r}, which is for text")
        return (
            f"({subject} {'IS DISTINCT FROM' if operator == '!=' else operator.upper()} {self._bound(value, column)})"
        )

    def _bound(self, value: Any, column: Column) -> str:
        kind = column_type(column.type)
        if kind.base in SEMI_STRUCTURED or kind.base.startswith("GEO"):
            raise ValueError(f"can only test for None, since it is a {kind}; use a Query for more")
        if len(self.binds) == MAX_VALUES:
            raise ValueError(f"takes the query past {MAX_VALUES:,} values; split it")
        value = python_value(value, kind)
        self.binds += Input.declared(column.field, _bound_type(value)).one(value).binds()
        return "?"


def _bound_type(value: object) -> type:
    """Not a subclass of the caller's."""
    return next(kind for kind in type(value).__mro__ if kind.__module__ in ("builtins", "datetime", "decimal"))


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
