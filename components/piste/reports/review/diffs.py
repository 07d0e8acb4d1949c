"""Two texts as a block of their differences."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from piste.reports.review.markup import fenced
from piste.reports.review.sections import leading
from piste.specs.names import UNKNOWN
from piste.wording import counted, printable

CONTEXT = 3
WIDTH = 200
MAX_COMPARED = 2_000  # lines; difflib's time grows with their square
_FRAME = 2 * WIDTH + 100  # the longest fences, and the count of lines left out
_PIECE = re.compile(rf".{{1,{WIDTH}}}$|.{{1,{WIDTH - 1}}} |.{{{WIDTH}}}")


def diff_block(before: Sequence[str], after: Sequence[str], room: int) -> str:
    """Two texts as a block of differences, within a given size."""
    lines = list(_differences(_shown(before), _shown(after)))
    shown = leading(lines, room - _FRAME)
    if not shown:
        return ""
    missing = len(lines) - len(shown)
    return fenced(shown, "diff") + (
        f"\n_{counted(missing, 'more line')} left out for lack of room._" if missing else ""
    )


def _shown(lines: Sequence[str]) -> list[str]:
    """Long lines are wrapped, since cutting one could hide the change. What cannot be printed becomes an escape."""
    shown = (printable(line.replace(UNKNOWN, "[known after the deploy]"), kept="\t") for line in lines)
    return [piece for line in shown for piece in (_PIECE.findall(line) if len(line) > WIDTH else [line])]


def _differences(before: list[str], after: list[str]) -> Iterator[str]:
    start = max(0, _alike(before, after) - CONTEXT)
    end = max(0, min(_alike(before[::-1], after[::-1]), len(before) - start, len(after) - start) - CONTEXT)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if min(len(before), len(after)) > MAX_COMPARED:
        yield from (f"- {line}" for line in before)
        yield from (f"+ {line}" for line in after)
        return
    for number, group in enumerate(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT)):
        if number:
            yield "@@ … @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from (f"{' ' if tag == 'equal' else '-'} {line}" for line in before[old_start:old_end])
            yield from (f"+ {line}" for line in after[new_start:new_end] if tag != "equal")


def _alike(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
