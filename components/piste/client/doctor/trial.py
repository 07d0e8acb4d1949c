"""Takes a tiny pipeline through its whole life with the real Pulumi CLI, in a project and a backend of its own."""

import json
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

from piste.client.doctor.needs import Site
from piste.client.errors import ClientError
from piste.client.pipelines.pipeline import DeployedPipeline
from piste.client.statements import rows_of
from piste.connection import OpenConnection
from piste.pulumi_cli import run_pulumi
from piste.sql.quoting import identifier, qualified

Variables = Mapping[str, str | None]  # None unsets one

STACK = "trial"
COMMAND_SECONDS = 900

_ORDERS = "id,total\n1,10\n2,32\n"
# Names reach it as data.
_PROGRAM = """\
import json
from pathlib import Path

import pulumi
from piste import Load, NotNull, Pipeline, Transform, Upsert

given = json.loads(Path("trial.json").read_text(encoding="utf-8"))
orders, total = (f"{given['place']['schema']}.trial_{name}" for name in ("orders", "total"))
reading = {"files": "*.csv", "columns": {"id": "int", "total": "int"}}
steps = [
    Load(orders, **reading, write=Upsert(key=["id"]), expect=[NotNull("id")], allow_data_loss=True),
    Transform(total, sql=f"select sum(total) * {given['factor']} as total from {orders}", allow_data_loss=True),
]
pulumi.export("handle", Pipeline("trial", steps=steps, **given["place"]).handle)
"""


class Trial:
    """The trial's project and its stages.

    `variables` hold the login and a file backend in the folder. No secret is written there.
    """

    def __init__(
        self, connection: OpenConnection, site: Site, schema: str, pulumi: Path, folder: Path, variables: Variables
    ) -> None:
        self._connection, self._site, self._schema, self._pulumi = connection, site, schema, pulumi
        self._project = folder / "project"
        self._variables = {
            **dict.fromkeys(name for name in os.environ if name.startswith("PULUMI_")),
            **variables,
            "PULUMI_CONFIG_PASSPHRASE": secrets.token_hex(),
            "PISTE_QUERY_CACHE": "off",
        }

    @property
    def stages(self) -> dict[str, tuple[str, Callable[[], None]]]:
        """Each with the feature that it stands for, in order."""
        return {
            "deploy": ("pulumi up", self._deploy),
            "run": ("piste put, piste run, loads and transforms", self._load),
            "edit": ("changing a deployed pipeline", self._edit),
            "refresh": ("pulumi refresh, and previews after it", self._refresh),
            "destroy": ("pulumi destroy", self._destroy),
        }

    def _deploy(self) -> None:
        self._project.mkdir()
        self._write("Pulumi.yaml", "name: piste-doctor\nruntime: python\n")
        self._write("__main__.py", _PROGRAM)
        self._command("stack", "init")
        self._up(factor=1)
        handle = json.loads(self._command("stack", "output", "handle", "--json"))
        self._pipeline = DeployedPipeline(handle, self._connection)

    def _load(self) -> None:
        self._pipeline.put(self._write("orders.csv", _ORDERS))
        self._run(total=42)

    def _edit(self) -> None:
        self._up(factor=2)
        self._run(total=84)

    def _refresh(self) -> None:
        self._command("refresh", "--yes", "--skip-preview")
        self._command("preview", "--diff", "--expect-no-changes")

    def _destroy(self) -> None:
        self._command("destroy", "--yes", "--skip-preview")
        schema = qualified(self._site.database, self._schema)
        tasks = (row["name"] for row in rows_of(self._connection, f"SHOW TASKS IN SCHEMA {schema}"))
        if self._pipeline.handle.root in tasks:
            raise ClientError("the pipeline's tasks are still there")

    def _up(self, factor: int) -> None:
        site = self._site
        place = {"database": site.database, "schema": self._schema, "warehouse": site.warehouse}
        place |= {"role": site.role} if site.acts_as_role else {}
        given = {"place": {key: identifier(name) for key, name in place.items()}, "factor": factor}
        self._write("trial.json", json.dumps(given))
        self._command("up", "--yes", "--skip-preview")

    def _run(self, total: int) -> None:
        try:
            result = self._pipeline.run()
        except KeyboardInterrupt:
            with suppress(ClientError):  # a step in flight would make the dropped schema again
                self._pipeline.cancel()
            raise
        if result.failures:
            raise ClientError(f"{result.failures[0].name} failed: {result.failures[0].error}")
        table = qualified(self._site.database, self._schema, "TRIAL_TOTAL")
        found = [row["TOTAL"] for row in rows_of(self._connection, f"SELECT TOTAL FROM {table}")]
        if found != [total]:
            raise ClientError(f"the transform should have written {total}, and wrote {found}")

    def _write(self, name: str, text: str) -> Path:
        (path := self._project / name).write_text(text, encoding="utf-8")
        return path

    def _command(self, *words: str) -> str:
        try:
            done = run_pulumi(
                self._pulumi,
                [*words, "--color=never"],
                STACK,
                self._project,
                variables=self._variables,
                timeout=COMMAND_SECONDS,
                own_session=True,
            )
        except TimeoutExpired:
            raise ClientError(f"pulumi {words[0]} did not end in {COMMAND_SECONDS} s") from None
        if done.returncode:
            said = done.stdout.rpartition("Diagnostics:")[2].strip()[-3000:]
            raise ClientError(f"pulumi {words[0]} failed:\n{said}\n{done.stderr.strip()[-1000:]}".strip())
        return done.stdout
