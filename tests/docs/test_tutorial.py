import pytest

from tests.docs.tutorial import Shell, follow
from tests.support.warm_python import launchers


@pytest.mark.local_only
def test_the_tutorials_step_passes_its_test(tmp_path):
    """`make test-install` follows all of the tutorial, which takes a minute."""
    shell = Shell(tmp_path, launchers() / "bin")
    follow(shell, "Make a project", "Add a step", "Test it")
    assert (tmp_path / "sales" / ".pytest_cache").is_dir()
