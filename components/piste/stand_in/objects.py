"""Databases, warehouses, roles, service users and storage integrations."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from piste.declare.platform import warehouse_size
from piste.provider.account import Account, Row
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.roles import rows_if_seen
from piste.sql.quoting import identifier, literal, literals
from piste.stand_in.base import Name, Properties, Resource

_EXISTS = 2002  # Snowflake's error code

_Size = Annotated[str, AfterValidator(warehouse_size)]
_OneLine = Annotated[str, Field(pattern=r"^\S+$")]


class AccountObject(Resource):
    """An object with a name, whose other inputs are the SQL properties of the same names."""

    keyword: ClassVar[str]
    constants: ClassVar[tuple[str, ...]] = ()
    fixed: ClassVar[tuple[str, ...]] = ()  # fields that replace it
    at_creation: ClassVar[tuple[str, ...]] = ()  # fields that matter only then

    name: Name
    comment: str | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        aliases = {name: str(field.alias) for name, field in cls.model_fields.items()}
        cls.altered_in_place = frozenset(aliases[name] for name in aliases if name not in cls.fixed)
        cls.ignored_after_creation = frozenset(aliases[name] for name in cls.at_creation)

    @property
    def id(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        return f"{self.keyword} {identifier(self.name)}"

    @property
    def scope(self) -> str:
        """The IN of SHOW."""
        return ""

    @property
    def plural(self) -> str:
        return f"{self.keyword}S"

    def clauses(self) -> list[str]:
        """What CREATE has between the name and the settings."""
        return list(self.constants)

    def settings(self) -> dict[str, str]:
        """Each SQL property's value, as SQL."""
        values = self.model_dump(exclude_none=True, exclude={"name", *self.at_creation})
        return {field.upper(): _sql(value) for field, value in values.items()}

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        """The live values of its fields, other than the comment."""
        return {}

    def create(self, account: Account) -> None:
        self._create(account, self.settings())

    def read(self, account: Account) -> Self | None:
        pattern = literal(re.sub(r"\W", "_", self.name, flags=re.ASCII))
        for row in rows_if_seen(account, f"SHOW {self.plural} LIKE {pattern} {self.scope}".strip()):
            if row["name"] == self.name:
                live = {field: value for field, value in self.found(account, row).items() if self._sets(field)}
                return self.model_copy(update={"comment": row["comment"] or None, **live})
        return None

    def update(self, account: Account, old: Self) -> None:
        was, now = old.settings(), self.settings()
        changed = {key: value for key, value in now.items() if was.get(key) != value}
        statements = [f"ALTER {old.address} RENAME TO {identifier(self.name)}"] * (old.name != self.name)
        if changed:
            statements.append(f"ALTER {self.address} SET {' '.join(_assignments(changed))}")
        if removed := sorted(was.keys() - now.keys()):
            statements.append(f"ALTER {self.address} UNSET {', '.join(removed)}")
        account.run(statements)

    def delete(self, account: Account) -> None:
        account.run([f"DROP {self.keyword} IF EXISTS {self.address.removeprefix(self.keyword).strip()}"])

    def computed(self, account: Account) -> Properties:
        return {"fullyQualifiedName": f'"{self.name}"'}

    def _create(self, account: Account, settings: dict[str, str]) -> None:
        try:
            account.run([" ".join([f"CREATE {self.address}", *self.clauses(), *_assignments(settings)])])
        except StatementFailed as error:
            if error.code != _EXISTS:
                raise
            adopting = (
                "If a destroy kept it, pass adopt=True. Otherwise declare" if self.imported(self.id) else "Declare"
            )
            raise DeployError(
                f"{self.keyword.lower()} {self.name} already exists. {adopting} another name, such as one with the "
                "stack's in it, or pass this one as an existing object"
            ) from None

    def _sets(self, field: str) -> bool:
        return getattr(self, field) is not None


class AccountRole(AccountObject):
    keyword = "ROLE"

    @classmethod
    def imported(cls, identity: str) -> Self:
        return cls(name=identity)


class Database(AccountObject):
    keyword = "DATABASE"
    at_creation = ("drop_public_schema_on_creation",)

    drop_public_schema_on_creation: bool | None = None

    @classmethod
    def imported(cls, identity: str) -> Self:
        return cls(name=identity)

    def create(self, account: Account) -> None:
        super().create(account)
        if self.drop_public_schema_on_creation:
            account.run([f"DROP SCHEMA IF EXISTS {identifier(self.name)}.PUBLIC"])


class Warehouse(AccountObject):
    keyword = "WAREHOUSE"
    at_creation = ("initially_suspended",)

    warehouse_size: _Size | None = None
    auto_suspend: int | None = None
    auto_resume: Literal["true", "false"] | None = None
    initially_suspended: bool | None = None
    generation: Literal["1", "2"] | None = None
    enable_query_acceleration: Literal["true", "false"] | None = None

    def settings(self) -> dict[str, str]:
        flags = {"AUTO_RESUME": self.auto_resume, "ENABLE_QUERY_ACCELERATION": self.enable_query_acceleration}
        return super().settings() | {name: flag.upper() for name, flag in flags.items() if flag}

    def create(self, account: Account) -> None:
        self._create(account, self.settings() | {"INITIALLY_SUSPENDED": literal(bool(self.initially_suspended))})

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        return {
            "warehouse_size": warehouse_size(shown["size"]),
            "auto_suspend": int(shown["auto_suspend"] or 0),
            "auto_resume": str(shown["auto_resume"]).lower(),
            "generation": shown["generation"],
            "enable_query_acceleration": str(shown["enable_query_acceleration"]).lower(),
        }


class ServiceUser(AccountObject):
    keyword = "USER"
    constants = ("TYPE = SERVICE",)

    rsa_public_key: _OneLine | None = None
    rsa_public_key2: _OneLine | None = None
    default_role: Name | None = None
    default_warehouse: Name | None = None
    default_secondary_roles_option: Literal["NONE", "ALL"] | None = None

    def settings(self) -> dict[str, str]:
        settings = super().settings()
        if second := settings.pop("RSA_PUBLIC_KEY2", None):
            settings["RSA_PUBLIC_KEY_2"] = second
        if settings.pop("DEFAULT_SECONDARY_ROLES_OPTION", None):
            settings["DEFAULT_SECONDARY_ROLES"] = "('ALL')" if self.default_secondary_roles_option == "ALL" else "()"
        names = {"DEFAULT_ROLE": self.default_role, "DEFAULT_WAREHOUSE": self.default_warehouse}
        return settings | {key: identifier(name) for key, name in names.items() if name}

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        rows = account.query(f"DESCRIBE {self.address}")
        described = {row["property"]: row["value"] for row in rows if row["value"] not in ("null", "")}
        return {
            "rsa_public_key": described.get("RSA_PUBLIC_KEY"),
            "rsa_public_key2": described.get("RSA_PUBLIC_KEY_2"),
            "default_role": described.get("DEFAULT_ROLE"),
            "default_warehouse": described.get("DEFAULT_WAREHOUSE"),
            "default_secondary_roles_option": "ALL"
            if "ALL" in str(described.get("DEFAULT_SECONDARY_ROLES"))
            else "NONE",
        }


class StorageIntegrationAws(AccountObject):
    keyword = "STORAGE INTEGRATION"
    constants = ("TYPE = EXTERNAL_STAGE",)
    fixed = ("name", "storage_provider")

    enabled: bool
    storage_provider: Literal["S3", "S3GOV", "S3CHINA"]
    storage_aws_role_arn: str
    storage_aws_external_id: str | None = None
    storage_allowed_locations: list[str]

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        described = self._described(account)
        locations, declared = described["STORAGE_ALLOWED_LOCATIONS"].split(","), self.storage_allowed_locations
        return {
            "enabled": described["ENABLED"] == "true",
            "storage_aws_role_arn": described["STORAGE_AWS_ROLE_ARN"],
            "storage_aws_external_id": described["STORAGE_AWS_EXTERNAL_ID"],
            "storage_allowed_locations": declared if {*declared} == {*locations} else locations,
        }

    def computed(self, account: Account) -> Properties:
        described = self._described(account)
        trust = {
            "iamUserArn": described["STORAGE_AWS_IAM_USER_ARN"],
            "externalId": described["STORAGE_AWS_EXTERNAL_ID"],
        }
        return super().computed(account) | {"describeOutputs": [trust]}

    def _described(self, account: Account) -> dict[str, str]:
        return {row["property"]: row["property_value"] for row in account.query(f"DESCRIBE {self.address}")}


def _sql(value: Any) -> str:
    return f"({literals(value)})" if isinstance(value, list) else literal(value)


def _assignments(settings: dict[str, str]) -> list[str]:
    return [f"{key} = {value}" for key, value in settings.items()]
