"""An incremental model's write: one of Piste's strategies where that does the same, or else dbt's own statements."""

import re
from dataclasses import dataclass
from typing import Any

from sqlglot.tokenizer_core import TokenType

from piste.contract import descriptions
from piste.contract.descriptions import SchemaChange
from piste.declare.expressions import check_expression
from piste.declare.names import stored_column
from piste.declare.parsing import tokens
from piste.declare.pipelines.writes import Append, DeleteInsert, Overwrite, StatedWrite, Upsert, Write
from piste.importers.dbt.microbatch import batches_of
from piste.importers.dbt.places import Places
from piste.importers.dbt.properties import column_names
from piste.importers.dbt.settings import columns_in, columns_of, expressions_of, texts
from piste.sql.binding import WINDOW_END, WINDOW_START
from piste.sql.quoting import identifier, verbatim

_INSERT = "INSERT INTO {table} ({columns}) SELECT {columns} FROM {source}"
_ALIASES = {"DBT_INTERNAL_DEST": "t", "DBT_INTERNAL_TARGET": "t", "DBT_INTERNAL_SOURCE": "s"}
_SCHEMA_CHANGES: dict[str, SchemaChange] = {"append_new_columns": "add", "sync_all_columns": "sync", "fail": "fail"}


@dataclass(frozen=True)
class Incremental:
    """`config` is without what `ignore` names."""

    config: dict[str, Any]
    places: Places

    @property
    def on_schema_change(self) -> SchemaChange:
        """dbt also takes a value that it does not know as `ignore`."""
        return _SCHEMA_CHANGES.get(str(self.config.get("on_schema_change")), "ignore")

    def write(self) -> Write:
        has_key = bool(self.config.get("unique_key"))
        match self.config.get("incremental_strategy") or "merge":
            case "insert_overwrite":
                return Overwrite()
            case "append":
                return Append()
            case "merge" | "default":
                return self._merge() if has_key else Append()
            case "delete+insert":
                return self._delete_insert() if has_key else Append()
            case "microbatch":
                return self._microbatch()
            case strategy:
                raise ValueError(
                    f"incremental_strategy: {strategy!r} has no write strategy; "
                    "use append, merge, delete+insert, insert_overwrite or microbatch, or name the model in skip="
                )

    def _merge(self) -> Write:
        key, predicates = columns_of(self.config, "unique_key"), self._predicates()
        updated, excluded = columns_of(self.config, "merge_update_columns"), self.config.get("merge_exclude_columns")
        if updated and excluded:
            raise ValueError("merge_exclude_columns: cannot be set together with merge_update_columns; remove one")
        if not (predicates or updated or excluded):
            return Upsert(key)
        # dbt ignores the case of these names.
        untracked = [identifier(each) for name in texts(excluded) for each in (name.upper(), name.lower(), name)]
        names = [verbatim(column) for column in key]
        same = [f"t.{name} IS NOT DISTINCT FROM s.{name}" for name in names]
        rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(names)} ORDER BY {names[0]})"
        merge = (
            f"MERGE INTO {{table}} t USING (SELECT {{columns}} FROM {{source}} QUALIFY {rank} = 1) s\n"
            f"ON {' AND '.join([*(f'({verbatim(each)})' for each in predicates), *same])}\n"
            "WHEN MATCHED AND ({changed}) THEN UPDATE SET {tracked_assignments}\n"
            "WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({source_columns})"
        )
        like = _like("Upsert", key, where=predicates, update=updated, exclude=texts(excluded))
        return StatedWrite(like, [merge], identity=key, track=updated, untracked=untracked, repeatable=not predicates)

    def _delete_insert(self) -> Write:
        key, predicates = expressions_of(self.config, "unique_key"), self._predicates()
        columns = columns_in(key)
        computed = [each for each in key if not re.fullmatch(r'[\w$]+|"[^"]+"', each)]
        if not (predicates or computed):
            return DeleteInsert(columns)
        listed = verbatim(", ".join(key))
        # As in dbt, a predicate gets no brackets.
        tests = [f"({listed}) IN (SELECT DISTINCT {listed} FROM {{source}})", *map(verbatim, predicates)]
        delete = f"DELETE FROM {{table}} t WHERE {' AND '.join(tests)}"
        like = _like("DeleteInsert", columns, computed=computed, where=predicates)
        return StatedWrite(like, [delete, _INSERT], repeatable=False)

    def _microbatch(self) -> Write:
        batches, predicates = batches_of(self.config), self._predicates()
        column = columns_of(self.config, "event_time")[0]
        moment = f"t.{verbatim(column)}"
        tests = [*map(verbatim, predicates), f"{moment} >= :{WINDOW_START}", f"{moment} < :{WINDOW_END}"]
        like = _like("OverwritePartition", [column], batch=batches.size, begin=batches.begin, where=predicates)
        statements = [f"DELETE FROM {{table}} t WHERE {' AND '.join(tests)}", _INSERT]
        return StatedWrite(like, statements, batches=batches, repeatable=False)

    def _predicates(self) -> list[str]:
        """With `t` for the table and `s` for the query's rows."""
        key = "predicates" if self.config.get("predicates") else "incremental_predicates"
        found = []
        for predicate in texts(self.config.get(key)):
            check_expression(f"{key}:", predicate, None)
            text = self.places.moved(predicate)
            words = tokens(text)
            text = text[: words[-1].end + 1]  # without a comment at its end
            for word in reversed(words):
                if word.token_type == TokenType.VAR and (alias := _ALIASES.get(word.text.upper())):
                    text = text[: word.start] + alias + text[word.end + 1 :]
            found.append(text)
        return found


def with_only(filled: list[str], sql: str) -> str:
    """The query, with NULL in its other columns."""
    if not (names := column_names(sql)):
        raise ValueError("overwrite_columns: the query's * does not tell the others; list them in its last SELECT")
    names = [identifier(stored_column(name)) for name in names]
    if unknown := [name for name in filled if name not in names]:
        raise ValueError(f"overwrite_columns: has {unknown[0]}, which the query does not return")
    values = (name if name in filled else f"NULLIF({name}, {name}) AS {name}" for name in names)
    return f"SELECT {', '.join(values)} FROM (\n{sql}\n)"


def _like(strategy: descriptions.Strategy, key: list[str], **options: str | list[str]) -> descriptions.Write:
    return descriptions.Write(
        strategy=strategy, key=key, options={name: each for name, each in options.items() if each}
    )
