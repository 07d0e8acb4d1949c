"""A dbt project, from the manifest.json that `dbt compile` writes. docs/dbt.md says what carries over."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from piste.declare.pipelines.steps import Step
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, Declarations, ImportedPipeline, assemble
from piste.importers.dbt.code import Code
from piste.importers.dbt.manifest import load
from piste.importers.dbt.models import Models
from piste.importers.dbt.places import Places
from piste.importers.dbt.source_files import add_named_databases
from piste.importers.dbt.steps import Steps
from piste.importers.problems import Problems

if TYPE_CHECKING:
    from pulumi import Input


_READ_OPTIONS = ("full_refresh", "project", "databases", "skip", "ignore", "adopt", "allow_data_loss")


@refusing_secrets
def read(
    path: Path | str,
    *,
    full_refresh: Path | str | None = None,
    project: Path | str | None = None,
    database: str | None = None,
    databases: Mapping[str, str] | None = None,
    skip: Sequence[str] = (),
    ignore: Sequence[str] = (),
    adopt: bool = False,
    allow_data_loss: bool = False,
) -> Declarations:
    """Reads a manifest, or its folder or project. `full_refresh` is one compiled with `--full-refresh`.

    `project` is where its files are, if not around the manifest. `databases` renames those besides the target's.
    `skip` names nodes to leave out, and `ignore` settings to go on without. `adopt` takes over what dbt built.
    `allow_data_loss` is for the tables that each run fills anew.
    """
    problems = Problems(f"The dbt manifest {path}", ignore)
    manifest = load(Path(path), problems)
    other = load(Path(full_refresh), problems) if full_refresh else None
    steps: list[Step] = []
    if manifest and (other or not full_refresh):
        with problems.at(manifest.file):
            folder = Path(project) if project else None
            add_named_databases(manifest, folder)
            places = Places(manifest.nodes.values(), databases or {})
            code = Code(manifest, other, places)
            models = Models(manifest, places, code, folder, database, adopt, allow_data_loss)
            steps = Steps(models, [skip] if isinstance(skip, str) else skip, problems).all()
    problems.check()
    return Declarations(steps, warnings=problems.warnings)


@refusing_secrets
def pipeline(
    path: Path | str,
    *,
    name: str,
    database: "Input[str] | None" = None,
    warehouse: "Input[str] | None" = None,
    steps: Sequence[Step] = (),
    adjust: Adjust | None = None,
    **options: Any,
) -> ImportedPipeline:
    """Declares a pipeline from a dbt project. `options` are those of `read`, and those of `Pipeline`."""
    own = {option: options.pop(option) for option in _READ_OPTIONS if option in options}
    found = read(path, database=database if isinstance(database, str) else None, **own)
    return assemble(found, name=name, database=database, warehouse=warehouse, steps=steps, adjust=adjust, **options)
