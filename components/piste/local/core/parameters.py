"""Session parameters: those that the local account honours, and their defaults."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from piste.local.errors import compilation, unsupported
from piste.local.syntax.in_force import in_force as in_force

DEFAULTS: dict[str, Any] = {
    "AUTOCOMMIT": True,
    "BINARY_INPUT_FORMAT": "HEX",
    "BINARY_OUTPUT_FORMAT": "HEX",
    "DATE_INPUT_FORMAT": "AUTO",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "ERROR_ON_NONDETERMINISTIC_MERGE": True,
    "ERROR_ON_NONDETERMINISTIC_UPDATE": False,
    "LOCK_TIMEOUT": 43_200,
    "MULTI_STATEMENT_COUNT": 1,
    "QUERY_TAG": "",
    "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS": 0,  # no statement is ever queued here
    "STATEMENT_TIMEOUT_IN_SECONDS": 172_800,
    "TIME_INPUT_FORMAT": "AUTO",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_LTZ_OUTPUT_FORMAT": "",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3",
    "TIMESTAMP_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
    "TIMESTAMP_TYPE_MAPPING": "TIMESTAMP_NTZ",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "",
    "TIMEZONE": "America/Los_Angeles",
    "TRANSACTION_ABORT_ON_ERROR": False,
    "TWO_DIGIT_CENTURY_START": 1970,
    "USE_CACHED_RESULT": True,
    "WEEK_OF_YEAR_POLICY": 0,
    "WEEK_START": 0,
}
# These can be set, but only to Snowflake's default.
_FIXED: dict[str, Any] = {
    "FEATURE_INTERVAL_TYPES": "ENABLED",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
}
DEFAULTS |= _FIXED
REPOSITORY = "DEFAULT_PYTHON_ARTIFACT_REPOSITORY"  # of an account, database or schema, and never of a session
PYPI = "SNOWFLAKE.SNOWPARK.PYPI_SHARED_REPOSITORY"
ANACONDA = "SNOWFLAKE.SNOWPARK.ANACONDA_SHARED_REPOSITORY"
_CHOICES = {
    "BINARY_INPUT_FORMAT": ("HEX", "BASE64", "UTF8", "UTF-8"),
    "BINARY_OUTPUT_FORMAT": ("HEX", "BASE64"),
    "TIMESTAMP_TYPE_MAPPING": ("TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"),
}
_RANGES = {"TWO_DIGIT_CENTURY_START": range(1900, 2101), "WEEK_OF_YEAR_POLICY": range(2), "WEEK_START": range(8)}
timezones = cache(available_timezones)


def setting(name: str) -> Any:
    return in_force.get(DEFAULTS)[name]


def input_format(kind: str) -> str | None:
    """How text becomes a BINARY, a DATE, a TIME or a timestamp. None stands for AUTO."""
    format_: str = in_force.get(DEFAULTS)[f"{kind.partition('_')[0]}_INPUT_FORMAT"]
    return None if format_.upper() == "AUTO" else format_


def output_format(kind: str) -> str:
    values = in_force.get(DEFAULTS)
    return str(values[f"{kind}_OUTPUT_FORMAT"] or values["TIMESTAMP_OUTPUT_FORMAT"])


def repository(name: object) -> str:
    if str(name).upper() not in (PYPI, ANACONDA):
        raise compilation(f"Artifact repository '{name}' does not exist or not authorized.", 2003, "02000")
    return str(name).upper()


def of_login(values: Mapping[str, Any]) -> dict[str, Any]:
    """As `checked`. Some drivers send each value as text."""

    def typed(value: Any, default: Any) -> Any:
        if isinstance(value, str) and isinstance(default, bool):
            return {"true": True, "false": False}.get(value.lower(), value)
        return int(value) if isinstance(value, str) and isinstance(default, int) and value.isdecimal() else value

    return checked({name.upper(): typed(value, DEFAULTS.get(name.upper())) for name, value in values.items()})


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, if the local account honours them all. Those that only steer the client pass as they are."""
    for name, value in values.items():
        if name.startswith(("CLIENT_", "PYTHON_", "JS_", "DISABLE_OCSP_")) or (
            name in _FIXED and value == _FIXED[name]
        ):
            continue
        if name not in DEFAULTS or name in _FIXED:
            raise unsupported(f"the session parameter {name} = {value}")
        is_unknown = name in _CHOICES and str(value).upper() not in _CHOICES[name]
        if (
            is_unknown
            or (name in _RANGES and value not in _RANGES[name])
            or not isinstance(value, type(DEFAULTS[name]))
            or (name == "TIMEZONE" and value not in timezones())
        ):
            raise compilation(f"invalid value [{value}] for parameter '{name}'", 1008, "22023")
    return dict(values)
