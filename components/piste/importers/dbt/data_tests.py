"""A dbt test as expectations."""

import re

from piste.declare.pipelines.expectations import AcceptedValues, ImportedTest, NoRows, NotNull, Unique
from piste.importers.dbt.manifest import Node

_COUNT = "count(*)"
_ANY = "!= 0"
_BUILT_IN: dict[type[Unique | NotNull], str] = {
    Unique: (
        r"select ([a-z_]\w*) as unique_field, count\(\*\) as n_records from {} "
        r"where \1 is not null group by \1 having count\(\*\) > 1"
    ),
    NotNull: r"select ([a-z_]\w*) from {} where \1 is null",
}
_ACCEPTED = (
    r"with all_values as \( select ([a-z_]\w*) as value_field, count\(\*\) as n_records from {} group by \1 \) "
    r"select \* from all_values where value_field not in \([^()]*\)"
)
_VALUE = r"'[^'\\]*'|-?[0-9]+"
_VALUES = re.compile(rf"[^']*?value_field\s+not\s+in\s+\(((?:\s*(?:{_VALUE})\s*,)*\s*(?:{_VALUE})\s*)\)\s*", re.I)


def expectations_of(test: Node, sql: str, table: str | None) -> list[NoRows]:
    """A dbt test's own compiled SQL is used, which keeps `where`, NULLs and overridden macros right."""
    config, whole = test.config, sql
    if config.get("limit") is not None:
        sql = f"SELECT * FROM (\n{sql}\n) LIMIT {config['limit']}"
    measure = config.get("fail_calc") or _COUNT
    warn_if, error_if = (config.get(key) or _ANY for key in ("warn_if", "error_if"))

    def when(condition: str) -> str:
        if (measure, condition) == (_COUNT, _ANY):
            return sql
        judged = f"SELECT {measure} AS failures, {measure} {condition} AS is_broken FROM (\n{sql}\n) dbt_internal_test"
        return f"SELECT failures FROM ({judged}) WHERE is_broken"

    same_as = _built_in(test.compiled_code or "", whole, table) if table else None

    def expectation(name: str, condition: str, warn: bool) -> NoRows:
        if same_as and when(condition) == whole:
            return ImportedTest(name, sql, same_as, warn=warn)
        return NoRows(name, when(condition), warn=warn)

    if str(config.get("severity")).lower() == "warn":
        return [expectation(test.name, warn_if, warn=True)]
    error = expectation(test.name, error_if, warn=False)
    return [error] if warn_if == error_if else [error, expectation(f"{test.name} ({warn_if})", warn_if, warn=True)]


def _built_in(compiled: str, sql: str, table: str) -> Unique | NotNull | AcceptedValues | None:
    """Judged by the SQL, since a project may override dbt's macros or filter the rows. `sql` is as it will run."""

    def column(pattern: str) -> str | None:
        found = re.fullmatch(pattern.format(f"(?-i:{re.escape(table)})"), " ".join(compiled.split()), re.I | re.A)
        return found[1] if found else None

    for kind, pattern in _BUILT_IN.items():
        if name := column(pattern):
            return kind(name)
    if (name := column(_ACCEPTED)) and (listed := _VALUES.fullmatch(sql)):
        values = re.findall(_VALUE, listed[1])
        return AcceptedValues(name, [value[1:-1] if value.startswith("'") else int(value) for value in values])
    return None
