"""An attribute's `privacy`, as SQL for what is stored in place of its value."""

import re

from piste.importers.starlake.settings import Settings
from piste.sql.column_types import parse_type
from piste.sql.quoting import literal

_BUILT_IN = {
    **{name.upper(): name for name in ("Hide", "Md5", "Sha1", "Sha256", "Sha512", "Initials")},
    "HIDE10X": "Hide(X, 10)",
    "APPROXLONG20": "ApproxLong(20)",
}
_HASHES = {"MD5": "MD5({})", "SHA1": "SHA1({})", "SHA256": "SHA2({}, 256)", "SHA512": "SHA2({}, 512)"}
_CALL = re.compile(r"(?:ai\.starlake\.(?:utils|privacy)\.)?(\w+)(?:\((.*)\))?")
_SQL = "SQL:"


def privacy_of(attribute: Settings) -> str:
    """Empty for none. Starlake reads it in upper case, SQL too."""
    text = attribute.text("privacy").upper() if attribute.follows("privacy") else ""
    return "" if text == "NONE" else text


def is_sql(privacy: str) -> bool:
    return privacy.startswith(_SQL)


def refuse_privacy(attribute: Settings, fix: str) -> None:
    if privacy_of(attribute):
        attribute.unsupported("privacy", f"Piste would store the value as it is; {fix}")


def hidden(attribute: Settings, value: str, kind: str, options: Settings) -> str | None:
    """What is stored for `value`, if the attribute has privacy. `options` are the application's own algorithms."""
    if is_sql(privacy := privacy_of(attribute)):
        return privacy.removeprefix(_SQL)
    sql = _algorithm(value, privacy, options) if privacy and parse_type(kind).base == "VARCHAR" else None
    if privacy and not sql:
        attribute.unsupported("privacy", f"is {privacy!r:.60}, which Piste lacks for this type; write SQL:...")
    return sql


def _algorithm(column: str, privacy: str, options: Settings) -> str | None:
    if not (call := _CALL.fullmatch(options.text(privacy, _BUILT_IN.get(privacy, "")))):
        return None
    given = [text.strip().strip("\"'") for text in call[2].split(",")] if call[2] else []
    match call[1], *(int(text) if re.fullmatch("[0-9]{1,3}", text) else text for text in given):
        case ("No",):
            return column
        case (str(name),) if name.upper() in _HASHES:
            return _HASHES[name.upper()].format(column)
        case ("Hide",):
            return f"LEFT({column}, 0)"
        case ("Hide", _, int(times)):
            return f"LEFT({column}, 0) || {literal(given[0] * times)}"
        case ("Initials",):
            return rf"REGEXP_REPLACE({column}, '\\s*(\\S)\\S*\\s*', '\\1.')"
        case ("Email", str(name)) if digest := _HASHES.get(name.upper().replace("-", "")):
            user = digest.format(f"SPLIT_PART({column}, '@', 1)")
            return f"{user} || '@' || NULLIF(SPLIT_PART({column}, '@', 2), '')"
        case ("IPv4" | "IPv6" as name, int(parts)) if parts:
            dot, zeros = "'.'" if name == "IPv4" else "':'", ", ".join(["'0'"] * parts)
            kept = f"ARRAY_SLICE(SPLIT({column}, {dot}), 0, -{parts})"
            return f"ARRAY_TO_STRING(ARRAY_CAT({kept}, ARRAY_CONSTRUCT({zeros})), {dot})"
        case ("Mask", _, int(times), int(left), int(right)):
            end = f"IFF(LENGTH({column}) <= {left}, '', RIGHT({column}, {right}))"
            return f"LEFT({column}, {left}) || {literal(given[0][:1] * times)} || {end}"
    return None
