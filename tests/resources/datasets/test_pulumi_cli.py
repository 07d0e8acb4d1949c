"""A dataset's life with the real Pulumi CLI."""

import json

import pytest

from piste.client import DeployedDataset

PROGRAM = """
from pydantic import BaseModel, Field

class Order(BaseModel):
    id: int
{fields}

members = [Entity("orders", Order), View("everything", "select * from orders"), {members}]
pulumi.export("shop", Dataset("shop", [Package("sales", members)], database=DATABASE, warehouse=WAREHOUSE).handle)
"""


@pytest.mark.long
def test_three_versions_keep_rows_and_history(project, sql, connect, show):
    def deploy(fields, members):
        project.write_program(PROGRAM.format(fields="".join(f"    {line}\n" for line in fields), members=members))
        return project.up()

    def dataset():
        return DeployedDataset(json.loads(project.pulumi("stack", "output", "shop").stdout), connect())

    coupons = 'Entity("coupons", {"id": "int"}),'
    scaled = 'Function("scaled", arguments={{"n": "int"}}, returns="int", sql="n * {}"),'.format
    counted = 'MaterializedView("counted", "select count(*) n from orders"),'

    deploy(["note: str = Field(max_length=5)"], coupons + scaled(2) + counted)
    with dataset().transaction() as transaction:
        transaction.insert("orders", [{"id": 1, "note": "first"}, {"id": 2, "note": "gone"}])
        transaction.insert("coupons", [{"id": 5}])

    changes = deploy(["note: str", "size: int | None = None"], coupons + scaled(3) + counted)
    assert (changes.keys(), project.preview()) == ({"update"}, {})
    with dataset().transaction() as transaction:
        transaction.upsert("orders", [{"id": 1, "note": "a longer note", "size": 4}])
        transaction.delete("orders", [{"id": 2}])
    assert sql("select sales.scaled(size), n from sales.everything, sales.counted") == [(12, 1)]

    deploy(["size: int | None = None"], "")
    assert (list(show("views in schema sales")), show("user functions in schema sales")) == (["EVERYTHING"], {})
    assert sql("select * from sales.orders, sales.coupons") == [(1, "a longer note", 4, 5)]
    assert sql("select id, _version, _operation, note from sales_history.orders order by 1, 2") == [
        (1, 1, "INSERT", "first"),
        (1, 2, "UPDATE", "a longer note"),
        (2, 1, "INSERT", "gone"),
        (2, 2, "DELETE", None),
    ]
    assert sql("select id, _operation from sales_history.coupons") == [(5, "INSERT")]
