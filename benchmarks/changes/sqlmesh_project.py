"""The shop as a SQLMesh project, made from dbt's manifest, with its state in a DuckDB file."""

import json
import os
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.runs.contenders import FIRST_MANIFEST, Copying
from benchmarks.runs.sources import SOURCES
from benchmarks.workbench import REPOSITORY
from piste.local.core.engine import WAREHOUSE
from piste.testing.accounts import Served

SQLMESH = REPOSITORY / ".venv/sqlmesh/bin/sqlmesh"
AUDITS = {"unique": "unique_values", "not_null": "not_null"}

CONFIG = f"""
import os

from sqlmesh.core.config import Config, DuckDBConnectionConfig, GatewayConfig, ModelDefaultsConfig
from sqlmesh.core.config.connection import SnowflakeConnectionConfig

# It has no setting for plain HTTP.
SnowflakeConnectionConfig._static_connection_kwargs = property(lambda _: {{"autocommit": False, "protocol": "http"}})
login = {{name: os.environ["SNOWFLAKE_" + name.upper()] for name in ("account", "host", "port", "user", "password")}}
connection = SnowflakeConnectionConfig(**login, database="BY_SQLMESH", warehouse="{WAREHOUSE}")
config = Config(
    gateways=GatewayConfig(connection=connection, state_connection=DuckDBConnectionConfig(database="state.db")),
    model_defaults=ModelDefaultsConfig(dialect="snowflake"),
    disable_anonymized_analytics=True,
)
"""


class SqlMesh(Copying):
    name = "SQLMesh"

    def __init__(self, served: Served, folder: Path) -> None:
        super().__init__(served, "BY_SQLMESH")
        self.folder = folder
        (folder / "models").mkdir(parents=True)
        (folder / "config.py").write_text(CONFIG)

    def run(self) -> None:
        self.sql(*map(self.copy, SOURCES))
        self.command("plan", "--auto-apply", "--no-prompts")

    def write_models(self, project: Path, grains: dict[str, str]) -> None:
        nodes = json.loads((project / FIRST_MANIFEST).read_text())["nodes"]
        audits = defaultdict(list)
        for node in nodes.values():
            if audit := AUDITS.get(node.get("test_metadata", {}).get("name")):
                audits[node["attached_node"]].append(f"{audit}(columns := ({node['column_name']}))")
        for key, node in nodes.items():
            if node["resource_type"] == "model":
                name = f"{node['schema']}.{node['name']}"
                fields = [f"name {name}", f"kind {_kind(node['config'])}"]
                fields += [f"audits ({', '.join(audits[key])})"] if audits[key] else []
                fields += [f"grain {grains[name]}"] if name in grains else []
                query = node["compiled_code"].replace("BY_DBT.", "")
                (self.folder / "models" / f"{node['name']}.sql").write_text(f"MODEL ({', '.join(fields)});\n{query}")

    def command(self, *words: str) -> str:
        env = os.environ | {"SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true", "SQLMESH_HOME": str(self.folder / "home")}
        done = subprocess.run(
            [SQLMESH, *words], cwd=self.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(f"sqlmesh {words[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout


def _kind(config: dict[str, Any]) -> str:
    incremental = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key {config['unique_key']})"
    return {"view": "VIEW", "table": "FULL", "incremental": incremental}[config["materialized"]]
