"""Tags, masking policies and row access policies."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from piste.provider.account import Account, Row
from piste.sql.quoting import identifier, literal, literals
from piste.stand_in.base import Block, FullName, full_name_sql
from piste.stand_in.external_access import SchemaObject

_Type = Annotated[str, Field(pattern=r"^[\w-]+( \w+)*( ?\([\w, ]+\))?$")]


class Tag(SchemaObject):
    keyword = "TAG"

    allowed_values: list[str] | None = None
    masking_policies: list[FullName] | None = None

    def settings(self) -> dict[str, str]:
        return {"COMMENT": literal(self.comment)} if self.comment else {}

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        values, declared = json.loads(shown["allowed_values"] or "[]"), self.allowed_values or []
        return {"allowed_values": declared if {*values} == {*declared} else values}

    def create(self, account: Account) -> None:
        super().create(account)
        account.run(self._changes(self._bare))

    def update(self, account: Account, old: Self) -> None:
        super().update(account, old)
        account.run(self._changes(old))

    def delete(self, account: Account) -> None:
        if self.read(account):
            account.run(self._bare._changes(self))
        super().delete(account)

    @property
    def _bare(self) -> Self:
        return self.model_copy(update={"allowed_values": None, "masking_policies": None})

    def _changes(self, old: Self) -> list[str]:
        actions = []
        if self.allowed_values != old.allowed_values:
            values = self.allowed_values
            actions.append(f"SET ALLOWED_VALUES {literals(values)}" if values else "UNSET ALLOWED_VALUES")
        was, now = ({*map(full_name_sql, each.masking_policies or ())} for each in (old, self))
        actions += [f"UNSET MASKING POLICY {policy}" for policy in sorted(was - now)]
        actions += [f"SET MASKING POLICY {policy}" for policy in sorted(now - was)]
        return [f"ALTER {self.address} {action}" for action in actions]


class Argument(Block):
    name: str
    type: _Type


class Policy(SchemaObject):
    fixed: ClassVar[tuple[str, ...]] = (*SchemaObject.fixed, "arguments")

    arguments: Annotated[list[Argument], Field(min_length=1)]
    body: str

    @property
    def plural(self) -> str:
        return f"{self.keyword.removesuffix('Y')}IES"

    @property
    def returns(self) -> str:
        return "BOOLEAN"

    def settings(self) -> dict[str, str]:
        return {"COMMENT": literal(self.comment)} if self.comment else {}

    def clauses(self) -> list[str]:
        """The official provider quotes an argument's name, so the body must spell it in the same case."""
        signature = ", ".join(f"{identifier(argument.name)} {argument.type}" for argument in self.arguments)
        return [f"AS ({signature}) RETURNS {self.returns} -> {self.body}\n"]

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        body = account.query(f"DESCRIBE {self.address}")[0]["body"]
        return {"body": self.body if body.split() == self.body.split() else body}

    def update(self, account: Account, old: Self) -> None:
        super().update(account, old)
        if self.body != old.body:
            account.run([f"ALTER {self.address} SET BODY -> {self.body}"])


class RowAccessPolicy(Policy):
    keyword = "ROW ACCESS POLICY"


class MaskingPolicy(Policy):
    keyword = "MASKING POLICY"
    fixed = (*Policy.fixed, "return_data_type", "exempt_other_policies")

    return_data_type: _Type
    exempt_other_policies: Literal["true", "false"] | None = None

    @property
    def returns(self) -> str:
        return self.return_data_type

    def settings(self) -> dict[str, str]:
        exempt = self.exempt_other_policies
        return super().settings() | ({"EXEMPT_OTHER_POLICIES": exempt.upper()} if exempt else {})
