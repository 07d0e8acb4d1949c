"""A folder of `.sql` files, each of them one transform. See docs/importers.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import MAX_STEPS
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Transform
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, Declarations, ImportedPipeline, assemble
from piste.importers.files import read_text
from piste.importers.folders import files_in, linked_steps
from piste.importers.names import sql_name
from piste.importers.problems import File, Problems


@refusing_secrets
def read(path: File, *, default_schema: str = "public") -> Declarations:
    """`mart/daily.sql` and `mart.daily.sql` write `mart.daily`, and `daily.sql` writes to `default_schema`."""
    problems = Problems(f"The SQL folder {path}")
    files: list[str] = []
    with problems.at(path):
        files = [file for file in files_in(Path(path)) if file.lower().endswith(".sql")]
        if not 0 < len(files) <= MAX_STEPS:
            raise ValueError(f"has {len(files):,} .sql files; name a folder with 1 to {MAX_STEPS:,}")
    problems.check()
    found = []
    for file in files:
        with problems.at(file):
            found.append((file, _transform(_table(file, default_schema), read_text(Path(path, file)))))
    steps = linked_steps(found, problems)
    problems.check()
    return Declarations(steps)


@refusing_secrets
def pipeline(
    path: File,
    *,
    name: str,
    default_schema: str = "public",
    steps: Sequence[Step] = (),
    adjust: Adjust | None = None,
    **options: Any,
) -> ImportedPipeline:
    """Declares a pipeline from SQL files. `options` are those of `Pipeline`, such as `database` and `trigger`."""
    return assemble(read(path, default_schema=default_schema), name=name, steps=steps, adjust=adjust, **options)


def _table(file: str, default_schema: str) -> str:
    *folders, stem = file[: -len(".sql")].split("/")
    parts = stem.split(".")
    if len(parts) > 2 or not all(parts):
        raise ValueError("has too many dots in its name; call it table.sql or schema.table.sql")
    if len(parts) == 2:
        return sql_name(*parts)
    return sql_name(folders[0] if folders else default_schema, stem)


def _transform(table: str, sql: str) -> Transform:
    try:
        return Transform(table, sql.rstrip())  # so that it is split and parsed from the same tokens
    except DeclarationError as error:
        # The user wrote a file, not these arguments.
        raise ValueError(str(error).removeprefix(f"Transform {table!r}: ").removeprefix("sql= ")) from None
