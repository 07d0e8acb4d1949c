"""Each format's reader, and the two ways in which delimited text is split."""

import gzip
import io
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from piste import Csv, DeclarationError, FixedWidth, Json, Load, Parquet


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def rejects(shop):
    return shop.rows(f"(select file, line, column_name, reason from {shop.handle.layout.name('REJECTS')})")


def test_each_reader_fills_renamed_computed_and_file_columns_and_names_what_it_leaves_out(direct):
    files = {
        "csv": (Csv(), b"Qty.,name,extra\n2,Zo\xc3\xab,x\n"),
        "json": (Json(), b'{"Qty.": 2, "NAME": "Zo\\u00eb", "extra": 2}'),
        "parquet": (Parquet(), parquet(**{"Qty.": [2], "name": ["Zoë"], "extra": [2]})),
        "fixed": (FixedWidth([3, 5], skip=1), "title\n  2Zoë  \n".encode()),
    }
    shop = direct(
        *(
            Load(
                f"raw.{kind}_rows",
                files=f"*.{kind}",
                format=file_format,
                columns={"units": "int", "name": "string", "twice": "int"},
                fields={} if kind == "fixed" else {"units": "Qty."},
                computed={"twice": "units * 2"},
                file_column="source",
                loaded_at_column="loaded",
            )
            for kind, (file_format, _) in files.items()
        )
    )
    zipped = {f"a.{kind}.gz": gzip.compress(content) for kind, (_, content) in files.items() if kind != "parquet"}
    shop.load(zipped | {"a.parquet": files["parquet"][1]})
    notes = dict(shop.sql("select file, reason from piste_shop.files where outcome = 'loaded'"))
    for kind in files:
        started, warnings = shop.last_audit("started_at, details:warnings::string", f"raw.{kind}_rows")
        words = "skipped 1 line at the top" if kind == "fixed" else "left out: extra"
        assert words in warnings and notes[f"a.{kind}"].endswith(words)
        assert shop.rows(f"raw.{kind}_rows") == [(2, "Zoë", 4, f"a.{kind}", started)]


def test_parquet_values_arrive_exactly_or_reject_their_file(direct):
    values = {
        "big": ("int", 2**63 - 1),
        "exact": ("number(38,10)", Decimal("1234567890123456789012345678.0123456789")),
        "ratio": ("float", 0.1 + 0.2),
        "day": ("date", date(2026, 3, 4)),
        "clock": ("time", time(1, 2, 3, 456789)),
        "wall": ("timestamp", datetime(2026, 3, 4, 1, 2, 3, 456789)),
        "instant": ("timestamp_ltz", datetime(2026, 3, 4, 1, 2, 3, 456789, UTC)),
        "bytes": ("binary", b"\x00\xff"),
        "flag": ("boolean", True),
        "nothing": ("string", None),
    }
    good = {name: [value] for name, (_, value) in values.items()} | {"cents": [0.1], "box": [None]}
    columns = {name: kind for name, (kind, _) in values.items()} | {"cents": "number(9,2)", "size": "int"}
    shop = direct(Load("raw.t", files="*", format=Parquet(), columns=columns, fields={"size": "box.size"}))
    bad = {
        "rounded": (parquet(**good | {"cents": [0.125]}), "record 1, column CENTS: '0.125' does not fit"),
        "timed": (parquet(**good | {"day": good["wall"]}), "has a time"),
        "lacking": (parquet(**{name: good[name] for name in good if name != "nothing"}), "no record has NOTHING"),
        "cut": (parquet(**good)[:-20], "parquet"),
    }
    shop.put({f"{name}.parquet": content for name, (content, _) in (bad | {"good": (parquet(**good), "")}).items()})
    shop.run()
    reasons = shop.reasons()
    assert shop.sql("select * from raw.t") == [(*(value for _, value in values.values()), Decimal("0.1"), None)], (
        reasons
    )
    assert all(words in reasons[f"{name}.parquet"] for name, (_, words) in bad.items()), reasons


@pytest.mark.local_only
def test_nanoseconds_fail_a_load_on_the_local_account_and_reject_nothing(direct):
    text = "2024-03-05 10:00:00.123456789"
    files = {
        "csv": (Csv(), f"at\n{text}\n"),
        "json": (Json(), f'{{"at": "{text}"}}'),
        "parquet": (Parquet(), parquet(at=pa.array([1], pa.timestamp("ns")))),
    }
    options = {"columns": {"at": "timestamp"}, "tolerate": 1}
    shop = direct(*(Load(f"raw.{kind}_rows", files=f"*.{kind}", format=files[kind][0], **options) for kind in files))
    shop.put({f"a.{kind}": content for kind, (_, content) in files.items()})
    errors = shop.run().errors.values()
    assert len(errors) == 3
    assert all("past the microsecond is not implemented by the local account" in error for error in errors)
    assert (rejects(shop), shop.reasons()) == ([], {})


def test_fixed_width_lines_of_another_length_are_bad_rows(direct):
    layout = FixedWidth(positions={"name": (6, 9), "id": (1, 3)}, length=10, skip=2, encoding="windows-1252")
    shop = direct(Load("raw.t", files="*", format=layout, columns={"id": "int", "name": "string"}, tolerate=3))
    lines = ["Report", "", "001##Zoë #", "", "002##    #", "003##Jo", "004##Anna##", "00x##Cy  #"]
    shop.load("a.txt", "\r\n".join(lines).encode("cp1252"))
    assert shop.rows("raw.t") == [(1, "Zoë"), (2, None)]
    assert [(line, reason.partition(";")[0]) for _, line, _, reason in rejects(shop)] == [
        (6, "has 7 characters, and the format has 10"),
        (7, "has 11 characters, and the format has 10"),
        (8, "'00x' is not a NUMBER(38,0)"),
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs either widths="),
        ({"widths": [3, 0]}, "1 or more"),
        ({"widths": [3]}, "has 1 for 2 columns"),
        ({"widths": [3, 3], "length": 5}, "length= must reach"),
        ({"positions": {"id": (0, 3)}}, "from 1"),
        ({"positions": {"id": (1, 3)}}, "lacks NAME"),
        ({"positions": {"id": (1, 3), "nmae": (4, 5)}}, "nmae"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused(options, words):
    with pytest.raises(DeclarationError, match=words):
        Load("raw.t", files="*", format=FixedWidth(**options), columns={"id": "int", "name": "string"})


def test_only_in_ndjson_is_corrupt_text_a_bad_row(direct):
    columns = {"id": "int", "total": "number(9,3)"}
    shop = direct(Load("raw.t", files="*", format=Json(decimal=","), columns=columns, tolerate=1))
    one, two = '{"id": 1, "total": 1.234}', '{"id": 2, "total": "1.234"}'
    files = {
        "lines.json": f'{one}\n{{"id": 9, "to\n{two}\n',
        "two_bad.json": f"{one}\n{{\n{two}\n}}x\n",
        "array.json": f"[{one},\n{two}\n",
        "indented.json": f'{{"items": [\n  {one}\n',
    }
    shop.put(files)
    shop.run()
    assert shop.rows("raw.t") == [(1, Decimal("1.234")), (2, 1234)]
    assert rejects(shop) == [("lines.json", 2, None, 'is not valid JSON: {"id": 9, "to')]
    assert shop.reasons().keys() == files.keys() - {"lines.json"}
    shop.load("lines.json", files["lines.json"])
    assert len(shop.rows("raw.t")) == 2


def test_a_long_fraction_keeps_its_digits_beside_a_corrupt_line(direct):
    shop = direct(Load("raw.t", files="*", format=Json(), columns={"n": "number(38,20)", "s": "string"}, tolerate=1))
    long = "-0.12345678901234567891"
    shop.load("t.json", f'{{"n": {long}, "s": "\\" {long}"}}\n{{"n": {long},\n')
    assert shop.rows("raw.t") == [(Decimal(long), f'" {long}')]


def test_carriage_returns_end_lines_where_no_header_would_show_it(direct):
    shop = direct(
        Load("raw.t", files="*.csv", format=Csv(header=False), columns={"s": "string"}),
        Load("raw.fixed", files="*.txt", format=FixedWidth([2]), columns={"s": "string"}),
    )
    shop.load({"lines.csv": "a\rb\r", "one_value.csv": '"c\rd"\n', "lines.txt": "ab\rcd"})
    assert (shop.rows("raw.t"), shop.rows("raw.fixed")) == ([("a",), ("b",), ("c\rd",)], [("ab",), ("cd",)])


def test_a_total_is_not_taken_for_data_unless_the_format_says_so(direct):
    columns = {"name": "string", "units": "string"}
    choices = (None, "skip", "keep")
    shop = direct(*(Load(f"raw.t_{c}", files=f"{c}*", format=Csv(totals=c), columns=columns) for c in choices))
    shop.put({f"{choice}.csv": "name,units\nTotal Energy,1\nname,units\nGrand total:,1\n" for choice in choices})
    shop.run()
    assert shop.reasons()["None.csv"].startswith("line 4 looks like a total")
    assert shop.rows("raw.t_skip") == [("Total Energy", "1")]
    assert shop.rows("raw.t_keep") == [("Grand total:", "1"), ("Total Energy", "1")]


@pytest.mark.parametrize("separator", [",", "|"])
def test_splitting_in_sql_agrees_with_the_parser(direct, separator):
    """An escape character that no file holds sends a load's files through COPY's parser."""
    pick = random.Random(4)
    bare = {"": None, "a": "a", " b ": " b ", "é\\1": "é\\1", "\t": "\t"}
    quoted = {'""': "", '"x"': "x", f'"a{separator}b"': f"a{separator}b", f'"""{separator}"""': f'"{separator}"'}
    lines, rows, bad = [separator.join(("n", "a", "b"))], [], []
    for number in range(300):
        cells = pick.choices([*bare, *quoted][: 9 if number % 5 == 0 else 5], k=pick.choice([2] * 8 + [1, 3]))
        lines += pick.choice([[]] * 9 + [[""], [separator * 2], [lines[0]]])
        lines.append(separator.join([str(number), *cells]))
        if len(cells) == 2:
            rows.append((number, *((bare | quoted)[cell] for cell in cells)))
        else:
            bad.append(len(lines))
    formats = {"split": Csv(separator=separator), "parsed": Csv(separator=separator, escape="~")}
    columns = {"n": "int", "a": "string", "b": "string"}
    shop = direct(*(Load(f"raw.{w}", files=w, format=f, columns=columns, tolerate="50%") for w, f in formats.items()))
    shop.load(dict.fromkeys(formats, "\n".join(lines)))
    assert shop.rows("raw.split") == shop.rows("raw.parsed") == rows
    assert [row[:2] for row in rejects(shop)] == [(way, line) for way in sorted(formats) for line in bad]
    assert shop.sql(f"select count(distinct content_key) from {shop.handle.layout.name('FILES')}") == [(1,)]
    copies = [sql for sql in shop.runner.sent if sql.startswith("COPY INTO PISTE_RAW")]
    assert {"/parsed" in sql for sql in copies} == {True}


def test_blank_lines_neither_reject_a_fixed_width_file_nor_hide_its_fault(direct):
    shop = direct(Load("raw.t", files="*", format=FixedWidth([2], skip=2), columns={"s": "string"}))
    shop.put({"a.txt": b"\nTitle\nab\n\ncd\n\n", "b.txt": b"Title\r\ref\r\r", "c.txt": b"Title\n\ngh\n\xff!\n"})
    assert re.fullmatch(r"raw\.t: c\.txt was rejected: line 4.*UTF.*", shop.run().error)
    assert shop.rows("raw.t") == [("ab",), ("cd",), ("ef",)]
