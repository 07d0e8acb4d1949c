"""The fixtures: each folder in fixtures/ holds what one release stored."""

import json
import lzma
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from piste.client.pipelines import handle
from piste.client.queries import handles as query_handles
from piste.contract import audit, clones, descriptions, requests, signals
from piste.contract.datasets import layout, rollup, transactions
from piste.dynamodb import piste_changes
from piste.local.core import folder
from piste.provider import grant_records, lifecycle
from piste.provider.deploys import notes
from piste.resources import platform
from piste.resources.pipelines import handles
from piste.specs import marks
from piste.specs.base import ACCOUNT_GUARD

FIXTURES = Path(__file__).parent / "fixtures"
BUCKET = "acme-changes"

# By the rows of the table in docs/architecture.md: the constants of those who write it and those who read it.
VERSIONS = {
    "Step description": [descriptions.FORMAT],
    "A request for a run": [requests.FORMAT],
    "A pipeline's audit and its other tables": [audit.FORMAT, signals.FORMAT],
    "A pipeline's handle": [handles.HANDLE_FORMAT, handle.FORMAT],
    "A platform's handle": [platform.HANDLE_FORMAT],
    "A dataset's handle": [layout.FORMAT],
    "A query's handle": [query_handles.VERSION],
    "A transaction's request and its log": [transactions.FORMAT],
    "A rollup's tables": [rollup.FORMAT],
    "A DynamoDB change record": [piste_changes.COPY_FORMAT, rollup.RECORD_FORMAT],
    "A resource's state": [lifecycle.STATE_VERSION],
    "A clone's record": [clones.FORMAT],
    "A record of `grants=`": [grant_records.FORMAT],
    "Ownership mark": [marks.FORMAT],
    "The note of an unfinished change": [notes.FILE_FORMAT],
    "A local account's folder": [folder.FORMAT],
}


@dataclass(frozen=True)
class Stored:
    folder: Path

    def read(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    @cached_property
    def state(self):
        """As `pulumi stack export` gives it."""
        return json.loads(lzma.decompress((self.folder / "state.json.xz").read_bytes()))

    def resources(self, prefix):
        """Without the guards, which stand for no object and which only the Pulumi CLI declares."""
        found = (each for each in self.state["deployment"]["resources"] if each["type"] != ACCOUNT_GUARD)
        return [each for each in found if each["type"].startswith(prefix)]

    def handle(self, name):
        [found] = (each for each in self.resources("piste:") if not each["custom"] and name_of(each) == name)
        return found["outputs"]["handle"]


def name_of(resource):
    return resource["urn"].split("::", 3)[3]


def bodies(stored):
    """Of all tasks that call the runtime."""
    graphs = stored.resources("piste:index:TaskGraph")
    deployed = [task["sql"] for graph in graphs for task in graph["outputs"]["tasks"].values()]
    return [*(body for body in deployed if "RUN_STEP(" in body), *stored.read("descriptions").values()]


def releases():
    """Oldest first."""
    return [Stored(path) for path in sorted(FIXTURES.glob("v*"), key=lambda path: int(path.name[1:]))]
