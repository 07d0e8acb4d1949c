"""Steps are ordered by all the SQL that they run, and that order never stops a deploy."""

import pytest

from piste import Changes, Load, Pending, Sql, SqlView, Transform
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.contract.task_bodies import description_in
from piste.declare.pipelines.pipeline import Pipeline
from piste.sql.table_access import access_of


def described(*steps, **options):
    (tasks,) = compile_pipeline(Pipeline("shop", steps=steps, database="DB", **options), "owner").graphs
    found = (description_in(task.body) for task in tasks.values())
    return {each.step: each for each in found if each and each.declared}


def parents(*steps, **options):
    return {name: each.declared.after for name, each in described(*steps, **options).items() if each.declared.after}


def load(**options):
    return Load("raw.a", files="a.csv", columns={"id": "int", "n": "int"}, **options)


@pytest.mark.parametrize(
    ("sql", "reads", "writes"),
    [
        ("insert overwrite into s.t (a, b) select a, b from s.a x, s.b y join s.c using (k, l)", "A B C", "T"),
        ("insert first when a > 1 then into s.t else into s.u (a) values (a) select a from s.a", "A", "T U"),
        ("update s.t set a = 1, b = 2 from s.a where t.a is distinct from a.x", "A", "T"),
        ("delete from s.t using s.a, (select 1 from s.b) where true", "A B", "T"),
        ("merge into s.t using s.a on true when matched then update set a = 1, t.b = 2", "A", "T"),
        ("truncate table if exists s.t", "", "T"),
        ("create or replace table s.t as with c as (select 1 from s.a) select * from c", "A", "T"),
        ("create view if not exists s.t as select 1 from (s.a join s.b) order by a.x, b.x", "A B", "T"),
        ("create table s.t clone s.a", "A", "T"),
        ("alter table s.t swap with s.u", "", "T U"),
        ("copy into s.t from @s.files", "", "T"),
        ("copy into @s.files from s.a", "A", ""),
        ("begin let n := (select 1 from s.a); if (n > 0) then delete from s.t; end if; end", "A", "T"),
        ("select trim(x), truncate(x), v:from from identifier('s.a'), lateral flatten(v), table(s.f(1))", "A", ""),
        ("select 'insert into s.t' -- from s.a", "", ""),
    ],
)
def test_what_a_statement_reads_and_writes(sql, reads, writes):
    found = access_of(sql)
    assert (found.reads, found.writes) == tuple({("S", name) for name in names.split()} for names in (reads, writes))


def test_a_sql_step_stands_between_what_it_reads_and_its_readers():
    steps = Transform("mart.n", "select * from s.t"), Sql("fill", "insert into db.s.t select * from raw.a"), load()
    assert parents(*steps) == {"mart.n": ["fill"], "fill": ["raw.a"]}
    declared = described(*steps)["fill"].declared
    assert (declared.reads, declared.writes) == (["RAW.A"], ["S.T"])


def test_hooks_and_computed_columns_count():
    rates = Transform("s.rates", "select 1 as n", post_sql="insert into s.log select 1")
    steps = load(computed={"n": "(select max(n) from s.rates)"}), Transform("mart.log", "select * from s.log"), rates
    assert parents(*steps) == {"raw.a": ["s.rates"], "mart.log": ["s.rates"]}
    assert described(*steps)["s.rates"].declared.writes == ["S.RATES", "S.LOG"]


def test_a_write_is_followed_through_views_and_streams():
    steps = (
        SqlView("s.v", "select * from s.t"),
        Sql("fill", "insert into s.t select 1", after=["s.v"]),
        Transform("mart.n", "select * from s.v"),
        Sql("drain", "insert into s.u select id from s.news"),
    )
    expected = {"fill": ["s.v"], "mart.n": ["fill", "s.v"], "drain": ["fill"]}
    assert parents(*steps, streams=[Changes("s.news", of="s.t")]) == expected


def test_an_inferred_edge_gives_way_to_after():
    steps = Transform("mart.n", "select * from s.t"), Sql("mid", "select 1", after=["mart.n"])
    late = Sql("late", "insert into s.t select 1", after=["mid"])
    assert parents(*steps, late) == {"mid": ["mart.n"], "late": ["mid"]}


def test_a_reader_does_not_wait_for_a_later_step_that_only_clears():
    reader, clear = Transform("mart.n", "select * from s.t"), Sql("clear", "truncate table s.t")
    assert parents(reader, clear) == {}
    assert parents(clear, reader) == {"mart.n": ["clear"]}


def test_steps_that_read_each_other_keep_the_order_of_the_list():
    one, two = Sql("one", "insert into s.a select * from s.b"), Sql("two", "insert into s.b select * from s.a")
    assert (parents(one, two), parents(two, one)) == ({"two": ["one"]}, {"one": ["two"]})


def test_an_inferred_edge_makes_no_step_idle():
    log = described(load(preload=Pending()), Sql("log", "insert into s.log select count(*) from raw.a"))["log"]
    assert (log.declared.after, log.idle_with) == (["raw.a"], [])
