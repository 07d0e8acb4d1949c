"""The mark at the end of an object's comment that says which stack manages it.

Orders as they arrive [piste:1 stack=shop/prod id=5f0c9a1e]
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self
from urllib.parse import quote, unquote

FORMAT = 1
UNCLAIMED = "clone"  # in place of the stack, on what was cloned and is any stack's to take over
_MARK = re.compile(r"(?:^| )\[piste:(\d{1,9})((?: \w+=[^\s\]]*)+)\]")


@dataclass(frozen=True)
class Mark:
    stack: str
    id: str = ""  # new at each Create, so that a resource can tell when a successor has taken its object over
    graph: str = ""
    parameters: str = ""  # a digest of those that SHOW TASKS leaves out
    query: str = ""  # on a table that a refresh fills: a digest of its query and columns; on a view, see ViewKind
    resume: str = ""  # on a deploy's note: the roots to start when it ends
    paused: str = ""  # on a deploy's note: "yes" if an operator had paused the graph before it began
    held: str = ""  # on a deploy's note: "yes" if the graph must not run until it has been deployed
    was: str = field(default="", compare=False)  # both addresses of its last rename, which a revert looks for
    since: str = field(default="", compare=False)  # when the first stream was made of which this one is a clone
    columns: str = field(default="", compare=False)  # a table's renamed columns: each one's name, then its former one
    format: int = FORMAT

    @property
    def renamed_columns(self) -> dict[str, str]:
        names = [unquote(name) for name in self.columns.split(",")]
        return dict(zip(names[::2], names[1::2], strict=False))

    def with_renamed_columns(self, renames: Mapping[str, str]) -> Self:
        """Written before the columns are renamed, so that a deploy can undo what state never heard of."""
        return replace(
            self, columns=",".join(quote(name, safe="") for pair in sorted(renames.items()) for name in pair)
        )

    def __str__(self) -> str:
        pairs = (f"{key}={quote(value, safe='/,')}" for key, value in asdict(self).items() if value and key != "format")
        return f"[piste:{self.format} {' '.join(pairs)}]"


def stack_mark(project: str, stack: str) -> Mark:
    """The mark for an object that no resource holds, and that any resource of the stack may take over."""
    return Mark(f"{project}/{stack}")


def marked(comment: str, mark: Mark | None) -> str:
    return " ".join(str(part) for part in (comment, mark) if part)


def split_comment(text: str | None) -> tuple[str, Mark | None]:
    """The user's comment and the mark.

    >>> split_comment("Orders [piste:1 stack=shop/prod]")[0]
    'Orders'
    """
    text = text or ""
    for match in reversed(list(_MARK.finditer(text))):
        pairs = dict(pair.split("=", 1) for pair in match[2].split())
        if "stack" in pairs:
            known: dict[str, Any] = {
                each.name: unquote(pairs[each.name]) for each in fields(Mark) if each.name in pairs
            }
            known["format"] = int(match[1])
            return text[: match.start()] + text[match.end() :], Mark(**known)
    return text, None
