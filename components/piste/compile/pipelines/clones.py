"""Refuses, in a clone, the steps that would reach the original or write outside the clone's database."""

import re
from collections.abc import Iterator

from piste.compile.pipelines.pipeline import CompiledPipeline
from piste.contract import descriptions
from piste.contract.descriptions import Description
from piste.contract.task_bodies import description_in
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline
from piste.sql.quoting import parse_name, qualified
from piste.sql.scanning import scan
from piste.sql.table_access import access_of

_NAME = r'(?:[\w$]+|"[^"]+")'
# A stage may be in the original's bucket, whichever database it is in.
_WRITES_FILES = re.compile(r"\b(?:REMOVE|RM|COPY\s+(?:FILES\s+)?INTO)\s+['@]|\bPURGE\s*=\s*TRUE\b", re.IGNORECASE)
_NOTIFIES = re.compile(r"\bSYSTEM\$SEND_(?:EMAIL|SNOWFLAKE_NOTIFICATION)\b", re.IGNORECASE)
_USES_DATABASE = re.compile(r"(?:^|; |BEGIN )USE DATABASE\b", re.IGNORECASE)


def refuse_reaching_out(pipeline: Pipeline, compiled: CompiledPipeline, original: str, own: str) -> None:
    """`original` and `own` are the stored names of the two databases."""
    for subject, problem in _problems(pipeline, compiled, original, own):
        raise DeclarationError(f"Pipeline {pipeline.name!r} is a clone, and its {subject} {problem}")


def _problems(pipeline: Pipeline, compiled: CompiledPipeline, original: str, own: str) -> Iterator[tuple[str, str]]:
    naming, leave_out = _naming(original), "leave it out of the clone's program"
    names_original = "names the original's database; leave the database out of the name, so that each uses its own"
    forbidden = {
        naming: names_original,
        _WRITES_FILES: f"writes or removes files, which may be the original's; {leave_out}",
        _NOTIFIES: f"sends a notification; {leave_out}",
        _USES_DATABASE: f"goes to another database with USE; {leave_out}",
    }

    def found_in(subject: str, *code: str) -> Iterator[tuple[str, str]]:
        return ((subject, problem) for pattern, problem in forbidden.items() if any(map(pattern.search, code)))

    for step in compiled.procedures.values():
        yield from found_in(f"step {step.name!r}", step.source())
    for stream in pipeline.all_streams:
        if naming.search(f"{stream.name} {stream.of}"):
            yield f"stream {stream.name!r}", names_original
        if pipeline.locate(stream.name).database not in (None, own):
            yield f"stream {stream.name!r}", f"is outside its database; {leave_out}"
    for subject, statements, tables, when in _parts(pipeline, compiled):
        code = [" ".join(token[0] for token in scan(text)) for text in (*statements, when)]
        written = {*map(parse_name, tables), *access_of(*statements).writes}
        yield from found_in(subject, *code)
        if outside := [name for name in written if name[:-2] not in ((), (own,))]:
            yield subject, f"writes {qualified(*min(outside))}, which is outside its database; {leave_out}"


def _parts(pipeline: Pipeline, compiled: CompiledPipeline) -> Iterator[tuple[str, list[str], list[str], str]]:
    """What each is called, its SQL, the tables that it makes, and its condition."""
    for task in (task for graph in compiled.graphs for task in graph.values()):
        if (step := description_in(task.body)) and step.declared:
            yield f"step {step.step!r}", _sql_of(step), step.declared.writes, step.declared.when
    for ending in pipeline.endings:
        yield f"ending {ending.name!r}", [sql for statements in ending.statements for sql in statements], [], ""
    for name, expression in pipeline.run_values.items():
        yield f"run value {name!r}", [f"SELECT {expression}"], [], ""


def _sql_of(step: Description) -> list[str]:
    checks = step.checks if isinstance(step, descriptions.TableWrite) else []
    computed = step.expressions if isinstance(step, descriptions.Load) else ()
    return [*step.users_sql, *(check.sql for check in checks if check.expectation == "NoRows"), *computed]


def _naming(database: str) -> re.Pattern[str]:
    """Finds the database in a name of three parts, or after DATABASE or SCHEMA, also in SQL that is built as text."""
    name = rf'(?<![\w$.])(?<!\. )"?{re.escape(database)}"?(?![\w$])'
    return re.compile(rf"{name}\s*\.\s*{_NAME}?\s*\.|\bDATABASE\W+{name}|\bSCHEMA\b[\w\s]{{1,15}}{name}\s*\.", re.I)
