"""Keeps the windows that a long rebuild has made so far, so that it goes on from there after a kill or a timeout.

They are in a table of the pipeline's own schema, on which no other role has a grant. They
count only for the same command and definition, and only until another correction begins.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from ...contract import deletes
from ...contract.corrections import Correction
from ...contract.descriptions import Transform, digest
from ...contract.layout import DELETES, REBUILD_TABLE
from ...contract.schedules import Window
from ...sql.errors import CUT_SHORT, code_of
from ...sql.quoting import identifier, literal, qualified
from ..steps.policies import attach_missing
from ..task_run import Run
from .aside import Aside, declared_types

WINDOWS_PER_COMMIT = 50
KEPT_FOR = timedelta(days=1)  # after that, the sources may have changed too much


class Progress:
    def __init__(
        self, run: Run, step: Transform, windows: Sequence[Window], created_at: datetime, *, keeps_deletes: bool
    ) -> None:
        """Runs DDL, so it comes before any transaction. With `keeps_deletes` it starts from the remembered ones."""
        self._run, self._windows, self._keeps_deletes = run, windows, keeps_deletes
        table, name = step.table, _name(run, step.table)
        self._own = table, created_at
        self.aside = Aside(run, table, declared_types(run, table), name)
        # Ordinary runs go on using the pipeline's record of deletes, so the rebuild keeps one of its own.
        remembers = deletes.are_remembered(step.strategy)
        self.stand_ins = {run.layout.name(DELETES): _name(run, table, DELETES)} if remembers else {}
        names = {name, *self.stand_ins.values()}
        kept = run.position.rebuilt
        self.done = int(kept.get("windows", 0))
        is_recent = bool(kept) and run.started_at - datetime.fromisoformat(kept["at"]) < KEPT_FOR
        if not (is_recent and names <= _tables(run) and kept["digest"] == self._digest()):
            self.done = 0
            self._record({})
            for original, own in ({table: name} | self.stand_ins).items():
                run.account.run(f"CREATE OR REPLACE TRANSIENT TABLE {own} LIKE {original}")
            attach_missing(run, name, run.description.properties, self.aside.types)  # LIKE takes no row access policy
        for each in sorted(names):
            self._revoke_grants(each)
        for original, own in self.stand_ins.items() if keeps_deletes and not self.done else ():
            run.account.run(deletes.copy(original, own, *self._own))
            self.aside.writer(self.stand_ins).account.run(deletes.keep_while_empty(run.layout, *self._own))

    def apply_deletes(self) -> None:
        """Belongs in the transaction that gives the table its rows."""
        for original, own in self.stand_ins.items():
            self._run.account.run(deletes.forget(self._run.layout, *self._own))
            self._run.account.run(deletes.copy(own, original, *self._own))

    def lots(self) -> Iterator[Sequence[Window]]:
        """The windows still to make. The caller calls `record` in the transaction of each lot."""
        for start in range(self.done, len(self._windows), WINDOWS_PER_COMMIT):
            yield self._windows[start : start + WINDOWS_PER_COMMIT]

    def record(self, lot: Sequence[Window]) -> None:
        self.done += len(lot)
        now = self._run.account.run("SELECT CURRENT_TIMESTAMP()")[0][0]
        self._record({"windows": self.done, "digest": self._digest(), "at": now.isoformat()})

    @contextmanager
    def kept_if_cut_short(self) -> Iterator[None]:
        """After any other failure, the user may mend the sources of the windows that are done."""
        try:
            yield
        except Exception as error:
            if code_of(error) not in CUT_SHORT:
                with suppress(Exception):
                    drop_own(self._run, self.aside.table)
            raise
        drop_own(self._run, self.aside.table)

    def _revoke_grants(self, name: str) -> None:
        run = self._run
        for grant in run.account.run(f"SHOW GRANTS ON TABLE {name}"):  # which future grants have given
            if grant["privilege"] != "OWNERSHIP":
                role = identifier(grant["grantee_name"].rpartition(".")[2])
                kind = grant["granted_to"].replace("_", " ")
                run.account.run(f"REVOKE {grant['privilege']} ON TABLE {name} FROM {kind} {role}")

    def _record(self, rebuilt: dict[str, object]) -> None:
        self._run.position = replace(self._run.position, rebuilt=rebuilt)
        self._run.record_position()

    def _digest(self) -> str:
        made = (self._run.on_success["definition"], self._run.on_success["logic"], self._run.state.parameters)
        return digest(repr((made, self._keeps_deletes, self.aside.types, self._windows[: self.done])))


def drop_others(run: Run, correction: Correction) -> None:
    """What earlier corrections have left, unless this one repeats them."""
    for name in _tables(run) - _tables(run, _family(correction)):
        run.account.run(f"DROP TABLE IF EXISTS {name}")


def drop_own(run: Run, table: str) -> None:
    run.account.run(f"DROP TABLE IF EXISTS {_name(run, table)}")
    if run.description.declared and deletes.are_remembered(run.description.declared.write):
        run.account.run(f"DROP TABLE IF EXISTS {_name(run, table, DELETES)}")


def _name(run: Run, *of: str) -> str:
    assert run.state.correction
    return run.layout.name(_family(run.state.correction) + digest(" ".join(of)).upper())


def _family(correction: Correction) -> str:
    return f"{REBUILD_TABLE}{digest(correction.command).upper()}_"


def _tables(run: Run, start: str = REBUILD_TABLE) -> set[str]:
    path, start = run.layout.path, run.layout.prefix + start
    rows = run.account.run(f"SHOW TABLES IN SCHEMA {qualified(*path)} STARTS WITH {literal(start)}")
    return {qualified(*path, row["name"]) for row in rows}
