"""A project's files, and what holds for all of it: settings, and the variables in its Jinja."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError
from jinja2.sandbox import SandboxedEnvironment

from piste.declare.parsing import MAX_SQL_BYTES
from piste.importers.files import read_text, read_yaml
from piste.importers.folders import files_in
from piste.importers.problems import Problems
from piste.importers.starlake.access import Access
from piste.importers.starlake.dialects import DIALECTS, connection_of, translated, with_stored_names
from piste.importers.starlake.schedules import Schedules
from piste.importers.starlake.settings import Entry, Settings
from piste.wording import nearest

YAML = ".sl.yml"
CONFIG = f"_config{YAML}"

# Where and how Starlake itself runs, which Piste takes over.
_OF_STARLAKE = """
    connections connectionRef loadConnectionRef transformConnectionRef database loader audit datasets incoming root
    area lock spark sparkScheduling hadoop jdbcEngines http tenant version validateOnLoad maxParCopy maxParTask
    defaultWriteFormat defaultRejectedWriteFormat defaultAuditWriteFormat createSchemaIfNotExists autoExportSchema
    duckdbMode duckdbPath duckdbExtensions maxInteractiveRecords sessionDurationServe tests testCsvNullString
"""
MAX_VARIABLE_DEPTH = 20
_EARLY_FOLDERS = {"load": "domains", "transform": "jobs"}

_DOLLAR = re.compile(r"\$\{\s*(\w+)\s*\}")
_VARIABLE = re.compile(_DOLLAR.pattern + r"|\{\{\s*(\w+)\s*\}\}")
_WINDOW = re.compile(r"('?)\{\{\s*sl_(start|end)_date\s*\}\}\1")
_HIDDEN = re.compile("\ue000(\\w+)\ue001")  # a variable, in signs that mean nothing to YAML


class Templates:
    """Fills in a project's templates. `variables` may use each other, and `macros` holds each macro file's text."""

    def __init__(self, variables: Mapping[str, str], macros: Mapping[str, str], problems: Problems) -> None:
        self._written, self._macros, self._problems = variables, macros, problems
        self._values: dict[str, str] = {}
        self._jinja = SandboxedEnvironment(undefined=StrictUndefined, extensions=["jinja2.ext.do"])

    def render(self, text: str) -> str:
        """Raises ValueError."""
        if "{" not in text:
            return text
        text = _WINDOW.sub(lambda found: f":window_{found[2]}", text)
        text = _DOLLAR.sub(lambda found: self._value(found[1]), text)
        if "{%" not in text and "{#" not in text and "{{" not in _VARIABLE.sub("", text):
            return _VARIABLE.sub(lambda found: self._value(found[1] or found[2]), text)
        try:
            return self._jinja.from_string(text).render(self._names)
        except Exception as error:  # a template can raise whatever Python can
            raise _explained(error) from None

    def fill_known(self, text: str) -> str:
        """Fills in the variables that have a value, and leaves the rest of the text as it is."""

        def value(found: re.Match[str]) -> str:
            try:
                return self._value(found[1] or found[2])
            except ValueError:
                return found[0]

        return _VARIABLE.sub(value, text)

    def defines(self, name: str) -> bool:
        return name in self._names

    def _value(self, name: str, depth: int = 0) -> str:
        if name not in self._written:
            raise ValueError(f"uses the variable {name}, which has no value; set it in env.sl.yml or in variables=")
        if depth > MAX_VARIABLE_DEPTH:
            raise ValueError(f"uses the variable {name}, which is defined by itself; give it a value")
        if name not in self._values:
            value = _VARIABLE.sub(lambda found: self._value(found[1] or found[2], depth + 1), self._written[name])
            if len(value) > MAX_SQL_BYTES:
                raise ValueError(f"uses the variable {name}, which is longer than {MAX_SQL_BYTES:,} characters")
            self._values[name] = value
        return self._values[name]

    @cached_property
    def _names(self) -> dict[str, Any]:
        names: dict[str, Any] = dict(self._jinja.globals)
        for name in self._written:
            try:
                names[name] = self._value(name)
            except ValueError as error:
                names[name] = StrictUndefined(hint=f"{name} {error}")
        for file, text in self._macros.items():
            try:
                # Shared, so that a macro sees those of later files too.
                module = self._jinja.from_string(text).make_module(names, shared=True)
            except Exception as error:
                self._problems.add(file, "", str(_explained(error)))
            else:
                names |= {name: value for name, value in vars(module).items() if not name.startswith("_")}
        return names


def _explained(error: Exception) -> ValueError:
    if isinstance(error, TemplateSyntaxError):
        return ValueError(f"is not Jinja at line {error.lineno}: {error.message}")
    if isinstance(error, UndefinedError):
        return ValueError(f"{error}; variables go in env.sl.yml or variables=, and macros in expectations/ or macros/")
    return ValueError(f"its Jinja fails: {error}")


def _document(path: Path, fill: Callable[[str], str]) -> Any:
    """Starlake fills in variables before it reads the YAML, so they need no quotes. Those that `fill` leaves stay."""
    try:
        return read_yaml(path)
    except ValueError:
        text = fill(read_text(path))
    return _shown(read_yaml(_VARIABLE.sub(lambda found: f"\ue000{found[1] or found[2]}\ue001", text).encode()))


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shown(key): _shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_shown, value)]
    return value and _HIDDEN.sub(r"{{\1}}", value)


class Project:
    def __init__(
        self,
        path: Path,
        problems: Problems,
        env: str | None,
        variables: Mapping[str, object],
        only: Sequence[str],
        dialect: str | None,
        roles: Mapping[str, Any],
        policies: Mapping[str, Any],
    ) -> None:
        self.problems = problems
        if dialect is not None and dialect not in DIALECTS:
            raise ValueError(f"dialect= is {dialect!r:.60}; use one of {', '.join(DIALECTS)}")
        inside = [entry for entry in path.glob("*/") if entry.name.lower() == "metadata"]
        self._folder = inside[0] if inside else path
        self._files: dict[str, str] = {}
        for file in files_in(self._folder):
            if (first := self._files.setdefault(file.lower(), file)) != file:
                problems.add(file, "", f"differs from {first} only in case; keep one")
        self._only = {name.lower() for name in only}
        self._offered: set[str] = set()

        application = self.settings(f"application{YAML}", "application")
        macros = [file for folder in ("expectations", "macros") for file in self.files(folder, ".j2", ".sql")]
        self.templates = Templates(
            self._variables(env, variables, application), {file: self.text(file) or "" for file in macros}, problems
        )
        engine, ignores_case = connection_of(application, self.templates.fill_known)
        self.dialect = dialect or engine
        # In the time of jobs/, Starlake named columns as the files do, so queries had to quote them.
        self._folds_names = self.dialect == "snowflake" and (ignores_case or bool(self.files("jobs", YAML)))
        if self.dialect != (dialect or "snowflake"):
            application.warn(
                "connectionRef", f"its SQL is translated from {engine}; pass dialect= to confirm or change that"
            )
        self.is_from_bigquery = "bigquery" in (self.dialect, engine)
        self.access = Access(roles, policies, self.is_from_bigquery)
        self.privacy = application.child("privacy").child("options")
        self.streams: dict[str, tuple[str, Settings]] = {}  # the table of each, and where it is listed
        self._ack = application.text("ack")
        self.schedules = Schedules(application, self._dag)
        self.tolerate: int | str = 0 if application.flag("rejectAllOnError") else "100%"
        self.grouped = application.flag("grouped")
        self.empty_is_null = application.flag("emptyIsNull", True)
        self.valid_from = application.text("scd2StartTimestamp", "sl_start_ts")
        self.valid_to = application.text("scd2EndTimestamp", "sl_end_ts")
        expectations = application.child("expectations")
        self.checks = expectations.flag("active", True)
        self.checks_fail = expectations.flag("failOnError") if expectations.has("failOnError") else None
        expectations.close("path")
        application.child("accessPolicies").close("apply location database taxonomy")
        application.close(_OF_STARLAKE)
        self.settings(f"refs{YAML}").refuse(refs="Piste does not rewrite names; write them in full in the SQL")

    def files(self, folder: str, *endings: str) -> list[str]:
        return [file for key, file in self._files.items() if key.startswith(f"{folder}/") and key.endswith(endings)]

    def domains(self, folder: str, *endings: str) -> Iterator[tuple[str, str, list[str]]]:
        """The name of each folder in `load/` or `transform/`, its `_config.sl.yml`, and its other files.

        Early projects have one file for each, in `domains/` or `jobs/`, and there `<job>.<task>.sql`.
        """
        found: dict[str, list[str]] = defaultdict(list)
        for file in self.files(folder, ".yml", ".yaml", *endings):
            if file.count("/") != 2 or not file.lower().endswith((YAML, *endings)):
                self.problems.warn(file, "file", f"is not read, as in Starlake; call it {folder}/<domain>/<name>{YAML}")
            else:
                found[file.rpartition("/")[0]] += [] if file.lower().endswith(f"/{CONFIG}") else [file]
        for own, files in found.items():
            yield own.rpartition("/")[2], f"{own}/{CONFIG}", files
        for file in self.files(early := _EARLY_FOLDERS[folder], YAML):
            stem = file[: -len(YAML)]
            bodies = [body for body in self.files(early, *endings) if body.startswith(f"{stem}.")]
            yield stem.rpartition("/")[2], file, bodies

    def for_snowflake(self, sql: str) -> str:
        """Raises ValueError."""
        return translated(with_stored_names(sql) if self._folds_names else sql, self.dialect)

    def text(self, file: str) -> str | None:
        with self.problems.at(file):
            return read_text(self._folder / file)
        return None

    def settings(self, file: str, wrapper: str = "") -> Settings:
        """Empty if there is no such file. Older files may lack the key `wrapper` around their settings."""
        document = None
        if found := self._files.get(file.lower()):
            # The files at the top hold the variables, and passwords, which no error may quote.
            fill = self.templates.fill_known if "/" in found else str
            with self.problems.at(file := found):
                if (
                    (document := _document(self._folder / file, fill)) is None
                    and "/" in file
                    and CONFIG not in file.lower()
                ):
                    raise ValueError("is empty; copy it again, or remove it")
        if isinstance(document, list):
            document = {"refs" if file.lower().startswith("refs") else "types": document}
        top = Settings(Entry(file, "", document), self.problems, lambda text: self.templates.render(text))
        if (version := top.entry("version").value) not in (None, "1"):
            top.unsupported("version", f"is {version!r:.20}, and Piste reads version 1")
        if wrapper not in map(str.lower, top.names()):
            return top
        inner = top.child(wrapper)
        top.close()
        return inner

    def comment(self, described: Settings) -> str | None:
        """A comment is prose, so what is no variable in it stays."""
        text = described.entry("comment").value
        return self.templates.fill_known(text) if isinstance(text, str) and described.follows("comment") else None

    def ack(self, metadata: Settings) -> str:
        """The extension of the file that each of a table's files waits for."""
        if self.problems.ignores(*metadata.entry("ack")[:2]):
            return ""
        return metadata.text("ack", self._ack).removeprefix(".")

    def note_streams(self, step: Settings, table: str) -> None:
        self.streams |= dict.fromkeys(step.texts("streams") if step.follows("streams") else (), (table, step))

    def wants(self, domain: str, table: str) -> bool:
        names = {domain.lower(), f"{domain}.{table}".lower()}
        self._offered |= names
        return not self._only or not self._only.isdisjoint(names)

    def check_selection(self) -> None:
        for name in sorted(self._only - self._offered):
            self.problems.add("", "only=", f"there is no domain or table {name!r}{nearest(name, self._offered)}")

    def _dag(self, name: str) -> Settings | None:
        file = f"dags/{name.removesuffix(YAML)}{YAML}"
        return self.settings(file, "dag") if file.lower() in self._files else None

    def _variables(self, env: str | None, given: Mapping[str, object], application: Settings) -> dict[str, str]:
        own = {name: str(value) for name, value in given.items()}
        common = self._env_file(f"env{YAML}")
        default = application.entry("env").value
        env = env or own.get("SL_ENV") or common.get("SL_ENV") or (default if isinstance(default, str) else None)
        if not env or env == "None":
            return common | own
        if (file := f"env.{env}{YAML}").lower() not in self._files:
            known = [name[len("env.") : -len(YAML)] for name in self._files if name.startswith("env.")]
            self.problems.add(file, "", f"is not there, and the environment is {env!r}{nearest(env, known)}")
        return common | self._env_file(file) | own

    def _env_file(self, file: str) -> dict[str, str]:
        settings = self.settings(file, "env")
        values = {name: settings.entry(name).value or "" for name in settings.names()}
        for name in [name for name, value in values.items() if not isinstance(value, str)]:
            settings.wrong(name, "is not a single value; put it in quotes")
            del values[name]
        return values
