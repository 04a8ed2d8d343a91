import pytest

from tests.support.host import Host
from tests.support.product import Product
from tests.support.trees import unpack_corpus


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def product(tmp_path):
    product = Product(tmp_path / "home")
    yield product
    product.close()


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path / "host")
    yield host
    host.close()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return unpack_corpus(tmp_path_factory.mktemp("corpus"))
