"""A proxy on a socket, in a thread of its own."""

import asyncio
import errno
import logging
import secrets
import socket
import threading
from dataclasses import replace
from ipaddress import ip_address
from typing import Self

import uvicorn

from warmprefix import ConfigError

from ._app import App
from ._redirection import export_lines
from ._report import Report
from ._settings import Settings
from ._upstreams import default_upstreams

_BACKLOG = 2048
_TICK_SECONDS = 0.1
_KEEP_ALIVE_SECONDS = 650  # Longer than clients and balancers keep a connection, so that they are the ones to close.


class Proxy:
    """It listens once it is made, and serves within its `with` block. Leaving that cuts the requests that are open.

    Raises `ConfigError` if it cannot listen, or if an upstream cannot be used.
    """

    def __init__(self, settings: Settings, report: Report) -> None:
        self._made_up_token = secrets.token_hex(16) if settings.bodies and not settings.token else ""
        token = settings.token or self._made_up_token
        self.settings = replace(settings, upstreams={**default_upstreams(), **settings.upstreams}, token=token)
        """With every upstream, and the token that is in force."""
        self._socket = _listen(settings.host, settings.port)
        host, self._port = self._socket.getsockname()[:2]
        self._address = ip_address(host)
        try:
            self._refuse_own_address()
            self._app = App(self.settings, report, is_local=self._address.is_loopback)
        except BaseException:
            self._socket.close()
            raise
        self._server = uvicorn.Server(_server_config(self._app))
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="warmprefix-proxy")

    @property
    def url(self) -> str:
        """By which this machine reaches it."""
        host = "localhost" if self._address.is_unspecified else str(self._address)
        return f"http://[{host}]:{self._port}" if ":" in host else f"http://{host}:{self._port}"

    @property
    def page_url(self) -> str | None:
        """None where the page is off. It holds a token that was made up, and never the user's own."""
        if self._made_up_token:
            return f"{self.url}/?token={self._made_up_token}"
        return f"{self.url}/" if self.settings.token or self._address.is_loopback else None

    @property
    def exports(self) -> list[str]:
        """The shell lines that send a program here."""
        return export_lines(self.url)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def finish(self) -> None:
        """Take no more requests, and stop once the open ones have ended. A second call cuts them. It does not block."""
        self._server.force_exit = self._server.should_exit
        self._server.should_exit = True

    def wait(self) -> None:
        """Until it has stopped."""
        self._thread.join()

    def __exit__(self, *_: object) -> None:
        self._server.force_exit = self._server.should_exit = True
        self.wait()

    async def _serve(self) -> None:
        serving = asyncio.create_task(self._server.serve([self._socket]))
        try:
            while not serving.done():
                await asyncio.wait([serving], timeout=_TICK_SECONDS)
                if self._server.force_exit:
                    self._cut_connections()
            serving.result()
        finally:
            await self._app.relay.aclose()

    def _cut_connections(self) -> None:
        """From Python 3.12, uvicorn waits for them even when it is forced to exit."""
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()

    def _refuse_own_address(self) -> None:
        own_names = ("localhost", "127.0.0.1", self.settings.host, str(self._address))
        for upstream in self.settings.upstreams.values():
            if upstream.url.host in own_names and upstream.port == self._port:
                raise ConfigError(f"The upstream {upstream.name} is this proxy itself. Give the provider's URL.")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} of {host} is in use. Choose another with --port.") from None
        raise ConfigError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. Check --host and --port."
        ) from None
    # Connections inherit this. Without it, a small chunk can wait 40 ms for the one before to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _server_config(app: App) -> uvicorn.Config:
    """It adds no header, and logs no URL, since a query can hold a key."""
    return uvicorn.Config(
        app,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.CRITICAL,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
