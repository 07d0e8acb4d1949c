"""One entity's part of a window: its files, read into typed rows and then applied."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....contract.audit import WITHHELD
from ....contract.datasets.rollup import FORMAT, KEY, RECORDS, REJECTS, SET_ASIDE
from ....contract.descriptions import Feed, Rollup
from ....contract.scratch import BAD, FILE, RECORD, VALUE
from ....sql.batches import batches
from ....sql.errors import StepFailed
from ....sql.quoting import identifier, literal, literals
from ...steps.reading.left_out import some_of, undeclared_keys
from ...steps.writing import row_counts
from ...task_run import Run
from .copies import place_copies
from .files import path, record_files


@dataclass
class Delta:
    run: Run
    step: Rollup
    feed: Feed
    rows: str  # its scratch table
    files: Sequence[str]
    read: int = 0
    misfits: int = 0
    warnings: list[str] = field(default_factory=list)

    def compute(self, set_aside: bool) -> None:
        """Makes scratch tables, so it comes before the transaction."""
        account = self.run.account
        account.run(f"CREATE OR REPLACE TEMPORARY TABLE {RECORDS} ({FILE} VARCHAR, {RECORD} NUMBER(18,0), V VARIANT)")
        for batch in batches(self.files):
            self._copy(batch)
        account.run(f"CREATE OR REPLACE TEMPORARY TABLE {self.rows} AS {self.feed.convert}")
        ((self.read, self.misfits),) = account.run(f"SELECT COUNT(*), COUNT({BAD}) FROM {self.rows}")
        if self.misfits and not set_aside:
            raise self._first_misfit()
        self.warnings = place_copies(account, self.feed, self.rows)
        declared = [column.name_in_file for column in self.feed.fields]
        found = account.run(undeclared_keys(RECORDS, "V:item", declared, per="''"))
        if others := [account.secrecy.name(name) for _, name in found]:
            self.warnings.append(f"attributes that {self.feed.table} does not declare were left out: {some_of(others)}")

    def apply(self) -> Counter[str]:
        """Inside the caller's transaction. Gives the counts of rows, and of new `versions`."""
        account = self.run.account
        counts = Counter({"read": self.read, "rejected": self.misfits} | row_counts(account.run(self.feed.merge)[0]))
        counts["versions"] = account.run(self.feed.append)[0][0]
        if counts["versions"]:
            account.run(self.feed.renumber)
        if self.misfits:
            account.run(
                f"INSERT INTO {REJECTS} (RUN_ID, TARGET, FORMAT, FILE, LINE, ITEM_KEY, REASON) "
                f"SELECT {literals([self.run.id, self.feed.table, FORMAT])}, * FROM ({self._misfits()})"
            )
        record_files(self.run, self.step.stage, self.feed, self.files)
        return counts

    def _copy(self, files: Sequence[str]) -> None:
        results = self.run.account.run(
            f"COPY INTO {RECORDS} FROM (SELECT METADATA$FILENAME, METADATA$FILE_ROW_NUMBER, $1 "
            f"FROM {path(self.step.stage, self.feed)}) FILES = ({literals(files)}) "
            "FILE_FORMAT = (TYPE = JSON NULL_IF = ()) ON_ERROR = SKIP_FILE FORCE = TRUE"
        )
        for result in (row.as_dict() for row in results):
            if error := result.get("first_error"):
                reason = self.run.account.secrecy.quote(" ".join(error.split()))
                raise StepFailed(
                    f"{result['file']} cannot be read: {reason}. Replace or remove it, "
                    f"then `piste retry {shlex.quote(self.step.pipeline)}`"
                )

    def _misfits(self) -> str:
        """A query with the file, the line, the key and the reason of each record that does not fit."""
        key, value = KEY, f"'''' || LEFT({VALUE}, 100) || ''''"
        if self.run.account.secrecy.applies:
            key = value = literal(WITHHELD)
        reasons = ", ".join(
            f"{number}, {literal(f'column {identifier(column.column)} is {column.type}, which cannot hold ')} "
            f"|| {value}"
            for number, column in enumerate(self.feed.fields, 1)
        )
        line = f"ROW_NUMBER() OVER (PARTITION BY {FILE} ORDER BY {RECORD})"
        return (
            f"SELECT {FILE}, {line} AS LINE, {key} AS ITEM_KEY, DECODE({BAD}, {reasons}, {VALUE}) AS REASON "
            f"FROM {self.rows} QUALIFY LINE > 0 AND {BAD} IS NOT NULL"
        )

    def _first_misfit(self) -> StepFailed:
        ((file, line, key, reason),) = self.run.account.run(f"SELECT * FROM ({self._misfits()}) ORDER BY 1, 2 LIMIT 1")
        others = f" (and {self.misfits - 1:,} more)" if self.misfits > 1 else ""
        command = f"piste run {shlex.quote(self.step.pipeline)} --force"
        return StepFailed(
            f"a record does not fit {self.feed.table}{others}: {file}, line {line}, key {(key or 'none')[:300]}: "
            f"{reason}. Change the entity, deploy, and `{command}`; or go on without such records, "
            f"with `{command} --param {SET_ASIDE}=true`"
        )
