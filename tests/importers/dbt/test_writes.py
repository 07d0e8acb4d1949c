"""What a comparison with dbt cannot show of its writes: upgrades, rebuilds, failures and the passing of time."""

from datetime import UTC, datetime

import pytest
import sqlfluff

from piste import Column, Load, Pipeline, Scd2, Transform
from piste.contract.descriptions import Batches
from piste.contract.schedules import EPOCH, Window
from piste.runtime.steps.batches import batches_in
from tests.importers.dbt.test_manifests import node
from tests.provider.test_clones import empty, stacks  # noqa: F401
from tests.runtime.test_secrecy import SECRET, kept, leaks

YEAR = datetime.now(UTC).year
CHECK = {"strategy": "check", "unique_key": "id", "check_cols": "all"}
TIMED = {"strategy": "timestamp", "unique_key": "id", "updated_at": "at", "hard_deletes": "new_record"}
MICROBATCH = {"materialized": "incremental", "incremental_strategy": "microbatch", "event_time": "at"}
MICROBATCH |= {"batch_size": "year", "begin": f"{YEAR - 3}-01-01"}
SOURCE = node("src", kind="source", relation_name="dev.public.src", config={"event_time": "at"})


def test_a_snapshot_from_before_gets_dbts_columns_and_keeps_its_own_right(read, deploy, sql):
    sql("create table src as select 1 as id, 'a' as v union all select 2, 'a'")
    before = Scd2("id", valid_from="dbt_valid_from", valid_to="dbt_valid_to", is_current="dbt_is_current")
    assert (
        deploy(Transform("MART.H", "select * from public.src", write=before), timezone="Asia/Tokyo").run().error is None
    )
    sql("update src set v = 'b' where id = 1")
    steps = read(node("h", "select * from dev.public.src", kind="snapshot", config=CHECK))
    assert deploy(*steps.values(), timezone="Asia/Tokyo").run().error is None
    found = sql(
        "select id, v, dbt_is_current, dbt_valid_to is null, length(dbt_scd_id), "
        "abs(datediff(minute, dbt_updated_at, sysdate())) < 60, "
        "abs(datediff(minute, dbt_valid_from, current_timestamp())) < 60 from mart.h order by 1, 2"
    )
    assert [row[:4] for row in found] == [(1, "a", False, False), (1, "b", True, True), (2, "a", True, True)]
    assert {row[4:] for row in found} == {(32, True, True)}


@pytest.mark.long
def test_stated_writes_are_checked_before_they_commit_and_can_be_rebuilt(read, deploy, sql):
    sql("create table src (id int, v string, at timestamp_ntz)")
    sql("insert into src select 1, column1, dateadd(year, column2, sysdate()) from values ('a', -3), ('b', -2)")
    query, merge = "select * from dev.public.src", {"materialized": "incremental", "unique_key": ["id", "at"]}
    steps = read(
        SOURCE,
        node("h", query, kind="snapshot", config=TIMED),
        node("m", query, after=["src"], config=MICROBATCH),
        node("u", query, config=merge | {"merge_exclude_columns": ["v"]}),
        *(node(f"no_{t}", f"select 1 from dev.mart.{t} where id < 0", kind="test", after=[t]) for t in "hmu"),
    )
    shop = deploy(*steps.values())
    assert shop.run().error is None
    assert sql("select v, dbt_valid_to is null from mart.h order by 1") == [("a", False), ("b", True)]
    before = [shop.rows(name) for name in steps]

    sql("update src set v = upper(v)")
    sql("insert into src values (-1, 'x', sysdate())")
    assert set(shop.run().outcomes.values()) == {"failed"}
    assert [shop.rows(name) for name in steps] == before

    sql("delete from src where id < 0")
    assert shop.rebuild(*steps).outcome == "succeeded"
    assert [sql(f"select v from {name} order by 1") for name in steps] == [[("A",), ("B",)]] * 3
    history = "select distinct query_text from table(information_schema.query_history(result_limit => 1000))"
    merges = [text for (text,) in sql(history) if text.startswith("MERGE INTO MART.")]
    assert sqlfluff.parse(f"{max(merges, key=len)};\n", dialect="snowflake")


def below_a_load(read, v="string"):
    """A load, with a snapshot, a microbatch and a merge of its rows."""
    rows = "select id, v, at from dev.raw.src"
    latest = f"{rows} qualify row_number() over (partition by id order by at desc) = 1"
    merge = {"materialized": "incremental", "unique_key": ["id", "at"], "merge_update_columns": ["v"]}
    steps = read(
        SOURCE | {"relation_name": "dev.raw.src"},
        node("h", latest, kind="snapshot", config=TIMED),
        node("m", rows, after=["src"], config=MICROBATCH | {"begin": f"{YEAR}-01-01"}),
        node("u", rows, config=merge),
    )
    return [Load("raw.src", files="*.csv", columns={"id": "int", "v": v, "at": "timestamp_ntz"}), *steps.values()]


def delivery(day, v, key=1):
    return f"{day}.csv", f"id,v,at\n{key},{v},{YEAR}-01-0{day} 00:00:00\n"


@pytest.mark.long
def test_an_unload_takes_a_snapshots_history_only_with_consent(read, deploy, sql):
    latest = "select id, max(v) as v, max(at) as at from raw.src group by id"
    shop = deploy(*below_a_load(read), Transform("mart.own", latest, write=Scd2("id", timestamp="at")))
    for day, v in enumerate("abc", 1):
        shop.load(*delivery(day, v))
    history = shop.rows("mart.h"), shop.rows("mart.own")
    assert shop.run().error is None  # with nothing new
    assert shop.unload("3.csv").outcome == "failed"
    assert "2 versions would be lost" in shop.last_audit("error", "MART.H")[0]
    assert (shop.rows("mart.h"), shop.rows("mart.own")) == history
    assert [sql(f"select v from mart.{name} order by 1") for name in "mu"] == [[("a",), ("b",)]] * 2
    assert shop.rebuild("mart.h", "mart.own", allow_data_loss=True).outcome == "succeeded"
    assert sql("select v, dbt_valid_to from mart.h") == [("b", None)]


@pytest.mark.long
def test_stated_writes_inherit_masks_withhold_values_and_go_on_in_a_clone(read, stacks, empty, account, database, sql):  # noqa: F811
    def program(**options):
        steps = below_a_load(read, Column("string", mask=f"{database}.public.hide"))
        return Pipeline("shop", steps=steps, warehouse=account.warehouse, **options).handle

    sql("create masking policy public.hide as (v string) returns string -> iff(current_role() = 'X', '*', v)")
    handle = stacks.up("prod", lambda: program(database=database))
    (shop := stacks.pipeline(handle)).load(*delivery(1, SECRET))
    assert all("MASKING POLICY" in sql(f"select get_ddl('table', 'mart.{name}')")[0][0] for name in "hmu")

    clone = stacks.pipeline(stacks.up("pr", lambda: program(database=empty, clone_of=handle)))
    clone.load(*delivery(2, "b"))
    for name in "hmu":
        assert clone.rows(f"(select v from mart.{name})") == [("b",), (SECRET,)]
        assert shop.rows(f"(select v from mart.{name})") == [(SECRET,)]

    shop.put("again.csv", delivery(1, f"{SECRET}2")[1])
    assert shop.run().outcomes["MART.U"] == "failed"
    assert leaks(kept(shop, ("AUDIT", "POSITIONS"))) == []


def test_a_snapshot_is_restored_to_when_all_its_versions_were_current(read, deploy, sql):
    sql("create table src as select 1 as id, 'a' as v")
    shop = deploy(*read(node("h", "select * from dev.public.src", kind="snapshot", config=CHECK)).values())
    assert shop.run().error is None
    before = shop.rows("mart.h")
    sql("update src set v = 'b'")
    second = shop.start().result()
    assert len(shop.rows("mart.h")) == 2
    assert shop.restore(second.id, allow_data_loss=True).outcome == "succeeded"
    assert shop.rows("mart.h") == before


@pytest.mark.parametrize(
    ("size", "start", "is_empty", "first", "count"),
    [
        ("day", "2024-03-01T06", False, "2024-03-01", 2),
        ("day", "2024-02-27T06", False, "2024-02-27", 5),  # runs were missed
        ("day", None, False, "2024-03-01", 2),  # dbt filled the table
        ("month", "2024-03-01T06", True, "2023-12-01", 4),
        ("hour", "2024-03-02T05", False, "2024-03-02T04", 2),  # it ends with a batch
    ],
)
def test_a_run_writes_the_batches_of_its_window_and_lookback(size, start, is_empty, first, count):
    def moment(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    window = Window(moment(start) if start else EPOCH, moment("2024-03-02T06"))
    found = list(batches_in(window, Batches(size=size, lookback=1, begin="2023-12-15T00:00:00+00:00"), is_empty))
    assert (found[0].start, len(found)) == (moment(first), count)
    assert [each.start for each in found[1:]] == [each.end for each in found[:-1]]


def test_only_the_models_own_reads_are_cut_to_the_batch(read):
    cte = " __dbt__cte__e as (\nselect * from dev.public.src\n)"
    frozen = "at >= to_timestamp_tz('2024-01-01 00:00:00+00:00') and at < to_timestamp_tz('2024-01-02 00:00:00+00:00')"
    own = f"select 'dev.public.src' as at from __dbt__cte__e, (select * from dev.public.src where {frozen})"
    ephemeral = node("e", config={"materialized": "ephemeral", "event_time": "at"}, relation_name=None)
    model = node("m", f"with{cte} {own}", after=["src", "e"], config=MICROBATCH, extra_ctes=[{"id": "e", "sql": cte}])
    cut = "(select * from {} where at >= :window_start and at < :window_end)"
    assert read(SOURCE, ephemeral, model)["MART.M"].sql == (
        f"with{cte.replace('dev.', '')} select 'dev.public.src' as at "
        f"from {cut.format('__dbt__cte__e')}, {cut.format('public.src')}"
    )
