"""The settings that describe a model's table."""

from datetime import timedelta

import pytest

from piste import Column
from tests.importers.dbt.test_manifests import node, problems

DOCS = {"persist_docs": {"relation": True, "columns": True}}
MERGE = {"materialized": "incremental", "unique_key": "id"}
MICROBATCH = MERGE | {
    "incremental_strategy": "microbatch",
    "event_time": "id",
    "batch_size": "day",
    "begin": "2024-01-01",
}
DYNAMIC = {"materialized": "dynamic_table", "target_lag": "2 Hours", "snowflake_warehouse": "local_wh"}


def columns(**fields):
    return {name: {"name": name} | each for name, each in fields.items()}


def test_an_ignored_setting_stays_out_and_dbts_default_leaves_a_table_permanent(read):
    config = DOCS | {"transient": True, "cluster_by": ["id"], "grants": {"select": "r"}, "query_tag": "x"}
    model = node("a", config=config, description="A", columns=columns(id={"description": "Key"}))
    step, plain = read(model)["MART.A"], read(node("a"))["MART.A"]
    assert (step.transient, list(step.cluster_by), step.comment) == (True, ["id"], "A")
    assert (step.properties.grants, step.session) == ({"SELECT": ["R"]}, {"QUERY_TAG": "x"})
    assert step.columns == {"ID": Column(comment="Key")}
    assert not plain.transient
    assert read(model, ignore=[f"a.{key}" for key in config])["MART.A"] == plain


@pytest.mark.parametrize(
    ("config", "fields", "message"),
    [
        (DOCS, {"compiled_code": "select * from t", "columns": columns(id={"description": "x"})}, ".persist_docs: "),
        ({"grants": {"all": ["r"]}}, {}, ".grants: "),
        ({"cluster_by": "id); drop table t --"}, {}, ".cluster_by: "),
        ({"contract": {"enforced": True}}, {}, ".contract: "),
        (DYNAMIC | {"target_lag": "downstream"}, {}, ": target_lag: "),
        (DYNAMIC | {"refresh_mode": "FULL"}, {}, ".refresh_mode: "),
        (DYNAMIC | {"transient": True}, {}, ".transient: "),
        (DYNAMIC | {"post-hook": [{"sql": "select 1"}]}, {}, ".post-hook: "),
        (MICROBATCH | {"full_refresh": True}, {}, ".full_refresh: "),
        (MICROBATCH, {"raw_code": "{{ model.batch.id }}"}, ".model.batch: "),
        (MICROBATCH | {"begin": "soon"}, {}, ": begin: "),
        (MICROBATCH | {"begin": "2000-01-01", "batch_size": "hour"}, {}, ": begin: is over 100,000 hours ago"),
        (MICROBATCH | {"event_time": "day"}, {}, ": Transform 'MART.A': "),
        (MERGE | {"incremental_predicates": ["1 = 1; drop table t"]}, {}, ": incremental_predicates: "),
        (MERGE | {"merge_update_columns": ["id"], "merge_exclude_columns": ["x"]}, {}, ": merge_exclude_columns: "),
        (MERGE | {"incremental_strategy": "insert_overwrite", "overwrite_columns": ["x"]}, {}, ": overwrite_columns: "),
    ],
)
def test_a_setting_that_would_differ_is_refused_by_file_and_key(read, config, fields, message):
    assert f"1 problem:\n  models/a.sql: a{message}" in problems(read, node("a", config=config, **fields))


def test_a_contracts_keys_are_refused_unless_ignored_and_its_model_keeps_its_rule_for_new_columns(read):
    def model(change):
        config = MERGE | {"contract": {"enforced": True}, "on_schema_change": change}
        key = {"data_type": "int", "constraints": [{"type": "not_null"}, {"type": "primary_key"}]}
        return node("a", config=config, columns=columns(id=key))

    assert "a.constraints: Piste declares no primary_key constraint" in problems(read, model("fail"))
    steps = [read(model(change), ignore=["constraints"])["MART.A"] for change in ("fail", "append_new_columns")]
    assert [step.on_schema_change for step in steps] == ["fail", "declared"]
    assert steps[0].columns["ID"].not_null


def test_columns_are_found_behind_a_last_select_of_all(read):
    sql = "with a as (select id, x as y from t), final as (select * from a) -- all\nselect * from final"
    documented = columns(y={"description": "Why"}, x={"description": "Gone"})
    assert read(node("a", sql, config=DOCS, columns=documented))["MART.A"].columns == {"Y": Column(comment="Why")}


def test_a_dynamic_table_is_made_and_tested(read, deploy, sql):
    config = DYNAMIC | DOCS | {"refresh_mode": "auto", "grants": {"select": ["public"]}}
    steps = read(
        node("a"),
        node("d", "select id from dev.mart.a", after=["a"], config=config, description="Fresh"),
        node("none", "select id from dev.mart.d", kind="test", after=["d"]),
    )
    assert steps["MART.D"].lag == timedelta(hours=2)
    shop = deploy(*steps.values())
    assert {step for step, outcome in shop.run().outcomes.items() if outcome == "failed"} == {"test.d"}
    assert shop.rows("mart.d") == [(1,)]
    assert "Fresh" in str(sql("show dynamic tables in schema mart"))
    assert "PUBLIC" in str(sql("show grants on dynamic table mart.d"))
