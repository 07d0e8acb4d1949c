"""The queries that count and sample the rows in which two tables differ.

Each table is read once, and each value becomes its hash, which treats NULL, NaN and collated text as any other value.
Equal rows cancel out. Of the rest, a key with one row on each side is a changed row.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from piste.client.comparisons.pairs import Pair
from piste.client.comparisons.results import RowCounts, SampleRow
from piste.client.statements import Row
from piste.sql.column_types import comparable
from piste.sql.quoting import identifier, identifiers

MAX_VALUE_LENGTH = 200

_NESTED = {"VARIANT", "OBJECT", "ARRAY", "MAP", "VECTOR"}
_ZONED = {"TIMESTAMP_LTZ", "TIMESTAMP_TZ"}
_GONE, _COME = "GREATEST(OLD_ROWS - NEW_ROWS, 0)", "GREATEST(NEW_ROWS - OLD_ROWS, 0)"


@dataclass(frozen=True)
class _Value:
    """What is compared, as SQL for each side."""

    label: str
    old: str
    new: str
    is_key: bool


class RowQueries:
    """The queries for one pair of tables.

    `old` and `new` are the two tables as FROM takes them. One is empty if only the other stack has the table.
    """

    def __init__(self, pair: Pair, old: str, new: str) -> None:
        self._sources, self._values = (old, new), _values(pair)
        self._hashes = [f"H{number}" for number in range(len(self._values))]
        self._key = [name for name, value in zip(self._hashes, self._values, strict=True) if value.is_key]
        self._is_changed = "GONE = 1 AND COME = 1" if self._key else "FALSE"

    def counts(self) -> str:
        differs = [f"MIN({name}) <> MAX({name}) AS D{number}" for number, name in enumerate(self._hashes)]
        sums = ["SUM(OLD_ROWS) AS OLDS", "SUM(NEW_ROWS) AS NEWS", f"SUM({_GONE}) AS GONE", f"SUM({_COME}) AS COME"]
        # The rows that cancel out make one group, which only adds to the totals.
        groups = ["OLD_ROWS = NEW_ROWS", *(f"IFF(OLD_ROWS = NEW_ROWS, 0, {name})" for name in self._key)]
        by_key = f"SELECT {', '.join([*sums, *differs])} FROM ({self._distinct_rows()}) GROUP BY {', '.join(groups)}"
        changed, ambiguous = self._is_changed, "GONE > 1 OR COME > 1" if self._key else "FALSE"
        totals = [
            *("OLDS", "NEWS", f"IFF({changed}, 0, COME)", f"IFF({changed}, 0, GONE)"),
            *(f"IFF({condition}, 1, 0)" for condition in (changed, ambiguous)),
            *(f"IFF({changed} AND D{number}, 1, 0)" for number in range(len(differs))),
        ]
        array = ", ".join(f"NVL(SUM({total}), 0)" for total in totals)
        return f"SELECT TO_JSON(ARRAY_CONSTRUCT({array})) AS COUNTS FROM ({by_key})"

    def read_counts(self, row: Row) -> RowCounts:
        old, new, added, removed, changed, ambiguous, *columns = json.loads(row["COUNTS"])
        by_column = {value.label: count for value, count in zip(self._values, columns, strict=True) if count}
        return RowCounts(old, new, added, removed, changed, ambiguous, by_column)

    def sample(self, size: int) -> str:
        """Up to `size` rows of each change. A changed row is two rows of the result, with one PLACE."""
        hashes = ", ".join(self._hashes)
        key = ", ".join(self._key) or hashes
        sums = f"SUM({_GONE}) OVER (PARTITION BY {key}) AS GONE, SUM({_COME}) OVER (PARTITION BY {key}) AS COME"
        differing = f"SELECT *, {sums} FROM ({self._distinct_rows(with_text=True)}) WHERE OLD_ROWS <> NEW_ROWS"
        change = f"CASE WHEN {self._is_changed} THEN 'changed' WHEN NEW_ROWS > OLD_ROWS THEN 'added' ELSE 'removed' END"
        order = f"{key}, IFF(DIFFERENCE = 'changed', 0, HASH({hashes}))"
        return (
            f"SELECT *, DENSE_RANK() OVER (PARTITION BY DIFFERENCE ORDER BY {order}) AS PLACE "
            f"FROM (SELECT *, {change} AS DIFFERENCE FROM ({differing})) QUALIFY PLACE <= {size} "
            "ORDER BY DIFFERENCE, PLACE"
        )

    def read_sample(self, rows: Sequence[Row]) -> list[SampleRow]:
        groups = defaultdict(list)
        for row in rows:
            groups[row["DIFFERENCE"], row["PLACE"]].append(row)
        return [self._sampled(group) for group in groups.values()]

    def _sampled(self, rows: list[Row]) -> SampleRow:
        def texts(row: Row, *, of_key: bool) -> dict[str, str | None]:
            return {
                value.label: row[f"T{number}"]
                for number, value in enumerate(self._values)
                if value.is_key == of_key
                and (of_key or len(rows) == 1 or rows[0][f"H{number}"] != rows[1][f"H{number}"])
            }

        by_side = {row["NEW_ROWS"] > row["OLD_ROWS"]: texts(row, of_key=False) for row in rows}
        return SampleRow(
            rows[0]["DIFFERENCE"], texts(rows[0], of_key=True), by_side.get(False, {}), by_side.get(True, {})
        )

    def _distinct_rows(self, *, with_text: bool = False) -> str:
        sides, numbers = [], range(len(self._values))
        for is_new, source in enumerate(self._sources):
            values = [value.new if is_new else value.old for value in self._values]
            columns = [f"{is_new} AS IS_NEW", *(f"{_hash(values[number])} AS H{number}" for number in numbers)]
            if with_text:
                columns += [f"LEFT(TO_VARCHAR({values[n]}), {MAX_VALUE_LENGTH}) AS T{n}" for n in numbers]
            if source:
                sides.append(f"SELECT {', '.join(columns)} FROM {source} t")
        columns = [*self._hashes, "NVL(SUM(1 - IS_NEW), 0) AS OLD_ROWS", "NVL(SUM(IS_NEW), 0) AS NEW_ROWS"]
        if with_text:
            columns += [f"MIN(T{number}) AS T{number}" for number in numbers]
        grouped = f" GROUP BY {', '.join(self._hashes)}" if self._hashes else ""
        return f"SELECT {', '.join(columns)} FROM ({' UNION ALL '.join(sides)}){grouped}"


def _hash(value: str) -> str:
    """Nothing promises that SQL's NULL and JSON's hash apart."""
    return f"HASH({value}, {value} IS NULL)" if value.endswith("::VARIANT") else f"HASH({value})"


def _values(pair: Pair) -> list[_Value]:
    if not (pair.old and pair.new):
        return []
    values = []
    for column in pair.compared:
        before = pair.shared[column]
        old, new = _in_one_type((before, pair.old.columns[before]), (column, pair.new.columns[column]))
        values.append(_Value(identifier(column), old, new, column in (*pair.key, pair.valid_from)))
    if pair.valid_from and pair.valid_from in pair.ignored:
        old = _version([pair.shared[column] for column in pair.key], pair.shared[pair.valid_from])
        values.append(_Value("version", old, _version(pair.key, pair.valid_from), is_key=True))
    return values


def _version(key: list[str], valid_from: str) -> str:
    return f"ROW_NUMBER() OVER (PARTITION BY {identifiers(key)} ORDER BY {identifier(valid_from)})"


def _in_one_type(*columns: tuple[str, str]) -> list[str]:
    """Each column, given with its type, as a value that hashes like an equal value of the other. No cast can fail."""
    kinds = {kind.partition("(")[0] for _, kind in columns}
    if kinds <= _NESTED:
        cast = "::VARIANT"
    elif kinds == {"NUMBER", "FLOAT"}:
        cast = "::FLOAT"
    elif kinds == {"TIMESTAMP_TZ"}:  # HASH leaves the offset out, which is part of the value
        return [f"TO_VARCHAR(t.{identifier(name)}, 'YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')" for name, _ in columns]
    elif kinds == {"TIME"}:
        cast = "::TIME(9)"
    elif kinds != {"DATE"} and kinds <= {"DATE", "TIMESTAMP_NTZ", *_ZONED}:
        cast = "::TIMESTAMP_LTZ(9)" if kinds & _ZONED else "::TIMESTAMP_NTZ(9)"
    else:
        cast = "" if len(kinds) == 1 else "::VARCHAR"
    return [_hashable(f"t.{identifier(name)}", kind) + cast for name, kind in columns]


def _hashable(value: str, kind: str) -> str:
    if kind == "FLOAT":  # all NaNs are equal, and so are both zeros, whatever their bits
        return f"IFF({value} = 'NaN'::FLOAT, 'NaN'::FLOAT, IFF({value} = 0, 0::FLOAT, {value}))"
    return f"{value}::ARRAY" if kind.startswith("VECTOR") else comparable(value, kind)
