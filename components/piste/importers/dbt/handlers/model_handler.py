"""Calls a Python model with its `dbt` argument, and keeps the result in the run's temporary table."""

from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace
from typing import Any


@dataclass(frozen=True)
class _This:
    database: str
    schema: str
    identifier: str

    def __repr__(self) -> str:
        return f"{self.database}.{self.schema}.{self.identifier}"


def main(session: Any, run: dict[str, Any]) -> None:
    package = import_module("dbt_models")
    facts, database, home = package.FACTS, session.get_current_database(), run["table"].rpartition(".")[0]

    def ref(*names: str, v: object = None, version: object = None) -> Any:
        suffix = f".v{v or version}" if v or version else ""
        return session.table(facts["refs"][".".join(names) + suffix])

    def getter(name: str) -> Any:
        return lambda key, default=None: facts.get(name, {}).get(key, default)

    def config(*_: Any, **__: Any) -> None:
        """dbt has read these as it compiled."""

    vars(config).update(get=getter("config_dict"), meta_get=getter("meta_dict"))
    dbt = SimpleNamespace(
        ref=ref,
        source=lambda *names: session.table(facts["sources"][".".join(names)]),
        config=config,
        this=_This(*[database, *facts["this"]][-3:]),
        is_incremental=facts["incremental"] and not run["first"],
    )
    try:
        result = import_module(f"dbt_models.{package.MODULE}").model(dbt, session)
        if any(kind.__module__.partition(".")[0] == "pandas" for kind in type(result).__mro__):
            result = session.create_dataframe(result)
        if not hasattr(result, "write"):
            raise TypeError(f"model() returned {type(result).__name__}; return a DataFrame of Snowpark or pandas")
        result.write.save_as_table(run["table"], mode="overwrite", table_type="temporary")
    finally:
        # The session is the step's, and a model may have moved it.
        session.sql(f"USE SCHEMA {home}").collect()
