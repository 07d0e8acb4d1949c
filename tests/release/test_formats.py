"""What each release stored still opens, and what a later one stores is refused. test_upgrade.py uses an account."""

import json
import re
import tomllib
from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from piste import DeclarationError, Pipeline, QueryError, QueryHandle, Sql
from piste.client import ClientError, DeployedDataset, Handle
from piste.contract import descriptions, task_bodies
from piste.contract.datasets import transactions
from piste.contract.datasets.layout import DatasetLayout
from piste.contract.requests import KEY, request_in
from piste.local.account import LocalAccount
from piste.local.errors import AccountError
from piste.provider.deploys.notes import is_noted_on_this_machine
from piste.provider.errors import DeployError
from piste.provider.lifecycle import KINDS, Lifecycle
from piste.specs.marks import split_comment
from piste.urns import Urn
from tests.release.stored import VERSIONS, bodies, name_of, releases
from tests.support.paths import ROOT
from tests.support.pipelines import record

ADD_ONE = "add a fixture with `python -m tests.release.generate`"
LATER = 99
RESTATED = {"appends", "appends_window", "atomic", "takes_parts"}  # of format 1; now they follow from `declared`


def test_the_manual_lists_each_format_with_its_version():
    page = (ROOT / "docs" / "architecture.md").read_text().partition("## Stored formats")[2]
    listed = {name: {int(version)} for name, version in re.findall(r"^\| (.+?) \| (\d+) \|", page, re.M)}
    assert listed == {name: set(versions) for name, versions in VERSIONS.items()}


def test_the_last_fixture_has_every_version_and_kind_of_today():
    last = releases()[-1]
    assert last.read("release")["versions"] == VERSIONS, ADD_ONE
    kinds = {task_bodies.description_in(body).kind for body in bodies(last)}
    assert kinds == set(task_bodies._KINDS) - {"echo"}, ADD_ONE  # which only format 1 has
    types = {each["type"] for each in last.resources("piste:") if each["custom"]}
    assert types == {kind.spec.token() for kind in KINDS}, ADD_ONE


def holds(whole, part):
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_description_keeps_every_value(stored):
    for body in bodies(stored):
        written = tomllib.loads(re.search(r"RUN_STEP\(\$\$(.*?)\$\$[,)]", body, re.S)[1])
        description = task_bodies.description_in(body)
        kept = {name: value for name, value in written.items() if name not in RESTATED}
        kept |= {name: json.loads(kept[name]) for name in descriptions.AS_JSON if name in kept}
        assert holds({"format": written["format"], "kind": description.kind, **asdict(description)}, kept)
        with pytest.raises(task_bodies.LaterFormat, match=f"format {LATER}"):
            task_bodies.description_in(re.sub(r"^format = \d+$", f"format = {LATER}", body, count=1, flags=re.M))


def test_a_request_for_a_run(stored):
    text = stored.read("requests")["run"]
    request = request_in(text)
    assert (request.token, request.steps, request.force) == ("stored", ["count"], True)
    assert request.window.end == datetime(2029, 12, 31, 3, tzinfo=UTC)
    with pytest.raises(ValueError, match="a later release"):
        request_in(json.dumps({KEY: json.loads(text)[KEY] | {"format": LATER}}))


def test_a_request_for_a_transaction(stored):
    text, layout = stored.read("requests")["transaction"], DatasetLayout.parse(stored.handle("data"))
    request = transactions.read_request(text, layout)
    assert request.changes == {layout.entity("customers"): [("INSERT", {"ID": "1", "NAME": "Ann"})]}
    with pytest.raises(transactions.Refused, match=f"format {LATER}; deploy the dataset"):
        transactions.read_request(json.dumps(json.loads(text) | {"format": LATER}), layout)


def waiting_pipeline(platform, upstream):
    def program():
        return Pipeline("later", platform=platform, upstream=[upstream], steps=[Sql("one", "select 1")]).handle

    [graph] = (each.fields for each in record(program)[0] if each.kind == "TaskGraph")
    return graph


def test_another_stack_builds_on_handles(stored):
    platform, shop = stored.handle("acme"), stored.handle("shop")
    graph = waiting_pipeline(platform, shop)
    assert (graph["database"], graph["warehouse"], graph["role"]) == ("ACME", "ACME_WH", "ACME_DEPLOYER")
    [upstream] = json.loads(graph["config"])["piste_upstream"]["pipelines"]
    assert (upstream["schema"], upstream["schedule"]["cron"]) == ("PISTE_SHOP", "0 3 * * *")
    for handles in ((platform | {"format": LATER}, shop), (platform, shop | {"format": LATER})):
        with pytest.raises(DeclarationError, match="a later release; upgrade Piste"):
            waiting_pipeline(*handles)


def test_clients_refuse_later_handles(stored):
    with pytest.raises(ClientError, match="upgrade Piste"):
        Handle.parse(stored.handle("shop") | {"format": LATER})
    with pytest.raises(ClientError, match="upgrade Piste"):
        DeployedDataset(stored.handle("data") | {"format": LATER}, None)


def test_a_query_handle(stored):
    written = stored.read("query_handle")
    handle = QueryHandle.from_json(json.dumps(written))
    assert written["uri"].endswith(f"/{handle.query_id}")
    assert "password=Secret(key='STORED_PASSWORD'" in repr(handle.connection)
    with pytest.raises(QueryError, match="upgrade Piste"):
        QueryHandle.from_json(json.dumps(written | {"version": LATER}))


def test_later_state_is_refused_before_a_login(stored):
    lifecycle = Lifecycle(lambda urn: pytest.fail("it logged in"), print)
    for resource in (each for each in stored.resources("piste:") if each["custom"]):
        with pytest.raises(DeployError, match="upgrade Piste"):
            lifecycle.diff(Urn(resource["urn"]), resource["outputs"] | {"state_version": LATER}, resource["inputs"])


def test_a_mark_names_its_stack(stored):
    marks = [mark for each in stored.resources("piste:") if (mark := each["outputs"].get("mark"))]
    assert {split_comment(f"Mine {mark}")[0] for mark in marks} == {"Mine"}
    assert {split_comment(mark)[1].stack for mark in marks} == {"shop/dev"}


def test_the_note_of_an_unfinished_change(stored):
    folder = stored.folder / "journal"
    noted = [name_of(each) for each in stored.resources("piste:") if is_noted_on_this_machine(each["outputs"], folder)]
    assert noted == (["lake.bells"] if folder.exists() else [])


def test_a_later_folder_is_left_as_it_is(tmp_path):
    (tmp_path / "account.json").write_text(settings := json.dumps({"format": LATER, "password": "x", "port": 0}))
    with pytest.raises(AccountError, match="upgrade Piste"), LocalAccount(tmp_path):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "account.json": settings,
        "account.lock": "",
    }
