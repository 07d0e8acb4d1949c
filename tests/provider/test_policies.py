"""A table is never readable without its policies, and a step never writes what a policy has hidden from it."""

import itertools
import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import pytest
from snowflake.connector import ProgrammingError

from piste import (
    Append,
    Changes,
    Column,
    Dataset,
    DeclarationError,
    Definitions,
    Entity,
    Load,
    MaterializedView,
    Package,
    Pipeline,
    Platform,
    SqlView,
    Transform,
    Upsert,
    View,
)
from piste.client import ClientError, DeployedDataset
from piste.contract import guards
from piste.provider.errors import StatementFailed
from tests.provider.test_clones import stacks  # noqa: F401
from tests.resources.platform.conftest import act_as  # noqa: F401
from tests.runtime.test_statement_counts import counts, sent_by
from tests.support.in_process import Runner, crash_points
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.stack import Killed, Refused

pytestmark = pytest.mark.own_account

HIDE, DASHES, NO_DAY, NO_TIME, BY_REGION, IN_EU = (
    f"GOV.P.{name}" for name in ("HIDE", "DASHES", "NO_DAY", "NO_TIME", "BY_REGION", "IN_EU")
)
TRUSTED = "(current_role() = 'ACCOUNTADMIN' or current_role() like '%DEPLOYER')"
OWN = {"columns": {"email": Column(mask=DASHES)}, "row_access": {BY_REGION: "region"}}
PEOPLE = "(1, 'ann@x.org', 'EU'), (2, 'bob@x.org', 'US')"


@pytest.fixture(autouse=True)
def policies(sql, database):
    for statement in (
        "create database gov",
        "create schema gov.p",
        f"create masking policy {HIDE} as (v string) returns string -> iff({TRUSTED}, v, '***')",
        f"create masking policy {DASHES} as (v string) returns string -> iff({TRUSTED}, v, '---')",
        f"create masking policy {NO_DAY} as (v date) returns date -> iff({TRUSTED}, v, null)",
        f"create masking policy {NO_TIME} as (v timestamp_ntz) returns timestamp_ntz -> iff({TRUSTED}, v, null)",
        f"create masking policy {IN_EU} as (v string, r string) returns string -> iff({TRUSTED} or r = 'US', v, '***')",
        f"create row access policy {BY_REGION} as (r string) returns boolean -> {TRUSTED} or r = 'EU'",
        f"use database {database}",
    ):
        sql(statement)


def let_apply(sql, role):
    for grant in ("usage on database gov", "usage on schema gov.p", "apply masking policy on account"):
        sql(f"grant {grant} to role {role}")


@pytest.fixture
def analyst(role, database):
    """Reads all that is made, from the moment that it is, as a platform's reader does."""
    kinds = ("usage on future schemas", "select on future tables", "select on future views")
    return role("analyst", *(f"{kind} in database {database}" for kind in kinds))


@pytest.fixture
def shop(settings, database, account, connect):
    return Shop(RecordedStack(settings, database), account, connect)


class Shop:
    def __init__(self, stack, account, connect):
        self.stack, self.account, self.connect = stack, account, connect

    def up(self, *steps, streams=(), **mishap):
        place = {"database": self.stack.database, "warehouse": self.account.warehouse}
        self.resources, self.handle = record(lambda: Pipeline("shop", steps=steps, streams=streams, **place).handle)
        self.stack.up(*self.resources, **mishap)
        return Deployed(self.handle, self.connect())

    def assert_settled(self):
        assert self.stack.preview(*self.resources) == {}
        self.stack.refresh()
        assert self.stack.preview(*self.resources) == {}


def people(mask=HIDE, using=(), **options):
    columns = {"id": "int", "email": Column("string", mask=mask, mask_using=using), "region": "string"}
    return Load("raw.people", files="p*.csv", columns=columns | options.pop("columns", {}), **options)


def seen(role, table):
    """Every value that the role can read there."""
    with suppress(ProgrammingError):
        return {value for row in role(f"select * from {table}") for value in row}
    return set()


@pytest.mark.long
def test_an_analyst_sees_masked_emails_downstream_through_a_rebuild_and_in_a_clone(stacks, sql, act_as):  # noqa: F811
    def program(platform):
        steps = [
            people(),
            Transform("clean.people", "select id, upper(email) as email from raw.people", write=Upsert("id")),
            Transform("mart.contacts", "select id, email as contact from clean.people", grants={"select": "ANALYST"}),
        ]
        return Pipeline("shop", platform=platform, steps=steps).handle

    original = stacks.up("prod", lambda: Platform("prod", allow_clones=True).handle)
    for statement in ("create role analyst", "grant role analyst to role sysadmin"):
        sql(statement)
    sql("grant usage on warehouse prod_wh to role analyst")
    let_apply(sql, "prod_deployer")
    analyst = act_as("ANALYST", warehouse="PROD_WH")
    prod = stacks.pipeline(stacks.up("shop", lambda: program(original)))
    prod.feed("raw.people", PEOPLE)
    assert sorted(analyst("select * from prod.mart.contacts")) == [(1, "***"), (2, "***")]
    assert seen(analyst, "prod.raw.people") == seen(analyst, "prod.clean.people") == set()

    prod.sql("update clean.people set email = 'wrong'")
    assert prod.rebuild("clean.people", downstream=True).outcome == "succeeded"
    assert prod.rows("mart.contacts") == [(1, "ANN@X.ORG"), (2, "BOB@X.ORG")]
    assert seen(analyst, "prod.mart.contacts") == {1, 2, "***"}

    copy = stacks.up("pr", lambda: Platform("pr", clone_of=original).handle)
    let_apply(sql, "pr_deployer")
    sql("grant usage on database pr to role analyst")
    clone = stacks.pipeline(stacks.up("shop-pr", lambda: program(copy)))
    clone.load("p2.csv", "id,email,region\n3,cy@x.org,EU\n")
    assert (3, "CY@X.ORG") in clone.rows("mart.contacts")
    assert seen(analyst, "pr.mart.contacts") == {1, 2, 3, "***"}
    assert seen(analyst, "pr.raw.people") == set()

    sql(f"alter masking policy {HIDE} set body -> iff(current_role() = 'PROD_DEPLOYER', v, '***')")
    assert "IS_ROLE_IN_SESSION('PR_DEPLOYER')" in str(clone.start(steps=["mart.contacts"]).result())


@pytest.mark.long
def test_policies_are_added_swapped_and_removed_downstream_by_the_deploy(shop, analyst, sql):
    below = (
        Transform("mart.a", "select * from raw.people", write=Upsert("id")),
        Transform("mart.b", "select email as e, region from mart.a", columns={"e": "string", "region": "string"}),
    )

    def shown(load):
        deployed = shop.up(load, *below)
        assert not [sql for sql in shop.stack.sent if "UNSET MASKING" in sql] or load.columns["email"].mask in (
            None,
            False,
        )
        shop.assert_settled()
        return deployed, [seen(analyst, table) - {1, 2} for table in ("raw.people", "mart.a", "mart.b")]

    everything = {"ann@x.org", "bob@x.org", "EU", "US"}
    shown(people(None))[0].feed("raw.people", PEOPLE)
    assert shown(people(HIDE))[1] == [{"***", "EU", "US"}] * 3
    assert shown(people(IN_EU, "region"))[1] == [{"***", "bob@x.org", "EU", "US"}] * 3
    deployed, values = shown(people(DASHES, row_access={BY_REGION: "region"}))
    assert values == [{"---", "EU"}] * 3
    assert {*deployed.run().outcomes.values()} <= {"skipped"}

    for statement in ("modify column email unset masking policy", f"drop row access policy {BY_REGION}"):
        sql(f"alter table raw.people {statement}")
        sql(f"alter table mart.a {statement}")
    shop.stack.refresh()
    assert shown(people(DASHES, row_access={BY_REGION: "region"}))[1] == [{"---", "EU"}] * 3

    assert shown(people(None))[1] == [everything, {"---", "EU"}, {"---", "EU"}]
    assert shown(people(False, row_access=False))[1] == [everything] * 3
    sql("drop database gov")  # which Snowflake refuses while one of its policies is in use


def test_old_rows_stay_masked_when_a_query_or_a_declaration_lets_go_of_their_column(shop, analyst):
    def log(email):
        return Transform("mart.log", f"select id, {email} as email from raw.people", write=Append())

    shop.up(people(), log("email")).feed("raw.people", PEOPLE)
    without = Load("raw.people", files="p*.csv", columns={"id": "int", "region": "string"})
    deployed = shop.up(without, log("'gone'"), Transform("mart.all", "select * from raw.people"))
    assert "PEOPLE.EMAIL, which is masked" in Runner(deployed, shop.connect).run("mart.all", "finalizer")["mart.all"]
    masked = Transform("mart.all", "select * from raw.people", columns={"email": Column(mask=HIDE)})
    deployed = shop.up(without, log("'gone'"), masked)
    deployed.load("p2.csv", "id,region\n3,EU\n")
    assert "ann@x.org" in seen(deployed.sql, "mart.all")
    for table in ("raw.people", "mart.log", "mart.all"):
        assert seen(analyst, table) - {1, 2, 3, "EU", "US"} == {"***"}
    shop.assert_settled()


@pytest.mark.long
def test_what_comes_from_a_policy_that_the_program_does_not_declare_is_not_copied_openly(shop, analyst, sql):
    for statement in (
        "create table public.theirs cluster by (id) as select 1 as id, 'ann@x.org' as email, 'US' as region",
        f"create table public.filtered (region string) with row access policy {BY_REGION} on (region)",
        "create view public.listed as select id, email from theirs",
        "create view public.renamed as select upper(email) as contact from theirs",
        "create stream public.changed on table public.theirs",
    ):
        sql(statement)

    def errors(*steps):
        runner = Runner(shop.up(*steps), shop.connect)
        return runner.run(*(step.name for step in steps), "finalizer"), runner

    own = SqlView("mart.v", "select id, email as e from public.theirs")
    copy = Transform("mart.copy", "select id, lower(e) as contact from mart.v", write=Append())
    found, runner = errors(own, copy)
    assert found == {}
    assert runner.run("mart.copy", "finalizer") == {}
    assert sum("GET_DDL" in text for text in runner.sent) == 1
    sql(f"alter table public.theirs modify column email set masking policy {HIDE}")
    problem = "since CONTACT may come from .*THEIRS.EMAIL, which is masked"
    assert re.search(problem, runner.run("mart.copy", "finalizer")["mart.copy"])
    sql(f"alter table mart.copy modify column contact set masking policy {DASHES}")
    sql(f"alter masking policy {HIDE} set body -> '***'")
    assert f"the policy {HIDE} hides" in runner.run("mart.copy", "finalizer")["mart.copy"]
    sql(f"alter masking policy {HIDE} set body -> iff({TRUSTED}, v, '***')")
    assert runner.run("mart.copy", "finalizer") == {}
    sql(f"alter masking policy {HIDE} set body -> 'changed with no DDL'")
    assert f"the policy {HIDE} hides" in runner.run("mart.copy", "finalizer")["mart.copy"]
    sql(f"alter masking policy {HIDE} set body -> iff({TRUSTED}, v, '***')")
    assert sql("select count(*), min(contact) from mart.copy") == [(3, "ann@x.org")]

    stopped = [
        (Transform("bad.star", "select * from public.theirs"), "since EMAIL may"),
        (Transform("bad.packed", "select object_construct(*) as o from public.theirs"), "since O may"),
        (Transform("bad.listed", "select * from public.listed"), "since EMAIL may"),
        (Transform("bad.renamed", "select contact as c from public.renamed"), "since C may"),
        (Transform("bad.changed", "select email from public.changed", write=Append()), "since EMAIL may"),
        (Transform("bad.rows_of", "select count(*) as n from public.filtered"), "row_access=False"),
        (MaterializedView("mart.dynamic", "select email from public.theirs", lag=timedelta(hours=1)), "not protect"),
    ]
    found, _ = errors(
        own,
        copy,
        *(step for step, _ in stopped),
        Transform("mart.counted", "select count(email) as n from public.theirs where email like 'a%'"),
        Transform("mart.ids", "select id from public.listed"),
        Transform("mart.masked", "select * from public.theirs", columns={"email": Column(mask=HIDE)}),
        Transform("mart.safe", "select right(email, 3) as tld from public.theirs", columns={"tld": Column(mask=False)}),
        Transform("mart.rows_of", "select count(*) as n from public.filtered", row_access=False),
    )
    assert found.keys() - {"finalizer"} == {step.name for step, _ in stopped}
    assert [words for step, words in stopped if words not in found[step.name]] == []
    assert (seen(analyst, "mart.masked"), seen(analyst, "bad.star")) == ({1, "***", "US"}, set())


def test_a_policy_that_comes_later_and_changes_no_ddl_of_a_source_stops_its_readers(shop, sql, monkeypatch):
    for statement in (
        "create schema theirs",
        "create tag gov.p.pii",
        *(f"create table {name} as select 'ann@x.org' as email" for name in ("theirs.a", "public.b", "public.c")),
        "create view public.behind as select email from b",
    ):
        sql(statement)
    monkeypatch.setattr(guards, "MAX_WATCHED", 1)
    own = Transform("own.people", "select 'ann@x.org' as email")
    sources = {
        "a": "theirs.a",
        "own": "own.people",
        "b": "public.behind",
    }
    sources["many"] = "public.c where exists (select 1 from public.plain)"
    sql("create table public.plain as select 1 as n")
    steps = [Transform(f"mart.{name}", f"select email from {read}", write=Append()) for name, read in sources.items()]
    runner, names = Runner(shop.up(own, *steps), shop.connect), [step.name for step in steps]
    sql("alter schema theirs set tag gov.p.pii = 'yes'")
    assert runner.run(own.name, *names, "finalizer") == {}
    sql("alter schema own set tag gov.p.pii = 'yes'")
    sql(f"alter tag gov.p.pii set masking policy {HIDE}")
    for table in ("b", "c"):
        sql(f"alter table public.{table} modify column email set masking policy {HIDE}")
    errors = runner.run(*names, "finalizer")
    assert [name for name in names if "EMAIL, which is masked" not in errors.get(name, "")] == []


@pytest.mark.long
def test_what_a_role_cannot_tell_stops_a_step_until_it_is_declared(stacks, database, sql):  # noqa: F811
    platform = stacks.up("infra", lambda: Platform("firm").handle)
    for statement in (
        f"use database {database}",
        *(f"create tag gov.p.{name}" for name in ("pii", "cost")),
        f"alter tag gov.p.pii set masking policy {HIDE}",
        f"create table public.masked (email string with masking policy {HIDE})",
        "create table public.tagged (id int, email string with tag (gov.p.pii = 'yes'))",
        "create table public.costed (email string) with tag (gov.p.cost = 'sales')",
        "create secure view public.closed as select email from masked",
        f"grant usage on database {database} to role firm_deployer",
        "grant usage on schema public to role firm_deployer",
        *(f"grant select on all {kind} in schema public to role firm_deployer" for kind in ("tables", "views")),
    ):
        sql(statement)

    def copy(name, source, **options):
        return Transform(f"mart.{name}", f"select email from {database}.public.{source}", write=Append(), **options)

    steps = [
        *(copy(name, name) for name in ("tagged", "costed", "closed")),
        copy("opened", "closed", row_access=False),
        copy("untagged", "tagged", columns={"email": Column(mask=False)}),
    ]
    stacks.up("shop", lambda: Pipeline("shop", steps=steps, platform=platform).handle)

    sql(f"create table firm.mart.masked (email string with masking policy {DASHES})")
    sql("grant ownership on table firm.mart.masked to role firm_deployer copy current grants")
    steps.append(copy("masked", "masked", adopt=True))
    shop = stacks.pipeline(stacks.up("shop", lambda: Pipeline("shop", steps=steps, platform=platform).handle))

    def as_deployer(**options):
        connection = stacks.connect(database="FIRM", role="FIRM_DEPLOYER", warehouse="FIRM_WH", **options)
        connection.cursor().execute("use secondary roles none")  # as in a task
        return connection

    runner = Runner(shop, as_deployer)

    def errors(*names):
        found = runner.run(*(f"mart.{name}" for name in names), "finalizer")
        return {name: found[f"mart.{name}"] for name in names if f"mart.{name}" in found}

    found = errors("masked", "tagged", "costed", "closed", "opened", "untagged")
    assert found.keys() == {"masked", "tagged", "closed"}
    assert "FIRM_DEPLOYER APPLY on that mask" in found["masked"]
    assert "GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE FIRM_DEPLOYER" in found["tagged"]
    assert "cannot read the definition" in found["closed"]
    for grant in ("usage on database gov", "usage on schema gov.p", f"apply on masking policy {HIDE}"):
        sql(f"grant {grant} to role firm_deployer")
    found = errors("masked", "tagged")  # Snowflake is now silent about the tag's mask, in place of refusing
    assert ("whether a tag masks" in found["tagged"], found.get("masked")) == (True, None)
    let_apply(sql, "firm_deployer")
    found = errors("tagged", "costed")
    assert ("which is masked" in found["tagged"], found.get("costed")) == (True, None)


def test_a_dynamic_table_outside_a_pipeline_is_no_open_copy(stacks, database, sql):  # noqa: F811
    def up(query, **options):
        copy = MaterializedView("mart.copy", query, lag=timedelta(hours=1), **options)
        stacks.up("x", lambda: Definitions("x", copy, database=database, warehouse=stacks.account.warehouse) and None)

    sql(f"create table public.theirs (id int, email string with masking policy {HIDE})")
    with pytest.raises(ClientError, match=r"would keep a copy from \w+\.PUBLIC\.THEIRS"):
        up("select * from public.theirs")
    up("select id from public.theirs")
    up("select id, email from public.theirs", columns={"email": Column(mask=HIDE)})
    assert HIDE in sql("select get_ddl('table', 'mart.copy')")[0][0]


def test_an_edition_without_policies_is_named(shop, sql, monkeypatch):
    def refuse(*_):
        raise StatementFailed("DESCRIBE", 2, "Unsupported feature 'MASKING POLICY'.", "id")

    monkeypatch.setattr("piste.sql.policies.argument_types", refuse)
    with pytest.raises(Refused, match="policies need Snowflake's Enterprise Edition"):
        shop.up(people())
    assert sql("show tables like 'PEOPLE' in database") == []


def test_policies_follow_renames_and_come_with_the_columns_that_a_run_adds(shop, analyst):
    shop.up(people(), Transform("mart.a", "select id, email from raw.people")).feed("raw.people", PEOPLE)
    columns = {"contact": Column(renamed_from="email"), "again": Column(mask=IN_EU, mask_using="region")}
    query = "select id, email as contact, email as again, region from raw.people"
    step = Transform("mart.b", query, columns=columns, renamed_from="mart.a", row_access={BY_REGION: "region"})
    deployed = shop.up(people(), step)
    assert any("waits for the next run to add REGION" in warning for warning in shop.stack.warnings)
    assert seen(analyst, "mart.b") == {1, 2, "***"}
    assert Runner(deployed, shop.connect).run("mart.b") == {}
    assert analyst("select contact, again, region from mart.b") == [("***", "***", "EU")]
    shop.assert_settled()


def test_a_view_has_its_policies_whenever_it_is_made_and_also_in_a_clone(shop, analyst, stacks, sql):  # noqa: F811
    def view(query, mask):
        return SqlView("mart.v", query, columns={"email": Column(mask=mask)}, row_access={BY_REGION: "region"})

    changes = [Changes("mart.changed", of="mart.v")]
    shop.up(people(None), view("select email, region from raw.people", HIDE), streams=changes).feed(
        "raw.people", PEOPLE
    )
    assert seen(analyst, "mart.v") == {"***", "EU"}
    steps = people(None), view("select email, region, id from raw.people", DASHES)
    deployed = shop.up(*steps, streams=changes)
    assert seen(analyst, "mart.v") == {"---", "EU"}
    runner = Runner(deployed, shop.connect)
    assert runner.run("mart.v") == {}
    assert seen(analyst, "mart.v") == {"---", "EU", 1}
    made = [sql for sql in runner.sent if sql.startswith("CREATE OR REPLACE VIEW")]
    assert [DASHES in sql and BY_REGION in sql for sql in made] == [True, True]
    shop.assert_settled()

    sql("create database pr")
    stacks.up("pr", lambda: Pipeline("shop", database="PR", clone_of=shop.handle, steps=steps, streams=changes).handle)
    [copied] = (text for text in stacks.sent if text.startswith("CREATE OR REPLACE VIEW PR.MART.V "))
    assert (DASHES in copied, BY_REGION in copied) == (True, True)


@pytest.mark.long
def test_a_crash_after_any_statement_of_a_first_run_or_a_widening_exposes_nothing(shop, analyst, sql):
    def steps(mask=NO_DAY, kind="date"):
        load = people(columns={"born": Column(kind, mask=mask)}, row_access={BY_REGION: "region"})
        return load, Transform("mart.a", "select * from raw.people", write=Upsert("id"))

    def assert_hidden(table):
        assert seen(analyst, table) <= {1, "***", "EU", None}

    def run_watched(crashes_after=None):
        """Between two statements, the analyst sees what a crash there would leave."""

        def look(sent):
            if len(sent) - 1 in (points := crash_points(sent)):
                assert_hidden("mart.a")
            return len(points) == crashes_after

        errors = runner.run("mart.a", dies_after=look, retry=True)
        assert_hidden("mart.a")
        return errors

    runner = Runner(shop.up(*steps()), shop.connect)
    sql("insert into raw.people values (1, 'ann@x.org', 'EU', '2001-02-03'), (2, 'bob@x.org', 'US', '2002-03-04')")
    assert runner.run() == run_watched() == {}
    assert len(crash_points(runner.sent)) > 3
    assert runner.run("finalizer", retry=True) == {}
    assert seen(analyst, "mart.a") == {1, "***", "EU", None}
    assert date(2002, 3, 4) in seen(sql, "mart.a")

    for count in itertools.count(1):
        with suppress(Killed):
            deployed = shop.up(*steps(mask=NO_TIME, kind="timestamp_ntz"), kill_on=count)
            break
        assert_hidden("raw.people")
        assert_hidden("mart.a")
    assert count > 5

    runner = Runner(deployed, shop.connect)
    assert runner.run() == {}
    for count in itertools.count(1):
        if (errors := run_watched(crashes_after=count)) != {"mart.a": "died"}:
            break
    assert (errors, count > 3, runner.run("finalizer", retry=True)) == ({}, True, {})
    for table in ("raw.people", "mart.a"):
        assert sql(f"select born from {table} order by id") == [(datetime(2001, 2, 3),), (datetime(2002, 3, 4),)]
    shop.assert_settled()


@pytest.mark.long
def test_a_policy_that_hides_from_the_pipeline_stops_its_steps_and_costs_no_statement(shop, sql):
    steps = people(row_access={BY_REGION: "region"}), Transform("mart.a", "select id, email, region from raw.people")
    deployed = shop.up(*steps)
    deployed.load("p1.csv", "id,email,region\n1,ann@x.org,EU\n2,bob@x.org,US\n")
    deployed.put("p2.csv", "id,email,region\n3,cy@x.org,US\n")
    assert counts(sent_by(deployed)) == {"gate": 8, "raw.people": 13, "mart.a": 6, "finalizer": 5}
    before, runner = deployed.rows("mart.a"), Runner(deployed, shop.connect)
    assert runner.run() == {}
    for kind, policy, body, good, named in (
        ("masking", HIDE, "left(v, 3)", "v", HIDE),
        ("row access", BY_REGION, "r = 'EU'", "true", BY_REGION),
        ("row access", BY_REGION, "r is distinct from 'US'", "true", "on "),
    ):
        sql(f"alter {kind} policy {policy} set body -> {body}")
        errors = runner.run("raw.people", "mart.a", retry=True)
        for step in ("raw.people", "mart.a"):
            assert f"the policy {named}" in errors[step]
            assert "IS_ROLE_IN_SESSION('ACCOUNTADMIN')" in errors[step]
        sql(f"alter {kind} policy {policy} set body -> {good}")
        assert deployed.rows("mart.a") == before

    sql("drop view piste_shop.hiding_policies")
    assert "pulumi up --refresh" in runner.run("mart.a", "finalizer", retry=True)["mart.a"]
    shop.stack.refresh()
    shop.up(*steps).load("p3.csv", "id,email,region\n4,di@x.org,US\n")
    assert len(deployed.rows("mart.a")) == 4

    sql(f"alter masking policy {HIDE} set body -> '***'")
    retyped = {"email": Column("date", mask=NO_DAY)}
    with pytest.raises(Refused, match=f"column EMAIL .* the policy {HIDE} hides"):
        shop.up(people(columns=retyped, allow_data_loss=True, row_access={BY_REGION: "region"}))


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (people("GOV.P.NOPE"), r"there is no masking policy GOV\.P\.NOPE .*GRANT APPLY ON MASKING POLICY"),
        (people(BY_REGION), "there is no masking policy"),
        (people(NO_DAY), "takes DATE, and column EMAIL of .* is VARCHAR; use a policy of that type"),
        (people(IN_EU), "name as many columns as it takes, in mask_using="),
        (Transform("raw.people", "select 'a' as r", row_access={"GOV.P.NOPE": "r"}), "there is no row access policy"),
    ],
)
def test_a_policy_that_cannot_be_set_leaves_no_table(shop, sql, step, problem):
    with pytest.raises(Refused, match=problem):
        shop.up(step)
    assert sql("show tables like 'PEOPLE' in database") == []


def test_a_dataset_masks_its_history_and_its_views_and_stops_a_blind_writer(stacks, database, analyst, sql, connect):  # noqa: F811
    def program(*views):
        columns = {"id": "int", "email": Column("string", mask=HIDE), "region": "string"}
        person = Entity("person", columns, row_access={BY_REGION: "region"})
        return Dataset("crm", Package("crm", [person, *views]), database=database, warehouse=warehouse).handle

    warehouse, query = stacks.account.warehouse, "select email, region from person"
    with pytest.raises(DeclarationError, match=r"column EMAIL keeps a copy of CRM\.PERSON\.EMAIL"):
        stacks.up("crm", lambda: program(MaterializedView("copy", query)))
    views = MaterializedView("copy", query, **OWN), View("v", query, **OWN)
    crm = DeployedDataset(stacks.up("crm", lambda: program(*views)), connect())
    with crm.transaction() as write:
        write.insert("person", [{"id": 1, "email": "ann@x.org", "region": "EU"}, {"id": 2, "region": "US"}])
        write.refresh("copy")
    assert len(sql("select * from crm.copy")) == 2
    for table, mask in (("crm.person", "***"), ("crm_history.person", "***"), ("crm.copy", "---"), ("crm.v", "---")):
        assert analyst(f"select email, region from {table}") == [(mask, "EU")]
    sql(f"alter masking policy {HIDE} set body -> '***'")
    with pytest.raises(ClientError, match=f"the policy {HIDE} hides"), crm.transaction() as write:
        write.delete("person", [{"id": 1}])
    with pytest.raises(ClientError, match=f"COPY was left as it is: .* the policy {HIDE} hides"):
        stacks.up("crm", lambda: program(MaterializedView("copy", f"{query} where id > 0", **OWN)))
