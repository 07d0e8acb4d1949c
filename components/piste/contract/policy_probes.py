"""Tells whether a policy hides anything from the role that asks.

A probe is a view of known values that carries the policy. Snowflake applies the policy's body as it is at that moment,
with its owner's rights, so the answer holds whatever the body reads and whoever has changed it.
"""

from collections.abc import Mapping, Sequence

from ..sql.column_types import GEOSPATIAL
from ..sql.errors import StepFailed, code_of, message_of
from ..sql.policies import MASKING, Query, argument_types
from ..sql.privileges import MISSING_CODES
from ..sql.quoting import literal, literals, parse_name, qualified
from .descriptions import Protection
from .hashing import short_hash
from .positions import creation_and_rows

LISTING = "HIDING_POLICIES"  # the view that reads all of a pipeline's or a dataset's probes

_MOMENTS = ("'2001-02-03 04:05:06.789'", "'1987-11-29 23:58:57.123'")
_OBJECTS = ("""PARSE_JSON('{"email": "a.b@example.com", "n": 12347}')""", """PARSE_JSON('{"name": "Zoe Roe"}')""")
_POINTS = ("'POINT(8.5417 47.3769)'", "'POINT(-70.6483 -33.4569)'")
_SAMPLES = {
    "VARCHAR": ("'Ann.Lee-1987@example.com'", "'987-65-4321 Zoe Roe'"),
    "NUMBER": ("12347", "-7"),
    "FLOAT": ("12347.125", "-7.5"),
    "BOOLEAN": ("TRUE", "FALSE"),
    "DATE": ("'2001-02-03'", "'1987-11-29'"),
    "TIME": ("'04:05:06.789'", "'23:58:57.123'"),
    **dict.fromkeys(("TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"), _MOMENTS),
    "BINARY": ("TO_BINARY('0A1B2C3D4E5F', 'HEX')", "TO_BINARY('F9', 'HEX')"),
    **dict.fromkeys(("VARIANT", "OBJECT"), _OBJECTS),
    "ARRAY": ("ARRAY_CONSTRUCT('a.b@example.com', 12347)", "ARRAY_CONSTRUCT('Zoe Roe')"),
    **dict.fromkeys(GEOSPATIAL, _POINTS),
}
_ROWS = ((0, 0), (1, 1), (0, None))  # which sample the masked argument has, and which the others


def probe_of(listing: str, policy: str) -> str:
    """The name of a policy's probe, beside the view that lists those which hide something."""
    *schema, name = parse_name(listing)
    return qualified(*schema, f"{name}_{short_hash(policy, 8).upper()}")


def creating(query: Query, view: str, policy: str, kind: str, options: str = "", sort: str = "VIEW") -> str:
    """The statement that makes the probe. Raises ValueError for a type that has no samples."""
    types = argument_types(query, policy, kind)
    if unknown := [each for each in types if each not in _SAMPLES]:
        raise ValueError(f"Piste cannot check that tasks see through {policy}, which takes {unknown[0]}")
    names = [f"A{place}" for place, _ in enumerate(types)]
    given = ", ".join(names)
    if kind == MASKING:
        head = f"({', '.join([f'A0 WITH {kind} {policy} USING ({given})', *names[1:]])}, KNOWN)"
        rows = [_row([own, *[other] * len(names[1:]), own], [*types, types[0]]) for own, other in _ROWS]
    else:
        head = f"({given}, KNOWN) WITH {kind} {policy} ON ({given})"
        rows = [_row([other] * (len(names) + 1), [*types, types[0]]) for _, other in _ROWS]
    return f"CREATE OR REPLACE {sort} {view} {head} {options} AS {' UNION ALL '.join(rows)}"


def listing(probes: Mapping[str, str]) -> str:
    """A query with a row for each POLICY that hides something. `probes` has each policy's."""
    same = "EQUAL_NULL(TO_JSON(TO_VARIANT(A0)), TO_JSON(TO_VARIANT(KNOWN)))"
    return "\nUNION ALL ".join(
        f"SELECT {literal(policy)} AS POLICY FROM (SELECT COUNT(IFF({same}, 1, NULL)) AS N FROM {view}) "
        f"WHERE N <> {len(_ROWS)}"
        for policy, view in probes.items()
    )


def _hiding(protection: Protection) -> str:
    """SQL for one of the policies that hides something, or NULL."""
    chosen = f" WHERE POLICY IN ({literals(protection.policies)})" if protection.policies else ""
    return f"(SELECT MIN(POLICY) FROM {protection.probes}{chosen})"


def _sees_all_rows(table: str) -> str:
    """SQL for that. A policy may let the known values through and hide others, but it hides none from ROW_COUNT."""
    return f"NVL((SELECT COUNT(*) FROM {table}) >= {creation_and_rows(table)}:rows::NUMBER, TRUE)"


def is_clear(protection: Protection) -> str:
    """SQL that is true if nothing is hidden. It fails while one of the tables is missing."""
    return " AND ".join([f"{_hiding(protection)} IS NULL", *map(_sees_all_rows, protection.counted)])


def require_real_values(query: Query, protection: Protection) -> None:
    """Stops a writer that would store masked values, or take hidden rows for missing ones. Raises StepFailed."""
    if not protection.probes:
        return
    try:
        [found] = query(f"SELECT CURRENT_ROLE() AS ROLE, {_hiding(protection)} AS POLICY")
    except Exception as error:
        raise StepFailed(
            f"nothing was written, since it cannot tell whether it sees real values: {message_of(error)}. "
            f"If {protection.probes} or a view that it reads is gone, run `pulumi up --refresh`"
        ) from None
    short = (f"on {table}" for table in protection.counted if hides_rows(query, table))
    if policy := found["POLICY"] or next(short, None):
        raise StepFailed(f"nothing was written, since {hides(policy, found['ROLE'])}")


def hides_rows(query: Query, table: str) -> bool:
    try:
        return not query(f"SELECT {_sees_all_rows(table)} AS SEES_ALL")[0]["SEES_ALL"]
    except Exception as error:
        if code_of(error) not in MISSING_CODES:
            raise
        return False  # a run is yet to make it


def hidden_by(query: Query, schema: Sequence[str], policy: str, kind: str) -> str | None:
    """The problem, if the policy hides something. It is asked once, with a probe that lasts for the session."""
    view = probe_of(qualified(*schema, f"PISTE_{LISTING}"), policy)
    query(creating(query, view, policy, kind, sort="TEMPORARY VIEW"))
    found = query(f"SELECT CURRENT_ROLE() AS ROLE FROM ({listing({policy: view})})")
    query(f"DROP VIEW {view}")
    return hides(policy, found[0]["ROLE"]) if found else None


def hides(policy: str, role: str) -> str:
    """The problem and its fix. `role` is a stored name."""
    return (
        f"the policy {policy} hides values or rows from the role {qualified(role)}, which must see all of them. "
        f"Have its owner begin its body with CASE WHEN IS_ROLE_IN_SESSION({literal(role)}) THEN, followed by the "
        "value itself in a mask, or by TRUE in a row access policy"
    )


def _row(samples: Sequence[int | None], types: Sequence[str]) -> str:
    values = []
    for sample, kind in zip(samples, types, strict=True):
        value = "NULL" if sample is None else _SAMPLES[kind][sample]
        values.append(f"TO_{kind}({value})" if kind in GEOSPATIAL else f"({value})::{kind}")
    return f"SELECT {', '.join(values)}"
