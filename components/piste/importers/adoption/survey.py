"""Reads a schema as an import would, and keeps the objects whose declarations would then be no change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from piste.client.errors import ClientError
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.conditions import check_condition
from piste.importers.adoption.table_arguments import column_options, table_options
from piste.provider.account import SHOW_LIMIT, Account, Path, Row
from piste.provider.deploys.holds import Holds
from piste.provider.deploys.notes import Notes
from piste.provider.diff import differences
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.graph.kind import TaskGraphKind
from piste.provider.graph.listing import list_tasks
from piste.provider.kinds.base import Kind, Live
from piste.provider.kinds.procedure import ProcedureKind
from piste.provider.kinds.routines import signature_in
from piste.provider.kinds.stage import FileFormatKind, StageKind
from piste.provider.kinds.stream import STALE, StreamKind
from piste.provider.kinds.table import TableKind
from piste.provider.operation import Operation, Program
from piste.specs.base import Spec
from piste.specs.marks import Mark
from piste.specs.storage import StageSpec, TableSpec
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import identifier, identifiers, qualified

_OTHER_KINDS = {
    "VIEWS": "view",
    "USER FUNCTIONS": "function",
    "SEQUENCES": "sequence",
    "PIPES": "pipe",
    "ALERTS": "alert",
}
_OTHER_TABLES = ("dynamic", "external", "iceberg", "hybrid", "event")
_CREDENTIAL = re.compile(r"\b(AWS_SECRET_KEY|AWS_TOKEN|AZURE_SAS_TOKEN|MASTER_KEY)\s*=\s*\\*('|\$\$)", re.IGNORECASE)
_URL_CREDENTIAL = re.compile(r"\?|://[^/]*@")


@dataclass
class Survey:
    """In `specs`, an object comes after those that it may refer to."""

    specs: list[Spec] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def survey(account: Account, schema: Path) -> Survey:
    reader = _Reader(account, schema)
    for row in reader.listed("TABLES"):
        if sort := next((sort for sort in _OTHER_TABLES if row.get(f"is_{sort}") == "Y"), None):
            reader.leave_out(f"{sort} table {identifier(row['name'])}", "`piste adopt` does not declare that kind")
        else:
            reader.take(TableKind(), row["name"], besides=_of_columns(account.find("COLUMNS", (*schema, row["name"]))))
    for row in reader.listed("FILE FORMATS"):
        reader.take(FileFormatKind(), row["name"])
    for row in reader.listed("STAGES"):
        reader.take(StageKind(), row["name"], besides=_of_stage(row))
    for row in reader.listed("STREAMS"):
        reader.take(StreamKind(), row["name"], besides=["INSERT_ONLY"] if row["mode"] == "INSERT_ONLY" else [])
    for row in reader.listed("PROCEDURES"):
        reader.take(ProcedureKind(), row["name"], signature_in(row["arguments"], row["name"]))
    reader.take_graphs()
    for listing, noun in _OTHER_KINDS.items():
        for row in reader.listed(listing):
            reader.leave_out(f"{noun} {identifier(row['name'])}", "`piste adopt` does not declare that kind")
    return reader.found


class _Reader:
    def __init__(self, account: Account, schema: Path) -> None:
        self.found = Survey()
        self._account, self._schema = account, schema
        notes = Notes()
        self._op = Operation(account, Mark(""), None, "", lambda _: None, Program(), notes, Holds(notes))

    def listed(self, what: str) -> list[Row]:
        rows = self._account.show(what, self._schema)
        if self._schema in self._account.missing_schemas:
            role = self._account.role
            raise ClientError(
                f"there is no schema {qualified(*self._schema)} that the role {role} can see; check the name"
            )
        if len(rows) >= SHOW_LIMIT:
            raise ClientError(f"`piste adopt` reads fewer than {SHOW_LIMIT:,} {what.lower()} in a schema; import by id")
        return sorted((row for row in rows if row.get("is_builtin") != "Y"), key=lambda row: row["name"])

    def take_graphs(self) -> None:
        kind, tasks = TaskGraphKind(), list_tasks(self._account, self._schema)
        as_users = {identifier(row["name"]) for row in self.listed("TASKS") if row.get("execute_as_user")}
        for name in sorted(name for name, task in tasks.items() if not task.above):
            subject = f"task graph {name}"
            if live := self._read(kind, subject, name):
                members = live.spec.tasks.keys()
                owner = live.mark or next(filter(None, (tasks[member].mark for member in members)), None)
                besides = [f"EXECUTE AS USER on {member}" for member in sorted(as_users & members)]
                self._keep(kind, subject, live, owner, besides)

    def take(self, kind: Kind[Any], stored: str, signature: str = "", besides: Sequence[str] = ()) -> None:
        """`besides` is what its listing shows that a declaration does not say."""
        name = identifier(stored) + signature
        subject = f"{getattr(kind, 'keyword', '').lower()} {name}"
        if live := self._read(kind, subject, name):
            self._keep(kind, subject, live, live.mark, besides)

    def leave_out(self, subject: str, reason: str) -> None:
        self.found.notes.append(f"{subject} is left out: {reason}")

    def _read(self, kind: Kind[Any], subject: str, name: str) -> Live[Any] | None:
        try:
            if live := kind.adopt(self._op, f"{qualified(*self._schema)}.{name}"):
                return live
            self.leave_out(subject, "an import does not find it")
        except StatementFailed as error:
            if error.query_id is None:
                raise
            self.leave_out(subject, f"it cannot be read: {' '.join(error.reason.split())}")
        except (DeployError, ValueError) as error:
            self.leave_out(subject, str(error))
        return None

    def _keep(self, kind: Kind[Any], subject: str, live: Live[Any], owner: Mark | None, besides: Sequence[str]) -> None:
        if owner:
            self.leave_out(subject, f"the stack {owner.stack} manages it")
        elif obstacle := _obstacle(kind, live):
            self.leave_out(subject, obstacle)
        else:
            self.found.specs.append(live.spec)
            if undeclared := [*live.inexpressible, *_undeclarable(live.spec), *besides]:
                self.found.notes.append(f"{subject} keeps what the program does not declare: {', '.join(undeclared)}")
            if live.status == STALE:
                self.found.notes.append(f"{subject} is stale, and has lost changes")


def _obstacle(kind: Kind[Any], live: Live[Any]) -> str | None:
    """Why the object cannot be declared as it is. Credentials come first, since the other reasons quote values."""
    spec = live.spec
    fields = spec.model_dump(mode="json", exclude_defaults=True)
    if isinstance(spec, StageSpec) and _URL_CREDENTIAL.search(spec.url or ""):
        return "its URL may hold a credential; use a storage integration"
    if any(map(_CREDENTIAL.search, _texts(fields))):
        return "its text holds a credential; use a stage with a storage integration"
    try:
        declared = spec.declared(fields)
        for task in spec.tasks.values() if isinstance(spec, TaskGraphSpec) else ():
            if task.when:
                check_condition(task.when)
    except (DeclarationError, ValueError) as error:
        return f"Piste would refuse it: {error}"
    was, now = (each.model_dump(mode="json") for each in (kind.for_preview(spec, declared, live.status), declared))
    changed = [path for path, _ in differences(was, now)]
    return f"a deploy would change its {', '.join(changed)}" if changed else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _of_columns(columns: Sequence[Row]) -> list[str]:
    features = {"a sequence": "autoincrement", "an expression": "expression"}
    found = {feature: [row["column_name"] for row in columns if row.get(key)] for feature, key in features.items()}
    return [f"{feature} on {identifiers(names)}" for feature, names in found.items() if names]


def _undeclarable(spec: Spec) -> list[str]:
    """The properties of a table that no argument can say."""
    if not isinstance(spec, TableSpec):
        return []
    found = ["a clustering key"] if spec.imported.cluster_by and "cluster_by" not in table_options(spec) else []
    defaulted = (name for name, column in spec.imported.columns.items() if column.default)
    names = [name for name in defaulted if "default" not in column_options(spec, name)]
    return [*found, f"a default on {identifiers(names)}"] if names else found


def _of_stage(row: Row) -> list[str]:
    features = {
        "credentials": row.get("has_credentials") == "Y",
        "an encryption key": row.get("has_encryption_key") == "Y",
        "server-side encryption": row.get("type") == "INTERNAL NO CSE",
        "an endpoint": bool(row.get("endpoint")),
    }
    return [name for name, present in features.items() if present]
