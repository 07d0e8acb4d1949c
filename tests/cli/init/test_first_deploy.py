"""The starter project on an account made today, by its README's own statements and commands."""

import os
import re
import tomllib

import pytest
import tomli_w
from snowflake.connector import DictCursor

from piste.cli import environment
from piste.client.stack.pulumi_cli import find_pulumi
from tests.cli.init.test_workflows import Runner
from tests.support import keys
from tests.support.accounts import local_account, open_connection
from tests.support.pulumi_project import run_command
from tests.support.warm_python import start_warm

pytestmark = [pytest.mark.local_only, pytest.mark.pulumi]


@pytest.fixture
def administrator(tmp_path):
    """Of a locked-down account, which also has the warehouses that Snowflake gives a new one."""
    with local_account(tmp_path / "account", profile="locked-down") as account, open_connection(account) as connection:
        for name in ("COMPUTE_WH", "SYSTEM$STREAMLIT_NOTEBOOK_WH"):
            connection.cursor().execute(f"create warehouse {name}")
        yield connection


def blocks(project):
    """The README's code for a real account, by language."""
    section = (project / "README.md").read_text().partition("## On Snowflake")[2].partition("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


def prepare_account(administrator, project, stack):
    statements = blocks(project)["sql"].replace("<public key>", keys.public("ci")).replace("DEV", stack.upper())
    administrator.execute_string(statements)


def address(connection):
    return {"host": connection.host, "port": connection.port, "protocol": "http"}


def task_owners(administrator, database):
    return {row["owner"] for row in administrator.cursor(DictCursor).execute(f"show tasks in database {database}")}


def shell(folder):
    """A shell with the tools and no Snowflake settings, whose Pulumi keeps its state in files and asks nothing."""
    changes = dict.fromkeys(name for name in os.environ if name.startswith("SNOWFLAKE_"))
    changes |= environment.tools(find_pulumi()) | environment.file_backend(folder)
    env = environment.applied(changes | {"PULUMI_SKIP_CONFIRMATIONS": "true", "SNOWFLAKE_HOME": str(folder)})
    start_warm(env)
    return env


@pytest.mark.long
def test_a_new_service_user_deploys_and_runs_it_as_the_readme_says(starter, administrator, tmp_path):
    """With a token that allows no `USE ROLE`, which is the stricter login, and then with the README's key file."""
    prepare_account(administrator, starter, "dev")
    login = tomllib.loads(blocks(starter)["toml"])["dev"] | {"account": "local", **address(administrator)}
    with_key = login | {"private_key_file": str(tmp_path / "ci.p8")}
    (tmp_path / "ci.p8").write_text(keys.pem("ci"))
    adding = f"alter user {login['user']} add pat ci role_restriction = 'SALES_DEV_DEPLOYER'"
    token = administrator.cursor().execute(adding).fetchone()[1]
    with_token = login | {"authenticator": "PROGRAMMATIC_ACCESS_TOKEN", "token": token}
    del with_token["private_key_file"]
    env, connections = shell(tmp_path / "home"), tmp_path / "home" / "connections.toml"
    connections.touch(0o600)

    def run(script, login):
        connections.write_text(tomli_w.dumps({"dev": login}))
        return run_command(["bash", "-ec", script], cwd=starter, env=env).stdout

    script = blocks(starter)["sh"]
    assert "north-lodge" in run(script + "pulumi preview --refresh --expect-no-changes", with_token)
    assert administrator.cursor().execute("select count(*) from sales_dev.mart.customer_value").fetchall() == [(2,)]
    assert task_owners(administrator, "sales_dev") == {"SALES_DEV_DEPLOYER"}
    assert "north-lodge" in run(script.splitlines()[-1], with_key)


@pytest.mark.long
def test_the_workflows_deploy_and_then_preview_it_as_that_user_with_a_key_pair(starter, tools, administrator, tmp_path):
    prepare_account(administrator, starter, "prod")
    runner, env = Runner(starter, tools), shell(tmp_path / "home")
    run_command(["pulumi", "stack", "init", "prod"], cwd=starter, env=env)
    runner.env |= env | {"PATH": os.pathsep.join([str(tools), env["PATH"]])}
    runner.env |= {f"SNOWFLAKE_{name.upper()}": str(value) for name, value in address(administrator).items()}
    runner.context |= {
        "inputs.stack": "prod",
        "vars.PULUMI_BACKEND_URL": env["PULUMI_BACKEND_URL"],
        "vars.SNOWFLAKE_ORGANIZATION_NAME": "local",
        "vars.SNOWFLAKE_ACCOUNT_NAME": "local",
        "vars.SNOWFLAKE_USER": "SALES_PROD_SERVICE",
        "vars.SNOWFLAKE_ROLE": "SALES_PROD_DEPLOYER",
        "secrets.SNOWFLAKE_PRIVATE_KEY": keys.pem("ci"),
    }
    committed = (config := starter / "Pulumi.prod.yaml").read_text()

    assert "PRIVATE KEY" not in runner.step("Deploy").output
    assert task_owners(administrator, "sales_prod") == {"SALES_PROD_DEPLOYER"}
    assert administrator.cursor().execute("select count(*) from sales_prod.raw.orders").fetchall() == [(0,)]

    config.write_text(committed)
    (starter / "sql" / "customer_value.sql").write_text("select max(total) as largest from raw.orders\n")
    runner.step("Preview")
    report = (runner.temp / "diff.md").read_text()
    assert report.startswith("<!-- piste diff: sales/prod -->\n")
    assert "+ select max(total) as largest" in report
    assert (runner.temp / "summary").read_text() == report
