"""The HTTP client of one upstream, with the interceptors on it. It adds nothing to a request, and keeps nothing."""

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


def make_client(
    upstream: Upstream,
    settings: Settings,
    tls: ssl.SSLContext,
    on_record: Callable[[Call | CacheChange], None],
    on_estimate: Callable[[Estimate], None],
) -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=_IDLE_CONNECTIONS)
    try:
        transport = _Transport(verify=tls, limits=limits, proxy=_outbound_proxy(upstream))
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        cause = error if isinstance(error, ImportError) else "Its URL is not valid."  # That may hold a password.
        raise ConfigError(f"The environment's HTTP proxy cannot be used for {upstream.address}. {cause}") from None

    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    client = httpx2.AsyncClient(transport=transport, cookies=no_cookies, trust_env=False)
    watch(client, settings.log, bodies=settings.bodies, on_record=on_record)
    if settings.optimize or settings.pin_system:
        return optimize(client, settings.pin_system, settings.config, on_estimate=on_estimate)
    return estimate(client, on_estimate, config=settings.config)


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
