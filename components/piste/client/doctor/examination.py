"""The checks that only read: the tools, the stack, the login, the warehouses and the privileges."""

import getpass
import os
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from piste.client.doctor.needs import Site, StackNeeds
from piste.client.doctor.privileges import PUBLIC, Holdings, Need
from piste.client.doctor.report import Check, Report
from piste.client.doctor.tools import check_plugin, check_pulumi, version_in
from piste.client.errors import ClientError
from piste.client.stack.previews import Preview
from piste.client.stack.stacks import Stack
from piste.client.statements import rows_of
from piste.connection import ConnectionFailed, OpenConnection, shell_namespace
from piste.connection.settings import resolve
from piste.pulumi_cli import project_file
from piste.specs.losses import REVIEWING
from piste.sql.flags import is_true
from piste.sql.quoting import identifier, single_name
from piste.wording import counted

_WHO = "SELECT CURRENT_ACCOUNT() AS A, CURRENT_USER() AS U, CURRENT_ROLE() AS R"


class Examination:
    """One pass through the checks that only read.

    Its methods are called in their order here. Each adds checks to the report, and says whether to go on.
    """

    def __init__(self, report: Report, pulumi: Path, sessions: ExitStack) -> None:
        self._report, self._pulumi, self._closing = report, pulumi, sessions
        self._preview: Preview | None = None
        self._sessions: dict[str, OpenConnection] = {}
        self._deployed = Stack({}, {})
        self.site: Site | None = None
        self.obstacle = ""  # why there can be no trial
        hide = report.redaction.hide
        hide(Path.cwd(), os.environ.get("HOME"), tempfile.gettempdir(), sys.prefix, socket.gethostname())
        with suppress(KeyError, OSError):
            hide(getpass.getuser())

    @property
    def settings(self) -> Mapping[str, str]:
        return self._deployed.settings

    def check_tools_and_stack(self, stack: str | None) -> bool:
        """Within a project only its stack says which account is meant, so nothing goes on without that."""
        report = self._report
        if not check_pulumi(report, self._pulumi):
            return False
        if stack or project_file():
            try:
                self._deployed = Stack.read(stack)
            except (ClientError, ConnectionFailed) as error:
                return report.add(Check("stack", "failed", str(error)))
            try:
                preview = Preview.run(stack, ".", **{REVIEWING: "true"})
                preview.require_success()
                report.add(Check("stack", "passed", "/".join(preview.project_and_stack)))
                self._preview = preview
            except ClientError as error:
                report.add(Check("stack", "failed", f"its privileges cannot be checked, as {error}"))
        check_plugin(report, self._pulumi, self._preview)
        return True

    def check_login(self) -> bool:
        report = self._report
        try:
            report.redaction.hide(*resolve(self.settings, os.environ).values())
            self._login = self._closing.enter_context(self.log_in())
            account, self._user, self._role = rows_of(self._login, _WHO)[0].values()
        except (ClientError, ConnectionFailed) as error:
            return report.add(Check("login", "failed", str(error)))
        login = self._login
        report.redaction.hide(account, self._user, self._role, login.account, login.user, login.host, login.port)
        with suppress(ClientError):
            report.versions["snowflake"] = version_in(rows_of(login, "SELECT CURRENT_VERSION() AS V")[0]["V"])
        self._role = self._role or PUBLIC
        self._sessions[self._role] = login
        who = f"account {account} at {login.host}, user {self._user}, role {self._role}"
        self._stack = StackNeeds(self._role)
        if self._preview:
            self._stack.read(self._preview)
        report.redaction.hide(*(part for need in self._stack.needs for part in (need.role, *need.path)))
        if self._role == PUBLIC and PUBLIC in (self._stack.roles or [PUBLIC]):
            fix = "which every user has, so it is no role to deploy as; grant the user another, and set piste:role"
            return report.add(Check("login", "failed", f"{who}, {fix} or SNOWFLAKE_ROLE"))
        return report.add(Check("login", "passed", who))

    def choose_site(self, database: str | None, warehouse: str | None) -> None:
        """The trial goes where the stack's first pipeline does, and as its role, unless those are still to be made."""
        stack, login = self._stack, self._login
        homes = [home for home in stack.homes if not stack.is_coming("ROLE", home[0])]
        role = homes[0][0] if homes else self._role
        databases = (name for by, name in homes if by == role and not stack.is_coming("DATABASE", name))
        database = database or next(databases, None)
        if not (database or stack.homes):
            database = login.database or _stored(shell_namespace(self.settings).get("database"))
        used = (name for name in stack.warehouses if Need(role, "USAGE", "WAREHOUSE", (name,)) in stack.needs)
        configured = resolve(self.settings, os.environ).get("warehouse")
        warehouse = warehouse or next(used, None) or login.warehouse or _stored(configured)
        self._report.redaction.hide(database, warehouse)
        if database and warehouse:
            self.site = Site(role, database, warehouse, acts_as_role=role != self._role)
        else:
            lacking = [noun for noun, name in (("database", database), ("warehouse", warehouse)) if not name]
            options = " and ".join(f"--{noun}" for noun in lacking)
            self.obstacle = f"it needs a {' and a '.join(lacking)} that the account already has; pass {options}"

    def check_privileges(self) -> None:
        for_trial = self.site.needs if self.site else []
        missing: set[Need] = set()
        try:
            for role in dict.fromkeys([*self._stack.roles, *(need.role for need in for_trial)]):
                if not self._can_act_as(role):
                    missing.add(Need(self._user, "USAGE", "ROLE", (role,)))
                held = Holdings(self.session(role), role)
                missing |= self._stack.missing(role, held)
                missing |= {need for need in for_trial if need.role == role and not held.has(need)}
        except (ClientError, ConnectionFailed) as error:
            self._report.add(Check("privileges", "failed", f"they cannot be listed: {error}"))
            return
        self._report.missing = list(missing)
        if self.site and (missing & set(for_trial) or self.site.role not in self._sessions):
            self.obstacle = "it needs grants that are missing"
        if missing:
            self._report.add(Check("privileges", "failed", f"{counted(len(missing), 'privilege')} missing"))
        elif self._stack.has_hidden_names:
            hidden = "none is known to be missing, but the preview hides names that are secret or not yet known"
            self._report.add(Check("privileges", "skipped", hidden))
        elif self._stack.needs or for_trial:
            whose = "the stack" if self._stack.needs else "the trial"
            self._report.add(Check("privileges", "passed", f"all that {whose} needs"))

    def check_warehouses(self) -> None:
        stack = self._stack
        users = {
            need.path[0]: need.role
            for need in (*stack.needs, *(self.site.needs if self.site else ()))
            if need.kind == "WAREHOUSE" and not stack.is_coming("WAREHOUSE", need.path[0])
        }
        for name, role in users.items():
            check = _warehouse_check(self.session(role), name)
            if not self._report.add(check) and self.site and name == self.site.warehouse:
                self.obstacle = self.obstacle or "it needs the warehouse"

    def log_in(self, role: str | None = None) -> OpenConnection:
        """A new session. As in a deploy, a role that a resource names takes the place of the login's."""
        acting = {"role": identifier(role)} if role and role != self._role else {}
        return self._deployed.connect(**acting)

    def session(self, role: str) -> OpenConnection:
        """The role's session, or the login's if the user cannot act as it."""
        return self._sessions.get(role, self._login)

    def _can_act_as(self, role: str) -> bool:
        if role not in self._sessions:
            try:
                self._sessions[role] = self._closing.enter_context(self.log_in(role))
            except ConnectionFailed as error:
                if "specified in the connect string" not in str(error):
                    raise
        return role in self._sessions


def _warehouse_check(connection: OpenConnection, name: str) -> Check:
    sql = identifier(name)
    row = next((row for row in rows_of(connection, "SHOW WAREHOUSES") if row["name"] == name), None)
    if row is None:
        return Check("warehouse", "failed", f"{sql} does not exist, or the role has no privilege on it")
    if not is_true(row["auto_resume"]) and row["state"] != "STARTED":
        fix = f"have its owner run: ALTER WAREHOUSE {sql} SET AUTO_RESUME = TRUE"
        return Check("warehouse", "failed", f"{sql} is suspended, and no task would start it; {fix}")
    return Check("warehouse", "passed", f"{sql}, {row['size']}")


def _stored(name: str | None) -> str | None:
    try:
        return single_name(name) if name else None
    except ValueError:
        return name
