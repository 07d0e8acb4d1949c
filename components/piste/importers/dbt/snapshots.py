"""A snapshot's query and write, which make the versions that dbt's MERGE makes."""

from typing import Any

from piste.contract import descriptions
from piste.declare.names import stored_column
from piste.declare.pipelines.writes import StatedWrite
from piste.importers.dbt.settings import columns_in, columns_of, expressions_of
from piste.sql.quoting import identifier, verbatim

# Tables that an earlier Piste made have this column beside dbt's.
IS_CURRENT = "DBT_IS_CURRENT"

_META = ("scd_id", "updated_at", "valid_from", "valid_to", "is_deleted")
_NOW = "CONVERT_TIMEZONE('UTC', {now})::{time_type}"
_IN_UTC = "CONVERT_TIMEZONE('UTC', {})::TIMESTAMP_NTZ"  # an earlier Piste kept a run's time as TIMESTAMP_LTZ


class Snapshot:
    def __init__(self, config: dict[str, Any]) -> None:
        self._is_timed = config.get("strategy") == "timestamp"
        self._key = expressions_of(config, "unique_key")
        self._moment = next(iter(expressions_of(config, "updated_at")), "")
        self._current = next(iter(expressions_of(config, "dbt_valid_to_current")), "")
        self._deletes = (
            "invalidate" if config.get("invalidate_hard_deletes") else config.get("hard_deletes") or "ignore"
        )
        if not (self._moment if self._is_timed else config.get("strategy") == "check"):
            raise ValueError(
                f"strategy: {config.get('strategy')!r} has no write strategy; "
                "use timestamp with updated_at, or check, or name the snapshot in skip="
            )
        if self._deletes not in ("ignore", "invalidate", "new_record"):
            raise ValueError(f"hard_deletes: is {self._deletes!r:.80}; use ignore, invalidate or new_record")
        if not columns_in(self._key):
            raise ValueError("unique_key: names no column; give those that identify a row")
        self._track = [] if self._is_timed or config.get("check_cols") == "all" else columns_of(config, "check_cols")
        renamed = config.get("snapshot_meta_column_names")
        renamed = renamed if isinstance(renamed, dict) else {}
        self._names = {
            name: identifier(stored_column(renamed.get(f"dbt_{name}") or f"dbt_{name}"))
            for name in (_META if self._deletes == "new_record" else _META[:-1])
        }

    @property
    def columns(self) -> list[str]:
        """Those that dbt adds to the query's."""
        return list(self._names.values())

    def query(self, sql: str) -> str:
        """With dbt's columns. Where they hold the run's time the write fills them, so the query stays deterministic."""
        moment = self._moment or "NULL::TIMESTAMP_NTZ"
        end = f"COALESCE(NULLIF({moment}, {moment}), {self._current or 'NULL'})" if self._moment else moment
        values = (_hashed(*self._key, moment), moment, moment, end, "'False'")
        added = ", ".join(f"{value} AS {name}" for name, value in zip(self.columns, values, strict=False))
        return f"SELECT *, {added} FROM (\n{sql}\n)"

    def write(self) -> StatedWrite:
        names = self._names
        scd_id, updated_at, valid_from, valid_to, *is_deleted = map(verbatim, self.columns)
        is_open = f"({names['valid_to']} IS NULL OR {names['valid_to']} = ({self._current or 'NULL'}))"
        options: dict[str, Any] = {
            "timestamp": self._moment and names["updated_at"],
            "close_missing": self._deletes != "ignore",
            "track": self._track,
            "valid_to_current": self._current,
        }
        # Rows from before the table had all of dbt's columns get them.
        began = valid_from if self._moment else _IN_UTC.format(valid_from)
        filled = {scd_id: _hashed(*map(verbatim, self._key), began), updated_at: began}
        filled |= dict.fromkeys(is_deleted, "'False'")
        settle = (
            f"UPDATE {{table}} SET {', '.join(f'{name} = NVL({name}, {value})' for name, value in filled.items())} "
            f"WHERE {' OR '.join(f'{name} IS NULL' for name in (scd_id, *is_deleted))}"
        )
        was_open = f"NVL({verbatim(is_open)}, FALSE)"
        upkeep = f"UPDATE {{table}} SET {IS_CURRENT} = {was_open} WHERE {IS_CURRENT} IS DISTINCT FROM {was_open}"
        merge = (
            f"MERGE INTO {{table}} t USING (\n{self._changes(verbatim(is_open))}\n) s ON t.{scd_id} = s.{scd_id}\n"
            f"WHEN MATCHED AND s._PISTE_CLOSES AND (t.{valid_to} IS NULL OR t.{valid_to} = {self._end}) "
            f"THEN UPDATE SET {valid_to} = s.{valid_to}\n"
            "WHEN NOT MATCHED AND NOT s._PISTE_CLOSES THEN INSERT ({columns}) VALUES ({source_columns})"
        )
        given = {name: value for name, value in options.items() if value}
        return StatedWrite(
            descriptions.Write(strategy="Scd2", key=columns_in(self._key), options=given | names),
            [merge],
            identity=[*self._key, names["updated_at"]] if self._is_timed else self._key,
            track=self._track,
            untracked=self.columns,
            current=is_open,
            settle=[settle],
            upkeep={IS_CURRENT: upkeep},
        )

    @property
    def _end(self) -> str:
        return f"({verbatim(self._current)})" if self._current else "NULL"

    def _changes(self, is_open: str) -> str:
        """The versions to add, and those to close."""
        scd_id, updated_at, valid_from, valid_to, *is_deleted = map(verbatim, self.columns)
        expressions = [verbatim(each) for each in self._key]
        key = [f"_PISTE_KEY_{number}" for number in range(len(expressions))]
        keyed = ", ".join(f"{each} AS {name}" for each, name in zip(expressions, key, strict=True))
        same = " AND ".join(f"t.{name} IS NOT DISTINCT FROM s.{name}" for name in key)
        group = ", ".join([*expressions, updated_at] if self._is_timed else expressions)
        new = (
            f"(SELECT {{columns}}, {keyed}, TRUE AS _PISTE_FOUND FROM {{source}} "
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {group} ORDER BY {updated_at}) = 1)"
        )
        old = f"(SELECT {{columns}}, {keyed}, TRUE AS _PISTE_FOUND FROM {{table}} WHERE {is_open})"
        changed = f"t.{valid_from} < s.{updated_at}" if self._is_timed else "{has_new_column} OR {changed}"
        changed += "".join(f" OR t.{name} = 'True'" for name in is_deleted)
        moment = f"s.{updated_at}" if self._moment else _NOW
        in_utc = _IN_UTC.format("{now}")
        new_id = f"s.{scd_id}" if self._moment else _hashed(*(f"s.{name}" for name in key), in_utc)
        # Under `timestamp`, a run may bring several versions of a key.
        in_order = f"OVER (PARTITION BY {', '.join(f's.{name}' for name in key)} ORDER BY s.{updated_at})"
        end = f"COALESCE(LEAD(s.{updated_at}) {in_order}, {self._end})"

        def rows(closes: bool, version: str, start: str, end: str, source: str, deleted: bool = False) -> str:
            values = (version, start if self._moment else in_utc, start, f"({end})::{{time_type}}", f"'{deleted}'")
            replaced = ", ".join(
                f"_PISTE_{number} AS {name}" for number, name in enumerate(map(verbatim, self.columns))
            )
            listed = ", ".join(f"{value} AS _PISTE_{number}" for number, value in enumerate(values))
            inner = f"SELECT {{source_columns}}, {listed}, {str(closes).upper()} AS _PISTE_CLOSES FROM {source}"
            return f"SELECT * REPLACE ({replaced}) FROM ({inner})"

        joined = f"{new} s LEFT JOIN {old} t ON {same} WHERE"
        first = f"QUALIFY DENSE_RANK() {in_order} = 1"
        parts = [
            rows(False, new_id, moment, end, f"{joined} t._PISTE_FOUND IS NULL OR {changed}"),
            rows(True, f"t.{scd_id}", moment, moment, f"{joined} t._PISTE_FOUND AND ({changed}) {first}"),
        ]
        gone = f"{old} s LEFT JOIN {new} t ON {same} WHERE t._PISTE_FOUND IS NULL"
        gone += "".join(f" AND s.{name} <> 'True'" for name in is_deleted)
        if self._deletes != "ignore":
            parts.append(rows(True, f"s.{scd_id}", _NOW, _NOW, gone))
        if is_deleted:
            parts.append(rows(False, _hashed(f"s.{scd_id}", in_utc), _NOW, f"s.{valid_to}", gone, deleted=True))
        return "\nUNION ALL ".join(parts)


def _hashed(*values: str) -> str:
    return "MD5({})".format(" || '|' || ".join(f"COALESCE(CAST({value} AS VARCHAR), '')" for value in values))
