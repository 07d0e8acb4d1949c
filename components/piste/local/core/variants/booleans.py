"""The BOOLEAN that a string or a number in a VARIANT stands for, as the text `true` or `false`."""

from piste.local.core.variants import stored
from piste.local.core.variants.printing import Printer
from piste.local.errors import SqlError

TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0")
_WORDS = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")


def try_convert(text: str) -> str | None:
    value = stored.read(text)
    if not isinstance(value, stored.Token):
        return _WORDS.get(value.strip(" ").lower()) if isinstance(value, str) else None
    if value.kind not in ("INTEGER", "DECIMAL", "DOUBLE"):
        return None
    return "true" if float(value.numeral) else "false"


def convert(printer: Printer, text: str) -> str:
    if converted := try_convert(text):
        return converted
    raise SqlError(100071, "22000", f"Failed to cast variant value {printer.compact(text)} to BOOLEAN")
