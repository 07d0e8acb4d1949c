"""One stack's side of a comparison: its tables, the instant to read them at, and what to know about them."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from piste.client.comparisons.catalog import read_tables, visible
from piste.client.comparisons.declared import declared_tables, named_tables
from piste.client.comparisons.pairs import Table
from piste.client.errors import ClientError
from piste.client.pipelines.behind import read_positions, steps_behind, with_old_logic
from piste.client.pipelines.graph import current_runs, model_of, read_graphs
from piste.client.pipelines.handle import Handle
from piste.client.statements import rows_of
from piste.connection import OpenConnection
from piste.connection.identity import account_name
from piste.contract.clones import read_record
from piste.contract.descriptions import digest
from piste.contract.task_bodies import text_in
from piste.sql.quoting import identifier, parse_name


class Side:
    """One of the two stacks. `called` is what messages call its stack."""

    def __init__(self, connection: OpenConnection, handle: Handle, called: str) -> None:
        self.connection, self.handle, self.called = connection, handle, called
        self._graphs = read_graphs(connection, handle)
        self._model = model_of(self._graphs)
        live = read_tables(connection, named_tables(self._model, handle.database))
        self.declared = declared_tables(self._model, handle.database, live)
        self.live = {name: table for name, table in live.items() if name in self.declared}

    @property
    def role(self) -> str:
        return identifier(self.connection.role or "PUBLIC")

    @property
    def tables(self) -> list[Table]:
        """What only a statement names may be a temporary table, so it counts only if it is there."""
        found = (Table(name, declared, self.live.get(name)) for name, declared in self.declared.items())
        return [table for table in found if table.live or table.declared.owned]

    def cloned_at(self, original: "Side") -> datetime | None:
        """When this side was cloned from that one, if it was."""
        record = read_record(partial(rows_of, self.connection), self.handle.database) if self.handle.clone else None
        if record and record.at and parse_name(record.original) == (original.handle.database,):
            return datetime.fromisoformat(record.at)
        return None

    def sees(self, other: "Side") -> bool:
        return self.connection is other.connection or len(visible(self.connection, other.live)) == len(other.live)

    def is_changing(self) -> bool:
        runs = current_runs(self._graphs)
        return self._graphs[0].being_deployed or any(run["STATE"] == "EXECUTING" for run in runs)

    def unfinished_steps(self) -> dict[str, str]:
        """The steps whose tables may not show their declaration yet. A reason could quote a value, so none is given."""
        found: dict[str, str] = {}
        with suppress(ClientError):  # a reader may not see positions
            positions = read_positions(self._graphs[0])
            for name, step in self._model.steps.items():
                last, text = positions[name].definition, step.task and text_in(self._model.tasks[step.task].body)
                if last and text and last != digest(text):
                    found[name] = f"its step has not run in {self.called} since it was changed"
            for name in with_old_logic(self._graphs, positions):
                found[name] = f"its older rows keep the old logic in {self.called}, until `piste rebuild`"
            for behind in steps_behind(self._graphs, positions, [], {}, running=False):
                found[behind.step] = f"it is behind in {self.called}, and `piste status` says why"
        return found


def require_one_account(old: OpenConnection, new: OpenConnection) -> None:
    if old is not new and (theirs := account_name(old)) != (ours := account_name(new)):
        raise ClientError(
            f"this stack is in the account {ours} and the other in {theirs}, and no query can read both; "
            "deploy the change to a stack in that account, with clone_of=, and compare that one"
        )


def reader_of(old: Side, new: Side) -> Side:
    """The side whose role sees the tables of both."""
    for side, other in ((new, old), (old, new)):
        if side.sees(other):
            return side
    raise ClientError(
        f"neither the role {new.role} nor {old.role} can read both stacks' tables; grant {new.role} the reader role "
        f"of the other stack's platform, or else USAGE on {identifier(old.handle.database)} and its schemas and "
        "SELECT on its tables and views"
    )
