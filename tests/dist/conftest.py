import itertools

import pytest

import tilewright as tw
from places import free_port, lack, redis_server

_names = itertools.count()


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    try:
        tw.dist.Group(f"tcp://127.0.0.1:{free_port()}", 0, 1).close()
    except RuntimeError:
        lack("a build with Gloo and hiredis")


@pytest.fixture(scope="session")
def redis(network, tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def url(request, network, tmp_path):
    """A file store, unless a test asks for another kind."""
    kind = getattr(request, "param", "file")
    if kind == "redis":
        return f"{request.getfixturevalue('redis')}/job{next(_names)}"
    if kind == "tcp":
        return f"tcp://127.0.0.1:{free_port()}"
    if kind == "tcp6":
        try:
            return f"TCP://[::1]:{free_port('::1')}"
        except OSError:
            pytest.skip("this machine has no IPv6 loopback")
    return f"file://{tmp_path}/store"
