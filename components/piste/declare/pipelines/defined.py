"""The functions and views that a deploy makes, as the steps that use them need to know them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from piste.declare.names import DEFAULT_SCHEMA
from piste.sql.redirecting import words

Place = tuple[str, str]  # the stored names of a schema and of an object in it


@dataclass(frozen=True)
class Defined:
    """All but `place` take in whatever it uses in turn."""

    place: Place
    digest: str  # of its code
    immutable: bool  # its arguments alone decide its result
    reads: frozenset[Place]


def place_of(parts: tuple[str, ...]) -> Place:
    schema, name = (DEFAULT_SCHEMA, *parts)[-2:]
    return schema, name


def places_in(texts: Iterable[str]) -> Iterator[Place]:
    """Whatever the SQL may mean as an object with a schema, or calls without one."""
    for text in texts:
        for _, end, parts in words(text):
            if len(parts) > 1 or (parts and text[end : end + 100].lstrip().startswith("(")):
                yield place_of(parts)
