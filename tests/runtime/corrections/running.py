"""Runs and corrects in this process, at half the cost, where a test is not about the scheduler's part in it."""

from dataclasses import replace

from piste.contract.requests import Request


def correct(runner, plan, allow_data_loss=False, **options):
    """Gives the errors by step. Only the runtime refuses here, since the plan's losses are not looked at."""
    correction = replace(plan.correction, allow_data_loss=allow_data_loss)
    runner.config = Request(token="t", correction=correction).config()
    try:
        return runner.run(*correction.steps, **options)
    finally:
        runner.config = "{}"


def run(runner, *steps):
    """Gives the id of the run, which must succeed."""
    assert runner.run(*steps) == {}
    return runner.group
