"""The cache of parsed queries saves work, and never changes a result."""

import os
import subprocess
import sys

import pytest

from piste import Transform
from piste.declare import query_cache as module, query_facts
from piste.declare.errors import DeclarationError
from piste.declare.query_cache import FOLDER_VARIABLE, query_cache
from piste.declare.sources import Select

QUERY = """ -- é
with c as (select * from raw."Örders") select id, 'hunter2' as "Note", random() as r from c join items using (id);
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(module.atexit, "register", lambda save: None)
    query_cache.cache_clear()
    yield tmp_path / "cache"
    query_cache.cache_clear()


@pytest.fixture
def program(folder, monkeypatch):
    """Declares queries as one process would. Returns them, and how many it had to parse."""
    parsed, parse = [], query_facts.parse
    monkeypatch.setattr(query_facts, "parse", lambda sql, **options: parsed.append(sql) or parse(sql, **options))

    def run(*queries):
        parsed.clear()
        selects = [Select.parse(query) for query in queries]
        query_cache().save()
        query_cache.cache_clear()
        return selects, len(parsed)

    return run


def test_a_program_whose_queries_are_all_cached_does_not_import_the_parser(folder):
    code = """
import sys, pulumi
from piste import Pipeline, Transform

class Mocks(pulumi.runtime.Mocks):
    call = None
    def new_resource(self, args):
        return args.name, args.inputs

@pulumi.runtime.test
def program():
    Pipeline("shop", database="local", steps=[Transform("totals", "select id from orders")])

pulumi.runtime.set_mocks(Mocks(), preview=True)
program()
print("sqlglot" in sys.modules)
"""
    assert [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)] == ["True\n", "False\n"]


def test_a_second_program_parses_only_what_changed(program):
    [first], _ = program(QUERY)
    (again, edited), parsed = program(QUERY, QUERY.replace("items", "parts"))
    assert (again, parsed) == (first, 1)
    assert (again.column_names, again.deterministic, again.has_star) == (["id", '"Note"', "r"], False, True)
    assert {each.parts: again.text[each.start :][:4] for each in again.references} == {
        ("RAW", "Örders"): "raw.",
        ("ITEMS",): "item",
    }
    assert ("PARTS",) in [each.parts for each in edited.references]


def test_it_holds_names_and_no_values(program, folder):
    program(QUERY)
    [file] = folder.iterdir()
    assert ("ITEMS" in file.read_text(), "hunter2" in file.read_text().lower()) == (True, False)
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: data.replace(b"ITEMS", b"OTHER"), lambda data: data[:-9], lambda data: b"", lambda data: b"\xff\0"],
)
def test_a_damaged_file_is_passed_over_and_written_anew(program, folder, damage):
    right, _ = program(QUERY)
    [file] = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert (program(QUERY), program(QUERY)) == ((right, 1), (right, 0))


def test_a_folder_that_cannot_be_made_is_passed_over(program, folder):
    folder.write_text("a file")
    assert (program(QUERY)[1], program(QUERY)[1], folder.read_text()) == (1, 1, "a file")


def test_it_can_be_turned_off(program, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv(FOLDER_VARIABLE, "off")
    assert (program(QUERY)[1], program(QUERY)[1], list(folder.parent.iterdir())) == (1, 1, [])


def test_another_version_of_sqlglot_or_of_piste_parses_again(program, monkeypatch):
    program(QUERY)
    monkeypatch.setattr(module.metadata, "version", lambda package: "0.1")
    assert program(QUERY)[1] == 1
    monkeypatch.setattr(module, "_PARSING_CODE", ["declare/*.py"])
    assert program(QUERY)[1] == 1


def test_a_wrong_query_is_refused_every_time(folder):
    for _ in range(2):
        with pytest.raises(DeclarationError, match="does not parse at line 2"):
            Transform("t", "\nselect (1")


def test_it_drops_the_longest_unused_queries_and_only_its_own_old_files(program, folder, monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 200)  # two entries
    folder.mkdir()
    for name in ("piste-queries-earlier", "notes.txt"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    program("select 1", "select 2")
    program("select 2", "select 3")
    assert (program("select 2", "select 3")[1], program("select 1")[1]) == (0, 1)
    assert ((folder / "piste-queries-earlier").exists(), (folder / "notes.txt").exists()) == (False, True)
