"""The component that deploys a dataset, and the resources that only it makes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pulumi
from pulumi import Input, Output, ResourceOptions

from piste.compile.datasets.dataset import compile_dataset, refreshed_tables
from piste.compile.policies.dataset import refuse_open_copies
from piste.contract.datasets.layout import OWN_SCHEMA, SHARED_SCHEMA, DatasetLayout
from piste.contract.datasets.transactions import LOG
from piste.declare.datasets import dataset as declared
from piste.declare.datasets.dataset import Package, Place
from piste.declare.errors import DeclarationError
from piste.declare.platform import S3Access
from piste.declare.secrets import kept_secret, refusing_secrets
from piste.resources.account_objects import AccountObjects
from piste.resources.base import SnowflakeObject
from piste.resources.clones import Clone
from piste.resources.datasets import objects
from piste.resources.datasets.access import add_grants, add_table_grants, make_database, make_integration
from piste.resources.datasets.objects import Planned, resource
from piste.resources.datasets.site import Site
from piste.resources.datasets.transactions import add_transactions
from piste.resources.platform import Platform, original_of_dataset
from piste.resources.storage import FileFormat, Stage
from piste.resources.wiring import wiring
from piste.specs.expected import ExpectedObjectsSpec
from piste.specs.procedure import SESSION_WAREHOUSE
from piste.specs.storage import SchemaSpec
from piste.sql.quoting import identifier, parse_name, qualified


class ExpectedObjects(SnowflakeObject):
    def __init__(self, name: str, *, resource_name: str, opts: ResourceOptions, **fields: Any) -> None:
        super().__init__(ExpectedObjectsSpec, name, fields, resource_name, opts)


class Dataset(pulumi.ComponentResource):
    """Packages of entities with their history, views, functions and procedures, in a database NAME_ENVIRONMENT.

    `database` names an existing one instead. Stages reach `bucket` and `locations` through an integration that is made
    for the IAM role `aws_role`, or through `storage_integration`, or the platform's. `handle` is for clients.
    """

    database: Output[str]
    handle: Output[dict[str, Any]]
    storage_integration: Output[str] | None = None
    iam_user_arn: Output[str] | None = None
    external_id: Output[str] | None = None
    trust_policy: Output[str] | None = None

    @refusing_secrets
    def __init__(
        self,
        name: str,
        packages: Sequence[Package] | Package,
        *,
        platform: Platform | Input[Mapping[str, Any]] | None = None,
        environment: str | None = None,
        database: Input[str] | None = None,
        warehouse: Input[str] | None = None,
        role: Input[str] | None = None,
        runner: Input[str] | None = None,
        reader: Input[str] | None = None,
        bucket: Input[str] | None = None,
        locations: Mapping[str, Input[str]] | None = None,
        aws_role: Input[str] | None = None,
        storage_integration: Input[str] | None = None,
        history: bool = True,
        create_entities: bool = True,
        writable: bool = True,
        allow_data_loss: bool = False,
        adopt: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        dataset = declared.Dataset(
            name,
            packages,  # type: ignore[arg-type]
            environment=pulumi.get_stack() if environment is None else environment,
            database=database if isinstance(database, str) else None,
            bucket=bucket,
            locations=locations or {},
            history=history,
            create_entities=create_entities,
            writable=writable,
            allow_data_loss=allow_data_loss,
            adopt=adopt,
        )
        compiled = compile_dataset(dataset, None if isinstance(database, Output) else dataset.stored_database)
        refuse_open_copies(dataset, compiled)
        cloned = origin = cloner = None
        reads_all = reader
        if platform is not None:
            wired = wiring(platform, f"Dataset {name!r}")
            warehouse, role = _either(warehouse, wired.warehouse), _either(role, wired.deployer)
            reads_all = _either(reader, wired.reads_everything)
            runner, reader = _either(runner, wired.runner), _either(reader, wired.reader)
            if isinstance(platform, Platform) and database is None and create_entities:
                origin, cloner = original_of_dataset(platform, name, dataset.stored_database), platform.cloner
            if origin is None:
                cloned = wired.databases_if_clone(database, f"Dataset {name!r}")
            else:
                names = origin.apply(
                    lambda it: [*parse_name(it["original"] or it["platform"]), dataset.stored_database]
                )
                cloned = Output.unsecret(names)
        self._clone = None if cloned is None else cloned.apply(lambda known: bool(known) or None)  # for each child
        access = _access(dataset, aws_role, storage_integration)
        if dataset.stage_urls and not access:
            storage_integration = _integration_of(dataset, platform, storage_integration)
        super().__init__("piste:index:Dataset", name, None, opts)

        own_database, integration = database is None, f"{dataset.default_database}_S3"
        database = _either(database, identifier(dataset.stored_database))
        storage_integration = identifier(integration) if access else storage_integration
        if create_entities and (own_database or access):
            made = AccountObjects(self, name)
            if origin is not None:
                made.wait_for(origin)
            if own_database:
                keeping = {"allow_data_loss": allow_data_loss, "adopt": adopt, "cloned": origin is not None}
                database = make_database(made, dataset.stored_database, role, runner, reads_all, cloner, **keeping)
            if origin is not None:
                source = {
                    "original": origin["original"],
                    "cloner": origin["cloner"],
                    "audit": qualified(OWN_SCHEMA, LOG),
                }
                made.add(
                    Clone(name, self, warehouse, database=made.after_all(database), role=role, reader=reader, **source)
                )
            if access:
                s3 = make_integration(made, integration, access, role)
                self.iam_user_arn, self.external_id, self.trust_policy = (
                    s3.iam_user_arn,
                    s3.external_id,
                    s3.trust_policy,
                )
            made.guard()
            database = made.after_all(database)
        self.storage_integration = None if storage_integration is None else Output.from_input(storage_integration)

        entities = (*dataset.entities.values(), *refreshed_tables(compiled))
        layout = DatasetLayout(name, entities, environment=dataset.stored_environment, writable=writable)
        self.site = Site(
            self, dataset, layout, database, warehouse, deployer=role, runner=runner, reader=reader, cloned=cloned
        )
        storage = list(objects.storage(dataset, layout.environment, storage_integration))
        planned = [*objects.tables(dataset), *objects.derived(dataset, compiled, warehouse)]
        if create_entities:
            children = self._deploy(storage, planned, reads_all, own_database)
        else:
            children = [self._expect([*storage, *planned])]
        # A URN, unlike an id, is known in a preview, and still makes whatever uses these wait.
        self.database = Output.all(database, *(child.urn for child in children)).apply(lambda known: known[0])
        self.handle = Output.all(self.database, warehouse).apply(
            lambda known: replace(layout, database=parse_name(known[0])[0], warehouse=known[1]).handle()
        )
        self.register_outputs({"handle": kept_secret(self.handle)})

    def _deploy(
        self, storage: list[Planned], planned: list[Planned], reader: Input[str] | None, own_database: bool
    ) -> list[pulumi.Resource]:
        site = self.site
        for package in site.declared.packages:
            site.schema(package.schema, package.comment)
        file_format, *stages = storage
        site.file_format = FileFormat(**site.within(*file_format.place, "format"), **file_format.fields)
        for stage in stages:
            # The bucket may be the original's, so a clone's stages are internal.
            bucket = {name: site.unless_clone(stage.fields[name], None) for name in ("url", "storage_integration")}
            place = site.within(*stage.place, "stage", [site.file_format])
            site.stages[stage.place[1]] = Stage(**place, **stage.fields | bucket)
        objects: dict[Place, SnowflakeObject] = {}
        for each in planned:
            place = site.within(*each.place, each.spec.kind.lower(), [objects[need] for need in each.after])
            objects[each.place] = resource(each, place)
        site.tables += [each for each in objects.values() if each.keyword == "TABLE"]
        api = add_transactions(site)
        grants = [
            *add_grants(site, objects, api, reader, reader_has_database=own_database),
            *add_table_grants(site, planned, objects),
        ]
        return [*site.schemas.values(), site.file_format, *site.stages.values(), *objects.values(), *api, *grants]

    def _expect(self, planned: Iterable[Planned]) -> ExpectedObjects:
        site, objects = self.site, {}
        for package in site.declared.packages:
            objects[f"{SchemaSpec.kind} {qualified(package.schema)}"] = {"name": qualified(package.schema)}
        for each in planned:
            if each.fields.get("code"):
                raise DeclarationError(
                    f"Function {qualified(*each.place)}: code= is uploaded, and create_entities=False makes nothing; "
                    "pass its source as python="
                )
            given = {name: value for name, value in each.fields.items() if value is not None}
            fields = {name: value for name, value in given.items() if name != SESSION_WAREHOUSE}
            objects[f"{each.spec.kind} {qualified(*each.place)}"] = {"name": qualified(*each.place), **fields}
            if each.place[0] != SHARED_SCHEMA:
                objects[f"{SchemaSpec.kind} {qualified(each.place[0])}"] = {"name": qualified(each.place[0])}
        inputs = {label: Output.json_dumps(fields) for label, fields in objects.items()}
        return ExpectedObjects("expected", database=site.database, objects=inputs, **site.child("expected"))


def _either(given: Input[str] | None, otherwise: Any) -> Any:
    return otherwise if given is None else given


def _access(dataset: declared.Dataset, aws_role: Any, integration: Input[str] | None) -> S3Access | None:
    if aws_role is None:
        return None
    if integration is not None or not dataset.stage_urls:
        raise DeclarationError(
            f"Dataset {dataset.name!r}: aws_role= makes a storage integration for bucket= and locations=; "
            "pass one of those, and no storage_integration="
        )
    return S3Access(aws_role, list(dataset.stage_urls.values()))


def _integration_of(dataset: declared.Dataset, platform: Any, given: Input[str] | None) -> Input[str]:
    def required(name: Input[str] | None) -> Input[str]:
        if name is None:
            raise DeclarationError(
                f"Dataset {dataset.name!r}: its stages need a way into the bucket; pass aws_role= with an IAM role's "
                "ARN, or storage_integration=, or a platform that has storage="
            )
        return name

    if given is None and isinstance(platform, Output | Mapping):
        handle: Output[Any] = Output.from_input(platform)
        return handle.apply(lambda known: required((known or {}).get("storage_integration")))
    return required(_either(given, getattr(platform, "storage_integration", None)))
