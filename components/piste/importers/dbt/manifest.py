"""The parts of dbt's manifest.json that Piste reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, model_validator

from piste.importers.dbt.project_files import SETTINGS, ProjectFiles, plain_path
from piste.importers.files import read_json
from piste.importers.problems import Problems
from piste.sql.quoting import parse_name

VERSIONS = (11, 12, 20)  # dbt Core 1.7, its later versions and Fusion, and Fusion's previews
MAX_BYTES = 2**30
BUILT = ("model", "seed", "snapshot")
# Jinja that leaves nothing in the SQL: comments, and messages whose arguments call nothing that could write.
_MESSAGE = r"""(?:log|print)\((?:'[^']*'|"[^"]*"|\b(?:env_)?var\([^()]*\)|[^()'"])*\)"""
SILENT = re.compile(rf"\{{#.*?#\}}|\{{(?:\{{-?|%-?\s*do)\s*{_MESSAGE}\s*-?[%}}]\}}", re.DOTALL)


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """A null is as good as a key that is left out. The versions of dbt differ in which they write."""
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class DependsOn(_Part):
    nodes: list[str] = []
    macros: list[str] = []


class Checksum(BaseModel):
    name: str = "none"
    checksum: str = ""

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        """Fusion's schema also allows the hash alone."""
        return {"name": "sha256", "checksum": given} if isinstance(given, str) else given


class Cte(BaseModel):
    id: str
    sql: str = ""


class Constraint(BaseModel):
    type: str
    expression: str | None = None


class DocumentedColumn(_Part):
    name: str
    description: str = ""
    quote: bool | None = None
    data_type: str | None = None
    constraints: list[Constraint] = []


class Entry(_Part):
    """What a macro and a node both have."""

    name: str = ""
    package_name: str = ""
    original_file_path: str = ""
    patch_path: str = ""
    created_at: float | None = None
    depends_on: DependsOn = DependsOn()

    @property
    def file(self) -> str:
        """Its path in its package."""
        return self.original_file_path and plain_path(self.original_file_path)

    @property
    def patch_file(self) -> str:
        """The YAML file of its own package that describes it, if there is one."""
        package, _, file = self.patch_path.rpartition("://")
        return plain_path(file) if file and package in ("", self.package_name) else ""


class Macro(Entry):
    resource_type: str = "macro"
    macro_sql: str


class Node(Entry):
    """A model, seed, snapshot, test, hook, function or source."""

    unique_id: str
    resource_type: str
    name: str
    package_name: str
    original_file_path: str
    relation_name: str | None = None
    config: dict[str, Any] = {}
    checksum: Checksum = Checksum()
    language: str = "sql"
    raw_code: str = ""
    compiled_code: str | None = None
    description: str = ""
    columns: dict[str, DocumentedColumn] = {}
    constraints: list[Constraint] = []
    alias: str = ""
    extra_ctes: list[Cte] = []
    tags: list[str] = []
    index: int | None = None
    root_path: str | None = None
    source_name: str = ""
    unrendered_database: str | None = None
    freshness: dict[str, Any] = {}
    loaded_at_field: str = ""
    loaded_at_query: str = ""

    @property
    def is_ephemeral(self) -> bool:
        return self.config.get("materialized") == "ephemeral"

    @property
    def is_built(self) -> bool:
        """Whether this project makes a table or view of it. A model of another project has no file."""
        return self.resource_type in BUILT and not self.is_ephemeral and bool(self.original_file_path)

    @cached_property
    def path(self) -> tuple[str, ...]:
        """The stored database, schema and name. dbt has already applied aliases and quoting to `relation_name`."""
        parts = parse_name(self.relation_name or "")
        if len(parts) != 3:
            raise ValueError(f"{self.relation_name!r} is not database.schema.name; compile with dbt-snowflake")
        return parts


class _Metadata(_Part):
    dbt_version: str = ""
    adapter_type: str | None = None
    project_name: str | None = None
    invocation_id: str | None = None
    generated_at: datetime | None = None


class _Document(_Part):
    metadata: _Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    functions: dict[str, Node] = {}
    macros: dict[str, Macro] = {}
    disabled: dict[str, list[Entry]] = {}


@dataclass(frozen=True)
class Manifest:
    """A compiled dbt project. `nodes` has all that is enabled, by id."""

    file: Path
    project_name: str | None
    invocation_id: str | None
    nodes: dict[str, Node]
    macros: dict[str, Macro]
    dbt_version: str
    entries: list[Entry]  # nodes, enabled or not, and macros
    parsed_at: dict[str, float | None]  # by the id of each node, source and macro
    generated_at: datetime | None

    @property
    def is_before_1_9(self) -> bool:
        return self.dbt_version.startswith(("1.7.", "1.8."))

    def folder_of(self, package: str, project: Path | None) -> Path | None:
        """Where a package's files are: in `project`, or else in the project around the manifest."""
        around = (folder for folder in self.file.absolute().parents if (folder / SETTINGS).is_file())
        root = project or next(around, None)
        if not root or package == self.project_name:
            return root
        return root / str(ProjectFiles(root).settings.get("packages-install-path", "dbt_packages")) / package

    def jinja_of(self, node: Node) -> Iterator[str]:
        """The node's code, and that of each macro that it reaches, apart from dbt's own."""
        yield node.raw_code
        seen, waiting = set(), list(node.depends_on.macros)
        while waiting:
            name = waiting.pop()
            if name in self.macros and name not in seen and not name.startswith(("macro.dbt.", "macro.dbt_snowflake.")):
                seen.add(name)
                yield self.macros[name].macro_sql
                waiting += self.macros[name].depends_on.macros

    def mentions(self, node: Node, pattern: str) -> str | None:
        """The first match between Jinja's brackets in the code that the node reaches."""
        for code in self.jinja_of(node):
            for tag in re.findall(r"\{[{%].*?[%}]\}", SILENT.sub("", code), re.DOTALL):
                if found := re.search(pattern, tag):
                    return found[0]
        return None


class Findings:
    """Adds problems under a node's file and name, since many nodes may come from one YAML file."""

    def __init__(self, problems: Problems, entry: Entry) -> None:
        self.problems, self.name, self.file = problems, entry.name, entry.file

    def is_ignored(self, key: str) -> bool:
        """Whether `ignore` names a setting, which is then left out even where it could be honoured."""
        return self.problems.ignores(self.file, f"{self.name}.{key}")

    def add(self, key: str, message: str) -> None:
        self.problems.add(self.file, f"{self.name}.{key}", message)

    def unsupported(self, key: str, message: str) -> None:
        self.problems.unsupported(self.file, f"{self.name}.{key}", message)


def load(path: Path, problems: Problems) -> Manifest | None:
    """Reads the manifest at `path`, which may also be its folder or the project's."""
    file = next((file for file in (path / "manifest.json", path / "target/manifest.json") if file.is_file()), path)
    with problems.at(file):
        if file.is_dir():
            raise ValueError("has no manifest.json or target/manifest.json; run `dbt compile`")
        content = read_json(file, MAX_BYTES)
        metadata = content.get("metadata") if isinstance(content, dict) else None
        schema = metadata.get("dbt_schema_version") if isinstance(metadata, dict) else None
        if not (version := re.search(r"/manifest/v(\d+)\.json", str(schema))):
            raise ValueError("is not a dbt manifest; pass the manifest.json that `dbt compile` writes")
        before = len(problems)
        if int(version[1]) not in VERSIONS:
            problems.unsupported(
                file,
                "metadata.dbt_schema_version",
                f"is v{version[1]}, and Piste reads v11, v12 and v20; compile with dbt Core 1.7 or later, or Fusion",
            )
        return _checked(file, content, problems) if len(problems) == before else None
    return None


def _checked(file: Path, content: Any, problems: Problems) -> Manifest | None:
    try:
        document = _Document.model_validate(content)
    except ValidationError as error:
        for finding in error.errors():
            problems.add(file, ".".join(map(str, finding["loc"])), f"{finding['msg']}; run `dbt compile` again")
        return None
    metadata = document.metadata
    if metadata.adapter_type != "snowflake":
        problems.unsupported(file, "metadata.adapter_type", f"is {metadata.adapter_type!r}; compile with dbt-snowflake")
    every = (*document.nodes.values(), *document.sources.values(), *document.functions.values())
    nodes = {node.unique_id: node for node in every if node.config.get("enabled") is not False}
    if bare := next((node for node in nodes.values() if node.raw_code == "--placeholder--"), None):
        raise ValueError(f"lacks the code of {bare.name}, as early previews of Fusion do; compile with a later one")
    with_sql = [node for node in nodes.values() if node.resource_type == "model" and node.is_built]
    if with_sql and not any(node.compiled_code for node in with_sql):
        raise ValueError("has no compiled SQL, as after `dbt parse`, `dbt ls` or `dbt seed`; run `dbt compile`")
    parsed: dict[str, Entry] = {**document.nodes, **document.sources, **document.macros}
    moment = metadata.generated_at
    return Manifest(
        file=file,
        project_name=metadata.project_name,
        invocation_id=metadata.invocation_id,
        nodes=nodes,
        macros=document.macros,
        dbt_version=metadata.dbt_version,
        entries=[*parsed.values(), *(entry for entries in document.disabled.values() for entry in entries)],
        parsed_at={key: entry.created_at for key, entry in parsed.items()},
        generated_at=moment and moment.replace(tzinfo=moment.tzinfo or UTC),
    )
