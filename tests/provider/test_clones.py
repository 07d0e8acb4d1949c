"""A stack that starts from a clone of another builds only what differs, and leaves the original alone."""

import warnings
from contextlib import closing
from datetime import timedelta
from functools import partial

import pulumi
import pytest
from pulumi import export

from piste import (
    Append,
    Changes,
    Column,
    Cron,
    Dataset,
    Ending,
    Entity,
    Function,
    HasData,
    Load,
    MaterializedView,
    OnChange,
    OnFiles,
    Overdue,
    Package,
    Pipeline,
    Platform,
    Replication,
    S3Access,
    Sequence,
    Sql,
    SqlView,
    Stage,
    Table,
    Task,
    TaskGraph,
    Transform,
    Webhook,
)
from piste.client import ClientError
from piste.declare.errors import DeclarationError
from piste.testing import recording, stack
from tests.support.in_process import Runner
from tests.support.pipelines import Deployed
from tests.support.stack import Killed, WatchedAccount

pytestmark = pytest.mark.local_only

ORDERS = {"id": "int", "email": "string"}
ORIGINAL = {"format": 1, "name": "shop", "database": "PROD", "schema": "PISTE_SHOP"}


class Stacks:
    """Deploys programs as stacks of their own. A program gives what it exports."""

    def __init__(self, account, settings, connect):
        self.account, self.settings, self.connect = account, settings, connect
        self.states, self.sent = {}, []

    def up(self, name, program, **mishap):
        found, state = (
            recording.record(lambda: export("value", program()), "shop", name),
            self.states.setdefault(name, {}),
        )
        self.sent = []
        with closing(WatchedAccount(self.settings, self.sent, **mishap)) as account, warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            stack.preview(found, state, account)
            stack.up(found, state, account)
        return found.outputs.get("value")

    def destroy(self, name):
        self.up(name, lambda: None)

    def pipeline(self, handle):
        return Deployed(handle, self.connect(database=handle["database"]))


@pytest.fixture
def stacks(account, settings, connect):
    return Stacks(account, settings, connect)


@pytest.fixture
def empty(sql, database):
    sql(f"create database {database}_PR")
    sql(f"use database {database}")
    yield f"{database}_PR"
    sql(f"drop database {database}_PR")


def ran(outcome):
    assert outcome.error is None
    return {step for step, how in outcome.outcomes.items() if how == "succeeded"}


def schemas(sql, database):
    return {row[1] for row in sql(f"show schemas in database {database}")} - {"INFORMATION_SCHEMA"}


def steps(total="count(*)"):
    orders = Load("raw.orders", files="orders*.csv", columns=ORDERS)
    news = Changes("raw.news", of=orders)
    return [
        orders,
        Transform("mart.log", "select id from raw.news", write=Append(), when=HasData(news)),
        Transform("mart.ids", "select id from raw.orders"),
        Transform("mart.total", f"select {total} as n from mart.ids"),
        Transform("mart.twice", "select 2 * n as n from mart.total"),
    ]


def test_a_clone_keeps_properties_with_reclustering_suspended_and_can_drop_not_null(
    stacks, account, database, empty, show
):
    def program(required, key, **options):
        columns = {"id": Column("int", comment="Key"), "email": Column("string", not_null=required)}
        orders = Load("raw.orders", files="*.csv", columns=columns, cluster_by=key, transient=True)
        copy = Transform("mart.copy", "select * from raw.orders", columns={"email": Column(not_null=required)})
        return Pipeline("shop", steps=[orders, copy], warehouse=account.warehouse, **options).handle

    handle = stacks.up("prod", lambda: program(True, "id", database=database))
    stacks.pipeline(handle).feed("raw.orders", "(1, 'a')")
    clone = stacks.pipeline(stacks.up("pr", lambda: program(False, "email", database=empty, clone_of=handle)))
    clone.load("2.csv", "id,email\n2,\n")
    assert clone.rows("mart.copy") == [(1, "a"), (2, None)]
    row = show(f"tables in schema {empty}.raw")["ORDERS"]
    assert (row["kind"], row["cluster_by"], row["automatic_clustering"]) == ("TRANSIENT", "LINEAR(EMAIL)", "OFF")


def test_a_clone_builds_only_the_change_and_goes_without_a_trace(stacks, account, database, empty, sql, cli):
    place = {"warehouse": account.warehouse, "trigger": Cron("0 3 1 1 *")}
    handle = stacks.up("prod", lambda: Pipeline("shop", steps=steps(), database=database, **place).handle)
    prod = stacks.pipeline(handle)
    prod.load("orders_1.csv", "id,email\n1,a\n2,b\n")

    def program(**options):
        return Pipeline("shop", steps=steps("sum(id)"), database=empty, **place, **options).handle

    with pytest.raises(Killed):
        stacks.up("pr", lambda: program(clone_of=handle), kill_on=8)
    clone = stacks.pipeline(stacks.up("pr", lambda: program(clone_of=handle)))
    prod.feed("raw.orders", "(3, 'c')")
    assert ran(clone.run()) == {"mart.total", "mart.twice"}
    assert (clone.rows("mart.twice"), prod.rows("mart.twice")) == ([(6,)], [(6,)])

    clone.load({"orders_1.csv": "id,email\n1,a\n2,b\n", "orders_9.csv": "id,email\n9,z\n"})
    assert clone.rows("mart.log") == clone.rows("mart.ids") == [(1,), (2,), (9,)]
    assert prod.rows("mart.log") == [(1,), (2,), (3,)]

    status = clone.status()
    assert (status.clone.of, status.state, status.problems) == (database, "manual", [])
    assert status.clone.at < status.now
    assert f"of {database} as of" in cli(clone)("status shop").out
    assert not clone.resume().changed

    stacks.up("pr", lambda: program(clone_of=handle | {"database": "ELSEWHERE"}))
    assert [sent for sent in stacks.sent if not sent.startswith("SHOW")] == []
    with pytest.raises(ClientError, match="put clone_of= back, or destroy the stack first"):
        stacks.up("pr", program)

    stacks.destroy("pr")
    assert schemas(sql, empty) == {"PUBLIC"}
    assert ran(prod.run()) == set()


@pytest.mark.long
def test_what_a_run_under_way_still_owed_is_owed_in_the_clone(stacks, account, database, empty, connect):
    def program(database, **options):
        return Pipeline("shop", steps=steps(), database=database, warehouse=account.warehouse, **options).handle

    handle = stacks.up("prod", lambda: program(database))
    prod = stacks.pipeline(handle)
    prod.sql("insert into raw.orders values (1, 'a')")
    assert Runner(prod, connect).run("raw.orders", "mart.log", "mart.ids") == {}
    prod.sql("insert into raw.orders values (2, 'b')")

    clone = stacks.pipeline(stacks.up("pr", lambda: program(empty, clone_of=handle)))
    assert ran(clone.run()) == {"mart.ids", "mart.total", "mart.twice"}
    [behind] = clone.status().behind
    assert "RAW.NEWS had unread changes when it was cloned" in behind.reason
    assert "piste rebuild shop mart.log" in behind.reason

    assert clone.rebuild("mart.log").outcome == "succeeded"
    assert (clone.rows("mart.log"), clone.rows("mart.twice"), clone.status().problems) == ([(1,), (2,)], [(4,)], [])
    assert prod.sql("select id from raw.news") == [(2,)]


@pytest.mark.long
def test_an_emptied_queue_gets_no_row_again_and_new_schemas_functions_and_dynamic_tables_go_too(
    stacks, account, database, empty, sql
):
    def program(database, *more, **options):
        orders = Load("raw.orders", files="orders*.csv", columns={"id": "int"})
        steps = [
            orders,
            Transform("mart.queue", "select id from raw.news", write=Append()),
            Function("mart.twice", arguments={"n": "int"}, returns="int", sql="n * 2", immutable=True),
            MaterializedView("mart.live", "select mart.twice(id) as n from raw.orders", lag=timedelta(hours=1)),
        ]
        options |= {"streams": [Changes("raw.news", of=orders)], "warehouse": account.warehouse}
        return Pipeline("shop", steps=[*steps, *more], database=database, **options).handle

    prod = stacks.pipeline(handle := stacks.up("prod", lambda: program(database)))
    prod.feed("raw.orders", "(1)")
    sql("delete from mart.queue")
    more = Transform("fresh.copy", "select n from mart.live"), SqlView("fresh.seen", "select n from fresh.copy")
    clone = stacks.pipeline(stacks.up("pr", lambda: program(empty, *more, clone_of=handle)))
    clone.feed("raw.orders", "(2)")
    assert (clone.rows("mart.queue"), clone.rows("fresh.seen"), prod.rows("mart.live")) == (
        [(2,)],
        [(2,), (4,)],
        [(2,)],
    )
    stacks.destroy("pr")
    assert schemas(sql, empty) == {"PUBLIC"}


@pytest.mark.long
@pytest.mark.own_account
def test_windows_and_a_stream_on_a_view_carry_over(stacks, account, database, empty):
    def program(database, **options):
        orders = Load("raw.orders", files="orders*.csv", columns=ORDERS)
        view = SqlView("raw.odd", "select id from raw.orders where id % 2 = 1")
        days = Transform("mart.days", "select :window_start::date::string as day", write=Append())
        log = Transform("mart.log", "select id from raw.news", write=Append())
        options |= {"streams": [Changes("raw.news", of=view)], "trigger": Cron("0 0 * * *")}
        return Pipeline(
            "shop", steps=[orders, view, days, log], database=database, warehouse=account.warehouse, **options
        ).handle

    handle = stacks.up("prod", lambda: program(database))
    prod = stacks.pipeline(handle)
    prod.sql("insert into raw.orders values (1, 'a'), (2, 'b')")
    account.clock.advance(timedelta(days=1, hours=1))
    assert prod.rows("mart.days") == [("2030-01-01",)]

    clone = stacks.pipeline(stacks.up("pr", lambda: program(empty, clone_of=handle)))
    account.clock.advance(timedelta(days=1))
    assert (len(prod.rows("mart.days")), len(clone.rows("mart.days"))) == (2, 1)
    clone.feed("raw.orders", "(3, 'c')")
    assert clone.rows("mart.days") == [("2030-01-01",), ("2030-01-03",)]
    clone.backfill("2030-01-01", "2030-01-03")
    assert clone.rows("mart.days") == [("2030-01-01",), ("2030-01-02",), ("2030-01-03",)]
    assert clone.rows("mart.log") == [(1,), (3,)]
    edited = clone.sql("select distinct step from piste_shop.positions where state:edited_at is not null")
    assert edited == [("raw.orders",)]  # which was fed by hand; the copying is no edit
    assert [each.step for each in clone.status().behind if each.step == "mart.log"] == []


@pytest.mark.long
@pytest.mark.own_account
def test_a_platform_is_cloned_for_every_stack_on_it_with_its_masks_and_without_its_grants(stacks, sql, connect):
    def base(name, **options):
        platform = Platform(name, **options)
        place = {"database": platform.database, "role": platform.deployer}
        Table("ref.rates", columns={"rate": "int"}, **place)
        Sequence("ref.numbers", **place)
        entities = Package("crm", [Entity("customer", {"id": "int"}, key="id")])
        Dataset("crm", entities, platform=platform)
        return platform.handle

    def shop(platform):
        Table("ref.notes", columns={"n": "int"}, database=platform["database"], role=platform["deployer"])
        return Pipeline("shop", platform=platform, steps=steps()[:3], trigger=OnFiles()).handle

    def as_role(role, text):
        cursor = connect(role=role, database=None, schema=None, warehouse=role.partition("_")[0] + "_WH").cursor()
        cursor.execute("use secondary roles none")
        return cursor.execute(text).fetchall()

    closed = stacks.up("prod", lambda: base("prod"))
    with pytest.raises(DeclarationError, match="its owner can deploy it with allow_clones=True"):
        stacks.up("pr", lambda: base("pr", clone_of=closed))
    original = stacks.up("prod", lambda: base("prod", allow_clones="with files"))
    prod = stacks.pipeline(stacks.up("shop-prod", lambda: shop(original)))
    prod.pause()
    prod.put("orders_1.csv", "id,email\n1,a\n")
    assert prod.start(force=True).result().outcome == "succeeded"
    for statement in (
        "insert into prod.ref.rates values (7)",
        "insert into prod.ref.notes values (8)",
        "insert into crm_prod.crm.customer (id) values (9)",
        "create masking policy prod.ref.hidden as (v string) returns string -> '***'",
        "alter table prod.raw.orders modify column email set masking policy prod.ref.hidden",
        "create row access policy prod.ref.nobody as (n int) returns boolean -> false",
        "alter table prod.ref.notes add row access policy prod.ref.nobody on (n)",
    ):
        sql(statement)
    [(drawn,)] = sql("select prod.ref.numbers.nextval")

    platform = stacks.up("pr", lambda: base("pr", clone_of=original))
    with pytest.raises(Exception, match="does not exist or not authorized"):
        as_role("PR_READER", "select * from pr.piste_shop.audit")
    clone = stacks.pipeline(stacks.up("shop-pr", lambda: shop(platform)))
    assert ran(clone.run()) == set()
    assert clone.status().state == "manual"
    assert as_role("PR_READER", "select * from pr.raw.orders") == [(1, "***")]
    assert as_role("PR_READER", "select rate, id from pr.ref.rates, crm_pr.crm.customer") == [(7, 9)]
    assert as_role("PR_READER", "select * from pr.ref.notes") == []
    assert as_role("PR_DEPLOYER", "select pr.ref.numbers.nextval")[0][0] > drawn
    for role, table in (("PROD_READER", "pr.raw.orders"), ("PR_DEPLOYER", "prod.raw.orders")):
        with pytest.raises(Exception, match="does not exist or not authorized"):
            as_role(role, f"select * from {table}")

    clone.sql("delete from raw.orders")
    assert clone.rebuild("raw.orders").outcome == "succeeded"
    assert clone.sql("select id from raw.orders") == [(1,)]
    with pytest.raises(Exception, match=r"privilege|not authorized"):
        as_role("PR_DEPLOYER", "remove @prod.piste_shop.archive")
    assert prod.files() == {"ARCHIVE": ["orders_1.csv"]}
    sql("revoke role prod_file_reader from role pr_deployer")
    clone.connection.cursor().execute("use role pr_deployer")
    clone.connection.cursor().execute("use secondary roles none")
    clone.connection.cursor().execute("use warehouse pr_wh")
    with pytest.raises(ClientError, match=r"orders_1\.csv.*with files"):
        clone.rebuild("raw.orders")

    stacks.destroy("shop-pr")
    stacks.destroy("pr")
    assert [
        row[1] for what in ("databases", "roles", "warehouses") for row in sql(f"show {what} like 'PR\\\\_%'")
    ] == []
    assert sql("show databases like '%PR'") == []
    assert prod.rows("raw.orders") == [(1, "***")]


def test_a_schemas_tag_keeps_its_mask_on_and_the_originals_sequence_is_left_alone(stacks, database, empty, sql):
    def program(database, **options):
        return Pipeline("shop", steps=steps()[:1], database=database, **options).handle

    handle = stacks.up("prod", lambda: program(database))
    for statement in (
        "insert into raw.orders values (1, 'a')",
        "create masking policy public.hidden as (v string) returns string -> '***'",
        "create tag public.personal",
        "alter tag public.personal set masking policy public.hidden",
        "alter schema raw set tag public.personal = 'yes'",
        "create sequence raw.numbers start = 5 order",
        "create table raw.numbered (id int default raw.numbers.nextval, n int)",
    ):
        sql(statement)
    stacks.up("pr", lambda: program(empty, clone_of=handle))
    assert sql(f"select * from {empty}.raw.orders") == [(1, "***")]
    sql(f"insert into {empty}.raw.numbered (n) values (0)")
    assert sql(f"select id, raw.numbers.nextval from {empty}.raw.numbered") == [(5, 5)]

    sql(f"create database {empty}_2")
    sql(f"create table {empty}_2.public.t (n int)")
    sql(f"create stream {empty}_2.public.s on table {empty}_2.public.t")
    more = [*steps()[:1], Sql("take", f"insert into raw.numbered (n) select n from {empty}_2.public.s")]
    with pytest.raises(ClientError, match=f"'take' of a clone would move the stream {empty}_2.PUBLIC.S"):
        stacks.up("pr", lambda: Pipeline("shop", steps=more, database=empty, clone_of=handle).handle)
    sql(f"drop database {empty}_2")


@pytest.mark.long
@pytest.mark.own_account
def test_a_cloned_platform_starts_no_graph_of_another_stack_and_leaves_the_bucket_alone(stacks, sql):
    def base(name, **options):
        access = S3Access("arn:aws:iam::123456789012:role/snowflake", ["s3://changes/"])
        platform, items = Platform(name, storage=access, **options), Entity("items", {"id": "int"}, key="id")
        dataset = Dataset("crm", Package("crm", [items]), platform=platform, bucket="s3://changes/")
        return {"platform": platform.handle, "copy": Replication("copy", dataset=dataset, tables={"all": items}).handle}

    original = stacks.up("prod", lambda: base("prod", allow_clones=True))["platform"]
    handles = stacks.up("pr", lambda: base("pr", clone_of=original))
    assert [row[4] for row in sql("show stages in schema crm_pr.public")] == [""]
    assert ran(stacks.pipeline(handles["copy"]).run()) == {"rollup"}

    def jobs(text):
        options = {"schedule": Cron("0 * * * *"), "parameters": {"error_integration": "pager"}, **place}
        TaskGraph("nightly", schema="jobs", tasks={"a": Task(text)}, **options)

    place = {"database": "pr", "role": "pr_deployer", "warehouse": "pr_wh"}
    for text in ("select 1", "select 2"):
        stacks.up("jobs", partial(jobs, text))
        tasks = [row for database in ("pr", "crm_pr") for row in sql(f"show tasks in database {database}")]
        assert [row[1] for row in tasks if "USING CRON 0 * * * * UTC" in row and "suspended" in row] == ["A"]
        assert "PAGER" not in str(tasks)
    with pytest.raises(ClientError, match=r"PR is a clone of PROD.*with platform="):
        stacks.up("unaware", lambda: Pipeline("shop", steps=[Sql("a", "select 1")], **place).handle)


def test_a_plain_graph_beside_a_cloned_pipeline_does_not_run_by_itself(stacks, database, empty, sql):
    def program(database, **options):
        place = {"database": database, "warehouse": stacks.account.warehouse}
        TaskGraph("nightly", schema="public", tasks={"a": Task("select 1")}, schedule=Cron("0 0 29 2 *"), **place)
        return Pipeline("shop", steps=steps()[:1], **place, **options).handle

    handle = stacks.up("prod", lambda: program(database))
    stacks.up("pr", lambda: program(empty, clone_of=handle))
    [original], [copy] = (sql(f"show tasks in schema {name}.public") for name in (database, empty))
    assert ("started" in original, "suspended" in copy) == (True, True)


def test_a_clone_that_cannot_be_made_changes_nothing(stacks, database, empty, sql, role):
    def program(database, **options):
        return Pipeline("shop", steps=steps()[:1], database=database, **options).handle

    handle = stacks.up("prod", lambda: program(database))
    blind = role("blind", f"usage, create schema on database {empty}")
    with pytest.raises(ClientError, match=f"the role {blind.name.upper()} cannot read it.*allow_clones=True"):
        stacks.up("blind", lambda: program(empty, clone_of=handle, role=blind.name))
    assert schemas(sql, empty) == {"PUBLIC"}

    stacks.up("dev", lambda: program(empty))
    with pytest.raises(ClientError, match="clone_of= is only for a new stack"):
        stacks.up("dev", lambda: program(empty, clone_of=handle))
    with pytest.raises(ClientError, match="already exists, so nothing was cloned"):
        stacks.up("pr", lambda: program(empty, clone_of=handle))


def declared(*steps, **options):
    options = {"database": "pr", "clone_of": ORIGINAL, **options}
    return recording.record(lambda: Pipeline("shop", steps=steps, **options), "shop", "pr")


def test_a_clone_has_no_trigger_no_alarm_and_no_upstream_and_takes_no_shared_files():
    def program():
        lake = Stage("raw.lake", database="pr", url="s3://lake/in/", auto_refresh=True)
        orders = Load("raw.orders", files="*.csv", columns=ORDERS, stage=lake)
        options = {"database": "pr", "clone_of": pulumi.Output.from_input(ORIGINAL), "error_integration": "pager"}
        options["notify"] = [Webhook("pager"), Overdue(timedelta(hours=2))]
        Pipeline("files", steps=[orders], trigger=OnFiles(Cron("0 * * * *")), success_integration="pager", **options)
        news = HasData(Changes("raw.news", of="raw.orders"))
        Pipeline("news", steps=[Sql("a", "select 1")], trigger=OnChange(news), **options)
        Pipeline("late", steps=[Sql("a", "select 1")], trigger=Cron("0 * * * *"), upstream=[ORIGINAL], **options)

    found = {each.name: each.inputs for each in recording.record(program, "shop", "pr").resources}
    for name in ("files", "news", "late"):
        graph = found[f"{name}-graph"]
        assert found[f"{name}-overdue-checker"].get("schedule") is None
        assert (graph.get("schedule"), graph["tasks"][f"{name.upper()}_GATE"].get("when")) == (None, None)
        assert not any(word in str(graph).upper() for word in ("PAGER", "LAKE", "PROD"))
    streams = [inputs["on"] for inputs in found.values() if "on" in inputs]
    assert not any("LAKE" in on or "PROD" in on for on in streams)
    assert "PAGER" not in str(found).upper()


@pytest.mark.parametrize(
    ("step", "options", "problem"),
    [
        (Transform("mart.a", "select * from Prod.raw.orders"), {}, "step 'mart.a' names the original's database"),
        (Transform("prod.mart.a", "select 1 as n"), {}, "writes PROD.MART.A, which is outside its database"),
        (Transform("mart.a", "select 1 as n", post_sql='delete from "PROD"..log'), {}, "names the original's"),
        (Sql("a", "execute immediate 'drop table prod.raw.x'"), {}, "names the original's database"),
        (Sql("a", "insert into shared.raw.x select 1"), {}, "writes SHARED.RAW.X, which is outside"),
        (Sql("a", "call system$send_email('mail', 'a@b.c', 'x', 'y')"), {}, "sends a notification"),
        (Sql("a", "remove @raw.lake"), {}, "writes or removes files"),
        (Sql("a", "copy into raw.x from @raw.lake purge=true"), {}, "writes or removes files"),
        (Sql("a", "select 1"), {"endings": [Ending("e", on_success="call prod.a.b()")]}, "ending 'e' names the"),
        (Sql("a", "select 1"), {"database": "prod"}, "a clone needs one of its own"),
        (Sql("a", "select 1"), {"clone_of": "prod"}, "clone_of= takes a handle from another stack"),
        (Sql("a", "select 1"), {"clone_of": {"name": "x"}}, "clone_of= is not a handle"),
    ],
)
def test_what_would_reach_the_original_is_refused_in_the_preview(step, options, problem):
    with pytest.raises(DeclarationError, match=problem):
        declared(step, **options)


def test_a_schema_or_a_comment_may_have_the_name_of_the_original():
    assert declared(Transform("prod.a", "select prod.n from mart.prod as prod -- not prod.raw.orders")).resources


@pytest.mark.long
@pytest.mark.pulumi
@pytest.mark.own_account
def test_pulumi_clones_a_platform_keeps_it_a_clone_and_destroys_it(project, sql):
    project.write_program("""
        stack = pulumi.get_stack()
        original = None
        if stack != "test":
            original = pulumi.StackReference("organization/test/test").require_output("platform")
        platform = Platform(f"shop_{stack}", allow_clones=original is None, clone_of=original)
        Table("ref.rates", columns={"rate": "int"}, database=platform.database, role=platform.deployer)
        pulumi.export("platform", platform.handle)
    """)
    project.up()
    sql("insert into shop_test.ref.rates values (7)")
    project.pulumi("stack", "init", "pr")
    project.pulumi("up", "--yes")
    assert sql("select * from shop_pr.ref.rates") == [(7,)]
    project.write_program('Platform("shop_pr")')
    assert "put clone_of= back" in project.pulumi("preview", check=False).output
    assert "warning" not in project.pulumi("destroy", "--yes", "--skip-preview").output
    assert [row for what in ("databases", "roles", "warehouses") for row in sql(f"show {what} like 'SHOP_PR%'")] == []
