"""Whatever runs, failures and deploys there are, the tables end as the model has them, and status never hides one."""

import os

import pytest

from tests.runtime.histories.corrections import Rebuild
from tests.runtime.histories.deploys import MISHAPS, Comment, Deploy, Revert
from tests.runtime.histories.drawing import draw
from tests.runtime.histories.driver import account_for_histories, play
from tests.runtime.histories.events import Edit
from tests.runtime.histories.plans import EDITS

# With what must come about in each, which its events alone do not tell.
SEEDS = {
    2: {"left out by a guard", "beside a run", "fail_at", "kill_after"},
    5: {"left out by a guard", "beside a run", "kill_on"},
    174: {"left out by a guard", "waited", "kill_after", "kill_on"},
    5746: {"unloaded", "unload killed", "undone unload", "restored", "restore killed", "undone restore"},
}
CHOSEN = os.environ.get("PISTE_TEST_SEED")

pytestmark = [pytest.mark.local_only, pytest.mark.slow]


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    with account_for_histories(tmp_path_factory.mktemp("histories")) as local:
        yield local


@pytest.mark.long
@pytest.mark.parametrize("seed", [int(CHOSEN)] if CHOSEN else SEEDS)
def test_tables_are_right_wherever_the_runs_and_deploys_fall(account, seed):
    assert play(account, seed) >= SEEDS.get(seed, set())


def test_the_seeds_have_each_kind_of_deploy_of_rebuild_and_of_edit_by_hand():
    history = [event for seed in SEEDS for event in draw(seed)[1]]
    deploys = [event for event in history if isinstance(event, Deploy)]
    assert {deploy.edit for deploy in deploys} == set(EDITS)
    assert {deploy.undone for deploy in deploys if deploy.mishap} == {True, False}
    assert {deploy.mishap for deploy in deploys} == {"", *MISHAPS}
    assert {type(event) for event in history} >= {Revert, Comment}
    assert {event.downstream for event in history if isinstance(event, Rebuild) and event.after} == {True, False}
    is_source = {event.table.startswith("public.") for event in history if isinstance(event, Edit)}
    assert is_source == {True, False}
