"""The project beside this file, built by the real dbt on the local account."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from piste.specs.marks import split_comment

HERE = Path(__file__).parent
PYTHON = HERE.parents[2] / ".venv/dbt/bin/python"

SOURCES = [
    "create schema raw",
    "create table raw.customers (id int, email string, country string)",
    "create table raw.orders (id int, customer_id int, status string, total number(9,2), updated timestamp_ntz)",
]
ROUNDS = [
    [
        "insert into raw.customers values (1, 'A@example.com', 'FR'), (2, null, 'CI'), (3, null, 'NA'), "
        "(4, 'd@example.com', null)",
        "insert into raw.orders values (1, 1, 'paid', 10.5, '2024-01-01'), (2, 2, 'open', 20, '2024-01-01'), "
        "(3, null, null, 5, '2024-01-02'), (4, 2, 'paid', 7, '2024-01-02'), (5, 1, 'open', 1, '2024-01-02')",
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
    ],
]


@contextmanager
def dbt_in(folder, account, database):
    """Copies the project to the folder, and gives a function that runs a dbt command there."""
    shutil.copytree(HERE / "project", folder)
    settings = account.connection_parameters() | {"database": database}
    env = os.environ | {f"SHOP_{name.upper()}": str(value) for name, value in settings.items()} | {"DO_NOT_TRACK": "1"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling dbt takes longer than running it
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PYTHON, HERE / "runner.py"], cwd=folder, env=env, **pipes) as process:

        def dbt(*arguments):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert reply["error"] is None, reply["error"]
            assert not [node for node in reply["nodes"].items() if node[1][0] == "error"], reply
            return {name: status for name, (status, _) in reply["nodes"].items()}

        yield dbt


def contents(cursor):
    """Each table and view that the project makes, as its column names and sorted rows."""
    found = {}
    listed = (
        "select table_schema, table_name, table_type from information_schema.tables where table_schema like 'MART%'"
    )
    for schema, name, kind in [*cursor.execute(listed).fetchall(), ("RAW", "LOG", "BASE TABLE")]:
        columns = "* exclude dbt_is_current" if "DBT_IS_CURRENT" in _described(cursor, schema, name) else "*"
        if name == "CUSTOMER_HISTORY":  # its times are those of the runs
            columns = (
                "id, email, country, dense_rank() over (order by dbt_valid_from) as began, dbt_valid_to is null as open"
            )
        rows = cursor.execute(f'select {columns} from {schema}."{name}"').fetchall()
        names = [column.name for column in cursor.description]
        found[f"{schema}.{name}"] = kind, names, sorted(rows, key=repr)
    found["seed types"] = _described(cursor, "MART", "COUNTRIES")
    return found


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
        "seed": listed("show tables like 'countries' in schema mart", "kind"),
    }


def _described(cursor, schema, name):
    return {row[0]: row[1] for row in cursor.execute(f'describe table {schema}."{name}"')}
