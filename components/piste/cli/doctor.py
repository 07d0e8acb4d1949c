"""`piste doctor`."""

import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from piste.cli import environment
from piste.cli.arguments import Output, OutputFormat, StackName
from piste.cli.reports import EXIT_ATTENTION, EXIT_FAILED, explain, reporting
from piste.cli.terminal import agrees, note, say, warn, working
from piste.client.errors import ClientError
from piste.sql.quoting import identifier, qualified, single_name
from piste.wording import counted

if TYPE_CHECKING:
    from piste.client.doctor.examination import Examination
    from piste.client.doctor.needs import Site
    from piste.client.doctor.report import Check, Report
    from piste.connection import OpenConnection

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}
_EXIT_CODES = {"passed": 0, "failed": EXIT_FAILED, "incomplete": EXIT_ATTENTION}
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def doctor(
    stack: StackName = None,
    database: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the scratch schema goes; by default the stack's.")
    ] = None,
    warehouse: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the trial runs on; by default the stack's.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run the trial without asking.")] = False,
    output: OutputFormat = Output.TEXT,
) -> None:
    """Check the login, the tools and the privileges, then try Piste in a scratch schema.

    The exit code is 0 if all passed, 1 if any check failed, and 3 if none did but some were skipped. The JSON report
    holds no secret, name or path.
    """
    from piste.client.doctor.examination import Examination
    from piste.client.doctor.report import Report
    from piste.client.doctor.tools import installed_versions

    place = _stored(database, "--database"), _stored(warehouse, "--warehouse")
    report = Report(_show, versions=installed_versions())
    with reporting(output) as publish, _stopping_once():
        try:
            with ExitStack() as sessions:
                pulumi = environment.pulumi_program()
                examination = Examination(report, pulumi, sessions)
                if _examine(examination, stack, *place):
                    _try_out(report, examination, pulumi, yes)
            report.finished = True
        finally:
            publish(report.document())  # or an error's own text would take its place
        _conclude(report)
    raise typer.Exit(_EXIT_CODES[report.outcome])


def _examine(examination: "Examination", stack: str | None, database: str | None, warehouse: str | None) -> bool:
    """Spinners would hide the prompts of a login."""
    note(("Checking the tools, the stack and the account. This changes nothing.", "dim"))
    if not (examination.check_tools_and_stack(stack) and examination.check_login()):
        return False
    examination.choose_site(database, warehouse)
    examination.check_privileges()
    examination.check_warehouses()
    return True


def _try_out(report: "Report", examination: "Examination", pulumi: Path, yes: bool) -> None:
    from piste.client.doctor import assumptions
    from piste.client.doctor.probing import run_probes
    from piste.client.doctor.report import Check
    from piste.client.doctor.scratch_schemas import new_name, scratch_schema
    from piste.client.statements import rows_of

    if examination.obstacle or not (site := examination.site):
        report.add(Check("trial", "skipped", examination.obstacle))
        return
    connection, schema = examination.session(site.role), new_name()
    _offer_to_drop_leftovers(connection, site.database, yes)
    address, probes = qualified(site.database, schema), counted(len(assumptions.ASSUMPTIONS), "probe")
    say(
        f"\nThe trial creates the schema {address} as the role {identifier(site.role)}, with small tables, stages, "
        f"streams, procedures and tasks in it. It runs {probes} and a pipeline of two steps on the warehouse "
        f"{identifier(site.warehouse)}, for some minutes, and then drops the schema. No stack of yours is touched."
    )
    if not (yes or agrees("Run the trial?")):
        why = "you declined" if sys.stdin.isatty() else "with no terminal to ask on, only the read-only checks ran"
        report.add(Check("trial", "skipped", f"{why}; pass --yes to run it"))
        return
    try:
        with scratch_schema(report, connection, address):
            rows_of(connection, f"USE WAREHOUSE {identifier(site.warehouse)}")
            note((f"Running {probes}", "dim"))
            run_probes(report, partial(examination.log_in, site.role), site, schema)
            note(("Trying a pipeline of two steps in the scratch schema", "dim"))
            _try_pipeline(report, examination, site, schema, pulumi)
    except ClientError as error:
        report.add(Check("trial", "failed", str(error), quotable=True))


def _try_pipeline(report: "Report", examination: "Examination", site: "Site", schema: str, pulumi: Path) -> None:
    from piste.client.doctor.report import Check
    from piste.client.doctor.trial import Trial
    from piste.connection.settings import as_variables

    with tempfile.TemporaryDirectory(prefix="piste-doctor-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        # Its other switches would turn off logins that need the cloud's metadata.
        backend = {name: value for name, value in environment.file_backend(folder).items() if "PULUMI" in name}
        variables = {**environment.tools(pulumi), **backend, **as_variables(examination.settings)}
        trial, failed = Trial(examination.session(site.role), site, schema, pulumi, folder, variables), ""
        for name, (feature, stage) in trial.stages.items():
            if failed:
                report.add(Check(name, "skipped", f"the {failed} failed"))
                continue
            try:
                with working(f"The trial pipeline: {name}"):
                    stage()
            except Exception as error:
                failed = name
                report.add(Check(name, "failed", explain(error), feature, quotable=True))
            else:
                report.add(Check(name, "passed"))


def _offer_to_drop_leftovers(connection: "OpenConnection", database: str, yes: bool) -> None:
    """`--yes` does not answer for a recent one, since two doctors may be at work at once."""
    from piste.client.doctor.scratch_schemas import drop_statement, leftovers
    from piste.client.statements import rows_of

    for left in leftovers(connection, database):
        doubt = ", or one that is still at work made it" if left.may_be_in_use else ""
        warn(f"an earlier doctor left the schema {left.name}{doubt}")
        if not (not left.may_be_in_use if yes else agrees("Drop it?")):
            note(f"To remove it, run: {drop_statement(left.name)};")
            continue
        try:
            rows_of(connection, drop_statement(left.name))
            note(f"Dropped {left.name}")
        except ClientError as error:
            warn(str(error))


def _show(check: "Check") -> None:
    affects = f"\nThis affects: {check.feature}" if check.feature else ""
    detail = f": {check.detail}{affects}".replace("\n", "\n         ") if check.detail else ""
    say((f"{check.outcome:<9}", _STYLES[check.outcome]), (check.name, "bold"), detail)


def _conclude(report: "Report") -> None:
    from piste.client.doctor.privileges import statements

    if report.missing:
        say("\nHave an administrator run these, then run `piste doctor` again:\n")
        say("\n".join(statements(report.missing)))
    outcomes = [check.outcome for check in report.checks]
    say("\n" + ", ".join(f"{outcomes.count(each)} {each}" for each in _STYLES if each in outcomes) + ".")


@contextmanager
def _stopping_once() -> Iterator[None]:
    """Has every way of asking the command to stop act as Ctrl-C, and lets no second one cut the clean-up short."""

    def stop(*_: object) -> None:
        for number in before:
            signal.signal(number, lambda *_: None)  # unlike SIG_IGN, child processes do not inherit it
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stored(name: str | None, option: str) -> str | None:
    try:
        return None if name is None else single_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None
