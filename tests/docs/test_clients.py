"""Runs the examples that talk to an account."""

import os
from contextlib import nullcontext
from decimal import Decimal

import pytest

from piste import Cron, Load, Transform
from piste.client import DeployedPipeline
from tests.docs.pages import python_in
from tests.importers.folders import written
from tests.support import keys

pytestmark = pytest.mark.own_account


def test_the_local_account(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    [code] = python_in("local-account")
    exec(code, names := {})
    names["connection"].close()
    assert capsys.readouterr().out == "(Decimal('0.333333'),)\n"


def test_running_and_operating_a_pipeline(deploy, connect, tmp_path, monkeypatch, capsys):
    orders = Load("raw.orders", files="*.csv", columns={"id": "int"})
    sales = Transform("mart.sales", "select count(*) as n, :region as region from raw.orders")
    shop = deploy(orders, sales, trigger=Cron("0 0 1 * *"), parameters={"region": "eu"})
    monkeypatch.setattr(
        DeployedPipeline, "open", lambda name, stack: nullcontext(DeployedPipeline(shop.handle, connect()))
    )
    monkeypatch.chdir(written(tmp_path, {"stacks/data/day1/orders.csv": "id\n1\n"}))
    [code] = python_in("cli")
    exec(code, {})
    assert [line.partition(" {")[0] for line in capsys.readouterr().out.splitlines()] == [
        "raw.orders succeeded",
        "mart.sales succeeded",
        "succeeded",
        "[]",
    ]
    assert [run.partial for run in shop.history()] == [False, True, False]


def test_queries(account, database, sql, monkeypatch):
    sql("create schema raw")
    sql("create table raw.orders as select 1 as id, 19.99 as total, 'open' as status")
    sql("create table raw.notes (id int, note string)")
    for name in [name for name in os.environ if name.startswith("SNOWFLAKE_") and "DISABLE" not in name]:
        monkeypatch.delenv(name)
    for name, value in (account.connection_parameters() | {"database": database}).items():
        monkeypatch.setenv(f"SNOWFLAKE_{name.upper()}", str(value))
    *examples, with_secrets = python_in("queries")
    names = {}
    for code in examples:
        exec(code, names)
    assert names["handle"].result().rows() == [{"ID": 1, "TOTAL": Decimal("19.99")}]
    assert list(names["frame"]["ID"]) == [1]
    assert sql("select note from raw.notes order by id") == [("it's",), (None,), ("雪",)]

    # The example names an account in Snowflake, so it is given this one's address in its place.
    address = {name: account.connection_parameters()[name] for name in ("account", "host", "port", "protocol")}
    named = 'account="myorg-myaccount"'
    assert named in with_secrets
    for statement in ("database analytics", "schema analytics.mart", "warehouse bi_wh"):
        sql(f"create {statement}")
    sql(f"create user reporter rsa_public_key = '{keys.public('a')}' default_role = accountadmin")
    sql("grant role accountadmin to user reporter")
    monkeypatch.setenv("PROD_SF_KEY", keys.pem("a", "open sesame"))
    monkeypatch.setenv("PROD_SF_PASSPHRASE", "open sesame")
    exec(with_secrets.replace(named, f"**{address!r}"), names)
    assert names["Query"]("select current_user() as u", connection=names["prod"]).run().rows() == [{"U": "REPORTER"}]
