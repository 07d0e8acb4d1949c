"""Pulumi's provider protocol, over `Lifecycle`, with the package schema that the specs give."""

import dataclasses
import inspect
import json
import os
import re
import types
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, Literal, Union, get_args, get_origin

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2, provider_pb2 as pb
from pydantic.fields import FieldInfo

from piste.connection import ConnectionFailed, place_of
from piste.connection.identity import DEPLOYED_TO, MOVE_SETTING
from piste.connection.official import official_place
from piste.connection.settings import PLACES, SECRETS, SETTINGS, layered, settings_from_config
from piste.provider.account import Account
from piste.provider.account_guard import AccountGuard
from piste.provider.deploys.holds import WAIT_SECONDS, WAIT_SETTING
from piste.provider.errors import DeployError, LeftHalfDone, StatementFailed
from piste.provider.kinds.base import INTERRUPTED
from piste.provider.lifecycle import KINDS, Lifecycle
from piste.provider.own_account import OwnAccount
from piste.provider.plugin import Plugin, diff_response, message_of, without_secrets
from piste.provider.secret_names import encoded, public_id
from piste.provider.stack import RunningStack, guards_of_unpreviewed_refresh
from piste.provider.wire import HIDDEN, Secrets
from piste.specs.base import ACCOUNT_GUARD, CHECK_ACCOUNT, ROLE, SAVED, Part, Spec
from piste.urns import Urn

Say = Callable[[Urn, str], None]
_SECRET_IN_ID = "its id in state shows a secret name, and only a refresh can change an id; run `pulumi refresh` next"
_DEFAULT_PROVIDER = re.compile(r"default(_\d+_\d+_\d+.*|_.*/.*)?")  # Pulumi adds any version and download URL
_SCALARS: dict[object, str] = {str: "string", bool: "boolean", int: "integer"}
_ROLE = {ROLE: {"type": "string", "description": "The role that deploys and owns it; by default the login's."}}
_OUTPUTS = {
    "qualified_name": {"type": "string", "description": "What SQL calls the object by; for a graph, its root task."},
    "status": {"type": "string", "description": "started, suspended, interrupted, stale or taken, if any applies."},
}


class Provider(Plugin):
    """Answers Pulumi's requests.

    `config` holds the stack's `piste:` keys as they are now, which Pulumi puts in the plugin's environment.
    """

    def __init__(self, config: Mapping[str, str], warn: Say, inform: Say = lambda urn, message: None) -> None:
        self._inform = inform
        self._config = config
        self._warn: Say = lambda urn, message: warn(urn, without_secrets(message))
        self._explicit: dict[str, str] = {}
        wait = str(config.get(WAIT_SETTING, WAIT_SECONDS))
        self._bad_wait = None if wait.isdecimal() else wait
        self._stack = cache(RunningStack)
        self._urn_in_state: str | None = None
        self._own_account = OwnAccount(config.get(MOVE_SETTING), self._deployed_to)
        self.lifecycle = Lifecycle(
            self._account, self._warn, int(wait) if wait.isdecimal() else WAIT_SECONDS, self._own_account
        )

    def GetPluginInfo(self, request: Empty, context: Any) -> plugin_pb2.PluginInfo:
        # A refresh reads all resources at once and saves what it finds. This is the last answer that it waits for.
        with self._reporting(context):
            for urn, state in guards_of_unpreviewed_refresh():
                apart = Provider(self._config, self._warn)  # since this one is yet to be configured
                AccountGuard(apart._guard_account).refresh(Urn(urn), state)
        # With no version in state, a stack always runs the Piste that is installed.
        return plugin_pb2.PluginInfo()

    def GetSchema(self, request: pb.GetSchemaRequest, context: Any) -> pb.GetSchemaResponse:
        return pb.GetSchemaResponse(schema=json.dumps(package_schema(kind.spec for kind in KINDS)))

    def CheckConfig(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        """Keeps the stack's settings out of state, from which a refresh or destroy would replay an old key."""
        secrets = Secrets(properties=set(SECRETS))
        settings = secrets.decode(request.news)
        if _DEFAULT_PROVIDER.fullmatch(Urn(request.urn).name):
            settings = {name: value for name, value in settings.items() if name in ("version", "pluginDownloadURL")}
        return pb.CheckResponse(inputs=secrets.encode(settings))

    def DiffConfig(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        self._urn_in_state = request.urn  # Pulumi compares only a provider that it has deployed with before
        return super().DiffConfig(request, context)

    def Configure(self, request: pb.ConfigureRequest, context: Any) -> pb.ConfigureResponse:
        """Takes the settings of a provider that a program has made itself. The default one has none here."""
        with self._reporting(context):
            given = Secrets().decode(request.args)
            self._explicit = settings_from_config({f"piste:{name}": value for name, value in given.items()})
        return pb.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Check(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        with self._reporting(context) as secrets:
            if self._bad_wait is not None:
                raise DeployError(f"piste:{WAIT_SETTING} is {self._bad_wait!r}; set it to a whole number of seconds")
            news = secrets.decode(request.news)
            inputs = self._serving(request).check(Urn(request.urn), Secrets().decode(request.olds), news)
            if secrets.properties & {"parameters", "session"}:  # a graph's may move to its tasks
                secrets.properties.add("tasks")
            return pb.CheckResponse(inputs=encoded(inputs, secrets))

    def Diff(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        with self._reporting(context) as secrets:
            olds, news = secrets.decode(request.olds), secrets.decode(request.news)
            if public_id(request.id, news, secrets).count(HIDDEN) > request.id.count(HIDDEN):
                self._warn(Urn(request.urn), _SECRET_IN_ID)
            return diff_response(*self._serving(request).diff(Urn(request.urn), olds, news), request.ignoreChanges)

    def Create(self, request: pb.CreateRequest, context: Any) -> pb.CreateResponse:
        with self._reporting(context) as secrets:
            news = secrets.decode(request.properties)
            saved = self._serving(request).deploy(Urn(request.urn), news, None, preview=request.preview)
            id = public_id(saved.id, saved.outputs, secrets)
            return pb.CreateResponse(id=id, properties=encoded(saved.outputs, secrets))

    def Read(self, request: pb.ReadRequest, context: Any) -> pb.ReadResponse:
        with self._reporting(context) as secrets:
            urn, state = Urn(request.urn), secrets.decode(request.properties)
            secrets.decode(request.inputs)  # a value that has only become a secret is still plain in the outputs
            serving = self._serving(request)
            saved = serving.refresh(urn, state) if state else serving.adopt(urn, request.id)
            if saved is None:
                return pb.ReadResponse()
            outputs, inputs = encoded(saved.outputs, secrets), encoded(saved.inputs, secrets)
            return pb.ReadResponse(id=public_id(request.id, saved.outputs, secrets), properties=outputs, inputs=inputs)

    def Update(self, request: pb.UpdateRequest, context: Any) -> pb.UpdateResponse:
        with self._reporting(context) as secrets:
            state, news = secrets.decode(request.olds), secrets.decode(request.news)
            shown = request.preview and "tasks" not in secrets.properties
            if shown and (summary := self._serving(request).summary(Urn(request.urn), state, news)):
                self._inform(Urn(request.urn), summary)
            try:
                saved = self._serving(request).deploy(Urn(request.urn), news, state, preview=request.preview)
            except LeftHalfDone as error:
                unfinished = pb.ErrorResourceInitFailed(
                    id=request.id,
                    properties=encoded(state | {"status": INTERRUPTED}, secrets),
                    reasons=[message_of(error, secrets)],
                    inputs=request.old_inputs,
                )
                _attach(context, unfinished)
                raise
            return pb.UpdateResponse(properties=encoded(saved.outputs, secrets))

    def Delete(self, request: pb.DeleteRequest, context: Any) -> Empty:
        with self._reporting(context) as secrets:
            self._serving(request).delete(Urn(request.urn), secrets.decode(request.properties))
            return Empty()

    def Invoke(self, request: pb.InvokeRequest, context: Any) -> pb.InvokeResponse:
        if request.tok == CHECK_ACCOUNT:
            with self._reporting(context) as secrets:
                given = secrets.decode(request.args)
                answer: dict[str, Any] = {"return": Secrets().encode(self._check_account(Urn(given["urn"]), given))}
                return pb.InvokeResponse(**answer)
        if request.tok != SAVED:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, f"Piste has no function {request.tok}")
        urn = Urn(Secrets().decode(request.args)["urn"])
        try:
            self.lifecycle.saved(urn)
        except StatementFailed as error:
            self._warn(urn, f"the deploy's note was left for the next pulumi up: {error.reason}")
        return pb.InvokeResponse()

    def Cancel(self, request: Empty, context: Any) -> Empty:
        self.lifecycle.cancel()
        return super().Cancel(request, context)

    def _serving(self, request: Any) -> Lifecycle | AccountGuard:
        return AccountGuard(self._guard_account) if Urn(request.urn).token == ACCOUNT_GUARD else self.lifecycle

    def _guard_account(self, urn: Urn, official: Mapping[str, str], state: Mapping[str, Any] | None) -> str:
        ours, account = place_of(self._settings(urn)), self.lifecycle.account(urn)
        return self._own_account.require_of_both(urn.text, state, official, ours, lambda: account.name)

    def _check_account(self, urn: Urn, official_config: Mapping[str, str]) -> dict[str, str]:
        """The account in which pulumi-snowflake may make a component's parts, or why it may not."""
        try:
            if not (official := official_place(official_config, os.environ)):
                return {}  # it will refuse to log in
            ours, account = place_of(self._settings(urn)), self.lifecycle.account(urn)
            return {DEPLOYED_TO: self._own_account.require_of_official(urn.text, official, ours, lambda: account.name)}
        except ConnectionFailed as error:
            return {"refusal": str(error)}

    def _account(self, urn: Urn) -> Account:
        return Account(partial(self._settings, urn))

    def _settings(self, urn: Urn) -> dict[str, str]:
        """A program's own provider that names no account is for the stack's."""
        if self._explicit.keys() & {*PLACES, "host"}:
            return self._explicit
        return layered(self._explicit, self._stack(urn.stack).settings(self._config))

    def _deployed_to(self, urn: str, is_new: bool) -> set[str]:
        if is_new and not self._urn_in_state:
            return set()
        is_default = bool(self._urn_in_state and _DEFAULT_PROVIDER.fullmatch(Urn(self._urn_in_state).name))
        try:
            return self._stack(Urn(urn).stack).deployed_to(urn, self._urn_in_state, with_platforms=is_default)
        except ConnectionFailed as error:
            raise ConnectionFailed(f"cannot read which account the stack was deployed to: {error}") from None


def _attach(context: Any, unfinished: pb.ErrorResourceInitFailed) -> None:
    """Gives Pulumi a half-done state to save, so that the next run updates the resource whatever has changed."""
    from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

    status = Status(code=grpc.StatusCode.UNKNOWN.value[0], message=unfinished.reasons[0])
    status.details.add().Pack(unfinished)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])


def package_schema(specs: Iterable[type[Spec]]) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    resources = {}
    for spec in specs:
        described = _object(spec, parts)
        resources[spec.token()] = described | {
            "inputProperties": described["properties"] | _ROLE,
            "requiredInputs": described["required"],
            "properties": described["properties"] | _ROLE | _OUTPUTS,
            "required": [*described["required"], "qualified_name"],
        }
    settings = {name: {"type": "string", "secret": name in SECRETS} for name in SETTINGS}
    return {
        "name": "piste",
        "description": "Schemas in Snowflake, and the objects in them that a data pipeline needs.",
        "config": {"variables": settings},
        "provider": {"inputProperties": settings},
        "resources": resources,
        "types": parts,
        # For the code that `pulumi import` prints. As dicts, the names of parameters would be mangled.
        "language": {"python": {"packageName": "piste.resources.imported", "inputTypes": "classes"}},
    }


def _object(model: Any, parts: dict[str, Any]) -> dict[str, Any]:
    if issubclass(model, Part):
        fields = model.model_fields
    else:
        fields = {each.name: FieldInfo.from_annotated_attribute(each.type, each) for each in dataclasses.fields(model)}  # type: ignore[arg-type]
    return {
        "type": "object",
        "description": inspect.getdoc(model),
        "properties": {
            name: _type(field.annotation, parts) | ({"description": field.description} if field.description else {})
            for name, field in fields.items()
        },
        "required": [name for name, field in fields.items() if field.is_required()],
    }


def _type(annotation: Any, parts: dict[str, Any]) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (types.UnionType, Union):
        given = [argument for argument in arguments if argument is not types.NoneType]
        return _type(given[0], parts) if len(given) == 1 else {"$ref": "pulumi.json#/Any"}
    if origin is dict:
        return {"type": "object", "additionalProperties": _type(arguments[1], parts)}
    if origin in (tuple, list):
        return {"type": "array", "items": _type(arguments[0], parts)}
    if origin is Literal or annotation in _SCALARS:
        return {"type": _SCALARS.get(annotation, "string")}
    token = f"piste:index:{annotation.__name__.removesuffix('Spec')}"
    parts[token] = _object(annotation, parts)
    return {"$ref": f"#/types/{token}"}
