"""A Starlake project's `metadata/` folder. See docs/starlake.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from piste.declare.pipelines.pipeline import Trigger
from piste.declare.pipelines.steps import Step
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, Declarations, ImportedPipeline, assemble
from piste.importers.folders import steps_and_parents
from piste.importers.problems import File, Problems
from piste.importers.starlake.loads import loads
from piste.importers.starlake.project import Project
from piste.importers.starlake.transforms import transforms

__all__ = ["pipeline", "pipelines", "read"]


@refusing_secrets
def read(
    path: File,
    *,
    env: str | None = None,
    variables: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    dialect: str = "snowflake",
) -> Declarations:
    """Reads a project or its `metadata/`. `env` picks `env.<env>.sl.yml`, and `variables` win over the files'.

    `only` takes some domains or `domain.table`s. `ignore` names settings that Piste cannot honour, to go on without.
    `dialect` is the engine that the SQL was written for.
    """
    project, steps, _ = _read(path, env, variables, only, ignore, dialect)
    options = project.schedules.options(steps)
    project.problems.check()
    return Declarations(steps, options)


@refusing_secrets
def pipeline(
    path: File,
    *,
    name: str,
    env: str | None = None,
    variables: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    dialect: str = "snowflake",
    steps: Sequence[Step] = (),
    adjust: Adjust | None = None,
    **options: Any,
) -> ImportedPipeline:
    """Declares the pipeline that `read` finds. `options` are those of `Pipeline`, such as `database`."""
    ignored = [ignore] if isinstance(ignore, str) else [*ignore]
    if options.get("trigger") is not None:
        ignored.append("schedule")
    found = read(path, env=env, variables=variables, only=only, ignore=ignored, dialect=dialect)
    return assemble(found, name=name, steps=steps, adjust=adjust, **options)


@refusing_secrets
def pipelines(
    path: File,
    *,
    name: str,
    env: str | None = None,
    variables: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    dialect: str = "snowflake",
    trigger: Trigger | None = None,
    adjust: Adjust | None = None,
    **options: Any,
) -> dict[str, ImportedPipeline]:
    """Declares a pipeline for each schedule, such as `<name>_daily`, and gives them by name.

    Steps that follow no one schedule make the pipeline `name`, which runs on `trigger`.
    """
    project, steps, parents = _read(path, env, variables, only, ignore, dialect)
    for argument in sorted(options.keys() & {"steps", "streams", "schema", "renamed_from"}):
        project.problems.add("", f"{argument}=", "belongs to one pipeline; declare each with pipeline() and only=")
    project.problems.check()
    parts = project.schedules.split(steps, parents, trigger)
    project.problems.check()
    named = {f"{name}_{schedule}" if schedule else name: found for schedule, found in parts.items()}
    return {own: assemble(found, name=own, adjust=adjust, **options) for own, found in named.items()}


def _read(
    path: File,
    env: str | None,
    variables: Mapping[str, object] | None,
    only: str | Sequence[str],
    ignore: str | Sequence[str],
    dialect: str,
) -> tuple[Project, list[Step], dict[str, list[str]]]:
    """The project, its steps and their parents. The caller adds its own problems, and raises them all."""
    problems = Problems(f"The Starlake project {path}", ignore)
    with problems.at(path):
        chosen = [only] if isinstance(only, str) else only
        project = Project(Path(path), problems, env, variables or {}, chosen, dialect)
        steps, parents = steps_and_parents([*loads(project), *transforms(project)], problems)
        project.check_selection()
        if not steps and not problems:
            raise ValueError("has no table in load/ and no SQL in transform/; name the project or its metadata folder")
        return project, steps, parents
    raise problems.error()
