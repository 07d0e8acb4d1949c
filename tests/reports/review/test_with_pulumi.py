"""`piste diff` on real previews."""

import pytest

from piste.provider.errors import DeployError
from piste.provider.lifecycle import Lifecycle
from piste.specs.losses import REVIEWING
from piste.urns import Urn
from tests.reports.review.previews import edited_lines, section

PROGRAM = """
orders = Load("raw.orders", files="*.csv", columns={columns})
fresh = Changes("raw.fresh", of=orders, append_only={append_only})
steps = [orders, Transform("mart.a", "{query}"), Transform("mart.b", "select * from mart.a")]
Pipeline("shop", database=pulumi.Output.secret(DATABASE), warehouse=WAREHOUSE, steps=steps, streams=[fresh],
         trigger=Cron("{cron}"))
Pipeline("private", database=pulumi.Output.secret(DATABASE), warehouse=WAREHOUSE,
         steps=[Sql("s", "select {secret!r}", warehouse=pulumi.Output.secret(WAREHOUSE))])
"""
FIRST = {
    "columns": {"id": "int", "note": "string"},
    "append_only": False,
    "query": "select id from raw.orders",
    "cron": "0 0 1 1 *",
    "secret": "hunter2",
}


@pytest.mark.local_only
def test_the_life_of_a_pull_request(project, database):
    def diff(*arguments, code, **options):
        done = project.piste("diff", *arguments, check=False, **options)
        assert done.returncode == code, done.output
        assert "hunter" not in done.output and database not in done.output
        assert project.env["SNOWFLAKE_PASSWORD"] not in done.output
        return done

    def write(**changes):
        project.write_program(PROGRAM.format(**FIRST | changes))

    write()
    first = diff("--no-history", code=4).stdout
    assert first.startswith("<!-- piste diff: test/test -->\n") and "3 steps added" in first
    assert "**There is no history** for `shop`" in first and "Pulumi hides the tasks of `private`" in first

    project.up()
    project.piste("run", "shop")
    assert diff(code=0).stdout.endswith("\n\nNo changes.\n")

    write(query="select id from raw.orders where id > 0", cron="0 * * * *", secret="hunter3")
    saved = project.pulumi("preview", "--json", "--show-sames").stdout
    project.write("preview.json", saved.replace("\n", "\r\n").encode("utf-16"))  # as Windows PowerShell does
    done = diff("--preview", "preview.json", "--output", "diff.md", code=4)
    edit = (project.path / "diff.md").read_text("utf-8")
    assert done.stdout == "" and done.stderr.startswith(
        "1 step changed; new settings for 1 pipeline; 1 step downstream"
    )
    assert edited_lines(edit)[2:] == ["- select id from raw.orders", "+ select id from raw.orders where id > 0"]
    assert "| 0.083 → **730** |" in edit and "| xsmall | 10 min |" in edit and "from 1 audited run" in edit
    assert "hunter" not in edit and database not in edit

    write(columns={"id": "int", "note": "date"}, append_only=True, query="select id + 1 as id from raw.orders")
    password, project.env["SNOWFLAKE_PASSWORD"] = project.env["SNOWFLAKE_PASSWORD"], "no longer right"
    done = diff(code=5)
    assert section(done.stdout, "Data loss").count("**Refused:**") == 2 and "the stream `RAW.FRESH`" in done.stdout
    assert "+ select id + 1 as id from raw.orders" in edited_lines(done.stdout)
    assert "the account could not be read" in done.stdout and "cannot log in" in done.stderr
    project.env["SNOWFLAKE_PASSWORD"] = password

    refused = project.pulumi("preview", "--json", check=False)
    assert refused.returncode and database not in refused.output
    stopped = diff("--preview", "-", "--no-history", input=refused.stdout, code=5).stdout
    assert "- **Refused:** Changing column `NOTE` from `VARCHAR(16777216)` to `DATE` can lose values" in stopped
    assert "The preview stopped at a refusal" in stopped


def test_a_provider_that_only_warns_of_losses_deploys_nothing(monkeypatch):

    monkeypatch.setenv(REVIEWING, "true")
    provider, urn = Lifecycle(pytest.fail, pytest.fail), Urn("urn:pulumi:dev::shop::piste:index:Schema::raw")
    with pytest.raises(DeployError, match=f"{REVIEWING} is set"):
        provider.deploy(urn, {"database": "DB", "name": "RAW"}, None, preview=False)


MASKED = """
import pulumi_snowflake as snowflake
hide = snowflake.MaskingPolicy(
    "hide", name="HIDE", database=DATABASE, schema="PUBLIC", arguments=[{{"name": "V", "type": "VARCHAR"}}],
    return_data_type="VARCHAR", body="iff(is_role_in_session('SYSADMIN'), v, '***')",
)
people = Load("raw.people", files="*.csv", columns={{"email": Column("string", mask={mask})}})
steps = [people, Transform("mart.a", "select email as contact from raw.people")]
Pipeline("shop", database=DATABASE, warehouse=WAREHOUSE, steps=steps)
"""


@pytest.mark.long
@pytest.mark.local_only
def test_masks_that_are_added_inherited_and_removed(project, sql, database):
    project.write_program(MASKED.format(mask="hide.fully_qualified_name"))
    added = project.piste("diff", "--no-history", check=False)
    assert added.returncode == 4, added.output
    assert "- `RAW.PEOPLE.EMAIL` gets the masking policy" in added.stdout
    assert "- `MART.A.CONTACT` inherits from `RAW.PEOPLE.EMAIL` the masking policy" in added.stdout
    project.up()
    assert sql("describe table raw.people")[0][10] == f"{database}.PUBLIC.HIDE"

    project.write_program(MASKED.format(mask=False))
    removed = project.piste("diff", "--no-history", check=False)
    assert (removed.returncode, "**Exposes data: 2 policy removals.**" in removed.stdout) == (5, True), removed.output
    assert f"- **Removed:** `MART.A.CONTACT` loses the masking policy `{database}.PUBLIC.HIDE`" in removed.stdout
