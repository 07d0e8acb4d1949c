"""The pipeline that keeps a dataset's entities equal to DynamoDB tables."""

from collections.abc import Mapping
from datetime import timedelta

from pulumi import Input, ResourceOptions

from piste.compile.policies.dataset import protection_of_writers
from piste.contract.datasets import rollup as own
from piste.contract.datasets.layout import DEFAULT_STAGE, SHARED_SCHEMA
from piste.declare.datasets import replication as declared
from piste.declare.datasets.entities import Entity
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Trigger
from piste.declare.secrets import refusing_secrets
from piste.resources.datasets.dataset import Dataset
from piste.resources.pipelines.pipeline import Pipeline
from piste.resources.storage import Stage
from piste.sql.quoting import parse_name, qualified


class Replication(Pipeline):
    """Rolls up the change records that `piste.dynamodb.handler` writes to the dataset's bucket, or to its `location`.

    `tables` maps each DynamoDB table's name to its entity. The trigger is the end of each `window` by default.
    """

    @refusing_secrets
    def __init__(
        self,
        name: str,
        *,
        dataset: Dataset,
        tables: Mapping[str, Entity | str],
        location: str | None = None,
        window: timedelta = timedelta(minutes=60),
        lease: timedelta = timedelta(minutes=15),
        set_aside: bool = False,
        trigger: Trigger | None = None,
        warehouse: Input[str] | None = None,
        retries: Input[int] = 0,
        timeout: Input[timedelta] | None = None,
        error_integration: Input[str] | None = None,
        success_integration: Input[str] | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise DeclarationError(f"Replication {name!r}: dataset= takes a Dataset of this program, not its handle")
        site = dataset.site
        if not site.declared.create_entities:
            raise DeclarationError(
                f"Replication {name!r}: it adds tables to its dataset, which create_entities= forbids"
            )
        replication = declared.Replication(
            name, dataset=site.layout, tables=tables, location=location, window=window, lease=lease, set_aside=set_aside
        )
        stage = _stage(replication, site.stages)
        shared = [
            site.own_table(parse_name(table)[-1], columns, allow_data_loss=table == own.LOCK)
            for table, columns in own.COLUMNS.items()
        ]
        self._needs = [site.stages[stage], *site.tables, *shared]
        self._reader, self._databases = site.reader, site.cloned
        self._rejects = [site.own_table(parse_name(own.REJECTS)[-1], own.COLUMNS[own.REJECTS])]
        super().__init__(
            name,
            steps=[
                declared.Rollup(
                    "rollup",
                    replication=replication,
                    stage=qualified(SHARED_SCHEMA, stage),
                    protection=protection_of_writers(site.declared),
                )
            ],
            database=site.database,
            warehouse=site.warehouse if warehouse is None else warehouse,
            role=site.deployer,
            runner=site.runner,
            trigger=replication.trigger if trigger is None else trigger,
            parameters=replication.parameters,
            retries=retries,
            timeout=timeout,
            suspend_after_failures=0,  # each refusal is a failure, and a retry alone should end them
            error_integration=error_integration,
            success_integration=success_integration,
            opts=opts,
        )


def _stage(replication: declared.Replication, stages: Mapping[str, Stage]) -> str:
    location = replication.location
    for stage in stages:
        if stage == DEFAULT_STAGE if location is None else stage in (location.strip('"'), location.upper()):
            return stage
    others = ", ".join(stage.lower() for stage in stages if stage != DEFAULT_STAGE)
    lacks = "no bucket=" if location is None else f"no location {location!r}"
    fix = f"pass location=, one of: {others}" if others else "give it the URL that the Lambda writes to"
    raise DeclarationError(f"Replication {replication.name!r}: its dataset has {lacks}; {fix}")
