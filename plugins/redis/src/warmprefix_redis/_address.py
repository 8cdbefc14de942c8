"""Reading a Redis URL. No message quotes it, since it may hold a password."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from redis import ConnectionPool

from warmprefix import ConfigError

_SOCKET_SECONDS = 2
_FORM = "Write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with rediss:// for TLS, or as unix:///PATH."


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    name: str
    """The host and port, or the socket's path."""

    def new_pool(self) -> ConnectionPool:
        # Every server speaks the older protocol, whose handshake is the shorter.
        return ConnectionPool.from_url(
            self.url, protocol=2, socket_timeout=_SOCKET_SECONDS, socket_connect_timeout=_SOCKET_SECONDS
        )


def read_address(url: str) -> Address:
    if not isinstance(url, str):
        raise ConfigError(f"The Redis URL must be a string, not a {type(url).__name__}. {_FORM}")
    url = url.strip()
    address = Address(url, _name(url))
    try:
        address.new_pool().make_connection()  # It only checks the options.
    except Exception:
        raise _refusal("has an option that redis-py does not take") from None
    return address


def _name(url: str) -> str:
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise _refusal("does not begin with redis://, rediss:// or unix://")
    if re.search(r"://.*[/?#].*@", url):  # Part of the password would be taken for the host.
        raise _refusal("has a /, ? or # before its @. Percent-encode the password")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise _refusal("has a host or port that cannot be read") from None

    if parts.scheme == "unix":
        if not parts.path:
            raise _refusal("names no socket")
        return parts.path
    if not parts.hostname:
        raise _refusal("names no host")
    if not re.fullmatch(r"/?\d*/?", parts.path):
        raise _refusal("has a database that is not a number")
    host = parts.netloc.rpartition("@")[2]
    return host if port else f"{host}:6379"


def _refusal(fault: str) -> ConfigError:
    return ConfigError(f"The Redis URL {fault}. {_FORM}")
