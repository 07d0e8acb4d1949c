"""What a role holds, what it lacks, and the statements that grant that."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from piste.client.errors import ClientError
from piste.client.statements import Row, rows_of
from piste.connection import OpenConnection
from piste.contract.notifications import webhook_secret
from piste.sql.flags import is_true
from piste.sql.quoting import QUOTED_NAME, identifier, qualified

PUBLIC = "PUBLIC"
OWNERSHIP = "OWNERSHIP"
ACCOUNT = "ACCOUNT"
SHARED = "SNOWFLAKE"  # the database that every account has, whose roles give nothing on the account's own objects

Path = tuple[str, ...]

# A query does not tell these apart, and they share their names.
_TABLES = ("VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE", "EXTERNAL TABLE", "ICEBERG TABLE", "EVENT TABLE", "STREAM")
_LISTED_PART = re.compile(rf"({QUOTED_NAME.pattern})|([^.]+)")
_DEPTHS = (ACCOUNT, "ROLE", "WAREHOUSE", "INTEGRATION", "DATABASE", "SCHEMA")


@dataclass(frozen=True)
class Need:
    """A privilege that a role must hold.

    Names are as stored. On a ROLE, `role` is the user who must be able to act as it.
    """

    role: str
    privilege: str
    kind: str
    path: Path = ()
    for_role: str = ""  # the role to which it must be able to grant that

    @property
    def securable(self) -> str:
        return f"{self.kind} {qualified(*self.path)}".rstrip()


def statements(needs: Iterable[Need]) -> list[str]:
    """One GRANT for each role and object, containers first.

    >>> statements([Need("etl", "USAGE", "DATABASE", ("D",)), Need("etl", "CREATE SCHEMA", "DATABASE", ("D",))])
    ['GRANT CREATE SCHEMA, USAGE ON DATABASE D TO ROLE "etl";']
    """
    grouped = defaultdict(set)
    for need in sorted(
        needs, key=lambda need: (need.role, (*_DEPTHS, need.kind).index(need.kind), need.path, need.for_role)
    ):
        option = " WITH GRANT OPTION" if need.for_role else ""
        grouped[identifier(need.role), need.kind, need.securable, option].add(need.privilege)
    grants = []
    for (grantee, kind, securable, option), privileges in grouped.items():
        if kind == "ROLE":
            grants.append(f"GRANT {securable} TO USER {grantee};")
        elif OWNERSHIP in privileges:
            grants.append(f"GRANT OWNERSHIP ON {securable} TO ROLE {grantee} COPY CURRENT GRANTS;")
        else:
            grants.append(f"GRANT {', '.join(sorted(privileges))} ON {securable} TO ROLE {grantee}{option};")
    return grants


class Holdings:
    """The privileges of a role, of the roles under it and of PUBLIC. Secondary roles do not count: tasks have none."""

    def __init__(self, connection: OpenConnection, role: str) -> None:
        self._connection = connection
        self._held: dict[tuple[str, Path], set[str]] = defaultdict(set)
        self._may_grant: set[tuple[str, str, Path]] = set()
        self._schemas: dict[str, set[str]] = {}
        shares = (row["name"] for row in rows_of(connection, "SHOW DATABASES") if row.get("origin"))
        self.shares = {SHARED, *shares}  # databases whose objects take no grants
        grantees: list[tuple[str, Path]] = [("ROLE", (role,)), ("ROLE", (PUBLIC,))]
        for grantee, name in grantees:
            for row in self._rows_if_seen(f"SHOW GRANTS TO {grantee} {qualified(*name)}"):
                kind = row["granted_on"].replace("_", " ")
                path = () if kind == ACCOUNT else tuple(_stored(row["name"]))
                self._held[_family(kind), path].add(row["privilege"])
                if is_true(row["grant_option"]):
                    self._may_grant.add((row["privilege"], kind, path))
                # To own a role is not to inherit from it.
                if row["privilege"] == "USAGE" and self._is_role(kind, path) and (kind, path) not in grantees:
                    grantees.append((kind, path))

    def has(self, need: Need) -> bool:
        held = self._held[_family(need.kind), need.path]
        if not need.for_role or OWNERSHIP in held:
            return bool({need.privilege, OWNERSHIP} & held)
        if (need.privilege, need.kind, need.path) in self._may_grant or "MANAGE GRANTS" in self._held[ACCOUNT, ()]:
            return True
        return any(  # there is nothing left to grant
            row["privilege"] == need.privilege and row["grantee_name"] in (need.for_role, identifier(need.for_role))
            for row in self._rows_if_seen(f"SHOW GRANTS ON {need.securable}")
        )

    def secret_of(self, integration: str) -> Path:
        """That of a webhook, if the login may see it."""
        return webhook_secret(self._rows_if_seen(f"DESCRIBE NOTIFICATION INTEGRATION {identifier(integration)}"))

    def owns(self, schema: Path) -> bool:
        return OWNERSHIP in self._held["SCHEMA", schema]

    def sees(self, schema: Path) -> bool:
        database, name = schema
        if database not in self._schemas:
            rows = self._rows_if_seen(f"SHOW SCHEMAS IN DATABASE {identifier(database)}")
            self._schemas[database] = {row["name"] for row in rows}
        return name in self._schemas[database]

    def _is_role(self, kind: str, path: Path) -> bool:
        return kind == "ROLE" or (kind == "DATABASE ROLE" and len(path) == 2 and path[0] not in self.shares)

    def _rows_if_seen(self, show: str) -> list[Row]:
        try:
            return rows_of(self._connection, show)
        except ClientError as error:
            if not error.is_missing_object:
                raise
            return []


def _family(kind: str) -> str:
    return "TABLE" if kind in _TABLES else kind


def _stored(listed: str) -> Iterator[str]:
    """SHOW quotes some names that need quotes, and others not."""
    for quoted, bare in _LISTED_PART.findall(listed):
        yield bare or quoted[1:-1].replace('""', '"')
