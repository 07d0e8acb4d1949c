"""What the pytest fixture `piste` gives a test."""

from piste.testing.messages import Message
from piste.testing.outcomes import Reject, RunFailed
from piste.testing.sandbox import Sandbox

__all__ = ["Message", "Reject", "RunFailed", "Sandbox"]
