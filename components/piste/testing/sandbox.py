"""One test's account, and what the test can do to it."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from pulumi import RunError
from pulumi.config import ConfigMissingError
from pulumi.runtime import Mocks
from snowflake.connector import SnowflakeConnection

from piste.client import ClientError, DeployedDataset, DeployedPipeline, RunResult
from piste.client.statements import rows_of
from piste.contract.audit import FAILED
from piste.declare.pipelines.steps import Step
from piste.local.core.engine import DATABASE, WAREHOUSE
from piste.local.errors import AccountError
from piste.resources.pipelines.pipeline import Pipeline
from piste.sql.quoting import identifier
from piste.testing import deploying, tables
from piste.testing.accounts import Accounts, Served, isolated
from piste.testing.comparing import compare, describe
from piste.testing.inserting import Columns, insert
from piste.testing.messages import Message, read_messages
from piste.testing.outcomes import Reject, RunFailed, errors_of, hints, read_rejects, triggered_failure
from piste.testing.project import LOCAL_STACK, Project
from piste.testing.recording import Recording, record
from piste.testing.stack import State
from piste.testing.tables import GivenRow
from piste.wording import nearest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def plainly(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hides Piste's and Pulumi's frames: pytest shows the test's line, the program's if it raised, and the message."""

    @wraps(method)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        __tracebackhide__ = True
        try:
            return method(*arguments, **options)
        except Exception as error:
            program, worded = error.__traceback__, isinstance(error, ClientError | RunError | AssertionError)
            while program and program.tb_frame.f_code.co_name != "<module>":
                program = program.tb_next
            if not (program or worded):
                raise
            if program and isinstance(error, RunError):
                program.tb_next = None
            raise error.with_traceback(program) from (None if worded else error.__cause__)

    return call


class Sandbox:
    """The fixture `piste`. Relative paths start at the Pulumi project above the test, or else at pytest's root."""

    def __init__(self, accounts: Accounts, test_folder: Path, root: Path) -> None:
        self._accounts = accounts
        self._root = (Project.folder_above(test_folder) or root).resolve()
        self._serving: Served | None = None
        self._deploys: list[Recording] = []
        self._states: dict[tuple[str, str], State] = {}  # by project and stack
        self._projects_of_steps: dict[str, str] = {}  # by the name of each pipeline that was given as steps
        self._hints: list[str] = []

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(isolated())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def connection(self) -> SnowflakeConnection:
        """An administrator's, in the database of the first pipeline."""
        return self._served.connection

    @plainly
    def deploy(
        self,
        steps: Sequence[Step] | None = None,
        *,
        project: Path | str = ".",
        stack: str = LOCAL_STACK,
        config: Mapping[str, Any] | None = None,
        setup: Path | str | None = None,
        now: datetime | str | None = None,
        mocks: Mocks | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Deploys the project's program, or else `steps` as a `Pipeline` with these options. Gives the stack's outputs.

        `config` overrides the stack's, `setup` is SQL that runs first, and `now` sets the account's clock. `mocks`
        stand in for providers other than Piste's and Snowflake's. A stack that the test has deployed is updated.
        """
        recording = self._record(steps, project, stack, config, mocks, options)
        script = (self._root / setup).read_text("utf-8-sig") if isinstance(setup, Path) else setup
        moment, prepare = None if now is None else _moment(now), partial(deploying.deploy, recording, script)
        key = recording.project, recording.stack
        if self._serving is None:
            snapshot = self._accounts.snapshot((recording.digest(), script), moment, prepare)
            self._serving = self._stack.enter_context(self._accounts.serve(snapshot))
            self._states[key] = dict(snapshot.state)
        elif moment:
            raise ClientError("now= sets the clock of a new account, so call deploy() first; later, use advance()")
        else:
            prepare(self._serving, self._states.setdefault(key, {}))
        self._deploys = [*(each for each in self._deploys if (each.project, each.stack) != key), recording]
        if database := recording.database:
            rows_of(self.connection, f"USE DATABASE {identifier(database)}")
        return recording.outputs

    @plainly
    def put(
        self, *files: Path | str | Mapping[str, str | bytes], landing: bool = False, pipeline: str | None = None
    ) -> None:
        """Uploads files, folders, and dicts of names and contents, as `piste put` does."""
        if not files or not all(isinstance(file, Path | str | Mapping) and file for file in files):
            raise ClientError('put() takes paths, or dicts such as {"a.csv": "id\\n1"}; spread a list with *')
        with tempfile.TemporaryDirectory(prefix="piste-files-") as scratch:
            paths = [
                _written(file, Path(scratch, str(number))) if isinstance(file, Mapping) else self._root / file
                for number, file in enumerate(files)
            ]
            self.pipeline(pipeline).put(*paths, landing=landing)

    @plainly
    def insert(self, table: str, rows: Iterable[GivenRow], *, columns: Columns | None = None) -> None:
        """Adds dicts or tuples to a table. A missing one is made, with the types in `columns` or of the values."""
        insert(self.connection, table, rows, columns, [it for deploy in self._deploys for it in deploy.resources])

    @plainly
    def run(self, *steps: str, pipeline: str | None = None, **options: Any) -> RunResult:
        """Runs the steps named, or all, with the options of `DeployedPipeline.start`. Raises RunFailed."""
        if not all(isinstance(step, str) for step in steps):
            raise ClientError('run() takes the names of steps, as in run("raw.orders"); spread a list with *')
        deployed = self.pipeline(pipeline)
        run = deployed.start(steps=steps, **options)
        self._served.wait_until_idle()
        result = run.result()
        self._hints = hints(result)
        if result.outcome == FAILED:
            raise RunFailed(deployed.handle.name, errors_of(result.failures), result)
        return result

    @plainly
    def advance(self, to: timedelta | datetime | str = timedelta(0)) -> None:
        """Moves the clock by a length or to a time. Only then do triggers start runs; one that fails fails the test."""
        clock, self._hints = self._served.account.clock, []
        try:
            ran = clock.advance(to) if isinstance(to, timedelta) else clock.advance_to(_moment(to))
        except AccountError as error:
            raise ClientError(str(error)) from None
        if failed := next((run for run in ran if run.state == "FAILED"), None):
            raise triggered_failure(failed, map(self.pipeline, self._pipelines))

    @plainly
    def sql(self, text: str, parameters: Mapping[str, Any] | Sequence[Any] | None = None) -> list[dict[str, Any]]:
        """Runs a statement or a script, and gives the last result. `parameters` fill `%(name)s` or `%s`."""
        return tables.execute(self.connection, text, parameters).dicts()

    @plainly
    def rows(self, table: str) -> list[dict[str, Any]]:
        """A table's rows, sorted by its columns."""
        return tables.in_order(tables.read(self.connection, table)).dicts()

    @plainly
    def assert_rows(
        self,
        table: str,
        expected: Iterable[GivenRow] | str,
        *,
        columns: Sequence[str] | None = None,
        key: str | Sequence[str] = (),
        ordered: bool = False,
    ) -> None:
        """Compares a table or a query with dicts, tuples, or another table or query.

        Only `columns` count, or else those that the dicts name. `key` says which rows to show as one that changed.
        """
        if isinstance(expected, str):
            other = tables.read(self.connection, expected)
            expected = [dict(zip(map(identifier, other.names), row, strict=True)) for row in other.rows]
        try:
            actual = tables.read(self.connection, table)
        except ClientError as error:
            raise ClientError("\n".join([str(error), *self._hints])) from None
        chosen = [columns] if isinstance(columns, str) else columns
        if difference := compare(table, actual, expected, chosen, [key] if isinstance(key, str) else key, ordered):
            raise AssertionError("\n".join([describe(table, difference), *self._hints]))

    @plainly
    def rejects(self, pipeline: str | None = None) -> list[Reject]:
        """The rows and files that loads have rejected, by file and line."""
        return read_rejects(self.pipeline(pipeline))

    @plainly
    def messages(self) -> list[Message]:
        """The emails and webhook messages that would have been sent, the oldest first."""
        return read_messages(self._served.account.engine)

    @plainly
    def pipeline(self, name: str | None = None) -> DeployedPipeline:
        """The client, for backfills, retries, status and the rest. The only pipeline needs no name."""
        return DeployedPipeline(self._one_of("pipeline", name, self._pipelines), self.connection)

    @plainly
    def dataset(self, name: str | None = None, **options: Any) -> DeployedDataset:
        """The client, for transactions and nested queries."""
        handles = {key: handle for deploy in self._deploys for key, handle in deploy.datasets.items()}
        return DeployedDataset(self._one_of("dataset", name, handles), self.connection, **options)

    @property
    def _pipelines(self) -> dict[str, Any]:
        return {name: handle for deploy in self._deploys for name, handle in deploy.pipelines.items()}

    @property
    def _served(self) -> Served:
        if self._serving is None:
            self._serving = self._stack.enter_context(self._accounts.serve())
        return self._serving

    def _record(
        self,
        steps: Sequence[Step] | None,
        folder: Path | str,
        stack: str,
        config: Mapping[str, Any] | None,
        mocks: Mocks | None,
        options: dict[str, Any],
    ) -> Recording:
        stacks = {(deploy.project, deploy.stack): deploy.outputs for deploy in self._deploys}
        if steps is not None:
            if config or folder != ".":
                raise ClientError("config= and project= are for a program; with steps, pass a Pipeline's arguments")
            options = {"name": "test", "database": DATABASE, "warehouse": WAREHOUSE} | options
            name, projects = options["name"], self._projects_of_steps
            projects.setdefault(name, projects.get(options.get("renamed_from", name), name))
            return record(lambda: Pipeline(steps=steps, **options), projects[name], stack)
        if options:
            raise ClientError(f"{next(iter(options))}= is for a list of steps; a program takes config={{...}}")
        project = Project.read((self._root / folder).resolve())
        values = project.config(stack, config)
        try:
            with project.entered():
                return record(project.run, project.name, stack, values, root=project.folder, stacks=stacks, mocks=mocks)
        except ConfigMissingError as error:
            raise ClientError(
                f"the program needs the config {error.key}, which stack {stack!r} lacks or has encrypted; "
                f"pass config={{{error.key!r}: ...}}"
            ) from None

    def _one_of(self, kind: str, name: str | None, handles: Mapping[str, Any]) -> Any:
        if not handles:
            raise ClientError(f"the program has no {kind}" if self._deploys else "call piste.deploy() first")
        names = ", ".join(sorted(handles))
        if name is None and len(handles) > 1:
            raise ClientError(f"there are several: {names}; name the {kind}, as in {kind}={min(handles)!r}")
        if name is not None and name not in handles:
            raise ClientError(f"there is no {kind} {name!r}{nearest(name, handles) or f'; there are {names}'}")
        return handles[name or min(handles)]


def _written(files: Mapping[str, str | bytes], folder: Path) -> Path:
    for name, content in files.items():
        if Path(name).is_absolute() or not name or any(part.startswith(".") for part in name.split("/")):
            raise ClientError(f"cannot upload content as {name!r}; use a name such as orders.csv or eu/orders.csv")
        if not isinstance(content, str | bytes):
            raise ClientError(f"the content of {name!r} should be text or bytes, got a {type(content).__name__}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def _moment(given: datetime | str) -> datetime:
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        raise ClientError(f"{given!r} is not a time such as '2030-03-09T12:00'") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
