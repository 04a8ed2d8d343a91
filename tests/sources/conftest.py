from contextlib import ExitStack, closing

import pytest

from tests.support.host import Host
from tests.support.network import Authority, Proxy


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def secure(tmp_path, authority):
    """A host that speaks TLS. The forges' names reach it only through `proxy_to`."""
    names = ("127.0.0.1", "github.com", "gitlab.com", "github.com.example", "git.example")
    with closing(Host(tmp_path / "secure", authority.context(*names))) as host:
        yield host


@pytest.fixture
def elsewhere(tmp_path):
    with closing(Host(tmp_path / "elsewhere")) as host:
        yield host


@pytest.fixture
def proxy_to():
    with ExitStack() as stack:
        yield lambda host, authorization=None: stack.enter_context(closing(Proxy(host, authorization)))
