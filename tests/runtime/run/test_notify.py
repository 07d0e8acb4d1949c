"""What `notify=` tells, and when."""

import json
from datetime import timedelta

import pytest

from piste import Cron, Email, Ending, Load, NotNull, OnFiles, Overdue, Sql, Transform, Webhook
from piste.contract.notifications import Notices
from piste.contract.positions import Position
from piste.local.core.notification_log import recorded_messages
from tests.runtime.corrections.test_rebuild import newer
from tests.runtime.run.test_options import jump, wait_for
from tests.runtime.test_statement_counts import counts, sent_by
from tests.support.audits import HOUR, MINUTE, Audit

pytestmark = pytest.mark.own_account

ONCALL, SLACK = Email("oncall@example.com"), Webhook("slack")
WORK = Sql("work", "select 1 / n from public.divisor")
ORDERS = Load("raw.orders", files="*.csv", columns={"id": "int"})


@pytest.fixture(autouse=True)
def told(account, sql):
    """Gives the messages since its last call."""
    sql("create table public.divisor as select 0 as n")
    sql("create notification integration piste_email type = email enabled = true")
    sql(
        "create notification integration slack type = webhook enabled = true "
        """webhook_url = 'https://hooks.slack.com/services/x' """
        """webhook_headers = ('Content-Type' = 'application/json') """
        """webhook_body_template = '{"text": "SNOWFLAKE_WEBHOOK_MESSAGE"}'"""
    )
    seen = []

    def told():
        new = recorded_messages(account.engine)[len(seen) :]
        seen.extend(new)
        return new

    return told


def events(messages):
    return [each.get("subject", each["text"]).partition("shop/dev ")[2].partition(" | ")[0] for each in messages]


def test_a_failure_over_two_ticks_with_retries_and_its_recovery_give_two_messages(account, deploy, sql, told):
    deploy(WORK, trigger=Cron("0 * * * *"), retries=1, notify=[ONCALL])
    account.clock.advance(2 * HOUR)
    [failure] = told()
    assert (failure["to"], failure["subject"]) == (["oncall@example.com"], "Pipeline shop of shop/dev failed at work")
    assert "work: " in failure["text"] and "Division by zero" in failure["text"]
    assert "piste retry shop --stack dev --run " in failure["text"]
    sql("update public.divisor set n = 1")
    account.clock.advance(HOUR)
    assert events(told()) == ["has recovered"]


def test_only_a_new_step_is_news_and_only_a_whole_run_recovers(account, deploy, sql, told):
    sql("create table public.other as select 1 as n")
    shop = deploy(WORK, Sql("other", "select 1 / n from public.other"), notify=[SLACK])
    shop.run()
    # A finalizer that had also read that nothing was failing does not replace what was told.
    assert not any(shop.sql(Notices(failing=["other"]).replacing(shop.handle.layout, Position()))[0])
    sql("update public.other set n = 0")
    shop.run()
    assert events(told()) == ["failed at work", "also fails at other"]
    sql("update public.other set n = 1")
    sql("update public.divisor set n = 1")
    Audit(account, shop).request(steps=["work"])
    assert told() == []
    shop.run()
    assert events(told()) == ["has recovered"]


@pytest.mark.long
def test_a_held_step_is_a_failure_that_is_told_once_with_its_command(deploy, sql, told):
    names = [f"mart.orders_of_each_customer_by_{unit}" for unit in ("day", "week", "month")]
    note = "insert into public.ended select '{}'".format
    ending = Ending("note", on_success=note("well"), on_failure=note("badly"))
    sql("create table public.ended (how varchar)")
    sql("create table public.source as select 1 as id, 1 as v")
    below = [newer(name=name, source="mart.orders_of_each_customer") for name in names]
    shop = deploy(newer(name="mart.orders_of_each_customer"), *below, endings=[ending], notify=[ONCALL])
    shop.run()
    sql("update public.source set v = 2")
    assert shop.rebuild("mart.orders_of_each_customer", allow_data_loss=True).failures == []
    assert told() == []
    shop.run()
    shop.run()
    [failure] = told()
    command = failure["text"].partition("To release what is held, use: piste rebuild shop ")[2]
    assert sorted(command.removesuffix(" --downstream --stack dev").split()) == sorted(names)
    assert "piste retry" not in failure["text"] and "piste resume" not in failure["text"]
    assert shop.rebuild(*names, accept=True).failures == []
    shop.run()
    assert events(told()) == ["has recovered"]
    assert shop.rows("public.ended") == [("badly",), ("badly",), ("well",), ("well",)]


def test_a_rejected_file_is_mended_by_a_loaded_one_and_not_by_an_idle_run(deploy, told):
    shop = deploy(ORDERS, retries=1, notify=[ONCALL])
    shop.put("1.csv", "id\nx\n")
    shop.run()
    [failure] = told()
    assert "1.csv was rejected" in failure["text"] and "piste replay shop" in failure["text"]
    assert shop.run().error is None
    assert told() == []
    shop.load("2.csv", "id\n2\n")
    assert events(told()) == ["has recovered"]


def test_a_bad_channel_changes_no_outcome_and_gets_its_messages_later_in_order(deploy, sql, told):
    shop = deploy(WORK, notify=[ONCALL, SLACK])
    sql("alter notification integration piste_email set enabled = false")
    assert "Division by zero" in shop.run().error
    sql("update public.divisor set n = 1")
    assert shop.run().error is None
    assert [each["integration"] for each in told()] == ["SLACK", "SLACK"]
    [problem] = shop.status().problems
    assert "oncall@example.com through PISTE_EMAIL could not be sent" in problem and "not enabled" in problem
    sql("alter notification integration piste_email set enabled = true")
    shop.run()
    assert events(told()) == ["failed at work", "has recovered"]
    assert shop.status().problems == []

    sql("""alter notification integration slack set webhook_body_template = '{SNOWFLAKE_WEBHOOK_MESSAGE}'""")
    sql("update public.divisor set n = 0")
    shop.run()
    assert "could not deliver the last message through SLACK" in shop.status().problems[-1]


def test_errors_stay_text_and_have_no_sample_row(deploy, sql, told):
    hostile = '<!channel> @here "x\\" *b* [a](https://evil.example) SNOWFLAKE_WEBHOOK_SECRET\r\nBcc: a@b.c'
    sql("create table public.texts (t varchar)")
    sql(f"insert into public.texts select $${hostile}$$")
    people = Transform("marts.people", sql="select null::int as id, 'Ada' as name", expect=[NotNull("id")])
    deploy(Sql("cast", "select t::int from public.texts"), people, notify=[ONCALL, SLACK]).run()
    email, hook = told()
    assert "<!channel>" in email["text"] and "\r" not in email["text"] and "\nBcc" not in email["text"]
    assert "failed once" in email["text"] and "Ada" not in email["text"] + hook["text"]
    assert json.loads(hook["body"]) == {"text": hook["text"]}
    assert "REDACTED" in hook["text"]
    assert not [each for each in ("<", "@", "*", "](", "://", "WEBHOOK_SECRET", "\\") if each in hook["text"]]


def test_a_failed_gate_is_told_and_a_cancelled_run_is_not(account, deploy, sql, told):
    wait = Sql("wait", "call system$wait(50)")
    shop = deploy(wait, run_values={"share": "select 1 / n from public.divisor"}, notify=[ONCALL])
    shop.run()
    assert events(told()) == ["failed at gate"]
    sql("update public.divisor set n = 1")
    shop.start()
    running = "select 1 from table(information_schema.task_history()) where state = 'EXECUTING' and name = 'WAIT'"
    while not sql(running):
        pass
    assert [result.outcome for result in shop.cancel()] == ["failed"]
    assert told() == []


def test_green_runs_send_no_further_statement_and_a_correction_tells_nothing(deploy, sql, told):
    query = "select 1 / n as share from public.divisor"
    sql("update public.divisor set n = 1")
    quiet = deploy(Transform("mart.other", query), name="quiet")
    shop = deploy(Transform("mart.share", query), notify=[ONCALL, SLACK])
    for _ in range(2):  # a run with work, and an idle one
        assert [*counts(sent_by(shop)).values()] == [*counts(sent_by(quiet)).values()]
    sql("update public.divisor set n = 0")
    assert shop.rebuild("mart.share").outcome == "failed"
    assert told() == []


def test_a_channel_that_is_added_hears_of_a_failure_that_goes_on(deploy, told):
    deploy(WORK, notify=[ONCALL]).run()
    deploy(WORK, notify=[SLACK]).run()
    assert [each["integration"] for each in told()] == ["PISTE_EMAIL", "SLACK"]


def test_a_role_needs_the_integration_and_its_secret(account, deploy, sql, told, database):
    sql("create secret public.hook type = generic_string secret_string = 'T0/B0'")
    sql("alter notification integration slack set webhook_secret = public.hook")
    sql("create role ours")
    sql("grant role ours to role accountadmin")
    for privilege in (
        f"usage, create schema on database {database}",
        f"usage on warehouse {account.warehouse}",
        "usage on schema public",
        "execute task, execute managed task on account",
    ):
        sql(f"grant {privilege} to role ours")
    options = {"role": "ours", "notify": [SLACK, Overdue(4 * HOUR)]}
    for privilege in ("USAGE ON INTEGRATION SLACK", f"READ ON SECRET {database}.PUBLIC.HOOK"):
        with pytest.raises(Exception, match=f"GRANT {privilege} TO ROLE OURS"):
            deploy(WORK, **options)
        sql(f"grant {privilege} to role ours")
    deploy(WORK, **options)
    account.clock.advance(7 * HOUR)
    assert events(told()) == ["is overdue: no run has succeeded for 4 h"]


def test_chained_graphs_tell_once(account, deploy, sql, told, monkeypatch):
    monkeypatch.setattr("piste.compile.pipelines.parts.MAX_TASKS", 3)
    shop = deploy(WORK, Sql("z", "select 1", after=WORK), notify=[ONCALL])
    assert len(shop.start().graphs) == 2
    account.clock.advance(timedelta(0))
    sql("update public.divisor set n = 1")
    shop.start()
    account.clock.advance(timedelta(0))
    assert events(told()) == ["failed at work", "has recovered"]


def test_overlapping_runs_tell_once(account, deploy, sql, told):
    slow = Sql("slow", "call system$wait(50)", timeout=90 * MINUTE)
    deploy(slow, trigger=Cron("0 * * * *"), overlap=True, notify=[ONCALL])
    running = (
        "select count(*) from table(information_schema.task_history()) where state = 'EXECUTING' and name = 'SLOW'"
    )
    for count, moment in enumerate(["01:00", "02:00"], 1):
        jump(account, moment)
        wait_for(sql, running, count)
    sql("alter task piste_shop.shop_gate suspend")
    jump(account, "04:30")
    account.clock.advance(timedelta(0))
    assert events(told()) == ["failed at slow"]


def test_a_suspended_pipeline_is_overdue_once_and_a_paused_one_is_not(account, deploy, sql, told):
    options = {"trigger": Cron("0 * * * *"), "suspend_after_failures": 1}
    shop = deploy(WORK, notify=[ONCALL, SLACK, Overdue(4 * HOUR)], **options)
    shop.pause()
    account.clock.advance(7 * HOUR)
    assert told() == []
    shop.resume()
    account.clock.advance(4 * HOUR)
    assert events(told()) == ["failed at work"] * 2
    sql("alter notification integration slack set enabled = false")
    account.clock.advance(3 * HOUR)
    assert events(told()) == ["is overdue: no run has succeeded for 4 h"]
    assert "the webhook SLACK could not be sent" in shop.status().problems[-1]
    sql("alter notification integration slack set enabled = true")
    account.clock.advance(3 * HOUR)
    assert [each["integration"] for each in told()] == ["SLACK"]
    assert shop.status().undelivered == []


def test_a_pipeline_that_waits_for_files_is_not_overdue(account, deploy, sql, told):
    deploy(ORDERS, trigger=OnFiles(), notify=[ONCALL, Overdue(4 * HOUR)])
    account.clock.advance(8 * HOUR)
    checks = "table(information_schema.task_history(task_name => 'SHOP_OVERDUE_CHECKER'))"
    assert sql(f"select distinct state from {checks} where state <> 'SCHEDULED'") == [("SUCCEEDED",)]
    assert told() == []


@pytest.mark.parametrize(
    ("channel", "change", "problem"),
    [
        (Webhook("nowhere"), "", "NOWHERE, which does not exist.*GRANT USAGE ON INTEGRATION NOWHERE"),
        (Webhook("piste_email"), "", "has TYPE = EMAIL"),
        (ONCALL, "enabled = false", "is disabled.*SET ENABLED = TRUE"),
        (ONCALL, "allowed_recipients = ('a@example.com')", "may not send to oncall@example.com"),
    ],
)
def test_a_channel_that_cannot_work_fails_the_deploy(deploy, sql, channel, change, problem):
    if change:
        sql(f"alter notification integration piste_email set {change}")
    with pytest.raises(Exception, match=problem):
        deploy(WORK, notify=[channel])
    assert sql("show tasks in database") == []
