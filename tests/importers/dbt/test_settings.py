"""The settings that describe a model's table, and the columns that a `check` snapshot lacks."""

from datetime import timedelta

import pytest

from piste import Column
from tests.importers.dbt.test_manifests import node, problems

CHECK = {"strategy": "check", "unique_key": "id", "check_cols": "all"}
DOCS = {"persist_docs": {"relation": True, "columns": True}}
DYNAMIC = {"materialized": "dynamic_table", "target_lag": "2 Hours", "snowflake_warehouse": "local_wh"}
SNAPSHOTS = [
    node("h", kind="snapshot", config=CHECK),
    node("t", "select 1 as id, 2 as at", kind="snapshot", config=CHECK | {"strategy": "timestamp", "updated_at": "at"}),
    node("v", "with s as (select * from dev.mart.h) select S.* from s", after=["h"], config={"materialized": "view"}),
]


def columns(**fields):
    return {name: {"name": name} | each for name, each in fields.items()}


@pytest.mark.parametrize(
    "sql",
    [
        "select dbt_scd_id from dev.mart.h where dbt_scd_id is null",
        "select count(DBT_SCD_ID) from (select * from dev.mart.v where id > 0) dbt_subquery",
        "select * exclude (dbt_scd_id) from dev.mart.h",
        "select 1 from dev.mart.t join dev.mart.h x on x.dbt_scd_id = t.dbt_scd_id",
    ],
)
def test_reading_a_column_that_a_check_snapshot_lacks_is_refused(read, sql):
    reader = node("r", sql, kind="test", after=["h", "t", "v"])
    assert "tests/r.sql: r.dbt_scd_id: reads DBT_SCD_ID, which the check snapshot h" in problems(
        read, *SNAPSHOTS, reader
    )
    assert "MART.H" in read(*SNAPSHOTS, reader, skip=["r"])
    assert "MART.H" not in read(*SNAPSHOTS, reader, skip=["h"])  # dbt goes on building it


@pytest.mark.parametrize(
    "sql",
    [
        "select t.dbt_scd_id, h.dbt_valid_from, 'dbt_updated_at' as a from dev.mart.t join dev.mart.h using (id)",
        "select dbt_updated_at from (select dbt_valid_from as dbt_updated_at from dev.mart.h)",
    ],
)
def test_a_column_of_that_name_from_elsewhere_is_read(read, sql):
    assert "MART.R" in read(*SNAPSHOTS, node("r", sql, after=["h", "t"]))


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
        (
            {"materialized": "incremental", "incremental_strategy": "microbatch", "full_refresh": True},
            {},
            ": incremental_strategy: ",
        ),
    ],
)
def test_a_setting_that_would_differ_is_refused_by_file_and_key(read, config, fields, message):
    assert f"1 problem:\n  models/a.sql: a{message}" in problems(read, node("a", config=config, **fields))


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
