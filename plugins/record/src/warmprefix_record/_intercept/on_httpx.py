"""Requests of httpx and httpx2, and of the SDKs that send through them."""

import re
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, Self

from pydantic_core import from_json, to_json

from .exchange import REFUSAL_STATUSES, HttpRequest, HttpResponse, Json, ReadEvents

LIBRARIES = ("httpx", "httpx2")

_BODY_SIGNATURES = ("content-digest", "content-md5", "digest", "signature", "x-amz-content-sha256")
_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,]+)")
_SET_BY_SIGNING = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


def library_of(value: object) -> ModuleType:
    """httpx and httpx2 each accept only their own classes."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return sys.modules[next(name for name in packages if name in LIBRARIES)]


@dataclass
class _Parsed:
    content: bytes
    value: Any


# By the identity of the content. So the interceptors of one request share a parse, which goes when they are done.
_parses: weakref.WeakValueDictionary[int, _Parsed] = weakref.WeakValueDictionary()


class HttpxRequest(HttpRequest):
    def __init__(self, raw: Any, auth: Any, signer: Any) -> None:
        super().__init__(raw.method, str(raw.url))
        self.raw = raw
        self._auth = auth
        self._signer = signer
        self._parsed: _Parsed | None = None

    @property
    def content(self) -> bytes:
        if isinstance(self.raw.stream, library_of(self.raw).ByteStream):
            return b"".join(self.raw.stream)  # A redirected request has its body only there.
        return b""

    def json(self) -> Any:
        content = self.content
        parsed = _parses.get(id(content)) or _Parsed(content, from_json(content, cache_strings="keys"))
        self._keep(parsed)
        return parsed.value

    def _keep(self, parsed: _Parsed) -> None:
        self._parsed = _parses[id(parsed.content)] = parsed

    def _snapshot(self) -> Any:
        try:
            return self.json()
        except ValueError:  # The json module also reads lone surrogates.
            return super()._snapshot()

    def with_json(self, body: Json) -> Self:
        headers = self.raw.headers.copy()
        headers.pop("content-length", None)
        headers.pop("transfer-encoding", None)
        raw = library_of(self.raw).Request(
            self.method, self.raw.url, headers=headers, content=to_json(body), extensions=self.raw.extensions
        )
        changed = type(self)(raw, self._auth, self._signer)
        changed._keep(_Parsed(changed.content, body))
        return changed

    def with_header(self, name: str, value: str) -> Self:
        if name in self.raw.headers:
            return self
        raw = library_of(self.raw).Request(
            self.method,
            self.raw.url,
            headers=[*self.raw.headers.raw, (name.encode(), value.encode())],
            stream=self.raw.stream,
            extensions=self.raw.extensions,
        )
        if self.content:
            raw.read()  # A signer reads it.
        return type(self)(raw, self._auth, self._signer)

    @property
    def credential(self) -> str:
        does_nothing = type(self._auth) is library_of(self.raw).Auth
        return self._hash_credential(self.raw.headers.items(), None if does_nothing else self._auth)

    @property
    def timeout(self) -> float | None:
        seconds: float | None = self.raw.extensions.get("timeout", {}).get("read")
        return seconds

    @property
    def signed(self) -> bool:
        if self.signed_by_sdk:
            return False
        if any(name in self.raw.headers for name in _BODY_SIGNATURES):
            return True
        return "signature=" in f"{self.raw.headers.get('authorization')} {self.url.query}".lower()

    @property
    def signed_by_sdk(self) -> bool:
        return self._signer is not None and bool(_SIGNED_HEADERS.search(self.raw.headers.get("authorization", "")))


class HttpxRoute:
    """`signer` is the SDK client that authenticated the request, if one did."""

    def __init__(
        self, raw: Any, send: Callable[[Any], Any], *, rewrites: bool, auth: Any = None, signer: Any = None
    ) -> None:
        self.request: HttpRequest = HttpxRequest(raw, auth, signer)
        self._send = send
        self._rewrites = rewrites
        self._signer = signer

    def send(self, request: HttpxRequest) -> HttpResponse:
        if self._needs_signing(request):
            unsigned = _take_signature(request.raw)
            self._signer._prepare_request(request.raw)
            request.raw.headers.update(unsigned)
        response = self._send(request.raw)
        if not self._is_refusal(response):
            return HttpxResponse(request, response)
        try:
            response.read()
        finally:
            response.close()
        return HttpxResponse(request, response, response.text)

    async def async_send(self, request: HttpxRequest) -> HttpResponse:
        if self._needs_signing(request):
            unsigned = _take_signature(request.raw)
            await self._signer._prepare_request(request.raw)
            request.raw.headers.update(unsigned)
        response = await self._send(request.raw)
        if not self._is_refusal(response):
            return HttpxResponse(request, response)
        try:
            await response.aread()
        finally:
            await response.aclose()
        return HttpxResponse(request, response, response.text)

    def _needs_signing(self, request: HttpxRequest) -> bool:
        return request is not self.request and request.signed_by_sdk

    def _is_refusal(self, response: Any) -> bool:
        return self._rewrites and response.status_code in REFUSAL_STATUSES


def _take_signature(raw: Any) -> dict[str, str]:
    """Remove an AWS signature. Headers that it did not cover are taken too, and returned to be put back after."""
    covered = _SIGNED_HEADERS.findall(raw.headers["authorization"])[0].split(";")
    for name in _SET_BY_SIGNING:
        raw.headers.pop(name, None)
    return {name: raw.headers.pop(name) for name in list(raw.headers) if name not in covered}


class HttpxResponse(HttpResponse):
    def __init__(self, request: HttpRequest, raw: Any, refusal: str = "") -> None:
        self._request = request
        self.status = raw.status_code
        self.refusal = refusal
        self._raw = raw

    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        httpx = library_of(self._raw)
        parse = self._request._event_reader()
        already_read = self._raw.is_closed
        chunks: list[bytes] = [self._raw.content] if already_read else []
        encoding = "identity" if already_read else self._raw.headers.get("content-encoding", "identity")

        # This must not refer to the response, or one that is dropped would never be collected.
        def read_events() -> list[Json]:
            decoded = httpx.Response(200, headers={"content-encoding": encoding}, content=b"".join(chunks))
            return parse(decoded.content)

        if already_read:
            on_end(read_events)
        else:
            self._raw.stream = _tee_class(httpx)(self._raw.stream, chunks, lambda: on_end(read_events))
        return read_events

    def _deliver(self) -> Any:
        return self._raw


class _Tee:
    """A response's byte stream that keeps a copy of each chunk."""

    def __init__(self, stream: Any, chunks: list[bytes], on_end: Callable[[], object]) -> None:
        self._stream = stream
        self._chunks = chunks
        # It runs once: when the stream ends, fails or is closed or, if it is just dropped, when it is collected.
        self._end = weakref.finalize(self, on_end)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._chunks.append(chunk)
                yield chunk
        finally:
            self._end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async with aclosing(aiter(self._stream)) as chunks:
                async for chunk in chunks:
                    self._chunks.append(chunk)
                    yield chunk
        finally:
            self._end()

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._end()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._end()


@cache
def _tee_class(httpx: ModuleType) -> Any:
    return type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})
