"""VARIANT values as a folder of format 1 held them: as plain JSON.

Such a folder's tables hold hashes of that text, among them the keys by which a load knows a file that comes again.
"""

import json
from decimal import Decimal

from piste.local.core.variants import stored
from piste.local.core.variants.stored import Token

DIFFERS = r"\de\d{4}|\.0\b|\\u00"  # finds a tag, or what Python and DuckDB may spell differently
MAY_LOSE_DIGITS = r"\.\d*0\b|[\d.]{38}"  # finds the documents that need `read_document`


def plain_json(text: str) -> str:
    return stored.write(stored.read(text), _plain)


def _plain(token: Token) -> str:
    if token.kind == "UNDEFINED":
        return "null"
    if token.kind == "DOUBLE":
        return json.dumps(float(token.numeral))
    if token.kind == "INTEGER":
        return token
    if token.kind == "DECIMAL" and not _is_long(token.numeral):
        return token.numeral
    return json.dumps(token.exact_text)


def _is_long(fraction: str) -> bool:
    """Whether a double would change it, so that it was held as a string."""
    return Decimal(repr(float(fraction))) != Decimal(fraction)


def number(numeral: str) -> str:
    """A file's number as it is stored today, unless `plain_json` could not tell from that how it was held."""
    token = stored.number(numeral)
    if "e" in numeral.lower() or token.numeral == numeral:
        return token
    if "." not in numeral:
        return Token(numeral)
    if _is_long(numeral):
        return numeral
    whole, _, fraction = numeral.partition(".")
    return token if fraction.strip("0") else Token(f"{whole}.0")


def read_document(text: str) -> str | None:
    """Standard JSON, stored with such numbers."""
    try:
        return stored.write(json.loads(text, parse_int=number, parse_float=number, parse_constant=Token))
    except ValueError:
        return None
