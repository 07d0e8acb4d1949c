"""A local account, served from this process."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Self

# Importing a feature registers its statements and functions.
from piste.local import (
    access,
    files,
    materialized,
    notifications,
    procedures,
    scripting,
    statements,
    streams,
    tasks,
    time_travel,
    udfs,
)
from piste.local.access.roles import add_system_roles
from piste.local.core.engine import WAREHOUSE, Engine
from piste.local.core.folder import Folder, connection_parameters
from piste.local.core.formats.service import serve_formats
from piste.local.core.notification_log import keep_notifications
from piste.local.core.storage import drop_orphaned_rows
from piste.local.core.variants.functions import serve_variant_functions
from piste.local.files.copy_reports import keep_copy_jobs
from piste.local.files.directory import keep_directories
from piste.local.files.load_history import keep_load_history
from piste.local.files.locations import keep_files
from piste.local.hosting.protocol import Protocol
from piste.local.hosting.server import serve
from piste.local.javascript.runner import run_javascript_workers
from piste.local.materialized.refresh import refresh_on_schedule
from piste.local.procedures.python import run_python_workers
from piste.local.statements.users import add_built_in_user
from piste.local.streams.changes import watch_sources
from piste.local.tasks.scheduler import run_scheduler
from piste.local.tasks.travel import MovableClock
from piste.local.time_travel.expiry import expire_at_start, start_history
from piste.local.udfs.javascript import serve_javascript_calls
from piste.local.udfs.python import serve_python_calls

FEATURES = (
    access,
    files,
    materialized,
    notifications,
    procedures,
    scripting,
    statements,
    streams,
    tasks,
    time_travel,
    udfs,
)
SERVICES = (  # in the order in which they start
    start_history,
    drop_orphaned_rows,
    watch_sources,
    add_built_in_user,
    add_system_roles,
    keep_copy_jobs,
    keep_files,
    keep_load_history,
    keep_directories,
    run_javascript_workers,
    run_python_workers,
    serve_formats,
    serve_javascript_calls,
    serve_variant_functions,
    serve_python_calls,
    refresh_on_schedule,
    keep_notifications,
    run_scheduler,  # after the others, and so stopped before them: a task may use any of the others
    expire_at_start,
)


class LocalAccount:
    """Serves the account kept in `folder` on a loopback port, for the length of a `with` block.

    Without `triggers`, schedules and streams start runs only while the clock is being moved. `resume_at` sets the
    clock before anything reads it, as if no time had passed since the folder was last served.

    `profile` is `"standard"`, like an account made today, or `"locked-down"`. A folder keeps the one it was made with.
    """

    warehouse = WAREHOUSE

    def __init__(
        self,
        folder: Path | str,
        background: bool = False,
        *,
        triggers: bool = True,
        profile: str | None = None,
        resume_at: datetime | None = None,
    ) -> None:
        self._folder, self._profile = Folder(folder), profile
        self._background, self._triggers, self._resume_at = background, triggers, resume_at

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._folder.hold())
            settings = self._folder.settings(self._profile)
            self._folder.save(settings)  # from here on, an earlier release would misread the folder
            self.engine = Engine(self._folder.path, self._triggers, settings["profile"])
            if self._resume_at:
                self.engine.clock.jump(self._resume_at)
            self.engine.address = connection_parameters(settings)
            serving = stack.enter_context(ExitStack())  # closed after the engine, whose procedures need the server
            stack.callback(self.engine.close)
            settings["port"] = serving.enter_context(serve(Protocol(self.engine), settings["port"]))
            self.engine.address = connection_parameters(settings)
            self._folder.save(settings)
            self.engine.start_services(SERVICES)
            self.clock = MovableClock(self.engine)
            self._folder.announce(self._background)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def connection_parameters(self) -> dict[str, Any]:
        """Keyword arguments for `snowflake.connector.connect`."""
        return dict(self.engine.address)
