"""Starlake projects in today's spelling and the older one."""

import fnmatch
import random
import re
from datetime import date, timedelta
from decimal import Decimal
from itertools import product

import pytest
import sqlfluff
from hypothesis import given, strategies as st

from piste import Ack, Append, Cron, DeclarationError, DeleteInsert, NoRows, Overwrite, OverwritePartition, Scd2, Upsert
from piste.importers import starlake
from piste.importers.starlake.loads import globs
from tests.importers.folders import problems_of, written

PROJECT = {
    "application.sl.yml": """
        version: 1
        application:
          connections: {snowflake: {options: {password: "{{NOT_SET}}"}}}
          schedulePresets: {new_year: "0 6 1 1 *"}
          timezone: Europe/Paris
        """,
    "env.sl.yml": 'env: {rate: 1, area: crm, source: "{{area}}.clients", root: "{{SL_ROOT}}"}',
    "env.PROD.sl.yml": "env: {rate: 2}",
    "types/types.sl.yml": r"""
        types:
          - {name: email, primitiveType: string, pattern: '[a-z]+@(?:[a-z]+\.)+org'}
          - {name: day, primitiveType: date, pattern: dd/MM/yyyy}
          - {name: euros, primitiveType: double, pattern: '.+', zone: fr_FR}
          - {name: unused, primitiveType: timestamp, pattern: epoch_milli}
        """,
    "expectations/own.j2": """
        {% macro at_most(column, limit) %}{{ count_where(column ~ ' > ' ~ limit) }};{% endmacro %}
        """,
    "macros/sql.j2": "{% macro count_where(test) %}select count(*) from SL_THIS where {{ test }}{% endmacro %}",
    "load/sales/_config.sl.yml": """
        load:
          rename: "{{area}}"
          metadata: {schedule: new_year, writeStrategy: {type: OVERWRITE}, directory: "{{root}}/in"}
        """,
    "load/sales/clients.sl.yml": """
        version: 1
        table:
          name: Clients
          pattern: "clients-.*.(csv|dsv)"
          metadata:
            nullValue: n/a
            writeStrategy: {type: UPSERT_BY_KEY_AND_TIMESTAMP, key: [id], timestamp: seen}
          attributes:
            - {name: Client No, rename: id, type: long, required: true}
            - {name: email, type: email, trim: BOTH}
            - {name: secret, ignore: true}
            - {name: seen, type: day}
            - {name: order, type: euros}
            - {name: next, type: long, script: id + 1}
            - {name: file, script: sl_input_file_name}
          expectations:
            - {expect: "own.at_most('id', 100)", failOnError: true}
        """,
    "load/sales/stock.sl.yml": """
        table:
          name: stock
          pattern: stock.txt
          metadata: {format: POSITION}
          attributes:
            - {name: item, trim: BOTH, position: {first: 0, last: 3}}
            - {name: price, type: decimal, position: {first: 4, last: 8}}
        """,
    "load/sales/carts.sl.yml": """
        table:
          name: carts
          pattern: carts.json
          metadata: {format: JSON}
          attributes:
            - name: lines
              array: true
              attributes: [{name: sku, required: true}, {name: by, type: email}]
        """,
    "transform/kpi/_config.sl.yml": """
        transform:
          default:
            writeStrategy: {type: OVERWRITE}
            postsql: ["update SL_THIS set total = total + 1"]
        """,
    "transform/kpi/spend.sql.j2": """
        select sum("ORDER") * {{ rate }} as total from ${source}
        where seen < '{{ sl_end_date }}' {% if rate == '2' %} and id > 0 {% endif %}
        """,
    "transform/kpi/spend.sl.yml": """
        task:
          taskTimeoutMs: 60000
          postsql: ["update kpi.spend set total = total * 10"]
          expectations: [{expect: "at_most('total', 0)"}]
        """,
}
HEADER = "Client No;email;secret;seen;order\n"


def table(extra="", metadata="", attribute="", name="t"):
    return f"""
        table:
          name: {name}
          pattern: {name}.csv
          attributes: [{{name: id}}, {{name: at, type: timestamp}}, {{name: note, {attribute}}}]
          metadata: {{{metadata}}}
          {extra}
        """


def test_a_project_runs(tmp_path, deploy):
    found = starlake.read(written(tmp_path / "Metadata", PROJECT, as_windows=True).parent, env="prod")
    assert found.options == {"trigger": Cron("0 6 1 1 *", "Europe/Paris")}
    assert found.steps[-1].timeout == timedelta(minutes=1)
    shop = deploy(*found.steps)
    clients = "1; a@b.org ;x;03/04/2020;1,5\n1;old@b.org;x;02/04/2020;9\n2;n/a;x;05/04/2020;2\nbad;;;;\n"
    shop.load({"clients-1.dsv": HEADER + clients, "stock.txt": "ab   1.25\n", "carts.json": '{"lines": [{"sku": 1}]}'})
    assert shop.rows("crm.clients") == [
        (1, "a@b.org", date(2020, 4, 3), 1.5, 2, "clients-1.dsv"),
        (2, None, date(2020, 4, 5), 2, 3, "clients-1.dsv"),
    ]
    assert shop.rows("crm.stock") == [("ab", Decimal("1.25"))]
    assert shop.rows("kpi.spend") == [((3.5 * 2 + 1) * 10,)]
    assert shop.sql("select line from piste_shop.rejects") == [(5,)]

    shop.put(
        {
            "clients-2.csv": HEADER + "101;a@b.org;x;03/04/2020;1\n",
            "clients-3.csv": HEADER + "3;nobody;x;03/04/2020;1\n4;a@b.org;x;03/04/2020;1\n",
            "carts.json": '{"lines": [{"sku": ""}]}\n{"lines": [{"sku": 2, "by": "nobody"}]}\n{"lines": []}',
        }
    )
    assert shop.run().error
    assert "own.at_most('id', 100)" in shop.reasons()["clients-2.csv"]
    assert ([row[0] for row in shop.rows("crm.clients")], shop.rows("crm.carts")) == ([1, 2, 4], [("[]",)])
    assert shop.rows("(select file, line, column_name from piste_shop.rejects where line < 5)") == [
        ("carts.json", 1, "LINES"),
        ("carts.json", 2, "LINES"),
        ("clients-3.csv", 2, "EMAIL"),
    ]


def test_the_checks_that_the_importer_writes_are_snowflake_sql(tmp_path):
    steps = starlake.read(written(tmp_path, PROJECT), only="sales").steps
    queries = [check.sql for step in steps for check in step.expect if isinstance(check, NoRows)]
    queries += [f"SELECT {rule}" for step in steps for rule in step.rules.values()]
    linter = sqlfluff.core.Linter(dialect="snowflake")
    assert [linter.parse_string(query).violations for query in queries] == [[], [], []]


def test_files_read_alike_in_any_case_and_with_any_line_ends(tmp_path):
    clean = starlake.read(written(tmp_path / "a", PROJECT))
    shouted = {name.upper(): text.replace("writeStrategy", "WRITESTRATEGY") for name, text in PROJECT.items()}
    assert starlake.read(written(tmp_path / "b", shouted, as_windows=True)) == clean


def test_the_caller_has_the_last_word_on_variables(tmp_path):
    project = written(tmp_path, PROJECT)
    for options, rate in (
        ({}, 1),
        ({"variables": {"SL_ENV": "PROD"}}, 2),
        ({"env": "PROD", "variables": {"rate": 3}}, 3),
    ):
        assert f"* {rate} as total from crm.clients" in starlake.read(project, **options).steps[-1].sql
    assert "did you mean 'prod'" in problems_of(starlake.read, project, env="prd")[0]


@pytest.mark.parametrize(
    ("metadata", "extra", "write"),
    [
        ("", "", Append()),
        ("write: overwrite", "", Overwrite(last_file=True)),
        ("write: APPEND", "merge: {key: [id]}", DeleteInsert("id")),
        ("", "merge: {key: [id], timestamp: at}", Upsert("id", timestamp="at")),
        (
            "sink: {dynamicPartitionOverwrite: true, partition: {attributes: [at]}}",
            "",
            OverwritePartition("at", last_file=True),
        ),
        (
            "writeStrategy: {type: OVERWRITE_BY_PARTITION}, sink: {partition: [at]}",
            "",
            OverwritePartition("at", last_file=True),
        ),
        ("writeStrategy: {type: UPSERT_BY_KEY, key: [ID], on: TARGET}", "", Upsert("id")),
        ("writeStrategy: {type: DELETE_THEN_INSERT, key: id}", "", DeleteInsert("id")),
        (
            "writeStrategy: {type: SCD2, key: [id], timestamp: at}",
            "",
            Scd2("id", timestamp="at", valid_from="sl_start_ts", valid_to="sl_end_ts"),
        ),
    ],
)
def test_write_strategies(tmp_path, metadata, extra, write):
    assert starlake.read(written(tmp_path, {"load/d/t.sl.yml": table(extra, metadata)})).steps[0].write == write


@pytest.mark.parametrize(
    ("application", "item", "warns"),
    [("", "", True), ("", "true", False), ("true", "", False), ("true", "false", True), ("false", "true", True)],
)
def test_when_an_expectation_only_warns(tmp_path, application, item, warns):
    files = {
        "application.sl.yml": f"application:\n  expectations:\n    failOnError: {application}",
        "expectations/a.j2": "{% macro fine() %}select 0{% endmacro %}",
        "load/d/t.sl.yml": table(f"expectations: [{{expect: fine(), failOnError: '{item}'}}]"),
    }
    assert starlake.read(written(tmp_path, files)).steps[0].expect[0].warn is warns


def test_a_dag_gives_the_zone_the_retries_and_what_a_load_waits_for(tmp_path):
    options = "{timezone: Asia/Tokyo, retries: 2, pre_load_strategy: ack, global_ack_file_path: '/in/{{ds}}.ok'}"
    files = {
        "dags/d.sl.yml": f"dag: {{options: {options}}}",
        "load/d/t.sl.yml": table("", "dagRef: d, schedule: weekly"),
    }
    found = starlake.read(written(tmp_path, files))
    assert found.options == {"trigger": Cron("0 0 * * 1", "Asia/Tokyo"), "retries": 2}
    assert found.steps[0].preload == Ack("*.ok")


def test_two_schedules_need_two_pipelines(tmp_path):
    files = {f"load/d/{name}.sl.yml": table("", f"schedule: {name}", name=name) for name in ("daily", "hourly")}
    (problem,) = problems_of(starlake.read, written(tmp_path, files))
    assert problem.startswith("load/d/hourly.sl.yml: table.metadata.schedule:") and "load/d/daily.sl.yml" in problem
    found = starlake.read(tmp_path, only="D.Hourly")
    assert ([step.name for step in found.steps], found.options) == (["d.hourly"], {"trigger": Cron("0 * * * *")})
    assert "did you mean 'd.daily'" in problems_of(starlake.read, tmp_path, only="d.dayly")[0]


def test_what_piste_cannot_honour_is_reported_together_and_can_be_named(tmp_path):
    files = {
        "application.sl.yml": "application: {udfs: my.Udfs}",
        "load/d/_config.sl.yml": "load: {metadata: {mode: STREAM}}",
        "load/d/t.sl.yml": table("rls: [{name: p}]", "seperator: ','", "privacy: AES"),
        "transform/k/v.sl.yml": "task: {sql: select 1 as n, sink: {materializedView: VIEW}}",
        "transform/k/spark.py": "",
    }
    found = problems_of(starlake.read, written(tmp_path, files))
    places = [":".join(line.split(": ")[:2]) for line in found]
    assert sorted(places) == [
        "application.sl.yml:application.udfs",
        "load/d/_config.sl.yml:load.metadata.mode",
        "load/d/t.sl.yml:table.attributes.note.privacy",
        "load/d/t.sl.yml:table.metadata.seperator",
        "load/d/t.sl.yml:table.rls",
        "transform/k/spark.py:python",
        "transform/k/v.sl.yml:task.sink.materializedView",
    ]
    assert any("did you mean 'separator'" in line for line in found)
    assert [step.name for step in starlake.read(tmp_path, ignore=places).steps] == ["d.t", "k.v"]


def test_all_faults_are_reported_together(tmp_path):
    files = {
        "env.sl.yml": "env: {loop: '{{loop}}'}",
        "load/d/cut.sl.yml": "table:\n  name: cut\n  pattern: cut.csv",
        "load/d/key.sl.yml": table("", "writeStrategy: {type: SCD2}", name="key"),
        "load/d/twice.sl.yml": "table: {name: a, name: b}",
        "load/d/type.sl.yml": table("", "format: AVRO", "type: strng", name="type"),
        "transform/k/a.sql": "select * from b",
        "transform/k/b.sql": "select * from a",
        "transform/k/c.sql": "select {{ sl_date }} as n",
        "transform/k/d.sql": "select {{ loop }} as n",
        "transform/k/e.sql": "select {% if %} as n",
        "transform/k/f.sl.yml": "task: {comment: no body}",
    }
    expected = [
        "load/d/cut.sl.yml: table.attributes: is missing",
        "load/d/key.sl.yml: table.metadata.writeStrategy.key: is missing",
        "load/d/twice.sl.yml: has the key 'name' twice",
        "load/d/type.sl.yml: table.attributes.note.type: is 'strng', which is not in types/; did you mean 'string'?",
        "load/d/type.sl.yml: table.metadata.format: is 'AVRO'",
        "transform/k/a.sql: k.a: is in a cycle",
        "transform/k/c.sql: uses the variable sl_date",
        "transform/k/d.sql: uses the variable loop, which is defined by itself",
        "transform/k/e.sql: is not Jinja at line 1",
        "transform/k/f.sl.yml: task.sql: is missing",
    ]
    found = sorted(problems_of(starlake.read, written(tmp_path, files)))
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


def test_names_stay_names(tmp_path):
    files = {"load/d/t.sl.yml": table("""rename: 'a.b"; drop table x'""", attribute="rename: 'x), y'")}
    (load,) = starlake.read(written(tmp_path, files)).steps
    assert (load.name, list(load.columns)[-1]) == ('d."a.b""; drop table x"', '"x), y"')


def test_a_value_of_the_wrong_shape_anywhere_gives_no_traceback(tmp_path):
    chance = random.Random(1)
    written(tmp_path, PROJECT)
    for _ in range(25):
        name = chance.choice([name for name in PROJECT if name.endswith(".yml")])
        value = chance.choice(list(re.finditer(r"(?<=: )[\w/]+", PROJECT[name])))
        odd = chance.choice(["[a, [b]]", "{a: b}", "''", "~", "-1", "'{{'", "x" * 300])
        written(tmp_path, {name: PROJECT[name][: value.start()] + odd + PROJECT[name][value.end() :]})
        try:
            assert len(starlake.read(tmp_path).steps) == 4, (name, value, odd)
        except DeclarationError as error:
            assert ".sl.yml" in str(error) or ".sql" in str(error)
        written(tmp_path, {name: PROJECT[name]})


PIECES = r"a _ .* .+ \d \d{2} \d+ [ab] [^a] (a|b1) (?:_1)? b? \* (a)+ |"
SHORT_FILES = ["".join(letters) for length in range(1, 5) for letters in product("ab1_*", repeat=length)]


@given(st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=3).map("".join))
def test_a_pattern_takes_the_files_that_its_expression_does(pattern):
    files, exact = globs(pattern)
    for name in SHORT_FILES:
        taken, meant = any(fnmatch.fnmatchcase(name, glob) for glob in files), bool(re.fullmatch(pattern, name))
        assert taken == meant or (taken and not exact), (files, name)
