"""How the provider reads the `snowflake:` keys, which Pulumi does not hand it."""

import json

import pytest

from piste import pulumi_cli
from piste.connection import ConnectionFailed
from piste.provider.stack import RunningStack

# As on Pulumi Cloud, a name without an organization is the user's own stack.
PULUMI = """#!/bin/sh
case "$*" in
  "stack ls"*) echo "$STACKS" ;;
  *--config-file=*) echo '{"snowflake:user": {"value": "from the file"}}' ;;
  *--stack=acme/shop/dev) echo '{"snowflake:user": {"value": "acme"}}' ;;
  *) echo '{"snowflake:user": {"value": "personal"}}' ;;
esac
"""
SAVING = """#!/bin/sh
printf x >> {calls}
read -r calls < {calls}
[ ${{#calls}} -le {times} ] && echo "error: failed to load checkpoint: EOF" >&2 && exit 255
echo '{{"snowflake:user": {{"value": "acme"}}}}'
"""


@pytest.fixture(autouse=True)
def no_pulumi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("PULUMI_BACKEND_URL", raising=False)
    monkeypatch.setattr(pulumi_cli, "download_folder", lambda: tmp_path)


@pytest.fixture
def settings_among(tmp_path, monkeypatch):
    """Uses the CLI that Piste downloads, since none is on PATH."""
    (tmp_path / "bin").mkdir()
    (program := tmp_path / "bin" / "pulumi").write_text(PULUMI)
    program.chmod(0o755)
    (tmp_path / pulumi_cli.FINISHED).touch()

    def settings_among(*stacks):
        monkeypatch.setenv("STACKS", json.dumps(stacks))
        return RunningStack("dev").settings({"role": "r"})

    return settings_among


@pytest.mark.parametrize(
    "stacks",
    [
        [{"name": "acme/shop/dev"}, {"name": "me/shop/prod", "current": True}],
        [{"name": "acme/shop/dev", "current": True}, {"name": "me/shop/dev"}],
        [{"name": "acme/shop/dev", "updateInProgress": True}, {"name": "me/shop/dev", "current": True}],
    ],
)
def test_the_keys_are_those_of_the_stack_in_its_own_organization(settings_among, stacks):
    assert settings_among(*stacks) == {"user": "acme", "role": "r"}


def test_a_name_that_two_organizations_have_is_not_guessed_at(settings_among):
    with pytest.raises(ConnectionFailed, match="could be acme/shop/dev and me/shop/dev"):
        settings_among({"name": "acme/shop/dev"}, {"name": "me/shop/dev"})


def test_the_config_file_that_pulumi_was_given_is_read(settings_among, monkeypatch, tmp_path):
    monkeypatch.setattr("piste.provider.stack._parent_command", lambda: ["pulumi", "--config-file", f"{tmp_path}/a"])
    with pytest.raises(ConnectionFailed, match="give its whole path"):
        settings_among()
    (tmp_path / "a").touch()
    assert settings_among()["user"] == "from the file"


def test_keys_that_cannot_be_read_are_an_error_unless_they_would_not_count():
    with pytest.raises(ConnectionFailed, match="`pulumi` is not on PATH"):
        RunningStack("dev").settings({"role": "r"})
    assert RunningStack("dev").settings({"connectionName": "a"}) == {"connectionName": "a"}


@pytest.fixture
def unreadable_at_first(settings_among, tmp_path, monkeypatch):
    """Makes Pulumi fail as it does while a deploy saves the state, that many times. Gives the file of its calls."""
    monkeypatch.setenv("PULUMI_BACKEND_URL", "file://~")
    monkeypatch.setattr(pulumi_cli, "_PAUSES", (0, 0, 0))

    def unreadable_at_first(times):
        (tmp_path / "bin" / "pulumi").write_text(SAVING.format(calls=tmp_path / "calls", times=times))
        (tmp_path / "calls").touch()
        return tmp_path / "calls"

    return unreadable_at_first


def test_the_keys_are_read_once_though_the_deploy_is_saving_its_state(unreadable_at_first):
    calls, stack = unreadable_at_first(3), RunningStack("dev")
    assert [stack.settings({}), stack.settings({})] == [{"user": "acme"}] * 2
    assert calls.read_text() == "xxxx"


def test_state_that_stays_unreadable_is_an_error(unreadable_at_first):
    unreadable_at_first(4)
    with pytest.raises(ConnectionFailed, match="failed to load checkpoint: EOF"):
        RunningStack("dev").settings({})
