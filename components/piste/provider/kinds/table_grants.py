"""The `grants=` of tables and views, with the USAGE that they need. Only what Piste has granted is ever revoked."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import cache

from piste.contract.clones import read_record
from piste.provider.account import Account, Path, Row
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.grant_records import Record, read_records, record_name, save_record
from piste.provider.kinds.base import Kind, Live
from piste.provider.operation import Operation
from piste.provider.roles import future_grants, grants_on, is_role, revoke
from piste.specs.grants import Access, TableGrantsSpec
from piste.specs.marks import split_comment
from piste.sql.dynamic_tables import is_dynamic
from piste.sql.flags import is_true
from piste.sql.quoting import parse_name, qualified

REVOKED = "revoked"


class TableGrantsKind(Kind[TableGrantsSpec]):
    spec = TableGrantsSpec

    def claims(self, spec: TableGrantsSpec) -> list[str]:
        return []

    def replacing(self, old: TableGrantsSpec, new: TableGrantsSpec) -> list[str]:
        return []

    def needs_repair(self, new: TableGrantsSpec, status: str) -> bool:
        return status == REVOKED or super().needs_repair(new, status)

    def note_schema(self, spec: TableGrantsSpec) -> Path | None:
        return next((each.on[:2] for each in sorted(spec.grants) if each.on[0] == spec.path[0]), None)

    def deploy(self, op: Operation, new: TableGrantsSpec, old: TableGrantsSpec | None) -> str:
        # Until its graph is deployed, a run that makes a table or a view would give it the former grants.
        before = old or new.replace(tables={})
        changed = {each.on for each in before.grants ^ new.grants} & (before.made_by_runs | new.made_by_runs)
        unsafe = sorted(path for path in changed if _Privileges(op.account).keyword(path) != "TABLE")
        with op.apart_from_runs(*unsafe) if unsafe else nullcontext(), op.account.lock("grants"):
            for path in changed:
                op.account.changed(path)
            _Change(op, new, old).apply()
        return ""

    def refresh(self, op: Operation, old: TableGrantsSpec) -> Live[TableGrantsSpec]:
        live = _Privileges(op.account)
        wanted = sorted(each for each in _with_usage(old.grants) if not live.opens_clone(each))
        if lacking := [live.granting(each) for each in wanted if live.keyword(each.on) and not live.holds(each)]:
            op.warn(f"grants have been revoked, so the next deploy runs: {'; '.join(lacking)}")
        return Live(old, op.saved, REVOKED if lacking else "")

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("a table's grants need no import; declare them, and a deploy grants what is missing")

    def delete(self, op: Operation, old: TableGrantsSpec) -> None:
        for path in old.made_by_runs:
            op.after_old_runs(path)
            op.account.changed(path)
        with op.account.lock("grants"):
            _Change(op, old.replace(tables={}), old).apply()


class _Privileges:
    """What the account has, each asked for once."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self.keyword = cache(self._keyword)
        self._rows = cache(lambda path: grants_on(account, self.securable(path)) if self.keyword(path) else [])
        self._is_clone = cache(lambda database: read_record(account.query, database) is not None)

    def securable(self, path: Path) -> str:
        return f"{self.keyword(path)} {qualified(*path)}"

    def granting(self, access: Access) -> str:
        return f"GRANT {access.privilege} ON {self.securable(access.on)} TO ROLE {access.role}"

    def opens_clone(self, access: Access) -> bool:
        return len(access.on) == 1 and self._is_clone(access.on[0])

    def holds(self, access: Access) -> bool:
        return bool(self._grantors(access))

    def is_due(self, access: Access) -> bool:
        """Also if only another deployer has passed it on: that one cannot see who else relies on its grant."""
        passing_on = {
            row["grantee_name"]
            for row in self._rows(access.on)
            if row["privilege"] == access.privilege and is_true(row["grant_option"])
        }
        others = {role for role in passing_on if not is_role(role, self._account.role)}
        return self._grantors(access) <= (others if others != passing_on else set())

    def is_relied_on(self, access: Access) -> bool:
        """Whether a future grant gives it too, or it is the way to something else that the role has been granted."""
        account, path = self._account, access.on
        if len(path) > 1:
            for row in future_grants(account, path[:-1], str(self.keyword(path))):
                if row["privilege"] == access.privilege and is_role(row["grantee_name"], access.role):
                    return True
        if len(path) == 3:
            return False
        shows = [f"SHOW GRANTS ON {securable}" for securable in self._inside(path)]
        return any(_is_to(row, access.role) for rows in account.query_each(shows) for row in rows)

    def _inside(self, path: Path) -> Iterator[str]:
        for what in ("SCHEMAS",) if len(path) == 1 else ("TABLES", "VIEWS"):
            for row in self._account.show(what, path):
                if row["name"] != "INFORMATION_SCHEMA":
                    yield f"{_keyword_in(what, row)} {qualified(*path, row['name'])}"

    def _grantors(self, access: Access) -> set[str]:
        rows = (row for row in self._rows(access.on) if row["privilege"] in (access.privilege, "OWNERSHIP"))
        return {row["granted_by"] for row in rows if _is_to(row, access.role)}

    def _keyword(self, path: Path) -> str | None:
        """Its type as GRANT spells it, or None for a table or view that is not there."""
        if len(path) < 3:
            return "DATABASE" if len(path) == 1 else "SCHEMA"
        found = (_keyword_in(what, row) for what in ("TABLES", "VIEWS") for row in self._account.find(what, path))
        return next(found, None)


class _Change:
    """Takes one resource's grants from what its records say to `new`."""

    def __init__(self, op: Operation, new: TableGrantsSpec, old: TableGrantsSpec | None) -> None:
        self._op, self._new, self._live = op, new, _Privileges(op.account)
        self._name = record_name(op.mark.stack, new.name)
        self._renames = _renames(op, {each.on for each in new.grants})
        named = (*(each.on for each in new.grants | (old.grants if old else set())), *self._renames.values())
        records = read_records(op.account, (path[0] for path in named))
        former = old and record_name((op.saved or op.mark).stack, old.name)
        self._own = {
            path: record
            for path, record in records.items()
            # A resource that takes this one's place writes the same record, before this one is deleted.
            if path[2] in (self._name, former) and (new.tables or not (record.mark and op.is_superseded(record.mark)))
        }
        self._saved = dict(self._own)
        self._needed = {self._now(each) for path in records.keys() - self._own.keys() for each in records[path].grants}
        self._made = {self._now(each) for record in records.values() for each, made in record.grants.items() if made}

    def apply(self) -> None:
        live, wanted = self._live, _with_usage(self._new.grants)
        for access in sorted(filter(live.opens_clone, wanted)):
            wanted.remove(access)
            if not live.holds(access):
                self._op.warn(
                    f"{qualified(*access.on)} holds a clone, so it stays closed to {access.role}. "
                    f"To open it, run {live.granting(access)}"
                )
        # A schema's comes first, which finds a missing role.
        due = sorted(filter(live.is_due, wanted), key=lambda each: (len(each.on) != 2, len(each.on), each))
        records = self._records(wanted, self._made.union(due))
        for schema in sorted({path[:2] for path in records}):
            self._op.ensure_schema(schema)
        # The records go first, so that a deploy that is cut short still knows its own grants.
        both = {
            path: Record((self._own[path].grants if path in self._own else {}) | record.grants, record.mark)
            for path, record in records.items()
        }
        granted = []
        try:
            self._save(self._own | both)
            for access in due:
                if live.keyword(access.on):
                    self._grant(access)
                    granted.append(access)
        except (DeployError, StatementFailed):
            with suppress(StatementFailed):  # Pulumi may have no resource to delete
                for access in reversed(granted):
                    revoke(self._op.account, access.privilege, live.securable(access.on), access.role)
                self._save(self._own)
            raise
        had = {self._now(each) for record in self._own.values() for each in record.grants}
        self._release((had & self._made) - wanted - self._needed)
        self._save(records)

    def _records(self, wanted: set[Access], made: set[Access]) -> dict[Path, Record]:
        """One for each schema, with all that its tables need."""
        by_schema: dict[Path, set[Access]] = {}
        for access in self._new.grants:
            by_schema.setdefault(access.on[:2], set()).update(_with_usage([access]) & wanted)
        return {
            (*schema, self._name): Record({each: each in made for each in grants}, self._op.mark)
            for schema, grants in by_schema.items()
        }

    def _save(self, records: Mapping[Path, Record]) -> None:
        for path in sorted(self._saved.keys() | records.keys()):
            if self._saved.get(path) != records.get(path):
                save_record(self._op.account, path, records.get(path))
                self._saved.pop(path, None)
                self._saved |= {path: records[path]} if path in records else {}

    def _grant(self, access: Access) -> None:
        account, sql = self._op.account, self._live.granting(access)
        try:
            account.run([sql])
        except StatementFailed as error:
            if error.query_id is None:
                raise
            if error.missing and "Role '" in error.reason:
                raise DeployError(
                    f"grants= names the role {access.role}, which does not exist, so nothing was granted. "
                    f"Correct the name, or have an administrator run: CREATE ROLE {access.role}"
                ) from None
            if len(access.on) < 3 and (error.missing or "nsufficient privileges" in error.reason):
                securable = self._live.securable(access.on)
                raise DeployError(
                    f"grants= needs USAGE on {securable} for {access.role}, which the role {account.role} may not "
                    f"grant, so nothing was granted. Have an administrator run: {sql}. Or, for all roles at once: "
                    f"GRANT USAGE ON {securable} TO ROLE {account.role} WITH GRANT OPTION"
                ) from None
            raise

    def _release(self, grants: set[Access]) -> None:
        """Tables go before their schema, and schemas before their database."""
        op, live = self._op, self._live
        for access in sorted(grants, key=lambda each: (-len(each.on), each)):
            securable = live.securable(access.on)
            is_declared = (access.privilege, securable, access.role) in op.program.privileges
            if live.holds(access) and not (is_declared or live.is_relied_on(access)):
                revoke(op.account, access.privilege, securable, access.role)

    def _now(self, access: Access) -> Access:
        return access._replace(on=self._renames.get(access.on, access.on))


def _with_usage(grants: Iterable[Access]) -> set[Access]:
    return {each for grant in grants for each in grant.with_usage}


def _renames(op: Operation, tables: set[Path]) -> dict[Path, Path]:
    """Each table's path by its former one. Only its mark tells of a rename that was undone."""
    renames = {parse_name(former): parse_name(now) for former, now in op.program.renames.copy().items()}
    for path in tables:
        for row in op.account.find("TABLES", path):
            mark = split_comment(row["comment"])[1]
            if mark and mark.was.endswith(ending := f",{qualified(*path)}"):
                former = parse_name(mark.was.removesuffix(ending))
                if not op.account.find("TABLES", former):
                    renames[former] = path
    return renames


def _keyword_in(listing: str, row: Row) -> str:
    if is_dynamic(row):
        return "DYNAMIC TABLE"
    return "MATERIALIZED VIEW" if is_true(row.get("is_materialized")) else listing.removesuffix("S")


def _is_to(row: Row, role: str) -> bool:
    return row["granted_to"] == "ROLE" and is_role(row["grantee_name"], role)
