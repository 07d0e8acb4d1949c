"""What the preview makes of triggers and options, and what it refuses."""

import re
from datetime import timedelta

import pytest

from piste import (
    Changes,
    Cron,
    DeclarationError,
    Email,
    Every,
    HasData,
    Load,
    OnChange,
    Overdue,
    Returned,
    Scd2,
    Sql,
    Transform,
    Upstream,
    Webhook,
)
from piste.compile.pipelines import parts
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.contract.task_bodies import description_in
from piste.declare.pipelines.pipeline import Pipeline
from piste.resources.pipelines.handles import sources_of
from tests.support.paths import ROOT
from tests.support.pipelines import record

pytestmark = pytest.mark.own_account

BELL = HasData(Changes("raw.bell", of="raw.source"))
HOURLY, WORK = Cron("0 * * * *"), Sql("work", "select 1")
HANDLE = {"format": 1, "name": "up", "database": "D", "schema": "S"}


def compiled(*steps, **options):
    return compile_pipeline(Pipeline("shop", steps=steps or [WORK], **options), "owner")


def sources(*handles):
    return sources_of(Pipeline("shop", steps=[WORK], upstream=[Upstream(HANDLE)] * len(handles)), list(handles))


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Every(60), "timedelta"),
        (lambda: Every(timedelta(seconds=9)), "from 10 s to 8 days"),
        (lambda: Every(timedelta(seconds=10.5)), "whole seconds"),
        (lambda: OnChange("raw.bell"), "Condition"),
        (lambda: OnChange(~BELL), "has a Not"),
        (lambda: OnChange(BELL & Returned("work")), "has a Returned"),
        (lambda: OnChange(BELL, "0 * * * *"), "Cron"),
        (lambda: Upstream("shop"), "StackReference"),
        (lambda: Upstream(HANDLE, max_age=timedelta(hours=-1)), "max_age"),
        (lambda: Sql("a", "select 1", timeout=timedelta(days=8)), "7 days"),
        (lambda: Load("a", files="*", columns={"id": "int"}, timeout=timedelta(0)), "7 days"),
        (lambda: compiled(trigger=BELL), "is not a trigger"),
        (lambda: compiled(retries=31), "0 to 30"),
        (lambda: compiled(timeout=5), "timedelta"),
        (lambda: compiled(suspend_after_failures=-1), "0 for never"),
        (lambda: compiled(upstream_needs="some"), "'all' or 'any'"),
        (lambda: compiled(error_integration="a.b"), "error_integration='a.b'"),
        (lambda: compiled(trigger=OnChange(BELL), upstream=[Upstream(HANDLE)]), "give OnChange a schedule"),
        (lambda: compiled(trigger=OnChange(BELL), once=True), "again and again after its success"),
        (lambda: Transform("a", "select 1 as id", adopt=True), "would replace the rows"),
        (lambda: compiled(overlap=True), "Cron or Every"),
        (lambda: compiled(Load("a", files="*", columns={"id": "int"}), trigger=HOURLY, overlap=True), "same files"),
        (lambda: compiled(Transform("a", "select 1 as id", write=Scd2("id")), trigger=HOURLY, overlap=True), "version"),
        (lambda: sources(None), "entry 1 of upstream= is empty"),
        (lambda: sources(HANDLE, "text"), "entry 2 of upstream= is not a handle"),
        (lambda: sources(HANDLE | {"format": 2}), "upgrade Piste"),
        (lambda: sources(HANDLE, HANDLE), "repeats"),
        (lambda: Email("a@b.org\nBcc: c@d.org"), "is not an address"),
        (lambda: Webhook("https://hooks.slack.com/services/x"), "and no URL"),
        (lambda: Overdue(timedelta(minutes=1)), "from 900 s"),
        (lambda: compiled(WORK, notify=["a@b.org"]), "use Email"),
        (lambda: compiled(WORK, notify=[Overdue(timedelta(hours=1))]), "nobody to tell"),
    ],
)
def test_a_bad_declaration_is_explained(declare, words):
    with pytest.raises(DeclarationError) as refusal:
        declare()
    assert words in str(refusal.value)


@pytest.mark.parametrize(("seconds", "text"), [(7200, "2 HOURS"), (5400, "90 MINUTES"), (90, "90 SECONDS")])
def test_an_interval_as_a_schedule(seconds, text):
    assert Every(timedelta(seconds=seconds)).schedule == text


def test_the_gate_drains_only_streams_of_its_own():
    gate = description_in(compiled(trigger=OnChange(BELL)).graphs[0]["SHOP_GATE"].body)
    [signal] = gate.signals
    assert signal.startswith("PISTE_SHOP.SIGNAL_")
    assert gate.condition == f"SYSTEM$STREAM_HAS_DATA('{signal}')"


def test_options_reach_each_of_several_graphs(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 3)
    steps = [WORK, Sql("more", "select 2")]
    graphs = compiled(*steps, trigger=OnChange(BELL), retries=2, error_integration="e", success_integration="s").graphs
    first, last = (next(iter(graph.values())) for graph in graphs)
    assert first.parameters.pop("QUERY_TAG") == last.parameters.pop("QUERY_TAG")
    assert first.parameters == {"TASK_AUTO_RETRY_ATTEMPTS": 2, "ERROR_INTEGRATION": "e"}
    assert (last.parameters, last.when) == (first.parameters | {"SUCCESS_INTEGRATION": "s"}, None)
    with pytest.raises(DeclarationError, match="2 graphs, whose runs cannot overlap"):
        compiled(*steps, trigger=HOURLY, overlap=True)


def test_the_manuals_example_declares_its_graphs():
    page = (ROOT / "docs" / "triggers.md").read_text()
    [code], names = re.findall(r"^```python\n(.*?)^```", page, re.S | re.M), {}
    resources, _ = record(lambda: exec(code, names) or names["report"].handle)
    graphs = {resource.fields["name"] for resource in resources if "tasks" in resource.fields}
    own = {"REPORT_WATCHER", "ALERTS_STREAM_KEEPER"}
    assert {name.partition(".")[2] for name in graphs} == {"RATES", "ORDERS", "REPORT", "ALERTS", *own}
