"""Where each route leads, and the one place where a request's URL is made."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple, Self
from urllib.parse import unquote

import httpx2

from warmprefix import ConfigError

from ._refusal import Refusal

DEFAULTS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com",
}

_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_OWN_PATHS = ("healthz", "metrics")
_PORTS = {"http": 80, "https": 443}
_MAX_PORT = 65535
# Some servers take a backslash for a slash, or drop what follows a semicolon.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")
_OPENAI_HOST = httpx2.URL(DEFAULTS["openai"]).host
_AZURE_VERSION = re.compile(rb"(^|&)api-version=")
_WITHOUT_VERSION = re.compile(rb"/messages(/|$)")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class Upstream(NamedTuple):
    """The server behind the route `/name`."""

    name: str
    url: httpx2.URL

    @classmethod
    def of(cls, name: str, url: str, source: str) -> Self:
        """`source` says where the URL came from. The URL itself is not quoted, since it may hold a key."""
        with suppress(httpx2.InvalidURL):
            parsed = httpx2.URL(url.strip())
            if parsed.scheme in _PORTS and parsed.host and 0 < (parsed.port or 1) <= _MAX_PORT:
                return cls(name, parsed)
        raise ConfigError(f"{source} is not an http or https URL. Give one such as http://localhost:8080/v1.")

    @property
    def port(self) -> int:
        return self.url.port or _PORTS[self.url.scheme]

    @property
    def address(self) -> str:
        host = self.url.host
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def __str__(self) -> str:
        """Without a user, a password or a query."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}{self._path.decode()}"

    @property
    def _path(self) -> bytes:
        return self.url.raw_path.partition(b"?")[0].rstrip(b"/")

    def url_for(self, rest: bytes, query: bytes) -> httpx2.URL:
        """`rest` is empty or begins with a slash. Only the path and the query are the caller's to choose."""
        if _DOT_SEGMENT.search(unquote(unquote(rest))):
            raise Refusal(400, "A path may not have . or .. in it.")
        if self.url.host == _OPENAI_HOST and _AZURE_VERSION.search(query):
            raise Refusal(400, "This request is for Azure, and its key would go to OpenAI. Name its --upstream.")
        # The Vercel AI SDK expects the version in its base URL, and the official ones add it.
        if self.name == "anthropic" and _WITHOUT_VERSION.match(rest) and not self._path.endswith(b"/v1"):
            rest = b"/v1" + rest
        target = (self._path + rest) or b"/"
        if query := b"&".join(filter(None, [self.url.query, query])):
            target += b"?" + query
        try:
            return self.url.copy_with(raw_path=target, fragment=None)
        except httpx2.InvalidURL:
            raise Refusal(400, "The path or the query is not valid in a URL.") from None

    def through(self, proxy_url: str, url: bytes) -> bytes:
        """The address by which a caller reaches `url` through this route, or else `url` itself."""
        base = f"{self}/".encode()
        if not url.startswith(base):
            return url
        return f"{proxy_url}/{self.name}/".encode() + url.removeprefix(base)


def read_upstreams(arguments: Iterable[str]) -> dict[str, Upstream]:
    """Each argument is `NAME=URL`."""
    upstreams = {}
    for argument in arguments:
        name, has_url, url = argument.partition("=")
        if not has_url or not _NAME.fullmatch(name):
            raise ConfigError("--upstream takes NAME=URL, such as local=http://localhost:8080/v1.")
        if name in _OWN_PATHS:
            raise ConfigError(f"/{name} is the proxy's own path. Give that upstream another name.")
        if name in upstreams:
            raise ConfigError(f"--upstream names {name} twice. Give each upstream a name of its own.")
        upstreams[name] = Upstream.of(name, url, f"The upstream {name}")
    return upstreams


def default_upstreams() -> dict[str, Upstream]:
    return {name: Upstream(name, httpx2.URL(url)) for name, url in DEFAULTS.items()}
