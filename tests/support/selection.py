"""Which tests run, and in what order. `--quick` leaves out those that need a tool or take long."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

# A test that uses one of these fixtures, directly or not, gets the marker.
MARKED_BY_FIXTURE = {
    "project": "pulumi",
    "browser": "tool",
    "tools": "tool",
    # These deploy and run whole pipelines.
    "deploy": "slow",
    "deploy_flow": "slow",
    "piste": "slow",
    "replicate": "slow",
}
MARKED_BY_PATH = {
    "tests/end_to_end/": "pulumi",
    "tests/release/test_upgrade.py": "slow",
    "tests/docs/test_tutorial.py": "slow",
}
# These run pipelines and are kept all the same, so that `--quick` tries each kind of step.
NEVER_SLOW = ("tests/runtime/steps/test_loads.py", "tests/runtime/steps/test_steps.py")
NOT_QUICK = ("pulumi", "tool", "slow", "long")

# The folders with long files run first and these last, so that the workers end together.
FIRST = ("tests/runtime/", "tests/provider/", "tests/end_to_end/", "tests/importers/")
LAST = ("tests/compile/", "tests/conformance/", "tests/declare/", "tests/local/")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"leave out the tests marked {', '.join(NOT_QUICK)}")


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(config, items):
    for item in items:
        for marker in implied_markers(item):
            item.add_marker(marker)
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
    items.sort(key=lambda item: item.nodeid.startswith(LAST) - item.nodeid.startswith(FIRST))


def implied_markers(item):
    markers = {marker for name, marker in MARKED_BY_FIXTURE.items() if name in item.fixturenames}
    markers |= {marker for path, marker in MARKED_BY_PATH.items() if item.nodeid.startswith(path)}
    return markers - {"slow"} if item.nodeid.startswith(NEVER_SLOW) else markers


def is_quick(item):
    return not any(item.get_closest_marker(marker) for marker in NOT_QUICK)


@pytest.fixture(scope="session", autouse=True)
def pulumi_calls(request):
    """With `--quick`, the `pulumi` on PATH only fails, and notes the call in this file."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--quick"):
            script = Path(folder, "pulumi")
            script.write_text('#!/bin/sh\necho "pulumi $*" >> "${0%/*}/calls"\nexit 1\n')
            script.chmod(0o755)
            patch.setenv("PATH", folder, prepend=os.pathsep)
        yield Path(folder, "calls")


@pytest.fixture(autouse=True)
def _quick_tests_need_no_pulumi(pulumi_calls):
    """Fails a test that ran the Pulumi CLI under `--quick`, even one that expected a command to fail."""
    yield
    if pulumi_calls.exists():
        calls = pulumi_calls.read_text()
        pulumi_calls.unlink()
        pytest.fail(f"This test needs the Pulumi CLI, so mark it with `pytest.mark.pulumi`. It ran:\n{calls}")
