"""What lives outside a schema, as `pulumi_snowflake` resources.

That provider puts every name in quotes, so it is given stored names, while Piste's resources take names as SQL.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pulumi
from pulumi import Input, Output, ResourceOptions
from pulumi.runtime.config import is_config_secret
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import get_monitor

from piste.connection.identity import DEPLOYED_TO
from piste.connection.official import OFFICIAL_KEYS
from piste.contract.hashing import short_hash
from piste.declare.platform import S3Access, ServiceUser, Warehouse, account_name
from piste.declare.secrets import converted, fit_for_an_id, kept_secret
from piste.specs.base import ACCOUNT_GUARD, CHECK_ACCOUNT, CLONE, GUARDED_CONFIG
from piste.specs.grants import READABLE
from piste.sql.quoting import identifier

_PROVIDERS = {"aws-us-gov": "S3GOV", "aws-cn": "S3CHINA"}


@dataclass(frozen=True)
class Named:
    """Something in the account. It is `ours` if this component makes it."""

    stored: Output[str]
    ours: bool

    @property
    def sql(self) -> Output[str]:
        return self.stored.apply(identifier)


@dataclass(frozen=True)
class Integration(Named):
    iam_user_arn: Output[str]
    external_id: Output[str]

    @property
    def trust_policy(self) -> Output[str]:
        """The JSON for the IAM role's `assume_role_policy`."""
        return Output.all(self.iam_user_arn, self.external_id).apply(lambda known: _trust_policy(*known))


def existing(name: Input[str]) -> Named:
    """Something that is already there, by its name as SQL."""
    return Named(
        converted(Output.from_input(name), account_name, "the name of a database, warehouse or role"), ours=False
    )


class AccountObjects:
    """Makes the children of one component. Their labels are in users' state: changing one replaces the child."""

    def __init__(self, parent: pulumi.Resource, prefix: str) -> None:
        import pulumi_snowflake  # which takes seconds, so programs without a platform do not wait for it

        self._sdk, self._parent, self._prefix = pulumi_snowflake, parent, prefix
        self._comment = f"Made by Piste for {prefix}"
        self._made: list[pulumi.Resource] = []
        self.account: Output[str | None] = Output.from_input(self._checked_account())

    async def _checked_account(self) -> str | None:
        """The account's name, once the provider has found it to be the stack's own. Every child waits for that."""
        if pulumi.runtime.is_dry_run() or not self._uses_stacks_account():
            return None
        arguments = {"urn": await self._parent.urn.future(), **_official_config()}
        answer = await pulumi.runtime.invoke_async(CHECK_ACCOUNT, arguments, pulumi.InvokeOptions(parent=self._parent))
        found: dict[str, str] = answer or {}
        if "refusal" in found:
            raise pulumi.RunError(f"{self._prefix!r} was not deployed: {found['refusal']}")
        return found.get(DEPLOYED_TO)

    def _uses_stacks_account(self) -> bool:
        """Mocks reach none, and the settings of a program's own provider are not the stack's."""
        own_provider = self._parent.get_provider("snowflake:index/database:Database")
        return not (own_provider or isinstance(get_monitor(), MockMonitor))

    def guard(self, *, is_clone: bool = False) -> None:
        """Comes last. Keeps a refresh, a destroy or the component's removal from reaching another account."""
        if self._uses_stacks_account():
            config = _official_config()
            is_secret = any(is_config_secret(f"snowflake:{name}") for name in config)
            inputs = {GUARDED_CONFIG: Output.secret(config) if is_secret else config, CLONE: is_clone or None}
            options = ResourceOptions(parent=self._parent, depends_on=list(self._made))
            pulumi.CustomResource(ACCOUNT_GUARD, f"{self._prefix}-account", inputs, options)

    def after_all(self, value: Input[Any]) -> Output[Any]:
        """The value, for resources that must come after everything made so far, and go before it."""
        return _after(value, self._made)

    def add(self, resource: pulumi.Resource) -> None:
        """One of another provider, for `after_all` to wait for."""
        self._made.append(resource)

    def database(self, name: str, *, allow_data_loss: bool = False, adopt: bool = False, cloned: bool = False) -> Named:
        """The administrator would own PUBLIC, so it is left for the deployer to make when it is needed."""
        keeping = _keeping(name, allow_data_loss or cloned, adopt and not cloned)
        # Under one label, adding clone_of= to a live stack would make its database one that a destroy drops.
        label = "cloned-database" if cloned else "database"
        return self._named(self._sdk.Database, label, name, keeping, drop_public_schema_on_creation=True)

    def warehouse(self, name: str, declared: Warehouse) -> Named:
        """Snowflake would make a Gen2. Acceleration is an Enterprise feature, so it is named only when asked for."""
        accelerated = declared.query_acceleration
        return self._named(
            self._sdk.Warehouse,
            "warehouse",
            name,
            warehouse_size=declared.size,
            auto_suspend=int(declared.auto_suspend.total_seconds()),
            auto_resume="true",
            initially_suspended=True,
            generation=str(declared.generation),
            enable_query_acceleration=None if accelerated is None else str(accelerated).lower(),
        )

    def role(self, label: str, name: str, *, keep: bool = False, adopt: bool = False) -> Named:
        return self._named(self._sdk.AccountRole, label, name, _keeping(name, not keep, adopt))

    def service_user(self, name: str, declared: ServiceUser, role: Named, warehouse: Named) -> Named:
        user = self._named(
            self._sdk.ServiceUser,
            "service-user",
            name,
            rsa_public_key=declared.public_key,
            rsa_public_key2=declared.second_public_key,
            default_role=role.stored,
            default_warehouse=warehouse.stored,
            default_secondary_roles_option="NONE",
        )
        names = self._granted("service-user-role", role_name=role.stored, user_name=user.stored)
        self._make(self._sdk.GrantAccountRole, "service-user-role", **names)
        return user

    def storage_integration(self, name: str, access: S3Access) -> Integration:
        """Makes the integration, with an external id from its name: Snowflake would pick a new one each time."""
        external_id = access.external_id or f"piste-{short_hash(name, 32)}"
        made = self._make(
            self._sdk.StorageIntegrationAws,
            "storage",
            name=name,
            comment=self._comment,
            enabled=True,
            storage_provider=Output.concat(access.role_arn).apply(_storage_provider),
            storage_aws_role_arn=access.role_arn,
            storage_aws_external_id=external_id,
            storage_allowed_locations=list(access.locations),
        )
        user = made.describe_outputs.apply(lambda described: described[0].iam_user_arn)
        return Integration(_after(name, [made]), True, user, Output.from_input(external_id))

    def grant_role(self, label: str, role: Named, to: Named, *, keep: bool = False) -> None:
        options = ResourceOptions(retain_on_delete=keep)
        names = self._granted(label, role_name=role.stored, parent_role_name=to.stored)
        self._make(self._sdk.GrantAccountRole, label, options, **names)

    def grant_on_account(self, label: str, role: Named, privileges: Sequence[str]) -> None:
        self._grant(label, role, privileges, None, on_account=True)

    def grant(
        self,
        label: str,
        role: Named,
        privileges: Sequence[str],
        kind: Literal["DATABASE", "WAREHOUSE", "INTEGRATION"],
        target: Named,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        on = {"object_type": kind, "object_name": target.stored}
        self._grant(label, role, privileges, target, after, on_account_object=on)

    def grant_deploying(self, deployer: Named, database: Named, *, inherits_usage: bool = False) -> None:
        """It may pass USAGE on, for `grants=`.

        An older stack's first grant has USAGE too, and revokes it when updated, so the second comes after that.
        Unless the deployer `inherits_usage` meanwhile, the first stays as it is: runs would fail in between.
        """
        on: dict[str, Any] = {"on_account_object": {"object_type": "DATABASE", "object_name": database.stored}}
        ignored = None if inherits_usage else ["privileges"]
        first = self._grant("deployer-database", deployer, ["CREATE SCHEMA"], database, ignored=ignored, **on)
        self._grant("deployer-database-usage", deployer, ["USAGE"], database, [first], with_grant_option=True, **on)

    def grant_in(
        self,
        label: str,
        role: Named,
        privileges: Sequence[str],
        plural: str,
        database: Named,
        *,
        future: bool = True,
        keep: bool = False,
    ) -> None:
        """Grants on the objects to come, and then on those that are there, so that none is missed in between."""
        earlier: list[pulumi.Resource] = []
        for scope in ("future", "all") if future else ("all",):
            on: dict[str, Any] = (
                {"on_schema": {f"{scope}_schemas_in_database": database.stored}}
                if plural == "SCHEMAS"
                else {"on_schema_object": {scope: {"object_type_plural": plural, "in_database": database.stored}}}
            )
            is_kept = keep and scope == "all"
            earlier = [self._grant(f"{label}-{scope}", role, privileges, database, earlier, keep=is_kept, **on)]

    def grant_reading(self, label: str, role: Named, database: Named, *, keep_tables: bool = False) -> None:
        self.grant(f"{label}-database", role, ["USAGE"], "DATABASE", database)
        self.grant_contents(label, role, database, keep_tables=keep_tables)

    def grant_contents(
        self, label: str, role: Named, database: Named, *, future: bool = True, keep_tables: bool = False
    ) -> None:
        self.grant_in(f"{label}-schemas", role, ["USAGE"], "SCHEMAS", database, future=future)
        for plural in READABLE:
            name, keep = f"{label}-{plural.lower().replace(' ', '-')}", keep_tables and plural == "TABLES"
            self.grant_in(name, role, ["SELECT"], plural, database, future=future, keep=keep)

    def grant_cloning(self, cloner: Named, database: Named) -> None:
        """No role holds the cloner, except a clone's deployer while that is being filled."""
        self.grant_reading("cloner", cloner, database)
        self.grant_in("cloner-streams", cloner, ["SELECT"], "STREAMS", database)
        self.grant_in("cloner-sequences", cloner, ["USAGE"], "SEQUENCES", database)

    def grant_reading_files(self, role: Named, database: Named) -> None:
        """READ is for internal stages alone, and does not allow REMOVE."""
        self.grant("file-reader-database", role, ["USAGE"], "DATABASE", database)
        self.grant_in("file-reader-schemas", role, ["USAGE"], "SCHEMAS", database)
        self.grant_in("file-reader-stages", role, ["READ"], "STAGES", database)

    def wait_for(self, check: Output[Any]) -> None:
        """So that a refusal comes before the first change."""
        self.account = Output.all(self.account, Output.unsecret(check)).apply(lambda known: known[0])

    def _grant(
        self,
        label: str,
        role: Named,
        privileges: Sequence[str],
        target: Named | None,
        after: Sequence[pulumi.Resource] = (),
        keep: bool = False,
        ignored: list[str] | None = None,
        **on: Any,
    ) -> pulumi.Resource:
        # Snowflake does not count grants: between two things that others made, another stack may rely on the same one.
        shared = not (role.ours or (target and target.ours))
        options = ResourceOptions(retain_on_delete=shared or keep, depends_on=list(after), ignore_changes=ignored)
        kind = self._sdk.GrantPrivilegesToAccountRole
        names = self._granted(label, account_role_name=role.stored, **on)
        made: pulumi.Resource = self._make(kind, label, options, privileges=list(privileges), **names)
        return made

    def _granted(self, label: str, **names: Any) -> Any:
        """pulumi-snowflake makes a grant's id of all the names in it."""
        subject = f"{self._prefix!r}: the name of a database, warehouse or role in the grant {label!r}"
        return fit_for_an_id(names, subject, "set its config with --plaintext, or pass Output.unsecret(...)")

    def _named(self, kind: Any, label: str, name: str, options: ResourceOptions | None = None, **inputs: Any) -> Named:
        made = self._make(kind, label, options, name=name, comment=self._comment, **inputs)
        return Named(_after(name, [made]), ours=True)

    def _make(self, kind: Any, label: str, options: ResourceOptions | None = None, **inputs: Any) -> Any:
        checked: Output[Sequence[pulumi.Resource]] = self.account.apply(lambda _: [])
        opts = ResourceOptions.merge(ResourceOptions(parent=self._parent, depends_on=checked), options)
        self._made.append(made := kind(f"{self._prefix}-{label}", opts=opts, **kept_secret(inputs)))
        return made


def _official_config() -> dict[str, str]:
    """The `snowflake:` keys that say where that provider logs in."""
    return {name: value for name in OFFICIAL_KEYS if (value := pulumi.runtime.get_config(f"snowflake:{name}"))}


def _after(value: Input[Any], resources: Sequence[pulumi.Resource]) -> Output[Any]:
    """The value, once the resources are made. It waits for URNs, which a preview knows, and not for ids."""
    return Output.all(value, *(resource.urn for resource in resources)).apply(lambda known: known[0])


def _keeping(name: str, droppable: bool, adopt: bool) -> ResourceOptions:
    return ResourceOptions(retain_on_delete=not droppable, import_=name if adopt else None)


def _storage_provider(role_arn: str) -> str:
    return _PROVIDERS.get(role_arn.removeprefix("arn:").partition(":")[0], "S3")


def _trust_policy(user_arn: str, external_id: str) -> str:
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": user_arn},
        "Action": "sts:AssumeRole",
        "Condition": {"StringEquals": {"sts:ExternalId": external_id}},
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})
