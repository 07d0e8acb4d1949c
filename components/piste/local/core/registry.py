"""Where each part of the local account adds its statements, functions and hooks."""

from collections.abc import Callable
from typing import Any, TypeVar

from piste.local.core.catalog import Entry
from piste.local.core.engine import Engine, drop_hooks, set_aside_hooks
from piste.local.core.results import Relation, Result
from piste.local.core.session import Session, Statement, statements
from piste.local.syntax.parsing import Parser
from piste.local.syntax.types import TEXT, SqlType

Handler = Callable[[Session, Parser], Result]
SystemFunction = Callable[[Session, list[Any]], Any]
TableFunction = Callable[[Session, dict[str, Any]], Result | Relation]
StageSource = Callable[[Session, str, dict[str, Any], int], Relation]
Hook = Callable[[Engine, Entry], None]
TruncateHook = Callable[[Session, Entry], None]
RefreshHook = Callable[[Session, Entry], None]
InformationView = Callable[[Session, str], Result]
Function = TypeVar("Function")


system_functions: dict[str, tuple[SystemFunction, SqlType]] = {}
table_functions: dict[str, TableFunction] = {}
information_views: dict[str, InformationView] = {}
stage_sources: list[StageSource] = []
clock_hooks: list[Callable[[Engine], None]] = []  # run each time that the clock has been moved forward
truncate_hooks: list[TruncateHook] = []
refresh_hooks: list[RefreshHook] = []  # run once a statement has refreshed a stage's directory


def _registrar(add: Callable[[Function], object]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        add(function)
        return function

    return register


def statement(*phrases: str, commits: bool = False, query_type: str | None = None) -> Callable[[Handler], Handler]:
    """Handle statements that begin with one of the phrases. DDL `commits` the open transaction first."""

    def add(run: Handler) -> None:
        for phrase in phrases:
            words = phrase.replace("DESC ", "DESCRIBE ").split()
            default = words[0] if words[0] in ("SHOW", "DESCRIBE", "USE") else "_".join(words)
            statements[" ".join(words)] = Statement(run, query_type or default, commits)

    return _registrar(add)


def system_function(name: str, returns: SqlType = TEXT) -> Callable[[SystemFunction], SystemFunction]:
    """A scalar function of constants, called once as its statement compiles."""
    return _registrar(lambda function: system_functions.update({name: (function, returns)}))


def table_function(name: str) -> Callable[[TableFunction], TableFunction]:
    return _registrar(lambda function: table_functions.update({name: function}))


def information_view(name: str) -> Callable[[InformationView], InformationView]:
    """A view of INFORMATION_SCHEMA, given the session and the database."""
    return _registrar(lambda view: information_views.update({name: view}))


def on_drop(kind: str) -> Callable[[Hook], Hook]:
    """Runs once an object is gone for good, which for one that UNDROP can restore is when its retention ends."""
    return _registrar(drop_hooks[kind].append)


def on_set_aside(kind: str) -> Callable[[Hook], Hook]:
    """Runs when an object is dropped, or its schema is, and UNDROP can restore it."""
    return _registrar(set_aside_hooks[kind].append)


on_truncate: Callable[[TruncateHook], TruncateHook] = _registrar(truncate_hooks.append)
on_refresh: Callable[[RefreshHook], RefreshHook] = _registrar(refresh_hooks.append)
stage_source: Callable[[StageSource], StageSource] = _registrar(stage_sources.append)
