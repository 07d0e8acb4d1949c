"""What the whole program names, which the provider must know before Pulumi has shown it every resource."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal
from weakref import WeakKeyDictionary

import pulumi

Listing = Literal["holding data", "tables", "steps", "clones"]

_NAMES: WeakKeyDictionary[pulumi.Resource, dict[Listing, set[str]]] = WeakKeyDictionary()  # for each program


def note_names(listing: Listing, names: Iterable[object]) -> set[str]:
    """Adds those that are plain text, and gives the listing."""
    root = pulumi.runtime.get_root_resource()
    known = _NAMES.setdefault(root, defaultdict(set))[listing] if root else set()
    known.update(name for name in names if isinstance(name, str) and name)
    return known


def all_names(listing: Listing, names: Iterable[object]) -> pulumi.Output[str]:
    """Adds the names, and gives the whole program's, one to a line."""
    known = note_names(listing, names)
    # An output is worked out only after the program's own code has run to its end.
    return pulumi.Output.from_input(None).apply(lambda _: "\n".join(sorted(known)))
