"""Keeps, in the account, a note of each change that Pulumi's state may not have heard the end of.

After a kill, state still describes the object as it was. If the edit is then undone, a diff would find nothing to do.
So a change first leaves a note, which is dropped only once Pulumi has saved the outcome. A note is a suspended task,
since one statement lists those of a whole database, and needs no warehouse.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path as File
from typing import Any

from piste.contract import deploy_notes
from piste.contract.hashing import short_hash
from piste.provider.account import Account, Path
from piste.provider.errors import StatementFailed
from piste.specs.marks import Mark, marked, split_comment
from piste.sql.quoting import identifier, literal, qualified

COMMENT = "A deploy is under way, or was cut short; pulumi up finishes it and drops this task."
FILE_FORMAT = 1


def note_name(*about: str) -> str:
    return identifier(deploy_notes.PREFIX + short_hash(" ".join(about), 12).upper())


def change_mark(stack: str, state: Mapping[str, Any]) -> Mark:
    """What a note says of a change to this resource. The id in its own mark outlasts a rename."""
    own = split_comment(state.get("mark"))[1]
    return Mark(stack, own.id if own and own.id else short_hash(repr([state.get("database"), state.get("name")]), 8))


def is_noted_on_this_machine(state: Mapping[str, Any], folder: File | None = None) -> bool:
    """Whether there is a note of format 1: a file with the revision of the state that a change began from."""
    folder = folder or File(os.environ.get("PULUMI_HOME") or "~/.pulumi").expanduser() / "piste"
    with suppress(OSError):
        entry = folder / short_hash(repr([state.get(name) for name in ("database", "name", "mark")]), 24)
        return "revision" in state and entry.read_text() == f"{FILE_FORMAT} {state['revision']}"
    return False


class Notes:
    """Those that were found or left in this run of the Pulumi CLI."""

    def __init__(self) -> None:
        self._marks: dict[Path, Mark] = {}
        self._listed: set[tuple[Account, str]] = set()
        self._unsaved: dict[str, list[tuple[Account, Path]]] = defaultdict(list)

    def in_database(self, account: Account, database: str) -> dict[Path, Mark]:
        with account.lock("notes"):
            if (account, database) not in self._listed:
                for row in account.show(f"TASKS LIKE {literal(deploy_notes.PREFIX + '%')}", (database,)):
                    if mark := split_comment(row["comment"])[1]:
                        self._marks[database, row["schema_name"], row["name"]] = mark
                self._listed.add((account, database))
            return {path: mark for path, mark in dict(self._marks).items() if path[0] == database}

    def write(self, account: Account, path: Path, mark: Mark, warehouse: str | None) -> None:
        """It takes a warehouse, since a serverless task needs a privilege that the role may lack."""
        compute = f" WAREHOUSE = {warehouse}" if warehouse else ""
        comment = literal(marked(COMMENT, mark))
        account.run([f"CREATE OR REPLACE TASK {qualified(*path)}{compute} COMMENT = {comment} AS SELECT 1"])
        self._marks[path] = mark

    def drop(self, account: Account, path: Path) -> None:
        account.run([f"DROP TASK IF EXISTS {qualified(*path)}"])
        self.forget(path)

    def forget(self, path: Path) -> None:
        self._marks.pop(path, None)

    @contextmanager
    def changing(self, account: Account, resource: str, schema: Path, mark: Mark) -> Iterator[None]:
        """Covers a change with a note, unless an earlier attempt has left one. A refusal leaves none behind."""
        earlier = [path for path, found in self.in_database(account, schema[0]).items() if found == mark]
        path = (*schema, note_name(mark.stack, mark.id))
        is_new = not earlier and self._try_to_write(account, path, mark)
        before = account.changes_by_this_thread
        try:
            yield
        except Exception as error:
            if is_new and account.has_changed_nothing(before, error):
                with suppress(StatementFailed):
                    self.drop(account, path)
            raise
        for each in [path] if is_new else earlier:
            self.drop_when_saved(account, resource, each)

    def leave(self, account: Account, schema: Path, mark: Mark) -> None:
        """Notes a change to another resource's object. That resource's own update or removal drops the note."""
        if mark not in self.in_database(account, schema[0]).values():
            self._try_to_write(account, (*schema, note_name(mark.stack, mark.id)), mark)

    def drop_when_saved(self, account: Account, resource: str, path: Path) -> None:
        self._unsaved[resource].append((account, path))

    def awaits(self, resource: str) -> bool:
        return resource in self._unsaved

    def saved(self, resource: str) -> None:
        for account, path in self._unsaved.pop(resource, ()):
            self.drop(account, path)

    def _try_to_write(self, account: Account, path: Path, mark: Mark) -> bool:
        """A note only saves a refresh, so a role that may not create tasks here still deploys."""
        try:
            self.write(account, path, mark, account.warehouse)
        except StatementFailed as error:
            if error.query_id is None:
                raise
            return False
        return True
