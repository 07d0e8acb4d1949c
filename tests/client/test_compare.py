"""Two stacks' tables are compared in the warehouse, and what cannot be seen is said."""

import json
from dataclasses import asdict, replace

import pytest
from sqlfluff.core import Linter

from piste import Column, Load, Overwrite, Pipeline, Scd2, SqlView, Transform, Unique, Upsert
from piste.client import ClientError, DeployedPipeline, Stack
from piste.client.comparisons.catalog import LiveTable, read_tables
from piste.client.comparisons.declared import DeclaredTable, declared_tables
from piste.client.comparisons.pairs import Table, choose, pair_tables
from piste.client.comparisons.policies import TAGS, policies_on
from piste.client.comparisons.results import ColumnChange, Comparison, RowCounts, SampleRow, TableComparison
from piste.client.comparisons.row_queries import RowQueries
from piste.client.comparisons.sides import require_one_account
from piste.client.model import PipelineModel, previewed_graphs
from piste.client.statements import rows_of
from piste.reports.comparison import markdown
from piste.reports.review.sections import MAX_CHARACTERS, size
from tests.provider import test_clones
from tests.support.pipelines import record

pytestmark = pytest.mark.local_only

stacks, empty = test_clones.stacks, test_clones.empty


@pytest.fixture
def differences(sql, connect, database):
    """The counts and the sample for two queries."""

    def differences(old, new, key=()):
        connection, tables = connect(), []
        for name, query in (("OLD", old), ("NEW", new)):
            sql(f"create or replace table public.{name} as {query}")
            [live] = read_tables(connection, [(database, "PUBLIC", name)]).values()
            tables.append([Table((database, "S", "T"), DeclaredTable(step="t"), live)])
        [pair] = choose(pair_tables(*tables), (), {"s.t": key}, ())
        queries = RowQueries(pair, "public.old", "public.new")
        counts = queries.read_counts(rows_of(connection, queries.counts())[0])
        return counts, queries.read_sample(rows_of(connection, queries.sample(2)))

    return differences


def test_null_keys_match_and_repeated_keys_are_not_guessed_at(differences):
    old = "select * from values (null, 'a'), (1, 'a'), (1, 'a'), (2, 'a'), (2, 'b'), (3, 'a'), (3, 'b'), (4, null)"
    new = "select * from values (null, 'b'), (1, 'a'), (2, 'a'), (2, 'c'), (3, 'c'), (3, 'd'), (4, ''), (5, 'e')"
    counts, sample = differences(old, new, ["column1"])
    assert counts == RowCounts(8, 8, added=3, removed=3, changed=3, ambiguous_keys=1, by_column={"COLUMN2": 3})
    assert [row.change for row in sample] == ["added", "added", "changed", "changed", "removed", "removed"]
    assert differences(old, new)[0] == RowCounts(8, 8, added=6, removed=6)
    assert differences(f"{old} limit 0", f"{new} limit 0", ["column1"]) == (RowCounts(), [])


def test_values_are_compared_by_what_they_mean_whatever_their_types(differences):
    columns = [  # the old value, an equal one and another
        ("'nan'::float", "'nan'::float", "'inf'::float"),
        ("0::float", "-1 * 0::float", "1e-300::float"),
        ("1::int", "1::number(9,2)", "1.01::number(9,2)"),
        ("1.5::number(9,2)", "1.5::float", "1.6::float"),
        ("7", "'7'", "'seven'"),
        ("true", "'true'", "'false'"),
        ("""parse_json('{"a":1,"b":[2]}')""", "{'b':[2],'a':1}", "{'b':[3],'a':1}"),
        ("[1]::array(int)", "[1]", "[2]"),
        ("[1,2]::vector(int,2)", "[1,2]::vector(int,2)", "[2,1]::vector(int,2)"),
        ("'POINT(1 2)'::geography", "'POINT(1 2)'::geography", "'POINT(2 1)'::geography"),
        ("'2026-01-01'::date", "'2026-01-01'::timestamp_ntz", "'2026-01-01 00:00:01'::timestamp_ntz"),
        ("'2026-01-01 01:00 +01:00'::timestamp_tz", "'2026-01-01 00:00 +00:00'::timestamp_ltz", "null::timestamp_ltz"),
        tuple(f"'2026-01-01 0{hour}:00 +0{hour}:00'::timestamp_tz" for hour in (1, 1, 2)),
        ("null::variant", "null::variant", "parse_json('null')"),
        ("'10:00'::time(0)", "'10:00'::time", "'10:00:00.5'::time"),
        ("to_binary('ab')", "to_binary('ab')", "to_binary('ac')"),
    ]
    old, equal, other = (
        "select 1 as id, " + ", ".join(f'{values[side]} as "c {n}"' for n, values in enumerate(columns))
        for side in range(3)
    )
    assert differences(old, equal, ["id"]) == (RowCounts(1, 1), [])
    counts, [row] = differences(old, other, ["id"])
    assert counts.by_column == {f'"c {n}"': 1 for n in range(len(columns))}
    assert (row.key, row.old['"c 4"'], row.new['"c 4"']) == ({"ID": "1"}, "7", "seven")


def test_data_under_the_name_of_a_load_time_is_compared():
    queries = {
        "a.loaded": "select 1 as id, current_timestamp() as at",
        "a.passed": "select id, at from a.loaded",
        "a.joined": "select e.at from a.loaded l join a.events e on e.id = l.id",
        "a.united": "select current_timestamp() as at union all select day from a.events",
    }
    steps = [Transform(name, query) for name, query in queries.items()]
    resources, _ = record(lambda: Pipeline("shop", steps=steps, database="db").handle)
    model = PipelineModel("shop", previewed_graphs(each.fields for each in resources if each.kind == "TaskGraph"))
    live = {("DB", "A", "EVENTS"): LiveTable(None, 1, {"ID": "NUMBER", "AT": "DATE", "DAY": "DATE"})}
    found = declared_tables(model, "DB", live)
    assert [name[-1] for name, table in found.items() if table.load_times] == ["LOADED", "PASSED"]


def steps(changed):
    columns = {"id": "int", "email": "string", "total": "int"}
    totals = {"id": Column(), "amount": Column(renamed_from="total")} if changed else {}
    return [
        Load("raw.orders", files="*.csv", columns=columns, loaded_at_column="loaded_at", write=Upsert("id")),
        Transform(
            "mart.totals",
            "select id, iff(id = 1, 11, total) as amount, loaded_at, current_timestamp() as at, 1 as extra "
            "from raw.orders where id <> 2"
            if changed
            else "select id, total, loaded_at, current_timestamp() as at from raw.orders",
            write=Overwrite(),
            expect=[Unique("id")],
            columns=totals,
        ),
        Transform("mart.history", "select id, total from raw.orders", write=Scd2("id")),
        Transform("mart.new" if changed else "mart.old", "select 1 as n", renamed_from="mart.old" if changed else None),
        Transform("mart.added" if changed else "mart.removed", "select id from raw.orders"),
        SqlView("mart.emails", "select email from raw.orders"),
    ]


@pytest.mark.long
def test_a_clone_is_compared_with_its_original_as_it_was_cloned(
    stacks, empty, account, database, sql, connect, cli, stack_of, monkeypatch
):
    def up(name, database, **options):
        place = {"database": database, "warehouse": account.warehouse, **options}
        return stacks.up(name, lambda: Pipeline("shop", steps=steps(name == "pr"), **place).handle)

    def compared(**options):
        return {table.name: table for table in clone.compare(prod, **options).tables}

    prod = stacks.pipeline(handle := up("prod", database))
    prod.load("1.csv", "id,email,total\n1,secret@a,10\n2,secret@b,20\n3,secret@c,30\n")
    clone = stacks.pipeline(up("pr", empty, clone_of=handle))
    prod.load("2.csv", "id,email,total\n3,secret@c,31\n4,secret@d,40\n")

    early = compared(tables=["mart.added", "mart.totals"])
    assert early["MART.ADDED"].error.startswith("no run has made it in this stack")
    assert early["MART.TOTALS"].notes == ["its step has not run in this stack since it was changed"]
    assert early["MART.TOTALS"].unfinished

    assert clone.run().error is None
    before = clone.history(), clone.status().problems
    found = compared()
    assert {name: table.outcome for name, table in found.items()} == {
        **dict.fromkeys(("RAW.ORDERS", "MART.HISTORY", "MART.EMAILS"), "same"),
        **{"MART.TOTALS": "changed", "MART.NEW": "changed", "MART.ADDED": "added", "MART.REMOVED": "removed"},
    }
    totals = found["MART.TOTALS"]
    assert (totals.key, totals.ignored, totals.notes, totals.sample) == (["ID"], ["LOADED_AT", "AT"], [], [])
    assert totals.rows == RowCounts(3, 2, removed=1, changed=1, by_column={"AMOUNT": 1})
    assert [(column.name, column.renamed_from) for column in totals.columns] == [("AMOUNT", "TOTAL"), ("EXTRA", None)]
    assert (found["MART.NEW"].renamed_from, found["MART.REMOVED"].rows.old) == ("MART.OLD", 3)
    assert (clone.history(), clone.status().problems) == before
    audit = clone.handle.layout.name("AUDIT")
    assert clone.sql(f"select count(*), max(details:tables::int) from {audit} where kind = 'compare'") == [(2, 7)]

    piste = cli(clone)
    monkeypatch.setattr(Stack, "read", lambda name, _: stack_of(prod if name == "prod" else clone))
    text = piste("compare shop --with prod --table mart.totals --key mart.totals=id --values 1")
    assert (text.code, text.out.splitlines()[0]) == (4, "MART.TOTALS  changed  3 → 2 rows: 1 removed, 1 changed")
    assert "changed ID = '1': AMOUNT '10' → '11'" in text.out
    same = piste("compare shop --with prod --table raw.orders --format json")
    assert (same.code, same.json["differs"], same.json["tables"][0]["rows"]["new"]) == (0, False, 3)
    history = "table(information_schema.query_history(result_limit => 10000))"
    sent = sql(
        f"select min_by(query_text, length(query_text)) from {history} "
        "where query_text like 'SELECT %IS_NEW%' group by contains(query_text, 'DENSE_RANK')"
    )
    assert [Linter(dialect="snowflake").parse_string(query).violations for (query,) in sent] == [[], []]

    latest = compared(latest=True, tables=["raw.orders", "mart.emails"])
    assert latest["RAW.ORDERS"].rows == RowCounts(4, 3, removed=1, changed=1, by_column={"TOTAL": 1})
    assert "secret" not in json.dumps([asdict(table) for table in latest.values()])
    clone.put("3.csv", "id,email,total\n3,secret@c,31\n4,secret@d,41\n")
    assert clone.start(steps="mart.history", upstream=True).result().outcome == "succeeded"
    [history] = compared(latest=True, tables="mart.history", values=1).values()
    assert history.sample == [SampleRow("changed", {"ID": "4", "version": "1"}, {"TOTAL": "40"}, {"TOTAL": "41"})]
    assert compared(latest=True, tables="mart.history", ignore="total")["MART.HISTORY"].outcome == "same"

    sql(f"alter table {database}.raw.orders set data_retention_time_in_days = 0")
    sql(f"create or replace view {database}.mart.emails as select email::int as email from {database}.raw.orders")
    found = compared(tables=["raw.orders", "mart.emails"])
    assert "no longer has it as of the clone" in found["RAW.ORDERS"].notes[0]
    assert found["MART.EMAILS"].error.startswith("reading it failed with error")
    assert "secret" not in found["MART.EMAILS"].error

    for options, message in [
        ({"tables": "mart.total"}, "no table MART.TOTAL in either stack; did you mean"),
        ({"keys": {"mart.totals": "extra"}}, "EXTRA is not a column of MART.TOTALS in both stacks"),
        ({"ignore": "a b"}, "--ignore: "),
        ({"values": 101}, "use 0 to 100"),
    ]:
        with pytest.raises(ClientError, match=message):
            clone.compare(prod, **options)
    with pytest.raises(ClientError, match="both sides are the same pipeline"):
        clone.compare(clone)

    def as_reader_of(pipeline, *databases):
        role = f"{pipeline.handle.database}_READER"
        sql(f"create role if not exists {role}")
        sql(f"grant role {role} to user piste")
        sql(f"grant usage on warehouse {account.warehouse} to role {role}")
        for name in (pipeline.handle.database, *databases):
            sql(f"grant usage on database {name} to role {role}")
            for privilege, kind in (("usage", "schemas"), ("monitor", "tasks"), ("select", "tables")):
                sql(f"grant {privilege} on all {kind} in database {name} to role {role}")
        return DeployedPipeline(pipeline.handle, connect(role=role))

    with pytest.raises(ClientError, match=r"neither the role \w+ nor \w+ can read both"):
        as_reader_of(clone).compare(as_reader_of(prod))
    sql("create masking policy public.hide as (v int) returns int -> 0")
    for name in (database, empty):
        sql(f"alter table {name}.mart.history modify column total set masking policy {database}.public.hide")
    masked = as_reader_of(clone).compare(as_reader_of(prod, empty), tables="mart.history", latest=True)
    assert (masked.role, masked.differs, masked.complete) == (f"{database}_READER", False, False)
    assert (masked.tables[0].outcome, masked.tables[0].policies) == ("hidden", ["a mask on TOTAL"])
    sql(f"alter table {empty}.mart.totals modify column amount set masking policy {database}.public.hide")
    [totals] = clone.compare(prod, tables="mart.totals", values=5).tables
    assert totals.rows.differs and totals.sample == [] and "its values are withheld" in totals.notes[-1]
    hidden = piste("compare shop --with prod --table mart.history --latest --format markdown")
    assert (hidden.code, "what they hide looks equal" in hidden.out) == (3, True)


def test_rows_are_not_matched_by_a_key_that_is_masked_from_the_role(deploy, sql, database):
    sql("create masking policy public.hide as (v int) returns int -> v")
    pipelines = []
    for name, rows in (("old", "(1, 'a'), (2, 'b')"), ("new", "(1, 'a'), (3, 'c')")):
        sql(f"create database {database}_{name}")
        query = f"select column1 as id, column2 as v from values {rows}"
        pipelines.append(
            deploy(Transform("mart.t", query, write=Upsert("id")), name=name, database=f"{database}_{name}")
        )
        pipelines[-1].connection.cursor().execute(f"use database {database}_{name}")
        pipelines[-1].run()
        sql(f"alter table {database}_{name}.mart.t modify column id set masking policy {database}.public.hide")
    old, new = pipelines
    [seen] = new.compare(old).tables
    sql(f"alter masking policy {database}.public.hide set body -> 0")
    [hidden] = new.compare(old).tables
    assert (seen.key, seen.notes, hidden.key, hidden.rows) == (["ID"], [], [], seen.rows)
    assert "its key ID may be masked" in hidden.notes[0]
    for name in ("old", "new"):
        sql(f"drop database {database}_{name}")


def test_row_policies_and_tags_are_found_through_views(sql, connect, database):
    for statement in (
        "create row access policy public.few as (n int) returns boolean -> false",
        "create tag public.pii",
        "create table public.filtered (n int) with row access policy public.few on (n)",
        "create table public.labelled (n int with tag (public.pii = 'yes'))",
        "create table public.plain (tag int comment 'with masking policy')",
        "create view public.v as select n from public.filtered",
        "create schema tagged with tag (public.pii = 'yes')",
        "create table tagged.t (n int)",
    ):
        sql(statement)
    names = {name: (database, "PUBLIC", name) for name in ("FILTERED", "LABELLED", "PLAIN", "V")}
    tables = {name: DeclaredTable(step="") for name in (names["LABELLED"], names["PLAIN"], (database, "TAGGED", "T"))}
    tables[names["V"]] = DeclaredTable(step="", shows=[names["FILTERED"]])
    found = policies_on(connect(), tables)
    assert [found[name] for name in tables] == [[TAGS], [], [TAGS], ["a row access policy"]]


def test_stacks_in_two_accounts_are_refused(monkeypatch):
    monkeypatch.setattr("piste.client.comparisons.sides.account_name", str)
    with pytest.raises(ClientError, match="this stack is in the account ACME-DEV and the other in ACME-PROD"):
        require_one_account("ACME-PROD", "ACME-DEV")


def test_markdown_keeps_names_and_values_as_text_and_fits_a_comment():
    text = "`|\n@all <img src=x>"
    table = TableComparison(
        name=text,
        outcome="changed",
        columns=[ColumnChange(text, None, "DATE")],
        key=[text],
        rows=RowCounts(1, 1, changed=1, by_column={text: 1}),
        policies=[text],
        sample=[SampleRow("changed", {text: text}, {text: None}, {text: text})],
    )
    found = Comparison(pipeline="a -->", role=text, old_at=None, new_at=None, notes=[], tables=[table])
    one = markdown(found, "prod")
    assert one.startswith("<!-- piste compare: a_--_/prod -->\n")
    assert all("@all" not in outside and "<img" not in outside for outside in one.split("``")[::2])
    many = markdown(replace(found, tables=[table] * 3000), "prod")
    assert MAX_CHARACTERS * 0.9 < size(many) <= MAX_CHARACTERS
    assert "3,000 tables: 3,000 changed" in many and "more left out" in many
