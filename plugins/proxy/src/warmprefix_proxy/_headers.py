"""Which headers pass, and the few that the proxy reads."""

from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import Request

RawHeaders = list[tuple[bytes, bytes]]

READABLE_ENCODINGS = ("gzip", "deflate", "zstd")

_OF_ONE_CONNECTION = {
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}
_FOR_THE_PROXY = (b"host", b"expect")
_SESSION_HEADERS = ("x-session-id", "session-id", "x-claude-code-session-id")
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")


def end_to_end(headers: Iterable[tuple[bytes, bytes]], without: Iterable[bytes] = ()) -> RawHeaders:
    """In their order, with repeated ones kept apart."""
    lowered = [(name.lower(), value) for name, value in headers]
    dropped = {*_OF_ONE_CONNECTION, *without}
    for name, value in lowered:
        if name == b"connection":
            dropped.update(word.strip().lower() for word in value.split(b","))
        elif name == b"transfer-encoding":
            dropped.add(b"content-length")  # It says nothing of a chunked body.
    return [(name, value) for name, value in lowered if name not in dropped]


def for_upstream(headers: Headers) -> RawHeaders:
    return end_to_end(headers.raw, _FOR_THE_PROXY)


def accepting_what_we_read(headers: RawHeaders) -> RawHeaders:
    """Usage would be lost in a reply whose encoding only the client can read."""
    return [(name, _readable(value) if name == b"accept-encoding" else value) for name, value in headers]


def _readable(accepted: bytes) -> bytes:
    offers = [offer.strip() for offer in accepted.decode("latin-1").split(",")]
    kept = [offer for offer in offers if offer.partition(";")[0].strip().lower() in (*READABLE_ENCODINGS, "identity")]
    if kept == offers:
        return accepted
    return ", ".join(kept or ["identity"]).encode("latin-1")


def own_url(request: Request) -> str:
    """By which this caller reaches the proxy, perhaps through an ingress that adds TLS."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    return f"{scheme}://{request.url.netloc}"


def session_of(headers: Headers) -> str | None:
    return next(filter(None, map(headers.get, _SESSION_HEADERS)), None)


def timeout_of(headers: Headers) -> float | None:
    """How long the caller will wait, where its SDK says."""
    for name in _TIMEOUT_HEADERS:
        with suppress(ValueError):
            seconds = float(headers.get(name, ""))
            if seconds > 0:
                return seconds
    return None
