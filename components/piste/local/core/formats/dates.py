"""The elements of a date or time format, and text that is read and written by them."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypedDict

from piste.local.errors import too_fine

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])}
_TWO_DIGITS = r"\d\d|\d(?!\d)"
# The field that each element fills, and what it reads
_READERS = {
    **dict.fromkeys(["YYYY", "UUUU"], ("year", r"\d{4}|\d{1,3}(?!\d)")),
    **dict.fromkeys(["YY", "Y"], ("short_year", _TWO_DIGITS)),
    **dict.fromkeys(["MMMM", "MON"], ("month_name", "|".join(_MONTH_NUMBERS))),
    **dict.fromkeys(["MM", "MO"], ("month", _TWO_DIGITS)),
    **dict.fromkeys(["DD", "D"], ("day", _TWO_DIGITS)),
    "DY": ("weekday", "mon|tue|wed|thu|fri|sat|sun"),
    **dict.fromkeys(["HH24", "H24", "HH", "H"], ("hour", _TWO_DIGITS)),
    **dict.fromkeys(["HH12", "H12"], ("hour", r"0[1-9]|1[0-2]|[1-9](?!\d)")),
    **dict.fromkeys(["AM", "PM"], ("half", "[AP]M")),
    "P": ("half", "[AP]"),
    **dict.fromkeys(["MI", "ME"], ("minute", _TWO_DIGITS)),
    **dict.fromkeys(["SS", "S"], ("second", _TWO_DIGITS)),
    **{f"FF{digits}": ("fraction", rf"\d{{{min(digits, 1)},{digits}}}") for digits in range(10)},
    "FF": ("fraction", r"\d{1,9}"),
    "TZH:TZM": ("zone", r"Z|(?:[-+]|(?<!\d))\d\d?:[0-5]?\d"),
    "TZHTZM": ("zone", r"Z|(?:[-+]|(?<!\d))\d\d[0-5]?\d"),
    "TZH": ("zone", r"Z|(?:[-+]|(?<!\d))\d\d?"),
}
ELEMENTS = sorted(_READERS, key=len, reverse=True)
STRFTIME = {
    **{"YYYY": "%Y", "UUUU": "%Y", "YY": "%y", "Y": "%-y", "MMMM": "%B", "MON": "%b", "MM": "%m", "MO": "%-m"},
    **{"DD": "%d", "D": "%-d", "DY": "%a", "HH24": "%H", "HH": "%H", "H24": "%-H", "H": "%-H", "HH12": "%I"},
    **{"H12": "%-I", "AM": "%p", "PM": "%p", "MI": "%M", "ME": "%-M", "SS": "%S", "S": "%-S"},
}
_UNPADDED = ("Y", "MO", "D", "H24", "H12", "H", "P", "ME", "S")
_ANY = re.compile("|".join(ELEMENTS) + "|.", re.IGNORECASE | re.DOTALL)
_PADDED = re.compile("|".join(each for each in ELEMENTS if each not in _UNPADDED) + "|.", re.IGNORECASE)

_CLOCKS = ("HH24:MI:SS.FF", "HH24:MI:SS", "HH24:MI")
_HALF_DAY_CLOCKS = ("HH12:MI:SS.FF AM", "HH12:MI:SS AM", "HH12:MI AM")
_ZONES = ("", "TZH:TZM", "TZHTZM", "TZH")
_AUTO_TIMES = (*(clock + zone for clock in _CLOCKS for zone in _ZONES[:2]), *_HALF_DAY_CLOCKS)
_AUTO_TIMESTAMPS = (
    *("YYYY-MM-DD", "DD-MON-YYYY", "MM/DD/YYYY", "MM/DD/YYYY HH24:MI:SS", "YYYY-MM-DD HH24", 'YYYY-MM-DD"T"HH24'),
    *(f"YYYY-MM-DD{gap}{clock}{zone}" for gap in (" ", '"T"') for clock in _CLOCKS for zone in _ZONES),
    *(f"DY, DD MON YYYY {clock}{zone}" for clock in _CLOCKS[:2] + _HALF_DAY_CLOCKS[:2] for zone in ("", " TZHTZM")),
    "DY MON DD HH24:MI:SS TZHTZM YYYY",
)
_EPOCH = datetime(1970, 1, 1)
_MILLISECONDS_IN_A_YEAR = 31_536_000_000


class Reading(TypedDict):
    clock: int | None  # microseconds since 1970 on the text's own clock, or None if the text does not fit
    minutes: int | None  # east of UTC, if the text says


@lru_cache(maxsize=256)
def elements(format_: str) -> list[str]:
    """A format's elements in capitals, and its literal text, each piece of which starts with a double quote."""
    found = []
    for piece in re.findall(r'(?is)"[^"]*"|(?:TZH:TZM|[a-z0-9])+|.', format_):
        if piece.startswith('"'):
            found.append('"' + piece.strip('"'))
            continue
        parts = _ANY.findall(piece)
        if any(part.upper() not in (*_READERS, "T", "Z") for part in parts):  # a word, such as `hours`
            parts = _PADDED.findall(piece)
            found += [part.upper() if len(part) > 1 else f'"{part}' for part in parts]
        else:
            found += [part.upper() if part.upper() in _READERS else f'"{part}' for part in parts]
    return found


@lru_cache(maxsize=256)
def _reader(format_: str) -> tuple[re.Pattern[str], list[str]]:
    pattern, fields = "", []
    for element in elements(format_.strip()):
        if element in _READERS:
            field, accepted = _READERS[element]
            fields.append(field)
            pattern += f"({accepted})" if pattern.endswith(" +") else f" *({accepted})"
        elif element != '" ':
            pattern += re.escape(element[1:])
        elif not pattern.endswith(" +"):
            pattern += " +"
    return re.compile(pattern, re.IGNORECASE | re.ASCII), fields


def _offset(zone: str) -> int:
    if zone.upper() == "Z":
        return 0
    digits = zone.lstrip("+-")
    hours, minutes = digits.split(":") if ":" in digits else (digits[:2], digits[2:])
    return (int(hours) * 60 + int(minutes or 0)) * (-1 if zone.startswith("-") else 1)


def _from_fields(fields: dict[str, str], century_start: int) -> Reading | None:
    year, hour = int(fields.get("year", 1970)), int(fields.get("hour", 0))
    if "short_year" in fields:
        year = century_start + (int(fields["short_year"]) - century_start) % 100
    if "half" in fields:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if fields["half"][0] in "Pp" else 0)
    month = _MONTH_NUMBERS[fields["month_name"].lower()] if "month_name" in fields else int(fields.get("month", 1))
    day, minute, second = int(fields.get("day", 1)), int(fields.get("minute", 0)), int(fields.get("second", 0))
    try:
        clock = datetime(year, month, day, hour, minute, second, int(fields.get("fraction", "").ljust(6, "0")[:6]))
    except ValueError:
        return None
    minutes = _offset(fields["zone"]) if "zone" in fields else None
    if abs(minutes or 0) >= 24 * 60:
        return None
    return {"clock": (clock - _EPOCH) // timedelta(microseconds=1), "minutes": minutes}


def _require_microseconds(text: str, fraction: str, scale: int) -> None:
    if fraction[6:scale].strip("0"):
        raise too_fine(f"the time '{text}'")


def _from_epoch(amount: int, is_time: bool, scale: int) -> Reading:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size."""
    thousands = sum(abs(amount) >= _MILLISECONDS_IN_A_YEAR * 1000**power for power in range(3))
    if not is_time:
        _require_microseconds(str(amount), f"{amount * 1000 ** (3 - thousands) % 10**9:09}", scale)
    clock = amount * 10**6 // 1000**thousands
    return {"clock": clock - clock % 10**6 if is_time else clock, "minutes": 0}


@lru_cache(maxsize=4096)
def read_moment(text: str, format_: str, is_time: bool, century_start: int, scale: int) -> Reading:
    """`scale` is how many digits of a second the value's type keeps."""
    text = text.strip()
    for alternative in re.findall(r'(?:"[^"]*"|[^|])+', format_):
        is_auto = alternative.upper() == "AUTO"
        if is_auto and re.fullmatch(r"-?[0-9]{1,20}", text):
            return _from_epoch(int(text), is_time, scale)
        for each in (_AUTO_TIMES if is_time else _AUTO_TIMESTAMPS) if is_auto else [alternative]:
            pattern, fields = _reader(each)
            match = pattern.fullmatch(text)
            found = dict(zip(fields, match.groups(), strict=True)) if match else {}
            if match and (reading := _from_fields(found, century_start)):
                _require_microseconds(text, found.get("fraction", ""), scale)
                return reading
    return {"clock": None, "minutes": None}


def _element_text(moment: datetime, element: str) -> str:
    if element.startswith('"'):
        return element[1:]
    if element.startswith("FF"):
        return f"{moment:%f}000"[: int(element[2:] or 9)]
    if element.startswith("TZH"):
        offset = f"{moment:%z}" or "+0000"
        if element == "TZH":
            return offset[:3]
        return offset[:3] + element[3:-3] + offset[3:5] if moment.utcoffset() else "Z"
    if element in ("YYYY", "UUUU"):  # not every system's strftime pads it
        return f"{moment.year:04}"
    return f"{moment:%p}"[0] if element == "P" else moment.strftime(STRFTIME[element])


def write_moment(moment: datetime, format_: str) -> str:
    return "".join(_element_text(moment, element) for element in elements(format_))
