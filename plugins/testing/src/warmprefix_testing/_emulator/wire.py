"""The ways in: a transport for httpx2, and a loopback server."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import httpx2


class Transport(httpx2.MockTransport):
    """Has a handler of its own for async clients, so that waiting for a reply does not block their loop."""

    def __init__(
        self,
        handler: Callable[[httpx2.Request], httpx2.Response],
        async_handler: Callable[[httpx2.Request], Awaitable[httpx2.Response]],
    ) -> None:
        super().__init__(handler)
        self._own_handler = handler
        self._async_handler = async_handler

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self.handler is not self._own_handler:  # A test has put its own in place, as any mock transport allows.
            return await super().handle_async_request(request)
        await request.aread()
        return await self._async_handler(request)


class Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Arrives chunk by chunk, and ends as a dropped connection does if it was cut."""

    def __init__(self, chunks: list[bytes], *, cut: bool = False) -> None:
        self._chunks = chunks
        self._cut = cut

    def __iter__(self) -> Iterator[bytes]:
        yield from self._chunks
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
    """Answer each request with `handle`, on a thread of its own. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = self.headers.items()
            response = handle(httpx2.Request(self.command, url + self.path, headers=headers, content=content))
            self.send_response(response.status_code)
            for name, value in response.headers.items():
                self.send_header(name, value)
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
