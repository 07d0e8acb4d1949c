"""Query tags and session parameters."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from piste import Append, DeclarationError, Load, Pipeline, Python, Sql, Transform
from tests.support.pipelines import RecordedStack, record

ORDERS = Load("raw.orders", files="orders*.csv", columns={"day": "date"})
WEEK = "select date_trunc('week', day) as week from raw.orders"
MANUAL = Path(__file__).parents[2] / "docs/monitoring.md"


def tags_by_session(shop):
    history = "table(information_schema.query_history(result_limit => 10000))"
    query = f"select session_id, query_tag, query_text from {history} where user_name = 'SYSTEM' order by start_time"
    sessions = defaultdict(list)
    for session, tag, text in shop.sql(query.replace("order", f"and database_name = '{shop.handle.database}' order")):
        sessions[session].append((json.loads(tag), text))
    return sessions.values()


@pytest.mark.local_only
def test_every_statement_names_its_step_and_joins_to_its_run(deploy, tmp_path):
    (job := tmp_path / "job.py").write_text("def main(session):\n    session.sql('select 41').collect()\n")
    shop = deploy(
        ORDERS,
        Transform("mart.weeks", WEEK, session={"query_tag": '{"team": "marts", "tier": 1}'}),
        Sql("it's", "select 42", session={"QUERY_TAG": "plain $$ 'text'\n"}),
        Python("job", job),
        session={"QUERY_TAG": '{"team": "sales"}'},
    )
    shop.load("orders.csv", "day\n2024-01-07\n")
    (run,) = shop.last_audit("run_id", None)
    own = {"mart.weeks": {"team": "marts", "tier": 1}, "it's": {"team": "sales", "tag": "plain $$ 'text'\n"}}
    counts = {}
    for sent in tags_by_session(shop):
        step = sent[0][0]["piste"]["step"]
        counts[step] = len(sent)
        for tag, text in sent:
            facts = tag.pop("piste")
            starts = re.match(
                r"CALL \S+RUN_STEP|SELECT .* AS CONTEXT FROM|select \* from table\(result_scan", text, re.S
            )
            assert facts.pop("run", None) == (None if starts or text == WEEK else run), text
            assert facts == {"stack": "shop/dev", "pipeline": "shop", "step": step}
            assert tag == own.get(step, {"team": "sales"})
    assert counts.keys() == {"gate", "raw.orders", "mart.weeks", "it's", "job", "finalizer"}
    (query,) = [sql for sql in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S) if "query_tag" in sql]
    assert {step: count for id, step, count, _ in shop.sql(query) if id == run} == counts


def test_only_a_parameter_that_can_change_a_result_makes_a_step_run_again(deploy, sql):
    def steps(**session):
        kept = Transform("mart.kept", WEEK, write=Append(), session=session)
        return Transform("mart.weeks", WEEK, session=session), kept

    sql("create schema raw")
    sql("create table raw.orders as select '2024-01-07'::date as day")
    assert deploy(*steps()).run().error is None
    shop = deploy(*steps(QUERY_TAG="x", STATEMENT_TIMEOUT_IN_SECONDS=60), session={"LOCK_TIMEOUT": 9})
    assert shop.run().outcomes["mart.weeks"] == "skipped"
    assert (str(shop.rows("mart.weeks")[0][0]), list(shop.status().old_logic)) == ("2024-01-01", [])
    shop = deploy(*steps(WEEK_START=7))
    assert shop.run().outcomes["mart.weeks"] == "succeeded"
    assert (str(shop.rows("mart.weeks")[0][0]), list(shop.status().old_logic)) == ("2024-01-07", ["mart.kept"])


def test_a_pipelines_time_limits_spare_its_gate_and_finalizer():
    session = {"STATEMENT_TIMEOUT_IN_SECONDS": 5, "WEEK_START": 1}
    steps = [Sql("a", "select 1"), Sql("b", "select 1", session={"STATEMENT_TIMEOUT_IN_SECONDS": 9})]
    resources, _ = record(lambda: Pipeline("shop", database="D", steps=steps, session=session).handle)
    (tasks,) = [each.fields["tasks"] for each in resources if each.kind == "TaskGraph"]
    found = {name: [task.get("parameters", {}).get(key) for key in session] for name, task in tasks.items()}
    assert found == {"SHOP_GATE": [None, 1], "A": [5, 1], "B": [9, 1], "SHOP_FINALIZER": [None, 1]}


@pytest.mark.parametrize(
    ("session", "words"),
    [
        ({"autocommit": False}, "AUTOCOMMIT cannot be set, since a step commits"),
        ({"TIMEZONE": "UTC"}, "pass timezone= to the Pipeline"),
        ({"DATE_INPUT_FORMAT": "DD.MM.YYYY"}, "give the format or the type in your SQL"),
        ({"WEEK_STAR": 1}, "'WEEK_STAR' is not a parameter.*WEEK_START"),
        ({"WEEK_START": True}, "WEEK_START is True; use a whole number from 0 to 7"),
        ({"USE_CACHED_RESULT": "no"}, "use True or False"),
        ({"week_start": 1, "WEEK_START": 2}, "twice"),
        ({"QUERY_TAG": '{"piste": 1}'}, "which Piste fills"),
        ({"QUERY_TAG": "x" * 1_950}, "over Snowflake's 2,000 characters"),
    ],
)
def test_bad_session_parameters_are_refused(session, words):
    with pytest.raises(DeclarationError, match=words):
        record(lambda: Pipeline("shop", database="D", steps=[Sql("a", "select 1", session=session)]).handle)


def test_steps_are_ranked_and_only_a_lasting_slowdown_is_pointed_out(deploy):
    shop = deploy(Sql("a", "select 1"))
    times = {  # the latest run comes last
        "slowed": [10] * 10 + [40, None, 41, None, None, 9, 39, 40],
        "spike": [10] * 13 + [300, 300],
        "varies": [5, 60, 5, 5, 60, 5, 5, 60, 5, 5, 60, 60, 5, 60, 5],
        "quick": [1] * 10 + [3] * 5,
        "new": [1, 1, 20, 20, 20, 20],
        "failing": [10] * 10 + [-50] * 5,
    }
    rows = [
        (
            f"r{place}",
            step,
            "skipped" if not took else "failed" if took < 0 else "succeeded",
            99 - place,
            abs(took or 0),
        )
        for step, each in times.items()
        for place, took in enumerate(each)
    ]
    rows.append(("old", "spike", "succeeded", 24 * 31, 9_000))
    start = "dateadd(hour, -column4, current_timestamp())"
    shop.sql(
        f"insert into {shop.handle.layout.name('AUDIT')} (run_id, kind, step, outcome, started_at, ended_at) select "
        f"column1, 'transform', column2, column3, {start}, dateadd(second, column5, {start}) "
        f"from values {', '.join(map(repr, rows))}"
    )
    ranked = shop.step_times()
    assert [(each.name, each.runs, each.seconds) for each in ranked] == [
        *(("spike", 15, 730), ("varies", 15, 405), ("failing", 15, 350)),
        *(("slowed", 15, 269), ("new", 6, 82), ("quick", 15, 25)),
    ]
    assert [(each.name, each.earlier, each.lately) for each in ranked if each.slowed] == [("slowed", 10, 40)]
    assert (shop.step_times(days=40)[0].seconds, shop.step_times(days=1)) == (9_730, [])


def test_state_has_a_tag_for_the_graph_and_for_each_step_that_has_its_own(settings, database, account):
    steps = [Sql("a", "select 1"), Sql("b", "select 1", session={"QUERY_TAG": "own"})]
    resources, _ = record(lambda: Pipeline("shop", database=database, warehouse=account.warehouse, steps=steps).handle)
    (tasks,) = [each.fields["tasks"] for each in resources if each.kind == "TaskGraph"]
    assert [name for name, task in tasks.items() if "QUERY_TAG" in task.get("parameters", {})] == ["B"]
    stack = RecordedStack(settings, database)
    stack.up(*resources)
    stack.assert_settled(*resources)
