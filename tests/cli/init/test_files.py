"""What `piste init` writes, and that its tests pass as a user runs them."""

import json
import os
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from piste.cli.init import given_source, init, is_local, source_in
from piste.client import ClientError
from piste.testing.project import Project
from tests.cli.init.samples import SOURCE
from tests.docs.pages import python_in
from tests.end_to_end.test_new_user import processes_of
from tests.support.pulumi_project import run_command


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.long
@pytest.mark.local_only
@pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")
@pytest.mark.slow
def test_its_tests_and_the_manuals_pass_and_leave_nothing_behind(starter, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (starter / "tests" / "test_wrong.py").write_text(
        "def test_wrong(piste):\n    piste.assert_rows('select 1 as id, 2 as n', [(1, 3)])\n"
    )
    examples = "\n".join(python_in("testing"))
    (starter / "tests" / "test_manual.py").write_text(examples)
    written = files_in(starter)
    env = os.environ | {"TMPDIR": str(scratch), "SNOWFLAKE_HOST": "127.0.0.1", "SNOWFLAKE_PORT": "1"}
    done = run_command([sys.executable, "-m", "pytest", "-W", "error"], cwd=starter, env=env, check=False)
    assert f"1 failed, {3 + examples.count('def test_')} passed in" in done.output
    assert "changed     id=1: n is 2, expected 3" in done.output
    assert "sandbox.py" not in done.output
    assert processes_of(env) == list(scratch.iterdir()) == []
    assert [name for name in files_in(starter) - written if "cache" not in name] == []


def test_the_plugin_loads_nothing_until_it_is_used():
    script = "import sys, pytest; had = {*sys.modules}; import piste.pytest_plugin; print(*{*sys.modules} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"lazy_loader", "piste", "piste.pytest_plugin"}


def test_requirements_and_stacks(starter):
    _, ours, *others = (starter / "requirements.txt").read_text().splitlines()
    assert (Requirement(ours).name, Requirement(ours).url, others) == ("piste", SOURCE, ["pytest"])
    for stack, database in {"local": "LOCAL", "dev": "SALES_DEV", "prod": "SALES_PROD"}.items():
        config = Project.read(starter).config(stack, {})
        assert (config["piste:connectionName"], config["sales:database"]) == (stack, database)


@pytest.mark.parametrize(
    ("folder", "name"), [("007", "007"), ("a: {{b}}", "a-b"), ("snowflake", "snowflake-pipelines")]
)
def test_the_projects_name(tmp_path, folder, name):
    init(tmp_path / folder, SOURCE)
    assert Project.read(tmp_path / folder).config("dev", {})[f"{name}:database"] == "SALES_DEV"


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / ".git").mkdir()
    (home := tmp_path / "inner").mkdir()
    for name in ("README.md", ".github"):
        (home / name).write_text("mine")
    with pytest.raises(ClientError, match=r"\.github would be overwritten"):
        init(home, SOURCE)
    assert files_in(home) == {"README.md", ".github"}
    (home / ".github").unlink()
    init(home, str(tmp_path))
    assert (home / "README.md").read_text() == "mine"
    notes = capsys.readouterr().err
    assert all(words in notes for words in ("README.md was there", "CI cannot reach", "at a repository's root"))


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"}}
WHEEL = {"archive_info": {"hashes": {"sha256": "12"}}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://me:token@example.com/p.git", **GIT}, "git+https://example.com/p.git@abc"),
        ({"url": "https://token@example.com/p", **GIT}, "git+https://example.com/p@abc"),
        ({"url": "https://${TOKEN}@example.com/p", **GIT}, "git+https://${TOKEN}@example.com/p@abc"),
        (
            {"url": "ssh://git@example.com/p", **GIT, "subdirectory": "x"},
            "git+ssh://git@example.com/p@abc#subdirectory=x",
        ),
        ({"url": "ssh://git:secret@example.com:22/p", **GIT}, "git+ssh://example.com:22/p@abc"),
        ({"url": "https://example.com/p.whl?signature=s", **WHEEL}, "https://example.com/p.whl#sha256=12"),
        ({"url": "file:///a%20b", **GIT}, "git+file://localhost/a%20b@abc"),
        ({"url": "file:///a", "dir_info": {"editable": True}}, "file:///a"),
    ],
)
def test_the_source_is_where_this_copy_came_from(origin, source):
    assert source_in(json.dumps(origin)) == source
    assert is_local(source) == ("file:" in source)
    assert given_source(source) == source


@pytest.mark.parametrize(
    "source",
    [
        "",
        "piste",
        "piste==1",
        "git@example.com:p.git",
        "https://a/b\n--index-url x",
        "https://[",
        "https://me:token@a/b",
    ],
)
def test_a_source_that_is_refused(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ClientError, match="--source") as refused:
        init(tmp_path, source)
    assert "token" not in str(refused.value)
    assert files_in(tmp_path) == set()
