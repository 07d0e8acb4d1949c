"""Lineage in which a source is `sure` only where a policy would mean the same for the target."""

from piste.compile.columns.queries import Resolver
from piste.compile.columns.relations import Sources, doubtful, influence
from piste.declare.flows import Flow


class WholeValues(Resolver):
    """A mask is written for whole values of one type. On a part of one, or a sum, it may hide nothing."""

    farthest = Flow.PICKED

    def flowing(self, sources: Sources, flow: int) -> Sources:
        if flow in (Flow.DECIDES, Flow.COUNTED):
            return influence(sources)
        return sources if flow <= self.farthest else doubtful(sources)


class Copies(WholeValues):
    """A policy's further arguments must be the very values that it was given upstream."""

    farthest = Flow.COPIED
