"""A pipeline takes Pulumi outputs wherever they do not decide its resources."""

import dataclasses
from datetime import timedelta
from functools import partial

import pulumi
import pytest

from piste import (
    AcceptedValues,
    Ack,
    Append,
    ByFolder,
    ByName,
    Changes,
    Checks,
    Column,
    Cron,
    Csv,
    Email,
    Ending,
    Every,
    Freshness,
    HasData,
    Imported,
    Load,
    NoRows,
    OnChange,
    OnFiles,
    Overdue,
    Overwrite,
    Pattern,
    Pipeline,
    Range,
    References,
    Returned,
    RowCount,
    Sql,
    SqlView,
    Table,
    Transform,
    Upsert,
    Upstream,
    Webhook,
)
from piste.specs.names import UNKNOWN
from tests.resources.secrets.programs import run_program, unknown

COLUMNS = {"id": "int", "twice": "int", "at": "timestamp"}
HOUR = timedelta(hours=1)
HANDLE = {"format": 1, "name": "up", "database": "D", "schema": "PISTE_UP"}


def scheduled(given):
    expect = [
        *(Range("id", min=given(-9), max=-1), AcceptedValues("id", [given(1), 2]), Pattern("id", given("[0-9]+"))),
        *(RowCount(min=given(1), warn=given(True)), References("id", given("raw.known")), Freshness("at", given(HOUR))),
    ]
    orders = Load(
        "raw.orders",
        files=given(["a*.csv", "b*.csv"]),
        columns=COLUMNS,
        format=Csv(separator=given(";"), date_order=given("DMY"), nulls=[given("-")]),
        computed={"twice": given("id * 2")},
        fields={"id": given("Order")},
        stage=given("ext.files"),
        delivery=ByName(given("[0-9]{8}")),
        preload=Ack(given("done")),
        write=Upsert("id", delete_when=given("id < 0")),
        expect=expect,
    )
    more = Load(
        "raw.more",
        files=given("m*"),
        columns=COLUMNS,
        preload=Imported(landing=given("ext.landing")),
        delivery=ByFolder(marker=given("_OK")),
    )
    last = Load(
        "raw.last", files="l*", columns=COLUMNS, stage=given("ext.files"), write=Overwrite(last_file=given(True))
    )
    first = Sql("first", given("select :limit"), timeout=given(HOUR), after=[orders])
    total = Transform(
        "mart.total",
        given("select id from raw.orders"),
        post_sql=[given("delete from s.t")],
        when=Returned(first, above=given(1)) & HasData(given("raw.news")),
    )
    view = SqlView("mart.v", given("select * from mart.total"), when=given("1 = 1"), warehouse=given("BIG"))
    Pipeline(
        "shop",
        database=given("D"),
        steps=[
            orders,
            more,
            last,
            first,
            total,
            view,
            Checks("c", expect=NoRows("none", given("select * from mart.v"))),
        ],
        trigger=Cron(given("0 * * * *"), given("Europe/Zurich")),
        upstream=[Upstream(HANDLE, max_age=given(HOUR))],
        upstream_needs=given("any"),
        parameters={"limit": given(3), "name": given("it's")},
        run_values={"batch": given("s.batches.nextval")},
        endings=[Ending("end", on_failure=given("select :batch"), of=[total])],
        retries=given(2),
        error_integration=given("ALERTS"),
        notify=[Email(given("a@b.org"), integration=given("MAIL")), Webhook(given("CHAT")), Overdue(given(2 * HOUR))],
        timezone=given("Asia/Tokyo"),
    )


def triggered(given):
    news = Changes("raw.news", of="raw.orders")
    log = Transform("mart.log", given("select id from raw.news"), write=Append())
    Pipeline("shop", database="D", steps=[log], trigger=OnChange(HasData(news), schedule=Every(given(HOUR))))


def on_files(given):
    load = Load("raw.orders", files=given("*.csv"), columns=COLUMNS)
    Pipeline("shop", database="D", steps=[load], trigger=OnFiles(Every(given(HOUR))))


@pytest.mark.parametrize("program", [scheduled, triggered, on_files])
def test_outputs_deploy_what_their_values_would(program):
    plain, known = (
        run_program(lambda given=given: program(given)) for given in (lambda it: it, pulumi.Output.from_input)
    )
    assert (plain.error, known.error) == ("", "")
    assert known.inputs == plain.inputs

    preview = run_program(lambda: program(lambda _: unknown()), preview=True)
    assert (preview.error, preview.inputs.keys()) == ("", plain.inputs.keys())
    assert preview.inputs["shop-graph"]["tasks"] == UNKNOWN
    assert "AWAITED" not in preview.plain_state


def test_tags_and_roles_may_be_unknown_in_a_preview():
    def program(given):
        tags = {given("gov.tags.owner"): given("sales"), given("gov.tags.tier"): "gold"}
        own = {"tags": tags, "grants": {"select": [given("ANALYST"), given("AUDITOR")], "references": given("BI")}}
        columns = {"id": Column("int", tags=tags)}
        steps = [
            Load("raw.a", files="*.csv", columns=columns, **own),
            Transform("mart.a", "select id from raw.a", columns={"id": Column(tags=tags)}, **own),
            SqlView("mart.v", "select id from mart.a", **own),
        ]
        Pipeline("shop", database="D", steps=steps)
        Table("raw.t", database="D", columns=columns, **own)

    plain, known = (run_program(partial(program, given)) for given in (lambda it: it, pulumi.Output.from_input))
    assert (plain.error, known.error, known.inputs) == ("", "", plain.inputs)
    assert plain.inputs["shop-table-grants"]["tables"]["MART.A"]["grants"]["SELECT"] == ["ANALYST", "AUDITOR"]

    preview = run_program(lambda: program(lambda _: unknown()), preview=True)
    assert (preview.error, preview.inputs.keys()) == ("", plain.inputs.keys())
    assert "AWAITED" not in preview.plain_state


def declared(*steps, **options):
    return run_program(lambda: Pipeline("shop", database="D", steps=[step() for step in steps], **options))


def test_a_copy_of_a_step_keeps_its_outputs():
    def step():
        return dataclasses.replace(Sql("s", pulumi.Output.from_input("select 42")), timeout=HOUR)

    assert "select 42" in str(declared(step).inputs["shop-graph"]["tasks"])


def test_a_value_is_checked_once_it_is_known():
    error = declared(lambda: Transform("mart.t", pulumi.Output.from_input("select from from"))).error
    assert error.startswith("DeclarationError: Transform 'mart.t': the SQL does not parse at line 1")


def test_the_other_steps_are_checked_while_an_output_is_unknown():
    def program():
        Pipeline("shop", database="D", steps=[Sql("a", unknown()), Sql("b", "select :typo")])

    assert "step 'b' uses :typo" in run_program(program, preview=True).error


@pytest.mark.parametrize("argument", ["name", "columns", "tolerate", "renamed_from"])
def test_what_decides_the_resources_is_refused(argument):
    given = {"name": "raw.t", "files": "*", "columns": COLUMNS}
    error = declared(lambda: Load(**given | {argument: pulumi.Output.from_input("x")})).error
    assert f"{argument}= decides what is deployed" in error


def test_a_stage_that_the_trigger_watches_is_refused():
    def step():
        return Load("raw.t", files="*", columns=COLUMNS, stage=pulumi.Output.from_input("ext.files"))

    assert "its Pulumi outputs decide what its trigger watches" in declared(step, trigger=OnFiles()).error
