"""The privileges that `grants=` takes."""

from collections.abc import Callable, Iterable, Mapping

from piste.sql.quoting import identifier, single_name
from piste.wording import nearest

PRIVILEGES = {
    "TABLE": ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "EVOLVE SCHEMA", "APPLYBUDGET"),
    "VIEW": ("SELECT", "REFERENCES"),
    "MATERIALIZED VIEW": ("SELECT", "REFERENCES"),
    "DYNAMIC TABLE": ("SELECT", "MONITOR", "OPERATE"),
}


def checked_grants(
    grants: Mapping[str, Iterable[str]],
    keyword: str,
    spell: Callable[[str], str] = lambda role: identifier(single_name(role)),
) -> dict[str, list[str]]:
    """The roles that have each privilege, in one spelling and order. Raises ValueError."""
    known = [privilege.lower() for privilege in PRIVILEGES[keyword]]
    checked: dict[str, set[str]] = {}
    for text, roles in grants.items():
        if (privilege := " ".join(text.lower().split())) not in known:
            hint = nearest(privilege, known) or f"; choose from {', '.join(known)}"
            raise ValueError(f"grants= has {text!r}, which is no privilege that it gives on a {keyword.lower()}{hint}")
        for role in roles:
            try:
                checked.setdefault(privilege.upper(), set()).add(spell(role))
            except ValueError as error:
                raise ValueError(f"grants= takes the names of account roles: {error}") from None
    return {privilege: sorted(roles) for privilege, roles in sorted(checked.items())}
