"""The freshness of sources, large seeds, and the manifests of other versions of dbt."""

import json
from hashlib import sha256

import pytest

from piste import Load, Pending, Pipeline
from piste.importers.dbt import seeds
from tests.importers.dbt.test_manifests import manifest, node, problems
from tests.support.pipelines import record

LIMITS = {"warn_after": {"count": 1, "period": "hour"}, "error_after": {"count": 1, "period": "day"}}


def source(name, **fields):
    fields = {"freshness": LIMITS, "loaded_at_field": "loaded", "relation_name": "dev.raw.events"} | fields
    return node(name, kind="source", source_name="raw", **fields)


def test_a_stale_source_warns_or_fails_though_no_file_has_come_and_stops_no_model(read, deploy):
    def of(kind):
        return source(kind, freshness=LIMITS | {"filter": f"kind = '{kind}' -- only"})

    steps = read(
        *map(of, ("new", "late", "old", "none")),
        source("by_query", loaded_at_query="select min(loaded) from {{ this }}"),
        source("by_metadata", loaded_at_field=None),
        source("unchecked", freshness={"warn_after": {"count": None, "period": None}, "error_after": None}),
        node("a", "select * from dev.raw.events", after=["old"]),
    )
    events = Load("raw.events", files="*.csv", columns={"kind": "text", "loaded": "timestamp_ntz"}, preload=Pending())
    shop = deploy(events, *steps.values(), timezone="Asia/Tokyo")  # a time without a zone is still in UTC
    ages = "values ('new', 50), ('late', 70), ('old', 1450)"
    shop.sql(f"insert into raw.events select $1, dateadd(minute, -$2, sysdate()) from {ages}")
    failed = {name for name, outcome in shop.run().outcomes.items() if outcome == "failed"}
    assert failed == {f"freshness.raw.{name}" for name in ("old", "none", "by_query")}
    assert shop.sql(
        "select step, e.value:name::string from piste_shop.audit, lateral flatten(details:expectations) e "
        "where e.value:outcome = 'warned' and outcome = 'succeeded'"
    ) == [("freshness.raw.late", "warn_after: 1 hour")]
    assert len(shop.rows("mart.a")) == 3
    assert "freshness.raw.unchecked" not in steps


def test_freshness_that_cannot_be_checked_is_refused_unless_it_is_ignored(read):
    nodes = node("a"), source("s", loaded_at_query="{{ latest() }}")
    assert "sources/s.sql: s.freshness: loaded_at_query has '{{ latest() }}'" in problems(read, *nodes)
    assert [*read(*nodes, source("t"), ignore=["freshness"])] == ["MART.A"]


def test_a_large_seeds_rows_are_in_no_saved_input(read):
    def saved(last):
        steps = read(node("s", kind="seed"), seed="name\n" + "Namibia\n" * 20_000 + last).values()
        resources, _ = record(lambda: Pipeline("shop", steps=[*steps], database="DB").handle)
        return json.dumps([{key: each.fields[key] for key in each.fields if key != "code_zip"} for each in resources])

    first, edited = saved("Nauru"), saved("Nepal")
    assert "Namibia" not in first
    assert first != edited
    assert first == saved("Nauru")


def test_a_seeds_last_row_counts_for_its_types(read):
    rows = "a,b,c,d\n" + "1,2024-01-01,,1\n" * 12_000 + "1.5,soon,true,2\n"
    types = read(node("s", kind="seed"), seed=rows)["MART.S"].columns
    assert types == {"A": "FLOAT", "B": "VARCHAR", "C": "BOOLEAN", "D": "INTEGER"}


def test_a_seed_too_large_for_a_procedure_is_refused(read, monkeypatch):
    monkeypatch.setattr(seeds, "MAX_PACKED_BYTES", 1_000)
    rows = "\n".join(f"n{sha256(str(number).encode()).hexdigest()}" for number in range(5_000))
    assert "add a Load" in problems(read, node("s", kind="seed"), seed=rows)


@pytest.mark.parametrize("version", [11, 12, 20])
def test_a_null_is_a_key_that_is_left_out(read, version):
    nulls = dict.fromkeys(("description", "raw_code", "language", "extra_ctes", "columns", "checksum"))
    fused = node("a", config={"enabled": None, "meta": None, "pre-hook": None}, **nulls)
    assert read(text=manifest(fused, version=version, sources=None, functions=None)) == read(node("a"))


def test_fusions_checksums_tell_an_edit(read, tmp_path):
    checksum = {"name": "SHA256", "checksum": sha256(b"select 1 as id").hexdigest()}
    (tmp_path / "models").mkdir()
    (tmp_path / "models/a.sql").write_text("select\n  1 as id\n")
    assert [*read(node("a", checksum=checksum))] == ["MART.A"]
    (tmp_path / "models/a.sql").write_text("select\n  2 as id\n")
    assert "a.checksum: was edited" in problems(read, node("a", checksum=checksum))
    assert "lacks the code of a" in problems(read, node("a", raw_code="--placeholder--"))


def test_a_source_stays_in_the_database_that_it_names_though_an_old_manifest_does_not_say(read, tmp_path):
    (tmp_path / "raw.yml").write_text("sources: [{name: raw, database: dev}, {name: own}]")
    common = {"kind": "source", "original_file_path": "raw.yml"}
    sources = (node(name, source_name=name, relation_name=f"dev.{name}.t", **common) for name in ("raw", "own"))
    old = json.loads(manifest(node("a", "select 1 as id from dev.raw.t, dev.own.t"), *sources, version=11))
    old["metadata"]["dbt_version"] = "1.7.20"
    assert read(text=json.dumps(old))["MART.A"].sql == "select 1 as id from dev.raw.t, own.t"


def test_newer_settings_are_refused_only_if_they_change_what_is_built(read):
    idle = {"on_error": "skip_children", "freshness": {"build_after": {"count": 4, "period": "hour"}}}
    assert read(node("a", config=idle | {"latest_version_pointer": {"enabled": None}})) == read(node("a"))
    assert "a.on_error: 'continue' does not carry over" in problems(read, node("a", config={"on_error": "continue"}))


def test_a_packages_settings_for_other_warehouses_change_nothing(read):
    others = {"sort": "id", "dist": "id", "partition_by": {"field": "id"}}
    assert read(node("a", config=others)) == read(node("a"))
    assert "a.table_format" in problems(read, node("a", config=others | {"table_format": "iceberg"}))
