"""Under Upsert with a timestamp, a table is what it would be had its rows and deletes come in one batch."""

from piste import Changes, Load, NoRows, Transform, Upsert
from piste.sql.quoting import literals

WRITE = Upsert("id", timestamp="at", delete_when="v = 'gone'")
HEADER = "id,at,v\n"


def load(name="raw.a", write=WRITE, **options):
    return Load(name, files="*.csv", columns={"id": "int", "at": "int", "v": "string"}, write=write, **options)


def send(shop, *rows):
    shop.load("rows.csv", HEADER + "\n".join(rows) + "\n")


def values(shop, table="raw.a"):
    return shop.sql(f"select id, v from {table} order by id")


def test_a_row_that_is_older_than_its_keys_delete_stays_out(direct, sql):
    times = {"timestamp": "2026-01-01 00:00:00.00000{}", "timestamp_tz": "2026-01-01 0{}:00:00 +02:00"}
    sql("create table public.batch (id int, n int, v string)")
    queries = {
        f"mart.by_{kind}": f"select id, replace('{time}', '{{}}', n::string)::{kind} as at, v from public.batch"
        for kind, time in times.items()
    }
    shop = direct(load(), *(Transform(name, query, write=WRITE) for name, query in queries.items()))
    deletes = [f"{key},2,gone" for key in (1, 2, 3, 4)]  # which leave the table empty
    for rows in (deletes, ["1,1,old", "2,2,tied", "3,3,new", "4,,undated", "5,1,other"]):
        batch = ", ".join(f"({literals(text or None for text in row.split(','))})" for row in rows)
        sql(f"insert overwrite into public.batch values {batch}")
        send(shop, *rows)
    for table in ("raw.a", *queries):
        assert values(shop, table) == [(2, "tied"), (3, "new"), (5, "other")], table


def test_a_transform_remembers_deletes_until_its_table_is_truncated_or_dropped(direct, sql):
    sql("create table public.batch (id int, part string, at int, v string)")
    write = Upsert(["id", "part"], timestamp="at", delete_when="v = 'gone'")
    shop = direct(Transform("mart.a", "select * from public.batch", write=write))

    def after(rows):
        sql(f"insert overwrite into public.batch values {rows}")
        assert shop.run().error is None
        return values(shop, "mart.a")

    for reset in ("truncate table mart.a", "drop table mart.a"):
        assert after("(1, null, 5, 'gone'), (2, 'x', 1, 'a')") == after("(1, null, 4, 'old')") == [(2, "a")]
        sql(reset)
        assert after("(1, null, 4, 'old')") == [(1, "old")]


def test_deletes_follow_a_renamed_table_and_not_another_key(direct):
    send(direct(load()), "1,5,gone", "2,5,a")
    shop = direct(load("landing.b", renamed_from="raw.a"))
    send(shop, "1,4,old")
    assert values(shop, "landing.b") == [(2, "a")]
    shop = direct(load("landing.b", write=Upsert("v", timestamp="at", delete_when="v = 'gone'")))
    send(shop, "3,4,1")
    assert values(shop, "landing.b") == [(2, "a"), (3, "1")]


def test_a_delete_that_is_rolled_back_is_not_remembered(direct, sql):
    sql("create table public.batch as select 1 as id, 5 as at, 'gone' as v")
    check = NoRows("no deletes", "select * from public.batch where v = 'gone'")
    shop = direct(Transform("mart.a", "select * from public.batch", write=WRITE, expect=[check]))
    assert "no deletes" in shop.run().error
    sql("update public.batch set at = 4, v = 'old'")
    assert shop.run().error is None
    assert values(shop, "mart.a") == [(1, "old")]


def test_a_streams_delete_row_keeps_out_only_rows_that_are_older_than_the_one_it_deleted(direct, sql):
    sql("create table public.source (id int, at int, v string)")
    sql("insert into public.source values (1, 5, 'a'), (2, 5, 'a'), (3, 5, 'a'), (4, 5, 'a')")
    write = Upsert("id", timestamp="at", delete_when="metadata$action = 'DELETE'")
    reader = Transform("mart.a", "select id, at, v, metadata$action from public.new", write=write)
    shop = direct(reader, streams=[Changes("public.new", of="public.source")])
    again = "insert into public.source values (1, 4, 'late'), (2, 5, 'restored'), (3, 6, 'new')"
    for change in ("select 1", "delete from public.source where id < 4", again):
        sql(change)
        assert shop.run().error is None
    assert values(shop, "mart.a") == [(2, "restored"), (3, "new"), (4, "a")]


def test_only_a_keys_latest_delete_counts_and_is_forgotten_once_the_key_has_a_later_row(direct):
    shop = direct(load())
    send(shop, "1,5,gone", "2,5,gone", "3,5,gone", "4,5,gone", "4,6,back", "5,1,a", "6,2,gone", "7,6,gone")
    send(shop, "1,6,back", "2,4,old", "3,6,back", "3,7,gone", "6,6,gone", "7,3,gone")
    kept = "select key_values[0]::int, deleted_at::int from piste_shop.deletes where key_values is not null order by 1"
    assert shop.sql(kept) == [(2, 5), (3, 7), (6, 6), (7, 6)]
    send(shop, "1,4,old", "2,4,old", "3,6,old", "4,4,old", "6,5,old", "7,5,old")
    assert values(shop) == [(1, "back"), (4, "back"), (5, "a")]
