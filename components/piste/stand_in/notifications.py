"""Integrations that send messages. pulumi-snowflake has no type for a webhook's, so `Execute` makes that."""

from typing import Any, ClassVar, Self

from piste.provider.account import Account, Row
from piste.stand_in.base import Resource
from piste.stand_in.objects import AccountObject


class EmailNotificationIntegration(AccountObject):
    keyword = "NOTIFICATION INTEGRATION"
    constants = ("TYPE = EMAIL",)
    fixed = ("name",)
    preview_feature = "snowflake_email_notification_integration_resource"

    enabled: bool
    allowed_recipients: list[str] | None = None

    def found(self, account: Account, shown: Row) -> dict[str, Any]:
        described = {row["property"]: row["property_value"] for row in account.query(f"DESCRIBE {self.address}")}
        allowed = [*filter(None, (described.get("ALLOWED_RECIPIENTS") or "").split(","))]
        declared = self.allowed_recipients or []
        return {
            "enabled": shown["enabled"] == "true",
            "allowed_recipients": declared if {*allowed} == {*declared} else allowed,
        }


class Execute(Resource):
    """Like the official one, it cannot tell whether what it made is still there."""

    altered_in_place: ClassVar[frozenset[str]] = frozenset({"revert"})

    execute: str
    revert: str

    @property
    def id(self) -> str:
        return "execute"  # its statements may hold a secret

    def create(self, account: Account) -> None:
        account.run([self.execute])

    def read(self, account: Account) -> Self:
        return self

    def update(self, account: Account, old: Self) -> None:
        """Only state changes."""

    def delete(self, account: Account) -> None:
        account.run([self.revert])
