import pytest

from piste.importers import dbt
from tests.importers.dbt.test_manifests import manifest


@pytest.fixture
def read(tmp_path):
    def read(*nodes, text=None, seed=None, **options):
        (tmp_path / "manifest.json").write_bytes((manifest(*nodes) if text is None else text).encode())
        if seed is not None:
            (tmp_path / "seeds").mkdir(exist_ok=True)
            (tmp_path / "seeds/s.csv").write_bytes(seed.encode())
        return {step.name: step for step in dbt.read(tmp_path, project=tmp_path, **options).steps}

    return read
