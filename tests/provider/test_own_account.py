"""A stack stays in the account that it was deployed to."""

import json

import pytest

from piste.cli import environment
from piste.client.stack.stacks import Stack
from piste.connection import ConnectionFailed
from piste.provider.own_account import OwnAccount
from tests.support.accounts import local_account, open_connection
from tests.support.samples import STAGE
from tests.support.stack import Refused, declare
from tests.support.warm_python import start_warm

pytestmark = pytest.mark.local_only
REFUSAL = "deployed to the account ACME-PROD, and its settings now lead to LOCAL-LOCAL"


def test_no_command_touches_another_account(stack):
    stack.up(STAGE)
    [saved] = stack.state.values()
    assert saved.properties["deployed_to"] == "LOCAL-LOCAL"
    saved.properties["deployed_to"] = "ACME-PROD"
    for command in (lambda: stack.up(STAGE, declare("Stage", "public.more")), stack.refresh, stack.destroy):
        with pytest.raises(Refused, match=REFUSAL):
            command()
        assert stack.sent == []
    assert stack.preview(STAGE) == {}


def test_a_command_asks_for_the_name_once_and_a_preview_never(stack, sql):
    history = "table(information_schema.query_history(result_limit => 10000))"
    asked = f"select query_id from {history} where startswith(query_text, 'SELECT CURRENT_ORGANIZATION_NAME')"
    program = STAGE, declare("Stage", "public.more", role="ACCOUNTADMIN")
    for command, times in [(stack.preview, 0), (stack.up, 1), (stack.preview, 0)]:
        before = set(sql(asked))
        command(*program)
        assert len(set(sql(asked)) - before) == times


def test_a_handle_is_used_only_in_its_own_account(settings):
    accounts = {"sales": {"ACME-PROD"}, "stock": {"LOCAL-LOCAL"}}
    with pytest.raises(ConnectionFailed, match=REFUSAL):
        Stack({}, settings, deployed_to=accounts).connect("sales")
    with Stack({}, settings, deployed_to=accounts).connect("stock") as connection:
        assert not connection.is_closed()


@pytest.mark.long
def test_with_pulumi_an_old_state_learns_its_account_and_one_setting_moves_it(project, show, monkeypatch):
    def deployed_to(name):
        state = json.loads(project.pulumi("stack", "export").stdout)
        [outputs] = (each["outputs"] for each in state["deployment"]["resources"] if each["type"].endswith(":Stage"))
        was = outputs.pop("deployed_to")
        outputs |= {"deployed_to": name} if name else {}
        project.pulumi("stack", "import", input=json.dumps(state))
        return was

    project.write_program('Stage("public.files", database=DATABASE)')
    project.up()
    assert deployed_to(None) == "LOCAL-LOCAL"
    project.pulumi("refresh", "--yes", "--skip-preview")
    assert deployed_to("ACME-PROD") == "LOCAL-LOCAL"

    project.write_program('Stage("public.other", database=DATABASE)')  # it comes before any resource with state
    assert REFUSAL in project.pulumi("up", "--yes", "--skip-preview", check=False).output
    assert list(show("stages")) == ["FILES"]
    with monkeypatch.context() as patch, pytest.raises(ConnectionFailed, match=REFUSAL):
        patch.setattr("os.environ", project.env)
        Stack.read(project=project.path).connect()

    project.pulumi("config", "set", "piste:moveToAccount", "local-local")
    project.pulumi("refresh", "--yes", "--skip-preview")
    assert project.state()[-1]["outputs"]["deployed_to"] == "LOCAL-LOCAL"


def test_pulumi_snowflake_must_be_where_piste_is_and_names_settle_that_without_a_login():
    def no_login():
        raise ConnectionFailed("the user is still to be made")

    check, official = OwnAccount().require_of_official, {"account": "ACME-MY_PROD"}
    assert check("urn", official, {"account": "acme-my-prod"}, no_login) == "ACME-MY_PROD"
    assert check("urn", official, {"account": "xy12345"}, lambda: "ACME-MY_PROD") == "ACME-MY_PROD"
    with pytest.raises(ConnectionFailed, match="lead to the account ACME-MY_PROD, and Piste's to acme-dev"):
        check("urn", official, {"account": "acme-dev"}, lambda: "ACME-DEV")


def test_a_guard_refuses_either_providers_account_and_lets_them_differ_in_a_move():
    def check(official, ours, move_to=None):
        places = {"account": official}, {"account": ours}
        return OwnAccount(move_to).require_of_both("urn", {"deployed_to": "ACME-PROD"}, *places, ours.upper)

    assert check("ACME-PROD", "acme-prod") == check("ACME-PROD", "acme-dev", "acme-dev") == "ACME-PROD"
    for accounts in (("ACME-DEV", "acme-prod"), ("ACME-PROD", "acme-dev")):
        with pytest.raises(ConnectionFailed, match="ACME-PROD, and its settings now lead to ACME-DEV"):
            check(*accounts)


@pytest.mark.long
@pytest.mark.own_account
def test_with_pulumi_a_platform_changes_nothing_in_another_account(project, sql, tmp_path):
    def refused():
        done = project.pulumi("up", "--yes", "--skip-preview", check=False)
        assert done.returncode and "Traceback" not in done.output, done.output
        return done.output

    project.write_program('Platform("shop")')
    project.pulumi("config", "set", "piste:connectionName", "local")
    with local_account(tmp_path / "other") as other, open_connection(other) as there:
        login, own = other.connection_parameters(), project.env
        project.env = own | {"SNOWFLAKE_PORT": str(login["port"]), "SNOWFLAKE_PASSWORD": login["password"]}
        assert f"lead to the account LOCAL-LOCAL at 127.0.0.1:{login['port']}, and Piste's to" in refused()
        for kind in ("databases", "warehouses", "roles"):
            assert there.cursor().execute(f"show {kind} like 'SHOP%'").fetchall() == []

    project.env = own
    project.up()
    assert project.preview("--expect-no-changes") == {}
    state = json.loads(project.pulumi("stack", "export").stdout)
    platform, guard = (
        each["outputs"] for each in state["deployment"]["resources"] if each["type"].startswith("piste:")
    )
    assert platform["deployed_to"] == guard["deployed_to"] == "LOCAL-LOCAL"
    platform["deployed_to"] = guard["deployed_to"] = "ACME-PROD"
    project.pulumi("stack", "import", input=json.dumps(state))
    project.write_program('Platform("shop", runner="SYSADMIN"); Platform("more")')
    for _ in range(2):  # a refusal does not make it forget
        assert REFUSAL in refused()
    assert sql("show databases like 'MORE'") == []
    assert sql("show roles like 'SHOP_RUNNER'")


@pytest.mark.long
@pytest.mark.own_account
def test_with_pulumi_a_platform_is_neither_dropped_nor_forgotten_in_another_account(project, sql, tmp_path):
    def resources():
        return json.loads(project.pulumi("stack", "export").stdout)["deployment"]["resources"]

    def is_refused(*command):
        return "deployed to the account ACME-PROD" in project.pulumi(*command, "--yes", check=False).output

    project.write_program('Platform("shop")')
    project.pulumi("config", "set", "--secret", "snowflake:accountName", "local")
    project.up()
    state = project.pulumi("stack", "export").stdout
    assert '"accountName": "local"' not in state
    project.pulumi("stack", "import", input=state.replace('"deployed_to": "LOCAL-LOCAL"', '"deployed_to": "ACME-PROD"'))
    with local_account(tmp_path / "other") as other:
        login, own = other.connection_parameters(), project.env
        project.env = own | {"SNOWFLAKE_PORT": str(login["port"]), "SNOWFLAKE_PASSWORD": login["password"]}
        assert is_refused("refresh")
        environment.file_backend(tmp_path / "local")  # the real plugin, as it must be a child of the Pulumi CLI
        assert is_refused("refresh", "--skip-preview")
        project.write("Pulumi.yaml", "name: test\nruntime: python\noptions:\n  refresh: always\n")
        assert is_refused("up", "--skip-preview")
        project.write("Pulumi.yaml", "name: test\nruntime: python\n")
    project.env = own
    start_warm(project.env)
    assert is_refused("destroy", "--skip-preview", "--continue-on-error")
    project.write_program("pass")
    assert is_refused("up", "--skip-preview")
    assert {each["urn"] for each in resources()} >= {
        each["urn"] for each in json.loads(state)["deployment"]["resources"]
    }
    assert sql("show warehouses like 'SHOP_WH'")

    project.pulumi("config", "set", "piste:moveToAccount", "local-local")
    project.pulumi("refresh", "--yes", "--skip-preview")
    project.pulumi("config", "rm", "piste:moveToAccount")
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert sql("show warehouses like 'SHOP_WH'") == []
