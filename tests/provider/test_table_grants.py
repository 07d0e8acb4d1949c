"""`grants=` gives what it names and the USAGE that this needs, and takes back only what it gave."""

from contextlib import closing
from datetime import timedelta

import pytest

from piste import (
    Dataset,
    DeclarationError,
    Definitions,
    Entity,
    Load,
    MaterializedView,
    Package,
    Pipeline,
    SqlView,
    Table,
    Transform,
    View,
)
from piste.testing import recording, stack as deploying
from tests.provider.test_clones import empty, stacks  # noqa: F401
from tests.support.in_process import Runner
from tests.support.pipelines import RecordedStack, record
from tests.support.roles import grants_on, role  # noqa: F401
from tests.support.stack import Killed, Refused, WatchedAccount

pytestmark = pytest.mark.local_only


@pytest.fixture
def analyst(role, account):  # noqa: F811
    return role("ANALYST", basics=[f"usage on warehouse {account.warehouse}"])


@pytest.fixture
def held(sql, database, analyst):
    """What the analyst has in the database."""
    rows = lambda: (row for row in sql(f"show grants to role {analyst}") if row[3].startswith(database))  # noqa: E731
    return lambda: {f"{row[1]} {row[3].removeprefix(database).lstrip('.')}".strip() for row in rows()}


@pytest.fixture
def stack(settings, database):
    return RecordedStack(settings, database)


@pytest.fixture
def table(database):
    def table(name, grants, **options):
        return record(lambda: Table(name, database=database, columns={"n": "int"}, grants=grants, **options).urn)[0]

    return table


def test_grants_are_added_changed_and_removed_with_their_usage(stack, table, analyst, held, sql, database):
    usage = {"USAGE", "USAGE MART"}
    for grants, expected in [
        ({"select": [analyst.name]}, {"SELECT MART.A", *usage}),
        ({"Insert": analyst.name.lower()}, {"INSERT MART.A", *usage}),
        ({}, set()),
    ]:
        stack.up(*table("mart.a", grants))
        assert held() == expected
        stack.assert_settled(*table("mart.a", grants))
    assert sql(f"show file formats in database {database}") == []


def test_what_was_there_before_stays(stack, table, analyst, held, sql, database):
    stack.up(*table("mart.a", {}))
    sql(f"grant select on table mart.a to role {analyst}")
    stack.up(*table("mart.a", {"select": analyst.name, "insert": analyst.name}))
    stack.up(*table("mart.a", {}))
    assert held() == {"SELECT MART.A", "USAGE MART", "USAGE"}  # the grant by hand is of no use without these
    sql(f"revoke select on table mart.a from role {analyst}")
    stack.up(*table("mart.a", {"select": analyst.name}))
    stack.destroy()
    assert held() == {"USAGE MART", "USAGE"}


def test_usage_goes_with_the_last_stack_that_needs_it(stack, table, analyst, held, settings, database, account):
    other, grants = RecordedStack(settings, database, name="other"), {"select": analyst.name}
    steps = [Transform("mart.not_made_yet", "select 1 as n", grants=grants)]
    stack.up(*table("mart.a", grants))
    other.up(*record(lambda: Pipeline("p", database=database, warehouse=account.warehouse, steps=steps).handle)[0])
    stack.destroy()
    assert held() == {"USAGE", "USAGE MART"}
    other.destroy()
    assert held() == set()


def test_a_renamed_table_keeps_its_grants_and_can_still_lose_them(stack, table, analyst, held):
    grants = {"select": analyst.name}
    stack.up(*table("mart.a", grants))
    stack.up(*table("gold.b", grants, renamed_from="mart.a"))
    assert held() == {"SELECT GOLD.B", "USAGE GOLD", "USAGE"}
    stack.up(*table("mart.a", grants))  # a revert
    assert held() == {"SELECT MART.A", "USAGE MART", "USAGE"}
    stack.up(*table("gold.b", {}, renamed_from="mart.a"))
    assert held() == set()


def test_a_deploy_that_is_killed_after_granting_still_knows_its_grants(stack, table, analyst, held):
    stack.up(*table("mart.a", {}))
    with pytest.raises(Killed):
        stack.up(*table("mart.a", {"select": analyst.name}), kill_on=6)
    assert "SELECT MART.A" in held()
    assert not any(urn.endswith("-grants") for urn in stack.state)
    stack.up(*table("mart.a", {"select": analyst.name}))
    stack.up(*table("mart.a", {}))
    assert held() == set()


@pytest.mark.parametrize("revoked", ["select on table mart.a", "usage on schema mart"])
def test_a_refresh_sees_a_grant_that_was_revoked_by_hand(stack, table, analyst, sql, revoked):
    program = table("mart.a", {"select": analyst.name})
    stack.up(*program)
    sql(f"revoke {revoked} from role {analyst}")
    stack.refresh()
    assert list(stack.preview(*program)) == ["mart.a-grants"]
    stack.up(*program)
    assert analyst("select * from " + stack.outputs("mart.a")["qualified_name"]) == []
    stack.assert_settled(*program)


def test_a_missing_role_is_refused_and_nothing_is_granted(stack, table, analyst, held, sql, database):
    with pytest.raises(Refused, match=r"names the role ZEBRA, which does not exist.*CREATE ROLE ZEBRA"):
        stack.up(*table("mart.a", {"select": [analyst.name, "zebra"]}))
    assert held() == set()
    assert sql(f"show file formats in database {database}") == []


@pytest.mark.parametrize("fix", [0, 1])
def test_a_deployer_that_may_not_grant_usage_is_told_the_fix(stack, table, analyst, role, sql, database, fix):  # noqa: F811
    deployer = role("DEPLOYER", f"create schema on database {database}")
    program = table("mart.a", {"select": analyst.name}, role=deployer.name)
    with pytest.raises(Refused, match=f"needs USAGE on DATABASE {database} for {analyst}") as refused:
        stack.up(*program)
    sql(str(refused.value).partition("run: ")[2].split(". Or, for all roles at once: ")[fix])
    stack.up(*program)
    assert analyst(f"select * from {database}.mart.a") == []


def test_one_deployer_does_not_take_the_usage_that_another_needs(stack, table, analyst, role, sql, settings, database):  # noqa: F811
    for each, name in ((stack, "A"), (RecordedStack(settings, database, name="other"), "B")):
        deployer = role(name, f"create schema on database {database}")
        sql(f"grant usage on database {database} to role {deployer} with grant option")
        each.up(*table(f"{name}.t", {"select": analyst.name}, role=deployer.name))
    stack.destroy()
    assert analyst(f"select * from {database}.b.t") == []


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Transform("a.b", "select 1 as n", grants={"selct": "R"}), "'selct'.*did you mean 'select'"),
        (lambda: Transform("a.b", "select 1 as n", grants={"ownership": "R"}), "choose from select, insert"),
        (lambda: SqlView("a.b", "select 1 as n", grants={"insert": "R"}), "no privilege that it gives on a view"),
        (lambda: SqlView("a.b", "select 1 as n", grants={"select": "DB.R"}), "names of account roles"),
        (lambda: Load("a.b", files="*", columns={"n": "int"}, grants={"select": "R; drop"}), "account roles"),
    ],
)
def test_what_is_no_grant_is_refused_where_it_is_declared(declare, message):
    with pytest.raises(DeclarationError, match=f"(?i){message}"):
        declare()


def marts(grants, columns="n"):
    return [
        Transform("raw.a", "select 1 as n, 2 as m"),
        Transform("mart.b", f"select {columns} from raw.a", grants=grants),
        SqlView("api.c", f"select {columns} from mart.b", grants=grants),
    ]


def test_what_a_run_makes_gets_its_grants_and_keeps_them(deploy, analyst, held, database):
    grants = {"select": analyst.name}
    assert deploy(*marts(grants)).run().error is None
    assert analyst(f"select * from {database}.api.c") == analyst(f"select * from {database}.mart.b") == [(1,)]
    analyst.refused(f"select * from {database}.raw.a", 2003)
    assert deploy(*marts(grants, "n, m")).run().error is None
    assert analyst(f"select * from {database}.api.c") == analyst(f"select * from {database}.mart.b") == [(1, 2)]
    shop = deploy(*marts({}, "n, m"))
    assert held() == set()
    assert shop.run().error is None
    assert held() == set()


def test_a_crash_between_making_and_granting_is_made_up_for(deploy, analyst, connect, sql):
    runner, steps = Runner(deploy(*marts({"select": analyst.name})), connect), ("raw.a", "mart.b", "api.c")
    assert runner.run(*steps) == {}
    for target, making in {"table mart.b": "CREATE TABLE", "view api.c": "CREATE OR REPLACE VIEW"}.items():
        sql(f"drop {target}")
        step = target.split()[1]
        assert runner.run(step, dies_after=lambda sent, making=making: sent[-1].startswith(making)) == {step: "died"}
        assert ("SELECT", analyst.name) not in grants_on(sql, target)
        assert runner.run(step) == {}
        assert ("SELECT", analyst.name) in grants_on(sql, target)
    assert runner.run(*steps) == {}
    assert not [sent for sent in runner.sent if "GRANT " in sent or sent.startswith("SHOW GRANTS")]


def test_a_view_and_a_dynamic_table_outside_a_dataset_are_granted(stack, analyst, held, database, account, sql):
    sql("create table public.t (n int)")
    members = [
        View("api.v", "select n from public.t", grants={"select": analyst.name}),
        MaterializedView("api.d", "select n from public.t", lag=timedelta(hours=1), grants={"monitor": analyst.name}),
    ]
    stack.up(*record(lambda: Definitions("api", members, database=database, warehouse=account.warehouse).urn)[0])
    assert held() == {"USAGE", "USAGE API", "SELECT API.V", "MONITOR API.D"}
    stack.destroy()
    assert held() == set()


def test_an_entity_is_granted_without_its_history(stack, analyst, held, database, account):
    grants = {"select": analyst.name}
    members = [
        Entity("orders", {"id": "int"}, grants=grants),
        View("all_orders", "select id from orders", grants=grants),
    ]
    place = {"database": database, "warehouse": account.warehouse}
    stack.up(*record(lambda: Dataset("shop", Package("sales", members), **place).handle)[0])
    assert held() == {"USAGE", "USAGE SALES", "SELECT SALES.ORDERS", "SELECT SALES.ALL_ORDERS"}


def test_a_clone_stays_closed_until_someone_opens_its_database(stacks, analyst, account, database, empty, sql):  # noqa: F811
    place = {"steps": marts({"select": analyst.name}), "warehouse": account.warehouse}
    handle = stacks.up("prod", lambda: Pipeline("shop", database=database, **place).handle)
    stacks.pipeline(handle).run()
    with pytest.warns(UserWarning, match="holds a clone, so it stays closed") as warned:
        found = recording.record(lambda: Pipeline("shop", database=empty, clone_of=handle, **place), "shop", "pr")
        with closing(WatchedAccount(stacks.settings, [])) as login:
            deploying.up(found, {}, login)
    analyst.refused(f"select * from {empty}.mart.b", 2003)
    sql(str(warned[0].message).partition("run ")[2])
    assert analyst(f"select * from {empty}.mart.b") == [(1,)]
    analyst.refused(f"select * from {empty}.raw.a", 2003)
