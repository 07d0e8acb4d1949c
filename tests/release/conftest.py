import pytest

from tests.release.first_release import serving
from tests.release.stored import releases


@pytest.fixture(params=releases(), ids=lambda stored: stored.folder.name)
def stored(request):
    return request.param


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("first_release")) as call:
        yield call


@pytest.fixture
def released(first_release):
    yield first_release
    first_release("log_out")
