"""How a VARIANT is stored: as compact JSON with sorted keys, so that equal values have equal text.

A value that JSON lacks is a tag: a number whose exponent has four digits. No double holds such a number, so DuckDB's
JSON functions carry it untouched, and no string or number of a user's can be taken for one.

    undefined      1e9000
    DECIMAL        its digits, then e9001. Only one that a double would change is tagged
    DOUBLE         its sign, 1, its mantissa, and its exponent plus 5000. NaN and Infinity are those words
    BINARY         1, its hex digits with 9 to F as 90 to 96, then e9002
    DATE and so on microseconds since 1970 plus 2e18, for TIMESTAMP_TZ a point and its offset plus 5000, then its code
"""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

CODES = {
    "DECIMAL": "e9001",
    "BINARY": "e9002",
    "DATE": "e9003",
    "TIME": "e9004",
    "TIMESTAMP_NTZ": "e9005",
    "TIMESTAMP_LTZ": "e9006",
    "TIMESTAMP_TZ": "e9007",
}
BIAS = 5000
EPOCH_BIAS = 2 * 10**18
HEX_DIGITS = {digit: f"9{n}" for n, digit in enumerate("9ABCDEF")}
# Finds what is not printed as it is stored. Earlier releases also stored 1.0, 1e22 and inf.
SPECIAL = r"(\de-?\d+|\.0|inf)([,\]}]|$)"
_KINDS = {code: kind for kind, code in CODES.items()} | {"e9000": "UNDEFINED"}
_STRING_OR_INF = re.compile(r'("(?:[^"\\]|\\.)*")|inf')
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
is_special = re.compile(SPECIAL).search
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class Token(str):
    """A number or a tag, as it is stored."""

    @property
    def kind(self) -> str:
        if self[-1] in "Ny" or "e" in self:
            return _KINDS.get(self[-5:], "DOUBLE")
        return "DECIMAL" if "." in self.removesuffix(".0") else "INTEGER"

    @property
    def numeral(self) -> str:
        """Of an INTEGER, a DECIMAL or a DOUBLE."""
        digits, _, exponent = self.partition("e")
        if self.kind != "DOUBLE":
            return digits.removesuffix(".0")
        if len(exponent) == 4 and exponent.isdigit():
            digits, exponent = digits.replace("1", "", 1), str(int(exponent) - BIAS)
        return repr(float(f"{digits}e{exponent}" if exponent else digits)).removesuffix(".0")

    @property
    def binary(self) -> bytes:
        return bytes.fromhex(re.sub(r"9(\d)", lambda pair: "9ABCDEF"[int(pair[1])], self[1:-5]))

    @property
    def microseconds(self) -> int:
        return int(self[:19]) - EPOCH_BIAS

    @property
    def moment(self) -> datetime:
        """In UTC, unless it has an offset of its own."""
        moment = _EPOCH + timedelta(microseconds=self.microseconds)
        if self.kind != "TIMESTAMP_TZ":
            return moment
        return moment.astimezone(timezone(timedelta(minutes=int(self[20:24]) - BIAS)))

    @property
    def exact_text(self) -> str:
        """Text from which a column of the value's type gets the same value."""
        match self.kind:
            case "BINARY":
                return self.binary.hex().upper()
            case "DATE":
                return str(self.moment.date())
            case "TIME":
                return str(self.moment.time())
            case "TIMESTAMP_NTZ":
                return str(self.moment.replace(tzinfo=None))
            case "TIMESTAMP_LTZ":
                return str(self.moment)
        return self.numeral


UNDEFINED = Token("1e9000")
_decode = json.JSONDecoder(parse_int=Token, parse_float=Token, parse_constant=Token).decode


def double(amount: float) -> Token:
    if not math.isfinite(amount):
        return Token(json.dumps(amount))
    mantissa, exponent = f"{abs(amount):.16e}".split("e")
    return Token(f"{'-' if amount < 0 else ''}1{mantissa}e{int(exponent) + BIAS}")


def binary(data: bytes) -> Token:
    return Token("1" + "".join(HEX_DIGITS.get(digit, digit) for digit in data.hex().upper()) + CODES["BINARY"])


def moment(instant: datetime, kind: str) -> Token:
    """Of a type that has no offset. A time of day is on 1 January 1970, and a wall clock is in UTC."""
    return Token(f"{(instant - _EPOCH) // timedelta(microseconds=1) + EPOCH_BIAS}{CODES[kind]}")


def number(numeral: str) -> Token:
    """A number that is written with an exponent, or does not fit in 38 digits, is a DOUBLE."""
    whole, _, fraction = numeral.lstrip("+-").partition(".")
    whole, fraction = whole.lstrip("0"), fraction.rstrip("0")
    if "e" in numeral.lower() or len(whole + fraction) > 38 or len(fraction) > 37:
        return double(float(numeral))
    text = ("-" if numeral[0] == "-" and (whole or fraction) else "") + (whole or "0")
    if not fraction:
        return Token(text)
    text += f".{fraction}"
    survives = Decimal(repr(float(text))) == Decimal(text) and abs(float(text)) >= 1e-6
    return Token(text if survives else text + CODES["DECIMAL"])


def read(stored: str) -> Any:
    """As dicts, lists, strings, booleans, None and tokens."""
    try:
        return _decode(stored)
    except json.JSONDecodeError:
        return _decode(_STRING_OR_INF.sub(lambda found: found[1] or "Infinity", stored))


def write(value: Any, token: Callable[[Token], str] = str, margin: str = "") -> str:
    """The inverse of `read`. With a new line as `margin`, each element has a line of its own."""
    if isinstance(value, Token):
        return token(value)
    if not value or not isinstance(value, dict | list):
        return _quoted(value)
    inner, colon = (f"{margin}  ", ": ") if margin else ("", ":")
    if isinstance(value, list):
        return f"[{inner}{f',{inner}'.join([write(item, token, inner) for item in value])}{margin}]"
    members = [_quoted(key) + colon + write(value[key], token, inner) for key in sorted(value)]
    return f"{{{inner}{f',{inner}'.join(members)}{margin}}}"
