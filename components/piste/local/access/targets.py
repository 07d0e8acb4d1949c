"""What follows ON and TO in GRANT, REVOKE and SHOW GRANTS."""

from dataclasses import dataclass

from piste.local.core.catalog import Entry
from piste.local.core.privileges import MANAGE_GRANTS, OWNERSHIP, SECURABLES, is_managed
from piste.local.core.session import Session
from piste.local.errors import SqlError, compilation, missing, unsupported
from piste.local.procedures.procedure import catalogue_name
from piste.local.syntax.parsing import Parser, display, parse_name
from piste.local.syntax.types import SqlType


@dataclass(frozen=True)
class Target:
    kind: str
    entries: list[Entry]
    container: Entry | None = None  # of ALL and FUTURE
    is_future: bool = False


def read_target(session: Session, p: Parser) -> Target:
    if not (which := p.accept("ALL", "FUTURE")):
        entry = read_object(session, p)
        return Target(entry.kind, [entry])
    plural = p.accept(*(f"{kind}S" for kind, securable in SECURABLES.items() if securable.depth > 1))
    if not plural:
        raise unsupported(f"a grant on {which} {p.text_until('IN')}")
    kind = plural.removesuffix("S")
    p.expect("IN")
    level = p.expect("DATABASE") if kind == "SCHEMA" else p.expect("DATABASE", "SCHEMA")
    container = session.find(level, p.name())
    if which == "FUTURE":
        return Target(kind, [], container, is_future=True)
    return Target(
        kind, list(filter(session.rights.sees, session.engine.catalog.within(kind, container.path))), container
    )


def read_object(session: Session, p: Parser) -> Entry:
    if p.at("DATABASE ROLE") or not (kind := p.accept(*SECURABLES)):
        return _relation(session, p.text_until("TO", "FROM"))
    if kind == "ACCOUNT":
        return session.rights.account
    path = session.qualify(p.name(), kind)
    if SECURABLES[kind].has_signature:
        types = p.parenthesised(lambda: SqlType.parse(p.text_until(",")))
        path = (*path[:2], catalogue_name(path[2], types))
    return (session.lookup("MATERIALIZED VIEW", path) if kind == "VIEW" else None) or session.find(kind, path)


def _relation(session: Session, text: str) -> Entry:
    """Finds the table or view that a name without a kind means.

    The docs' syntax always has the kind. But dbt-snowflake 1.11 leaves it out of each GRANT, REVOKE and SHOW GRANTS for
    its `grants` setting (the default macros of `apply_grants.sql`), so Snowflake is taken to accept that.
    """
    try:
        path = session.qualify(parse_name(text), "TABLE")
    except SqlError:
        raise unsupported(f"a grant on {text}") from None
    found = (session.lookup(kind, path) for kind in ("VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE"))
    return next(filter(None, found), None) or session.find("TABLE", path)


def named(session: Session, p: Parser, kind: str) -> Entry:
    """A role or user. It takes no privilege to name one as a grantee."""
    path = session.qualify(p.name(), kind)
    if entry := session.engine.catalog.get(kind, path):
        return entry
    raise missing(kind, display(path))


def read_grantee(session: Session, p: Parser) -> str:
    if other := p.accept("DATABASE ROLE", "APPLICATION", "SHARE", "USER"):
        raise unsupported(f"granting privileges to a {other.lower()}")
    p.accept("ROLE")
    return named(session, p, "ROLE").name


def managing_schema(session: Session, entry: Entry) -> Entry | None:
    """The managed access schema that holds the object: its owner decides on grants, and the object's does not."""
    schema = session.engine.catalog.get("SCHEMA", entry.path[:2]) if entry.schema else None
    return schema if schema and is_managed(schema) else None


def require_control(session: Session, entry: Entry) -> None:
    if not session.rights.has_global(MANAGE_GRANTS):
        session.require(OWNERSHIP, managing_schema(session, entry) or entry)


def require_future_control(session: Session, container: Entry) -> None:
    if not (is_managed(container) and session.rights.owns(container)):
        session.require(MANAGE_GRANTS, session.rights.account)


def invalid_privilege(privilege: str, kind: str) -> SqlError:
    return compilation(f"Invalid object type '{kind.replace(' ', '_')}' for privilege '{privilege}'.", 3008, "42601")
