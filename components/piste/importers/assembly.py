"""From what an importer has read, and what its caller adds, to a `Pipeline`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from piste.declare.errors import DeclarationError
from piste.declare.pipelines.steps import Step
from piste.wording import nearest

if TYPE_CHECKING:
    from piste.resources.pipelines.pipeline import Pipeline

ImportedPipeline: TypeAlias = "Pipeline"  # for annotations, since reading files needs no resources
Adjust = Callable[[Any], Step | None]


@dataclasses.dataclass(frozen=True)
class Declarations:
    """What an importer read. `options` are the arguments of `Pipeline` that the files give, such as `trigger`."""

    steps: Sequence[Step]
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    warnings: Sequence[str] = ()


def assemble(
    found: Declarations, *, name: str, steps: Sequence[Step] = (), adjust: Adjust | None = None, **options: Any
) -> ImportedPipeline:
    """Declares the pipeline that was read. `options` go to `Pipeline`, and win over those of the files."""
    import pulumi

    from piste.resources.pipelines.pipeline import Pipeline

    known = inspect.signature(Pipeline).parameters
    if unknown := next((option for option in options if option not in known), None):
        raise DeclarationError(f"Pipeline {name!r}: there is no argument {unknown}={nearest(unknown, known)}")
    imported = [_adjusted(step, adjust) for step in found.steps] if adjust else found.steps
    added = steps if isinstance(steps, Sequence) else [steps]
    made = Pipeline(name, steps=[*imported, *added], **{**found.options, **options})
    for warning in found.warnings:
        pulumi.log.warn(warning, made)
    return made


def _adjusted(step: Step, adjust: Adjust) -> Step:
    result = adjust(step)
    if result is not None and not isinstance(result, Step):
        raise DeclarationError(f"adjust= gave {result!r:.80} for {step.name!r}; return a step, or None for no change")
    return result or step
