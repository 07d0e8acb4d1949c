"""A Starlake project's `metadata/` folder. See docs/starlake.md."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulumi import Input, ResourceOptions

from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.pipeline import Trigger
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Transform
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, Declarations, ImportedPipeline, assemble
from piste.importers.folders import steps_and_parents
from piste.importers.problems import File, Problems
from piste.importers.starlake.loads import loads
from piste.importers.starlake.project import Project
from piste.importers.starlake.transforms import transforms
from piste.sql.quoting import parse_name
from piste.sql.redirecting import words

__all__ = ["pipeline", "pipelines", "read"]


@refusing_secrets
def read(
    path: File,
    *,
    env: str | None = None,
    variables: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    dialect: str | None = None,
    roles: Mapping[str, Input[str]] | None = None,
    policies: Mapping[str, Input[str]] | None = None,
) -> Declarations:
    """Reads a project or its `metadata/`. `env` picks `env.<env>.sl.yml`, and `variables` win over the files'.

    `only` takes some domains or `domain.table`s. `ignore` names settings that Piste cannot honour, to go on without.
    `dialect` is the engine that the SQL was written for, if that is not the connection's.
    `roles` gives an account role for each grantee in `acl`, and `policies` a policy for each `accessPolicy` and `rls`.
    """
    project, steps, _ = _read(path, env, variables, only, ignore, dialect, roles, policies)
    options = project.schedules.options(steps)
    project.problems.check()
    return Declarations(steps, options | _declaring(_streams_read(project, steps)), project.problems.warnings)


@refusing_secrets
def pipeline(
    path: File,
    *,
    name: str,
    env: str | None = None,
    variables: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    dialect: str | None = None,
    roles: Mapping[str, Input[str]] | None = None,
    policies: Mapping[str, Input[str]] | None = None,
    steps: Sequence[Step] = (),
    adjust: Adjust | None = None,
    **options: Any,
) -> ImportedPipeline:
    """Declares the pipeline that `read` finds. `options` are those of `Pipeline`, such as `database`."""
    ignored = [ignore] if isinstance(ignore, str) else [*ignore]
    if options.get("trigger") is not None:
        ignored.append("schedule")
    found = read(
        path, env=env, variables=variables, only=only, ignore=ignored, dialect=dialect, roles=roles, policies=policies
    )
    if "streams" in options and "streams" in found.options:
        given = options["streams"]
        options["streams"] = [*found.options["streams"], *(given if isinstance(given, Sequence) else [given])]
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
    dialect: str | None = None,
    roles: Mapping[str, Input[str]] | None = None,
    policies: Mapping[str, Input[str]] | None = None,
    trigger: Trigger | None = None,
    adjust: Adjust | None = None,
    **options: Any,
) -> dict[str, ImportedPipeline]:
    """Declares a pipeline for each schedule, such as `<name>_daily`, and gives them by name.

    Steps that follow no one schedule make the pipeline `name`, which runs on `trigger`, or else when its loads write.
    """
    project, steps, parents = _read(path, env, variables, only, ignore, dialect, roles, policies)
    for argument in sorted(options.keys() & {"steps", "streams", "schema", "renamed_from"}):
        project.problems.add("", f"{argument}=", "belongs to one pipeline; declare each with pipeline() and only=")
    project.problems.check()
    parts = project.schedules.split(steps, parents, trigger)
    named: dict[str, Declarations] = {}
    for schedule, part in parts.items():
        read_here = _streams_read(project, part.steps)
        for stream in (each for each in read_here if each.of not in {step.name for step in part.steps}):
            project.problems.add(
                "",
                "streams",
                f"{stream.name} is read on another schedule than {stream.of} is loaded; give both the same",
            )
        named[f"{name}_{schedule}" if schedule else name] = replace(
            part, options={**part.options, **_declaring(read_here)}, warnings=() if named else project.problems.warnings
        )
    project.problems.check()
    made = {own: assemble(found, name=own, adjust=adjust, **options) for own, found in named.items() if own != name}
    if name in named:  # its streams may be on the others' tables
        options["opts"] = ResourceOptions.merge(options.get("opts"), ResourceOptions(depends_on=list(made.values())))
        made[name] = assemble(named[name], name=name, adjust=adjust, **options)
    return made


def _read(
    path: File,
    env: str | None,
    variables: Mapping[str, object] | None,
    only: str | Sequence[str],
    ignore: str | Sequence[str],
    dialect: str | None,
    roles: Mapping[str, Input[str]] | None,
    policies: Mapping[str, Input[str]] | None,
) -> tuple[Project, list[Step], dict[str, list[str]]]:
    """The project, its steps and their parents. The caller adds its own problems, and raises them all."""
    problems = Problems(f"The Starlake project {path}", ignore)
    with problems.at(path):
        chosen = [only] if isinstance(only, str) else only
        project = Project(Path(path), problems, env, variables or {}, chosen, dialect, roles or {}, policies or {})
        found: list[tuple[str, Step]] = [*loads(project), *transforms(project)]
        streams = _streams_read(project, [step for _, step in found])
        steps, parents = steps_and_parents(found, problems, streams=streams)
        project.check_selection()
        if not steps and not problems:
            raise ValueError("has no table in load/ and no SQL in transform/; name the project or its metadata folder")
        return project, steps, parents
    raise problems.error()


def _streams_read(project: Project, steps: Sequence[Step]) -> list[Changes]:
    """`streams` only say where a task's rows come from, so one that no task reads is not made."""
    queries = (step.select.text for step in steps if project.streams and isinstance(step, Transform))
    named = {tuple(parts) for query in queries for _, _, parts in words(query) if parts}
    read = {name: listed for name, listed in project.streams.items() if tuple(parse_name(name)) in named}
    tasks = {step.name for step in steps if isinstance(step, Transform)}
    for name, (_, task) in ((name, listed) for name, listed in read.items() if listed[0] in tasks):
        task.unsupported("streams", f"a task's first run makes its table, too late for {name}; read the table itself")
    return [Changes(name, of=table) for name, (table, _) in read.items()]


def _declaring(streams: list[Changes]) -> dict[str, Any]:
    return {"streams": streams} if streams else {}
