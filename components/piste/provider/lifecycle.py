"""Check, diff, create, read, update and delete, on plain properties."""

import base64
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from piste.connection.identity import DEPLOYED_TO
from piste.declare.errors import DeclarationError
from piste.provider.account import Account
from piste.provider.clones.kind import CloneKind, refuse_switch
from piste.provider.deploys.holds import WAIT_SECONDS, Holds
from piste.provider.deploys.notes import Notes, change_mark, is_noted_on_this_machine
from piste.provider.diff import Change, differences
from piste.provider.errors import DeployError
from piste.provider.graph.earlier_values import warnings_of_values
from piste.provider.graph.kind import TaskGraphKind
from piste.provider.graph.logic import warnings_of_logic
from piste.provider.graph.losses import losses_of_steps
from piste.provider.kinds.base import INTERRUPTED, Kind, Live
from piste.provider.kinds.derived_tables import DerivedTablesKind
from piste.provider.kinds.expected import ExpectedObjectsKind
from piste.provider.kinds.grants import GrantsKind
from piste.provider.kinds.policy_probes import PolicyProbesKind
from piste.provider.kinds.procedure import ProcedureKind
from piste.provider.kinds.routines import FunctionKind
from piste.provider.kinds.schema import SchemaKind
from piste.provider.kinds.schema_reader import SchemaReaderKind
from piste.provider.kinds.sequence import SequenceKind
from piste.provider.kinds.stage import FileFormatKind, StageKind
from piste.provider.kinds.stream import StreamKind
from piste.provider.kinds.table import TableKind, rewritten_column, upset_stream
from piste.provider.kinds.table_grants import TableGrantsKind
from piste.provider.kinds.view import ViewKind
from piste.provider.operation import Operation, Program
from piste.provider.own_account import OwnAccount
from piste.provider.roles import require_owner
from piste.specs.base import CLONE, DEPLOYING, NOTED, ROLE, Spec, declared_role
from piste.specs.clones import CloneSpec
from piste.specs.derived_tables import DerivedTablesSpec
from piste.specs.expected import ExpectedObjectsSpec
from piste.specs.grants import GrantsSpec, TableGrantsSpec
from piste.specs.losses import REVIEWING, Loss, acceptance, refusal
from piste.specs.marks import split_comment, stack_mark
from piste.specs.names import UNKNOWN, strict_name
from piste.specs.procedure import CODE_ZIP, SESSION_WAREHOUSE, RoutineSpec
from piste.specs.storage import StreamSpec, TableSpec
from piste.specs.task_graph import TaskGraphSpec
from piste.urns import Urn

KINDS = (
    SchemaKind, TableKind, DerivedTablesKind, FileFormatKind, StageKind, StreamKind, ProcedureKind, TaskGraphKind,
    GrantsKind, ViewKind, FunctionKind, ExpectedObjectsKind, SequenceKind, CloneKind, PolicyProbesKind,
    TableGrantsKind, SchemaReaderKind,
)  # fmt: skip
STATE_VERSION = 2
NOT_IN_SPECS = (CODE_ZIP, SESSION_WAREHOUSE, DEPLOYING, ROLE, CLONE)  # inputs that are for the provider alone
_BOOKKEEPING = ("mark", "status", "memo", "state_version", DEPLOYED_TO)

Properties = dict[str, Any]


@dataclass(frozen=True)
class Saved:
    """What Pulumi keeps of a resource."""

    id: str
    inputs: Properties
    outputs: Properties


class Lifecycle:
    """Lives for one run of the Pulumi CLI."""

    def __init__(
        self,
        open_account: Callable[[Urn], Account],
        warn: Callable[[Urn, str], None],
        wait_seconds: float = WAIT_SECONDS,
        own_account: OwnAccount | None = None,
    ) -> None:
        self._open_account = open_account
        self._accounts: dict[str, Account] = {}
        self._own_account = own_account or OwnAccount()
        self._warn = warn
        self._kinds: dict[str, Kind[Any]] = {kind.spec.token(): kind() for kind in KINDS}
        self._claims: dict[tuple[str, str], Urn] = {}
        self._deploying: set[Urn] = set()  # what `pulumi up` has checked so far
        self._program = Program()
        self._notes = Notes()
        self._holds = Holds(self._notes, wait_seconds)
        self._reviewing = bool(os.environ.get(REVIEWING))

    def check(self, urn: Urn, olds: Properties, news: Properties) -> Properties:
        """The inputs in their one spelling. Raises DeclarationError."""
        kind = self._kind(urn)
        zipped = news.get(CODE_ZIP)
        self._note_warehouses(news.get(SESSION_WAREHOUSE))
        if DEPLOYING in news and not self._reviewing:
            self._program.listed.add(news[DEPLOYING])
            self._deploying.add(urn)
        acting = _acting(news | {ROLE: declared_role(f"{kind.spec.kind} {urn.name!r}", news.get(ROLE))})
        news = {name: value for name, value in news.items() if name not in NOT_IN_SPECS}
        if kind.spec.awaits_outputs(news):
            return news | acting
        new = kind.spec.declared(news)
        if new.located:
            self._note(new, zipped)
            if olds.get("database") == new.database:
                refuse_switch(f"{new.kind} {urn.name!r}", olds.get(CLONE), acting.get(CLONE))
            new = kind.remembering(new, self._program.renames)
            for claim in kind.claims(new):
                other = self._claims.setdefault((urn.token, claim), urn)
                if other != urn:
                    fix = "take out renamed_from=" if claim in self._program.renames else "remove or rename one"
                    raise DeclarationError(f"{other.name!r} and {urn.name!r} both declare {claim}; {fix}")
        if isinstance(new, TaskGraphSpec) and self._is_clone(new, acting):  # so that a preview says so
            new = new.replace(started=False)
        if olds and not kind.spec.awaits_outputs(olds):
            old = kind.following(_spec(kind, olds), new, self._program.renames)
            if not kind.replacing(old, new):
                new = new.succeeding(old)
                try:
                    kind.refuse_impossible(old, new)
                except ValueError as error:
                    raise DeclarationError(f"{new.kind} {urn.name!r}: {error}") from None
            losses = self._losses(kind, old, new)
            if refused := [loss for loss in losses if not loss.accepted]:
                if not self._reviewing:
                    raise DeclarationError(f"{new.kind} {urn.name!r}: {refusal(refused)}")
                self._warn(urn, refusal(refused))
            self._warn_of(urn, [loss for loss in losses if loss.accepted])
            if isinstance(old, TaskGraphSpec) and isinstance(new, TaskGraphSpec) and new.located:
                renames = self._program.renames
                for warning in (*warnings_of_logic(old, new, renames), *warnings_of_values(old, new, renames)):
                    self._warn(urn, warning)
        return _inputs(new) | acting

    def diff(self, urn: Urn, state: Properties, news: Properties) -> tuple[dict[str, Change], list[str]]:
        """The changed paths, and the properties that call for a replacement."""
        kind, status = self._kind(urn), state.get("status", "")
        old = _spec(kind, state)
        role_change = dict(differences(_acting(state), _acting(news)))
        news = {name: value for name, value in news.items() if name not in (ROLE, CLONE)}
        unknown: dict[str, Change] = {}
        if kind.spec.awaits_outputs(news):
            # The rest is compared as if the lists, maps and flags that are still unknown stayed as they are.
            unknown = {name: "UPDATE" for name in news.keys() - {"database", "name"} if news[name] == UNKNOWN}
            news = {name: value for name, value in news.items() if name not in unknown}
            news |= {name: state[name] for name in unknown if name in state}
            with suppress(DeclarationError):
                news = _inputs(kind.spec.declared(news))
        new = _spec(kind, news)
        changes = dict(differences(_inputs(kind.for_preview(old, new, status)), _inputs(new))) | unknown | role_change
        if kind.needs_repair(new, status):
            changes["status"] = "DELETE"
        elif not changes and self._is_unfinished(urn, state):
            self._warn(urn, "a deploy has left this unfinished, so it is brought in line with the program")
            changes["status"] = "DELETE"
        return changes, kind.replacing(old, new)

    def summary(self, urn: Urn, state: Properties, news: Properties) -> str:
        kind = self._kind(urn)
        return "" if kind.spec.awaits_outputs(news) else "; ".join(kind.summary(_spec(kind, state), _spec(kind, news)))

    def deploy(self, urn: Urn, news: Properties, state: Properties | None, *, preview: bool) -> Saved:
        """Creates if there is no state, and else updates."""
        kind = self._kind(urn)
        if preview and kind.spec.awaits_outputs(news):
            return Saved("", news, news | {"qualified_name": UNKNOWN})
        new = _spec(kind, news)
        if preview:
            kept = {name: state[name] for name in _BOOKKEEPING if state and name in state}
            self._warn_of(urn, kind.repair_losses(new, kept.get("status", "")))
            return Saved("", news, news | kept | {"qualified_name": new.qualified_name if new.located else UNKNOWN})
        op = self._operation(urn, state, news.get(ROLE))
        if self._is_clone(new, news):
            op.memo[CLONE] = "yes"
        old = kind.following(_spec(kind, state), new, self._program.renames) if state else None
        if state and old and _acting(state) != _acting(news):
            require_owner(op.account, kind, old)
        schema = kind.note_schema(old) if old else None
        with self._notes.changing(op.account, urn.text, schema, op.change) if schema and op.change else nullcontext():
            status = kind.deploy(op, new, old)
        saved = _saved(Live(new, op.mark, status), news, op)
        if self._notes.awaits(urn.text) or self._holds.awaits(urn.text):
            saved.outputs[NOTED] = True
        return saved

    def saved(self, urn: Urn) -> None:
        """Pulumi has saved the outcome of the resource's deploy, so the account need no longer tell of it."""
        self._notes.saved(urn.text)
        self._holds.saved(urn.text)

    def account(self, urn: Urn) -> Account:
        return self._accounts.setdefault(urn.stack, self._open_account(urn))

    def cancel(self) -> None:
        self._holds.cancelled.set()

    def refresh(self, urn: Urn, state: Properties) -> Saved | None:
        kind, op = self._kind(urn), self._operation(urn, state, state.get(ROLE))
        live = kind.refresh(op, old := _spec(kind, state))
        if live is None and op.change in self._notes.in_database(op.account, old.path[0]).values():
            live = Live(old, op.saved, INTERRUPTED)  # once out of state, nothing would drop its note
        return _saved(Live(live.spec, op.saved, live.status), state, op) if live else None

    def adopt(self, urn: Urn, identity: str) -> Saved | None:
        op = self._operation(urn, None, None)
        live = self._kind(urn).adopt(op, identity)
        if live and live.mark and not op.is_ours(live.mark):
            op.warn(f"the stack {live.mark.stack} manages {identity} too; remove it there with `pulumi state delete`")
        return _saved(live, {}, op) if live else None

    def delete(self, urn: Urn, state: Properties) -> None:
        kind, op = self._kind(urn), self._operation(urn, state, state.get(ROLE))
        old = _spec(kind, state)
        kind.delete(op, old)
        for path, mark in self._notes.in_database(op.account, old.path[0]).items():
            if mark == op.change:
                self._notes.drop(op.account, path)

    def _is_unfinished(self, urn: Urn, state: Properties) -> bool:
        """Only a deploy asks the account, so that a preview needs no login.

        The diff of a refresh does not count. Under `--run-program` it comes in the midst of a deploy, before the
        resource's check, and says nothing of what the program wants.
        """
        if is_noted_on_this_machine(state):
            return True
        kind = self._kind(urn)
        return urn in self._deploying and kind.is_unfinished(
            self._operation(urn, state, state.get(ROLE)), _spec(kind, state)
        )

    def _is_clone(self, new: Spec, inputs: Properties) -> bool:
        return inputs.get(CLONE) is True or self._program.clones.get(new.database, False)

    def _note(self, new: Spec, zipped: str | None) -> None:
        self._program.renames.update(new.renames)
        self._holds.databases.add(new.path[0])
        if isinstance(new, TableSpec):
            self._program.tables[new.address] = replace(new.properties, comment=new.comment)
        elif isinstance(new, DerivedTablesSpec):
            self._program.tables.update({address: table.properties for address, table in new.by_address.items()})
            self._program.spared.update(new.spared)
            self._program.steps.update(new.steps_in_program.splitlines())
        elif isinstance(new, TaskGraphSpec):
            self._note_warehouses(*map(new.warehouse_of, new.tasks.values()))
        elif isinstance(new, CloneSpec):
            self._program.clones[new.database] = bool(new.cloner)
        elif isinstance(new, GrantsSpec):
            self._program.privileges.update(new.privileges)
        elif isinstance(new, TableGrantsSpec):
            self._program.table_privileges.update(new.privileges)
        elif isinstance(new, ExpectedObjectsSpec):
            self._program.expected.update(new.addresses)
        elif zipped and isinstance(new, RoutineSpec):
            # Pulumi checks a resource in the same process just before it deploys it, so state needs no copy.
            self._program.zips[new.code_path] = base64.b64decode(zipped)

    def _note_warehouses(self, *names: object) -> None:
        for name in dict.fromkeys(name for name in names if isinstance(name, str) and name not in ("", UNKNOWN)):
            with suppress(ValueError):  # a graph refuses a bad name, and says whose it is
                self._program.warehouses.append(strict_name(name))

    def _losses(self, kind: Kind[Any], old: Spec, new: Spec) -> list[Loss]:
        """With those that several resources bring about. Pulumi checks a table before its streams and its graph."""
        program = self._program
        losses = kind.replacement_losses(old, new) if kind.replacing(old, new) else kind.losses(old, new)
        if isinstance(old, TaskGraphSpec) and isinstance(new, TaskGraphSpec):
            if new.located and old.database == new.database:
                losses += losses_of_steps(old, new, program.renames)
        elif kind.replacing(old, new):
            return losses
        elif (
            isinstance(old, TableSpec)
            and isinstance(new, TableSpec)
            and (column := rewritten_column(old, new, new.changed_defaults(old)))
        ):
            program.rewritten[new.address] = column
        elif isinstance(new, StreamSpec) and new.on in program.rewritten:
            losses.append(upset_stream(new.on, program.rewritten[new.on], new.name))
        return losses

    def _warn_of(self, urn: Urn, losses: list[Loss]) -> None:
        if losses:
            self._warn(urn, acceptance(losses))

    def _kind(self, urn: Urn) -> Kind[Any]:
        if urn.token not in self._kinds:
            raise DeployError(f"Piste has no resource type {urn.token}; it has {', '.join(self._kinds)}")
        return self._kinds[urn.token]

    def _operation(self, urn: Urn, state: Properties | None, role: str | None) -> Operation:
        if self._reviewing:
            raise DeployError(f"{REVIEWING} is set, which is only for the preview of `piste diff`; unset it")
        saved = split_comment(state.get("mark"))[1] if state else None
        token = secrets.token_hex(4) if state is None else saved.id if saved else ""
        mark = replace(stack_mark(urn.project, urn.stack), id=token)
        status = state.get("status", "") if state else ""
        account = self.account(urn).acting_as(role)
        self._own_account.require(account.name, urn.text, state)
        account.prefer_warehouses(self._program.warehouses.copy())
        change = change_mark(mark.stack, state) if state else None
        warn = partial(self._warn, urn)
        memo = dict(state.get("memo", {})) if state else {}
        return Operation(
            account, mark, saved, status, warn, self._program, self._notes, self._holds, urn.text, change, memo
        )


def _spec(kind: Kind[Any], properties: Mapping[str, Any]) -> Any:
    if properties.get("state_version", STATE_VERSION) > STATE_VERSION:
        raise DeployError("a newer version of Piste wrote this stack's state; upgrade Piste")
    return kind.spec.model_validate({name: properties[name] for name in kind.spec.model_fields if name in properties})


def _inputs(spec: Spec) -> Properties:
    return spec.model_dump(mode="json", exclude_defaults=True)


def _acting(properties: Mapping[str, Any]) -> Properties:
    return {name: properties[name] for name in (ROLE, CLONE) if properties.get(name)}


def _saved(live: Live[Any], given: Properties, op: Operation) -> Saved:
    inputs = _inputs(live.spec) | _acting(given)
    memo = {name: value for name, value in op.memo.items() if value}
    extras = {"mark": str(live.mark or ""), "status": live.status, "memo": memo, "state_version": STATE_VERSION}
    extras[DEPLOYED_TO] = op.account.name
    outputs = inputs | {"qualified_name": live.spec.qualified_name} | {k: v for k, v in extras.items() if v}
    return Saved(live.spec.identity, inputs, outputs)
