"""A pipeline's life through the real Pulumi CLI."""

import json
from decimal import Decimal

import pytest

PROGRAM = """
orders = Load("raw.orders", files="orders_*.csv", write=Upsert(key=["id"]),
              columns={"id": "int", "customer": "string", "total": "number(12,2)"})
value = Transform("mart.value", "select customer, sum(total) as spent from raw.orders group by customer")
Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, steps=[orders, value])
"""
TOTALS = [("lodge", Decimal("15.25")), ("school", Decimal("7.00"))]


def test_up_put_run_reject_and_destroy(project, sql):
    project.write_program(PROGRAM)
    assert project.up().keys() == {"create"}

    project.write("it's day 1/orders_[1].csv", "id,customer,total\n1,lodge,10.00\n2,school,7\n3,lodge,5.25\n")
    project.write("notes [red].txt", "not for any load")
    put = project.piste("put", "shop", "it's day 1", "notes [red].txt")
    assert "no load takes notes [red].txt" in put.stderr
    assert "raw.orders takes orders_*.csv" in put.stderr
    run = project.piste("run", "shop", "--stack", "test")
    assert [line.split()[:2] for line in run.stdout.splitlines()[:2]] == [["✓", "raw.orders"], ["✓", "mart.value"]]
    assert "1 file, 3 inserted" in run.stdout
    assert "notes [red].txt stays in the incoming area" in run.stderr
    assert sql("select * from mart.value order by 1") == TOTALS

    assert project.up() == {}

    project.piste("put", "shop", project.write("orders_2.csv", "id,customer,total\n4,lodge,1\n5,lodge,lots\n"))
    failed = project.piste("run", "shop", check=False)
    assert failed.returncode == 1
    assert "orders_2.csv was rejected: line 3" in failed.stderr
    assert "lots" in failed.stderr
    assert ["·", "mart.value", "not", "run"] in [line.split() for line in failed.stdout.splitlines()]
    assert "Traceback" not in failed.output
    assert sql("select id from raw.orders order by 1") == [(1,), (2,), (3,)]
    assert sql("select count(*) from piste_shop.audit where step = 'mart.value'") == [(1,)]

    mistyped = project.piste("run", "shopp", check=False)
    assert (mistyped.returncode, mistyped.output) == (
        1,
        "error: the stack has no pipeline 'shopp'; did you mean 'shop'?\n",
    )

    destroyed = project.pulumi("destroy", "--yes", "--skip-preview").output
    assert any("kept" in line.lower() and "RAW.ORDERS" in line for line in destroyed.splitlines()), destroyed
    assert sql("select * from mart.value order by 1") == TOTALS
    assert sql("select count(*) from raw.orders") == [(3,)]
    assert sql(f"show tasks in database {project.database}") == []


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ('Transform("m.a", "select * from m.b"), Transform("m.b", "select * from m.a")', "m.a → m.b → m.a"),
        ('Transform("m.a", "select 1 as x\\nfrom m.b where (")', "line 2"),
        ('Load("r.a", files="*.csv", columns={"id": "int"}, write=Upsert(key=["idd"]))', "idd"),
    ],
    ids=["cycle", "sql", "key"],
)
def test_a_bad_declaration_fails_in_preview_before_any_statement(project, sql, steps, message):
    history = "select count(*) from table(information_schema.query_history(result_limit => 10000)) "
    history += f"where query_text ilike '%{project.database}%' and query_text not ilike '%query_history%'"
    before = sql(history)
    project.write_program(f'Pipeline("p", database=DATABASE, warehouse=WAREHOUSE, steps=[{steps}])')
    done = project.pulumi("preview", check=False)
    assert done.returncode != 0
    assert message in done.output
    assert "Traceback" not in done.output
    assert sql(history) == before


@pytest.mark.cold_start
def test_a_preview_imports_neither_snowpark_nor_the_connector(project):
    project.write_program(PROGRAM)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"  # the program and the plugin both inherit it
    diagnostics = json.loads(project.pulumi("preview", "--json").stdout)["diagnostics"]
    imported = {line.rpartition("|")[2].strip() for entry in diagnostics for line in entry["message"].splitlines()}
    assert {"piste.compile.pipelines.pipeline", "piste.provider.server"} <= imported
    assert not imported & {"snowflake.snowpark", "snowflake.connector"}
