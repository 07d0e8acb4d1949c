"""Manifests written by hand, for what one project cannot show."""

import json
import random
import re

import pytest
import sqlfluff

from piste import (
    AcceptedValues,
    Append,
    DeclarationError,
    DeleteInsert,
    Load,
    NotNull,
    Overwrite,
    Transform,
    Unique,
    Upsert,
)
from piste.compile.pipelines.edges import link
from piste.declare.pipelines.pipeline import Pipeline
from piste.importers.dbt.steps import Order


def node(name, sql="select 1 as id", *, kind="model", after=(), config=None, **fields):
    materialized = {"model": "table"}.get(kind, kind)
    return {
        "unique_id": name,
        "resource_type": kind,
        "name": name,
        "package_name": "shop",
        "original_file_path": f"{kind}s/{name}.{'csv' if kind == 'seed' else 'sql'}",
        "relation_name": f"dev.mart.{name}",
        "config": {"materialized": materialized} | (config or {}),
        "depends_on": {"nodes": list(after)},
        "compiled_code": sql,
    } | fields


def manifest(*nodes, version=12, adapter="snowflake", **parts):
    schema = f"https://schemas.getdbt.com/dbt/manifest/v{version}.json"
    metadata = {
        "dbt_schema_version": schema,
        "adapter_type": adapter,
        "project_name": "shop",
        "invocation_id": "c0ffee",
    }
    return json.dumps(
        {"metadata": metadata, "nodes": {entry["unique_id"]: entry for entry in nodes}, **parts}, indent=1
    )


def problems(read, *nodes, **options):
    with pytest.raises(DeclarationError) as error:
        read(*nodes, **options)
    return str(error.value)


def test_all_problems_come_together_and_the_caller_can_go_on_without_each(read):
    stamp = {"macro.shop.stamp": {"macro_sql": "{% macro stamp() %}'{{ run_started_at }}'{% endmacro %}"}}
    text = manifest(
        node("a", config={"grants": {"select": ["share s"]}, "contract": {"enforced": True}, "transient": False}),
        node("b", config={"materialized": "incremental", "sql_header": "set x = 1;"}),
        node("c", config={"post-hook": [{"sql": "{{ tidy() }}"}]}),
        node("d", depends_on={"macros": ["macro.shop.stamp"]}),
        node("e", "select 'c0ffee' as id from (select * from t where false limit 0)"),
        node("g", kind="test", after=["a"], config={"store_failures": True}),
        node("h", kind="operation", tags=["on-run-end"], raw_code="{{ log_all(results) }}"),
        node("py", language="python"),
        node("dyn", config={"materialized": "dynamic_table"}),
        node("micro", config={"materialized": "incremental", "incremental_strategy": "microbatch"}),
        node("expr", config={"materialized": "incremental", "unique_key": "a || b"}),
        node("unselected", None),
        node("udf", kind="function"),
        node("reader", after=["py", "dyn"]),
        macros=stamp,
    )
    keys = "a.grants a.contract b.sql_header c.post-hook d.run_started_at e.invocation_id e.empty"
    ignore = [*keys.split(), "g.store_failures", "h.on-run-end"]
    skip = ["py", "dyn", "micro", "expr", "unselected", "udf"]
    found = re.findall(r"^  \w+/(\w+)\.sql: (\1\S*):", problems(read, text=text), re.M)
    assert sorted(key for _, key in found) == sorted(ignore + skip)
    assert sorted(read(text=text, ignore=ignore, skip=skip)) == [f"MART.{name}" for name in (*"ABCDE", "READER")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (manifest(node("a", None)), "has no compiled SQL, as after `dbt parse`"),
        (manifest(node("a"), version=6), "metadata.dbt_schema_version: is v6"),
        (manifest(node("a"), adapter="bigquery"), "metadata.adapter_type: is 'bigquery'"),
        (manifest(node("a"))[:-40], "is cut off"),
        (manifest(node("a")).replace('"name"', '"name": "b", "name"'), "has the key 'name' twice"),
        (manifest(node("a")).replace("/manifest/", "/run-results/"), "is not a dbt manifest"),
        ("[]", "is not a dbt manifest"),
        (manifest(node("a", compiled_code=5)), "nodes.a.compiled_code: "),
        (manifest(node("a", after=["b"]), node("b", after=["a"])), "is in a cycle"),
        (manifest(node("a", after=["gone"])), "models/a.sql: a: waits for 'gone'"),
        (manifest(node("a", "select from where")), "models/a.sql: a: .* does not parse"),
        (manifest(node("a", relation_name="a; drop table b")), "models/a.sql: a: .* is not a Snowflake name"),
        (manifest(node("s", kind="seed")), "seeds/s.csv: s: is not found at"),
    ],
    ids=lambda value: "" if value.startswith("{") else value,
)
def test_a_bad_manifest_is_refused_with_its_cause(read, text, message):
    assert re.search(message, problems(read, text=text))


def test_a_bom_and_crlf_change_nothing(read):
    text, seed = manifest(node("a"), node("s", kind="seed")), "id,name\n1,x\n"
    clean = read(text=text, seed=seed)
    assert read(text="\ufeff" + text.replace("\n", "\r\n"), seed="\ufeffID,Name\r\n1,x\r\n") == clean


@pytest.mark.parametrize(
    ("seed", "message"),
    [
        ("", "is empty"),
        ("a,A\n1,2\n", "has the column 'A' twice"),
        ("a;b\n1;2\n", "set delimiter"),
        ("a\n1,2\n", "line 2 has more fields"),
        ("a;b\n1,5;2\n", "has 'a;b', which is not a plain name; set delimiter"),
        ("Title\na,b\n", "the header 'Title', split at ','; set delimiter, remove what is above the header"),
        ('a\n"x', "is cut off"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_seed_is_refused_with_its_cause(read, seed, message):
    assert message in problems(read, node("s", kind="seed"), seed=seed)


def test_a_seeds_blank_lines_and_empty_rows_are_rows_of_nulls_as_in_dbt(read):
    seed = node("s", kind="seed")
    rows = read(seed, seed="\na,b\n1,\n\n  \n,\n")["MART.S"].sql.partition("VALUES\n")[2]
    assert rows.split(",\n") == ["('1', NULL)", *["(NULL, NULL)"] * 3]


@pytest.mark.parametrize(
    ("config", "write"),
    [
        ({}, Append()),
        ({"incremental_strategy": "append", "unique_key": "id"}, Append()),
        ({"unique_key": ["id"]}, Upsert("ID")),
        ({"incremental_strategy": "delete+insert", "unique_key": "id"}, DeleteInsert("ID")),
        ({"incremental_strategy": "delete+insert"}, Append()),
        ({"incremental_strategy": "insert_overwrite"}, Overwrite()),
        ({"unique_key": "id", "full_refresh": True}, Overwrite()),
    ],
)
def test_an_incremental_model_gets_its_strategy(read, config, write):
    assert read(node("a", config={"materialized": "incremental"} | config))["MART.A"].write == write


def test_only_tables_that_each_run_fills_anew_may_lose_data(read):
    steps = read(node("a"), node("b", config={"materialized": "incremental"}), allow_data_loss=True, adopt=True)
    assert [(step.allow_data_loss, step.adopt) for step in steps.values()] == [(True, True), (False, True)]


def test_names_move_to_the_pipelines_database_and_text_does_not(read):
    fixed = node("fixed", kind="source", relation_name="dev.raw.fixed", unrendered_database="dev")
    other = node("other", kind="source", relation_name="raw_dev.raw.other")
    sql = """select 'dev.mart.b' as t, v:dev.a.b as p from "DEV".mart.b, dev..c, dev.raw.fixed, raw_dev.raw.other"""
    view = node("v", "select * from dev.mart.a", relation_name="bi.mart.v", config={"materialized": "view"})
    view["config"]["database"] = "bi"
    steps = read(node("a", sql), fixed, other, view, database="prod", databases={"raw_dev": "raw_prod"})
    assert steps["MART.A"].sql == (
        "select 'dev.mart.b' as t, v:dev.a.b as p from mart.b, PUBLIC.c, dev.raw.fixed, RAW_PROD.raw.other"
    )
    assert steps["BI.MART.V"].sql == "select * from PROD.mart.a"
    assert "pass database= as text" in problems(read, node("a"), view)
    assert "did you mean 'RAW_DEV'" in problems(read, node("a"), other, databases={"raw_dve": "x"})


def test_added_steps_find_their_place_around_views_and_source_tests(read):
    source = node("src", kind="source", relation_name="dev.raw.src", source_name="raw")
    view = node("v", "select * from dev.raw.src", after=["src"], config={"materialized": "view"})
    test = node("t", "select * from dev.raw.src where id is null", kind="test", after=["src"])
    added = [Load("raw.src", files="*.csv", columns={"id": "int"}), Transform("mart.top", "select * from v")]
    steps = [*read(source, view, test).values(), *added]
    linked = link(Pipeline("shop", steps=steps), {step.name: step.name for step in steps})
    assert {name: entry.parents for name, entry in linked.items()} == {
        "raw.src": set(),
        "test.raw.src": {"raw.src"},
        "MART.V": {"raw.src", "test.raw.src"},
        "mart.top": {"MART.V"},
    }


def test_a_test_stops_exactly_what_descends_from_all_that_it_reads():
    rng = random.Random(7)
    for _ in range(200):
        parents = {n: rng.sample(range(n), min(n, rng.randrange(3))) for n in range(12)}
        above = {}
        for n in parents:
            above[n] = set(parents[n]).union(*(above[parent] for parent in parents[n]))
        tested = set(rng.sample(range(8), rng.randint(1, 3)))
        stopped = {n for n in parents if tested <= above[n]}
        assert set(Order(parents).first_below(tested)) == {n for n in stopped if not above[n] & stopped}


def test_odd_seeds_and_views_run_and_a_failed_first_fill_is_made_up_for(read, deploy, sql):
    config = {"quote_columns": True, "delimiter": ";", "column_types": {"it's": "text"}}
    seed = node("s", kind="seed", config=config)
    view = node("v", "select * from dev.mart.s", after=["s"], config={"materialized": "view", "secure": True})
    later = """select "it's" from mart.v where "it's" > (select max("it's") from mart.log)"""
    log = Transform("mart.log", later, first_sql="""select "it's" from mart.v""", write=Append())
    shop = deploy(*read(seed, view, seed="it's;b\n").values(), log)
    assert shop.run().error is None  # leaves mart.log without rows, as a failed first run does
    steps = read(seed, view, seed="it's;b\n\"x'); drop table y --$$\\\"\n")
    shop = deploy(*steps.values(), log)
    assert shop.run().error is None
    assert shop.rows("mart.log") == [("x'); drop table y --$$\\",)]

    history = "select query_text from table(information_schema.query_history(result_limit => 500))"
    made = next(text for (text,) in sql(history) if text.startswith("CREATE OR REPLACE SECURE VIEW"))
    sqlfluff.parse(f"{made};\n{steps['MART.S'].sql};\n", dialect="snowflake")


UNIQUE = (
    "select id as unique_field, count(*) as n_records\nfrom {} where id is not null group by id having count(*) > 1"
)
ACCEPTED = (
    "with all_values as (\n select id as value_field,\n count(*) as n_records from dev.mart.a group by id\n)\n"
    "select * from all_values where value_field not in (\n{}\n)\n"
)


@pytest.mark.parametrize(
    ("sql", "config", "same_as"),
    [
        (UNIQUE.format("dev.mart.a"), {}, Unique("id")),
        ("\nselect id\nfrom dev.mart.a\nwhere id is null\n", {}, NotNull("id")),
        (UNIQUE.format("(select * from dev.mart.a where paid) dbt_subquery"), {}, None),
        (UNIQUE.format("dev.mart.a"), {"severity": "warn"}, Unique("id")),
        (ACCEPTED.format("'a,  b','',-1"), {}, AcceptedValues("id", ["a,  b", "", -1])),
        (ACCEPTED.format("'it''s'"), {}, None),
        (ACCEPTED.format("1, null"), {}, None),
        (ACCEPTED.format("1) or value_field not in (2"), {}, None),
        (UNIQUE.format("dev.mart.other"), {}, None),
        (UNIQUE.format("dev.mart.a"), {"error_if": "> 2", "warn_if": "> 2"}, None),
        (UNIQUE.format("dev.mart.a"), {"limit": 0}, None),
        ("select id from dev.mart.a where id is null or id = 0", {}, None),
    ],
)
def test_only_dbts_own_tests_of_a_whole_table_are_checked_as_it_is_written(read, sql, config, same_as):
    [found] = read(node("a"), node("t", sql, kind="test", after=["a"], config=config))["MART.A"].expect
    assert (found.label, getattr(found, "same_as", None)) == ("t", same_as)
