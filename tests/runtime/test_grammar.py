"""Each kind of statement that a deploy, a run or the client sends parses in sqlfluff's Snowflake dialect.

That grammar was written by others, so it guards against a product and a local account that share a mistake.
"""

import re
from datetime import timedelta

import pytest
from sqlfluff.core import Linter

from piste import (
    AcceptedValues,
    Changes,
    Cron,
    Csv,
    Freshness,
    HasData,
    Json,
    Load,
    NotNull,
    Overwrite,
    Pattern,
    Python,
    Range,
    References,
    RowCount,
    Sql,
    Transform,
    Unique,
    Upsert,
    Xml,
)
from tests.support.in_process import Runner
from tests.support.sweeps import some_of
from tests.support.write_model import STRATEGIES

PARSED = set()  # the shapes that have passed, since every pipeline sends most of them and sqlfluff is slow


def shape(sql):
    """The statement's keywords and functions, without its names, values and repetitions."""
    bare = re.sub(r"\$\$.*?\$\$|'(?:[^'\\]|''|\\.)*'|\"[^\"]*\"|\w+(\.\w+)+", "", sql, flags=re.DOTALL)
    return frozenset(re.findall(r"\b[A-Z_$]{2,}\b", bare.upper()))


@pytest.mark.local_only
def test_every_kind_of_statement_parses(deploy, database, tmp_path):
    (tmp_path / "job.py").write_text("def main(session): pass")
    kinds = ["int", "varchar(9)", "float", "date", "time", "timestamp", "timestamp_tz", "boolean", "array", "binary"]
    columns = {"id": "int"} | {f"c{n}": kind for n, kind in enumerate(kinds)}
    csv = Load(
        "raw.a",
        files="*.csv",
        format=Csv(decimal=",", nulls="-"),
        columns=columns,
        optional=list(columns)[1:],
        write=Upsert("id"),
        expect=Unique("id"),
    )
    on_rows = {"rules": {"id": "id > 0"}, "where": "id < 9", "rewrite": {"id": "id + 1"}}
    steps = [
        csv,
        Load("raw.b", files="*.json", format=Json(), columns={"id": "int", "v": "object"}, write=Overwrite()),
        Load("raw.c", files="*.xml", format=Xml("r"), columns={"id": "int", "v": "array"}, optional="v", **on_rows),
        Transform("mart.a", "select id from raw.new", write=Upsert("id"), when=HasData(Changes("raw.new", of=csv))),
        Sql("sql", "select 1", when="1 = 2"),
        Python("job", tmp_path / "job.py"),
    ]
    shop = deploy(*steps, Transform("mart.b", "select 1 as a, 2 as n", expect=NotNull("a")), trigger=Cron("0 0 1 1 *"))
    shop.load({"1.csv": 'id,c1\n1,""\n', "1.json": '{"id": 1, "v": {}}', "1.xml": "<r id='1'/>"})
    deploy(*steps, Transform("mart.b", "select 1 as a, 2 as b", allow_data_loss=True))
    shop.put({"2.csv": "id\nx\n", "2.json": '{"id": "x", "v": {}}'})
    shop.run()

    assert unparsed(shop, database, {"MERGE", "COPY", "REMOVE", "PUT", "EXECUTE", "ALTER"}) == []


@pytest.mark.long
@pytest.mark.local_only
def test_the_statements_of_writes_expectations_and_widenings_parse(deploy, database, connect, sql):
    sql("create view public.v as select 1 as a, 'x' as b, current_date() as at, 'p' as value, 1 as n")
    columns = {"a": "int", "b": "string", "at": "date", "value": "string"}
    expect = [
        *(Range("a", min=0), AcceptedValues("b", ["x"]), Pattern("b", "x"), RowCount(min=0)),
        *(References("a", "public.v"), Freshness("at", timedelta(days=3), warn=True)),
    ]
    # The test above and t.checked send the statements of the other writes.
    writes = ["partition", "delete_insert", "upsert_newer", "scd2", "scd2_snapshot", "scd2_dated"]
    names = some_of(STRATEGIES, always=writes, count=0)
    steps = [Load(f"t.{name}", files=f"{name}.csv", columns=columns, write=STRATEGIES[name]) for name in names]
    steps += [
        Load("t.checked", files="checked.csv", columns=columns, expect=expect, tolerate=1, loaded_at_column="loaded"),
        Transform("t.query", "select *, :rate as rate from public.v", write=STRATEGIES["scd2_dated"]),
    ]
    shop = deploy(*steps, parameters={"rate": 0.5})
    rows = "a,b,at,value\n1,x,2026-01-01,p\n"
    shop.put({f"{name}.csv": rows for name in names} | {"checked.csv": f"{rows}x,x,,\n"})
    runner = Runner(shop, connect)
    assert runner.run(*(step.name for step in steps)) == {}
    sql("create or replace view public.v as select 1 as a, 'x' as b, current_date() as at, 'p' as value, 0.5 as n")
    assert runner.run("t.query") == {}
    assert unparsed(shop, database, {"UPDATE", "DELETE", "INSERT", "ALTER"}) == []


def unparsed(shop, database, kinds):
    history = shop.sql(
        "select query_text from table(information_schema.query_history(result_limit => 10000)) "
        f"where database_name = '{database}' or contains(query_text, '{database}')"
    )
    sent = {shape(sql): sql for (sql,) in history if not sql[0].islower()}
    assert kinds <= {sql.split()[0] for sql in sent.values()}
    linter, new = Linter(dialect="snowflake"), {key: sql for key, sql in sent.items() if key not in PARSED}
    PARSED.update(key for key, sql in new.items() if not linter.parse_string(within_the_grammar(sql)).violations)
    return [sql for key, sql in new.items() if key not in PARSED]


def within_the_grammar(sql):
    # It has no bind variables, and no COPY FILES from a query, of which it can check the query.
    sql = re.sub(r"^COPY FILES INTO '[^']*' FROM \((.*)\)$", r"\1", sql).replace("?", "1")
    # Nor does it have streams among the kinds of object that SHOW GRANTS ON takes.
    return sql.replace("SHOW GRANTS ON STREAM ", "SHOW GRANTS ON TABLE ")
