"""What every kind of object does alike."""

import pytest

from piste import Pipeline, Sql
from tests.support.pipelines import RecordedStack, record
from tests.support.stack import Killed, Refused, declare

# The declaration, how to list it, and the same object made by hand.
KINDS = {
    "schema": (declare("Schema", "thing"), "schemas in database", "schema thing"),
    "table": (declare("Table", "public.thing", columns={"id": "int"}), "tables", "table thing (id int)"),
    "file format": (
        declare("FileFormat", "public.thing", type="csv", options={"skip_header": 1}),
        "file formats",
        "file format thing type = csv skip_header = 1",
    ),
    "stage": (declare("Stage", "public.thing", directory=True), "stages", "stage thing directory = (enable = true)"),
    "stream": (declare("Stream", "public.thing", on="source"), "streams", "stream thing on table source"),
    "procedure": (
        declare("Procedure", "public.thing", language="sql", body="begin return 'a'; end"),
        "procedures like 'THING'",
        "procedure thing() returns string language sql execute as caller as $$begin return 'a'; end$$",
    ),
}


@pytest.fixture(params=KINDS)
def thing(request, sql, show, database):
    declared, listing, by_hand = KINDS[request.param]
    sql("create table source (id int)")

    class Thing:
        declaration = declared
        identity = declared.name + "()" * (request.param == "procedure")

        def comment(self):
            row = show(listing).get("THING")
            return row and row.get("comment", row.get("description"))

        def exists(self):
            return "THING" in show(listing)

        def make_by_hand(self):
            sql(f"create {by_hand}")
            sql(f"use schema {database}.public")

        def by_hand(self, statement):
            sql(statement.format(f"{request.param} {self.identity}"))

    return Thing()


def test_preview_create_change_and_drop(stack, thing):
    assert (stack.preview(thing.declaration), stack.sent) == ({thing.declaration.name: "create"}, [])
    stack.up(thing.declaration)
    stack.assert_settled(thing.declaration)

    commented = thing.declaration.but(comment="it's [not] \\ a mark")
    assert stack.up(commented) == {commented.name: ["comment"]}
    assert thing.comment().startswith("it's [not] \\ a mark [piste:1 stack=shop/dev id=")
    assert not [sql for sql in stack.changes if "REPLACE" in sql or "DROP" in sql]
    stack.assert_settled(commented)

    stack.destroy()
    assert not thing.exists()


def test_a_strangers_object_is_refused_and_then_adopted_without_ddl(stack, thing):
    thing.make_by_hand()
    with pytest.raises(Refused, match=r"already exists and Piste does not manage it.*import_='PISTE_TEST_\w+\..*THING"):
        stack.up(thing.declaration)
    assert stack.changes == []

    stack.adopt(thing.declaration, thing.identity)
    assert stack.changes == []
    stack.assert_settled(thing.declaration)
    stack.up(thing.declaration.but(comment="ours now"))
    assert thing.comment() == "ours now [piste:1 stack=shop/dev]"
    stack.destroy()
    assert not thing.exists()


def test_two_stacks_cannot_share_an_object(stack, other_stack, thing):
    stack.up(thing.declaration)
    with pytest.raises(Refused, match="the stack shop/dev manages it"):
        other_stack.up(thing.declaration)

    other_stack.adopt(thing.declaration, thing.identity)
    other_stack.up(thing.declaration.but(comment="moved"))
    with pytest.raises(Refused, match="the stack shop/prod manages it"):
        stack.up(thing.declaration.but(comment="mine"))
    stack.destroy()
    assert "belongs to the stack shop/prod" in stack.warnings[0]
    assert thing.exists()


def test_an_object_outlasts_a_create_that_never_reached_the_state_and_a_new_pulumi_name(stack, thing):
    stack.up(thing.declaration)
    stack.state.clear()
    stack.up(thing.declaration)
    stack.assert_settled(thing.declaration)

    renamed = thing.declaration.called("renamed")
    assert stack.up(renamed) == {"renamed": "create", thing.declaration.name: "delete"}
    assert thing.exists()
    stack.assert_settled(renamed)
    stack.destroy()
    assert not thing.exists()


def test_an_object_dropped_by_hand_comes_back_and_need_not_be_there_to_destroy(stack, thing):
    stack.up(thing.declaration)
    thing.by_hand("drop {}")
    stack.refresh()
    assert stack.up(thing.declaration) == {thing.declaration.name: "create"}
    thing.by_hand("drop {}")
    stack.destroy()
    assert (stack.state, stack.warnings) == ({}, [])


def test_a_comment_by_hand_stays_and_stops_nothing_and_an_object_that_someone_replaced_is_kept(stack, thing):
    stack.up(thing.declaration)
    thing.by_hand("alter {} set comment = 'by hand'")
    stack.assert_settled(thing.declaration)
    assert thing.comment() == "by hand"
    stack.destroy()
    stack.up(thing.declaration)
    stack.assert_settled(thing.declaration)

    thing.by_hand("drop {}")
    thing.make_by_hand()
    stack.destroy()
    assert thing.exists()
    assert "kept" in stack.warnings[0]


def test_a_missing_schema_is_made_and_never_dropped(stack, show):
    table = declare("Table", "raw.my-load", columns={"id": "int"})
    with pytest.raises(Killed):
        stack.up(table, kill_after=1)
    stack.up(table)
    assert stack.outputs("raw.my-load")["qualified_name"] == f"{stack.database}.RAW.MY_LOAD"
    stack.destroy()
    assert "RAW" in show("schemas in database")
    assert show("tables in schema raw") == {}


def test_a_schema_that_holds_something_is_kept(stack, sql, show):
    stack.up(declare("Schema", "raw"))
    sql("create stage raw.by_hand")
    stack.destroy()
    assert "kept schema" in stack.warnings[0]
    assert "BY_HAND" in stack.warnings[0]
    assert "RAW" in show("schemas in database")


def test_two_resources_for_one_object_are_refused_in_preview(stack):
    with pytest.raises(Refused, match=r"'raw.a-b' and 'raw.A_B' both declare"):
        stack.preview(declare("Stage", "raw.a-b"), declare("Stage", "raw.A_B"))


def test_a_missing_database_is_one_clear_error(stack):
    with pytest.raises(Refused, match=r"NOWHERE.* does not exist"):
        stack.up(declare("Stage", "raw.files", database="nowhere"))


def test_two_stacks_cannot_share_a_pipeline(settings, database):
    resources, _ = record(lambda: Pipeline("shop", database=database, steps=[Sql("a", "select 1")]).handle)
    dev, prod = (RecordedStack(settings, database, name) for name in ("dev", "prod"))
    dev.up(*resources)
    for each in resources:
        if each.kind != "DerivedTables":  # it has no object of its own
            with pytest.raises(Refused, match="the stack shop/dev manages it"):
                prod.up(each)
            assert prod.changes == []
    dev.assert_settled(*resources)
