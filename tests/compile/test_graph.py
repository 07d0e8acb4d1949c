import re

import pytest
from hypothesis import given, strategies as st

from piste import Append, Changes, DeclarationError, HasData, Load, Returned, Sql, Transform, Upsert
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.compile.pipelines.task_names import task_names
from piste.contract import task_bodies
from piste.declare.parsing import tokens
from piste.declare.pipelines.pipeline import Pipeline
from tests.support.bodies import step_in


def load(name):
    return Load(name, files=f"{name}*.csv", columns={"id": "int"})


def compiled(*steps, database="LOCAL", **options):
    return compile_pipeline(Pipeline("shop", steps=steps, database=database, **options), owner="mark").graphs[0]


def description(task):
    (text,) = (token.text for token in tokens(task.body) if "format = " in token.text)
    return task_bodies.read(text)


A, B, GATE = "RAW__A", "RAW__B", "SHOP_GATE"


@pytest.mark.parametrize(
    ("sql", "parents"),
    [
        ("select * from raw.a", [A]),
        ("SELECT * FROM Raw.A x JOIN local.RAW.b USING (id)", [A, B]),
        ('select * from "LOCAL"."RAW"."A"', [A]),
        ('select * from raw."a"', [GATE]),
        ("select * from other.raw.a", [GATE]),
        ("select * from a union all select * from raw.b", [A, B]),
        ("select (select max(id) from raw.a) where exists (select 1 from raw.b)", [A, B]),
        ("with a as (select 1) select * from a", [GATE]),
        ("with a as (select * from a) select * from a", [A]),
        ("with a as (select * from raw.b) select * from a", [B]),
        ("with x as (select * from a), a as (select 1) select * from x", [A]),
        ("with a as (select 1 n union all select n + 1 from a where n < 3) select * from a", [GATE]),
        ("select * from (with a as (select 1) select * from a) x join a on true", [A]),
        ("select * from raw.a, lateral flatten(input => id) f", [A]),
        ("select * from identifier('raw.a') join table('raw.b')", [A, B]),
        ("select 'from raw.a' -- from raw.b", [GATE]),
        ("select * from mart.t", [GATE]),
    ],
)
def test_edges_come_from_the_tables_that_a_query_reads(sql, parents):
    tasks = compiled(load("raw.a"), load("raw.b"), Transform("mart.t", sql))
    assert list(tasks["MART__T"].after) == parents


def test_while_the_database_is_unknown_any_database_may_be_ours():
    tasks = compiled(load("raw.a"), Transform("mart.t", "select * from prod.raw.a"), database=None)
    assert tasks["MART__T"].after == (A,)


def test_bare_names_get_their_schema_and_the_rest_of_the_text_is_kept():
    sql = "-- é\nwith c as (select * from a)\nselect *  from c, lookup"
    tasks = compiled(load("raw.a"), Transform("mart.a", sql))
    assert description(tasks["MART__A"]).sql == "-- é\nwith c as (select * from RAW.a)\nselect *  from c, MART.lookup"


def test_conditions_and_streams_add_their_edges():
    changes = Changes("raw.new", of="raw.a")
    tasks = compiled(
        *(load("raw.a"), Sql("check", "select 1"), Transform("mart.t", "select * from raw.new", write=Append())),
        Sql("alert", "select 1", when=HasData(changes) & Returned("CHECK", above=0)),
    )
    assert tasks["MART__T"].after == (A,)
    assert tasks["ALERT"].after == ("CHECK", A)
    readiness = description(tasks["ALERT"]).readiness
    assert readiness.condition == "(SYSTEM$STREAM_HAS_DATA('RAW.NEW')) AND (:returned_1::FLOAT > 0)"
    assert readiness.returned == ["check"]


def test_only_the_gates_children_test_its_return_value():
    tasks = compiled(Sql("a", "select 1", when="1 = 1 or 2 = 2"), Sql("b", "select 1", after="a"))
    assert tasks["A"].when == "SYSTEM$GET_PREDECESSOR_RETURN_VALUE('SHOP_GATE') <> ''"
    assert tasks["B"].when is None
    assert tasks["SHOP_FINALIZER"].finalizer


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            [
                Transform("m.a", "select * from m.b"),
                Transform("m.b", "select 1", after="c"),
                Sql("c", "select 1", after="m.a"),
            ],
            "m.a → c → m.b → m.a",
        ),
        ([Sql("a", "select 1", after="a")], "a → a"),
        ([load("raw.orders"), Sql("a", "select 1", after="raw.order")], "'raw.order'.*did you mean 'raw.orders'"),
        ([Sql("a", "select 1", when=Returned("zzzz"))], "'zzzz', which is not in steps="),
        (
            [Sql("b", "select 1"), Sql("a", "select 1", when="system$get_predecessor_return_value('b') = ''")],
            "mean 'B'",
        ),
        ([Sql("a", "select 1", when="system$get_predecessor_return_value() = ''")], "0 parents"),
        ([Sql("report", "select 1"), Sql("REPORT", "select 2")], "two steps have one name: 'report' and 'REPORT'"),
        ([load("raw.a"), Transform("local.RAW.A", "select 1")], "both write RAW.A"),
        ([load("raw.a"), Load("raw.b", files="RAW.a*.csv", columns={"id": "int"})], "both take"),
        ([load("x.a"), load("y.a"), Transform("m.t", "select * from a")], "could be X.A or Y.A"),
        ([], "has 0 steps"),
        (["report"], "steps= should be an instance of Step, got 'report'"),
    ],
)
def test_a_bad_graph_is_refused(steps, message):
    with pytest.raises(DeclarationError, match=f"Pipeline 'shop'.*{message}"):
        compiled(*steps)


def test_pipelines_that_share_a_schema_share_no_name():
    tasks = compiled(Sql("report", "select 1"), schema="etl")
    assert list(tasks) == [GATE, "SHOP_REPORT", "SHOP_FINALIZER"]
    assert tasks["SHOP_REPORT"].body.startswith("CALL ETL.SHOP_RUN_STEP(")


AWKWARD = ["$$", "$", "'", '"', '"""', "\\", "\n", "\r\n", ";", "{", "}", "{source}", "é", "\t", "--", "a"]


@given(st.lists(st.sampled_from(AWKWARD), min_size=1).map("".join).filter(str.strip))
def test_any_text_comes_back_whole_from_a_task_body(text):
    sql = "select '" + text.replace("\\", "\\\\").replace("'", "''") + "' as a"
    column = '"' + text.replace('"', '""') + '"'
    tasks = compiled(Sql(text, sql), Transform("m.t", "select * from u", write=Upsert(column)))
    upsert = tasks.pop("M__T")
    _, step, _ = tasks.values()
    assert (description(step).step, description(step).sql) == (text, [sql])
    assert step_in(step.body) == text
    filled = description(upsert).write[0].format(source="", columns="", source_columns="", assignments="", changed="")
    assert f"t.{column} IS NOT DISTINCT" in filled


SHORT_NAMES = st.text("ab_.- 1é", min_size=1, max_size=3)


@given(st.lists(SHORT_NAMES | SHORT_NAMES.map(lambda end: "a" * 300 + end), min_size=10, max_size=60))
def test_task_names_are_legal_distinct_and_stable(texts):
    steps = [text.strip() or "x" for text in texts]
    steps = list({re.sub(r"\s*\.\s*", ".", step) for step in steps})
    names = task_names(steps, "", ["AB"])
    assert all(re.fullmatch(r"[A-Z_][A-Z0-9_]{0,254}", name) for name in names.values())
    assert len({*names.values(), "AB"}) == len(steps) + 1
    assert task_names([*steps, "one more"], "", ["AB"]).items() > names.items()


def test_a_newer_description_is_refused_with_the_fix():
    with pytest.raises(ValueError, match="pulumi up"):
        task_bodies.read('format = 99\nkind = "gate"')
