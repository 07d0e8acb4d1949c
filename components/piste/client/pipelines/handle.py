"""Where a deployed pipeline lives."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from piste.client.errors import ClientError
from piste.contract.layout import Layout

FORMAT = 1


@dataclass(frozen=True)
class Handle:
    """The `handle` of a pipeline, or of a `plain` TaskGraph.

    Names are stored names, except `warehouse`, which is as it was declared.
    """

    name: str
    database: str
    schema: str
    root: str
    prefix: str = ""
    warehouse: str | None = None
    plain: bool = False
    clone: bool = False

    @classmethod
    def parse(cls, output: Mapping[str, Any]) -> Self:
        if not isinstance(output, Mapping) or not {"format", "name", "database", "schema", "root"} <= output.keys():
            raise ClientError(f"{str(output)[:80]} is not a pipeline's handle; pass the value of `pipeline.handle`")
        if output["format"] != FORMAT:
            raise ClientError(f"the handle of {output['name']!r} has format {output['format']}; upgrade Piste")
        return cls(**{entry.name: output[entry.name] for entry in fields(cls) if entry.name in output})

    def refuse_if_plain(self, what: str, instead: str) -> None:
        if self.plain:
            raise ClientError(f"{what} is for a Pipeline, and {self.name!r} is a plain TaskGraph; {instead}")

    @property
    def layout(self) -> Layout:
        return Layout(self.schema, self.prefix, self.database)
