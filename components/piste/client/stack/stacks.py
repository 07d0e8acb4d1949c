"""What a Pulumi stack says about its pipelines, its datasets and its account."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from piste.client.errors import ClientError
from piste.client.pipelines.handle import Handle
from piste.client.stack.pulumi_cli import find_pulumi
from piste.connection import OpenConnection, connect
from piste.connection.identity import DEPLOYED_TO, MOVE_SETTING, account_name, require_account
from piste.connection.settings import settings_from_config
from piste.contract.layout import plain_handle
from piste.pulumi_cli import revealed, run_pulumi
from piste.sql.quoting import parse_name
from piste.urns import Urn
from piste.wording import nearest

PIPELINE = "piste:index:Pipeline"
GRAPH = "piste:index:TaskGraph"
DATASET = "piste:index:Dataset"
_REWORDED = {
    "no Pulumi.yaml": "there is no Pulumi.yaml here or above; run this in the folder of a Pulumi project",
    "no stack selected": "no stack is selected; run `pulumi stack select`, or pass --stack",
    "PULUMI_ACCESS_TOKEN": 'Pulumi has no backend; run `pulumi login`, or `eval "$(piste local env)"` for local use',
}


@dataclass(frozen=True)
class Stack:
    """A deployed stack: the handles of its pipelines (`outputs`), datasets and plain graphs, and how to connect."""

    outputs: Mapping[str, Any]
    settings: Mapping[str, str] = field(repr=False)
    datasets: Mapping[str, Any] = field(default_factory=dict)
    graphs: Mapping[str, Any] = field(default_factory=dict)
    deployed_to: Mapping[str, set[str]] = field(default_factory=dict)  # accounts, by the name of a resource
    move_to: str | None = None

    @classmethod
    def read(cls, name: str | None = None, project: Path | str = ".") -> Self:
        """Asks the Pulumi CLI about the stack of that name, or else the selected one."""
        commands = (("stack", "export"), ("config", "--json"))
        with ThreadPoolExecutor() as pool:
            state, config = pool.map(lambda command: _ask(command, name, project), commands)
        resources = {resource["urn"]: resource for resource in state["deployment"].get("resources") or ()}
        pipelines, datasets = (
            {
                resource["urn"].rpartition("::")[2]: revealed(resource.get("outputs", {}).get("handle"))
                for resource in resources.values()
                if resource["type"] == kind
            }
            for kind in (PIPELINE, DATASET)
        )
        names = plain_graph_names({urn: resource.get("parent", "") for urn, resource in resources.items()})
        graphs = {label: _graph_handle(label, resources[urn].get("outputs", {})) for urn, label in names.items()}
        settings = settings_from_config({key: entry.get("value") for key, entry in config.items()})
        move_to = config.get(f"piste:{MOVE_SETTING}", {}).get("value")
        return cls(pipelines, settings, datasets, graphs, _accounts(resources, names), move_to)

    def connect(self, *names: str, **connector_arguments: Any) -> OpenConnection:
        """Logs in, to no account but the one that holds these pipelines or datasets, or else the stack's resources."""
        connection = connect(self.settings, **connector_arguments)
        try:
            self.require_own(lambda: account_name(connection), *names)
        except BaseException:
            connection.close()
            raise
        return connection

    def require_own(self, ask_name: Callable[[], str], *names: str) -> None:
        """Refuses a session in another account. It is asked for its name only if state has one to compare."""
        if of_any := set().union(*self.deployed_to.values()):
            reached = ask_name()
            for accounts in [self.deployed_to.get(name, of_any) for name in names] or [of_any]:
                require_account(reached, accounts, self.move_to)

    def handle(self, pipeline: str) -> Handle:
        return Handle.parse(_named("pipeline", pipeline, {**self.outputs, **self.graphs}))

    def dataset(self, name: str) -> Mapping[str, Any]:
        return _named("dataset", name, self.datasets)


def plain_graph_names(parents: Mapping[str, str]) -> dict[str, str]:
    """What commands call each TaskGraph outside a Pipeline, by its URN. `parents` has every resource's parent.

    A graph goes by its name in Pulumi. If a pipeline or another graph has that too, its parent's name comes first.
    """
    graphs = [urn for urn, parent in parents.items() if Urn(urn).token == GRAPH and Urn(parent).token != PIPELINE]
    pipelines = {urn for urn in (*parents, *parents.values()) if Urn(urn).token == PIPELINE}
    uses = Counter(Urn(urn).name for urn in (*graphs, *pipelines))
    return {
        urn: Urn(urn).name if uses[Urn(urn).name] == 1 else f"{Urn(parents[urn]).name}/{Urn(urn).name}"
        for urn in graphs
    }


def _accounts(resources: Mapping[str, Any], graph_names: Mapping[str, str]) -> dict[str, set[str]]:
    """Where each resource was deployed to. A component is wherever its parts are."""
    found: dict[str, set[str]] = {}
    for urn, resource in resources.items():
        account = revealed(resource.get("outputs", {}).get(DEPLOYED_TO))
        holder = urn if account and resource["type"].startswith("piste:") else ""
        while holder in resources:
            found.setdefault(graph_names.get(holder, Urn(holder).name), set()).add(account)
            holder = resources[holder].get("parent", "")
    return found


def _graph_handle(name: str, outputs: Mapping[str, Any]) -> dict[str, Any] | None:
    root = revealed(outputs.get("qualified_name"))
    if not root or len(parse_name(root)) != 3:
        return None
    tasks = revealed(outputs.get("tasks")) or {}
    warehouses = (revealed(revealed(each).get("warehouse")) for each in (outputs, *tasks.values()))
    return plain_handle(name, root, next(filter(None, warehouses), None))


def _named(kind: str, name: str, handles: Mapping[str, Any]) -> Mapping[str, Any]:
    if name not in handles:
        if not handles:
            raise ClientError(f"the stack has no {kind} {name!r}, nor any other; run `pulumi up` first")
        hint = nearest(name, handles, cutoff=0.6) or f"; it has {', '.join(sorted(handles))}"
        raise ClientError(f"the stack has no {kind} {name!r}{hint}")
    handle: Mapping[str, Any] | None = handles[name]
    if not handle:
        raise ClientError(f"the deploy of {kind} {name!r} did not finish; run `pulumi up` again")
    return handle


def refusal(stderr: str) -> ClientError:
    reason = " ".join(stderr.rpartition("error: ")[2].split())
    reworded = (message for symptom, message in _REWORDED.items() if symptom in reason)
    return ClientError(next(reworded, f"Pulumi cannot read the stack: {reason}"))


def _ask(words: Sequence[str], stack: str | None, project: Path | str) -> Any:
    done = run_pulumi(find_pulumi(), [*words, "--show-secrets"], stack, project)
    if done.returncode:
        raise refusal(done.stderr)
    return json.loads(done.stdout)
