import pytest

from piste import Append, Changes, DeclarationError, Load, Transform


def steps(table, stream, log, **former):
    load = Load(table, files="*.csv", columns={"id": "int"}, renamed_from=former.get("table_was"))
    changes = Changes(stream, of=load, append_only=True, renamed_from=former.get("stream_was"))
    logged = Transform(log, f"select id from {stream}", write=Append(), renamed_from=former.get("log_was"))
    return {"steps": [load, logged], "streams": [changes]}


def deployed(deploy, *names, **former):
    declared = steps(*names, **former)
    return deploy(*declared["steps"], streams=declared["streams"])


def test_renamed_steps_keep_their_rows_files_and_offsets(deploy):
    shop = deployed(deploy, "raw.a", "raw.new_a", "mart.log")
    shop.load("1.csv", "id\n1\n")
    shop.sql("insert into raw.a values (2)")
    shop.put({"1.csv": "id\n1\n", "3.csv": "id\n3\n"})

    former = {"table_was": "raw.a", "stream_was": "raw.new_a", "log_was": "mart.log"}
    shop = deployed(deploy, "landing.b", "landing.new_b", "mart.journal", **former)
    shop = deployed(deploy, "landing.b", "landing.new_b", "mart.journal")
    assert shop.run().error is None
    assert shop.rows("landing.b") == shop.rows("mart.journal") == [(1,), (2,), (3,)]
    assert shop.sql("show tables in schema raw") == shop.sql("show streams in schema raw") == []


def test_a_table_that_was_made_again_takes_its_files_again(direct):
    load = Load("raw.a", files="*.csv", columns={"id": "int"})
    shop = direct(load)
    shop.load("1.csv", "id\n1\n")
    shop.sql("drop table raw.a")
    shop.put("1.csv", "id\n1\n")
    assert "run `pulumi up --refresh`" in shop.run().error
    shop.sql("create table raw.a (id int)")
    assert shop.run().error is None
    assert shop.rows("raw.a") == [(1,)]


def test_a_query_that_still_reads_the_old_name_is_refused(deploy):
    with pytest.raises(DeclarationError, match=r"'m\.t' reads RAW\.A, which is renamed to 'raw\.b'"):
        deploy(Transform("raw.b", "select 1 as a", renamed_from="raw.a"), Transform("m.t", "select * from raw.a"))
