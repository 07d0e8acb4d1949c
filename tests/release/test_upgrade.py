"""Opens the account that each release left, and goes on from there as its user would after upgrading."""

import gzip
import json
import runpy
import secrets
import tarfile
from datetime import datetime, timedelta

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from piste import Append, Changes, Load, Pipeline, Transform
from piste.client import ClientError, DeployedDataset, DuplicateKey, KeyReused, TransactionError
from piste.local.core.folder import FORMAT
from tests.release.stored import BUCKET, name_of, releases
from tests.support.accounts import local_account, open_connection, settings_for, warm_workers
from tests.support.engine import Engine, encoded
from tests.support.pipelines import Deployed, RecordedStack, record
from tests.support.stack import Declared, Refused
from tests.support.sweeps import EXHAUSTIVE

pytestmark = pytest.mark.local_only

*EARLIER, NEWEST = releases()  # the newest holds today's formats, which all other tests use


def on(*some):
    return pytest.mark.parametrize("stored", releases() if EXHAUSTIVE else some, ids=lambda stored: stored.folder.name)


class Opened:
    """A fixture's account, with its stack's state in the hands of today's provider."""

    def __init__(self, stored, account, connection):
        self.stored, self.account, self.connection = stored, account, connection
        self.engine = Engine(settings_for(account))
        for prefix, state in (("snowflake:", self.engine.state), ("piste:", self.engine.stack.state)):
            for each in (each for each in stored.resources(prefix) if each["custom"]):
                saved = pb.ReadResponse(
                    id=each["id"], properties=encoded(each["outputs"]), inputs=encoded(each["inputs"])
                )
                state[f"urn:pulumi:dev::shop::{each['type']}::{name_of(each)}"] = saved

    def sql(self, text):
        return self.connection.cursor().execute(text).fetchall()

    def pipeline(self, name):
        return Deployed(self.stored.handle(name), self.connection)

    def insert_ann(self):
        dataset = DeployedDataset(self.stored.handle("data"), self.connection)
        return dataset.transaction(key="first").insert("customers", {"id": 1, "name": "Ann"}).commit()

    def declared(self):
        """What the fixture's program declares with today's code."""
        self.engine.declare(lambda: runpy.run_path(self.stored.folder / "program" / "__main__.py")["replica"].handle)
        return self.engine.resources

    def with_old_graphs(self, resources):
        """As for a run in flight, whose procedures a deploy changes under it."""
        old = {name_of(each): each["inputs"] for each in self.stored.resources("piste:index:TaskGraph")}
        return [
            Declared(each.kind, each.name, old.get(each.resource_name, each.fields), each.resource_name)
            for each in resources
        ]


@pytest.fixture
def opened(stored, tmp_path):
    with tarfile.open(stored.folder / "account.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    settings = tmp_path / "account.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"password": secrets.token_hex(24)}))
    # Time goes on from where it stopped, or the streams would be stale within weeks of the release.
    then = datetime.fromisoformat(stored.read("release")["stopped_at"])
    with local_account(tmp_path, resume_at=then) as account, open_connection(account, database="ACME") as connection:
        account.engine.services["workers"] = warm_workers()
        yield Opened(stored, account, connection)


def test_a_stored_table_has_history_from_this_opening_on(opened):
    shop = opened.pipeline("shop")
    rows = shop.rows("mart.seen")
    shop.sql("delete from mart.seen")
    assert rows
    assert sorted(shop.sql("select * from mart.seen before (statement => last_query_id())")) == rows


@on(*EARLIER)
def test_a_stored_pipeline_can_be_cloned(opened, stored):
    opened.sql("create database trial")
    orders = Load("raw.orders", files="orders_*.csv", columns={"id": "int"})
    seen = Transform("mart.seen", "select id from raw.new_orders", write=Append())
    options = {"streams": [Changes("raw.new_orders", of=orders, append_only=True)], "clone_of": stored.handle("shop")}
    resources, handle = record(lambda: Pipeline("shop", steps=[orders, seen], database="trial", **options).handle)
    RecordedStack(settings_for(opened.account), "TRIAL").up(*resources)
    clone = Deployed(handle, opened.connection)
    for table in ("raw.orders", "mart.seen"):
        assert clone.rows(f"trial.{table}") == clone.rows(f"acme.{table}") != []
    assert [each.step for each in clone.status().behind] == ["mart.seen"]  # its stream had a change to give


def test_an_account_runs_its_old_code_and_then_upgrades_in_place(aws, opened, stored):
    shop, stack = opened.pipeline("shop"), opened.engine.stack
    [past] = shop.history()
    assert (past.outcome, past.cause) == ("succeeded", "schedule")
    assert {step.name: step.files for step in past.steps if step.files} == {
        "raw.orders": ["orders_1.csv"],
        "raw.prices": ["prices_1.csv"],
    }
    assert shop.status().problems == []
    outcomes = shop.run().outcomes
    assert outcomes.pop("raw.prices") in ("succeeded", "skipped")  # it has no file, and only format 1 runs it
    assert set(outcomes.values()) == {"succeeded"}
    assert shop.rows("mart.seen") == [(1,), (3,), (4,)]  # from the stream's old offset, and the file that waited

    resources = opened.declared()
    [warehouse] = stored.resources("snowflake:index/warehouse:")
    expected = set() if "generation" in warehouse["inputs"] else {name_of(warehouse)}
    grant = name_of(warehouse).removesuffix("warehouse") + "deployer-database"
    if f"{grant}-usage" not in map(name_of, stored.resources("snowflake:")):
        expected |= {grant, f"{grant}-usage"}  # meanwhile the deployer has USAGE through its runner
    assert set(opened.engine.changed) == expected
    assert not {name for name, change in stack.preview(*resources).items() if change in ("replace", "delete")}
    stack.up(*opened.with_old_graphs(resources))

    shop.put(
        {"orders_1.csv": "id,customer,total\n1,ann,9.50\n2,bo,lots\n", "orders_3.csv": "id,customer,total\n5,ed,2\n"}
    )
    opened.sql("insert into lake.bells values (2)")
    opened.account.clock.advance(timedelta(days=1))
    for name, runs in (("shop", 3), ("report", 2), ("alerts", 2)):
        outcomes = [run.outcome for run in opened.pipeline(name).history() if run.outcome != "skipped"]
        assert outcomes == ["succeeded"] * runs, name
    assert shop.rows("mart.seen") == [(1,), (3,), (4,), (5,)]  # orders_1.csv is a duplicate
    assert shop.rows("raw.prices") == [(7,)]
    assert opened.sql("select file, line from piste_shop.rejects") == [("orders_1.csv", 3)]
    assert opened.insert_ann().repeated

    bucket = aws.resource("s3").create_bucket(Bucket=BUCKET)
    for key, records in stored.read("changes").items():
        bucket.put_object(Key=key, Body=gzip.compress(records.encode()))
    assert opened.pipeline("replica").run().error is None
    assert shop.rows("sales.items") == [(1, "quill"), (3, "pad")]
    counts = "select (select count(*) from sales_history.items), (select count(*) from piste.rollup_rejects)"
    assert opened.sql(counts) == [(5, 1)]

    stack.up(*resources)
    stack.assert_settled(*resources)
    assert stack.warnings == []


@pytest.mark.long
@on(*EARLIER)
def test_files_that_a_release_loaded_can_be_rebuilt_from_and_unloaded(aws, opened):
    opened.engine.stack.up(*opened.declared())
    shop = opened.pipeline("shop")
    rows = shop.rows("raw.orders")
    plan = shop.plan_rebuild("raw.orders", "raw.prices")
    assert [loss.text for loss in plan.losses] == ["1 row more than its files had"]  # which was inserted by hand
    assert plan.run(allow_data_loss=True).outcome == "succeeded"
    assert (shop.rows("raw.orders"), shop.rows("raw.prices")) == ([row for row in rows if row[0] != 4], [(7,)])
    assert [step.error for step in shop.unload("prices_1.csv").failures] == []
    assert shop.rows("raw.prices") == []


def test_an_opened_folder_says_that_it_has_todays_format(opened, tmp_path):
    assert json.loads((tmp_path / "account.json").read_text())["format"] == FORMAT


def test_refusals_of_a_procedure_that_is_not_upgraded_keep_their_kinds(opened):
    dataset = DeployedDataset(opened.stored.handle("data"), opened.connection)
    for key, error in (("first", KeyReused), ("second", DuplicateKey)):
        with pytest.raises(error):
            dataset.transaction(key=key).insert("customers", {"id": 1, "name": "Bob"}).commit()


@on(NEWEST)
def test_what_a_later_release_left_in_an_account_is_refused(aws, opened):
    resources, stack, shop = opened.declared(), opened.engine.stack, opened.pipeline("shop")
    stack.up(*resources)

    opened.sql("update piste.transactions set format = 99")
    with pytest.raises(TransactionError, match="a later release; upgrade Piste"):
        opened.insert_ann()

    opened.sql("update piste.rollups set format = 99")
    assert "a later release wrote PISTE.ROLLUPS; upgrade Piste" in opened.pipeline("replica").run().error

    opened.sql("update piste_shop.audit set format = 99")
    with pytest.raises(ClientError, match="a later release wrote the pipeline's audit; upgrade Piste"):
        shop.history()
    assert "a later release wrote ACME.PISTE_SHOP.AUDIT; upgrade Piste" in shop.start().result().failures[0].error
    assert shop.files()["INCOMING"] == ["orders_2.csv"]

    opened.sql("alter task piste_shop.shop_gate suspend")
    opened.sql("alter task piste_shop.shop_gate modify as call RUN_STEP('format = 99')")
    with pytest.raises(ClientError, match="deployed by a later release; upgrade Piste"):
        shop.status()

    opened.sql("alter table lake.bells set comment = '[piste:99 stack=shop/dev id=1]'")
    for command in (stack.refresh, lambda: stack.up(*(each for each in resources if each.name != "lake.bells"))):
        with pytest.raises(Refused, match=r"a later release deployed this object.*upgrade Piste"):
            command()
    assert opened.sql("select id from lake.bells") == [(1,)]
