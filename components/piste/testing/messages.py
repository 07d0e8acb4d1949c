"""The notifications of a test's account, which records them and sends none."""

from dataclasses import dataclass
from datetime import datetime

from piste.local.core.engine import Engine
from piste.local.core.notification_log import recorded_messages


@dataclass(frozen=True)
class Message:
    """An email has `to` and `subject`. A webhook's `body` is its template with the text in it."""

    at: datetime
    integration: str
    text: str
    to: tuple[str, ...] = ()
    subject: str | None = None
    body: str | None = None


def read_messages(engine: Engine) -> list[Message]:
    return [
        Message(
            datetime.fromisoformat(each["at"]),
            each["integration"],
            each["text"],
            tuple(each.get("to", ())),
            each.get("subject"),
            each.get("body"),
        )
        for each in recorded_messages(engine)
    ]
