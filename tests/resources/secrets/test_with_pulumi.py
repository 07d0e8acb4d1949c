"""A step calls an authenticated server, and its token shows nowhere."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

TOKEN = "zq7marked/T0ken+"
STEP = """
import urllib.request
from snowflake.snowpark import secrets

def fetch(session, run):
    token = secrets.get_generic_secret_string("token")
    request = urllib.request.Request(run["url"], headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return {"reply": reply.read().decode(), "sent": [token]}

def fail(session):
    token = secrets.get_generic_secret_string("token")
    raise RuntimeError(f"refused {token} at /?key={urllib.parse.quote_plus(token)}")
"""
PROGRAM = """
import pulumi_snowflake as snowflake

config, place = pulumi.Config(), dict(database=DATABASE, schema="PUBLIC")
token = snowflake.SecretWithGenericString("token", name="TOKEN", secret_string=config.require_secret("token"), **place)
rule = snowflake.NetworkRule("api", name="API", mode="EGRESS", type="HOST_PORT", value_lists=[SERVER], **place)
api = snowflake.ExternalAccessIntegration(
    "api", name=f"{DATABASE}_API", enabled=True, allowed_network_rules=[rule.fully_qualified_name],
    allowed_authentication_secrets={"secrets": [token.fully_qualified_name]})
access = dict(secrets={"token": token}, external_access_integrations=[api])
fetch = Python("fetch", Path("api.py"), handler="fetch", **access)
url = pulumi.Output.all(rule.id, SERVER).apply(lambda known: f"http://{known[1]}/")  # unknown in the first preview
Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, parameters={"url": url},
         steps=[fetch, Python("fail", Path("api.py"), handler="fail", after=[fetch], **access), EXTRA])
"""


@pytest.fixture
def server():
    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
            self.end_headers()
            self.wfile.write(b"welcome")

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Api) as served:
        thread = threading.Thread(target=served.serve_forever)
        thread.start()
        yield f"127.0.0.1:{served.server_port}"
        served.shutdown()
        thread.join()


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.local_only
def test_a_token_reaches_its_server_and_nothing_else(project, server, sql):
    shown = []

    def write(extra):
        project.write_program(PROGRAM.replace("SERVER", repr(server)).replace("EXTRA", extra))

    def run(*command):
        shown.append((done := project.run(*command, check=False)).output)
        return done

    project.write("api.py", STEP)
    project.pulumi("config", "set", "--secret", "token", input=TOKEN)
    features = '["snowflake_external_access_integration_resource"]'
    project.pulumi("config", "set", "snowflake:previewFeaturesEnabled", features)
    write("Sql('plain', pulumi.Output.concat('select ', '1'))")
    assert run("pulumi", "up", "--yes", "--diff", "--non-interactive").returncode == 0, shown[-1]
    assert project.preview("--refresh") == {}

    assert "RuntimeError: refused [secret] at /?key=[secret]" in run("piste", "run", "shop").output
    [(details,)] = sql("select details from piste_shop.audit where step = 'fetch'")
    assert json.loads(json.loads(details)["value"]) == {"reply": "welcome", "sent": ["[secret]"]}
    for command in (["status"], ["history", "shop"], ["graph", "shop", "--format", "html"]):
        assert run("piste", *command).stdout

    write("""Sql("leak", f"select '{config.require('token')}' from from")""")
    assert (
        "sql= holds the value of the secret config 'test:token'" in run("pulumi", "preview", "--non-interactive").output
    )
    assert run("piste", "diff").returncode not in (0, 4)
    write("""Sql("leak", pulumi.Output.format("select '{}'", config.require_secret("token")))""")
    refused = run("pulumi", "up", "--yes", "--non-interactive").output
    assert "Sql 'leak': sql= is a secret" in refused and "Traceback" not in refused

    history = "select * from table(information_schema.task_history())"
    stored = [sql(query) for query in ("select * from piste_shop.audit", "show tasks in database", history)]
    assert all(stored)
    assert "zq7marked" not in f"{shown} {project.state()} {stored}".lower()
