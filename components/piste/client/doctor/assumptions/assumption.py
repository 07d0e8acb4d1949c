"""An assumption about Snowflake, and how a probe says that it does not hold."""

from collections.abc import Callable
from dataclasses import dataclass

from piste.client.doctor.assumptions.scratch import Scratch
from piste.client.errors import ClientError


class Broken(Exception):
    """The account does not behave as assumed. The message says what the probe saw."""


@dataclass(frozen=True)
class Assumption:
    """Something that Piste assumes of Snowflake, with its probe.

    `claim` is one sentence, and `feature` is what depends on it, in a user's words.
    Probes share a scratch schema and run side by side, each on its own connection. So a probe names its objects as no
    other does, creates none elsewhere, and leaves no task started.
    """

    name: str
    claim: str
    feature: str
    probe: Callable[[Scratch], None]

    def check(self, scratch: Scratch) -> str | None:
        """Runs the probe, and gives what it saw if the assumption is broken. A refused statement breaks it too."""
        try:
            self.probe(scratch)
        except (Broken, ClientError) as error:
            return str(error)
        return None


def expect(what: str, seen: object, expected: object) -> None:
    if seen != expected:
        raise Broken(f"{what}: expected {expected!r}, saw {seen!r}")
