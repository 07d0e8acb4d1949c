"""The options of each file format type: their defaults, what they accept, and their meaning to a reader."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from piste.local.errors import SqlError, compilation, unsupported

_CONVERSIONS = {"DATE_FORMAT": "AUTO", "TIME_FORMAT": "AUTO", "TIMESTAMP_FORMAT": "AUTO", "BINARY_FORMAT": "HEX"}
DEFAULTS: dict[str, dict[str, Any]] = {
    "CSV": {
        "RECORD_DELIMITER": "\n",
        "FIELD_DELIMITER": ",",
        "FILE_EXTENSION": None,
        "SKIP_HEADER": 0,
        "PARSE_HEADER": False,
        **_CONVERSIONS,
        "ESCAPE": "NONE",
        "ESCAPE_UNENCLOSED_FIELD": "\\",
        "TRIM_SPACE": False,
        "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
        "NULL_IF": ["\\N"],
        "COMPRESSION": "AUTO",
        "ERROR_ON_COLUMN_COUNT_MISMATCH": True,
        "VALIDATE_UTF8": True,
        "SKIP_BLANK_LINES": False,
        "REPLACE_INVALID_CHARACTERS": False,
        "EMPTY_FIELD_AS_NULL": True,
        "SKIP_BYTE_ORDER_MARK": True,
        "ENCODING": "UTF8",
        "MULTI_LINE": True,
    },
    "JSON": {
        "FILE_EXTENSION": None,
        **_CONVERSIONS,
        "TRIM_SPACE": False,
        "NULL_IF": ["\\N"],
        "COMPRESSION": "AUTO",
        "ENABLE_OCTAL": False,
        "ALLOW_DUPLICATE": False,
        "STRIP_OUTER_ARRAY": False,
        "STRIP_NULL_VALUES": False,
        "IGNORE_UTF8_ERRORS": False,
        "REPLACE_INVALID_CHARACTERS": False,
        "SKIP_BYTE_ORDER_MARK": True,
        "MULTI_LINE": True,
    },
    "PARQUET": {
        "TRIM_SPACE": False,
        "NULL_IF": ["\\N"],
        "COMPRESSION": "AUTO",
        "BINARY_AS_TEXT": True,
        "REPLACE_INVALID_CHARACTERS": False,
        "USE_LOGICAL_TYPE": False,
        "USE_VECTORIZED_SCANNER": False,
    },
    "XML": {
        "COMPRESSION": "AUTO",
        "IGNORE_UTF8_ERRORS": False,
        "PRESERVE_SPACE": False,
        "STRIP_OUTER_ELEMENT": False,
        "DISABLE_AUTO_CONVERT": False,
        "REPLACE_INVALID_CHARACTERS": False,
        "SKIP_BYTE_ORDER_MARK": True,
    },
}
ENCODINGS = {
    **{name: name for name in ("UTF8", "UTF16", "UTF32", "BIG5", "EUCJP", "EUCKR", "GB18030", "IBM424", "SHIFTJIS")},
    **{f"UTF{bits}{order}": f"utf-{bits}-{order}" for bits in (16, 32) for order in ("BE", "LE")},
    **{f"ISO8859{part}": f"iso-8859-{part}" for part in (1, 2, 5, 6, 7, 8, 9, 15)},
    **{f"WINDOWS{page}": f"cp{page}" for page in (874, 949, *range(1250, 1257))},
    **{"ISO2022JP": "iso2022_jp", "ISO2022KR": "iso2022_kr", "KOI8R": "koi8_r"},
}
COMPRESSIONS = ("GZIP", "BZ2", "BROTLI", "ZSTD", "DEFLATE", "RAW_DEFLATE", "NONE")
# The documentation leaves GZIP out, but the connector's write_pandas sends it. A file names its own, whatever is given.
_PARQUET_COMPRESSIONS = ("SNAPPY", "LZO", "GZIP", "NONE")
_ONLY_THE_DEFAULT = ("VALIDATE_UTF8", "ENABLE_OCTAL", "STRIP_NULL_VALUES")
_LONGEST = {
    "RECORD_DELIMITER": 20,
    "FIELD_DELIMITER": 20,
    "ESCAPE": 1,
    "ESCAPE_UNENCLOSED_FIELD": 1,
    "FIELD_OPTIONALLY_ENCLOSED_BY": 1,
}
_CHARACTER_CODE = re.compile(r"\\([0-3][0-7]{2})|(?:\\|0)x([0-9a-fA-F]{2})|\\([tnr\\])")


@dataclass(frozen=True)
class FileFormat:
    """What a reader needs. Options that a type does not have keep values that do nothing."""

    type: str
    compression: str
    replace_invalid_characters: bool
    null_if: Sequence[str] = ()
    trim_space: bool = False
    record_delimiter: str | None = None
    field_delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    escape_unenclosed: str | None = None
    skip_header: int = 0
    parse_header: bool = False
    skip_blank_lines: bool = False
    error_on_column_count_mismatch: bool = False
    empty_field_as_null: bool = False
    skip_byte_order_mark: bool = False
    encoding: str = "UTF8"
    multi_line: bool = True
    allow_duplicate: bool = False
    strip_outer_array: bool = False
    ignore_utf8_errors: bool = False
    binary_as_text: bool = False
    use_logical_type: bool = False
    use_vectorized_scanner: bool = False
    preserve_space: bool = False
    strip_outer_element: bool = False
    disable_auto_convert: bool = False
    date_format: str = "AUTO"
    time_format: str = "AUTO"
    timestamp_format: str = "AUTO"
    binary_format: str = "HEX"
    as_format_1: bool = False  # in a folder that began as such, a file must hash as it did then

    @staticmethod
    def of(options: Mapping[str, Any]) -> "FileFormat":
        """From options that `complete` returned."""
        names = {"FIELD_OPTIONALLY_ENCLOSED_BY": "quote", "ESCAPE_UNENCLOSED_FIELD": "escape_unenclosed"}
        values: dict[str, Any] = {
            names.get(name, name.lower()): None if name in _LONGEST and value == "NONE" else value
            for name, value in options.items()
            if name not in (*_ONLY_THE_DEFAULT, "FILE_EXTENSION")
        }
        return FileFormat(**values)

    def on_invalid_bytes(self, otherwise: str) -> str:
        return "replace" if self.replace_invalid_characters or self.ignore_utf8_errors else otherwise


def complete(given: Mapping[str, Any], current: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Check the options given, and fill in the rest from `current` or the defaults."""
    kind = str(given.get("TYPE", current["TYPE"] if current else "CSV")).upper()
    if kind in ("AVRO", "ORC", "CUSTOM"):
        raise unsupported(f"the file format type {kind}")
    choice("TYPE", kind, tuple(DEFAULTS))
    if current and kind != current["TYPE"]:
        raise compilation(f"File format type cannot be changed from {current['TYPE']} to {kind}.")
    options = {"TYPE": kind, **DEFAULTS[kind], **(current or {})}
    for name, value in given.items():
        if name not in options:
            raise compilation(f"Option {name} is not valid for file format type {kind}.", 2135, "22023")
        if name != "TYPE":
            options[name] = _checked(kind, name, value)
    if kind == "CSV":
        if options["PARSE_HEADER"] and options["SKIP_HEADER"]:
            raise compilation("SKIP_HEADER is not supported with PARSE_HEADER = TRUE.")
        field, record = options["FIELD_DELIMITER"], options["RECORD_DELIMITER"]
        if "NONE" not in (field, record) and (field in record or record in field):
            raise compilation(f"value [{field}] for parameter 'FIELD_DELIMITER' conflicts with 'RECORD_DELIMITER'")
    return options


def invalid_value(name: str, value: Any, wanted: str) -> SqlError:
    return compilation(f"invalid value [{value}] for parameter '{name}': expected {wanted}", 1008, "22023")


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if str(value).upper() not in allowed:
        raise invalid_value(name, value, "one of " + ", ".join(allowed))
    return str(value).upper()


def boolean(name: str, value: Any) -> bool:
    return choice(name, value, ("TRUE", "FALSE")) == "TRUE"


def whole_number(name: str, value: Any) -> int:
    if not re.fullmatch("[0-9]+", str(value)):
        raise invalid_value(name, value, "a whole number")
    return int(value)


def string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise invalid_value(name, value, "a string")
    return str(value)


def strings(name: str, value: Any) -> list[str]:
    return [string(name, item) for item in (value if isinstance(value, list) else [value])]


def _checked(kind: str, name: str, value: Any) -> Any:
    default = DEFAULTS[kind][name]
    if isinstance(default, bool):
        if name in _ONLY_THE_DEFAULT and boolean(name, value) != default:
            raise unsupported(f"the file format option {name} = {str(not default).upper()}")
        return boolean(name, value)
    if name in _LONGEST:
        return _characters(name, string(name, value))
    match name:
        case "SKIP_HEADER":
            return whole_number(name, value)
        case "NULL_IF":
            return strings(name, value)
        case "COMPRESSION":
            return choice(name, value, ("AUTO", *(_PARQUET_COMPRESSIONS if kind == "PARQUET" else COMPRESSIONS)))
        case "BINARY_FORMAT":
            return choice(name, str(value).replace("-", ""), ("HEX", "BASE64", "UTF8"))
        case "ENCODING":
            return choice(name, re.sub("[-_]", "", str(value)), tuple(ENCODINGS))
    return "AUTO" if string(name, value).upper() == "AUTO" else str(value)


def _characters(name: str, written: str) -> str:
    if written.upper() in ("NONE", ""):
        return "NONE"
    value = _CHARACTER_CODE.sub(_character, written)
    if re.fullmatch("(?:[\xc2-\xf4][\x80-\xbf]{1,3})+", value):  # spelled as its UTF-8 bytes, like \xC2\xA2
        value = value.encode("latin-1").decode(errors="replace")
    if name == "FIELD_OPTIONALLY_ENCLOSED_BY" and value not in ("'", '"'):
        raise invalid_value(name, written, "a single quote, a double quote or NONE")
    if len(value) > _LONGEST[name] or (_LONGEST[name] == 1 and not value.isascii()):
        raise invalid_value(name, written, "a single-byte character" if _LONGEST[name] == 1 else "up to 20 characters")
    return value


def _character(code: re.Match[str]) -> str:
    if code[3]:
        return {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}[code[3]]
    return chr(int(code[1], 8) if code[1] else int(code[2], 16))
