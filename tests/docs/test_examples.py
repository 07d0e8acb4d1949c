"""Deploys and runs each Python example in the manual's pages on pipelines."""

import io
import json
import re
from datetime import datetime

import pyarrow
import pyarrow.parquet
import pytest

import piste
from piste.declare.names import stored_column
from piste.declare.pipelines.steps import Step
from tests.support.paths import ROOT

DOCS = ROOT / "docs"
EXAMPLES = {
    f"{page}-{number}": code
    for page in ("loads", "transforms", "writes", "pipelines")
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.S | re.M))
}
VALUES = {"NUMBER": "7", "FLOAT": "7", "BOOLEAN": "true", "DATE": "2026-01-13", "TIME": "07:00:00", "VARCHAR": "gold"}
# What each transform makes of one file with one row of those values.
RESULTS = {
    "mart.customer_value": ("*", [("gold", 7)]),
    "mart.click_counts": ("page, clicks", [("gold", 1)]),
    "mart.latest_orders": ("*", [(7, 7)]),
}


def sample_row(load):
    return {column: VALUES.get(kind.base, f"{datetime.now():%F %T}") for column, kind in load.types_read.items()}


def sample_file(load, row):
    """One record, as the load says that its files are."""
    names = {stored_column(column): name for column, name in load.fields.items()}
    record = {names.get(column, column): value for column, value in row.items()}
    match load.format:
        case piste.Csv(header=header, separator=separator, encoding=encoding):
            return "".join(separator.join(line) + "\n" for line in [record] * header + [row.values()]).encode(encoding)
        case piste.Parquet():
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist([nested(record)]), content := io.BytesIO())
            return content.getvalue()
        case piste.FixedWidth():
            line = [" "] * load.format.line_length
            for (column, value), (first, last) in zip(row.items(), load.format.spans(list(row)), strict=True):
                row[column] = value[: last - first + 1]
                line[first - 1 : last] = row[column].ljust(last - first + 1)
            return "top\n" * load.format.skip + "".join(line) + "\n"
    return json.dumps(nested(record))


def nested(record):
    document = {}
    for path, value in record.items():
        *parents, name = path.split(".")
        place = document
        for parent in parents:
            place = place.setdefault(parent, {})
        place[name] = value
    return document


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_deploys_and_writes_its_rows(example, deploy, monkeypatch):
    options, names = {}, {}
    monkeypatch.setattr(piste, "Pipeline", lambda name, database, warehouse=None, **rest: options.update(rest))
    exec(EXAMPLES[example], names)
    steps = options.pop("steps", None) or [value for value in names.values() if isinstance(value, Step)]
    options.pop("trigger", None)  # a tick must not start a run of its own
    shop = deploy(*steps, **options)
    loads = {step.name: (step, sample_row(step)) for step in steps if isinstance(step, piste.Load)}
    shop.load({re.sub(r"[*?]", "1", load.files[0]): sample_file(load, row) for load, row in loads.values()})
    if ":window_" in EXAMPLES[example]:
        assert shop.run().error is None
    for name, (load, row) in loads.items():
        equal = " and ".join(f"\"{column}\" = '{value}'::{load.types[column]}" for column, value in row.items())
        assert shop.sql(f"select {equal} from {name}") == [(True,)]
    for step in steps:
        if isinstance(step, piste.Transform):
            columns, rows = RESULTS[step.name]
            assert shop.sql(f"select {columns} from {step.name}") == rows
