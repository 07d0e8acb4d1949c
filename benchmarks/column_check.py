"""Counts the column check's false alarms on sound queries, and how many misspelt columns it finds.

`python -m benchmarks.column_check FOLDER...`, with folders as `benchmarks/tpc.py` takes them. Each table is a load.
Some mentions of columns in each query are then misspelt, one at a time, by doubling the last letter.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import duckdb
from sqlglot import exp

from piste import Load, SqlView
from piste.compile.columns.declared import check_columns, lineage_of
from piste.compile.pipelines.edges import link
from piste.declare.parsing import parse
from piste.declare.pipelines.pipeline import Pipeline

MAX_MENTIONS = 8  # of one query, spread evenly


def verdict(loads: list[Load], sql: str) -> str:
    pipeline = Pipeline("tpc", steps=[*loads, SqlView("mart.result", sql)], database="DB")
    try:
        check_columns(lineage_of(pipeline, link(pipeline, {})))
        return "passed"
    except ValueError:
        return "failed"


def misspelt(sql: str) -> Iterator[str]:
    ends = sorted({node.this.meta["end"] for node in parse(sql)[0].find_all(exp.Column) if "end" in node.this.meta})
    ends = [end - 1 if sql[end] == '"' else end for end in ends]
    return (sql[: end + 1] + sql[end:] for end in ends[:: len(ends) // MAX_MENTIONS + 1])


def count(folder: Path) -> bool:
    loads = [
        Load(f"raw.{file.stem}", files=file.name, columns=dict.fromkeys(duckdb.read_parquet(str(file)).columns, "text"))
        for file in folder.glob("*.parquet")
    ]
    queries = [file.read_text() for file in sorted(folder.glob("*.sql"))]
    sound = Counter(verdict(loads, sql) for sql in queries)
    wrong = Counter(verdict(loads, each) for sql in queries for each in misspelt(sql))
    print(f"{folder.name}: as written {dict(sound)}; misspelt {dict(wrong)}")
    return set(sound) == {"passed"}


if __name__ == "__main__":
    outcomes = [count(Path(folder)) for folder in sys.argv[1:]]
    sys.exit(not all(outcomes) if outcomes else __doc__)
