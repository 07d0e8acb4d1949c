"""A platform's roles can do their work, and no more."""

import json
from datetime import timedelta

import pulumi
import pytest
from snowflake.connector import DictCursor, Error

from piste import (
    Append,
    Changes,
    Column,
    Cron,
    HasData,
    Imported,
    Load,
    OnChange,
    Pipeline,
    Platform,
    Python,
    S3Access,
    ServiceUser,
    Stage,
    Table,
    Transform,
    Warehouse,
)
from piste.client import ClientError
from piste.connection import connect as log_in
from tests.support import keys
from tests.support.pipelines import Deployed

pytestmark = pytest.mark.own_account

ARN = "arn:aws:iam::123456789012:role/snowflake"


def refusal(run, statement):
    with pytest.raises(Error) as refused:
        run(statement)
    return refused.value.errno


def test_a_pipeline_waits_for_one_on_another_platform_with_its_reader_and_its_audit(engine, name, sql, act_as):
    def program(waiting):
        ours, theirs = Platform(name), Platform(f"{name}B")
        shop = Pipeline("shop", platform=theirs, steps=[Transform("mart.a", "select 1 as n")])
        if waiting:
            steps = [Transform("mart.b", "select 2 as n")]
            Pipeline("later", platform=ours, steps=steps, upstream=[shop], trigger=Cron("0 3 1 1 *"))
        return shop.handle

    engine.up(lambda: program(waiting=False))
    sql(f"grant role {name}B_READER to role {name}_DEPLOYER")
    sql(f"grant select on table {name}B.piste_shop.audit to role {name}_DEPLOYER")
    engine.up(lambda: program(waiting=True))
    [stream] = act_as(f"{name}_DEPLOYER")(f"show streams in schema {name}.piste_later")
    assert f"{name}B.PISTE_SHOP.AUDIT" in stream


@pytest.mark.long
@pytest.mark.slow
def test_a_pipeline_deploys_and_runs_with_only_its_roles_grants(engine, name, connect, act_as, tmp_path):
    (tmp_path / "count.py").write_text("def main(session):\n    return session.table('mart.log').count()\n")

    def program():
        platform = Platform(name, serverless=True)
        orders = Load("raw.orders", files="orders*.csv", columns={"id": "int"}, preload=Imported())
        changes = Changes("raw.news", of=orders)
        log = Transform("mart.log", "select id from raw.news", write=Append(), when=HasData(changes))
        steps = [orders, log, Python("count", tmp_path / "count.py", after=[log])]
        shop = Pipeline("shop", platform=platform, steps=steps)
        echo = Transform("mart.echo", "select count(*) as n from raw.orders")
        Pipeline("later", platform=platform, steps=[echo], upstream=[shop])
        bell = OnChange(HasData(Changes("raw.bell", of="raw.orders")))
        ring = Transform("mart.ring", "select 1 as n")
        afterwards = pulumi.ResourceOptions(depends_on=[shop])
        rung = Pipeline("rung", platform=platform, steps=[ring], trigger=bell, warehouse="", opts=afterwards)
        return pulumi.Output.all(shop.handle, rung.handle)

    handles = engine.up(program)
    as_runner = connect(role=f"{name}_RUNNER", database=name, schema=None, warehouse=f"{name}_WH")
    shop, rung = (Deployed(handle, as_runner) for handle in handles)
    shop.put("orders.csv", "id\n1\n2\n")
    shop.put("orders_bad.csv", "id\nx\n")
    shop.run()
    assert shop.replay().moved == ["orders_bad.csv"]
    shop.sql("remove @piste_shop.incoming")
    shop.put("orders_3.csv", "id\n3\n")
    assert set(shop.run().outcomes.values()) == {"succeeded"}
    assert shop.status().runs[0].outcome == "succeeded"
    assert shop.restore(shop.history(1)[0].id).outcome == "succeeded"
    assert shop.rows("raw.orders") == [(1,), (2,)]
    assert shop.run().error is None
    assert shop.rows("mart.log") == [(1,), (2,), (3,)]
    assert rung.run().error is None
    assert rung.pause().changed
    assert rung.resume().changed

    reader = act_as(f"{name}_READER", database=name, warehouse=f"{name}_WH")
    assert (3,) in reader("select id from mart.log")  # a table that the run made, which a future grant covers
    for statement in ("insert into raw.orders values (9)", "delete from mart.log", "drop table mart.log"):
        assert refusal(reader, statement) == refusal(shop.sql, statement) == 3001
    for statement in ("create table mart.t (a int)", "create schema mine"):
        assert refusal(reader, statement) == refusal(shop.sql, statement) == 3001
    assert "'x' is not a" in str(shop.sql("select reason from piste_shop.files"))
    assert {refusal(reader, f"select * from piste_shop.{table}") for table in ("audit", "files", "positions")} == {2003}
    assert refusal(shop.sql, "alter task piste_shop.shop_gate set comment = 'x'") == 3001
    assert refusal(shop.sql, "remove @piste_shop.code") == refusal(reader, "select * from raw.news") == 2003
    assert refusal(act_as(f"{name}_DEPLOYER"), f"drop database {name}") == 3001
    with pytest.raises(ClientError, match=f"{name}_READER lacks MONITOR"):
        Deployed(handles[0], connect(role=f"{name}_READER", warehouse=f"{name}_WH")).run()

    engine.refresh()
    engine.up(program)
    assert (engine.changed, engine.stack.changes) == ([], [])

    act_as(f"{name}_DEPLOYER")(f"grant select on table {name}.piste_shop.audit to role {name}_READER")
    engine.refresh()
    engine.up(program)
    assert refusal(reader, "select * from piste_shop.audit") == 2003


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (Warehouse(), ("1", "false")),
        (Warehouse(generation=2), ("2", "true")),
        (Warehouse(generation=2, query_acceleration=False), ("2", "false")),
    ],
)
def test_a_warehouse_is_gen1_and_not_accelerated_unless_asked(engine, name, sql, declared, expected):
    engine.up(lambda: Platform(name, warehouse=declared).handle)
    sql(f"show warehouses like '{name}_WH'")
    assert sql('select "generation", "enable_query_acceleration" from table(result_scan(last_query_id()))') == [
        expected
    ]


def test_a_service_user_and_an_integration_change_in_place(engine, name, settings, connect):
    def program(key, size, locations):
        platform = Platform(
            name,
            warehouse=Warehouse(size, auto_suspend=timedelta(minutes=2)),
            service_user=ServiceUser(public_key=keys.public(key)),
            storage=S3Access(ARN, locations),
        )
        place = {"database": platform.database, "role": platform.deployer}
        Stage("raw.lake", url="s3://lake/in/", storage_integration=platform.storage_integration, **place)
        return platform.handle

    def session(key):
        login = {key: value for key, value in settings.items() if key not in ("password", "warehouse")}
        with log_in(login | {"user": first["service_user"], "privateKey": keys.pem(key)}) as connection:
            return connection.cursor().execute("select current_role(), current_warehouse()").fetchone()

    first = engine.up(lambda: program("old", "xsmall", "s3://lake/"))
    assert session("old") == (f"{name}_DEPLOYER", f"{name}_WH")
    second = engine.up(lambda: program("new", "Small", ["s3://lake/", "s3://other/"]))
    assert sorted(engine.changed) == [f"{name}-service-user", f"{name}-storage", f"{name}-warehouse"]
    assert session("new") == (f"{name}_DEPLOYER", f"{name}_WH")
    assert second == first

    cursor = connect().cursor(DictCursor)
    [warehouse] = cursor.execute(f"show warehouses like '{name}_WH'")
    assert (warehouse["size"], warehouse["auto_suspend"]) == ("Small", 120)
    live = {row["property"]: row["property_value"] for row in cursor.execute(f"desc integration {name}_S3")}
    [trust] = json.loads(second["trust_policy"])["Statement"]
    assert trust["Principal"] == {"AWS": live["STORAGE_AWS_IAM_USER_ARN"]}
    assert trust["Condition"] == {"StringEquals": {"sts:ExternalId": live["STORAGE_AWS_EXTERNAL_ID"]}}

    cursor.execute(f"drop integration {name}_S3")
    cursor.execute(f"revoke select on future views in database {name} from role {name}_READER")
    cursor.execute(f"alter warehouse {name}_WH set auto_suspend = 900")
    engine.refresh()
    assert engine.up(lambda: program("new", "small", ["s3://lake/", "s3://other/"])) == first
    repaired = {"storage", "deployer-storage", "reader-views-future", "warehouse"}
    assert {change.removeprefix(f"{name}-") for change in engine.changed} == repaired


def test_a_new_deployer_gets_what_lies_outside_from_its_roles(engine, name, database, sql):
    held, policy = f"{name}_SEES", f"{database}.public.hide"
    sql(f"create role {held}")
    body = f"iff(is_role_in_session('{held.upper()}'), v, '***')"
    sql(f"create masking policy {policy} as (v string) returns string -> {body}")
    for grant in (f"usage on database {database}", f"usage on schema {database}.public"):
        sql(f"grant {grant} to role {held}")
    sql(f"grant apply on masking policy {policy} to role {held}")

    def program():
        platform = Platform(name, deployer_roles=[held.lower(), held])
        columns = {"email": Column("string", mask=policy)}
        Table("raw.people", columns=columns, database=platform.database, role=platform.deployer)
        return platform.handle

    engine.up(program)
    assert "HIDE" in sql(f"select get_ddl('table', '{name}.raw.people')")[0][0]
    sql(f"drop table {name}.raw.people")  # or the policy's database could not go


def test_existing_objects_are_used_and_their_other_privileges_stay_theirs(engine, name, database, sql, act_as):
    roles = {label: f'"{name} {label}"' for label in ("deployer", "runner", "reader")}
    for role in roles.values():
        sql(f"create role {role}")
        sql(f"grant role {role} to role sysadmin")
    sql(f"create warehouse {name}_OLD")

    def program():
        platform = Platform(name, database=database.lower(), warehouse=f"{name}_old", **roles)
        return Pipeline("shop", platform=platform.handle, steps=[Transform("mart.one", "select 1 as n")]).handle

    engine.up(program)
    assert {urn.split("::")[2].rpartition(":")[2] for urn in engine.state} == {"GrantPrivilegesToAccountRole"}
    assert act_as(roles["runner"], warehouse=f"{name}_OLD")(f"select * from {database}.piste_shop.audit") == []
    assert len(sql(f"show grants of role {roles['reader']}")) == 1
