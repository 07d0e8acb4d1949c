"""What `piste infer` prints deploys, and loads the file that it was given."""

import gzip
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from piste import Csv, Load, Tsv
from piste.client.errors import ClientError
from piste.importers.inference import infer_load, samples
from tests.runtime.steps.test_formats import parquet
from tests.runtime.steps.test_saved_files import SAME
from tests.support.sweeps import some_of


def declared(source):
    exec(source, names := {})
    (load,) = (value for value in names.values() if isinstance(value, Load))
    return load


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def test_the_shared_files_load_as_inferred(deploy, shared):
    spectrum, bakery = shared / "data" / "csv-spectrum", shared / "data" / "starbake" / "day_1"
    expected = {
        path: json.loads((spectrum / "json" / f"{path.stem}.json").read_text("utf-8"))
        for path in sorted((spectrum / "csvs").iterdir())
    }
    loads = {path: declared(infer_load(path)) for path in (*sorted(bakery.iterdir()), *expected)}
    for path, rows in expected.items():
        assert (list(loads[path].columns), loads[path].format) == (list(rows[0]), Csv()), path.name

    paths = some_of(loads, [bakery / "ingredients_1.tsv", bakery / "orders_1.json", spectrum / "csvs/empty.csv"], 1)
    shop = deploy(*map(loads.get, paths))
    shop.load({path.name: path.read_bytes() for path in paths})
    assert shop.rows("raw.ingredients")[0] == (1, "Butter", Decimal("7.55"), Decimal("83.21"))
    assert shop.sql("select count(*), min(timestamp) is not null from raw.orders") == [(10, True)]
    for path in expected.keys() & paths:
        rows = sorted(tuple(str(value or "") for value in row) for row in shop.rows(loads[path].name))
        assert rows == sorted(tuple(row.values()) for row in expected[path]), path.name


FORMATS = {
    **dict.fromkeys(("semicolons.csv", "separator_hint.csv"), Csv(separator=";")),
    **{"tabs.csv": Tsv(), "pipes.csv": Csv(separator="|")},
    **{"day_first.csv": Csv(date_order="DMY"), "month_first.csv": Csv(date_order="MDY")},
}


# The two that are left out spell a date as a number and as a timestamp.
@pytest.mark.parametrize("name", sorted(SAME.keys() - {"compact.csv", "midnight.csv"}))
def test_files_as_people_save_them_give_the_clean_file_s_columns(tmp_path, name):
    columns = {"order_id": "int", "name": "string", "total": "number(18,2)", "placed": "date"}
    if name == "reordered.csv":
        columns |= {"total": "number(18,3)", "extra": "string"}
    load = declared(infer_load(written(tmp_path, name, SAME[name])))
    assert (load.columns, load.format, load.fields) == (columns, FORMATS.get(name, Csv()), {})


@pytest.mark.long
def test_odd_names_and_values_load_as_inferred(deploy, tmp_path):
    moment = datetime(2026, 3, 4, 1, 2, 3, 456789, UTC)
    header = 'Order,"a"")\nimport os#",Größe €,2nd,name,Name,日本\n'
    files = {
        "odd [1].csv": (
            header + "1,007,0.10,+4930123456,x,y,9:05\n",
            (1, "007", Decimal("0.1"), "+4930123456", "x", "y", time(9, 5)),
        ),
        "eu.csv": (
            "Sales;;\nday;sum;n\n25.03.2026;1.234,5;1\nTotal;1.234,5;1\n",
            (date(2026, 3, 25), Decimal("1234.5"), 1),
        ),
        "unsure.csv": ('day,sum\n03/04/2026,"1,234"\n', ("03/04/2026", "1,234")),
        "twice.csv": ("Sales,,,\n\n,,,\n,name,sum,sum\n1,x,2,3.5\n", (1, "x", 2, Decimal("3.5"))),
        "bare.tsv": ("1\t2026-03-04T01:02:03.456789Z\n", (1, moment)),
        "keys.ndjson.gz": (gzip.compress(b'{"a.b": 1.50, "orderId": "7", "e": 1e-3}'), (Decimal("1.5"), "7", 0.001)),
        "typed.parquet": (parquet(**{"At": [moment], "unit price": [Decimal("1.50")]}), (moment, Decimal("1.5"))),
    }
    sources = {name: infer_load(written(tmp_path, name, content)) for name, (content, _) in files.items()}
    assert 'for date, give the format date_order="DMY" or date_order="MDY"' in sources["unsure.csv"]
    assert 'give the format decimal="." or decimal=","' in sources["unsure.csv"]
    shop = deploy(*map(declared, sources.values()))
    shop.load({name: content for name, (content, _) in files.items()})
    for name, (_, row) in files.items():
        assert shop.rows(declared(sources[name]).name) == [row], sources[name]


@pytest.mark.parametrize(
    ("content", "columns", "header"),
    [
        (",id,id\n1,2,3\n", ["column_1", "id", "id_3"], False),
        ("id,name,\n1,x,\n", ["id", "name"], True),
        ("id,a,a\nx,y,z\nid,a,a\nx,y,z\n", ["id"], True),
    ],
)
def test_columns_go_by_position_only_where_that_saves_some(tmp_path, content, columns, header):
    load = declared(infer_load(written(tmp_path, "a.csv", content)))
    assert (list(load.columns), load.format.header, load.fields) == (columns, header, {})


@pytest.mark.parametrize(("name", "top", "row"), [("a.csv", "id\n", "1\n"), ("a.json", "[", '{"id": 1},')])
def test_only_the_start_is_read(tmp_path, monkeypatch, name, top, row):
    monkeypatch.setattr(samples, "MAX_CHARACTERS", 95)
    source = infer_load(written(tmp_path, name, top + row * 100 + "unreadable"))
    assert "its first" in source
    assert declared(source).columns == {"id": "int"}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "name\nZoë\n".encode("cp1252"), "--encoding"),
        ("a.csv.gz", gzip.compress(b"id\n1\n")[:-9], "cut off"),
        ("a.json", '[{"id": 1},', "cut off"),
        ("a.json", "[1]", "not a JSON object"),
        ("a.json", '{"a":' * 5000, "too deeply"),
        ("a.parquet", parquet(id=[1])[:-9], "cut off"),
        ("a.parquet.gz", gzip.compress(parquet(id=[1])), "unzip"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_table_is_refused(tmp_path, name, content, words):
    with pytest.raises(ClientError, match=words):
        infer_load(written(tmp_path, name, content))


def test_the_command_takes_an_encoding(tmp_path, cli):
    path = written(tmp_path, "people_2026-03.csv", "Größe\n1\n".encode("cp1252"))
    load = declared(cli()("infer", path, "--encoding", "windows-1252").out)
    assert (load.name, load.files, load.format.encoding) == ("raw.people", ("people_*.csv",), "windows-1252")
