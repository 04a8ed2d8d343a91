import pytest

from tests.support.reading import Shelf


@pytest.fixture
def read(tmp_path):
    return Shelf(tmp_path).read
