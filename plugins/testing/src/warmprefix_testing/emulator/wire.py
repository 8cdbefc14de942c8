"""The ways in: a response body for the transport, a loopback server, and ready-made SDK clients."""

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import httpx2

BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openai-chat": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/",
}


class Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Arrives chunk by chunk, and ends as a dropped connection does if it was cut."""

    def __init__(self, chunks: list[str], *, cut: bool = False) -> None:
        self._chunks, self._cut = chunks, cut

    def __iter__(self) -> Iterator[bytes]:
        yield from map(str.encode, self._chunks)
        if self._cut:
            raise httpx2.RemoteProtocolError("peer closed connection without sending complete message body")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256  # The default of 5 stalls a fan-out.


@contextmanager
def serve(handle: Callable[[httpx2.Request], httpx2.Response]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = self.headers.items()
            response = handle(httpx2.Request(self.command, url + self.path, headers=headers, content=content))
            self.send_response(response.status_code)
            self.send_header("content-type", response.headers["content-type"])
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            for chunk in response.iter_raw():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        do_GET = do_POST = do_PATCH = do_DELETE = answer

        def handle(self) -> None:
            # A cut stream, or a client that left: either way the connection just closes.
            with suppress(httpx2.RemoteProtocolError, ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def sdk_client(transport: httpx2.MockTransport, provider: str, asynchronous: bool, given: dict[str, Any]) -> Any:
    name = provider.partition(":")[0]
    if name not in BASE_URLS:
        raise ValueError(f"The emulator has no provider {name!r}. Use one of: {', '.join(BASE_URLS)}.")
    options = {"api_key": "emulator-key", "base_url": BASE_URLS[name], **given}
    if name == "gemini":
        return gemini_client(transport, options)
    http_client = (httpx2.AsyncClient if asynchronous else httpx2.Client)(transport=transport)
    options = {"max_retries": 0, "http_client": http_client, **options}
    if name == "anthropic":
        import anthropic

        return (anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic)(**options)
    import openai

    return (openai.AsyncOpenAI if asynchronous else openai.OpenAI)(**options)


def gemini_client(transport: httpx2.MockTransport, options: dict[str, Any]) -> Any:
    from google import genai

    http: dict[str, Any] = {name: options.pop(name) for name in ("base_url", "api_version") if name in options}
    http |= {name: value for name, value in dict(options.pop("http_options", {})).items() if value is not None}
    http["httpx_client"] = httpx2.Client(transport=transport)
    http["httpx_async_client"] = httpx2.AsyncClient(transport=transport)
    if "enterprise" not in options:
        options.setdefault("vertexai", False)  # Whatever the environment says.
    return genai.Client(http_options=genai.types.HttpOptions(**http), **options)
