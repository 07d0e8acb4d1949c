"""`snowflake://user/account/warehouse/database/schema/query_id`"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from piste.client.errors import QueryError
from piste.connection import OpenConnection

_URI = re.compile(r"snowflake://" + r"([^/]*)/" * 5 + r"([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})")


class ResultUri(NamedTuple):
    """Where a query's result is. Names are as Snowflake stores them, and empty where the session had none."""

    user: str
    account: str
    warehouse: str
    database: str
    schema: str
    query_id: str

    @staticmethod
    def of(session: OpenConnection, query_id: str | None) -> "ResultUri":
        parts = (session.user, session.account, session.warehouse, session.database, session.schema, query_id)
        return ResultUri(*(part or "" for part in parts))

    @staticmethod
    def parse(text: str) -> "ResultUri":
        if match := isinstance(text, str) and _URI.fullmatch(text):
            return ResultUri(*map(unquote, match.groups()))
        # Not echoed: a SQLAlchemy URL looks much the same, and holds a password.
        raise QueryError(
            "this is not a result's URI; expected snowflake://user/account/warehouse/database/schema/query_id"
        )

    def __str__(self) -> str:
        return "snowflake://" + "/".join(quote(part, safe="") for part in self)

    def is_for(self, session: OpenConnection) -> bool:
        return (self.user.upper(), self.account.upper()) == (str(session.user).upper(), str(session.account).upper())

    def not_found(self, session: OpenConnection) -> str:
        if self.is_for(session):
            return f"Snowflake no longer has query {self.query_id}; it keeps a result for 24 hours, so run it again"
        return (
            f"query {self.query_id} was run by {self.user} in account {self.account}, and this login is "
            f"{session.user} in {session.account}; pass connection= for the former"
        )
