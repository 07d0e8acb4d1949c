"""Pulumi's provider protocol, over the stand-in's resource types."""

import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2, provider_pb2 as pb
from pydantic import ValidationError

from piste.connection.settings import SECRETS, variable_of
from piste.connection.waiting import LOOPBACK
from piste.provider.account import Account
from piste.provider.diff import differences
from piste.provider.errors import DeployError
from piste.provider.plugin import Plugin, diff_response, property_of
from piste.provider.wire import Secrets
from piste.specs.names import UNKNOWN
from piste.stand_in.base import Properties, Resource
from piste.stand_in.external_access import (
    ExternalAccessIntegration,
    NetworkRule,
    SecretWithBasicAuthentication,
    SecretWithGenericString,
)
from piste.stand_in.governance import MaskingPolicy, RowAccessPolicy, Tag
from piste.stand_in.grants import GrantAccountRole, GrantPrivilegesToAccountRole
from piste.stand_in.notifications import EmailNotificationIntegration, Execute
from piste.stand_in.objects import AccountRole, Database, ServiceUser, StorageIntegrationAws, Warehouse
from piste.urns import Urn

TYPES: tuple[type[Resource], ...] = (
    *(AccountRole, Database, ServiceUser, StorageIntegrationAws, Warehouse),
    *(ExternalAccessIntegration, NetworkRule, SecretWithBasicAuthentication, SecretWithGenericString),
    *(MaskingPolicy, RowAccessPolicy, Tag),
    *(EmailNotificationIntegration, Execute),
    *(GrantAccountRole, GrantPrivilegesToAccountRole),
)
_LOGIN = (
    *("organizationName", "accountName", "host", "port", "protocol", "user", "authenticator"),
    *("password", "privateKey", "privateKeyPassphrase", "token", "role", "warehouse"),
)
CONFIG = (*_LOGIN, "previewFeaturesEnabled")

_FROM_PULUMI = ("version", "pluginDownloadURL")
_LOCAL_ACCOUNT = "LOCAL"
_WHO = "Piste's stand-in for pulumi-snowflake"
_NAME_IN_PARTS = "set snowflake:organizationName and snowflake:accountName, or their variables"
_LEAVE = 'for a real account run `eval "$(piste env)"`, and Pulumi uses the official plugin'


class StandIn(Plugin):
    def __init__(self) -> None:
        self._settings: Mapping[str, str] = {}
        self._account = Account(lambda: self._settings)
        self._preview_features = ""

    def GetPluginInfo(self, request: Empty, context: Any) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=version("pulumi-snowflake"))

    def GetSchema(self, request: pb.GetSchemaRequest, context: Any) -> pb.GetSchemaResponse:
        return pb.GetSchemaResponse(schema=json.dumps({"name": "snowflake", "description": _WHO}))

    def CheckConfig(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        secrets = Secrets(properties=set(SECRETS))
        return pb.CheckResponse(inputs=secrets.encode(secrets.decode(request.news)))

    def Configure(self, request: pb.ConfigureRequest, context: Any) -> pb.ConfigureResponse:
        """Logs in, in a preview too, as the official plugin does. Nothing is ever sent to another host."""
        with self._reporting(context) as secrets:
            given = secrets.decode(request.args)
            if "account" in given:
                raise DeployError(f"pulumi-snowflake refuses snowflake:account; {_NAME_IN_PARTS}")
            if others := sorted(given.keys() - {*CONFIG, *_FROM_PULUMI}):
                raise DeployError(f"{_WHO} does not implement the setting snowflake:{others[0]}; {_LEAVE}")
            self._preview_features = str(given.pop("previewFeaturesEnabled", ""))
            self._settings = _official_login(given)
            # A port on loopback may be a tunnel to a real account.
            if self._account.query("SELECT CURRENT_ACCOUNT() AS NAME")[0]["NAME"] != _LOCAL_ACCOUNT:
                raise DeployError(f"{_WHO} works only on a local account, and another answered; {_LEAVE}")
            return pb.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Check(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        with self._reporting(context) as secrets:
            news = secrets.decode(request.news)
            kind = _type(request.urn)
            if kind.preview_feature not in self._preview_features:
                raise DeployError(
                    f"add {kind.preview_feature} to snowflake:previewFeaturesEnabled for a {kind.__name__}"
                )
            secrets.properties |= kind.sensitive
            resource = _parsed(kind, news)
            return pb.CheckResponse(inputs=secrets.encode(resource.inputs if resource else news))

    def Diff(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        with self._reporting(context) as secrets:
            kind = _type(request.urn)
            old, new = (_inputs(kind, secrets.decode(each)) for each in (request.olds, request.news))
            changes = {path: how for path, how in differences(old, new) if path not in kind.ignored_after_creation}
            replacing = sorted(set(map(property_of, changes)) - kind.altered_in_place)
            return diff_response(changes, replacing, request.ignoreChanges)

    def Create(self, request: pb.CreateRequest, context: Any) -> pb.CreateResponse:
        with self._reporting(context) as secrets:
            news = secrets.decode(request.properties)
            if request.preview:
                return pb.CreateResponse(properties=secrets.encode(news))
            resource = _type(request.urn).model_validate(news)
            resource.create(self._account)
            return pb.CreateResponse(id=resource.id, properties=secrets.encode(self._outputs(resource)))

    def Read(self, request: pb.ReadRequest, context: Any) -> pb.ReadResponse:
        with self._reporting(context) as secrets:
            kind, state = _type(request.urn), secrets.decode(request.properties)
            known = kind.model_validate(_inputs(kind, state)) if state else kind.imported(request.id)
            if known is None:
                raise DeployError(f"{_WHO} imports databases and roles, but no {kind.__name__}")
            if (live := known.read(self._account)) is None:
                return pb.ReadResponse()
            outputs, inputs = secrets.encode(self._outputs(live)), secrets.encode(live.inputs)
            return pb.ReadResponse(id=request.id, properties=outputs, inputs=inputs)

    def Update(self, request: pb.UpdateRequest, context: Any) -> pb.UpdateResponse:
        with self._reporting(context) as secrets:
            kind, state, news = _type(request.urn), secrets.decode(request.olds), secrets.decode(request.news)
            if request.preview:
                return pb.UpdateResponse(properties=secrets.encode(news))
            resource = kind.model_validate(news)
            resource.update(self._account, kind.model_validate(_inputs(kind, state)))
            return pb.UpdateResponse(properties=secrets.encode(self._outputs(resource)))

    def Delete(self, request: pb.DeleteRequest, context: Any) -> Empty:
        with self._reporting(context) as secrets:
            kind = _type(request.urn)
            kind.model_validate(_inputs(kind, secrets.decode(request.properties))).delete(self._account)
            return Empty()

    def _outputs(self, resource: Resource) -> Properties:
        return resource.inputs | resource.computed(self._account)


def _official_login(given: Mapping[str, Any]) -> dict[str, str]:
    """The settings as pulumi-snowflake reads them: each from config or else its variable, with no key pair inferred."""
    found = {name: str(value) for name in _LOGIN if (value := given.get(name) or os.environ.get(variable_of(name)))}
    names_another = any(found.get(part, "local").lower() != "local" for part in ("organizationName", "accountName"))
    if found.get("host") not in LOOPBACK or names_another:
        raise DeployError(f"{_WHO} works only on a local account, and the settings name another; {_LEAVE}")
    if not found.keys() >= {"organizationName", "accountName"}:
        raise DeployError(f"pulumi-snowflake ignores SNOWFLAKE_ACCOUNT, and has no account; {_NAME_IN_PARTS}")
    found.setdefault("authenticator", "OAUTH" if "token" in found else "SNOWFLAKE")
    if found["authenticator"].upper() == "SNOWFLAKE":
        if "password" not in found:
            raise DeployError("pulumi-snowflake has no password; for a key, set snowflake:authenticator SNOWFLAKE_JWT")
        found.pop("privateKey", None)
    return found


def _type(urn: str) -> type[Resource]:
    token = Urn(urn).token
    for kind in TYPES:
        if kind.token() == token:
            return kind
    names = ", ".join(sorted(kind.__name__ for kind in TYPES))
    raise DeployError(f"{_WHO} does not implement {token}, only {names}; {_LEAVE}")


def _inputs(kind: type[Resource], properties: Properties) -> Properties:
    names = {field.alias for field in kind.model_fields.values()}
    return {name: value for name, value in properties.items() if name in names}


def _parsed(kind: type[Resource], inputs: Properties) -> Resource | None:
    """None in a preview, if a value that is still unknown cannot be checked."""
    try:
        return kind.model_validate(inputs)
    except ValidationError as error:
        for finding in error.errors():
            path = ".".join(map(str, finding["loc"]))
            if finding["type"] == "extra_forbidden":
                raise DeployError(f"{_WHO} does not implement {path} of a {kind.__name__}; {_LEAVE}") from None
            if finding["input"] != UNKNOWN:
                problem = finding["msg"].removeprefix("Value error, ")
                raise DeployError(f"{_WHO} refuses this {kind.__name__}: {path and path + ': '}{problem}") from None
        return None
