"""Brings a stack from its state to what its program declares, in the order that Pulumi does."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from piste.client.errors import ClientError
from piste.declare.errors import DeclarationError
from piste.provider.account import Account
from piste.provider.diff import differences
from piste.provider.errors import DeployError, MissingSource, StatementFailed
from piste.provider.lifecycle import Lifecycle, Properties
from piste.provider.plugin import property_of
from piste.stand_in.base import Resource
from piste.stand_in.server import TYPES
from piste.testing.recording import SPECS, Declared, Recording
from piste.urns import Urn

_OFFICIAL = {kind.token(): kind for kind in TYPES}


@dataclass(frozen=True)
class Deployed:
    """What Pulumi's state holds of a resource."""

    declared: Declared
    inputs: Properties
    outputs: Properties


State = dict[str, Deployed]  # by URN, each after those that it depends on


def preview(recording: Recording, state: State, account: Account) -> None:
    """Checks a program against the state. Raises what a preview refuses, so that nothing has changed by then."""
    lifecycle = Lifecycle(lambda urn: account, lambda urn, message: None)
    for resource in recording.resources:
        if resource.token in SPECS:
            old = state.get(_saved_as(resource, state))
            with _explained("deploy", resource):
                lifecycle.check(Urn(resource.urn), old.inputs if old else {}, resource.inputs)


def up(recording: Recording, state: State, account: Account) -> None:
    """Creates and updates, and then deletes. `state` follows each change, so a failed deploy can be mended."""
    lifecycle = Lifecycle(lambda urn: account, lambda urn, message: _warn(f"{urn.name}: {message}"))
    leaving = dict(state)
    for resource in recording.resources:
        former = _saved_as(resource, leaving)
        old = leaving.get(former)
        with _explained("deploy", resource):
            if resource.token in SPECS:
                new, is_replaced = _deploy(resource, old, lifecycle)
            else:
                new, is_replaced = _deploy_official(resource, old, account)
            state.pop(former, None)
            state[resource.urn] = new
            if not is_replaced:
                leaving.pop(former, None)
            lifecycle.saved(Urn(resource.urn))
    for urn, old in reversed(leaving.items()):
        with _explained("remove", old.declared):
            _delete(old, lifecycle, account)
        if state.get(urn) is old:
            del state[urn]


def _saved_as(resource: Declared, state: State) -> str:
    return next((urn for urn in (resource.urn, *resource.aliases) if urn in state), resource.urn)


def _deploy(resource: Declared, old: Deployed | None, lifecycle: Lifecycle) -> tuple[Deployed, bool]:
    """The resource as it now is, and whether it replaces the old one."""
    urn = Urn(resource.urn)
    inputs = lifecycle.check(urn, old.inputs if old else {}, resource.inputs)
    changes, replacing = lifecycle.diff(urn, old.outputs, inputs) if old else ({}, [])
    if old and not (changes or replacing):
        return replace(old, declared=resource, inputs=inputs), False
    saved = lifecycle.deploy(urn, inputs, old.outputs if old and not replacing else None, preview=False)
    return Deployed(resource, inputs, saved.outputs), bool(replacing)


def _deploy_official(resource: Declared, old: Deployed | None, account: Account) -> tuple[Deployed, bool]:
    """What the stand-in lacks, such as a resource monitor, seldom bears on a pipeline's rows."""
    if not (kind := _OFFICIAL.get(resource.token)):
        _warn(f"{resource.name}: a local account has no {resource.token}, so it is left out")
        return Deployed(resource, {}, {}), False
    known = {field.alias for field in kind.model_fields.values()}
    if others := sorted(resource.inputs.keys() - known):
        _warn(f"{resource.name}: a local account has no use for {', '.join(others)}")
    inputs = {name: value for name, value in resource.inputs.items() if name in known}
    new = kind.model_validate(inputs)
    is_replaced = False
    if old is None:
        new.create(account)
    elif changed := _changed(before := kind.model_validate(old.inputs), new):
        if is_replaced := not changed <= kind.altered_in_place:
            new.create(account)
        else:
            new.update(account, before)
    return Deployed(resource, inputs, {}), is_replaced


def _changed(old: Resource, new: Resource) -> set[str]:
    paths = (path for path, _ in differences(old.inputs, new.inputs))
    return {property_of(path) for path in paths if path not in new.ignored_after_creation}


def _delete(old: Deployed, lifecycle: Lifecycle, account: Account) -> None:
    resource = old.declared
    if resource.is_retained:
        return
    if resource.token in SPECS:
        lifecycle.delete(Urn(resource.urn), old.outputs)
    elif kind := _OFFICIAL.get(resource.token):
        kind.model_validate(old.inputs).delete(account)


@contextmanager
def _explained(verb: str, resource: Declared) -> Iterator[None]:
    try:
        yield
    except (DeclarationError, DeployError, StatementFailed, ValueError) as error:
        reason = ": ".join(str(part) for part in (error, error.__cause__) if part)
        if _is_missing(error) or _is_missing(error.__cause__):
            reason += "\nIf it is not the program's to make, make it in setup=, or with insert() before deploy()"
        raise ClientError(f"cannot {verb} {resource.name!r}: {reason}") from None


def _is_missing(error: BaseException | None) -> bool:
    return isinstance(error, MissingSource) or (isinstance(error, StatementFailed) and error.missing)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
