"""What the pictures have in common: one line of text for a name, and a colour for a class."""

from collections import Counter
from collections.abc import Iterable

from piste.wording import printable

MAX_LABEL = 80

# Fill and border. The text on them is always dark, so they read on a light page and on a dark one.
COLOURS = {
    "added": ("#dafbe1", "#1a7f37"),
    "changed": ("#fff8c5", "#9a6700"),
    "removed": ("#ffebe9", "#cf222e"),
    "affected": ("#ddf4ff", "#0969da"),
    "succeeded": ("#dafbe1", "#1a7f37"),
    "failed": ("#ffebe9", "#cf222e"),
    "skipped": ("#fff8c5", "#9a6700"),
    "running": ("#ddf4ff", "#0969da"),
    "not run": ("#f6f8fa", "#8c959f"),
}
INK = "#1f2328"


def label(name: str, most: int = MAX_LABEL) -> str:
    """A long name loses its middle, since its end tends to set it apart."""
    text, head = printable(name), most // 4
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def distinct_labels(names: Iterable[str], most: int = MAX_LABEL) -> dict[str, str]:
    """Labels by name. Those that would be equal are made longer, until they differ."""
    labels = {name: label(name, most) for name in names}
    while True:
        uses, most = Counter(labels.values()), most + most // 8
        if not (alike := [name for name, text in labels.items() if uses[text] > 1 and text != printable(name)]):
            return labels
        labels |= {name: label(name, most) for name in alike}
