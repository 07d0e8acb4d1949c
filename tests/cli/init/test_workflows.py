"""The GitHub workflows of a new project: the real actionlint on them, and their scripts run as a runner would."""

import json
import os
import re
import sys

import pytest
import yaml

from piste.cli import environment
from piste.client.stack.pulumi_cli import find_pulumi
from tests.support.github import token_service
from tests.support.keys import pem, service_user
from tests.support.pulumi_project import run_command
from tests.support.warm_python import start_warm

pytestmark = pytest.mark.local_only

# The part of `gh api` that the workflow uses, on a file of comments. Each page holds two.
GH = f"""#!{sys.executable} -S
import json, os, pathlib, sys
store = pathlib.Path(os.environ["RUNNER_TEMP"], "comments.json")
comments = json.loads(store.read_text())
assert os.environ["GH_TOKEN"] == "token"
match sys.argv[1:]:
    case ["api", "--paginate", "repos/acme/sales/issues/7/comments"]:
        print(*(json.dumps(comments[at : at + 2]) for at in range(0, len(comments) or 1, 2)), sep="")
    case ["api", "repos/acme/sales/pulls/7"]:
        print(json.dumps({{"state": "open"}}))
    case ["api", "--silent", "--method", method, path, "--field", field] if field.startswith("body=@"):
        if (method, path) == ("POST", "repos/acme/sales/issues/7/comments"):
            comments.append(comment := {{"id": len(comments), "user": {{"login": "github-actions[bot]"}}}})
        else:
            assert method == "PATCH"
            comment = comments[int(path.removeprefix("repos/acme/sales/issues/comments/"))]
        comment["body"] = pathlib.Path(field[6:]).read_text()
        store.write_text(json.dumps(comments))
    case _:
        sys.exit("unknown command")
"""


class Runner:
    def __init__(self, project, tools):
        self.project, self.temp = project, project.parent / "runner"
        self.temp.mkdir()
        self.program("gh", GH)
        self.context = {"github.token": "token", "github.event.pull_request.number": "7"}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SNOWFLAKE_")} | {
            "PATH": os.pathsep.join([str(self.temp), str(tools), os.environ["PATH"]]),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_REPOSITORY": "acme/sales",
        }

    def program(self, name, script):
        (self.temp / name).write_text(script)
        (self.temp / name).chmod(0o755)

    def step(self, name, **options):
        """A secret or a variable that is not set is empty."""
        [step] = (step for step in steps_of(self.project) if step.get("name") == name)
        env = {
            variable: re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self.context.get(found[1], ""), value)
            for variable, value in step["env"].items()
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return run_command(command, cwd=self.project, env=self.env | env, **options)


def steps_of(project):
    workflows = (yaml.safe_load(file.read_text()) for file in project.glob(".github/workflows/*"))
    return [step for workflow in workflows for job in workflow["jobs"].values() for step in job.get("steps", ())]


@pytest.fixture
def runner(starter, tools):
    return Runner(starter, tools)


@pytest.fixture
def github():
    with token_service() as service:
        yield service


def test_actionlint_passes(runner):
    (runner.project / ".git").mkdir()
    done = run_command(["actionlint", "-verbose"], cwd=runner.project, env=runner.env)
    assert "Found 0 errors in 4 files" in done.output
    assert 'Rule "shellcheck" was disabled' not in done.output
    run_command(["shellcheck", ".github/snowflake-login.sh", ".github/comment.sh"], cwd=runner.project, env=runner.env)


def test_no_expression_is_written_into_a_script(starter):
    scripts = [step["run"] for step in steps_of(starter) if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


@pytest.mark.parametrize(("code", "ends_with"), [(0, 0), (4, 0), (5, 0), (1, 1), (2, 2)])
def test_only_an_error_fails_the_preview(runner, code, ends_with):
    runner.context["vars.PULUMI_ORGANIZATION"] = "acme"
    runner.program("pulumi", '#!/bin/sh\necho "$@"\n')
    runner.program("piste", f'#!/bin/sh\n[ "$1" = env ] && exit\necho report > "$3"\nexit {code}\n')
    done = runner.step("Preview", check=False)
    assert done.returncode == ends_with
    assert "stack select acme/prod" in done.stdout
    assert ("::warning::" in done.stdout) == (code == 5)


@pytest.mark.parametrize("step", ["Deploy", "Preview"])
@pytest.mark.parametrize(("key", "login"), [("", "WORKLOAD_IDENTITY/OIDC/token-1"), ("a key", "SNOWFLAKE_JWT//")])
def test_a_job_logs_in_as_itself_unless_a_key_is_stored(runner, github, step, key, login):
    runner.env |= github.variables
    runner.context |= {"vars.SNOWFLAKE_ACCOUNT_NAME": "prod", "secrets.SNOWFLAKE_PRIVATE_KEY": key}
    show = 'echo "as $SNOWFLAKE_AUTHENTICATOR/$SNOWFLAKE_WORKLOAD_IDENTITY_PROVIDER/$SNOWFLAKE_TOKEN"'
    runner.program("pulumi", f"#!/bin/sh\n{show}\n")
    runner.program("piste", f'#!/bin/sh\n[ "$1" = env ] && exit\necho report > "$3"\n{show}\n')
    printed = runner.step(step).stdout.splitlines()
    assert printed[-1] == f"as {login}"
    assert ("::add-mask::token-1" in printed) == (github.audiences == ["snowflakecomputing.com"]) == (not key)


def test_one_comment_is_posted_and_then_updated(runner):
    marker, bot = "<!-- piste diff: sales/prod -->\n", {"login": "github-actions[bot]"}
    others = [
        {"id": 0, "user": {"login": "someone"}, "body": f"{marker}a copy"},
        {"id": 1, "user": bot, "body": "<!-- piste diff: sales/prod2 -->\n"},
    ]
    store = runner.temp / "comments.json"
    for before in ([], others):
        store.write_text(json.dumps(before))
        for text in ("first", "`echo` $(false) \"'"):
            (runner.temp / "diff.md").write_text(marker + text)
            runner.step("Comment")
            assert json.loads(store.read_text()) == [*before, {"id": len(before), "user": bot, "body": marker + text}]


@pytest.fixture
def config(runner, account, sql, database):
    """The file of a new stack `prod`, which the runner deploys with the real tools and a stored key."""
    backend = environment.file_backend(runner.temp / "pulumi")
    login = account.connection_parameters()
    runner.env |= {name: value for name, value in backend.items() if value} | {
        f"SNOWFLAKE_{name.upper()}": str(login[name]) for name in ("host", "port", "protocol")
    }
    runner.env["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    runner.env["PATH"] += os.pathsep + environment.tools(find_pulumi())["PATH"]
    environment.install_stand_in(runner.temp / "pulumi")
    start_warm(runner.env)
    runner.context |= {
        "inputs.stack": "prod",
        "vars.PULUMI_BACKEND_URL": backend["PULUMI_BACKEND_URL"],
        "vars.SNOWFLAKE_ORGANIZATION_NAME": "local",
        "vars.SNOWFLAKE_ACCOUNT_NAME": "local",
        "vars.SNOWFLAKE_USER": service_user(sql, database, "ci"),
        "secrets.SNOWFLAKE_PRIVATE_KEY": pem("ci"),
    }
    config = runner.project / "Pulumi.prod.yaml"
    config.write_text(config.read_text().replace("SALES_PROD", database).replace("COMPUTE_WH", account.warehouse))
    run_command(
        ["pulumi", "stack", "init", "prod"], cwd=runner.project, env=runner.env | {"PULUMI_CONFIG_PASSPHRASE": ""}
    )
    return config


def test_the_same_variables_deploy_a_platform(runner, config, sql, database):
    (runner.project / "__main__.py").write_text(f"from piste import Platform\nPlatform('{database}_CI')\n")
    runner.step("Deploy")
    assert len(sql(f"show roles like '{database}_CI_DEPLOYER'")) == 1


@pytest.mark.long
def test_a_pull_request_is_cloned_run_compared_and_destroyed(runner, config, sql, database, account):
    """The clone's role has only what the README grants."""
    role, warehouse, committed = f"{database}_PR", account.warehouse, config.read_text()
    for name in ("Pulumi.pr.yaml", "README.md", ".github/workflows/clone.yml"):
        text = (runner.project / name).read_text().replace("SALES_PR_DEPLOYER", role).replace("SALES_PROD", database)
        (runner.project / name).write_text(text.replace("SALES_PR_", f"{role}_").replace("COMPUTE_WH", warehouse))
    runner.step("Deploy")
    config.write_text(committed)
    sql("insert into raw.orders values (1, 'secret', 10, null)")
    [root] = (task[1] for task in sql("show tasks in schema piste_sales") if 'kind = "gate"' in str(task))
    sql(f"execute task piste_sales.{root} await")
    for grant in re.findall(rf"^.* {role}\b.*;$", (runner.project / "README.md").read_text(), re.M):
        sql(grant)
    sql(f"grant role {role} to user {runner.context['vars.SNOWFLAKE_USER']}")
    sql(f"alter user {runner.context['vars.SNOWFLAKE_USER']} set default_secondary_roles = ()")
    query = runner.project / "sql" / "customer_value.sql"
    query.write_text(query.read_text().replace("sum(total)", "2 * sum(total)"))
    (store := runner.temp / "comments.json").write_text("[]")

    runner.env["NUMBER"] = "7; touch injected"
    assert "must be all digits" in runner.step("Clone, run and compare", check=False).stdout
    runner.env["NUMBER"] = "7"
    runner.step("Is it open")
    assert (runner.temp / "output").read_text() == "state=open\n"
    runner.context |= {"steps.pull.outputs.state": "open", "vars.SNOWFLAKE_ROLE": role}
    log = runner.step("Clone, run and compare").output
    runner.step("Comment on the data")
    [comment] = (each["body"] for each in json.loads(store.read_text()))
    assert comment.startswith("<!-- piste compare: sales/prod -->\n")
    assert "| `MART.CUSTOMER_VALUE` | changed | 1 row: 1 added, 1 removed |" in comment
    assert "2 tables: 1 changed, 1 the same" in comment
    assert "succeeded: mart.customer_value" in log and "secret" not in log + comment

    del runner.context["steps.pull.outputs.state"]
    runner.step("Clone, run and compare")
    assert (runner.temp / "compare.md").read_text().startswith("<!-- piste compare: sales/prod -->\n")
    assert sql(f"show databases like '{role}_7'") == []
    assert list(runner.temp.glob("pulumi/state/.pulumi/stacks/**/pr-7.json")) == []
    assert sql("select spent from mart.customer_value") == [(10,)]
