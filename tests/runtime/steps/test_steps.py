from decimal import Decimal

import pytest

from piste import Append, Changes, HasData, Load, Overwrite, Python, Returned, Sql, Transform, Upsert


@pytest.fixture
def source(sql):
    sql("create table public.source (id int, name varchar(3), amount number(5,2))")
    sql("insert into public.source values (1, 'Ann', 1.5), (2, 'Bo', 2)")


def test_a_transform_makes_its_table_and_then_replaces_the_rows(deploy, source):
    shop = deploy(Transform("mart.names", "select id, name, amount * 2 as twice from public.source -- all of them"))
    shop.run()
    shop.sql("delete from public.source where id = 1")
    shop.run()
    assert shop.rows("mart.names") == [(2, "Bo", Decimal(4))]
    assert shop.last_audit("rows_inserted, rows_deleted", "mart.names") == (1, 2)


def test_an_overwrite_may_read_its_own_table(deploy):
    query = "select nvl(max(n), 0) + 1 as n from mart.counter"
    shop = deploy(Transform("mart.counter", query, columns={"n": "int"}))
    shop.run()
    shop.run()
    assert shop.rows("mart.counter") == [(2,)]


def test_an_upsert_refuses_to_choose_between_rows_of_a_query(direct, source):
    shop = direct(Transform("mart.names", "select * from public.source", write=Upsert("id")))
    shop.sql("insert into public.source values (2, 'Bo', 2), (null, 'Cy', 3)")
    assert [shop.run().error, shop.run().error] == [None, None]
    assert shop.sql("select count(*) from mart.names") == [(3,)]
    shop.sql("insert into public.source values (2, 'Bob', 2)")
    assert "rows for one (ID) agree failed once, as in ID=2" in shop.run().error


def test_a_transform_never_writes_to_a_table_that_it_did_not_make(direct, sql):
    shop = direct(Transform("public.late", "select 9 as id"))
    sql("create table public.late as select 1 as id")
    assert "this stack did not make it" in shop.run().error
    assert shop.rows("public.late") == [(1,)]
    assert direct(Transform("public.late", "select 9 as id", write=Overwrite(), adopt=True)).run().error is None
    assert shop.rows("public.late") == [(9,)]


def test_a_new_column_is_added_and_a_lost_one_is_kept_until_consent(direct):
    direct(Transform("mart.t", "select 1 as a", write=Append())).run()
    direct(Transform("mart.t", "select 'x' as b, 2 as a", write=Append())).run()
    shop = direct(Transform("mart.t", "select * from (select 3 as a)", write=Append()))
    assert shop.run().error is None
    assert "kept B in MART.T" in shop.last_audit("details:warnings", "mart.t")[0]
    assert shop.rows("mart.t") == [(1, None), (2, "x"), (3, None)]
    direct(Transform("mart.t", "select 3 as a", write=Append(), allow_data_loss=True)).run()
    assert shop.rows("mart.t") == [(1,), (2,), (3,), (3,)]


def test_a_stream_is_consumed_with_the_write_and_its_condition_skips_the_step(deploy):
    orders = Load("raw.orders", files="*.csv", columns={"id": "int"})
    new = Changes("raw.new_orders", of=orders, append_only=True)
    log = Transform("mart.log", "select id from raw.new_orders", write=Append(), when=HasData(new))
    shop = deploy(orders, log, Sql("below", "select 1", after=log))
    shop.load("1.csv", "id\n1\n")
    assert shop.start(force=True).result().outcomes == {
        "raw.orders": "succeeded",
        "mart.log": "skipped",
        "below": "not run",
    }
    assert (shop.rows("mart.log"), shop.rows("raw.new_orders")) == ([(1,)], [])


def test_conditions_read_what_sql_and_python_steps_return(deploy, source, tmp_path):
    module = tmp_path / "job.py"
    module.write_text("def main(session):\n    return session.table('public.source').count() > 1\n")
    count, job = Sql("count", "select count(*) from public.source"), Python("job", module)
    shop = deploy(
        *(count, job, Sql("own", "call system$set_return_value('mine')")),
        Sql("yes", "select 1", when=Returned(count, above=1) & Returned(job) & Returned("own", equals="mine")),
        Sql("no", "select 1", when=Returned(count, equals=3) | ~Returned(job)),
    )
    assert shop.run().outcomes == dict.fromkeys(["count", "job", "own", "yes"], "succeeded") | {"no": "skipped"}


def test_several_dml_statements_are_counted_together(direct, source):
    script = "insert into public.source (id) values (3);\nupdate public.source set id = id + 10;"
    shop = direct(Sql("both", script))
    shop.run()
    assert shop.last_audit("rows_inserted, rows_updated", "both") == (1, 3)
    assert [row[0] for row in shop.rows("public.source")] == [11, 12, 13]


def test_a_python_error_gives_the_exception_and_the_users_line(deploy, tmp_path):
    package = tmp_path / "jobs"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "rates.py").write_text("import json\n\ndef fetch(session):\n    json.loads('nope')\n")
    result = deploy(Python("rates", package, handler="rates.fetch")).run()
    assert result.error == (
        "rates: json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0) (jobs/rates.py, line 4)"
    )


def test_two_pipelines_can_share_a_schema(deploy):
    first = deploy(Sql("report", "select 1"), name="first", schema="etl")
    second = deploy(Sql("report", "select 1 / 0"), name="second", schema="etl")
    assert first.run().outcomes == {"report": "succeeded"}
    assert second.run().outcomes == {"report": "failed"}


def test_a_python_handler_with_a_second_argument_gets_the_runs_values(deploy, tmp_path):
    module = tmp_path / "job.py"
    module.write_text(
        "from datetime import datetime\n"
        "def main(session, run):\n"
        "    return f\"{run['region']} {datetime.fromisoformat(run['window_start']).timestamp()}\"\n"
    )
    shop = deploy(Python("job", module), parameters={"region": "o'hare"})
    shop.run()
    assert shop.last_audit("details:value::string", "job") == ("o'hare 0.0",)


def test_a_step_that_reads_a_stream_which_was_not_listed_says_where_to_list_it(deploy):
    orders = Load("raw.orders", files="*.csv", columns={"id": "int"})
    shop = deploy(orders, Transform("mart.log", "select id from raw.new_orders", write=Append()))
    assert "is in the pipeline's steps= or streams=" in shop.run().error
