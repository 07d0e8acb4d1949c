import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from snowflake.connector.errors import ProgrammingError


@pytest.fixture
def other(connect, sql):
    """A second session, and a table T holding 1."""
    sql("create table t as select 1::int n")
    connection = connect()
    return lambda text: connection.cursor().execute(text).fetchall()


def numbers(run):
    return [n for (n,) in run("select n from t order by n")]


def test_ddl_commits_and_truncate_does_not(sql, other):
    for statement in ("begin", "insert into t values (2)", "create table u (n int)", "rollback"):
        sql(statement)
    for statement in ("begin", "truncate table t", "rollback"):
        sql(statement)
    assert numbers(other) == [1, 2]


def test_a_failed_statement_undoes_only_itself(sql, other):
    for statement in ("begin", "insert into t values (2)", "begin"):
        sql(statement)
    with pytest.raises(ProgrammingError):
        sql("insert into t select $1::int from values ('3'), ('x')")
    sql("commit")
    assert numbers(other) == [1, 2]


def test_each_statement_sees_what_was_committed_before_it(sql, other):
    sql("begin")
    sql("update t set n = 10")
    other("insert into t values (2)")
    assert (numbers(sql), numbers(other)) == ([2, 10], [1, 2])
    sql("commit")
    assert numbers(other) == [2, 10]


def test_updates_wait_for_each_other(sql, other):
    sql("begin")
    sql("update t set n = n + 1")
    other("alter session set lock_timeout = 0")
    with pytest.raises(ProgrammingError, match="000625"):
        other("delete from t")
    other("alter session unset lock_timeout")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(other, "update t set n = n * 10")
        sql("commit")
        waiting.result()
    assert numbers(sql) == [20]


def test_concurrent_transactions_lose_nothing(sql, connect, other):
    sql("create table audit (worker int)")

    def work(worker):
        cursor = connect().cursor()
        for _ in range(3):
            for statement in ("begin", f"insert into audit values ({worker})", "update t set n = n + 1", "commit"):
                cursor.execute(statement)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert (sql("select count(*) from audit"), numbers(sql)) == ([(18,)], [19])


def test_one_transaction_spans_databases_and_temporary_tables(sql, other, database):
    sql("create temporary table mine (n int)")
    sql(f"create database {database}_2")
    try:
        sql("create table u (n int)")
        sql("begin")
        for table in ("u", f"{database}.public.t", f"{database}.public.mine"):
            sql(f"insert into {table} values (5)")
        sql("commit")
        assert (sql(f"select * from u, {database}.public.mine"), numbers(other)) == ([(5, 5)], [1, 5])
    finally:
        sql(f"drop database {database}_2")


@pytest.mark.local_only
def test_a_login_may_give_autocommit_as_text(connect):
    connection = connect(session_parameters={"AUTOCOMMIT": "false"})
    assert connection.cursor().execute("show parameters like 'autocommit'").fetchone()[1] == "false"


def test_closing_without_autocommit_rolls_back(connect, other):
    connection = connect(autocommit=False)
    connection.cursor().execute("delete from t")
    connection.close()
    assert other("update t set n = 2") == [(1, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_random_transactions_and_a_stream_agree_with_a_model(sql, other, seed):
    choose = random.Random(seed)
    sql("create table replica as select * from t")
    sql("create stream s on table t")
    committed, fresh = [1], iter(range(2, 1000))
    for _ in range(5):
        rows = list(committed)
        sql("begin")
        for _ in range(4):
            old, new = choose.choice([*rows, 0]), next(fresh)
            statement, rows = choose.choice(
                [
                    (f"insert into t values ({new})", [*rows, new]),
                    (f"update t set n = {new} where n = {old}", [new if n == old else n for n in rows]),
                    (f"delete from t where n = {old}", [n for n in rows if n != old]),
                ]
            )
            sql(statement)
        assert (numbers(sql), numbers(other)) == (sorted(rows), sorted(committed))
        ending, committed = choose.choice([("commit", rows), ("commit", rows), ("rollback", committed)])
        sql(ending)
        sql("""merge into replica r using s on r.n = s.n
               when matched and metadata$action = 'DELETE' then delete when not matched then insert values (s.n)""")
        assert [n for (n,) in sql("select n from replica order by n")] == sorted(committed)
