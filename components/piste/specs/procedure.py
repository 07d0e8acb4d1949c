"""Stored procedures and user-defined functions."""

import re
from contextlib import suppress
from typing import ClassVar, Literal, Self

from pydantic import Field

from piste.contract.hashing import short_hash
from piste.specs.base import AdoptableSpec, Part, about
from piste.specs.names import UNKNOWN, distinct, strict_name
from piste.specs.storage import canonical_type
from piste.sql.column_types import parse_type
from piste.sql.quoting import parse_name, qualified
from piste.sql.scanning import check_single, trimmed

SNOWPARK = "snowflake-snowpark-python"
# The input that carries the zip to the provider, which takes it out before Pulumi saves the inputs.
CODE_ZIP = "code_zip"
SESSION_WAREHOUSE = "session_warehouse"  # another that is not saved: the warehouse for a session that has none

_TABLE = re.compile(r"\s*TABLE\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)
_NAME_AND_TYPE = re.compile(r'\s*("(?:[^"]|"")+"|[^\s,]+)\s+((?:[^,(]|\([^)]*\))+),?')


class Argument(Part):
    """One argument of a procedure or function."""

    name: str
    type: str


class RoutineSpec(AdoptableSpec):
    """What procedures and functions share."""

    arguments: tuple[Argument, ...] = ()
    returns: str
    language: str
    handler: str | None = None
    body: str | None = None
    code: dict[str, str] = Field(default_factory=dict, description="A digest of each file in the zip, or of a folder.")
    stage: str | None = None
    imports: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    runtime_version: str | None = None
    secrets: dict[str, str] = Field(default_factory=dict, description="By the names that the code uses.")
    external_access_integrations: tuple[str, ...] = ()

    def checked(self) -> Self:
        with about("arguments"):
            names = distinct((argument.name for argument in self.arguments), strict_name)
        arguments = tuple(
            Argument(name=name, type=canonical_type(argument.name, argument.type))
            for name, argument in zip(names, self.arguments, strict=True)
        )
        with about("returns"):
            return self.replace(arguments=arguments, returns=return_type(self.returns))

    @property
    def signature(self) -> str:
        """The argument types that tell overloads apart, in which sizes play no part."""
        return "(" + ", ".join(argument.type.partition("(")[0] for argument in self.arguments) + ")"

    @property
    def identity(self) -> str:
        return self.address + self.signature

    def _python(self) -> Self:
        if not self.handler:
            raise ValueError("handler= is required: 'function' for body=, or 'module.function' for code=")
        if not (self.body or self.code or self.imports):
            raise ValueError("there is no code to run; pass body=, code= or imports=")
        if self.code and not self.stage:
            raise ValueError("code= needs stage=, the internal stage that it is uploaded to")
        if not (self.body or self.imports or self.handler == UNKNOWN):
            module = self.handler.rpartition(".")[0].replace(".", "/")
            if not {f"{module}.py", f"{module}/__init__.py", module.partition("/")[0] + "/"} & self.code.keys():
                files = ", ".join(sorted(self.code)[:5])
                raise ValueError(f"handler {self.handler!r} is not 'module.function' for any file of code= ({files})")
        if not re.fullmatch(rf"3\.\d+|{UNKNOWN}", self.runtime_version or ""):
            raise ValueError(f"runtime_version {self.runtime_version!r} is not a Python version; write it like '3.11'")
        if self.secrets and not self.external_access_integrations:
            raise ValueError("secrets= needs external_access_integrations=, with one that allows those secrets")
        with about("external_access_integrations"):
            integrations = tuple(sorted(set(map(strict_name, self.external_access_integrations))))
        return self.replace(
            stage=self.reference(self.stage.removeprefix("@")) if self.code and self.stage else None,
            secrets={alias: self._secret(alias) for alias in self.secrets},
            external_access_integrations=integrations,
            imports=tuple(sorted(set(map(self.staged_file, self.imports)))),
            packages=tuple(sorted(set(self.packages))),
        )

    def _secret(self, alias: str) -> str:
        """No error shows what was given, which may be the secret's value in place of its name."""
        if (name := self.secrets[alias]) == UNKNOWN:
            return name
        with suppress(ValueError):
            if alias and len(parse_name(name)) in (2, 3):
                return self.reference(name)
        raise ValueError(f"secrets: give {alias!r} the name of a Snowflake secret as 'schema.name', and not its value")

    def staged_file(self, text: str) -> str:
        if text == UNKNOWN:
            return text
        stage, _, path = text[1:].partition("/")
        if not text.startswith("@") or not path:
            raise ValueError(f"import {text!r} is not a staged file; write '@schema.stage/path.zip', or use code=")
        return text if stage[:1] in ("~", "%") else f"@{self.reference(stage)}/{path}"

    @property
    def code_folder(self) -> str:
        """Each has a folder of its own, so that removing one never takes another's code."""
        readable = re.sub(r"\W", "_", self.path[-1], flags=re.ASCII)[:40].lower()
        return f"piste_code/{readable}_{short_hash(qualified(*self.path) + self.signature, 8)}/"

    @property
    def code_path(self) -> str:
        return f"{self.code_folder}code_{short_hash(repr(sorted(self.code.items())), 20)}.zip"


class ProcedureSpec(RoutineSpec):
    """A stored procedure."""

    kind: ClassVar[str] = "Procedure"

    execute_as: Literal["caller", "owner", "restricted caller"]

    def checked(self) -> Self:
        common = super().checked()
        language = self.language.lower()
        if language == "python":
            has_snowpark = any(package.lower().startswith(SNOWPARK) for package in self.packages)
            packages = self.packages if has_snowpark else (*self.packages, SNOWPARK)  # Snowflake requires it
            return common.replace(language=language, packages=packages)._python()
        if language not in ("sql", "javascript"):
            raise ValueError(f"language {self.language!r} is not supported; use 'python', 'sql' or 'javascript'")
        if not self.body or self.handler or self.code or self.imports or self.packages:
            raise ValueError(f"a {language} procedure takes body=, and no handler=, code=, imports= or packages=")
        if self.secrets or self.external_access_integrations:
            raise ValueError(f"a {language} procedure takes no secrets= or external_access_integrations=; use Python")
        return common.replace(language=language, runtime_version=None, stage=None)


def names_and_types(text: str) -> list[tuple[str, str]]:
    """
    >>> names_and_types("a int, b number(3, 1)")
    [('a', 'int'), ('b', 'number(3, 1)')]
    """
    if _NAME_AND_TYPE.sub("", text).strip():
        raise ValueError(f"{text!r} is not a list of columns; write it like 'id int, name string'")
    return [(name, kind.strip()) for name, kind in _NAME_AND_TYPE.findall(text)]


def return_type(text: str) -> str:
    """
    >>> return_type("table(id int)")
    'TABLE (ID NUMBER(38,0))'
    """
    if table := _TABLE.fullmatch(text):
        columns = (f"{strict_name(name)} {parse_type(kind)}" for name, kind in names_and_types(table[1]))
        return f"TABLE ({', '.join(columns)})"
    return text if text == UNKNOWN else str(parse_type(text))


class FunctionSpec(RoutineSpec):
    """A function in SQL, JavaScript or Python. One that returns `TABLE (...)` is a table function."""

    kind: ClassVar[str] = "Function"

    immutable: bool = False

    def checked(self) -> Self:
        common = super().checked()
        if self.language == "python":
            return common._python()
        if self.language == "sql":
            with about("sql"):
                check_single(self.body or "")
            return common.replace(body=trimmed(self.body or ""))
        if self.language != "javascript":
            raise ValueError(f"language {self.language!r} is not supported; use 'sql', 'javascript' or 'python'")
        table = _TABLE.fullmatch(common.returns)
        returned = dict(names_and_types(table[1])) if table else {"returns=": common.returns}
        types = [*((argument.name, argument.type) for argument in common.arguments), *returned.items()]
        for name, kind in types:
            if kind.startswith("NUMBER"):
                raise ValueError(f"JavaScript has no exact numbers, so {name} cannot be {kind}; use float")
        return common
