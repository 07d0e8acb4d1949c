"""The probes of the policies that a pipeline or a dataset must see through."""

from collections.abc import Mapping
from typing import Any

from pulumi import ResourceOptions

from piste.declare.outputs import is_stand_in
from piste.resources.base import SnowflakeObject
from piste.specs.names import UNKNOWN
from piste.specs.policies import PolicyProbesSpec
from piste.sql.policies import MASKING, ROW_ACCESS

FIELDS = {"masks": MASKING, "row_access": ROW_ACCESS}


class PolicyProbes(SnowflakeObject):
    def __init__(self, name: str, *, resource_name: str, opts: ResourceOptions, **fields: Any) -> None:
        super().__init__(PolicyProbesSpec, name, fields, resource_name, opts)


def of_kind(kind: str, policies: Mapping[str, str]) -> list[str]:
    """One of `FIELDS`, from the kind of each policy."""
    return sorted({UNKNOWN if is_stand_in(name) else name for name in policies if policies[name] == kind})
