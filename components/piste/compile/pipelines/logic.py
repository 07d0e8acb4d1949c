"""Digests of what decides the rows of a step that keeps rows, by which a change of its logic is told."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.sources import Sources
from piste.compile.pipelines.uses import used_in
from piste.contract import descriptions
from piste.contract.corrections import accumulates
from piste.contract.descriptions import Description, digest
from piste.declare.names import TableName
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.table_steps import TableStep
from piste.sql.quoting import parse_name, qualified
from piste.sql.redirecting import words


class Logics:
    """Comments, spacing, the case of names and checks count for nothing."""

    def __init__(self, pipeline: Pipeline, linked: Mapping[str, Linked]) -> None:
        def name(declared: TableName) -> str:
            return pipeline.locate(declared).sql

        self._pipeline, self._linked = pipeline, linked
        self._views = {name(step.name): step for step in pipeline.steps if isinstance(step, SqlView)}
        tables = [step for step in pipeline.steps if isinstance(step, TableStep)]
        self._columns = {name(step.name): step.former_names for step in tables}
        self._sources = Sources(pipeline, linked)
        renames = [(step.name, step.renamed_from) for step in tables]
        renames += [(stream.name, stream.renamed_from) for stream in pipeline.all_streams]
        self._former = {parse_name(name(new)): parse_name(name(old)) for new, old in renames if old}

    def added_to(self, step: Description) -> Description:
        """With the digest of its logic, and that of the same under the names that its renames had."""
        if not (isinstance(step, descriptions.TableWrite) and step.declared and accumulates(step)):
            return step
        read = self._sources.behind(self._linked[step.step].queried)
        views = [self._query(self._views[name]) for name in read if name in self._views]
        columns = {new: old for name in (*read, step.table) for new, old in self._columns.get(name, {}).items()}
        texts = [*_texts(step), *views]
        texts += [f"'{each.digest}'" for each in used_in(self._pipeline, texts)]
        logic = [_digest(texts, {}, {})]
        if self._former or columns:
            logic.append(_digest(texts, self._former, columns))
        return replace(step, declared=replace(step.declared, logic=list(dict.fromkeys(logic))))

    def _query(self, view: SqlView) -> str:
        return self._linked[view.name].queries[view.select.text]


def _texts(step: descriptions.TableWrite) -> Iterator[str]:
    write = step.strategy
    yield f"{write.strategy} {' '.join(write.key)}"
    for option, value in write.options.items():
        yield f"{option} {' '.join(value) if isinstance(value, list) else value}"
    yield from (f"session {name} {value}" for name, value in step.session.items() if name.startswith("WEEK_"))
    if isinstance(step, descriptions.Transform):
        yield from (step.sql, f"first {step.first_sql}")
    if isinstance(step, descriptions.Load):
        yield from (f"{qualified(each.column)} {_unsized(each.type)}" for each in step.fields)
        yield from (f"{qualified(column)} {_unsized(sql)}" for column, sql in step.computed.items())
        yield from (f"rewrite {qualified(column)} {_unsized(sql)}" for column, sql in step.rewrite.items())
        yield from [f"where {step.where}"] if step.where else []
        yield from (f"rule {rule}" for rule in step.rules.values() if step.tolerates)  # it leaves rows out


def _unsized(sql: str) -> str:
    """Without the length or precision of a final type, which only refuses values."""
    return re.sub(r"(VARCHAR|BINARY|NUMBER)(\(\d+(?:\)|(,\d+)\)))?$", r"\1\3", sql)


def _digest(texts: list[str], tables: Mapping[tuple[str, ...], tuple[str, ...]], columns: Mapping[str, str]) -> str:
    """`tables` and `columns` give former names."""
    qualifiers = {new[-1]: old[-1] for new, old in tables.items()}

    def spelled(text: str) -> Iterator[str]:
        for start, end, parts in words(text):
            is_path = text[start - 1 : start] == ":" and text[start - 2 : start] != "::"  # whose case counts
            if not parts or is_path:
                yield text[start:end]
            else:
                *before, last = parts
                yield qualified(
                    *tables.get(parts) or (*(qualifiers.get(p, p) for p in before), columns.get(last, last))
                )

    return digest("\n".join(sorted(" ".join(spelled(text)).removesuffix(" ;") for text in texts)))
