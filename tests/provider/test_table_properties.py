from datetime import timedelta
from functools import partial

import pytest
from pulumi import Output
from snowflake.connector import DictCursor

from piste import (
    Column,
    Dataset,
    DeclarationError,
    Entity,
    Load,
    MaterializedView,
    Package,
    Pipeline,
    Scd2,
    SqlView,
    Table,
    Transform,
    Upsert,
    View,
)
from piste.specs.marks import split_comment
from tests.runtime.test_statement_counts import counts, sent_by
from tests.support.other_accounts import keep_one_day_of_history
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.roles import role  # noqa: F401
from tests.support.stack import Killed, Refused


@pytest.fixture
def stack(settings, database):
    return RecordedStack(settings, database)


@pytest.fixture
def tag(sql, database):
    sql("create schema gov")
    sql("create tag gov.owner allowed_values 'sales', 'it''s'")
    sql("create tag gov.other")
    return f"{database}.gov.owner"


@pytest.fixture
def table(database):
    return lambda columns, **options: record(
        lambda: Table("raw.t", database=database, columns=columns, **options).name
    )[0]


@pytest.fixture
def shop(stack, account, database, connect):
    """Deploys a pipeline, and sees that it then previews empty."""

    def deploy(*steps):
        program, handle = record(
            lambda: Pipeline("shop", steps=steps, database=database, warehouse=account.warehouse).handle
        )
        stack.up(*program)
        stack.refresh()
        assert stack.preview(*program) == {}
        deployed = Deployed(handle, connect())
        deployed.program = program
        return deployed

    return deploy


@pytest.fixture
def has(connect, database):
    """All that a table or view has, but for what is at its default."""
    cursor = connect().cursor(DictCursor)

    def has(name):
        schema, _, short = name.partition(".")
        [row] = cursor.execute(f"show objects like '{short}' in schema {schema}").fetchall()
        found = {"comment": split_comment(row["comment"])[0], "key": row["cluster_by"]}
        found["days"] = row["kind"] == "TABLE" and row["retention_time"] != "1" and row["retention_time"]
        for column in cursor.execute(f"describe table {name}").fetchall():
            parts = [column["null?"] == "N" and row["kind"] == "TABLE" and "!", column["default"], column["comment"]]
            found[column["name"]] = " ".join(filter(None, parts))
        for function in ("tag_references", "tag_references_all_columns"):
            for each in cursor.execute(
                f"select * from table(information_schema.{function}('{name}', 'table'))"
            ).fetchall():
                if each["LEVEL"] == "COLUMN" or not each["COLUMN_NAME"]:
                    found[f"{each['COLUMN_NAME'] or ''}#{each['TAG_NAME']}"] = each["TAG_VALUE"]
        return {name: value for name, value in found.items() if value}

    return has


def test_each_property_is_added_changed_and_removed_in_place(stack, table, tag, sql, has):
    def settle(program):
        stack.up(*program)
        stack.refresh()
        assert stack.preview(*program) == {}
        assert sql("select id, note from raw.t") == [(1, None)]
        return has("raw.t")

    def described(text, value, days, key):
        columns = {
            "id": Column("int", not_null=True, comment=text, tags={tag: value}),
            "note": Column("string", default=text),
        }
        return table(columns, comment=text, tags={tag: value}, retention=timedelta(days), cluster_by=key)

    plain = table({"id": "int", "note": "string"})
    stack.up(*plain)
    sql("insert into raw.t values (1, null)")
    assert settle(described("One", "sales", 7, ["id", "left(note, 2)"])) == {
        **{"comment": "One", "key": "LINEAR(ID, left(note, 2))", "days": "7", "#OWNER": "sales"},
        **{"ID": "! One", "ID#OWNER": "sales", "NOTE": "'One'"},
    }
    assert settle(described("It's", "it's", 0, "note")) == {
        **{"comment": "It's", "key": "LINEAR(NOTE)", "days": "0", "#OWNER": "it's"},
        **{"ID": "! It's", "ID#OWNER": "it's", "NOTE": "'It''s'"},
    }
    assert settle(plain) == {}


def test_a_refresh_sees_what_was_declared_and_leaves_the_rest(stack, table, tag, sql, has):
    program = table({"id": Column("int", not_null=True, tags={tag: "sales"}), "n": "int"}, retention=timedelta(3))
    stack.up(*program)
    for change in ("set tag gov.other = 'x'", "cluster by (n)", "alter n set not null, n comment 'Theirs'"):
        sql(f"alter table raw.t {change}")
    theirs = {"#OTHER": "x", "key": "LINEAR(N)", "N": "! Theirs"}
    stack.refresh()
    assert stack.preview(*program) == {}
    for change in (
        "alter id drop not null",
        "alter column id unset tag gov.owner",
        "unset data_retention_time_in_days",
    ):
        sql(f"alter table raw.t {change}")
    stack.refresh()
    stack.up(*program)
    assert has("raw.t") == theirs | {"ID": "!", "ID#OWNER": "sales", "days": "3"}
    stack.up(*table({"id": "int", "n": "int"}))
    assert has("raw.t") == theirs


@pytest.mark.parametrize("statements", [2, 5, 8])
def test_a_widening_and_a_rename_keep_all_properties_even_if_cut_short(stack, table, tag, sql, has, statements):
    def program(name, kind, **more):
        column = Column(kind, not_null=True, default=7, comment="Net", tags={tag: "sales"}, **more)
        return table({"id": "int", name: column}, cluster_by=[name])

    stack.up(*program("amount", "number(5,0)"))
    sql("insert into raw.t values (1, 2)")
    wider = program("total", "number(9,2)", renamed_from="amount")
    with pytest.raises(Killed):
        stack.up(*wider, kill_on=statements)
    stack.up(*wider)
    assert has("raw.t") == {"key": "LINEAR(TOTAL)", "TOTAL": "! 7 Net", "TOTAL#OWNER": "sales"}
    assert sql("select * from raw.t") == [(1, 2)]


def test_reclustering_stays_suspended(stack, table, sql, show):
    stack.up(*table({"id": "int", "n": "int"}, cluster_by="id"))
    sql("alter table raw.t suspend recluster")
    stack.up(*table({"id": "int", "n": "int"}, cluster_by="n"))
    row = show("tables in schema raw")["T"]
    assert (row["cluster_by"], row["automatic_clustering"]) == ("LINEAR(N)", "OFF")


def test_not_null_is_refused_before_any_change_and_ends_with_the_declaration(stack, table, sql, has):
    base = {"id": Column("int", not_null=True, comment="Kept"), "n": "int", "v": "variant"}
    stack.up(*table(base))
    sql("insert into raw.t select 1, null, to_variant(1)")
    refusals = {"n": "it is NULL in 1 row", "new": "it is new, and the table has 1 row", "v": "only in an empty table"}
    for name, reason in refusals.items():
        with pytest.raises(Refused, match=rf"column {name.upper()} of \S+ cannot be NOT NULL: .*{reason}"):
            stack.up(*table(base | {"more": "int", name: Column(base.get(name, "int"), not_null=True)}))
    assert sql("select * from raw.t") == [(1, None, "1")]
    stack.up(*table({"n": "int", "v": "variant", "new": Column("boolean", not_null=True, default=False)}))
    assert has("raw.t") == {"ID": "Kept", "NEW": "! FALSE"}
    assert sql("select new from raw.t") == [(False,)]


def test_a_table_does_not_become_transient_unless_it_is_already(stack, table, sql, show):
    stack.up(*table({"id": "int"}))
    transient = table({"id": "int"}, transient=True)
    with pytest.raises(Refused, match=r"cannot make the table RAW\.T transient.*pulumi up --refresh"):
        stack.preview(*transient)
    sql("create transient table raw.u clone raw.t")
    sql("alter table raw.t swap with raw.u")
    stack.refresh()
    assert stack.preview(*table({"id": "int"})) == {}
    stack.up(*transient)
    with pytest.raises(Refused, match=r"cannot make the table RAW\.T permanent"):
        stack.preview(*table({"id": "int"}))


def test_a_tag_must_exist_and_take_the_value(shop, tag):
    with pytest.raises(Refused, match=r"MART\.A has the tag \S+OWNERS, which does not exist.*GRANT APPLY ON TAG"):
        shop(Transform("mart.a", "select 1 as n", tags={tag + "s": "x"}))
    with pytest.raises(Refused, match=r"the value 'x'; use one of \['sales'"):
        shop(Transform("mart.a", "select 1 as n", columns={"n": Column(tags={tag: "x"})}))


def test_a_deploy_alters_what_a_run_made_and_no_step_runs_for_it(shop, tag, sql, has, show, stack):
    sql("create table gov.source as select 1 as n")

    def steps(text, query="select n from gov.source", **more):
        tags = {tag: "sales"} if text == "One" else {}
        columns = {"n": Column(comment=text, tags=tags, not_null=bool(text))}
        return [
            Transform("mart.a", query, columns=columns, comment=text, tags=tags, transient=True, **more),
            SqlView(
                "mart.v",
                "select * from mart.a",
                columns={"n": Column(comment=text, tags=tags)},
                comment=text,
                tags=tags,
            ),
        ]

    deployed = shop(*steps("One", cluster_by="n"))
    assert deployed.run().error is None
    one = {"comment": "One", "#OWNER": "sales", "N#OWNER": "sales", "N": "One"}
    assert (has("mart.a"), has("mart.v")) == (one | {"N": "! One", "key": "LINEAR(N)"}, one)
    assert show("tables in schema mart")["A"]["kind"] == "TRANSIENT"

    deployed = shop(*steps("Two", retention=timedelta(0)))
    assert has("mart.a") == {"comment": "Two", "N": "! Two", "days": "0"}
    assert has("mart.v") == {"comment": "Two", "N": "Two"}
    assert deployed.run().outcomes.get("mart.a") != "succeeded"

    sql("comment on table mart.a is 'By hand'")
    stack.refresh()
    stack.up(*deployed.program)
    assert has("mart.a")["comment"] == "Two"

    deployed = shop(*steps("Two", "select n + 0.5 as n from gov.source", cluster_by="n"))
    assert deployed.run().error is None
    assert has("mart.a") == {"comment": "Two", "N": "! Two", "key": "LINEAR(N)"}
    shop(*steps(None))
    assert has("mart.a") == has("mart.v") == {}


def test_loads_and_transforms_fill_defaults_and_a_null_is_a_bad_row(shop):
    columns = {
        "id": "int",
        "name": Column("string", not_null=True),
        "rate": Column("number(4,2)", default=1.5),
        "op": "string",
    }
    history = {"id": Column("int", not_null=True), "source": Column("string", default="till", not_null=True)}
    deployed = shop(
        Load("raw.t", files="*.csv", columns=columns, write=Upsert("id", delete_when="op = 'D'")),
        Transform("mart.h", "select id from raw.t", columns=history, write=Scd2("id")),
    )
    deployed.put({"1.csv": "id,name,op\n1,Ann,I\n2,Bo,I\n", "bad.csv": "id,name,rate,op\n5,Ed,1,I\n6,,1,I\n"})
    deployed.run()
    assert deployed.reasons() == {"bad.csv": "line 3, column NAME: '' is empty, but the column is NOT NULL"}
    deployed.load("2.csv", "id,name,rate,op\n2,,,D\n3,Cy,,I\n4,Di,2,I\n")
    assert deployed.rows("raw.t") == [(1, "Ann", 1.5, "I"), (3, "Cy", 1.5, "I"), (4, "Di", 2, "I")]
    assert deployed.sql("select distinct source from mart.h") == [("till",)]


def test_a_datasets_tables_and_views_have_their_properties(stack, account, database, tag, has):
    sorts = {"native": {"native": True}, "lagging": {"lag": timedelta(hours=1)}}

    def deploy(text, query="select id from orders"):
        tags = {Output.from_input(tag): "sales"} if text == "One" else {}
        orders = Entity("orders", {"id": "int", "n": Column("int", not_null=True, comment=text)}, tags=tags)
        described = {"columns": {"id": Column(comment=text, tags=tags)}, "tags": tags}
        kept = [MaterializedView(name, query, **described, **sort) for name, sort in sorts.items()]
        places = {"database": database, "warehouse": account.warehouse, "writable": False}
        return Dataset("data", Package("sales", [orders, View("plain", query, **described), *kept]), **places).database

    def settle(*arguments):
        program = record(lambda: deploy(*arguments))[0]
        stack.up(*program)
        stack.refresh()
        assert stack.preview(*program) == {}
        return [has(f"sales.{name}") for name in ("plain", *sorts)]

    assert settle("One") == [{"#OWNER": "sales", "ID": "One", "ID#OWNER": "sales"}] * 3
    assert has("sales.orders") == {"#OWNER": "sales", "N": "! One"}
    assert has("sales_history.orders") == {"#OWNER": "sales", "N": "One"}
    assert settle("Two") == [{"ID": "Two"}] * 3
    assert settle(None) == settle(None, "select id, n from orders") == [{}] * 3


def load(**options):
    return Load("raw.t", files="*.csv", **{"columns": {"id": "int"}} | options)


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda: load(cluster_by="idd"), "cluster_by= uses 'idd', which is not one of the columns"),
        (lambda: load(cluster_by="id); drop table x"), "does not parse"),
        (lambda: load(retention=timedelta(hours=5)), "use whole days, from 0 to 90"),
        (lambda: load(retention=timedelta(2), transient=True), "a transient table has at most 1"),
        (lambda: load(tags={"owner": "x"}), "write 'owner' in full"),
        (lambda: load(tags={"a.b.c": "x" * 257}), "257 characters"),
        (lambda: load(columns={"id": Column("int", default="1")}), r"column 'id': default='1' is not a NUMBER\(38,0\)"),
        (lambda: load(columns={"id": Column("int", default=True)}), "default=True is not a"),
        (lambda: load(columns={"id": Column("number(3,1)", default=0.25)}), "default=0.25 is not a"),
        (lambda: load(columns={"id": Column("varchar(1)", default="ab")}), "default='ab' is not a"),
        (lambda: load(columns={"id": Column("date", default="2020-01-01")}), "for text, numbers and booleans"),
        (lambda: load(columns={"id": Column("int", not_null=True)}, optional="id"), "give it a default="),
        (lambda: Transform("a.b", "select 1 as n", columns={"n": Column(default=1)}), "give every column its type"),
        (lambda: SqlView("a.b", "select 1 as n", columns={"n": Column(not_null=True)}), "a view's column has no"),
        (lambda: SqlView("a.b", "select 1 as n", columns={"m": Column(comment="x")}), "columns= uses 'm'"),
        (lambda: SqlView("a.b", "select 1 as n", transient=True), "there is no argument transient="),
        (lambda: Entity("a", {"id": Column("int", default=1)}), "use a model's default"),
    ],
)
def test_a_property_that_cannot_be_is_refused_where_it_is_declared(declare, problem):
    with pytest.raises(DeclarationError, match=problem):
        declare()


@pytest.mark.local_only
def test_a_retention_beyond_the_edition_names_the_fix_once(shop, monkeypatch, show):
    def is_refused(step):
        with pytest.raises(Refused) as refusal:
            shop(step)
        return str(refusal.value).count("needs Enterprise Edition") == 1

    keep_one_day_of_history(monkeypatch)
    assert is_refused(load(retention=timedelta(7)))
    assert show("tables in schema raw") == {}
    derived = partial(Transform, "mart.a", "select 1 as n")
    assert shop(derived(retention=timedelta(7))).run().error.count("needs Enterprise Edition") == 1
    assert shop(derived(retention=timedelta(1))).run().error is None
    assert is_refused(derived(retention=timedelta(7)))


def test_a_property_goes_also_as_a_transform_gains_or_loses_its_types(shop, tag, has):
    def step(name, kind, described):
        column = Column(kind, not_null=True, comment="Net", tags={tag: "sales"}) if described else kind or Column()
        own = {"comment": "One", "cluster_by": "n", "retention": timedelta(3), "tags": {tag: "sales"}}
        return Transform(name, "select 1::int as n", columns={"n": column}, **(own if described else {}))

    def deploy(kind, other, described):
        return shop(step("mart.a", kind, described), step("mart.b", other, described))

    assert deploy(None, "int", described=True).run().error is None
    everything = has("mart.a")
    assert len(everything) == 6
    deploy("int", None, described=False)
    assert has("mart.a") == has("mart.b") == {}
    for kinds in ((None, "int"), ("int", None)):
        deploy(*kinds, described=True)
        assert has("mart.a") == has("mart.b") == everything


@pytest.mark.long
@pytest.mark.local_only
def test_properties_and_grants_keep_a_runs_counts_and_outlast_corrections(shop, tag, has, role, sql):  # noqa: F811
    def steps(suffix, **own):
        source = Column("string", default="till", not_null=True) if own else "string"
        columns = {"id": Column("int", not_null=bool(own)), "source": source}
        tagged = own | {"tags": {tag: "sales"}} if own else {}
        query = f"select id, source from raw.{suffix}"
        return [
            Load(f"raw.{suffix}", files=f"{suffix}*.csv", columns=columns, **own),
            Transform(f"mart.{suffix}", query, columns={"id": Column(not_null=bool(own))}, **tagged),
            Transform(f"typed.{suffix}", f"select id from raw.{suffix}" if own else query, columns=columns, **own),
            SqlView(f"seen.{suffix}", query, **{name: tagged[name] for name in tagged if name != "cluster_by"}),
        ]

    def standing():
        granted = {row[3] for row in sql(f"show grants to role {analyst}") if row[1] == "SELECT"}
        return granted, [has(f"{schema}.a") for schema in schemas]

    def is_whole(result, *rows):
        assert (result.failures, standing()) == ([], before)
        assert deployed.rows("raw.a") == deployed.rows("mart.a") == list(rows)
        return deployed.rows("typed.a") == [(id, "till") for id, _ in rows]

    analyst, schemas = role("ANALYST", basics=[]), ("raw", "mart", "typed", "seen", "whole")
    own = {"comment": "One", "cluster_by": "id", "grants": {"select": analyst.name}}
    whole = Transform("whole.a", "select id, source from raw.a", columns=steps("a", **own)[0].columns, **own)
    deployed = shop(*steps("a", **own), whole, *steps("b"))
    deployed.load({"a1.csv": "id,source\n1,\n", "b1.csv": "id,source\n1,\n"})
    deployed.put({"a2.csv": "id,source\n2,web\n", "b2.csv": "id,source\n2,web\n"})
    assert deployed.run().error is None
    deployed.put({"a3.csv": "id,source\n3,web\n", "b3.csv": "id,source\n3,web\n"})
    found = counts(sent := sent_by(deployed))
    found["whole.b"] = found["typed.b"]
    more = {schema: found[f"{schema}.a"] - found[f"{schema}.b"] for schema in schemas}
    # A transform describes its query if a tag may bring a mask, or if it leaves a column to its default.
    # With a tag it also looks at its source, since its first query does not say which table has that.
    assert more == {"raw": 0, "mart": 2, "typed": 1, "seen": 0, "whole": 0}, sent
    before = standing()
    assert (len(before[0]), before[1][0]["SOURCE"]) == (5, "! 'till'")
    assert is_whole(unloaded := deployed.unload("a2.csv"), (1, "till"), (3, "web"))
    assert is_whole(deployed.restore(unloaded.id), (1, "till"), (2, "web"), (3, "web"))
    assert is_whole(deployed.rebuild("raw.a", downstream=True), (1, "till"), (2, "web"), (3, "web"))
