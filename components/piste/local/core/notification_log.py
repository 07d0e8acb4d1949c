"""What Snowflake would have sent, for NOTIFICATION_HISTORY and for whoever wants to read the messages."""

import json
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from piste.local.core.engine import Engine

KEPT_SECONDS = 14 * 86_400


def keep_notifications(engine: Engine) -> Iterator[None]:
    """A task's own notification has no message."""
    engine.store.execute("CREATE TABLE IF NOT EXISTS notifications (created, integration, id, source)")
    engine.store.execute("CREATE TABLE IF NOT EXISTS messages (id PRIMARY KEY, message)")
    oldest = engine.clock.now().timestamp() - KEPT_SECONDS
    engine.store.execute("DELETE FROM notifications WHERE created < ?", (oldest,))
    engine.store.execute("DELETE FROM messages WHERE id NOT IN (SELECT id FROM notifications)")
    yield


def record_notification(engine: Engine, created: float | None, integration: str, source: dict[str, Any]) -> str:
    id_ = str(uuid.uuid4())
    engine.store.record(
        "INSERT INTO notifications VALUES (?, ?, ?, ?)", (created, integration, id_, json.dumps(source))
    )
    return id_


def record_message(engine: Engine, integration: str, message: dict[str, Any]) -> None:
    source = {"query_id": engine.thread.query and engine.thread.query.id}
    id_ = record_notification(engine, engine.clock.now().timestamp(), integration, source)
    engine.store.record("INSERT INTO messages VALUES (?, ?)", (id_, json.dumps(message)))


def recorded_messages(engine: Engine) -> list[dict[str, Any]]:
    """The oldest first."""
    rows = engine.store.execute(
        "SELECT created, integration, message FROM notifications JOIN messages USING (id) ORDER BY notifications.rowid"
    )
    return [
        {"at": datetime.fromtimestamp(created, UTC).isoformat(), "integration": integration, **json.loads(message)}
        for created, integration, message in rows
    ]
