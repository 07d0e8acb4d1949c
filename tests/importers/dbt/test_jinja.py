"""Jinja whose effect a compile freezes, and Jinja that has none."""

import pytest

from tests.importers.dbt.test_manifests import manifest, node, problems

LATEST = "{% set latest %}select max(at) from {{ this }}{% endset %}{{ run_query(latest).rows[0][0] }}"
OWN = "(select max(at) from dev.mart.a)"


@pytest.mark.parametrize(
    ("jinja", "since", "refused"),
    [
        (LATEST, "'2024-01-01'", "run_query"),
        (LATEST + "{{ this }}", f"least('2024-01-01', {OWN})", "run_query"),
        ("{{ dbt_utils.get_single_value('select max(at) from ' ~ this) }}", "'2024-01-01'", "get_single_value"),
        ("{% set kinds %}select kind from kinds{% endset %}{{ run_query(kinds) }} {{ this }}", OWN, None),
    ],
)
def test_a_watermark_that_was_fetched_at_the_compile_is_refused(read, tmp_path, jinja, since, refused):
    def model(sql):
        code = f"{{% if is_incremental() %}}{jinja}{{% endif %}}"
        return node("a", sql, raw_code=code, config={"materialized": "incremental"})

    full = tmp_path / "full.json"
    full.write_text(manifest(model("select * from raw.a")))
    later = model(f"select * from raw.a where at > {since}")
    if refused:
        assert f"models/a.sql: a.{refused}: reads the model's table" in problems(read, later, full_refresh=full)
    assert read(later, full_refresh=full, ignore=refused or ())["MART.A"].first_sql == "select * from raw.a"


def test_a_hook_that_only_logs_is_no_sql(read):
    logs = "{{ log('Began (again) ' ~ var('table') ~ ' at ' ~ run_started_at, info=true) }}"
    hooks = [{"sql": logs}, {"sql": "{# why #}{% do log('x') %} delete from {{ this }}"}]
    model = node("a", raw_code=f'{{{{ config(pre_hook="{logs}") }}}}', config={"pre-hook": hooks})
    assert read(model)["MART.A"].pre_sql == ("delete from mart.a",)
    assert "a.pre-hook" in problems(read, node("a", config={"pre-hook": [{"sql": "{{ log(tidy()) }}"}]}))


def test_a_star_that_was_compiled_before_its_table_existed_is_refused(read):
    sql = "select * /* No columns were returned. This star is only output during dbt compile */ from raw.people"
    union = "select /* No columns. This star exists to keep SQLFluff happy. */ {} from raw.people"
    for compiled in (sql, union.format("*")):
        assert "a.star: found no columns" in problems(read, node("a", compiled))
    assert [*read(node("a", union.format("id")))] == ["MART.A"]
