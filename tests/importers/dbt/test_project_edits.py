"""Edits to the files that a manifest has no checksums of."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgpack
import pytest

from piste import DeclarationError
from piste.importers import dbt
from tests.importers.dbt.test_manifests import manifest, node

MACRO = "{% macro cents(x) %}{{ x }} * 100{% endmacro %}"
FILES = {
    "dbt_project.yml": ("project", "name: shop # café\nvars: &vars {days: 1}\nmore: *vars\n"),
    "models/a.sql": ("model", "select 1 as id"),
    "models/off.sql": ("model", "{{ config(enabled=false) }}"),
    "models/schema.yml": ("schema", "models:\n  - name: a"),
    "models/docs.md": ("docs", "{% docs a %}Old{% enddocs %}"),
    "macros/cents.sql": ("macro", MACRO),
    "packages.yml": ("", "packages: [{package: hub/kit, version: ['>=1.0.0', '<2.0.0']}]"),
    "package-lock.yml": ("", "packages: [{package: moved/kit, name: kit, version: 1.2.0}]"),
}
EDITS = [
    ("dbt_project.yml", "name: shop\nvars: {days: 2}"),
    ("models/schema.yml", "models: [{name: a, config: {materialized: view}}]"),
    ("models/schema.yml", None),
    ("models/off.sql", "select 2 as id"),
    ("models/docs.md", "{% docs a %}New{% enddocs %}"),
    ("macros/cents.sql", f"{{# {MACRO} #}}"),
    ("macros/names.sql", "{% macro generate_schema_name(a, b) %}x{% endmacro %}"),
    ("seeds/more.yaml", "sources: []"),
    ("snapshots/h.sql", "{% snapshot h %}select 1{% endsnapshot %}"),
    ("tests/none.sql", "select 1"),
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_bytes(text.encode())


def checksum(text):
    return {"name": "sha256", "checksum": sha256(text.encode()).hexdigest()}


def compile_in(folder, target="target", *, cache=True, hashed=str, at=1.5, encoding="utf-8"):
    """Leaves what dbt Core does, or with no cache what Fusion does."""
    macro = {"name": "cents", "package_name": "shop", "original_file_path": "macros/cents.sql", "macro_sql": MACRO}
    model = node("a", created_at=at, patch_path="shop://models/schema.yml")
    document = json.loads(manifest(model, macros={"cents": macro}, disabled={"off": [node("off")]}, sources={}))
    document["metadata"]["generated_at"] = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    write(folder, {f"{target}/manifest.json": json.dumps(document)})
    files = {
        "shop://" + name.replace("/", "\\"): {
            "parse_file_type": kind,
            "checksum": checksum(hashed((folder / name).read_text("utf-8"))),
        }
        for name, (kind, _) in FILES.items()
        if "/" in name
    }
    projects = {"shop": checksum((folder / "dbt_project.yml").read_text(encoding)), "kit": checksum("name: kit")}
    if cache:
        saved = document | {"files": files, "state_check": {"project_hashes": projects}}
        (folder / target / "partial_parse.msgpack").write_bytes(msgpack.packb(saved))


def save_later(folder, name, text):
    write(folder, {name: text})
    if text is not None:
        os.utime(folder / name, (datetime.now(UTC).timestamp() + 60,) * 2)


@pytest.fixture
def shop(tmp_path):
    write(tmp_path / "shop", {name: text for name, (_, text) in FILES.items()})
    return tmp_path / "shop"


def clone(shop):
    """With Windows' line ends, and every file later than the compile."""
    folder = shutil.copytree(shop, shop.with_name("clone"))
    for name, (_, text) in FILES.items():
        save_later(folder, name, text.replace("\n", "\r\n"))
    return folder


@pytest.mark.parametrize(("file", "text"), EDITS)
@pytest.mark.parametrize("cache", [True, False])
def test_an_edit_is_refused_by_the_cache_in_any_checkout_and_without_it_where_it_was_compiled(shop, cache, file, text):
    compile_in(shop, cache=cache)
    folder = clone(shop) if cache else shop
    assert dbt.read(folder).warnings == []
    save_later(folder, file, text)
    with pytest.raises(DeclarationError, match=rf"1 problem:\s+{file}: \w+\.checksum: was \w+ after the compile"):
        dbt.read(folder)
    assert dbt.read(folder, ignore=[f"{file}:checksum"]).steps


@pytest.mark.parametrize(
    "options",
    [
        {"hashed": lambda text: " ".join(text.split())},
        {"hashed": lambda text: text.replace("\n", "\r\n"), "encoding": "cp1252"},
    ],
)
def test_the_hashes_of_dbt_1_12_and_of_windows_are_no_edit(shop, options):
    compile_in(shop, **options)
    assert dbt.read(shop).warnings == []


def test_what_dbt_would_not_build_from_is_no_edit(shop):
    compile_in(shop)
    save_later(shop, "models/schema.yml", FILES["models/schema.yml"][1])
    passed_over = ("models/README.md", "models/old/b.sql", "analyses/b.sql", "tests/fixtures/b.sql", "other.yml")
    write(shop, dict.fromkeys(passed_over, "x") | {".dbtignore": "old/"})
    assert dbt.read(shop).warnings == []
    write(shop, {"models/b.sql": "x"})
    with pytest.raises(DeclarationError, match=r"1 problem:\s+models/b\.sql: b\.checksum: was added"):
        dbt.read(shop)


@pytest.mark.parametrize("cache", ["none", "of another parse", "cut off"])
def test_a_clone_without_the_manifests_own_cache_gets_a_warning_and_no_error(shop, cache):
    write(shop, {"models/schema.yml": "models: []"})
    compile_in(shop, at=0.5, cache=cache != "none")
    if cache == "cut off":
        os.truncate(shop / "target/partial_parse.msgpack", 100)
    compile_in(shop, cache=False)
    folder = clone(shop)
    [warning] = dbt.read(folder).warnings
    assert "cannot tell whether models/schema.yml, dbt_project.yml changed after the compile" in warning
    save_later(folder, "macros/cents.sql", MACRO + "\n{% test odd(model) %}{% endtest %}")
    with pytest.raises(DeclarationError, match=r"macros/cents\.sql: cents\.checksum: was edited"):
        dbt.read(folder)


def test_the_full_refresh_manifest_must_have_the_same_settings(shop):
    compile_in(shop, "target/full", at=0.5)
    write(shop, {"dbt_project.yml": "name: shop\nvars: {days: 2}"})
    compile_in(shop)
    with pytest.raises(DeclarationError, match=r"dbt_project\.checksum: was edited after the compile of .*full"):
        dbt.read(shop, full_refresh=shop / "target/full")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("packages.yml", "packages: [{package: hub/kit, version: 2.0.0}]", "packages.0.checksum: is not what"),
        ("dependencies.yml", "packages: [{git: 'https://example.com/new.git'}]", "packages.0.checksum: is not what"),
        ("package-lock.yml", "packages: [{package: hub/kit, version: 1.2.0}, {name: new}]", "new.checksum: was added"),
        ("dbt_packages/kit/dbt_project.yml", "name: kit\nvars: {a: 1}", "dbt_project.checksum: was edited"),
    ],
)
def test_a_change_of_packages_is_refused(shop, file, text, message):
    compile_in(shop)
    save_later(folder := clone(shop), file, text)
    with pytest.raises(DeclarationError, match=rf"1 problem:\s+{file}: {message}"):
        dbt.read(folder)


def test_the_file_of_variables_is_judged_by_its_time(shop):
    compile_in(shop)
    save_later(shop, "vars.yml", "vars: {days: 2}")
    with pytest.raises(DeclarationError, match=r"vars\.yml: vars\.checksum: was saved after the compile"):
        dbt.read(shop)
    assert "cannot tell whether vars.yml changed" in dbt.read(clone(shop)).warnings[0]
