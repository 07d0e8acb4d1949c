"""What a correction will do and what it would lose, before it changes anything."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.pipelines.results import RunResult
from piste.client.pipelines.runs import Run
from piste.contract.corrections import Correction
from piste.contract.requests import Request

_ORIGINALS_FILES = '. A clone reads its original\'s archive only if that platform had allow_clones="with files"'
MAX_LOSSES_NAMED = 10


@dataclass(frozen=True)
class Effect:
    """`text` says what happens to the step or its table."""

    step: str
    text: str


@dataclass(frozen=True)
class Plan:
    """A correction that has been checked against the deployed pipeline, and has not started."""

    graphs: Sequence[Graph] = field(repr=False)
    correction: Correction
    actions: list[Effect]  # parents first
    losses: list[Effect] = field(default_factory=list)  # that need `allow_data_loss`
    notes: list[str] = field(default_factory=list)  # what it leaves behind, and what else it affects
    files: list[str] = field(default_factory=list)  # that will load again after a restore, in their order

    def refuse_losses(self) -> None:
        if self.losses:
            named = "; ".join(f"{loss.step}: {loss.text}" for loss in self.losses[:MAX_LOSSES_NAMED])
            hint = _ORIGINALS_FILES if self.graphs[0].handle.clone else ""
            raise ClientError(
                f"nothing was changed, because this would lose what cannot be made again ({named}); "
                f"to accept that, pass --allow-data-loss (allow_data_loss=True){hint}"
            )

    def start(self, on_wait: Callable[[], object] = lambda: None, *, allow_data_loss: bool = False) -> Run:
        """Starts it, after any run that is in flight. `on_wait` is called if there is one."""
        correction = self.correction
        if allow_data_loss:
            correction = replace(correction, allow_data_loss=True, command=f"{correction.command} --allow-data-loss")
        else:
            self.refuse_losses()
        return Run.start(self.graphs, Request(token=uuid.uuid4().hex, correction=correction), on_wait)

    def run(self, *, allow_data_loss: bool = False) -> RunResult:
        """Starts it and waits. One that fails is a result, not an exception."""
        return self.start(allow_data_loss=allow_data_loss).result()
