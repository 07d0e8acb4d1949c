"""Limits of the tooling."""

import socket

import pytest
from pulumi.runtime.proto.provider_pb2 import ReadResponse

from piste.provider.server import Provider
from tests.support import keys
from tests.support.samples import STAGE, greet, tree
from tests.support.stack import graph


def test_code_is_uploaded_first_and_only_once(stack):
    stack.up(STAGE, greet())
    assert [each.split()[0] for each in stack.changes[-2:]] == ["PUT", "CREATE"]
    stack.up(STAGE, greet(execute_as="owner"))
    assert [each.split()[0] for each in stack.changes] == ["CREATE"]


def test_state_that_an_earlier_version_wrote_is_destroyed_by_the_installed_code(stack, sql, show):
    assert Provider({}, print).GetPluginInfo(None, None).version == ""  # else Pulumi would look for that version
    mark = "[piste:1 stack=shop/dev id=5f0c9a1e]"
    sql(f"create stage files comment = '{mark}'")
    saved = {"database": stack.database, "name": "PUBLIC.FILES", "mark": mark, "state_version": 1}
    stack.state["urn:pulumi:dev::shop::piste:index:Stage::files"] = ReadResponse(id="files", properties=saved)
    stack.destroy()
    assert show("stages") == {}


@pytest.mark.long
@pytest.mark.local_only
def test_credentials_stay_out_of_state_and_the_current_ones_are_used(project, sql, show, database):
    del project.env["SNOWFLAKE_PASSWORD"]
    user = project.env["SNOWFLAKE_USER"] = keys.service_user(sql, database, "first")
    port = project.env["SNOWFLAKE_PORT"]
    project.pulumi("config", "set", "--secret", "piste:privateKey", input=keys.pem("first"))
    project.write_program("""
    Stage("public.files", database=DATABASE, comment=pulumi.Output.secret("not for the log"))
    Stage("public.more", database=DATABASE)
    """)
    project.up()
    state = project.pulumi("stack", "export").stdout
    assert "not for the log" not in state
    assert "privateKey" not in state
    assert keys.pem("first").splitlines()[1] not in state

    sql(f"alter user {user} set rsa_public_key_2 = '{keys.public('second')}'")
    sql(f"alter user {user} unset rsa_public_key")
    refused = project.pulumi("refresh", "--yes", "--skip-preview", check=False)
    assert refused.returncode
    assert "cannot log in to Snowflake" in refused.output
    assert "JWT token is invalid" in refused.output
    assert "Traceback" not in refused.output

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        project.write("Pulumi.test.yaml", (project.path / "Pulumi.test.yaml").read_text().split("config:")[0])
        project.env |= {"SNOWFLAKE_PORT": str(unused.getsockname()[1])}
        project.pulumi("config", "set", "--secret", "snowflake:privateKey", input=keys.pem("second"))
        assert project.preview() == {}

    project.env["SNOWFLAKE_PORT"] = port
    project.pulumi("refresh", "--yes", "--skip-preview")
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert show("stages") == {}


@pytest.mark.local_only
def test_a_refresh_lists_tasks_by_the_page(stack, statements, monkeypatch):
    monkeypatch.setattr("piste.provider.graph.listing.SHOW_LIMIT", 10)
    stack.up(program := graph(tasks=tree(25)))
    assert statements() <= 25 + 10
    stack.refresh()
    assert statements() == 3 + 1  # and the root's parameters
    assert stack.preview(program) == {}
