"""GRANT, REVOKE, future grants and ownership."""

import pytest
from snowflake.connector import ProgrammingError

from tests.support.roles import grants_on

pytestmark = pytest.mark.local_only  # they need ACCOUNTADMIN
OWNED = ("OWNERSHIP", "ACCOUNTADMIN")


def test_a_privilege_of_another_kind_is_refused(sql, role):
    reader = role("READER")
    sql("create stage inside")
    sql("create stage outside url = 's3://bucket/'")
    for grant, code in {
        "select on schema public": 3008,
        "usage on future tables in schema public": 3008,
        "usage on stage inside": 3008,
        "read on stage outside": 3008,
        "write on stage inside": 3511,
        "select on table absent": 2003,
    }.items():
        with pytest.raises(ProgrammingError) as caught:
            sql(f"grant {grant} to role {reader}")
        assert caught.value.errno == code, grant
    assert grants_on(sql, "stage inside") == {OWNED}


def test_all_is_for_present_objects_and_a_schemas_future_grants_hide_its_databases(sql, role, database):
    wide, narrow = role("WIDE", f"select on future tables in database {database}"), role("NARROW")
    sql("create table before (a int)")
    sql(f"grant update on all tables in schema public to role {narrow}")
    sql(f"grant insert on future tables in schema public to role {narrow}")
    sql("create table after (a int)")
    assert grants_on(sql, "table before") == {OWNED, ("SELECT", wide.name), ("UPDATE", narrow.name)}
    assert grants_on(sql, "table after") == {OWNED, ("INSERT", narrow.name)}
    shown = ("INSERT", "TABLE", f"{database}.PUBLIC.<TABLE>", "ROLE", narrow.name, "false")
    assert [row[1:] for row in sql(f"show future grants to role {narrow}")] == [shown]
    sql(f"revoke insert on future tables in schema public from role {narrow}")
    sql("create table last (a int)")
    assert grants_on(sql, "table last") == {OWNED, ("SELECT", wide.name)}
    assert ("INSERT", narrow.name) in grants_on(sql, "table after")


def test_future_grants_on_stages_apply_only_where_they_fit(sql, role):
    reader = role("READER", "read, usage on future stages in schema public")
    sql("create stage inside")
    sql("create stage outside url = 's3://bucket/'")
    assert grants_on(sql, "stage inside") == {OWNED, ("READ", reader.name)}
    assert grants_on(sql, "stage outside") == {OWNED, ("USAGE", reader.name)}


@pytest.mark.parametrize(
    ("create", "grant"),
    [
        ("table x {} as select 1 as a", "select on table x"),
        ("view x {} as select 1 as a", "select on view x"),
        ("procedure x(n int) {} returns int language sql as $$begin return 1; end$$", "usage on procedure x(number)"),
    ],
)
def test_replacing_loses_grants_unless_they_are_copied(sql, role, create, grant):
    sql(f"create {create.format('')}")
    reader, (privilege, target) = role("READER", grant), grant.split(" on ")
    sql(f"create or replace {create.format('copy grants')}")
    assert grants_on(sql, target) == {OWNED, (privilege.upper(), reader.name)}
    sql(f"create or replace {create.format('')}")
    assert grants_on(sql, target) == {OWNED}


def test_the_grant_option_lets_a_role_grant_and_cascade_takes_that_back(sql, role):
    sql("create table t (a int)")
    first, second = role("FIRST", "select, insert on table t"), role("SECOND")
    first.refused(f"grant select on table t to role {second}", 3102, "SELECT")
    sql(f"grant select on table t to role {first} with grant option")
    first(f"grant all on table t to role {second}")
    assert [(row[1], row[7]) for row in sql("show grants on table t") if row[5] == second.name] == [
        ("SELECT", first.name)
    ]
    second.refused(f"revoke select on table t from role {first}", 3001)
    with pytest.raises(ProgrammingError, match="CASCADE"):
        sql(f"revoke select on table t from role {first}")
    sql(f"revoke grant option for select on table t from role {first} cascade")
    assert grants_on(sql, "table t") == {OWNED, ("SELECT", first.name), ("INSERT", first.name)}


def test_only_the_owner_of_a_managed_schema_grants_in_it_and_needs_no_manage_grants(sql, role, database):
    owner, maker = role("OWNER", f"create schema on database {database}"), role("MAKER")
    owner("create schema plain")
    owner.refused(f"grant select on future tables in schema plain to role {maker}", 3001, "MANAGE GRANTS")
    owner("create schema managed with managed access")
    owner(f"grant usage, create table on schema managed to role {maker}")
    owner(f"grant select on future tables in schema managed to role {owner}")
    maker("create table managed.t (a int)")
    assert owner("select * from managed.t") == []
    maker.refused("grant select on table managed.t to role public", 3102)
    owner("grant insert on table managed.t to role public")
    owner.refused(f"grant ownership on table managed.t to role {maker} revoke current grants", 3001, "managed access")


def test_ownership_moves_only_once_current_grants_are_settled(sql, role):
    old, new, reader = role("OLD", "create table on schema public"), role("NEW"), role("READER")
    old("create table t (a int)")
    old(f"grant select on table t to role {reader}")
    old.refused(f"grant ownership on table t to role {new}", 3036, "Dependent grant of privilege 'SELECT'")
    old.refused(f"grant ownership on table t to role {new} copy current grants", 3001, "MANAGE GRANTS")
    sql(f"grant ownership on table t to role {new} copy current grants")
    assert grants_on(sql, "table t") == {("OWNERSHIP", new.name), ("SELECT", reader.name)}
    old.refused("drop table t", 2003)
    new(f"grant ownership on all tables in schema public to role {old} revoke current grants")
    assert grants_on(sql, "table t") == {("OWNERSHIP", old.name)}


def test_future_ownership_goes_to_one_role(sql, role):
    heir, other = role("HEIR", "ownership on future tables in schema public"), role("OTHER")
    sql("create table t (a int)")
    assert grants_on(sql, "table t") == {("OWNERSHIP", heir.name)}
    with pytest.raises(ProgrammingError, match="already exists"):
        sql(f"grant ownership on future tables in schema public to role {other}")
    sql(f"revoke ownership on future tables in schema public from role {heir}")
    assert sql("show future grants in schema public") == []


def test_a_table_or_view_needs_no_kind_in_a_grant(sql):
    sql("create table unkinded (n int)")
    sql("create view unkinded_view as select * from unkinded")
    for name in ("unkinded", "public.unkinded_view"):
        sql(f"grant select on {name} to public")
        assert "SELECT" in [row[1] for row in sql(f"show grants on {name}")]
        sql(f'revoke select on {name} from "PUBLIC"')
        assert "SELECT" not in [row[1] for row in sql(f"show grants on {name}")]
