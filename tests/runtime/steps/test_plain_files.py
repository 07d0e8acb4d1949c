"""Plain files are split and cast by the write itself. They give what any other file would, and are stored once."""

import re
from datetime import date, timedelta

import pytest

from piste import Csv, Load, Upsert
from piste.contract import task_bodies
from piste.contract.conversions import plain
from piste.contract.descriptions import FileFormat
from piste.contract.scratch import FILE, ROWS
from piste.runtime.steps import load_source
from piste.runtime.steps.reading import delimited, plain_lines
from piste.sql.column_types import parse_type
from tests.support.sweeps import EXHAUSTIVE

# Each type's plain values, and then values beside them that are not plain.
VALUES = {
    "int": (["0", "-0", "007", "9" * 38, "NA"], ["9" * 39, "1.5", "+1", " 1"]),
    "number(4,2)": (["-99.99", "1.5", "12"], ["100", "1.005", ".5"]),
    "number(2,2)": (["0.99", "0"], ["1", "1.00"]),
    "float": (["0.1", "-" + "9" * 38, "0." + "0" * 37 + "1"], ["1e999", "inf"]),
    "boolean": (["true", "FALSE", "0", "1"], ["2", "maybe"]),
    "date": (["1900-01-01", "2000-02-29", "2199-12-31", "9999-12-31"], ["2100-02-29", "2026-04-31"]),
    "time(3)": (["23:59:59.999", "00:00:00"], ["24:00:00", "00:00:00.0001"]),
    "timestamp(3)": (["1900-01-01T00:00:00", "2199-12-31 23:59:59.999"], ["2026-01-01 00:00:00.0001"]),
    "timestamp_tz": (["2026-03-29T02:30:00Z", "1900-01-01 00:00:00.5-13:59"], ["2026-03-29 02:30:00"]),
    "timestamp_ltz": (["2026-10-25 02:30:00+02:00", "2199-12-31T23:59:59Z"], ["2026-10-25 02:30:00"]),
    "varchar(9)": (["Zoë", " a ", "123456789", " NA "], []),
}


def is_plain(kind, text):
    return bool(re.fullmatch(plain.spelling(parse_type(kind), FileFormat(type="csv")), text))


def stores_rows(shop):
    return any(f"TABLE {ROWS}" in statement for statement in shop.runner.sent)


def test_a_value_that_a_cast_would_change_or_refuse_is_not_plain():
    assert [(kind, text) for kind, (_, others) in VALUES.items() for text in others if is_plain(kind, text)] == []


def test_the_plain_dates_are_those_of_the_calendar():
    days = {str(date(1900, 1, 1) + timedelta(n)) for n in range((date(2100, 12, 31) - date(1900, 1, 1)).days + 1)}
    texts = (f"{year}-{month:02}-{day:02}" for year in range(1900, 2101) for month in range(14) for day in range(33))
    pattern = re.compile(plain.spelling(parse_type("date"), FileFormat(type="csv")))
    assert set(filter(pattern.fullmatch, texts)) == days


@pytest.mark.parametrize("quoted", [1, 5], ids=["split in SQL", "split by COPY"])
def test_plain_rows_load_as_they_do_in_a_file_that_is_not_plain(direct, quoted):
    columns = {"id": "int", **{f"c{n}": kind for n, kind in enumerate(VALUES)}}
    shop = direct(Load("raw.t", files="*", columns=columns, format=Csv(nulls=["NA"])))
    rows = [[str(n), *([*texts, ""][n % (len(texts) + 1)] for texts, _ in VALUES.values())] for n in range(6)]
    rows += [[f'"{text}"' for text in row] for row in rows[-quoted:]]
    lines = "\n".join(map(",".join, [columns, *rows]))
    found = []
    for name, more in (("plain.csv", ""), ("other.csv", "\n" + "," * len(VALUES))):
        shop.sql("delete from raw.t")
        shop.load(name, lines + more)
        assert stores_rows(shop) == bool(more)
        found.append(sorted(map(repr, shop.rows("raw.t"))))
    assert (found[0], len(found[0])) == (found[1], len(rows))


def test_a_line_of_plain_text_that_is_no_good_row_is_still_found(direct):
    columns = {"id": "string", "v": "varchar(3)"}
    shop = direct(Load("raw.t", files="*", columns=columns, write=Upsert("id"), format=Csv(nulls=["NA"])))
    lines = {"id,v": "", " , ": "", "Total,5": "total", "NA,x": "ID:", ",x": "key", "b,long": "too long", "b": "fewer"}
    shop.put({f"{n}.csv": f"id,v\na,x\n{line}\n" for n, line in enumerate([*lines, "a,x"])})
    shop.run()
    reasons = shop.reasons()
    for number, (line, fault) in enumerate(lines.items()):
        reason = reasons.get(f"{number}.csv", "")
        assert (fault in reason, bool(reason)) == (True, bool(fault)), line
    assert shop.rows("raw.t") == [("a", "x")]

    # Any one of them has all the files read value by value, so see that each would on its own.
    load = task_bodies.read(shop.runner.tasks["raw.t"][1])
    others, source = (
        plain_lines.count_others(load, plain_lines.as_declared(load)),
        plain_lines.lines_with_headings(load),
    )
    counts = shop.runner.session.sql(f"SELECT {others} FROM {source} GROUP BY {FILE} ORDER BY {FILE}").collect()
    assert [count for (count,) in counts] == [1] * len(lines) + [0]


def test_plain_files_may_be_many_and_have_other_layouts(direct, monkeypatch):
    count = 11
    for module in (delimited, load_source):
        monkeypatch.setattr(module, "MAX_FILES_NAMED", count - 1)
    shop = direct(Load("raw.t", files="*", columns={"id": "int", "v": "string"}, write=Upsert("id")))
    shop.load({f"{n:03}.csv": f"id,v\n{n // 2},{n}\n" if n % 2 else f"v;x;id\n{n};;{n // 2}\n" for n in range(count)})
    assert not stores_rows(shop)
    assert shop.rows("raw.t") == sorted({n // 2: str(n) for n in range(count)}.items())


@pytest.mark.parametrize(("count", "most"), [(40, 46_000), (300, 170_000)][: 2 if EXHAUSTIVE else 1])
def test_a_wide_load_sends_little_sql(direct, count, most):
    kinds = ["int", "string", "number(12,2)", "date", "timestamp"] * (count // 5)
    columns = {f"c{n}": kind for n, kind in enumerate(kinds)}
    shop = direct(Load("raw.t", files="*", columns=columns, write=Upsert("c0")))
    shop.load("a.csv", ",".join(columns) + "\n1" + "," * (count - 1))
    assert shop.rows("raw.t") == [(1, *[None] * (count - 1))]
    assert sum(map(len, shop.runner.sent)) < most
