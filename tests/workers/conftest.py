import pytest

from servers import redis_server


@pytest.fixture
def redis():
    with redis_server() as server:
        yield server
