"""What a step's line says of its result."""

from uuid import uuid4

from piste import SqlView
from piste.cli.progress import step_summary
from piste.client import StepResult
from piste.contract.audit import KEPT_IN_RESULT


def test_a_long_value_is_cut_but_not_the_id_of_the_query_that_has_a_withheld_one():
    def summary(value):
        return step_summary(StepResult("top", "TOP", "succeeded", details={"value": value}))

    query = str(uuid4())
    assert summary(KEPT_IN_RESULT + query).endswith(query)
    assert summary("x" * 100) == "returned " + "x" * 60


def test_a_view_returns_nothing(deploy):
    shop = deploy(SqlView("mart.v", "select 1 as n"))
    shop.run()
    [step] = shop.history(1)[0].steps
    assert (step.outcome, step_summary(step)) == ("succeeded", "")
