"""Random writes to DynamoDB, delivered as badly as Lambda may, and rolled up through a crash at each stage."""

import json
import random
from collections import defaultdict
from decimal import Decimal

import pytest

from piste import Entity
from tests.runtime.datasets.source import Source
from tests.support.in_process import Died, Runner
from tests.support.sweeps import SEED, some_of

# The rollup dies after the nth statement that begins so.
STAGES = [
    ("MERGE INTO PISTE.ROLLUP_LOCK", 1),
    ("COMMIT", 1),  # it has recorded its start
    ("COPY INTO", 1),
    ("MERGE INTO SALES.", 1),
    ("INSERT INTO SALES_HISTORY.", 1),
    ("COMMIT", 2),  # between two windows
    ("INSERT INTO PISTE.ROLLUPS", 2),  # all but the commit
    ("UPDATE PISTE.ROLLUP_LOCK SET HOLDER = NULL", 1),
]
# Dying after one of these leaves what dying at another stage does.
UNDONE = [("COPY INTO", 1), ("MERGE INTO SALES.", 1), ("INSERT INTO SALES_HISTORY.", 1)]
COLUMNS = {"shelf": "string", "place": "int", "price": "number(38,20)", "tags": "array"}


class Writer:
    """Knows each item's versions from its own writes, and not from the stream."""

    def __init__(self, source, chance):
        self.table, self.chance, self.versions = source.table, chance, defaultdict(list)

    def write(self):
        chance = self.chance
        key = {"shelf": chance.choice(["a", "it's"]), "place": chance.randrange(3)}
        versions = self.versions[tuple(key.values())]
        exists, price = versions and versions[-1][0] != "DELETE", Decimal(f"{chance.randrange(10**38)}E-20")
        if exists and chance.random() < 0.3:
            self.table.delete_item(Key=key)
            versions.append(("DELETE", None))
        else:
            tags = {"tags": set(chance.sample("xyz", 2))} if chance.random() < 0.5 else {}
            self.table.put_item(Item={**key, "price": price, **tags})
            versions.append(("UPDATE" if exists else "INSERT", price))


def crash(runner, beginning, occurrence):
    seen = []

    def is_last(text):
        seen.extend([text] * text.startswith(beginning))
        return len(seen) == occurrence

    try:
        runner._call("rollup", is_last)
    except Died:
        return
    raise AssertionError(f"the rollup never came to {beginning}")


def history(shop):
    versions = defaultdict(list)
    for shelf, place, number, *version in shop.sql(
        "select shelf, place, _version, _operation, price from sales_history.stock order by 1, 2, 3"
    ):
        versions[shelf, place].append(tuple(version))
        assert number == len(versions[shelf, place])
    return versions


@pytest.mark.long
def test_the_table_ends_equal_to_dynamodbs_with_each_version_once(aws, function, replicate, connect):
    chance, source = random.Random(SEED), Source(aws, {"shelf": "S", "place": "N"})
    shop = replicate({source.name: Entity("stock", COLUMNS, key=["shelf", "place"])})
    writer, runner, delayed, delivered = Writer(source, chance), Runner(shop, connect), [], []
    runner.run()
    for stage in some_of(STAGES, always=set(STAGES) - set(UNDONE), count=0):
        for _ in range(8):
            writer.write()
        delayed += source.poll()
        chance.shuffle(delayed)
        batch, delayed = delayed[:6], delayed[6:]
        delivered += batch
        function.send(*batch, after=chance.choice([0, 10, 20]))
        function.send(*chance.sample(delivered, 3), *batch[:2])
        crash(runner, *stage)
        latest = {key: versions[-1] for key, versions in history(shop).items()}
        assert shop.rows("(select shelf, place, price from sales.stock)") == sorted(
            (*key, price) for key, (operation, price) in latest.items() if operation != "DELETE"
        )
    function.send(*delayed, after=60)
    assert runner.run("rollup", retry=True) == {}

    items = ((i["shelf"], i["place"], i["price"], sorted(i.get("tags", []))) for i in source.items())
    assert [(*row[:3], json.loads(row[3] or "[]")) for row in shop.rows("sales.stock")] == sorted(items)
    assert history(shop) == writer.versions
    assert shop.sql("select count(*), count(distinct file) from piste.rollup_files") == [(len(function.files()),) * 2]
    assert shop.sql("select holder from piste.rollup_lock") == [(None,)]
