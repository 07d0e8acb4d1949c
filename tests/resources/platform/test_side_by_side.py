"""The example's dev and prod on one account, through the real `pulumi` and `piste`."""

import json
import shutil

import pytest

from tests.support.paths import ROOT
from tests.support.pulumi_project import Project

pytestmark = [pytest.mark.own_account, pytest.mark.pulumi]

REPORTS = """
import pulumi
from piste import Pipeline, Transform

stacks = {name: pulumi.StackReference(f"organization/shop/{name}") for name in ("dev", "prod")}
names = Transform("reports.names", "select name from raw.customers")
Pipeline("reports", platform=stacks["prod"].require_output("platform"), steps=[names])
pulumi.export("databases", [stack.require_output("platform")["database"] for stack in stacks.values()])
"""


@pytest.mark.long
def test_two_environments_and_a_stack_that_uses_them(account, database, tmp_path, sql, act_as):
    shop = Project(tmp_path, account, database, warm=True)
    shutil.copytree(ROOT / "stacks", shop.path / "stacks")
    shutil.copy(ROOT / "Pulumi.yaml", shop.path)
    del shop.env["SNOWFLAKE_DATABASE"]  # an empty account has none
    for stack in ("dev", "prod"):
        shop.pulumi("stack", "init", stack)
        shop.up()

    reports = Project(tmp_path / "reports", account, database, warm=True)
    reports.write("Pulumi.yaml", "name: reports\nruntime: python\n")
    reports.write("__main__.py", REPORTS)
    reports.env = shop.env | {"SNOWFLAKE_ROLE": "SHOP_PROD_DEPLOYER"}  # without a Platform it needs no administrator
    reports.pulumi("stack", "init", "prod")
    reports.up()
    assert json.loads(reports.pulumi("stack", "output", "databases", "--json").stdout) == ["SHOP_DEV", "SHOP_PROD"]

    dev = act_as("SHOP_DEV_DEPLOYER", warehouse="SHOP_DEV_WH")
    dev("insert into shop_dev.raw.customers values (1, 'Ada', 'Verbier')")
    with pytest.raises(Exception, match="does not exist or not authorized"):
        dev("select * from shop_prod.raw.customers")
    shop.pulumi("destroy", "--yes", "--skip-preview", "--stack", "dev")
    assert [row[1] for row in sql("show roles like 'SHOP_DEV%'")] == ["SHOP_DEV_DEPLOYER"]
    assert sql("show warehouses like 'SHOP_DEV%'") == []
    assert sql("select name from shop_dev.raw.customers") == [("Ada",)]

    prod = act_as("SHOP_PROD_DEPLOYER", warehouse="SHOP_PROD_WH", database="SHOP_PROD")
    prod("insert into raw.customers values (2, 'Bo', 'Laax')")
    reports.env["SNOWFLAKE_ROLE"] = "SHOP_PROD_RUNNER"
    reports.piste("run", "reports")
    reader = act_as("SHOP_PROD_READER", warehouse="SHOP_PROD_WH", database="SHOP_PROD")
    assert reader("select name from reports.names") == [("Bo",)]
    prod("show tasks in schema piste_shop")
    assert prod('select distinct "state" from table(result_scan(last_query_id()))') == [("started",)]
