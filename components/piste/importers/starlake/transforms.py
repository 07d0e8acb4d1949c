"""The jobs and tasks in `transform/`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from piste.declare.columns import Column
from piste.declare.names import stored_column
from piste.declare.pipelines.table_steps import Transform
from piste.importers.names import sql_name
from piste.importers.starlake.attributes import close_attribute, close_members
from piste.importers.starlake.privacy import refuse_privacy
from piste.importers.starlake.project import YAML, Project
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.writing import WRITE_KEYS, step_arguments

_BODIES = (".sql", ".sql.j2", ".py")
_NOT_A_SELECT = "Piste imports a task that is one SELECT; add this one to steps= as a Sql or Python step"


def transforms(project: Project) -> Iterator[tuple[str, Transform]]:
    """Each transform with its file."""
    for folder, config, files in project.domains("transform", *_BODIES):
        job = project.settings(config, "transform")
        domain = job.text("name") or folder
        tasks = [(task.text("name") or task.required("table"), task) for task in job.children("tasks")]
        bodies: dict[str, list[str]] = defaultdict(list)
        for file in files:
            if file.lower().endswith(YAML):
                tasks.append((_stem(file), project.settings(file, "task")))
            else:
                bodies[_stem(file).lower()].append(file)
        described = {name.lower() for name, _ in tasks}
        for stem, (file, *_) in bodies.items():
            if stem not in described:
                tasks.append((_stem(file), project.settings(f"{file.rpartition('/')[0]}/{stem}{YAML}", "task")))
        for name, task in tasks:
            table = task.text("table") or task.text("name").rpartition(".")[2] or name
            task = task.over(job.child("default"), *WRITE_KEYS, joined=("presql", "postsql", "expectations"))
            schema = task.text("domain") or domain
            if project.wants(schema, table):
                target = sql_name(*filter(None, [task.text("database")]), schema, table)
                yield from _transform(task, target, bodies.get(name.lower(), []), project)
        job.child("default")
        job.child("sink").close("type connectionRef")
        job.close("comment engine")


def _stem(file: str) -> str:
    return re.sub(r"(?i)^jobs/[^.]+\.|^.*/|\.(sl\.yml|sql|sql\.j2|py)$", "", file)


def _transform(task: Settings, table: str, bodies: list[str], project: Project) -> Iterator[tuple[str, Transform]]:
    if bodies and bodies[0].lower().endswith(".py"):
        project.problems.unsupported(bodies[0], "python", _NOT_A_SELECT)
        return
    if task.has("python") or not task.flag("parseSQL", True):
        task.unsupported("python" if task.has("python") else "parseSQL", _NOT_A_SELECT)
        return
    shared = step_arguments(task, task, table, project)
    project.schedules.note(table, task, "transform", "")
    columns = {}
    for attribute in (*task.children("attributes"), *task.children("attributesDesc")):
        column = Column(comment=project.comment(attribute), mask=project.access.mask(attribute))
        if column != Column() and (name := attribute.required("name")):
            columns[sql_name(name)] = column
        refuse_privacy(attribute, "hide it in the query")
        close_members(attribute, project)
        close_attribute(attribute, "name type array required")
    if task.text("syncStrategy", "ADD").upper() != "ADD":
        task.unsupported("syncStrategy", "Piste adds a query's new columns, and drops none unasked; use ADD")
    milliseconds = task.number("taskTimeoutMs")
    file, sql = _sql(task, bodies, project)
    project.note_streams(task, table)
    task.close("name tags primaryKey connectionRef engine")
    if sql is not None:
        with project.problems.at(file):
            timeout = timedelta(seconds=min(-(-milliseconds // 1000), 10**9)) if milliseconds else None
            step = Transform(table, project.for_snowflake(sql), timeout=timeout, **shared)
            # Starlake writes a task's attributes from an earlier query, so some may be gone.
            returned = set(map(stored_column, step.select.column_names or ()))
            described = {
                name: column
                for name, column in columns.items()
                if stored_column(name) in returned or column.mask is not None
            }
            yield file, replace(step, columns=described) if described else step


def _sql(task: Settings, bodies: list[str], project: Project) -> tuple[str, str | None]:
    if len(bodies) + task.has("sql") != 1:
        task.wrong(
            "sql", f"is also in {bodies[-1]}; keep one" if bodies else "is missing; add a .sql file of this name"
        )
    elif not bodies:
        return task.file, task.text("sql") or None
    elif (text := project.text(bodies[0])) is not None:
        with project.problems.at(bodies[0]):
            return bodies[0], project.templates.render(text)
    return task.file, None
