"""What the runtime assumes of the sandbox in which a Python procedure runs."""

from collections.abc import Sequence

from piste.client.doctor.assumptions.assumption import Assumption, expect
from piste.client.doctor.assumptions.scratch import Scratch
from piste.contract.policy_sources import sent_in_session
from piste.sql.quoting import block_literal, literals

_ZONES = """\
from datetime import datetime
from zoneinfo import ZoneInfo

def main(session):
    return datetime(2030, 7, 1, tzinfo=ZoneInfo("Europe/Zurich")).strftime("%z")
"""
_BINDS = """\
def main(session):
    return "".join(session.sql(sql, params=["it's"]).collect()[0][0] for sql in ("SELECT ?", {call!r}))
"""
_HISTORY = """\
def main(session):
    session.sql("BEGIN EXECUTE IMMEDIATE 'SELECT 4' || '2'; END").collect()
    return str("SELECT 42" in [row[0] for row in session.sql({asked!r}).collect()])
"""


def _returned_by(scratch: Scratch, name: str, code: str, packages: Sequence[str] = ()) -> object:
    scratch.sql(
        f"CREATE PROCEDURE {scratch.name(name)}() RETURNS VARCHAR LANGUAGE PYTHON RUNTIME_VERSION = '3.11' "
        f"PACKAGES = ({literals(['snowflake-snowpark-python', *packages])}) HANDLER = 'main' "
        f"EXECUTE AS CALLER AS {block_literal(code)}"
    )
    return scratch.value(f"CALL {scratch.name(name)}()")


def _time_zones(scratch: Scratch) -> None:
    expect("Zurich's offset in July", _returned_by(scratch, "TIME_ZONES", _ZONES, ["tzdata"]), "+0200")


def _described_packages(scratch: Scratch) -> None:
    _returned_by(scratch, "DESCRIBED_PACKAGES", "def main(session):\n    return ''\n")
    rows = scratch.sql(f"DESCRIBE PROCEDURE {scratch.name('DESCRIBED_PACKAGES')}()")
    listed = [row["value"] for row in rows if row["property"] in ("packages", "artifact_repository_packages")]
    expect("whether its package is listed", "snowflake-snowpark-python" in str(listed), True)


def _binds(scratch: Scratch) -> None:
    echo = scratch.name("BINDS_ECHO")
    scratch.sql(f"CREATE PROCEDURE {echo}(GIVEN VARCHAR) RETURNS VARCHAR LANGUAGE SQL AS $$BEGIN RETURN GIVEN; END$$")
    returned = _returned_by(scratch, "BINDS_CALLER", _BINDS.format(call=f"CALL {echo}(?)"))
    expect("a value bound in a SELECT and in a CALL", returned, "it's" * 2)


def _own_history(scratch: Scratch) -> None:
    code = _HISTORY.format(asked=sent_in_session((scratch.database,)))
    expect("whether it lists what a script sent", _returned_by(scratch, "OWN_HISTORY", code), "True")


ASSUMPTIONS = (
    Assumption(
        "time-zones-package",
        "The account's source of Python packages has tzdata, and a procedure that lists it knows the time zones.",
        "every pipeline",
        _time_zones,
    ),
    Assumption(
        "described-packages",
        "DESCRIBE PROCEDURE lists its packages as packages or artifact_repository_packages, whatever their source.",
        "refreshing procedures without a false change",
        _described_packages,
    ),
    Assumption(
        "binds-in-procedures",
        "A Python procedure can bind values in its statements, CALL included.",
        "SQL that names a run's values, such as :window_start, and a dataset's transactions",
        _binds,
    ),
    Assumption(
        "history-in-procedures",
        "A procedure with its caller's rights finds what its scripts have sent in its session's query history.",
        "withholding values that a script reads from a share or another role's view by a computed name",
        _own_history,
    ),
)
