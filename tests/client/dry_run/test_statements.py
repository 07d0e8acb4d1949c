"""A dry run's statements, held against those that a real run sends."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from sqlfluff.core import Linter

from piste import (
    Append,
    Column,
    Cron,
    Csv,
    Dataset,
    Email,
    Entity,
    FixedWidth,
    Function,
    Json,
    Load,
    MaterializedView,
    NotNull,
    Package,
    Parquet,
    Pipeline,
    Python,
    Replication,
    Returned,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Unique,
    Upsert,
)
from piste.client import DeployedPipeline
from piste.client.dry_run import Program, plan, request_for
from piste.client.errors import ClientError
from piste.compile.pipelines import parts
from piste.contract.requests import Request
from tests.support.pipelines import record

OPTIONS = {"trigger": Cron("0 0 1 1 *", tz="Europe/Paris"), "parameters": {"region": "north", "least": 1}}
AWKWARD = "o'k \\ ?\n-- é"
ORDERS = {"id": "int", "region": "string"}


def program(*steps, database="LOCAL", **options):
    resources, _ = record(lambda: Pipeline("shop", steps=steps, database=database, **options).handle)
    return Program.of("shop", [{"type": f"piste:index:{each.kind}", "inputs": each.fields} for each in resources])


def dry(compiled, **options):
    return plan(compiled, request_for(compiled, **options))


def without_run_facts(statement):
    """The moment that a step starts, and a file's folder and delivery, are a real run's alone."""
    statement = re.sub(r"'\d{4}-\d\d-\d\d \d\d:[^']*'", "<time>", statement)
    statement = re.sub(r"_\d{8}T\d+Z\w*/|\\*\.gz", "", statement)
    return re.sub(r"DELIVERY IN \('[^']*'\)", "DELIVERY IN", statement)


def sent_by_step(pipeline):
    """What each step sent once it had found its position, but for its records and Snowpark's own reads."""
    history = "table(information_schema.query_history(result_limit => 10000))"
    database = pipeline.handle.database
    sessions = defaultdict(list)
    for session, text in pipeline.sql(
        f"select session_id, query_text from {history} where database_name = '{database}' order by start_time"
    ):
        sessions[session].append(text)
    own = r"INSERT (ALL|INTO \S+\.(AUDIT|FILES)) |select \* from table\(result_scan|CALL \S+RUN_STEP"
    own += r"|SELECT GET_DDL\(\S+ \S+\) AS DDL"  # whether a returned value may be recorded
    own += r"|SELECT 1 FROM \S+ LIMIT 1$"  # whether a table had rows before its step's first run
    return {
        step[1]: [without_run_facts(text) for text in texts[joined + 1 :] if not re.match(own, text)]
        for texts in sessions.values()
        if (step := re.search(r'RUN_STEP\(.*?^step = "(.*?)"', texts[0], re.DOTALL | re.MULTILINE))
        for joined, text in enumerate(texts)
        if re.match(r"SELECT (.* AS CONTEXT FROM|WINDOW_START, WINDOW_END)", text)
    }


@pytest.mark.local_only  # it reads other sessions' statements from the history at once
def test_a_real_run_sends_what_the_dry_run_printed(deploy, database):
    steps = [
        Load("raw.orders", files="example", columns=ORDERS, write=Upsert("id"), expect=NotNull("id")),
        Transform(
            "mart.chosen",
            "select id, :region as region from raw.orders where id >= :least and :window_start < :window_end",
            columns={"id": "NUMBER(38,0)", "region": "VARCHAR(99)"},
            write=Upsert("id"),
            pre_sql=["create table if not exists mart.log (note string)", "insert into mart.log select :region"],
            post_sql=["delete from mart.chosen where id < :least -- why?", "comment on table mart.log is 'done'"],
            expect=Unique("id"),
        ),
        Sql("note", "insert into mart.log select :region || '?'; select :least", after="mart.chosen"),
    ]
    options = {"parameters": {"region": AWKWARD, "least": "2"}, "window": "2020-06-01"}
    script = dry(program(*steps, database=database, **OPTIONS), **options)
    pipeline = deploy(*steps, **OPTIONS)
    pipeline.put("example", "ID,REGION\n1,a\n2,b\n")
    assert DeployedPipeline.run(pipeline, **options).outcome == "succeeded"

    real = sent_by_step(pipeline)
    real["mart.chosen"] = [text for text in real["mart.chosen"] if not text.startswith("select id, ")]  # described only
    assert [step.name for step in script.steps] == ["raw.orders", "mart.chosen", "note"]
    for step in script.steps:
        assert [without_run_facts(entry.sent) for entry in step.entries if entry.sent] == real[step.name]

    # History shows no bind values, so the printed text has to prove them by what it writes.
    written = pipeline.rows("mart.chosen"), pipeline.rows("mart.log")
    assert written == ([(2, AWKWARD)], [(AWKWARD,), (AWKWARD + "?",)])
    pipeline.sql("truncate table mart.chosen")
    pipeline.sql("truncate table mart.log")
    printed = dry(program(*steps, database=database, **OPTIONS), steps="mart.chosen", downstream=True, **options)
    pipeline.connection.execute_string(printed.sql())
    assert (pipeline.rows("mart.chosen"), pipeline.rows("mart.log")) == written
    assert "-- Window: 2019-12-31 23:00:00+00:00 to 2020-12-31 23:00:00+00:00" in printed.sql()


def test_every_kind_of_step_prints_valid_sql_and_says_what_is_not_known(tmp_path):
    (tmp_path / "job.py").write_text("def main(session, run):\n    return 1\n")
    compiled = program(
        Load("raw.parquet", files="*.parquet", columns=ORDERS, format=Parquet()),
        Transform("mart.all", "select * from raw.parquet", write=Scd2("id")),
        Transform("mart.new", "select id from raw.parquet where id > year(:window_start)", write=Append()),
        Python("job", tmp_path / "job.py", after="mart.new", when=Returned("mart.new")),
        **OPTIONS,
    )
    text = dry(compiled, parameters={"region": AWKWARD}).sql()
    assert "only at run time" in text
    assert "--   CREATE TABLE MART.NEW (ID <TYPE>)" in text
    assert "-- Runs only if SYSTEM$GET_PREDECESSOR_RETURN_VALUE('MART__NEW')" in text
    assert "CALL PISTE_SHOP.JOB(PARSE_JSON('{" in text
    checked = dry(compiled, parameters={"region": AWKWARD}, steps=["mart.all", "job"]).sql()
    assert Linter(dialect="snowflake").parse_string(checked + "\n").violations == []


@pytest.mark.parametrize(
    ("file_format", "copied"),
    [
        (Csv(separator=";", trim=True), "FIELD_DELIMITER = ';'"),
        (Csv(header=False, quote=None), "FIELD_DELIMITER = NONE"),
        (Json(), "TYPE = JSON"),
        (Parquet(), "TYPE = PARQUET"),
        (FixedWidth([3, 5]), "SKIP_BLANK_LINES = FALSE"),
    ],
)
def test_a_load_shows_its_copy_its_write_and_the_archiving(file_format, copied):
    [step] = dry(program(Load("raw.orders", files="in/*.x", columns=ORDERS, format=file_format))).steps
    statements = [entry.sql for entry in step.entries if entry.sql]
    assert any(text.startswith("COPY INTO") and copied in text for text in statements)
    assert any(text.startswith("INSERT INTO RAW.ORDERS") for text in statements)
    assert "ARCHIVE" in statements[-2]


def test_chained_graphs_come_in_order(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 5)
    names = [f"s{number}" for number in range(14, 0, -1)]
    steps = [
        Sql(name, "select 1", after=above, when=Returned(above) if above else None)
        for above, name in zip([(), *names], names, strict=False)
    ]
    compiled = program(*steps)
    assert len(compiled.model.graphs) == 5
    assert [step.name for step in dry(compiled).steps] == names
    assert [step.name for step in dry(compiled, steps="s12", upstream=True).steps] == names[:3]


def test_with_no_window_chosen_it_is_that_of_a_plain_run():
    now, step = datetime(2030, 5, 6, 7, 8, tzinfo=UTC), Sql("a", "select 1")
    scheduled = plan(program(step, trigger=Cron("0 * * * *")), Request(token=""), now)
    assert (scheduled.window_start, scheduled.window_end) == (now.replace(minute=0), now)
    assert plan(program(step), Request(token=""), now).window_start.year == 1970


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"steps": ["frist"]}, "no step 'frist'; did you mean 'first'"),
        ({"parameters": {"least": "x"}}, "least takes a value such as 1"),
        ({"window_start": "2030-01-02T00:00Z", "window_end": "2030-01-01T00:00Z"}, "a start before its end"),
    ],
)
def test_a_bad_request_is_refused(asked, message):
    with pytest.raises(ClientError, match=message):
        plan(program(Sql("first", "select 1"), **OPTIONS), Request(token="", **asked))


def test_tasks_that_pulumi_hides_are_refused_with_the_cause():
    graph = {"type": "piste:index:TaskGraph", "inputs": {"database": "D", "name": "S.SHOP", "tasks": "[secret]"}}
    with pytest.raises(ClientError, match="holds a secret"):
        Program.of("shop", [graph])


def test_a_replication_shows_its_rollup():
    def declare():
        sales = Package("sales", [Entity("orders", {"id": "int"})])
        dataset = Dataset("data", sales, database="D", storage_integration="S3", locations={"changes": "s3://acme/"})
        return Replication("shop", dataset=dataset, tables={"orders": "orders"}, location="changes").handle

    graphs = [each for each in record(declare)[0] if each.kind == "TaskGraph"]
    children = [{"type": "piste:index:TaskGraph", "inputs": each.fields} for each in graphs]
    [step] = dry(Program.of("shop", children)).steps
    assert (step.name, step.kind) == ("rollup", "rollup")
    assert any(entry.sql.startswith("MERGE INTO SALES.ORDERS") for entry in step.entries if entry.sql)


def test_tables_with_properties_policies_and_functions_have_a_dry_run():
    columns = {
        "id": Column("int", not_null=True),
        "email": Column("string", mask="gov.p.hide"),
        "region": Column("string", default="north"),
    }
    described = {"comment": "People", "grants": {"select": ["ANALYST"]}, "tags": {"gov.t.owner": "sales"}}
    steps = [
        Load("raw.people", files="*.csv", columns=columns, row_access={"gov.p.rows": "region"}, **described),
        Load("raw.n", files="*.txt", columns={"n": "int"}),
        Transform("mart.people", "select * from raw.people", write=Upsert("email"), expect=Unique("id"), **described),
        Transform("mart.typed", "select id, email, region from raw.people", columns=columns, session={"WEEK_START": 7}),
        SqlView("mart.shown", "select email from mart.people", **described),
        Function("util.twice", arguments={"n": "int"}, returns="int", sql="n * 2"),
        Transform("mart.twice", "select util.twice(n) as n from raw.n"),
        MaterializedView("mart.total", "select sum(n) as n from raw.n", lag=timedelta(hours=1)),
        Sql("touch", "update raw.people set id = id"),
    ]
    script = dry(program(*steps, warehouse="W", notify=[Email("oncall@example.com")]))
    sent = {step.name: " ".join(entry.sent or "" for entry in step.entries) for step in script.steps}
    assert "MERGE INTO MART.PEOPLE" in sent["mart.people"] and "twice(n)" in sent["mart.twice"]
    assert "DYNAMIC TABLE" in sent["mart.total"] and "MART.SHOWN" in sent["mart.shown"]
