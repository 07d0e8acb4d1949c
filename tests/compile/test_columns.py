"""A preview fails for a column that is surely wrong, and for nothing else."""

import pytest

from piste import (
    Changes,
    Checks,
    Ending,
    Load,
    NoRows,
    NotNull,
    Python,
    References,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Upsert,
)
from piste.compile.columns.declared import lineage_of
from piste.compile.columns.lineage import TableColumn
from piste.compile.pipelines.edges import link
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline

ORDERS = Load(
    "raw.orders",
    files="o*",
    columns={"id": "int", "customer_id": "int", "total": "int", "placed": "date", "lines": "variant"},
    file_column="file",
)
CUSTOMERS = Load("raw.customers", files="c*", columns={"id": "int", "name": "string", "email": "string"})
JOINED = "raw.orders o join raw.customers c on o.customer_id = c.id"


def passes(*steps, **options):
    return compile_pipeline(Pipeline("shop", steps=[ORDERS, CUSTOMERS, *steps], database="DB", **options), "").graphs


def refusal(*steps, **options):
    with pytest.raises(DeclarationError) as raised:
        passes(*steps, **options)
    return str(raised.value)


@pytest.mark.parametrize(
    "sql",
    [
        "select total * 2 as twice, twice + 1 as more from orders where more > 1 order by twice",
        f"select o.id from {JOINED} order by id",
        f"select o.id as id, count(*) as n from {JOINED} group by id having n > 1",
        "select id, name from orders join customers using (id)",
        "select id, name from orders natural join customers",
        "select 1 as x from orders o join (select 1 as k) a on id = k join customers c on c.id = k",
        "select 1 as x from customers c join (orders o join (select 1 as k) a on o.id = a.k) on o.total = c.id",
        "select 1 as x from orders join (select 1 as id) a using (id) join (select 1 as k) b on k = total, orders z",
        "select name from customers c where exists (select 1 from orders where customer_id = c.id and id > name)",
        "select f.value:sku as sku, index, this from orders, lateral flatten(input => lines) f",
        "select f.key, seq from orders o, table(flatten(o.lines)) f",
        "select trunc(placed, month) as m, dateadd(dd, 1, placed) as d, current_role as r, s.nextval as n from orders",
        "select filter(lines, x -> X:qty > total) as big from orders order by all",
        "select level, id from orders start with id = 1 connect by prior id = customer_id",
        "select n from orders match_recognize (order by id measures count(*) as n pattern (a+) define a as a.id > 0)",
        "with c (n) as (select 1 union all select n + 1 from c where n < 3) select n from c",
        "with unused as (select nothing from orders) select id from orders",
        "select column1, v.column2 from values (1, 2) v",
        'select "COUNT(*)" as n from (select count(*) from orders)',
        "select \"'a'\" as a, id from (select id, name, email from customers) pivot (max(email) for name in ('a'))",
        "select what, amount, placed from orders unpivot (amount for what in (id, total))",
        "select name, total from (select id, name from customers union all by name select id, total from orders)",
        "select anything, x.more, total from orders, elsewhere.things x",
        "select value, $1 as first, $limit as most from orders, table(split_to_table(file, '/'))",
        "select whatever from identifier($t)",
        "select metadata$action, total from orders changes (information => default) at (offset => -60)",
        "select db.raw.orders.total, raw.orders.id from db.raw.orders",
        "select who from (select * exclude email rename name as who from customers) where id > 0",
    ],
)
def test_sound_sql_and_what_cannot_be_known_pass(sql):
    assert passes(Transform("mart.out", sql))


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        (
            "\n\nselect id,\n totl from orders",
            "line 4 of sql=: there is no column TOTL in RAW.ORDERS; did you mean 'TOTAL'",
        ),
        (f"select id from {JOINED}", "ID is ambiguous, since RAW.ORDERS and RAW.CUSTOMERS have it; write O.ID or C.ID"),
        (f"select x.id from {JOINED}", "nothing in FROM is called X"),
        ("with c as (select id from orders) select total from c", "no column TOTAL in C; there are ID"),
        ("select * exclude emial from customers", "no column EMIAL"),
        ("select * replace (1 as nam) from customers", "no column NAM"),
        ("select 1 as x from orders join customers using (customr_id)", "no column CUSTOMR_ID in RAW.ORDERS"),
        ("select f.val from orders, lateral flatten(input => lines) f", "no column VAL in FLATTEN"),
        ("select id from orders union select idd from customers", "no column IDD"),
        ("select id from orders qualify rank() over (order by plced) = 1", "no column PLCED"),
        ("select * from orders pivot (sum(totl) for id in (1))", "no column TOTL"),
        ("select o.totl from orders o, elsewhere.things", "no column TOTL"),
    ],
)
def test_a_wrong_column_names_the_step_the_line_and_the_nearest(sql, problem):
    message = refusal(Transform("mart.out", sql))
    assert "step 'mart.out', line" in message
    assert problem in message


@pytest.mark.parametrize("star", ["* exclude email", "* rename email as mail", "* ilike '%d'"])
def test_a_column_that_a_star_leaves_out_is_gone_below(star):
    steps = [SqlView("mart.a", f"select {star} from customers"), Transform("mart.b", "select * from a")]
    assert "no column EMAIL" in refusal(*steps, Transform("mart.c", "select email from b"))


def test_a_dropped_column_fails_and_names_the_file(tmp_path):
    (file := tmp_path / "b.sql").write_text("-- Totals\nselect total from a;")
    message = refusal(Transform("mart.a", "select id from orders"), Transform("mart.b", file))
    assert f"step 'mart.b', line 2 of {file}: there is no column TOTAL in MART.A" in message


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"write": Upsert("idd")}, "write=: there is no column IDD"),
        ({"write": Upsert("id", delete_when="totl < 0")}, "delete_when=: there is no column TOTL"),
        ({"expect": NotNull("totl")}, "expect=: there is no column TOTL"),
        ({"expect": References("customer_id", "raw.customers", to="idd")}, "no column IDD in RAW.CUSTOMERS"),
        ({"expect": NoRows("bad", "select totl from mart.out")}, "of the check 'bad': there is no column TOTL"),
        ({"first_sql": "select *, totl from orders"}, "of first_sql=: there is no column TOTL"),
    ],
)
def test_the_columns_of_writes_and_checks_are_checked_under_a_star(options, problem):
    assert problem in refusal(Transform("mart.out", "select * from orders", **options))


def test_streams_writes_and_a_steps_own_table_have_their_columns():
    new = Changes("raw.new", of=ORDERS)
    live = Transform("mart.live", "select * from raw.new", write=Scd2("id", delete_when="metadata$action = 'DELETE'"))
    own = Transform(
        "mart.own",
        "select id, 1 as later from live where is_current and id > (select max(first + later) from mart.own)",
        first_sql="select id, 1 as first from live",
    )
    assert passes(live, own, streams=[new])
    reader = Checks("c", expect=NoRows("x", "select metadata$action from mart.live"))
    assert "no column METADATA$ACTION in MART.LIVE" in refusal(live, reader, streams=[new])


def test_a_column_that_a_load_does_not_declare_fails():
    assert "there is no column DISCOUNT in RAW.ORDERS" in refusal(Transform("mart.out", "select discount from orders"))


def test_a_name_that_differs_only_in_case_passes():
    assert passes(Transform("mart.out", 'select "total" from orders'))


def test_tables_that_code_may_alter_pass(tmp_path):
    (module := tmp_path / "code.py").write_text("def main(session):\n    session.sql('ALTER TABLE ' + name())")
    steps = [Transform("mart.a", "select id from orders"), Transform("mart.b", "select more from a")]
    alter = "alter table mart.a add column more int"
    for code in (Sql("s", alter), Sql("s", "call tools.widen()"), Python("p", module)):
        assert passes(*steps, code)
    assert passes(*steps, endings=[Ending("e", on_success=alter)])
    assert passes(Transform("mart.a", "select id from orders", post_sql=alter), steps[1])
    assert passes(Transform("mart.a", "select id from orders", adopt=True, write=Upsert("id")), steps[1])
    assert "no column MORE" in refusal(*steps, Sql("s", "alter table other.t add column more int"))


def test_a_query_that_was_sound_is_checked_again_when_its_table_changes():
    reader = Transform("mart.b", "select total from a")
    assert passes(Transform("mart.a", "select id, total from orders"), reader)
    for _ in range(2):
        assert "no column TOTAL" in refusal(Transform("mart.a", "select id from orders"), reader)


def test_the_check_can_be_switched_off():
    assert passes(Transform("mart.out", "select totl from orders"), check_columns=False)


def test_long_chains_of_ctes_and_unions_are_followed():
    chain = ", ".join(f"c{n + 1} as (select * from c{n})" for n in range(1_200))
    sql = f"with c0 as (select id from orders), {chain} select nothing from c1200"
    assert "no column NOTHING" in refusal(Transform("mart.out", sql))


def sources(sql):
    pipeline = Pipeline("shop", steps=[ORDERS, CUSTOMERS, Transform("mart.out", sql)], database="DB")
    links = lineage_of(pipeline, link(pipeline, {})).upstream(TableColumn("MART.OUT", "X"))
    return [
        " ".join(sorted({each.source.column + ("" if each.sure else "?") for each in links if each.role == role}))
        for role in ("value", "influence")
    ]


@pytest.mark.parametrize(
    ("sql", "values", "influences"),
    [
        (f"select upper(email) as x from {JOINED} where total > 0", "EMAIL", "CUSTOMER_ID ID TOTAL"),
        ("select placed, sum(total) as x from orders group by 1", "TOTAL", "PLACED"),
        ("select total + 1 as y, sum(y) over (partition by placed) as x from orders", "TOTAL", "PLACED"),
        ("select name as x from customers union all select file from orders", "FILE NAME", ""),
        ("select name as x from customers except select file from orders", "NAME", "FILE NAME"),
        ("select f.value as x from orders, lateral flatten(lines) f", "LINES", "LINES"),
        ("select (select max(total) from orders where placed > 0) as x", "TOTAL", "PLACED"),
        ("select object_construct(* exclude email) as x from (select name, email from customers)", "NAME", ""),
        (
            "with r (x, y) as (select id, total from orders union all select y, x from r) select x from r",
            "ID TOTAL",
            "",
        ),
        ("select * from elsewhere.things", "X", ""),
        ("select x from elsewhere.things, elsewhere.others", "X?", ""),
    ],
)
def test_lineage_tells_values_from_influence(sql, values, influences):
    assert sources(sql) == [values, influences]
