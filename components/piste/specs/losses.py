"""The one list of what a deploy can lose. The provider finds the losses, and `piste diff` shows those very ones.

A diagnostic is all that Pulumi carries from a provider to a preview's JSON. So each loss is a line of it, which ends
in a record such as `[piste:loss column_dropped refused]`. The reader takes the record, and only quotes the words.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Self

from piste.sql.column_changes import UPSETS_STREAM

# A refusal ends a preview. With this variable it is a warning, so that the rest is seen too, and nothing is deployed.
REVIEWING = "PISTE_REVIEWING"

_LINE = re.compile(r"^ *(.+) \[piste:loss (\w+) (accepted|refused)\]", re.MULTILINE)


class Harm(Enum):
    """The kinds of loss, each with its wording. Objects are named without their database, which is often a secret."""

    COLUMN_DROPPED = "dropping column {column} loses its values in {table}"
    COLUMN_CONVERTED = "changing column {column} from {old} to {new} can lose values in {table}"
    ROWS_OVERWRITTEN = "the next run overwrites the rows that earlier runs have gathered in {table}"
    VERSIONS_OVERWRITTEN = "without {old}, a key that comes again overwrites its earlier versions in {table}"
    TABLE_TO_VIEW = "the table {table} is dropped with its rows, since it becomes a view"
    DROPPED = "the {noun} {name} is dropped with its {contents}"
    NEW_NAME = "a new name drops the {noun} {name} and its {contents}, unless you pass renamed_from={name!r}"
    STAGE_REPLACED = "giving the internal stage {stage} a url replaces it, and loses its files"
    STREAM_RECREATED = "changing {argument} recreates the stream {stream}, and loses its offset and unread changes"
    STREAM_RESTARTED = "the stale stream {stream} starts again from now, without the changes that it missed"
    STREAM_UPSET = UPSETS_STREAM


@dataclass(frozen=True)
class Loss:
    harm: Harm
    text: str
    accepted: bool

    @classmethod
    def of(cls, harm: Harm, accepted: bool, /, **names: str) -> Self:
        return cls(harm, " ".join(harm.value.format(**names).splitlines()), accepted)

    def __str__(self) -> str:
        return f"{self.text} [piste:loss {self.harm.name.lower()} {'accepted' if self.accepted else 'refused'}]"


def acceptance(losses: Iterable[Loss]) -> str:
    return _listed("allow_data_loss=True accepts this:", losses)


def refusal(losses: Iterable[Loss]) -> str:
    return _listed("undo this change, or pass allow_data_loss=True to accept the loss:", losses)


def losses_in_message(message: str) -> list[Loss]:
    """The losses that `acceptance` or `refusal` was given, or none for any other message."""
    return [
        Loss(Harm[harm.upper()], text, verdict == "accepted")
        for text, harm, verdict in _LINE.findall(message)
        if harm.upper() in Harm.__members__
    ]


def _listed(heading: str, losses: Iterable[Loss]) -> str:
    return "\n  ".join([heading, *map(str, losses)])
