"""Which rows and values a Starlake table keeps, and who may see them."""

import hashlib
import json

import pytest
import sqlfluff

from piste import Changes, Column
from piste.importers import starlake
from tests.importers.folders import problems_of, written
from tests.importers.test_starlake import table

PRIVATE = {
    "HIDE": ("x", ""),
    "hide10X": ("x", "X" * 10),
    "SHA256": ("x", hashlib.sha256(b"x").hexdigest()),
    "initials": ("Jo  van Dyk", "J.v.D."),
    "mail": ("x@b.org", hashlib.sha1(b"x").hexdigest() + "@b.org"),
    "ip": ("10.1.2.3", "10.1.0.0"),
    "card": ("123456789", "1***89"),
}
PROJECT = {
    "application.sl.yml": """
        application:
          privacy:
            options:
              mail: ai.starlake.utils.Email("SHA-1")
              ip: ai.starlake.utils.IPv4(2)
              card: ai.starlake.utils.Mask('*', 3, 1, 2)
        """,
    "types/t.sl.yml": "types: [{name: code, primitiveType: string, pattern: '[A-Z]+'}]",
    "load/d/people.sl.yml": """
        table:
          name: people
          pattern: people.*.csv
          filter: twice < 30 and age = 40
          streams: [d.new_people, d.unread]
          metadata: {ack: ok, writeStrategy: {type: OVERWRITE}}
          attributes:
            - {name: id, type: long}
            - {name: next, type: long, script: id + 1}
            - {name: twice, type: long, script: next * 2}
            - {name: age, type: long, required: true, privacy: "SQL:floor(age, -1)"}
            - {name: copy, script: of_card}
        """
    + "".join(f"    - {{name: of_{name}, privacy: {name}}}\n        " for name in PRIVATE),
    "load/d/shops.sl.yml": """
        table:
          name: shops
          pattern: shops.xml
          metadata: {format: XML, options: {rowTag: shop}}
          attributes:
            - {name: _id, rename: id, type: long}
            - {name: tag, array: true, type: code}
            - name: place
              attributes:
                - {name: city, required: true}
                - {name: floor, array: true, attributes: [{name: _n, type: long}, {name: _VALUE}]}
        """,
    "load/d/carts.sl.yml": """
        table:
          name: carts
          pattern: carts.json
          filter: half < 5 and kind <> 'TEST'
          metadata: {format: JSON}
          attributes:
            - {name: cents, type: long, ignore: true}
            - {name: kind, ignore: true}
            - {name: check, type: code, required: true, ignore: true}
            - {name: half, type: long, script: cents / 2, ignore: true}
            - {name: more, type: long, script: half + 1}
            - {name: id, type: long}
            - {name: phones, array: true, privacy: hide10X}
            - name: by
              attributes:
                - {name: n, type: long}
                - {name: kin, array: true, attributes: [{name: name, privacy: initials}]}
        """,
    "transform/k/seen.sl.yml": "task: {streams: [k.unread]}",
    "transform/k/seen.sql": "select id from d.new_people",
}
SHOPS = """<shops>
<shop id="1"><tag>A</tag><place><city>Bern</city><floor n="1">Toys</floor><floor n="2"/></place></shop>
<shop id="2"/>
<shop id="3"><tag>A</tag><tag>b</tag></shop>
<shop id="4"><place><city/></place></shop>
<shop id="5"><place><city>Chur</city><floor n="1.5"/></place></shop>
</shops>"""
CART = {"id": 1, "cents": 4, "kind": "A", "check": "OK"}
CARTS = [
    CART | {"phones": ["1", "2"], "by": {"n": 1, "kin": [{"NAME": "Jo Dyk", "nick": "Jo"}, None]}},
    CART | {"id": 2},
    *(CART | left_out for left_out in ({"cents": 20}, {"kind": "TEST"})),
    *(CART | bad for bad in ({"check": "no"}, {"check": None}, {"by": {"kin": "Jo Dyk"}}, {"by": {"kin": ["Jo"]}})),
]
GUARDED = {
    "load/d/t.sl.yml": table(
        "acl: [{role: viewer, grants: ['user:a@b.org', analyst]}]\n          "
        "rls: [{name: own, predicate: \"note = 'x' and id > note\"}]",
        attribute="accessPolicy: PII",
    ),
    "transform/k/a.sl.yml": "task: {sql: select * from x.y, attributes: [{name: n, accessPolicy: PII}]}",
}


@pytest.mark.long
def test_xml_privacy_filters_acks_and_streams_run(tmp_path, deploy):
    found = starlake.read(written(tmp_path, PROJECT))
    assert found.options == {"streams": [Changes("d.new_people", of="d.people")]}
    shop = deploy(*found.steps, **found.options)
    header = ";".join(["id;age", *(f"of_{name}" for name in PRIVATE)])
    raw = ";".join(value for value, _ in PRIVATE.values())
    people = f"{header}\n1;47;{raw}\n2;41{';' * len(PRIVATE)}\n3;51;{raw}\n20;47;{raw}\n4;;{raw}\n"
    shop.put({"carts.json": json.dumps(CARTS)})
    shop.load({"people_1.csv": people, "people_1.ok": "", "people_2.csv": people, "shops.xml": SHOPS})
    assert shop.files()["INCOMING"] == ["people_2.csv"]
    assert shop.rows("d.people") == [
        (1, 2, 4, 40, "1***89", *(stored for _, stored in PRIVATE.values())),
        (2, 3, 6, 40, *[None] * (1 + len(PRIVATE))),
    ]
    assert shop.rows("k.seen") == [(1,), (2,)]
    first, second = shop.rows("d.shops")
    place = {"city": "Bern", "floor": [{"_n": 1, "_VALUE": "Toys"}, {"_n": 2}]}
    assert (json.loads(first[1]), json.loads(first[2]), second) == (["A"], place, (2, None, None))
    first, second = shop.rows("d.carts")
    by = {"n": 1, "kin": [{"name": "J.D."}, None]}
    assert (json.loads(first[2]), json.loads(first[3].replace("undefined", "null"))) == (["X" * 10] * 2, by)
    assert second == (3, 2, None, None)
    assert shop.rows("(select left(file, 4), line, column_name from piste_shop.rejects)") == [
        *(("cart", line, column) for line, column in ((5, "CHECK"), (6, "CHECK"), (7, "BY"), (8, "BY"))),
        ("peop", 6, "AGE"),
        *(("shop", line, column) for line, column in ((3, "TAG"), (4, "PLACE"), (5, "PLACE"))),
    ]


def test_a_stream_on_a_task_s_table_cannot_be_read(tmp_path):
    files = {
        "transform/k/a.sl.yml": "task: {sql: select 1 as n, streams: [k.new]}",
        "transform/k/b.sql": "select n from k.new",
    }
    (problem,) = problems_of(starlake.read, written(tmp_path, files))
    assert problem.startswith("transform/k/a.sl.yml: task.streams: ")


def test_the_sql_that_the_importer_writes_is_snowflake_s(tmp_path):
    linter = sqlfluff.core.Linter(dialect="snowflake")
    for load in starlake.read(written(tmp_path, PROJECT), only="d").steps:
        assert linter.parse_string(f"SELECT {', '.join(load.expressions)}").violations == []


@pytest.mark.parametrize(
    "attribute",
    [
        "privacy: approxLong20",
        "type: long, privacy: MD5",
        "script: id, privacy: MD5",
        "array: true, type: long, privacy: MD5",
        "privacy: MD5, attributes: [{name: inner}]",
        "attributes: [{name: inner, privacy: 'SQL:1'}]",
        "script: id, attributes: [{name: inner, privacy: MD5}]",
    ],
)
def test_privacy_that_cannot_be_kept_is_an_error(tmp_path, attribute):
    (problem,) = problems_of(starlake.read, written(tmp_path, {"load/d/t.sl.yml": table(attribute=attribute)}))
    assert problem.startswith("load/d/t.sl.yml: table.attributes.note.") and ".privacy: " in problem


def test_access_goes_to_the_roles_and_policies_that_are_named(tmp_path):
    roles, policies = {"analyst": "A", "user:a@b.org": "B"}, {"own": "G.P.OWN", "PII": "G.P.HIDE"}
    found = starlake.read(written(tmp_path, GUARDED), roles=roles, policies=policies)
    load, task = found.steps
    assert (load.properties.grants, load.properties.row_access) == ({"SELECT": ["A", "B"]}, {"G.P.OWN": ["NOTE", "ID"]})
    assert (load.columns["note"].mask, task.columns) == ("G.P.HIDE", {"n": Column(mask="G.P.HIDE")})
    assert not found.warnings


def test_no_access_setting_is_dropped_in_silence(tmp_path):
    def keys(lines):
        return sorted(line.split(": ")[1] for line in lines)

    masks = ["table.attributes.note.accessPolicy", "task.attributes.n.accessPolicy"]
    assert keys(problems_of(starlake.read, written(tmp_path, GUARDED))) == ["table.acl", "table.rls"]
    assert keys(starlake.read(tmp_path, roles={"analyst": "A"}, ignore="rls").warnings) == ["table.acl", *masks]
    assert keys(problems_of(starlake.read, tmp_path, ignore=["acl", "rls"], dialect="bigquery")) == masks


def test_what_starlake_leaves_out_too_is_a_warning(tmp_path):
    files = {
        "load/stray.sl.yml": table(),
        "load/d/t.sl.yml": table(
            "merge: {key: id, delete: id is null}\n          expectations: [{expect: gone()}]",
            "dagRef: gone, sink: {sharding: [id]}",
        ),
    }
    keys = [line.split(": ")[1].rpartition(".")[2] for line in starlake.read(written(tmp_path, files)).warnings]
    assert sorted(keys) == ["dagRef", "delete", "expect", "file", "sharding"]
    assert not starlake.read(tmp_path, ignore=keys).warnings
    (problem,) = problems_of(starlake.read, tmp_path, dialect="bigquery")
    assert ".sharding: " in problem


def test_tables_with_one_pattern_take_the_files_in_their_domains_folders(tmp_path):
    files = {"load/a/t.sl.yml": table(), "load/b/t.sl.yml": table(), "load/b/u.sl.yml": table(name="u")}
    files["load/b/_config.sl.yml"] = "load: {metadata: {directory: '{{root}}/in/bee'}}"
    patterns = [step.files for step in starlake.read(written(tmp_path, files)).steps]
    assert patterns == [("a/t.csv", "*/a/t.csv"), ("bee/t.csv", "*/bee/t.csv"), ("u.csv",)]


def test_sql_is_translated_from_the_engine_of_the_connection(tmp_path):
    files = {
        "application.sl.yml": """
            application:
              connectionRef: "{{to}}"
              connections: {duck: {type: jdbc, options: {url: "jdbc:duckdb:{{file}}"}}, snow: {type: jdbc}}
            """,
        "transform/k/a.sql": "select list_value(1) as n",
    }
    found = starlake.read(written(tmp_path, files), variables={"to": "duck"})
    assert "[1]" in found.steps[0].sql and "translated from duckdb" in found.warnings[0]
    for options in ({}, {"variables": {"to": "snow"}}, {"variables": {"to": "duck"}, "dialect": "snowflake"}):
        assert starlake.read(tmp_path, **options).steps[0].sql == files["transform/k/a.sql"]


def test_quoted_names_ignore_case_where_the_connection_says_so(tmp_path):
    options = "{preActions: ALTER SESSION SET QUOTED_IDENTIFIERS_IGNORE_CASE = true}"
    files = {
        "application.sl.yml": f"application: {{connectionRef: s, connections: {{s: {{options: {options}}}}}}}",
        "transform/k/a.sql": """select t."id"::int "n", v:"a"[0]."b" "c", '"d"' as e from d."t" t""",
    }
    (step,) = starlake.read(written(tmp_path, files)).steps
    assert step.sql == """select t."ID"::int "N", v:"a"[0]."b" "C", '"d"' as e from d."T" t"""


def test_the_early_layout_reads(tmp_path):
    files = {
        "domains/d.sl.yml": "load: {directory: in, tables: [{name: t, pattern: t.csv, attributes: [{name: id}]}]}",
        "jobs/k.sl.yml": "transform: {engine: snowflake, tasks: [{name: a, domain: mart, table: ids}]}",
        "jobs/k.a.sql": 'select "id" from d.t',
    }
    load, task = starlake.read(written(tmp_path, files)).steps
    assert (load.name, task.name, task.sql) == ("d.t", "mart.ids", 'select "ID" from d.t')
