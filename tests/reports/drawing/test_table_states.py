"""A table is shown as up to date only if a run would find it so."""

from piste import Append, Changes, HasData, SqlView, Transform
from piste.client.pipelines.freshness import read_freshness
from piste.client.pipelines.graph import read_graphs


def test_a_change_outside_the_pipeline_makes_tables_pending_and_what_no_version_tells_is_unknown(deploy, sql, connect):
    for name in ("rates", "events", "edited", "gone", "hidden"):
        sql(f"create table public.{name} as select 1 as n")
    sql("create view public.theirs as select n from public.hidden")
    changes = Changes("public.new_events", of="public.events")
    shop = deploy(
        Transform("mart.rates", "select n from public.rates"),
        SqlView("mart.below", "select n from mart.rates"),
        Transform("mart.events", "select n from public.new_events", write=Append(), when=HasData(changes)),
        Transform("mart.edited", "select n from public.edited"),
        Transform("mart.gone", "select n from public.gone"),
        Transform("mart.of_view", "select n from public.theirs"),
        Transform("mart.log", "select n from public.hidden", write=Append()),
        Transform("mart.of_log", "select n from mart.log"),
        streams=[changes],
    )
    sql("insert into public.events values (2)")
    assert shop.run().error is None
    graphs = read_graphs(connect(database=None, schema=None), shop.handle)
    unknown = dict.fromkeys(("mart.of_view", "mart.log", "mart.of_log"), "unknown")
    before = read_freshness(graphs)
    assert {name: table.state for name, table in before.items()} == dict.fromkeys(before, "up to date") | unknown
    assert before["mart.of_log"].reason == "it reads MART.LOG, which may not be up to date"

    sql("update public.rates set n = 2")
    sql("insert into public.events values (3)")
    sql("delete from mart.edited")
    sql("drop table public.gone")
    after = read_freshness(graphs)
    assert {name: (table.state, table.reason) for name, table in after.items() if name not in unknown} == {
        "mart.rates": ("pending", "PUBLIC.RATES changed after it last ran"),
        "mart.below": ("pending", "it has yet to run after mart.rates"),
        "mart.events": ("pending", "PUBLIC.NEW_EVENTS changed after it last ran"),
        "mart.edited": ("pending", "MART.EDITED changed after it last ran"),
        "mart.gone": ("unknown", "PUBLIC.GONE is missing, or this role cannot read its version"),
    }
