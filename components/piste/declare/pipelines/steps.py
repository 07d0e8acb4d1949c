"""What every step takes, and the steps and endings that run the user's own SQL or Python."""

import ast
import importlib.util
from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pulumi import Output, Resource

from piste.declare.model import MAX_TIMEOUT_DAYS, Duration, Named, Several, check_duration, declaration
from piste.declare.pipelines.conditions import Condition, check_condition
from piste.declare.pipelines.sessions import Session
from piste.declare.sources import SqlSource, checked_statements
from piste.wording import nearest


@declaration
class Step:
    """What every step takes. `after` holds steps or their names, and `session` Snowflake's session parameters."""

    name: str
    _: KW_ONLY
    after: Several[Named] = ()
    when: Condition | str | None = None
    warehouse: str | Output[Any] | None = None
    timeout: Duration | None = None
    session: Session = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("needs a name")
        if isinstance(self.when, str):
            check_condition(self.when)
        check_duration("timeout", self.timeout, days=MAX_TIMEOUT_DAYS)


@declaration
class Sql(Step):
    """Runs any statement, several of them, or a Snowflake Scripting block.

    `check=False` sends SQL that Piste cannot parse to Snowflake as it is.
    `idempotent=True` lets a retry repeat a procedure or a block that may have committed a part of its work.
    """

    sql: SqlSource
    _: KW_ONLY
    check: bool = True
    idempotent: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.statements:
            raise ValueError("sql= is empty")

    @cached_property
    def statements(self) -> list[str]:
        from piste.declare.parsing import split

        return (checked_statements if self.check else split)(str(self.sql))


@declaration
class Python(Step):
    """Calls `handler(session)` from a module of yours, which is deployed as a Snowpark procedure.

    `module` is a `.py` file or a package's folder. In a package, `handler` may be `submodule.function`.
    A handler with a second argument gets the run's values in it, as a dict.
    `secrets` maps the names that the code uses to Snowflake secrets, which `external_access_integrations` must allow.
    `idempotent=True` lets a retry repeat a function that may have committed a part of its work.
    """

    module: Path
    _: KW_ONLY
    handler: str = "main"
    packages: Several[str | Output[Any]] = ()
    runtime_version: str | Output[Any] = "3.11"
    secrets: Mapping[str, str | Output[Any] | Resource] = field(default_factory=dict)
    external_access_integrations: Several[str | Output[Any] | Resource] = ()
    idempotent: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.module.resolve().stem.isidentifier():
            raise ValueError(f"Python cannot import a module called {self.module.name!r}; rename it")
        _ = self.takes_values

    @cached_property
    def takes_values(self) -> bool:
        *submodules, function = self.handler.split(".")
        file = self.module.joinpath(*submodules)
        return _required_arguments(file / "__init__.py" if file.is_dir() else file.with_suffix(".py"), function) == 2

    def source(self) -> str:
        """The text of all its Python files."""
        files = self.module.rglob("*.py") if self.module.is_dir() else [self.module.with_suffix(".py")]
        return "\n".join(file.read_text("utf-8-sig", errors="replace") for file in files)

    @property
    def entry_point(self) -> str:
        return f"{self.module.resolve().stem}.{self.handler}"


def _required_arguments(file: Path, function: str) -> int:
    """Checks the handler without running the module. One that is imported or assigned there counts as taking one."""
    try:
        tree = ast.parse(importlib.util.decode_source(file.read_bytes()))
    except OSError as error:
        raise ValueError(f"cannot read {file.absolute()}: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError) as error:
        raise ValueError(f"{file} is not valid Python: {str(error).replace('<unknown>, ', '')}") from None
    names = {
        getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "id", "")
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.alias | ast.Name)
    }
    if not names & {function, "*"}:
        hint = nearest(function, names) or f"; define {function}(session), or pass handler="
        raise ValueError(f"{file} has no function {function!r}{hint}")
    defined = [node.args for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == function]
    if not defined or defined[-1].vararg:
        return 1
    positional = len(defined[-1].posonlyargs) + len(defined[-1].args)
    if not positional or (required := positional - len(defined[-1].defaults)) > 2:
        raise ValueError(f"{function} in {file} takes {positional} arguments; give it (session) or (session, run)")
    return required


@declaration
class Ending:
    """Runs `on_success` or `on_failure`, by the outcome of the steps in `of`, or of the whole run without any."""

    name: str
    _: KW_ONLY
    on_success: SqlSource = ""
    on_failure: SqlSource = ""
    of: Several[Named] = ()

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("needs a name")
        if not any(self.statements):
            raise ValueError("does nothing; pass on_success=, on_failure= or both")

    @property
    def statements(self) -> tuple[list[str], list[str]]:
        """The statements for a success, and those for a failure."""
        return checked_statements(str(self.on_success)), checked_statements(str(self.on_failure))
