"""The privileges that a stack needs, from its preview."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from piste.client.doctor.privileges import ACCOUNT, OWNERSHIP, Holdings, Need, Path
from piste.client.model import Task
from piste.client.stack.previews import HIDDEN, Preview, Resource
from piste.contract.task_bodies import notify_in
from piste.specs.base import ROLE
from piste.specs.task_graph import INTEGRATIONS
from piste.sql.quoting import in_full, parse_name

Inputs = Mapping[str, Any]

_PLAIN_KINDS = ("Table", "Stage", "Stream", "Sequence", "FileFormat", "Procedure", "Function")
_ROUTINES = ("PROCEDURE", "FUNCTION")
# pulumi-snowflake's resources, beside its many kinds of integration.
_ACCOUNT_KINDS = {
    "Database": "DATABASE",
    "Warehouse": "WAREHOUSE",
    "AccountRole": "ROLE",
    "ServiceUser": "USER",
}


@dataclass(frozen=True)
class Site:
    """Where the trial runs, by stored names."""

    role: str
    database: str
    warehouse: str
    acts_as_role: bool = False  # the role is a resource's `role=`, and not the login's

    @property
    def needs(self) -> list[Need]:
        return [
            Need(self.role, "EXECUTE TASK", ACCOUNT),
            Need(self.role, "USAGE", "WAREHOUSE", (self.warehouse,)),
            Need(self.role, "USAGE", "DATABASE", (self.database,)),
            Need(self.role, "CREATE SCHEMA", "DATABASE", (self.database,)),
        ]


@dataclass
class StackNeeds:
    """Needs on objects as they are declared. What those ask of their schemas depends on what the account has."""

    login_role: str
    needs: dict[Need, None] = field(default_factory=dict)  # in order
    homes: dict[tuple[str, str], None] = field(default_factory=dict)  # each role and a database that it deploys to
    has_hidden_names: bool = False
    _declared: set[Path] = field(default_factory=set)
    _coming: set[tuple[str, Path]] = field(default_factory=set)  # what the deploy creates outside any schema
    _granted: set[Need] = field(default_factory=set)  # by the deploy
    _granted_with_option: set[Need] = field(default_factory=set)
    _webhooks: set[Need] = field(default_factory=set)  # their integrations

    def read(self, preview: Preview) -> None:
        for resource in preview.resources:
            package, _, kind = resource.type.split(":")
            if resource.new and resource.new.custom and package == "piste":
                self._in_schema(kind, resource, resource.new.inputs)
            elif resource.new and package == "snowflake" and resource.action == "create":
                self._in_account(kind, resource.new.inputs)

    def is_coming(self, kind: str, name: str) -> bool:
        return (kind, (name,)) in self._coming

    @property
    def roles(self) -> list[str]:
        """Those that exist before the deploy."""
        return [role for role in dict.fromkeys(need.role for need in self.needs) if not self.is_coming("ROLE", role)]

    @property
    def warehouses(self) -> list[str]:
        """Those that exist before the deploy."""
        named = dict.fromkeys(need.path[0] for need in self.needs if need.kind == "WAREHOUSE")
        return [name for name in named if not self.is_coming("WAREHOUSE", name)]

    def missing(self, role: str, held: Holdings) -> set[Need]:
        """What the role lacks, and the deploy does not give it."""
        ours = [need for need in self.needs if need.role == role]
        secrets = (held.secret_of(need.path[0]) for need in self._webhooks if need.role == role)
        ours += [Need(role, "READ", "SECRET", path) for path in secrets if path]
        needs = (each for need in ours for each in self._with_containers(need, held))
        return {need for need in needs if not (held.has(need) or self._is_given(need))}

    def _is_given(self, need: Need) -> bool:
        top = need.kind if len(need.path) == 1 else "DATABASE"
        granted = self._granted_with_option if need.for_role else self._granted
        return replace(need, for_role="") in granted or (top, need.path[:1]) in self._coming

    def _with_containers(self, need: Need, held: Holdings) -> Iterator[Need]:
        if len(need.path) < 2:
            yield need
            return
        role, database, schema = need.role, need.path[:1], need.path[:2]
        is_use = need.kind != "SCHEMA" and need.privilege != OWNERSHIP
        if is_use and (need.path in self._declared or database[0] in held.shares or schema[1] == "INFORMATION_SCHEMA"):
            return
        yield Need(role, "USAGE", "DATABASE", database)
        if schema in self._declared and not held.sees(schema):
            yield Need(role, "CREATE SCHEMA", "DATABASE", database)
        elif not (is_use and schema in self._declared and held.owns(schema)):  # there, a step may make what is read
            yield from (Need(role, "USAGE", "SCHEMA", schema), need)

    def _in_schema(self, kind: str, resource: Resource, inputs: Inputs) -> None:
        role = self._stored(inputs[ROLE]) if inputs.get(ROLE) else (self.login_role,)
        database, name = self._stored(inputs.get("database")), self._stored(inputs.get("name"))
        if not (role and database and name):
            return
        path, by = database + name, role[0]
        self.homes[by, database[0]] = None
        self._add(by, "USAGE", "DATABASE", database)
        if kind == "Schema":
            self._declared.add(path)
            self._add(by, "USAGE", "SCHEMA", path)
        elif kind == "TaskGraph":
            self._graph(by, path, inputs)
        elif kind == "DerivedTables":
            for keyword, key in (("TABLE", "tables"), ("VIEW", "views")):
                for each in self._known(inputs.get(key)):
                    self._creates(by, keyword, self._beside(path, each))
        elif kind == "TableGrants":
            for each, table in dict(self._known(inputs.get("tables"))).items():
                self._grants(by, self._beside(path[:1] * 2, each), dict(self._known(table)).get("grants"))
        elif kind == "View" or kind in _PLAIN_KINDS:
            keyword = (inputs.get("sort", "view") if kind == "View" else re.sub(r"\B(?=[A-Z])", " ", kind)).upper()
            if keyword.lower() not in HIDDEN:
                self._creates(by, keyword, path)
                if resource.action == "import" and keyword not in _ROUTINES:
                    self._add(by, OWNERSHIP, keyword, path)
            self._uses(by, path, inputs)

    def _grants(self, role: str, table: Path, grants: Any) -> None:
        """Their record is a file format, and they bring USAGE on what holds the table."""
        if not table:
            return
        self._add(role, "CREATE FILE FORMAT", "SCHEMA", table[:2])
        for roles in dict(self._known(grants)).values():
            for grantee in filter(None, map(self._stored, self._known(roles))):
                for kind, path in (("DATABASE", table[:1]), ("SCHEMA", table[:2])):
                    self.needs[Need(role, "USAGE", kind, path, for_role=grantee[0])] = None

    def _uses(self, role: str, path: Path, inputs: Inputs) -> None:
        self._add_named(role, "WAREHOUSE", inputs.get("warehouse"))
        external = self._known(inputs.get("external_access_integrations"))
        for integration in (inputs.get("storage_integration"), inputs.get("notification_integration"), *external):
            self._add_named(role, "INTEGRATION", integration)
        for secret in dict(self._known(inputs.get("secrets"))).values():
            self._add(role, "READ", "SECRET", self._beside(path, secret))
        if isinstance(file_format := inputs.get("file_format"), str):
            self._add(role, "USAGE", "FILE FORMAT", self._beside(path, file_format))
        if (source := inputs.get("on")) and not source.startswith("@"):
            self._add(role, "SELECT", "TABLE", self._beside(path, source))

    def _graph(self, role: str, path: Path, inputs: Inputs) -> None:
        self._creates(role, "TASK", path)
        self.needs[Need(role, "EXECUTE TASK", ACCOUNT)] = None
        for name, task in dict(self._known(inputs.get("tasks"))).items():
            if not self._known(task):
                continue
            warehouse = inputs.get("warehouse") if task.get("warehouse") is None else task["warehouse"]
            self._add_named(role, "WAREHOUSE", warehouse)
            if not warehouse:
                self.needs[Need(role, "EXECUTE MANAGED TASK", ACCOUNT)] = None
            for parameter in INTEGRATIONS:
                self._add_named(role, "INTEGRATION", dict(self._known(task.get("parameters"))).get(parameter))
            notify = notify_in(self._known(task["sql"]) or "")
            for channel in notify.channels if notify else ():
                self._add_named(role, "INTEGRATION", channel.integration)
                if not channel.to and (integration := self._stored(channel.integration)):
                    self._webhooks.add(Need(role, "USAGE", "INTEGRATION", integration))
            description = Task(name, task["sql"]).description if self._known(task["sql"]) else None
            for table in description.declared.reads if description and description.declared else ():
                self._add(role, "SELECT", "TABLE", self._beside(path, table))

    def _in_account(self, kind: str, inputs: Inputs) -> None:
        """pulumi-snowflake takes stored names."""
        if {"database", "schema", "name"} <= inputs.keys():
            self._declared.add((inputs["database"], inputs["schema"], inputs["name"]))
        elif kind == "Schema":
            self._declared.add((inputs["database"], inputs.get("name", "")))
        elif keyword := "INTEGRATION" if "Integration" in kind else _ACCOUNT_KINDS.get(kind):
            self._coming.add((keyword, (inputs.get("name", ""),)))
            self.needs[Need(self.login_role, f"CREATE {keyword}", ACCOUNT)] = None
        elif kind == "GrantPrivilegesToAccountRole":
            if "future" in self._known(inputs.get("onSchemaObject")):  # which no owner may grant
                self.needs[Need(self.login_role, "MANAGE GRANTS", ACCOUNT)] = None
            on = dict(self._known(inputs.get("onAccountObject")))
            if on or inputs.get("onAccount"):
                target = (on["objectType"], (on["objectName"],)) if on else (ACCOUNT, ())
                privileges = self._known(inputs.get("privileges"))
                granted = {Need(inputs["accountRoleName"], each, *target) for each in privileges}
                self._granted |= granted
                self._granted_with_option |= granted if inputs.get("withGrantOption") else set()

    def _creates(self, role: str, keyword: str, path: Path) -> None:
        self._declared |= {path, path[:2]}
        self._add(role, f"CREATE {keyword}", "SCHEMA", path[:2])

    def _add_named(self, role: str, kind: str, name: str | None) -> None:
        if name:
            self._add(role, "USAGE", kind, self._stored(name))

    def _add(self, role: str, privilege: str, kind: str, path: Path) -> None:
        if path:
            self.needs[Need(role, privilege, kind, path)] = None

    def _beside(self, path: Path, name: str) -> Path:
        """The name in full, or nothing if that cannot be told."""
        parts = self._stored(name)
        return in_full(parts, *path) if len(parts) in (2, 3) else ()

    def _stored(self, name: str | None) -> Path:
        return parse_name(name) if name and self._known(name) else ()

    def _known(self, value: Any) -> Any:
        """The value, or nothing if it is a secret or is not known before the deploy."""
        if value in HIDDEN:
            self.has_hidden_names = True
            return ()
        return value or ()
