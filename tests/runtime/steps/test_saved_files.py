"""Files as people save them: each loads as the clean one does, or is rejected with its cause."""

import gzip
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

from piste import Csv, Load

COLUMNS = {"order_id": "int", "name": "string", "total": "number(9,2)", "placed": "date"}
CLEAN = "order_id,name,total,placed\n1,Zoë,1.50,2026-03-25\n2,,20,2026-12-13\n"
ROWS = [(1, "Zoë", Decimal("1.5"), date(2026, 3, 25)), (2, None, Decimal(20), date(2026, 12, 13))]


def dated(first, second):
    return CLEAN.replace("2026-03-25", first).replace("2026-12-13", second)


SAME = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "cr_quoted.csv": CLEAN.replace("\n", "\r").replace("Zoë", '"Zoë"'),
    "no_last_newline.csv": CLEAN.rstrip(),
    "blank_rows.csv": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "separator_rows.csv": CLEAN.replace("\n", "\n,,,\n,\n"),
    "header_spelling.csv": CLEAN.replace("order_id,name,total", ' Order ID , NAME,"Total"'),
    "reordered.csv": "placed,total,extra,name,order_id\n2026-03-25,1.5,x,Zoë,1\n2026-12-13,20.000,y,,2\n",
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.csv": CLEAN.replace(",", "\t"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "title.csv": "Orders, March 2026\n\nexported by name\n" + CLEAN,
    "separator_hint.csv": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "trailing_separators.csv": CLEAN.replace("\n", ",,\n"),
    "padded_values.csv": CLEAN.replace("1.50,", " +1.50 , "),
    "exponent.csv": CLEAN.replace(",20,", ",2E+1,"),
    "UPPER.CSV": CLEAN,
    "spaced.csv": CLEAN.replace(",", ", "),
    "joined.csv": CLEAN.replace("\n2,", "\n\ufefforder_id,name,total,placed\n2,"),
    "gzipped.csv.gz": gzip.compress(CLEAN.encode()),
    "slashes.csv": dated("2026/3/25", "2026.12.13"),
    "day_first.csv": dated("25/03/2026", "13.12.2026"),
    "month_first.csv": dated("3/25/2026", "12-13-2026"),
    "month_names.csv": dated("25 March 2026", '"Dec 13, 2026"'),
    "compact.csv": dated("20260325", "13-DEC-2026"),
    "midnight.csv": dated("2026-03-25 00:00:00", "2026-12-13T00:00:00.000Z"),
}

REJECTED = {
    "ambiguous_date.csv": (dated("2026-03-25", "03/04/2026"), "line 3, column PLACED: '03/04/2026'", "date_order="),
    "short_year.csv": (dated("25/03/26", "2026-12-13"), "line 2", "two-digit year"),
    "no_such_day.csv": (dated("2026-02-30", "2026-12-13"), "'2026-02-30' is not a DATE"),
    "time_cut.csv": (dated("2026-03-25 10:30", "2026-12-13"), "has a time"),
    "thousands.csv": (CLEAN.replace("1.50", '"1,234"'), "'1,234'", "decimal="),
    "rounded.csv": (CLEAN.replace("1.50", "1.505"), "'1.505' does not fit NUMBER(9,2)"),
    "too_large.csv": (CLEAN.replace("1.50", "12345678.5"), "does not fit"),
    "dash.csv": (CLEAN.replace("1.50", "-"), "'-' is not a NUMBER(9,2)", "nulls="),
    "latin1.csv": (CLEAN.encode("latin-1"), "not UTF-8", "encoding="),
    "utf16.csv": (CLEAN.encode("utf-16"), "not UTF-8", "encoding="),
    "missing_column.csv": ("order_id,name,placed\n1,A,2026-03-25\n", "lacks TOTAL", "optional="),
    "repeated_column.csv": ("order_id,name,total,placed,Name\n1,A,1,2026-03-25,B\n", "'name' twice"),
    "no_header.csv": (CLEAN.partition("\n")[2], "no header", "header=False"),
    "empty.csv": ("", "is empty"),
    "short_row.csv": (CLEAN + "3,Cy,3\n", "line 4 has fewer fields than the 4"),
    "long_row.csv": (CLEAN + "3,Smith, Jo,3,\n", "line 4 has more fields than the 4"),
    "open_quote.csv": (CLEAN + '3,"Cy,3,2026-01-01\n', "line "),
    "mixed_ends.csv": (CLEAN.replace("\n", "\r", 2), "carriage return"),
    "cr_bad_row.csv": (CLEAN.replace("\n", "\r").replace("Zoë", '"Z\ro"') + "\rx,A,1,\r", "line 6, column ORDER_ID"),
    "after_quote.csv": (CLEAN.replace("Zoë", '"Zo"e'), "line 2", "double the quotes"),
    "no_month.csv": (dated("25 Marvel 2026", "2026-12-13"), "is not a DATE"),
    "not_a_number.csv": (CLEAN.replace("1.50", "NaN"), "'NaN' is not a NUMBER(9,2)"),
    "cut_off.csv": (CLEAN[:-14], "line 3 has fewer fields"),
    "cut_off_zip.csv.gz": (gzip.compress(CLEAN.encode())[:-12], ""),
    "broken.csv.gz": (b"\x1f\x8b\x08\x00 not gzip", ""),
}


def test_variants_load_as_the_clean_file_does_or_name_their_cause(direct):
    shop = direct(Load("raw.orders", files="*.csv", columns=COLUMNS))
    shop.put(SAME | {name: content for name, (content, *_) in REJECTED.items()})
    shop.run()
    reasons = shop.reasons()
    assert {name: reasons[name] for name in SAME if name in reasons} == {}
    assert shop.rows("raw.orders") == sorted(ROWS * len(SAME))
    for name, (_, *words) in REJECTED.items():
        reason = reasons[name.removesuffix(".gz")]
        assert all(word in reason for word in words), (name, reason)


def test_the_option_that_a_message_names_settles_it(direct):
    european = Csv(date_order="DMY", decimal=",", encoding="windows-1252", nulls=["-", "n/a"])
    american = Csv(date_order="MDY", decimal=".", header=False, separator="|")
    shop = direct(
        Load("raw.eu", files="eu*", columns=COLUMNS, format=european, fields={"total": "Größe"}),
        Load("raw.us", files="us*", columns=COLUMNS, format=american),
    )
    header = "order_id;name;Größe;placed\n"
    shop.put(
        {
            "eu.csv": f"{header}1;Zoë;1.234,5;03/04/2026\n2;n/a;-;\n".encode("cp1252"),
            "eu_point.csv": f"{header}1;A;1.5;03/04/2026\n".encode("cp1252"),
            "us.csv": "1|Zoë|1,234.5|03/04/2026\n",
        }
    )
    shop.run()
    assert shop.rows("raw.eu") == [(1, "Zoë", Decimal("1234.5"), date(2026, 4, 3)), (2, None, None, None)]
    assert shop.rows("raw.us") == [(1, "Zoë", Decimal("1234.5"), date(2026, 3, 4))]
    assert list(shop.reasons()) == ["eu_point.csv"]


def test_each_type_converts_exactly_or_not_at_all(direct):
    cases = {
        "timestamp": {
            "2026-03-25T10:30:05.25Z": datetime(2026, 3, 25, 10, 30, 5, 250000),
            "25/03/2026 1:30 PM": datetime(2026, 3, 25, 13, 30),
            "2026-03-25": datetime(2026, 3, 25),
            "2026-03-25 10:30:00+02:00": "has a time zone",
            "2026-03-25 10:31:00 UTC": datetime(2026, 3, 25, 10, 31),
            "1700000000": "is not a TIMESTAMP_NTZ",
        },
        "timestamp_tz(0)": {
            "2026-03-25 10:30:00 +02:00": datetime(2026, 3, 25, 8, 30, tzinfo=UTC),
            "2026-03-25T10:30:00.5Z": "finer fraction of a second than TIMESTAMP_TZ(0)",
            "2026-03-25 10:30:00 UTC": datetime(2026, 3, 25, 10, 30, tzinfo=UTC),
        },
        "time": {"9:05": time(9, 5), "25:00": "is not a TIME"},
        "boolean": {"Yes": True, "0": False, "maybe": "is not a BOOLEAN"},
        "number(9,2)": {'"1,234.50"': Decimal("1234.5"), "\u22127.1": Decimal("-7.1"), "(7.10)": "is not a NUMBER"},
        "number(20,1)": {
            "1200e-3": Decimal("1.2"),
            "-0.0E-9": 0,
            "1.00000000000000000001e0": "does not fit",
            "1e-400": "does not fit",
        },
        "float": {"1e-3": 0.001, "0e-5": 0, "1;5": "is not a FLOAT", "1e400": "not fit", "1e-400": "not fit"},
        "varchar(3)": {"abc": "abc", "abcd": "is too long for VARCHAR(3)"},
    }
    columns = {f"c{n}": kind for n, kind in enumerate(cases)}
    shop = direct(Load("raw.t", files="*", columns=columns))
    for n, results in enumerate(cases.values()):
        before, after = "," * n, "," * (len(columns) - 1 - n)
        shop.put({f"{n}_{m}": f"{','.join(columns)}\n{before}{text}{after}\n" for m, text in enumerate(results)})
    shop.run()
    reasons = shop.reasons()
    for n, results in enumerate(cases.values()):
        bad = {m: words for m, words in enumerate(results.values()) if isinstance(words, str) and " " in words}
        good = sorted((value,) for m, value in enumerate(results.values()) if m not in bad)
        assert shop.rows(f"(select c{n} from raw.t where c{n} is not null)") == good
        assert all(words in reasons[f"{n}_{m}"] for m, words in bad.items()), reasons


def test_csv_spectrum(direct, shared):
    folder = shared / "data" / "csv-spectrum"
    expected = {file.stem: json.loads(file.read_text("utf-8")) for file in (folder / "json").glob("*.json")}
    headers = sorted({tuple(rows[0]) for rows in expected.values()})
    shop = direct(
        *(
            Load(f"raw.t{n}", files=f"{n}_*", columns={f'"{c}"': "string" for c in header}, file_column="file")
            for n, header in enumerate(headers)
        )
    )
    numbers = {name: headers.index(tuple(rows[0])) for name, rows in expected.items()}
    shop.load({f"{n}_{name}": (folder / "csvs" / f"{name}.csv").read_bytes() for name, n in numbers.items()})
    assert len(expected) == 11
    for name, n in numbers.items():
        found = shop.rows(f"(select * exclude file from raw.t{n} where file = '{n}_{name}')")
        assert found == sorted(tuple(row.values()) for row in expected[name]), name
