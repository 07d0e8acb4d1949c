"""The fixture `piste`, used as a user would. The Pulumi project above these tests is the example."""

import os
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

from piste import Append, Changes, Cron, Email, HasData, Load, OnChange, Query, Sql, Transform, Webhook
from piste.client import ClientError
from piste.connection import ConnectionFailed
from piste.testing import Reject, RunFailed

pytestmark = pytest.mark.local_only

ORDERS = Load("raw.orders", files="orders*.csv", columns={"id": "int", "total": "number(8,2)"}, tolerate=1)
NEW = Changes("raw.new_orders", of=ORDERS)
STEPS = [
    ORDERS,
    Transform("mart.numbered", "select id, public.numbers.nextval as n from raw.new_orders", write=Append()),
    Transform("mart.shares", "select id, 100 / n as share from mart.numbered"),
]
SHOP = {"steps": STEPS, "streams": [NEW], "setup": "create sequence public.numbers order"}


def test_messages_are_recorded_with_no_integration_set_up(piste):
    piste.deploy([Sql("divide", "select 1 / 0")], notify=[Email("oncall@example.com"), Webhook("slack")])
    with pytest.raises(RunFailed):
        piste.run()
    email, hook = piste.messages()
    assert (email.to, email.subject) == (("oncall@example.com",), "Pipeline test of test/local failed at divide")
    assert hook.integration == "SLACK" and "Division by zero" in hook.text


def test_one_step_of_the_example(piste):
    assert piste.deploy()["shop"]["database"] == "LOCAL"
    piste.insert("raw.products", [("WAX", "Wax", 9.5, 3)])
    piste.insert("raw.orders", [{"id": 1, "placed": "2026-01-10", "items": [{"sku": "WAX", "quantity": 2}]}])
    run = piste.run("mart.order_lines")
    assert [name for name, outcome in run.outcomes.items() if outcome != "skipped"] == ["mart.order_lines"]
    piste.assert_rows("mart.order_lines", [{"sku": "WAX", "amount": 19}])


@pytest.mark.parametrize("again", [1, 2])
def test_each_test_starts_clean(piste, again):
    piste.deploy(**SHOP)
    assert piste.rows("piste_test.audit") == piste.rows("raw.new_orders") == piste.rejects() == []
    assert piste.sql("list @piste_test.incoming") == piste.sql("list @piste_test.archive") == []
    piste.put({"orders.csv": "id,total\n7,1.50\n8,much\n", "other.csv": b"id\n"})
    assert piste.run().step("raw.orders").rows["inserted"] == 1
    assert piste.rows("mart.numbered") == [{"id": 7, "n": 1}]
    [reject] = piste.rejects()
    assert reject == Reject("orders.csv", 3, "TOTAL", reject.reason)
    with pytest.raises(AssertionError, match=r"(?s)missing +id=8\n.*No load took other.csv.*see piste.rejects"):
        piste.assert_rows("raw.orders", [{"id": 7}, {"id": 8}])


def test_a_failed_run_gives_the_steps_error(piste):
    piste.deploy(**SHOP)
    piste.insert("mart.numbered", [{"id": 1, "n": 0}])  # which its transform would otherwise make
    with pytest.raises(RunFailed, match=r"pipeline 'test' failed at mart.shares: Division by zero") as failed:
        piste.run()
    assert failed.value.result.outcomes["mart.numbered"] == "succeeded"
    assert list(failed.value.errors) == ["mart.shares"]


def test_a_window_parameters_and_a_schedule(piste):
    query = "select :window_start as began, 6 / :divisor / (day(:window_start) - 11) as n"
    daily = Transform("mart.days", query, write=Append())
    options = {"trigger": Cron("0 0 * * *"), "parameters": {"divisor": 1}, "database": "WH", "warehouse": "BIG"}
    piste.deploy([daily], now="2020-03-10T12:00", **options)
    piste.run(window="2020-03-08", parameters={"divisor": 2})
    piste.advance(timedelta(days=1))
    piste.assert_rows("mart.days", [("2020-03-08", -1), (datetime(2020, 3, 10, tzinfo=UTC), -6)])
    with pytest.raises(RunFailed, match=r"failed at mart.days: Division by zero"):
        piste.advance("2020-03-12T01:00")


def test_a_trigger_waits_for_the_clock(piste):
    piste.insert("erp.sales.refunds", [], columns={"id": "int"})
    refunds = Changes("public.new_refunds", of="erp.sales.refunds")
    step = Transform("seen", "select id from public.new_refunds", write=Append())
    piste.deploy([step], trigger=OnChange(HasData(refunds)))
    piste.insert("erp.sales.refunds", [(1,)])
    piste.sql("call system$wait(600, 'milliseconds')")  # longer than the account takes to notice a stream
    assert piste.pipeline().history() == []
    piste.advance()
    piste.assert_rows("seen", "erp.sales.refunds")


def test_values_go_in_and_come_back(piste):
    row = {
        "n": Decimal("12345678901234567890.123"),
        "f": 0.1,
        "t": "it's 100% \\ ; :x é\n",
        "yes": True,
        "d": date(2026, 1, 2),
        "at": datetime(2026, 1, 2, 3, 4, 5, 6),
        "zoned": datetime(2026, 1, 2, 3, tzinfo=UTC),
        "clock": time(1, 2),
        "b": b"\0\xff",
        "j": {"a": [1, None, "x"]},
        '"Mixed"': 1,
        "order": None,
    }
    piste.insert("other.things", [row, {"f": 2}])
    returned = {key.strip('"'): value for key, value in row.items()}
    assert piste.rows("other.things") == [returned, dict.fromkeys(returned) | {"f": 2.0}]
    scalars = {key: value for key, value in row.items() if key != "j"}  # which go in by another statement
    piste.insert("other.scalars", [scalars])
    piste.assert_rows("other.scalars", [scalars])
    natural = row | {"n": "12345678901234567890.1230", "d": "2026-01-02", "zoned": "2026-01-02T04:00+01:00"}
    piste.assert_rows("select * from other.things where yes", [natural])
    piste.assert_rows("other.things", piste.rows("other.things"))
    assert piste.sql("select 1; select %(x)s as x", {"x": "o'k"}) == [{"x": "o'k"}]

    for table, rows, message in (
        ("other.things", [{"f": 1}, {"d": "soon"}], "row 2 of other.things: 'soon' in column D should be a valid date"),
        ("other.things", [{"clok": None}], "no column 'clok'; did you mean 'clock'"),
        ("other.things", [(1, 2)], "has 2 values for 12 columns"),
        ("other.things", {"f": 1}, "should be a list of dicts or tuples"),
        ("absent", [(1,)], "absent does not exist, so its columns need names"),
        ("absent", [], "no row tells its columns"),
        ("absent", [{"a": 1}, {"a": "x"}], "column A of absent: mixes NUMBER and VARCHAR"),
        ("a b", [], "is not a Snowflake name"),
    ):
        with pytest.raises(ClientError, match=message):
            piste.insert(table, rows)
    assert len(piste.rows("other.things")) == 2


def test_wrong_use_names_the_fix(piste):
    with pytest.raises(ClientError, match=r"call piste.deploy\(\) first"):
        piste.run()
    with pytest.raises(ClientError, match=r"(?s)cannot deploy 'test-stream-.*no table.*in setup="):
        piste.deploy([Sql("a", "select 1")], streams=[Changes("new", of="absent")])
    with pytest.raises(ClientError, match="trigger= is for a list of steps"):
        piste.deploy(trigger=Cron("0 0 * * *"))
    piste.deploy(**SHOP)
    for call, message in (
        (lambda: piste.put({"../x.csv": ""}), "cannot upload content as '../x.csv'"),
        (lambda: piste.put("absent.csv"), "cannot read .*absent.csv"),
        (lambda: piste.put(["a.csv"]), "takes paths, or dicts"),
        (lambda: piste.run(ORDERS), "takes the names of steps"),
        (lambda: piste.deploy(stack="prd"), "has no Pulumi.prd.yaml"),
        (lambda: piste.run("mart.share"), "did you mean 'mart.shares'"),
        (lambda: piste.run(pipeline="tests"), "did you mean 'test'"),
        (lambda: piste.advance("2001-01-01"), "cannot go back"),
        (lambda: piste.deploy(now="2001-01-01"), r"call deploy\(\) first"),
        (piste.dataset, "the program has no dataset"),
    ):
        with pytest.raises(ClientError, match=message):
            call()


@pytest.fixture
def users_own_account(monkeypatch):
    before = {"SNOWFLAKE_CONNECTION_NAME": "prod", "SNOWFLAKE_ROLE": "PROD", "SNOWFLAKE_PRIVATE_KEY_FILE": "/absent"}
    before["SNOWFLAKE_CONNECTIONS"] = '[prod]\naccount = "prod"\nhost = "127.0.0.1"\nport = 1\n'
    for name, value in before.items():
        monkeypatch.setenv(name, value)
    yield
    assert before.items() <= os.environ.items()


def test_the_users_own_account_is_out_of_reach(users_own_account, piste):
    with pytest.raises(ConnectionFailed, match="no Snowflake account is configured"):
        Query("select 1").run()
    piste.insert("t", [{"a": 5}])
    for name in (None, "local"):
        assert Query("select a from public.t", connection=name).run().rows() == [{"A": 5}]
    with pytest.raises(ConnectionFailed, match="has no connection 'prod'"):
        Query("select 1", connection="prod").run()
