import pytest

from pullarm.store.opening import open_store
from tests.support.redis_servers import RedisCluster, RedisServer, find_program


@pytest.fixture(scope="session")
def plain_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def server():
    """A Redis for one test alone, which may break it."""
    with RedisServer() as running:
        yield running


@pytest.fixture(scope="session")
def valkey():
    if not find_program("valkey-server"):
        pytest.skip("valkey-server is not installed")
    with RedisServer(program="valkey-server") as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    with RedisCluster() as servers:
        yield servers


@pytest.fixture
async def connect():
    """Opens stores, and closes them after the test."""
    stores = []

    def opened(url=None, directory=None):
        stores.append(open_store(url, directory))
        return stores[-1]

    yield opened
    for store in stores:
        await store.close()


@pytest.fixture(params=["sqlite", "plain_redis", "valkey", "cluster"])
def backend(request):
    """The URL and the servers of an empty store. SQLite has neither."""
    if request.param == "sqlite":
        return None, []
    running = request.getfixturevalue(request.param)
    servers = getattr(running, "servers", [running])
    for server in servers:
        server.command("FLUSHALL")
    return running.url, servers


@pytest.fixture
async def store(backend, connect, tmp_path):
    return connect(backend[0], tmp_path)


@pytest.fixture
async def other(backend, connect, tmp_path):
    """The same store, as another worker has it."""
    return connect(backend[0], tmp_path)
