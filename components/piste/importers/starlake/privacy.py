"""An attribute's `privacy`, as SQL for what is stored in place of its value."""

import re

from piste.importers.starlake.settings import Settings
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


def hidden(column: str, privacy: str, options: Settings) -> str | None:
    """None if SQL has no equal. `options` are the application's own algorithms."""
    if is_sql(privacy):
        return privacy.removeprefix(_SQL)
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
