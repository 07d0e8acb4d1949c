"""Runs steps in this process, for tests of what a step does and not of whether it runs."""

from dataclasses import dataclass

import pytest

from piste.contract.session import session_parameters
from tests.support.in_process import Runner
from tests.support.pipelines import Deployed


@dataclass
class Ran:
    errors: dict  # by step

    @property
    def error(self):
        return "\n".join(self.errors.values()) or None


class Direct(Deployed):
    def run(self, *steps):
        """The gate, and then these steps or else all in the order given. There is no guard and no finalizer."""
        return Ran(self.runner.run(*steps or self.step_names))


@pytest.fixture
def direct(deploy, connect):
    """Like `deploy`, but runs take place in this process, where they cost less."""

    def as_a_task(**options):
        return connect(session_parameters=session_parameters("UTC"), **options)

    def direct(*steps, **options):
        deployed = deploy(*steps, **options)
        shop = Direct(deployed.handle, deployed.connection)
        shop.runner, shop.step_names = Runner(deployed, as_a_task), [step.name for step in steps]
        return shop

    return direct
