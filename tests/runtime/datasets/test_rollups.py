import gzip
import json
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, Field
from snowflake.connector import ProgrammingError

from piste import Column, Dataset, Entity, Manual, Package, Platform, Replication
from piste.contract.requests import Request
from piste.dynamodb import copy_table
from piste.runtime.datasets.rollup import lock
from piste.sql.errors import StepFailed
from tests.runtime.datasets.source import Source, record
from tests.runtime.test_grammar import unparsed
from tests.support.accounts import settings_for
from tests.support.engine import Engine
from tests.support.in_process import Runner
from tests.support.pipelines import Deployed

ORDERS = {"orders": Entity("orders", {"id": "int", "note": "varchar(5)"})}


def order(sequence, id, note):
    return record(sequence, {"id": id, "note": note})


@pytest.mark.long
def test_a_record_that_does_not_fit_is_named_and_can_wait_for_a_wider_column(function, replicate, connect, database):
    shop = replicate(ORDERS)
    runner = Runner(shop, connect)

    def run(force=False, **parameters):
        runner.config = Request(token="t", force=force, parameters=parameters).config()
        return runner.run("rollup").get("rollup")

    (url,) = function.send(order(1, 1, "one"), order(2, 1, "too long"))
    error = run()
    assert f'{url.removeprefix(function.url)}, line 2, key {{"id":1}}: ' in error
    assert "column NOTE is VARCHAR(5), which cannot hold 'too long'" in error
    assert "none goes on until" in run(set_aside=True) and shop.rows("sales.orders") == []

    assert run(force=True, set_aside=True) is None
    assert shop.rows("sales.orders") == [(1, "one")]
    assert shop.sql("select line, item_key from piste.rollup_rejects") == [(2, '{"id":1}')]
    # The conversions are a load's, which are slow to parse and are parsed with the loads.
    own = [re.sub(r"(?s)\),\nPISTE_TRIMMED AS .*", ") SELECT 1", sql) for sql in runner.sent]
    sent = SimpleNamespace(sql=lambda history: [(sql,) for sql in own])
    assert unparsed(sent, database, {"MERGE", "UPDATE", "INSERT", "LIST", "COPY", "CREATE"}) == []

    runner = Runner(replicate({"orders": Entity("orders", {"id": "int", "note": "varchar(50)"})}), connect)
    assert run(since="2020-01-01") is None
    assert shop.rows("sales.orders") == [(1, "too long")]
    assert shop.sql("select count(*) from sales_history.orders") == [(2,)]


def test_no_error_quotes_an_entity_that_has_a_mask(function, replicate, connect, sql, database):
    sql("create masking policy public.hide as (v string) returns string -> v")
    columns = {"id": "string", "note": Column("varchar(5)", mask=f"{database}.public.hide")}
    shop = replicate({"orders": Entity("orders", columns)})
    runner = Runner(shop, connect)
    function.send(order(1, "hidden", "too long"), order(2, "taken", "fits"))
    error = runner.run("rollup")["rollup"]
    assert "line 1, key [withheld]: column NOTE is VARCHAR(5), which cannot hold [withheld]" in error
    runner.config = Request(token="t", force=True, parameters={"set_aside": True}).config()
    assert runner.run("rollup") == {}
    assert not re.search("hidden|too long", str(shop.sql("select * from piste.rollup_rejects")))

    for row, reason in (
        ({"ID": "taken"}, "a row with ID = [withheld]"),
        ({"ID": "a", "NOTE": "too long"}, "withheld,"),
    ):
        request = json.dumps({"format": 1, "key": "k", "refresh": [], "changes": {"SALES.ORDERS": [["INSERT", row]]}})
        assert reason in shop.sql(f"call piste.transact('{request}')")[0][0]

    sql("alter masking policy public.hide set body -> '*'")
    function.send(order(3, "blind", "fits"))
    assert "PUBLIC.HIDE hides values" in runner.run("rollup")["rollup"]


@pytest.fixture
def on_platform(account, database, connect, sql, function):
    """The deployer runs the steps, and the runner operates `shop`. It inherits nothing from an existing reader."""

    def program():
        platform = Platform(f"{database}_P", reader=f"{database}_ANALYSTS")
        storage = {"bucket": function.url, "aws_role": "arn:aws:iam::123456789012:role/snowflake"}
        packages = Package("sales", ORDERS.values())
        dataset = Dataset("data", packages, platform=platform, environment=database, writable=False, **storage)
        return Replication("shop", dataset=dataset, tables=ORDERS, trigger=Manual()).handle

    def connect_as(role, schema="SALES", **options):
        place = {"database": f"DATA_{database}", "schema": schema, "warehouse": f"{database}_P_WH"}
        connection = connect(role=f"{database}_P_{role}", **place, **options)
        connection.cursor().execute("use secondary roles none")
        return connection

    sql(f"create role {database}_ANALYSTS")
    shop = Deployed(Engine(settings_for(account)).up(program), connect_as("RUNNER"))
    runner = Runner(shop, partial(connect_as, "DEPLOYER"))
    runner.shop = shop
    return runner


@pytest.mark.local_only
@pytest.mark.slow
def test_a_failure_holds_later_rollups_back_until_the_runner_retries_it(function, on_platform):
    runner = on_platform
    (url,) = function.send(order(1, 1, "one"))
    function.bucket.Object(url.split("/", 3)[3]).put(Body=gzip.compress(b'{"format": 1, '))
    assert f"{url} cannot be read" in runner.run("rollup")["rollup"]
    function.send(order(1, 1, "one"))  # mends the file

    refusal = runner.shop.run().error
    assert f"run {runner.group} failed, so none goes on until `piste retry shop`" in refusal
    assert "cannot be read" in refusal and runner.shop.rows("sales.orders") == []
    assert runner.shop.retry().steps[0].rows["inserted"] == 1
    assert runner.run("rollup") == {} and runner.shop.rows("sales.orders") == [(1, "one")]
    with pytest.raises(ProgrammingError, match="DELETE"):
        runner.shop.sql("delete from sales.orders")


@pytest.fixture
def runner(replicate, connect):
    shop = replicate(ORDERS)
    runner = Runner(shop, connect)
    runner.shop = shop
    return runner


def test_windows_take_the_new_files_and_list_no_old_ones(function, runner):
    shop, start = runner.shop, function.now.replace(minute=0)
    function.send(order(1, 1, "a"))
    function.send(order(5, 1, "e"), record(7, {"id": 2}, "REMOVE"), after=60)
    function.send(order(8, 3, "h"), after=180)
    assert runner.run("rollup") == {}
    applied = shop.sql("select window_start, window_end, versions from piste.rollups where event = 'applied'")
    hour = timedelta(hours=1)
    assert sorted(applied) == [(start + n * hour, start + (n + 1) * hour, c) for n, c in ((0, 1), (1, 2), (4, 1))]

    # Late records, in a file that was named before the newest and appeared after the rollup.
    (late,) = function.send(order(3, 1, "c"), order(6, 2, "f"), record(2, {"id": 3}, "REMOVE"), after=-15)
    function.now = datetime.now(UTC) + hour  # its window is still open
    function.send(order(9, 1, "i"))
    assert runner.run("rollup") == {}
    assert shop.rows("sales.orders") == [(1, "e"), (3, "h")]
    assert shop.rows("(select id, _version, note from sales_history.orders)") == [
        *[(1, 1, "a"), (1, 2, "c"), (1, 3, "e")],
        *[(2, 1, "f"), (2, 2, None), (3, 1, None), (3, 2, "h")],
    ]
    (copy,) = (sql for sql in runner.sent if sql.startswith("COPY"))
    assert f"FILES = ('{late.partition('/orders/')[2]}')" in copy
    first, oldest_wanted = next(sql for sql in runner.sent if sql.startswith("LIST")), start + 3 * hour
    assert first.endswith(f"/orders/{oldest_wanted:%Y/%m/%d/%H}/'") or oldest_wanted.hour == 0


def test_the_lock_is_waited_for_and_a_holder_that_lost_it_cannot_commit(function, runner, monkeypatch):
    shop, waits = runner.shop, []
    function.send(order(1, 1, "a"))
    other = "holder = 'x', pipeline = 'other', expires_at = dateadd(hour, 1, current_timestamp())"

    def taken_while_slow(text):
        if text.startswith("COPY"):
            shop.sql(f"update piste.rollup_lock set {other}")

    runner.run()
    with pytest.raises(StepFailed, match="another rollup has taken the dataset's lock"):
        runner._call("rollup", taken_while_slow)
    assert shop.rows("sales.orders") == shop.rows("sales_history.orders") == []
    assert shop.sql("select holder from piste.rollup_lock") == [("x",)]

    def the_other_dies(seconds):
        waits.append(shop.rows("sales.orders"))
        if len(waits) == 2:
            shop.sql("update piste.rollup_lock set expires_at = current_timestamp()")

    monkeypatch.setattr(lock, "sleep", the_other_dies)
    assert runner.run("rollup", retry=True) == {}
    assert waits == [[], []] and shop.rows("sales.orders") == [(1, "a")]


class Everything(BaseModel):
    id: bytes
    exact: int = Field(alias="exactNumber")
    ratio: float | None = None
    flag: bool | None = None
    day: date | None = None
    moment: datetime | None = None
    details: dict | None = None


def test_values_keep_their_types_and_records_that_do_not_fit_say_why(aws, function, replicate, connect):
    source = Source(aws, {"id": "S"})
    source.table.put_item(Item={"id": "old", "DATA": b"\1"})
    copied = Entity("copied", {"id": "string", "data": "binary"})
    shop = replicate({"all": Entity("all_types", Everything), source.name: copied}, set_aside=True)
    assert copy_table(source.name, function.url) == 1

    def change(sequence, item, event="MODIFY", **options):
        return record(sequence, {"id": {"B": "/w=="}, "exactNumber": 1} | item, event, table="all", **options)

    details = {"M": {"n": {"N": "9" * 38}, "l": {"L": [{"NULL": True}, {"S": "'"}]}}}
    good = {"ratio": Decimal("1E-100"), "flag": {"BOOL": False}, "details": details}
    good |= {"exactNumber": int("9" * 38), "day": "2026-03-01", "moment": "2026-03-01T06:00:00Z", "DAY": 1}
    expired = {"userIdentity": {"type": "Service", "principalId": "dynamodb.amazonaws.com"}}
    function.send(
        change(1, {}, "REMOVE", **expired),
        change(2, good),
        change(3, {"exactNumber": Decimal("1." + "0" * 36 + "1")}),
        change(4, {"exactNumber": {"NULL": True}}),
        change(5, {"details": {"SS": ["a"]}}),
        change(6, {}, key=("id", "exactNumber")),
    )
    name = f"changes/all/{function.now:%Y/%m/%d/%H/%M}-by_hand.jsonl.gz"
    function.bucket.put_object(Key=name, Body=gzip.compress(b'{"format": 3}\n{"id": 1}\n'))
    function.bucket.put_object(Key="changes/all/notes.txt", Body=b"not for a rollup")
    assert Runner(shop, connect).run("rollup") == {}

    ((*values, moment, nested),) = shop.rows("sales.all_types")
    assert values == [b"\xff", int("9" * 38), 1e-100, False, date(2026, 3, 1)]
    assert (f"{moment:%F %T}", json.loads(nested)) == ("2026-03-01 06:00:00", {"n": int("9" * 38), "l": [None, "'"]})
    assert shop.rows("sales.copied") == [("old", b"\1")]
    assert shop.sql("select _changed_at, endswith(_source, ':ttl') from sales_history.all_types order by _version") == [
        (datetime(2026, 1, 1, tzinfo=UTC), True),
        (datetime(2026, 1, 1, tzinfo=UTC), False),
    ]
    assert [reason for _, reason in shop.rows("(select line, reason from piste.rollup_rejects)")] == [
        "a later release wrote it; upgrade Piste here too",
        "it is not a change record",
        f"column EXACT is NUMBER(38,0), which cannot hold '1.{'0' * 36}1'",
        "column EXACT is required, and the item has no value",
        """column DETAILS is OBJECT, which cannot hold '["a"]'""",
        "the entity's key is ID, which must be the table's",
    ]


def test_a_second_copy_mends_lost_changes_and_later_changes_still_apply(aws, function, replicate, connect):
    source = Source(aws, {"id": "S"})
    shop = replicate({source.name: Entity("items", {"id": "string", "v": "int"})})

    def put(**values):
        for key, value in values.items():
            source.table.put_item(Item={"id": key, "v": value, "extra": 1})

    def rows():
        assert Runner(shop, connect).run("rollup") == {}
        return dict(shop.rows("sales.items"))

    put(old=1)
    source.poll()
    copy_table(source.name, function.url)
    put(changed=1, deleted=1, later=1)
    function.send(*source.poll())
    assert rows() == {"old": 1, "changed": 1, "deleted": 1, "later": 1}
    assert "left out: extra" in shop.last_audit("details:warnings::string", "rollup")[0]

    put(changed=2, old=2)
    source.table.delete_item(Key={"id": "deleted"})
    source.poll()  # these records are lost
    copy_table(source.name, function.url)
    put(later=2, new=1)
    function.send(*source.poll())
    assert rows() == {"old": 2, "changed": 2, "later": 2, "new": 1}

    put(changed=3, deleted=3)
    function.send(*source.poll())
    assert rows() == {"old": 2, "changed": 3, "deleted": 3, "later": 2, "new": 1}
