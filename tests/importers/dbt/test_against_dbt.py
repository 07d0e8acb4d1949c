"""Piste and the real dbt build one project, each in a database of its own."""

import json
import shutil
from decimal import Decimal
from types import SimpleNamespace

import pytest

from piste import DeclarationError
from piste.importers import dbt
from tests.importers.dbt.shop import BREAKING, LAST_ROUND, PYTHON, ROUNDS, SOURCES, STRICT, contents, dbt_in, properties
from tests.support.accounts import open_connection
from tests.support.pipelines import record

pytestmark = [pytest.mark.local_only, pytest.mark.long, pytest.mark.tool]

DEV, LEFT_BY_DBT = "DBT_DEV", "LEFT_BY_DBT"


@pytest.fixture(scope="module")
def built(shared_account, tmp_path_factory):
    """What dbt made of each round. Its database is renamed afterwards, so SQL that still names it fails."""
    if not PYTHON.exists():
        pytest.skip("needs dbt; run `make .venv/dbt/.installed`")
    folder, tables, statuses = tmp_path_factory.mktemp("dbt") / "shop", [], {}
    with open_connection(shared_account) as connection, dbt_in(folder, shared_account, DEV.lower()) as run_dbt:
        cursor = connection.cursor()
        for statement in (f"create database {DEV}", *SOURCES):
            cursor.execute(statement)
        for statements in ROUNDS:
            for statement in statements:
                cursor.execute(statement)
            last = run_dbt("build", *(("--select", *LAST_ROUND) if statements is ROUNDS[-1] else ()))
            statuses |= last
            keep_manifest(folder, f"round_{len(tables)}")
            cursor.execute("alter dynamic table mart_stock.live_stock refresh")
            tables.append(contents(cursor))
        described = properties(cursor)
        cursor.execute("create table raw.prices_before clone raw.prices")
        cursor.execute(BREAKING)
        assert run_dbt("run", "--select", *STRICT, may_fail=True).items() >= dict.fromkeys(STRICT, "error").items()
        cursor.execute("create or replace table raw.prices clone raw.prices_before")
        run_dbt("compile", "--full-refresh")
        keep_manifest(folder, "full")
        run_dbt("docs", "generate")  # it compiles too
        cursor.execute(f"alter database {DEV} rename to {LEFT_BY_DBT}")
        full = folder / "target/full"
        yield SimpleNamespace(
            folder=folder, full=full, tables=tables, statuses=statuses, last=last, properties=described
        )
        cursor.execute(f"drop database {LEFT_BY_DBT}")


def keep_manifest(folder, name):
    """With a --target-path of its own, each command would parse the project again."""
    (folder / "target" / name).mkdir()
    shutil.copy(folder / "target/manifest.json", folder / "target" / name)


def test_the_tables_are_those_that_dbt_builds(built, deploy, connect):
    cursor = connect().cursor()
    for statement in SOURCES:
        cursor.execute(statement)
    steps = dbt.read(built.folder, full_refresh=built.full).steps
    shop = deploy(*steps)
    names = {step.name.rpartition(".")[2].lower(): step.name for step in steps}
    last = [name for node, name in names.items() if node in built.last or node.startswith("on_run_")]
    runs = []
    for statements, chosen, expected in zip(ROUNDS, ((), (), last), built.tables, strict=True):
        for statement in statements:
            cursor.execute(statement)
        runs.append(shop.start(steps=chosen).result())
        assert runs[-1].outcome == "succeeded"
        found = contents(cursor)
        for name in found.keys() | expected.keys():
            assert found[name] == expected[name], name
    assert len(expected) == 37
    assert (len(expected["MART_STOCK.MANY"][2]), runs[1].step("MART_STOCK.MANY").outcome) == (500, "skipped")
    assert expected["MART_STOCK.SIZES"][2] == [
        ("large", 2, "pieces", "sizes", False),
        ("small", 4, "pieces", "sizes", False),
    ]
    first, second, *_ = expected["MART_STOCK.LARGE_ORDERS"][2]
    assert (first[1], second[2].day) == (Decimal("10.5"), 3)  # only the second was seen again
    described = properties(cursor)
    assert described == built.properties
    assert described["comments"] == ["One row's worth [$]1", "As they come"]
    assert described["daily"][0][0] == "TRANSIENT"
    assert described["contract"] == [("ID", "NUMBER(38,0)", "N"), ("PRICE", "NUMBER(6,1)", "Y")]
    assert (described["grants"], described["tagged"]) == ([[("SELECT", "PUBLIC")]] * 3, [(True,)])
    assert [row[0] for row in expected["MART_STOCK.YEARLY"][2]] == [2, 3, 7, 8]
    assert len(expected["MART.ORDER_HISTORY"][2]) == 9

    audited = shop.sql(
        "select e.value:name::string, e.value:outcome::string from piste_shop.audit, "
        "lateral flatten(details:expectations) e order by ended_at"
    )
    outcomes = {name: outcome for name, outcome in audited if not name.startswith("the rule")}
    assert outcomes.pop("not_null_customers_email") == "passed"
    outcomes["not_null_customers_email"] = outcomes.pop("not_null_customers_email (!= 0)")
    words = {"pass": "passed", "warn": "warned"}
    assert outcomes == {name: words[status] for name, status in built.statuses.items() if status in words}
    assert set(outcomes.values()) == {"passed", "warned"}

    assert shop.rebuild("mart_stock.large_orders", allow_data_loss=True).outcome == "succeeded"  # order 5 is gone
    assert shop.sql("select total from mart_stock.large_orders where id = 1") == [(99,)]

    cursor.execute("insert into raw.customers values (null, 'e@example.com', 'FR')")
    cursor.execute("insert into raw.orders values (2, 1, 'paid', 1, '2024-02-01')")
    cursor.execute(BREAKING)
    chosen = [name for node, name in names.items() if node in STRICT or not name.startswith("MART_STOCK.")]
    failed = {step.name for step in shop.start(steps=chosen).result().steps if step.outcome == "failed"}
    assert failed == {"test.raw.customers", "MART.STG_ORDERS", *(f"MART_STOCK.{name.upper()}" for name in STRICT)}
    found = contents(cursor)
    for table in ("MART.CUSTOMERS", "MART.ORDERS", "MART.CUSTOMER_HISTORY", "MART_STOCK.AGREED", "RAW.LOG"):
        assert found[table] == expected[table]


def test_adopting_dbts_tables_keeps_their_history(built, deploy, connect):
    kept = ("order_history", "order_log", "customer_history", "checked_marking", "yearly", "agreed")
    skip = [name for name in built.statuses if name not in kept]
    steps = dbt.read(built.folder, full_refresh=built.full, adopt=True, skip=skip).steps
    cursor = connect(database=LEFT_BY_DBT).cursor()
    cursor.execute("create or replace view mart.stg_orders as select * from raw.orders")  # dbt's names its database
    cursor.execute("create or replace view mart_stock.agreed_view as select id, price from raw.prices")
    outcomes = deploy(*steps, database=LEFT_BY_DBT).run().outcomes
    assert {name.partition(".")[2].lower(): each for name, each in outcomes.items()} == dict.fromkeys(kept, "succeeded")
    assert contents(cursor) | {"RAW.LOG": None} == built.tables[-1] | {"RAW.LOG": None}


def test_dbt_documents_what_it_built(built):
    catalog = json.loads((built.folder / "target/catalog.json").read_text())
    assert not catalog["errors"]
    nodes = {node["metadata"]["name"]: node for node in catalog["nodes"].values()}
    _, columns, rows = built.tables[-1]["MART.ORDERS"]
    assert list(nodes["ORDERS"]["columns"]) == columns
    assert nodes["ORDERS"]["stats"]["row_count"]["value"] == len(rows)
    assert nodes["STG_ORDERS"]["metadata"]["type"] == "VIEW"


def test_steps_wait_as_in_dbt_build(built):
    across = "test.relationships_orders_customer_id__id__ref_customers_"
    revenue = 'MART_FINANCE."Revenue by country"'
    steps = dbt.read(built.folder / "target/manifest.json", full_refresh=built.full).steps
    stock = {step.name for step in steps if step.name.startswith("MART_STOCK.")}
    assert {step.name: set(step.after) - stock for step in steps if step.name not in stock} == {
        "on_run_start_1": set(),
        "MART.COUNTRIES": {"on_run_start_1"},
        "MART.STG_ORDERS": {"on_run_start_1"},
        "MART.ORDER_HISTORY": {"on_run_start_1"},
        "test.raw.customers": {"on_run_start_1"},
        "MART.CUSTOMER_HISTORY": {"test.raw.customers"},
        "MART.CUSTOMERS": {"test.raw.customers", "MART.COUNTRIES"},
        **{name: {"MART.STG_ORDERS"} for name in ("MART.ORDERS", "MART.ORDER_LOG", "MART.DAILY", "test.paid_orders")},
        across: {"MART.ORDERS", "MART.CUSTOMERS"},
        revenue: {"MART.STG_ORDERS", "MART.ORDERS", "MART.CUSTOMERS", "test.paid_orders", across},
        "on_run_end_1": {"MART.ORDER_HISTORY", "MART.CUSTOMER_HISTORY", "MART.ORDER_LOG", "MART.DAILY", revenue},
    }


@pytest.mark.parametrize(
    ("manifest", "full_refresh", "message"),
    [
        ("target", None, "models/orders.sql: orders.is_incremental: a manifest has only one of its two branches"),
        ("target/round_0", "target/full", "models/orders.sql: orders.is_incremental: was false in both"),
        ("target/full", "target", "models/orders.sql: orders: reads its own table in"),
    ],
)
def test_one_branch_of_is_incremental_is_never_taken_for_both(built, manifest, full_refresh, message):
    with pytest.raises(DeclarationError, match="2 problems") as error:
        dbt.read(built.folder / manifest, full_refresh=full_refresh and built.folder / full_refresh, skip=["yearly"])
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("models/orders.sql", "> (", ">= (", "orders"),
        ("models/paid_orders.sql", "'paid'", "'open'", "paid_orders"),
        ("seeds/countries.csv", "Namibia", "Nauru", "countries"),
        ("snapshots/history.yml", "[country]", "[email]", "customer_history"),
        ("tests/generic/positive.sql", "select", "select distinct", "test_positive"),
        ("tests/no_huge_revenue.sql", "select", "select distinct", "no_huge_revenue"),
    ],
)
def test_an_edit_that_was_not_compiled_is_refused(built, tmp_path, file, old, new, name):
    shutil.copytree(built.folder, tmp_path / "shop", ignore=shutil.ignore_patterns("target"))
    edited = tmp_path / "shop" / file
    edited.write_text(edited.read_text().replace(old, new))
    with pytest.raises(DeclarationError, match=f"1 problem:\n  {file}: {name}.checksum: was edited"):
        dbt.read(built.folder, full_refresh=built.full, project=tmp_path / "shop")


def test_line_ends_and_blank_lines_around_a_file_are_no_edit(built, tmp_path):
    shutil.copytree(built.folder, tmp_path / "shop", ignore=shutil.ignore_patterns("target"))
    for file in (tmp_path / "shop").glob("*/**/*.*"):
        end = b"" if file.suffix == ".csv" else b" \r\n"  # which in a seed is one more row
        file.write_bytes(b"\r\n" + file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + end)
    options = {"full_refresh": built.full, "skip": "many"}  # which has line ends inside its cells
    assert dbt.read(built.folder, project=tmp_path / "shop", **options).steps == dbt.read(built.folder, **options).steps


def test_a_seed_edit_changes_one_line_of_the_pipeline(built, tmp_path):
    def lines(project):
        options = {"name": "shop", "database": "PROD", "full_refresh": built.full, "project": project}
        options |= {"ignore": ["countries.checksum"], "skip": "many"}
        resources, _ = record(lambda: dbt.pipeline(built.folder, **options).handle)
        (graph,) = (resource.fields for resource in resources if "tasks" in resource.fields)
        return {line for task in graph["tasks"].values() for line in task["sql"].splitlines()}

    seed = (built.folder / "seeds/countries.csv").read_bytes()
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds/countries.csv").write_bytes(seed.replace(b"Namibia", b"Nauru"))
    assert sorted(line.split(", ")[1] for line in lines(None) ^ lines(tmp_path)) == ["'Namibia'", "'Nauru'"]
