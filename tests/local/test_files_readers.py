"""The file readers, without an account."""

import bz2
import csv
import gzip
import io
import json
import random
import zlib
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from piste.local.core.parameters import DEFAULTS
from piste.local.core.variants.printing import Printer
from piste.local.files import csv_reader, scanning
from piste.local.files.csv_reader import Expected, read_csv
from piste.local.files.format_options import ENCODINGS, FileFormat, complete
from piste.local.files.json_reader import read_json
from piste.local.files.records import ROW_NUMBER

ANY = Expected(["$1"], any_width=True)
RFC_4180 = {"FIELD_OPTIONALLY_ENCLOSED_BY": '"', "ESCAPE_UNENCLOSED_FIELD": "NONE", "EMPTY_FIELD_AS_NULL": False}


def options(**given):
    return FileFormat.of(complete(given))


def fields(scan):
    return [list(row.values())[1:] for row in scan.rows.to_pylist()]


@pytest.mark.long
@pytest.mark.slow
def test_the_fast_reader_agrees_with_the_exact_one(monkeypatch):
    pick = random.Random(1)
    answers = []
    read_columns = csv_reader.read_columns
    monkeypatch.setattr(csv_reader, "read_columns", lambda *a: answers.append(read_columns(*a)) or answers[-1])
    plain = ["a", "é", "", "", "b c", "-", '"x"', '""', '"-"', '"a,b"', '"a""b"', '"a\nb"', '"a\r\nb"', "\0"]
    odd = [" a", "a\t", ' "a"', '"a" ', '"a"b', 'a"b', '"', "\\N", "\\,", "\r", "\n", ",", "\ufeff", "'", "\udce9", " "]
    for _ in range(4000):
        delimiter, width = pick.choice([",", ",", "\t", "|", " "]), pick.randint(1, 3)
        file_format = options(
            FIELD_DELIMITER="NONE" if width == 1 and pick.random() < 0.5 else delimiter,
            FIELD_OPTIONALLY_ENCLOSED_BY=pick.choice(['"', '"', '"', "'", "NONE"]),
            ESCAPE=pick.choice(["NONE", "NONE", "\\", '"']),
            ESCAPE_UNENCLOSED_FIELD=pick.choice(["NONE", "\\"]),
            NULL_IF=pick.choice([[], ["\\N"], ["", "-"]]),
            SKIP_HEADER=pick.randint(0, 1),
            **{
                name: pick.random() < 0.5
                for name in ("TRIM_SPACE", "SKIP_BLANK_LINES", "EMPTY_FIELD_AS_NULL", "MULTI_LINE")
            },
            ERROR_ON_COLUMN_COUNT_MISMATCH=pick.random() < 0.5,
        )
        text = "".join(
            delimiter.join(pick.choice(odd if pick.random() < 0.08 else plain) for _ in range(width))
            + pick.choice(["\n"] * 8 + ["\r\n"] * 4 + ["\n\n", ""])
            for _ in range(pick.randint(1, 4))
        )
        expected = Expected(["c"] * pick.choice([width, width, 2]), any_width=pick.random() < 0.5)
        outcomes = []
        for fast, piece in ((False, 10**6), (True, pick.choice([1, 8, 10**6]))):
            monkeypatch.setattr(csv_reader, "PIECE_CHARACTERS", piece)
            scan = read_csv(text, file_format, expected, fast=fast)
            rows = [{name: value for name, value in row.items() if value is not None} for row in scan.rows.to_pylist()]
            outcomes.append((rows, scan.bad_rows, [scan.locate(row[ROW_NUMBER], 1) for row in rows]))
        assert outcomes[0] == outcomes[1], (text, file_format)
    assert sum(answer is not None for answer in answers) > 800


@pytest.mark.parametrize("fast", [True, False])
def test_what_python_writes_reads_back(fast):
    pick = random.Random(2)
    for _ in range(300):
        rows = [["".join(pick.choices('ab é,"\\\n\r', k=pick.randint(0, 4))) for _ in range(3)] for _ in range(3)]
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        assert fields(read_csv(text.getvalue(), options(**RFC_4180), ANY, fast=fast)) == rows


@pytest.mark.parametrize("fast", [True, False])
def test_csv_spectrum(shared, fast):
    paths = sorted((shared / "data/csv-spectrum/csvs").iterdir())
    assert paths
    for path in paths:
        header, *rows = fields(read_csv(path.read_bytes().decode(), options(**RFC_4180), ANY, fast=fast))
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert [dict(zip(header, row, strict=True)) for row in rows] == expected, path.name


@pytest.mark.parametrize(
    ("compression", "compress"),
    [
        ("AUTO", gzip.compress),
        ("AUTO", bz2.compress),
        ("AUTO", zlib.compress),
        ("AUTO", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("BROTLI", lambda data: pa.compress(data, "brotli", asbytes=True)),
        ("RAW_DEFLATE", lambda data: zlib.compress(data, wbits=-15)),
    ],
)
def test_compressed_files_read_whole_or_not_at_all(compression, compress):
    data = compress(b"a,b\n" * 50)
    assert fields(scanning.scan(data, options(COMPRESSION=compression), ANY)) == [["a", "b"]] * 50
    cut = scanning.scan(data[:-3], options(COMPRESSION=compression), ANY)
    assert not len(cut.rows) and "decompression" in cut.bad_rows[0].problem.message


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(scanning, "MAX_FILE_BYTES", 100)
    assert "Split the file" in scanning.scan(gzip.compress(b"a" * 101), options(), ANY).bad_rows[0].problem.message


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_reads(name):
    assert fields(scanning.scan("a,b\n".encode(ENCODINGS[name]), options(ENCODING=name), ANY)) == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "documents", "error_lines"),
    [
        ("", [], []),
        ("[]", [], []),
        ('[1.10, {"a": [1]}]\n[2]', ["1.10", '{"a": [1]}', "2"], []),
        ('{"a": 1},\n{"a": 2}', ['{"a": 1}', '{"a": 2}'], []),
        ('{"a": 1\n{"a": 2}\n{"a":\n', ['{"a": 2}'], [1, 3]),
        ('{\n "a": 1,\n "b": oops\n}\n{"a": 2}', ['{"a": 2}'], [3]),
        ('[\n{"a": 1},\n{"a": 1, "a": 2},\n3]', ['{"a": 1}', "3"], [3]),
        ('[\n{"a": 1},\n{"a": 2}', ['{"a": 1}', '{"a": 2}'], [3]),
        ('[\n{"a": 1, "a": 2}', [], [2]),
        ("[1\n2]", ["1"], [2]),
        ("[", [], [1]),
        ('{"a": "\udce9"}\n1', ["1"], [1]),
        ('{"a":' * 5000, [], [1]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_json_documents_and_error_lines(text, documents, error_lines):
    scan = read_json(text, options(TYPE="JSON", STRIP_OUTER_ARRAY=True))
    assert scan.rows["$1"].to_pylist() == documents
    assert [bad.place.line for bad in scan.bad_rows] == error_lines


def test_a_json_array_cut_anywhere_is_an_error():
    text = json.dumps([{"a": [1, "x"]}, 22, {"b": None}], indent=1)
    for length in range(1, len(text)):
        assert read_json(text[:length], options(TYPE="JSON", STRIP_OUTER_ARRAY=True)).bad_rows, text[:length]


def test_parquet_timestamps_without_a_zone_need_logical_types():
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"at": [datetime(2026, 1, 2, 3, 4)], "absent": [None]}), content)
    refused = scanning.scan(content.getvalue(), options(TYPE="PARQUET"), ANY)
    assert "USE_LOGICAL_TYPE" in refused.bad_rows[0].problem.message
    read = scanning.scan(content.getvalue(), options(TYPE="PARQUET", USE_LOGICAL_TYPE=True), ANY)
    assert Printer(DEFAULTS).compact(fields(read)[0][0]) == '{"at":"2026-01-02 03:04:00.000"}'
