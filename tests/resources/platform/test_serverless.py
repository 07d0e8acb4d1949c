"""A pipeline that names no warehouse, operated by a login that has none."""

import pytest

pytestmark = pytest.mark.local_only


@pytest.mark.long
def test_the_runner_runs_a_serverless_pipeline_and_sees_its_status(project, name):
    project.write_program(f"""
        platform = Platform({name!r}, serverless=True)
        Pipeline("shop", platform=platform, warehouse="", steps=[Transform("mart.one", "select 1 as n")])
    """)
    project.up()
    project.env["SNOWFLAKE_ROLE"] = f"{name}_RUNNER"
    project.piste("run", "shop")
    assert "succeeded" in project.piste("status", "shop").stdout
