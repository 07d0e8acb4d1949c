"""Hooks, bound values and incremental transforms."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from piste import Append, Changes, Load, NoRows, NotNull, Scd2, Sql, Transform, Upsert
from piste.sql.binding import bound
from tests.support.in_process import Runner

ODD = "it's \\' $$ :n ? {0} %s -- \\"


def test_only_the_hooks_inside_the_transaction_are_rolled_back(deploy, connect, sql):
    def note(word):
        return f"insert into public.log select '{word}', count(*) from mart.t"

    sql("create table public.log (word string, n int)")
    sql("create table public.source as select null::int as id")
    ddl = "create table if not exists public.other (id int)"
    hooks = {"pre_sql": [note("before"), ddl, note("pre")], "post_sql": [note("post"), ddl, note("after")]}
    step = Transform("mart.t", "select id from public.source", columns={"id": "int"}, expect=NotNull("id"), **hooks)
    shop = deploy(step, Load("raw.t", files="*.csv", columns={"id": "int"}, **hooks))
    runner = Runner(shop, connect)
    assert list(runner.run("mart.t", "raw.t")) == ["mart.t"]
    assert shop.rows("public.log") == [("before", 0)]
    sql("update public.source set id = 1")
    assert runner.run("mart.t") == {}
    assert shop.rows("public.log") == [("after", 1), ("before", 0), ("before", 0), ("post", 1), ("pre", 0)]


def test_parameters_reach_every_kind_of_sql_as_they_are(deploy, sql):
    sql("create table public.log (word string, value string)")
    query = """select :odd as odd, 1-:n as n, :rate * 3 as rate, :yes as yes, ':odd' as "text :odd", -- it's :none
        parse_json('{"odd": 7}'):odd::int as path /* :none */"""
    shop = deploy(
        Transform("mart.t", query, post_sql="insert into public.log values ('hook', :odd)"),
        Load(
            "raw.t",
            files="*.csv",
            columns={"id": "int", "odd": "string"},
            computed={"odd": ":odd || id"},
            expect=NoRows("other", "select * from raw.t where odd <> :odd || '1'"),
        ),
        Sql("ddl", "create table public.made as select :odd as odd, :run_id as id"),
        Sql("block", "begin let own string := :odd; insert into public.log values ('block', :own); end"),
        parameters={"odd": ODD, "n": -2, "rate": 0.5, "yes": True},
    )
    shop.load("1.csv", "id\n1\n")
    assert shop.rows("mart.t") == [(ODD, 3, 1.5, True, ":odd", 7)]
    assert shop.rows("raw.t") == [(1, f"{ODD}1")]
    assert shop.rows("public.log") == [("block", ODD), ("hook", ODD)]
    assert shop.rows("public.made") == [(ODD, *shop.last_audit("run_id", None))]


@pytest.mark.parametrize(
    "text", ["'a'':x'", r"'a\':x'", '"a"":x"', "$$ :x $$", "v:x", "v[0]:x", "1::x", "{'a': 1}:x", "{'a':x}", "// :x"]
)
def test_what_only_looks_like_a_value_is_left_alone(text):
    assert bound(f"select {text}\n, :X", {"x": 1}) == (f"select {text}\n, ?", [1])


def test_an_append_by_window_repeats_no_row_after_a_later_step_failed(deploy, sql):
    sql("create table public.source (id int, at timestamp_ltz)")
    query = "select id from public.source where at >= :window_start and at < :window_end"
    shop = deploy(
        Transform("mart.log", query, write=Append()),
        Sql("below", "select 1 / (max(id) - 2) from mart.log", after="mart.log"),
    )
    for number in (1, 2, 3):
        sql(f"insert into public.source select {number}, current_timestamp()")
        assert bool(shop.run().error) == (number == 2)
    assert shop.rows("mart.log") == [(1,), (2,), (3,)]
    first, failed, last = sql("select window_start, window_end from piste_shop.audit where kind = 'run' order by 2")
    assert (first[0].year in (1969, 1970), failed[0], last[0]) == (True, first[1], first[1])


def test_a_stream_keeps_its_changes_until_a_write_commits(deploy, connect, sql):
    sql("create table public.source (id int, v int)")
    query = "select id, v from public.new where metadata$action = 'INSERT'"
    step = Transform("mart.t", query, write=Upsert("id"), expect=NotNull("v"))
    shop = deploy(step, streams=[Changes("public.new", of="public.source")])
    runner = Runner(shop, connect)
    sql("insert into public.source values (1, 1), (2, null)")
    assert list(runner.run("mart.t")) == ["mart.t"]
    sql("update public.source set v = 2 where id = 2")
    assert runner.run("mart.t") == {}
    sql("update public.source set v = 3 where id = 1")
    assert runner.run("mart.t") == {}
    assert (shop.rows("mart.t"), shop.last_audit("rows_read", "mart.t")) == ([(1, 3), (2, 2)], (1,))


@pytest.mark.long
@pytest.mark.parametrize(("timestamp", "count"), [(None, 3), ("at", 2)])
def test_scd2_has_one_current_row_after_runs_that_overlap(deploy, connect, sql, timestamp, count):
    """The hook keeps each transaction open while the others begin."""
    sql("create table public.source as select 1 as id, 1 as v, '2026-01-01'::date as at")
    slow = "delete from public.source where system$wait(100, 'MILLISECONDS') is null"
    write, columns = Scd2("id", timestamp=timestamp), {"id": "int", "v": "int", "at": "date"}
    shop = deploy(Transform("mart.t", "select * from public.source", columns=columns, write=write, post_sql=slow))
    runners = [Runner(shop, connect) for _ in range(count)]
    assert [runner.run() for runner in runners] == [{}] * count
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            assert list(pool.map(lambda runner: runner.run("mart.t"), runners)) == [{}] * count
            sql("update public.source set v = v + 1, at = at + 1")
    assert sql("select v, is_current from mart.t order by 1") == [(1, False), (2, True)]


def test_statements_grow_with_neither_rows_nor_files_of_one_layout(deploy, connect):
    load = Load("raw.t", files="*.csv", columns={"id": "int"}, write=Scd2("id"), expect=NotNull("id"), tolerate=1)
    shop = deploy(load, Transform("mart.t", "select id from raw.t", columns={"id": "int"}, write=Upsert("id")))
    runner, counts = Runner(shop, connect), []
    for files, rows in ((1, 0), (1, 1), (1, 5_000), (30, 2)):  # the first run also makes the pipeline's position
        shop.put({f"{n}.csv": "id\nx\n" + "".join(f"{row}\n" for row in range(rows)) for n in range(files)})
        assert runner.run("raw.t", "mart.t") == {}
        counts.append(len(runner.sent))
    assert (len(set(counts[1:])), len(shop.rows("mart.t"))) == (1, 5_000)


@pytest.mark.long
def test_past_a_thousand_files_the_statements_at_most_double(deploy, connect):
    shop = deploy(Load("raw.t", files="*.csv", columns={"id": "int"}))
    runner, counts = Runner(shop, connect), []
    for numbers in (range(1), range(1, 1_002)):
        shop.put({f"{n}.csv": f"id\n{n}\n" for n in numbers})
        assert runner.run("raw.t") == {}
        counts.append(len(runner.sent))
    assert counts[0] < counts[1] < 2 * counts[0]
    assert shop.rows("raw.t") == [(n,) for n in range(1_002)]
    assert {stage: len(names) for stage, names in shop.files().items()} == {"ARCHIVE": 1_002}
