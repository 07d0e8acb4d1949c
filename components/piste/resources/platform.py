"""The component that makes an environment: a database, a warehouse, and roles with the least grants."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pulumi
from pulumi import Input, Output, ResourceOptions

from piste.connection.identity import DEPLOYED_TO
from piste.declare import platform as declared
from piste.declare.errors import DeclarationError
from piste.declare.platform import S3Access, ServiceUser, Warehouse
from piste.declare.secrets import kept_secret, refusing_secrets
from piste.resources.account_objects import AccountObjects, Named, existing
from piste.resources.base import SnowflakeObject
from piste.resources.clones import Clone, original_handle
from piste.specs.clones import SAME_DATABASE
from piste.specs.grants import SchemaReaderSpec
from piste.sql.quoting import identifier, parse_name

HANDLE_FORMAT = 1


WIRED = ("database", "warehouse", "deployer", "runner", "reader")
_OPTIONAL = (
    "reader_schemas",
    "cloner",
    "file_reader",
    "clone_of",
    "service_user",
    "storage_integration",
    "iam_user_arn",
    "external_id",
    "trust_policy",
)


class SchemaReader(SnowflakeObject):
    """Keeps a platform's reader to its `reader_schemas`."""

    def __init__(self, resource_name: str, fields: Mapping[str, Any], opts: ResourceOptions) -> None:
        super().__init__(SchemaReaderSpec, "reader", fields, resource_name, opts)


class Platform(pulumi.ComponentResource):
    """A database NAME, a warehouse NAME_WH, and the roles NAME_DEPLOYER, NAME_RUNNER and NAME_READER.

    A name given for any of those uses an existing one. The deployer owns what is in the database, holds the existing
    `deployer_roles`, and tasks run as it; the runner operates pipelines; the reader reads all, or `reader_schemas`.
    The database and the deployer outlive their declaration unless
    `allow_data_loss` is set, and `adopt` takes them back. `handle` holds every output, for other stacks.
    With `clone_of`, the handle of a platform that has `allow_clones`, it starts from a clone of that one's database.
    """

    database: Output[str]
    warehouse: Output[str]
    deployer: Output[str]
    runner: Output[str]
    reader: Output[str]
    reader_schemas: Output[list[str]] | None = None
    cloner: Output[str] | None = None
    file_reader: Output[str] | None = None
    clone_of: Output[str] | None = None
    service_user: Output[str] | None = None
    storage_integration: Output[str] | None = None
    iam_user_arn: Output[str] | None = None
    external_id: Output[str] | None = None
    trust_policy: Output[str] | None = None
    handle: Output[dict[str, Any]]

    @refusing_secrets
    def __init__(
        self,
        name: str,
        *,
        database: Input[str] | None = None,
        warehouse: Input[str] | Warehouse | None = None,
        deployer: Input[str] | None = None,
        deployer_roles: Sequence[str] = (),
        runner: Input[str] | None = None,
        reader: Input[str] | None = None,
        reader_schemas: Sequence[str] | None = None,
        admin_role: Input[str] | None = "SYSADMIN",
        serverless: bool = False,
        service_user: ServiceUser | None = None,
        storage: S3Access | None = None,
        allow_data_loss: bool = False,
        adopt: bool = False,
        allow_clones: bool | Literal["with files"] = False,
        clone_of: Input[Mapping[str, Any]] | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        self._declared = platform = declared.Platform(
            name=name,
            database=database,
            warehouse=Warehouse() if warehouse is None else warehouse,
            deployer=deployer,
            deployer_roles=deployer_roles,
            runner=runner,
            reader=reader,
            reader_schemas=reader_schemas,
            admin_role=admin_role,
            serverless=serverless,
            service_user=service_user,
            storage=storage,
            allow_data_loss=allow_data_loss or clone_of is not None,
            adopt=adopt,
            allow_clones=allow_clones,
            is_clone=clone_of is not None,
        )
        original = None if clone_of is None else original_handle(clone_of, f"Platform {name!r}", self._checked_original)
        super().__init__("piste:index:Platform", name, None, opts)
        self._made = made = AccountObjects(self, name)
        if original is not None:
            made.wait_for(original)
        named = {"database": self._database(), "warehouse": self._warehouse(), **self._roles()}
        self._grant(**named)
        if allow_clones:
            named["cloner"] = made.role("cloner", platform.stored_name("cloner"))
            made.grant_cloning(named["cloner"], named["database"])
        if allow_clones == "with files":
            named["file_reader"] = made.role("file-reader", platform.stored_name("file_reader"))
            made.grant_reading_files(named["file_reader"], named["database"])
        if service_user:
            role, user = named[service_user.role], platform.stored_name("service")
            named["service_user"] = made.service_user(user, service_user, role, named["warehouse"])
        if storage:
            named["storage_integration"] = s3 = made.storage_integration(platform.stored_name("s3"), storage)
            made.grant("deployer-storage", named["deployer"], ["USAGE"], "INTEGRATION", s3)
            self.iam_user_arn, self.external_id, self.trust_policy = s3.iam_user_arn, s3.external_id, s3.trust_policy
        if original is not None:
            self.clone_of = original["database"]
            place = {"database": "database", "role": "deployer", "reader": "reader"}
            own = {field: made.after_all(named[label].sql) for field, label in place.items()}
            roles = {"cloner": original["cloner"], "file_reader": original.apply(lambda it: it.get("file_reader"))}
            made.add(Clone(name, self, named["warehouse"].sql, original=self.clone_of, **roles, **own))
        if platform.reader_schemas is not None:
            self._limit_reader(platform.reader_schemas, named)
            self.reader_schemas = Output.from_input(list(platform.reader_schemas))
        made.guard(is_clone=platform.is_clone)
        for output, each in named.items():
            setattr(self, output, made.after_all(each.sql))
        outputs = {key: value for key in (*WIRED, *_OPTIONAL) if (value := getattr(self, key)) is not None}
        self._original = original
        self._datasets: dict[str, str] = {}  # the databases that datasets of this program make for themselves
        if allow_clones:  # an output is worked out only after the program's own code has run to its end
            outputs["datasets"] = Output.from_input(None).apply(lambda _: self._datasets)
        self.handle = Output.from_input({"format": HANDLE_FORMAT, "name": name, **outputs})
        self.register_outputs({"handle": kept_secret(self.handle), DEPLOYED_TO: made.account})

    def _checked_original(self, given: object) -> Mapping[str, Any]:
        subject = f"Platform {self._declared.name!r}"
        handle = checked_platform(given, f"{subject}: clone_of=")
        if parse_name(handle["database"]) == (self._declared.stored_name(),):
            raise DeclarationError(f"{subject}: {SAME_DATABASE}; put the stack's name in the platform's")
        if not handle.get("cloner"):
            raise DeclarationError(
                f"{subject}: the platform in clone_of= does not allow clones; "
                "its owner can deploy it with allow_clones=True"
            )
        return handle

    def _database(self) -> Named:
        platform = self._declared
        if platform.database is not None:
            return existing(platform.database)
        name = platform.stored_name()
        keeping = {"allow_data_loss": platform.allow_data_loss, "adopt": platform.adopt, "cloned": platform.is_clone}
        return self._made.database(name, **keeping)

    def _warehouse(self) -> Named:
        warehouse = self._declared.warehouse
        if isinstance(warehouse, Warehouse):
            return self._made.warehouse(self._declared.stored_name("wh"), warehouse)
        return existing(warehouse)

    def _roles(self) -> dict[str, Named]:
        """Each new role is granted to the one above. An existing role is granted to none: it may hold anything."""
        platform, roles = self._declared, {}
        above = None if platform.admin_role is None else existing(platform.admin_role)
        for label in ("deployer", "runner", "reader"):
            if (given := getattr(platform, label)) is not None:
                role = existing(given)
            else:
                # Dropping a role hands what it owns to the administrator, where a later deploy could not reach it.
                owns = label == "deployer"
                keep = owns and not platform.allow_data_loss
                role = self._made.role(label, platform.stored_name(label), keep=keep, adopt=owns and platform.adopt)
                if above:
                    self._made.grant_role(f"{label}-above", role, above, keep=keep)
            roles[label] = above = role
        return roles

    def _grant(self, database: Named, warehouse: Named, deployer: Named, runner: Named, reader: Named) -> None:
        made = self._made
        made.grant_deploying(deployer, database, inherits_usage=deployer.ours and runner.ours)
        made.grant("deployer-warehouse", deployer, ["USAGE"], "WAREHOUSE", warehouse)
        made.grant_on_account("deployer-tasks", deployer, ["EXECUTE TASK"])
        for role in dict.fromkeys(self._declared.deployer_roles):
            # An existing deployer may have had it before.
            made.grant_role(f"deployer-holds-{role}", existing(identifier(role)), deployer, keep=not deployer.ours)
        if self._declared.serverless:
            made.grant_on_account("deployer-serverless", deployer, ["EXECUTE MANAGED TASK"])
        made.grant_in("runner-tasks", runner, ["MONITOR", "OPERATE"], "TASKS", database)
        is_limited = self._declared.reader_schemas is not None
        if is_limited or not reader.ours:
            made.grant("runner-warehouse", runner, ["USAGE"], "WAREHOUSE", warehouse)
            # When the reader reads it all again, the runner must not lose what its pipelines have granted it.
            made.grant_reading("runner", runner, database, keep_tables=reader.ours)
        made.grant("reader-warehouse", reader, ["USAGE"], "WAREHOUSE", warehouse)
        if not is_limited:
            made.grant_reading("reader", reader, database)
        else:
            # Pulumi deletes last, so taking these out would revoke the chosen schemas too. The limit undoes them.
            # And made again when it ends, they would reach the tables of rejected values.
            made.grant_contents("reader", reader, database, future=False)

    def _limit_reader(self, schemas: Sequence[str], named: Mapping[str, Named]) -> None:
        """A new reader can use the database only once it is limited."""
        fields = {
            "database": self._made.after_all(named["database"].sql),
            "to": named["reader"].sql,
            "owner": named["deployer"].sql,
            "schemas": list(schemas),
            "others": [named[label].sql for label in ("runner", "cloner") if label in named],
        }
        label, options = f"{self._declared.name}-reader-limit", ResourceOptions(parent=self)
        self._made.add(limit := SchemaReader(label, fields, options))
        self._made.grant("reader-database", named["reader"], ["USAGE"], "DATABASE", named["database"], [limit])


def original_of_dataset(platform: Platform, name: str, database: str) -> Output[dict[str, Any]] | None:
    """Notes a dataset that makes its own database. In a clone, gives the `original` of that and its `cloner`."""
    platform._datasets[name] = identifier(database)

    def found(handle: Mapping[str, Any]) -> dict[str, Any]:
        original = (handle.get("datasets") or {}).get(name)
        if original == identifier(database):
            raise DeclarationError(f"Dataset {name!r}: {SAME_DATABASE}; give it another environment=")
        return {"original": original, "cloner": handle["cloner"], "platform": handle["database"]}

    return None if platform._original is None else platform._original.apply(found)


def checked_platform(handle: object, subject: str) -> Mapping[str, Any]:
    """Refuses what is not a platform's handle. A handle may be secret, so no error shows it."""
    if not isinstance(handle, Mapping) or not {"format", *WIRED} <= handle.keys():
        raise DeclarationError(
            f"{subject} is {'empty' if handle is None else 'not the handle of a Platform'}; export "
            "`platform.handle` from the other stack, deploy that stack first, and check the output's name"
        )
    if handle["format"] > HANDLE_FORMAT:
        raise DeclarationError(f"{subject} was deployed by a later release; upgrade Piste")
    return handle
