"""Declarations of writes, expectations, hooks and values that are refused before anything is deployed."""

from datetime import date, timedelta

import pytest

import piste as p
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline


def load(**options):
    return p.Load("raw.t", files="*.csv", columns={"id": "int", "at": "date"}, **options)


def compiled(step, **options):
    return compile_pipeline(Pipeline("shop", steps=[step], **options), owner="")


CASES = {
    "needs a key": lambda: p.DeleteInsert([]),
    "needs a column, got by": lambda: p.OverwritePartition([]),
    "uses the column ID twice": lambda: p.Upsert("id", timestamp="ID"),
    "leave out timestamp= or close_missing=": lambda: p.Scd2("id", timestamp="at", close_missing=True),
    "leave out tolerate= or close_missing=": lambda: load(write=p.Scd2("id", close_missing=True), tolerate=1),
    "two columns called AT": lambda: load(write=p.Scd2("id", valid_to="at")),
    "(?i)Upsert.*when": lambda: load(write=p.Upsert("id", timestamp="when_")),
    "(?i)Range.*total": lambda: p.Transform("t", "select 1 as id", expect=p.Range("total", min=0)),
    "needs min=, max= or both": lambda: p.RowCount(),
    "min=2 is above max=1": lambda: p.Range("id", min=2, max=1),
    "min=2026-02-01 is above": lambda: p.Range("at", min=date(2026, 2, 1), max=date(2026, 1, 1)),
    "at least one value": lambda: p.AcceptedValues("id", []),
    "not a regular expression": lambda: p.Pattern("id", "("),
    "which Snowflake lacks": lambda: p.Pattern("id", "(?=a)"),
    "give one for each": lambda: p.References("id", "raw.other", to=["a", "b"]),
    "pass a positive time": lambda: p.Freshness("at", timedelta(0)),
    "is not a SELECT": lambda: p.NoRows("none", "delete from raw.t"),
    "tolerate='101%' is neither": lambda: load(tolerate="101%"),
    "tolerate=-1 is neither": lambda: load(tolerate=-1),
    "post_sql: the SQL does not parse": lambda: load(post_sql="delete from raw.t where"),
    "pre_sql: COMMIT would end": lambda: load(pre_sql="delete from raw.t; commit"),
    "uses :regoin.*region": lambda: compiled(load(pre_sql="select :regoin"), parameters={"region": "eu"}),
    "uses :rate, which is no value": lambda: compiled(p.Transform("t", "select :rate as r")),
    "uses :runid.*run_id": lambda: compiled(p.SqlView("v", "select 1 as n", post_sql="select :runid")),
    "needs a lower-case name other than": lambda: compiled(load(), parameters={"run_id": 1}),
}


@pytest.mark.parametrize("words", CASES)
def test_the_error_names_the_fault(words):
    with pytest.raises(DeclarationError, match=words):
        CASES[words]()
