"""What a load passes over, values at the edges of their types, and very wide or varied files."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from piste import Cron, Csv, Json, Load, Parquet
from piste.contract.conversions import query
from piste.contract.descriptions import FileFormat
from piste.runtime.steps import load_source
from piste.runtime.steps.reading import delimited
from piste.sql import batches
from piste.sql.column_types import parse_type
from tests.support.sweeps import EXHAUSTIVE


def parquet(options=None, **columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO(), **options or {})
    return file.getvalue()


def notes(shop):
    return dict(shop.sql(f"select file, reason from {shop.handle.layout.name('FILES')} where outcome = 'loaded'"))


def warnings(shop, step):
    return shop.last_audit("details:warnings::string", step)[0]


def test_lines_above_the_header_that_look_like_data_reject_the_file(direct):
    shop = direct(
        Load("raw.words", files="w*", columns={"word": "string"}),
        Load("raw.skipped", files="s*", columns={"word": "string"}, format=Csv(skip=2)),
        Load("raw.pairs", files="p*", columns={"id": "int", "v": "string"}),
    )
    words = "apple\npear\nword\nplum\n"
    shop.put({"w.csv": words, "s.csv": words, "p1.csv": "1,\nid,v\n2,b\n", "p2.csv": "Made:,today\nid,v\n3,c\n"})
    shop.run()
    reasons = shop.reasons()
    assert reasons.keys() == {"w.csv", "p1.csv"}
    assert "lines above the header look like data, such as 'apple'" in reasons["w.csv"] and "skip=2" in reasons["w.csv"]
    assert (shop.rows("raw.words"), shop.rows("raw.skipped"), shop.rows("raw.pairs")) == ([], [("plum",)], [(3, "c")])


def test_a_row_like_the_header_loads_and_skipped_lines_are_counted(direct):
    columns, escapes = {"key": "string", "value": "string"}, {"raw.split": None, "raw.parsed": "~"}
    shop = direct(*(Load(n, files=n, columns=columns, format=Csv(totals="skip", escape=e)) for n, e in escapes.items()))
    shop.load(dict.fromkeys(escapes, "Report\nkey,value\nKey,Value\n,\n\ufeffkey,value\nkey,value\na,1\nTotal,1\n"))
    note = (
        "skipped 1 line at the top; skipped 2 lines repeating the header; skipped 1 line with a total; "
        "skipped 1 line with only empty fields"
    )
    for name in escapes:
        assert shop.rows(name) == [("Key", "Value"), ("a", "1")]
        assert notes(shop)[name] == note and note in warnings(shop, name)
        assert shop.last_audit("rows_read, rows_rejected, details:skipped_lines::int", name) == (2, 0, 5)


def test_long_binary_and_local_times_that_are_not_one_instant_are_bad_rows(deploy):
    columns = {"b": "binary(1)", "l": "timestamp_ltz", "z": "timestamp_tz"}
    shop = deploy(
        Load("raw.t", files="*", columns=columns, tolerate=9), trigger=Cron("0 0 29 2 *", tz="America/Los_Angeles")
    )
    lines = [
        "b,l,z",
        "ff,2026-03-08 03:30,2026-03-08 02:30-08:00",
        "ffff,,",
        ",2026-03-08 02:30,",
        ",,2026-11-01 01:30",
    ]
    shop.load("a.csv", "\n".join(lines))
    instant = datetime(2026, 3, 8, 10, 30, tzinfo=UTC)
    assert shop.rows("raw.t") == [(b"\xff", instant, instant)]
    found = [reason for (reason,) in shop.sql(f"select reason from {shop.handle.layout.name('REJECTS')} order by line")]
    assert "is too long for BINARY(1)" in found[0]
    assert ["skips or has twice" in reason for reason in found] == [False, True, True]


def test_extreme_parquet_timestamps_load_or_reject_only_their_file(direct):
    shop = direct(Load("raw.t", files="*", format=Parquet(), columns={"seen": "timestamp"}))
    extremes = [datetime(1, 1, 1), datetime(9999, 12, 31)]
    beyond = pa.StructArray.from_arrays([pa.array([2**62], pa.timestamp("us"))], ["at"])
    old = parquet({"use_deprecated_int96_timestamps": True}, seen=extremes)
    shop.put({"old.parquet": old, "beyond.parquet": parquet(seen=extremes[:1], box=beyond)})
    shop.run()
    assert shop.rows("raw.t") == [(moment,) for moment in extremes]
    assert shop.reasons().keys() == {"beyond.parquet"}


def test_files_with_other_undeclared_columns_share_their_statements(direct, monkeypatch):
    for module in (batches, delimited):
        monkeypatch.setattr(module, "NAMES_PER_STATEMENT", 20)
    for module in (delimited, load_source):
        monkeypatch.setattr(module, "MAX_FILES_NAMED", 10)
    shop = direct(Load("raw.t", files="*", columns={"id": "int"}))
    named = {f"n{n}.csv": f"id,extra{n}\n{n},x\n" for n in range(22)}
    placed = {f"p{n}.csv": f"{'x,' * n}id\n{',' * n}{n}\n" for n in range(1, 9)}
    shop.load(named | placed)
    assert shop.sql("select count(*), sum(id) from raw.t") == [(30, sum(range(22)) + 36)]
    assert notes(shop)["n21.csv"].endswith("extra21") and "10 more files" in warnings(shop, "raw.t")
    assert sum(sql.startswith(f"INSERT INTO {delimited.GATHERED}") for sql in shop.runner.sent) == 2  # for 9 layouts


SAMPLES = {
    "int": ("2E+1", 20),
    "number(9,2)": ("1,234.50", Decimal("1234.5")),
    "float": ("3.0000000000000004e-1", 0.1 + 0.2),
    "date": ("25 March 2026", date(2026, 3, 25)),
    "timestamp": ("3/25/2026 1:30 PM", datetime(2026, 3, 25, 13, 30)),
    "timestamp_ltz": ("2026-03-25T13:30:00.123456Z", datetime(2026, 3, 25, 13, 30, 0, 123456, UTC)),
    "timestamp_tz": ("2026-03-25 14:30+01:00", datetime(2026, 3, 25, 13, 30, tzinfo=UTC)),
}


WIDE = {"mixed": list(SAMPLES) * 5, "a thousand": ["int", "number(9,2)"] * 500}


@pytest.mark.parametrize("name", WIDE if EXHAUSTIVE else ["mixed"])
def test_a_wide_load_converts_and_finds_bad_rows(direct, name):
    kinds = WIDE[name]
    columns = {f"c{n}": kind for n, kind in enumerate(kinds)}
    shop = direct(Load("raw.t", files="*", columns=columns, tolerate=1))
    texts = [f'"{SAMPLES[kind][0]}"' for kind in kinds]
    shop.load("a.csv", "\n".join(map(",".join, [columns, texts, [texts[0], "12345678.5", *texts[2:]]])))
    assert shop.rows("raw.t") == [tuple(SAMPLES[kind][1] for kind in kinds)]
    assert shop.sql(f"select line, column_name from {shop.handle.layout.name('REJECTS')}") == [(3, "C1")]


def test_a_load_of_a_thousand_columns_fits_in_its_task(deploy):
    shop = deploy(Load("raw.t", files="*", columns={f"c{n}": kind for n, kind in enumerate(WIDE["a thousand"])}))
    assert shop.run().outcomes == {"raw.t": "succeeded"}


def test_wide_json_keeps_typed_numbers_apart_from_text(direct):
    columns = {f"c{n}": "number(9,3)" for n in range(query.MAX_SPELLED_OUT + 1)}
    shop = direct(Load("raw.t", files="*", format=Json(decimal=","), columns=columns, optional=list(columns)))
    shop.load("a.json", '{"c0": 1.234, "c1": "1.234", "c2": 5e-1, "c3": 7}')
    assert shop.sql("select c0, c1, c2, c3, c4 from raw.t") == [(Decimal("1.234"), 1234, Decimal("0.5"), 7, None)]


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_wide_conversion_takes_a_few_hundred_bytes_a_column(kind):
    types = {f"C{n}": parse_type(kind) for n in range(1_000)}
    assert len(query.convert_query("", types, FileFormat(type="csv"))) < 450_000
