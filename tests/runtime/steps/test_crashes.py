"""A task dies after each of its statements, and the next attempt ends as a clean run does."""

import pytest

from piste import Append, Changes, Load, NotNull, Scd2, Sql, Transform
from tests.support.in_process import Runner, crash_points
from tests.support.sweeps import some_of


def recover(runner, step, errors, retry):
    """A retry begins at the task that died."""
    ((died, how),) = errors.items()
    assert how == "died"
    return runner.run(*["gate"] * (retry and died == "gate"), step, retry=retry)


def test_a_load_ends_as_after_a_clean_run(deploy, connect, sql):
    sql("create table public.seen (file string)")
    load = Load(
        "raw.orders",
        files="*.csv",
        columns={"id": "int"},
        file_column="file",
        tolerate=1,
        expect=NotNull("id"),
        post_sql="create or replace table public.seen as select distinct file from raw.orders",
    )
    shop = deploy(load)
    runner = Runner(shop, connect)

    def deliver(n):
        shop.put({f"{n}_good.csv": "id\n1\n2\n", f"{n}_bad.csv": "id\n3\nx\ny\n", f"{n}_tolerated.csv": "id\n4\nz\n"})

    def state(n):
        records = shop.sql(
            "select * from (select 'row', file, id::string from raw.orders "
            "union all select 'seen', file, '' from public.seen "
            "union all select 'reject', file, line || reason from piste_shop.rejects "
            "union all select outcome, file, rows_read || '/' || rows_rejected from piste_shop.files "
            f"where outcome <> 'duplicate') where split_part(file, '_', 1) = '{n}'"
        )
        records += [(stage, name, "") for stage, names in shop.files().items() for name in names]
        return sorted((kind, name.partition("_")[2], more) for kind, name, more in records if name.startswith(f"{n}_"))

    deliver("first")
    runner.run(load.name)  # a pipeline's first gate sends more than the later ones
    deliver(0)
    assert "0_bad.csv was rejected" in runner.run(load.name)[load.name]
    clean, statements = state(0), runner.sent
    assert [kind for kind, _, _ in clean] == [
        *("ARCHIVE", "ARCHIVE", "REJECTED", "loaded", "loaded", "reject", "rejected"),
        *("row", "row", "row", "seen", "seen"),
    ]
    # A retry differs from the next run only after a task has committed.
    commits = [n for n, text in enumerate(statements, 1) if text == "COMMIT" or "'gate', 'gate'" in text]
    assert len(commits) == 2
    points = crash_points(statements)
    # The last before the commit, the commit, and the one at which the files are in two places.
    always = [points[points.index(commits[1]) - 1], commits[1], points[-2]]
    attempts = [*((n, False) for n in some_of(points, always, count=1)), *((n, True) for n in commits)]
    for delivery, (n, retry) in enumerate(attempts, 1):
        deliver(delivery)
        errors = recover(runner, load.name, runner.run(load.name, dies_after=n), retry)
        assert all("bad.csv was rejected" in error for error in errors.values())
        assert state(delivery) == clean, statements[n - 1]


@pytest.mark.parametrize(("write", "retry"), [(Append(), True), (Scd2("id"), False)], ids=["retry", "next run"])
def test_a_stream_transform_ends_as_after_a_clean_run(deploy, connect, sql, write, retry):
    sql("create table public.source (id int)")
    step = Transform("mart.log", "select id from public.new", write=write, expect=NotNull("id"))
    shop = deploy(step, streams=[Changes("public.new", of="public.source")])
    runner, ids = Runner(shop, connect), []

    def arrive():
        ids.append((len(ids),))
        sql(f"insert into public.source values ({len(ids) - 1})")

    for _ in ("makes the table", "finds it"):
        arrive()
        assert runner.run(step.name) == {}
    points = crash_points(runner.sent)
    commit = points.index(runner.sent.index("COMMIT") + 1)
    for n in some_of(points, points[commit - 1 : commit + 1], count=1):
        arrive()
        assert recover(runner, step.name, runner.run(step.name, dies_after=n), retry) == {}
        assert sql("select id from mart.log order by 1") == ids
        assert sql("select * from public.new") == []


def test_retry_last_repeats_no_row_and_finishes_what_follows_the_commit(deploy, sql):
    later = ["create table if not exists public.done (n int)", "insert into public.done select * from public.fixed"]
    load = Load("raw.orders", files="*.csv", columns={"id": "int"}, post_sql=later)
    log = Transform("mart.log", "select 1 as n", write=Append(), post_sql=later)
    shop = deploy(load, log, Sql("below", "insert into public.done values (2)", after=[load, log]))
    shop.put("1.csv", "id\n1\n")
    error = shop.run().error
    assert error.count("the rows are committed, but post_sql") == 2

    sql("create table public.fixed as select 1 as n")
    sql("execute task piste_shop.shop_gate retry last")
    ended = "select outcome from piste_shop.audit where kind = 'run' order by ended_at"
    while len(sql(ended)) < 2:
        sql("call system$wait(100, 'MILLISECONDS')")
    assert sql(ended) == [("failed",), ("succeeded",)]
    assert [shop.rows(table) for table in ("raw.orders", "mart.log")] == [[(1,)], [(1,)]]
    assert (shop.rows("public.done"), shop.files()) == ([(1,), (1,), (2,)], {"ARCHIVE": ["1.csv"]})
