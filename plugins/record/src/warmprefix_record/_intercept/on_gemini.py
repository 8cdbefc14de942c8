"""Requests of Gemini's SDK, met just above its HTTP libraries: httpx, aiohttp and requests."""

import dataclasses
import json
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, Self

from warmprefix.toolkit import WireFormat, http_status

from .exchange import REFUSAL_STATUSES, HttpRequest, HttpResponse, Json, ReadEvents


class GeminiRequest(HttpRequest):
    def __init__(self, raw: Any, api_client: Any) -> None:
        super().__init__(raw.method, raw.url)
        self.raw = raw
        self._api_client = api_client

    @property
    def content(self) -> bytes:
        data = self.raw.data
        return data if isinstance(data, bytes) else json.dumps(data).encode()

    def json(self) -> Any:
        data = self.raw.data
        return json.loads(data) if isinstance(data, bytes) else data

    def with_json(self, body: Json) -> Self:
        return type(self)(dataclasses.replace(self.raw, data=body), self._api_client)

    def with_header(self, name: str, value: str) -> Self:
        if name in map(str.lower, self.raw.headers):
            return self
        return type(self)(dataclasses.replace(self.raw, headers={**self.raw.headers, name: value}), self._api_client)

    @property
    def timeout(self) -> float | None:
        seconds: float | None = self.raw.timeout
        return seconds

    @property
    def credential(self) -> str:
        if self._api_client.api_key:
            return self._hash_credential(self.raw.headers.items(), None)
        # Vertex's token is fetched later, and written into headers that the client's requests share.
        headers = [(name, value) for name, value in self.raw.headers.items() if name.lower() != "authorization"]
        return self._hash_credential(headers, self._api_client)


class GeminiRoute:
    def __init__(self, api_client: Any, raw: Any, send: Callable[[Any], Any], _keywords: object) -> None:
        self.request: HttpRequest = GeminiRequest(raw, api_client)
        self._send = send

    def send(self, request: GeminiRequest) -> HttpResponse:
        try:
            return GeminiResponse(self._send(request.raw))
        except Exception as error:
            if not _is_refusal(error):
                raise
            return GeminiRefusal(error)

    async def async_send(self, request: GeminiRequest) -> HttpResponse:
        try:
            return GeminiResponse(await self._send(request.raw))
        except Exception as error:
            if not _is_refusal(error):
                raise
            return GeminiRefusal(error)


def _is_refusal(error: Exception) -> bool:
    return http_status(error) in REFUSAL_STATUSES


class GeminiRefusal(HttpResponse):
    """The SDK raises where httpx would return a response."""

    def __init__(self, error: Any) -> None:
        self.status = error.code
        self.refusal = str(error)
        self._error: Exception = error

    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        on_end(list)
        return list

    def _deliver(self) -> Any:
        raise self._error


class GeminiResponse(HttpResponse):
    status = 200

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        if isinstance(self._raw.response_stream, list):
            read_body = partial(WireFormat.read_events, "".join(self._raw.response_stream).encode())
            on_end(read_body)
            return read_body

        events: list[Json] = []
        end = weakref.finalize(self._raw, on_end, events.copy)
        # Weakly, so that a dropped stream frees its connection as soon as it would without us.
        kind, proxy = type(self._raw), weakref.proxy(self._raw)
        inner = vars(self._raw).get("segments") or partial(kind.segments, proxy)
        async_inner = vars(self._raw).get("async_segments") or partial(kind.async_segments, proxy)

        def segments() -> Iterator[Json]:
            try:
                for event in inner():
                    events.append(event)
                    yield event
            finally:
                end()

        async def async_segments() -> AsyncIterator[Json]:
            try:
                async for event in async_inner():
                    events.append(event)
                    yield event
            finally:
                end()

        self._raw.segments = segments
        self._raw.async_segments = async_segments
        return events.copy

    def _deliver(self) -> Any:
        return self._raw
