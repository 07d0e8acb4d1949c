"""Files that the first release loaded into its own local account are known when they come again."""

import io
import json
import secrets
import tarfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.release.first_release import upgrade
from tests.support.accounts import local_account, open_connection, settings_for
from tests.support.paths import ROOT
from tests.support.pipelines import Deployed

pytestmark = pytest.mark.local_only

FIXTURE = ROOT / "tests/release/fixtures/v1/account.tar.xz"
NUMBERS = ["1.0", "10.00", "-0.0", "1.50", "1e1", "2.5E-9", "1e22", "0.0000001", "0.12345678901234567891"]
NUMBERS += ["0.12345678901234567890", "0." + "3" * 50, "9" * 40, "1" + "0" * 22 + ".0"]


def parquet(**options):
    moment = datetime(2024, 3, 5, 10, 0, 0, 250000)
    values = [1.0, 1e-9, 1e22, float("nan"), float("inf"), b"\x9f", "é\x1f", [2.0], {"b": 0.1, "a": None}]
    values += [date(2024, 3, 5), time(1, 2), moment, moment.replace(tzinfo=UTC), *map(Decimal, NUMBERS[:4])]
    values += [Decimal(NUMBERS[8]), Decimal(NUMBERS[9])]
    content = io.BytesIO()
    table = pa.table({"id": [1]} | {f"c{n}": [value] for n, value in enumerate(values)})
    pyarrow.parquet.write_table(table, content, **options)
    return content.getvalue()


@pytest.mark.long
def test_a_file_of_any_format_is_still_a_duplicate(released, tmp_path):
    files = {f"{n}.json": f'{{"id": 1, "n": {number}}}'.encode() for n, number in enumerate(NUMBERS)}
    files |= {"broken.json": b'{"id": 1, "n": 1.0}\n{"id": 2, "n": 1e1}\n{"id"\n', "a.txt": b"1\n\n2\n\n"}
    files |= {"a.parquet": parquet(), "int96.parquet": parquet(use_deprecated_int96_timestamps=True)}
    folder = tmp_path / "account"
    with tarfile.open(FIXTURE) as packed:
        packed.extractall(folder, filter="data")
    settings = folder / "account.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"password": secrets.token_hex(24)}))
    state = released("load_in", str(folder), {name: content.hex() for name, content in files.items()})

    with local_account(folder, triggers=False) as account, open_connection(account, database="LOCAL") as connection:
        shop = Deployed(upgrade(account, settings_for(account), "LOCAL", state, "formats"), connection)
        shop.put(files)
        assert shop.run().error is None
        outcomes = {name: [] for name in files}
        for path, outcome in shop.sql("select path, outcome from piste_shop.files order by recorded_at"):
            outcomes[path.rpartition("/")[2].removesuffix(".gz")].append(outcome.lower())
        assert {name: found for name, found in outcomes.items() if found != ["loaded", "duplicate"]} == {}
        assert [len(shop.rows(f"raw.{table}")) for table in ("j", "p", "w")] == [len(NUMBERS) + 2, 2, 2]
