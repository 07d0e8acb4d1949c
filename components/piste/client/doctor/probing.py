"""Runs the probes side by side, each in a session of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from threading import Event

from piste.client.doctor import assumptions
from piste.client.doctor.assumptions import Assumption, Scratch
from piste.client.doctor.needs import Site
from piste.client.doctor.report import Check, Report
from piste.client.statements import rows_of
from piste.connection import OpenConnection
from piste.sql.quoting import identifier, qualified

AT_ONCE = 4


def run_probes(report: Report, log_in: Callable[[], OpenConnection], site: Site, schema: str) -> None:
    """Adds each probe's outcome to the report. No probe outlives the call."""
    sessions: list[OpenConnection] = []
    stopping = Event()

    def probe(assumption: Assumption) -> str | None:
        try:
            with log_in() as connection:
                sessions.append(connection)
                if stopping.is_set():
                    return "stopped"
                rows_of(connection, f"USE WAREHOUSE {identifier(site.warehouse)}")
                rows_of(connection, f"USE SCHEMA {qualified(site.database, schema)}")
                return assumption.check(Scratch(connection, site.database, schema, site.warehouse))
        except Exception as error:  # an answer of a shape that the probe did not foresee breaks it too
            return f"{type(error).__name__}: {error}"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        try:
            running = {pool.submit(probe, assumption): assumption for assumption in assumptions.ASSUMPTIONS}
            for ended in as_completed(running):
                report.add(_check(running[ended], ended.result()))
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for session in sessions:  # which ends its statement, and fails its next
                with suppress(Exception):
                    session.close(retry=False)


def _check(assumption: Assumption, seen: str | None) -> Check:
    name = f"probe {assumption.name}"
    if seen is None:
        return Check(name, "passed")
    return Check(name, "failed", f"{seen}\nPiste assumes: {assumption.claim}", assumption.feature, quotable=True)
