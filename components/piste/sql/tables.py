"""A table's columns and properties, and its DDL. The provider and the runtime both make their tables from this."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .errors import code_of
from .privileges import MISSING_CODES
from .quoting import identifier, identifiers, literal, qualified

RETENTION = "DATA_RETENTION_TIME_IN_DAYS"
TRACKING = "CHANGE_TRACKING = TRUE"


@dataclass(frozen=True, kw_only=True)
class ColumnProperties:
    """What a column has besides its type."""

    comment: str = ""
    not_null: bool = False
    default: str = ""  # a constant, as SQL
    tags: dict[str, str] = field(default_factory=dict)  # each value by the tag's full name, as SQL
    mask: str = ""  # a policy's full name, as SQL
    mask_using: list[str] = field(default_factory=list)  # the further columns that the policy is given
    safe: bool = False  # anyone may see it, whatever it comes from
    mask_from: str = ""  # the column from which it has its mask, or its being safe

    def mask_clause(self, name: str) -> str:
        using = f" USING ({identifiers([name, *self.mask_using])})" if self.mask_using else ""
        return f"MASKING POLICY {self.mask}{using}" if self.mask else ""

    def __bool__(self) -> bool:
        return self != ColumnProperties()

    def definition(self, name: str, kind: str = "") -> str:
        """The column as CREATE and ADD COLUMN spell it. A view's has no type."""
        default = f"DEFAULT {self.default}" if self.default else ""
        comment = f"COMMENT {literal(self.comment)}" if self.comment else ""
        protection = [f"WITH {self.mask_clause(name)}" if self.mask else "", *_tagged(self.tags)]
        parts = [identifier(name), kind, default, "NOT NULL" if self.not_null else "", *protection, comment]
        return " ".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class TableProperties:
    """What a table or a view has besides its columns' types."""

    comment: str = ""
    cluster_by: list[str] = field(default_factory=list)  # SQL expressions
    transient: bool = False
    retention: int | None = None  # in days; None leaves it to the schema
    tags: dict[str, str] = field(default_factory=dict)  # each value by the tag's full name, as SQL
    grants: dict[str, list[str]] = field(default_factory=dict)  # the roles that have each privilege
    row_access: dict[str, list[str]] = field(default_factory=dict)  # a policy, and the columns that it is given
    rows_safe: bool = False  # anyone may see all of its rows, whatever they come from
    rows_from: str = ""  # the table from which it has that policy, or its being safe
    columns: dict[str, ColumnProperties] = field(default_factory=dict)  # by stored name; only those that have any

    def row_access_clause(self) -> str:
        return "".join(f"ROW ACCESS POLICY {name} ON ({identifiers(on)})" for name, on in self.row_access.items())

    def of(self, column: str) -> ColumnProperties:
        return self.columns.get(column, ColumnProperties())

    def marked(self, mark: str) -> Self:
        """With a stack's mark after the comment."""
        return replace(self, comment=f"{self.comment} {mark}" if self.comment else mark)

    def protection(self) -> list[str]:
        """The clauses that follow the comment in CREATE, for a table and a view alike."""
        return [*([f"WITH {self.row_access_clause()}"] if self.row_access else []), *_tagged(self.tags)]


@dataclass(frozen=True)
class TableDefinition:
    name: str  # as SQL
    columns: Mapping[str, str]  # each type by the column's stored name, in order
    properties: TableProperties
    change_tracking: bool = False

    def create(self) -> str:
        own = self.properties
        columns = ", ".join(own.of(name).definition(name, kind) for name, kind in self.columns.items())
        clauses = [f"CREATE {'TRANSIENT TABLE' if own.transient else 'TABLE'} {self.name} ({columns})"]
        if own.cluster_by:
            clauses.append(f"CLUSTER BY ({', '.join(own.cluster_by)})")
        if own.retention is not None:
            clauses.append(f"{RETENTION} = {own.retention}")
        if self.change_tracking:
            clauses.append(TRACKING)
        return " ".join([*clauses, f"COMMENT = {literal(own.comment)}", *own.protection()])


def view_columns(names: Iterable[str], properties: TableProperties) -> str:
    """The list that follows a view's name in CREATE. It names all columns, if any has properties."""
    listed = ", ".join(properties.of(name).definition(name) for name in names)
    return f" ({listed})" if properties.columns else ""


def create_view(name: str, query: str, properties: TableProperties, columns: Iterable[str], *, secure: bool) -> str:
    """The statement that makes a step's view."""
    head = f"CREATE OR REPLACE {'SECURE VIEW' if secure else 'VIEW'} {name}{view_columns(columns, properties)}"
    clauses = ["COPY GRANTS", f"COMMENT = {literal(properties.comment)}", *properties.protection()]
    return f"{head} {' '.join(clauses)} AS\n{query}"


def tag_values(tags: Mapping[str, str]) -> str:
    return ", ".join(f"{tag} = {literal(value)}" for tag, value in tags.items())


def _tagged(tags: Mapping[str, str]) -> list[str]:
    return [f"WITH TAG ({tag_values(tags)})"] if tags else []


def column_definitions(types: Mapping[str, str]) -> str:
    return ", ".join(f"{identifier(column)} {kind}" for column, kind in types.items())


def full_types_sql(query: str, names: Iterable[str]) -> str:
    """One row with the types of these columns of a query, members included, which reads none of its rows."""
    asked = ", ".join(f"SYSTEM$TYPEOF(q.{identifier(name)})" for name in names)
    return f"SELECT {asked} FROM (SELECT 1) o LEFT JOIN (SELECT * FROM (\n{query}\n) LIMIT 0) q ON TRUE"


def listed_table(query: Callable[[str], Iterable[Any]], path: Sequence[str]) -> Any:
    """The row in SHOW TABLES of the table with this full path, or None."""
    *schema, name = path
    pattern = re.sub(r"\W", "_", name, flags=re.ASCII)
    try:
        rows = query(f"SHOW TABLES LIKE {literal(pattern)} IN SCHEMA {qualified(*schema)}")
    except Exception as error:
        if code_of(error) not in MISSING_CODES:
            raise
        return None
    return next((row for row in rows if row["name"] == name), None)
