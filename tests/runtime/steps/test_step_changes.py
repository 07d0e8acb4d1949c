"""A step's columns, write or kind change under one name, and the commit is reverted."""

from datetime import date, datetime
from itertools import product

import pytest

from piste import Append, Column, Csv, Json, Load, Overwrite, Scd2, SqlView, Table, Transform, Upsert
from piste.declare.errors import DeclarationError
from tests.support.stack import Refused

CONSENT = {"allow_data_loss": True}
ID = {"id": "int"}


@pytest.fixture
def run(direct):
    """Deploys steps, and runs them with these files."""

    def run(*steps, files=None):
        shop = direct(*steps)
        if files:
            shop.put(files)
        assert shop.run().error is None
        return shop

    return run


def names(shop, table):
    return [row[0] for row in shop.sql(f"describe table mart.{table}")]


def load(**options):
    return Load("mart.t", files="*.csv", **{"columns": ID} | options)


def transform(query="select 2 as id", **options):
    return Transform("mart.t", query, **options)


def test_a_load_reads_a_renamed_column_under_either_name(direct):
    formats = {"csv": (Csv(), "id,{1}\n{0},5\n"), "json": (Json(), '{{"id":{0},"{1}":5}}')}

    def run(column, files):
        shop = direct(*(Load(f"mart.{k}", files=f"*.{k}", columns=ID | column, format=formats[k][0]) for k in formats))
        shop.load({f"{n}.{k}": formats[k][1].format(n, name) for k in formats for n, name in files.items()})
        return [(names(shop, kind), shop.rows(f"mart.{kind}")) for kind in formats]

    rows = [(n, 5) for n in (1, 2, 3, 4)]
    run({"amount": "int"}, {1: "amount"})
    renamed = {"total": Column("int", renamed_from="amount")}
    assert run(renamed, {2: "amount", 3: "total"}) == [(["ID", "TOTAL"], rows[:3])] * 2
    assert run({"amount": "int"}, {4: "amount"}) == [(["ID", "AMOUNT"], rows)] * 2


def test_a_transforms_column_is_renamed_and_renamed_back(run):
    queries = ["select 1 as {}", "select * from (select 1 as {})"]
    before, after = [], []
    for n, (query, kind) in enumerate(product(queries, [None, "int"])):
        old, new = {"amount": kind} if kind else {}, {"total": Column(kind, renamed_from="amount")}
        before.append(Transform(f"mart.t{n}", query.format("amount"), write=Append(), columns=old))
        after.append(Transform(f"mart.t{n}", query.format("total"), write=Append(), columns=new))
    run(*before)
    shop = run(*after)
    assert [names(shop, f"t{n}") for n in range(4)] == [["TOTAL"]] * 4
    shop = run(*before)
    assert [(names(shop, f"t{n}"), shop.rows(f"mart.t{n}")) for n in range(4)] == [(["AMOUNT"], [(1,)] * 3)] * 4


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda: load(columns={"a": Column()}), "column 'a' needs a type"),
        (lambda: transform("select 1 as a, 2 as b", columns={"a": "int", "b": Column()}), "'b' needs a type"),
        (lambda: load(columns={"a": "int", "b": Column("int", renamed_from="a")}), "from A, which is still in use"),
        (lambda: transform("select 1 as a, 2 as b", columns={"b": Column(renamed_from="a")}), "still in use"),
        (lambda: transform(columns={"b": Column(renamed_from="a")}), "columns="),
        (lambda: Table("raw.t", database="DB", columns={"a": Column()}), "Table 'raw.t': column 'a' needs a type"),
    ],
)
def test_a_wrong_column_is_refused(declare, problem):
    with pytest.raises(DeclarationError, match=problem):
        declare()


def test_a_transform_drops_only_its_own_columns_and_only_with_consent(run):
    def both(query, columns, **options):
        options["write"] = Append()
        return Transform("mart.t", query, **options), Transform("mart.typed", query, columns=columns, **options)

    shop = run(*both("select 1 as id, 'x' as b", ID | {"b": "string"}))
    for table in ("t", "typed"):
        shop.sql(f"alter table mart.{table} add column extra int default 7")
    shop = run(*both("select 2 as id", ID))
    assert shop.rows("mart.t") == shop.rows("mart.typed") == [(1, "x", 7), (2, None, 7)]
    shop = run(*both("select 2 as id", ID, **CONSENT))
    assert names(shop, "t") == names(shop, "typed") == ["ID", "EXTRA"]


def test_a_transform_writes_its_declared_type_to_a_column_that_stayed_wide(run):
    query = "select '2026-01-02 03:00'::timestamp as d"
    run(transform(query, write=Append(), columns={"d": "timestamp"}))
    shop = run(transform(query, write=Append(), columns={"d": "date"}))
    assert shop.rows("mart.t") == [(datetime(2026, 1, 2),), (datetime(2026, 1, 2, 3),)]


def test_a_run_converts_by_a_loads_rules_and_says_what_did_not_fit(run):
    run(transform("select column1 as d from values ('03/04/2026'), ('2026-04-03')", write=Append()))
    shop = run(transform("select '2026-05-06'::date as d", write=Append(), **CONSENT))
    assert shop.rows("mart.t") == [(date(2026, 4, 3),), (date(2026, 5, 6),), (None,)]
    [(warnings,)] = shop.sql("select details:warnings from piste_shop.audit where details:warnings is not null")
    assert "1 value of column D" in warnings


@pytest.mark.parametrize(
    ("before", "after", "loss"),
    [
        (transform(write=Append()), transform, "overwrites the rows"),
        (load(), lambda **options: load(write=Overwrite(), **options), "overwrites the rows"),
        (load(), transform, "overwrites the rows"),
        (
            transform(write=Append()),
            lambda **o: Transform("mart.u", "select 1 as id", renamed_from="mart.t", **o),
            "MART.U",
        ),
        (load(write=Scd2("id")), lambda **options: load(write=Upsert("id"), **options), "its earlier versions"),
    ],
)
def test_a_write_that_would_replace_gathered_rows_needs_consent(deploy, before, after, loss):
    deploy(before)
    with pytest.raises(Refused, match=rf"(?s)allow_data_loss=True.*{loss}"):
        deploy(after())
    deploy(after(**CONSENT))


@pytest.mark.parametrize("columns", [{}, ID])
def test_a_view_becomes_a_table_and_with_consent_a_view_again(run, deploy, columns):
    run(SqlView("mart.t", "select 1 as id"))
    shop = run(transform(write=Append(), columns=columns))
    with pytest.raises(Refused, match=r"MART\.T is dropped with its rows, since it becomes a view"):
        deploy(SqlView("mart.t", "select 1 as id"))
    assert shop.rows("mart.t") == [(2,)]
    assert run(SqlView("mart.t", "select 1 as id", **CONSENT)).rows("mart.t") == [(1,)]


def test_rows_pass_from_a_load_to_a_transform_and_back(run, deploy):
    columns = {"id": "number(5)"}
    deploy(load(columns=columns)).sql("insert into mart.t values (1)")
    run(transform(write=Append()))
    assert run(load(columns=columns), files={"3.csv": "id\n3\n"}).rows("mart.t") == [(1,), (2,), (3,)]


def test_a_table_that_a_transform_made_takes_a_load_with_narrower_types(run):
    run(transform(write=Append()))
    assert run(load(columns={"id": "number(5)"}), files={"3.csv": "id\n3\n"}).rows("mart.t") == [(2,), (3,)]


def test_a_view_made_by_hand_is_replaced_only_once_adopted(run, deploy, sql):
    sql("create view public.v as select 1 as id")
    for step in (SqlView("public.v", "select 2 as id"), Transform("public.v", "select 2 as id")):
        with pytest.raises(Refused, match=r"PUBLIC\.V .* left as it is"):
            deploy(step)
    with pytest.raises(Refused, match=r"PUBLIC\.V .* left as it is"):
        deploy(Load("public.v", files="*", columns=ID))
    assert sql("select * from public.v") == [(1,)]
    assert run(SqlView("public.v", "select 2 as id", adopt=True)).rows("public.v") == [(2,)]
    deploy(transform())
    assert run(SqlView("public.v", "select 3 as id")).rows("public.v") == [(3,)]


def test_scd2_leaves_the_versions_that_it_adopts_as_they_are(direct, sql):
    tables = {f"mart.t{n}": case for n, case in enumerate(product(["at", None], [False, True]))}
    sql("create schema mart")
    steps = []
    for name, (timestamp, flagged) in tables.items():
        kind, flag = "date" if timestamp else "timestamp_ltz", ", column2 is null as is_current" if flagged else ""
        sql(
            f"create table {name} as select column1 as id, 'a' as v, '2026-01-02'::date as at, "
            f"'2026-01-01'::{kind} as valid_from, column2::{kind} as valid_to{flag} "
            "from values (1, '2026-01-05'), (2, null)"
        )
        # Without a timestamp, nothing tells that the row of the closed key is old.
        query = f"select id, 'a' as v, at from public.source{'' if timestamp else ' where not is_old'}"
        steps.append(Transform(name, query, write=Scd2("id", timestamp=timestamp), adopt=True))

    def versions():
        return [sql(f"select id, v, valid_from, valid_to from {name} order by 1, 3") for name in tables]

    sql("create table public.source (id int, at date, is_old boolean)")
    sql("insert into public.source values (1, '2026-01-02', true), (2, '2026-01-02', false)")
    adopted, shop = versions(), direct(*steps)
    assert (shop.run().error, versions()) == (None, adopted)
    assert [sql(f"select id from {name} where is_current") for name in tables] == [[(2,)]] * 4
    sql("insert overwrite into public.source values (1, '2026-01-09', false)")
    assert shop.run().error is None
    assert [(rows[::2], len(rows)) for rows in versions()] == [(rows, 3) for rows in adopted]
