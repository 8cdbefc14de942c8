import pytest

from servers import postgres_server, redis_server
from warmprefix_sql import Store
from workers.databases import new_database


@pytest.fixture
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/chats.db"
    return new_database(request.getfixturevalue("postgres"))


@pytest.fixture
def store(url):
    with Store(url) as store:
        yield store
