"""Grants of roles and of privileges."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from piste.provider.account import Account
from piste.provider.roles import is_role, rows_if_seen, run_if_seen
from piste.sql.quoting import identifier
from piste.stand_in.base import Block, FullName, Keywords, Name, Resource, SchemaName, full_name_sql
from piste.stand_in.objects import AccountRole


class GrantAccountRole(Resource):
    role_name: Name
    parent_role_name: Name | None = None
    user_name: Name | None = None

    @model_validator(mode="after")
    def _has_one_grantee(self) -> Self:
        _exactly_one(self, "parent_role_name", "user_name")
        return self

    @property
    def id(self) -> str:
        return "|".join((self.role_name, *self._grantee))

    def create(self, account: Account) -> None:
        account.run([f"GRANT ROLE {identifier(self.role_name)} TO {' '.join(self._grantee)}"])

    def read(self, account: Account) -> Self | None:
        kind, name = self._grantee
        rows = rows_if_seen(account, f"SHOW GRANTS OF ROLE {identifier(self.role_name)}")
        return self if any(row["granted_to"] == kind and is_role(row["grantee_name"], name) for row in rows) else None

    def delete(self, account: Account) -> None:
        run_if_seen(account, f"REVOKE ROLE {identifier(self.role_name)} FROM {' '.join(self._grantee)}")

    @property
    def _grantee(self) -> tuple[str, str]:
        return "USER" if self.user_name else "ROLE", identifier(str(self.user_name or self.parent_role_name))


class OnAccountObject(Block):
    object_type: Literal["DATABASE", "WAREHOUSE", "INTEGRATION"]
    object_name: Name


class OnSchema(Block):
    schema_name: SchemaName | None = None
    all_schemas_in_database: Name | None = None
    future_schemas_in_database: Name | None = None


class Many(Block):
    object_type_plural: Keywords
    in_database: Name


class OnSchemaObject(Block):
    all: Many | None = None
    future: Many | None = None
    object_type: Literal["SECRET", "NETWORK RULE", "TAG", "MASKING POLICY", "ROW ACCESS POLICY"] | None = None
    object_name: FullName | None = None


class GrantPrivilegesToAccountRole(Resource):
    altered_in_place: ClassVar[frozenset[str]] = frozenset({"privileges"})

    account_role_name: Name
    privileges: Annotated[list[Keywords], Field(min_length=1)]
    with_grant_option: bool | None = None
    on_account: Literal[True] | None = None
    on_account_object: OnAccountObject | None = None
    on_schema: OnSchema | None = None
    on_schema_object: OnSchemaObject | None = None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        _exactly_one(self, "on_account", "on_account_object", "on_schema", "on_schema_object")
        if self.on_schema:
            _exactly_one(self.on_schema, *OnSchema.model_fields)
        if objects := self.on_schema_object:
            _exactly_one(objects, "all", "future", "object_type")
            _exactly_one(objects, "all", "future", "object_name")
        return self

    @property
    def id(self) -> str:
        return f"{self._role}|{','.join(self.privileges)}|{self._target}"

    def create(self, account: Account) -> None:
        option = " WITH GRANT OPTION" if self.with_grant_option else ""
        account.run([f"GRANT {', '.join(self.privileges)} ON {self._target} TO ROLE {self._role}{option}"])

    def read(self, account: Account) -> Self | None:
        """Like the official provider, it cannot tell whether a grant on all objects still holds."""
        scope, plural, database = self._many or ("", "", "")
        if scope == "ALL":
            return self if AccountRole(name=self.account_role_name).read(account) else None
        if scope == "FUTURE":
            rows = rows_if_seen(account, f"SHOW FUTURE GRANTS IN DATABASE {identifier(database)}")
            rows = [row for row in rows if row["grant_on"].replace("_", " ") + "S" == plural]
        else:
            rows = rows_if_seen(account, f"SHOW GRANTS ON {self._target}")
        rows = [row for row in rows if (row["grant_option"] == "true") == bool(self.with_grant_option)]
        granted = {row["privilege"] for row in rows if is_role(row["grantee_name"], self._role)}
        held = [privilege for privilege in self.privileges if privilege in granted]
        return self.model_copy(update={"privileges": held}) if held else None

    def update(self, account: Account, old: Self) -> None:
        self.create(account)
        if removed := [privilege for privilege in old.privileges if privilege not in self.privileges]:
            self.model_copy(update={"privileges": removed}).delete(account)

    def delete(self, account: Account) -> None:
        run_if_seen(account, f"REVOKE {', '.join(self.privileges)} ON {self._target} FROM ROLE {self._role}")

    @property
    def _role(self) -> str:
        return identifier(self.account_role_name)

    @property
    def _many(self) -> tuple[str, str, str] | None:
        """ALL or FUTURE, the type in the plural, and the database."""
        if (schemas := self.on_schema) and not schemas.schema_name:
            database = schemas.all_schemas_in_database or schemas.future_schemas_in_database
            return "ALL" if schemas.all_schemas_in_database else "FUTURE", "SCHEMAS", str(database)
        if (objects := self.on_schema_object) and (many := objects.all or objects.future):
            return "ALL" if objects.all else "FUTURE", many.object_type_plural, many.in_database
        return None

    @property
    def _target(self) -> str:
        if many := self._many:
            return f"{many[0]} {many[1]} IN DATABASE {identifier(many[2])}"
        if (inside := self.on_schema_object) and inside.object_name:
            return f"{inside.object_type} {full_name_sql(inside.object_name)}"
        if self.on_schema and self.on_schema.schema_name:
            return f"SCHEMA {full_name_sql(self.on_schema.schema_name, 2)}"
        one = self.on_account_object
        return f"{one.object_type} {identifier(one.object_name)}" if one else "ACCOUNT"


def _exactly_one(block: Block, *fields: str) -> None:
    if sum(getattr(block, field) is not None for field in fields) != 1:
        raise ValueError(f"give exactly one of {', '.join(fields)}")
