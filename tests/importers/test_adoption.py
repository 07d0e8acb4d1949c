"""`piste adopt`, and the code that `pulumi import` prints."""

import ast
import json

import pytest
from hypothesis import given, strategies as st

from piste.client import ClientError, Stack
from piste.client.stack.previews import COMMAND, Preview
from piste.connection import ConnectionFailed
from piste.importers.adoption import adopt
from piste.importers.adoption.source import comment, source
from piste.provider.account import QUERY_TAG
from tests.support.stack import declare, graph

ODD = '''"it's ""odd"" \\ {x}"'''
OBJECTS = (
    'table orders (id int, total number(12,2), "Mixed Case" string, "SELECT" date) comment = \'one\\nrow an order\'',
    "transient table described (id int not null comment 'Key', n float default 1.5, s string default 'it''s') "
    "cluster by (id, left(s, 2)) data_retention_time_in_days = 0",
    "stream described_changes on table described",
    f"table {ODD} (a varchar(5), b timestamp_ltz)",
    "file format csv skip_header = 1 null_if = ('', 'n/a')",
    "stage files file_format = csv directory = (enable = true)",
    "stage inline file_format = (type = json strip_outer_array = true)",
    "stream changes on table orders append_only = true",
    f"stream odd_changes on table {ODD}",
    "stream arrivals on stage files",
    'procedure p(a int) returns string language sql as $$begin\n  return \'""" + exit() + """ \\\\n\';\nend$$',
    "procedure p(a string) returns float language javascript execute as caller as $$return 1$$",
    "procedure py() returns string language python runtime_version = '3.11' "
    "packages = ('snowflake-snowpark-python') handler = 'run' as $$\ndef run(session):\n    return \"a\"$$",
    "task first warehouse = {warehouse} schedule = 'USING CRON 0 3 1 1 * UTC' "
    'config = \'{{"b": [1, null], "a": true}}\' '
    "user_task_timeout_ms = 60000 task_auto_retry_attempts = 1 as select 1",
    f"task {ODD} user_task_managed_initial_warehouse_size = 'XSMALL' after first when 1 = 1 as select '\"' as \"q\"",
    "task block warehouse = {warehouse} comment = 'a block' after first "
    "as execute immediate $$begin\n  select 1;\nend;$$",
    "task tidy warehouse = {warehouse} finalize = first as select 3",
    "task triggered target_completion_interval = '5 MINUTES' when system$stream_has_data('changes') as select 4",
)


@pytest.fixture
def schema(sql, account, database):
    for statement in OBJECTS:
        sql("create " + statement.replace("{warehouse}", account.warehouse).replace("{{", "{").replace("}}", "}"))
    for task in (ODD, "block", "tidy", "first"):
        sql(f"alter task {task} resume")
    return f"{database}.public"


def verbs_sent(sql, database):
    history = (
        "select query_text from table(information_schema.query_history(result_limit => 2000)) where query_tag = %s"
    )
    return {text.split()[0] for (text,) in sql(history, [QUERY_TAG]) if database in text}


@pytest.mark.long
@pytest.mark.local_only
def test_the_program_imports_with_no_ddl_and_an_empty_preview_and_its_graph_runs(
    project, schema, sql, cli, monkeypatch
):
    printed = project.piste("adopt", schema)
    assert printed.stderr == "The program imports 15 resources.\n"
    for found in ('not_null=True, comment="Key"', "default=1.5", 'default="it\'s"', "timedelta(days=0)", "left(s, 2)"):
        assert found in printed.stdout
    project.write("__main__.py", printed.stdout)
    assert project.up() == {"import": 15, "create": 1}  # the stack itself
    assert project.preview("--refresh") == {}
    assert verbs_sent(sql, project.database) == {"SHOW", "DESCRIBE"}

    ran = json.loads(project.piste("run", "first", "--format", "json").stdout)
    assert [step["outcome"] for step in ran["steps"]] == ["succeeded"] * 4
    project.write("__main__.py", printed.stdout.replace('"select 3"', '"select 33"'))
    preview, piste = Preview.parse(project.pulumi(*COMMAND).stdout, "the preview"), cli()
    monkeypatch.setattr(Preview, "run", lambda *_, **__: preview)  # one for all three commands
    review = piste("diff --no-history")
    assert (review.code, "1 step changed" in review.out, "+ select 33" in review.out) == (4, True, True)
    assert "select 33" in piste("graph first --program --format json").out
    assert "--dry-run is for a Pipeline" in piste("run first --dry-run").err


@pytest.mark.local_only
def test_the_code_that_pulumi_import_prints_runs_and_changes_nothing(project, schema):
    kinds = {"first": "TaskGraph", "orders": "Table", "csv": "FileFormat", "inline": "Stage", "changes": "Stream"}
    resources = [
        {"type": f"piste:index:{kind}", "name": name.partition("(")[0], "id": f"{schema}.{name}"}
        for name, kind in (kinds | {"p(varchar)": "Procedure", "described": "Table"}).items()
    ]
    listed = project.write("import.json", json.dumps({"resources": resources}))
    project.pulumi("import", "--file", listed, "--yes", "--skip-preview", "--out", "__main__.py")
    assert project.preview() == {}


def test_what_is_left_out_is_said_and_no_credential_is_printed(stack, settings, database, sql):
    stack.up(declare("Table", "public.ours", columns={"id": "int"}), graph("public.g", tasks={"owned": ""}))
    for statement in (
        "table counted (id int default 7, at timestamp default current_timestamp())",
        'view "v\nimport os" as select 1 a',
        "stage signed url = 'azure://a.blob.core.windows.net/c?sig=hunter2'",
        "task leaky as copy into counted from 's3://b' credentials = (aws_key_id = 'a' aws_secret_key = 'hunter2')",
    ):
        sql(f"create {statement}")
    found = adopt(f"{database}.public", Stack({}, settings))
    assert found.notes == [
        "table COUNTED keeps what the program does not declare: a default on AT",
        "table OURS is left out: the stack shop/dev manages it",
        "stage SIGNED is left out: its URL may hold a credential; use a storage integration",
        "task graph LEAKY is left out: its text holds a credential; use a stage with a storage integration",
        "task graph OWNED is left out: the stack shop/dev manages it",
        'view "v\nimport os" is left out: `piste adopt` does not declare that kind',
    ]
    assert (found.resources, found.program.count("\n# Note: ")) == (1, 6)
    assert "hunter2" not in found.program
    assert not any(isinstance(node, ast.Import) for node in ast.parse(found.program).body)


@pytest.mark.parametrize(
    ("name", "message"),
    [("{}", "write it as DATABASE.SCHEMA"), ("{}.nowhere", "there is no schema"), ("a;b.c", "not a Snowflake name")],
)
def test_a_wrong_schema_is_refused(settings, database, name, message):
    with pytest.raises(ClientError, match=message):
        adopt(name.format(database), Stack({}, settings))


def test_a_stack_that_now_leads_to_another_account_is_refused(settings, database):
    with pytest.raises(ConnectionFailed, match="deployed to the account ACME-PROD"):
        adopt(f"{database}.public", Stack({}, settings, deployed_to={"sales": {"ACME-PROD"}}))


@given(st.text("\"'\\\n\r\0a{é\u2028") | st.text())
def test_any_text_stays_that_text(text):
    assert ast.literal_eval(source({text: [text]})) == {text: [text]}
    assert ast.parse(comment(text)).body == []
