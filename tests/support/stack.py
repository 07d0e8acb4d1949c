"""Drives the provider in this process, in the order that the Pulumi CLI does."""

import base64
import re
from dataclasses import dataclass, field

from pulumi.runtime.proto import provider_pb2 as pb

from piste.provider.account import Account
from piste.provider.lifecycle import Lifecycle
from piste.provider.server import Provider
from piste.provider.wire import Secrets
from piste.resources.procedure import pack
from piste.specs.base import SAVED


class Refused(Exception):
    """The error that Pulumi would print."""


class Killed(BaseException):
    pass


class Context:
    def abort(self, code, message):
        raise Refused(message)

    def set_trailing_metadata(self, metadata):
        self.trailers = dict(metadata)


class WatchedAccount(Account):
    """Records statements, and can die after a number of them, even in the middle of a batch.

    With `fail_at`, the statement at that position fails in its batch, and again when it is tried alone. `kill_after`
    dies as the next statement is sent, and `kill_on` as soon as the nth has run, so before its outcome can be saved.
    """

    def __init__(self, settings, sent, kill_after=None, kill_on=None, fail_at=None):
        super().__init__(lambda: settings)
        self.sent, self.kill_after, self.fail_at, self.failing = sent, kill_after, fail_at, []
        self.kill_on = kill_on

    def run(self, statements):
        if self.fail_at is not None:
            if 0 <= self.fail_at < len(statements):
                self.failing = [statements[self.fail_at]] * 2
            self.fail_at -= len(statements)
        if self.failing and self.failing[0] in statements:
            failing = self.failing.pop()
            statements = ["ALTER TASK NO.SUCH.TASK RESUME" if sql == failing else sql for sql in statements]
        if self.kill_after is not None:
            if len(statements) > self.kill_after:
                super().run(statements[: self.kill_after])
                raise Killed
            self.kill_after -= len(statements)
        if self.kill_on is not None:
            if len(statements) >= self.kill_on:
                super().run(statements[: self.kill_on])
                raise Killed
            self.kill_on -= len(statements)
        super().run(statements)

    def _executed(self, sql, **options):
        self.sent += sql.split("\n;\n") if options.get("num_statements", 1) > 1 else [sql]
        return super()._executed(sql, **options)


@dataclass
class Declared:
    kind: str
    name: str
    fields: dict
    resource_name: str | None = None

    def but(self, **changes):
        return Declared(self.kind, changes.pop("name", self.name), self.fields | changes, self.resource_name)

    def called(self, resource_name):
        return Declared(self.kind, self.name, self.fields, resource_name)


def declare(kind, name, **fields):
    if kind == "Procedure":
        fields = {"returns": "string", "language": "python", "runtime_version": "3.11", "execute_as": "caller"} | fields
    if kind == "Table":
        fields["column_order"] = list(fields["columns"])
    return Declared(kind, name, fields)


def graph(name="jobs.nightly", *, tasks, **fields):
    """`tasks` maps each name to its parents' names, or to its fields."""
    described = {
        task: {"sql": f"select '{task}'"} | (value if isinstance(value, dict) else {"after": value.split()})
        for task, value in tasks.items()
    }
    return declare("TaskGraph", name, tasks=described, **{"schedule": "USING CRON 0 3 1 1 * UTC"} | fields)


@dataclass
class Stack:
    settings: dict
    database: str
    name: str = "dev"
    state: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    sent: list = field(default_factory=list)  # by the last command
    ever_sent: list = field(default_factory=list)
    wait_seconds: float = 120

    @property
    def changes(self):
        """All but reads, and the notes with which a change to one object is covered."""
        notes = {sql.split()[4] for sql in self.sent if re.match(r"CREATE OR REPLACE TASK \S+DEPLOYING.* id=", sql)}
        written = (sql for sql in self.sent if not sql.startswith(("SHOW", "DESCRIBE", "LIST")))
        return [sql for sql in written if notes.isdisjoint(sql.split())]

    def outputs(self, name):
        [found] = (saved for urn, saved in self.state.items() if urn.endswith(f"::{name}"))
        return Secrets().decode(found.properties)

    def preview(self, *program):
        """The paths that would change, by resource."""
        return self._command(lambda provider: self._up(provider, program, preview=True))

    def up(self, *program, **mishap):
        return self._command(lambda provider: self._up(provider, program, preview=False), **mishap)

    def destroy(self):
        self.up()

    def refresh(self):
        self._command(self._refresh)

    def adopt(self, declared, identity):
        urn = self._urn(declared)
        request = pb.ReadRequest(urn=urn, id=f"{self.database}.{identity}")
        found = self._command(lambda provider: provider.Read(request, Context()))
        if not found.id:
            raise Refused(f"resource {request.id!r} does not exist")
        self.state[urn] = found

    def _command(self, work, **mishap):
        self.sent, self.warnings = [], []
        account = WatchedAccount(self.settings, self.sent, **mishap)
        provider = Provider({}, print)
        provider.lifecycle = Lifecycle(
            lambda urn: account, lambda urn, message: self.warnings.append(message), self.wait_seconds
        )
        try:
            return work(provider)
        finally:
            self.ever_sent += self.sent
            account.close()

    def _urn(self, declared):
        return f"urn:pulumi:{self.name}::shop::piste:index:{declared.kind}::{declared.resource_name or declared.name}"

    def _alias(self, declared):
        urn, former = self._urn(declared), declared.fields.get("renamed_from")
        return urn.removesuffix(declared.name) + former if former and urn.endswith(declared.name) else urn

    def _inputs(self, declared):
        fields = {"database": self.database, "name": declared.name} | declared.fields
        if "code" in fields:
            archive = pack(fields["code"])
            fields |= {"code": archive.digests, "code_zip": base64.b64encode(archive.content).decode()}
        return Secrets().encode(fields)

    def _up(self, provider, program, preview):
        plan, replaced, kept = {}, [], set()
        holding_data = [each.name for each in program if each.kind in ("Table", "Stage", "Stream")]
        holding_data += [name for each in program for name in each.fields.get("tables", ())]
        for declared in program:
            urn = self._urn(declared)
            held_as = urn if urn in self.state else self._alias(declared)
            label, saved = urn.rpartition("::")[2], self.state.get(held_as)
            kept |= {urn, held_as}
            check = pb.CheckRequest(urn=urn, olds=saved and saved.inputs, news=self._inputs(declared))
            check.news["deploying"] = "\n".join(holding_data)
            if preview:
                del check.news["deploying"]
            inputs = provider.Check(check, Context()).inputs
            diff = saved and provider.Diff(pb.DiffRequest(urn=urn, olds=saved.properties, news=inputs), Context())
            if diff and diff.changes == diff.DIFF_NONE:
                result = pb.ReadResponse(id=saved.id, properties=saved.properties, inputs=inputs)
            elif diff and not diff.replaces:
                plan[label] = sorted(diff.detailedDiff)
                update = pb.UpdateRequest(urn=urn, id=saved.id, olds=saved.properties, news=inputs, preview=preview)
                outputs = provider.Update(update, Context()).properties
                result = pb.ReadResponse(id=saved.id, properties=outputs, inputs=inputs)
            else:
                plan[label] = "replace" if saved else "create"
                made = provider.Create(pb.CreateRequest(urn=urn, properties=inputs, preview=preview), Context())
                result = pb.ReadResponse(id=made.id, properties=made.properties, inputs=inputs)
                replaced += [(urn, saved)] if saved else []
            if not preview:
                if held_as != urn:
                    self.state.pop(held_as, None)
                self.state[urn] = result
                provider.Invoke(pb.InvokeRequest(tok=SAVED, args=Secrets().encode({"urn": urn})), Context())
        removed = [(urn, saved) for urn, saved in self.state.items() if urn not in kept]
        plan |= {urn.rpartition("::")[2]: "delete" for urn, _ in removed}
        for urn, saved in [] if preview else reversed(removed + replaced):
            provider.Delete(pb.DeleteRequest(urn=urn, id=saved.id, properties=saved.properties), Context())
            if self.state[urn] is saved:
                del self.state[urn]
        return plan

    def _refresh(self, provider):
        for urn, saved in list(self.state.items()):
            request = pb.ReadRequest(urn=urn, id=saved.id, properties=saved.properties, inputs=saved.inputs)
            self.state[urn] = provider.Read(request, Context())
            if not self.state[urn].id:
                del self.state[urn]

    def assert_settled(self, *program):
        """Neither the saved state nor the account differs from the program."""
        assert self.preview(*program) == {}
        self.refresh()
        # Only a query lists an object's tags and policies.
        written = [sql for sql in self.changes if not re.match(r"SELECT .*\.(TAG|POLICY)_REFERENCES", sql)]
        assert written == [], written
        assert self.preview(*program) == {}
