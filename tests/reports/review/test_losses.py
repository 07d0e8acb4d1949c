"""What a review calls lost, and what it calls kept."""

import pytest

from piste import Changes, Column, HasData, Load, OnChange, Overwrite, Sql, SqlView, Transform
from piste.reports.review import review
from tests.reports.review.previews import digest, edited_lines, parsed, pipeline, resource, reviewed, section

OPTED = {"allow_data_loss": True}
DATABASE = "snowflake:index/database:Database"
NOTHING = Sql("nothing", "select 1")


def table(name="raw.t", **options):
    return resource("Table", "t", name=name, **{"columns": {"id": "int", "note": "string"}} | options)


def stream(**options):
    return resource("Stream", "raw.s", on="raw.t", **options)


def derived(query="select 1 as a, 2 as b", **options):
    return Transform("mart.d", query, **options)


def load(**options):
    return Load("mart.d", files="*.csv", columns={"a": "int", "b": "int"}, **options)


def foreign_table(*columns):
    return resource("snowflake:index/table:Table", "t", name="T", columns=[{"name": name} for name in columns])


LOSSES = {
    "Dropping column `NOTE` loses its values in `RAW.T`": lambda: (table(), table(columns={"id": "int"}, **OPTED)),
    "**Refused:** Changing column `ID` from `NUMBER(38,0)` to `DATE` can lose values in `RAW.T`": lambda: (
        table(),
        table(columns={"id": "date", "note": "string"}),
    ),
    "Changing column `NOTE` from `VARCHAR(16777216)` to `DATE` can lose values in `RAW.T`": lambda: (
        table(),
        table(columns={"id": "int", "note": "date"}, **OPTED),
    ),
    "The table `RAW.T` is dropped with its rows": lambda: (table(**OPTED), {}),
    "A new name drops the table `RAW.T` and its rows, unless you pass `renamed_from='RAW.T'`": lambda: (
        table(**OPTED),
        table("raw.u", **OPTED),
    ),
    "The table `MART.D` is dropped with its rows": lambda: (pipeline(derived(**OPTED)), pipeline(NOTHING)),
    "Dropping column `B` loses its values in `MART.D`": lambda: (
        pipeline(derived()),
        pipeline(derived("select 1 as a", **OPTED)),
    ),
    "The table `MART.D` is dropped with its rows, since it becomes a view": lambda: (
        pipeline(load(**OPTED)),
        pipeline(SqlView("mart.d", "select 1 as a", **OPTED)),
    ),
    "**Refused:** The change to column `D` means writing all rows of `RAW.T` again, so the stream `RAW.S` would "
    "repeat rows or lack the values of that column, "
    "unless its reader catches up and the stream is removed first": lambda: (
        table(columns={"d": "date"}) | stream(),
        table(columns={"d": "timestamp"}) | stream(),
    ),
    "**Refused:** The next run overwrites the rows that earlier runs have gathered in `MART.D`": lambda: (
        pipeline(load()),
        pipeline(load(write=Overwrite())),
    ),
    "The stage `RAW.FILES` is dropped with its files": lambda: (resource("Stage", "raw.files", **OPTED), {}),
    "The stream `RAW.S` is dropped with its unread changes": lambda: (stream(**OPTED), {}),
    "Changing `append_only=` recreates the stream `RAW.S`, and loses its offset and unread changes": lambda: (
        stream(),
        stream(append_only=True, **OPTED),
    ),
    "The database `SHOP` is dropped with all that it holds": lambda: (resource(DATABASE, "db", name="SHOP"), {}),
    "The bucket `files` is dropped with all that it holds": lambda: (resource("aws:s3/bucket:Bucket", "files"), {}),
    "Dropping column `B` loses its values in the table `T`": lambda: (foreign_table("A", "B"), foreign_table("A")),
}
KEPT = {
    "The column `NOTE` of `RAW.T` is kept with its values": lambda: (table(), table(columns={"id": "int"})),
    "The column `ID` of `RAW.T` is kept with its type `NUMBER(38,0)`": lambda: (
        table(),
        table(columns={"id": "number(5)", "note": "string"}),
    ),
    "The column `B` of `MART.D` is kept with its values": lambda: (
        pipeline(derived()),
        pipeline(derived("select 1 as a")),
    ),
    "The table `RAW.T` is kept if it has rows": lambda: (table(), table("raw.u", **OPTED)),
    "The table `RAW.T` is kept, since it has `retain_on_delete`": lambda: (table(retain=True, **OPTED), {}),
    "The table `MART.D` is kept if it has rows": lambda: (pipeline(derived()), pipeline(NOTHING)),
    "The stream `RAW.S` is kept if it has unread changes": lambda: (stream(), {}),
    "The database `SHOP` is kept, with all that it holds": lambda: (resource(DATABASE, "db", True, name="SHOP"), {}),
}
HARMLESS = {
    "a warehouse": lambda: (resource("snowflake:index/warehouse:Warehouse", "wh", name="WH"), {}),
    "an external stage": lambda: (resource("Stage", "raw.files", url="s3://bucket/", **OPTED), {}),
    "a rename": lambda: (table(**OPTED), table("raw.u", renamed_from="t", **OPTED)),
    "a renamed column": lambda: (
        pipeline(load(**OPTED)),
        pipeline(Load("mart.d", files="*.csv", columns={"a": "int", "c": Column("int", renamed_from="b")}, **OPTED)),
    ),
    "a widening": lambda: (table(columns={"id": "number(5,0)"}), table(columns={"id": "int"})),
    "a step that gains columns": lambda: (
        pipeline(derived(**OPTED)),
        pipeline(derived(columns={"a": "int", "b": "int"}, **OPTED)),
    ),
    "a step that moves": lambda: (
        pipeline(load(**OPTED)),
        pipeline(Load("raw.x", files="x", columns={"a": "int"})) | pipeline(load(**OPTED), name="other"),
    ),
    "a trigger's own table and stream": lambda: (
        pipeline(NOTHING, trigger=OnChange(HasData(Changes("raw.s", of="raw.t")))),
        pipeline(NOTHING, streams=[Changes("raw.s", of="raw.t")]),
    ),
}


@pytest.mark.parametrize("words", LOSSES)
def test_a_loss_comes_first_and_once(words):
    result = reviewed(*LOSSES[words]())
    assert result.destructive and result.summary.startswith("**Destructive: 1 change would lose data.**")
    assert result.markdown.split("\n### ")[1].startswith("Data loss")
    assert f"\n- {words}.\n" in section(result.markdown, "Data loss")


@pytest.mark.parametrize("words", KEPT)
def test_what_is_kept_is_said_to_be(words):
    result = reviewed(*KEPT[words]())
    assert result.changes and not result.destructive
    assert f"\n- {words}.\n" in section(result.markdown, "Kept")


@pytest.mark.parametrize("case", HARMLESS)
def test_these_neither_lose_nor_leave_anything(case):
    result = reviewed(*HARMLESS[case]())
    assert result.changes and not result.destructive and not section(result.markdown, "Kept")


def test_a_new_database_drops_the_tables_that_opted_in():
    markdown = reviewed(pipeline(derived(**OPTED)), pipeline(derived(**OPTED), database="OTHER")).markdown
    assert section(markdown, "Data loss").strip() == "- The table `MART.D` is dropped with its rows."
    assert "`PISTE_SHOP.AUDIT` is kept" in markdown


def test_a_replaced_database_is_lost_however_pulumi_spells_the_replacement():
    document = digest(resource(DATABASE, "db", name="SHOP"), resource(DATABASE, "db", name="SHOP", isTransient=True))
    stack, step = document["steps"]
    document["steps"] = [stack, *(step | {"op": op} for op in ("create-replacement", "replace", "delete-replaced"))]
    result = review(parsed(document))
    assert result.summary == "**Destructive: 1 change would lose data.** Changes to 1 resource."
    assert "The database `SHOP` is replaced by an empty one" in result.markdown


def test_a_table_is_not_called_kept_in_a_database_that_is_dropped():
    markdown = reviewed(table() | resource(DATABASE, "db", name="DB"), {}).markdown
    assert "The database `DB` is dropped" in markdown and "kept" not in markdown


def test_a_new_default_is_said_to_rewrite_its_column():
    def with_defaults(**defaults):
        columns = {"a": "int"} | {name: Column("int", default=value) for name, value in defaults.items()}
        return pipeline(Load("raw.t", files="*.csv", columns=columns))

    said = "To change the default of `RAW.T.B`, the deploy writes that column again"
    assert said in reviewed(with_defaults(b=1), with_defaults(b=2, c=3)).markdown
    assert "writes that column" not in reviewed(with_defaults(b=1), with_defaults(b=1, c=3)).markdown


def test_a_readers_schemas_are_named_as_its_limit_begins_changes_and_ends():
    def limit(*schemas):
        return resource("SchemaReader", "reader", to="READER", owner="DEPLOYER", schemas=list(schemas))

    assert edited_lines(reviewed({}, limit("mart")).markdown) == ["+ READER reads only these schemas:", "+   MART"]
    assert edited_lines(reviewed(limit("mart"), limit("mart", "raw")).markdown) == ["+   RAW"]
    assert edited_lines(reviewed(limit(), {}).markdown) == ["- READER reads only these schemas:"]
