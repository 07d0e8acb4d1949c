"""Views, and the three ways to keep a query's result."""

from typing import ClassVar, Literal, Self

from pydantic import Field

from piste.specs.base import DescribedSpec, about
from piste.specs.names import UNKNOWN, strict_name
from piste.sql.scanning import check_single, trimmed

Sort = Literal["view", "materialized view", "dynamic table", "table"]


class ViewSpec(DescribedSpec):
    """A view, a materialized view, a dynamic table, or a table that a refresh fills with a query's result."""

    kind: ClassVar[str] = "View"

    sort: Sort = "view"
    query: str = Field(description="Its names are schema.name, in the view's database, or in full.")
    reads: dict[str, str] = Field(default_factory=dict, description="The columns and definitions that shape it.")
    lag_seconds: int | None = None
    warehouse: str | None = None

    def checked(self) -> Self:
        if any((each is not None) != (self.sort == "dynamic table") for each in (self.lag_seconds, self.warehouse)):
            raise ValueError("a dynamic table needs a lag and a warehouse, and nothing else takes them")
        with about("warehouse"):
            warehouse = self.warehouse and strict_name(self.warehouse)
        with about("query"):
            check_single(self.query)
        query = self.query if self.query == UNKNOWN else trimmed(self.query)
        return super().checked().replace(warehouse=warehouse, query=query)
