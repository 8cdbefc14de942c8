from contextlib import ExitStack

import httpx2
import pytest

from proxy.servers import PATIENCE, Collected, serving
from warmprefix_proxy import Proxy, Settings, read_upstreams


@pytest.fixture
def upstream():
    with serving() as server:
        yield server


@pytest.fixture
def report():
    return Collected()


@pytest.fixture
def start(report):
    """Starts a proxy whose routes all lead to `url`, and gives a client of it."""
    with ExitStack() as stack:

        def start(url, *more_upstreams, **settings):
            upstreams = read_upstreams([f"anthropic={url}", f"openai={url}/v1", f"gemini={url}"])
            upstreams |= read_upstreams(more_upstreams)
            proxy = stack.enter_context(Proxy(Settings(upstreams=upstreams, **settings), report))
            client = stack.enter_context(httpx2.Client(base_url=proxy.url, timeout=PATIENCE, trust_env=False))
            client.proxy, client.url = proxy, proxy.url
            return client

        yield start
