"""Frozen pydantic types whose validation errors read as one sentence each."""

import dataclasses
import functools
import inspect
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, dataclass_transform

import pydantic
from pulumi import Output
from pydantic import BaseModel, BeforeValidator, ConfigDict, Strict, ValidationError

from piste.declare.errors import DeclarationError
from piste.declare.outputs import wait_for_outputs
from piste.declare.secrets import refuse_secrets
from piste.wording import nearest

T = TypeVar("T")

_CONFIG = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)  # a program uses few types
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


def _listed(value: object) -> object:
    return value if isinstance(value, Iterable) and not isinstance(value, str | Mapping | Output) else (value,)


# Users write key="id" as readily as key=["id"].
if TYPE_CHECKING:
    Several = Sequence[T]
else:
    Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]


def name_of(value: Any) -> Any:
    """Lets an argument take a declaration or its name."""
    return getattr(value, "name", value)


if TYPE_CHECKING:
    Named = Any
else:
    Named = Annotated[str, BeforeValidator(name_of)]


# A bare number would leave its unit to a guess.
Duration = Annotated[timedelta, Strict()]

MAX_TIMEOUT_DAYS = 7  # the most that USER_TASK_TIMEOUT_MS takes


def check_duration(argument: str, length: timedelta | None, *, seconds: int = 1, days: int) -> None:
    if length is not None and (length.microseconds or not timedelta(seconds=seconds) <= length <= timedelta(days)):
        raise ValueError(f"{argument} is {length}; use whole seconds, from {seconds} s to {days:,} days")


def explain(error: ValidationError, subject: str, arguments: Iterable[str] = ()) -> DeclarationError:
    """Pydantic's findings, each naming the object, the argument and the value."""
    known = list(arguments)
    lines: dict[str, str] = {}
    findings = error.errors()
    # Such a value has the type of one member of a union, so what the others want would mislead.
    judged = [finding["input"] for finding in findings if finding["type"] == "value_error"]
    for finding in findings:
        first = finding["loc"][0] if finding["loc"] else ""
        argument = known[first] if isinstance(first, int) and first < len(known) else str(first)
        if finding["type"] == "value_error":
            line = str(finding["ctx"]["error"])
            lines[line] = f"{argument}: {line}" if argument else line
        elif finding["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            lines[argument] = f"there is no argument {argument}={nearest(argument, known)}"
        elif finding["type"] == "unexpected_positional_argument":
            lines[argument] = f"pass {_short.repr(finding['input'])} with its argument's name: {', '.join(known)}"
        elif isinstance(finding["input"], Output):
            lines[argument] = (
                f"{argument}= cannot be a Pulumi output as a whole; pass a dict, whose values may be outputs"
                if finding["type"] == "dict_type" and argument != "columns"
                else f"{argument}= decides what is deployed, which a preview has to know, so it cannot be a Pulumi "
                "output; pass a value"
            )
        elif finding["type"].startswith("missing"):
            lines[argument] = f"{argument}= is required"
        elif finding["type"] != "literal_error" or not any(finding["input"] is value for value in judged):
            wanted = finding["msg"].removeprefix("Input ")
            lines.setdefault(argument, f"{argument}= {wanted}, got {_short.repr(finding['input'])}")
    return DeclarationError("\n".join(f"{subject}: {line}" for line in lines.values()))


def _rereadable(value: object) -> object:
    return tuple(value) if isinstance(value, Iterator) else value


def _subject(kind: type, name: object) -> str:
    return f"{kind.__name__} {_short.repr(name)}" if isinstance(name, str) else kind.__name__


class Model(BaseModel):
    """A frozen type that takes keywords only."""

    model_config = _CONFIG | ConfigDict(frozen=True)

    def __init__(self, **fields: Any) -> None:
        refuse_secrets(type(self).__name__, fields)
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise explain(error, _subject(type(self), fields.get("name")), type(self).model_fields) from None


def _arguments(kind: Any) -> list[dataclasses.Field[Any]]:
    return sorted((field for field in dataclasses.fields(kind) if field.init), key=lambda field: bool(field.kw_only))


class _Signature:
    """What `help()` shows of a declaration. Pydantic loses that for a type that it builds on first use."""

    def __get__(self, instance: object, owner: type) -> inspect.Signature:
        return inspect.Signature([self._parameter(field) for field in _arguments(owner)], return_annotation=None)

    @staticmethod
    def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        given = inspect.Parameter.empty if default is dataclasses.MISSING else default
        return inspect.Parameter(field.name, kind, default=given, annotation=field.type)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def declaration(cls: type[T]) -> type[T]:
    """Makes a frozen type whose first arguments may be positional."""
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=_CONFIG)
    construct = made.__init__
    arguments = [field.name for field in _arguments(made)]
    positional = [field.name for field in _arguments(made) if not field.kw_only]

    @functools.wraps(construct)
    def construct_or_explain(self: T, *values: Any, **keywords: Any) -> None:
        values = tuple(map(_rereadable, values))
        keywords = {name: _rereadable(value) for name, value in keywords.items()}
        given = dict(zip(positional, values, strict=False)) | keywords
        refuse_secrets(cls.__name__, given | {"an argument": values[len(positional) :]})
        if len(given) == len(values) + len(keywords) and wait_for_outputs(self, given):
            return
        if not made.__pydantic_complete__:
            pydantic.dataclasses.rebuild_dataclass(made)
            made.__init__, made.__signature__ = construct_or_explain, _Signature()  # building has replaced them
        try:
            construct(self, *values, **keywords)
        except ValidationError as error:
            name = values[0] if values else keywords.get(arguments[0]) if arguments else None
            raise explain(error, _subject(cls, name), arguments) from None

    made.__init__, made.__signature__ = construct_or_explain, _Signature()
    return made  # type: ignore[no-any-return]
