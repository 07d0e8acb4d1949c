import gzip
import json
from datetime import date
from decimal import Decimal

from piste import Json, Load, NotNull, Sql, Tsv, Unique, Upsert

HEADER = "id,customer,total\n"


def orders(**options):
    columns = {"id": "int", "customer": "string", "total": "number(9,2)"}
    return Load("raw.orders", files="orders*.csv", columns=columns, **options)


def test_files_go_from_incoming_to_the_archive_and_are_audited(deploy):
    shop = deploy(orders())
    shop.put("orders_1.csv", HEADER + "1,Ann,1.50\n2,,3\n")
    shop.put("orders_2.csv.gz", gzip.compress(f"{HEADER}3,Cy,0.1\n".encode()))
    assert shop.run().error is None
    assert shop.rows("raw.orders") == [(1, "Ann", Decimal("1.50")), (2, None, Decimal(3)), (3, "Cy", Decimal("0.1"))]
    assert shop.files() == {"ARCHIVE": ["orders_1.csv", "orders_2.csv"]}
    audit = shop.sql(
        "select kind, step, outcome, rows_read, rows_inserted, array_size(files), error, started_at <= ended_at "
        "from piste_shop.audit order by ended_at"
    )
    assert audit == [
        ("gate", "gate", "succeeded", None, None, None, None, True),
        ("load", "raw.orders", "succeeded", 3, 3, 2, None, True),
        ("run", None, "succeeded", 3, 3, None, None, True),
    ]


def test_an_upsert_takes_the_last_row_of_the_last_file(direct):
    shop = direct(orders(write=Upsert("id")))
    shop.sql("insert into raw.orders values (1, 'Ann', 1), (2, 'Bo', 2)")
    shop.put({"orders_10.csv": HEADER + "2,Bo,4\n2,Bo,5\n1,Ann,1\n", "orders_9.csv": HEADER + "2,Bo,3\n3,Cy,3\n"})
    shop.run()
    assert shop.rows("raw.orders") == [(1, "Ann", 1), (2, "Bo", 5), (3, "Cy", 3)]
    assert shop.last_audit("rows_inserted, rows_updated", "raw.orders") == (1, 1)


def test_a_malformed_file_is_rejected_and_costs_the_good_one_nothing(deploy):
    shop = deploy(orders(), Sql("below", "select 1", after="raw.orders"))
    shop.put({"orders_bad.csv": HEADER + '1,"A\n\nnn",1\n\n2,Bo,two\n', "orders_good.csv": HEADER + "3,Cy,3\n"})
    result = shop.run()
    assert result.outcomes == {"raw.orders": "failed"}
    assert "orders_bad.csv was rejected: line 6, column TOTAL: 'two' is not a NUMBER(9,2)" in result.error
    assert shop.rows("raw.orders") == [(3, "Cy", 3)]
    assert shop.files() == {"ARCHIVE": ["orders_good.csv"], "REJECTED": ["orders_bad.csv"]}
    assert shop.last_audit("rows_read, rows_inserted, rows_rejected", "raw.orders") == (3, 1, 2)
    assert shop.run().outcomes == {"raw.orders": "succeeded", "below": "succeeded"}


def test_a_broken_expectation_rolls_back_only_the_files_that_break_it(direct):
    shop = direct(orders(expect=[Unique("id"), NotNull("customer")]))
    shop.sql("insert into raw.orders values (1, 'Ann', 1)")
    rows = ["2,Bo,2", "1,Again,1", "3,Cy,3", "4,,4", "3,Twin,3"]
    shop.put({f"orders_{number}.csv": f"{HEADER}{row}\n" for number, row in enumerate(rows, 1)})
    error = shop.run().error
    assert "orders_2.csv was rejected: Unique(id) failed once, as in ID=1" in error
    assert "orders_4.csv was rejected: NotNull(customer) failed once, as in CUSTOMER=None" in error
    assert shop.rows("raw.orders") == [(1, "Ann", 1), (2, "Bo", 2), (3, "Cy", 3)]
    assert shop.files()["REJECTED"] == ["orders_2.csv", "orders_4.csv", "orders_5.csv"]


def test_unique_also_catches_a_key_that_an_upsert_would_swallow(direct):
    shop = direct(orders(write=Upsert("id"), expect=Unique("id")))
    shop.put({"orders_1.csv": HEADER + "1,Ann,1\n1,Bo,2\n", "orders_2.csv": HEADER + ",Cy,3\n"})
    error = shop.run().error
    assert "orders_1.csv was rejected: Unique(id) within a file failed" in error
    assert "orders_2.csv was rejected: line 2, column ID: '' is empty, but the row needs a key" in error
    assert shop.rows("raw.orders") == []


def test_a_file_that_no_load_matches_stays_and_is_reported(direct):
    shop = direct(orders(), Load("raw.other", files="*_x.csv", columns={"id": "int"}))
    shop.put({"orders.csv.bak": "x", "orders_x.csv": "x", "orders.csv": HEADER + "1,Ann,1\n"})
    assert shop.run().error is None
    assert shop.files() == {"INCOMING": ["orders.csv.bak", "orders_x.csv"], "ARCHIVE": ["orders.csv"]}
    assert json.loads(shop.last_audit("details:unmatched", "gate")[0]) == [
        {"file": "orders.csv.bak", "reason": "no load's files= matches it"},
        {"file": "orders_x.csv", "reason": "it matches both raw.orders and raw.other"},
    ]


def test_odd_names_of_files_tables_and_columns_stay_text(deploy):
    table = '"My Raw"."it\'s; {x}"'
    shop = deploy(Load(table, files="*.TSV", format=Tsv(), columns={'"a ""b"" {0}"': "int", '"select"': "string"}))
    names = ["o'brien (1) [é]+.tsv", "a$b^c|d\\e.tsv"]
    shop.put({name: f'select\t"a ""b"" {{0}}"\n\'); drop --\\\t{number}\n' for number, name in enumerate(names)})
    assert shop.run().error is None
    assert shop.rows(table) == [(0, "'); drop --\\"), (1, "'); drop --\\")]
    assert shop.files() == {"ARCHIVE": sorted(names)}


def test_json_arrays_and_lines_load_alike_with_nested_values(direct):
    columns = {"id": "int", "price": "number(9,2)", "tags": "array", "seen": "date", "note": "string"}
    shop = direct(
        Load(
            "raw.items",
            files="*.json",
            format=Json(),
            columns=columns,
            fields={"price": "details.price"},
            optional="note",
        )
    )
    records = [
        {"id": 1, "details": {"price": 1.5}, "tags": ["a", {"b": 1}], "seen": "2026-03-04"},
        {"ID": "2", "details": {"price": None}, "tags": None, "seen": None},
    ]
    shop.put({"array.json": json.dumps(records, indent=2), "lines.json": "\n".join(map(json.dumps, records))})
    assert shop.run().error is None
    assert shop.sql(
        "select id, price, tags[1]:b::int, tags is null, seen, note, count(*) from raw.items group by all order by 1"
    ) == [
        (1, Decimal("1.5"), 1, False, date(2026, 3, 4), None, 2),
        (2, None, None, True, None, None, 2),
    ]


def test_bad_json_is_rejected_with_its_place_and_reason(direct):
    shop = direct(Load("raw.items", files="*.json", format=Json(), columns={"id": "int", "tags": "array"}))
    files = {
        "cut.json": ('{"id": 1, "tags": []}\n{"id": 2, "ta', "line 2"),
        "fraction.json": ('{"id": 1, "tags": []}\n{"id": 2.5}', "record 2, column ID: '2.5' does not fit NUMBER(38,0)"),
        "kind.json": ('{"id": 1, "tags": "a"}', "record 1, column TAGS: 'a' is not"),
        "lacking.json": ('{"id": 1}', "no record has TAGS"),
        "scalar.json": ('[{"id": 1, "tags": []}, 7]', "record 2 is not a JSON object"),
    }
    shop.put({name: content for name, (content, _) in files.items()})
    shop.run()
    reasons = shop.reasons()
    assert {name: words for name, (_, words) in files.items() if words not in reasons[name]} == {}, reasons
    assert shop.rows("raw.items") == []
