"""An empty database of each kind, and a model that costs next to no CPU."""

from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory

import anthropic
import httpx2

from servers import postgres_server

MODEL = "anthropic:claude-opus-5-5"
_REPLY = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "Noted."}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 10, "output_tokens": 2},
}


def databases() -> Iterator[tuple[str, str]]:
    """Each one's name and URL."""
    with TemporaryDirectory() as folder:
        yield "SQLite", f"sqlite:///{folder}/chats.db"
    with postgres_server() as server:
        yield "PostgreSQL", server.url


def mock_client(on_request: Callable[[], object] = lambda: None) -> anthropic.Anthropic:
    def answer(_: httpx2.Request) -> httpx2.Response:
        on_request()
        return httpx2.Response(200, json=_REPLY)

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1", http_client=http_client, max_retries=0)
