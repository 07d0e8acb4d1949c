"""A deploy as a whole: beside a run, cut short, and undone."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from piste import Append, Changes, Cron, Load, Pipeline, Sql, Transform
from piste.client.pipelines.graph import read_graphs
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.stack import Killed, Refused, declare
from tests.support.sweeps import EXHAUSTIVE
from tests.support.waiting import wait_for

UNTIL_TOLD = """begin
  while ((select count(*) from public.signals where word = 'go') = 0) do
    call system$wait(200, 'MILLISECONDS');
  end while;
end"""
RENAMED = {"table": "landing.b", "stream": "landing.new_b", "log": "mart.journal"}


class Shop:
    """One pipeline of a load, a stream and its reader, under the names that are given."""

    def __init__(self, account, settings, database, connect):
        self.stack, self.account, self.connection = RecordedStack(settings, database), account, connect()

    def program(self, *more, table=None, stream=None, log=None, above=(), name="shop", **options):
        load = Load(table or "raw.a", files="*.csv", columns={"id": "int"}, renamed_from=table and "raw.a")
        changes = Changes(stream or "raw.new_a", of=load, append_only=True, renamed_from=stream and "raw.new_a")
        query = f"select id from {changes.name}"
        reader = Transform(log or "mart.log", query, write=Append(), renamed_from=log and "mart.log", after=above)
        options |= {"database": self.stack.database, "warehouse": self.account.warehouse}
        steps = [load, reader, *above, *more]
        resources, handle = record(
            lambda: Pipeline(name, steps=steps, streams=[changes], trigger=Cron("0 3 1 1 *"), **options).handle
        )
        self.pipeline = Deployed(handle, self.connection)
        return resources

    def up(self, *more, **options):
        self.stack.up(*self.program(*more, **options))
        return self.pipeline

    @property
    def state(self):
        [graph] = read_graphs(self.connection, self.pipeline.handle)
        notes = self.pipeline.sql(f"show tasks like 'PISTE_DEPLOYING%' in database {self.stack.database}")
        return graph.tasks[graph.root]["state"], len(notes)

    def start_and_block(self, *more, **options):
        """Leaves a run in flight above the stream's reader, with row 2 in the stream."""
        self.connection.cursor().execute("create table public.signals as select 'go'::string as word")
        options["above"] = [Sql("slow", UNTIL_TOLD)]
        shop = self.up(*more, **options)
        shop.feed("raw.a", "(1)")
        shop.sql("insert into raw.a values (2)")
        shop.sql("delete from public.signals")
        run = shop.start()
        self.await_step()
        return run, options

    def await_step(self):
        running = "select 1 from table(information_schema.task_history()) where name = 'SLOW' and state = 'EXECUTING'"
        while not self.pipeline.sql(running):
            self.pipeline.sql("call system$wait(300, 'MILLISECONDS')")

    def let_go(self):
        self.pipeline.sql("insert into public.signals values ('go')")

    def up_beside_the_run(self, program, look=lambda: None):
        """Lets the run go once the deploy waits for it. Gives what `look` saw just before."""
        self.stack.warnings = []
        with ThreadPoolExecutor(1) as pool:
            deploy = pool.submit(self.stack.up, *program)
            try:
                wait_for(lambda: self.stack.warnings or deploy.done())
                meanwhile = look()
            finally:
                self.let_go()
            deploy.result()
        return meanwhile


@pytest.fixture
def shop(account, settings, database, connect):
    return Shop(account, settings, database, connect)


@pytest.mark.long
def test_only_a_rename_waits_for_the_run_in_flight_and_one_that_gives_up_changes_nothing(shop):
    run, options = shop.start_and_block()
    try:
        shop.up(Sql("new", "select 1"), **options)
        assert shop.stack.warnings == []

        shop.stack.wait_seconds = 0
        with pytest.raises(Refused, match=r"had not ended after 0 s, so \S+RAW.A was left as it is.*runWaitSeconds"):
            shop.up(**RENAMED, **options)
        assert shop.state == ("started", 0)
    except BaseException:
        shop.let_go()
        raise

    shop.stack.wait_seconds = 120
    assert shop.up_beside_the_run(shop.program(log="mart.journal", **options), lambda: shop.state[0]) == "suspended"
    assert "waiting up to 120 s for the run of" in shop.stack.warnings[0]
    assert (run.result().outcome, shop.pipeline.rows("mart.journal")) == ("succeeded", [(1,), (2,)])
    shop.pipeline.feed("raw.a", "(3)")
    assert shop.pipeline.rows("mart.journal") == [(1,), (2,), (3,)]
    assert shop.pipeline.sql("show tables like 'log' in schema mart") == []
    assert shop.state == ("started", 0)


def test_a_removed_step_s_table_outlasts_the_run_that_writes_it(shop):
    kept_short = Transform("mart.gone", "select id from raw.a", allow_data_loss=True, after="slow")
    run, options = shop.start_and_block(kept_short)
    shop.up_beside_the_run(shop.program(**options))
    assert {step.name: step.outcome for step in run.result().steps}["mart.gone"] == "succeeded"
    assert shop.pipeline.sql("show tables like 'gone' in schema mart") == []


@pytest.mark.long
def test_a_reverted_rename_gives_everything_its_name_back(shop):
    shop.up().load("1.csv", "id\n1\n")
    shop.up(**RENAMED).load("2.csv", "id\n2\n")
    shop.pipeline.sql("insert into landing.b values (3)")
    assert shop.stack.preview(*shop.program())
    shop.up().load({"1.csv": "id\n1\n", "4.csv": "id\n4\n"})
    assert shop.pipeline.rows("raw.a") == shop.pipeline.rows("mart.log") == [(1,), (2,), (3,), (4,)]
    assert (
        shop.pipeline.sql("show tables in schema landing") == shop.pipeline.sql("show streams in schema landing") == []
    )
    assert shop.state == ("started", 0)
    shop.stack.assert_settled(*shop.program())


def test_a_stream_that_is_renamed_and_back_between_two_runs_has_lost_nothing(shop):
    shop.up().feed("raw.a", "(1)")
    shop.pipeline.sql("insert into raw.a values (2)")
    shop.up(stream="raw.newer")
    assert shop.up().status().problems == []
    shop.pipeline.feed("raw.a", "(3)")
    shop.pipeline.sql("comment on stream raw.new_a is 'From the catalog'")
    assert (shop.pipeline.rows("mart.log"), shop.pipeline.status().problems) == ([(1,), (2,), (3,)], [])


def test_a_reader_that_is_removed_and_comes_back_is_behind_until_its_table_is_filled_again(shop):
    shop.up().feed("raw.a", "(1)")
    load = Load("raw.a", files="*.csv", columns={"id": "int"})
    place = {"database": shop.stack.database, "warehouse": shop.account.warehouse}
    shop.stack.up(*record(lambda: Pipeline("shop", steps=[load], **place).handle)[0])
    shop.pipeline.sql("insert into raw.a values (2)")
    pipeline = shop.up()
    assert "piste rebuild shop mart.log" in pipeline.status().behind[0].reason
    pipeline.feed("raw.a", "(3)")
    assert "piste rebuild shop mart.log" in pipeline.status().behind[0].reason
    pipeline.sql("truncate table mart.log")
    assert pipeline.run().error is None
    assert (pipeline.rows("mart.log"), pipeline.status().problems) == ([(1,), (2,), (3,)], [])


def test_a_rename_is_reverted_though_a_comment_has_overwritten_the_marks(shop):
    shop.up().feed("raw.a", "(1)")
    shop.up(**RENAMED).sql("insert into landing.b values (2)")
    for name in ("table landing.b", "stream landing.new_b", "table mart.journal"):
        shop.pipeline.sql(f"comment on {name} is 'From the catalog'")
    shop.up().feed("raw.a", "(3)")
    assert shop.pipeline.rows("raw.a") == shop.pipeline.rows("mart.log") == [(1,), (2,), (3,)]
    assert shop.pipeline.sql("show tables in schema landing") == []


def test_a_graph_waits_for_the_deploy_that_failed_after_a_rename(shop):
    shop.up().feed("raw.a", "(1)")
    renamed = shop.program(**RENAMED)
    failing = declare("Stream", "raw.broken", database=shop.stack.database, on="raw.nothing")
    failing.fields["name"] = failing.name
    first_graph = next(place for place, each in enumerate(renamed) if each.kind == "TaskGraph")
    with pytest.raises(Refused, match="no table, view or stage"):
        shop.stack.up(*renamed[:first_graph], failing, *renamed[first_graph:])
    assert shop.state[0] == "suspended"
    shop.up().feed("raw.a", "(2)")
    assert shop.pipeline.rows("raw.a") == shop.pipeline.rows("mart.log") == [(1,), (2,)]
    assert shop.state == ("started", 0)


@pytest.mark.long
def test_a_killed_rename_converges_whether_it_is_undone_or_repeated(shop):
    shop.up().feed("raw.a", "(1)")
    before, after = shop.program(), shop.program(**RENAMED)
    both = [(before, ("raw.a", "mart.log")), (after, ("landing.b", "mart.journal"))]
    every = ((statements, then) for statements in itertools.count(1) for then in both)
    for statements, (program, tables) in every if EXHAUSTIVE else zip(itertools.count(2, 5), itertools.cycle(both)):
        try:
            shop.stack.up(*after, kill_after=statements)
            break
        except Killed:
            shop.stack.up(*program)
        assert [shop.pipeline.rows(name) for name in tables] == [[(1,)], [(1,)]], statements
        assert shop.state == ("started", 0), statements
        if program is after:
            shop.stack.up(*before)
    assert statements > 10


@pytest.mark.parametrize(("refreshes", "is_undone"), [(False, True), (True, True), (True, False)])
def test_a_revert_that_failed_half_way_can_be_undone_or_finished(stack, sql, refreshes, is_undone):
    orders = declare("Table", "raw.orders", columns={"id": "int"})
    renamed = orders.but(name="raw.archive", renamed_from="raw.orders")
    stack.up(orders)
    sql("insert into raw.orders values (1)")
    stack.up(renamed)
    with pytest.raises(Refused, match="no table, view or stage"):
        stack.up(orders, declare("Stream", "raw.broken", on="raw.nothing"))
    if refreshes:
        stack.refresh()
    for wanted in (renamed, orders) if is_undone else (orders,):
        stack.up(wanted)
        assert (sql(f"select * from {wanted.name}"), sql("show tasks in schema raw")) == ([(1,)], [])
    stack.assert_settled(orders)


def test_a_new_table_under_a_former_name_leaves_the_renamed_one_alone(stack, sql):
    orders = declare("Table", "raw.orders", columns={"id": "int"})
    stack.up(orders)
    sql("insert into raw.orders values (1)")
    stack.up(orders.but(name="raw.archive", renamed_from="raw.orders"))
    stack.up(orders, orders.but(name="raw.archive"))
    assert (sql("select * from raw.orders"), sql("select * from raw.archive")) == ([], [(1,)])
    stack.destroy()
    stack.up(orders)
    assert sql("select * from raw.archive") == [(1,)]


def test_a_deploy_with_no_change_sends_one_statement_and_a_preview_none(shop):
    program = shop.program()
    shop.stack.up(*program)
    assert (shop.stack.preview(*program), shop.stack.sent) == ({}, [])
    assert (shop.stack.up(*program), len(shop.stack.sent)) == ({}, 1)


def test_others_comments_stay_stop_nothing_and_let_no_other_stack_adopt_a_table(shop, settings):
    commenting = Transform("mart.n", "select count(*) as n from raw.a", post_sql="comment on table mart.n is 'Counts'")
    pipeline = shop.up(commenting)
    pipeline.feed("raw.a", "(1)")
    for name in ("table raw.a", "table mart.log", "stream raw.new_a"):
        pipeline.sql(f"comment on {name} is 'From the catalog'")
    pipeline.load("2.csv", "id\n2\n")
    shop.stack.assert_settled(*shop.program(commenting))
    shop.up(commenting, Transform("mart.more", "select 1 as n")).feed("raw.a", "(3)")
    assert (pipeline.rows("mart.log"), pipeline.rows("mart.n")) == ([(1,), (2,), (3,)], [(3,)])
    comments = "select comment from information_schema.tables where table_name in ('A', 'LOG', 'N') order by table_name"
    assert pipeline.sql(comments) == [("From the catalog",), ("From the catalog",), ("Counts",)]

    other = RecordedStack(settings, shop.stack.database, name="prod")
    for step in (
        Load("raw.a", files="*.csv", columns={"id": "int"}, adopt=True),
        Transform("mart.log", "select 1 as id", write=Append(), adopt=True),
    ):
        resources, _ = record(lambda step=step: Pipeline("rival", steps=[step], database=other.database).handle)
        with pytest.raises(Refused, match="the stack shop/dev manages it"):
            other.up(*resources)
