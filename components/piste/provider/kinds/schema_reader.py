"""A platform's reader that is limited to some schemas. The administrator's login deploys it."""

from collections.abc import Iterable
from dataclasses import replace

from piste.contract.kept_grants import grantee_sql
from piste.provider.account import Account, Path, Row
from piste.provider.clones.copies import with_rejected_values
from piste.provider.clones.original import listed
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Kind, Live
from piste.provider.operation import Operation
from piste.provider.roles import future_grants, grants_on, is_role, revoke
from piste.specs.grants import READABLE, SchemaReaderSpec
from piste.sql.dynamic_tables import is_dynamic
from piste.sql.flags import is_true
from piste.sql.quoting import identifier, parse_name, qualified

_KEYWORDS = [plural.removesuffix("S") for plural in READABLE]


class SchemaReaderKind(Kind[SchemaReaderSpec]):
    spec = SchemaReaderSpec

    def claims(self, spec: SchemaReaderSpec) -> list[str]:
        return []

    def replacing(self, old: SchemaReaderSpec, new: SchemaReaderSpec) -> list[str]:
        return [field for field in ("database", "to") if getattr(old, field) != getattr(new, field)]

    def note_schema(self, spec: SchemaReaderSpec) -> None:
        """The administrator makes nothing in the deployer's schemas."""

    def is_unfinished(self, op: Operation, old: SchemaReaderSpec) -> bool:
        return _schemas_read(op.account, old) != set(old.paths)

    def deploy(self, op: Operation, new: SchemaReaderSpec, old: SchemaReaderSpec | None) -> str:
        account, database = op.account, new.path[:1]
        if old is None:
            for plural, privilege in {"SCHEMAS": "USAGE", **dict.fromkeys(READABLE, "SELECT")}.items():
                for scope in ("FUTURE", "ALL"):
                    revoke(account, privilege, f"{scope} {plural} IN DATABASE {new.database}", new.to)
        for schema in sorted(_schemas_read(account, new).union(old.paths if old else ()) - set(new.paths)):
            _close(account, schema, new.to)
            _revoke_future(account, schema, new.to)
        # The schemas are made now, since a future grant can only name one that exists.
        owner = replace(op, account=account.acting_as(new.owner))
        present = _schemas(account, database)
        withheld = _withheld(account, database[0])
        for schema in new.paths:
            if schema not in present:
                owner.account.missing_schemas.add(schema)
                owner.ensure_schema(schema)
            _grant_future(account, schema, new)
            _open(account, schema, new.to, withheld)
        return ""

    def refresh(self, op: Operation, old: SchemaReaderSpec) -> Live[SchemaReaderSpec]:
        def is_open(schema: Path) -> bool:
            return _gives(grants_on(op.account, f"SCHEMA {qualified(*schema)}"), "USAGE", old.to)

        schemas = sorted(identifier(schema[1]) for schema in _schemas_read(op.account, old) if is_open(schema))
        return Live(old.replace(schemas=tuple(schemas)), op.saved)

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("a reader's schemas need no import; pass reader_schemas= to the Platform")

    def delete(self, op: Operation, old: SchemaReaderSpec) -> None:
        account, database = op.account, old.path[:1]
        # If the platform stays, it has just given the reader the database's future grants again.
        if reads_all := _gives(future_grants(account, database, "TABLE"), "SELECT", old.to):
            withheld = _withheld(account, database[0])
            for schema in _schemas(account, database):
                _open(account, schema, old.to, withheld)
        for schema in sorted(_schemas_read(account, old).union(old.paths)):
            _revoke_future(account, schema, old.to)
            if not reads_all:
                _close(account, schema, old.to)


def _schemas(account: Account, database: Path) -> list[Path]:
    return [
        (*database, row["name"]) for row in account.show("SCHEMAS", database) if row["name"] != "INFORMATION_SCHEMA"
    ]


def _schemas_read(account: Account, spec: SchemaReaderSpec) -> set[Path]:
    """Those whose own future grants give it their tables."""
    schemas = _schemas(account, spec.path[:1])
    answers = account.query_each([f"SHOW FUTURE GRANTS IN SCHEMA {qualified(*schema)}" for schema in schemas])
    return {
        schema
        for schema, rows in zip(schemas, answers, strict=True)
        if _gives((row for row in rows if row["grant_on"] == "TABLE"), "SELECT", spec.to)
    }


def _open(account: Account, schema: Path, role: str, withheld: set[Path]) -> None:
    name = qualified(*schema)
    targets = [f"ALL {plural} IN SCHEMA {name}" for plural in READABLE]
    if any(table[:2] == schema for table in withheld):
        tables = [(*schema, row["name"]) for row in account.show("TABLES", schema) if not is_dynamic(row)]
        targets.remove(f"ALL TABLES IN SCHEMA {name}")
        targets += [f"TABLE {qualified(*table)}" for table in tables if table not in withheld]
    selecting = [f"GRANT SELECT ON {target} TO ROLE {role}" for target in targets]
    account.run([*selecting, f"GRANT USAGE ON SCHEMA {name} TO ROLE {role}"])


def _close(account: Account, schema: Path, role: str) -> None:
    revoke(account, "USAGE", f"SCHEMA {qualified(*schema)}", role)
    for plural in READABLE:
        revoke(account, "SELECT", f"ALL {plural} IN SCHEMA {qualified(*schema)}", role)


def _grant_future(account: Account, schema: Path, spec: SchemaReaderSpec) -> None:
    """A schema's future grants hide all of its database's on that kind of object, so those are repeated."""
    for keyword in _KEYWORDS:
        target = f"FUTURE {keyword}S IN SCHEMA {qualified(*schema)}"
        grants = [_future(row, target) for row in future_grants(account, schema, keyword)]
        grants += [f"SELECT ON {target} TO ROLE {role}" for role in (*spec.others, spec.to)]
        account.run([f"GRANT {grant}" for grant in dict.fromkeys(grants)])


def _revoke_future(account: Account, schema: Path, role: str) -> None:
    """If only what repeats the database's is left, that goes too, so that the database's apply again."""
    for keyword in _KEYWORDS:
        target = f"FUTURE {keyword}S IN SCHEMA {qualified(*schema)}"
        revoke(account, "SELECT", target, role)
        left = future_grants(account, schema, keyword)
        inherited = {_future(row, target) for row in future_grants(account, schema[:1], keyword)}
        if all(_future(row, target) in inherited for row in left):
            own = (row for row in left if parse_name(row["name"].rpartition(".<")[0]) == schema)
            account.run([f"REVOKE {row['privilege']} ON {target} FROM {_grantee(row)}" for row in own])


def _future(row: Row, target: str) -> str:
    option = " WITH GRANT OPTION" if is_true(row["grant_option"]) else ""
    return f"{row['privilege']} ON {target} TO {_grantee(row)}{option}"


def _grantee(row: Row) -> str:
    return grantee_sql(row["grant_to"], row["grantee_name"], parse_name(row["name"].rpartition(".<")[0])[:1])


def _gives(rows: Iterable[Row], privilege: str, role: str) -> bool:
    return any(row["privilege"] == privilege and is_role(row["grantee_name"], role) for row in rows)


def _withheld(account: Account, database: str) -> set[Path]:
    return {(database, *path) for path in with_rejected_values(listed(account, "TABLES", database), database)}
