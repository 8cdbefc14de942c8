"""The HTTP clients of one upstream, with and without the interceptors. They add nothing, and keep nothing."""

import ssl
from collections.abc import Callable
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.request import getproxies, proxy_bypass

import httpx2

from warmprefix import ConfigError
from warmprefix_optimize import Estimate, estimate, optimize
from warmprefix_record import CacheChange, Call, watch

from ._settings import Settings
from ._upstreams import Upstream, is_loopback

PACKED = "warmprefix.packed"
"""The extension of an unpacked request that holds its content, and the request as it came."""

_CONNECT_SECONDS = 30
_IDLE_CONNECTIONS = 20


class Clients:
    """They share their connections."""

    def __init__(
        self,
        upstream: Upstream,
        settings: Settings,
        tls: ssl.SSLContext,
        on_record: Callable[[Call | CacheChange], None],
        on_estimate: Callable[[Estimate], None],
    ) -> None:
        self._transport = _make_transport(upstream, tls)
        self.plain = self._client()
        self.intercepted = watch(self._client(), settings.log, bodies=settings.bodies, on_record=on_record)
        if settings.optimize or settings.pin_system:
            optimize(self.intercepted, settings.pin_system, settings.config, on_estimate=on_estimate)
        else:
            estimate(self.intercepted, on_estimate, config=settings.config)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _client(self) -> httpx2.AsyncClient:
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        return httpx2.AsyncClient(transport=self._transport, cookies=no_cookies, trust_env=False)


def make_tls() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates: {error.strerror}. Check SSL_CERT_FILE.") from None


def _make_transport(upstream: Upstream, tls: ssl.SSLContext) -> "_Transport":
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=_IDLE_CONNECTIONS)
    try:
        return _Transport(verify=tls, limits=limits, proxy=_outbound_proxy(upstream))
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        cause = error if isinstance(error, ImportError) else "Its URL is not valid."  # That may hold a password.
        raise ConfigError(f"The environment's HTTP proxy cannot be used for {upstream.address}. {cause}") from None


def _outbound_proxy(upstream: Upstream) -> str | None:
    """The one that the program would have used, such as a company's."""
    if is_loopback(upstream.url.host) or proxy_bypass(upstream.address):
        return None
    proxies = getproxies()
    url = proxies.get(upstream.url.scheme) or proxies.get("all")
    if url and "://" not in url:
        return f"http://{url}"
    return url


class _Transport(httpx2.AsyncHTTPTransport):
    """It runs beneath the interceptors."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        content, packed = request.extensions.get(PACKED, (None, None))
        if packed is not None and request.content is content:
            request = packed
        # The caller's timeout was for the interceptors to know. The caller enforces it, by leaving.
        request.extensions = request.extensions | {"timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()}
        return await super().handle_async_request(request)
