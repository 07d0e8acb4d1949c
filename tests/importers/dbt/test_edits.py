"""A project's files against the checksums in its manifest."""

from hashlib import sha256

import pytest

from piste import DeclarationError
from piste.importers import dbt
from tests.importers.dbt.test_manifests import manifest, node

SQL = "select 1\nas id"
HISTORY = "snapshots:\n- {name: h, relation: ref('a'), config: {strategy: check, unique_key: id, check_cols: all}}"


def hashed(name, text=SQL, **fields):
    return node(name, checksum={"name": "sha256", "checksum": sha256(text.encode()).hexdigest()}, **fields)


@pytest.fixture
def read(tmp_path):
    def read(text, files, **options):
        for name, content in {"target/manifest.json": text, "dbt_project.yml": "name: shop", **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(content.encode())
        return [step.name for step in dbt.read(tmp_path, **options).steps]

    return read


@pytest.mark.parametrize(
    ("compiled", "now"), [(SQL.replace("\n", "\r\n"), SQL), ("\ufeff" + SQL, f"\ufeff{SQL}\n"), ("a\r\nb\nc",) * 2]
)
def test_a_file_as_dbt_read_it_is_no_edit(read, compiled, now):
    assert read(manifest(hashed("a", compiled)), {"models/a.sql": now}) == ["MART.A"]


def test_a_manifest_without_its_files_passes_and_one_with_a_removed_model_does_not(read):
    text = manifest(hashed("a"), hashed("b"))
    assert read(text, {}) == ["MART.A", "MART.B"]
    with pytest.raises(DeclarationError, match=r"models/b\.sql: b\.checksum: was removed"):
        read(text, {"models/a.sql": SQL})
    assert read(text, {}, skip=["b"]) == ["MART.A"]


def test_a_model_or_a_seed_that_was_added_is_an_error_unless_dbt_would_pass_over_it(read):
    text = manifest(hashed("a"), disabled={"model.shop.off": [node("off")]})
    files = {f"models/{name}": SQL for name in ("a.sql", "off.sql", ".#a.sql", "notes.md")} | {"models/empty.sql": ""}
    assert read(text, files) == ["MART.A"]
    with pytest.raises(DeclarationError, match=r"2 problems:\s+models/x/b\.py: b\.checksum: was added.*\s+data/c\.csv"):
        read(text, {"models/x/b.py": "b", "data/c.csv": "c", "dbt_project.yml": "seed-paths: [./data]"})
    assert read(text, {".dbtignore": "b.py"}) == ["MART.A"]


def test_a_packages_macro_is_compared_by_its_text(read):
    macro = {"name": "m", "package_name": "kit", "original_file_path": "macros\\m.sql", "macro_sql": "{% m\n1 %}"}
    text = manifest(node("a"), macros={"macro.kit.m": macro})
    assert read(text, {"dbt_packages/kit/macros/m.sql": "{# new #}{% m\r\n1 %}"}) == ["MART.A"]
    with pytest.raises(DeclarationError, match=r"macros/m\.sql: m\.checksum: was edited"):
        read(text, {"dbt_packages/kit/macros/m.sql": "{% m\n2 %}"})


def test_only_a_snapshots_own_entry_counts_in_its_yaml_file(read):
    config = {"strategy": "check", "unique_key": "id", "check_cols": "all"}
    fields = {"kind": "snapshot", "original_file_path": "h.yml", "raw_code": "select * from {{ ref('a') }}"}
    text = manifest(hashed("h", HISTORY, config=config, **fields))
    assert read(text, {"h.yml": HISTORY + "\nmodels: [{name: a}]"}) == ["MART.H"]
    with pytest.raises(DeclarationError, match=r"h\.yml: h\.checksum: was edited"):
        read(text, {"h.yml": HISTORY.replace("'a'", "'b'")})


def test_a_macro_that_is_older_in_the_full_refresh_manifest_is_refused(read, tmp_path):
    def compiled(sql, macro):
        uses = {"macros": ["macro.dbt.is_incremental", "macro.shop.m"]}
        model = node("a", sql, config={"materialized": "incremental"}, depends_on=uses)
        return manifest(model, macros={"macro.shop.m": {"macro_sql": macro}})

    text, full = compiled("select 2 as id", "new"), tmp_path / "full.json"
    assert read(text, {"full.json": compiled(SQL, "new")}, full_refresh=full) == ["MART.A"]
    with pytest.raises(DeclarationError, match=r"models/a\.sql: a: has another macro"):
        read(text, {"full.json": compiled(SQL, "old")}, full_refresh=full)
