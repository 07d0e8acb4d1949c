"""What may hide a table's values or rows from a role, and so make two tables look equal.

POLICY_REFERENCES tells a role nothing of a policy on which it has no privilege. GET_DDL always shows that there is one.
Nothing tells such a role whether a tag carries a mask.
"""

from collections.abc import Iterable, Iterator, Mapping

from piste.client.comparisons.declared import DeclaredTable
from piste.client.comparisons.questions import ask_together
from piste.client.errors import ClientError
from piste.connection import OpenConnection
from piste.contract.positions import ddl_of
from piste.sql.batches import batches
from piste.sql.quoting import identifier, literal, qualified
from piste.sql.scanning import tokens
from piste.sql.table_access import Name

TAGS = "a tag, which may carry a mask"
_MASK, _ROW_ACCESS = "a mask on ", "a row access policy"


def policies_on(connection: OpenConnection, tables: Mapping[Name, DeclaredTable]) -> dict[Name, list[str]]:
    """A view has those of all that it reads. `tables` has parents first."""
    names = sorted({*tables, *(source for table in tables.values() for source in table.shows)})
    found: dict[Name, list[str]] = {}
    tagged = ask_together(connection, {name[:2]: _tags_of(name[:2]) for name in names})
    for batch in batches(names):
        answers = ask_together(connection, {name: f"SELECT {ddl_of(qualified(*name))} AS DDL" for name in batch})
        for name, answer in answers.items():
            words = [] if isinstance(answer, ClientError) else [token[0] for token in tokens(answer[0]["DDL"])]
            found[name] = [*_attached(words), *([TAGS] if tagged[name[:2]] else [])]
            if not words or (name not in tables and "VIEW" in map(str.upper, words[:6])):
                found[name].append(f"whatever protects {qualified(*name[1:])}, which this role cannot tell")
    for name, table in tables.items():
        for source in table.shows:
            found[name] += found[source]
    return found


def hides_values(policies: Iterable[str]) -> bool:
    """Whether one is sure to. The role that compares may see through it, and whoever reads its report may not."""
    return any(policy.startswith((_MASK, _ROW_ACCESS)) for policy in policies)


def _tags_of(schema: Name) -> str:
    """Those of its database are among them."""
    function = f"{identifier(schema[0])}.INFORMATION_SCHEMA.TAG_REFERENCES({literal(qualified(*schema))}, 'schema')"
    return f"SELECT TAG_NAME FROM TABLE({function})"


def _attached(words: list[str]) -> Iterator[str]:
    """From the tokens of a CREATE statement."""
    depth, column, upper = 0, "", [word.upper() for word in words]
    for at, word in enumerate(upper):
        depth += (word == "(") - (word == ")")
        if depth == 1 and upper[at - 1] in ("(", ","):
            column = words[at]
        elif depth == 0 and word == "AS":  # a view's query follows
            return
        elif upper[at : at + 2] == ["MASKING", "POLICY"]:
            yield _MASK + column
        elif upper[at : at + 3] == ["ROW", "ACCESS", "POLICY"]:
            yield _ROW_ACCESS
        elif upper[at - 1 : at + 2] == ["WITH", "TAG", "("]:
            yield TAGS
