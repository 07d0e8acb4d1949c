"""The procedure that applies a transaction to a dataset. It runs as its owner, so it makes no temporary table."""

import json
import time
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ...contract.datasets import transactions as requests
from ...contract.datasets.layout import OPERATION, VERSION, DatasetLayout, EntityLayout
from ...contract.datasets.transactions import FORMAT, LOG, LOG_COLUMNS, Change, Refused, Request, as_json
from ...contract.datasets.writes import WRITE_LOCK, Busy, add_to_history, apply_to_table, write_transaction
from ...contract.descriptions import Protection
from ...contract.policy_probes import require_real_values
from ...sql.errors import StepFailed, message_of
from ...sql.quoting import literal, literals
from ..account import Account
from ..secrecy import Secrecy
from .transaction_changes import CONFLICT, bound_rows, effects, instant

if TYPE_CHECKING:
    from snowflake.snowpark import Row, Session

_CATCH_UP_PAUSES = (0.05, 0.2, 0.75, 1.0, 3.0)


def transact(session: "Session", handle: str, text: str, protection: str = "{}") -> str:
    """Gives the request's result, or its refusal once that is rolled back. `protection` is JSON."""
    layout, policies = DatasetLayout.parse(json.loads(handle)), Protection(**json.loads(protection))
    account = Account(session)
    account.secrecy = Secrecy(policies.hides_values)
    try:
        return _commit(account, layout, requests.read_request(text, layout), policies)
    except (Refused, Busy) as refusal:
        # It has no "counts", which every client reads first, so none can take it for a commit.
        return as_json({"refused": type(refusal).__name__, "message": str(refusal)})


def _commit(account: Account, layout: DatasetLayout, request: Request, protection: Protection) -> str:
    """Applies the request, or gives again the result that its idempotency key had."""
    with write_transaction(account, layout, account.transaction):
        log = _read_log(account, layout, request.key)
        if log["DIGEST"] is not None:
            return _repeat(request, log)
        _refuse_if_hidden(account, request, protection)
        ordinal, now = max(log["LOCKED"], log["LOGGED"]) + 1, log["NOW"]
        counts = _apply(account, layout, request, now, f"transaction {ordinal:012} {request.key}")
        values = f"{literals([FORMAT, ordinal, request.key, request.digest, as_json(counts)])}, {instant(now)}"
        account.run(f"INSERT INTO {layout.own(LOG)} ({', '.join(LOG_COLUMNS)}) SELECT {values}, CURRENT_USER()")
        account.run(f"UPDATE {layout.own(WRITE_LOCK)} SET LAST_TRANSACTION = {ordinal}")
    return _result(counts, now, repeated=False)


def _refuse_if_hidden(account: Account, request: Request, protection: Protection) -> None:
    changed = {entity.name for entity in request.changes}
    counted = [table for table in protection.counted if request.refreshes or table in changed]
    try:
        require_real_values(account.run, replace(protection, counted=counted))
    except StepFailed as error:
        raise Refused(str(error)) from None


def _read_log(account: Account, layout: DatasetLayout, key: str) -> "Row":
    """An open session may briefly miss a commit, so this waits for the last one that the lock's row names.

    If that never shows, its row was deleted from the log.
    """
    sql = (
        "SELECT W.LOCKED, L.LOGGED, CURRENT_TIMESTAMP() AS NOW, K.FORMAT, K.DIGEST, K.COMMITTED_AT, K.COUNTS "
        f"FROM (SELECT MAX(LAST_TRANSACTION) AS LOCKED FROM {layout.own(WRITE_LOCK)}) AS W "
        f"CROSS JOIN (SELECT COALESCE(MAX(ORDINAL), 0) AS LOGGED FROM {layout.own(LOG)}) AS L "
        f"LEFT JOIN {layout.own(LOG)} AS K ON K.IDEMPOTENCY_KEY = {literal(key)}"
    )
    log = account.run(sql)[0]
    for pause in _CATCH_UP_PAUSES:
        if log["LOGGED"] >= log["LOCKED"]:
            break
        time.sleep(pause)
        log = account.run(sql)[0]
    return log


def _repeat(request: Request, log: "Row") -> str:
    used = f"the idempotency key {request.key!r} was used at {log['COMMITTED_AT'].isoformat(' ', 'seconds')}"
    if log["FORMAT"] > FORMAT:
        raise Refused(f"{used} by a later release; upgrade Piste, and deploy the dataset again")
    if log["DIGEST"] != request.digest:
        raise requests.KeyReused(f"{used} for other changes; give each transaction a key of its own")
    return _result(json.loads(log["COUNTS"]), log["COMMITTED_AT"], repeated=True)


def _result(counts: dict[str, Any], committed_at: datetime, repeated: bool) -> str:
    return as_json({"counts": counts, "committed_at": committed_at.isoformat(), "repeated": repeated})


def _apply(account: Account, layout: DatasetLayout, request: Request, now: datetime, source: str) -> dict[str, Any]:
    counts = {}
    for entity in (*request.changes, *request.refreshes):
        try:
            if entity.query is None:
                changes = effects(layout, entity, now, source)
                counts[entity.name] = _write(account, layout, entity, request.changes[entity], changes)
            else:
                counts[entity.name] = _refresh(account, layout, entity)
        except Refused:
            raise
        except Exception as error:
            raise Refused(f"{entity.name}: {' '.join(message_of(error).split())}") from None
    return counts


def _write(
    account: Account, layout: DatasetLayout, entity: EntityLayout, sent: list[Change], changes: str
) -> dict[str, int]:
    rows = bound_rows(entity, sent)
    # A conflict sorts first, where the caller's ROWS_PER_RESULTSET cannot cut it off.
    summary = f"SELECT {OPERATION}, COUNT(*), MIN({VERSION}) FROM {changes} AS C GROUP BY 1 ORDER BY 1"
    found = account.run(summary, rows)
    for operation, _, first in found:
        if operation == CONFLICT:
            row = sent[first][1]
            key = ", ".join(f"{name} = {account.secrecy.quote(repr(row[name])[:80])}" for name in entity.key)
            raise requests.DuplicateKey(f"{entity.name} already has a row with {key}; use upsert to replace it")
    if found and entity.history:
        account.run(add_to_history(layout, entity, changes), rows)  # first, since `changes` reads the table
    if found:
        account.run(apply_to_table(layout, entity, changes), rows)
    return {operation: count for operation, count, _ in found}


def _refresh(account: Account, layout: DatasetLayout, entity: EntityLayout) -> dict[str, int]:
    deleted = account.run(f"DELETE FROM {layout.table(entity)}")[0][0]
    inserted = account.run(f"INSERT INTO {layout.table(entity)}\n{entity.query}")[0][0]
    return {"DELETE": deleted, "INSERT": inserted}
