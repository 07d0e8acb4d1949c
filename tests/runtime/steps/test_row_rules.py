"""A load's `rules=`, `where=` and `rewrite=`, and XML."""

import hashlib
import re

import pytest

from piste import Column, Csv, DeclarationError, Load, Upsert, Xml
from tests.support import other_accounts

REJECTS = "(select file, line, column_name, reason from piste_shop.rejects)"
ORDERS = """<?xml version="1.0"?>
<export xmlns:n="n"><made>today</made>
  <day>
    <Order id="1"><total currency="EUR">1.50</total><to><zip>007</zip></to><tag>a</tag><tag>b</tag><new/></Order>
    <n:Order id="2" n:at="x"><total/><to><zip>A &amp; <![CDATA[<B>]]></zip><n:zip/></to></n:Order>
    <Order id="3"><total>1</total><total>2</total></Order>
  </day>
  <Order id="4"><total>much</total></Order>
  <Order><id>5</id><to><zip><part>1</part></zip></to></Order>
  <Order id="6"><id>7</id></Order>
</export>"""


def test_rules_set_rows_aside_and_where_skips_them(direct):
    columns = {"id": "int", "code": Column("string", default="NONE")}
    options = {"rules": {"code": "code = upper(code)"}, "where": "id < 9", "format": Csv(empty_is_null=True)}
    by_region, deleting = {"id": "int", "region": "string", "op": "string"}, Upsert("id", delete_when="op = 'D'")
    shop = direct(
        Load("raw.a", files="a.csv", columns=columns, tolerate=1, **options),
        Load("raw.eu", files="eu.csv", columns=by_region, where="region = 'EU'", write=deleting),
        Load("raw.plain", files="plain.csv", columns=columns, format=Csv(empty_is_null=True)),
    )
    shop.put({"eu.csv": "id,region,op\n1,EU,I\n2,EU,I\n3,,I\n1,,D\n2,US,D\n"})
    shop.load({"a.csv": 'id,code\n1,A\n2,b\n3,""\n10,C\n,D\n', "plain.csv": 'id,code\n1,""\n2, \n'})
    assert shop.rows("raw.a") == [(1, "A"), (3, "NONE")]
    assert shop.rows("raw.eu") == [(2, "EU", "I")]  # a delete needs no region, but may have another
    assert shop.rows("raw.plain") == [(1, "NONE"), (2, " ")]
    assert shop.rows(REJECTS) == [("a.csv", 3, "CODE", "'b' breaks the rule code = upper(code)")]
    assert shop.sql("select rows_read, rows_rejected, reason from piste_shop.files where file = 'a.csv'") == [
        (3, 1, "skipped 2 lines that where= leaves out")
    ]


def test_a_rewritten_value_is_stored_and_quoted_nowhere(deploy):
    columns, rewrite = {"email": "string", "n": "int"}, {"email": "md5(email)"}
    shop = deploy(Load("raw.a", files="*.csv", columns=columns, rewrite=rewrite, write=Upsert("email"), tolerate=1))
    shop.put({"1.csv": "email,n\nsecret,1\nsecret,2\n3,secret\n", "2.csv": "email,n\n3,secret\n4,secret\n"})
    assert "2.csv was rejected" in shop.run().error
    assert shop.rows("raw.a") == [(hashlib.md5(b"secret").hexdigest(), 2)]
    assert len(shop.rows(REJECTS)) == 1
    assert "secret" not in str([shop.sql(f"select * from piste_shop.{name}") for name in ("audit", "files", "rejects")])


def test_xml_rows_are_found_at_any_depth(direct, monkeypatch):
    other_accounts.evaluate_every_branch(monkeypatch)
    columns = {"id": "int", "total": "float", "currency": "string", "zip": "string", "tag": "array"}
    options = {"fields": {"currency": "total/@currency", "zip": "to/zip"}, "optional": list(columns)[1:]}
    shop = direct(Load("raw.a", files="*.xml", format=Xml("order"), columns=columns, tolerate=4, **options))
    shop.put(
        {
            "many.xml": ORDERS,
            "one.xml": "\ufeff<order><ID>6</ID></order>",
            "none.xml": "<export n='0'><orders/></export>",
            "error.xml": "<error>Access denied</error>",
            "utf16.xml": "<order id='8'/>".encode("utf-16"),
            "other.xml": "<export><sale id='7'/></export>",
            "cut.xml": "<export><order id='8'/>",
            "entity.xml": '<!DOCTYPE a [<!ENTITY n "9">]><a><order id="&n;"/></a>',
        }
    )
    assert "other.xml was rejected" in shop.run().error
    assert shop.rows('(select * exclude tag, tag[1]:"$"::string from raw.a)') == [
        (1, 1.5, "EUR", "007", "b"),
        (2, None, None, "A & <B>", None),
        (6, None, None, None, None),
    ]
    assert [(line, reason[:26]) for _, line, _, reason in shop.rows(REJECTS)] == [
        (3, "has <TOTAL> more than once"),
        (4, "'much' is not a FLOAT; cor"),
        (5, "has elements in to/zip; de"),
        (6, "has ID as an element and a"),
    ]
    reasons = shop.reasons()
    assert sorted(reasons) == ["cut.xml", "entity.xml", "error.xml", "other.xml", "utf16.xml"]
    assert "no element <order>" in reasons["other.xml"] and "in UTF-8" in reasons["utf16.xml"]
    assert shop.sql("select reason from piste_shop.files where file = 'many.xml'")[0][0].endswith(
        ": @n:at, new, to/n:zip"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": {"c": "a > 0"}}, "rules="),
        ({"where": "c > 0"}, "where="),
        ({"where": "a in (select a from raw.b)"}, "where= has a query"),
        ({"where": "a < :most"}, "uses :most, so a rebuild"),
        ({"rules": {"a": "a < :most"}}, "uses :most, so a rebuild"),
        ({"unstored": {"A": "int"}}, "unstored= has 'A'"),
        ({"unstored": {"c": "itn"}}, "unstored='c'"),
        ({"rewrite": {"a": "b"}}, "rewrite='a'"),
        ({"format": Xml("row"), "fields": {"a": "@x/y"}}, "fields= has '@x/y'"),
    ],
)
def test_what_a_row_cannot_give_is_refused(options, message):
    with pytest.raises(DeclarationError, match=re.escape(message)):
        Load("raw.a", files="*", columns={"a": "int", "b": "int"}, **options)
