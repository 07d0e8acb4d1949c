"""Declarations that wait for Pulumi outputs.

Such a declaration keeps its arguments, and has a twin with a stand-in for each output. The twin is checked at once, and
decides which resources there are. Once the outputs are known, the declaration is made again from their values.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from pulumi import Output

from piste.declare.secrets import public

T = TypeVar("T")

_LEFT_OUT = object()
_QUERY = "SELECT 1"
_UNIQUE = "AWAITED_{}"
_FULL_NAME = "AWAITED.AWAITED.AWAITED_{}"
_NAMES = (_UNIQUE, _FULL_NAME)  # these stand in for a dict's keys too, and inside its lists


def _left_out(names: str) -> dict[str, object]:
    return dict.fromkeys(names.split(), _LEFT_OUT)


# By class, the arguments that reach nothing but tasks. A dict's stand-in is for each of its values.
STAND_INS: dict[str, dict[str, object]] = {
    "Pipeline": {"parameters": "", "run_values": "NULL"}
    | _left_out("upstream_needs retries timeout overlap suspend_after_failures once timezone session")
    | _left_out("error_integration success_integration"),
    "Column": {"comment": _UNIQUE, "tags": _FULL_NAME, "mask": _FULL_NAME},
    "ViewOptions": {"comment": _UNIQUE, "tags": _FULL_NAME, "grants": _UNIQUE, "row_access": _FULL_NAME},
    "Step": _left_out("when timeout session"),
    "Sql": {"sql": _QUERY, "check": False},
    "SqlView": {"sql": _QUERY} | _left_out("secure pre_sql post_sql"),
    "TableStep": _left_out("pre_sql post_sql"),
    "Transform": {"sql": _QUERY, "first_sql": _LEFT_OUT},
    "Load": {"files": _UNIQUE, "stage": _UNIQUE, "computed": "NULL"} | _left_out("fields optional allow_empty"),
    "Ending": {"on_success": _QUERY, "on_failure": _QUERY},
    "Cron": {"expr": "0 0 1 1 *", "tz": _LEFT_OUT},
    "Every": {"interval": timedelta(hours=1)},
    "Retention": _left_out("archive audit"),
    "Email": {"to": "awaited@example.com", "integration": _UNIQUE},
    "Webhook": {"integration": _UNIQUE},
    "Overdue": {"after": timedelta(hours=1)},
    "Upstream": _left_out("max_age"),
    "HasData": {"stream": _UNIQUE},
    "Returned": _left_out("equals above below"),
    "Expectation": _left_out("warn"),
    "AcceptedValues": {"values": ""},
    "Range": {"min": "", "max": ""},
    "RowCount": {"min": 0, "max": 2**63},
    "Pattern": {"regex": ".*"},
    "References": {"table": _UNIQUE},
    "Freshness": {"within": timedelta(hours=1)},
    "NoRows": {"sql": _QUERY},
    "Overwrite": {"last_file": True},
    "OverwritePartition": {"last_file": True},
    "OneRowPerKey": {"delete_when": "1 = 0"},
    "Scd2": _left_out("close_missing"),
    "Format": _left_out("date_order decimal nulls empty_is_null"),
    "Csv": _left_out("header separator quote escape trim encoding totals skip"),
    "FixedWidth": _left_out("length skip trim encoding"),
    "Ack": {"file": _UNIQUE},
    "Pending": {"group": _UNIQUE},
    "Imported": {"group": _UNIQUE, "landing": _UNIQUE},
    "ByFolder": {"marker": _UNIQUE},
    "ByName": {"pattern": _UNIQUE, "marker": _UNIQUE},
}
_BY_NAME = ("after", "of", "table", "step")  # arguments that take a step only for its name

_numbers = itertools.count(1)


@dataclasses.dataclass(frozen=True)
class _Waiting:
    arguments: Mapping[str, Any]
    awaited: list[str]
    twin: Any


def wait_for_outputs(declared: Any, arguments: Mapping[str, Any]) -> bool:
    """Fills in a new declaration if its arguments hold outputs, and says whether they do."""
    kind: Any = type(declared)
    if not (awaited := [name for name, value in arguments.items() if _awaits(kind, name, value)]):
        return False
    stood_in = {name: _stood_in(arguments[name], _stand_in(kind, name)) for name in awaited}
    twin = kind(**{name: value for name, value in {**arguments, **stood_in}.items() if value is not _LEFT_OUT})
    # The fields keep the outputs, so that dataclasses.replace() does too.
    fields = {field.name: getattr(twin, field.name) for field in dataclasses.fields(twin)}
    for name in awaited:
        is_one_of_several = is_waiting(arguments[name]) and isinstance(fields[name], tuple)
        fields[name] = (arguments[name],) if is_one_of_several else arguments[name]
    vars(declared).update(fields)
    vars(declared)["_waiting"] = _Waiting(arguments, awaited, twin)
    return True


def is_waiting(value: object) -> bool:
    return "_waiting" in getattr(value, "__dict__", ())


def is_stand_in(value: object) -> bool:
    """Whether it stands in for a name."""
    return isinstance(value, str) and bool(re.fullmatch(r"(AWAITED\.AWAITED\.)?AWAITED_\d+", value))


def with_stand_ins(declared: T) -> T:
    return vars(declared)["_waiting"].twin if is_waiting(declared) else declared


def resolved(declared: T) -> Output[T]:
    """The declaration with its outputs' values. It is unknown while one of them is, and fails if one is secret."""
    outputs = {id(output): public(output, subject) for subject, output in _outputs(declared)}
    return Output.all(*outputs.values()).apply(
        lambda values: _remade(declared, dict(zip(outputs, values, strict=True)))
    )


def _stand_in(kind: type, argument: str) -> object:
    found = (STAND_INS.get(base.__name__, {}).get(argument) for base in kind.__mro__)
    return next((each for each in found if each is not None), None)


def _items(value: Any, stand_in: object) -> Any:
    if isinstance(value, Mapping) and stand_in in _NAMES:
        return [*value, *(item for each in value.values() for item in _items(each, None))]
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else (value,)


def _awaits(kind: Any, argument: str, value: Any) -> bool:
    for item in _items(value, _stand_in(kind, argument)):
        if isinstance(item, Output):
            if _stand_in(kind, argument) is not None:
                # The keys of a dict are names, which SQL is checked against.
                return item is not value or kind.__dataclass_fields__[argument].default_factory is not dict
        elif is_waiting(item) and argument not in _BY_NAME:
            return True
    return False


def _each(value: Any, change: Callable[[Any], Any], stand_in: object = None) -> Any:
    if isinstance(value, Mapping) and stand_in in _NAMES:
        return {change(key): _each(item, change) for key, item in value.items()}
    if isinstance(value, Mapping):
        return {key: new for key, item in value.items() if (new := change(item)) is not _LEFT_OUT}
    if isinstance(value, list | tuple):
        return [new for item in value if (new := change(item)) is not _LEFT_OUT]
    return change(value)


def _stood_in(value: Any, stand_in: object) -> Any:
    def change(item: Any) -> Any:
        if not isinstance(item, Output) or stand_in is None:
            return with_stand_ins(item)
        return str(stand_in).format(next(_numbers)) if stand_in in _NAMES else stand_in

    return _each(value, change, stand_in)


def _outputs(declared: Any) -> Iterator[tuple[str, Output[Any]]]:
    """Each output that it waits for, with the words for its place."""
    waiting, kind = vars(declared)["_waiting"], type(declared).__name__
    subject = f"{kind} {declared.name!r}" if hasattr(declared, "name") else kind
    for argument in waiting.awaited:
        for item in _items(waiting.arguments[argument], _stand_in(type(declared), argument)):
            if isinstance(item, Output):
                yield f"{subject}: {argument}=", item
            elif is_waiting(item):
                yield from _outputs(item)


def _remade(value: Any, known: Mapping[int, Any]) -> Any:
    if isinstance(value, Output):
        return _whole(known[id(value)])
    if not is_waiting(value):
        return value
    waiting = vars(value)["_waiting"]
    given = {
        name: _each(waiting.arguments[name], lambda item: _remade(item, known), _stand_in(type(value), name))
        for name in waiting.awaited
    }
    return type(value)(**{**waiting.arguments, **given})


def _whole(value: Any) -> Any:
    """Pulumi carries every number as a float."""
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
