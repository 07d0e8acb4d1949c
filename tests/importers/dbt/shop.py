"""The project beside this file, built by the real dbt on the local account."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import md5
from pathlib import Path

from piste.specs.marks import split_comment

HERE = Path(__file__).parent
PYTHON = HERE.parents[2] / ".venv/dbt/bin/python"
YEAR = datetime.now(UTC).year

SOURCES = [
    "create schema raw",
    "create table raw.customers (id int, email string, country string)",
    "create table raw.orders (id int, customer_id int, status string, total number(9,2), updated timestamp_ntz)",
    "create table raw.items (id int, kind string, name string, qty int, updated timestamp_ntz)",
    "create table raw.notes (id int, body string, old string)",
    "create table raw.prices (id int, price number(9,2))",
    "create table raw.events (id int, at timestamp_ntz)",
]
ROUNDS = [
    [
        "insert into raw.customers values (1, 'A@example.com', 'FR'), (2, null, 'CI'), (3, null, 'NA'), "
        "(4, 'd@example.com', null)",
        "insert into raw.orders values (1, 1, 'paid', 10.5, '2024-01-01'), (2, 2, 'open', 20, '2024-01-01'), "
        "(3, null, null, 5, '2024-01-02'), (4, 2, 'paid', 7, '2024-01-02'), (5, 1, 'open', 1, '2024-01-02')",
        "insert into raw.items values (1, 'a', 'nut', 1, '2024-01-01'), (2, 'a', 'bolt', 2, '2024-01-02'), "
        "(3, 'b', null, 3, '2024-01-02'), (4, 'b', 'pin', 4, '2024-01-02'), (5, 'a', 'cog', 5, '2024-01-02')",
        "insert into raw.notes values (1, 'a', 'x'), (2, 'b', 'y')",
        "insert into raw.prices values (1, 1.25)",
        f"insert into raw.events values (1, '{YEAR - 4}-06-01'), (2, '{YEAR - 2}-02-01'), (3, '{YEAR - 2}-03-01'), "
        f"(4, '{YEAR - 1}-06-01'), (5, '{YEAR + 1}-06-01')",
    ],
    [
        "update raw.customers set country = 'FR' where id = 2",
        "update raw.customers set email = 'c@example.com' where id = 3",  # not one of check_cols
        "delete from raw.customers where id = 4",
        "update raw.orders set status = 'paid', updated = '2024-01-03' where id = 2",
        "update raw.orders set updated = '2024-01-04' where id = 4",  # only the time
        "update raw.orders set total = 99 where id = 1",  # unseen, since its time stays
        "delete from raw.orders where id = 5",
        "insert into raw.orders values (6, 3, 'lost', 3, '2024-01-03'), (7, 1, 'paid', 4, '2023-12-31')",
        "update raw.items set name = 'new', qty = qty * 30, updated = '2024-01-03' where id in (1, 2)",
        "update raw.items set qty = 7 where id = 3",  # its time stays
        "delete from raw.items where id in (4, 5)",
        "alter table raw.notes add column color string",
        "update raw.notes set color = 'red' where id = 1",
        "insert into raw.prices values (2, 7)",
        f"insert into raw.events values (6, '{YEAR - 2}-07-01'), (7, '{YEAR - 1}-07-01'), (8, '{YEAR}-07-01')",
        "delete from raw.events where id in (2, 4)",
    ],
    [
        "insert into raw.items values (4, 'b', 'pin', 4, '2024-01-02'), (5, 'a', 'cog', 6, '2024-01-05')",  # back again
        "delete from raw.items where id = 2",
        "alter table raw.items add column color string",
        "update raw.items set color = 'red', updated = '2024-01-06' where id = 1",
        "alter table raw.notes drop column old",
        "insert into raw.notes values (3, 'c', 'blue')",
    ],
]
# What reads the tables that the last round changes, and two snapshots that it must leave as they are.
LAST_ROUND = ("source:stock.items+", "source:stock.notes+", "order_history", "customer_history")
# The models that this change of a type breaks.
BREAKING = "create or replace table raw.prices as select id, price::string as price from raw.prices"
STRICT = ("fixed_columns", "agreed", "agreed_view")
CELLS = [
    '1,"1,000",2024-01-31,2024-01-31T10:00:00, True,"a ""b"", \\N",007',
    '2,2.5%,,,false," é\nx\\",',
    "null,,,,,\\N",
    "",
    ",,,,,",
]
LARGE_SEED = "\n".join(["id,amount,day,moment,flag,note,code", *CELLS * 100])  # too large for a task's body


@contextmanager
def dbt_in(folder, account, database):
    """Copies the project to the folder, and gives a function that runs a dbt command there."""
    shutil.copytree(HERE / "project", folder)
    (folder / "seeds/many.csv").write_text(LARGE_SEED)
    settings = account.connection_parameters() | {"database": database, "begin": f"{YEAR - 2}-05-01"}
    env = os.environ | {f"SHOP_{name.upper()}": str(value) for name, value in settings.items()} | {"DO_NOT_TRACK": "1"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling dbt takes longer than running it
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PYTHON, HERE / "runner.py"], cwd=folder, env=env, **pipes) as process:

        def dbt(*arguments, may_fail=False):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert reply["error"] is None, reply["error"]
            errors = [message for status, message in reply["nodes"].values() if status == "error"]
            assert may_fail or not errors, "\n".join(errors)
            return {name: status for name, (status, _) in reply["nodes"].items()}

        yield dbt


def contents(cursor):
    """Each table and view that the project makes, as its column names and sorted rows."""
    found = {}
    listed = (
        "select table_schema, table_name, table_type from information_schema.tables where table_schema like 'MART%'"
    )
    for schema, name, kind in [*cursor.execute(listed).fetchall(), ("RAW", "LOG", "BASE TABLE")]:
        rows = cursor.execute(f'select * from {schema}."{name}"').fetchall()
        names = [column.name for column in cursor.description]
        if "DBT_SCD_ID" in names:
            found[f"types of {name}"] = [column.type_code for column in cursor.description]
            rows = _without_run_times(names, rows)
        found[f"{schema}.{name}"] = kind, names, sorted(rows, key=repr)
    found["seed types"] = _described(cursor, "MART", "COUNTRIES"), _described(cursor, "MART_STOCK", "MANY")
    return found


def _without_run_times(names, rows):
    """A snapshot's rows, with each run's time as its number. An id that has such a time in it is told by its recipe."""
    times = sorted({value for row in rows for value in row if isinstance(value, datetime) and 2024 < value.year < 9999})
    ids, start = names.index("DBT_SCD_ID"), names.index("DBT_VALID_FROM")

    def recipe(row):
        parts = [row[0], f"{row[0]}|{row[1]}", *(other[ids] for other in rows)]
        hashes = [md5(f"{part}|{row[start].isoformat(' ', 'milliseconds')}".encode()).hexdigest() for part in parts]
        return min(hashes.index(row[ids]), 2)

    rows = [(*row[:ids], recipe(row), *row[ids + 1 :]) if row[start] in times else row for row in rows]
    return [tuple(f"run {times.index(value)}" if value in times else value for value in row) for row in rows]


def properties(cursor):
    """What the project's settings ask for. Piste's mark follows a comment."""

    def listed(statement, *columns):
        rows = cursor.execute(statement).fetchall()
        names = [column.name for column in cursor.description]
        return [tuple(row[names.index(column)] or "" for column in columns) for row in rows]

    comments = listed("show tables like 'customers' in schema mart", "comment")
    comments += listed("show views like 'stg_orders' in schema mart", "comment")
    return {
        "comments": [split_comment(comment)[0] for (comment,) in comments],
        "columns": [
            listed(f"describe table mart.{t}", "name", "comment") for t in ("customers", "stg_orders", "countries")
        ],
        "daily": listed("show tables like 'daily' in schema mart", "kind", "cluster_by"),
        "contract": listed("describe table mart_stock.agreed", "name", "type", "null?"),
        "grants": [
            [
                grant
                for grant in listed(f"show grants on mart_stock.{name}", "privilege", "grantee_name")
                if "PUBLIC" in grant
            ]
            for name in ("agreed", "agreed_view", "live_stock")
        ],
        "dynamic": listed("show dynamic tables in schema mart_stock", "name", "target_lag", "warehouse"),
        "tagged": cursor.execute(
            "select count(*) > 0 from table(information_schema.query_history(result_limit => 10000)) where "
            "database_name = current_database() and query_tag like '%stock%' and query_text ilike 'merge into %agreed%'"
        ).fetchall(),
        "seed": listed("show tables like 'countries' in schema mart", "kind"),
    }


def _described(cursor, schema, name):
    return {row[0]: row[1] for row in cursor.execute(f'describe table {schema}."{name}"')}
