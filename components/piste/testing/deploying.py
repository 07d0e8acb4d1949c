"""Deploys what a program declared, with what it expects to find in the account."""

from collections.abc import Iterator
from contextlib import closing, suppress

from piste.client.errors import ClientError
from piste.client.statements import rows_of
from piste.contract.task_bodies import notify_in
from piste.local.core.engine import DATABASE, WAREHOUSE
from piste.provider.account import Account
from piste.sql.quoting import identifier, parse_name
from piste.stand_in.objects import Database, Warehouse
from piste.testing import stack
from piste.testing.accounts import Served
from piste.testing.recording import SPECS, Declared, Recording
from piste.testing.stack import State
from piste.testing.tables import execute


def deploy(recording: Recording, setup: str | None, served: Served, state: State) -> None:
    """`state` is the stack's so far, and follows each change."""
    with closing(Account(lambda: served.settings | {"warehouse": WAREHOUSE})) as account:
        if state:
            stack.preview(recording, state, account)
        _prepare(recording, setup, served)
        stack.up(recording, state, account)


def _prepare(recording: Recording, setup: str | None, served: Served) -> None:
    for statement in _presumed_objects(recording):
        rows_of(served.connection, statement)
    if setup:
        with suppress(ClientError):  # a Platform's database is not there yet
            rows_of(served.connection, f"USE DATABASE {identifier(recording.database or DATABASE)}")
        try:
            execute(served.connection, setup)
        except ClientError as error:
            raise ClientError(f"setup= failed: {error}") from None
    for statement in _presumed_integrations(recording):
        rows_of(served.connection, statement)


def _presumed_integrations(recording: Recording) -> Iterator[str]:
    """Statements that make those which `notify=` names, unless the program or `setup=` does."""
    own = {it.inputs.get("name", "").strip('"') for it in recording.resources if "Integration" in it.token}
    tasks = (task for it in recording.resources if it.token in SPECS for task in it.inputs.get("tasks", {}).values())
    for notify in filter(None, (notify_in(task["sql"]) for task in tasks)):
        for channel in notify.channels:
            if parse_name(name := channel.integration)[0] not in own:
                kind = "EMAIL" if channel.to else "WEBHOOK WEBHOOK_URL = 'https://hooks.slack.com/services/none'"
                yield f"CREATE NOTIFICATION INTEGRATION IF NOT EXISTS {name} TYPE = {kind} ENABLED = TRUE"
                yield f"GRANT USAGE ON INTEGRATION {name} TO ROLE PUBLIC"


def _presumed_objects(recording: Recording) -> list[str]:
    """Statements that make the databases and warehouses which the program takes to exist."""
    kinds = {Database.token(): "DATABASE", Warehouse.token(): "WAREHOUSE"}
    own = {(kinds[it.token], it.inputs.get("name", "").strip('"')) for it in recording.resources if it.token in kinds}
    named = {(kind, parse_name(name)[0]) for resource in recording.resources for kind, name in _named(resource) if name}
    return [f"CREATE {kind} IF NOT EXISTS {identifier(name)}" for kind, name in sorted(named - own)]


def _named(resource: Declared) -> Iterator[tuple[str, str | None]]:
    if resource.token in SPECS:
        yield "DATABASE", resource.inputs["database"]
        yield from (("DATABASE", name) for name in resource.inputs.get("tables", ()) if len(parse_name(name)) == 3)
        for user in (resource.inputs, *resource.inputs.get("tasks", {}).values()):
            yield "WAREHOUSE", user.get("warehouse")
