from datetime import UTC, datetime, timedelta

import pytest
from snowflake.connector import DictCursor
from snowflake.connector.errors import ProgrammingError


@pytest.fixture
def changes(sql):
    """Reads a stream, by default S on a table T that held one row before it."""
    sql("create table t (k int, v string)")
    sql("insert into t values (1, 'a')")
    sql("create table sink (k int)")
    sql("create stream s on table t")
    return lambda name="s": sql(f"select k, v, metadata$action, metadata$isupdate from {name} order by 1, 2")


def test_only_committed_dml_moves_the_offset(sql, changes):
    assert changes() == []
    sql("insert into t values (2, 'b')")
    for statement in ("select * from s", "begin", "insert into sink select k from s", "rollback"):
        sql(statement)
    assert changes() == [(2, "b", "INSERT", False)]
    sql("insert into sink select k from s where 0 = 1")
    assert changes() == []


def test_an_offset_is_told_as_the_time_of_the_last_version_before_it(sql, changes):
    asked = "select system$stream_get_table_timestamp('s')"
    sql("insert into t values (2, 'b')")
    sql("insert into sink select k from s")
    [(offset,)] = sql(asked)
    sql("insert into t values (3, 'c')")
    assert sql(asked) == [(offset,)]
    assert sql(f"select k from t at (timestamp => to_timestamp_ltz({offset}, 9)) order by 1") == [(1,), (2,)]
    sql("create view v as select k from t")
    sql("create stream on_view on view v")
    with pytest.raises(ProgrammingError, match="view"):
        sql("select system$stream_get_table_timestamp('on_view')")


def test_a_transaction_sees_changes_up_to_its_start(sql, connect, changes):
    sql("insert into t values (2, 'b')")
    sql("begin")
    sql("insert into sink select k from s")
    connect().cursor().execute("insert into t values (3, 'c')")
    assert changes() == [(2, "b", "INSERT", False)]
    sql("commit")
    assert changes() == [(3, "c", "INSERT", False)]


def test_changes_are_netted_unless_append_only(sql, changes):
    sql("create stream appended on table t append_only = true")
    sql("insert into t values (2, 'b')")
    sql("delete from t where k = 2")
    assert (changes(), sql("select system$stream_has_data('s')")) == ([], [(True,)])
    sql("update t set v = 'z'")
    assert changes() == [(1, "a", "DELETE", True), (1, "z", "INSERT", True)]
    assert sql("select count(distinct metadata$row_id) from s") == [(1,)]
    sql("create table copied as select k from s")
    sql("truncate table t")
    assert changes("appended") == [(2, "b", "INSERT", False)]
    sql("insert into sink select k from appended")
    assert sql("select system$stream_has_data('appended')") == [(False,)]


def test_initial_rows_come_first_and_alone(sql, changes):
    sql("create stream initial on table t show_initial_rows = true")
    sql("insert into t values (2, 'b')")
    sql("delete from t where k = 1")
    assert changes("initial") == [(1, "a", "INSERT", False)]
    sql("insert into sink select k from initial")
    assert changes("initial") == [(1, "a", "DELETE", False), (2, "b", "INSERT", False)]


def test_replacing_a_stream_loses_its_offset_unless_asked(sql, changes):
    sql("insert into t values (2, 'b')")
    sql("create or replace stream s on table t at (stream => 's')")
    sql("create or alter stream s on table t comment = 'kept'")
    assert len(changes()) == 1
    sql("create or replace stream s on table t")
    assert changes() == []


def test_a_clone_has_the_offset_and_outlives_the_original(sql):
    sql("create table source (id int)")
    sql("create stream original on table source comment = 'why'")
    sql("insert into source values (1)")
    sql("create stream copied clone original copy grants")
    sql("drop stream original")
    sql("insert into source values (2)")
    assert sql("select id from copied order by id") == [(1,), (2,)]
    assert "why" in sql("show streams like 'COPIED'")[0]


def test_show_streams(sql, connect, changes):
    sql("alter stream s set comment = 'c'")
    cursor = connect().cursor(DictCursor)
    [shown] = cursor.execute("show streams").fetchall()
    assert (shown["comment"], shown["stale"], shown["mode"]) == ("c", "false", "DEFAULT")
    assert abs(shown["stale_after"] - datetime.now(UTC) - timedelta(days=14)) < timedelta(hours=1)
    assert cursor.execute("show tables like 't'").fetchone()["change_tracking"] == "ON"


def test_a_stream_follows_its_table_but_not_a_successor(sql, changes):
    sql("alter table t rename to u")
    sql("alter table u add column w int")
    sql("insert into u values (2, 'b', 3)")
    assert sql("select w from s") == [(3,)]
    sql("create or replace table u (k int, v string)")
    with pytest.raises(ProgrammingError, match="dropped"):
        changes()


def test_streams_on_views(sql, changes):
    sql("create view joined as select k, v from t join sink using (k) where k < 5")
    sql("create stream on_view on view joined")
    sql("insert into sink values (1), (9)")
    assert changes("on_view") == [(1, "a", "INSERT", False)]
    sql("create table copied as select k from on_view")
    sql("update t set v = 'z'")
    assert changes("on_view") == [(1, "a", "DELETE", True), (1, "z", "INSERT", True)]
    sql("create view grouped as select k from t group by k")
    with pytest.raises(ProgrammingError, match="not supported"):
        sql("create stream refused on view grouped")


def test_a_transaction_does_not_see_a_refresh_that_came_after_its_start(sql, connect, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    sql("create stage files directory = (enable = true)")
    sql("create stream s on stage files")
    sql(f"put 'file://{tmp_path}/a.csv' @files auto_compress = false")
    sql("begin")
    connect().cursor().execute("alter stage files refresh")
    assert sql("select relative_path from s") == []
    sql("commit")
    assert sql("select relative_path from s") == [("a.csv",)]


def test_a_stream_on_a_stage_sees_files_after_a_refresh(sql, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    sql("create stage files directory = (enable = true)")
    sql("create stream s on stage files")
    sql("create table sink (path string)")
    sql(f"put 'file://{tmp_path}/a.csv' @files auto_compress = false")
    assert sql("select system$stream_has_data('s')") == [(False,)]
    sql("alter stage files refresh")
    for statement in ("begin", "insert into sink select relative_path from s", "commit"):
        sql(statement)
    assert (sql("select * from sink"), sql("select * from s")) == ([("a.csv",)], [])
