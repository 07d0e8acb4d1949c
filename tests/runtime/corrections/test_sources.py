"""Which transforms a correction takes for snapshots, and which for copies that follow deletes."""

import pytest

from piste import Changes, Load, Overwrite, OverwritePartition, Pipeline, Transform, Upsert
from piste.client.corrections.sources import follows_deletes, takes_snapshots
from piste.contract.task_bodies import description_in
from tests.support.pipelines import record

BY_DAY = OverwritePartition("day")
ON_DELETE = "metadata$action = 'DELETE'"


def described(query, write):
    raw = Load("raw.a", files="*.csv", columns={"id": "int", "at": "date"})
    steps, streams = [raw, Transform("mart.t", query, write=write)], [Changes("raw.s", of=raw)]
    resources, _ = record(lambda: Pipeline("shop", database="D", steps=steps, streams=streams).handle)
    [tasks] = [each.fields["tasks"] for each in resources if "MART__T" in each.fields.get("tasks", ())]
    return description_in(tasks["MART__T"]["sql"])


@pytest.mark.parametrize(
    ("query", "write", "is_snapshot"),
    [
        ("select :window_start::date as day, id from raw.a where id > 0", BY_DAY, True),
        ("select day, id from raw.a cross join (select :window_start::date as day)", BY_DAY, True),
        ("select :window_start::date as day, id from raw.a where at < :window_end", BY_DAY, True),
        ("select at as day, id from raw.a where at >= :window_start and at < :window_end", BY_DAY, False),
        ("select at as day, id from raw.a at (timestamp => :window_start)", BY_DAY, False),
        ("select :window_start::date as day, id from raw.a", Overwrite(), False),
        ("select :window_start::date as day", BY_DAY, False),
    ],
)
def test_a_snapshot_returns_its_window_and_chooses_no_rows_by_it(query, write, is_snapshot):
    assert takes_snapshots(described(query, write)) == is_snapshot


@pytest.mark.parametrize(
    ("rest", "delete_when", "follows"),
    [
        ("where id > 0", ON_DELETE, True),
        ("", f"{ON_DELETE} and not metadata$isupdate", True),
        ("", f"{ON_DELETE} and id > 0", False),
        ("where metadata$action = 'INSERT' or id > 0", ON_DELETE, False),
        ("join other.t using (id)", ON_DELETE, False),
    ],
)
def test_a_copy_follows_deletes_only_if_each_of_them_reaches_it(rest, delete_when, follows):
    query = f"select id, metadata$action, metadata$isupdate from raw.s {rest}"
    assert follows_deletes(described(query, Upsert("id", delete_when=delete_when))) == follows
