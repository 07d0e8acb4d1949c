"""One value is driven through each way of failing, and is then looked for in all that Piste keeps or shows."""

import re

import pytest

from piste import (
    AcceptedValues,
    Column,
    Csv,
    DeclarationError,
    Email,
    Ending,
    Json,
    Load,
    NoRows,
    Pipeline,
    Python,
    Returned,
    Sql,
    Transform,
    Unique,
    Upsert,
)
from piste.client import ClientError
from piste.local.core.notification_log import recorded_messages
from tests.support.in_process import Runner
from tests.support.pipelines import RecordedStack, record

SECRET = "zq7secret"
QUERY = r"\(query ([0-9a-f-]{36})\)"
OWN_TABLES = ("AUDIT", "POSITIONS", "FILES", "REJECTS", "DELETES")


@pytest.fixture
def masked(sql, database):
    """A column whose mask hides nothing from the tests' role."""
    sql("create masking policy public.hide as (v string) returns string -> iff(current_role() = 'X', '*', v)")
    return Column("string", mask=f"{database}.public.hide")


def kept(shop, tables=OWN_TABLES):
    found = {table: shop.rows(f"(select to_json(object_construct(*)) from piste_shop.{table})") for table in tables}
    history = "select * from table(information_schema.task_history(result_limit => 10000))"
    return found | {"task history": shop.sql(history)}


def leaks(places):
    return [place for place, held in places.items() if SECRET in str(held).lower()]


@pytest.mark.own_account
def test_a_masked_value_is_in_nothing_that_piste_keeps_or_shows(account, deploy, masked, cli, sql, tmp_path):
    def load(name, **options):
        return Load(f"raw.{name}", files=f"{name}*", columns={"id": "int", "email": masked}, **options)

    module = tmp_path / "job.py"
    module.write_text("def main(session):\n    raise KeyError(session.sql('select email from raw.good').collect())\n")
    cast = "select email::int from raw.good"
    renamed = NoRows("renamed", "select upper(email) as innocent from raw.good")
    twice = "select email, n from raw.good, (select 1 as n union all select 2)"
    sql("create table public.short (v varchar(2))")
    sql("create notification integration piste_email type = email enabled = true")
    shop = deploy(
        load("good", expect=AcceptedValues("email", ["a"], warn=True)),
        load("bad", expect=Unique("email")),
        load("tolerant", tolerate=5),
        load("json", format=Json(), tolerate=5),
        load("headless", format=Csv(header=False)),
        load("deletes", write=Upsert("email", timestamp="id", delete_when="id = 2")),
        Transform("mart.checked", "select id from raw.good", expect=renamed),
        Transform("mart.conflict", twice, write=Upsert("email")),
        Transform(
            "mart.hook", "select id from raw.good", post_sql="insert into public.short select email from raw.good"
        ),
        Sql("cast", cast, after="raw.good"),
        Sql("block", "begin let v string := (select email from raw.good); execute immediate :v; end", after="raw.good"),
        Sql("typo", "with g as (select emial from raw.good) select * from g", after="raw.good"),
        Sql("returns", "select email from raw.good", after="raw.good"),
        told := Sql("told", "select email from raw.good", after="raw.good"),
        Sql("listens", "select 1", when=Returned(told, above=1)),
        counted := Sql("counted", "select count(*) from raw.good", after="raw.good"),
        Sql("follows", "select true", when=Returned(counted, equals="1")),
        Python("job", module, after="raw.good"),
        Sql("open", "select 'plain'::int"),
        endings=Ending("end", on_failure=cast),
        notify=Email("oncall@example.com"),
    )
    records = "".join(f'{{"id": 1, "email": "a", "{SECRET}": 1}}\n' for _ in range(3))
    files = {
        "good.csv": f"id,email\n1,{SECRET}\n",
        "bad_shifted.csv": f"id,email\n{SECRET},1\n",
        "bad_repeated.csv": f"id,email\n1,{SECRET}\n2,{SECRET}\n",
        "bad_no_header.csv": f"1,{SECRET}\n",
        "bad_half_header.csv": f"id,{SECRET}\n",
        "bad_late_header.csv": f"1,{SECRET}\nid,email\n",
        "bad_bytes.csv": f"id,email\n1,{SECRET}".encode() + b"\xff\n",
        "tolerant.csv": f"id,email\n1,a\n{SECRET},b\n",
        "json.json": records + f'{{"id": 2, "email": "{SECRET}\n',
        "json_broken.json": f'[\n{{"email": {SECRET}}}\n]',
        "headless.csv": f'1,"a"{SECRET}\n',
        "deletes.csv": f"id,email\n2,{SECRET}\n",
    }
    shop.put(files)
    result = shop.start().result()
    assert shop.rows("raw.good") == [(1, SECRET)]

    piste, shown = cli(shop), {}
    commands = [f"{command} shop --format {form}" for command in ("status", "history") for form in ("text", "json")]
    commands += [f"history shop --run {result.id}", *(f"graph shop --format {form}" for form in ("json", "html"))]
    for command in commands:
        shown[command] = piste(command)
        assert "mart.checked" in shown[command].out
    shown["notifications"] = recorded_messages(account.engine)
    assert "failed" in str(shown["notifications"])
    assert leaks(kept(shop) | shown | {"result": result}) == []

    errors = {step.name: step.error for step in result.steps if step.error}
    why = "withheld, as this data is protected"
    assert re.fullmatch(f"a value is not a number; the message is {why} {QUERY}", errors["cast"])
    assert re.fullmatch(rf"KeyError \(job.py, line 2\); the message is {why} {QUERY}", errors["job"])
    assert "post_sql" in errors["mart.hook"] and "a value is too long" in errors["mart.hook"]
    assert "failed once" in errors["mart.conflict"] and why in errors["block"]
    assert re.fullmatch(f"when=: a value is not a number; the message is {why} {QUERY}", errors["listens"])
    assert [step.returned for step in result.steps if step.name == "follows"] == ["true"]
    assert "invalid identifier 'EMIAL'" in errors["typo"] and "'plain'" in errors["open"]
    assert why in shop.last_audit("error", "end")[0]
    assert re.search(f"renamed.* failed once; the rows are {why} {QUERY}", errors["mart.checked"])
    reasons = shop.reasons()
    assert set(reasons) == {name for name in files if name.startswith(("bad", "headless", "json_"))}
    assert reasons["bad_shifted.csv"].startswith("line 2, column ID: [withheld] is not a NUMBER")
    assert "not UTF-8" in reasons["bad_bytes.csv"]
    assert shop.rows("(select file, line, column_name from piste_shop.rejects)") == [
        ("json.json", 4, None),
        ("tolerant.csv", 3, "ID"),
    ]


@pytest.mark.parametrize(
    ("policy", "attach"),
    [
        ("masking policy public.p as (v string) returns string -> v", "modify column v set masking policy public.p"),
        ("row access policy public.p as (v string) returns boolean -> true", "add row access policy public.p on (v)"),
    ],
)
def test_a_policy_that_someone_else_attached_counts_too(deploy, sql, policy, attach, tmp_path):
    sql(f"create table public.theirs as select '{SECRET}' as v")
    sql(f"create {policy}")
    sql(f"alter table public.theirs {attach}")
    sql("create view public.shown as select v from public.theirs")
    anyones = {"columns": {"n": Column(mask=False)}, "row_access": False}
    sql("create table public.plain as select 'open' as v")
    (returns := tmp_path / "returns.py").write_text("def main(s):\n    return s.table('public.shown').first()[0]\n")
    (raises := tmp_path / "raises.py").write_text(
        "def main(s):\n    int(s.sql('select v from public.theirs').first()[0])\n"
    )
    shop = deploy(
        Sql("returns", "select v from public.shown"),
        Sql("plain", "select v from public.plain"),
        Python("python_returns", returns),
        Python("python_raises", raises),
        Transform("mart.cast", "select v::int as n from public.shown", **anyones),
        Transform("mart.checked", "select 1 as n", expect=NoRows("none", "select v from public.theirs")),
    )
    steps = shop.start().result().steps
    assert {step.name for step in steps if "withheld" in (step.error or "")} == {
        "mart.cast",
        "mart.checked",
        "python_raises",
    }
    values = {step.name: step.returned for step in steps if step.returned}
    assert values == {"returns": "[withheld]", "python_returns": "[withheld]", "plain": "open"}
    assert leaks(kept(shop, ["AUDIT", "POSITIONS"])) == []


def test_deletes_of_a_masked_key_are_remembered_as_digests_from_before_the_mask_until_after_it(deploy, connect, masked):
    write = Upsert(["email", "n"], timestamp="at", delete_when="v = 'gone'")

    def send(column, rows, number="int"):
        columns = {"email": column, "n": number, "at": "int", "v": "string"}
        shop = deploy(Load("raw.a", files="*.csv", columns=columns, write=write))
        shop.put("rows.csv", "email,n,at,v\n" + rows.replace(" ", "\n"))
        assert Runner(shop, connect).run("raw.a") == {}
        return shop

    send("string", f"{SECRET},10,5,gone kept,1,1,a", "number(9,0)")
    shop = send(masked, f"{SECRET},10,4,old {SECRET}2,10,5,gone back,1,5,gone", "number(9,0)")
    assert leaks(kept(shop, ["DELETES"])) == []
    shop = send("string", f"{SECRET},10,3,old {SECRET}2,10,4,old back,1,6,new", "number(12,2)")
    assert shop.rows("(select email from raw.a)") == [("back",), ("kept",)]

    columns = {"email": "string", "n": "float", "at": "int", "v": "string"}
    shop = deploy(Load("raw.a", files="*.csv", columns=columns, write=write, allow_data_loss=True))
    shop.put("late.csv", f"email,n,at,v\n{SECRET},10,3,old\n")
    assert (
        "digests of VARCHAR, NUMBER, which no key of VARCHAR, FLOAT would match"
        in Runner(shop, connect).run("raw.a")["raw.a"]
    )


def test_a_deploy_that_masks_a_column_says_how_to_clear_what_earlier_runs_kept(
    deploy, masked, settings, database, account, monkeypatch
):
    stack = RecordedStack(settings, database)
    monkeypatch.setattr("tests.support.pipelines.RecordedStack", lambda *_: stack)

    def warnings(email, **values):
        load = Load("raw.a", files="*.csv", columns={"id": "int", "email": email}, expect=Unique("email"))
        shop = deploy(load, run_values={"batch": "7", **values})
        return shop, [warning for warning in stack.warnings if "earlier runs may quote" in warning]

    shop, _ = warnings("string", newest=f"'{SECRET}'")
    shop.put("a.csv", f"id,email\n1,{SECRET}\n2,{SECRET}\n")
    shop.run()
    assert leaks(kept(shop, ["AUDIT", "FILES"])) == ["AUDIT", "FILES", "task history"]
    shop, (warning,) = warnings(masked)
    for statement in re.findall("`(.*?)`", warning):
        shop.sql(statement)
    assert shop.rows("(select details:values:batch::int from piste_shop.audit where kind = 'run')") == [(7,)]
    shop.load("b.csv", "id,email\n1,a\n")
    assert leaks(kept(shop, ["AUDIT", "FILES", "POSITIONS"])) == ["task history"]
    assert warnings(masked)[1] == []


@pytest.mark.long
@pytest.mark.own_account  # other tests leave the value in the task history
def test_corrections_quote_no_masked_value_and_a_restore_needs_the_real_ones(deploy, masked, sql):
    def program(value):
        load = Load("raw.a", files="*.csv", columns={"id": "int", "email": masked})
        step = Transform("mart.a", f"select id, {value} as email from raw.a", write=Upsert("email"), columns=columns)
        return deploy(load, step)

    def told(correct):
        try:
            return str(correct())
        except ClientError as error:
            return str(error)

    columns = {"id": "int", "email": masked}
    shop = program("email")
    shop.load("1.csv", f"id,email\n1,{SECRET}\n2,{SECRET}2\n3,{SECRET}3\n")
    first = shop.history(1)[0].id
    shop = program("left(email, 9)")
    shown = {"plans": [shop.plan_rebuild("mart.a"), shop.plan_rebuild("raw.a"), shop.plan_restore(first)]}
    shown["rebuild"] = told(lambda: shop.rebuild("mart.a", allow_data_loss=True))
    assert "withheld" in shown["rebuild"]
    sql("alter masking policy public.hide set body -> '*'")
    shown["restore"] = told(lambda: shop.restore(first, allow_data_loss=True))
    assert "PUBLIC.HIDE hides values" in shown["restore"]
    assert len(shop.rows("raw.a")) == 3
    assert leaks(kept(shop, ["AUDIT", "POSITIONS"]) | shown) == []


def test_a_run_value_may_not_read_a_masked_column():
    def declare(expression):
        load = Load("raw.a", files="*.csv", columns={"id": "int", "email": Column("string", mask="d.s.hide")})
        record(lambda: Pipeline("shop", steps=[load], database="d", run_values={"last": expression}).handle)

    declare("(select max(id) + count(*) from raw.a)")
    for value in ("max(email)", "object_construct(*)", "$2"):
        with pytest.raises(DeclarationError, match=r"run value 'last' reads RAW.A.EMAIL, which is masked"):
            declare(f"(select {value} from raw.a)")
