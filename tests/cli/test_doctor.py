"""`piste doctor`, with the real Pulumi CLI."""

import io
import os
import re
import signal
import subprocess
import time
from datetime import timedelta

import pytest

from piste.client.doctor import assumptions
from piste.client.doctor.assumptions import Assumption, Broken
from piste.client.doctor.scratch_schemas import COMMENT
from piste.client.doctor.trial import Trial
from tests.docs.pages import blocks_in, text_of
from tests.support import keys
from tests.support.accounts import local_account, open_connection
from tests.support.pulumi_project import Project
from tests.support.warm_python import warm_command

pytestmark = [pytest.mark.local_only, pytest.mark.pulumi]

WITHOUT_PROBES = (
    "from piste.client.doctor import assumptions as a; a.ASSUMPTIONS = (); from piste.cli.main import main; main()"
)
SHOP = """
orders = Load("raw.orders", files="*.csv", columns={"id": "int"})
joined = Transform("mart.joined", sql="select o.id from raw.orders o join crm.people p on p.id = o.id")
Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, steps=[orders, joined]%s)
"""


def schemas(sql):
    return {row[1] for row in sql("show schemas")} - {"INFORMATION_SCHEMA", "PUBLIC"}


def grants_in(output):
    return re.findall(r"^GRANT .*;$", output, re.M)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def shell(account, database, tmp_path, monkeypatch):
    """This process, set up for the account, outside any project."""
    for name, value in Project(tmp_path, account, database).env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SNOWFLAKE_WAREHOUSE", account.warehouse)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doctor(shell, cli, monkeypatch):
    """Runs the command in this process, with these probes and no trial pipeline."""

    def doctor(options, *probes):
        listed = [
            Assumption(probe.__name__, "It holds.", f"the feature of {probe.__name__}", probe) for probe in probes
        ]
        monkeypatch.setattr(assumptions, "ASSUMPTIONS", listed)
        return cli()(f"doctor {options}")

    monkeypatch.setattr(Trial, "stages", {})
    return doctor


@pytest.mark.long
def test_the_printed_grants_make_a_bare_role_pass_and_nothing_is_left(project, role, sql, account, database, tmp_path):
    sql("create schema crm")
    sql("create table crm.people (id int)")
    bare = role("BARE", basics=())
    project.write_program(SHOP % "")
    # Only the stack knows the login, so the trial must get it from there.
    project.pulumi("config", "set", "--secret", "piste:password", project.env.pop("SNOWFLAKE_PASSWORD"))
    project.pulumi("config", "set", "piste:role", bare.name)
    project.env["TMPDIR"] = str(temporary := tmp_path / "temporary")
    temporary.mkdir()
    before = files_in(tmp_path / "local" / "state"), files_in(project.path)

    refused = project.piste("doctor", "--yes", check=False)
    assert refused.returncode == 1
    assert grants_in(refused.stdout) == [
        f"GRANT EXECUTE TASK ON ACCOUNT TO ROLE {bare};",
        f"GRANT USAGE ON WAREHOUSE {account.warehouse} TO ROLE {bare};",
        f"GRANT CREATE SCHEMA, USAGE ON DATABASE {database} TO ROLE {bare};",
        f"GRANT USAGE ON SCHEMA {database}.CRM TO ROLE {bare};",
        f"GRANT SELECT ON TABLE {database}.CRM.PEOPLE TO ROLE {bare};",
    ]
    for grant in grants_in(refused.stdout):
        sql(grant)

    passed = project.piste("doctor", "--yes").stdout
    checks = set(re.findall(r"^passed +([^:\n]+)", passed, re.M))
    assert checks >= {"login", "plugin", "privileges", "warehouse", "deploy", "run", "edit", "refresh", "destroy"}
    assert checks >= {f"probe {each.name}" for each in assumptions.ASSUMPTIONS}
    assert schemas(sql) == {"CRM"}
    assert (files_in(tmp_path / "local" / "state"), files_in(project.path)) == before
    assert list(temporary.glob("piste-doctor-*")) == []
    project.up()
    project.piste("run", "shop")


@pytest.mark.long
def test_the_manuals_user_passes_on_a_locked_down_account(tmp_path):
    blocks = blocks_in(text_of("first-account"))
    script = "".join(block.code for block in blocks if block.language == "sql").replace("MIIB...", keys.public("a"))
    with local_account(tmp_path / "account", profile="locked-down") as account, open_connection(account) as admin:
        for statement in script.splitlines():
            admin.cursor().execute(statement)
        shell = Project(tmp_path, account, "SALES_DEV", warm=True)
        shell.write("key.p8", keys.pem("a"))
        (shell.path / "Pulumi.yaml").unlink()
        for name in ("PASSWORD", "WAREHOUSE", "DATABASE"):
            shell.env.pop(f"SNOWFLAKE_{name}", None)
        shell.env |= {"SNOWFLAKE_USER": "SALES_SERVICE", "SNOWFLAKE_PRIVATE_KEY_FILE": "key.p8"}
        piste = warm_command(shell.write("without_probes.py", WITHOUT_PROBES))
        done = shell.run(*piste, "doctor", "--yes", "--database", "sales_dev", "--warehouse", "sales_wh")
    assert "user SALES_SERVICE, role SALES_DEPLOYER" in done.stdout
    assert "passed   destroy" in done.stdout


def test_serverless_tasks_secrets_integrations_and_streams_have_their_grants(project, role, database):
    ours = role("OURS", "execute task on account", f"create schema on database {database}")
    project.write("report.py", "def run(session):\n    pass\n")
    project.write_program(f"""
        report = Python("report", Path("report.py"), handler="run", secrets={{"token": "auth.token"}},
                        external_access_integrations=["api"])
        Pipeline("shop", database=DATABASE, role="{ours}", error_integration="alerts", notify=Webhook("chat"),
                 streams=[Changes("raw.new", of="crm.people")], steps=[report, SqlView("public.v", "select 1 a")])
    """)
    assert grants_in(project.piste("doctor", check=False).stdout) == [
        f"GRANT {what} TO ROLE {ours};"
        for what in (
            "EXECUTE MANAGED TASK ON ACCOUNT",
            "USAGE ON INTEGRATION ALERTS",
            "USAGE ON INTEGRATION API",
            "USAGE ON INTEGRATION CHAT",
            f"USAGE ON SCHEMA {database}.AUTH",
            f"USAGE ON SCHEMA {database}.CRM",
            f"CREATE VIEW ON SCHEMA {database}.PUBLIC",
            f"READ ON SECRET {database}.AUTH.TOKEN",
            f"SELECT ON TABLE {database}.CRM.PEOPLE",
        )
    ]


def test_grants_need_a_record_and_grant_options_and_a_webhook_its_secret(project, role, sql, database):
    sql("create schema theirs")
    sql("create secret theirs.hook type = generic_string secret_string = 'x'")
    sql(
        f"create notification integration {database}_chat type = webhook enabled = true webhook_secret = "
        f"{database}.theirs.hook webhook_url = 'https://hooks.slack.com/services/SNOWFLAKE_WEBHOOK_SECRET'"
    )
    held = ["usage, create view on schema theirs", f"usage on integration {database}_chat"]
    ours = role("OURS", "execute task on account", "execute managed task on account", *held)
    sql(f"grant create schema on database {database} to role {ours}")
    analyst = role("ANALYST", basics=[])
    project.write_program(f"""
        views = [SqlView(name, "select 1 a", grants={{"select": "{analyst}"}}) for name in ("theirs.v", "new.v")]
        Pipeline("shop", database=DATABASE, role="{ours}", notify=Webhook("{database}_chat"), steps=views)
    """)
    assert grants_in(project.piste("doctor", check=False).stdout) == [
        f"GRANT USAGE ON DATABASE {database} TO ROLE {ours} WITH GRANT OPTION;",
        f"GRANT CREATE FILE FORMAT ON SCHEMA {database}.THEIRS TO ROLE {ours};",
        f"GRANT USAGE ON SCHEMA {database}.THEIRS TO ROLE {ours} WITH GRANT OPTION;",
        f"GRANT READ ON SECRET {database}.THEIRS.HOOK TO ROLE {ours};",
    ]


def test_a_role_argument_needs_the_role_and_inherits_grants(project, role, sql, database):
    sql("create schema crm")
    sql("create table crm.people (id int)")
    sql("create schema mart")
    under = role("UNDER", "execute task on account", "usage on schema crm", "select on table crm.people")
    sql(f"grant usage on schema mart to role {under}")
    sql(f"""create role {(odd := f'"{database} o;""x"')}""")
    try:
        sql(f"grant role {under} to role {odd}")
        project.write_program(SHOP % f", role={odd!r}")
        first = grants_in(project.piste("doctor", check=False).stdout)
        assert f"GRANT ROLE {odd} TO USER PISTE;" in first
        assert f"GRANT CREATE SCHEMA ON DATABASE {database} TO ROLE {odd};" in first
        assert f"GRANT CREATE TABLE ON SCHEMA {database}.MART TO ROLE {odd};" in first
        assert len(first) == 3
        for grant in first:
            sql(grant)
        assert project.piste("doctor", check=False).returncode == 3
    finally:
        sql(f"drop role {odd}")


def test_what_a_platform_will_make_and_grant_is_not_missing(project, database):
    project.write_program(f'Pipeline("shop", platform=Platform("{database}_P"), steps=[Sql("a", "select 1")])')
    done = project.piste("doctor", "--yes", check=False)
    assert (done.returncode, grants_in(done.stdout)) == (3, []), done.output
    assert "passed   privileges" in done.stdout
    assert "pass --database" in done.stdout


@pytest.mark.long
def test_an_interrupted_deploy_leaves_nothing(account, database, sql, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    env = Project(tmp_path, account, database).env | {"TMPDIR": str(temporary)}
    secret = keys.pem("a").splitlines()[5]
    env |= {"SNOWFLAKE_USER": keys.service_user(sql, database, "a"), "SNOWFLAKE_PRIVATE_KEY": keys.pem("a")}
    command = ["python", "-c", WITHOUT_PROBES, "doctor", "--yes", "--warehouse", account.warehouse]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as process:
        while not sql(f"show tables like 'TRIAL%' in database {database}"):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        held = subprocess.run(["grep", "-rlF", "-D", "skip", "-e", secret, temporary], capture_output=True).stdout
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read().count("passed   clean-up") == 1
    assert (process.returncode, held, schemas(sql), list(temporary.glob("piste-doctor-*"))) == (130, b"", set(), [])


def test_ctrl_c_ends_a_probe_that_waits(doctor, sql):
    def waits(scratch):
        os.kill(os.getpid(), signal.SIGINT)
        scratch.wait_for("nothing", lambda: scratch.value("select false"))

    done = doctor("--yes --format json", waits)
    assert (done.code, done.json["outcome"], schemas(sql)) == (130, "incomplete", set())


def test_a_broken_probe_names_its_feature_and_the_others_still_run(doctor, sql):
    def broken(scratch):
        raise Broken("saw otherwise")

    def crashes(scratch):
        return scratch.sql("select 1 as a")[0]["B"]

    def holds(scratch):
        scratch.sql("create table t (a int)")

    done = doctor("--yes", broken, crashes, holds)
    assert (done.code, schemas(sql)) == (1, set())
    assert re.findall("This affects: (.*)", "".join(sorted(done.out.splitlines(True)))) == [
        "the feature of broken",
        "the feature of crashes",
    ]
    assert "passed   probe holds" in done.out


def test_a_failed_stage_skips_the_rest_and_leaves_nothing(doctor, sql, monkeypatch):
    def fails():
        raise OSError(28, "No space left on device", "/home/ann/state")

    monkeypatch.setattr(Trial, "stages", {"deploy": ("pulumi up", fails), "run": ("runs", pytest.fail)})
    done = doctor("--yes --format json")
    assert done.json["checks"][-3:] == [
        {"name": "deploy", "outcome": "failed", "feature": "pulumi up", "error": "… No space left on device"},
        {"name": "run", "outcome": "skipped"},
        {"name": "clean-up", "outcome": "passed"},
    ]
    assert (done.code, schemas(sql)) == (1, set())


def test_the_json_report_names_nothing(doctor, role, account, database, tmp_path, monkeypatch):
    ours = role("OURS", "execute task on account", f"create schema on database {database}")
    monkeypatch.setenv("SNOWFLAKE_ROLE", ours.name)
    login = account.connection_parameters()
    private = [*(str(login[name]) for name in ("host", "port", "password")), database, str(tmp_path), ours.name]
    private += [account.warehouse, login["account"].upper(), "PISTE_DOCTOR", "payroll", "Salaries"]

    def refused(scratch):
        scratch.sql('select * from "payroll"."Salaries"')

    def talks(scratch):
        raise Broken(f"saw {' and '.join(private[:-2])} as {login['user']}")

    done = doctor("--yes --format json", refused, talks)
    assert [text for text in (*private, login["user"].upper()) if text in done.out] == []
    checks = {check["name"]: check for check in done.json["checks"]}
    assert "does not exist or not authorized" in checks["probe refused"]["error"]
    assert checks["probe talks"]["feature"] == "the feature of talks"
    assert (done.code, done.json["outcome"]) == (1, "failed")
    assert done.json["versions"].keys() >= {"piste", "python", "pulumi-cli", "snowflake-connector-python"}


def test_a_failed_login_is_told_but_not_quoted_in_the_report(doctor, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_PASSWORD", "wrong")
    done = doctor("--yes --format json")
    assert (done.code, done.json["checks"][-1]) == (1, {"name": "login", "outcome": "failed"})
    assert "cannot log in" in done.err


def test_with_no_terminal_it_only_reads(doctor):
    done = doctor("", lambda scratch: pytest.fail("it ran"))
    assert done.code == 3
    assert "only the read-only checks ran" in done.out


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("\n", 3), ("", 3)])
def test_at_a_terminal_it_says_what_it_will_create_and_asks(doctor, monkeypatch, database, answer, code):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal(answer))
    done = doctor("")
    assert f"creates the schema {database}.PISTE_DOCTOR_" in done.out
    assert (done.code, "clean-up" in done.out) == (code, code == 0)


def test_a_warehouse_that_is_not_there_stops_the_trial(doctor):
    done = doctor("--yes --warehouse nowhere")
    assert done.code == 1
    assert "NOWHERE does not exist" in done.out
    assert "skipped  trial" in done.out


@pytest.mark.own_account
def test_yes_drops_only_what_a_doctor_left_long_ago(doctor, account, sql):
    sql(f"create schema piste_doctor_0000000a comment = '{COMMENT}'")
    sql("create schema piste_doctor_0000000b comment = 'mine'")
    account.clock.advance(timedelta(hours=2))
    sql(f"create schema piste_doctor_0000000c comment = '{COMMENT}'")
    done = doctor("--yes")
    assert schemas(sql) == {"PISTE_DOCTOR_0000000B", "PISTE_DOCTOR_0000000C"}
    assert "PISTE_DOCTOR_0000000C CASCADE;" in done.err
