"""Values as Python source. Whatever a text holds, it comes back as that text."""

from dataclasses import dataclass, field
from typing import Any

from piste.wording import printable

WIDTH = 100
_INDENT = "    "


@dataclass(frozen=True)
class Name:
    """A variable of the program."""

    name: str


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)


def source(value: Any, indent: str = "", taken: int = 0) -> str:
    """On one line if it fits after the `taken` columns, and else with a line for each item.

    >>> source(Call("Task", ("select 1",), {"after": ["a"]}))
    'Task("select 1", after=["a"])'
    """
    if isinstance(value, Call):
        opening, closing = f"{value.function}(", ")"
        items = [
            *(("", each) for each in value.arguments),
            *((f"{key}=", each) for key, each in value.keywords.items()),
        ]
    elif isinstance(value, dict):
        opening, closing, items = (
            "{",
            "}",
            [(f"{_text(key, several_lines=False)}: ", each) for key, each in value.items()],
        )
    elif isinstance(value, list | tuple):
        opening, closing, items = "[", "]", [("", each) for each in value]
    elif isinstance(value, str):
        return _text(value, several_lines="\n" in value)
    else:
        return value.name if isinstance(value, Name) else repr(value)
    inner = indent + _INDENT
    parts = [label + source(each, inner, len(label)) for label, each in items]
    line = opening + ", ".join(parts) + closing
    if "\n" not in line and len(indent) + taken + len(line) < WIDTH:
        return line
    return "".join([opening, "\n", *(f"{inner}{part},\n" for part in parts), indent, closing])


def comment(text: str) -> str:
    return "# " + printable(text)


def _text(text: str, several_lines: bool) -> str:
    escaped = printable(text.replace("\\", "\\\\"), kept="\n" if several_lines else "")
    if several_lines:
        body = escaped.removesuffix('"').replace('""', '"\\"')
        return '"""' + body + ('\\"' if escaped.endswith('"') else "") + '"""'
    return f"'{escaped}'" if '"' in text and "'" not in text else '"' + escaped.replace('"', '\\"') + '"'
