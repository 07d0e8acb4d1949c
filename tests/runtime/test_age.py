"""What is read does not grow with a pipeline's age, and a retention takes nothing that a table depends on."""

import re
from datetime import timedelta

import pytest

from benchmarks.ageing import age
from piste import Append, Cron, Load, Retention, Scd2, Transform, Upsert
from piste.client import ClientError
from piste.contract.audit.files import MAX_OF_A_NAME
from piste.declare.errors import DeclarationError
from piste.testing import RunFailed

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NOW = "2026-06-01 00:30"


def load(write, name="a"):
    return Load(f"raw.{name}", files=f"{name}*.csv", columns={"id": "int", "v": "int"}, write=write)


def deliver(piste, name, value):
    piste.put({name: f"id,v\n1,{value}\n"})
    return piste.run()


def own(piste, name):
    return piste.pipeline().handle.layout.name(name)


def values(piste):
    return sorted(row["v"] for row in piste.rows("raw.a"))


def archived(piste):
    return [row["name"].rpartition("/")[2].removesuffix(".gz") for row in piste.sql(f"list @{own(piste, 'ARCHIVE')}")]


def sent(piste, action):
    """The text of each statement that the action causes, with the rows that it gave."""
    query = "select * from table(information_schema.query_history(result_limit => 10000))"
    earlier = {row["query_id"] for row in piste.sql(query)}
    action()
    new = (row for row in piste.sql(query) if row["query_id"] not in earlier and row["query_text"] != query)
    return [(row["query_text"], row["rows_produced"] or 0) for row in new]


def trimming(piste, action):
    texts = (text for text, _ in sent(piste, action))
    return sorted(text.split()[0] for text in texts if re.match("(LIST|DELETE).*(ARCHIVE|AUDIT)", text, re.S))


def make_old(piste, hours):
    age(piste._served.account, piste.pipeline(), piste.pipeline().history(1)[0].id, hours)


@pytest.mark.long
def test_no_statement_of_a_run_a_late_file_or_status_fetches_an_old_pipelines_past(piste):
    piste.deploy([load(Upsert("id")), load(Append(), "b")], now=NOW)
    piste.put({"a1.csv": "id,v\n1,1\n", "b.csv": "id,v\n1,1\n"})
    piste.run()
    make_old(piste, 5 * MAX_OF_A_NAME)
    piste.advance(DAY)

    def work():
        deliver(piste, "a2.csv", 2)
        deliver(piste, "a3.csv", 3)
        piste.pipeline().replay(archived=True, files="a2.csv")
        deliver(piste, "b.csv", 4)
        assert piste.pipeline().status().problems == []

    statements = sent(piste, work)
    large = [text for text, rows in statements if rows > 3 * MAX_OF_A_NAME]
    assert (len(large), "ARCHIVE" in large[0]) == (1, True), large  # the replay's own search by name
    closing = [text for text, _ in statements if "'history'" in text]
    assert closing and all(
        "SCHEDULED_TIME_RANGE_START => GREATEST(TO_TIMESTAMP_LTZ(TO_TIMESTAMP_TZ('2026-06-02" in text
        for text in closing
    )
    assert values(piste) == [3]


@pytest.mark.long
def test_a_file_is_a_duplicate_of_one_that_many_of_its_name_have_followed(piste):
    piste.deploy([load(Append())], now=NOW)
    deliver(piste, "a.csv", 1)
    piste.advance(30 * DAY)
    deliver(piste, "a.csv", 2)
    make_old(piste, 3 * MAX_OF_A_NAME)
    deliver(piste, "a.csv", 1)
    deliver(piste, "a.csv", 3)
    assert values(piste) == [1, 2, 3]


def test_history_reaches_back_past_a_long_silence_and_no_run_trims_by_default(piste):
    piste.deploy([load(Append())], now=NOW)
    first = deliver(piste, "a1.csv", 1)
    piste.advance(100 * DAY)
    assert [run.id for run in piste.pipeline().history(5)] == [first.id]
    runs = []
    assert trimming(piste, lambda: runs.append(deliver(piste, "a2.csv", 2))) == []
    [second] = runs
    assert [run.id for run in piste.pipeline().history(5)] == [second.id, first.id]
    assert [run.id for run in piste.pipeline().history(1, first.id)] == [first.id]


def test_an_archive_is_trimmed_once_a_day_still_knows_its_duplicates_and_refuses_a_replay_with_gaps(piste):
    piste.deploy([load(Append())], now=NOW, retention=Retention(archive=10 * DAY, audit=60 * DAY))
    deliver(piste, "a1.csv", 1)
    piste.advance(35 * DAY)
    deliver(piste, "a2.csv", 2)
    piste.advance(9 * DAY)
    assert trimming(piste, lambda: deliver(piste, "a1.csv", 1)) == ["DELETE", "LIST"]
    assert (archived(piste), values(piste)) == (["a2.csv"], [1, 2])
    piste.sql("truncate table raw.a")
    with pytest.raises(ClientError, match=r"retention has removed 1 of these files, such as a1.csv"):
        piste.pipeline().replay(archived=True)
    assert piste.pipeline().replay(archived=True, partial=True).moved == ["a2.csv"]
    assert trimming(piste, piste.run) == []
    assert piste.pipeline().replay(archived=True, files="a2*", repeat_rows=True).moved == ["a2.csv"]


def test_a_late_file_that_needs_a_removed_one_is_rejected_and_changes_no_version(piste):
    piste.deploy([load(Scd2("id"))], now=NOW, retention=Retention(archive=DAY))
    with pytest.raises(RunFailed):
        deliver(piste, "a1.csv", 10**40)
    deliver(piste, "a2.csv", 2)
    piste.advance(3 * DAY)
    piste.deploy(
        [Load("raw.a", files="a*.csv", columns={"id": "int", "v": "int"}, write=Scd2("id"), tolerate=1)],
        retention=Retention(archive=DAY),
    )
    before = piste.rows("raw.a")
    piste.pipeline().replay()
    with pytest.raises(RunFailed, match=r"a2.csv must be written again.*no longer in the archive"):
        piste.run()
    assert piste.rows("raw.a") == before


def test_a_trimmed_audit_keeps_its_windows_and_an_old_failure(piste):
    step = Transform("mart.log", "select :window_start as at, 1 / (month(:window_start) - 7) as v", write=Append())
    piste.deploy([step], now=NOW, trigger=Cron("0 0 1 * *"), retention=Retention(audit=30 * DAY))
    piste.advance("2026-07-02")
    [june] = piste.pipeline().history(1)
    for month in (8, 9, 10):
        with pytest.raises(RunFailed):
            piste.advance(f"2026-{month:02}-02") if month == 8 else piste.run(window="2026-07-01")
        piste.pipeline().pause()
        piste.advance(31 * DAY)
    assert piste.run(window="2026-08-01").outcome == "succeeded"
    assert piste.run(window="2026-06-01").reason.startswith("the window has already succeeded")
    old = piste.sql(f"select kind, outcome from {own(piste, 'AUDIT')} where ended_at < '2026-10-01'")
    assert {(row["kind"], row["outcome"]) for row in old if row["kind"] != "transform"} == {
        ("run", "succeeded"),
        ("run", "failed"),
    }
    assert ("transform", "failed") not in [tuple(row.values()) for row in old]
    assert [window.start.month for window in piste.pipeline().status().owed_windows] == [7]
    [kept] = piste.pipeline().history(1, june.id)
    assert (kept.outcome, kept.window, kept.cause) == ("succeeded", june.window, "schedule")
    assert len(piste.rows("mart.log")) == 2


@pytest.mark.parametrize(
    "given", [{"audit": 29 * DAY}, {"archive": HOUR}, {"archive": 0 * DAY}, {"archive": DAY + HOUR}]
)
def test_a_retention_is_whole_days_and_outlasts_any_retry(given):
    with pytest.raises(DeclarationError, match="use whole days, from"):
        Retention(**given)
