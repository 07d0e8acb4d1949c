"""Writes to the account's folder fail for a while. A limit on the size of files stands for a full disk."""

import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from snowflake.connector import DatabaseError

from piste import Sql, Transform
from piste.local.core.folder import Folder, connection_parameters
from piste.local.hosting import daemon

pytestmark = [
    pytest.mark.own_account,
    pytest.mark.local_only,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets another process's limits"),
]

CAUSE = "could not write to its folder"


class Served:
    warehouse = "LOCAL_WH"

    def __init__(self, path):
        self.folder = Folder(path)

    def connection_parameters(self):
        return connection_parameters(self.folder.settings())

    def limit(self, size=resource.RLIM_INFINITY):
        resource.prlimit(self.folder.holder()["pid"], resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    @contextmanager
    def full(self, size=1):
        self.limit(size)
        yield
        self.limit()


@pytest.fixture
def account(tmp_path):
    daemon.start(tmp_path / "account")
    yield Served(tmp_path / "account")
    daemon.stop(tmp_path / "account")


def wait_for_task(sql, name):
    states = f"select state from table(information_schema.task_history()) where name like '%{name}'"
    for _ in range(300):
        if sql(states) == [("EXECUTING",)]:
            return
        time.sleep(0.1)
    raise AssertionError(f"{name} never ran")


@pytest.mark.long
def test_piste_run_fails_with_the_cause_and_the_next_run_succeeds(account, deploy, cli, sql):
    pause = Sql("pause", "select system$wait(1)")
    shop = deploy(pause, Transform("mart.one", "select 1 as n", after=[pause]))
    piste = cli(shop)

    def fill():
        wait_for_task(sql, "PAUSE")
        account.limit(1)

    with ThreadPoolExecutor() as pool:
        filling = pool.submit(fill)
        failed = piste("run shop")
    filling.result()
    account.limit()
    assert failed.code != 0
    assert CAUSE in " ".join((failed.out + failed.err).split())
    assert piste("run shop").code == 0
    assert shop.rows("mart.one") == [(1,)]


def test_a_task_that_could_not_write_is_recorded_as_failed_once_there_is_room(account, sql):
    sql("create table t (n int)")
    sql("create task r warehouse = local_wh as insert into t values (1)")
    sql("execute task r await")
    with account.full(), pytest.raises(DatabaseError, match=CAUSE):
        sql("execute task r await")
    sql("execute task r await")
    runs = sql("select state, error_message from table(information_schema.task_history()) order by scheduled_time")
    assert [state for state, _ in runs] == ["SUCCEEDED", "FAILED", "SUCCEEDED"]
    assert CAUSE in runs[1][1]
    assert sql("select count(*) from t") == [(2,)]


def test_no_commit_is_lost_or_denied_when_the_data_file_cannot_grow(account, sql):
    sql("create table t (v string)")
    sql("create temporary table kept as select 1 n")
    insert = "insert into t select sha2(uuid_string()) || sha2(uuid_string()) from table(generator(rowcount => 20000))"
    committed = 0
    with account.full(20 * 2**20), pytest.raises(DatabaseError, match=CAUSE):
        while committed < 100:
            sql(insert)
            committed += 1
    sql(insert)
    assert sql("select count(*), max(n) from t, kept") == [((committed + 1) * 20000, 1)]
