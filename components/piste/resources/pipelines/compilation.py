"""A pipeline compiled at once, for its resources, and again for its tasks if it waits for Pulumi outputs."""

from collections.abc import Callable
from typing import Any, Literal

from pulumi import Output

from piste.compile.pipelines.clones import refuse_reaching_out
from piste.compile.pipelines.pipeline import CompiledPipeline, compile_pipeline
from piste.declare.errors import DeclarationError
from piste.declare.outputs import is_waiting, resolved, with_stand_ins
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.steps import Step

Databases = list[str]  # the stored names of the original's and the clone's


class Compilation:
    """A pipeline and its compiled form.

    `pipeline` and `compiled` have stand-ins for outputs, so whatever is deployed from them goes through `final`.
    """

    def __init__(self, declared: Pipeline, owner: str, databases: Output[Databases | None] | None = None) -> None:
        """`databases` is given if it may be a clone, which a platform's handle tells only when it is known."""
        self._owner = owner
        self.pipeline = with_stand_ins(declared)
        self._waiting = {step.name for step in declared.steps if is_waiting(step)}
        self.compiled = compile_pipeline(self.pipeline, owner, has_stand_ins=is_waiting(declared))
        self._final: Output[Any] | None = None
        self.is_clone = None if databases is None else databases.apply(self._checked)
        if is_waiting(declared) or databases is not None:
            final = resolved(declared) if is_waiting(declared) else None
            self._final = Output.all(final, databases, self.is_clone).apply(lambda known: self._with(*known[:2]))

    def final(self, pick: Callable[[Pipeline, CompiledPipeline], Any]) -> Any:
        """Something of the pipeline with its outputs' values. It is an output if there are any."""
        if self._final is None:
            return pick(self.pipeline, self.compiled)
        return self._final.apply(lambda both: pick(*both))

    def final_or(self, meanwhile: object, pick: Callable[[Pipeline, CompiledPipeline], Any]) -> Any:
        """As `final`, but never unknown, for an input without which a preview could not check its resource."""
        if self._final is None:
            return self.final(pick)
        return self._final.apply(
            lambda both: pick(*both) if isinstance(both, tuple) else meanwhile, run_with_unknowns=True
        )

    def as_far_as_known(self, pick: Callable[[Pipeline, CompiledPipeline], Any]) -> Any:
        """As `final`, but with the stand-ins while an output is unknown."""
        meanwhile = pick(self.pipeline, self.compiled)
        return meanwhile if self._final is None else self.final_or(meanwhile, pick)

    def of_step(self, step: Step, pick: Callable[[Any], dict[str, Any]], **meanwhile: object) -> dict[str, Any]:
        """A resource's inputs from a step. `meanwhile` has those that outputs can change, as they are while unknown."""
        if step.name not in self._waiting:
            return pick(step)
        place = self.pipeline.steps.index(step)

        def later(name: str, default: object) -> Any:
            return self.final_or(default, lambda pipeline, _: pick(pipeline.steps[place]).get(name, default))

        return pick(step) | {name: later(name, default) for name, default in meanwhile.items()}

    def _checked(self, databases: Databases | None) -> Literal[True] | None:
        if not databases:
            return None
        refuse_reaching_out(self.pipeline, self.compiled, *databases)
        return True

    def _with(self, known: Pipeline | None, databases: Databases | None) -> tuple[Pipeline, CompiledPipeline]:
        """`known` is the pipeline with its outputs' values, if it has any."""
        if not databases:
            return self._compile_again(known) if known else (self.pipeline, self.compiled)
        both = self._compile_again((known or self.pipeline).as_clone())
        if known:
            refuse_reaching_out(*both, *databases)
        return both

    def _compile_again(self, pipeline: Pipeline) -> tuple[Pipeline, CompiledPipeline]:
        compiled = compile_pipeline(pipeline, self._owner)
        expected = _resources(self.pipeline, self.compiled)
        for what, found in _resources(pipeline, compiled).items():
            if found != expected[what]:
                raise DeclarationError(
                    f"Pipeline {pipeline.name!r}: its Pulumi outputs decide {what}, which a preview has to know; "
                    "pass values in their place"
                )
        return pipeline, compiled


def _resources(pipeline: Pipeline, compiled: CompiledPipeline) -> dict[str, object]:
    return {
        "how many graphs it needs": len(compiled.graphs),
        "which streams it has": pipeline.all_streams,
        "what its trigger watches": (compiled.signals, compiled.watched_stages),
    }
