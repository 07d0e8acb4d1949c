"""Where each step stands on the page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, sqrt

from fast_sugiyama import from_edges

# The layout's time grows with the columns that edges cross, and faster than that. Past this many, the longest edges get
# no lane of their own, and the page draws them straight across.
MAX_LANES = 4_000
# Swapping neighbours undoes some crossings, in a time that grows with the square of a column's height.
MAX_SWAPPED_EDGES = 1_200
LANE_HEIGHT = 0.15

Edge = tuple[int, int]


@dataclass
class Layout:
    """A place is a column, and a height in rows. `lanes` has an edge's height in each column that it crosses."""

    places: dict[int, tuple[int, float]] = field(default_factory=dict)
    lanes: dict[Edge, list[float]] = field(default_factory=dict)


def lay_out(parents: Sequence[Sequence[int]]) -> Layout:
    """A layered layout. Steps go by position, parents first. Unconnected groups are stacked, the largest on top."""
    edges, all_fit = _within_budget(parents)
    layout, top = Layout(), 0.0
    for group in sorted(_connected(edges, len(parents)), key=len, reverse=True):
        [(points, _, _, links)] = from_edges(
            [(~parent, ~child) for parent, child in group],  # negative, since it numbers the lanes' points from 0
            vertex_spacing=1,
            dummy_size=LANE_HEIGHT,
            transpose=len(group) <= MAX_SWAPPED_EDGES,
            ranking_type="minimize" if all_fit else "up",  # by depth, so that an edge left out points to the right
        )
        first, highest = max(y for _, (_, y) in points), min(x for _, (x, _) in points)
        places = {int(point): (round(first - y), round(x - highest + top, 2)) for point, (x, y) in points}
        layout.places |= {~point: place for point, place in places.items() if point < 0}
        onward = {int(start): int(end) for start, end in links or ()}
        for start, end in ((int(start), int(end)) for start, end in links or ()):
            lane = []
            while start < 0 <= end:
                lane.append(places[end][1])
                end = onward[end]
            if lane:
                layout.lanes[~start, ~end] = lane
        top = max(height for _, height in places.values()) + 1.4

    alone = [step for step in range(len(parents)) if step not in layout.places]
    columns = max(ceil(sqrt(len(alone)) / 2), *(column + 1 for column, _ in layout.places.values()), 1)
    columns = columns if all_fit else 1  # an edge left out may start at one of them
    layout.places |= {step: (number % columns, top + number // columns) for number, step in enumerate(alone)}
    return layout


def _connected(edges: Sequence[Edge], steps: int) -> list[list[Edge]]:
    """Given several groups at once, the library can give a lane's point the number of another group's step."""
    groups = [[step] for step in range(steps)]  # each step's, shared by its members
    for parent, child in edges:
        smaller, larger = sorted((groups[parent], groups[child]), key=len)
        if smaller is not larger:
            larger += smaller
            for step in smaller:
                groups[step] = larger
    found = defaultdict(list)
    for parent, child in edges:
        found[groups[parent][0]].append((parent, child))
    return list(found.values())


def _within_budget(parents: Sequence[Sequence[int]]) -> tuple[list[Edge], bool]:
    depths: list[int] = []
    for above in parents:
        depths.append(max((depths[parent] + 1 for parent in above), default=0))
    crossed = sorted(
        (depths[child] - depths[parent] - 1, parent, child) for child, above in enumerate(parents) for parent in above
    )
    kept, lanes = [], 0
    for columns, parent, child in crossed:
        if (lanes := lanes + columns) > MAX_LANES:
            break
        kept.append((parent, child))
    return kept, len(kept) == len(crossed)
