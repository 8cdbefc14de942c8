"""Requests of botocore, and so of boto3: met before they are signed, and again each time that they are sent."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

from pydantic_core import from_json, to_json
from wrapt import ObjectProxy

from .exchange import REFUSAL_STATUSES, HttpRequest, HttpResponse, Json, ReadEvents
from .hooks import warn_of_missing

_SERVICE = "bedrock-runtime"


def is_bedrock_client(client: Any) -> bool:
    """Every AWS service's calls pass through the same methods."""
    return bool(client.meta.service_model.service_name == _SERVICE)


def is_bedrock_endpoint(endpoint: Any) -> bool:
    """An endpoint sends a client's requests, and has no public name for its service."""
    service = getattr(endpoint, "_endpoint_prefix", None)
    if service is None:
        warn_of_missing("botocore.endpoint.Endpoint._endpoint_prefix")
    return bool(service == _SERVICE)


def has_known_body(url: str, body: Any) -> bool:
    """InvokeModel takes each maker's own bodies at one path, and the format of that path is Anthropic's."""
    if not isinstance(body, bytes | bytearray):
        return False
    return "/invoke" not in url or "anthropic." in url or b'"anthropic_version"' in body


class BotocoreRequest(HttpRequest):
    """`raw` is botocore's dict of a request. `client` is the one that will sign it, unless that has been done."""

    def __init__(self, raw: Json, client: Any = None) -> None:
        super().__init__(raw["method"], raw["url"])
        self.raw = raw
        self._client = client

    @property
    def content(self) -> bytes:
        return bytes(self.raw["body"])

    def json(self) -> Any:
        return from_json(self.content, cache_strings="keys")

    def with_json(self, body: Json) -> Self:
        return type(self)(self.raw | {"body": to_json(body)}, self._client)

    def with_header(self, name: str, value: str) -> Self:
        if name in map(str.lower, self.raw["headers"]):
            return self
        return type(self)(self.raw | {"headers": {**self.raw["headers"], name: value}}, self._client)

    @property
    def timeout(self) -> float | None:
        return self._client.meta.config.read_timeout if self._client else None

    @property
    def credential(self) -> str:
        headers = [(name, str(value)) for name, value in self.raw["headers"].items()]
        if self._client is None:
            return self._hash_credential(headers, None)
        # Many programs make a client for each call, so it stands for its credentials only as a last resort.
        signer = self._client._request_signer
        credentials, bearer = signer._credentials, getattr(signer, "_auth_token", None)
        # Those that rotate have no value here, and are told apart by their objects.
        access_key = getattr(credentials, "__dict__", {}).get("access_key", "")
        token = getattr(bearer, "token", "")
        authenticator = None
        if credentials and not access_key:
            authenticator = credentials
        if (bearer and not token) or not (credentials or bearer):
            authenticator = self._client
        return self._hash_credential([*headers, ("key", access_key), ("token", token)], authenticator)


class _SyncRoute:
    def send(self, request: BotocoreRequest) -> HttpResponse:
        raise NotImplementedError

    async def async_send(self, request: BotocoreRequest) -> HttpResponse:
        return self.send(request)


class CallRoute(_SyncRoute):
    """A call, which botocore signs and retries. Its result is the HTTP response and what was parsed of it."""

    def __init__(self, client: Any, raw: Json, send: Callable[[Any], Any], _keywords: object) -> None:
        self.request: HttpRequest = BotocoreRequest(raw, client)
        self._send = send

    def send(self, request: BotocoreRequest) -> HttpResponse:
        result = self._send(request.raw)
        return BotocoreResponse(request, *result, result=result)


class TryRoute(_SyncRoute):
    """One signed try of a call. Its result is a pair as a call's, or else an error."""

    def __init__(self, _endpoint: Any, prepared: Any, send: Callable[[Any], Any], _keywords: object) -> None:
        self.request: HttpRequest = BotocoreRequest(vars(prepared))
        self._prepared = prepared
        self._send = send

    def send(self, request: BotocoreRequest) -> HttpResponse:
        answer, error = result = self._send(self._prepared)
        if error is not None:
            return NoResponse(error)
        return BotocoreResponse(request, *answer, result=result)


class NoResponse(HttpResponse):
    status = 0

    def __init__(self, error: Exception) -> None:
        self._error = error

    def as_error(self) -> Exception:
        return self._error

    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        on_end(list)
        return list

    def _deliver(self) -> Any:
        return None, self._error


class BotocoreResponse(HttpResponse):
    def __init__(self, request: HttpRequest, http: Any, parsed: Json, *, result: Any) -> None:
        self.status = http.status_code
        if self.status in REFUSAL_STATUSES:
            self.refusal = http.content.decode(errors="replace")
        self._parse = request._event_reader()
        self._http = http
        self._unread_body = parsed.get("stream") or parsed.get("body")
        self._result = result

    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        body, parse = self._unread_body, self._parse
        chunks: list[bytes] = [] if body else [self._http.content]

        # This must not refer to the response, or one that is dropped would never be collected.
        def read_events() -> list[Json]:
            return parse(b"".join(chunks))

        if body:
            body._raw_stream = _Tee(body._raw_stream, chunks, lambda: on_end(read_events))
        else:
            on_end(read_events)
        return read_events

    def _deliver(self) -> Any:
        return self._result


class _Tee(ObjectProxy):  # type: ignore[type-arg]
    """A urllib3 response that keeps a copy of what is read from it. wrapt leaves `_self_` names on the proxy."""

    def __init__(self, raw: Any, chunks: list[bytes], on_end: Callable[[], object]) -> None:
        super().__init__(raw)
        self._self_chunks = chunks
        # It runs once: when the body ends, fails or is closed or, if it is just dropped, when it is collected.
        self._self_end = weakref.finalize(self, on_end)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        try:
            for chunk in self.__wrapped__.stream(*args, **kwargs):
                self._self_chunks.append(chunk)
                yield chunk
        finally:
            self._self_end()

    def read(self, amt: int | None = None) -> bytes:
        chunk: bytes = self.__wrapped__.read(amt)
        self._self_chunks.append(chunk)
        if amt is None or (amt and not chunk):
            self._self_end()
        return chunk

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readlines(self) -> list[bytes]:
        return self.read().splitlines(keepends=True)

    def close(self) -> None:
        try:
            self.__wrapped__.close()
        finally:
            self._self_end()
