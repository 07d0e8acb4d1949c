"""Values are withheld however code gets at a table with a policy, and are shown where it cannot have."""

import pytest

from piste import Column, Ending, Load, Python, Returned, Sql, Transform, View
from piste.client.statements import rows_of
from piste.contract.policy_sources import protected_source
from piste.runtime import policy_search
from piste.runtime.policy_search import PolicySearch
from piste.runtime.steps import python_entry
from piste.sql import reach
from tests.runtime.test_secrecy import SECRET, kept, leaks
from tests.support.in_process import Runner

pytestmark = pytest.mark.own_account  # a policy anywhere in the account may count

COMPUTED = "begin let t string := 'public.' || 'x'; execute immediate 'select v from ' || t; end"


def procedure(name, body, rights="caller", language="sql"):
    return f"create procedure {name}() returns string language {language} execute as {rights} as $${body}$$"


def reading(table):
    return f"begin return (select max(v) from {table}); end"


@pytest.fixture
def tables(sql):
    sql(f"create table theirs as select '{SECRET}' as v")
    sql("create table plain as select 'open' as v")
    sql("create masking policy p as (v string) returns string -> v")
    sql("alter table theirs modify column v set masking policy p")


@pytest.fixture
def finds(role, connect, database):
    """Searches as a role that has no privilege on any policy."""
    reader = role("reader")
    connection = connect(role=reader.name)
    connection.cursor().execute("use secondary roles none")

    def query(text):
        finds.sent.append(text)
        return rows_of(connection, text)

    def finds(code, value=None):
        finds.sent = []
        return bool(PolicySearch(query, (database, "PUBLIC"), [], [code]).finds(value))

    finds.role, finds.query = reader, query
    return finds


def test_code_is_followed_through_views_functions_and_procedures(tables, sql, finds, database, monkeypatch):
    for name in ("theirs", "plain"):
        sql(f"create function of_{name}() returns string as 'select max(v) from {name}'")
        sql(f"create view by_{name} as select of_{name}() as v")
        sql(procedure(f"read_{name}", reading(name)))
        sql(f"create view shadowed_{name} as with {name} as (select * from {name}) select v from {name}")
        sql(procedure(f"call_{name}", f"begin call read_{name}(); call call_{name}(); end"))
    sql("create view listed as with c (v) as (select v from plain) select v from c")
    sql("create view listed_too as select soundex(v)::varchar(4) as v from (select v from listed) u (v)")
    sql(procedure("transform", reading("theirs")))
    sql("create table unseen as select 'x' as v")
    sql("create function of_unseen() returns string as 'select max(v) from unseen'")
    sql("create secure function closed() returns string as 'select max(v) from plain'")
    sql(procedure("owners", reading("plain"), rights="owner"))
    for grant in ("select on table theirs", "select on table plain", "select on all views in schema public"):
        sql(f"grant {grant} to role {finds.role}")
    for kind in ("functions", "procedures"):
        sql(f"grant usage on all {kind} in schema public to role {finds.role}")

    ways = [
        "select of_{}()",
        "select v from by_{}",
        "select v from shadowed_{}",
        "select 1 from plain, listed_too, {}",
        "call public.call_{}()",
        "select * from table(read_{}())",
        "select v from identifier('{}')",
        "execute immediate 'select ''a'', v from {}'",
    ]
    assert [way for way in ways if not finds(way.format("theirs"))] == []
    assert [way for way in ways if finds(way.format("plain"))] == []
    assert [code for code in ("select of_unseen()", "select closed()", "call owners()") if not finds(code)] == []
    assert [code for code in ("call missing()", "call no.such.thing()", "select * from listed") if finds(code)] == []
    assert finds("call transform()")  # though a function of Snowflake's has that name
    sql("create function of_none() returns int as 'select 1 from dual'")
    sql(f"grant usage on function of_none() to role {finds.role}")
    assert not finds("select of_none()")
    assert (finds("select max(1), dateadd(day, 1, current_date())"), finds.sent) == (False, [])

    schema = (database, "PUBLIC")
    sql(f"revoke usage on function of_plain() from role {finds.role}")
    assert finds("select v from by_plain")
    assert protected_source(finds.query, "select v from by_plain", schema) == (*schema, "OF_PLAIN")
    monkeypatch.setattr(reach, "FUNCTIONS", ())  # as for one that Snowflake has added since
    assert not finds("select v from listed_too")


def test_computed_names_count_any_policy_in_sight_and_nothing_else(tables, sql, finds, database, monkeypatch):
    sql(procedure("script", "snowflake.execute({sqlText: 'select 1'}); return 'Done'", language="javascript"))
    sql("create view outlet as select v from theirs")
    sql("create tag cost")
    sql("alter table plain set tag cost = 'sales'")
    for grant in ("select on table plain", "usage on procedure script()", "select on view outlet"):
        sql(f"grant {grant} to role {finds.role}")
    ways = [
        COMPUTED,
        "call script()",
        "select v from identifier($t)",
        "use schema other",
        "with p as procedure () returns string as $$ begin return 1; end $$ call p()",
    ]
    assert [way for way in ways if finds(way)] == []
    assert finds(COMPUTED.replace("'x'", "'outlet'"))
    with monkeypatch.context() as patch:
        patch.setattr(policy_search, "MAX_TAGGED", 0)
        assert finds(COMPUTED)
    sql("alter tag cost set masking policy p")
    assert finds(COMPUTED)
    sql("alter table plain unset tag cost")

    for statement in (
        "create database far",
        f"create table far.public.t (v string with masking policy {database}.public.p)",
        *(f"grant {each} to role {finds.role}" for each in ("usage on database far", "usage on schema far.public")),
        f"grant select on table far.public.t to role {finds.role}",
    ):
        sql(statement)
    assert [way for way in ways if not finds(way)] == []
    assert (finds("call script()", "Done"), len(finds.sent)) == (False, 1)
    assert finds("call script()", SECRET)
    sql("drop database far")  # whose table keeps the policy from being dropped

    pieced = COMPUTED.replace("'x'", "'out' || 'let'")
    assert not finds(pieced)
    finds.query(pieced)
    assert finds(pieced)


@pytest.mark.parametrize(
    "query",
    [
        "select nth_value(v, 2) from first over (order by v), v from t",
        "select cast(v as character varying(9)), model!predict(v) from t unpivot include nulls (v for k in (a, b))",
        "select use, call from t where execute",
    ],
)
def test_a_keyword_or_a_column_is_taken_for_no_table_routine_or_computed_name(query):
    assert reach.reach_of(query) == reach.Reach(tables={("T",)})


def test_python_tells_the_names_that_it_binds_and_no_other_value():
    sent = python_entry._with_names("copy into identifier(?) (a) from (select ? from table( ? ))", ["a.t", SECRET, "u"])
    assert sent == "copy into identifier('a.t') (a) from (select ? from table('u'))"
    history = {"01-a": "show tables", "01-b": "select * from table(RESULT_SCAN('01-a'))", "01-c": "from identifier(?)"}
    assert not any(reach.reach_of(each).is_computed for each in python_entry._to_follow([sent], history))
    assert reach.reach_of(*python_entry._to_follow(["select * from table(RESULT_SCAN('02'))"], {})).is_computed


def test_no_step_copies_what_it_reaches_by_a_lookup_a_procedure_or_a_computed_name(tables, sql, deploy, connect):
    sql("alter table theirs add column n int")
    sql("create function of_theirs(k string) returns string as 'select max(v) from theirs'")
    for name, body, language in (
        ("theirs_by", reading("public.theirs"), "sql"),
        ("plain_by", reading("public.plain"), "sql"),
        ("script", "return 'x'", "javascript"),
    ):
        sql(procedure(name, body, language=language))
        # The local account selects from no procedure, so a function of its name gives the rows.
        sql(f"create function {name}() returns table (w string) as 'select v from plain'")

    def load(name, expression, x="string"):
        columns = {"v": "string", "x": x, "y": "string"}
        return Load(f"raw.{name}", files=f"{name}.csv", columns=columns, computed={"x": expression, "y": "upper(v)"})

    stopped = [
        load("queried", "(select max(t.v) from public.theirs t)"),
        load("bare", "(select max(v) from theirs)"),
        load("called", "public.of_theirs(v)"),
        Transform("mart.procedure", "select w as x from table(public.theirs_by())"),
        Transform("mart.named", "select v as x from identifier(:table)"),
    ]
    allowed = [
        load("unmasked", "(select max(n) from public.theirs)"),
        load("declared", "public.of_theirs(v)", Column("string", mask=False)),
        Transform("mart.plain", "select w as x from table(public.plain_by())"),
        Transform("mart.other", "select n as x from identifier(:table)"),
        Transform("mart.open", "select w as x from table(public.script())", row_access=False),
    ]
    steps = [*stopped, *allowed, Transform("mart.script", "select w as x from table(public.script())")]
    drawn = {"drawn": "(select max(w) from table(public.plain_by()))", "n": "(select count(*) from public.theirs)"}
    shop = deploy(*steps, parameters={"table": "public.theirs"}, run_values=drawn)
    shop.put({step.files[0]: "v\na\n" for step in steps if isinstance(step, Load)})
    errors = Runner(shop, connect).run(*(step.name for step in steps))
    assert "PUBLIC.SCRIPT computes names" in errors.pop("mart.script")
    assert [error for error in errors.values() if "since X may come from" not in error] == []
    assert list(errors) == [step.name for step in stopped]
    assert (shop.rows("raw.called"), shop.rows("raw.declared")) == ([], [("a", SECRET, "A")])


def test_no_step_tells_what_it_reached_by_a_call_or_a_computed_name(tables, sql, deploy, connect, database, tmp_path):
    sql(procedure("read_theirs", reading("public.theirs")))
    sql(procedure("read_plain", reading("public.plain")))
    sql("create function of_theirs() returns string as 'select max(v) from theirs'")
    (module := tmp_path / "job.py").write_text(
        "def main(session, run):\n"
        "    value = session.sql('select v from identifier(?)', ['public.' + run['source']]).collect()[0][0]\n"
        "    return int(value) if run['fails'] else value\n"
    )
    named = "set name = (select v from public.theirs); select * from identifier($name)"
    steps = [
        Sql("calls", "call public.read_theirs()"),
        Sql("open", "call public.read_plain()"),
        Sql("casts", "select public.of_theirs()::int"),
        Sql("names", named),
        Python("job", module),
        Sql("given", "select v from identifier(:table)"),
        counts := Sql("counts", "select count(*) from public.theirs"),
        Sql("follows", "select true", when=Returned(counts, above=0)),
    ]
    sql("create function rows_of_theirs() returns table (w string) as 'select v from theirs'")
    sql("create function size_of_theirs() returns int as 'select count(*) from theirs'")
    copies = [
        Transform("mart.scalar", "select of_theirs() as x"),
        Transform("mart.tabular", "select w as x from table(public.rows_of_theirs())"),
        View("mart.shown", "select public.of_theirs() as x"),
        Transform("mart.viewed", "select x from mart.shown"),
        Transform("mart.sized", "select public.size_of_theirs() as x"),
        Transform("mart.allowed", "select public.of_theirs() as x", columns={"x": Column(mask=False)}),
    ]
    ending = Ending("end", on_success="select v::int from public.theirs", of="open")

    def run(source, fails, drawn="(select count(*) from public.theirs)"):
        parameters = {"source": source, "fails": fails, "table": "public.plain"}
        shop = deploy(*steps, *copies, endings=ending, parameters=parameters, run_values={"drawn": drawn})
        return shop, Runner(shop, connect).run

    shop, tasks = run("theirs", fails=False)
    errors = tasks(*(step.name for step in steps + copies), "finalizer")
    stopped = {step.name for step in copies if "X may come from" in errors.get(step.name, "")}
    assert stopped == {step.name for step in copies} & errors.keys() == {"mart.scalar", "mart.tabular", "mart.viewed"}
    assert f"as a policy protects {database}.PUBLIC.THEIRS" in errors["casts"]
    assert [name for name in ("casts", "names") if "withheld" not in errors[name]] == []
    assert "withheld" in shop.last_audit("error", "end")[0]
    values = [
        shop.last_audit("details:value::varchar", name)[0] for name in ("calls", "open", "job", "given", "follows")
    ]
    assert values == ["[withheld]", "open", "[withheld]", "open", "true"]
    errors |= run("theirs", fails=True)[1]("job", "finalizer")
    assert "ValueError (job.py, line 3); the message is withheld" in errors["job"]
    errors |= run("theirs", fails=True, drawn="of_theirs()")[1]()
    assert f"run value 'drawn', as it reads {database}.PUBLIC.THEIRS" in errors["gate"]
    assert leaks(kept(shop, ["AUDIT", "POSITIONS"]) | errors) == []
    assert "'open'" in run("plain", fails=True)[1]("job", "finalizer")["job"]
