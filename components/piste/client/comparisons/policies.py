"""What may hide a table's values or rows from a role, and so make two tables look equal.

Nothing tells a role without privileges on a mask whether a tag carries it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from piste.client.comparisons.declared import DeclaredTable
from piste.client.comparisons.questions import ask_together
from piste.client.errors import ClientError
from piste.client.statements import rows_of
from piste.connection import OpenConnection
from piste.contract.policy_probes import hidden_by
from piste.contract.policy_sources import Shown, mask_on, reached, shown_behind, shown_in, tags_on_schema
from piste.contract.positions import ddl_of
from piste.sql.batches import batches
from piste.sql.policies import MASKING
from piste.sql.quoting import identifier, qualified
from piste.sql.table_access import Name

TAGS = "a tag, which may carry a mask"
_MASK, _ROW_ACCESS = "a mask on ", "a row access policy"


def policies_on(connection: OpenConnection, tables: Mapping[Name, DeclaredTable]) -> dict[Name, list[str]]:
    """A view has those of all that it reads. `tables` has parents first."""
    names = sorted({*tables, *(source for table in tables.values() for source in table.shows)})
    found: dict[Name, list[str]] = {}
    tagged = ask_together(connection, {name[:2]: f"SELECT TAG_NAME FROM {tags_on_schema(name[:2])}" for name in names})
    for batch in batches(names):
        answers = ask_together(connection, {name: f"SELECT {ddl_of(qualified(*name))} AS DDL" for name in batch})
        for name, answer in answers.items():
            shown = Shown() if isinstance(answer, ClientError) else shown_in(answer[0]["DDL"])
            found[name] = [*_attached(shown), *([TAGS] if tagged[name[:2]] else [])]
            if not shown.columns or (name not in tables and shown.is_view):
                found[name].append(f"whatever protects {qualified(*name[1:])}, which this role cannot tell")
    for name, table in tables.items():
        for source in table.shows:
            found[name] += found[source]
    return found


def hides_values(policies: Iterable[str]) -> bool:
    """Whether one is sure to. The role that compares may see through it, and whoever reads its report may not."""
    return any(policy.startswith((_MASK, _ROW_ACCESS)) for policy in policies)


def hidden_column(connection: OpenConnection, table: Name, columns: Collection[str], scratch: Name) -> str | None:
    """One of the columns that a mask may hide from the role. `scratch` is a schema for trying a mask."""
    query = partial(rows_of, connection)
    found = shown_behind(query, [table])
    for name, shown in found.items():
        for masked in (*shown.masked, *shown.in_doubt):
            read_as = [masked] if name == table else reached(masked, found[table], found)
            if column := next((each for each in columns if each in read_as), None):
                with suppress(ClientError, ValueError):
                    if not hidden_by(query, scratch, mask_on(query, name, shown, masked), MASKING):
                        continue
                return column
    return None


def _attached(shown: Shown) -> Iterator[str]:
    yield from (_MASK + identifier(column) for column in shown.masked)
    if shown.has_row_access:
        yield _ROW_ACCESS
    if shown.has_tags:
        yield TAGS
