"""`piste run --dry-run`, through the real Pulumi CLI."""

import json

import pytest

PROGRAM = """
print("a program may print")
late = Schema("other", database=DATABASE).id.apply(lambda _: DATABASE)
Pipeline("shop", database=late, warehouse=pulumi.Output.secret(WAREHOUSE), parameters={{"n": 1}},
         trigger=Cron("0 0 * * *"), steps=[Transform("mart.a", "select {value} as a"), Sql("b", "select :n")])
"""


@pytest.mark.long
@pytest.mark.local_only
def test_it_needs_no_deploy_shows_the_program_as_it_is_now_and_sends_nothing(project, account):
    def dry_run(*arguments, **options):
        statements = account.engine.history.latest(1)
        finished = project.piste("run", *arguments, "--dry-run", **options)
        assert account.engine.history.latest(1) == statements
        return finished

    project.write_program(PROGRAM.format(value=41))
    before = dry_run("shop").stdout
    assert "select 41 as a" in before
    assert "-- <database> stands for" in before
    assert account.warehouse not in before

    project.up()
    project.env["SNOWFLAKE_PASSWORD"] = "wrong"  # so that a login would fail
    options = ("--step", "b", "--param", "n=7", "--window", "2020-02-03", "--format", "json")
    unchanged = json.loads(dry_run("shop", *options).stdout)
    assert (unchanged["window_start"], unchanged["parameters"]) == ("2020-02-03T00:00:00+00:00", {"n": 7})
    [step] = unchanged["steps"]
    assert step["entries"][0] == {"sql": "select 7", "sent": "select ?", "binds": [7], "note": None}

    project.write_program(PROGRAM.format(value=42))
    assert "select 42 as a" in dry_run("shop").stdout

    project.write_program("Pipeline('shop', database=DATABASE, steps=[Sql('a', 'select 1', after='nothing')])")
    broken = dry_run("shop", check=False)
    assert (broken.returncode, broken.stdout) == (1, "")
    assert "'nothing'" in broken.stderr
