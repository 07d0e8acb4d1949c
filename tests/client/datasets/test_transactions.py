import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from decimal import Decimal

import pytest

from piste.client import Counts, DuplicateKey, KeyReused, TransactionError
from piste.local.core import transactions as locks
from piste.local.errors import SqlError
from tests.support.shops import Order
from tests.support.sweeps import SEED


def test_several_tables_and_their_views_change_together_and_a_repeat_applies_nothing(shop, open_shop):
    def send(client, order):
        with client.transaction("first'; --") as tx:
            tx.refresh("best", "sales.spend")
            tx.insert("customers", {"id": 1, "name": "Ann"})
            tx.insert("orders", [order])
        return tx.result

    first = send(shop, Order(id=1, customerId=1, total=Decimal("12.5")))
    assert (first.repeated, first.counts["SALES.ORDERS"]) == (False, Counts(inserted=1))
    assert shop.query("best", where={"name": "Ann"}) == [{"name": "Ann", "id": 1}]
    (version,) = shop.history("orders", 1)
    assert version["_changed_at"] == first.committed_at and version["_source"].endswith(" first'; --")

    again = send(open_shop(models={"orders": Order}), {"ID": "1", "customer_id": 1, "total": "12.50"})
    assert (again.repeated, again.counts, again.committed_at) == (True, first.counts, first.committed_at)
    with pytest.raises(KeyReused, match=r"^the idempotency key \"first'; --\" was used at .* key of its own$"):
        send(shop, Order(id=1, customerId=1, total=13))
    assert shop.versions("orders", 1, "total") == [(1, "INSERT", Decimal("12.50"))]


def test_a_failed_refresh_undoes_the_writes_and_leaves_the_key_free(shop):
    def send(total):
        tx = shop.transaction("second").upsert("customers", {"id": 2, "name": "Bo"})
        return tx.upsert("orders", Order(id=2, customerId=2, total=total)).refresh().commit()

    before = shop.query("spend")
    with pytest.raises(TransactionError, match=r"^SALES.SPEND: Division by zero$"):
        send(0)
    assert (shop.get("customers", 2), shop.history("orders", 2), shop.query("spend")) == (None, [], before)
    assert not send(5).repeated
    assert [row["total"] for row in shop.query("spend", where={"name": "Bo"})] == [5]


def test_an_exception_in_the_block_sends_nothing(shop):
    with pytest.raises(ZeroDivisionError), shop.transaction() as tx:
        tx.insert("customers", {"id": 3})
        raise ZeroDivisionError
    assert shop.get("customers", 3) is None


def test_concurrent_writers_apply_a_key_once_and_duplicate_no_row_or_version(open_shop):
    def send(client, key, operation, row):
        try:
            return getattr(client.transaction(key), operation)("customers", row).commit().repeated
        except DuplicateKey:
            return "duplicate"

    def together(operation, *sent):
        with ThreadPoolExecutor() as pool:
            return Counter(pool.map(lambda client, each: send(client, each[0], operation, each[1]), clients, sent))

    shop, _ = clients = [open_shop(), open_shop()]
    shop.sql("delete from piste.write_lock")  # as before a dataset's first transaction
    assert together("insert", *[(None, {"id": 10})] * 2) == {False: 1, "duplicate": 1}
    assert together("insert", *[("once", {"id": 11})] * 2) == {False: 1, True: 1}
    assert together("upsert", (None, {"id": 12, "name": "a"}), (None, {"id": 12, "name": "b"})) == {False: 2}
    assert [row["id"] for row in shop.query("customers", where={"id": [10, 11, 12]})] == [10, 11, 12]
    versions = shop.history("customers", where={"id": [10, 11, 12]})
    assert [(row["id"], row["_version"]) for row in versions] == [(10, 1), (11, 1), (12, 1), (12, 2)]
    assert shop.get("customers", 12)["name"] == versions[-1]["name"]


class Model:
    """What a table and its history must hold."""

    def __init__(self):
        self.rows, self.versions = {}, []

    def apply(self, changes):
        """The counts, or None if the transaction must fail."""
        rows, added = dict(self.rows), []
        for operation, key, sku in changes:
            if operation == "insert" and key in rows:
                return None
            if operation == "delete" and key in rows:
                added.append((*key, "DELETE", None))
                del rows[key]
            elif operation != "delete" and rows.get(key, "absent") != sku:
                added.append((*key, "UPDATE" if key in rows else "INSERT", sku))
                rows[key] = sku
        self.rows, self.versions = rows, self.versions + added
        return tuple(sum(each[2] == effect for each in added) for effect in ("INSERT", "UPDATE", "DELETE"))


def test_random_transactions_match_a_model(shop):
    chance, model, sent = random.Random(SEED), Model(), []

    def send(number):
        tx = shop.transaction(f"random {number}")
        for operation, key, sku in sent[number][0]:
            row = key if operation == "delete" else {"order_id": key[0], "place": key[1], "sku": sku}
            getattr(tx, operation)("lines", row)
        try:
            result = tx.commit()
        except DuplicateKey:
            return None, False
        return astuple(result.counts["SALES.LINES"]), result.repeated

    for number in range(8):
        operations = chance.choices(["insert", "upsert", "delete"], [1, 5, 3], k=chance.randint(1, 14))
        keys = [(chance.randint(900, 902), chance.randint(1, 2)) for _ in operations]
        changes = list(zip(operations, keys, chance.choices(["a", "A", "", None], k=len(keys)), strict=True))
        sent.append((changes, model.apply(changes)))
        assert send(number) == (sent[number][1], False)
        if sent[earlier := chance.randint(0, number)][1] and number % 3 == 0:
            assert send(earlier) == (sent[earlier][1], True)

    mine = {"order_id": {">=": 900, "<=": 902}}
    rows = [((row["order_id"], row["place"]), row["sku"]) for row in shop.query("lines", where=mine)]
    assert rows == sorted(model.rows.items())
    counted, expected = Counter(), []
    for version in sorted(model.versions, key=lambda version: version[:2]):
        counted[version[:2]] += 1
        expected.append((*version, counted[version[:2]]))
    fields = ("order_id", "place", "_operation", "sku", "_version")
    found = [tuple(row[field] for field in fields) for row in shop.history("lines", where=mine)]
    assert found == expected


def test_the_procedure_checks_a_request_that_did_not_come_from_the_client(shop):
    request = {"format": 1, "key": "k", "refresh": [], "changes": {"PISTE.TRANSACTIONS": [["DELETE", {}]]}}
    reply = json.loads(shop.connection.cursor().execute("call piste.transact(%s)", [json.dumps(request)]).fetchone()[0])
    assert reply.keys() == {"refused", "message"}  # without "counts", an earlier client fails too
    assert reply["message"].startswith("the deployed dataset has no entity 'PISTE.TRANSACTIONS'")


@pytest.mark.local_only
def test_a_writer_that_finds_the_locks_queue_full_waits_its_turn(shop, open_shop, monkeypatch):
    shop.transaction().upsert("customers", {"id": 20}).commit()
    turned_away = threading.Event()

    def noting(*arguments):
        turned_away.set()
        return SqlError(*arguments)

    monkeypatch.setattr(locks, "MAX_WAITERS", 0)
    monkeypatch.setattr(locks, "SqlError", noting)
    writer = open_shop().transaction().insert("customers", {"id": 21})
    shop.sql("begin")
    shop.sql("update piste.write_lock set locked_at = null")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(writer.commit)
        was_turned_away = turned_away.wait(60)
        shop.sql("rollback")
        assert was_turned_away and waiting.result().counts["SALES.CUSTOMERS"] == Counts(inserted=1)
