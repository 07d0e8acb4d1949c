"""The resource that fills a database from another, and what it takes from the original's handle."""

from collections.abc import Callable, Mapping
from typing import Any

from pulumi import Input, Output, Resource, ResourceOptions

from piste.declare.errors import DeclarationError
from piste.resources.base import SnowflakeObject
from piste.specs.clones import CloneSpec
from piste.specs.procedure import SESSION_WAREHOUSE


class Clone(SnowflakeObject):
    def __init__(self, label: str, parent: Resource, warehouse: Input[str] | None, **fields: Any) -> None:
        attachments = {} if warehouse is None else {SESSION_WAREHOUSE: warehouse}
        super().__init__(CloneSpec, "clone", fields, f"{label}-clone", ResourceOptions(parent=parent), attachments)


def unless_clone(is_clone: Output[Any] | None, usual: Any, in_clone: Any) -> Any:
    """One of two inputs. `is_clone` is None where the program already knows that it is none."""
    return usual if is_clone is None else is_clone.apply(lambda known: in_clone if known else usual)


def original_handle(
    clone_of: object, subject: str, checked: Callable[[object], Mapping[str, Any]]
) -> Output[Mapping[str, Any]]:
    if not isinstance(clone_of, Output | Mapping):
        raise DeclarationError(
            f"{subject}: clone_of= takes a handle from another stack, such as "
            f'StackReference("org/project/prod").require_output("handle"); got {clone_of!r:.80}'
        )
    return Output.from_input(clone_of).apply(checked)
