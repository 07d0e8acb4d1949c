"""`piste lineage` on a deployed pipeline."""

from piste import Changes, Load, NotNull, Sql, SqlView, Transform, Upsert


def test_a_column_is_followed_both_ways_through_streams_and_views(deploy, cli):
    columns = {"id": "int", "net": "int", "total": "int"}
    orders = Load("raw.orders", files="*.csv", columns=columns, computed={"total": "net * 2"})
    piste = cli(
        deploy(
            orders,
            Transform("mart.live", "select id, total from raw.new", write=Upsert("id"), expect=NotNull("total")),
            SqlView("mart.big", "select * rename total as amount from live where total > 9"),
            Sql("tidy", "call tools.tidy()"),
            streams=[Changes("raw.new", of=orders)],
        )
    )
    assert piste("lineage shop live.total").out.splitlines() == [
        "MART.LIVE.TOTAL",
        "",
        "Comes from",
        "  RAW.ORDERS.TOTAL flows into MART.LIVE.TOTAL  (step mart.live)",
        "  RAW.ORDERS.NET flows into RAW.ORDERS.TOTAL  (step raw.orders)",
        "  RAW.ORDERS.ID influences the rows of MART.LIVE  (step mart.live)",
        "  MART.LIVE.TOTAL is checked for MART.LIVE  (step mart.live)",
        "",
        "Goes to",
        "  MART.LIVE.TOTAL flows into MART.BIG.AMOUNT  (step mart.big)",
        "  MART.LIVE.TOTAL influences the rows of MART.BIG  (step mart.big)",
        "  MART.LIVE.TOTAL is checked for MART.LIVE  (step mart.live)",
        "",
        "Unknown: the code of tidy may also read or write it.",
    ]
    document = piste("lineage shop raw.orders.net --format json").json
    assert (document["upstream"], document["opaque_steps"]) == ([], ["tidy"])
    assert [link["target"]["column"] for link in document["downstream"] if link["role"] == "value"] == [
        *("TOTAL", "TOTAL", "AMOUNT")
    ]
    assert "has no column TOTL; did you mean 'TOTAL'?" in piste("lineage shop mart.live.totl").err
    assert "no step writes or queries MART.LIFE; did you mean 'MART.LIVE'?" in piste("lineage shop mart.life.id").err
    assert "write it as in raw.orders.total" in piste("lineage shop total").err
