"""A pipeline or a column that is renamed, and a step that moves, keep what they had."""

import pytest

from piste import Append, Column, Load, Pipeline, Sql, SqlView, Transform, Upsert
from piste.client.pipelines.graph import read_graphs
from tests.provider.test_deploy_events import Shop
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.stack import Killed, Refused, WatchedAccount
from tests.support.sweeps import some_of


@pytest.fixture
def shop(account, settings, database, connect):
    return Shop(account, settings, database, connect)


class Pipelines:
    """A stack of pipelines, each given as its steps."""

    def __init__(self, account, settings, database, connect):
        self.stack, self.account, self.connection = RecordedStack(settings, database), account, connect()

    def sql(self, text):
        return self.connection.cursor().execute(text).fetchall()

    def program(self, **pipelines):
        place = {"database": self.stack.database, "warehouse": self.account.warehouse}
        return record(lambda: [Pipeline(name, steps=steps, **place).handle for name, steps in pipelines.items()])

    def up(self, **pipelines):
        resources, handles = self.program(**pipelines)
        self.stack.up(*resources)
        return [Deployed(handle, self.connection) for handle in handles]


@pytest.fixture
def pipelines(account, settings, database, connect):
    return Pipelines(account, settings, database, connect)


def follow_alias(stack, former, name):
    """What Pulumi does with the alias of a component: its children are known under their new names."""
    stack.state = {urn.replace(f"::{former}-", f"::{name}-"): saved for urn, saved in stack.state.items()}


def kill_after(monkeypatch, words):
    """Kills the next deploy that sends a statement with these words, once that has run."""
    run = WatchedAccount.run

    def run_and_die(account, statements):
        run(account, statements)
        if any(words in statement for statement in statements):
            monkeypatch.setattr(WatchedAccount, "run", run)
            raise Killed

    monkeypatch.setattr(WatchedAccount, "run", run_and_die)


def roots(shop):
    tasks = shop.connection.cursor().execute(f"show tasks in database {shop.stack.database}")
    names = [column.name for column in tasks.description]
    rows = [dict(zip(names, row, strict=True)) for row in tasks]
    return {row["name"]: row["state"] for row in rows if row["name"].endswith("_GATE") or "DEPLOYING" in row["name"]}


@pytest.mark.long
@pytest.mark.parametrize("schema", some_of([None, "jobs"], ["jobs"], 0))  # the tests below have schemas of their own
def test_a_renamed_pipeline_keeps_its_audit_files_and_pause_and_a_revert_gives_them_back(shop, schema):
    store = shop.up(name="store", schema=schema)
    store.load("1.csv", "id\n1\n")
    store.put("2.csv", "id\n2\n")
    store.pause()
    follow_alias(shop.stack, "store", "shop")
    renamed = shop.up(renamed_from="store", schema=schema)
    assert roots(shop) == {"SHOP_GATE": "suspended"}
    assert not [warning for warning in shop.stack.warnings if warning.startswith("kept")]
    renamed.load("1.csv", "id\n1\n")
    assert renamed.rows("raw.a") == renamed.rows("mart.log") == [(1,), (2,)]
    shop.stack.assert_settled(*shop.program(renamed_from="store", schema=schema))

    renamed.put("3.csv", "id\n3\n")
    store = shop.up(name="store", schema=schema)
    assert roots(shop) == {"STORE_GATE": "suspended"}
    assert not [warning for warning in shop.stack.warnings if warning.startswith("kept")]
    store.load("2.csv", "id\n2\n")
    assert store.rows("raw.a") == store.rows("mart.log") == [(1,), (2,), (3,)]
    assert store.sql(f"select count(*) from {store.handle.layout.name('AUDIT')} where kind = 'run'") == [(3,)]
    assert store.sql("show schemas like 'PISTE_SHOP'") == []


def test_a_pipeline_s_rename_waits_for_its_run(shop):
    run, options = shop.start_and_block(name="store")
    renamed = shop.program(**options | {"name": "shop", "renamed_from": "store"})
    meanwhile = shop.up_beside_the_run(renamed, lambda: roots(shop))
    assert meanwhile["STORE_GATE"] == "suspended"
    assert "SHOP_GATE" not in meanwhile
    assert roots(shop) == {"SHOP_GATE": "started"}
    assert shop.pipeline.last_audit("run_id, outcome", None) == (run.id, "succeeded")
    assert shop.pipeline.rows("mart.log") == [(1,), (2,)]


@pytest.mark.long
def test_steps_that_move_to_another_pipeline_and_back_repeat_no_row(pipelines, tmp_path):
    pipelines.sql("create stage public.drop_box")
    pipelines.sql("create table public.copied (id int)")

    def deliver(number):
        (tmp_path / f"{number}.csv").write_text(f"id\n{number}\n")
        pipelines.sql(f"put file://{tmp_path}/{number}.csv @public.drop_box auto_compress = false")
        pipelines.sql(f"insert into public.events select {number}, current_timestamp()")

    pipelines.sql("create table public.events (id int, seen timestamp_ltz)")
    in_window = "select id from public.events where seen >= :window_start and seen < :window_end"
    steps = [
        Load("raw.a", files="*.csv", columns={"id": "int"}, stage="public.drop_box", keep_files=True),
        Transform("mart.log", in_window, write=Append()),
        Sql("copy", f"insert into public.copied {in_window}"),
    ]
    staying = [Sql("stays", "select 1")]
    programs = [{"store": steps}, {"shop": steps + staying}, {"shop": staying, "store": steps}]
    for number, program in enumerate(programs, 1):
        deliver(number)
        pipeline = pipelines.up(**program)[-1]
        assert pipeline.run().error is None
        expected = [(each,) for each in range(1, number + 1)]
        assert [pipeline.rows(table) for table in ("raw.a", "mart.log", "public.copied")] == [expected] * 3


def test_a_view_can_be_read_as_soon_as_its_table_is_renamed_and_renamed_back(pipelines):
    def steps(name, is_renamed=False):
        for schema, columns in {"derived": {}, "declared": {"n": "int"}}.items():
            former = f"{schema}.a" if is_renamed else None
            yield Transform(f"{schema}.{name}", "select 1 as n", columns=columns, renamed_from=former)
            yield SqlView(f"{schema}.v", f"select n from {schema}.{name}")

    pipelines.up(shop=[*steps("a")])[0].run()
    for program in (steps("b", is_renamed=True), steps("a")):
        pipelines.up(shop=[*program])
        assert pipelines.sql("select * from derived.v, declared.v") == [(1, 1)]


def test_a_step_that_moves_and_comes_back_knows_all_of_its_deletes(pipelines):
    pipelines.sql("create table public.batch (id int, at int)")
    step = Transform("mart.a", "select * from public.batch", write=Upsert("id", timestamp="at", delete_when="at = 5"))
    staying = [Sql("stays", "select 1")]
    for program, rows in [
        ({"store": [step]}, "(1, 5), (3, 1)"),
        ({"store": staying, "shop": [step]}, "(1, 4), (2, 5)"),
        ({"shop": staying, "store": [step]}, "(1, 4), (2, 4)"),
    ]:
        pipelines.sql(f"insert overwrite into public.batch values {rows}")
        pipeline = pipelines.up(**program)[-1]
        assert (pipeline.run().error, pipeline.rows("mart.a")) == (None, [(3, 1)])


def test_a_step_that_moves_cannot_start_to_overwrite_unasked(pipelines):
    staying, query = [Sql("stays", "select 1")], "select 1 as n"
    [store] = pipelines.up(store=[*staying, Transform("mart.log", query, write=Append())])
    store.run()
    for _ in range(2):  # the second time, no task tells of the former write
        with pytest.raises(Refused, match=r"overwrites the rows that earlier runs have gathered in MART\.LOG"):
            pipelines.up(store=staying, shop=[Transform("mart.log", query)])
    pipelines.up(store=staying, shop=[Transform("mart.log", query, allow_data_loss=True)])


def test_a_column_gets_its_name_back_when_a_killed_rename_is_undone(pipelines, monkeypatch):
    def step(kind, name, **renaming):
        column = Column("int", **renaming) if kind == "declared" else Column(**renaming)
        query = f"select 1 as {name}" if kind != "star" else "select * from public.source"
        return Transform(f"mart.{kind}", query, write=Append(), columns={name: column})

    steps = {kind: step(kind, "amount") for kind in ("declared", "derived", "star")}
    pipelines.sql("create table public.source as select 1 as amount")
    [shop] = pipelines.up(shop=[*steps.values()])
    shop.run()
    for kind in steps:
        kill_after(monkeypatch, "RENAME COLUMN")
        with pytest.raises(Killed):
            pipelines.up(shop=[*(steps | {kind: step(kind, "total", renamed_from="amount")}).values()])
        assert shop.sql(f"select total from mart.{kind}") == [(1,)]
        pipelines.up(shop=[*steps.values()])
        assert shop.sql(f"select *, amount from mart.{kind}") == [(1, 1)]


RENAMED_UPSTREAM = """
from datetime import timedelta

place = dict(database=DATABASE, warehouse=WAREHOUSE)
load = Load("raw.a", files="*.csv", columns=dict(id="int"))
changes = Changes("raw.new_a", of=load, append_only=True)
steps = [load, Transform("mart.log", "select id from raw.new_a", write=Append()), Python("greet", Path("greet.py"))]
first = Pipeline({}, steps=steps, streams=[changes], trigger=OnFiles(schedule=Cron("0 3 1 1 *")), **place)
count = Transform("mart.n", "select count(*) as n from mart.log")
upstream = [Upstream(first, max_age=timedelta(days=1))]
Pipeline("report", steps=[count], upstream=upstream, trigger=Cron("0 3 1 1 *"), **place)
"""


@pytest.mark.long
def test_pulumi_updates_a_renamed_pipeline_s_tables_and_its_downstream_goes_on(project, sql, connect):
    def deployed():
        handles = (each["outputs"]["handle"] for each in project.state() if each["type"].endswith(":Pipeline"))
        return {handle["name"]: Deployed(handle, connect()) for handle in handles}

    project.write("greet.py", "def main(session):\n    return 'hello'\n")
    project.write_program(RENAMED_UPSTREAM.format('"store"'))
    project.up()
    deployed()["store"].pause()
    names = [("store", "shop", '"shop", renamed_from="store"'), ("shop", "store", '"store"')]
    for number, (former, name, arguments) in enumerate(names, 1):
        project.write(f"files/{number}.csv", f"id\n{number}\n")
        project.piste("put", former, "files")  # with those that it has loaded
        project.write_program(RENAMED_UPSTREAM.format(arguments))
        changes = project.up()
        assert name == "store" or not changes.keys() & {"create", "delete"}
        streams = [row[1] for row in sql(f"show streams like 'SIGNAL%' in schema piste_{name}")]
        assert [sql(f"select system$stream_has_data('piste_{name}.{each}')") for each in streams] == [[(True,)]]
        pipelines = deployed()
        assert pipelines[name].run().error is None
        assert pipelines["report"].start(force=True).result().outcome == "succeeded"
        assert sql("select n from mart.n") == [(number,)]
    assert sql("show schemas like 'PISTE_SHOP'") == []
    assert sql("select count(*) from piste_store.audit where kind = 'run'") == [(2,)]
    assert "suspended" in sql("show tasks like 'STORE_GATE' in schema piste_store")[0]
    assert project.up() == {}


@pytest.mark.long
def test_a_chained_pipeline_s_killed_rename_can_be_undone_and_then_made(shop, monkeypatch):
    monkeypatch.setattr("piste.compile.pipelines.parts.MAX_TASKS", 3)
    shop.up(name="store").load("1.csv", "id\n1\n")
    before, after = shop.program(name="store"), shop.program(renamed_from="store")
    kill_after(monkeypatch, "POSITIONS RENAME TO")
    with pytest.raises(Killed):
        shop.stack.up(*after)
    assert roots(shop)["STORE_GATE"] == "suspended"
    shop.stack.up(*before)
    assert roots(shop) == {"STORE_GATE": "started"}
    renamed = shop.up(renamed_from="store")
    assert roots(shop) == {"SHOP_GATE": "started"}
    assert not [warning for warning in shop.stack.warnings if warning.startswith("kept")]
    shop.stack.assert_settled(*after)
    assert len(read_graphs(shop.connection, renamed.handle)) == 2
    renamed.load({"1.csv": "id\n1\n", "2.csv": "id\n2\n"})
    assert renamed.rows("mart.log") == [(1,), (2,)]
