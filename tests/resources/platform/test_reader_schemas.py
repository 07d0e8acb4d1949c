"""A platform's reader can be limited to some schemas, and the other roles lose nothing by that."""

import re

import pytest
from snowflake.connector import Error

from piste import Dataset, DeclarationError, Entity, Package, Pipeline, Platform, SqlView, Transform
from piste.client import ClientError
from tests.provider.test_clones import stacks  # noqa: F401

pytestmark = pytest.mark.own_account

TABLES = ("raw.a", "mart.b", "mart.c", "gold.d", "mart.shop_audit")


@pytest.mark.long
def test_narrowing_and_widening_reach_the_tables_that_exist_and_those_to_come(stacks, name, act_as, sql):  # noqa: F811
    def deploy(schemas, *more):
        def program():
            platform = Platform(name, reader_schemas=schemas, allow_clones=True)
            steps = [Transform("raw.a", "select 1 as n"), SqlView("mart.b", "select n from raw.a")]
            steps += [Transform(table, "select 2 as n", grants={"select": "ANALYST"}) for table in more]
            return Pipeline("shop", platform=platform, steps=steps, schema="mart").handle

        return stacks.pipeline(stacks.up("prod", program))

    def reads(role):
        run, found = act_as(role, warehouse=f"{name}_WH"), set()
        for table in TABLES:
            try:
                run(f"select * from {name}.{table}")
                found.add(table)
            except Error as error:
                assert error.errno == 2003
        return found

    reader, runner, cloner = (f"{name}_{role}" for role in ("READER", "RUNNER", "CLONER"))
    for statement in ("create role analyst", "grant role analyst to role sysadmin"):
        sql(statement)
    assert deploy(None).run().error is None
    for role in ("analyst", cloner):
        sql(f"grant usage on warehouse {name}_WH to role {role}")
    sql(f"grant role {cloner} to role sysadmin")
    assert reads(reader) == {"raw.a", "mart.b"}

    shop = deploy(["mart", "gold"], "mart.c", "gold.d")
    assert reads(reader) == {"mart.b"}
    assert not [row for row in sql(f"show grants to role {reader}") if ".RAW" in row[3]]
    assert shop.run().error is None
    assert reads(reader) == {"mart.b", "mart.c", "gold.d"}
    assert reads("ANALYST") == {"mart.c", "gold.d"}
    assert reads(runner) == reads(cloner) == set(TABLES)

    deploy(["gold"], "mart.c", "gold.d")
    assert reads(reader) == {"gold.d"}
    assert sql(f"show future grants in schema {name}.mart") == []

    deploy(None, "mart.c", "gold.d")
    assert not [sent for sent in stacks.sent if re.match(f"GRANT SELECT ON (ALL TABLES IN D|.*AUDIT ).*{reader}", sent)]
    assert reads(reader) == set(TABLES) - {"mart.shop_audit"}
    assert reads(runner) == set(TABLES)
    assert sql(f"show future grants in schema {name}.gold") == []


def test_a_dataset_gives_a_limited_reader_only_its_schemas(stacks, name, sql):  # noqa: F811
    def program():
        platform = Platform(name, reader_schemas="mart")
        packages = [Package(schema, [Entity("t", {"id": "int"})]) for schema in ("mart", "crm")]
        Dataset("inside", packages, platform=platform.handle, database=platform.database, writable=False)
        Dataset("apart", packages[0], platform=platform, writable=False)

    stacks.up("prod", program)
    held = {row[3] for row in sql(f"show grants to role {name}_READER")}
    assert held == {name, f"{name}_WH", f"{name}.MART", f"{name}.MART.T"}


def test_a_limit_that_cannot_hold_is_refused(stacks):  # noqa: F811
    with pytest.raises(DeclarationError, match="name a schema of the platform's database"):
        Platform("shop", reader_schemas=["shop.mart"])
    with pytest.raises(DeclarationError, match="cannot limit an existing role in an existing database; leave out"):
        Platform("shop", database="theirs", reader="analyst", reader_schemas=["mart"])
    with pytest.raises((DeclarationError, ClientError), match="BOTH is also the runner or the deployer"):
        stacks.up("prod", lambda: Platform("shop", reader="both", runner="both", reader_schemas=["mart"]).handle)
