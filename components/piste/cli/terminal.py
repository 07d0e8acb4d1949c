"""Writes to the terminal. Text from users, files and Snowflake is shown as it is, and never obeyed."""

import re
import sys
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console
from rich.text import Text

Part = str | tuple[str, str]  # text, or text and its style

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 100_000  # a pipe has no edge to wrap at
    return made


def text(*parts: Part) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((_CONTROLS.sub(lambda c: ascii(c[0])[1:-1], words), style) for words, style in styled))


def say(*parts: Part) -> None:
    console().print(text(*parts), soft_wrap=True)


def note(*parts: Part) -> None:
    """Prints what is no part of a command's result."""
    console(stderr=True).print(text(*parts), soft_wrap=True)


def warn(message: str) -> None:
    note(("warning: ", "yellow"), message)


def agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    console(stderr=True).print(text(f"{question} [y/N] "), end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def working(message: str) -> AbstractContextManager[object]:
    """A spinner, where there is a terminal to show one."""
    screen = console(stderr=True)
    return screen.status(text(message)) if screen.is_terminal else nullcontext()
