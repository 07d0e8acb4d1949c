"""The processes that run Python handlers: a fork server with Snowpark loaded, and the workers it forks.

This file runs as a script and imports nothing of Piste, so that a handler's imports may bring their own `piste`.
"""

import _imp
import atexit
import builtins
import contextlib
import datetime
import decimal
import functools
import gc
import hashlib
import importlib.util
import json
import linecache
import marshal
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import traceback
import types
import zipimport
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark._internal import telemetry
from snowflake.snowpark.exceptions import SnowparkSQLException
from snowflake.snowpark.session import _remove_session

INLINE_MODULE = "_udf_code"
SNOWFLAKE_MODULE = "_snowflake"


def serve_forks(control: socket.socket, folder: Path) -> None:
    """Fork and end workers as the account asks. When the account is gone, so is every worker."""
    workers: set[int] = set()
    _share_bytecode(folder)
    gc.freeze()  # or each worker would walk Snowpark's objects, and so copy their memory
    with contextlib.suppress(ConnectionError):
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, 64, 1)
            if not request:
                break
            if descriptors:
                reply = _fork(control, descriptors[0], folder)
                workers.add(reply)
            else:
                workers.remove(int(request))
                reply = _end(int(request), folder)
            control.send(b"%d" % reply)
    for pid in workers:
        _end(pid, folder)
    shutil.rmtree(folder, ignore_errors=True)


def _share_bytecode(folder: Path) -> None:
    """Has a module in a zip compiled once for all workers. Left alone, Python compiles it twice in each."""
    compile_source = vars(zipimport)["_compile_source"]

    def compiled(path: str, source: bytes, *more: object) -> types.CodeType:
        kept = folder / hashlib.sha256(source).hexdigest()
        try:
            code: types.CodeType = marshal.loads(kept.read_bytes())
        except (OSError, EOFError):  # not there yet, or not whole
            code = compile_source(path, source, *more)
            with contextlib.suppress(OSError), kept.open("xb") as file:
                marshal.dump(code, file)
        vars(_imp)["_fix_co_filename"](code, path)
        return code

    vars(zipimport)["_compile_source"] = compiled


def _fork(control: socket.socket, descriptor: int, folder: Path) -> int:
    if pid := os.fork():
        os.close(descriptor)
        return pid
    try:
        os.setpgid(0, 0)
        control.close()
        os.set_inheritable(descriptor, False)
        Worker(folder / str(os.getpid())).serve(Connection(descriptor))
    finally:
        os._exit(0)


def _end(pid: int, folder: Path) -> int:
    for kill in (os.kill, os.killpg):  # the group holds whatever the handler started
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    shutil.rmtree(folder / str(pid), ignore_errors=True)
    return os.waitstatus_to_exitcode(status)


class Worker:
    """Loads one set of code, then answers calls of it one at a time."""

    def __init__(self, folder: Path) -> None:
        self.imports = folder / "imports"
        self.temp = folder / "tmp"
        self.imports.mkdir(parents=True)
        os.environ["TMPDIR"] = tempfile.tempdir = str(self.temp)
        sys._xoptions["snowflake_import_directory"] = f"{self.imports}/"
        sys._xoptions["snowflake_partner_attribution"] = []  # dbt's models add to it

    def serve(self, channel: Connection) -> None:
        source, files, modules = channel.recv()
        for name, content in files:
            (self.imports / name).write_bytes(content)
        paths = [str(self.imports), *(str(self.imports / name) for name, _ in files if name.endswith(".zip"))]
        sys.path[:0] = paths
        _limit_imports(modules | sys.stdlib_module_names | {SNOWFLAKE_MODULE}, paths)
        secrets = sys.modules[SNOWFLAKE_MODULE] = SnowflakeModule(SNOWFLAKE_MODULE)
        while True:
            self.temp.mkdir(exist_ok=True)
            os.chdir(self.temp)
            call = channel.recv()
            secrets.bound = call["secrets"]
            try:
                run = _runner(call["runner"]) if "runner" in call else _call
                channel.send((True, run(_handler(source, call["handler"]), call)))
            except BaseException as error:
                channel.send((False, _describe(error, call.get("runner")).replace(f"{self.imports}/", "")))
            shutil.rmtree(self.temp, ignore_errors=True)


@functools.cache
def _runner(path: str) -> Any:
    """What calls a function's handler. It is loaded by its path, as this file is."""
    spec = importlib.util.spec_from_file_location("_udf_runner", path)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.run


class SnowflakeModule(types.ModuleType):
    """`_snowflake`: the `vectorized` decorator, and the secret functions, which Snowpark's `secrets` also calls."""

    bound: dict[str, dict[str, str]]  # the properties of the running procedure's secrets, by alias

    def vectorized(self, input: type, max_batch_size: int | None = None) -> Callable[[Any], Any]:
        def mark(handler: Any) -> Any:
            handler._sf_vectorized_input, handler._sf_max_batch_size = input, max_batch_size
            return handler

        return mark

    def get_secret_type(self, alias: str) -> str:
        if alias not in self.bound:
            raise ValueError(f"Secret '{alias}' does not exist or not authorized; bind it in SECRETS.")
        return self.bound[alias]["TYPE"]

    def get_generic_secret_string(self, alias: str) -> str:
        return self._of_type(alias, "GENERIC_STRING")["SECRET_STRING"]

    def get_username_password(self, alias: str) -> types.SimpleNamespace:
        secret = self._of_type(alias, "PASSWORD")
        return types.SimpleNamespace(username=secret["USERNAME"], password=secret["PASSWORD"])

    def get_oauth_access_token(self, alias: str) -> None:
        self._of_type(alias, "OAUTH2")  # which no local secret has

    def get_cloud_provider_token(self, alias: str) -> None:
        self._of_type(alias, "CLOUD_PROVIDER_TOKEN")

    def _of_type(self, alias: str, wanted: str) -> dict[str, str]:
        if (found := self.get_secret_type(alias)) != wanted:
            raise ValueError(f"Secret '{alias}' has the type {found}, not {wanted}.")
        return self.bound[alias]


def _limit_imports(allowed: frozenset[str], paths: list[str]) -> None:
    """Keeps a handler to its PACKAGES and IMPORTS, as in Snowflake, whatever else is installed here."""
    original, find_spec = builtins.__import__, importlib.util.find_spec

    def is_hidden(top: str, importer: dict[str, Any]) -> bool:
        by_handler = importer.get("__name__") == INLINE_MODULE or str(importer.get("__file__")).startswith(paths[0])
        return by_handler and top not in allowed and not PathFinder.find_spec(top, paths)

    def limited(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if not level and is_hidden(top := name.partition(".")[0], globals or {}):
            raise ModuleNotFoundError(f"No module named {top!r}: it is in neither PACKAGES nor IMPORTS", name=top)
        return original(name, globals, locals, fromlist, level)

    def find_allowed(name: str, package: str | None = None) -> Any:
        """Code such as dbt's asks whether a module is there before it imports it."""
        top = name.partition(".")[0]
        return None if top and is_hidden(top, sys._getframe(1).f_globals) else find_spec(name, package)

    builtins.__import__, importlib.util.find_spec = limited, find_allowed


def _handler(source: str | None, handler: str) -> Callable[..., object]:
    module, _, name = handler.rpartition(".")
    if not module and source is not None and INLINE_MODULE not in sys.modules:
        filename = f"{INLINE_MODULE}.py"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        inline = sys.modules[INLINE_MODULE] = types.ModuleType(INLINE_MODULE)
        try:
            exec(compile(source, filename, "exec"), vars(inline))
        except BaseException:
            del sys.modules[INLINE_MODULE]
            raise
    function: Callable[..., object] = getattr(importlib.import_module(module or INLINE_MODULE), name)
    return function


def _call(handler: Callable[..., object], call: dict[str, Any]) -> object:
    with _lent_session(call["login"]) as session:
        session.sql = _without_transfers(session.sql)  # type: ignore[method-assign]
        return _returned(handler(session, *call["arguments"]), call["returns"], session)


@contextlib.contextmanager
def _lent_session(login: dict[str, Any]) -> Iterator[Session]:
    """A session for one call. This is the only use of the private parts of Snowpark and the connector."""
    telemetry.PS_UTIL_AVAILABLE = False  # or each statement reads the machine's counters, for a report never sent
    session = Session.builder.configs(login | {"log_imported_packages_in_telemetry": False}).create()
    try:
        yield session
    finally:
        # The account withdraws the login itself when the call ends, which saves the two requests of Session.close().
        atexit.unregister(session._close_at_exit)
        atexit.unregister(session.connection._close_at_exit)
        _remove_session(session)
        if rest := session.connection.rest:
            rest.close()
        session.connection._rest = None


def _without_transfers(sql: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    """Refuses PUT and GET as text. Only here can they be told from those that `session.file` sends."""

    def checked(query: str, *args: Any, **options: Any) -> DataFrame:
        if transfer := re.match(r"\s*(PUT|GET)\s", query, re.IGNORECASE):
            raise SnowparkSQLException(f"Unsupported statement type '{transfer[1].upper()}_FILES'. Use session.file.")
        return sql(query, *args, **options)

    return checked


def _returned(value: object, returns: str, session: Session) -> object:
    """The handler's value as plain data: the account never unpickles a class of the user's."""
    if returns == "TABLE":
        if not isinstance(value, DataFrame):
            raise TypeError(f"a procedure that RETURNS TABLE must return a DataFrame, got {type(value).__name__}")
        with session.query_history() as history:
            value.collect()
        return history.queries[-1 - len(value.queries["post_actions"])].query_id
    if value is None:
        return None
    if returns in ("VARIANT", "OBJECT", "ARRAY"):
        return json.dumps(value, default=str)
    plain = (bool, int, float, bytes, decimal.Decimal, datetime.datetime, datetime.date, datetime.time)
    return value if returns != "VARCHAR" and type(value) in plain else f"{value!s}"


def _describe(error: BaseException, runner: str | None) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if frame.filename not in (__file__, runner) and "importlib" not in frame.filename
    ]
    return "".join(report.format())


if __name__ == "__main__":
    serve_forks(socket.socket(fileno=int(sys.argv[1])), Path(tempfile.mkdtemp(prefix="piste-workers-")))
    os._exit(0)
