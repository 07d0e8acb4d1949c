"""A model's sql_header, which carries over if it only sets session parameters."""

import pytest

from tests.importers.dbt.test_manifests import node, problems


def test_its_parameters_join_the_query_tag(read):
    header = "\n ALTER SESSION SET week_start = 7, use_cached_result=FALSE;\nalter session set lock_timeout = 5;\n"
    [step] = read(node("a", config={"sql_header": header, "query_tag": "nightly"})).values()
    assert step.session == {"QUERY_TAG": "nightly", "WEEK_START": 7, "USE_CACHED_RESULT": False, "LOCK_TIMEOUT": 5}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("alter session set timezone = 'Europe/Zurich';", "pass timezone= to the Pipeline"),
        ("alter session set week_start = 9", "use a whole number from 0 to 7"),
        ("alter session set query_tag = '{{ this }}'", "does not carry over"),
        ("alter session set week_start = 1; set x = 1", "'set x = 1' does not carry over"),
    ],
)
def test_anything_else_is_an_error_until_it_is_ignored(read, header, message):
    model = node("a", config={"sql_header": header})
    error = problems(read, model)
    assert "models/a.sql: a.sql_header: " in error and message in error
    assert read(model, ignore=["sql_header"]) == read(node("a"))
