"""Phrases that messages share. Standard library only, since the runtime ships with it."""

import difflib
from collections.abc import Iterable, Sequence

_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 10) -> str:
    """The first names, and how many more there are.

    >>> some(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def first_of(lines: Sequence[str], most: int = 20) -> list[str]:
    """The first lines, and one that says how many more there are.

    >>> first_of(["a", "b", "c"], 2)
    ['a', 'b', 'and 1 more']
    """
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most else list(lines)


def printable(text: str, kept: str = "") -> str:
    """Shows what cannot be printed, line breaks included, as escapes. The characters in `kept` stay."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in kept else ascii(each)[1:-1] for each in text)


def duration(seconds: float) -> str:
    """Seconds in the largest units that fit.

    >>> duration(4.2), duration(90), duration(7200)
    ('4 s', '1 min 30 s', '2 h')
    """
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts) or "0 s"


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.5) -> str:
    """The end of a message that suggests the closest known name, or nothing if none is close.

    >>> nearest("ordrs", ["orders", "customers"])
    "; did you mean 'orders'?"
    """
    spellings = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=cutoff)
    return f"; did you mean {spellings[matches[0]]!r}?" if matches else ""
