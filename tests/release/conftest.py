import pytest

from tests.release.first_release import serving
from tests.release.stored import releases


@pytest.fixture(params=releases(), ids=lambda stored: stored.folder.name)
def stored(request):
    return request.param


@pytest.fixture
def released(tmp_path):
    with serving(tmp_path) as call:
        yield call
