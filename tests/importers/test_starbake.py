"""The StarBake data from its own YAML, day by day, against values worked out here with the standard library."""

import csv
import json
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pytest

from piste import Transform
from piste.importers import starlake
from tests.support.sweeps import EXHAUSTIVE

DAYS = 5 if EXHAUSTIVE else 2
REVENUE = Transform(
    "mart.revenue",
    """
    select o.customer_id, sum(line.value:quantity::int * line.value:price::number(9,2)) as revenue
    from starbake.orders o, lateral flatten(input => o.products) line
    group by 1
    """,
)


def table(file, delimiter, *types):
    _, *rows = csv.reader(file.read_text("utf-8").splitlines(), delimiter=delimiter)
    return sorted(tuple(kind(value) for kind, value in zip(types, row, strict=True)) for row in rows)


@pytest.mark.long
def test_each_day_replaces_or_adds_to_the_last(deploy, shared):
    project = shared / "data" / "starbake"
    shop = deploy(*starlake.read(project).steps, REVENUE)
    products, orders, revenue = [], [], Counter()
    for day in range(1, DAYS + 1):
        folder = project / f"day_{day}"
        shop.load({file.name: file.read_bytes() for file in folder.iterdir()})

        for line in (folder / f"products_{day}.json").read_text("utf-8").splitlines():
            product = json.loads(line)
            products.append([product[key] for key in ("product_id", "name", "details", "ingredients")])
        for order in json.loads((folder / f"orders_{day}.json").read_text("utf-8"), parse_float=Decimal):
            placed = datetime.fromisoformat(order["timestamp"])
            orders.append((order["order_id"], order["customer_id"], placed, order["status"]))
            revenue[order["customer_id"]] += sum(line["quantity"] * line["price"] for line in order["products"])

        customers = table(folder / f"customers_{day}.csv", ",", int, str, str, str, date.fromisoformat)
        assert shop.rows("starbake.customers") == customers
        ingredients = table(folder / f"ingredients_{day}.tsv", "\t", int, str, Decimal, Decimal)
        assert shop.rows("starbake.ingredients") == ingredients
        loaded = [[*row[:2], *map(json.loads, row[2:])] for row in shop.rows("starbake.products")]
        assert len(loaded) == len(products) and all(product in loaded for product in products)
        assert [row[:4] for row in shop.rows("starbake.orders")] == sorted(orders)
        assert shop.rows("mart.revenue") == sorted(revenue.items())
    assert len(shop.files()["ARCHIVE"]) == 4 * DAYS
