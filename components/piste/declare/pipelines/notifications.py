"""Who is told when a pipeline fails, recovers or is overdue."""

import re
from dataclasses import KW_ONLY

from piste.declare.model import Duration, Several, check_duration, declaration
from piste.sql.quoting import parse_name

DEFAULT_EMAIL_INTEGRATION = "PISTE_EMAIL"
MAX_RECIPIENTS = 50
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63}){1,8}")


@declaration
class Email:
    """Emails to users of the account who have verified their addresses, through an integration of TYPE = EMAIL."""

    to: Several[str]
    _: KW_ONLY
    integration: str = DEFAULT_EMAIL_INTEGRATION

    def __post_init__(self) -> None:
        _check_integration(self.integration)
        if not 0 < len(self.to) <= MAX_RECIPIENTS:
            raise ValueError(f"has {len(self.to):,} addresses; give 1 to {MAX_RECIPIENTS}")
        for address in self.to:
            if not _ADDRESS.fullmatch(address):
                raise ValueError(f"{address!r:.80} is not an address; give one such as 'oncall@example.com', or a list")


@declaration
class Webhook:
    """Messages to Slack, Teams or the like, through the integration of TYPE = WEBHOOK that has this name."""

    integration: str

    def __post_init__(self) -> None:
        _check_integration(self.integration)


@declaration
class Overdue:
    """In `notify=`, has the others told once when no run has succeeded for this long."""

    after: Duration

    def __post_init__(self) -> None:
        check_duration("after", self.after, seconds=900, days=366)


def _check_integration(name: str) -> None:
    if "/" in name:  # a webhook's URL is a secret, so it is not repeated
        raise ValueError("it takes the name of a notification integration, and no URL; that belongs in the integration")
    if len(parse_name(name)) != 1:
        raise ValueError(f"integration={name!r:.80} has a dot; give that one name alone")
