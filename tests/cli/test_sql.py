"""`piste sql`, and how commands fail."""

import csv
import io
import json
import socket
import sys
from decimal import Decimal

import pytest

from piste.cli.sql import Format, bound, run_and_print
from piste.client import ClientError
from piste.client.statements import use_warehouse
from tests.support.pulumi_project import Project, run_command


@pytest.fixture
def shell(account, database, tmp_path):
    return Project(tmp_path, account, database, warm=True)


@pytest.fixture
def printed(connect, capsys):
    def printed(query, output):
        run_and_print(connect(), query, output)
        return capsys.readouterr()

    return printed


def test_json_keeps_numbers_exact_and_nested_values_nested(printed):
    query = """select 12345678901234567890123456789.123456789::number(38,9) as exact, 7 as whole, 0.5::float as half,
        'nan'::float as odd, true as yes, null as nothing, '2026-01-10'::date as day, 'é "q"' as "Mixed",
        '2026-01-10 08:30:00'::timestamp_ntz as moment, parse_json('{"a": [1.5, "x  y", null]}') as nested"""
    assert json.loads(printed(query, Format.JSON).out, parse_float=Decimal) == [
        {
            "EXACT": Decimal("12345678901234567890123456789.123456789"),
            "WHOLE": 7,
            "HALF": Decimal("0.5"),
            "ODD": "NaN",
            "YES": True,
            "NOTHING": None,
            "DAY": "2026-01-10",
            "Mixed": 'é "q"',
            "MOMENT": "2026-01-10T08:30:00",
            "NESTED": {"a": [Decimal("1.5"), "x  y", None]},
        }
    ]


def test_a_script_may_put_and_get_files(printed, tmp_path):
    (tmp_path / "a.csv").write_text("7\n")
    script = f"""
        create stage s; begin create table t (n int); insert into t values (1); end;
        -- a comment; with a semicolon
        put file://{tmp_path}/*.csv @s; get @s file://{tmp_path};
        copy into t from @s; select sum(n) as total from t; -- the end
    """
    assert json.loads(printed(script, Format.JSON).out) == [{"TOTAL": 8}]
    assert (tmp_path / "a.csv.gz").exists()


def test_json_of_no_rows_is_an_empty_list(printed):
    assert json.loads(printed("select 1 as a where false", Format.JSON).out) == []


def test_json_refuses_to_drop_a_column(printed):
    with pytest.raises(ClientError, match="two columns called A"):
        printed("select 1 as a, 2 as a", Format.JSON)


def test_text_is_neither_markup_nor_control_codes(printed):
    out = printed("""select '[bold]a[/x] :smile: ' || chr(27) || '[2J' as "[red]name" """, Format.TABLE).out
    assert "[red]name" in out
    assert r"[bold]a[/x] :smile: \x1b[2J" in out


def test_a_long_table_says_that_it_is_cut(printed):
    values = ", ".join(f"({number})" for number in range(1200))
    out, err = printed(f"select * from values {values}", Format.TABLE)
    assert len(out.splitlines()) == 1002
    assert "first 1,000 of 1,200 rows" in err


def test_reads_standard_input_in_the_shells_database(shell):
    done = shell.piste("sql", "-", "--format", "json", input="select current_database() as name;\n")
    assert json.loads(done.stdout) == [{"NAME": shell.database}]


def test_a_failed_statement_shows_the_reason(shell):
    done = shell.piste("sql", "select * from public.nowhere", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "NOWHERE' does not exist" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.local_only
def test_an_unreachable_account_gives_one_line(shell):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        shell.env["SNOWFLAKE_PORT"] = port = str(closed.getsockname()[1])
        done = shell.piste("sql", "select 1", check=False)
    (line,) = done.output.splitlines()
    assert done.returncode == 1
    assert line.startswith(f"error: cannot reach Snowflake at 127.0.0.1:{port}")


def test_help_imports_neither_the_connector_nor_pulumi(tmp_path):
    command = [sys.executable, "-X", "importtime", "-c", "from piste.cli.main import main; main()", "--help"]
    done = run_command(command, cwd=tmp_path, env=None)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"snowflake", "pulumi", "duckdb", "sqlglot", "rattler"}
    assert all(name in done.stdout for name in ("demo", "init", "local", "put", "run", "sql"))


@pytest.mark.pulumi
def test_a_project_without_a_selected_stack_says_what_to_do(shell):
    done = shell.piste("run", "shop", check=False)
    assert (done.returncode, done.output) == (
        1,
        "error: no stack is selected; run `pulumi stack select`, or pass --stack\n",
    )


def test_a_script_shows_each_result_as_a_table_and_the_last_as_json(printed):
    script = "select 'first' a; select 'second' b;"
    assert {"first", "second"} <= set(printed(script, Format.TABLE).out.split())
    assert json.loads(printed(script, Format.JSON).out) == [{"B": "second"}]


def test_a_failed_script_names_its_statement_and_blames_no_javascript(printed):
    with pytest.raises(ClientError, match=r'^the script stopped at "select 1 / 0".*: Division by zero$'):
        printed("select 1; select 1 / 0; select 2", Format.TABLE)


@pytest.mark.local_only
def test_a_session_without_a_warehouse_takes_its_roles_smallest(sql, connect, database):
    def warehouse():
        connection = connect(role=database, warehouse=None)
        connection.cursor().execute("use secondary roles none")
        use_warehouse(connection)
        return connection.warehouse

    sql(f"create role {database}")
    sql(f"grant role {database} to role sysadmin")
    found = [warehouse()]
    for name, size in ((f"{database}_A", "large"), (f"{database}_B", "small")):
        sql(f"create warehouse {name} warehouse_size = {size}")
        sql(f"grant usage on warehouse {name} to role {database}")
        found.append(warehouse())
    assert found == [None, f"{database}_A", f"{database}_B"]


def test_a_query_may_begin_with_a_comment(shell):
    assert json.loads(shell.piste("sql", "-- why\nselect 1 n", "--format", "json").stdout) == [{"N": 1}]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(printed):
    query = r"""select '=1+1' "=a", '+1' b, '-1+1' c, '@x' d, '\t=1' e, ' =1' f, -5 g, -0.5::float h, '-7' i, null j,
        'a,"b"\nc' k, parse_json('[1, 2]') l"""
    header, row = csv.reader(io.StringIO(printed(query, Format.CSV).out, newline=""))
    assert header == ["'=a", *"BCDEFGHIJKL"]
    assert row == ["'=1+1", "'+1", "'-1+1", "'@x", "'\t=1", "' =1", "-5", "-0.5", "-7", "", 'a,"b"\nc', "[1,2]"]


def test_parameters_are_bound_and_percent_signs_stay(shell):
    query = "select %(s)s s, %(n)s + 1 n, dayofyear(%(d)s) d, '100% %(s)s' p, 7 % 4 m"
    given = ["--param", "s=it's = \\ é", "--param", "n:int=-3", "--param", "d:date=2026-02-01"]
    done = shell.piste("sql", query, *given, "--format", "csv")
    assert done.stdout.splitlines() == ["S,N,D,P,M", "it's = \\ é,-2,32,100% %(s)s,3"]


def test_sql_without_placeholders_is_sent_as_written():
    text = "select '%(a)s', 7 % 4 where x like 'a%%' -- %(b)s\n;"
    assert bound(text, []) == (text, [])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no value for 'a'; pass --param a=VALUE"),
        (["a=1", "b=2"], "does not use 'b'"),
        (["a=1", "a=2"], "a is given twice"),
        (["a"], "takes name=value"),
        (["a:whole=1"], "use one of str, int"),
        (["a:int=1.5"], "a must be int, such as 42, got '1.5'"),
        (["a:bool=maybe"], "a must be bool"),
        (["a:decimal=x"], "a must be decimal"),
    ],
)
def test_a_wrong_parameter_is_named(given, message):
    with pytest.raises(ClientError, match=message):
        bound("select %(a)s", given)
