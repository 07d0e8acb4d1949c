"""A step that is behind runs at the next chance, and one that is up to date does nothing."""

import pytest

from piste import Append, Changes, Checks, HasData, Load, NoRows, Pending, Returned, Sql, SqlView, Transform, Upsert
from piste.contract.layout import GUARD, PROCEDURE
from tests.runtime.histories.faults import Faults


def load(name, **options):
    return Load(f"raw.{name}", files=f"{name}*.csv", columns={"id": "int", "v": "string"}, **options)


def reader(name):
    changes = Changes(f"public.new_{name}", of=f"public.{name}")
    query = f"select id, v from public.new_{name} where metadata$action = 'INSERT'"
    return Transform(
        f"mid.{name}", query, write=Upsert("id"), when=HasData(changes), columns={"id": "int", "v": "string"}
    )


def outcomes(shop, **options):
    return {step.name: step.reason or step.outcome for step in shop.start(**options).result().steps}


def behind(shop):
    return {each.step: each.reason for each in shop.status().behind}


@pytest.fixture
def add(sql):
    """Adds a row to the table of one of the readers."""
    for name in "ab":
        sql(f"create table public.{name} (id int, v string)")
    return lambda name, row: sql(f"insert into public.{name} values {row}")


@pytest.fixture
def divisor(sql):
    """Sets the number that a step divides by, so that it fails while that is 0."""
    sql("create table public.divisor as select 1 as d")
    return lambda value: sql(f"update public.divisor set d = {value}")


def test_a_mart_below_two_stream_readers_follows_either(deploy, add):
    mart = Transform("mart.both", "select * from mid.a union all select * from mid.b")
    shop = deploy(reader("a"), reader("b"), mart)
    add("a", (1, "x"))
    assert (shop.run().error, shop.rows("mart.both")) == (None, [(1, "x")])
    add("b", (2, "y"))
    assert (shop.run().error, shop.rows("mart.both")) == (None, [(1, "x"), (2, "y")])
    assert shop.status().problems == []


def test_steps_that_a_failure_cost_their_turn_run_though_nothing_new_came(deploy, add, divisor):
    mart = Transform("mart.n", "select count(*) / max(d) as n from mid.a, public.divisor")
    told = Sql("tell", "insert into public.told select 1", after=["mid.a", mart])
    shop = deploy(reader("a"), mart, told)
    shop.sql("create table public.told (n int)")
    divisor(0)
    add("a", (1, "x"))
    assert "Division by zero" in shop.run().error
    assert list(behind(shop)) == ["mart.n", "tell"]
    divisor(1)
    assert outcomes(shop)["tell"] == "succeeded"
    assert (shop.rows("mart.n"), behind(shop)) == ([(1,)], {})
    shop.sql("update public.divisor set d = 2")
    assert outcomes(shop)["tell"] == "not run"
    assert shop.rows("public.told") == [(1,)]


def test_a_false_condition_stops_the_steps_that_name_it_and_not_those_that_read_its_table(deploy):
    no = Sql("no", "select false")
    stopped = Transform("mart.stopped", "select 1 as n", when=Returned(no), columns={"n": "int"})
    follows = Sql("follows", "select 1", after=[stopped])
    shop = deploy(
        *(no, stopped, follows, Sql("then", "select 1", after=[follows])),
        Sql("asks", "select 1", when=Returned(stopped, equals=0)),
        Transform("mart.reads", "select count(*) as n from mart.stopped"),
    )
    assert outcomes(shop) == {
        **dict.fromkeys(["no", "mart.reads"], "succeeded"),
        "mart.stopped": "its condition was false",
        **dict.fromkeys(["follows", "then", "asks"], "not run"),
    }


def test_a_failed_step_stays_behind_while_its_condition_is_false(deploy, divisor):
    asked = Sql("asked", "select d = 0 from public.divisor")
    shop = deploy(asked, Transform("mart.n", "select 1 / d as n from public.divisor", when=Returned(asked)))
    divisor(0)
    assert shop.run().error
    divisor(1)
    assert shop.run().error is None
    assert shop.status().problems == ["mart.n is behind: it failed (Division by zero)"]


@pytest.mark.local_only
def test_a_reader_that_failed_with_nothing_to_read_is_not_behind_for_long(deploy, add):
    shop, faults = deploy(reader("a"), Sql("always", "select 1")), Faults()
    add("a", (1, "x"))
    assert shop.run().error is None
    faults.crashes["MID__A"] = (1, True)
    with faults.injected():
        assert shop.run().error
    assert list(behind(shop)) == ["mid.a"]
    assert (shop.run().outcomes["mid.a"], behind(shop)) == ("skipped", {})


@pytest.mark.local_only
def test_a_load_that_awaits_its_first_file_starts_no_python(deploy):
    shop, faults = deploy(load("a", preload=Pending()), Sql("always", "select 1")), Faults()
    with faults.injected():
        assert shop.run().outcomes == {"raw.a": "skipped", "always": "succeeded"}
    assert "RAW__A" in faults.calls[GUARD] - faults.calls[PROCEDURE]


def test_a_run_of_some_steps_leaves_those_below_behind_until_the_next(deploy):
    shop = deploy(
        load("a", preload=Pending()), Transform("mart.log", "select count(*) as n from raw.a", write=Append())
    )
    shop.load("a1.csv", "id,v\n1,x\n")
    shop.put("a2.csv", "id,v\n2,x\n")
    outcomes(shop, steps="raw.a")
    assert behind(shop) == {"mart.log": "it has not run since raw.a changed; the next run brings it up to date"}
    assert outcomes(shop) == {"raw.a": "no file waits", "mart.log": "succeeded"}
    assert (shop.rows("mart.log"), behind(shop)) == ([(1,), (2,)], {})
    assert shop.start().result().outcome == "skipped"


def test_only_what_a_change_reaches_runs(deploy, sql):
    sql("create table public.rates as select 2 as rate")

    def steps(factor=1):
        view = SqlView("mid.rated", f"select id * rate * {factor} as n from raw.a, public.rates")
        return (
            *(load("a"), view),
            Transform("mart.a", "select sum(n) as n from mid.rated"),
            Transform("mart.b", "select count(*) as n from raw.a"),
            Checks("sane", expect=[NoRows("negative", "select 1 from mart.a where n < 0")]),
        )

    def ran(**options):
        found = outcomes(shop, **options)
        assert set(found.values()) <= {"succeeded", "up to date"}
        return sorted(name for name in found if found[name] == "succeeded" and not name.startswith("raw."))

    shop = deploy(*steps())
    shop.load("a1.csv", "id,v\n1,x\n")
    result = shop.start().result()
    assert (result.outcome, result.reason, set(result.outcomes.values())) == ("succeeded", "up to date", {"skipped"})
    sql("update public.rates set rate = 3")
    assert (ran(), shop.rows("mart.a")) == (["mart.a", "mid.rated", "sane"], [(3,)])
    sql("delete from mart.b")
    assert (ran(), shop.rows("mart.b")) == (["mart.b"], [(1,)])
    sql("drop table mart.b")
    assert (ran(), shop.rows("mart.b")) == (["mart.b"], [(1,)])
    deploy(*steps(factor=10))
    assert (ran(), shop.rows("mart.a")) == (["mart.a", "mid.rated", "sane"], [(30,)])
    assert ran() == []
    assert ran(force=True) == ["mart.a", "mart.b", "mid.rated", "sane"]


def test_a_step_whose_result_could_differ_always_runs(deploy, sql):
    sql("create table public.t as select 1 as n")
    sql("create view public.theirs as select n, current_timestamp() as seen from public.t")
    sql("create function public.f(n int) returns int as 'n'")
    queries = {
        "clock": "select n, current_date as day from public.t",
        "die": "select n, random() as r from public.t",
        "function": "select public.f(n) as n from public.t",
        "view": "select * from public.theirs",
        "run": "select n, :run_id as run from public.t",
        "through": "select * from mart.now",
        "same": "select n + 1 as n, upper(:region) as region from public.t",
    }
    shop = deploy(
        *(Transform(f"mart.{name}", query) for name, query in queries.items()),
        SqlView("mart.now", "select n, sysdate() as seen from public.t"),
        Transform("mart.appended", "select n from public.t", write=Append()),
        Transform("mart.hooked", "select n from public.t", post_sql="delete from mart.hooked where n = 0"),
        parameters={"region": "eu"},
    )
    shop.run()
    second = outcomes(shop)
    assert {name for name, outcome in second.items() if outcome != "succeeded"} == {"mart.same"}


def test_a_step_runs_again_with_other_parameters_and_again_without_them(deploy):
    shop = deploy(Transform("mart.same", "select 2 as n, upper(:region) as region"), parameters={"region": "eu"})
    shop.run()
    outcomes(shop, parameters={"region": "us"})
    assert shop.rows("mart.same") == [(2, "US")]
    shop.run()
    assert shop.rows("mart.same") == [(2, "EU")]
