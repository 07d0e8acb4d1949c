"""Copies the rows of a seed, which are packed beside this file, into the run's temporary table."""

import io
import pkgutil
from importlib import import_module
from typing import Any

_FORMAT = """TYPE = CSV COMPRESSION = GZIP FIELD_OPTIONALLY_ENCLOSED_BY = '"' NULL_IF = ('null')"""


def main(session: Any, run: dict[str, Any]) -> None:
    table = run["table"]
    session.sql(f"CREATE OR REPLACE TEMPORARY TABLE {table} ({import_module('dbt_seed').COLUMNS})").collect()
    session.sql("CREATE OR REPLACE TEMPORARY STAGE PISTE_SEED").collect()
    rows = io.BytesIO(pkgutil.get_data("dbt_seed", "rows.csv.gz") or b"")
    session.file.put_stream(rows, "@PISTE_SEED/rows.csv.gz", auto_compress=False)
    session.sql(f"COPY INTO {table} FROM @PISTE_SEED FILE_FORMAT = ({_FORMAT})").collect()
