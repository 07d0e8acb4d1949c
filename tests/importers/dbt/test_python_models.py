"""Piste and the real dbt build the same Python models, and a seed that is too large for a task's body."""

import json
import re
from decimal import Decimal

import pytest

from piste import Column, DeclarationError, Pipeline, Transform
from piste.importers import dbt
from tests.importers.dbt.shop import PYTHON, SOURCES, dbt_in
from tests.importers.dbt.test_manifests import node, problems
from tests.support.pipelines import record

pytestmark = pytest.mark.local_only

MODELS = {
    "large_orders": """
from snowflake.snowpark.functions import udf
from snowflake.snowpark.types import FloatType, StringType

def model(dbt, session):
    dbt.config(materialized="incremental", unique_key="id")
    size = udf(lambda total: "large" if total > 10 else "small", return_type=StringType(), input_types=[FloatType()])
    orders = dbt.source("raw", "orders")
    if dbt.is_incremental:
        orders = orders.filter(f"updated > (select max(updated) from {dbt.this})")
    return orders.select("id", "total", "updated", size("total").alias("size"))
""",
    "sizes": """
def model(dbt, session):
    dbt.config(materialized="table", packages=["pandas"], unit="pieces")
    session.use_schema("raw")
    sizes = dbt.ref("large_orders").to_pandas().groupby("SIZE", as_index=False).agg(ORDERS=("ID", "count"))
    return sizes.assign(unit=dbt.config.get("unit"), made=dbt.this.identifier.lower(), again=dbt.is_incremental)
""",
}


CELLS = [
    '1,"1,000",2024-01-31,2024-01-31T10:00:00, True,"a ""b"", \\N",007',
    '2,2.5%,,,false," é\nx\\",',
    "null,,,,,\\N",
    "",
    ",,,,,",
]
SEED = "\n".join(["id,amount,day,moment,flag,note,code", *CELLS * 100])
ROUNDS = [
    "insert into raw.orders values (1, 1, 'paid', 5, '2031-01-01'), (2, 1, 'paid', 20, '2031-01-01')",
    "update raw.orders set total = 14 - id * 1.5, updated = iff(id = 1, '2031-01-02', updated)",  # 2 is not seen again
]
TABLES = ("large_orders", "sizes", "many")


def contents(cursor):
    found = {name: sorted(cursor.execute(f"select * from mart.{name}").fetchall(), key=repr) for name in TABLES}
    return found | {"types": [row[:2] for row in cursor.execute("describe table mart.many")]}


@pytest.mark.tool
def test_python_models_and_a_large_seed_give_the_tables_that_dbt_builds(account, database, connect, deploy, tmp_path):
    if not PYTHON.exists():
        pytest.skip("needs dbt; run `make .venv/dbt/.installed`")
    theirs, ours, expected, shop = connect().cursor(), connect().cursor(), [], tmp_path / "shop"
    for statement in (f"create database {database}_DEV", *SOURCES):
        theirs.execute(statement)
    with dbt_in(shop, account, f"{database}_DEV") as run_dbt:
        for name, code in MODELS.items():
            (shop / f"models/{name}.py").write_text(code)
        (shop / "seeds/many.csv").write_text(SEED)
        (shop / "seeds/many.yml").write_text("seeds: [{name: many, config: {column_types: {code: varchar(3)}}}]")
        for statement in ROUNDS:
            theirs.execute(statement)
            run_dbt("build", "--select", *TABLES)
            expected.append(contents(theirs))
    theirs.execute(f"drop database {database}_DEV")

    nodes = json.loads((shop / "target/manifest.json").read_text())["nodes"].values()
    others = [each["unique_id"] for each in nodes if each["config"]["enabled"] and each["name"] not in TABLES]
    steps = dbt.read(shop, skip=others).steps
    for statement in SOURCES:
        ours.execute(statement)
    deployed = deploy(*steps)
    for statement, tables in zip(ROUNDS, expected, strict=True):
        ours.execute(statement)
        run = deployed.run()
        assert (run.error, contents(ours)) == (None, tables)
    assert tables["large_orders"][0][:2] == (1, Decimal("12.5"))
    assert tables["large_orders"][1][:2] == (2, 20)
    assert tables["sizes"] == [("large", 2, "pieces", "sizes", False)]
    assert len(tables["many"]) == 500
    assert run.outcomes["MART.MANY"] == "skipped"

    deployed.rebuild("mart.large_orders")
    assert deployed.sql("select total from mart.large_orders where id = 2") == [(11,)]


def model(name, body, refs=None, **fields):
    added = f"# This part is user provided model code\nrefs = {refs or {}}\nsources = {{}}"
    return node(name, f"def model(dbt, session):\n    {body}\n{added}", language="python", **fields)


def test_a_models_error_names_its_line_and_leaves_the_table(read, deploy):
    body = "rows = dbt.ref('a')\n    return rows.limit(1 // rows.count())"
    steps = read(node("a", "select 1 as id from raw_rows"), model("py", body, {"a": "dev.mart.a"}, after=["a"]))
    shop = deploy(*steps.values())
    shop.connection.execute_string("create schema if not exists mart; create table mart.raw_rows as select 1 as id")
    assert shop.run().error is None
    shop.sql("delete from mart.raw_rows")
    assert "ZeroDivisionError: integer division or modulo by zero (dbt_models/py.py, line 3)" in shop.run().error
    assert shop.rows("mart.py") == [(1,)]


def test_a_model_may_not_copy_a_masked_column_unnoticed(read):
    masked = Transform("mart.a", "select 'x' as email", columns={"email": Column("string", mask="db.policies.hide")})
    steps = [masked, *read(model("py", "return dbt.ref('a')", {"a": "dev.mart.a"})).values()]
    with pytest.raises(DeclarationError, match=r"comes from MART\.A\.EMAIL, which is masked"):
        record(lambda: Pipeline("shop", steps=steps, database="DB").handle)


def test_only_a_change_of_the_code_is_a_change_of_logic(read):
    bodies = ("return session.range(1)", "return session.range( 1 )  # one", "return session.range(2)")
    first, commented, other = (read(model("py", body))["MART.PY"].sql for body in bodies)
    assert first == commented != other


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (model("py", "return ("), "is not Python"),
        (model("py", "pass", {"a": "__dbt__cte__a"}), "reads the ephemeral model a"),
        (model("py", "pass", config={"materialized": "view"}), "language: 'python' does not carry over"),
        (model("py", "pass", config={"materialized": "incremental", "overwrite_columns": ["a"]}), "only in SQL"),
        (model("py", "pass", config={"secrets": {"key": "a.b"}}), "secrets"),
        (model("py", "pass", config={"python_version": "three"}), "python_version"),
    ],
)
def test_a_model_that_cannot_run_is_refused_with_its_file(read, entry, message):
    assert re.search(rf"models/py.sql: py.*{message}", problems(read, entry))
