"""The step that rolls DynamoDB's change records up into a dataset's entities."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from datetime import timedelta
from functools import cached_property

from pydantic import InstanceOf, StrictBool

from piste.contract.datasets.layout import DatasetLayout, EntityLayout
from piste.contract.datasets.rollup import SET_ASIDE, SINCE, UP_TO
from piste.contract.descriptions import Protection
from piste.declare.model import Duration, Named, check_duration, declaration
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.triggers import Cron, Every

MAX_TABLES = 50
_TABLE_NAME = r"[A-Za-z0-9_.-]{3,255}"  # DynamoDB's rule


@declaration
class Replication:
    """What `piste.Replication` is given. `tables` maps each DynamoDB table's name to its entity."""

    name: str
    _: KW_ONLY
    dataset: InstanceOf[DatasetLayout]
    tables: Mapping[str, Named]
    location: str | None = None
    window: Duration = field(default=timedelta(minutes=60))
    lease: Duration = field(default=timedelta(minutes=15))
    set_aside: StrictBool = False

    def __post_init__(self) -> None:
        check_duration("window", self.window, seconds=60, days=1)
        check_duration("lease", self.lease, days=1)
        if self.window % timedelta(minutes=1):
            raise ValueError(f"window is {self.window}; use whole minutes")
        if not 0 < len(self.tables) <= MAX_TABLES:
            raise ValueError(
                f"tables= has {len(self.tables):,} entries; give 1 to {MAX_TABLES}, as in {{'orders': 'sales.orders'}}"
            )
        _ = self.entities

    @cached_property
    def entities(self) -> dict[str, EntityLayout]:
        """Each entity, by the name of its DynamoDB table."""
        tables: dict[EntityLayout, str] = {}
        for table, name in self.tables.items():
            if not re.fullmatch(_TABLE_NAME, table):
                raise ValueError(f"{table!r} is not the name of a DynamoDB table; give its name, not its ARN")
            entity = self.dataset.entity(name)
            if entity.query:
                raise ValueError(f"{name!r} is a materialized view; replicate into an Entity")
            if not entity.history:
                raise ValueError(
                    f"{name!r} has no history, by which repeated and late records are known; give it history=True"
                )
            if tables.setdefault(entity, table) != table:
                raise ValueError(f"{tables[entity]!r} and {table!r} both go to {name!r}; give each its own entity")
        return {table: entity for entity, table in tables.items()}

    @property
    def trigger(self) -> Cron | Every:
        """Where it can be, a cron schedule: that fires as a window closes, and an interval at any time in the next."""
        minutes = self.window // timedelta(minutes=1)
        hours, rest = divmod(minutes, 60)
        if minutes < 60 and not 60 % minutes:
            return Cron(f"*/{minutes} * * * *")
        if not rest and not 24 % hours:
            return Cron(f"0 {({1: '*', 24: '0'}).get(hours, f'*/{hours}')} * * *")
        return Every(self.window)

    @property
    def parameters(self) -> dict[str, str | bool]:
        return {UP_TO: "", SINCE: "", SET_ASIDE: self.set_aside}


@declaration
class Rollup(Step):
    """The one step of a replication's pipeline. `stage` is SQL."""

    _: KW_ONLY
    replication: InstanceOf[Replication]
    stage: str
    protection: InstanceOf[Protection] = field(default_factory=Protection)  # of the entities that it writes
