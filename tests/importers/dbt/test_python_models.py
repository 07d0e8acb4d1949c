"""Python models that fail, change or cannot run. test_against_dbt.py compares their tables with dbt's."""

import re

import pytest

from piste import Column, DeclarationError, Pipeline, Transform
from tests.importers.dbt.test_manifests import node, problems
from tests.support.pipelines import record

pytestmark = pytest.mark.local_only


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
