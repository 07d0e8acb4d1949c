"""The trigger OnFiles on the local account's scheduler. The bucket is moto's, on loopback."""

import re
from datetime import timedelta

import pulumi
import pytest

from piste import Append, ByFolder, Cron, Every, Imported, Load, OnFiles, Pipeline, Sql, Stage, Upstream
from piste.client import DeployedPipeline
from piste.declare.errors import DeclarationError
from piste.runtime.files import claiming
from tests.support.audits import HOUR, MINUTE, Audit
from tests.support.in_process import Runner
from tests.support.pipelines import Deployed, RecordedStack, record

pytestmark = pytest.mark.own_account

REPLACING = r"GATE (SUSPEND|RESUME)|REPLACE (STAGE|STREAM)"


def orders(**options):
    return Load("raw.orders", files="*.csv", columns={"id": "int"}, write=Append(), **options)


def ids(shop):
    return [row[0] for row in shop.rows("raw.orders")]


def outcomes_within(audit, time=5 * MINUTE):
    audit.clock.advance(time)
    return audit.new_outcomes()


def plain_put(shop, folder, name, text):
    (folder / name).write_text(text)
    shop.sql(f"put file://{folder / name} @piste_shop.incoming")


def statements(sql):
    history = "table(information_schema.query_history(result_limit => 10000))"
    return {row[0] for row in sql(f"select query_id from {history} where query_text not like '%query_history%'")}


@pytest.fixture
def deploy_with_stage(account, settings, database, connect):
    stack = RecordedStack(settings, database)

    def program(trigger, options):
        steps = [orders(stage=Stage("public.lake", database=database, **options))]
        return Pipeline("shop", database=database, warehouse=account.warehouse, steps=steps, trigger=trigger).handle

    def deploy(trigger, **options):
        resources, handle = record(lambda: program(trigger, options))
        stack.up(*resources)
        return Deployed(handle, connect())

    deploy.stack = stack
    return deploy


@pytest.mark.long
def test_a_put_starts_one_run_and_idle_weeks_send_no_statement(account, deploy, sql):
    shop = deploy(orders(), Sql("always", "select 1"), trigger=OnFiles())
    audit = Audit(account, shop)
    assert outcomes_within(audit) == []
    shop.put({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    assert (outcomes_within(audit), ids(shop)) == (["succeeded"], [1, 2])

    before = statements(sql)
    for days in (1, 14):  # a stream that nothing asks about is stale after 14
        account.clock.advance(timedelta(days=days))
        assert before and not statements(sql) - before
    shop.put("c.csv", "id\n3\n")
    assert (outcomes_within(audit), ids(shop)) == (["succeeded"], [1, 2, 3])
    assert shop.status().trigger == "on files in PISTE_SHOP.INCOMING"


def test_a_file_that_arrives_during_a_run_starts_another(account, deploy, sql, tmp_path):
    sql("create stage public.later")
    (tmp_path / "b.csv").write_text("id\n2\n")
    sql(f"put file://{tmp_path / 'b.csv'} @public.later")
    send = "copy files into @piste_shop.incoming from @public.later; remove @public.later"
    shop = deploy(orders(), Sql("send", f"{send}; alter stage piste_shop.incoming refresh"), trigger=OnFiles())
    shop.put("a.csv", "id\n1\n")
    # The second run's refresh registers that its file has gone, which starts no step.
    assert (outcomes_within(Audit(account, shop)), ids(shop)) == (["succeeded", "succeeded", "skipped"], [1, 2])


def test_a_failure_is_tried_once_more_and_its_file_waits_for_the_next_run(account, deploy, sql):
    sql("create table public.divisor as select 0 as n")
    steps = Sql("divide", "select 1 / n from public.divisor"), orders(after=["divide"])
    shop = deploy(*steps, trigger=OnFiles(), suspend_after_failures=0)
    audit = Audit(account, shop)
    shop.put("a.csv", "id\n1\n")
    assert outcomes_within(audit, HOUR) == ["failed", "failed"]
    assert shop.files() == {"INGESTING": ["a.csv"]}
    sql("update public.divisor set n = 1")
    shop.put("b.csv", "id\n2\n")
    assert (outcomes_within(audit), ids(shop)) == (["succeeded"], [1, 2])


@pytest.mark.long
def test_a_replay_and_a_landing_stage_start_a_run(account, deploy):
    shop = deploy(orders(preload=Imported()), trigger=OnFiles())
    audit = Audit(account, shop)
    shop.put("a.csv", "id\nx\n")
    assert outcomes_within(audit).count("failed") == 1
    assert shop.replay().moved == ["a.csv"]
    assert outcomes_within(audit).count("failed") == 1
    DeployedPipeline.put(shop, __file__, landing=True)
    assert outcomes_within(audit) == ["skipped"]
    assert shop.files() == {"INCOMING": ["test_on_files.py"], "REJECTED": ["a.csv"]}


def test_no_step_starts_until_a_delivery_is_complete(account, deploy):
    shop = deploy(orders(delivery=ByFolder(marker="_SUCCESS")), Sql("always", "select 1"), trigger=OnFiles())
    audit = Audit(account, shop)
    shop.put("a.csv", "id\n1\n")
    assert outcomes_within(audit) == ["skipped"]
    assert audit.last("gate")["reason"] == "no file is ready to load"
    shop.put("_SUCCESS", "")
    assert (outcomes_within(audit), ids(shop)) == (["succeeded"], [1])


def test_a_plain_put_is_found_by_a_request_or_by_the_schedule(account, deploy, tmp_path):
    shop = deploy(orders(preload=Imported()), trigger=OnFiles())
    audit = Audit(account, shop)
    plain_put(shop, tmp_path, "a.csv", "id\n1\n")
    assert outcomes_within(audit, HOUR) == []
    assert (shop.start().result().outcome, ids(shop)) == ("succeeded", [1])
    assert outcomes_within(audit).count("succeeded") == 1

    deploy(orders(preload=Imported()), trigger=OnFiles(Every(HOUR)))
    plain_put(shop, tmp_path, "b.csv", "id\n2\n")
    assert (outcomes_within(audit, 6 * HOUR), ids(shop)) == (["succeeded", "skipped"], [1, 2])


def test_files_past_the_limit_of_one_run_start_another(account, deploy, connect, monkeypatch):
    shop = deploy(orders(), trigger=OnFiles())
    shop.pause()
    shop.put({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    monkeypatch.setattr(claiming, "MAX_FILES_PER_RUN", 1)
    assert Runner(shop, connect).run("raw.orders", "finalizer") == {}
    assert ids(shop) == [1]
    shop.resume()
    account.clock.advance(5 * MINUTE)
    assert ids(shop) == [1, 2]


def test_waiting_files_outlast_a_change_of_trigger_either_way(account, deploy, sql):
    shop = deploy(orders(), trigger=Cron("0 0 1 6 *"))
    shop.put("a.csv", "id\n1\n")
    deploy(orders(), trigger=OnFiles(Every(HOUR)))
    account.clock.advance(5 * MINUTE)
    assert ids(shop) == [1]
    shop.pause()
    shop.put("b.csv", "id\n2\n")
    deploy(orders(), trigger=Every(HOUR))
    assert shop.files() == {"INCOMING": ["b.csv"], "ARCHIVE": ["a.csv"]}
    assert sql("show streams in schema piste_shop") == []
    shop.resume()
    account.clock.advance(HOUR + MINUTE)
    assert ids(shop) == [1, 2]


def test_a_bucket_is_followed_once_its_stage_refreshes_itself(account, aws, deploy_with_stage):
    bucket = aws.bucket()
    url = f"s3://{bucket.name}/in/"
    shop = deploy_with_stage(OnFiles(), url=url, directory=True)
    audit = Audit(account, shop)
    bucket.put_object(Key="in/a.csv", Body=b"id\n1\n")
    assert outcomes_within(audit) == []
    deploy_with_stage(OnFiles(), url=url, auto_refresh=True)
    # A run between the new stage and its new stream would fail.
    order = [found[0] for sql in deploy_with_stage.stack.sent if (found := re.search(REPLACING, sql))]
    assert order == ["GATE SUSPEND", "REPLACE STAGE", "REPLACE STREAM", "GATE RESUME"]
    bucket.put_object(Key="in/b.csv", Body=b"id\n2\n")
    assert (outcomes_within(audit, HOUR), ids(shop)) == (["succeeded", "skipped"], [1, 2])

    deploy_with_stage(OnFiles(), url=url, directory=True, comment="Leaves the refresh as it is")
    assert ("AUTO_REFRESH", "true") in [(row[1], row[3]) for row in shop.sql("describe stage public.lake")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"steps": [Sql("work", "select 1")]}, "files of a Load, and it has none"),
        (lambda: {"once": True}, "no run would take later files"),
        (lambda: {"upstream": [Upstream(pulumi.Output.from_input({}))]}, "while an upstream is late"),
        (lambda: {"steps": [orders(stage=Stage("public.lake", database="DB"))]}, "give it directory=True"),
    ],
)
def test_what_could_never_start_or_never_stop_is_refused(options, message):
    with pytest.raises(DeclarationError, match=message):
        record(lambda: Pipeline("shop", **{"database": "DB", "steps": [orders()], "trigger": OnFiles(), **options()}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"auto_refresh": True}, "is for an external stage"),
        ({"auto_refresh": True, "url": "gcs://b/"}, "without notification_integration="),
        ({"auto_refresh": True, "url": "s3://b/", "notification_integration": "n"}, "leave out notification_int"),
        ({"url": "gcs://b/", "notification_integration": "n"}, "pass that as well"),
    ],
)
def test_a_refresh_that_would_get_no_events_is_refused(options, message):
    with pytest.raises(DeclarationError, match=message):
        record(lambda: Stage("public.lake", database="DB", **options).qualified_name)


def test_serverless_tasks_start_small(account, deploy, sql):
    def sizes():
        names = [row[1] for row in sql("show tasks in schema piste_shop")]
        shown = {name: sql(f"show parameters like '%INITIAL_WAREHOUSE%' in task piste_shop.{name}") for name in names}
        return {name: rows[0][1].upper() for name, rows in shown.items()}

    steps = orders(), Sql("heavy", "select 1", warehouse=account.warehouse)
    deploy(*steps, trigger=OnFiles(Every(HOUR)), warehouse=None)
    found = sizes()
    assert found.pop("HEAVY") == "MEDIUM" and set(found.values()) == {"XSMALL"} and len(found) == 5
    deploy(*steps, trigger=OnFiles(Every(HOUR)))
    assert set(sizes().values()) == {"MEDIUM"}
