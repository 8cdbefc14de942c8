import httpx2
import pytest

from warmprefix_testing import Emulator


@pytest.fixture
def emulator():
    return Emulator(strict=False)


@pytest.fixture
def post(emulator):
    """Send a raw body and return its exchange, which must succeed or be `refused` with that message."""
    client = httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")

    def post(path, body, refused=None, headers=None):
        response = client.post(path, json=body, headers=headers)
        exchange = emulator.exchanges[-1]
        if refused:
            assert refused in response.json()["error"]["message"]
            assert emulator.refusals[-1] is exchange
        else:
            assert response.status_code == 200, response.text
        return exchange

    return post
