import pytest

from tests.docs.pages import blocks_in
from tests.docs.recipes import PREPARATION, RECIPES, InProcess, follow, matching
from tests.docs.tutorial import Shell
from tests.support.warm_python import launchers

pytestmark = pytest.mark.local_only

IMPORTING = "Moving existing tasks in"  # only Pulumi's own engine imports


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:shop-graph")  # what the deploys say of old logic and of a pause
@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES if recipe != IMPORTING])
def test_a_recipe_gives_what_it_shows(recipe, piste, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(recipe, tmp_path, InProcess(piste, cli, monkeypatch).run)


@pytest.mark.long
@pytest.mark.pulumi
@pytest.mark.parametrize("recipe", [IMPORTING])
def test_a_recipe_through_the_real_commands(recipe, tmp_path):
    shell = Shell(tmp_path, launchers() / "bin")

    def run(command):
        answer = " --yes --skip-preview" if command in ("pulumi up", "pulumi destroy") else ""
        done = shell.run(f"exec 2>&1; {command}{answer}", check=False)
        return done.returncode, done.stdout

    [preparation] = blocks_in(PREPARATION)
    try:
        shell.run(preparation.code)
        follow(recipe, shell.folder, run)
    finally:
        shell.run(f"cd {tmp_path / 'shop'} && piste local stop")


def test_only_times_ids_and_what_is_left_out_may_differ():
    shown = "✓ raw.orders  0.4s  2 inserted\n…\nshop succeeded (run 3f2a9c1e)\n"
    printed = "✓ raw.orders 12.0s 2 inserted\nmore\nshop succeeded (run 0123abcd)\n"
    assert matching(shown, printed).groups() == ("0123abcd",)
    assert not matching(shown, printed.replace("2 inserted", "3 inserted"))
    assert not matching(shown, printed + "warning\n")
