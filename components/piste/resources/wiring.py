"""What pipelines, datasets and definitions take from their `platform=`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pulumi import Input, Output

from piste.declare.errors import DeclarationError
from piste.resources.platform import WIRED, Platform, checked_platform
from piste.sql.quoting import parse_name


@dataclass(frozen=True)
class Wiring:
    """What a pipeline or a dataset takes from a platform: names, as SQL."""

    database: Output[str]
    warehouse: Output[str]
    deployer: Output[str]
    runner: Output[str]
    reader: Output[str]
    original: Output[str | None] | None = None  # if it may be a clone, the database of which it is one
    reader_schemas: Output[list[str] | None] | None = None  # if the reader may be limited, to which

    @property
    def reads_everything(self) -> Output[str]:
        """The lowest role that may read all data."""
        if self.reader_schemas is None:
            return self.reader
        return self.reader_schemas.apply(lambda schemas: self.reader if schemas is None else self.runner)

    def databases_if_clone(self, database: Input[str] | None, subject: str) -> Output[list[str] | None] | None:
        """The stored names of the original's database and the clone's. Refuses a `database` that is not the latter."""

        def checked(original: str, own: str, given: str | None) -> list[str]:
            if given is None or parse_name(given) != parse_name(own):
                raise DeclarationError(
                    f"{subject}: its platform is a clone, which holds only the platform's own database; "
                    "give it that one as database=, here and in the original, or leave it out of the clone's program"
                )
            return [*parse_name(original), *parse_name(own)]

        def both(original: str | None) -> Any:
            """What is no clone does not wait for `database`."""
            return Output.all(original, self.database, database).apply(lambda it: checked(*it)) if original else None

        return None if self.original is None else Output.unsecret(self.original.apply(both))


def wiring(platform: Platform | Input[Mapping[str, Any]], subject: str) -> Wiring:
    """The names that a pipeline needs, from a platform of this program, or the `handle` of one in another stack."""
    if isinstance(platform, Platform):
        return Wiring(*(getattr(platform, name) for name in (*WIRED, "clone_of", "reader_schemas")))
    if not isinstance(platform, Output | Mapping):
        raise DeclarationError(f"{subject}: platform= takes a Platform or its handle, got {platform!r:.80}")
    handle = Output.from_input(platform).apply(lambda known: checked_platform(known, f"{subject}: platform="))
    names: list[Any] = [handle[name] for name in WIRED]
    names += [
        handle.apply(lambda known: known.get("clone_of")),
        handle.apply(lambda known: known.get("reader_schemas")),
    ]
    return Wiring(*names)
