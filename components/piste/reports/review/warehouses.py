"""A warehouse's rate, from its declaration or from the account."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from piste.client.stack.previews import HIDDEN, Resource
from piste.declare.platform import SIZES, warehouse_size
from piste.reports.review.versions import Side
from piste.specs.task_graph import INITIAL_SIZE

# From Snowflake's Service Consumption Table. X-Small is one credit an hour, and each size doubles the one before.
GEN2 = 1.35  # on AWS and Google Cloud; Azure has 1.25
SNOWPARK_OPTIMIZED = 1.5
SERVERLESS = 0.9  # for an X-Small
SERVERLESS_SIZE = "MEDIUM"  # on which Snowflake starts a task that names none
COPY_FILES = 2
DEFAULT_AUTO_SUSPEND = 600

_TYPE = "snowflake:index/warehouse:Warehouse"
# The columns of SHOW WAREHOUSES, by pulumi-snowflake's names for them.
_COLUMNS = {
    "warehouseSize": "size",
    "warehouseType": "type",
    "autoSuspend": "auto_suspend",
    "minClusterCount": "min_cluster_count",
    "generation": "generation",
    "resourceConstraint": "resource_constraint",
}

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Warehouse:
    """The settings that decide a warehouse's bill.

    It is `assumed` to be as CREATE WAREHOUSE makes one, if neither the program nor the account says.
    """

    size: str = SIZES[0]
    auto_suspend: int | None = DEFAULT_AUTO_SUSPEND  # None for never
    sort: str = "Gen2"
    clusters: int = 1
    assumed: bool = False

    @classmethod
    def of(cls, settings: Settings | None) -> Self:
        if settings is None:
            return cls(assumed=True)
        sort = ""
        if "SNOWPARK" in str(settings.get("type")).upper():
            sort = "Snowpark-optimized"
        elif str(settings.get("generation")) == "2" or str(settings.get("resource_constraint")).endswith("GEN_2"):
            sort = "Gen2"
        try:
            idle = int(settings.get("auto_suspend", DEFAULT_AUTO_SUSPEND) or 0)
            size = warehouse_size(str(settings.get("size", SIZES[0])))
            clusters = int(settings.get("min_cluster_count") or 1)
        except ValueError:  # a secret, an output that is not known yet, or a warehouse that has no size
            return cls(assumed=True)
        return cls(size, DEFAULT_AUTO_SUSPEND if idle < 0 else idle or None, sort, max(1, clusters))

    @property
    def credits_an_hour(self) -> float:
        factor = {"Gen2": GEN2, "Snowpark-optimized": SNOWPARK_OPTIMIZED}.get(self.sort, 1)
        return float(2 ** SIZES.index(self.size) * factor * self.clusters)


def serverless_rate(parameters: Settings) -> float:
    """Credits an hour for a task with these parameters, at the size that it starts on."""
    return float(SERVERLESS * 2 ** SIZES.index(warehouse_size(parameters.get(INITIAL_SIZE, SERVERLESS_SIZE))))


def warehouses_on(side: Side, resources: Sequence[Resource], account: Mapping[str, Settings]) -> dict[str, Settings]:
    """By stored name. What the program declares wins over what the account has now."""
    found = dict(account)
    for resource in resources:
        state = resource.old if side == "old" else resource.new
        if state and resource.type == _TYPE and (name := str(state.inputs.get("name"))) not in HIDDEN:
            declared = {column: state.inputs[key] for key, column in _COLUMNS.items() if key in state.inputs}
            found[name] = {**found.get(name, {"generation": "2"}), **declared}
    return found
