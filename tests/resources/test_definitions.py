"""Functions, views and dynamic tables outside a dataset."""

import gc
import weakref
from datetime import timedelta

import pytest

from piste import (
    Append,
    Changes,
    Column,
    DeclarationError,
    Definitions,
    Function,
    Load,
    MaterializedView,
    Pipeline,
    Table,
    TableFunction,
    Transform,
    View,
)
from tests.support.pipelines import RecordedStack, record

HOUR = timedelta(hours=1)
ORDERS = Load("raw.orders", files="orders*.csv", columns={"id": "int", "total": "int"})
CLEAN = Transform("mart.clean", "select id, total from raw.orders")
SPLITTER = "class Main:\n    def process(self, text):\n        yield from ((word,) for word in text.split())\n"


def scalar(name, **code):
    return Function(name, arguments={"n": "int"}, returns="int", **code)


@pytest.mark.long
def test_a_step_runs_again_only_when_a_function_may_give_another_result(deploy, tmp_path):
    def deployed(factor):
        (code := tmp_path / "rates.py").write_text(f"def main(n):\n    return n * {factor}\n")
        return deploy(
            Transform("mart.through", "select gross from mart.shown"),
            View("mart.shown", "select util.gross(total) as gross from raw.orders"),
            Transform("mart.kept", "select util.gross(total) as gross from raw.orders", write=Append()),
            Transform("mart.varying", "select util.same(total) as total from raw.orders"),
            Transform("mart.large", "select id from table(util.large(5))"),
            scalar("util.gross", sql="util.rate(n) + 1", immutable=True),
            scalar("util.rate", code=code, immutable=True),
            scalar("util.same", sql="n"),
            TableFunction(
                "util.large",
                arguments={"n": "int"},
                columns={"id": "int"},
                sql="select id from raw.orders where total > n",
            ),
            ORDERS,
        )

    shop = deployed(2)
    shop.feed("raw.orders", "(1, 10)")
    assert (shop.rows("mart.through"), shop.rows("mart.large")) == ([(21,)], [(1,)])
    shop.sql("create role if not exists caller")
    shop.sql("grant usage on function util.rate(int) to role caller")
    outcomes = shop.run().outcomes
    assert (outcomes["mart.through"], outcomes["mart.varying"]) == ("skipped", "succeeded")
    shop = deployed(3)
    assert (shop.run().error, shop.rows("mart.through"), list(shop.status().old_logic)) == (
        None,
        [(31,)],
        ["mart.kept"],
    )
    assert "CALLER" in {row[5] for row in shop.sql("show grants on function util.rate(int)")}


@pytest.mark.long
def test_a_dynamic_table_over_a_transform_is_made_altered_refreshed_replaced_and_dropped(deploy, sql, show, database):
    def deployed(total="sum(total)", lag=2 * HOUR, **properties):
        totals = MaterializedView("live.totals", f"select {total} as total from mart.clean", lag=lag, **properties)
        return deploy(Transform("mart.report", "select total from live.totals"), totals, CLEAN)

    def made_and_lag():
        row = show("dynamic tables in schema live")["TOTALS"]
        return row["created_on"], row["target_lag"]

    def properties():
        [(tagged,)] = sql(f"select system$get_tag('{tag}', 'live.totals', 'table')")
        granted = {row[1] for row in sql("show grants on dynamic table live.totals") if row[5] == role}
        return show("dynamic tables in schema live")["TOTALS"]["comment"].partition("[")[0].strip(), tagged, granted

    tag, role = f"{database}.raw.owner", f"{database}_ANALYST".upper()
    for what in ("schema raw", "table raw.orders (id int, total int)", f"tag {tag}", f"role {role}"):
        sql(f"create {what}")
    deployed(lag=HOUR, comment="Ids", tags={tag: "a"}, grants={"select": role}).feed("raw.orders", "(1, 10)")
    made, _ = made_and_lag()
    assert properties() == ("Ids", "a", {"SELECT"})

    other = {"comment": "All ids", "tags": {tag: "b"}, "grants": {"monitor": role}}
    shop = deployed(lag=HOUR, **other)
    assert properties() == ("All ids", "b", {"MONITOR"})
    assert set(shop.run().outcomes.values()) <= {"skipped"}
    deployed(**other).feed("raw.orders", "(2, 5)")
    assert (shop.rows("mart.report"), made_and_lag()) == ([(15,)], (made, "2 hours"))

    shop = deployed("max(total)", **other)
    assert (shop.run().error, shop.rows("mart.report")) == (None, [(10,)])
    assert properties() == ("All ids", "b", {"MONITOR"})
    assert set(deployed("max(total)").run().outcomes.values()) <= {"skipped"}
    assert properties() == ("", None, set())
    deploy(CLEAN)
    assert show("dynamic tables in schema live") == {}


def test_a_dynamic_table_becomes_a_table_with_columns(deploy):
    deploy(ORDERS, dynamic()).feed("raw.orders", "(1, 10)")
    shop = deploy(ORDERS, Transform("mart.d", "select id from raw.orders", columns={"id": "int"}))
    assert (shop.run().error, shop.rows("mart.d")) == (None, [(1,)])
    assert shop.sql("show dynamic tables in schema mart") == []


def test_a_python_function_is_imported_and_a_refresh_sees_its_change(settings, database, sql):
    def by_hand(factor, more=""):
        head = "function util.f(n int) returns int language python runtime_version = '3.11' handler = 'main'"
        sql(f"create or replace {head} {more} as $$def main(n):\n    return n * {factor}$$")

    function = scalar("util.f", python="def main(n):\n    return n * 2")
    [declared] = record(lambda: Definitions("shared", function, database=database))[0]
    sql("create schema util")
    by_hand(2)
    stack = RecordedStack(settings, database)
    stack.adopt(declared, "util.f(NUMBER)")
    assert set(stack.preview(declared).values()) <= {"update"}
    stack.up(declared)
    stack.assert_settled(declared)
    sql("show user functions in schema util")
    [(mark,)] = sql('select "description" from table(result_scan(last_query_id()))')
    by_hand(3, f"comment = '{mark}'")
    stack.refresh()
    stack.up(declared)
    assert sql("select util.f(5)") == [(10,)]


def test_definitions_are_deployed_after_what_they_use_and_follow_its_columns(settings, database, account, sql):
    def program(**columns):
        words = TableFunction("util.words", arguments={"text": "string"}, columns={"word": "string"}, python=SPLITTER)
        half = Function("util.half", arguments={"n": "float"}, returns="float", javascript="return N / 2")
        members = [
            MaterializedView("api.halves", "select util.half(id) as half from api.everything", lag=HOUR),
            View("api.everything", "select * from api.rates"),
            View("api.rates", "select * from ref.rates"),
        ]
        Definitions("shared", [half, words], database=database, warehouse=account.warehouse)
        Definitions("api", members, database=database, warehouse=account.warehouse)
        Table("ref.rates", database=database, columns={"id": "int", **columns})

    stack = RecordedStack(settings, database)
    stack.up(*record(program)[0])
    sql("insert into ref.rates values (3)")
    stack.up(*record(lambda: program(note="string"))[0])
    sql("alter dynamic table api.halves refresh")
    assert (sql("select * from api.everything"), sql("select half from api.halves")) == ([(3, None)], [(1.5,)])
    assert sql("select word from table(util.words('a b')) order by 1") == [("a",), ("b",)]


def test_a_graph_comes_after_the_definitions_before_it_and_follows_their_code():
    def graph(body):
        def program():
            Definitions("shared", scalar("util.f", sql=body, immutable=True), database="D")
            Pipeline(
                "shop", database="D", steps=[ORDERS, Transform("mart.t", "select util.f(id) as n from raw.orders")]
            )

        resources = {each.kind: each for each in record(program)[0]}
        assert list(resources).index("Function") < list(resources).index("TaskGraph")
        return resources["TaskGraph"].fields["tasks"]

    assert graph("n + 1") == graph("n  +  1 -- the same") != graph("n + 2")


def pipeline(*steps, **options):
    return Pipeline("shop", database="D", steps=[ORDERS, *steps], **{"warehouse": "W", **options})


def late():
    pipeline(Transform("mart.t", "select util.f(id) as n from raw.orders"))
    Definitions("shared", scalar("util.f", sql="n"), database="D")


def dynamic(sql="select id from raw.orders", **options):
    return MaterializedView("mart.d", sql, **{"lag": HOUR, **options})


MASKED = Load("raw.people", files="people*.csv", columns={"email": Column("string", mask="d.policies.email")})


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (late, "step 'mart.t' of the pipeline 'shop' uses UTIL.F; declare that before"),
        (lambda: (pipeline(), Definitions("x", dynamic(), database="D")), "put it in that pipeline's steps="),
        (lambda: (Definitions("x", dynamic(), database="D", warehouse="W"), pipeline()), "put it in that pipeline's"),
        (lambda: pipeline(CLEAN, scalar("u.f", sql="select max(id) from mart.clean")), "which only a run makes"),
        (lambda: pipeline(scalar("f", sql="n")), "write the name 'f' as 'schema.name'"),
        (lambda: pipeline(scalar("u.f", sql="u.g(n)"), scalar("u.g", sql="u.f(n)")), "'shop': these need each other"),
        (lambda: pipeline(dynamic(lag=None)), "needs lag="),
        (lambda: pipeline(dynamic(), warehouse=None), "needs a warehouse"),
        (lambda: pipeline(dynamic("select :run_id as id from raw.orders")), "which only a run has"),
        (lambda: pipeline(dynamic(), streams=[Changes("mart.c", of="mart.d")]), "would lose its changes"),
        (lambda: pipeline(dynamic("select totl from raw.orders")), "TOTL"),
        (lambda: pipeline(MASKED, dynamic("select email from raw.people")), "would not protect the copy"),
        (
            lambda: (
                Definitions("x", dynamic("select email from ref.people"), database="D", warehouse="W"),
                Table("ref.people", database="D", columns=MASKED.columns),
            ),
            "would not protect the copy",
        ),
        (
            lambda: (
                Definitions("x", dynamic("select email from ref.people", lag=None), database="D"),
                Table("ref.people", database="D", columns=MASKED.columns),
            ),
            "the materialized view .* would not protect the copy",
        ),
        (lambda: Definitions("x", ORDERS, database="D"), "is not a View"),
        (lambda: scalar("u.f", sql="n", handler="main"), "are for Python"),
    ],
)
def test_what_cannot_work_is_refused_in_the_preview(program, words):
    with pytest.raises(DeclarationError, match=words):
        record(program)


def test_the_fixture_deploys_them(piste):
    doubled = Transform("mart.doubled", "select util.twice(total) as total from mart.d")
    piste.deploy([ORDERS, scalar("util.twice", sql="n * 2"), dynamic("select total from raw.orders"), doubled])
    piste.insert("raw.orders", [(1, 4)])
    piste.run()
    assert piste.rows("mart.doubled") == [{"total": 8}]


def test_a_table_of_another_database_is_not_the_pipelines():
    resources, _ = record(lambda: pipeline(CLEAN, scalar("u.f", sql="select max(id) from other.mart.clean")).handle)
    assert [each.fields["name"] for each in resources if each.kind == "Function"] == ["U.F"]


def test_a_program_that_has_ended_is_not_kept_in_memory():
    made = []
    record(lambda: made.append(weakref.ref(pipeline(CLEAN, scalar("u.f", sql="n")))))
    gc.collect()
    assert made[0]() is None
