"""How a message is sent so that it stays text, and what POSITIONS keeps of the messages."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ..sql.quoting import literal, parse_name
from .audit import FORMAT
from .descriptions import Channel, Notify
from .layout import POSITIONS, Layout
from .positions import NOTICES, Position, Positions

MAX_SUBJECT = 256

# Snowflake does not promise to escape a message for its template, so none holds a character that JSON would escape.
# The others would be markup in Slack or Teams.
_LOOKALIKES = str.maketrans(
    {'"': "'", "`": "'", "[": "(", "]": ")"}
    | {"\\": "\N{SET MINUS}", "*": "\N{ASTERISK OPERATOR}", "~": "\N{TILDE OPERATOR}"}
    | {"<": "\N{FULLWIDTH LESS-THAN SIGN}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"}
    | {"@": "\N{FULLWIDTH COMMERCIAL AT}", "&": "\N{FULLWIDTH AMPERSAND}"}
)


@dataclass(kw_only=True)
class Unsent:
    """A message for one channel. With no `error`, a run has been sending it since `taken_at`."""

    id: str
    channel: str  # its label
    subject: str
    lines: list[str]
    error: str = ""
    taken_at: float = 0


@dataclass(kw_only=True)
class Notices:
    """What the channels have been told, or are yet to be. The fields' names are stored."""

    failing: list[str] = field(default_factory=list)  # the steps that have failed since the last recovery
    awaiting_files: list[str] = field(default_factory=list)  # those of them that rejected one, and took none since
    channels: list[str] = field(default_factory=list)  # the labels of those that there were at the last failure
    unsent: list[Unsent] = field(default_factory=list)  # the oldest first

    @classmethod
    def of(cls, position: Position) -> Self:
        stored = position.notices
        return cls(
            failing=[*stored.get("failing", ())],
            awaiting_files=[*stored.get("awaiting_files", ())],
            channels=[*stored.get("channels", ())],
            unsent=[Unsent(**each) for each in stored.get("unsent", ())],
        )

    def replacing(self, layout: Layout, old: Position) -> str:
        """The statement that stores them, and changes no row if another run has since replaced `old`."""
        state: dict[str, Any] = {"serial": old.serial + 1, "notices": asdict(self)}
        return keeping(layout, NOTICES, f"PARSE_JSON({literal(json.dumps(state))})::OBJECT", old.serial)


def keeping(layout: Layout, key: str, state: str, serial: int | None = None) -> str:
    """The statement that gives a key's one row of POSITIONS this state, which is SQL. MERGEs take turns."""
    unchanged = "" if serial is None else f" AND t.SERIAL = {serial}"
    return (
        f"MERGE INTO {layout.name(POSITIONS)} t USING (SELECT {literal(key)} AS STEP, {state} AS STATE) s "
        f"ON t.STEP = s.STEP WHEN MATCHED{unchanged} THEN UPDATE SET SERIAL = t.SERIAL + 1, STATE = s.STATE "
        "WHEN NOT MATCHED THEN INSERT (STEP, SERIAL, ENTRY, STATE, FORMAT) "
        f"VALUES (s.STEP, 1, s.STEP, s.STATE, {FORMAT})"
    )


def overdue_key(channel: Channel | None = None) -> str:
    """In POSITIONS, the row of the task that tells when a pipeline is overdue: its own, or that for a channel."""
    return f"{NOTICES}overdue {channel.label if channel else ''}"


def send_errors(notify: Notify, found: Positions) -> Iterator[tuple[Channel, str]]:
    """The channels for which a message waits, each with why."""
    unsent = Notices.of(found[NOTICES]).unsent
    for channel in notify.channels:
        errors = [each.error for each in unsent if each.channel == channel.label]
        if notify.overdue_seconds:
            errors.append(found[overdue_key(channel)].notices.get("error", ""))
        if error := next(filter(None, errors), None):
            yield channel, error


def sending(channel: Channel, subject: str, lines: list[str]) -> str:
    """The statement that queues a message."""
    subject, lines = one_line(subject), [*map(one_line, lines)]
    if channel.to:
        message = literal(json.dumps({"text/plain": "\n\n".join(lines)}))
        options = {"subject": subject[:MAX_SUBJECT], "toAddress": channel.to}
    else:
        text = literal(_without_markup(" | ".join([subject, *lines])))
        message = f"SNOWFLAKE.NOTIFICATION.TEXT_PLAIN(SNOWFLAKE.NOTIFICATION.SANITIZE_WEBHOOK_CONTENT({text}))"
        options = {}
    return f"CALL SYSTEM$SEND_SNOWFLAKE_NOTIFICATION({message}, {literal(json.dumps({channel.integration: options}))})"


def webhook_secret(described: Iterable[Any]) -> tuple[str, ...]:
    """From an integration's DESCRIBE. Snowflake does not document how it shows the name, so only one in full counts."""
    for row in described:
        with suppress(ValueError):
            if row["property"] == "WEBHOOK_SECRET" and len(path := parse_name(row["property_value"] or "")) == 3:
                return path
    return ()


def one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def _without_markup(text: str) -> str:
    """An underscore within a word is no markup, and a space breaks a link."""
    text = re.sub(r"(?<![^\W_])_", "\N{FULLWIDTH LOW LINE}", text.translate(_LOOKALIKES))
    return re.sub(r"(?i)(:(?=//)|\bwww(?=\.)|\bmailto(?=:))", r"\1 ", text)
