"""Makes a statement use one table in place of another."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .quoting import identifier, in_full, parse_name
from .scanning import scan

_BEFORE_SOURCE = ("FROM", "JOIN", "USING", "UPDATE", ",")
_BEFORE_TABLE = ("FROM", "JOIN", "USING", "UPDATE", "INTO", "TABLE", "TRUNCATE")
_BEFORE_TARGET = re.compile(r"\b(INTO|UPDATE|DELETE FROM|TRUNCATE( TABLE)?( IF EXISTS)?)$")
_NO_ALIAS = (
    *("", ")", ",", "WHERE", "GROUP", "ORDER", "HAVING", "QUALIFY", "LIMIT", "ON", "USING", "SET"),
    *("JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "ASOF", "UNION", "MINUS", "EXCEPT", "INTERSECT"),
)


def redirected(sql: str, stand_ins: Mapping[str, str], place: Sequence[str]) -> str:
    """The statement, with other tables in place of some.

    `stand_ins` are by the name that each replaces. `place` is the current database and schema.

    >>> redirected("select t.x, 'raw.t' from raw.t join d.raw.t u using (x)", {"RAW.T": "ASIDE"}, ("D", "S"))
    "select t.x, 'raw.t' from ASIDE AS T join ASIDE u using (x)"
    >>> redirected("with t as (select 1) select * from t", {"S.T": "ASIDE"}, ("D", "S"))
    'with t as (select 1) select * from t'
    """
    wanted = {in_full(name, *place): stand_in for name, stand_in in stand_ins.items()}
    found = words(sql)
    texts = ["", *(sql[start:end].upper() for start, end, _ in found), "", ""]
    qualifiers = {parts[-2] for *_, parts in found if len(parts) > 1}
    qualifiers |= {parts[-1] for at, (*_, parts) in enumerate(found) if parts and texts[at + 2] == "."}  # as in t.*
    defined = {parts for at, (*_, parts) in enumerate(found) if texts[at + 2 : at + 4] == ["AS", "("]}
    pieces, position = [], 0
    for at, (start, end, parts) in enumerate(found):
        before, after = texts[at], texts[at + 2]
        if not parts or (len(parts) == 1 and (before not in _BEFORE_TABLE or parts in defined)):
            continue
        if (stand_in := wanted.get(in_full(parts, *place))) and after != ".":
            needs_alias = parts[-1] in qualifiers and before in _BEFORE_SOURCE and after in _NO_ALIAS
            text = f"{stand_in} AS {identifier(parts[-1])}" if needs_alias else stand_in
        elif len(parts) > 2 and in_full(parts[:-1], *place) in wanted:  # a column
            text = ".".join(map(identifier, parts[-2:]))
        else:
            continue
        pieces += [sql[position:start], text]
        position = end
    return "".join(pieces) + sql[position:]


def changes(sql: str, table: str, place: Sequence[str]) -> bool:
    """Whether it has DML on that table.

    >>> [changes(sql, "RAW.T", ("D", "S")) for sql in ("delete from raw.t", "insert into log select * from raw.t")]
    [True, False]
    >>> changes("begin truncate table if exists d.raw.t; end", "RAW.T", ("D", "S"))
    True
    """
    found, wanted = words(sql), in_full(table, *place)
    texts = [sql[start:end].upper() for start, end, _ in found]
    named = (at for at, (*_, parts) in enumerate(found) if parts and in_full(parts, *place) == wanted)
    return any(_BEFORE_TARGET.search(" ".join(texts[max(at - 4, 0) : at])) for at in named)


def words(sql: str) -> list[tuple[int, int, tuple[str, ...]]]:
    """The start and end of each token, or of a whole dotted name, with the parts of a name."""
    found: list[tuple[int, int, tuple[str, ...]]] = []
    for token in scan(sql):
        start, parts = token.start(), tuple[str, ...]()
        with suppress(ValueError):
            parts = parse_name(token[0])
        if parts and len(found) > 1 and sql[found[-1][0] : found[-1][1]] == "." and found[-2][2]:
            found.pop()
            start, _, earlier = found.pop()
            parts = (*earlier, *parts)
        found.append((start, token.end(), parts))
    return found
