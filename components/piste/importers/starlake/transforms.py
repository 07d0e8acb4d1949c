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
from piste.importers.starlake.attributes import close_attribute
from piste.importers.starlake.dialects import translated
from piste.importers.starlake.project import CONFIG, YAML, Project
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.writing import WRITE_KEYS, step_arguments

_BODIES = (".sql", ".sql.j2", ".py")
_NOT_A_SELECT = "Piste imports a task that is one SELECT; add this one to steps= as a Sql or Python step"


def transforms(project: Project) -> Iterator[tuple[str, Transform]]:
    """Each transform with its file."""
    for folder, files in project.domains("transform", *_BODIES):
        job = project.settings(f"{folder}/{CONFIG}", "transform")
        domain = job.text("name") or folder.rpartition("/")[2]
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
                tasks.append((_stem(file), project.settings(f"{folder}/{stem}{YAML}", "task")))
        for name, task in tasks:
            table = task.text("table") or task.text("name").rpartition(".")[2] or name
            task = task.over(job.child("default"), *WRITE_KEYS, joined=("presql", "postsql", "expectations"))
            schema = task.text("domain") or domain
            if project.wants(schema, table):
                target = sql_name(*filter(None, [task.text("database")]), schema, table)
                yield from _transform(task, target, bodies.get(name.lower(), []), project)
        job.child("default")
        job.close("comment")


def _stem(file: str) -> str:
    return re.sub(r"(?i)\.(sl\.yml|sql|sql\.j2|py)$", "", file.rpartition("/")[2])


def _transform(task: Settings, table: str, bodies: list[str], project: Project) -> Iterator[tuple[str, Transform]]:
    if bodies and bodies[0].lower().endswith(".py"):
        project.problems.unsupported(bodies[0], "python", _NOT_A_SELECT)
        return
    if task.has("python") or not task.flag("parseSQL", True):
        task.unsupported("python" if task.has("python") else "parseSQL", _NOT_A_SELECT)
        return
    shared = step_arguments(task, task, table, project)
    project.schedules.note(table, task, "transform", "")
    comments = {}
    for attribute in (*task.children("attributes"), *task.children("attributesDesc")):
        if (comment := project.comment(attribute)) and (name := attribute.text("name")):
            comments[sql_name(name)] = Column(comment=comment)
        close_attribute(attribute, "name type array required attributes")
    if task.text("syncStrategy", "ADD").upper() != "ADD":
        task.unsupported("syncStrategy", "Piste adds a query's new columns, and drops none unasked; use ADD")
    milliseconds = task.number("taskTimeoutMs")
    task.refuse(dataset_triggering_strategy="a step runs after all that it reads; pass trigger=OnChange(...)")
    file, sql = _sql(task, bodies, project)
    task.close("name tags primaryKey connectionRef")
    if sql is not None:
        with project.problems.at(file):
            timeout = timedelta(seconds=min(-(-milliseconds // 1000), 10**9)) if milliseconds else None
            step = Transform(table, translated(sql, project.dialect), timeout=timeout, **shared)
            # Starlake writes a task's attributes from an earlier query, so some may be gone.
            returned = set(map(stored_column, step.select.column_names or ()))
            described = {name: column for name, column in comments.items() if stored_column(name) in returned}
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
