"""The provider's side of Pulumi's protocol, with no account."""

import json
import subprocess
import sys

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from piste.provider.errors import DeployError
from piste.provider.lifecycle import KINDS, Lifecycle
from piste.provider.plugin import diff_response
from piste.provider.server import Provider
from piste.provider.wire import Secrets
from piste.specs.base import DEPLOYING
from piste.specs.names import UNKNOWN
from piste.urns import Urn
from tests.support.stack import Context, Refused, Stack, declare, graph


def secret(value):
    return dict(Secrets(properties={"it"}).encode({"it": value})["it"])


def test_the_schema_describes_every_resource():
    schema = json.loads(Provider({}, print).GetSchema(pb.GetSchemaRequest(), Context()).schema)
    assert all("role" in resource["inputProperties"] for resource in schema["resources"].values())
    assert len(schema["resources"]) == len(KINDS)
    tasks = schema["resources"]["piste:index:TaskGraph"]["inputProperties"]["tasks"]
    assert tasks["additionalProperties"] == {"$ref": "#/types/piste:index:Task"}
    assert schema["types"]["piste:index:Task"]["required"] == ["sql"]
    assert schema["config"]["variables"]["privateKey"]["secret"]


@pytest.mark.parametrize("field", ["database", "warehouse", "schedule", "config", "started", "tasks", "name"])
def test_an_unknown_input_is_a_change_in_preview(stack, field):
    stack.up(known := graph(tasks={"a": ""}, config="{}"))
    unknown = known.called(known.name).but(**{field: UNKNOWN})
    assert stack.preview(unknown) == {known.name: "replace" if field in ("database", "name") else [field]}
    assert Stack({}, "D").preview(unknown) == {known.name: "create"}


def test_a_secret_stays_secret_in_state_and_out_of_errors(stack):
    task = {"sql": secret("select 'hunter2'"), "parameters": {}}
    stack.up(graph(tasks={"a": task}))
    stack.refresh()
    [saved] = stack.state.values()
    for properties in (saved.inputs, saved.properties):
        found = Secrets()
        found.decode(properties)
        assert found.properties == {"tasks"}

    for bad in (
        graph("jobs.b", tasks={"b": task | {"parameters": {"no": 1}}}),
        declare("Stage", "a.b", url=secret("hunter2")),
    ):
        with pytest.raises(Refused) as refusal:
            stack.up(bad)
        assert "secret" in str(refusal.value)
        assert "hunter2" not in str(refusal.value)


def test_state_from_a_later_version_is_refused(stack):
    stack.up(declare("Schema", "raw"))
    [saved] = stack.state.values()
    saved.properties["state_version"] = 99
    with pytest.raises(Refused, match="upgrade Piste"):
        stack.destroy()


def test_a_preview_imports_no_driver_and_no_sql_parser():
    script = """
import sys
from piste.provider.lifecycle import KINDS
from piste.provider.server import Provider
from piste.urns import Urn
lifecycle, urn = Provider({}, print).lifecycle, Urn("urn:pulumi:dev::shop::piste:index:TaskGraph::g")
inputs = lifecycle.check(urn, {}, {"database": "d", "name": "s.g", "tasks": {"a": {"sql": "select 1"}}})
saved = lifecycle.deploy(urn, inputs, None, preview=True)
print(lifecycle.diff(urn, saved.outputs, inputs))
print(sys.modules.keys() & {"snowflake.connector", "snowflake.snowpark", "sqlglot"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "({}, [])\nset()\n"


@pytest.mark.parametrize(
    ("ignored", "left"),
    [
        (["tasks"], ["name", "status"]),
        (["tasks.*.sql"], ["name", "status", "tasks.A.after"]),
        (['tasks["b.c"]', "tasks.A.after[0]", "nam"], ["name", "status", "tasks.A.after", "tasks.A.sql"]),
        (["*"], ["status"]),
    ],
)
def test_ignored_paths_are_no_changes_but_an_unfinished_deploy_is(ignored, left):
    paths = ["name", "status", "tasks.A.after", "tasks.A.sql", 'tasks["b.c"].sql']
    response = diff_response(dict.fromkeys(paths, "UPDATE"), ["name"], ignored)
    assert sorted(response.detailedDiff) == left
    assert response.replaces == [name for name in left if name == "name"]


def test_a_refresh_in_the_midst_of_a_deploy_does_not_take_a_graph_for_deployed():
    def no_account(urn):
        raise DeployError("asked the account")

    lifecycle = Lifecycle(no_account, print)
    schema, tasks = (Urn(f"urn:pulumi:dev::shop::piste:index:{kind}::it") for kind in ("Schema", "TaskGraph"))
    fields = {"database": "d", "name": "s.g", "tasks": {"a": {"sql": "select 1"}}}
    state = lifecycle.check(tasks, {}, fields)
    lifecycle.check(schema, {}, {"database": "d", "name": "s", DEPLOYING: ""})
    assert lifecycle.diff(tasks, state, state) == ({}, [])
    lifecycle.check(tasks, state, fields | {DEPLOYING: ""})
    with pytest.raises(DeployError, match="asked the account"):
        lifecycle.diff(tasks, state, state)


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [("default", False), ("default_1_2_3", False), ("default_https_/a.example/b", False), ("default_eu", True)],
)
def test_only_the_providers_that_pulumi_makes_leave_their_settings_out_of_state(name, is_kept):
    urn = f"urn:pulumi:dev::shop::pulumi:providers:piste::{name}"
    request = pb.CheckRequest(urn=urn, news=Secrets().encode({"account": "EU"}))
    assert ("account" in Provider({}, print).CheckConfig(request, Context()).inputs) == is_kept
