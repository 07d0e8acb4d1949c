"""Runs the examples that are Pulumi programs and that no other test deploys, and looks at what they declare."""

import json
import sys
from types import SimpleNamespace

import pulumi
import pytest

import piste
from piste.testing.recording import record
from tests.docs.pages import PAGES, ROOT, python_in
from tests.importers.dbt.test_manifests import manifest, node
from tests.importers.folders import written
from tests.support.bodies import step_in

PLATFORM = {"format": 1, "database": "D", "warehouse": "W", "deployer": "A", "runner": "B", "reader": "C"}
FILES = {
    "sql/customer_value.sql": "select customer, sum(total) as total from raw.orders group by customer",
    "sql/mart/daily.sql": "select placed as day from raw.orders",
    "reports/daily.py": "def run(session):\n    return 'sent'",
    "shop/target/manifest.json": manifest(node("orders")),
    "shop/target/full/manifest.json": manifest(node("orders")),
    "starbake/metadata/transform/kpi/one.sql": "select 1 as one",
}
# For each block of a page, the steps or other objects that it declares.
DECLARES = {
    "README": [{"raw.orders", "mart.customer_value", "report"}],
    "dbt": [{"MART.ORDERS"}],
    "deploys": [set()],
    "importers": [{"mart.daily", "tidy"}, {"extract", "clean", "publish"}],
    "monitoring": [{"mart.weekly"}],
    "resources": [{"raw.order_changes", "jobs.publish"}, {"UTIL.GROSS", "UTIL.TIDY", "mart.regions"}],
    "secrets": [{"API_TOKEN", "report"}],
    "starlake": [{"kpi.one"}],
}
RUN_BY = {
    "tests/docs/test_examples.py": "loads pipelines transforms writes",
    "tests/docs/test_clients.py": "cli local-account queries",
    "tests/docs/test_programs.py": "files replication tables",
    "tests/docs/test_recipes.py": "recipes",
    "tests/docs/test_tutorial.py": "tutorial",
    "tests/resources/datasets/test_dataset.py": "datasets",
    "tests/resources/platform/test_manual.py": "environments",
    "tests/importers/vaultspeed/test_vault.py": "vaultspeed",
    "tests/cli/init/test_files.py": "testing",
    "tests/client/datasets/test_manual.py": "transactions",
    "tests/runtime/run/test_declarations.py": "triggers",
}


def declared_by(code, **names):
    """The names of resources and of steps, in lower case."""
    recording = record(
        lambda: exec(code, names), "docs", "dev", {"docs:token": "t"}, stacks={("shop", "dev"): {"platform": PLATFORM}}
    )
    tasks = [task for each in recording.resources for task in each.inputs.get("tasks", {}).values()]
    found = [*(each.inputs.get("name") for each in recording.resources), *(step_in(task["sql"]) for task in tasks)]
    return {name.lower() for name in found if name}


def test_a_test_runs_the_python_of_every_page():
    covered = {*DECLARES, *" ".join(RUN_BY.values()).split()}
    assert {page for page in PAGES if python_in(page)} == covered
    assert all((ROOT / path).is_file() for path in RUN_BY)


@pytest.mark.parametrize("page", DECLARES)
def test_a_program_declares_its_objects(page, tmp_path, monkeypatch):
    monkeypatch.chdir(written(tmp_path, FILES))
    for code, expected in zip(python_in(page), DECLARES[page], strict=True):
        assert declared_by(code) >= {name.lower() for name in expected}


def test_the_ways_in_which_files_arrive():
    [code] = python_in("files")
    found = declared_by(
        f"{code}\nPipeline('shop', database='D', steps=[orders, stock, clicks])", Pipeline=piste.Pipeline
    )
    assert found >= {"raw.orders", "raw.stock", "raw.clicks", "piste_shop.landing", "piste_shop.kept_files"}


def test_production_tables():
    pipeline = "Pipeline('shop', database='D', steps=[orders, daily, sales, people, contacts, total])"
    found = declared_by("\n".join([*python_in("tables"), pipeline]), Pipeline=piste.Pipeline)
    assert found >= {"raw.orders", "mart.daily", "mart.sales", "raw.people", "mart.contacts", "mart.total"}


def test_a_stack_on_anothers_platform():
    [code] = (code for code in python_in("environments") if "reports.orders" in code)
    assert "reports.orders" in declared_by(code)


def test_replication_with_its_aws_side(monkeypatch):
    """pulumi_aws is not installed, so this checks Piste's part of the example and not that provider's arguments."""
    made = {}

    def resource(kind):
        def declare(name, /, **inputs):
            made[kind, name] = inputs
            declared = pulumi.CustomResource(f"aws:index:{kind}", name)
            vars(declared).update(name=name, arn=f"arn:{name}", stream_arn=f"arn:{name}/stream")
            return declared

        return declare

    kinds = {"s3": "Bucket", "dynamodb": "Table", "iam": "Role RolePolicy", "lambda_": "Function EventSourceMapping"}
    services = {name: SimpleNamespace(**{k: resource(k) for k in each.split()}) for name, each in kinds.items()}
    monkeypatch.setitem(sys.modules, "pulumi_aws", SimpleNamespace(**services))
    trusted = []
    note_trust = "made['Role', 'snowflake']['assume_role_policy'].apply(trusted.append)"
    assert "rollup" in declared_by("\n".join([*python_in("replication"), note_trust]), made=made, trusted=trusted)
    function = made["Function", "changes"]
    assert f"{function['handler'].partition('.')[0]}.py" in function["code"].assets
    assert json.loads(trusted[0])["Statement"][0]["Action"] == "sts:AssumeRole"
