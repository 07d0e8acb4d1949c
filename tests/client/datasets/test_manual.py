"""The manual's examples, deployed by Pulumi with credentials from a secret, and run by a role that cannot write."""

import os
import re

import pytest
from snowflake.connector import ProgrammingError

from piste.client import ClientError, DeployedDataset, Stack, TransactionError
from tests.support import keys
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "transactions.md"
PROGRAM, *EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M)


@pytest.mark.long
@pytest.mark.local_only
def test_a_writer_role_writes_through_transactions_alone(project, aws, sql, database, monkeypatch, capsys):
    user, writer, reader = keys.service_user(sql, database, "a"), f"{database}_WRITER", f"{database}_READER"
    sql(f"alter user {user} set default_role = accountadmin default_secondary_roles = ()")
    for role in (writer, reader):
        sql(f"create role {role}")
        sql(f"grant usage on database {database} to role {role}")
        sql(f"grant usage on warehouse {project.warehouse} to role {role}")
    for role in ("accountadmin", writer, reader):
        sql(f"grant role {role} to user {user}")
    secret = aws.secret({"username": user, "password": "", "privatekey": keys.pem("a")})
    project.write(
        "Pulumi.test.yaml", (project.path / "Pulumi.test.yaml").read_text() + f"config:\n  piste:awsSecret: {secret}\n"
    )
    project.env = {name: value for name, value in project.env.items() if not name.startswith("AWS_")} | aws.variables
    project.env["SNOWFLAKE_PASSWORD"] = "wrong"
    wiring = f"database=DATABASE, writable=False, runner={writer!r}, reader={reader!r}"
    project.write_program(PROGRAM.replace('database="LOCAL"', wiring))
    project.up()

    monkeypatch.setattr(os, "environ", project.env | {"SNOWFLAKE_ROLE": writer})
    stack = Stack.read(project=project.path)
    monkeypatch.setattr(Stack, "read", lambda *_: stack)  # each reading takes a second
    declared = {}
    exec(PROGRAM.partition('\nDataset("shop"')[0], declared)
    for example in EXAMPLES:
        exec(example, dict(declared))
    said = [comment for example in EXAMPLES for comment in re.findall(r"print\(.*  # (.*)", example)]
    assert capsys.readouterr().out.splitlines() == "; ".join(said).split("; ")

    with DeployedDataset.open("shop") as shop:
        assert shop.connection.role == writer
        for table in ("sales.orders", "sales_history.orders", "sales.spend", "piste.transactions"):
            with pytest.raises(ProgrammingError, match=r"Insufficient privileges|not authorized"):
                shop.connection.cursor().execute(f"insert into {database}.{table} select * from {database}.{table}")
    with DeployedDataset.open("shop", role=reader) as shop:
        assert [row["name"] for row in shop.query("spend")] == ["Ann"]
        with pytest.raises(
            TransactionError, match=f"the role {reader} cannot call .*TRANSACT; use a role that has USAGE"
        ):
            shop.transaction().delete("orders", 17).commit()
    with pytest.raises(ClientError, match="no dataset 'shoop'; did you mean 'shop'"), DeployedDataset.open("shoop"):
        pass
