import json
from datetime import date, timedelta

from piste import (
    AcceptedValues,
    Freshness,
    Load,
    NoRows,
    NotNull,
    Overwrite,
    Pattern,
    Range,
    References,
    RowCount,
    Scd2,
    Transform,
    Unique,
    Upsert,
)
from tests.support.in_process import Runner

QUERY = "select * from public.source"


def expectations(**options):
    """Each with the number of rows that break it below, and one value from its first sample."""
    return [
        (Unique("id", **options), 1, ("ID", 2)),
        (NotNull(["id", "code"], **options), 1, ("CODE", None)),
        (AcceptedValues("code", ["a1", "it's {0}"], **options), 1, ("CODE", "a1x")),
        (Range("id", min=1, max=2, **options), 7, ("ID", range(3, 10))),
        (Range("day", min=date(2001, 1, 1), **options), 10, ("DAY", "2000-01-01")),
        (Pattern("code", r"a\d{1}|it.*", **options), 1, ("CODE", "a1x")),
        (RowCount(min=1, max=3, **options), 1, ("COUNT(*)", 10)),
        (References("id", "public.known", to="n", **options), 7, ("ID", range(3, 10))),
        (Freshness("day", within=timedelta(days=3), **options), 1, ("MAX(DAY)", "2000-01-01")),
        (NoRows("twins", "select id from public.source where id = 2 and code is null", **options), 1, ("ID", 2)),
    ]


def results(shop, step):
    return json.loads(shop.last_audit("details:expectations", step)[0])


def test_each_expectation_passes_fails_and_warns(deploy, connect, sql):
    sql("create table public.known as select 1 as n union all select 2")
    sql("create table public.source (id int, code string, day date)")
    sql("insert into public.source values (1, 'a1', current_date()), (2, 'it''s {0}', null)")
    shop = deploy(
        Transform("mart.strict", QUERY, expect=[each for each, _, _ in expectations()]),
        Transform("mart.lenient", QUERY, expect=[each for each, _, _ in expectations(warn=True)]),
    )
    runner = Runner(shop, connect)
    assert runner.run("mart.strict") == {}
    assert {result["outcome"] for result in results(shop, "mart.strict")} == {"passed"}

    rows = "(1, 'a1'), (2, 'a1x'), (2, null), " + ", ".join(f"({n}, 'a1')" for n in range(3, 10))
    sql(f"insert overwrite into public.source select *, '2000-01-01'::date from values {rows}")
    errors = runner.run("mart.strict", "mart.lenient")
    assert [each.label for each, _, _ in expectations() if each.label not in errors["mart.strict"]] == []
    assert (len(errors), len(shop.rows("mart.strict")), len(shop.rows("mart.lenient"))) == (1, 2, 10)
    for step, outcome in (("mart.strict", "failed"), ("mart.lenient", "warned")):
        for (each, count, (column, value)), found in zip(expectations(), results(shop, step), strict=True):
            assert (found["name"], found["outcome"], found["offending"]) == (each.label, outcome, count)
            assert len(found["sample"]) == min(count, 5)
            assert found["sample"][0][column] in (value if isinstance(value, range) else [value])


def test_the_audit_keeps_only_the_key_and_the_checked_columns(deploy, connect, sql):
    sql("create table public.known as select 1 as age")
    query = "select 7 as id, -1 as age, 'ann@example.com' as email"
    expect = [Range("age", min=0), References("age", "public.known")]
    shop = deploy(Transform("mart.people", query, write=Upsert("id"), expect=expect))
    assert "as in ID=7, AGE=-1" in Runner(shop, connect).run("mart.people")["mart.people"]
    assert [found["sample"] for found in results(shop, "mart.people") if found["sample"]] == [
        [{"ID": 7, "AGE": -1}]
    ] * 2
    assert "example.com" not in str(shop.sql("select * from piste_shop.audit"))


def test_expectations_of_scd2_see_only_current_rows(deploy, connect):
    expect = [Unique("id"), RowCount(max=1), NotNull("v")]
    shop = deploy(Load("raw.t", files="*.csv", columns={"id": "int", "v": "int"}, write=Scd2("id"), expect=expect))
    runner = Runner(shop, connect)
    shop.put("t.csv", "id,v\n1,1\n")
    for value, broken in (("2", False), ("", True)):
        shop.put("t.csv", f"id,v\n1,{value}\n")
        assert ("NotNull(v) failed once" in runner.run("raw.t").get("raw.t", "")) == broken
    assert shop.sql("select v, is_current from raw.t order by 1") == [(1, False), (2, True)]


def test_a_bad_file_does_not_take_along_those_that_pass_only_together(deploy, connect):
    columns, expect = {"id": "int", "share": "float"}, [RowCount(min=2), Range("id", max=8)]
    shop = deploy(Load("raw.t", files="*.csv", columns=columns, computed={"share": "1 / id"}, expect=expect))
    shop.put({f"{number}.csv": f"id\n{value}\n" for number, value in enumerate([1, 0, 9, 2])})
    Runner(shop, connect).run("raw.t")
    assert shop.rows("raw.t") == [(1, 1.0), (2, 0.5)]
    assert {name: reason[:9] for name, reason in shop.reasons().items()} == {"1.csv": "Division ", "2.csv": "Range(id)"}


def test_files_wait_while_the_table_itself_breaks_an_expectation(deploy, connect):
    columns = {"id": "int", "v": "int"}
    shop = deploy(Load("raw.t", files="*.csv", columns=columns, write=Upsert("id"), expect=NotNull("v")))
    runner = Runner(shop, connect)
    shop.sql("insert into raw.t values (1, null)")
    shop.put({"a_good.csv": "id,v\n2,2\n", "b_bad.csv": "id,v\n3,\n"})
    error = runner.run("raw.t")["raw.t"]
    assert "itself breaks" in error
    assert "ID=1" in error
    assert (shop.rows("raw.t"), shop.reasons()) == ([(1, None)], {})
    shop.put("c_mends.csv", "id,v\n1,1\n")
    runner.run("raw.t")
    assert (shop.rows("raw.t"), list(shop.reasons())) == ([(1, 1), (2, 2)], ["b_bad.csv"])


def test_rows_that_a_write_replaces_do_not_excuse_a_file(deploy, connect):
    shop = deploy(Load("raw.t", files="*.csv", columns={"id": "int"}, write=Overwrite(), expect=RowCount(min=2)))
    shop.sql("insert into raw.t values (1)")
    shop.put("short.csv", "id\n2\n")
    Runner(shop, connect).run("raw.t")
    assert list(shop.reasons()) == ["short.csv"]


def test_freshness_fails_a_load_whose_files_have_stopped(deploy, connect):
    shop = deploy(Load("raw.t", files="*.csv", columns={"at": "date"}, expect=Freshness("at", timedelta(days=3))))
    runner = Runner(shop, connect)
    shop.sql("insert into raw.t select current_date()")
    assert runner.run("raw.t") == {}
    shop.sql("update raw.t set at = at - 5")
    assert "Freshness(at) failed" in runner.run("raw.t")["raw.t"]


def test_bad_rows_are_set_aside_only_within_the_tolerance(direct):
    tolerances, files = [0, 2, "75%"], {"good": "1", "few": "2 x 3 1.5", "mostly": "4 x y z"}
    shop = direct(
        *(Load(f"raw.t{n}", files=f"{n}_*", columns={"id": "int"}, tolerate=each) for n, each in enumerate(tolerances))
    )

    def deliver(*numbers):
        shop.put({f"{n}_{name}": "\n".join(["id", *rows.split()]) for n in numbers for name, rows in files.items()})
        return list(shop.run(*(f"raw.t{n}" for n in numbers)).errors)

    assert deliver(0, 1, 2) == ["raw.t0", "raw.t1"]
    counts = [shop.last_audit("rows_read, rows_inserted, rows_rejected", f"raw.t{n}") for n in range(3)]
    assert counts == [(9, 1, 8), (9, 3, 6), (9, 4, 5)]
    assert deliver(1) == ["raw.t1"]  # the same again repeats neither a good row nor a bad one
    assert [[row[0] for row in shop.rows(f"raw.t{n}")] for n in range(3)] == [[1], [1, 2, 3], [1, 2, 3, 4]]
    assert set(shop.reasons()) == {"0_few", "0_mostly", "1_mostly"}
    rejects = shop.sql("select file, line, column_name, reason from piste_shop.rejects order by 1, 2")
    bad_lines = {"1_few": [3, 5], "2_few": [3, 5], "2_mostly": [3, 4, 5]}
    assert [row[:3] for row in rejects] == [(name, line, "ID") for name in bad_lines for line in bad_lines[name]]
    assert rejects[0][3].startswith("'x' is not a NUMBER")
